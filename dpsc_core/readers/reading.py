"""Choosing a reader, and the steps that follow every reader."""

import math
import warnings
from collections.abc import Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from dpsc_core.preprocessing.numbers import MARKS
from dpsc_core.readers.anndata_files import read_h5ad
from dpsc_core.readers.array_files import holds_arrays
from dpsc_core.readers.arrays import is_matlab, read_arrays
from dpsc_core.readers.count_matrices import read_count_matrices
from dpsc_core.readers.dataset import (
    Dataset,
    Options,
    ReadError,
    Recipe,
    find_repeated_ids,
    format_option,
    prefix_errors,
)
from dpsc_core.readers.formats import (
    classify_directory,
    find_count_matrices,
    get_suffix,
    get_table_format,
    holds_documents,
    holds_shards,
    is_shard_file,
)
from dpsc_core.readers.id_columns import is_whole
from dpsc_core.readers.images import read_images
from dpsc_core.readers.joining import concatenate_datasets, shorten_names
from dpsc_core.readers.pixels import SUFFIXES
from dpsc_core.runtime.formatting import format_list, format_shape
from dpsc_core.validation import check_choice, check_number, check_rows

type Source = str | PathLike[str] | Sequence[str | PathLike[str]]
SCALE_GAP = 8  # pixels this many times brighter or darker are on another scale
TEXT_OPTIONS = ("header_line", "decimal", "dash")
COLUMN_OPTIONS = ("array", "id_column", "ignore", "keep", *TEXT_OPTIONS)
READERS = {"arrays": read_arrays, "h5ad": read_h5ad, "matrix": read_count_matrices}
UNUSED_OPTIONS = {
    "images": (*COLUMN_OPTIONS, "text"),
    **dict.fromkeys(("documents", "lines"), (*COLUMN_OPTIONS, "text", "image_shape")),
    "arrays": (*TEXT_OPTIONS, "text"),
    "h5ad": (*TEXT_OPTIONS, "text"),
    "matrix": ("array", "id_column", "text", *TEXT_OPTIONS),
    "json": ("array", "header_line"),
    "text": ("array",),
    "frame": ("array", "header_line"),
    "sheet": (),
    "shards": ("array", "header_line"),
}


def read(source: Source, *, recipe: Recipe | None = None, **options: Any) -> Dataset:
    """Read images, texts, a table or an array, or several of one kind as one set of rows.

    Parameters
    ----------
    source : path, or a sequence of paths
    recipe : Recipe, optional
        The ``recipe`` of an earlier result, to read new data in the same way.
    **options
        The fields of :class:`Options`, such as ``labels="y"`` or ``image_shape=(32, 32)``.

    Raises
    ------
    ReadError
        If the input is broken, ambiguous or past a limit.
    """
    paths, chosen = as_paths(source), check_options(options)
    sources = chosen.get_annotation_sources()
    external = {name: source for name, source in sources.items() if _is_external(source, paths)}
    chosen = chosen.drop_annotations(external)
    text_file = Path(chosen.text) if chosen.text and Path(chosen.text).is_file() else None
    if text_file:
        chosen = chosen._replace(text="")
    if (
        len(paths) == 1
        or _are_shards(paths, chosen)
        or all(map(holds_image_files, paths))
        or all(map(holds_documents, paths))
    ):
        data = _read_alike(paths, chosen, recipe)
    elif images := [path for path in paths if holds_image_files(path)]:
        raise ReadError(f"{images[0]} holds image files, which cannot be joined with other input.")
    else:
        # The longest input tells best what each column is.
        parts = [_read_alike([path], chosen, recipe) for path in paths]
        leader = max(parts, key=lambda part: len(part.ids))
        parts = [
            part
            if recipe or part.recipe == leader.recipe
            else _read_alike([path], chosen, leader.recipe)
            for path, part in zip(paths, parts, strict=True)
        ]
        data = concatenate_datasets(paths, parts, leader)
    if repeated := find_repeated_ids(data.ids):
        note = f"ids that name more than one row: {format_list(list(map(repr, repeated)))}"
        data = data._replace(notes=(*data.notes, note))
    if text_file:
        data = _attach_texts(data, text_file, chosen.encoding)
    if "files" in external.values():
        data = data.annotate({n: _label_parts(data) for n, s in external.items() if s == "files"})
    if data.recipe.is_text and not len((data := data.without_empty_texts()).ids):
        raise ReadError(f"{paths[0]}: there is no text to cluster: every one is empty.")
    for name, source in external.items():
        if source == "folders":
            directories = [row.split("/")[-2] if "/" in row else "" for row in data.ids]
            data = data.annotate({name: np.array(directories)})
        elif source != "files":
            from dpsc_core.readers.label_files import read_labels

            with prefix_errors(Path(source)):
                values = read_labels(Path(source), data, chosen.encoding, format_option(name))
            data = data.annotate({name: values})
    return data._replace(recipe=data.recipe._replace(batch=chosen.batch))


def parse_block(path: Path, block: Any, options: Options, recipe: Recipe) -> Dataset:
    """Read a ``Block`` of the shard ``path`` as :func:`read` would, keeping empty texts."""
    with prefix_errors(path):
        return _finish_reading(block.parse(options, recipe), path, options, recipe)


def _is_external(source: str, paths: list[Path]) -> bool:
    """Whether an annotation comes from a file of its own or the input's paths, not a column."""
    if source == "folders":
        return all(holds_image_files(path) or holds_documents(path) for path in paths)
    return Path(source).is_file() or (source == "files" and (len(paths) > 1 or paths[0].is_dir()))


def _label_parts(data: Dataset) -> np.ndarray:
    if not data.parts:
        raise ReadError("'files' needs several tables or samples; for images, pass 'folders'.")
    paths, row_counts = zip(*data.parts, strict=True)
    return np.repeat(shorten_names(paths), row_counts)


def as_paths(source: Source) -> list[Path]:
    """Return the paths of ``source``, which must exist and differ."""
    paths = [Path(path) for path in ([source] if isinstance(source, str | PathLike) else source)]
    if not paths:
        raise ReadError("there is no input to read.")
    seen = set()
    for path in paths:
        if not path.exists():
            raise FileNotFoundError(f"There is no file or directory {path}.")
        if path.resolve() in seen:
            raise ReadError(f"{path} is given twice.")
        seen.add(path.resolve())
    return paths


def holds_image_files(path: Path) -> bool:
    """Whether ``path`` is a directory of images, or one image."""
    if path.is_dir():
        return classify_directory(path) == "images"
    return path.suffix.lower() in SUFFIXES


def check_options(given: dict[str, Any]) -> Options:
    """Return :func:`read`'s keywords as options."""
    options = Options(**given)
    check_choice("decimal", options.decimal, (None, *MARKS))
    check_choice("dash", options.dash, (None, "zero", "gap"))
    if options.sample is not None:
        check_number("sample", options.sample, 1, whole=True)
    return options._replace(
        **{name: fspath(source) for name, source in options.get_annotation_sources().items()},  # type: ignore[arg-type]
        ignore=(options.ignore,) if isinstance(options.ignore, str) else tuple(options.ignore),
        keep=(options.keep,) if isinstance(options.keep, str) else tuple(options.keep),
        image_shape=options.image_shape and tuple(options.image_shape),
        decimal=options.decimal and str(options.decimal),
        dash=options.dash and str(options.dash),
    )


def _attach_texts(data: Dataset, path: Path, encoding: str) -> Dataset:
    """Give the rows of ``data`` the texts of another file, in order."""
    texts = _read_alike([path], Options(encoding=encoding), Recipe((), text="text")).rows
    if len(data.rows.shape) != 2 or len(texts) != len(data.ids):
        raise ReadError(
            f"--text {path} has {len(texts):,} texts; expected one for each row of a table, and "
            f"the input has shape {format_shape(data.rows.shape)}."
        )
    return data._replace(texts=texts)


def _read_alike(paths: list[Path], options: Options, recipe: Recipe | None) -> Dataset:
    """Read one input, or any number that hold image files, documents or shards."""
    path = paths[0]
    with prefix_errors(path), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")  # about metadata that is not used
        kind = "shards" if _are_shards(paths, options) else _format_of(path)
        if kind in ("documents", "text"):
            from dpsc_core.readers import text_files  # images need not wait for polars

            if kind == "text" and text_files.holds_lines(path, options, recipe):
                kind = "lines"
        _require_relevant(options, kind)
        if recipe and len(recipe.row_shape) > 1:
            options = options._replace(image_shape=recipe.row_shape)
        if kind == "images":
            data = read_images(paths, options, recipe)
        elif kind == "shards":
            from dpsc_core.readers.shards import read_shards

            data = read_shards(paths, options, recipe)
        elif kind == "documents":
            data = text_files.read_documents(paths, options)
        elif kind == "lines":
            data = text_files.read_lines(path, options)
        elif reader := READERS.get(kind):
            data = reader(path, options, recipe)
        else:
            from dpsc_core.readers.tables import read_table

            data = read_table(path, options, recipe)
        return _finish_reading(data, path, options, recipe)


def _are_shards(paths: list[Path], options: Options) -> bool:
    """Files are read as shards only for a sample, or beside a directory of them."""
    is_shard_input = [holds_shards(path) or is_shard_file(path.name) for path in paths]
    return all(is_shard_input) and bool(options.sample or any(map(Path.is_dir, paths)))


def _finish_reading(data: Dataset, path: Path, options: Options, recipe: Recipe | None) -> Dataset:
    shape = recipe.row_shape if recipe and len(recipe.row_shape) > 1 else options.image_shape
    if shape and math.prod(data.rows.shape):
        column_major = recipe.column_major if recipe and recipe.columns else is_matlab(path)
        data = _as_images(data, shape, column_major)
    if len(data.rows.shape) > 2:
        brightest = 255.0 if data.files else float(data.rows.max())
        data = data._replace(recipe=data.recipe._replace(brightest=brightest))
    if recipe:
        _require_like(data, recipe)
    return data


def _format_of(path: Path) -> str:
    if holds_image_files(path):
        return "images"
    if find_count_matrices(path):
        return "matrix"
    if holds_documents(path):
        return "documents"
    if not path.is_file():
        raise ReadError("this is a pipe or a device; save the data to a file first.")
    if not path.stat().st_size:
        raise ReadError("the file is empty.")
    if holds_arrays(path):
        return "arrays"
    if kind := "h5ad" if path.suffix.lower() == ".h5ad" else get_table_format(path):
        return kind
    raise ReadError(
        f"dpsc does not read {get_suffix(path)} files. Give a directory of images or texts, "
        "or save the data as CSV, TSV, JSON Lines, Parquet, Arrow, .xlsx, .h5ad, .h5, .mtx, "
        ".npy, .npz, .mat or IDX."
    )


def _require_relevant(options: Options, kind: str) -> None:
    """An option that is silently passed over would let a user believe that it took effect."""
    for name, source in options.get_annotation_sources().items():
        if kind in ("images", "documents", "lines", "matrix"):
            expected = "a file" if kind in ("lines", "matrix") else "'folders' or a file"
            raise ReadError(
                f"{format_option(name)} takes {expected}, and there is no file {source!r}."
            )
    for name in (*UNUSED_OPTIONS[kind], *["sample"] * (kind != "shards")):
        if getattr(options, name) not in (Options._field_defaults[name], ""):
            raise ReadError(f"{format_option(name)} does not apply to this kind of input.")


def _as_images(data: Dataset, shape: tuple[int, ...], column_major: bool) -> Dataset:
    try:
        rows = check_rows(data.rows)
    except ValueError as error:
        raise ReadError(f"these are no pixels. {error}") from None
    if rows[0].size != math.prod(shape) or (rows.ndim > 2 and rows.shape[1:3] != shape[:2]):
        raise ReadError(
            f"rows of {format_shape(rows.shape[1:])} values do not make images of "
            f"{format_shape(shape)}."
        )
    rows = rows.reshape((len(rows), *shape), order="F" if column_major else "C")
    recipe = data.recipe._replace(row_shape=shape, column_major=column_major)
    return data._replace(rows=rows, recipe=recipe)


def _require_like(data: Dataset, recipe: Recipe) -> None:
    shape = data.rows.shape[1:]
    if recipe.is_text != data.recipe.is_text:
        negation, given = ("", "none") if recipe.is_text else ("not ", "texts")
        raise ReadError(f"the model was {negation}fitted to texts, and this input holds {given}.")
    if shape != recipe.row_shape:
        raise ReadError(
            f"the model takes rows of {format_shape(recipe.row_shape)} values, not "
            f"{format_shape(shape)}."
        )
    fitted, new = recipe.brightest, data.recipe.brightest
    if data.files and (fitted is None or not 255 / SCALE_GAP <= fitted <= 255):
        raise ReadError(
            "image files have pixels from 0 to 255, and the model is not known to be fitted on "
            "that scale; give it an array prepared like its training data."
        )
    if fitted and new and fitted > 0:
        # A few whole-numbered images may just be dark.
        shrunk = 0 < new * SCALE_GAP < fitted and not is_whole(data.rows)
        if shrunk or new > fitted * SCALE_GAP:
            raise ReadError(
                f"the model was fitted on pixels up to {fitted:g}, and these run up to {new:g}; "
                "put them on the same scale."
            )
