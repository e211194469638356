"""A Python caller's list of texts, told from a list of image paths."""

import unicodedata
from typing import Any

import narwhals as nw
import numpy as np


def as_texts(values: Any) -> np.ndarray | None:
    """Return a list or series of strings as an object array, with "" for each missing one."""
    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        pairs = zip(series.to_list(), series.is_null().to_list(), strict=True)
        values = [None if is_null else value for value, is_null in pairs]
    if not (isinstance(values, list | tuple) or getattr(values, "ndim", None) == 1):
        return None
    if not len(values) or not all(isinstance(v, str) or _is_missing(v) for v in values):
        return None
    # A lone surrogate can be neither tokenized nor hashed.
    texts = (v.encode(errors="replace").decode() if isinstance(v, str) else "" for v in values)
    return np.array([unicodedata.normalize("NFC", text).strip() for text in texts], object)


def check_texts(texts: Any, row_count: int) -> np.ndarray:
    """Return the argument ``texts`` as :func:`as_texts` does; it has one for each row."""
    if (checked := as_texts(texts)) is None or len(checked) != row_count:
        raise ValueError(f"texts must be a list of {row_count:,} strings, one for each row.")
    return checked


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and value != value)
