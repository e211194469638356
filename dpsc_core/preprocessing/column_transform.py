"""Each column of numbers on a scale from 0 to 1 that skew and outliers do not decide."""

from typing import NamedTuple

import numpy as np

# What instruments, surveys and file formats write for "no value".
NINES = [10.0**k - last for k in range(2, 10) for last in (1, 2, 3)]
NINES += [99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99]
LIMITS = [32767, -32767, -32768, 65535, 2**31 - 1, -(2**31), 1e20, 1e30, -1e30]
CODES = np.array([*NINES, *np.negative(NINES), *LIMITS, -9, 888, 7777, 8888], np.float32)
TRIMMED_SHARE = 0.001  # of a column's values at each end, left out of its range
BULK_SHARE = 0.02
FENCE = 2  # in widths of the bulk
QUANTILES = 200
MIN_GAIN = 0.15  # in nats a row, for which a logarithm is taken
MIN_LEVELS = 10
HEAVY_TAIL_RATIO = 3  # a tail this many times the median size may be worth a logarithm


class ColumnTransform(NamedTuple):
    """For each column: its usual ``ends`` ``(2, d)``, and the ``asinh_scale`` of a logarithm, or 0.

    A value becomes ``asinh(value / asinh_scale)``, which is a logarithm that also takes zero and
    negative values. The ends then go to 0 and 1, and what lies far outside is drawn in.
    """

    ends: np.ndarray
    asinh_scale: np.ndarray

    def mask_sentinels(self, cells: np.ndarray) -> np.ndarray:
        """Return ``cells``, with codes such as 9999 as missing values where they stand apart."""
        low, high = self.ends
        reach = np.where(high > low, high - low, np.inf)
        with np.errstate(over="ignore"):  # comparing in the cells' own precision is quicker
            lowest, highest = np.array(
                [low - reach, high + reach], np.result_type(cells, np.float32)
            )
        if (far := (cells < lowest) | (cells > highest)).any():
            cells = cells.astype(float)
            cells[far] = np.where(_is_code(cells[far]), np.nan, cells[far])
        return cells

    def apply(self, cells: np.ndarray) -> np.ndarray:
        """Return ``cells`` on their new scales, as float64."""
        unit = self._linear(cells)
        if unit.min() >= 0.5 - FENCE and unit.max() <= 0.5 + FENCE:
            return unit
        far = np.abs(unit - 0.5) > FENCE
        beyond = unit[far] - 0.5
        unit[far] = 0.5 + np.sign(beyond) * (FENCE + np.log1p(np.abs(beyond) - FENCE))
        return unit

    def undo(self, unit: np.ndarray) -> np.ndarray:
        size = np.abs(unit - 0.5)
        size = np.minimum(size, FENCE) + np.expm1(np.maximum(size - FENCE, 0))
        low, span = self._range()
        cells, is_log = (0.5 + np.sign(unit - 0.5) * size) * span + low, self.asinh_scale > 0
        cells[:, is_log] = np.sinh(cells[:, is_log]) * self.asinh_scale[is_log]
        return cells

    def log_slopes(self, cells: np.ndarray) -> np.ndarray:
        """Return the logarithm of the derivative of :meth:`apply` at each cell."""
        beyond = np.maximum(np.abs(self._linear(cells) - 0.5) - FENCE, 0)
        slopes, is_log = -np.log1p(beyond) - np.log(self._range()[1]), self.asinh_scale > 0
        slopes[:, is_log] -= np.log(np.hypot(cells[:, is_log], self.asinh_scale[is_log]))
        return slopes

    def _linear(self, cells: np.ndarray) -> np.ndarray:
        low, span = self._range()
        unit = _apply_asinh(cells, self.asinh_scale) - low
        return np.divide(unit, span, out=unit)

    def _range(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = _apply_asinh(self.ends, self.asinh_scale)
        return low, np.where(high > low, high - low, 1)


def fit_column_transform(sample: np.ndarray, plain: np.ndarray) -> ColumnTransform:
    """Fit to the floats ``sample``; the columns marked ``plain`` get no asinh or trimming."""
    straight = np.zeros(sample.shape[1])
    ordered = np.sort(sample, axis=0)
    others = ColumnTransform(
        _compute_quantiles(_mask_sorted(ordered, _is_code(ordered)), [0, 1]), straight
    )
    ordered = _mask_sorted(ordered, others.mask_sentinels(ordered) != ordered)
    asinh_scale = np.where(
        plain,
        0,
        _select_asinh_scales(_compute_quantiles(ordered, (np.arange(QUANTILES) + 0.5) / QUANTILES)),
    )
    low, high = _apply_asinh(_compute_quantiles(ordered, [BULK_SHARE, 1 - BULK_SHARE]), asinh_scale)
    reach = np.where((high > low) & ~plain, FENCE * (high - low), np.inf)
    is_log = _apply_asinh(ordered, asinh_scale)
    usual = _mask_sorted(ordered, (is_log < low - reach) | (is_log > high + reach))
    ends = _compute_quantiles(usual, [TRIMMED_SHARE, 1 - TRIMMED_SHARE])
    return ColumnTransform(
        np.where((ends[1] > ends[0]) & ~plain, ends, _compute_quantiles(usual, [0, 1])), asinh_scale
    )


def _mask_sorted(ordered: np.ndarray, dropped: np.ndarray) -> np.ndarray:
    """Make missing values of some cells in sorted columns, and move those last."""
    return np.sort(np.where(dropped, np.nan, ordered), axis=0) if dropped.any() else ordered


def _is_code(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        singles = values.astype(np.float32)
    found = (np.abs(singles) > 90) | (singles == -9)  # which spares most cells the search
    found[found] = np.isin(singles[found], CODES)
    return found


def _apply_asinh(cells: np.ndarray, asinh_scale: np.ndarray) -> np.ndarray:
    if not (is_log := asinh_scale > 0).any():
        return cells
    cells = cells.astype(float)
    cells[:, is_log] = np.arcsinh(cells[:, is_log] / asinh_scale[is_log])
    return cells


def _compute_quantiles(ordered: np.ndarray, shares: np.ndarray | list[float]) -> np.ndarray:
    """Of sorted columns with their NaN last; 0 for an empty one."""
    last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=0) - 1, 0)
    positions = np.rint(np.multiply.outer(shares, last)).astype(int)
    return np.nan_to_num(np.take_along_axis(ordered, positions, axis=0))


def _select_asinh_scales(quantiles: np.ndarray) -> np.ndarray:
    """Choose, as Box and Cox (1964) do, the scale on which the values are likeliest.

    The likelihood is a mixture's, so that a small, far cluster is not taken for a long tail.
    """
    asinh_scales = np.zeros(quantiles.shape[1])
    sizes = np.sort(np.where(quantiles == 0, np.nan, np.abs(quantiles)), axis=0)
    small, middle, large = _compute_quantiles(sizes, [0.05, 0.5, 0.98])
    varied = np.count_nonzero(np.diff(quantiles, axis=0), axis=0) >= MIN_LEVELS
    indices = np.flatnonzero(varied & (large > HEAVY_TAIL_RATIO * middle))
    values = quantiles[QUANTILES // 100 : -QUANTILES // 100, indices]
    best = _compute_log_likelihoods(values) + MIN_GAIN
    for asinh_scale in middle[indices], small[indices]:
        fit = _compute_log_likelihoods(np.arcsinh(values / asinh_scale)) - np.log(
            np.hypot(values, asinh_scale)
        ).mean(axis=0)
        asinh_scales[indices], best = (
            np.where(fit > best, asinh_scale, asinh_scales[indices]),
            np.maximum(fit, best),
        )
    return asinh_scales


def _compute_log_likelihoods(ordered: np.ndarray, rounds: int = 8) -> np.ndarray:
    """Each column's mean log likelihood under three Gaussians of one variance, fitted by EM."""
    span = ordered[-1] - ordered[0]
    unit = ((ordered - ordered[0]) / span).astype(np.float32, order="C")
    shares = np.stack([np.rint(2 * unit) == part for part in range(3)]) + np.float32(1e-9)
    for _ in range(rounds):
        sizes = shares.sum(axis=1, keepdims=True)
        squares = np.square(unit - (shares * unit).sum(axis=1, keepdims=True) / sizes)
        variance = (shares * squares).sum(axis=0).mean(axis=0) + 1e-12
        shares = sizes / len(unit) * np.exp(-np.minimum(squares / (2 * variance), 60)) + 1e-30
        density = shares.sum(axis=0)
        shares /= density
    return np.log(density).mean(axis=0) - np.log(variance) / 2 - np.log(span)
