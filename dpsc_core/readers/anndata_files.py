"""AnnData's ``.h5ad`` files."""

import io
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from dpsc_core.readers import limits
from dpsc_core.readers.dataset import Dataset, Options, ReadError, Recipe, format_option
from dpsc_core.readers.single_cell import build_dataset, import_optional
from dpsc_core.readers.streams import report_corruption
from dpsc_core.runtime.formatting import format_list


def read_h5ad(path: Path, options: Options, recipe: Recipe | None) -> Dataset:
    """Read ``X``, or the layer or ``obsm`` entry ``options.array``, annotated from ``obs``."""
    read_element = import_optional("anndata", ".h5ad").io.read_elem
    name = options.array or (recipe and recipe.array) or "X"
    with report_corruption(), _open_current_format(path) as file:
        keys = {
            key: f"{group}/{key}" for group in ("obsm", "layers") for key in file.get(group, ())
        }
        keys |= {key: full for key, full in (("raw", "raw/X"), ("X", "X")) if full in file}
        if name not in keys:
            raise ReadError(
                f"there is no matrix {name!r}; choose with --array from: {format_list(list(keys))}."
            )
        stored = file[keys[name]]
        if "shape" in stored.attrs:
            limits.require_sparse_shape(stored.attrs["shape"].tolist(), len(stored["data"]), 4)
        limits.require_memory(getattr(stored, "shape", ()), 4)
        matrix, obs = read_element(stored), read_element(file["obs"])
        var = read_element(file["raw/var" if name == "raw" else "var"])

    def get_annotation(key: str | None, option: str) -> Any:
        if key is not None and key not in obs:
            raise ReadError(
                f"{option}: there is no {key!r} in obs, which has {format_list(list(obs))}."
            )
        return key and np.where(obs[key].isna(), "", [str(value) for value in obs[key]])

    ids = get_annotation(options.id_column, "--id-column")
    ids = list(map(str, obs.index if ids is None else ids))
    genes = None if keys[name].startswith("obsm") else list(map(str, var.index))
    feature_types = list(map(str, var.get("feature_types", ()))) if genes else []
    data = build_dataset(matrix, ids, genes, feature_types, options, recipe)
    others = [key for key in keys if key != name]
    note = f"matrix used: {name}" + (f"; left out: {format_list(others)}" if others else "")
    sources = options.get_annotation_sources()
    if recipe and recipe.batch in obs:
        sources.setdefault("batch", str(recipe.batch))
    data = data.annotate({n: get_annotation(s, format_option(n)) for n, s in sources.items()})
    return data._replace(recipe=data.recipe._replace(array=name), notes=(note, *data.notes))


@contextmanager
def copy_h5ad(source: Path, output: Path) -> Iterator[Any]:
    """Copy ``source`` to ``output``, and yield the copy's ``obs`` group for writing."""
    with _open_current_format(source, output):
        is_converted = output.exists()
    if not is_converted:
        shutil.copyfile(source, output)
    with import_optional("h5py", ".h5ad").File(output, "r+") as file:
        yield file["obs"]


def write_obs_column(obs: Any, name: str, values: np.ndarray) -> None:
    """Append a column to the ``obs`` group, leaving the encoding of the others unchanged."""
    import pandas as pd  # a dependency of anndata

    order = [*map(str, obs.attrs["column-order"]), name]
    column: Any = np.ma.getdata(values)
    if name.startswith("cluster"):  # a nullable string dtype would bar older versions of anndata
        levels, codes = np.unique(column, return_inverse=True)
        codes = np.where(np.ma.getmaskarray(values), -1, codes)
        dtype = object if values.dtype.kind in "OU" else None
        column = pd.Categorical.from_codes(codes, pd.Index(levels, dtype=dtype))
    import_optional("anndata", ".h5ad").io.write_elem(obs, name, column)
    obs.attrs["column-order"] = order


@contextmanager
def _open_current_format(path: Path, converted_path: Path | None = None) -> Iterator[Any]:
    """Open ``path``. Files from before anndata 0.8 are converted, in memory by default."""
    h5py, anndata = import_optional("h5py", ".h5ad"), import_optional("anndata", ".h5ad")
    with h5py.File(path, "r") as file:
        if file["obs"].attrs.get("encoding-version", "") >= "0.2":
            yield file
            return
        sizes: list[int] = []
        file.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
        limits.require_bytes(sum(sizes), "the file's arrays")
    with h5py.File(converted_path or io.BytesIO(), "w") as file:
        with warnings.catch_warnings(action="ignore"):  # about the old format
            anndata.io.write_elem(file, "/", anndata.read_h5ad(path))
        yield file
