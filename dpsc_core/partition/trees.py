"""Candidate trees over the atoms: by density, by centroids, and by each graph."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree

from dpsc_core.graph.edges import SPACING_RANK
from dpsc_core.graph.eigen import DIRECT_ROWS, Spectrum, compute_laplacian_spectrum
from dpsc_core.graph.propagation import fill_labels
from dpsc_core.graph.vectors import normalise_rows
from dpsc_core.partition.atoms import AtomSet
from dpsc_core.partition.condensed import Tree, condense_hierarchy
from dpsc_core.partition.evidence import ALTERNATIVE, MEAN, NARROW, PRIMARY, get_space_index
from dpsc_core.partition.hierarchy import Hierarchy, agglomerate, complete_forest, link_centroids

MIN_LEAF_ROWS = 4
LEAF_SHARE = 1 / 200
TREE_EIGENVECTORS = 24
MEAN_GRAPH_POWER = 0.75

# The scorer knows each tree's generator by its index here.
TREE_GENERATORS = (
    "density",
    "alternative density",
    "ward",
    "spectral ward",
    "mean graph",
    "alternative graph",
    "method graph",
)


class CandidateTree(NamedTuple):
    """A condensed ``tree``, its generator, and the graph along which its labels spread."""

    tree: Tree
    generator: str
    graph_index: int


class TreeSet(NamedTuple):
    """The condensed trees, the graphs' hierarchies of rows, and the mean graph's spectrum."""

    candidates: list[CandidateTree]
    hierarchies: list[Hierarchy]
    spectrum: Spectrum


def compute_leaf_sizes(row_count: int, cluster_count: int) -> tuple[float, float]:
    """Return the rows that a leaf needs if well separated, and if not."""
    limit = row_count / (MIN_LEAF_ROWS * max(cluster_count, 1))
    return min(MIN_LEAF_ROWS, limit), min(LEAF_SHARE * row_count + MIN_LEAF_ROWS, limit)


def generate_trees(atoms: AtomSet, cluster_count: int, rng: np.random.Generator) -> TreeSet:
    """Return trees with enough leaves for ``cluster_count``, which is 0 if unknown."""
    graphs, centroids = atoms.graphs, atoms.centroids[PRIMARY]
    # A dense decomposition yields all eigenvectors, which the spectral cuts then reuse.
    count = len(centroids) if len(centroids) <= DIRECT_ROWS else TREE_EIGENVECTORS
    spectrum = compute_laplacian_spectrum(graphs[MEAN].balanced, count, rng)
    values, vectors = spectrum.truncate(TREE_EIGENVECTORS)
    embedding = normalise_rows(vectors / np.sqrt(values + values[len(values) // 2] + 1e-9))
    connected = [MEAN, ALTERNATIVE, *range(MEAN + 1, len(graphs))]
    by_graph = [
        agglomerate(
            graphs[index].shared,
            atoms.centroids[get_space_index(index)],
            atoms.sizes,
            MEAN_GRAPH_POWER if index == MEAN else 1,
        )
        for index in connected
    ]
    hierarchies = [
        (link_by_density(atoms, PRIMARY), NARROW + PRIMARY),
        (link_by_density(atoms, ALTERNATIVE), NARROW + ALTERNATIVE),
        (link_centroids(centroids), MEAN),
        (link_centroids(embedding), MEAN),
        *zip(by_graph, connected, strict=True),
    ]
    leaf_sizes, candidates = compute_leaf_sizes(len(atoms.labels), cluster_count), []
    for index, (hierarchy, graph_index) in enumerate(hierarchies):
        tree = condense_hierarchy(hierarchy, graphs[NARROW].balanced, atoms.sizes, leaf_sizes)
        tree = tree._replace(leaves=fill_atom_labels(atoms, tree.leaves, graph_index))
        generator = TREE_GENERATORS[min(index, len(TREE_GENERATORS) - 1)]
        candidates.append(CandidateTree(tree, generator, graph_index))
    return TreeSet(candidates, [h._replace(leaves=atoms.labels) for h in by_graph], spectrum)


def fill_atom_labels(atoms: AtomSet, labels: np.ndarray, graph_index: int) -> np.ndarray:
    """Spread ``labels`` along a graph to the atoms labelled -1."""
    centroids = atoms.centroids[get_space_index(graph_index)]
    return fill_labels(atoms.graphs[graph_index].balanced, labels, centroids)


def link_by_density(atoms: AtomSet, space_index: int) -> Hierarchy:
    """Return single linkage on mutual reachability distances (Campello et al., 2013).

    A path through an atom is as long as the mean core distance in it, or a sparse atom would be
    a free bridge.
    """
    _, neighbours, distances, _ = atoms.rows.spaces[space_index]
    core, atom_count = distances[:, :SPACING_RANK].max(axis=1), len(atoms.sizes)
    levels = np.maximum(core, (np.bincount(atoms.labels, core) / atoms.sizes)[atoms.labels])
    reachability = np.maximum(distances, np.maximum(levels[:, None], levels[neighbours]))
    # Ties in reachability are common, and the shorter edge should win them.
    lengths = (reachability + 1e-3 * distances).ravel()
    keys = (atoms.labels[:, None] * np.int64(atom_count) + atoms.labels[neighbours]).ravel()
    pairs, indices = np.unique(keys, return_inverse=True)
    shortest = np.full(len(pairs), np.inf)
    np.minimum.at(shortest, indices, lengths)
    graph = sparse.csr_array((shortest, np.divmod(pairs, atom_count)), (atom_count, atom_count))
    forest = minimum_spanning_tree(graph).tocoo()
    merges = np.transpose(forest.coords)[forest.data.argsort()]
    return complete_forest(merges, atoms.centroids[space_index])
