"""Approximate neighbours by an inverted-file index (Sivic and Zisserman, 2003).

k-means parts the rows into Voronoi cells, and each cell lists the rows in and around it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dpsc_core.graph.edges import Edges
from dpsc_core.graph.kmeans import run_lloyd
from dpsc_core.graph.labels import compact_labels, list_members
from dpsc_core.graph.search import HOST_SEARCHER
from dpsc_core.graph.vectors import normalise_rows
from dpsc_core.runtime.blocks import sample_rows
from dpsc_core.runtime.threads import parallel_map

CELL_ROWS = 400
LISTED_ROWS = 2048
PROBES = 8  # a row may be listed by this many of its nearest cells
KMEANS_ROWS, KMEANS_ROUNDS = 30, 3  # rows a cell


class InvertedFile(NamedTuple):
    """The ``centres`` ``(cells, d)``, and the row numbers that each lists, padded with -1."""

    centres: np.ndarray
    lists: np.ndarray
    cell_assignments: np.ndarray | None = None
    """The cell of each indexed row. Models from format 1 lack it."""

    def search(
        self,
        find: Callable[[np.ndarray, np.ndarray, int], Edges],
        queries: np.ndarray,
        rows: np.ndarray,
        m: int,
        cell_assignments: np.ndarray | None = None,
    ) -> Edges:
        """Let ``find`` connect ``queries`` to ``m`` of the ``rows`` that their cells list.

        ``cell_assignments`` are those cells, if known. A short list repeats its last row, at 0.
        """
        if cell_assignments is None:
            cell_assignments = HOST_SEARCHER.find_nearest(queries, self.centres, 1).neighbours[:, 0]
        found = Edges(
            np.empty((len(cell_assignments), m), np.int32),
            np.zeros((len(cell_assignments), m), np.float32),
        )

        def search_cell(indices: np.ndarray) -> None:
            listed = self.lists[cell_assignments[indices[0]]]
            listed = listed[: max(1, np.count_nonzero(listed >= 0))].clip(0)
            near, weights = find(queries[indices], rows.take(listed, axis=0), m)
            found.neighbours[indices] = listed[near[:, np.arange(m).clip(max=near.shape[1] - 1)]]
            found.weights[indices, : near.shape[1]] = weights

        parallel_map(search_cell, list_members(compact_labels(cell_assignments)))
        return found


def build_index(rows: np.ndarray, rng: np.random.Generator) -> InvertedFile:
    """Build the index of ``rows``."""
    n_cells = max(1, len(rows) // CELL_ROWS)
    sample = rows[sample_rows(len(rows), KMEANS_ROWS * n_cells, rng)]
    centres = sample[sample_rows(len(sample), n_cells, rng)]
    centres = run_lloyd(sample, centres, KMEANS_ROUNDS).centres
    if np.allclose(np.vecdot(sample, sample), 1, atol=1e-3):  # or the shortest would draw most rows
        centres = normalise_rows(centres)

    cells, similarities = HOST_SEARCHER.find_nearest(rows, centres, PROBES)
    behind = (similarities[:, :1] - similarities).astype(np.float32)
    behind[:, 0] = -1  # a cell's own rows come first, even on a tie
    width = max(LISTED_ROWS, int(np.bincount(cells[:, 0]).max()))
    used, offered = np.unique(cells[:, 0]), list_members(cells.ravel())
    lists = np.full((len(used), width), -1, np.int32)
    for listed, cell in zip(lists, used, strict=True):
        nearest = offered[cell][behind.take(offered[cell]).argsort()[:width]]
        listed[: len(nearest)] = np.sort(nearest // cells.shape[1])
    return InvertedFile(centres[used], lists, compact_labels(cells[:, 0]).astype(np.int32))
