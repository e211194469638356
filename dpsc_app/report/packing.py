"""Data as the page holds them: JSON, in which each array is deflated bytes."""

import base64
import json
import re
import zlib
from typing import Any

import numpy as np

# The types that JavaScript has arrays of, from the narrowest.
WHOLE_TYPES = ("u1", "i1", "u2", "i2", "i4")


def as_json(data: Any) -> str:
    """Write ``data`` so that no text in it can end the element that holds it."""
    text = json.dumps(data, default=_compress_array, separators=(",", ":"), allow_nan=False)
    return text.replace("<", r"\u003c")


def round_or_null(values: np.ndarray, decimals: int) -> list[float | None]:
    """JSON has no NaN, so it becomes null.

    >>> round_or_null(np.array([0.126, np.nan]), 2)
    [0.13, None]
    """
    return [None if np.isnan(value) else round(value, decimals) for value in values.tolist()]


def read_element_text(page: str, name: str) -> str | None:
    """Return what the data element ``name`` holds in a written ``page``."""
    found = re.search(rf'<script id="{name}" type="[a-z/]+">([^<]*)', page)
    return found[1] if found else None


def unpack_element(node: dict[str, str]) -> np.ndarray:
    """Return the array that :func:`as_json` wrote as ``node``."""
    return np.frombuffer(zlib.decompress(base64.b64decode(node["deflated"])), f"<{node['type']}")


def _compress_array(array: np.ndarray | np.generic) -> Any:
    if isinstance(array, np.generic):
        return array.item()
    kind = _choose_narrowest_type(array)
    deflated = zlib.compress(array.astype(f"<{kind}").tobytes(), 1)
    return {"type": kind, "deflated": base64.b64encode(deflated).decode()}


def _choose_narrowest_type(array: np.ndarray) -> str:
    """The smallest type that loses nothing."""
    if array.dtype.kind != "f" or (array == array.round()).all():
        low, high = float(array.min(initial=0)), float(array.max(initial=0))
        for kind in WHOLE_TYPES:
            if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max:
                return kind
    return "f4" if array.dtype.kind == "f" and array.itemsize <= 4 else "f8"
