"""Columns whose cells are vectors: lists, arrays, tensors, or their text.

A vector column ``name`` is expanded to the columns ``name[0]``, ``name[1]`` and so on.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from dpsc_core.preprocessing.numbers import MISSING
from dpsc_core.preprocessing.screening import infer_role

SAMPLE_SIZE = 100
MIN_EQUAL_LENGTH_FRACTION = 0.9  # below it the lists are sequences, such as tokens
_NUMBER = r"(?:[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|nan|null|none|\.\.\.)"
_ENTRIES = rf"\s*{_NUMBER}(?:[\s,;]+{_NUMBER})+[\s,]*"
# Without brackets, a few numbers may be one number with thousands separators.
_BARE_ENTRIES = rf"{_NUMBER}(?:[\s,;]+{_NUMBER}){{7,}}"
_VECTOR_TEXT = rf"(?i)^(?:\[+{_ENTRIES}\]+|\({_ENTRIES}\)|\{{{_ENTRIES}\}}|{_BARE_ENTRIES})$"
_NUMPY_SCALAR = r"np\.\w+\(([^()]*)\)"


def expand_vector_columns(
    columns: list[nw.Series[Any]], fitted_names: Sequence[Any] | None = None
) -> list[nw.Series[Any]]:
    """Expand the vectors among ``columns``; after a fit, only those of ``fitted_names``."""
    groups = group_vector_entries(fitted_names or ())
    expanded: list[nw.Series[Any]] = []
    for column in columns:
        width = len(groups.get(str(column.name), ())) or None
        entries = []
        if width or not (fitted_names or column.dtype.is_numeric()):
            entries = _decode_entries(str(column.name), _to_vector_series(column), width)
        expanded += [nw.from_native(entry, series_only=True) for entry in entries] or [column]
    return expanded


def expand_vector_column(column: pl.Series, width: int | None = None) -> list[pl.Series]:
    """Return a column for each entry of the vectors in ``column``, or else ``[column]``.

    A null or empty vector gives nulls. With ``width``, all others must have that length.

    >>> [entry.to_list() for entry in expand_vector_column(pl.Series(["[1, 2]", "[]", "[3 4]"]))]
    [[1.0, None, 3.0], [2.0, None, 4.0]]
    """
    return _decode_entries(column.name, column, width) or [column]


def group_vector_entries(names: Iterable[Any]) -> dict[str, list[int]]:
    """Return the indices of each vector's entries among the column ``names``."""
    groups = defaultdict(list)
    for index, name in enumerate(names):
        if match := re.fullmatch(r"(.*)\[\d+\]", str(name), re.DOTALL):
            groups[match[1]].append(index)
    return dict(groups)


def _decode_entries(name: str, column: pl.Series, width: int | None) -> list[pl.Series]:
    if width is None and infer_role(name):
        return []
    if isinstance(column.dtype, pl.BaseExtension):
        column = column.ext.storage()
    if column.dtype == pl.String:
        column = _parse_text(name, column, is_required=width is not None)
    elif isinstance(column.dtype, pl.Array):
        column = column.reshape((len(column), -1)) if len(column.dtype.shape) > 1 else column
        column = column.arr.to_list()
    elif width and (not column.count() or column.dtype == pl.List(pl.Null)):
        column = pl.Series([None] * len(column), dtype=pl.List(pl.Float32))
    if not isinstance(column.dtype, pl.List) or not (
        column.dtype.inner.is_numeric() or column.dtype.inner == pl.Boolean
    ):
        if width:
            raise ValueError(f"Column {name!r} has type {column.dtype}; expected vectors.")
        return []
    lengths = column.list.len().fill_null(0).to_numpy()
    present = lengths > 0
    if width is None:
        width, count = next(iter(Counter(lengths[present].tolist()).most_common(1)), (0, 0))
        if not count or count < MIN_EQUAL_LENGTH_FRACTION * present.sum():
            return []
    if len(invalid := np.flatnonzero(present & (lengths != width))):
        raise ValueError(
            f"Row {invalid[0]} (from 0), column {name!r}: the vector has {lengths[invalid[0]]} "
            f"entries; expected {width}."
        )
    is_single = column.dtype.inner in (pl.Float16, pl.Float32)
    values = column.filter(present).cast(pl.Array(pl.Float32 if is_single else pl.Float64, width))
    entries = np.full((width, len(column)), np.nan, np.float32 if is_single else float)
    entries[:, present] = values.to_numpy().reshape(-1, width).T
    return [pl.Series(f"{name}[{i}]", entry, nan_to_null=True) for i, entry in enumerate(entries)]


def _parse_text(name: str, column: pl.Series, is_required: bool) -> pl.Series:
    """Return lists if most of the text in ``column`` is vectors, and otherwise ``column``."""
    if not is_required:
        sample = _normalize_text(
            column.drop_nulls().gather_every(column.count() // SAMPLE_SIZE + 1)
        )
        if 2 * sample.str.contains(_VECTOR_TEXT).sum() <= sample.count():
            return column
    texts = _normalize_text(column)
    for invalid, problem in (
        (texts.str.contains("...", literal=True), "is abbreviated with '...'; save it in full"),
        (~texts.str.contains(_VECTOR_TEXT), "is not a vector of numbers"),
    ):
        if invalid.any():
            row = invalid.arg_true()[0]
            raise ValueError(f"Row {row} (from 0), column {name!r}: {texts[row][:40]!r} {problem}.")
    return texts.str.extract_all(r"[\w.+-]+").cast(pl.List(pl.Float64), strict=False)


def _normalize_text(texts: pl.Series) -> pl.Series:
    texts = texts.str.replace_all(_NUMPY_SCALAR, "$1").str.strip_chars()
    is_missing = texts.str.strip_chars("[]{}() ").str.to_lowercase().is_in(list(MISSING))
    return texts.set(is_missing.fill_null(False), None)


def _to_vector_series(column: nw.Series[Any]) -> pl.Series:
    """Convert to polars the types that may hold vectors. For pandas, that must not need pyarrow."""
    if column.dtype not in (nw.String, nw.List, nw.Array, nw.Object, nw.Unknown):
        return pl.Series(np.where(column.is_null().to_numpy(), np.nan, 0), nan_to_null=True)
    if not column.implementation.is_pandas_like() and column.dtype != nw.Object:
        return column.to_polars()
    cells = column.to_list()
    arrays = [] if column.dtype == nw.String else [_to_vector(cell) for cell in cells]
    if any(array is not None for array in arrays):
        dtype = np.result_type(np.float32, *{array.dtype for array in arrays if array is not None})
        empty = np.empty(0, dtype)
        return pl.Series([empty if array is None else array.astype(dtype) for array in arrays])
    return pl.Series([cell if isinstance(cell, str) else None for cell in cells], dtype=pl.String)


def _to_vector(cell: Any) -> np.ndarray | None:
    if not (isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0):
        return None
    if isinstance(cell, list | tuple) and any(isinstance(entry, str) for entry in cell[:1]):
        return None
    try:
        array = np.asarray(cell)
        return (array if array.dtype.kind in "biuf" else array.astype(float)).ravel()
    except TypeError, ValueError:
        return None
