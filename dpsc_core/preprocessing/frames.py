"""pandas, polars and Arrow frames as one matrix of numbers, days and categories' codes."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from dpsc_core.preprocessing.free_text import find_text_column
from dpsc_core.preprocessing.kinds import guess_kind
from dpsc_core.preprocessing.layout import Layout
from dpsc_core.preprocessing.packed_bits import find_packed_bits
from dpsc_core.preprocessing.screening import (
    count_frequent_levels,
    find_exclusion_reason,
    find_result_columns,
)
from dpsc_core.preprocessing.text_columns import (
    CellError,
    convert_text,
    infer_text_type,
    normalise_text,
)
from dpsc_core.preprocessing.vectors import expand_vector_columns, group_vector_entries
from dpsc_core.runtime.formatting import format_list
from dpsc_core.text.lists import as_texts

DAY = 86_400_000  # in milliseconds
MIN_EMBEDDING_WIDTH = 32
TEXT_SAMPLE_ROWS = 5000


def fit_layout(
    columns: list[nw.Series[Any]], kind: str = "auto", weighted: Collection[str] = ()
) -> tuple[Layout, np.ndarray, list[str]]:
    """Choose the columns to use. Return their layout, their cells, and notes.

    Beside an embedding, only the columns that the user has ``weighted`` are used.
    """
    used: dict[int, pl.Series] = {}
    left_out, forms, levels = [], {}, {}
    all_names = [str(column.name) for column in columns]
    embedding = set() if kind == "columns" else _find_embedding_entries(columns)
    results = find_result_columns(all_names)
    for j, given in enumerate(columns):
        if j in results or (embedding and j not in embedding and all_names[j] not in weighted):
            left_out.append(f"{given.name} ({results.get(j, 'metadata of an embedding')})")
            continue
        column = as_polars(given)
        # A column that is declared to hold floats or categories is taken at its word.
        if column.dtype == pl.String:
            with _name_column_in_errors(column):
                forms[j] = infer_text_type(column)
                column = downcast_to_integers(convert_text(column, forms[j]))
        if not _is_categorical(column) and (why := find_exclusion_reason(column)):
            left_out.append(f"{column.name} ({why})")
        elif column.count():
            used[j] = column
    if not used:
        raise ValueError(f"There is no column to cluster; found {format_list(left_out)}.")
    for index, column in enumerate(used.values()):
        if column.dtype == pl.String or _is_categorical(column):
            levels[index] = tuple(count_frequent_levels(column)["level"])
    dates = {
        index: forms.get(j, "%Y-%m-%d")
        for index, (j, column) in enumerate(used.items())
        if column.dtype in (pl.Date, pl.Datetime)
    }
    names = tuple(column.name for column in used.values())
    layout = Layout(tuple(used), names, levels, dates)
    notes = [f"columns left out: {format_list(left_out, 40)}"] if left_out else []
    for title, positions in ("categories", levels), ("dates", dates):
        notes += (
            [f"{title}: {format_list([names[index] for index in positions])}"] if positions else []
        )
    return layout, _stack_cells(list(used.values()), layout), notes


def extract_text_column(columns: list[nw.Series[Any]]) -> tuple[str | None, np.ndarray | None]:
    """Return the name and the texts of the column that a frame is to be clustered by, if any."""
    if not any(column.dtype in (nw.String, nw.Object) for column in columns):
        return None, None
    step = len(columns[0]) // TEXT_SAMPLE_ROWS + 1
    sample = list(map(as_polars, expand_vector_columns([column[::step] for column in columns])))
    if (index := find_text_column(dict(enumerate(sample)))) is None:
        return None, None
    name = sample[index].name
    return name, as_texts(as_polars(next(c for c in columns if str(c.name) == name)))


def join_embedding(features: np.ndarray, name: str, columns: list[Any]) -> pl.DataFrame:
    """Return a frame of the vector column ``name``, and of polars or narwhals ``columns``."""
    others = (as_polars(nw.from_native(column, series_only=True)) for column in columns)
    return pl.DataFrame([pl.Series(name, features), *others])


def find_wide_vectors(names: Sequence[str]) -> list[list[int]]:
    """Return the indices of the entries of each vector that is as wide as an embedding."""
    return [g for g in group_vector_entries(names).values() if len(g) >= MIN_EMBEDDING_WIDTH]


def encode_cells(columns: list[nw.Series[Any]], layout: Layout) -> np.ndarray:
    """Return the cells of the ``columns`` that ``layout`` uses; an unknown category is NaN."""
    return _stack_cells(list(map(as_polars, columns)), layout)


def decode_cells(cells: np.ndarray, layout: Layout) -> pl.DataFrame:
    """Turn ``cells`` back into categories and dates."""
    columns = [pl.Series(name, cells[:, index]) for index, name in enumerate(layout.names)]
    for index, levels in layout.levels.items():
        columns[index] = pl.Series(layout.names[index], levels).gather(cells[:, index].astype(int))
    for index in layout.dates:
        columns[index] = (columns[index] * DAY).cast(pl.Int64).cast(pl.Datetime("ms"))
    return pl.DataFrame(columns)


def downcast_to_integers(column: pl.Series) -> pl.Series:
    """Return floats as integers if all are whole."""
    if not column.dtype.is_float():
        return column
    for part in column.head(100), column:
        if not ((part == part.floor()) & (part.abs() < 2**63)).all():
            return column
    return column.cast(pl.Int64)


def _find_embedding_entries(columns: list[nw.Series[Any]]) -> set[int]:
    """Return the indices of the entries of wide vectors that are not independent measurements."""
    found = set()
    for indices in find_wide_vectors([column.name for column in columns]):
        entries = [columns[j] for j in indices]
        if all(c.dtype.is_numeric() for c in entries):
            step = len(entries[0]) // 1000 + 1
            sample = np.column_stack([entry[::step].to_numpy() for entry in entries])
            if guess_kind(sample)[0] != "columns" or find_packed_bits(sample):
                found.update(indices)
    return found


def _is_categorical(column: pl.Series) -> bool:
    return column.dtype in (pl.Categorical, pl.Enum)


def as_polars(column: nw.Series[Any]) -> pl.Series:
    """polars' own conversion of pandas needs pyarrow, and refuses objects of mixed types."""
    name, dtype = str(column.name), column.dtype
    if not column.implementation.is_pandas_like():
        found = column.to_polars()
    elif dtype == nw.Datetime:
        found = pl.Series(column.to_numpy().astype("datetime64[us]"))
    elif dtype.is_integer() and column.null_count():  # to_numpy would give floats
        found = pl.Series(column.fill_null(0).to_numpy()).set(
            pl.Series(column.is_null().to_numpy()), None
        )
    elif (values := column.to_numpy()).dtype.kind in "biufm" and dtype != nw.Categorical:
        found = pl.Series(values / np.timedelta64(1, "s") if dtype == nw.Duration else values)
        if column.to_native().dtype == np.float64 and column.null_count():
            found = downcast_to_integers(
                found.fill_nan(None)
            )  # pandas stores integers with NaN as float64
    else:
        values, is_missing = column.to_native().astype(object), column.is_null().to_numpy()
        texts = [
            None if is_null else str(value)
            for value, is_null in zip(values, is_missing, strict=True)
        ]
        found = pl.Series(
            texts, dtype=pl.Categorical if dtype in (nw.Categorical, nw.Enum) else pl.String
        )
    return (found.fill_nan(None) if found.dtype.is_float() else found).alias(name)


def _stack_cells(columns: list[pl.Series], layout: Layout) -> np.ndarray:
    single = all(column.dtype == pl.Float32 for column in columns)
    cells = np.empty((len(columns[0]), len(columns)), np.float32 if single else float, order="F")
    for index, column in enumerate(columns):
        with _name_column_in_errors(column):
            cells[:, index] = _convert_to_numbers(
                column, layout.levels.get(index), layout.dates.get(index)
            ).to_numpy()
    return cells


def _convert_to_numbers(
    column: pl.Series, levels: tuple[str, ...] | None, form: str | None
) -> pl.Series:
    if levels is not None:
        return _encode_levels(column.cast(pl.String), levels)
    if column.dtype == pl.String or _is_categorical(column):
        column = column.cast(pl.String)
        column = convert_text(
            column, form or ("flag" if infer_text_type(column) == "flag" else "number")
        )
    if column.dtype in (pl.Date, pl.Datetime):
        return column.dt.epoch("ms") / DAY
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    return (column.to_physical() if column.dtype == pl.Time else column).cast(pl.Float64)


def _encode_levels(texts: pl.Series, levels: tuple[str, ...]) -> pl.Series:
    """Return each text's index in ``levels``, or null. One missing cell may turn 1 into 1.0."""

    def normalize_spelling(values: pl.Series) -> list[str]:
        return normalise_text(values).str.replace(r"^(-?\d+)\.0$", "$1").to_list()

    indices = {level: index for index, level in enumerate(levels)}
    normalized = dict(zip(normalize_spelling(pl.Series(levels)), indices.values(), strict=True))
    unknown = pl.Series(list(set(texts.drop_nulls().unique()) - indices.keys()), dtype=pl.String)
    for text, spelling in zip(unknown, normalize_spelling(unknown), strict=True):
        if spelling in normalized:
            indices[text] = normalized[spelling]
    return texts.replace_strict(indices, default=None, return_dtype=pl.Float64)


@contextmanager
def _name_column_in_errors(column: pl.Series) -> Iterator[None]:
    try:
        yield
    except CellError as error:
        raise ValueError(f"Row {error.row} (from 0), column {column.name!r}: {error}.") from None
