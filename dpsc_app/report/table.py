"""Arrays, sparse matrices and frames as one kind of table, in the user's own units."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from scipy import sparse


class Column(NamedTuple):
    """A category's cells are places in ``categories``, and a date's are milliseconds from 1970."""

    name: str
    kind: Literal["number", "category", "date"] = "number"
    categories: Sequence[str] = ()

    def own_value(self, cell: float) -> float | str | None:
        """Return a cell as the user wrote it, and None for a gap."""
        if np.isnan(cell):
            return None
        if self.kind == "date":
            return str(np.datetime_as_string(np.datetime64(round(cell), "ms"), "auto"))
        if self.kind == "category":
            return self.categories[int(cell)]
        return int(cell) if float(cell).is_integer() and abs(cell) < 1e15 else float(str(cell))


class Table(NamedTuple):
    """``values`` ``(n, d)`` are dense or sparse, with NaN for gaps."""

    values: Any
    columns: list[Column]
    counts: bool = False

    @classmethod
    def from_rows(cls, rows: Any, names: Sequence[Any] = (), counts: bool = False) -> Self:
        """``rows`` is an array, a sparse matrix or a polars frame."""
        if hasattr(rows, "columns") and {str(dtype) for dtype in rows.dtypes} == {"Float32"}:
            rows, names = rows.to_numpy(), rows.columns  # as an array: embeddings have many cells
        if hasattr(rows, "columns"):
            cells, columns = zip(*map(_encode_series, rows.get_columns()), strict=True)
            return cls(np.array(cells).T, list(columns), counts)
        names = names or [f"column {j + 1}" for j in range(rows.shape[1])]
        values = sparse.csr_array(rows) if sparse.issparse(rows) else rows
        return cls(values, [Column(str(name)) for name in names], counts)

    def dense(self, columns: Sequence[int]) -> np.ndarray:
        values = self.values[:, list(columns)]
        return values.toarray() if sparse.issparse(values) else values

    def depth_factors(self) -> np.ndarray:
        """For counts, what brings each row's total to the median total."""
        totals = (
            self.values.sum(axis=1) if sparse.issparse(self.values) else np.nansum(self.values, 1)
        )
        totals = np.maximum(totals, 1, dtype=float)
        return (np.median(totals) / totals).astype(np.float32)

    def normalize_counts(self) -> Any:
        """Return the counts with each row scaled to the median total."""
        return sparse.diags_array(self.depth_factors()) @ self.values


def _encode_series(series: Any) -> tuple[np.ndarray, Column]:
    import polars as pl

    if series.dtype.is_numeric():
        if series.dtype == pl.Float32:  # through text, so that 0.1 does not become 0.100000001
            series = series.cast(pl.String)
        return series.cast(pl.Float64).to_numpy(), Column(series.name)
    if series.dtype in (pl.Date, pl.Datetime):
        local = series.dt.replace_time_zone(None) if series.dtype == pl.Datetime else series
        return local.dt.epoch("ms").cast(pl.Float64).to_numpy(), Column(series.name, "date")
    if series.dtype == pl.Duration:
        seconds = series.dt.total_seconds(fractional=True).to_numpy()
        return seconds, Column(f"{series.name} (seconds)")
    text = series.cast(pl.String)
    categories = text.drop_nulls().unique().sort()
    codes = text.cast(pl.Enum(categories)).to_physical().cast(pl.Float64).to_numpy()
    return codes, Column(series.name, "category", categories.to_list())
