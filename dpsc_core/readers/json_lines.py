"""JSON Lines: an object, or a string, on each line."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from dpsc_core.readers import limits
from dpsc_core.readers.dataset import ReadError
from dpsc_core.readers.delimited import open_text
from dpsc_core.readers.grid import Grid


def read_json_grid(path: Path, encoding: str) -> Grid:
    """Read a row a line. A nested object's keys become the columns ``outer.inner``."""
    numbers, rows = [], []
    for number, line in enumerate(open_text(path, encoding), 1):
        if line.strip():
            numbers.append(number)
            rows.append(dict(_flatten_object(_parse_line(line, number))))
    names = list(dict.fromkeys(name for row in rows for name in row))
    if not names:
        raise ReadError("there are no rows of data.")
    limits.require_memory((len(rows), len(names)), 8)
    cells = {f"{j}": _build_column([row.get(name) for row in rows]) for j, name in enumerate(names)}
    return Grid(pl.DataFrame(cells), names, np.array(numbers) - 1, np.array(numbers))


def append_fields(lines: list[str], rows: dict[int, dict[str, Any]]) -> str:
    """Return the text of ``lines``, with the fields of ``rows`` added by line number."""
    for number, fields in rows.items():
        line = lines[number - 1]
        content = line.strip()
        if not content.startswith("{"):
            content = f'{{"text": {content}}}'
        head = content[:-1].rstrip()
        added = json.dumps(fields, ensure_ascii=False)[1:]
        ending = line[len(line.rstrip("\r\n")) :]
        lines[number - 1] = f"{head}{'' if head == '{' else ', '}{added}{ending}"
    return "".join(lines)


def _parse_line(line: str, number: int) -> dict[str, Any]:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise ReadError(f"line {number} is not one JSON value ({error}).") from None
    if not isinstance(value, dict | str):
        raise ReadError(f"line {number} holds a {type(value).__name__}; expected a JSON object.")
    return {"text": value} if isinstance(value, str) else value


def _flatten_object(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flatten_object(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _build_column(values: list[Any]) -> pl.Series:
    """Return text, which is then typed as a CSV file's is; lists of numbers are vectors there."""
    texts = (value if isinstance(value, str | None) else json.dumps(value) for value in values)
    # A lone surrogate, as from a truncated emoji, is valid JSON and not valid UTF-8.
    return pl.Series([t and t.encode(errors="replace").decode() for t in texts], dtype=pl.String)
