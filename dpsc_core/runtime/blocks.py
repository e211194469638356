"""Working through rows a block at a time, so that memory does not grow with their number."""

import math
from typing import Any

import numpy as np

BLOCK_VALUES = 2**22
DEVICE_BLOCK_VALUES = 2**28  # each block costs a transfer of its result


def split_rows(n_rows: int, row_size: int, values: int = BLOCK_VALUES) -> list[slice]:
    """Cut ``n_rows`` rows of ``row_size`` values each into slices of about ``values`` values."""
    step = max(1, values // max(row_size, 1))
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def is_on_device(array: Any) -> bool:
    """Whether ``array`` belongs to another library of the array API than NumPy, such as JAX."""
    return hasattr(array, "__array_namespace__") and not isinstance(array, np.ndarray | np.generic)


def to_host(array: Any) -> Any:
    """Return a device's ``array`` as NumPy's, and anything else as it is."""
    return np.asarray(array) if is_on_device(array) else array


def split_array(rows: Any, count: int | None = None, values: int = 2**17) -> list[slice]:
    """Like :func:`split_rows`, for all or ``count`` of ``rows``. A device gets larger blocks."""
    values = DEVICE_BLOCK_VALUES if is_on_device(rows) else values
    return split_rows(len(rows) if count is None else count, math.prod(rows.shape[1:]), values)


def sample_rows(n_rows: int, limit: int, rng: np.random.Generator) -> np.ndarray:
    """Return at most ``limit`` row numbers, drawn without replacement, in ascending order."""
    return np.sort(rng.choice(n_rows, min(n_rows, limit), replace=False))
