"""Rows of length 1. scikit-learn's ``normalize`` would add half a second of imports to a run."""

from typing import Any


def normalise_rows(rows: Any, axis: int = 1) -> Any:
    """Scale float ``rows`` to length 1, except those that are zero but for rounding."""
    xp = rows.__array_namespace__()
    lengths = xp.sqrt(xp.vecdot(rows, rows, axis=axis))
    lengths = xp.where(lengths < 10 * xp.finfo(lengths.dtype).eps, 1, lengths)
    return rows / xp.expand_dims(lengths, axis)
