"""Weighing a table's columns in favour of those which show clusters."""

import numpy as np

from dpsc_core.preprocessing.relevance import MIN_ROWS, find_dependent_columns, has_valley

MAX_STRETCHED_COLUMNS = 50  # in a wider table, the principal components drop the noise
MAX_TESTED = 128
MIN_GAP = 0.08  # as a share of the range
MIN_MODE_ROWS = 5
MAX_STRETCH = 8
MIN_SHARED_VARIANCE = 0.1
CORRELATION_RIDGE = 0.01
CATEGORY_DISTANCE = 0.5  # how far apart two categories are, as a share of a column's range


def compute_column_weights(unit: np.ndarray, n_levels: np.ndarray) -> np.ndarray:
    """Weigh numbers that span 0 to 1, and the codes of categories with ``n_levels``.

    Dividing by the spread would shrink exactly the columns along which clusters lie far apart.
    So each column keeps its range, is stretched if it has separate modes, shrunk if no other
    correlates with it, and given no weight if it is noise.
    """
    is_category, width = n_levels > 0, unit.shape[1]
    weights = np.where(is_category, CATEGORY_DISTANCE, 1.0)
    if width > MAX_TESTED:
        return weights
    columns = [np.sort(column[~np.isnan(column)]) for column in unit.T]
    modes = np.array(
        [1.0 if c else _measure_widest_mode(x) for x, c in zip(columns, is_category, strict=True)]
    )
    used = np.ones(width, bool)
    if len(unit) >= MIN_ROWS and width > 1:
        used = find_dependent_columns(unit, is_category) | (modes < 1)
        for j in np.flatnonzero(~used & ~is_category):
            used[j] = has_valley(columns[j], width)
        used |= not used.any()
    if used.sum() <= MAX_STRETCHED_COLUMNS:
        weights[used] *= _compute_multiple_correlations(unit[:, used], n_levels[used]) / modes[used]
    return weights * used


def encode_categories(unit: np.ndarray, n_levels: np.ndarray) -> np.ndarray:
    """Give each level of a category a column, such that two levels lie 1 apart."""
    if not n_levels.any():
        return unit
    source, level = index_encoded_columns(n_levels)
    spread, marked = unit[:, source], level >= 0
    codes = spread[:, marked]
    spread[:, marked] = np.where(np.isnan(codes), np.nan, (codes == level[marked]) / np.sqrt(2))
    return spread


def index_encoded_columns(n_levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the column that each of :func:`encode_categories`'s is from, and its level or -1."""
    source = np.repeat(np.arange(len(n_levels)), n_levels.clip(1))
    level = np.arange(len(source)) - np.searchsorted(source, source)
    return source, np.where(n_levels[source] > 0, level, -1)


def _measure_widest_mode(ordered: np.ndarray) -> float:
    """Return the longest run without a clear gap, in sorted values that span 0 to 1."""
    ordered = ordered[(ordered >= 0) & (ordered <= 1)]
    n_values = max(len(np.unique(ordered)), 1)
    # The second bound is beyond the gaps that chance, or rounding, leaves between so few values.
    ends = np.flatnonzero(np.diff(ordered) > max(MIN_GAP, 3 * np.log(n_values + 1) / n_values))
    ends = ends[(ends >= MIN_MODE_ROWS - 1) & (ends < len(ordered) - MIN_MODE_ROWS)]
    if not len(ends):
        return 1.0
    widths = ordered[np.r_[ends, -1]] - ordered[np.r_[0, ends + 1]]
    return max(float(widths.max()), 1 / MAX_STRETCH)


def _compute_multiple_correlations(unit: np.ndarray, n_levels: np.ndarray) -> np.ndarray:
    """Return the root of the share of each column's variance that the other columns explain."""
    spread, source = encode_categories(unit, n_levels), index_encoded_columns(n_levels)[0]
    present = ~np.isnan(spread)
    centred = np.nan_to_num(spread - np.nansum(spread, axis=0) / present.sum(axis=0).clip(1))
    lengths = np.linalg.norm(centred, axis=0).clip(1e-12)
    standard = centred / lengths
    precision = np.linalg.inv(standard.T @ standard + CORRELATION_RIDGE * np.eye(len(source)))
    shared = np.empty(len(n_levels))
    for j in range(len(n_levels)):
        indices = np.flatnonzero(source == j)
        unexplained = np.linalg.inv(precision[np.ix_(indices, indices)]).diagonal()
        shared[j] = 1 - np.average(unexplained, weights=np.square(lengths[indices]))
    return np.sqrt(np.maximum(shared, MIN_SHARED_VARIANCE))
