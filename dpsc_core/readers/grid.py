"""A table's cells, whatever their file, and finding its header among titles and data."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

from dpsc_core.preprocessing.numbers import is_number, is_word, parse_any_number
from dpsc_core.readers.dataset import ReadError

SAMPLE_ROWS = 100
SAMPLE_COLUMNS = 60
HEADER_HINT = "--header-line N gives the line of the column names, or 0 if there is none"


class Record(NamedTuple):
    """A row's ``line`` in the file, from 1, and its ``number`` as a spreadsheet would show it."""

    line: int
    number: int
    cells: list[str]


class Head(NamedTuple):
    """The ``header`` if any, the number of the first row below it, and the rows' ``width``."""

    header: Record | None
    start: int
    width: int
    n_titles: int


class Grid(NamedTuple):
    """The ``cells`` of the rows that hold any, as text or already typed.

    ``places`` count those rows from 0 as the file has them, empty rows included. ``lines`` are
    their lines, in a file that has lines.
    """

    cells: pl.DataFrame
    names: list[str] | None
    places: np.ndarray
    lines: np.ndarray | None = None
    head: Head | None = None
    separator: str = ""
    notes: tuple[str, ...] = ()
    sheet: str = ""

    def where(self, row: int) -> str:
        return f"row {row} (from 0)" if self.lines is None else f"line {self.lines[row]}"


def find_modal_width(sample: list[Record]) -> int:
    """The commonest number of cells; later rows win ties, as titles come first."""
    return Counter(len(record.cells) for record in sample[::-1]).most_common(1)[0][0]


def find_head(sample: list[Record], header_line: int | None, separator: str = "") -> Head:
    """Find the header among the first rows that hold anything, or take it from ``header_line``."""
    below = [record for record in sample if record.line >= (header_line or 0)]
    if not below:
        raise ReadError("there are no rows of data.")
    width = find_modal_width(below)
    if header_line is None:
        header, start = _find_header(below, width, separator)
    else:
        header, start = (below[0], below[0].number + 1) if header_line else (None, below[0].number)
    return Head(header, start, width, sum(r.number < start and r != header for r in sample))


def _find_header(sample: list[Record], width: int, separator: str) -> tuple[Record | None, int]:
    full = [record.cells for record in sample if len(record.cells) == width]
    body = full[len(full) // 2 :][-20:]
    used = [j for j in range(width) if any(row[j].strip() for row in body)]
    numeric = [j for j in used[:SAMPLE_COLUMNS] if _are_mostly_numbers([row[j] for row in body])]

    def is_title(record: Record) -> bool:
        short = len(record.cells) < width - (not record.cells[0].startswith("#"))
        return short or 2 * sum(bool(cell.strip()) for cell in record.cells) <= len(used)

    index = next((i for i, record in enumerate(sample) if not is_title(record)), 0)
    first = sample[index]
    below = [row for row in full if row is not first.cells]
    if len(first.cells) != width or _holds_names(first, numeric, below):
        return first, first.number + 1
    if index and width == 2:  # the line above may be a header, and then it is no title
        above = sample[index - 1]
        name = above.cells[-1]
        if above.cells == ["", name] and (name == "0" or is_word(name)):
            return above, first.number
        if len(above.cells) == 1 and separator == "," and "." not in "".join(first.cells):
            raise ReadError(
                f"line {first.line} may be two columns or one number with a decimal comma; "
                "name both columns in the header, or write the numbers with points."
            )
    # With no header, a sparse row of numbers is data rather than a title.
    data = (r for r in sample[:index] if len(r.cells) == width and any(map(is_number, r.cells)))
    return None, next(data, first).number


def _are_mostly_numbers(cells: list[str]) -> bool:
    return sum(map(is_number, cells)) > sum(map(is_word, cells))


def _holds_names(first: Record, numeric: list[int], below: list[list[str]]) -> bool:
    """Whether the first row names the columns; years and wavelengths make names of numbers."""
    if not numeric:  # a category comes again in its column, and a name does not
        again = [any(row[j] == cell for row in below) for j, cell in enumerate(first.cells)]
        return 2 * sum(again) <= len(again) or again == [True]
    numeric = [j for j in numeric if first.cells[j].strip()]
    n_words = sum(is_word(first.cells[j]) for j in numeric)
    if 2 * n_words >= max(len(numeric), 1):
        return True
    columns = [j for j in numeric if is_number(first.cells[j])]
    texts = [first.cells[j].strip() for j in columns]
    if len(texts) < 2 - n_words or not below:
        return bool(n_words)
    data = np.array([[parse_any_number(row[j]) for j in columns] for row in below[-20:]], float)
    if texts == list(map(str, range(len(texts)))) and (
        not first.cells[0].strip() or (data % 1 > 0).any()
    ):
        return True  # the names that pandas gives
    signs = _count_header_evidence(texts, data, bool(n_words))
    if signs == 1:
        odd = next((first.cells[j] for j in numeric if is_word(first.cells[j])), texts[0])
        raise ReadError(
            f"line {first.line}, with {odd[:40]!r}, could be column names or data; {HEADER_HINT}."
        )
    return signs > 1


def _count_header_evidence(texts: list[str], data: np.ndarray, beside_words: bool) -> int:
    """Count the ways in which a row of numbers is like a scale, and unlike the ``data``."""
    values = np.array([parse_any_number(text) for text in texts], float)
    steps, data_steps = np.diff(values), np.diff(data)
    whole = len({*texts}) == len(texts) > 2 and all(map(str.isdecimal, texts))
    signs = beside_words + int(whole and np.mean(data % 1 > 0) > 0.8)
    if not ((steps > 0).all() or (steps < 0).all()):
        return signs
    low, high = np.fmin.reduce(data), np.fmax.reduce(data)
    apart = len(data) > 4 and (np.abs(2 * values - low - high) > 5 * (high - low)).all()
    even = (
        len(steps) > 1
        and _are_evenly_spaced(steps)
        and not any(map(_are_evenly_spaced, data_steps))
    )
    alone = not (data_steps * steps > 0).all(axis=1).any()  # in its order, by a chance of 2 / d!
    return signs + beside_words + int(apart) + even + alone * ((len(texts) > 4) + (len(texts) > 8))


def _are_evenly_spaced(steps: np.ndarray) -> bool:
    return bool(steps[0] and np.allclose(steps, steps[0], rtol=0.002 * len(steps)))
