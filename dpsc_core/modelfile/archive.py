"""Writing and reading the file itself."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from dpsc_core.modelfile import format_1, format_2
from dpsc_core.modelfile.consistency import ModelFileError, ShapeChecker
from dpsc_core.modelfile.registry import OWN_AUTOENCODER, Record, get_record_class
from dpsc_core.modelfile.validation import validate_recipe
from dpsc_core.modelfile.values import decode, encode, map_records
from dpsc_core.runtime.files import write_atomically

FORMAT = "dpsc-model"
VERSION = 3
HEADER = "dpsc_header"
PACKAGES = ("dpsc_core", "dpsc_jax", "forest_np")
ZIP_MAGIC = b"PK\x03\x04"
CORRUPTION_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, MemoryError, RecursionError),
    *(ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError),
)


class Description(NamedTuple):
    """The name of a file's estimator class, and the recipe saved with it, if any."""

    estimator: str
    recipe: Any


def save(
    estimator: Any, path: str | PathLike[str], *, overwrite: bool = False, recipe: Any = None
) -> None:
    """Write every attribute of ``estimator``, and the ``recipe`` its input was read by."""
    header, arrays = _encode_estimator(estimator, recipe)
    arrays[HEADER] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with write_atomically(path, overwrite=overwrite) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


def load[Estimator](
    cls: type[Estimator], path: str | PathLike[str], autoencoder: Any = None
) -> Estimator:
    """Rebuild the estimator of class ``cls`` that :func:`save` wrote to ``path``."""
    with _open_archive(path) as (header, arrays):
        return _rebuild(
            cls, header["estimator"], _decode_attributes(header, arrays), path, autoencoder
        )


def export_pickle_state(estimator: Any) -> dict[str, Any]:
    """Return the content of a model file, and beside its arrays any objects of the user's own."""
    header, arrays = _encode_estimator(estimator, keep_objects=True)
    return arrays | {HEADER: header}


def restore_pickle_state(state: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes in what :func:`export_pickle_state` gave, or dpsc 0.2.0 pickled."""
    if HEADER in state:
        _check_version(state[HEADER], "The pickle")
        attributes = _decode_attributes(state[HEADER], state)
    else:
        attributes = format_2.upgrade_attributes(state)
        attributes.pop("_sklearn_version", None)
    return map_records(partial(_construct, "The pickle", None), attributes)


def load_pickle[Estimator](cls: type[Estimator], path: str | PathLike[str]) -> Estimator:
    """Rebuild an estimator that was pickled with dpsc 0.1.0, whose classes have since moved.

    Like any pickle, the file can run code: open only your own.
    """
    name, stored = format_1.unpickle(path)
    return _rebuild(cls, name, _upgrade_attributes(name, stored, 1), path, None)


def describe(path: str | PathLike[str]) -> Description:
    """Say what ``path`` holds, without loading the estimator."""
    with _open_archive(path) as (header, arrays):
        recipe = decode(header["recipe"], arrays)
        if header["version"] == 1:
            recipe = format_1.upgrade(recipe)
        recipe = map_records(partial(_construct, path, None), recipe)
        if recipe is not None:
            validate_recipe(ShapeChecker(), recipe)
        return Description(header["estimator"], recipe)


def format_of(path: str | PathLike[str]) -> int:
    """Return the version of the format that ``path`` is in."""
    with _open_archive(path) as (header, _):
        return header["version"]


def _encode_estimator(
    estimator: Any, recipe: Any = None, keep_objects: bool = False
) -> tuple[dict[str, Any], dict[str, Any]]:
    arrays: dict[str, Any] = {}
    attributes = estimator._export_attributes().items()
    header = {
        "format": FORMAT,
        "version": VERSION,
        "library": version("dpsc"),
        "estimator": _get_library_name(type(estimator)),
        "attributes": {key: encode(value, key, arrays, keep_objects) for key, value in attributes},
        "recipe": encode(recipe, "recipe", arrays),
    }
    return header, arrays


def _decode_attributes(header: dict[str, Any], arrays: Mapping[str, Any]) -> dict[str, Any]:
    stored = {key: decode(node, arrays) for key, node in header["attributes"].items()}
    return _upgrade_attributes(header["estimator"], stored, header["version"])


def _upgrade_attributes(name: str, stored: dict[str, Any], version: int) -> dict[str, Any]:
    stored = format_1.upgrade_attributes(name, stored) if version < 2 else stored
    return format_2.upgrade_attributes(stored) if version < 3 else stored


def _check_version(header: dict[str, Any], source: Any) -> None:
    if header["version"] > VERSION:
        raise ModelFileError(
            f"{source} is in a newer model format ({header['version']}) than this release reads "
            f"({VERSION}); upgrade dpsc."
        )


def _rebuild(cls: Any, name: str, stored: dict[str, Any], path: Any, autoencoder: Any) -> Any:
    if name != _get_library_name(cls):
        raise ModelFileError(f"{path} holds a {name}, not a {cls.__name__}; use {name}.load.")
    estimator = cls()
    vars(estimator).update(map_records(partial(_construct, path, autoencoder), stored))
    estimator._validate_attributes(ShapeChecker())
    return estimator


def _construct(path: Any, autoencoder: Any, record: Record) -> Any:
    if record.name != OWN_AUTOENCODER:
        return get_record_class(record.name)(**record.fields)
    if autoencoder is None:
        raise ModelFileError(
            f"{path} was fitted with your own autoencoder, and holds no code. Pass that module: "
            f"DPSC.load(path, autoencoder={record.fields['class']}(...))."
        )
    return autoencoder


@contextmanager
def _open_archive(path: str | PathLike[str]) -> Iterator[tuple[dict[str, Any], Mapping[str, Any]]]:
    foreign = ModelFileError(f"{path} is not a dpsc model file.")
    with open(path, "rb") as file:
        if not ZIP_MAGIC.startswith(file.read(len(ZIP_MAGIC))):
            raise foreign
        file.seek(0)
        try:
            with np.load(file, allow_pickle=False) as arrays:
                header = json.loads(arrays[HEADER].tobytes()) if HEADER in arrays else {}
                if "format" not in header or header["format"] != FORMAT:
                    raise foreign
                _check_version(header, path)
                yield header, arrays
        except ModelFileError:
            raise
        except CORRUPTION_ERRORS as error:
            raise ModelFileError(f"{path} is truncated or damaged ({error}).") from error


def _get_library_name(cls: type) -> str:
    """A user's subclass is saved as the library estimator that it extends."""
    ours = (base for base in cls.__mro__ if base.__module__.partition(".")[0] in PACKAGES)
    return next(ours, cls).__name__
