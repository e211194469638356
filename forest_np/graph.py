"""From each row's strongest edges to the graph that is clustered."""

import numpy as np
from scipy import sparse

from dpsc_core.graph.edges import SPACING_RANK, Edges, compute_edge_lengths, compute_max_degree
from dpsc_core.graph.index import InvertedFile
from dpsc_core.graph.search import HOST_SEARCHER, build_knn_graph, find_nearest
from dpsc_core.graph.spectral import spectral_clustering
from dpsc_core.partition.constraints import Constraints
from dpsc_core.partition.partitioner import Evidence, Partition, partition
from dpsc_core.partition.spaces import NEIGHBOUR_COUNT, build_table_evidence

SHARPNESS = 4
LONG_EDGE_RATIO = 4  # an edge longer than this many spacings has crossed a gap
ISOLATED_ROW_WEIGHT = 1e-3


def build_kernel_edges(
    index: InvertedFile,
    points: np.ndarray,
    training: np.ndarray,
    m: int,
    cell_assignments: np.ndarray | None = None,
) -> Edges:
    """Connect ``points`` to their nearest ``training`` points, with affinities from 1 down to 1/e.

    That is as accurate as asking the trees, and several times as quick.
    """

    def find(queries: np.ndarray, targets: np.ndarray, m: int) -> Edges:
        near = HOST_SEARCHER.find_nearest(queries, targets, m).neighbours
        squares = np.square(compute_edge_lengths(near, queries, targets))
        return Edges(near, np.exp(-squares / squares.max(axis=1, keepdims=True).clip(1e-37)))

    return index.search(find, points, training, m, cell_assignments)


def tidy_links(
    edges: Edges, training: np.ndarray, new: np.ndarray | None = None
) -> sparse.csr_array:
    """Return ``edges`` as a sparse array, without the unusually long ones, and with no empty row.

    A cluster smaller than a leaf shares leaves with other clusters, however far away they are. An
    outlier is alone in every leaf and would be a cluster, so it is connected to the nearest row.

    Parameters
    ----------
    edges : Edges
        From the ``new`` points, or else from the ``training`` points, to the ``training`` points.
    training : ndarray of shape (n, d)
    new : ndarray of shape (m, d), optional
    """
    points = training if new is None else new
    neighbours, present = edges.neighbours.copy(), edges.weights > 0
    lengths = compute_edge_lengths(neighbours, points, training)
    nearest = np.sort(np.where(present, lengths, np.inf), axis=1)[:, :SPACING_RANK]
    own = nearest.max(axis=1, where=nearest < np.inf, initial=0, keepdims=True)
    spacing = np.sqrt(own * own[neighbours, 0]) if new is None else own
    weights = edges.weights * (lengths <= np.maximum(LONG_EDGE_RATIO * spacing, own))

    is_isolated = ~present.any(axis=1)
    if is_isolated.any() and (new is not None or not is_isolated.all()):
        targets = np.flatnonzero(~is_isolated) if new is None else np.arange(len(training))
        neighbours[is_isolated, 0] = targets[find_nearest(points[is_isolated], training[targets])]
        weights[is_isolated, 0] = ISOLATED_ROW_WEIGHT
    return Edges(neighbours, weights).matrix(len(training))


def sharpen_affinities(edges: sparse.csr_array) -> sparse.csr_array:
    """Raise affinities to a power, so that edges which few trees agree on count for little."""
    return edges.power(SHARPNESS)


def link_graph(edges: sparse.csr_array) -> sparse.csr_array:
    """Return the symmetric graph of the training rows' ``edges``, sharpened."""
    sharp = sharpen_affinities(edges)
    return (sharp + sharp.T) / 2


def build_evidence(
    edges: Edges,
    points: np.ndarray,
    components: np.ndarray,
    n_clusters: int | str,
    is_table: bool,
    rescaled: np.ndarray | None,
) -> Evidence:
    """Offer the forest's ``edges``, with the trees' ``points`` and the unwhitened components."""
    max_degree = compute_max_degree(len(points), n_clusters)
    degree = min(edges.weights.shape[1], max_degree)
    sharp = edges._replace(weights=edges.weights**SHARPNESS)
    sets = [sharp.truncate(degree)]
    if is_table:
        return build_table_evidence(components, sets, max_degree, rescaled)
    nearest = build_knn_graph(points, min(NEIGHBOUR_COUNT, max_degree))
    # Views of similar objects form curves that nearly touch, and few edges keep those apart.
    narrow = [nearest.truncate(4), sets[0].truncate(7), sets[0].truncate(3)]
    return Evidence([[nearest], narrow + sets], points, alternative=components)


def cut_paper_affinity(
    edges: Edges,
    points: np.ndarray,
    n_clusters: int | str,
    rng: np.random.Generator,
    constraints: Constraints,
) -> Partition:
    """The paper's spectral cut. The number, if unknown, and the hierarchy come from those edges."""
    found = partition(Evidence([[edges]], points), n_clusters, rng, constraints)
    graph = (edges.matrix() + edges.matrix().T) / 2
    labels = spectral_clustering(graph, int(found.labels.max()) + 1, random_state=rng)
    return found._replace(labels=labels, graph=graph)
