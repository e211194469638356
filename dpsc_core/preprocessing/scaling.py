"""Putting columns, or pixels, on a common scale."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from dpsc_core.runtime.blocks import BLOCK_VALUES, is_on_device, split_array, split_rows

EXTREME_FRACTION = 0.001  # of the pixels, at each end of the range
RANGE_SAMPLE_SIZE = 2**20


class Scaling(NamedTuple):
    """The affine map ``(rows - offset) / scale``; both have the shape of one row."""

    offset: np.ndarray
    scale: np.ndarray

    def apply(self, rows: np.ndarray) -> np.ndarray:
        """Return scaled float32 rows. The offset goes first, so that small differences survive."""
        if is_on_device(rows):
            return (rows - np.float32(self.offset)) / np.float32(self.scale)
        scaled = np.empty(rows.shape, np.float32)
        for block in split_rows(len(rows), self.offset.size, 2**16):
            scaled[block] = (rows[block] - self.offset) / self.scale
        return scaled

    def undo(self, scaled: np.ndarray) -> np.ndarray:
        """Return rows in the user's units."""
        return scaled * self.scale + self.offset


def fit_scaling(rows: np.ndarray) -> Scaling:
    """Map the pixels of images to [0, 1], and each column of a table to mean 0 and spread 1."""
    if rows.ndim > 2:
        low, high = float(rows.min()), float(rows.max())
        if rows.dtype != np.uint8:  # a few saturated pixels must not compress all others
            low, high = estimate_range([rows[b] for b in split_array(rows, values=BLOCK_VALUES)])
        return Scaling(np.full(rows.shape[1:], low), np.full(rows.shape[1:], high - low or 1.0))
    mean = rows.mean(axis=0, dtype=np.float64)
    blocks = split_rows(*rows.shape)
    spread = np.sqrt(sum(np.square(rows[b] - mean).sum(axis=0) for b in blocks) / len(rows))
    constant = rows.min(axis=0) == rows.max(axis=0)
    return Scaling(mean, np.where(constant, 1.0, spread))


def estimate_range(images: Collection[np.ndarray]) -> tuple[float, float]:
    """Return the darkest and brightest values of ``images``, apart from a few extreme pixels.

    >>> estimate_range([np.arange(5000), np.array([65535])])
    (0.0, 4999.0)
    """
    step = sum(image.size for image in images) // RANGE_SAMPLE_SIZE | 1
    # The first index varies, so that one defective sensor pixel is not sampled in every image.
    sample = np.concatenate([image.ravel()[i % step :: step] for i, image in enumerate(images)])
    low, high = np.quantile(
        sample.astype(float), [EXTREME_FRACTION, 1 - EXTREME_FRACTION], method="nearest"
    )
    margin = (high - low) or np.inf
    darkest = min(image.min(initial=low, where=image >= low - margin) for image in images)
    brightest = max(image.max(initial=high, where=image <= high + margin) for image in images)
    return float(darkest), float(brightest)
