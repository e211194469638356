"""Texts outside tables: a file with a text a line, and a directory of documents."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import polars as pl

from dpsc_core.preprocessing.free_text import MIN_CONTENT_WORDS, compute_mean_words
from dpsc_core.preprocessing.numbers import is_number
from dpsc_core.readers.dataset import Dataset, Options, ReadError, Recipe, create_row_ids
from dpsc_core.readers.delimited import SEPARATORS, iterate_records, open_text, stream_text
from dpsc_core.readers.formats import DOCUMENT_SUFFIXES, get_suffix
from dpsc_core.readers.grid import SAMPLE_ROWS, find_modal_width
from dpsc_core.readers.images import list_files
from dpsc_core.readers.limits import require_small_text
from dpsc_core.runtime.formatting import format_count
from dpsc_core.text.lists import as_texts

DEFAULT_NAME = "text"
MIN_REGULAR_FRACTION = 0.8  # of a table's lines that have its usual number of cells
MAX_NUMBER_FRACTION = 0.3  # of the words of prose


def build_text_dataset(texts: Sequence[str], ids: Sequence[str], **fields: Any) -> Dataset:
    """Return a data set of nothing but ``texts``."""
    rows = as_texts(texts) if texts else np.empty(0, object)
    return Dataset(rows, ids, Recipe((), text=DEFAULT_NAME), texts=rows, **fields)


def holds_lines(path: Path, options: Options, recipe: Recipe | None) -> bool:
    """Whether a ``.txt`` file holds a text a line, and not a table."""
    if get_suffix(path) not in (".txt", "") or options.header_line is not None:
        return False
    with stream_text(path, options.encoding) as file:
        lines = list(islice(filter(str.strip, file), SAMPLE_ROWS))
        for separator in SEPARATORS:
            if _is_delimited(file, separator):
                return False
    words = " ".join(lines).split()
    if sum(map(is_number, words)) > MAX_NUMBER_FRACTION * len(words):
        return False
    if recipe:
        return recipe.is_text
    return compute_mean_words(pl.Series(lines, dtype=pl.String)) >= MIN_CONTENT_WORDS


def _is_delimited(file: TextIO, separator: str) -> bool:
    """Prose has commas too, but unevenly, and its first line is no list of short names."""
    try:
        records = iterate_records(file, separator, strict=False)
        sample = list(islice((row for row in records if any(row.cells)), SAMPLE_ROWS))
    except ReadError:  # a line past the csv module's limit for a cell
        return False
    if not sample or (width := find_modal_width(sample)) == 1:
        return False
    regular = [row.cells for row in sample if len(row.cells) == width]
    if len(regular) < MIN_REGULAR_FRACTION * len(sample):
        return False
    has_short_names = all(len(cell.split()) <= 3 for cell in regular[0])
    return separator != "," or has_short_names or any(map(is_number, regular[-1]))


def read_lines(path: Path, options: Options) -> Dataset:
    """Read a text a line. Blank lines, except at the end, are empty texts."""
    lines = list(open_text(path, options.encoding))
    while lines and not lines[-1].strip():
        lines.pop()
    return build_text_dataset(lines, create_row_ids(len(lines)), notes=("a text a line",))


def read_documents(paths: Sequence[Path], options: Options) -> Dataset:
    """Read each ``.txt`` or ``.md`` file in or below ``paths`` as one text."""
    skipped: list[str] = []
    names = list_files(paths, skipped)
    files = [file for file in names if file.suffix.lower() in DOCUMENT_SUFFIXES]
    require_small_text(sum(file.stat().st_size for file in files))
    texts = []
    for file in files:
        try:
            texts.append("\n".join(map(str.rstrip, open_text(file, options.encoding))))
        except ReadError as error:
            raise ReadError(f"{file}: {error}") from None
    ids, other_count = [names[file] for file in files], len(skipped) + len(names) - len(files)
    return build_text_dataset(
        texts,
        ids,
        notes=(f"passed over {format_count(other_count, 'other item')}",) * bool(other_count),
    )
