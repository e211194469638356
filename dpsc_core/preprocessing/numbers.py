"""Numbers as people and spreadsheets write them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import islice

import numpy as np

MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "."}
MARKS = {".": ",", ",": "."}  # a decimal mark, and the thousands mark that goes with it
VOTES = 2000
DASH = r"^[$€£¥]?\s*[-–—−]+\s*[$€£¥]?$"  # zero in accounts, and elsewhere missing
_FORMATTED = re.compile(r"([(+-]?)[$€£¥]? ?(-?)(.*?) ?[$€£¥]?(%?)([)-]?)", re.DOTALL)
_DIGITS = {
    mark: re.compile(
        rf"(?=[{mark}]?\d)([1-9]\d{{0,2}}([{group} '’]\d{{3}})+|\d*)([{mark}]\d*)?([eE][+-]?\d+)?"
    )
    for mark, group in MARKS.items()
}
_UNGROUP = {mark: str.maketrans(mark, ".", f"{group} '’") for mark, group in MARKS.items()}


def parse_number(cell: str, mark: str) -> float | None:
    """Return the value of ``cell``, NaN if it is empty or marked missing, and None if it is text.

    >>> parse_number("1.234,5 €", ","), parse_number("(12%)", "."), parse_number("1,5", ".")
    (1234.5, -0.12, None)
    """
    cell = unicodedata.normalize("NFKC", cell).strip().replace("−", "-")
    if cell.lower() in MISSING or re.match(DASH, cell):
        return np.nan
    if cell.lower().lstrip("+-") in ("inf", "infinity"):
        return float(cell.lstrip("+-"))
    before, inner, digits, percent, after = _FORMATTED.fullmatch(cell).groups()  # type: ignore[union-attr]
    sign = before + inner + after
    if sign not in ("", "+", "-", "()") or not _DIGITS[mark].fullmatch(digits):
        return None
    value = float(digits.translate(_UNGROUP[mark])) / (100 if percent else 1)
    return value if sign in ("", "+") else -value


def parse_any_number(cell: str) -> float | None:
    """Like :func:`parse_number`, under whichever decimal mark fits."""
    value = parse_number(cell, ".")
    return parse_number(cell, ",") if value is None else value


def is_number(cell: str) -> bool:
    value = parse_any_number(cell)
    return value is not None and value == value


def is_word(cell: str) -> bool:
    return parse_any_number(cell) is None


def is_ambiguous(cell: str) -> bool:
    """Whether ``cell``, like 1,234, has a different value under each decimal mark."""
    point, comma = parse_number(cell, "."), parse_number(cell, ",")
    return point is not None and comma is not None and abs(point - comma) > 0


def infer_decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark of most of the ``cells`` that allow only one."""
    fits = ([mark for mark in MARKS if parse_number(cell, mark) is not None] for cell in cells)
    votes = Counter(islice((marks[0] for marks in fits if len(marks) == 1), VOTES))
    return max(votes, key=votes.__getitem__, default=None)
