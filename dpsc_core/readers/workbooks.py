"""The XML of an ``.xlsx`` file: its extents and merged cells, and a copy with columns added.

Only a sheet's own XML changes. A library that loads and saves the whole workbook drops its
charts and pictures, and the stored results of its formulas.
"""

import posixpath
import re
import shutil
import zipfile
from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple, Self
from xml.dom import minidom
from xml.etree import ElementTree

from dpsc_core.readers import limits
from dpsc_core.readers.dataset import ReadError

XML_SUFFIXES = (".xlsx", ".xlsm")
MAX_COLUMNS = 16_384
CELL_BYTES = 32  # fastexcel allocates every cell of a sheet's bounding box
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
# An XML parser takes several times as long as fastexcel takes to read the sheet.
FILLED_CELL = re.compile(rb"""[<:]c\s[^>]*?\br=["']([A-Z]+)(\d+)[^>]*(?<!/)>(?!</)""")
MERGED_RANGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z\d:]+)""")


class CellRange(NamedTuple):
    """Inclusive bounds, from 1.

    >>> area = CellRange.parse("B2:AA9")
    >>> area.right, str(area)
    (27, 'B2:AA9')
    """

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def parse(cls, reference: str) -> Self:
        corners = re.findall(r"([A-Z]+)\$?(\d+)", reference)
        (left, top), (right, bottom) = corners[0], corners[-1]
        return cls(_parse_column(left), int(top), _parse_column(right), int(bottom))

    def __str__(self) -> str:
        return f"{_format_column(self.left)}{self.top}:{_format_column(self.right)}{self.bottom}"


def scan_sheets(path: Path) -> dict[str, list[CellRange]]:
    """Refuse a sheet that is too large to load, and return each sheet's merged ranges."""
    merged = {}
    with zipfile.ZipFile(path) as book:
        for name, member in _find_sheets(book).items():
            limits.require_bytes(book.getinfo(member).file_size, f"the cells of sheet {name!r}")
            content, letters, bottom = book.read(member), set(), 1
            for cell in FILLED_CELL.finditer(content):
                letters.add(cell[1])
                bottom = max(bottom, int(cell[2]))
            right = max((_parse_column(column.decode()) for column in letters), default=1)
            subject = f"cells {CellRange(1, 1, right, bottom)} of sheet {name!r}"
            remedy = "Delete the cells that lie far from the table."
            limits.require_bytes(right * bottom * CELL_BYTES, subject, remedy)
            merged[name] = [CellRange.parse(ref.decode()) for ref in MERGED_RANGE.findall(content)]
    return merged


def append_cells(source: Path, output: Path, sheet: str, rows: Mapping[int, Sequence[Any]]) -> None:
    """Copy a workbook, with the values of the numbered ``rows`` right of those rows' last value."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as new:
        member = _find_sheets(old)[sheet]
        tables = [target for target in _read_links(old, member).values() if "/tables/" in target]
        documents = {name: minidom.parseString(old.read(name)) for name in (member, *tables)}
        added = _insert_cells(documents[member], rows)
        for document in documents.values():
            _extend_ranges(document, added, rows[added.top])
        for name in old.namelist():
            if name in documents:
                new.writestr(name, documents[name].toxml("utf-8"))
            else:
                with old.open(name) as original, new.open(name, "w") as copy:
                    shutil.copyfileobj(original, copy)


def _read_links(book: zipfile.ZipFile, member: str) -> dict[str, str]:
    """Return the members that ``member`` refers to, by relationship id."""
    directory, name = posixpath.split(member)
    part = posixpath.join(directory, "_rels", f"{name}.rels")
    links = ElementTree.fromstring(book.read(part)) if part in book.namelist() else ()
    return {
        link.attrib["Id"]: posixpath.normpath(
            posixpath.join("/", directory, link.attrib["Target"])
        )[1:]
        for link in links
        if link.get("TargetMode") != "External"
    }


def _find_sheets(book: zipfile.ZipFile) -> dict[str, str]:
    links = _read_links(book, "xl/workbook.xml")
    sheets = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    return {
        s.attrib["name"]: links[v] for s in sheets for k, v in s.items() if k.endswith("}id") and v
    }


def _find_elements(parent: Any, tag: str) -> Any:
    return parent.getElementsByTagNameNS("*", tag)


def _append_element(parent: Any, tag: str) -> Any:
    name = f"{parent.prefix}:{tag}" if parent.prefix else tag
    return parent.appendChild(parent.ownerDocument.createElementNS(parent.namespaceURI, name))


def _index_cells(row: Any) -> dict[int, Any]:
    cells, column = {}, 0
    for cell in _find_elements(row, "c"):
        column = _parse_column(cell.getAttribute("r").rstrip("0123456789")) or column + 1
        cells[column] = cell
    return cells


def _insert_cells(document: Any, rows: Mapping[int, Sequence[Any]]) -> CellRange:
    """Insert the values of ``rows``, and return their range."""
    elements, number, top, bottom = {}, 0, min(rows), max(rows)
    for row in _find_elements(document, "row"):
        elements[number := int(row.getAttribute("r") or number + 1)] = row
    cells = {number: _index_cells(elements[number]) for number in rows}
    # A cell that has only a style is free, unless it is part of a merged range.
    merged = [CellRange.parse(e.getAttribute("ref")) for e in _find_elements(document, "mergeCell")]
    last = max(
        [column for row in cells.values() for column, cell in row.items() if cell.hasChildNodes()]
        + [area.right for area in merged if area.top <= bottom and area.bottom >= top]
    )
    added = CellRange(last + 1, top, last + len(rows[top]), bottom)
    if added.right > MAX_COLUMNS:
        raise ReadError(f"the copy needs {added.right:,} columns; a sheet holds {MAX_COLUMNS:,}.")
    for number, values in rows.items():
        row, row_cells = elements[number], cells[number]
        if row.hasAttribute("spans"):
            row.removeAttribute("spans")
        for column, value in enumerate(values, added.left):
            if value is not None and value != "":
                row_cells[column] = row_cells.get(column) or _append_element(row, "c")
                _set_value(row_cells[column], value)
        for column in sorted(column for column in row_cells if column > last):  # Excel needs order
            row.appendChild(row_cells[column]).setAttribute(
                "r", f"{_format_column(column)}{number}"
            )
    for element in _find_elements(document, "dimension"):
        right = max(added.right, CellRange.parse(element.getAttribute("ref")).right)
        element.setAttribute("ref", str(CellRange(1, 1, right, max(elements))))
    return added


def _set_value(cell: Any, value: Any) -> None:
    if isinstance(value, str):  # an inline string is never evaluated as a formula
        cell.setAttribute("t", "inlineStr")
        holder = _append_element(_append_element(cell, "is"), "t")
        text = CONTROL_CHARACTERS.sub("", value)
    else:
        cell.setAttribute("t", "n")
        cell.setAttribute("s", "0")  # a date or integer format would misrepresent the number
        holder, text = _append_element(cell, "v"), str(value + 0)
    holder.appendChild(cell.ownerDocument.createTextNode(text))


def _extend_ranges(document: Any, added: CellRange, names: Sequence[Any]) -> None:
    """Include the ``added`` columns in an adjacent Table or filter, so that sorts move them too."""
    if document.documentElement.getAttribute("tableType") not in ("", "worksheet"):
        return  # an external query defines this Table's columns
    for element in (*_find_elements(document, "table"), *_find_elements(document, "autoFilter")):
        area = CellRange.parse(element.getAttribute("ref"))
        if area.top != added.top or not added.left - 1 <= area.right < added.right:
            continue
        element.setAttribute("ref", str(area._replace(right=added.right)))
        for columns in _find_elements(element, "tableColumns"):
            ids = [
                int(column.getAttribute("id")) for column in _find_elements(columns, "tableColumn")
            ]
            for column_id, name in enumerate(names, max(ids) + 1):
                column = _append_element(columns, "tableColumn")
                column.setAttribute("id", str(column_id))
                column.setAttribute("name", str(name))
            columns.setAttribute("count", str(len(ids) + len(names)))


def _parse_column(letters: str) -> int:
    return reduce(lambda number, letter: 26 * number + ord(letter) - 64, letters, 0)


def _format_column(column: int) -> str:
    return _format_column((column - 1) // 26) + chr(65 + (column - 1) % 26) if column else ""
