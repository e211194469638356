"""Copies at a given similarity, and new rows that copy fitted ones."""

from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from dpsc_core.graph.edges import compute_edge_lengths
from dpsc_core.graph.index import build_index
from dpsc_core.graph.labels import compact_labels, list_members
from dpsc_core.graph.search import HOST_SEARCHER
from dpsc_core.graph.vectors import normalise_rows
from dpsc_core.preprocessing.near_duplicates import MIN_CLUSTER_SIZE, estimate_thresholds
from dpsc_core.preprocessing.similarity import MIN_SKETCH_SIZE, ComparisonSpace, draw_signs
from dpsc_core.runtime.blocks import split_array, split_rows
from dpsc_core.runtime.threads import concatenate_blocks

MAX_EXACT_ROWS = 10_000  # more are searched through an index
MAX_SEARCH_WIDTH = 1024
STORED_VALUES, MAX_STORED_WIDTH = 2**22, 512
TOLERANCE = 1e-6  # of a similarity, for rounding


class Duplicates(NamedTuple):
    """The fitted row that each row is a copy of, or -1, and their similarity, or 0."""

    duplicate_of: np.ndarray
    similarity: np.ndarray


class FittedSketch(NamedTuple):
    """The distinct fitted ``rows``, as ``points`` whose similarity is 1 - distance² / 2."""

    rows: np.ndarray
    points: np.ndarray
    mean: np.ndarray
    scale: float

    def find_copies(self, space: ComparisonSpace, threshold: float | None) -> Duplicates:
        """Compare the new rows in ``space``; with no ``threshold``, by the rule of a fit."""
        targets, rng = self.points.astype(np.float32), np.random.default_rng(0)
        indices, width = np.arange(len(space.points)), targets.shape[1]
        queries = _project(space, indices, self.mean, self.scale, width)
        queries = queries.astype(self.points.dtype).astype(np.float32)
        if len(targets) > MAX_EXACT_ROWS:
            edges = build_index(targets, rng).search(
                HOST_SEARCHER.find_nearest, queries, targets, 2
            )
        else:
            edges = HOST_SEARCHER.find_nearest(queries, targets, 2)
        distances = compute_edge_lengths(edges.neighbours, queries, targets) + 1e-18
        similarity = (1 - np.square(distances.min(axis=1)) / 2).astype(np.float32)
        is_copy = distances.min(axis=1) < TOLERANCE
        if threshold is not None and threshold < 1:
            is_copy |= similarity >= threshold
        elif threshold is None and len(targets) > 2 * MIN_CLUSTER_SIZE:
            rule = estimate_thresholds(targets, rng, space.embedding_radius, space.points.ndim > 2)
            is_copy |= rule.count_copies(np.sort(distances)) > 0
        nearest = self.rows[edges.neighbours[indices, distances.argmin(axis=1)]]
        return Duplicates(np.where(is_copy, nearest, -1), similarity * is_copy)


def sketch_fitted_rows(space: ComparisonSpace, duplicate_of: np.ndarray) -> FittedSketch:
    """Return what is stored of the rows that are no duplicates, to find their copies later."""
    rows = np.flatnonzero(duplicate_of < 0)
    width = int(np.clip(STORED_VALUES // len(rows), MIN_SKETCH_SIZE, MAX_STORED_WIDTH))
    mean, scale = space.compute_moments()
    # In few dimensions, float16 would round distinct rows to the same point.
    dtype = np.float16 if space.points[0].size >= MIN_SKETCH_SIZE else np.float32
    return FittedSketch(rows, _project(space, rows, mean, scale, width, dtype), mean, scale)


def check_duplicate_threshold(threshold: Any) -> None:
    if threshold is not None and not (isinstance(threshold, Real) and 0 < float(threshold) <= 1):
        raise ValueError(f"duplicate_threshold must be over 0 and at most 1; got {threshold!r}.")


def find_fitted_copies(
    sketches: Sequence[FittedSketch], spaces: Sequence[ComparisonSpace], threshold: float | None
) -> Duplicates:
    """Return the fitted row that each new row copies, in the space where they are most similar."""
    pairs = zip(sketches, spaces, strict=False)  # new features may come without fingerprints
    found = [
        sketch.find_copies(space, space.resolve_threshold(threshold)) for sketch, space in pairs
    ]
    best = np.argmax(
        [np.where(rows < 0, -np.inf, similarity) for rows, similarity in found], axis=0
    )
    return Duplicates(*(np.choose(best, parts) for parts in zip(*found, strict=True)))


def merge_copies(space: ComparisonSpace, first: np.ndarray, threshold: float) -> np.ndarray:
    """Return each row's original, of which ``first`` has those that are known already."""
    kept = np.flatnonzero(first == np.arange(len(first)))
    return _find_originals(space, kept, threshold)[np.searchsorted(kept, first)]


def _find_originals(space: ComparisonSpace, rows: np.ndarray, threshold: float) -> np.ndarray:
    """Return for each of the ascending ``rows`` an earlier one that it copies, or else itself.

    An original is no copy, so that no chain of small steps joins rows that are unlike.
    """
    points = _project(space, rows, *space.compute_moments(), MAX_SEARCH_WIDTH)
    half_norms = np.vecdot(points, points) / 2
    originals, is_visited = np.arange(len(rows)), np.zeros(len(rows), bool)
    for queries, targets in _generate_search_blocks(points):
        is_visited[queries] = True
        targets = targets[is_visited[targets] & (originals[targets] == targets)]
        similarities = points[queries] @ points[targets].T
        similarities += 1 - half_norms[queries, None] - half_norms[targets]
        is_close = (similarities >= threshold - TOLERANCE) & (targets < queries[:, None])
        for index in np.flatnonzero(is_close.any(axis=1)):
            is_open = is_close[index] & (originals[targets] == targets)
            if is_open.any():
                originals[queries[index]] = targets[is_open][similarities[index, is_open].argmax()]
    duplicate_of = np.full(len(space.points), -1)
    duplicate_of[rows] = np.where(rows[originals] == rows, -1, rows[originals])
    is_confirmed = space.compute_similarities(duplicate_of)[rows] >= threshold - TOLERANCE
    return np.where(is_confirmed, rows[originals], rows)


def _generate_search_blocks(points: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the indices of some rows, and of those that they are compared with."""
    indices = np.arange(len(points))
    if len(points) <= MAX_EXACT_ROWS:
        for block in split_rows(len(points), len(points)):
            yield indices[block], indices[: block.stop]
        return
    cells = build_index(points, np.random.default_rng(0))
    assert cells.cell_assignments is not None
    # Ranges of doubling length keep close to the order of the rows, in which originals come first.
    for rows in np.split(indices, 2 ** np.arange((len(points) - 1).bit_length())):
        for group in list_members(compact_labels(cells.cell_assignments[rows])):
            listed_rows = cells.lists[cells.cell_assignments[rows[group[0]]]]
            targets = listed_rows[(listed_rows >= 0) & (listed_rows <= rows[-1])]
            for block in split_rows(len(group), len(targets)):
                yield rows[group[block]], targets


def _project(
    space: ComparisonSpace,
    rows: np.ndarray,
    mean: np.ndarray,
    scale: float,
    max_width: int,
    dtype: Any = np.float32,
) -> np.ndarray:
    width = space.points[0].size
    directions = draw_signs(width, max_width) if width > max_width else None

    def project_block(block: slice) -> np.ndarray:
        flat = space.points[rows[block]].reshape(-1, width).astype(mean.dtype)
        flat = ((normalise_rows(flat) if space.is_embedding else flat) - mean) / scale
        flat = flat.astype(np.float32, copy=False)
        return (flat if directions is None else flat @ directions).astype(dtype)

    return concatenate_blocks(project_block, split_array(space.points, len(rows)))
