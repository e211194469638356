"""What a method passes to the partitioner, and the graphs and spaces derived from it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dpsc_core.graph.edges import (
    SPACING_RANK,
    Edges,
    build_balanced_graph,
    build_shared_neighbour_graph,
    build_symmetric_graph,
    compute_edge_lengths,
    discount_long_edges,
)
from dpsc_core.graph.search import build_knn_graph
from dpsc_core.graph.vectors import normalise_rows
from dpsc_core.preprocessing.pca import fit_principal_axes
from dpsc_core.runtime.threads import parallel_map

GAUSSIAN_DIMENSIONS = 12
LOCAL_RADII = 2  # an edge is local within this many times the distance to the last neighbour
MAX_GEOMETRIC_DIMENSIONS = 3  # in so few, the rows' directions say nothing about clusters
# Indices in ``GraphSet.graphs``: each space's graph, each space's narrow graph, and the mean. The
# method's own graphs follow.
PRIMARY, ALTERNATIVE, NARROW, MEAN = 0, 1, 2, 4


class Evidence(NamedTuple):
    """A method's representation of some rows.

    Attributes
    ----------
    views : sequence of sequences of Edges
        For each view of the rows, one or more sets of edges. The first set of all must hold the
        nearest neighbours in ``points``.
    points : ndarray of shape (n, d)
        A space in which Euclidean distances are meaningful.
    subspaces : bool
        Whether clusters lie near linear subspaces of ``points``, as image latents do.
    alternative : ndarray of shape (n, e), optional
        A second such space, for example the pixels. Candidates come from both. By default, unless
        ``subspaces``, it is ``points`` half whitened.
    """

    views: Sequence[Sequence[Edges]]
    points: np.ndarray
    subspaces: bool = False
    alternative: np.ndarray | None = None

    def select_rows(self, mask: np.ndarray) -> Evidence:
        """Return the evidence for the rows where ``mask`` is true."""
        return Evidence(
            [[edges.select_rows(mask) for edges in view] for view in self.views],
            self.points[mask],
            self.subspaces,
            None if self.alternative is None else self.alternative[mask],
        )


class Space(NamedTuple):
    """Centred ``points`` of RMS length 1, with each row's nearest neighbours in order."""

    points: np.ndarray
    neighbours: np.ndarray
    distances: np.ndarray
    components: np.ndarray
    """The leading principal components in float64, in which Gaussians are fitted."""


class Graph(NamedTuple):
    """One set of edges under two weightings."""

    shared: sparse.csr_array
    """Weighted by shared neighbours, which favours no cluster size."""
    balanced: sparse.csr_array
    """With equal degrees, for spectral cuts and for votes."""


class GraphSet(NamedTuple):
    """The primary and the alternative space, and the graphs over the same rows."""

    spaces: tuple[Space, Space]
    graphs: list[Graph]
    subspaces: bool

    @property
    def row_count(self) -> int:
        return len(self.spaces[PRIMARY].points)


def get_space_index(graph_index: int) -> int:
    """Return the index of the space that a graph's edges are measured in."""
    return ALTERNATIVE if graph_index in (ALTERNATIVE, NARROW + ALTERNATIVE) else PRIMARY


def build_graph_set(evidence: Evidence, rng: np.random.Generator) -> GraphSet:
    """Weight each set of edges in ``evidence``, and add the alternative space's neighbours."""
    nearest, *method_edges = [edges for view in evidence.views for edges in view]
    primary, lengths = _build_space(evidence.points, nearest, rng)
    alternative, points = primary, evidence.alternative
    if points is None and not evidence.subspaces:
        points = whiten_components(primary.components)
    edge_sets = [(nearest, lengths)] * 2
    if points is not None:
        edges = build_knn_graph(points, nearest.neighbours.shape[1])
        alternative, lengths = _build_space(points, edges, rng)
        edge_sets[ALTERNATIVE] = edges, lengths
    for edges in method_edges:
        edge_sets.append(
            (edges, compute_edge_lengths(edges.neighbours, primary.points, primary.points))
        )
    first, second, *others = parallel_map(lambda pair: _build_graph(*pair), edge_sets)
    # The alternative space may be misleading, so it has no part in the mean graph. A method's
    # graph counts if its edges are mostly local: in few dimensions, self-expression's are not.
    reach = LOCAL_RADII * primary.distances[:, -1:]
    shares = [1, *(max(2 * np.mean(lengths <= reach) - 1, 0) for _, lengths in edge_sets[2:])]
    mean = Graph(*(_average(parts, shares) for parts in zip(first, *others, strict=True)))
    narrow = map(_build_narrow_graph, (primary, alternative))
    return GraphSet(
        (primary, alternative), [first, second, *narrow, mean, *others], evidence.subspaces
    )


def whiten_components(components: np.ndarray) -> np.ndarray:
    """Return principal ``components`` half whitened and, unless they are few, at unit length."""
    spreads = components.std(axis=0)
    whitened = components / np.sqrt(spreads + 1e-4 * spreads.max() + 1e-30)
    return whitened if len(spreads) <= MAX_GEOMETRIC_DIMENSIONS else normalise_rows(whitened)


def _average(graphs: tuple[sparse.csr_array, ...], weights: list[float]) -> sparse.csr_array:
    first, *others = (
        g * np.float32(w / sum(weights)) for g, w in zip(graphs, weights, strict=True)
    )
    return sum(others, first)


def _build_graph(edges: Edges, lengths: np.ndarray) -> Graph:
    discounts = discount_long_edges(edges, lengths)
    balanced = build_balanced_graph(edges._replace(weights=edges.weights * discounts))
    return Graph(build_shared_neighbour_graph(edges, discounts), balanced)


def _build_narrow_graph(space: Space) -> Graph:
    """Return few, short edges, which follow a thin curve where more would cross to the next."""
    nearest = Edges(space.neighbours, 1 / space.distances).truncate(SPACING_RANK)
    graph = build_symmetric_graph(nearest.matrix())
    return Graph(graph, graph)


def _build_space(
    points: np.ndarray, edges: Edges, rng: np.random.Generator
) -> tuple[Space, np.ndarray]:
    """Also return the lengths of ``edges``, in their own order."""
    centred = points - points.mean(axis=0, dtype=np.float64)
    centred /= np.sqrt(np.vdot(centred, centred) / len(centred)) or 1
    points = centred.astype(np.float32)
    distances = lengths = compute_edge_lengths(edges.neighbours, points, points)
    # An edge without weight, such as one to a removed outlier, repeats the farthest valid one.
    valid = (edges.weights > 0) | ~(edges.weights > 0).any(axis=1, keepdims=True)
    order = np.where(valid, distances, np.inf).argsort(axis=1)
    ranks = np.minimum(np.arange(order.shape[1]), valid.sum(axis=1, keepdims=True) - 1)
    order = np.take_along_axis(order, ranks, axis=1)
    neighbours, distances = (np.take_along_axis(a, order, 1) for a in (edges.neighbours, distances))
    axes, spreads = fit_principal_axes(points, GAUSSIAN_DIMENSIONS, rng, passes=1, spare=10)
    rank = max(1, np.count_nonzero(spreads > 1e-4 * spreads[0]))
    return Space(points, neighbours, np.maximum(distances, 1e-7), centred @ axes[:, :rank]), lengths
