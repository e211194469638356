"""Exact search: each row's largest products with other rows, and its nearest rows."""

import numpy as np

from dpsc_core.graph.edges import Edges
from dpsc_core.runtime.blocks import split_rows
from dpsc_core.runtime.threads import parallel_map

BLOCK_VALUES, BLOCK_ROWS = 2**18, 256  # fewer rows would not repay BLAS's packing of the targets
MAX_BLOCK_VALUES = 2**23
GROUP_COLUMNS = 16
MAX_FLOAT64_COLUMNS = 8  # these put rows so close together that float32 cannot rank them


class Searcher:
    """Searches on the host's cores. DPSC has a subclass for accelerators."""

    def find_largest(
        self, queries: np.ndarray, targets: np.ndarray, m: int, form: np.ndarray | None = None
    ) -> Edges:
        """Return the ``m`` largest values in each row of ``queries @ form @ targets.T``."""

        def search(block: slice) -> Edges:
            rows = queries[block] if form is None else queries[block] @ form
            return select_top_k(rows @ targets.T, m)

        values = int(np.clip(BLOCK_ROWS * len(targets), BLOCK_VALUES, MAX_BLOCK_VALUES))
        return Edges.concatenate(
            parallel_map(search, split_rows(len(queries), len(targets), values))
        )

    def find_nearest(self, queries: np.ndarray, targets: np.ndarray, m: int) -> Edges:
        """Return the ``m`` nearest ``targets``. Weights fall by half the squared distance."""
        centre = targets.mean(axis=0, dtype=np.float64)
        dtype = np.float32 if targets.shape[1] > MAX_FLOAT64_COLUMNS else np.float64

        def lifted(rows: np.ndarray) -> np.ndarray:
            longer = np.ones((len(rows), rows.shape[1] + 1), dtype)
            np.subtract(rows, centre.astype(np.result_type(rows, dtype)), out=longer[:, :-1])
            return longer

        targets = lifted(targets)
        targets[:, -1] = np.vecdot(targets[:, :-1], targets[:, :-1]) / -2
        blocks = split_rows(*queries.shape)
        return Edges.concatenate(
            [self.find_largest(lifted(queries[b]), targets, m) for b in blocks]
        )


HOST_SEARCHER = Searcher()


def build_knn_graph(points: np.ndarray, m: int, rows: np.ndarray | None = None) -> Edges:
    """Connect each of ``points``, or of those ``rows``, to its ``m`` nearest, with weight 1."""
    rows, m = np.arange(len(points)) if rows is None else rows, max(1, min(m, len(points) - 1))
    neighbours = (
        HOST_SEARCHER.find_nearest(points[rows], points, m + 1).drop_loops(m, rows).neighbours
    )
    return Edges(neighbours, np.ones(neighbours.shape, np.float32))


def find_nearest(queries: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the number of the target that is nearest to each of ``queries``."""
    return HOST_SEARCHER.find_nearest(queries, targets, 1).neighbours[:, 0]


def select_top_k(values: np.ndarray, m: int) -> Edges:
    """Return the columns and values of each row's ``m`` largest, in order; ties go to the first.

    The ``m``-th largest of the maxima of groups of columns lets few more than ``m`` values through,
    and costs a fraction of a partition.
    """
    n, width = values.shape
    m = min(m, width)
    groups = min(width, max(4 * m, width // GROUP_COLUMNS, 2 * GROUP_COLUMNS))
    maxima = values[:, : width - width % groups].reshape(n, -1, groups).max(axis=1)
    maxima.partition(groups - m, axis=1)
    positions = np.flatnonzero(~(values < maxima[:, groups - m, None]))
    starts = np.searchsorted(positions, np.arange(n + 1) * width)
    counts = np.diff(starts)
    ranked = np.full((n, counts.max()), np.nan, values.dtype)  # which sorts last
    ranked[np.arange(ranked.shape[1]) < counts[:, None]] = -values.take(positions)
    positions = positions[starts[:-1, None] + ranked.argsort(axis=1, kind="stable")[:, :m]]
    return Edges(
        (positions - np.arange(n)[:, None] * width).astype(np.int32), values.take(positions)
    )
