"""Noticing new rows that lie far outside the fitted ones, as when their units differ."""

import math
from typing import NamedTuple, Self

import numpy as np

from dpsc_core.runtime.blocks import BLOCK_VALUES, is_on_device, split_array

WARNING_THRESHOLD = 0.5  # the score under which a row is reported


class RangeWarning(UserWarning):
    """New rows lie far outside the values that the model was fitted to."""


class Ranges(NamedTuple):
    """The least and the greatest fitted value of each column; pixels count as one column."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def fit(cls, rows: np.ndarray) -> Self:
        axis = 0 if rows.ndim == 2 else None
        if is_on_device(rows):  # where no value is missing
            ends = rows.min(axis), rows.max(axis)
        else:
            ends = np.fmin.reduce(rows, axis), np.fmax.reduce(rows, axis)
        return cls(*(np.nan_to_num(np.array(end, float, ndmin=1)) for end in ends))

    def compute_range_scores(
        self, rows: np.ndarray, shares_scale: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return 1 for rows within the ranges, falling to 0 outside, and the columns to blame.

        The distance outside is measured against the half diagonal of the ranges' box, so that a
        rare value in one of many columns counts for little. With ``shares_scale``, as in an
        embedding, no column's span counts as less than the median.
        """
        spans = self.high - self.low
        spans = np.maximum(spans, np.median(spans)) if shares_scale else spans
        spans = np.where(spans > 0, spans, np.inf)
        scores, worst = np.empty(len(rows), np.float32), np.zeros(math.prod(rows.shape[1:]))
        xp = rows.__array_namespace__()
        for block in split_array(rows, values=BLOCK_VALUES):
            flat = rows[block].reshape(-1, len(worst))
            if (flat.min(axis=0) >= self.low).all() and (flat.max(axis=0) <= self.high).all():
                scores[block] = 1
                continue
            outside = xp.minimum(abs(flat - flat.clip(self.low, self.high)) / spans, 1e9)
            outside = xp.nan_to_num(outside)  # a missing value lies nowhere
            scores[block] = xp.exp(-4 * xp.square(outside).mean(axis=1))
            is_far = scores[block, None] < WARNING_THRESHOLD
            worst = np.maximum(worst, outside.max(axis=0, initial=0, where=is_far))
        blamed = np.flatnonzero(worst > min(1, worst.max() / 2))
        return scores, blamed[np.argsort(-worst[blamed], kind="stable")]
