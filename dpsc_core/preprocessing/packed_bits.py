"""Binary vectors stored eight bits to a byte, as by Faiss and ``numpy.packbits``."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dpsc_core.runtime.blocks import sample_rows

MIN_BYTES, SAMPLE_BYTES = 4, 64
MIN_ROWS, SAMPLE_ROWS = 30, 1000
MAX_PLANE_RATIO = 2.5  # between the statistics of two bit positions


class PackedBits(NamedTuple):
    """The map from bytes to bits. ``offset`` is the smallest byte: 0, or -128 for signed ones."""

    offset: int

    def apply(self, cells: np.ndarray) -> np.ndarray:
        """Return eight columns for each of ``cells``; a missing byte gives NaN."""
        missing = np.isnan(cells)
        codes = np.where(missing, 0, cells.astype(np.float32) - self.offset)
        if len(invalid := np.argwhere(codes != codes.clip(0, 255).round())):
            row, column = invalid[0]
            raise ValueError(
                f"Row {row}, column {column} (counting from 0) is {cells[row, column]}; the model "
                f"expects packed bits, integers from {self.offset} to {self.offset + 255}."
            )
        bits = np.unpackbits(codes.astype(np.uint8), axis=1)
        if missing.any():
            return np.where(missing.repeat(8, axis=1), np.float32(np.nan), bits)
        return bits

    def undo(self, bits: np.ndarray) -> np.ndarray:
        return np.packbits(bits > 0.5, axis=1).astype(np.int16) + self.offset

    def get_source_columns(self, width: int) -> list[int]:
        """Return the input column of each bit."""
        return np.arange(width).repeat(8).tolist()


def find_packed_bits(cells: Any) -> PackedBits | None:
    """Recognise bytes whose eight bit positions are statistically alike.

    In numbers, the low bits are noise, or the bits of one byte depend on each other far more than
    on those of other bytes.
    """
    if sparse.issparse(cells) or cells.shape[1] < MIN_BYTES:
        return None
    columns = sample_rows(cells.shape[1], SAMPLE_BYTES, np.random.default_rng(0))
    sample = np.array(cells[:: len(cells) // SAMPLE_ROWS + 1][:, columns], float)
    sample = sample[~np.isnan(sample).any(axis=1)]
    if len(sample) < MIN_ROWS or (sample != sample.round()).any():
        return None
    packing = PackedBits(-128 if np.nanmin(cells) < 0 else 0)
    if not packing.offset <= np.nanmin(cells) <= np.nanmax(cells) <= packing.offset + 255:
        return None
    bits = packing.apply(sample).astype(float)
    n, width = sample.shape
    # Indexed by byte, bit position, byte, bit position.
    covariances = np.cov(bits.T).reshape(width, 8, width, 8)
    squares = np.square(covariances)
    variances = bits.var(axis=0, ddof=1).reshape(width, 8)
    products = np.multiply.outer(variances, variances)
    other_bytes, other_bits = 1 - np.eye(width), 1 - np.eye(8)

    def compute_dependence(subscripts: str, *masks: np.ndarray) -> np.ndarray:
        """Return the mean squared correlation of some pairs of bits, in excess of chance."""
        total, norm = (np.einsum(subscripts, part, *masks) for part in (squares, products))
        return total / (norm + 1e-30) - 1 / (n - 1)

    across = compute_dependence("ipjq,ij->p", other_bytes)
    within = compute_dependence("ipiq,pq->", other_bits)
    are_alike = all(
        values.max() < MAX_PLANE_RATIO * values.min() for values in (across, variances.mean(axis=0))
    )
    is_significant = across.min() > 1 / (n * width)
    # A background of zeros makes all bits of an image correlate positively.
    signed = np.einsum("ipiq,pq->", covariances, other_bits) / (7 * variances.sum() + 1e-30)
    are_independent = within < 1.5 * across.max() and signed < 0.05 + np.sqrt(abs(within)) / 3
    return packing if are_alike and is_significant and are_independent else None
