"""A workbook's sheet as a grid of cells."""

from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from dpsc_core.readers.dataset import Options, ReadError
from dpsc_core.readers.grid import SAMPLE_ROWS, Grid, Record, find_head
from dpsc_core.readers.streams import report_corruption
from dpsc_core.readers.workbooks import XML_SUFFIXES, CellRange, scan_sheets
from dpsc_core.runtime.formatting import format_list


def read_sheet(path: Path, options: Options) -> Grid:
    """Read the largest sheet of a workbook, or the one that ``options.array`` names."""
    with report_corruption(fastexcel.FastExcelError):
        merged = scan_sheets(path) if path.suffix.lower() in XML_SUFFIXES else {}
        book = fastexcel.read_excel(path)
        name, others = _choose_sheet(book, options.array)
        sheets = [
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)
            for dtype in ("string", "float")
        ]
        texts, floats = (sheet.to_polars() for sheet in sheets)
    if not texts.width:
        raise ReadError("there are no rows of data.")
    filled = pl.any_horizontal(pl.all().str.strip_chars().fill_null("") != "")
    lines = 1 + np.flatnonzero(texts.select(filled).to_series())
    first_column = sheets[0].selected_columns[0].absolute_index + 1
    texts, floats = (_fill_merged(f, merged.get(name, []), first_column) for f in (texts, floats))
    first = lines[: SAMPLE_ROWS + (options.header_line or 0)].tolist()
    sample = [Record(n, n, [cell or "" for cell in texts.row(n - 1)]) for n in first]
    head = find_head(sample, options.header_line)
    lines = lines[lines >= head.start]
    if not len(lines):
        raise ReadError("there are no rows of data below the header.")
    pairs = zip(texts[lines - 1], floats[lines - 1], strict=True)
    cells = pl.DataFrame({f"{j}": _restore_precision(*pair) for j, pair in enumerate(pairs)})
    notes = (f"sheet used: {name}; left out: {format_list(others)}",) if others else ()
    names = head.header and [cell.strip() for cell in head.header.cells]
    return Grid(cells, names, lines - head.start, lines, head, notes=notes, sheet=name)


def _choose_sheet(book: fastexcel.ExcelReader, requested: str | None) -> tuple[str, list[str]]:
    """Return the name of the sheet to read, and those of the others that hold anything."""
    if requested is not None and requested not in book.sheet_names:
        raise ReadError(f"there is no sheet {requested!r} in {format_list(book.sheet_names)}.")
    sheets = [
        book.load_sheet(name, header_row=None, n_rows=1, dtypes="string")
        for name in book.sheet_names
    ]
    filled = [sheet for sheet in sheets if sheet.width]
    largest = max(
        filled or sheets, key=lambda s: (s.visible == "visible", s.width * s.total_height)
    )
    chosen = requested or largest.name
    return chosen, [sheet.name for sheet in filled if sheet.name != chosen]


def _fill_merged(cells: pl.DataFrame, merged: list[CellRange], first_column: int) -> pl.DataFrame:
    """Repeat the value of each ``merged`` range down its first column."""
    source_rows = {area.left: np.arange(len(cells)) for area in merged}
    for area in merged:
        source_rows[area.left][area.top : area.bottom] = area.top - 1
    numbered = enumerate(cells, first_column)
    return pl.DataFrame([c.gather(source_rows[n]) if n in source_rows else c for n, c in numbered])


def _restore_precision(texts: pl.Series, floats: pl.Series) -> pl.Series:
    """The library rounds a number that it gives as text. Codes and truth values stay text."""
    numbers = floats.is_not_null() & ~texts.str.contains(r"^(0\d|[a-zA-Z]|\d{16})")
    if numbers.sum() == texts.count():
        return floats
    return floats.cast(pl.String).zip_with(numbers & (floats != floats.floor()), texts)
