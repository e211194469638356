"""Finding the columns that say nothing of any cluster.

Clusters make columns depend on each other, or give one column several modes. A column that does
neither is noise, however it is spread.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtrc, xlogy

TESTED_ROWS = 2000
MIN_ROWS = 50  # with fewer, no evidence of dependence is no evidence of noise
MAX_BINS = 8
SIGNIFICANCE = 0.003  # that a column of noise passes a test
VALLEY_BINS = 12
MIN_BIN_ROWS = 8
VALLEY_DEPTH, VALLEY_ERRORS = 0.6, 3.0


def find_dependent_columns(unit: np.ndarray, is_category: np.ndarray) -> np.ndarray:
    """Test each column against all others. Numbers, and categories' codes, may have NaN.

    Discrete columns that depend only on each other, beside a larger group of dependent columns,
    count as independent: their combinations of levels would cut every cluster of that group.
    """
    unit = unit[:: len(unit) // TESTED_ROWS + 1]
    n, width = unit.shape
    n_bins = int(np.clip(np.sqrt(n / 9), 2, MAX_BINS))
    bins = np.column_stack(
        [
            np.minimum(column, MAX_BINS - 1) if category else _bin_column(column, n_bins)
            for column, category in zip(unit.T, is_category, strict=True)
        ]
    )
    p_values = _compute_pairwise_p_values(bins)
    is_dependent = p_values.min(axis=1) < SIGNIFICANCE / (width - 1)
    is_dependent |= _compute_joint_p_values(bins) < SIGNIFICANCE
    groups = connected_components(p_values < SIGNIFICANCE / (width - 1))[1]
    is_discrete = is_category | [len(np.unique(column)) <= MAX_BINS for column in unit.T]
    sizes = np.bincount(groups)
    is_separate = (sizes > 1) & (sizes < sizes.max()) & (np.bincount(groups, ~is_discrete) == 0)
    return is_dependent & ~is_separate[groups]


def has_valley(values: np.ndarray, column_count: int = 2) -> bool:
    """Whether a histogram of ``values``, which span 0 to 1, dips between two peaks.

    Many narrow modes show only at a fine resolution, where more bins need more evidence. So does
    one of many tested columns.
    """
    errors = VALLEY_ERRORS + np.log(column_count / 2) / 3
    levels, counts = np.unique_counts(values)
    if len(levels) <= 2 * VALLEY_BINS:
        return _has_dip(counts, errors)
    max_bins = max(VALLEY_BINS, min(len(levels) // 2, len(values) // MIN_BIN_ROWS))
    return any(
        _has_dip(np.histogram(values, VALLEY_BINS << octave, (0, 1))[0], errors + octave / 3)
        for octave in range((max_bins // VALLEY_BINS).bit_length())
    )


def _has_dip(counts: np.ndarray, standard_errors: float) -> bool:
    peaks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    deep = counts < VALLEY_DEPTH * peaks
    return bool((deep & (peaks - counts > standard_errors * np.sqrt(peaks + counts))).any())


def _bin_column(column: np.ndarray, n_bins: int) -> np.ndarray:
    """Cut at quantiles. Ties stay together, by their middle rank."""
    ordered = np.sort(column[~np.isnan(column)])
    if len(levels := np.unique(ordered)) <= n_bins:
        return np.where(np.isnan(column), np.nan, np.searchsorted(levels, column))
    ranks = np.searchsorted(ordered, column) + np.searchsorted(ordered, column, "right")
    return np.where(np.isnan(column), np.nan, ranks * n_bins // (2 * len(ordered)))


def _compute_pairwise_p_values(bins: np.ndarray) -> np.ndarray:
    """Return the p-values of G-tests of each two columns, which see any shape of dependence."""
    n, width = bins.shape
    marks = (bins[:, :, None] == np.arange(MAX_BINS)).reshape(n, -1).astype(np.float32)
    counts = (marks.T @ marks).reshape(width, MAX_BINS, width, MAX_BINS).astype(float)
    left, right, total = counts.sum(axis=3), counts.sum(axis=1), counts.sum(axis=(1, 3))
    statistic = 2 * (
        xlogy(counts, counts).sum(axis=(1, 3))
        - xlogy(left, left).sum(axis=1)
        - xlogy(right, right).sum(axis=2)
        + xlogy(total, total)
    )
    freedom = ((left > 0).sum(axis=1) - 1).clip(0) * ((right > 0).sum(axis=2) - 1).clip(0)
    statistic /= 1 + freedom / (3 * total + 1)  # about Williams' correction for small counts
    chance = np.where(freedom > 0, chdtrc(freedom.clip(1), statistic.clip(0)), 1)
    np.fill_diagonal(chance, 1)
    return chance


def _compute_joint_p_values(bins: np.ndarray) -> np.ndarray:
    """The p-value of a column's squared correlations in sum, which sees many weak ones.

    The sum is taken for a scaled chi-square of the same mean and variance (Satterthwaite, 1946).
    """
    present = ~np.isnan(bins)
    centred = np.nan_to_num(bins - np.nansum(bins, axis=0) / present.sum(axis=0).clip(1))
    centred /= np.linalg.norm(centred, axis=0).clip(1e-12)
    squares = np.square(centred.T @ centred)
    own, sums = squares.diagonal(), squares.sum(axis=1)
    mean = (own.sum() - own).clip(1e-9)
    scale = (squares.sum() - 2 * sums + own).clip(1e-9) / mean
    return chdtrc(mean / scale, len(bins) * (sums - own).clip(0) / scale)
