"""What a Python caller hands over, as the readers and a fit would have given it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from dpsc_app.report.findings import Findings
from dpsc_core.estimator import Clusterer
from dpsc_core.preprocessing.layout import get_frame_columns
from dpsc_core.readers.dataset import Dataset, Recipe, RowNumbers
from dpsc_core.readers.images import as_image_list
from dpsc_core.readers.joining import shorten_names
from dpsc_core.runtime.blocks import sample_rows, to_host
from dpsc_core.text.lists import check_texts
from dpsc_core.validation import check_rows

PROBED_IMAGES = 256  # encoding them all again would take much of a fit's time
SAME_PLACE = 0.02  # of the spread, which is more than reduced precision moves a row


def examine_input(
    model: Clusterer, x: Any, ids: Sequence[Any] | None = None, texts: Any = None
) -> tuple[Dataset, Findings]:
    """Return ``x`` as a data set, and what ``model`` found in it or, if it is new, says of it."""
    check_is_fitted(model)
    data = _build_dataset(model, x)
    if texts is not None:
        data = data._replace(texts=check_texts(texts, len(data.ids)))
    if ids is not None:
        if len(ids) != len(data.ids):
            raise ValueError(f"There are {len(ids):,} ids for {len(data.ids):,} rows.")
        data = data._replace(ids=list(map(str, ids)))
    rows = data.files or (x if get_frame_columns(x) else data.rows)
    if data.recipe.is_text:
        model, data = model._drop_empty_rows(), data.without_empty_texts()
        present = np.delete(np.arange(len(rows)), [item.position for item in data.skipped])
        rows = _safe_indexing(rows, present)
    is_table = len(data.rows.shape) == 2
    fitted = len(data.ids) == len(model.labels_) and _is_fitted_to(model, rows, is_table)
    return data, Findings.of_fit(model) if fitted else Findings.of_batch(model, rows)


def _build_dataset(model: Clusterer, x: Any) -> Dataset:
    columns, texts = get_frame_columns(x), model._get_texts(x)
    if texts is not None:
        recipe = Recipe((), text=model._text_column or "text")
        metadata = _select_metadata(columns, recipe.text) if columns else None
        return Dataset(texts, _get_index(x, len(texts)), recipe, texts=texts, metadata=metadata)
    if columns:
        rows = _select_used_columns(model, x, columns)
        return Dataset(rows, _get_index(x, len(rows)), Recipe(rows.shape[1:]))
    if images := as_image_list(x):
        paths = [image for image in images if isinstance(image, Path)]
        names = shorten_names(paths) if paths == images else RowNumbers(np.arange(len(images)))
        return Dataset(np.empty((len(images), 0, 0)), names, Recipe(()), files=images)  # type: ignore[arg-type]
    rows = check_rows(to_host(x), table=True)
    recipe = Recipe(rows.shape[1:], tuple(map(str, model._schema.column_names)))
    rows = sparse.csr_array(rows) if sparse.issparse(rows) else rows
    return Dataset(rows, RowNumbers(np.arange(rows.shape[0])), recipe)


def _get_index(x: Any, row_count: int) -> Sequence[str]:
    wrapped = nw.from_native(x, allow_series=True, pass_through=True)
    index = nw.maybe_get_index(wrapped) if hasattr(wrapped, "to_native") else None
    return RowNumbers(np.arange(row_count)) if index is None else list(map(str, index))


def _select_metadata(columns: list[Any], text_name: str | None) -> Any:
    """Return the columns that a fit to the table would use: no ids, and no other free text."""
    import polars as pl

    from dpsc_core.preprocessing.frames import as_polars
    from dpsc_core.preprocessing.screening import find_exclusion_reason

    others = (as_polars(column) for column in columns if str(column.name) != text_name)
    shown = [column for column in others if not find_exclusion_reason(column)]
    return pl.DataFrame(shown) if shown else None


def _select_used_columns(model: Clusterer, x: Any, columns: list[Any]) -> Any:
    """Only these may be shown: the others are ids and free text, which may be confidential."""
    import polars as pl

    from dpsc_core.preprocessing.frames import DAY

    cells, layout = model._prepare_input(x).cells, model.preparation_ and model.preparation_.layout
    given = {str(column.name): column for column in columns}
    names = list(map(str, model._schema.used_names)) or list(given)

    def column(at: int, name: str) -> Any:
        values = pl.Series(name, cells[:, at], nan_to_null=True)
        if layout and at in layout.dates:
            return (values.cast(float) * DAY).round().cast(pl.Int64).cast(pl.Datetime("ms"))
        if name in given and (given[name].dtype.is_boolean() or (layout and at in layout.levels)):
            pairs = zip(given[name].to_list(), given[name].is_null().to_list(), strict=True)
            return pl.Series(name, [None if gap else str(cell) for cell, gap in pairs], pl.String)
        return values

    return pl.DataFrame([column(at, name) for at, name in enumerate(names)])


def _is_fitted_to(model: Any, rows: Any, is_table: bool) -> bool:
    """A new batch, or the old rows in another order, may be just as long as the fitted rows."""
    probed = np.flatnonzero(Findings.of_fit(model).duplicate_of < 0)
    if not is_table:
        probed = probed[sample_rows(len(probed), PROBED_IMAGES, np.random.default_rng(0))]
    fitted = model.embedding_[probed]
    found = np.asarray(model.transform(_safe_indexing(rows, probed)))
    spread = np.linalg.norm(fitted.std(axis=0)) or np.linalg.norm(fitted[0])
    share = (
        1 if model._schema.correction is None else 0.5
    )  # ``transform`` can only guess a row's batch
    return bool(np.quantile(np.linalg.norm(found - fitted, axis=1), share) <= SAME_PLACE * spread)
