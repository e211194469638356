"""Each row's nearest rows: from the model's graph, or found anew for rows that it does not hold."""

import numpy as np
from scipy import sparse

from dpsc_core.graph.search import build_knn_graph
from dpsc_core.runtime.threads import parallel_map, use_single_thread

DEGREE = 12
BLOCK_ROWS = 2000  # rows that are compared each with each
PARTITIONS = 3


def find_strongest_edges(graph: sparse.csr_array) -> np.ndarray:
    """Return each row's strongest edges ``(n, DEGREE)``. A row with fewer repeats them."""
    lengths = np.diff(graph.indptr)
    rows = np.arange(len(lengths))
    if not graph.nnz:
        return np.repeat(rows[:, None], DEGREE, axis=1)
    # One sort of one key, as the weights are made to lie between the row numbers.
    order = np.argsort(np.repeat(rows, lengths) - graph.data / (2.0 * graph.data.max()))
    indices = graph.indptr[:-1, None] + np.arange(DEGREE) % lengths.clip(1)[:, None]
    edges = graph.indices[order[indices.clip(max=graph.nnz - 1)]]
    return np.where(lengths[:, None] > 0, edges, rows[:, None])


def find_near_rows(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return rows near each ``(n, DEGREE)``: for many rows, the nearest in a few random blocks."""
    rounds = 1 if len(points) <= BLOCK_ROWS else PARTITIONS
    edges, count = np.empty((len(points), DEGREE), np.intp), DEGREE // rounds

    def link(rows: np.ndarray, start: int) -> None:
        nearest = build_knn_graph(points[rows], count).neighbours
        edges[rows, start::rounds] = rows[nearest[:, np.arange(count) % nearest.shape[1]]]

    with use_single_thread():
        for start in range(rounds):
            blocks = _split_into_blocks(points, np.arange(len(points)), rng)
            parallel_map(link, blocks, [start] * len(blocks))
    return edges


def _split_into_blocks(
    points: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """Halve ``rows`` across the line between two of them, until they are few."""
    if len(rows) <= BLOCK_ROWS:
        return [rows]
    one, other = points[rng.choice(rows, 2, replace=False)]
    halves = np.array_split(rows[np.argsort(points[rows] @ (one - other))], 2)
    return [block for half in halves for block in _split_into_blocks(points, half, rng)]
