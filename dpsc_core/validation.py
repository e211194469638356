"""Input checks whose errors name the cause."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from dpsc_core.runtime.blocks import is_on_device, split_rows

MAX_DENSE_BYTES = 8 * 2**30
MAX_CHANNELS_FIRST = 4


def check_rows(x: Any, *, table: bool = False) -> Any:
    """Return ``x`` as finite numbers of shape ``(n, d)``, ``(n, h, w)`` or ``(n, h, w, c)``.

    A numeric array is not copied, so images stay uint8 and may be memory-mapped. With ``table``,
    a table is yet to be prepared: it may have missing values, and a sparse one stays sparse. An
    array on a device stays there, unless it has values that are not finite.
    """
    if table and sparse.issparse(x):
        return _check_sparse(x)
    if is_on_device(x) and x.ndim > 1 and x.size and x.__array_namespace__().isfinite(x).all():
        return _check_shape(x)
    rows = np.asarray(x.astype(float).filled(np.nan) if np.ma.is_masked(x) else densify(x))
    if rows.ndim and not len(rows):
        raise ValueError(f"The input has no rows: found 0 sample(s) in shape {rows.shape}.")
    if rows.dtype.kind in "OUS":
        rows = _convert_to_numbers(np.asarray(x, dtype=object))
    if rows.dtype.kind == "V" and np.can_cast(rows.dtype, np.float32):  # bfloat16 and its kin
        rows = rows.astype(np.float32)
    if rows.dtype.kind in "mMV":
        raise ValueError(f"The input must hold plain numbers, not {rows.dtype}.")
    rows = _check_shape(check_array(rows, allow_nd=True, ensure_all_finite=False, dtype=None))
    if rows.dtype.kind == "f":
        require_finite(rows, allow_nan=table and rows.ndim == 2)
    return rows.view(np.uint8) if rows.dtype == bool else rows


def _check_shape(rows: Any) -> Any:
    if rows.ndim > 4 or not rows.size:
        raise ValueError(
            "The input must be a table (n, d) or images (n, h, w) or (n, h, w, channels), "
            f"with no empty axis; got shape {rows.shape}."
        )
    if rows.ndim == 4 and rows.shape[1] <= MAX_CHANNELS_FIRST < rows.shape[3]:
        raise ValueError(
            f"Shape {rows.shape} looks like channels first. "
            "Put channels last, with np.moveaxis(x, 1, -1)."
        )
    return rows


def is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def check_cluster_count(n_clusters: Any, n_distinct: int) -> None:
    """Require ``"auto"``, or a whole number from 1 to the number of distinct rows."""
    if isinstance(n_clusters, str) and n_clusters == "auto":
        return
    if not is_integer(n_clusters) or int(n_clusters) < 1:
        raise ValueError(
            'n_clusters must be a positive integer, a range (low, high) or "auto"; '
            f"got {n_clusters!r}."
        )
    if int(n_clusters) > n_distinct:
        raise ValueError(
            f"Cannot make n_clusters={n_clusters} clusters from n_samples={n_distinct} "
            "distinct rows."
        )


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Require ``value`` to be one of ``choices``."""
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_number(name: str, value: Any, least: float, *, whole: bool = False) -> None:
    """Require a finite number, or with ``whole`` an integer, of at least ``least``."""
    if not isinstance(value, Integral if whole else Real) or not least <= float(value) < np.inf:
        kind = "an integer" if whole else "a finite number"
        raise ValueError(f"{name} must be {kind} of at least {least}; got {value!r}.")


def densify(matrix: Any) -> Any:
    """Return a sparse ``matrix`` as an array, and anything else as it is."""
    if not sparse.issparse(matrix):
        return matrix
    size = np.prod(matrix.shape, dtype=float) * matrix.dtype.itemsize
    if size > MAX_DENSE_BYTES:
        raise ValueError(
            f"A sparse matrix of shape {matrix.shape} needs {size / 2**30:.0f} GiB when dense; the "
            f"limit is {MAX_DENSE_BYTES // 2**30} GiB. Reduce it first, e.g. with TruncatedSVD."
        )
    return matrix.toarray()


def _convert_to_numbers(cells: np.ndarray) -> np.ndarray:
    try:
        return cells.astype(np.float64)
    except ValueError, TypeError:
        for index, cell in np.ndenumerate(cells):
            try:
                float(cell)
            except (ValueError, TypeError) as error:
                raise type(error)(f"{_format_index(index)} is not a number: {error}") from None
        raise


def _check_sparse(matrix: Any) -> sparse.csr_array:
    rows = sparse.csr_array(check_array(matrix, "csr", ensure_all_finite=False, dtype=None))
    if np.isinf(rows.data).any():
        indices = np.isinf(rows.data).argmax()
        index = np.searchsorted(rows.indptr, indices, "right") - 1, rows.indices[indices]
        raise ValueError(f"{_format_index(index)} holds infinity; every value must be finite.")
    return rows.astype(np.uint8) if rows.dtype == bool else rows


def require_finite(rows: np.ndarray, allow_nan: bool = False) -> np.ndarray:
    """Return ``rows``, which may hold no infinity, and NaN only with ``allow_nan``."""
    for block in split_rows(len(rows), rows[0].size):
        finite = ~np.isinf(rows[block]) if allow_nan else np.isfinite(rows[block])
        if not finite.all():
            row, *rest = np.argwhere(~finite)[0]
            index = (row + block.start, *rest)
            value = "NaN" if np.isnan(rows[index]) else "infinity"
            raise ValueError(f"{_format_index(index)} holds {value}; every value must be finite.")
    return rows


def _format_index(index: tuple[Any, ...]) -> str:
    row, *rest = map(int, index or (0,))
    column = rest[0] if len(rest) == 1 else tuple(rest)
    return f"Row {row}, column {column} (counting from 0)" if rest else f"Row {row}"
