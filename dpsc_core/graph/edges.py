"""Sparse graphs from each row's strongest edges, and votes along those edges."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dpsc_core.runtime.blocks import split_rows
from dpsc_core.runtime.threads import concatenate_blocks

BALANCING_ROUNDS = 10
SPACING_RANK = 4  # a row's spacing is its distance to this nearest of its edges
ANCHOR_WEIGHT = 0.1
LONG_EDGE_RATIO = 3  # an edge of more spacings than this has crossed empty space


class Edges(NamedTuple):
    """Each row's strongest edges, strongest first: both of shape ``(n, m)``."""

    neighbours: Any  # an array of NumPy or of JAX
    weights: Any

    @classmethod
    def concatenate(cls, blocks: list[Edges]) -> Edges:
        """Put the edges of blocks of rows together."""
        return cls(*map(np.concatenate, zip(*blocks, strict=True)))

    def truncate(self, m: int) -> Edges:
        """Keep the first ``m`` edges of each row."""
        return Edges(self.neighbours[:, :m], self.weights[:, :m])

    def select_rows(self, kept: np.ndarray) -> Edges:
        """Keep the rows where ``kept`` is true, and give no weight to edges to the others."""
        neighbours = self.neighbours[kept]
        positions = (np.cumsum(kept) - 1).clip(0)
        return Edges(positions[neighbours], self.weights[kept] * kept[neighbours])

    def drop_loops(self, m: int, rows: np.ndarray | None = None) -> Edges:
        """Keep ``m`` edges of each row, or of those ``rows``; one to itself goes last, at 0."""
        xp = self.neighbours.__array_namespace__()
        rows = xp.arange(len(self.neighbours)) if rows is None else rows
        is_own = self.neighbours == rows[:, None]
        order = xp.argsort(is_own, axis=1, stable=True)[:, :m]
        parts = self.neighbours, xp.where(is_own, 0, self.weights)
        return Edges(*(xp.take_along_axis(part, order, axis=1) for part in parts))

    def matrix(self, n_columns: int | None = None) -> sparse.csr_array:
        """Return the positive edges as a sparse array, square unless ``n_columns`` is given."""
        n, m = self.neighbours.shape
        # SciPy keeps 64-bit indices if any that it is given is one, and they are slower.
        starts = np.arange(n + 1, dtype=sparse.get_index_dtype(maxval=n * m)) * m
        parts = np.maximum(self.weights, 0).ravel(), self.neighbours.flatten(), starts
        matrix = sparse.csr_array(parts, shape=(n, n_columns or n))
        matrix.eliminate_zeros()
        return matrix


def compute_max_degree(n_rows: int, n_clusters: int | str) -> int:
    """A row should not need more edges than its cluster is likely to have other rows."""
    return max(1, n_rows // (n_clusters if isinstance(n_clusters, int) else 3) - 1)


def compute_edge_lengths(
    neighbours: np.ndarray, points: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Return the distance from each of ``points`` to its ``neighbours`` among ``targets``."""

    def measure(block: slice) -> np.ndarray:
        steps = targets.take(neighbours[block], axis=0)
        steps -= points[block, None]
        return np.sqrt(np.vecdot(steps, steps), dtype=np.float32)

    return concatenate_blocks(
        measure, split_rows(len(points), neighbours.shape[1] * points.shape[1], 2**17)
    )


def estimate_intrinsic_dimension(lengths: np.ndarray) -> float:
    """Estimate it from sorted edge ``lengths``: twice the neighbours lie 2^(1/d) times as far."""
    growth = np.median(
        np.log((lengths[:, -1] + 1e-18) / (lengths[:, (lengths.shape[1] - 1) // 2] + 1e-18))
    )
    return float(np.log(2) / np.clip(growth, 0.01, np.log(2)))


def discount_long_edges(edges: Edges, lengths: np.ndarray) -> np.ndarray:
    """Return about 1 for each edge, but 0 for one across empty space.

    A cluster with fewer rows than each has edges must have edges outside itself. Lengths are scaled
    locally, as by Zelnik-Manor and Perona (2004).
    """
    own = np.sort(lengths, axis=1)[:, :SPACING_RANK].max(axis=1, keepdims=True) + 1e-18
    spacings = np.maximum(np.sqrt(own * own[edges.neighbours, 0]), own / LONG_EDGE_RATIO)
    ratios = np.minimum(lengths / (LONG_EDGE_RATIO * spacings), 2)
    return np.exp(-(ratios**4)) * (ratios < 2)


def build_shared_neighbour_graph(
    edges: Edges, discounts: np.ndarray | float = 1
) -> sparse.csr_array:
    """Weigh an edge by 1/√rank and the square of its ends' shared neighbours (Jarvis and Patrick).

    That removes most of the edges that leave a small cluster. Each row's edges then sum to 1.
    """
    n, m = edges.neighbours.shape
    present = (edges.weights > 0) * discounts
    circles = np.c_[np.arange(n), np.where(present > 0.1, edges.neighbours, n)]
    shared = np.empty((n, m), np.float32)
    for block in split_rows(n, n, 2**19):
        starts = np.arange(block.stop - block.start)[:, None] * (n + 1)
        marked = np.zeros(len(starts) * (n + 1), np.uint8)
        marked[starts + circles[block]] = circles[block] < n
        theirs = circles.take(edges.neighbours[block], axis=0) + starts[..., None]
        shared[block] = np.einsum("nmc->nm", marked.take(theirs))
    weights = (present * np.square(shared) / np.sqrt(np.arange(1, m + 1))).astype(np.float32)
    return build_symmetric_graph(Edges(edges.neighbours, weights).matrix())


def build_symmetric_graph(matrix: sparse.csr_array) -> sparse.csr_array:
    """Scale rows to sum 1, and symmetrise."""
    matrix = rescale_matrix(matrix, compute_reciprocals(2 * matrix.sum(axis=1)))
    return matrix + matrix.T


def rescale_matrix(
    matrix: sparse.csr_array, down: np.ndarray, across: np.ndarray | None = None
) -> sparse.csr_array:
    """Multiply the rows of ``matrix`` by ``down``, and its columns by ``across``."""
    data = matrix.data * np.repeat(down, np.diff(matrix.indptr))
    data = data if across is None else data * across[matrix.indices]
    return sparse.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def build_balanced_graph(edges: Edges) -> sparse.csr_array:
    """Scale rows to sum 1, symmetrise, and even out the degrees (Sinkhorn), so no hub rules."""
    matrix = build_symmetric_graph(edges.matrix())
    scale = np.ones(matrix.shape[0], matrix.dtype)
    for _ in range(BALANCING_ROUNDS):
        scale = np.sqrt(scale * compute_reciprocals(matrix @ scale))
    return rescale_matrix(matrix, scale, scale)


def expand_graph(
    graph: sparse.csr_array, rows: np.ndarray, anchors: np.ndarray
) -> sparse.csr_array:
    """Embed the ``graph`` of some ``rows`` among all rows; connect each other row to its anchor."""
    n, edges = len(anchors), graph.tocoo()
    if n == len(rows):
        return graph
    others = np.flatnonzero(anchors != np.arange(n))
    first = np.r_[rows[edges.row], others, anchors[others]]
    second = np.r_[rows[edges.col], anchors[others], others]
    weights = np.r_[edges.data, np.full(2 * len(others), ANCHOR_WEIGHT, edges.dtype)]
    return sparse.csr_array((weights, (first, second)), shape=(n, n))


def compute_reciprocals(values: np.ndarray) -> np.ndarray:
    return np.divide(1, values, out=np.zeros_like(values), where=values > 1e-30)
