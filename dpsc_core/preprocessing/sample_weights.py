"""Rows that stand for many: a heavy row is repeated within its neighbourhood, to add density."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from dpsc_core.graph.edges import compute_edge_lengths
from dpsc_core.graph.search import HOST_SEARCHER, find_nearest
from dpsc_core.preprocessing.columns import FITTED_ROWS
from dpsc_core.preprocessing.duplicates import DistinctRows
from dpsc_core.preprocessing.similarity import ComparisonSpace
from dpsc_core.runtime.blocks import sample_rows, split_rows

MAX_MEAN_REPEATS = 2  # more would make a cluster of each row
JITTER_NEIGHBOURS = 4
MAX_SEARCHED_ROWS = 20_000


def check_sample_weight(sample_weight: Any, row_count: int) -> np.ndarray | None:
    """Return one finite, non-negative weight for each row, in a new array."""
    if sample_weight is None:
        return None
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=float, copy=True, input_name="sample_weight"
    )
    if weights.shape != (row_count,):
        raise ValueError(f"sample_weight has shape {weights.shape}; expected ({row_count},).")
    if weights.min() < 0:
        raise ValueError(
            f"sample_weight cannot be negative; got {weights.min()} in row {weights.argmin()}."
        )
    if not weights.any():
        raise ValueError("sample_weight is zero for every row; at least one must be positive.")
    return weights


def draw_by_weight(weights: np.ndarray | None) -> np.ndarray | slice:
    """Return the index of a systematic sample of rows. Whole weights are taken as counts."""
    if weights is None or not np.ptp(weights):
        return slice(None)
    total, are_counts = weights.sum(), not (weights % 1).any()
    size = int(min(total if are_counts else np.count_nonzero(weights), FITTED_ROWS))
    return np.searchsorted(weights.cumsum(), (np.arange(size) + 0.5) * total / size)


def repeat_by_weight(
    distinct: DistinctRows, weights: np.ndarray, space: ComparisonSpace, is_required: np.ndarray
) -> DistinctRows:
    """Return ``distinct`` with its rows repeated in proportion to the given rows' ``weights``.

    A row of weight 0 is omitted, unless it ``is_required``, and follows the nearest other row.
    """
    rows, kept, original = distinct.rows, distinct.kept, distinct.original
    groups, rng = original[kept], np.random.default_rng(0)
    # As without weights, duplicates count once.
    mean_weights = np.bincount(original, weights)[groups] / np.bincount(original)[groups]
    positive = mean_weights[mean_weights > 0]
    unit = max(positive.min(), positive.mean() / MAX_MEAN_REPEATS)
    is_used = (mean_weights > 0) | (np.bincount(original, is_required)[groups] > 0)
    repeats = np.rint(mean_weights / unit).astype(np.intp).clip(1) * is_used
    sources, starts = np.arange(len(kept)).repeat(repeats), repeats.cumsum() - repeats
    if (repeats == 1).all():
        return distinct._replace(weights=weights)

    sketch, used = space.compute_sketch(kept, rng)[0], np.flatnonzero(is_used)
    if not is_used.all():
        nearest = used[find_nearest(sketch[~is_used], sketch[used])]
        starts[~is_used] = starts[groups[nearest]]
    repeated, heavy = rows[sources], np.flatnonzero(repeats > 1)
    if len(heavy):
        neighbours, factors = _find_directions(sketch, used, heavy, rng)
        copies = np.flatnonzero(np.diff(sources, prepend=-1) == 0)
        low, high = rows.min(), rows.max()
        for block in split_rows(len(copies), JITTER_NEIGHBOURS * rows[0].size):
            indices = np.searchsorted(heavy, sources[copies[block]])
            centres = repeated[copies[block]].astype(float)
            steps = factors[indices] * rng.uniform(-0.5, 0.5, factors[indices].shape)
            offsets = np.einsum(
                "nm,nm...->n...", steps, rows[neighbours[indices]] - centres[:, None]
            )
            repeated[copies[block]] = (centres + offsets).clip(low, high)
    return DistinctRows(repeated, kept[sources], starts[original], weights)


def _find_directions(
    points: np.ndarray, used: np.ndarray, heavy: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return near rows of each ``heavy`` row, and factors that scale all steps to the shortest.

    On a lattice, a row's copies then have the variance of its cell.
    """
    targets = used[sample_rows(len(used), MAX_SEARCHED_ROWS, rng)]
    edges = HOST_SEARCHER.find_nearest(points[heavy], points[targets], JITTER_NEIGHBOURS + 1)
    edges = edges._replace(neighbours=targets[edges.neighbours])
    neighbours = edges.drop_loops(min(JITTER_NEIGHBOURS, len(targets) - 1), heavy).neighbours
    lengths = compute_edge_lengths(neighbours, points[heavy], points) + 1e-30
    return neighbours, lengths.min(axis=1, keepdims=True) / lengths / np.sqrt(2)
