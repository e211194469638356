"""A page's part that comes from the input: ids, pictures, texts or cells, and what was read."""

import json
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from dpsc_app.report.findings import Findings
from dpsc_app.report.label_table import MAX_SPREADSHEET_CELL
from dpsc_app.report.packing import as_json
from dpsc_app.report.pictures import count_pixels
from dpsc_app.report.profiles import compute_contrasts, rank_columns
from dpsc_app.report.table import Table
from dpsc_app.report.thumbnails import draw_thumbnails
from dpsc_core.graph.labels import compact_labels
from dpsc_core.partition.outlier_scores import OUTLIER_THRESHOLD
from dpsc_core.readers.dataset import Dataset, RowNumbers
from dpsc_core.readers.images import MAX_SIDE

MAX_COLUMNS = 300
MAX_CELLS = 3_000_000
MAX_SPARSE_CELLS = 5_000_000  # non-zero counts, in the columns that only the export holds
MAX_EXPLAINED_OUTLIERS = 30  # a wide table keeps the most deviant column of each
MAX_TEXT_CHARACTERS, MIN_TEXT_LENGTH = 20_000_000, 300  # in a page, and of each text in it
FINER = 3  # times the clusters, whose telling columns a wide table keeps too


class Content(NamedTuple):
    """The texts of the page's two elements that hold the input."""

    facts: str
    sheets: str

    @classmethod
    def of(cls, data: Dataset, found: Findings, title: str, cache: Path | None = None) -> Self:
        ids = [data.ids[row] for row in found.shown.tolist()]
        facts: dict[str, Any] = {
            "title": title,
            "rowsKey": found.rows_key,
            "rows": found.shown if len(ids) < len(data.ids) else None,
            "total": len(data.ids),
            "ids": None if ids == list(map(str, range(len(ids)))) else ids,
            "idsAreRowNumbers": isinstance(data.ids, RowNumbers)
            or ids == list(map(str, found.shown.tolist())),
            "skipped": [item._asdict() for item in data.skipped],
            "summary": [*data._replace(skipped=()).summary(), *found.notes],
        }
        if data.texts is not None:
            facts["texts"] = _pack_texts(found.of_shown(data.texts), data.recipe.text or "text")
        if data.cells is not None:
            return cls(
                as_json(
                    facts | {"table": _serialize_cells(select_shown_table(data, found), found)}
                ),
                "",
            )
        # A cluster's typical images then share a sheet, and the page decodes few sheets at first.
        rows = np.concatenate(list(found.members.values()))
        drawn = draw_thumbnails(get_images(data), rows[np.isin(rows, found.shown)], cache)
        pictures = {
            "across": drawn.across,
            "slots": drawn.slots,
            "pixelCounts": _count_duplicate_pixels(data, found),
        }
        return cls(as_json(facts | {"pictures": pictures}), "\n".join(drawn.sheets))


def _pack_texts(texts: np.ndarray, name: str) -> dict[str, Any]:
    """Return the texts as the bytes of a JSON list, which are deflated like any array."""
    lengths, max_length = np.array([len(text) for text in texts]), MAX_SPREADSHEET_CELL
    while max_length > MIN_TEXT_LENGTH and lengths.clip(0, max_length).sum() > MAX_TEXT_CHARACTERS:
        max_length = max(MIN_TEXT_LENGTH, max_length // 2)
    encoded = json.dumps([text[:max_length] for text in texts], ensure_ascii=False).encode()
    return {
        "name": name,
        "json": np.frombuffer(encoded, np.uint8),
        "maxLength": max_length if lengths.max() > max_length else None,
    }


def _count_duplicate_pixels(data: Dataset, found: Findings) -> np.ndarray:
    """Return the pixel count of each shown file in a duplicate group, and 0 for other rows."""
    pixel_counts = np.zeros(len(data.ids), np.int64)
    copies = found.shown[found.duplicate_of[found.shown] >= 0]
    if len(data.files):
        rows = np.union1d(copies, found.duplicate_of[copies])
        pixel_counts[rows] = [count_pixels(data.files[row]) for row in rows.tolist()]
    return pixel_counts[found.shown]


def get_images(data: Dataset) -> Any:
    """The files, unless the rows hold all their pixels."""
    small = data.rows.size and max(data.rows.shape[1:3]) < MAX_SIDE
    return data.files if len(data.files) and not small else data.rows


def select_shown_table(data: Dataset, found: Findings) -> Table:
    """Return the rows of the table ``data`` that a page holds."""
    return build_table(data, found, found.of_shown(data.cells))


def build_table(data: Dataset, found: Findings, rows: Any) -> Table:
    """Return some ``rows`` of ``data`` as a table."""
    if data.texts is not None:
        return Table.from_rows(rows)
    preparation = found.model.preparation_
    return Table.from_rows(
        rows, data.recipe.columns, bool(preparation and preparation.kind == "counts")
    )


def _serialize_cells(table: Table, found: Findings) -> dict[str, Any]:
    chosen = _select_shown_columns(table, found)
    return {
        "width": len(table.columns),
        "columns": [
            table.columns[j]._asdict() | {"values": values}
            for j, values in zip(chosen, table.dense(chosen).T, strict=True)
        ],
        "depthFactors": table.depth_factors() if table.counts and chosen else None,
        "sparseColumns": _pack_other_counts(table, found, chosen) if table.counts else None,
    }


def _pack_other_counts(table: Table, found: Findings, chosen: list[int]) -> dict[str, Any] | None:
    """Return the columns not ``chosen`` in CSC form, for the export of markers.

    Past ``MAX_SPARSE_CELLS``, those that best mark a cluster are kept.
    """
    indices = np.setdiff1d(np.arange(len(table.columns)), chosen)
    if not len(indices):
        return None
    cell_counts = (table.values > 0).sum(axis=0)
    if cell_counts[indices].sum() > MAX_SPARSE_CELLS:
        scores = compute_contrasts(table, compact_labels(found.of_shown(found.labels))).gaps.max(
            axis=0
        )
        indices = indices[np.argsort(-scores[indices], kind="stable")]
        indices = indices[np.cumsum(cell_counts[indices]) <= MAX_SPARSE_CELLS]
    matrix = sparse.csc_array(table.values[:, indices])
    return {
        "names": [table.columns[index].name for index in indices.tolist()],
        "offsets": matrix.indptr,
        "rows": matrix.indices,
        "values": matrix.data,
    }


def _select_shown_columns(table: Table, found: Findings) -> list[int]:
    """All, if they fit. Or else each cluster's most telling, then each one's second, and so on."""
    room = min(MAX_COLUMNS, MAX_CELLS // len(found.shown))
    if len(table.columns) <= room:
        return list(range(len(table.columns)))
    labels = compact_labels(found.of_shown(found.labels))
    ranks = rank_columns(table, compute_contrasts(table, labels), room).T
    finer = found.line.labels(found.line.apart_from <= min(FINER * len(ranks.T), room))
    finer_ranks = rank_columns(table, compute_contrasts(table, finer), 3).T
    parts = ranks[:6], _find_outlier_columns(table, found), finer_ranks, ranks[6:]
    requested = np.concatenate([part.ravel() for part in parts])
    return sorted(list(dict.fromkeys(requested.tolist()))[:room])


def _find_outlier_columns(table: Table, found: Findings) -> np.ndarray:
    """Return the most deviant column of each of the highest-scoring outliers."""
    scores = found.of_shown(found.outlier_scores)
    rows = np.argsort(-scores)[
        : min(MAX_EXPLAINED_OUTLIERS, np.count_nonzero(scores > OUTLIER_THRESHOLD))
    ]
    if not len(rows):
        return rows
    labels = np.full(len(scores), len(rows))
    labels[rows] = np.arange(len(rows))
    return rank_columns(table, compute_contrasts(table, labels), 1)[: len(rows)]
