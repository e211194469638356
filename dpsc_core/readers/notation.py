"""What the marks in a table's numbers mean: points, commas and lone dashes."""

from itertools import chain

import polars as pl

from dpsc_core.preprocessing.numbers import (
    DASH,
    VOTES,
    infer_decimal_mark,
    is_ambiguous,
    parse_number,
)
from dpsc_core.readers.columns import quote_name
from dpsc_core.readers.dataset import ReadError
from dpsc_core.readers.grid import Grid
from dpsc_core.runtime.formatting import format_list

type Spelled = dict[int, pl.Series]  # the columns in use whose numbers are still text


def detect_decimal_mark(grid: Grid, columns: Spelled, usual: str | None) -> str:
    """Return the mark that the cells show, or else the ``usual`` one, if it matters."""
    marked = {j: column.filter(column.str.contains("[.,]")) for j, column in columns.items()}
    suspect = "[.,]" if grid.separator == ";" else ","
    if not any(cells.str.contains(suspect).any() for cells in marked.values()):
        return "."
    each = VOTES // len(marked) + 20
    spellings = [cells.unique(maintain_order=True) for cells in marked.values()]
    telling = (
        cells.filter(~cells.str.contains(r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$")) for cells in spellings
    )
    if mark := infer_decimal_mark(chain.from_iterable(cells.head(each) for cells in telling)):
        return mark
    for column, cells in zip(columns.values(), spellings, strict=True):
        for cell in cells.filter(cells.str.contains(suspect)).head(each):
            if is_ambiguous(cell) and not usual:
                raise ReadError(
                    f"{_format_location(grid, column, column == cell)}: {cell.strip()!r} may have "
                    "decimals or thousands; name the decimal mark with --decimal . or --decimal ,"
                )
    return usual or "."


def resolve_dashes(
    grid: Grid, columns: Spelled, mark: str, meaning: str | None
) -> tuple[Spelled, str | None, list[str]]:
    """Return the ``columns`` with lone dashes as what they mean, that meaning, and a note."""
    dashes = {j: column.str.strip_chars().str.contains(DASH) for j, column in columns.items()}
    dashed = [j for j in columns if dashes[j].any() and dashes[j].sum() < columns[j].count()]
    dashed = [j for j in columns if dashes[j].any()] if meaning else dashed
    if not dashed:
        return columns, meaning, []
    if meaning is None:
        accounts = any(column.str.contains(r"[$€£¥(]").any() for column in columns.values())
        for j in dashed:
            if not accounts and not _lacks_only_zero(columns[j], mark):
                raise ReadError(
                    f"{_format_location(grid, columns[j], dashes[j])}: a dash may stand for zero "
                    "or for no value; say which with --dash zero or --dash gap."
                )
    if meaning == "gap":
        return columns, meaning, []
    zeros = {j: columns[j].set(dashes[j].fill_null(False), "0") for j in dashed}
    note = f"a dash is read as zero in {format_list([columns[j].name for j in dashed])}"
    return columns | zeros, "zero", [note]


def _lacks_only_zero(column: pl.Series, mark: str) -> bool:
    """Whether these are amounts that come near zero, which is never written out."""
    parsed = (
        parse_number(cell, mark)
        for cell in column.drop_nulls().unique(maintain_order=True).head(VOTES)
    )
    values = [value for value in parsed if value is not None and value == value]
    return bool(values) and 0 not in values and min(values) <= max(values) / 10


def _format_location(grid: Grid, column: pl.Series, found: pl.Series) -> str:
    return f"{grid.where(found.arg_true()[0])}, {quote_name(column.name)}"
