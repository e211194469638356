"""Checking a loaded model's arrays against each other: compiled code trusts shapes and indices."""

from typing import Any

import numpy as np
from scipy import sparse


class ModelFileError(ValueError):
    """The file is truncated, damaged, foreign, of a newer format, or holds another estimator."""


class ShapeChecker(dict[str, int]):
    """Named axes, each of which takes its length from the first array that has it."""

    def require(self, holds: Any, problem: str) -> None:
        if not holds:
            raise ValueError(problem)

    def check_array(
        self, name: str, array: Any, axes: str, kinds: str = "f", finite: bool = True
    ) -> None:
        """Require the ``axes``, which are names or lengths, and a dtype of one of the ``kinds``."""
        names = axes.split()
        self.require(array.dtype.kind in kinds, f"{name} has the wrong dtype {array.dtype}")
        self.require(array.ndim == len(names), f"{name} has shape {array.shape}; expected ({axes})")
        expected = tuple(
            int(axis) if axis.isdecimal() else self.setdefault(axis, length)
            for axis, length in zip(names, array.shape, strict=True)
        )
        self.require(
            array.shape == expected, f"{name} has shape {array.shape}; expected {expected}"
        )
        values = array.data if sparse.issparse(array) else array
        self.require(not finite or np.isfinite(values).all(), f"{name} holds NaN or infinity")

    def check_fields(self, owner: Any, **axes: str) -> None:
        """Require finite floats with these axes in each named attribute that is not None."""
        for name in axes:
            if (array := getattr(owner, name)) is not None:
                self.check_array(f"{type(owner).__name__}.{name}", array, axes[name])

    def check_indices(
        self, name: str, array: Any, axes: str, stop: str | int, start: int = 0, full: bool = False
    ) -> None:
        """Require integers in ``range(start, stop)``; if ``full``, every one of them."""
        self.check_array(name, array, axes, "i")
        stop = self[stop] if isinstance(stop, str) else stop
        is_inside = ((array >= start) & (array < stop)).all()
        self.require(is_inside, f"{name} holds an index outside range({start}, {stop})")
        self.require(not full or len(np.unique(array)) == stop, f"{name} lacks an index")
