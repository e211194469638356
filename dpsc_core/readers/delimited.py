"""From delimited text to a grid of cells.

polars splits a regular file. It has no notion of lines, and takes a short row or a stray quote
without a word, so a file that shows any irregularity is split by the ``csv`` module.
"""

import codecs
import csv
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import batched, dropwhile, islice, takewhile
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import polars as pl

from dpsc_core.preprocessing.numbers import MISSING, is_number
from dpsc_core.preprocessing.screening import infer_role
from dpsc_core.readers import limits
from dpsc_core.readers.columns import Columns
from dpsc_core.readers.dataset import Options, ReadError, Recipe
from dpsc_core.readers.grid import (
    SAMPLE_COLUMNS,
    SAMPLE_ROWS,
    Grid,
    Head,
    Record,
    find_head,
    find_modal_width,
)
from dpsc_core.readers.streams import is_gzipped, open_bytes
from dpsc_core.runtime.formatting import format_count

SEPARATORS = "\t;|,"  # the comma loses ties, since it may be a decimal mark
PLAIN_NUMBER = re.compile(r"[+-]?(0|[1-9]\d{0,14})?(\.\d*)?([eE][+-]?\d+)?", re.ASCII)
UNCLOSED_VECTOR = re.compile(r"[\[({]\s*[-+]?\d[\d.eE+-]*$")
CHUNK_BYTES, BATCH_CELLS = 2**22, 2**20


def read_delimited(path: Path, options: Options, recipe: Recipe | None = None) -> Grid:
    """Split a CSV or TSV file into cells, passing over titles and empty rows."""
    with stream_text(path, options.encoding) as text:
        for line in islice(text, SAMPLE_ROWS):  # before any line is parsed
            width = 1 + (max(map(line.count, SEPARATORS)) or len(line.split()) - 1)
            limits.require_column_count(width, limits.MAX_TABLE_COLUMNS)
        separator = _find_separator(text, options.header_line or 0)
        sample = _sample(text, separator, options.header_line or 0)
        head = find_head(sample, options.header_line, separator)
        body = [record for record in sample if record.number >= head.start]
        if not body:
            raise ReadError("there are no rows of data below the header.")
        names = head.header and _resolve_names(head.header, body, head.width)
        split = None
        if separator != " " and codecs.lookup(options.encoding).name.startswith("utf-8"):
            as_text = _find_text_columns(Columns(names, head.width), options, recipe)
            split = _split_regular(path, separator, body, head.width, as_text)
        cells, lines, numbers = split or _split_any(text, separator, head)
    return Grid(cells, names, numbers - head.start, lines, head, separator)


def open_text(path: Path, encoding: str) -> TextIO:
    """Return the whole text of a file."""
    with stream_text(path, encoding) as text:
        return io.StringIO(text.read(), newline="")


def iterate_records(text: TextIO, separator: str, strict: bool = True) -> Iterator[Record]:
    """Yield every row, empty ones too."""
    text.seek(0)
    lines = map(str.strip, text) if separator == " " else text
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for number, cells in enumerate(reader, 1):
            if strict and reader.line_num > line and _has_rows_in_quotes(cells, separator):
                raise csv.Error(f"it would join the rows down to line {reader.line_num}")
            yield Record(line, number, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise ReadError(
            f"line {line} has a stray or unclosed quote ({error}). Remove it, or write the "
            "cell as a spreadsheet does, in quotes and with its own quotes doubled."
        ) from None


def _iterate_nonempty_records(
    text: TextIO, separator: str, strict: bool = True
) -> Iterator[Record]:
    return (
        row for row in iterate_records(text, separator, strict) if any(map(str.strip, row.cells))
    )


def _has_rows_in_quotes(cells: list[str], separator: str) -> bool:
    """Whether a cell of several lines lies between two ditto or inch marks, and holds rows."""
    edges = (separator, "\r", "\n")
    for cell in cells:
        ends = cell.strip(" ")[:1], cell.strip(" ")[-1:]
        lone_marks = all(end in edges for end in ends) and (separator in ends or not cell.strip())
        if lone_marks and ("\n" in cell or "\r" in cell):
            return True
    rows = [line.split(separator) for line in separator.join(cells).splitlines() if line]
    numbers = sum(map(is_number, cells))
    return (
        numbers > 0
        and all(len(row) == len(cells) and sum(map(is_number, row)) >= numbers for row in rows)
        and len(rows) > 1
    )


@contextmanager
def stream_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """Open a text file, which may be gzipped, with its line endings as they are."""
    with _report_decoding_errors(path, encoding), open_bytes(path) as file:
        yield io.TextIOWrapper(file, encoding, newline="")  # type: ignore[type-var]


def _iterate_chunks(path: Path) -> Iterator[bytes]:
    with open_bytes(path) as file:
        yield from iter(partial(file.read, CHUNK_BYTES), b"")


@contextmanager
def _report_decoding_errors(path: Path, encoding: str) -> Iterator[None]:
    """Refuse a file past the limit, and name the cause if it is no text."""
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise ReadError(f"--encoding {encoding} is not a known encoding.") from None
    try:
        size = 0
        for part in map(len, _iterate_chunks(path)) if is_gzipped(path) else [path.stat().st_size]:
            limits.require_small_text(size := size + part)
        yield
    except UnicodeError:
        with io.TextIOWrapper(open_bytes(path), encoding, "replace") as text:  # type: ignore[type-var]
            line = next((n for n, line in enumerate(text, 1) if "\ufffd" in line), 1)
        raise ReadError(
            f"line {line} is not {encoding.upper().removesuffix('-SIG')} text. Save the file as "
            "UTF-8, or name its encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from None
    except (EOFError, zlib.error) as error:
        raise ReadError(f"the file is truncated or damaged ({error}).") from None


def _sample(text: TextIO, separator: str, start: int) -> list[Record]:
    """Return the rows above line ``start``, and the first ones from there."""
    above = list(
        takewhile(
            lambda row: row.line < start, _iterate_nonempty_records(text, separator, strict=False)
        )
    )
    return list(
        islice(_iterate_nonempty_records(text, separator, strict=False), len(above) + SAMPLE_ROWS)
    )


def _find_separator(text: TextIO, start: int) -> str:
    """The separator that sets free the most numbers, or else gives the most rows of one width."""

    def merit(separator: str) -> tuple[int, int]:
        try:
            sample = [row for row in _sample(text, separator, start) if row.line >= start]
        except ReadError:  # a wide row, left whole, passes the csv module's limit for a cell
            return 0, 0
        if not sample or (width := find_modal_width(sample)) == 1:
            return 0, 0
        even = [row.cells for row in sample if len(row.cells) == width]
        tail = even[-20:]
        if all(any(map(UNCLOSED_VECTOR.search, row[:SAMPLE_COLUMNS])) for row in tail):
            return 0, 0  # it separates the entries of a vector, as in [0.1, 0.2]
        if separator == " " and len(even) < 0.8 * (len(sample) - 1):  # prose has spaces too
            return 0, 0
        return sum(is_number(cell) for row in tail for cell in row[:SAMPLE_COLUMNS]), len(even)

    merits = {separator: merit(separator) for separator in SEPARATORS}
    if any(rows for _, rows in merits.values()):
        return max(merits, key=merits.__getitem__)
    return " " if merit(" ")[0] else ","


def _find_text_columns(
    columns: Columns, options: Options, recipe: Recipe | None
) -> set[int | None]:
    """Ids, labels and categories keep their spelling, though it be that of a number."""
    named = [options.id_column, options.labels, options.text, options.batch]
    if recipe:
        kinds = zip(recipe.columns, recipe.types, strict=False)
        named += [
            recipe.id_column,
            recipe.batch,
            *(name for name, kind in kinds if kind != "number"),
        ]
    by_name = {j for j, name in enumerate(columns.names) if infer_role(name)}
    return by_name | {columns.meant(name) for name in named if name}


def _split_regular(
    path: Path, separator: str, body: list[Record], width: int, as_text: set[int | None]
) -> tuple[pl.DataFrame, np.ndarray, np.ndarray] | None:
    """Return the cells, lines and row numbers, or None if the file is not a row a line."""
    if any(len(row.cells) != width for row in body):
        return None
    plain, gap = _infer_plain_types(body, separator, as_text)
    read = partial(
        pl.read_csv,
        path.absolute(),
        has_header=False,
        separator=separator,
        skip_lines=body[0].line - 1,
        glob=False,
    )
    texts = {f"{j}": pl.String() for j in range(width)}
    for typed in (plain, {}) if plain else ({},):  # a later cell may be no plain number
        with suppress(pl.exceptions.PolarsError):
            cells = read(schema=texts | typed, null_values=dict.fromkeys(typed, gap) or None)
            break
    else:
        return None
    words, values = pl.col(pl.String), pl.exclude(pl.String)
    if len(typed) < width and any(cells.select(words.str.contains('[\r\n"]').any()).row(0)):
        return None
    filled = np.arange(len(cells))
    if all(cells.select(values.null_count() > 0).row(0) if typed else [True]):
        blank = pl.all_horizontal(values.is_null(), words.str.strip_chars().fill_null("") == "")
        filled = np.flatnonzero(~cells.select(blank).to_series().to_numpy())
    if cells[f"{width - 1}"].has_nulls() and _has_short_rows(path, separator, body[0].line, cells):
        return None
    if len(cells) < body[-1].number - body[0].number + 1:
        return None
    cells = cells if len(filled) == len(cells) else cells[filled]
    return cells, filled + body[0].line, filled + body[0].number


def _infer_plain_types(
    body: list[Record], separator: str, as_text: set[int | None]
) -> tuple[dict[str, pl.DataType], str]:
    """Return the columns that polars may type itself, and their usual word for a gap."""
    sampled = list(map(set, zip(*(row.cells for row in body), strict=True)))
    gaps = Counter(cell for cells in sampled for cell in cells if cell and cell.lower() in MISSING)
    gap = max(gaps, key=gaps.__getitem__, default="NA")
    # Where a comma may be the decimal mark, a point may part thousands.
    commas = separator == ";" or any("," in c and is_number(c) for cells in sampled for c in cells)
    types: dict[str, pl.DataType] = {}
    for j, cells in enumerate(cells - {gap, ""} for cells in sampled):
        if j in as_text or not cells:
            continue
        if {cell.lower() for cell in cells} <= {"true", "false"}:
            types[f"{j}"] = pl.Boolean()
        elif any(map(is_number, cells)) and all(
            PLAIN_NUMBER.fullmatch(cell) and not (commas and "." in cell) for cell in cells
        ):
            types[f"{j}"] = pl.Float64()
    return types, gap


def _has_short_rows(path: Path, separator: str, first_line: int, cells: pl.DataFrame) -> bool:
    """If the file has just the separators that full rows need, no line need be looked at."""
    width, code = cells.width, ord(separator)
    found: Any = sum(
        np.count_nonzero(np.frombuffer(part, np.uint8) == code) for part in _iterate_chunks(path)
    )
    with open_bytes(path) as file:
        found -= sum(line.count(code) for line in islice(file, first_line - 1))
    texts = (column for column in cells if column.dtype == pl.String)
    found -= sum(column.str.count_matches(separator, literal=True).sum() for column in texts)
    if found == len(cells) * (width - 1):
        return False
    line = pl.col("line").str.replace_all('"[^"]*"', "x")
    short = (line.str.count_matches(separator, literal=True) < width - 1) & (line != "")
    lines = pl.scan_lines(path.absolute(), name="line", glob=False).slice(first_line - 1)
    return bool(lines.select(short.any()).collect().item())


def _split_any(
    text: TextIO, separator: str, head: Head
) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
    schema, parts, places = {f"{j}": pl.String() for j in range(head.width)}, [], []
    rows = dropwhile(
        lambda row: row.number < head.start, _iterate_nonempty_records(text, separator)
    )
    for batch in batched(rows, BATCH_CELLS // head.width + 1, strict=False):
        parts.append(pl.DataFrame([_fit_width(r, head.width) for r in batch], schema, orient="row"))
        places.append(np.array([row[:2] for row in batch]))
    lines, numbers = np.concatenate(places).T
    return pl.concat(parts), lines, numbers


def _fit_width(record: Record, width: int) -> list[str]:
    if len(record.cells) < width or any(map(str.strip, record.cells[width:])):
        raise ReadError(
            f"line {record.line} has {format_count(len(record.cells), 'cell')} where most lines "
            f"have {width}; it starts {record.cells[0][:30]!r}. Fix or delete that line."
        )
    return record.cells[:width]


def _resolve_names(header: Record, body: list[Record], width: int) -> list[str]:
    names = [cell.strip() for cell in header.cells]
    if names[0] == "#" and len(names) > width:  # as numpy.savetxt writes a header
        del names[0]
    names[0] = names[0].removeprefix("# ")
    if len(names) == width - 1:
        # Either the rows end in a separator, or they start with a name, as R writes them.
        names.insert(0 if any(row.cells[-1].strip() for row in body) else len(names), "")
    return _fit_width(header._replace(cells=names), width)
