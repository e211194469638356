"""Stored arrays as rows."""

from pathlib import Path
from typing import Any

import numpy as np

from dpsc_core.readers.array_files import choose_array, list_arrays, load_entry
from dpsc_core.readers.columns import (
    Columns,
    describe_columns,
    list_ignored_names,
    resolve_roles,
)
from dpsc_core.readers.dataset import (
    Dataset,
    Entry,
    Options,
    ReadError,
    Recipe,
    create_row_ids,
    format_option,
)
from dpsc_core.readers.id_columns import screen_ends
from dpsc_core.runtime.formatting import format_list, format_shape
from dpsc_core.validation import check_rows, densify


def read_arrays(path: Path, options: Options, recipe: Recipe | None) -> Dataset:
    """Read the data array of a file, and those that ``options`` name as ids and annotations."""
    return read_entries(list_arrays(path), options, recipe, is_matlab(path))


def read_entries(
    entries: dict[str, Entry], options: Options, recipe: Recipe | None, matlab: bool = False
) -> Dataset:
    requested = options.array
    if requested is None and recipe and recipe.array in entries:
        requested = recipe.array
    name = choose_array(entries, requested)
    array = load_entry(entries[name])
    if array.ndim < 2 or array.dtype.kind not in "biuf":
        raise ReadError(
            "the array must be a table (n, d) or images (n, h, w) or (n, h, w, channels) of real "
            f"numbers; it has shape {array.shape} and type {array.dtype}."
        )
    if array.ndim > 2:
        if options.ignore or options.keep:
            raise ReadError("--ignore and --keep name columns, and the array holds images.")
        array = _move_image_axis_first(array, options.image_shape, matlab)

    used = {name}
    ids, annotations = None, {}
    for option, source in options.get_annotation_sources().items():
        if source in entries:
            used.add(source)
            values = densify(load_entry(entries[source]))
            annotations[option] = flatten_row_values(values, array.shape[0], format_option(option))
    options = options.drop_annotations(annotations)
    if options.id_column in entries:
        used.add(options.id_column)
        ids = flatten_row_values(
            load_entry(entries[options.id_column]), array.shape[0], "--id-column"
        )
        options = options._replace(id_column=None)
    for option, value in (
        *options.get_annotation_sources().items(),
        ("id_column", options.id_column),
    ):
        if value is not None and (array.ndim > 2 or not value.split(" ")[-1].isdecimal()):
            raise ReadError(f"{format_option(option)}: there is no array or file called {value!r}.")

    notes = [f"array used: {name}"] if name else []
    if unused := [key for key in entries if key not in used]:
        notes.append(f"arrays left out: {format_list(unused)}")
    found = Recipe(array.shape[1:], array=name)
    if array.ndim == 2:
        columns = Columns(None, array.shape[1])
        roles = resolve_roles(columns, options, recipe)
        left_out, whole = dict(roles.left_out), array
        features = roles.features or [j for j in range(array.shape[1]) if j not in left_out]
        ids = ids if roles.id is None else densify(array[:, roles.id])
        annotations |= {option: densify(array[:, j]) for option, j in roles.annotations.items()}
        if roles.features is None and isinstance(array, np.ndarray):
            left_out |= screen_ends(lambda j: whole[:, j], features, roles.kept)
            features = [j for j in features if j not in left_out]
        names = [columns.names[j] for j in features]
        array = check_entry_rows(array[:, features] if left_out else array)
        notes += describe_columns(columns, features, left_out)
        id_column = None if roles.id is None else columns.names[roles.id]
        found = Recipe(
            array.shape[1:],
            tuple(names),
            None,
            id_column,
            name,
            len(columns.names),
            ignored=list_ignored_names(columns, roles),
        )
    else:
        array = check_entry_rows(array)
    texts = create_row_ids(array.shape[0]) if ids is None else _as_text(ids)
    return Dataset(array, texts, found, tuple(notes)).annotate(annotations)


def flatten_row_values(values: np.ndarray, n: int, option: str) -> np.ndarray:
    """Flatten a vector of ids or labels, which must have ``n`` entries."""
    if values.size != n or max(values.shape, default=1) != n:
        raise ReadError(f"{option} gives {format_shape(values.shape)} values for {n} rows.")
    if values.dtype.kind == "f" and np.isnan(values).any():
        raise ReadError(f"{option} has no value for row {np.isnan(values).argmax()} (from 0).")
    values = np.asarray(values).ravel()
    return (
        np.strings.decode(values, "utf-8", "backslashreplace")
        if values.dtype.kind == "S"
        else values
    )


def is_matlab(path: Path) -> bool:
    return path.suffix.lower() == ".mat"


def check_entry_rows(array: Any) -> Any:
    """Return ``array`` if the estimators take it."""
    try:
        return check_rows(array, table=True)
    except ValueError as error:
        raise ReadError(str(error)) from None


def _as_text(ids: np.ndarray) -> list[str]:
    whole = ids.dtype.kind == "f" and not (ids % 1).any()
    return (ids.astype(np.int64) if whole else ids).astype(str).tolist()


def _move_image_axis_first(
    stack: np.ndarray, image: tuple[int, ...] | None, matlab: bool
) -> np.ndarray:
    """MATLAB users mostly stack images along the last axis."""
    shape = stack.shape
    if image is None and matlab:
        if shape[1] == shape[2] != shape[0]:
            return stack
        if shape[0] != shape[1] or shape[1] == shape[2]:
            raise ReadError(
                f"it is unclear which axis of {format_shape(shape)} counts the images; pass "
                f"--image-shape {format_shape(shape[:-1])} "
                f"or --image-shape {format_shape(shape[1:])}."
            )
        image = shape[:-1]
    return np.moveaxis(stack, -1, 0) if shape[1:] != image == shape[:-1] else stack
