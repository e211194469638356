"""MATLAB's ``.mat`` files: versions 4 to 7 by SciPy, and 7.3, which is HDF5, by h5py."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.io import matlab

from dpsc_core.readers.dataset import Entry, ReadError

TYPES = {"logical": "u1", "sparse": "f8", "double": "f8", "single": "f4"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
OCTAVE_STARTS = (b"# Created by Octave", b"# name:", b"Octave-1-")


def list_variables(path: Path) -> dict[str, Entry]:
    """Return the numeric variables by name."""
    with path.open("rb") as file:
        start = file.read(128)
        if start.startswith(OCTAVE_STARTS) or (
            start.strip() and not start.strip(b"0123456789+-.eE \t\r\n")
        ):
            raise ReadError(
                "this is Octave's own format or plain text. Save it again in MATLAB's format: "
                f"save('-v7', '{path.name}')"
            )
        version = matlab.matfile_version(file)[0]
        if version == 2:
            return _list_hdf5(path)
        # SciPy cannot list a file that holds an object, such as a string or a table.
        parts = [part for _, part in matlab.varmats_from_mat(file)] if version else [path]

    def load(part: Any, name: str) -> Any:
        return matlab.loadmat(part, variable_names=[name], spmatrix=False)[name]

    entries = {}
    for part in parts:
        with suppress(TypeError):
            for name, shape, kind in matlab.whosmat(part):
                if kind in TYPES and not name.startswith("__"):
                    stored = path.stat().st_size if kind == "sparse" else None  # about
                    dtype = np.dtype(TYPES[kind])
                    entries[name] = Entry(shape, dtype, partial(load, part, name), stored)
    return entries


def _list_hdf5(path: Path) -> dict[str, Entry]:
    try:
        import h5py
    except ImportError:
        raise ReadError(
            "MATLAB v7.3 files need h5py: pip install h5py. Or save the file with -v7."
        ) from None

    def shape(item: Any) -> tuple[int, ...]:
        if isinstance(item, h5py.Dataset):
            return item.shape[::-1]  # MATLAB stores its axes in reverse
        return int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1

    def stored(item: Any) -> int | None:
        return None if isinstance(item, h5py.Dataset) else len(item.get("data", ()))

    def load(name: str) -> Any:
        with h5py.File(path, "r") as file:
            if isinstance(item := file[name], h5py.Dataset):
                return item[()].T
            values, rows, starts = (np.array(item.get(key, [])) for key in ("data", "ir", "jc"))
            matrix = sparse.csc_array((values, rows.astype(int), starts.astype(int)), shape(item))
        matrix.check_format()
        return matrix

    with h5py.File(path, "r") as file:
        kinds = {n: np.asarray(file[n].attrs.get("MATLAB_class")).astype(str).item() for n in file}
        return {
            name: Entry(
                shape(file[name]), np.dtype(TYPES[kind]), partial(load, name), stored(file[name])
            )
            for name, kind in kinds.items()
            if kind in TYPES
        }
