"""The CSV files of a run, in which ids and names stay text when a spreadsheet opens them."""

import codecs
import csv
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched, chain
from pathlib import Path
from typing import Any

import numpy as np

from dpsc_app.report.table import Table
from dpsc_core.readers.dataset import Skipped
from dpsc_core.readers.label_files import escape_formula, unescape_formula

# Wider than the csv module's rule: many spreadsheets split at semicolons and tabs too.
NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]')
MAX_SPREADSHEET_CELL = 32_000  # characters; Excel breaks the row of a cell past 32,767
DETAILS = ("id", "outlier_score", "duplicate_of", "similarity")

type Block = Mapping[str, Any]


def write_labels(
    path: Path,
    ids: Sequence[str],
    labels: np.ndarray,
    confidence: np.ndarray,
    skipped: Sequence[Skipped] = (),
    names: Mapping[int, str] | None = None,
) -> None:
    """Write ``id,cluster,confidence`` for each row, in order, and ``name`` if there are ``names``.

    A skipped file has only its id, and a label of -1 is an empty cell.
    """
    gaps = {item.position: f"{_as_cell(item.id)},,{',' if names else ''}\n" for item in skipped}
    clustered = _format_labels(ids, labels, confidence, names)
    lines = (gaps.get(index) or next(clustered) for index in range(len(ids) + len(gaps)))
    _write(path, chain([_format_header(names)], lines))


def write_labels_stream(path: Path, blocks: Iterable[Block], names: Mapping[int, str]) -> None:
    """Like :func:`write_labels`, for blocks of results. An empty text's confidence is NaN."""
    lines = (_format_labels(b["id"], b["cluster"], b["confidence"], names) for b in blocks)
    _write(path, chain([_format_header(names)], chain.from_iterable(lines)))


def write_details(
    path: Path,
    ids: Sequence[str],
    outlier_scores: np.ndarray,
    duplicate_of: np.ndarray,
    similarities: np.ndarray,
    original_ids: Sequence[str] = (),
) -> None:
    """Write ``id,outlier_score,duplicate_of,similarity`` for each row that was clustered.

    ``duplicate_of`` indexes ``original_ids``, which are by default the ``ids``.
    """
    columns = ids, outlier_scores, duplicate_of, similarities
    write_details_stream(path, [dict(zip(DETAILS, columns, strict=True))], original_ids or ids)


def write_details_stream(path: Path, blocks: Iterable[Block], original_ids: Sequence[str]) -> None:
    """Like :func:`write_details`, for blocks of results. A row whose score is NaN is omitted."""
    lines = (
        f"{_as_cell(name)},{score:.2f},{_as_cell(original_ids[first]) if first >= 0 else ''},"
        f"{f'{similarity:.4f}' if similarity > 0 else ''}\n"
        for block in blocks
        for name, score, first, similarity in zip(
            block["id"], *(block[column].tolist() for column in DETAILS[1:]), strict=True
        )
        if score == score
    )
    _write(path, chain([",".join(DETAILS) + "\n"], lines))


def write_typical(
    path: Path,
    ids: Sequence[str],
    labels: np.ndarray,
    names: Mapping[int, str],
    table: Table,
    texts: Mapping[str, Sequence[str]],
) -> None:
    """Write some rows with an empty ``label`` for someone to fill, and their cells.

    ``texts`` are columns by name, which precede those of ``table``.
    """
    header = ["id", "cluster", "label", "name", *texts, *(c.name for c in table.columns)]
    lines: list[list[Any]] = [header]
    rows = zip(ids, labels.tolist(), table.dense(range(len(table.columns))), strict=True)
    for index, (row, label, cells) in enumerate(rows):
        quoted = [column[index][:MAX_SPREADSHEET_CELL] for column in texts.values()]
        own = [column.own_value(cell) for column, cell in zip(table.columns, cells, strict=True)]
        lines.append([row, label, "", names.get(label, ""), *quoted, *own])
    _write(path, (",".join(map(_as_cell, line)) + "\n" for line in lines))


def read_ids(path: Path, labels: np.ndarray) -> tuple[list[str], list[Skipped]]:
    """Return the ids in a file that :func:`write_labels` wrote for these ``labels``."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [[*map(unescape_formula, row), "", ""] for row in csv.reader(file)][1:]
    if [row[1] for row in rows if row[1]] != list(map(str, labels.tolist())):
        raise ValueError(f"{path} was sorted or edited, so its ids cannot be matched to the model.")
    skipped = [Skipped(at, row[0], "it was not read") for at, row in enumerate(rows) if not row[1]]
    return [row[0] for row in rows if row[1]], skipped


def _format_header(names: Mapping[int, str] | None) -> str:
    return f"id,cluster,confidence{',name' if names else ''}\n"


def _format_labels(
    ids: Iterable[str], labels: np.ndarray, confidence: np.ndarray, names: Mapping[int, str] | None
) -> Iterator[str]:
    unnamed = ",\n" if names else "\n"
    endings = {number: f",{_as_cell(name)}\n" for number, name in (names or {}).items()}
    for row, label, value in zip(ids, labels.tolist(), confidence.tolist(), strict=True):
        cells = f"{'' if label < 0 else label},{f'{value:.4f}' if value == value else ''}"
        yield f"{_as_cell(row)},{cells}{endings.get(label, unnamed)}"


def _write(path: Path, lines: Iterable[str]) -> None:
    """Excel decodes a CSV file as UTF-8 only after a byte-order mark, which ASCII does not need."""
    is_ascii = True
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        for text in map("".join, batched(lines, 10_000, strict=False)):
            is_ascii &= text.isascii()
            file.write(text)
    if not is_ascii:
        unmarked = path.replace(path.with_name(f".{path.name}"))
        with unmarked.open("rb") as source, path.open("wb") as output:
            output.write(codecs.BOM_UTF8)
            shutil.copyfileobj(source, output)
        unmarked.unlink()


def _as_cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = escape_formula(value)
    return '"' + text.replace('"', '""') + '"' if NEEDS_QUOTES.search(text) else text
