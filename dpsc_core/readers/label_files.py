"""Labels kept in a file of their own: true ones to score against, and known ones to obey."""

import csv
import io
import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from dpsc_core.readers.array_files import holds_arrays, read_array
from dpsc_core.readers.arrays import flatten_row_values
from dpsc_core.readers.dataset import Dataset, ReadError, create_row_ids
from dpsc_core.readers.streams import open_bytes
from dpsc_core.runtime.formatting import format_count, format_list

SEPARATORS = "\t;|,"
MAX_TITLE_LINES = 100
# What a spreadsheet would run. Apostrophes before it count, so that adding one can be undone.
# The report's script uses this pattern too.
FORMULA = re.compile(r"^'*(?:(?!-\d+(\.\d+)?(?![\s\S]))\s*[=+\-@＝＋－＠]|[\t\r])")
EXCEL_HINT = re.compile(r"\Asep=.(?=[\r\n])")
INTEGER = re.compile(r"(\d{1,99})([.,]0+)?")  # pandas writes 1.0 in a column with missing values
# dpsc's own label files are UTF-8, whatever the encoding of the input table.
UTF8_START = re.compile(rb"\xef\xbb\xbf|id,cluster,(confidence|label,name)\b")


def escape_formula(text: str) -> str:
    """Return ``text`` as a cell that a spreadsheet shows and does not run."""
    return f"'{text}" if FORMULA.match(text) else text


def unescape_formula(cell: str) -> str:
    """
    >>> [unescape_formula(escape_formula(text)) for text in ("=1+1", "'=1", "'tis", "-3")]
    ['=1+1', "'=1", "'tis", '-3']
    """
    return cell.removeprefix("'") if FORMULA.match(cell) else cell


def read_labels(path: Path, data: Dataset, encoding: str, option: str = "--labels") -> np.ndarray:
    """Read a label for each id: an array or a label a line, in order, or lines of id and label."""
    skipped = [item.position for item in data.skipped]
    n = len(data.ids) + len(skipped)
    if holds_arrays(path):
        return np.delete(flatten_row_values(read_array(path), n, option), skipped)
    lines = _read_lines(path, encoding, data.recipe.id_column)
    if pairs := _parse_pairs(lines, data):
        labels = _match_rows(pairs, data.ids)
        if "" in labels:
            raise ReadError(f"there is no label for the id {data.ids[labels.index('')]!r}.")
        return np.array(list(map(str, labels)))
    has_header = len(lines) == n + 1 and lines.count(lines[0]) == 1
    return np.delete(flatten_row_values(np.array(lines[has_header:]).ravel(), n, option), skipped)


def read_known(
    path: Path, data: Dataset, encoding: str, warn: Callable[[str], None] = warnings.warn
) -> np.ndarray:
    """Read lines of id and label for some rows, or a ``labels.csv``; other rows get ``""``.

    In a ``labels.csv``, a cluster with no name gives its number, as an int. Its lines whose ids
    are not in ``data`` are reported to ``warn``.
    """
    try:
        lines = _read_lines(path, encoding, data.recipe.id_column)
        pairs = _parse_pairs(lines, data)
        labels = _match_rows(pairs, data.ids)
    except ReadError as error:
        raise ReadError(f"{path}: {error}") from None
    ids, is_wide = _get_id_keys(data), _is_wide(lines)
    unmatched = [repr(name) for name, _ in pairs if name not in ids]
    # A column's name is no other line's label.
    if (
        not is_wide
        and pairs
        and pairs[0][0] not in ids
        and pairs[0][1] not in dict(pairs[1:]).values()
    ):
        warn(f"  {path}: the first line, with {unmatched.pop(0)}, is taken as the header")
    count = format_count(len(unmatched), "line")
    problem = f"{count} with an id not in the input: {format_list(unmatched)}"
    # People delete the outliers and copies that a report showed them, which shifts row numbers.
    has_clusters = is_wide and _has_clusters(lines[0])
    allows_unmatched = has_clusters and list(data.ids) != create_row_ids(len(data.ids))
    if (unmatched and not allows_unmatched) or all(label == "" for label in labels):
        found = problem if unmatched else "no id is found"
        raise ReadError(f"{path}: {found}; give lines of id and label, with the ids of labels.csv.")
    if unmatched:
        warn(f"  {path}: skipped {problem}")
    return np.array(labels, object)


def _read_lines(path: Path, encoding: str, id_column: str | None) -> list[list[str]]:
    """Return the lines' cells. Empty ones are kept only under a header of over two names."""
    try:
        with open_bytes(path) as file:
            content = file.read()
        encoding = "utf-8-sig" if UTF8_START.match(content) else encoding
        text = EXCEL_HINT.sub("", content.decode(encoding))
    except UnicodeDecodeError, LookupError:
        raise ReadError(
            f"it is not {encoding.removesuffix('-sig')} text; save it as CSV UTF-8."
        ) from None
    # A written-back table keeps any titles above its header.
    stream, start, wide = io.StringIO(text, newline=""), 0, None
    for index, line in enumerate(islice(stream, MAX_TITLE_LINES)):
        marks = (
            mark for mark in SEPARATORS if _is_header(_parse_header(line.split(mark), id_column))
        )
        if wide := next(marks, None):
            start = index
            break
    stream.seek(0)
    separator = wide or max(SEPARATORS, key=text.count)
    body = (line if index >= start else "" for index, line in enumerate(stream))
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    lines = []
    try:
        for cells in reader:
            kept = [cell.strip() for cell in cells if wide or cell.strip()]
            if len(kept) > 2 and not wide:
                raise ReadError(
                    f"line {reader.line_num} must hold only a label, or an id and a label, unless "
                    "the first line names the columns id and either label or cluster."
                )
            if any(kept):
                lines.append(kept)
    except csv.Error as error:
        raise ReadError(f"line {reader.line_num} has a stray quote ({error}).") from None
    return [_parse_header(lines[0], id_column), *lines[1:]] if wide else lines


def _parse_header(cells: list[str], id_column: str | None) -> list[str]:
    """The ids may go by the name that they have in the input, or by none in the first column."""
    *names, id_name = (
        "_".join(c.replace('"', "").casefold().split()) for c in (*cells, id_column or "id")
    )
    id_name = "" if id_column == "column 1" and not names[0] else id_name
    if id_name not in names or names[:2] == ["id", "cluster"]:
        return names
    index = names.index(id_name)
    return [
        "id" if j == index else "other id" if name == "id" else name for j, name in enumerate(names)
    ]


def _is_header(names: list[str]) -> bool:
    return len({*names} - {""}) > 2 and "id" in names and ("label" in names or _has_clusters(names))


def _has_clusters(header: list[str]) -> bool:
    return "cluster" in header or _find_label_columns(header)[1] is not None


def _is_wide(lines: list[list[str]]) -> bool:
    """Whether the columns go by name, as in the files that dpsc and its report write."""
    return bool(lines) and len(lines[0]) > 2


def _get_id_keys(data: Dataset) -> set[str]:
    return {*map(_normalize_id, data.ids), *(_normalize_id(item.id) for item in data.skipped)}


def _parse_pairs(lines: list[list[str]], data: Dataset) -> list[tuple[str, str | int]]:
    """Return each id with its label. In lines of two cells, the ids may be in either."""
    ids, by_number = _get_id_keys(data), defaultdict(list)
    for name in ids:
        if (number := _parse_integer(name)) is not None:
            by_number[number].append(name)

    def find_ids(name: str) -> list[str]:
        """A spreadsheet strips leading zeros, from the label file or from the input."""
        number = None if name in ids else _parse_integer(name)
        return [name] if number is None or number not in by_number else sorted(by_number[number])

    if _is_wide(lines):
        pairs = _parse_named_pairs(*lines)
    else:
        cells = [
            [_normalize_id(unescape_formula(cell)) for cell in line]
            for line in lines
            if len(line) == 2
        ]
        side = max((0, 1), key=lambda j: len(ids & {find_ids(pair[j])[0] for pair in cells}))
        pairs = [(pair[side], pair[1 - side]) for pair in cells]
    for name, _ in pairs:
        if len(matches := find_ids(name)) > 1:
            raise ReadError(
                f"the id {name!r} matches {format_list(matches)}; write it as the input does."
            )
    return [(find_ids(name)[0], label) for name, label in pairs]


def _parse_integer(text: str) -> int | None:
    found = INTEGER.fullmatch(text)
    return int(found[1]) if found else None


def _find_label_columns(header: list[str]) -> tuple[int | None, int | None]:
    """Return the indices of the columns of names and of cluster numbers."""
    indices = {name: j for j, name in reversed(list(enumerate(header)))}
    for name in reversed(header if header[:4] != ["id", "cluster", "label", "name"] else []):
        # In a written-back table, the last columns are dpsc's, with one suffix among them.
        suffix = name.removeprefix("outlier_score")
        if suffix != name and (cluster := indices.get(f"cluster{suffix}")) is not None:
            names = indices.get(f"cluster_name{suffix}", -1)
            return names if names > cluster else None, cluster
    if "label" in indices:  # what someone filled in, so no cluster stands in for an empty one
        return indices["label"], None
    return indices.get("name"), indices.get("cluster")


def _parse_named_pairs(header: list[str], *lines: list[str]) -> list[tuple[str, str | int]]:
    indices = header.index("id"), *_find_label_columns(header)

    def pair(line: list[str]) -> tuple[str, str | int]:
        cells = dict(enumerate(line))
        row, name, cluster = (
            "" if j is None else unescape_formula(cells.get(j, "")) for j in indices
        )
        number = _parse_integer(cluster)
        return _normalize_id(row), _normalize_id(name) or (
            _normalize_id(cluster) if number is None else number
        )

    return list(map(pair, lines))


def _match_rows(pairs: list[tuple[str, str | int]], ids: Sequence[str]) -> list[str | int]:
    """Rows that share an id take its labels in turn, if there is one for each."""
    given = defaultdict(list)
    for name, label in pairs:
        given[name].append(label)
    keys = list(map(_normalize_id, ids))
    for name, count in Counter(keys).items():
        if len(labels := given[name]) != count:
            if len(set(labels)) > 1:
                raise ReadError(f"the id {name!r} has two different labels.")
            given[name] = (labels[:1] or [""]) * count
    turns = {name: iter(labels) for name, labels in given.items()}
    return [next(turns[name]) for name in keys]


def _normalize_id(name: str) -> str:
    """macOS spells the accents in file names apart from their letters."""
    return unicodedata.normalize("NFC", name.strip())
