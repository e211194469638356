"""A copy of the user's own table, in its format, with columns added."""

import codecs
import gzip
from collections.abc import Collection, Sequence
from itertools import count, pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from dpsc_core.readers.anndata_files import copy_h5ad, write_obs_column
from dpsc_core.readers.array_files import holds_arrays
from dpsc_core.readers.dataset import Dataset, Options, ReadError
from dpsc_core.readers.formats import get_suffix, get_table_format
from dpsc_core.readers.label_files import escape_formula
from dpsc_core.readers.reading import Source, as_paths, check_options
from dpsc_core.readers.streams import is_gzipped, open_bytes
from dpsc_core.runtime.files import write_atomically

DIGITS = 6


def write_back_name(source: Source) -> str:
    """Return the name for the copy of ``source``, or raise a ReadError if it is no single table."""
    path, *others = as_paths(source)
    if others:
        raise ReadError("columns are added to one table at a time, and there are several inputs.")
    suffix, kind = get_suffix(path), get_table_format(path)
    if kind == "sheet" and suffix not in (".xlsx", ".xlsm"):
        raise ReadError(f"{path}: dpsc does not write {suffix} files; save the table as .xlsx.")
    if path.is_dir() or not (kind or suffix == ".h5ad") or (kind == "text" and holds_arrays(path)):
        raise ReadError(
            f"{path} is no table to add columns to; that takes CSV, TSV, JSON Lines, Parquet, "
            "Arrow, .xlsx or .h5ad."
        )
    if kind == "text" and _holds_lines(path):
        raise ReadError(f"{path} has a text a line, and no columns to add to; use labels.csv.")
    cut = len(path.name) - len(suffix) - 3 * is_gzipped(path)
    return f"{path.name[:cut]}-clustered{path.name[cut:]}"


def write_back(
    source: Source,
    destination: str | PathLike[str],
    dataset: Dataset,
    added: dict[str, np.ndarray],
    **options: Any,
) -> None:
    """Write ``source``, every row and cell as it was, to the new file ``destination``.

    Parameters
    ----------
    source : path
        The table that ``dataset`` was read from, or one of them.
    destination : path
    dataset : Dataset
    added : dict of str to ndarray
        Columns with a value for each row of ``dataset``. A name that is taken gets a number.
        Masked values, and skipped rows, get empty cells.
    **options
        Those that :func:`read` was given.
    """
    write_back_name(source)
    path, chosen = as_paths(source)[0], check_options(options)
    start, n_rows = 0, len(dataset.ids) + len(dataset.skipped)
    if any(len(values) != len(dataset.ids) for values in added.values()):
        raise ValueError(f"Each added column needs {len(dataset.ids):,} values, one for each row.")
    added = {name: _insert_skipped(values, dataset) for name, values in added.items()}
    for part, n_rows in dataset.parts:
        if part.samefile(path):
            break
        start += n_rows
    added = {name: values[start : start + n_rows] for name, values in added.items()}
    with write_atomically(destination) as draft:
        if get_suffix(path) == ".h5ad":
            with copy_h5ad(path, draft) as obs:
                for name, values in _deduplicate_names(added, list(obs)).items():
                    write_obs_column(obs, name, values)
        elif get_table_format(path) == "frame":
            from dpsc_core.readers import arrow_files

            table = arrow_files.load_table(path)
            _require_row_count(path, table.num_rows, added)
            arrow_files.write_table(
                path, draft, table, _deduplicate_names(added, table.column_names)
            )
        else:
            _write_table(path, draft, added, chosen, dataset.recipe.decimal or ".")


def _holds_lines(path: Path) -> bool:
    from dpsc_core.readers.text_files import holds_lines

    return holds_lines(path, Options(encoding="latin-1"), None)  # which decodes any bytes


def _insert_skipped(values: Any, dataset: Dataset) -> np.ndarray:
    values = np.ma.asarray(values)
    expanded = np.ma.masked_all(len(values) + len(dataset.skipped), values.dtype)
    skipped = [item.position for item in dataset.skipped]
    expanded[np.delete(np.arange(len(expanded)), skipped)] = values
    return expanded


def _deduplicate_names(
    added: dict[str, np.ndarray], taken: Collection[str]
) -> dict[str, np.ndarray]:
    """All get one number, so that a second run's columns are seen to belong together."""
    used = {name.casefold() for name in taken}
    endings = ("" if number == 1 else f"_{number}" for number in count(1))
    ending = next(e for e in endings if used.isdisjoint(f"{name}{e}".casefold() for name in added))
    return {name + ending: values for name, values in added.items()}


def _require_row_count(path: Path, row_count: int, added: dict[str, np.ndarray]) -> None:
    if any(len(values) != row_count for values in added.values()):
        raise ReadError(f"{path} has {row_count:,} rows, and is not the table that was read.")


def _write_table(
    path: Path, draft: Path, added: dict[str, np.ndarray], options: Options, mark: str
) -> None:
    from dpsc_core.readers import workbooks
    from dpsc_core.readers.tables import read_grid

    grid = read_grid(path, options)
    _require_row_count(path, len(grid.cells), added)
    added = _deduplicate_names(added, grid.names or ())
    values = zip(*(_convert_to_values(column) for column in added.values()), strict=True)
    if grid.head is None:
        from dpsc_core.readers.delimited import open_text
        from dpsc_core.readers.json_lines import append_fields

        fields = (dict(zip(added, row, strict=True)) for row in values)
        numbered = dict(zip((grid.places + 1).tolist(), fields, strict=True))
        text = append_fields(list(open_text(path, options.encoding)), numbered)
        return _write_text(path, draft, text, options.encoding)
    rows = dict(zip((grid.places + grid.head.start).tolist(), values, strict=True))
    if grid.head.header:
        rows[grid.head.header.number] = tuple(added)
    if get_table_format(path) == "sheet":
        workbooks.append_cells(path, draft, grid.sheet, rows)
    else:
        _append_to_lines(path, draft, grid, rows, options.encoding, mark)


def _convert_to_values(column: np.ndarray) -> list[Any]:
    if column.dtype.kind != "f":
        return column.tolist()
    values = np.ma.masked_invalid(column).tolist()
    return [None if value is None else float(f"{value:.{DIGITS}g}") for value in values]


def _append_to_lines(
    path: Path, draft: Path, grid: Any, rows: dict[int, Sequence[Any]], encoding: str, mark: str
) -> None:
    """Leave each line's text alone, and put the new cells before its line ending."""
    from dpsc_core.readers.delimited import iterate_records, open_text

    text, separator, header = open_text(path, encoding), grid.separator, grid.head.header
    lines = list(text)
    found = [(row.line, row.number, len(row.cells)) for row in iterate_records(text, separator)]
    # R leaves the first column unnamed, and NumPy puts a "#" before the names.
    shift = 0
    if header and len(header.cells) != grid.head.width:
        shift = (header.cells[0] == "#") - (not grid.names[0] and bool(header.cells[0].strip()))
    widths = {n: size - shift * (header is not None and n == header.number) for _, n, size in found}
    widest = max(widths[number] for number in rows)
    for (_, number, _), (following, *_) in pairwise([*found, (len(lines) + 1, 0, 0)]):
        if number in rows:
            line = lines[following - 2]
            content = line.rstrip("\r\n")
            cells = [""] * (widest - widths[number]) + [
                _format_cell(v, separator, mark) for v in rows[number]
            ]
            lines[following - 2] = separator.join([content, *cells]) + line[len(content) :]
    _write_text(path, draft, "".join(lines), encoding)


def _write_text(path: Path, draft: Path, text: str, encoding: str) -> None:
    """Write ``text`` with the encoding and the compression of ``path``."""
    with open_bytes(path) as file:
        if encoding == "utf-8-sig" and file.read(3) != codecs.BOM_UTF8:
            encoding = "utf-8"
    data = text.encode(encoding, "backslashreplace")
    draft.write_bytes(gzip.compress(data) if is_gzipped(path) else data)


def _format_cell(value: Any, separator: str, mark: str) -> str:
    if isinstance(value, str):
        text = escape_formula(value)
    else:
        text = "" if value is None else str(value).replace(".", mark)
    needs_quotes = any(c in text for c in f'{separator}"\r\n') or (separator == " " and not text)
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text
