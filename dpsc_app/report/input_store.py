"""``report-data.zip``: what ``dpsc recut`` needs of an input that may no longer exist.

The archive holds ``manifest.json``, the page's ``facts.json``, and the image files ``sheets/N``.
"""

import base64
import json
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dpsc_app.report.content import Content
from dpsc_app.report.findings import Findings
from dpsc_app.report.label_table import read_ids
from dpsc_app.report.packing import as_json, read_element_text, unpack_element
from dpsc_app.report.settings import serialize_settings
from dpsc_core.readers.dataset import Dataset, Skipped

INPUT_STORE = "report-data.zip"
FORMAT_VERSION = 1


class StoredInput(NamedTuple):
    """An input as a result directory records it. ``content`` is None if no page data remain."""

    ids: Sequence[str]
    skipped: Sequence[Skipped]
    content: Content | None
    description: Mapping[str, Any] | None
    settings: Mapping[str, Any]


def write_input_store(
    directory: Path,
    found: Findings,
    data: Dataset,
    content: Content,
    description: Mapping[str, Any] | None,
    settings: Mapping[str, Any],
) -> None:
    """Write the store of a fit's input. A batch has no hierarchy to recut, so it gets none."""
    if not found.fitted:
        return
    sheets = content.sheets.split()
    manifest = {
        "format": FORMAT_VERSION,
        "rows_key": found.rows_key,
        "ids": list(data.ids),
        "skipped": list(data.skipped),
        "description": description,
        "settings": serialize_settings(settings),
        "sheet_count": len(sheets),
    }
    with zipfile.ZipFile(directory / INPUT_STORE, "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest), zipfile.ZIP_DEFLATED, 1)
        archive.writestr("facts.json", content.facts)
        for index, sheet in enumerate(sheets):
            archive.writestr(f"sheets/{index}", base64.b64decode(sheet))


def read_input_store(directory: Path, rows_key: str) -> StoredInput | None:
    """Return the store in ``directory``, or None if it has none for ``rows_key``."""
    path = directory / INPUT_STORE
    if not path.exists():
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = json.loads(archive.read("manifest.json"))
            if (version := manifest["format"]) <= FORMAT_VERSION:
                is_current = manifest["rows_key"] == rows_key
                return _read_members(archive, manifest) if is_current else None
    except (zipfile.BadZipFile, zlib.error, ValueError, LookupError, TypeError) as error:
        raise ValueError(f"{path} is corrupt ({error}); restore it or delete it.") from error
    raise ValueError(f"{path} has format {version}; expected at most {FORMAT_VERSION}.")


def _read_members(archive: zipfile.ZipFile, manifest: Mapping[str, Any]) -> StoredInput:
    sheets = (archive.read(f"sheets/{index}") for index in range(manifest["sheet_count"]))
    # Both parts are encoded again, so that no stored byte reaches the page as markup.
    content = Content(
        as_json(json.loads(archive.read("facts.json"))),
        "\n".join(base64.b64encode(sheet).decode() for sheet in sheets),
    )
    skipped = [Skipped(*fields) for fields in manifest["skipped"]]
    return StoredInput(
        manifest["ids"], skipped, content, manifest["description"], manifest["settings"]
    )


def recover_input(directory: Path, found: Findings) -> StoredInput:
    """Read a directory without a store, as dpsc 0.2.0 wrote them, from its other files.

    ``found`` is of the model in ``directory``.
    """
    ids, skipped = read_ids(directory / "labels.csv", found.labels)
    report_path = directory / "report.html"
    page = report_path.read_text("utf-8", "replace") if report_path.is_file() else ""
    facts, sheets, content = (
        read_element_text(page, "facts"),
        read_element_text(page, "sheets"),
        None,
    )
    if facts and sheets is not None and json.loads(facts)["rowsKey"] == found.rows_key:
        content = Content(facts, sheets)
    try:
        description = json.loads((directory / "summary.json").read_bytes())["input"]
    except OSError, ValueError, LookupError, TypeError:
        description = None
    return StoredInput(ids, skipped, content, description, {})


def get_shown_rows(content: Content, row_count: int) -> np.ndarray:
    """Return the indices of the rows that ``content`` holds, of ``row_count`` in the input."""
    packed = json.loads(content.facts)["rows"]
    return unpack_element(packed).astype(np.intp) if packed else np.arange(row_count)
