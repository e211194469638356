"""Label-free, unit-free features of candidate clusters. The scorer's weights depend on them."""

import numpy as np
from scipy import sparse

from dpsc_core.partition.atoms import AtomSet
from dpsc_core.partition.condensed import ClusterSet, stack_trees
from dpsc_core.partition.evidence import MEAN
from dpsc_core.partition.statistics import (
    Features,
    collect_statistics,
    describe_density,
    describe_shape,
)
from dpsc_core.partition.trees import TREE_GENERATORS, TreeSet
from dpsc_core.runtime.blocks import split_rows
from dpsc_core.runtime.threads import parallel_map

MAX_BLOCK_PAIRS = 2**24
# These also describe a cluster's best subset and best superset; higher means a better cluster.
CONTEXT_FEATURES = (
    *("mean graph isolation", "best isolation", "mean match", "0 prominence", "1 prominence"),
    *("0 smooth drop", "0 gap", "1 gap", "0 gaussianity", "0 fisher ratio"),
)


class FeatureExtractor:
    """Describes clusters of ``atoms``, with the nodes of ``trees`` as their context.

    ``tree_features`` are those of all the trees' nodes, in order; ``names`` label the columns.
    """

    def __init__(self, atoms: AtomSet, trees: TreeSet) -> None:
        self._atom_sizes, self._row_count = atoms.sizes, len(atoms.labels)
        self._degrees = np.column_stack([graph.shared.sum(axis=1) for graph in atoms.graphs])
        graphs = [graph.shared.tocoo() for graph in atoms.graphs]
        ends = [graph.coords for graph in graphs] + [
            (atoms.labels.repeat(space.neighbours.shape[1]), atoms.labels[space.neighbours.ravel()])
            for space in atoms.rows.spaces
        ]
        edges, pairs, self._incidence = _index_atom_pairs(ends, len(atoms.sizes))
        pair_count = self._incidence.shape[1]
        self._pair_weights = np.column_stack(
            [np.bincount(pairs[i], g.data[edges[i]] / 2, pair_count) for i, g in enumerate(graphs)]
        ).astype(np.float32)
        self._spaces = [
            collect_statistics(atoms, index, edges[index - 2], pairs[index - 2], pair_count)
            for index in range(2)
        ]

        nodes = stack_trees([candidate.tree for candidate in trees.candidates])
        node_counts = [candidate.tree.node_count for candidate in trees.candidates]
        self._tree_indices = np.arange(len(node_counts)).repeat(node_counts)
        self._node_sizes = nodes.sum_atoms(atoms.sizes)
        self._atom_leaves = (nodes.leaf_atoms * atoms.sizes.astype(np.float32)).T.tocsr()
        self._leaf_nodes = nodes.cluster_leaves.T.tocsr()
        blocks = self._describe_blocks(nodes)
        self.names = list(blocks[0][0])
        self._context = np.concatenate([_select(block[0], CONTEXT_FEATURES) for block in blocks])
        self._data_features = self._describe_data(atoms, trees.spectrum.values)
        self.tree_features = np.concatenate([self._add_context(*block, False) for block in blocks])

    def extract(self, clusters: ClusterSet) -> np.ndarray:
        """Return the features ``(clusters, features)``; the first is the share of the rows."""
        is_flat = clusters.cluster_leaves.nnz == clusters.cluster_leaves.shape[0]
        blocks = self._describe_blocks(clusters)
        return np.concatenate([self._add_context(*block, is_flat) for block in blocks])

    def _describe_blocks(
        self, clusters: ClusterSet
    ) -> list[tuple[Features, list[sparse.csr_array]]]:
        """In deep trees most nodes overlap, so a block's pairs with the nodes are bounded."""
        leaves = clusters.cluster_leaves
        return parallel_map(
            lambda block: self.describe_clusters(clusters._replace(cluster_leaves=leaves[block])),
            split_rows(leaves.shape[0], len(self._node_sizes), MAX_BLOCK_PAIRS),
        )

    def describe_clusters(self, clusters: ClusterSet) -> tuple[Features, list[sparse.csr_array]]:
        """Return features by name, and which nodes are each cluster's subsets and supersets."""
        sizes = clusters.sum_atoms(self._atom_sizes)
        boundaries = clusters.sum_atoms(self._incidence)
        np.abs(boundaries.data, out=boundaries.data)  # abs(boundaries) would sort its indices
        shares = sizes / self._row_count
        remainders = 1 - shares + 1 / self._row_count
        cuts, volumes = boundaries @ self._pair_weights, clusters.sum_atoms(self._degrees)
        isolation = -np.log(cuts / (volumes * remainders[:, None] + 1e-9) + 1e-4)
        features = {
            "share": shares,
            "log share": np.log(shares),
            "log remainder": np.log(remainders),
            "log size": np.log(sizes),
            "log cut": np.log(cuts[:, MEAN] + 0.01),
            "conductance": cuts[:, MEAN] / (volumes[:, MEAN] + 1e-9),
            "mean graph isolation": isolation[:, MEAN],
            "best isolation": isolation.max(axis=1),
            "worst isolation": isolation.min(axis=1),
        } | {f"isolation {index}": isolation[:, index] for index in (*range(MEAN), -1)}
        for index, space in enumerate(self._spaces):
            leaf_peaks = _reduce_maxima(clusters.leaf_atoms, space.peaks)
            found = describe_density(
                space,
                clusters.sum_atoms(space.density_sums),
                _reduce_maxima(clusters.cluster_leaves, leaf_peaks),
                boundaries @ space.edge_sums,
                _reduce_maxima(boundaries, space.saddles),
            )
            found |= describe_shape(space, clusters)
            found["gaussianity"] = -found["log volume"] - found["smooth density"]
            features |= {f"{index} {name}": values for name, values in found.items()}
        matches, relations = self._match_trees(clusters, sizes)
        return features | matches, relations

    def _match_trees(
        self, clusters: ClusterSet, sizes: np.ndarray
    ) -> tuple[Features, list[sparse.csr_array]]:
        """Return the best kappa in each tree, and the relations to the trees' nodes."""
        leaf_overlaps = clusters.leaf_atoms @ self._atom_leaves
        overlaps = clusters.cluster_leaves @ (leaf_overlaps @ self._leaf_nodes)
        sizes, row_lengths = sizes.astype(np.float32), np.diff(overlaps.indptr)
        own, other = sizes.repeat(row_lengths), np.float32(self._node_sizes).take(overlaps.indices)
        # Pairs that share less are not nested, and are poor matches.
        close = np.flatnonzero(
            (2 * overlaps.data > np.minimum(own, other)) & (other < self._row_count)
        )
        rows = np.arange(len(sizes)).repeat(row_lengths)[close]
        nodes, shared, own, other = (
            a[close] for a in (overlaps.indices, overlaps.data, own, other)
        )
        tree_count = self._tree_indices[-1] + 1
        best = np.zeros(len(sizes) * tree_count, np.float32)
        kappas = compute_kappas(shared, own, other, self._row_count)
        np.maximum.at(best, rows * tree_count + self._tree_indices[nodes], kappas)
        best = best.reshape(len(sizes), tree_count)
        ranked = np.sort(best, axis=1)
        features = {
            "mean match": best.mean(axis=1),
            "log mismatch": np.log(1.01 - best.mean(axis=1)),
        }
        features |= {f"match rank {rank}": ranked[:, rank] for rank in (0, tree_count // 2, -2)}
        features |= {f"{name} match": best[:, i] for i, name in enumerate(TREE_GENERATORS[:-1])}
        features["last tree match"] = best[:, -1]

        # Subsets by their share of the cluster, then near and far supersets.
        nested = np.flatnonzero(shared > 0.85 * np.minimum(own, other))
        bands = np.digitize(other[nested] / own[nested], [0.05, 0.25, 0.8, 1.15, 2.5])
        relations = []
        for band in (0, 1, 2, 4, 5):
            indices = nested[bands == band]
            offsets = np.searchsorted(rows[indices], np.arange(len(sizes) + 1))
            shape = len(sizes), len(self._node_sizes)
            pattern = np.ones(len(indices), bool), nodes[indices], offsets.astype(nodes.dtype)
            relations.append(sparse.csr_array(pattern, shape))
        return features, relations

    def _describe_data(self, atoms: AtomSet, eigenvalues: np.ndarray) -> np.ndarray:
        shares = self._node_sizes / self._row_count
        best = self._context[(shares > 0.05) & (shares < 0.6)].max(axis=0, initial=-5)
        return np.r_[
            np.log([self._row_count, *(space.points.shape[1] for space in atoms.rows.spaces)]),
            np.log([space.dimension for space in self._spaces]),
            [space.density_spread for space in self._spaces],
            np.log(eigenvalues.take([1, 3, 9, 20], mode="clip") + 1e-4),
            atoms.rows.subspaces,
            best,
        ]

    def _add_context(
        self, features: Features, relations: list[sparse.csr_array], is_flat: bool
    ) -> np.ndarray:
        own = _select(features, CONTEXT_FEATURES)
        columns = [_select(features, tuple(features))]
        for relation in relations:
            exists = np.diff(relation.indptr)[:, None] > 0
            columns += [exists, np.where(exists, _reduce_maxima(relation, self._context) - own, 0)]
        columns.append(np.tile(np.r_[self._data_features, is_flat], (len(own), 1)))
        return np.hstack(columns, dtype=np.float32)


def compute_kappas(
    shared: np.ndarray, sizes: np.ndarray, other_sizes: np.ndarray, total: float
) -> np.ndarray:
    """Return Cohen's kappa of pairs of sets that have ``shared`` of ``total`` rows in common."""
    expected = sizes * other_sizes / total
    return (shared - expected) / np.maximum((sizes + other_sizes) / 2 - expected, 1e-9)


def _index_atom_pairs(
    ends: list[tuple[np.ndarray, ...]], atom_count: int
) -> tuple[list[np.ndarray], list[np.ndarray], sparse.csr_array]:
    """Number the pairs of different atoms that any of some lists of edges connects.

    Return for each list the indices of those edges and of their pairs, and the signed incidence
    matrix ``(atoms, pairs)``.
    """
    edges = [np.flatnonzero(first != second) for first, second in ends]
    keys = [
        (np.minimum(first, second) * np.int64(atom_count) + np.maximum(first, second))[indices]
        for (first, second), indices in zip(ends, edges, strict=True)
    ]
    distinct, pairs = np.unique(np.concatenate(keys), return_inverse=True)
    signs = np.tile(np.array([1, -1], np.float32), len(distinct))
    pair_atoms = np.column_stack(np.divmod(distinct, atom_count)).ravel()
    starts = np.arange(0, len(signs) + 1, 2)
    incidence = sparse.csc_array((signs, pair_atoms, starts), (atom_count, len(distinct)))
    return edges, np.split(pairs, np.cumsum([*map(len, keys)])[:-1]), incidence.tocsr()


def _select(features: Features, names: tuple[str, ...]) -> np.ndarray:
    return np.array([features[name] for name in names], np.float32).T


def _reduce_maxima(pattern: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    """Return, for each row of ``pattern``, the maxima of the rows of ``values`` that it stores."""
    maxima = np.full((pattern.shape[0], values.shape[1]), -np.inf, np.float32)
    if pattern.nnz:
        filled = np.diff(pattern.indptr) > 0
        gathered = np.ascontiguousarray(values.T).take(pattern.indices, axis=1)
        maxima[filled] = np.maximum.reduceat(gathered, pattern.indptr[:-1][filled], axis=1).T
    return maxima
