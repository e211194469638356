"""The largest inputs, checked from headers and file sizes before anything is decoded."""

import math
from collections.abc import Sequence

from dpsc_core.readers.dataset import ReadError
from dpsc_core.runtime.formatting import format_shape
from dpsc_core.validation import MAX_DENSE_BYTES

MAX_IMAGE_PIXELS = 80_000_000
MAX_TEXT_BYTES = 2**32
MAX_TABLE_COLUMNS = 500_000
MAX_MATRIX_COLUMNS = 2**24
SAMPLE_REMEDY = "Cluster a sample, then use dpsc predict on the rest."


def require_memory(shape: Sequence[int], item_bytes: int) -> None:
    """Refuse an array too large to hold in memory."""
    require_bytes(math.prod(map(int, shape)) * item_bytes, f"{format_shape(shape)} values")


def require_bytes(byte_count: int, subject: str, remedy: str = SAMPLE_REMEDY) -> None:
    """Refuse ``subject``, a plural noun, if its decoded ``byte_count`` exceeds the limit."""
    if byte_count > MAX_DENSE_BYTES:
        raise ReadError(
            f"{subject} need {byte_count / 2**30:,.1f} GiB of memory; the limit is "
            f"{MAX_DENSE_BYTES // 2**30} GiB. {remedy}"
        )


def require_column_count(column_count: int, limit: int) -> None:
    """Refuse more than ``limit`` columns: each costs time and memory, even if it is empty."""
    if column_count > limit:
        raise ReadError(
            f"there are {column_count:,} columns; the limit is {limit:,}. Rows are samples, so "
            "transpose the data or drop columns."
        )


def require_sparse_shape(shape: Sequence[int], stored_count: int, item_bytes: int) -> None:
    """Refuse a sparse matrix whose columns, row pointers or stored values exceed a limit."""
    require_column_count(shape[-1], MAX_MATRIX_COLUMNS)
    require_bytes(8 * shape[0], f"{shape[0]:,} rows")
    require_memory([stored_count], item_bytes)


def require_small_text(n_bytes: int) -> None:
    """Refuse a text table too large to parse."""
    if n_bytes > MAX_TEXT_BYTES:
        raise ReadError(
            f"a text table may hold {MAX_TEXT_BYTES // 2**30} GiB; save a larger one as Parquet."
        )
