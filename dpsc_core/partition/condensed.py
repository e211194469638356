"""Candidate clusters as unions of atoms: the nodes of condensed trees, or flat partitions."""

from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dpsc_core.graph.labels import encode_one_hot
from dpsc_core.partition.hierarchy import Hierarchy, convert_to_children

# Below this conductance, a subtree needs proportionally fewer rows to be a candidate.
SEPARATED_CONDUCTANCE = 0.1


class ClusterSet(NamedTuple):
    """Clusters of atoms, as two 0/1 matrices: ``(clusters, leaves)`` and ``(leaves, atoms)``."""

    cluster_leaves: sparse.csr_array
    leaf_atoms: sparse.csr_array

    def sum_atoms(self, values: Any) -> Any:
        """Return, for each cluster, the sum of the rows of ``values`` ``(atoms, ...)``."""
        return self.cluster_leaves @ (self.leaf_atoms @ values)


class Tree(NamedTuple):
    """Each atom's leaf, and the two nodes that form each further node; the last is the root."""

    leaves: np.ndarray
    children: np.ndarray

    @property
    def node_count(self) -> int:
        return 2 * len(self.children) + 1

    def label_atoms(self, nodes: list[int]) -> np.ndarray:
        """Label each atom by its index in the disjoint ``nodes``, or -1 if it is in none."""
        labels = [-1] * self.node_count
        for label, node in enumerate(nodes):
            labels[node] = label
        for node, (left, right) in reversed(list(enumerate(self.children.tolist()))):
            if (label := labels[len(self.children) + 1 + node]) >= 0:
                labels[left] = labels[right] = label
        return np.array(labels)[self.leaves]


def stack_partitions(labellings: list[np.ndarray]) -> ClusterSet:
    """Return the clusters of all ``labellings`` of the atoms, in order."""
    offsets = np.cumsum([0, *(labels.max() + 1 for labels in labellings)])
    leaves = (np.array(labellings) + offsets[:-1, None]).T
    starts = np.arange(0, leaves.size + 1, len(labellings))
    leaf_atoms = sparse.csc_array((np.ones(leaves.size, np.float32), leaves.ravel(), starts))
    return ClusterSet(encode_one_hot(np.arange(offsets[-1])), leaf_atoms.tocsr())


def stack_trees(trees: list[Tree]) -> ClusterSet:
    """Return the nodes of all ``trees``, in order."""
    nodes: list[list[int]] = []
    leaf_offset = 0
    for tree in trees:
        members = [[leaf_offset + leaf] for leaf in range(len(tree.children) + 1)]
        leaf_offset += len(members)
        for left, right in tree.children.tolist():
            members.append(members[left] + members[right])
        nodes += members
    starts = np.cumsum([0, *map(len, nodes)], dtype=np.int32)
    leaves = np.fromiter(chain.from_iterable(nodes), np.int32, starts[-1])
    return ClusterSet(
        sparse.csr_array((np.ones(len(leaves), np.float32), leaves, starts)),
        stack_partitions([tree.leaves for tree in trees]).leaf_atoms,
    )


def condense_hierarchy(
    hierarchy: Hierarchy,
    graph: sparse.csr_array,
    atom_sizes: np.ndarray,
    size_range: tuple[float, float],
    required_merges: int = 0,
) -> Tree:
    """Keep the merges of two sufficiently large subtrees, as HDBSCAN does (Campello et al., 2013).

    A subtree needs ``size_range[1]`` rows, falling to ``size_range[0]`` with its conductance in
    ``graph``. The last ``required_merges`` are kept regardless. The atoms of dropped subtrees have
    the leaf -1.
    """
    atom_count = len(hierarchy.merges) + 1
    children = convert_to_children(hierarchy.merges)
    sizes, conductances = measure_subtrees(atom_sizes, children, graph)
    min_sizes = size_range[1] * np.minimum(conductances / SEPARATED_CONDUCTANCE, 1)
    large = sizes >= np.maximum(min_sizes, size_range[0])
    large[children[len(children) - required_merges :]] = large[-1] = True
    is_large, pairs = large.tolist(), children.tolist()
    # The topmost node of a chain without kept merges is a leaf; `alias` names a node's cluster.
    alias = [node if is_large[node] else -1 for node in range(len(large))]
    has_merge, kept = [False] * len(large), []
    for node, (left, right) in enumerate(pairs, atom_count):
        if alias[left] >= 0 and alias[right] >= 0:
            alias[node], has_merge[node] = node, True
            kept.append(node)
        elif max(alias[left], alias[right]) >= 0:
            alias[node] = max(alias[left], alias[right])
            has_merge[node] = has_merge[left] or has_merge[right]
    leaf_of = [-1] * len(large)
    for node in range(len(large) - 1, -1, -1):
        if leaf_of[node] < 0 and not has_merge[node]:
            leaf_of[node] = alias[node]
        for child in pairs[node - atom_count] if node >= atom_count else ():
            leaf_of[child] = leaf_of[node]
    atom_leaves = np.array(leaf_of[:atom_count])
    clusters = np.r_[np.unique(atom_leaves[atom_leaves >= 0]), kept].astype(np.intp)
    indices = np.full(len(large) + 1, -1)
    indices[clusters] = np.arange(len(clusters))
    kept_children = np.array(alias)[children[np.array(kept, np.intp) - atom_count]]
    return Tree(indices[atom_leaves], indices[kept_children])


def measure_subtrees(
    atom_sizes: np.ndarray, children: np.ndarray, graph: sparse.csr_array
) -> tuple[np.ndarray, np.ndarray]:
    """Return the row count and the conductance in ``graph`` of every node of a binary tree.

    In dendrogram order a subtree is an interval, so its sums are differences of prefix sums.
    """
    atom_count, pairs = len(children) + 1, children.tolist()
    widths, starts = [1] * atom_count, [0] * (2 * atom_count - 1)
    for left, right in pairs:
        widths.append(widths[left] + widths[right])
    for node in range(len(widths) - 1, atom_count - 1, -1):
        left, right = pairs[node - atom_count]
        starts[left], starts[right] = starts[node], starts[node] + widths[left]
    start = np.array(starts)
    stop, positions = start + widths, start[:atom_count]

    def sum_intervals(indices: np.ndarray, values: np.ndarray, offset: int) -> np.ndarray:
        totals = np.cumulative_sum(np.bincount(indices, values, atom_count), include_initial=True)
        return totals[stop] - totals[start + offset]

    sources, targets = positions.repeat(np.diff(graph.indptr)), positions[graph.indices]
    is_forward = sources < targets
    first, second, weights = sources[is_forward], targets[is_forward], graph.data[is_forward]
    merge_positions = start[children[:, 1]]  # between the two children
    merge_at = np.zeros(atom_count, np.intp)
    merge_at[merge_positions] = np.arange(len(children))
    lowest_ancestors = _query_range_maxima(merge_at, first + 1, second + 1)
    incident = sum_intervals(first, weights, 0) + sum_intervals(second, weights, 0)
    cut = incident - 2 * sum_intervals(merge_positions[lowest_ancestors], weights, 1)
    volumes = sum_intervals(sources, graph.data, 0)
    return sum_intervals(positions, atom_sizes, 0), cut.clip(0) / volumes.clip(1e-9)


def _query_range_maxima(values: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Return the maximum of each ``values[start:stop]``, from a sparse table."""
    table = [values]
    for level in range(len(values).bit_length() - 1):
        table.append(np.maximum(table[-1], np.roll(table[-1], -(1 << level))))
    levels, maxima = np.log2(stops - starts).astype(np.intp), np.array(table)
    return np.maximum(maxima[levels, starts], maxima[levels, stops - (1 << levels)])
