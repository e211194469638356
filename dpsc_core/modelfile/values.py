"""Values as a JSON tree, in which each that JSON lacks is a list ``[kind, content]``."""

from collections.abc import Callable, Mapping
from os import PathLike, fspath
from typing import Any

import numpy as np
from scipy import sparse

from dpsc_core.modelfile.own_code import OwnCode, replace_code_with_names
from dpsc_core.modelfile.registry import Record, as_record, get_record_name


def encode(value: Any, path: str, arrays: dict[str, Any], keep_objects: bool = False) -> Any:
    """Return the JSON node for ``value``, moving its arrays into ``arrays``.

    With ``keep_objects``, as for a pickle, what a file cannot hold is put there too, unchanged.
    """

    def child(item: Any, key: Any) -> Any:
        return encode(item, f"{path}.{key}", arrays, keep_objects)

    if keep_objects and not _is_storable(value):
        return _add_entry(value, arrays)
    if isinstance(value, np.generic):
        return ["scalar", encode(np.asarray(value), path, arrays)]
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.random.RandomState):
        return None
    if isinstance(value, PathLike):
        return fspath(value)
    if sparse.issparse(value):
        rows = sparse.csr_array(value)
        parts = {key: child(getattr(rows, key), key) for key in ("data", "indices", "indptr")}
        return ["sparse", {"format": value.format, "shape": list(map(int, rows.shape)), **parts}]
    if hasattr(value, "__dlpack__"):  # NumPy's arrays and JAX's
        return _encode_array(np.asarray(value), path, arrays)
    if record := as_record(value):
        return ["record", [record.name, {key: child(v, key) for key, v in record.fields.items()}]]
    if isinstance(value, Mapping):
        return ["dict", [[child(key, "key"), child(item, key)] for key, item in value.items()]]
    if type(value) in (list, tuple):
        return [type(value).__name__, [child(item, index) for index, item in enumerate(value)]]
    if isinstance(code := replace_code_with_names(value), OwnCode):
        return encode(code, path, arrays)
    raise TypeError(
        f"Cannot save {path}, a {type(value).__module__}.{type(value).__qualname__}: a model "
        "file holds only arrays, plain values and dpsc's own records."
    )


def _encode_array(array: np.ndarray, path: str, arrays: dict[str, Any]) -> Any:
    if array.dtype == object and all(isinstance(item, str) for item in array.flat):
        return ["strings", array.tolist()]
    if array.dtype.kind not in "biufU":
        raise TypeError(f"Cannot save {path}: a model file holds no arrays of {array.dtype}.")
    return _add_entry(array, arrays)


def _add_entry(value: Any, arrays: dict[str, Any]) -> list[str]:
    key = next((key for key, other in arrays.items() if other is value), f"array_{len(arrays)}")
    arrays[key] = value
    return ["array", key]


def _is_storable(value: Any) -> bool:
    """Whether a file would give ``value`` back with its type, apart from what it contains."""
    if type(value) is np.ndarray:
        return value.dtype.kind in "biufU"
    plain_types = type(None), bool, int, float, str, list, tuple, dict, sparse.csr_array
    return type(value) in plain_types or get_record_name(value) is not None


def decode(node: Any, arrays: Mapping[str, Any]) -> Any:
    """Return the value of a JSON node, with each record as a :class:`Record`."""
    match node:
        case None | bool() | int() | float() | str():
            return node
        case ["array", key]:
            return arrays[key]
        case ["scalar", array]:
            return decode(array, arrays)[()]
        case ["strings", items]:
            return np.array(items, dtype=object)
        case ["sparse", content]:
            parts = tuple(decode(content[key], arrays) for key in ("data", "indices", "indptr"))
            rows = sparse.csr_array(parts, shape=tuple(content["shape"]))
            rows.copy().check_format()  # SciPy trusts indices; the check may sort what it is given
            if (np.diff(parts[2]) < 0).any():  # which it overlooks if the last offset is 0
                raise ValueError("a sparse array's offsets fall")
            return rows.asformat(content["format"])
        case ["list", items]:
            return [decode(item, arrays) for item in items]
        case ["tuple", items]:
            return tuple(decode(item, arrays) for item in items)
        case ["dict", pairs]:
            return {decode(key, arrays): decode(item, arrays) for key, item in pairs}
        case ["record", [*name, dict(content)]]:  # format 1 gives a module and a class
            return Record(".".join(name), {key: decode(v, arrays) for key, v in content.items()})
    raise ValueError(f"unknown entry {str(node)[:60]}")


def map_records(function: Callable[[Record], Any], value: Any) -> Any:
    """Replace each :class:`Record` in ``value`` by ``function`` of it, inner ones first."""
    if isinstance(value, Record):
        return function(Record(value.name, map_records(function, value.fields)))
    if type(value) is dict:
        return {key: map_records(function, item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map_records(function, item) for item in value)
    return value
