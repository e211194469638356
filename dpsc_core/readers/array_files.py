"""Files of arrays: NumPy's ``.npy`` and ``.npz``, MATLAB's ``.mat``, and IDX."""

import math
import struct
import zipfile
from functools import partial
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from scipy import sparse
from scipy.io import matlab

from dpsc_core.modelfile import HEADER as MODEL_HEADER
from dpsc_core.readers.dataset import Entry, ReadError
from dpsc_core.readers.limits import require_memory, require_sparse_shape
from dpsc_core.readers.matlab_files import list_variables
from dpsc_core.readers.streams import open_bytes, report_corruption
from dpsc_core.runtime.formatting import format_list, format_shape
from dpsc_core.validation import densify

USUAL_NAMES = ("x", "fea", "data", "images", "features")
IDX_TYPES = {0x08: ">u1", 0x09: ">i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
SPARSE_PARTS = {"format", "shape", "data"}


def read_array(path: str | PathLike[str], name: str | None = None) -> np.ndarray:
    """Return one array of a ``.npy``, ``.npz``, ``.mat`` or IDX file, as it is stored.

    ``name`` is needed only where it is not plain which array holds the data.
    """
    entries = list_arrays(Path(path))
    entry = entries[choose_array(entries, name)]
    require_memory(entry.shape, entry.dtype.itemsize)
    return densify(load_entry(entry))


def holds_arrays(path: Path) -> bool:
    """IDX files go by many names, so they are told by their first bytes."""
    if path.suffix.lower() in _LISTERS:
        return True
    with open_bytes(path) as file, report_corruption():
        magic = file.read(4)
    return len(magic) == 4 and magic[:2] == b"\0\0" and magic[2] in IDX_TYPES


def list_arrays(path: Path) -> dict[str, Entry]:
    """Return the arrays of a file by name; a lone array is named ``""``."""
    with report_corruption(matlab.MatReadError):
        return _LISTERS.get(path.suffix.lower(), _list_idx)(path)


def choose_array(entries: dict[str, Entry], name: str | None) -> str:
    """Return ``name``, or else the name of the one array that can be the data."""
    contents = format_list(
        [f"{key} ({format_shape(entry.shape)})" for key, entry in entries.items()]
    )
    if name is not None:
        if name not in entries:
            raise ReadError(f"there is no array {name!r}; the file holds {contents}.")
        return name
    matrices = [key for key, entry in entries.items() if sum(n > 1 for n in entry.shape) > 1]
    usual = [key for key in matrices or entries if key.lower() in USUAL_NAMES]
    for candidates in (usual, matrices, list(entries)):
        if len(candidates) == 1:
            return candidates[0]
    if not entries:
        raise ReadError("the file holds no array of numbers.")
    raise ReadError(f"the file holds {contents}; choose one with --array NAME.")


def load_entry(entry: Entry) -> Any:
    """Load an array, dense or sparse, in this machine's byte order."""
    if entry.dtype.hasobject:
        raise ReadError("the array holds pickled Python objects, which are unsafe to load.")
    if entry.n_stored is None:
        require_memory(entry.shape, entry.dtype.itemsize)
    else:
        require_sparse_shape(entry.shape, entry.n_stored, entry.dtype.itemsize)
    with report_corruption(matlab.MatReadError):
        array = entry.load()
    if sparse.issparse(array):
        return sparse.csr_array(array)
    if array.dtype == "V2":  # how NumPy saves bfloat16: the upper half of a float32
        array = (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _read_npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    first_version = npy.read_magic(file) == (1, 0)
    read = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
    shape, _, dtype = read(file)
    return shape, dtype


def _list_npy(path: Path) -> dict[str, Entry]:
    with path.open("rb") as file:
        return {"": Entry(*_read_npy_header(file), partial(np.load, path, mmap_mode="r"))}


def _list_npz(path: Path) -> dict[str, Entry]:
    def load(name: str) -> np.ndarray:
        with np.load(path) as arrays:
            return arrays[name]

    entries = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if member.endswith(".npy"):
                name = member.removesuffix(".npy")
                with archive.open(member) as file:
                    entries[name] = Entry(*_read_npy_header(file), partial(load, name))
    if MODEL_HEADER in entries:
        raise ReadError("this is a model file, not data; use dpsc predict MODEL INPUT.")
    if set(entries) >= SPARSE_PARTS:  # written by scipy.sparse.save_npz
        shape = tuple(load("shape").tolist())
        data = entries["data"]
        return {"": Entry(shape, data.dtype, partial(sparse.load_npz, path), math.prod(data.shape))}
    return entries


def _list_idx(path: Path) -> dict[str, Entry]:
    with open_bytes(path) as file:
        zeros, code, n_axes = struct.unpack(">HBB", file.read(4))
        if zeros or code not in IDX_TYPES:
            raise ValueError("it has no IDX header")
        shape = struct.unpack(f">{n_axes}I", file.read(4 * n_axes))
        dtype, start = np.dtype(IDX_TYPES[code]), file.tell()

    def load() -> np.ndarray:
        size = math.prod(shape) * dtype.itemsize
        with open_bytes(path) as file:
            file.seek(start)
            content = file.read(size + 1)
        if len(content) != size:
            raise ValueError(f"its length does not fit the {format_shape(shape)} in its header")
        return np.frombuffer(content, dtype).reshape(shape)

    return {"": Entry(shape, dtype, load)}


_LISTERS = {".npy": _list_npy, ".npz": _list_npz, ".mat": list_variables}
