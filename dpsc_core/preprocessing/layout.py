"""Which of a frame's columns are used, and what each holds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import narwhals as nw


class Layout(NamedTuple):
    """The ``positions`` and ``names`` of the columns in use.

    ``levels`` has each category's values, commonest first, and ``dates`` the format in which each
    column of dates may come as text. Both are keyed by the index among the columns in use.
    """

    positions: tuple[int, ...]
    names: tuple[str, ...]
    levels: dict[int, tuple[str, ...]]
    dates: dict[int, str]


def get_frame_columns(x: Any) -> list[nw.Series[Any]] | None:
    """Return the columns of a pandas, polars or Arrow frame, and None for anything else."""
    frame = nw.from_native(x, pass_through=True)
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    return list(frame.iter_columns()) if isinstance(frame, nw.DataFrame) else None


def extract_scalar_columns(
    x: Any, fitted_names: Sequence[Any] | None = None
) -> list[nw.Series[Any]] | None:
    """Like :func:`get_frame_columns`, with a column for each entry of a column of vectors."""
    if (columns := get_frame_columns(x)) is None:
        return None
    from dpsc_core.preprocessing.vectors import expand_vector_columns  # polars is slow to import

    return expand_vector_columns(columns, fitted_names)
