"""Guessing whether a matrix holds columns of their own, counts, or embeddings."""

from typing import Any

import numpy as np
from scipy import sparse

from dpsc_core.runtime.blocks import to_host

KINDS = ("auto", "columns", "counts", "embeddings")
SAMPLE_VALUES = 2**20
MIN_COUNTED, WIDE_COLUMN_COUNT = 100, 1000
MAX_SPARSE_DENSITY = 0.1  # the share of cells that are not zero
MIN_DIMENSIONS, MIN_UNIT_DIMENSIONS = 64, 8


def guess_kind(matrix: Any) -> tuple[str, str]:
    """Return the kind of a dense or sparse ``matrix``, and the reason."""
    n, width = matrix.shape
    size = matrix.nnz if sparse.issparse(matrix) else matrix.size
    sample = to_host(matrix[:: max(1, min(size // SAMPLE_VALUES, n // 200))])
    if (whole := ~np.isnan(sample.sum(axis=1, dtype=float))).mean() < 0.5:
        return "columns", ""
    sample = sample if whole.all() else sample[whole]
    values = sample.data if sparse.issparse(sample) else sample.ravel()
    if not len(values := values[values != 0]):
        return "columns", ""
    if width >= MIN_COUNTED and _are_counts(values, len(values) / sample.shape[0], width):
        return "counts", "they are whole numbers, mostly small, in many columns"
    if width >= MIN_COUNTED and _are_scaled_counts(sample, values):
        return "counts", "they are not negative, and have the zeros and the long tail of counts"
    if stays_sparse(matrix):
        return "embeddings", "they are sparse weights"
    sample = (sample.toarray() if sparse.issparse(sample) else sample).astype(float)
    if (
        width >= MIN_UNIT_DIMENSIONS
        and len(sample) > 1
        and (why := _find_embedding_evidence(sample))
    ):
        return "embeddings", why
    return "columns", ""


def stays_sparse(matrix: Any) -> bool:
    """Whether ``matrix`` is too wide and empty to be worked on as a dense one."""
    n, width = matrix.shape
    if sparse.issparse(matrix):
        return width > WIDE_COLUMN_COUNT or (
            width > WIDE_COLUMN_COUNT / 4 and matrix.nnz < MAX_SPARSE_DENSITY * n * width
        )
    sample = matrix[:: n // 200 + 1]
    return (
        width > WIDE_COLUMN_COUNT / 4
        and np.count_nonzero(sample) < MAX_SPARSE_DENSITY * sample.size
    )


def _are_counts(values: np.ndarray, per_row: float, width: int) -> bool:
    """Pixels and ratings are whole too, but fill their range evenly."""
    if values.min() < 0 or (values != np.floor(values)).any():
        return False
    long_tail = 20 * float(np.median(values)) <= values.max()
    return (long_tail and (width > WIDE_COLUMN_COUNT or per_row < 0.7 * width)) or (
        np.median(values) <= 2
        and per_row < (0.5 if values.max() > 1 else MAX_SPARSE_DENSITY) * width
    )


def has_constant_total(totals: np.ndarray) -> bool:
    """Whether the non-empty rows were scaled to one total, as counts per million are."""
    totals = totals[totals > 0]
    return len(totals) > 1 and bool(np.ptp(totals) < 1e-3 * totals.max())


def _are_scaled_counts(sample: Any, values: np.ndarray) -> bool:
    """TF-IDF weights, log counts and rectified activations have shorter tails than counts."""
    if values.min() < 0 or len(values) > 0.7 * np.prod(sample.shape):
        return False
    median, tail = np.quantile(values.astype(float), [0.5, 0.999])
    if has_constant_total(sample.sum(axis=1, dtype=float)):
        return tail > 5 * median
    return tail > max(20 * median, 1)


def _find_embedding_evidence(sample: np.ndarray) -> str | None:
    lengths, spreads = np.linalg.norm(sample, axis=1), sample.std(axis=0)
    if np.mean(np.abs(lengths - 1) < 0.01) > 0.95:
        return "the rows have length 1"
    centred = (np.abs(sample.mean(axis=0)) < 0.1 * spreads).all()
    if centred and (spreads[1:] < 1.05 * spreads[:-1]).all() and spreads[0] > 1.5 * spreads[-1]:
        return "they are principal components"
    signed = np.mean((sample.min(axis=0) < 0) & (sample.max(axis=0) > 0)) > 0.9
    lowest, low, high, highest = np.quantile(spreads, [0.01, 0.1, 0.9, 1])
    alike = high < 2 * low and highest < 20 * lowest
    if sample.shape[1] >= MIN_DIMENSIONS and signed and alike:
        return "the many columns have both signs and one scale"
    return None
