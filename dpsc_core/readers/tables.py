"""A grid of cells as typed columns, with the rows' ids and true labels set apart."""

import math
from pathlib import Path

import numpy as np
import polars as pl

from dpsc_core.preprocessing.frames import downcast_to_integers
from dpsc_core.preprocessing.numbers import is_number
from dpsc_core.preprocessing.screening import (
    find_exclusion_reason,
    find_result_columns,
    infer_role,
    is_id_name,
)
from dpsc_core.preprocessing.text_columns import CellError, convert_text, infer_text_type
from dpsc_core.preprocessing.vectors import expand_vector_column, group_vector_entries
from dpsc_core.readers.columns import (
    Columns,
    Roles,
    describe_columns,
    list_ignored_names,
    quote_name,
    resolve_roles,
)
from dpsc_core.readers.dataset import Dataset, Ids, Options, ReadError, Recipe, RowNumbers
from dpsc_core.readers.delimited import read_delimited
from dpsc_core.readers.formats import get_table_format
from dpsc_core.readers.grid import HEADER_HINT, Grid
from dpsc_core.readers.id_columns import screen_ends
from dpsc_core.readers.json_lines import read_json_grid
from dpsc_core.readers.notation import detect_decimal_mark, resolve_dashes
from dpsc_core.readers.sheets import read_sheet
from dpsc_core.readers.text_tables import attach_text_column, detect_text, get_named_text
from dpsc_core.runtime.formatting import format_count, format_list

TOTAL_WORDS = {"total", "totals", "grand total", "sum", "mean", "average"}


def read_grid(path: Path, options: Options, recipe: Recipe | None = None) -> Grid:
    """Return the cells of a table in any format."""
    if get_table_format(path) == "text":
        return read_delimited(path, options, recipe)
    if get_table_format(path) == "json":
        return read_json_grid(path, options.encoding)
    if get_table_format(path) == "sheet":
        return read_sheet(path, options)
    from dpsc_core.readers.arrow_files import read_arrow_grid  # pyarrow is slow to import

    return read_arrow_grid(path)


def read_table(path: Path, options: Options, recipe: Recipe | None) -> Dataset:
    """Read the columns that describe the rows, and find the rows' ids."""
    return parse_grid(read_grid(path, options, recipe), options, recipe)


def parse_grid(
    grid: Grid, options: Options, recipe: Recipe | None, is_whole: bool = True
) -> Dataset:
    """Do so for the cells of a table or, unless ``is_whole``, of some of its rows."""
    columns = Columns(grid.names, grid.cells.width)
    entries = _expand_vectors(grid, columns, options, recipe)
    if added := [entry for vector in entries.values() for entry in vector]:
        # Entries go last, so that an option's column position is still that in the file.
        width, entry_names = grid.cells.width, [entry.name for entry in added]
        wider = grid.cells.hstack([entry.alias(f"{j}") for j, entry in enumerate(added, width)])
        grid = grid._replace(cells=wider, names=grid.names and [*grid.names, *entry_names])
        columns = Columns([*columns.names, *entry_names], grid.cells.width)
        columns.named = grid.names is not None
    roles = resolve_roles(columns, options, recipe, list(entries))
    cells = [
        _cast_categories(column.alias(n))
        for column, n in zip(grid.cells, columns.names, strict=True)
    ]
    _require_no_footnote(grid, cells)
    left_out = dict(roles.left_out)
    if (text := get_named_text(columns, roles, options, recipe)) is not None:
        left_out[text] = "the text"
    kinds = _infer_kinds(grid, cells, roles, recipe, left_out)
    spelled = {j: cells[j] for j in kinds if kinds[j] == "number" and cells[j].dtype == pl.String}
    mark = options.decimal or detect_decimal_mark(grid, spelled, recipe and recipe.decimal)
    spelled, dash, notes = resolve_dashes(
        grid, spelled, mark, options.dash or (recipe and recipe.dash)
    )

    features = {
        j: _cast_column(grid, spelled.get(j, cells[j]), kind, mark) for j, kind in kinds.items()
    }
    all_pixels = options.image_shape and math.prod(options.image_shape) == len(features)
    if text is None and (text := detect_text(features, roles, options, recipe)) is not None:
        del features[text]
    left_out.pop(text, None)  # type: ignore[arg-type]
    if roles.features is None and not all_pixels:
        left_out |= _screen_features(features, columns, roles)
        features = {j: column for j, column in features.items() if j not in left_out}
    if not features and text is None:
        reasons = format_list([f"{columns.names[j]} ({why})" for j, why in left_out.items()])
        advice = " To cluster a column as text, pass --text." * ("text" in left_out.values())
        raise ReadError(f"there is no column to cluster; found {reasons}.{advice}")
    if is_whole:
        _require_no_totals(grid, cells, list(features.values()))

    id_column = roles.id
    if id_column is None and (id_column := _find_ids(grid, cells, left_out)) is not None:
        left_out[id_column] = "the ids"
    if grid.names is None:
        notes.append("no header: the first row is data")
    if grid.head and grid.head.n_titles:
        notes.append(f"passed over {format_count(grid.head.n_titles, 'line')} above the table")
    names = recipe.columns if recipe and recipe.columns else [c.name for c in features.values()]
    rows = pl.DataFrame(dict(zip(names, map(_declare_type, features.values()), strict=True)))
    if recipe and recipe.fill is not None:  # a model of 0.1.0 knows no other way with gaps
        rows = pl.DataFrame(
            [c.cast(float).fill_null(v) for c, v in zip(rows, recipe.fill, strict=True)]
        )
    data = Dataset(
        rows,
        RowNumbers(grid.places) if id_column is None else Ids(_strip_texts(cells[id_column])),
        Recipe(
            (rows.width,),
            tuple(names),
            id_column=None if id_column is None else columns.names[id_column],
            array=options.array,
            unnamed_width=None if columns.named else len(columns.names),
            ignored=list_ignored_names(columns, roles),
            types=tuple(kinds[j] for j in features),
            decimal=mark,
            dash=dash,
        ),
    ).annotate({n: _read_annotation(grid, cells[j], n, mark) for n, j in roles.annotations.items()})
    title = "columns used"
    if text is not None:
        data = attach_text_column(data, convert_text(_strip_texts(cells[text]), "text"), recipe)
        title = "columns that describe the clusters" if data.recipe.is_text else title
    about_columns = describe_columns(columns, list(features), left_out, title)
    return data._replace(notes=(*grid.notes, *data.notes, *about_columns, *notes))


def _expand_vectors(
    grid: Grid, columns: Columns, options: Options, recipe: Recipe | None
) -> dict[int, list[pl.Series]]:
    """Return the entries of each vector column: those of a model's, or else all that are in use."""
    groups = group_vector_entries(recipe.columns if recipe else ())
    widths = {columns.find(name): len(indices) for name, indices in groups.items()}
    is_by_name = recipe and recipe.columns and columns.named == (recipe.unnamed_width is None)
    ignored = [part.strip() for name in options.ignore for part in (name, *name.split(","))]
    excluded = {
        columns.meant(name)
        for name in (
            options.id_column,
            options.text,
            *ignored,
            *options.get_annotation_sources().values(),
        )
        if name
    }
    entries: dict[int, list[pl.Series]] = {}
    for j, column in enumerate(grid.cells):
        if j not in excluded and (j in widths or (not is_by_name and _may_hold_vectors(column))):
            try:
                expanded = expand_vector_column(
                    _cast_categories(column).alias(columns.names[j]), widths.get(j)
                )
            except ValueError as error:
                raise ReadError(f"{error} Mend the cell, or use --ignore.") from None
            entries |= {j: expanded} if expanded[0].name != columns.names[j] else {}
    return entries


def _may_hold_vectors(column: pl.Series) -> bool:
    """A quick test that spares wide tables of short text cells the full one."""
    if column.dtype != pl.String:
        return not column.dtype.is_numeric()
    return bool(column.drop_nulls().head(1000).str.contains(r"[\[({]|.{15}").any())


def _cast_categories(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Decimal:
        for dtype in pl.Int64, pl.Decimal(38, 0):  # float64 rounds ids above 2**53
            if column.eq_missing(integers := column.cast(dtype, strict=False)).all():
                return integers
    return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column


def _infer_kinds(
    grid: Grid,
    cells: list[pl.Series],
    roles: Roles,
    recipe: Recipe | None,
    left_out: dict[int, str],
) -> dict[int, str]:
    """Return the type of each column that may be used, and add to ``left_out`` by name."""
    if roles.features is not None and recipe and recipe.types:
        return dict(zip(roles.features, recipe.types, strict=True))
    kinds, stored = {}, grid.cells.dtypes
    results = find_result_columns([column.name for column in cells])
    for j in roles.features or [j for j in range(len(cells)) if j not in left_out]:
        column, unnamed = cells[j], grid.names is not None and not grid.names[j]
        if unnamed and (_strip_texts(column) == "").all() and roles.features is None:
            continue
        # pandas and R write their index first, with no name.
        role = results.get(j) or infer_role("index" if unnamed and j == 0 else column.name)
        if role and roles.features is None and j not in roles.kept:
            left_out[j] = role
        elif column.dtype == pl.String and stored[j] == pl.String:
            try:
                kinds[j] = infer_text_type(column)
            except CellError as error:
                raise _create_cell_error(grid, column, error) from None
        else:
            kinds[j] = "text" if column.dtype == pl.String else _get_kind(column.dtype)
    return kinds


def _get_kind(dtype: pl.DataType) -> str:
    if dtype in (pl.Date, pl.Datetime):
        return "%Y-%m-%d" if dtype == pl.Date else "%Y-%m-%d %H:%M:%S%.f"
    return "flag" if dtype == pl.Boolean else "number"


def _cast_column(grid: Grid, column: pl.Series, kind: str, mark: str) -> pl.Series:
    column = column.cast(pl.Float64) if column.dtype == pl.Decimal else column
    try:
        if column.dtype == pl.String or kind == "text":
            column = convert_text(
                column if column.dtype == pl.String else _strip_texts(column), kind, mark
            )
        elif column.dtype.is_float() and not math.isfinite(column.sum()):
            column = convert_text(column.cast(pl.String), kind).cast(column.dtype)
    except CellError as error:
        raise _create_cell_error(grid, column, error) from None
    return downcast_to_integers(column) if column.dtype == pl.Float64 else column


def _create_cell_error(grid: Grid, column: pl.Series, error: CellError) -> ReadError:
    advice = "Mend or empty the cell, or leave the column out with --ignore."
    if error.row == 0 and not any(is_number(str(cell)) for cell in grid.cells.row(0)):
        advice = f"Delete the line if it holds units; {HEADER_HINT}."
    return ReadError(f"{grid.where(error.row)}, {quote_name(column.name)}: {error}. {advice}")


def _screen_features(
    features: dict[int, pl.Series], columns: Columns, roles: Roles
) -> dict[int, str]:
    """Say why columns are left out for their values."""
    found = {j: find_exclusion_reason(column) for j, column in features.items()}
    left_out = {
        j: why for j, why in found.items() if why and (j not in roles.kept or why == "empty")
    }
    rest = [j for j in features if j not in left_out]
    numbers = [j for j in rest if features[j].dtype.is_numeric()]
    if not columns.named and numbers:
        words = [j for j in rest if j not in numbers]
        if len(words) == 1 and words[0] in (rest[0], rest[-1]) and words[0] not in roles.kept:
            return left_out | {words[0]: "a label"}
        if not words:
            left_out |= screen_ends(lambda j: features[j].to_numpy(), numbers, roles.kept)
    return left_out


def _declare_type(column: pl.Series) -> pl.Series:
    """Type a column so that the estimators take it, although it may look like an id."""
    if column.dtype == pl.String:
        return column.cast(pl.Categorical)
    doubted = (column.dtype.is_integer() or column.dtype == pl.Boolean) and find_exclusion_reason(
        column
    )
    return column.cast(pl.Float64) if doubted else column


def _strip_texts(column: pl.Series) -> pl.Series:
    column = column.bin.encode("hex") if column.dtype == pl.Binary else column
    if column.dtype != pl.String:
        return downcast_to_integers(column).cast(pl.String).fill_null("")
    return column.str.strip_chars().fill_null("")


def _require_no_footnote(grid: Grid, cells: list[pl.Series]) -> None:
    """A footnote would be clustered as a row of gaps."""
    last = [str(cell).strip() for cell in grid.cells.row(-1) if cell is not None]
    if (
        grid.head is None
        or grid.lines is None
        or len(cells) < 3
        or sum(map(bool, last)) != 1
        or len(grid.cells) < 2
    ):
        return
    if cells[0].dtype == pl.String and (note := (cells[0][-1] or "").strip()):
        above = cells[0][:-1]
        longest = " " in note and (above.str.len_chars() < len(note)).all()
        if longest or (
            not above.str.contains(r"^\W|:").any() and (":" in note or not note[0].isalnum())
        ):
            raise ReadError(f"{grid.where(-1)} looks like a footnote, {note[:40]!r}; delete it.")


def _require_no_totals(grid: Grid, cells: list[pl.Series], features: list[pl.Series]) -> None:
    """Totals would be clustered like any other row."""
    numbers = [
        column for column in features if column.dtype.is_numeric() and column[-1] is not None
    ]
    sampled = numbers[:: len(numbers) // 20 + 1]
    adding_up = sum(
        bool(column[-1])
        and math.isclose(column[-1], column[:-1].sum(), rel_tol=1e-3)
        and (column[:-1] != 0).sum() > 3
        for column in sampled
    )
    titled = any(
        (column[-1] or "").strip().lower().rstrip(":") in TOTAL_WORDS
        and column[-1] not in column[:-1]
        for column in cells
        if column.dtype == pl.String
    )
    if len(grid.cells) > 1 and (titled or 2 * adding_up > len(sampled)):
        raise ReadError(f"{grid.where(len(grid.cells) - 1)} sums up the rows above it; delete it.")


def _find_ids(grid: Grid, cells: list[pl.Series], left_out: dict[int, str]) -> int | None:
    """The first column that is named as an id, and whose values mostly differ.

    Other text may differ in every row too, but may be private, as addresses are.
    """
    for j, why in sorted(left_out.items()):
        row_names = j == 0 and grid.names is not None and not grid.names[0]
        spare = why in ("an id", "not in the model")
        if spare and (row_names or is_id_name(cells[j].name)):
            ids = cells[j].head(10_000)
            if 2 * len(set(_strip_texts(ids)) - {""}) > len(ids):
                return j
    return None


def _read_annotation(grid: Grid, column: pl.Series, name: str, mark: str) -> np.ndarray:
    is_number = name == "sample_weight"
    values = _cast_column(grid, column, "number", mark) if is_number else _strip_texts(column)
    if len(empty := (values.is_null() if is_number else values == "").arg_true()):
        subject = "the true label" if name == "labels" else f"the {name.replace('_', ' ')}"
        raise ReadError(f"{grid.where(empty[0])}, {quote_name(column.name)}: {subject} is empty.")
    return np.array(values.to_list())
