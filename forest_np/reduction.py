"""The coordinates that trees are grown on: half-whitened principal components."""

from typing import NamedTuple

import numpy as np

from dpsc_core.preprocessing.pca import fit_principal_axes
from dpsc_core.preprocessing.scaling import Scaling, fit_scaling
from dpsc_core.runtime.blocks import sample_rows, split_rows
from dpsc_core.runtime.threads import concatenate_blocks
from forest_np.slant import is_slant_significant, straighten

FITTED_ROWS = 10_000
FITTED_VALUES = 2**26
MIN_VARIANCE = 1e-10  # below this share of the largest, a variance is float32's rounding


class Reduction(NamedTuple):
    """A map from rows to a few coordinates: affine, once any straightening is done.

    Attributes
    ----------
    straightens : bool
        Whether images are sheared upright first.
    scaling : Scaling
        Centres the rows and puts their columns on a common scale.
    axes : ndarray of shape (columns, d)
        The principal axes of the scaled rows.
    divisors : ndarray of shape (d,)
        The fourth root of the variance along each axis.
    rest_variance : float
        The mean variance of the directions that were dropped.
    unit_rows : bool
        Whether :meth:`points` scales rows to length 1.
    """

    straightens: bool
    scaling: Scaling
    axes: np.ndarray
    divisors: np.ndarray
    rest_variance: float
    unit_rows: bool

    def coordinates(self, rows: np.ndarray) -> np.ndarray:
        """Return the affine coordinates ``(n, d)``, in which densities are fitted."""
        # In float64, so that a row rounds to the same float32 alone and in a batch.
        matrix = self.axes.astype(np.float64) / self.divisors
        blocks = split_rows(len(rows), len(self.axes), 2**17)
        return concatenate_blocks(
            lambda b: (self._scaled(rows[b]) @ matrix).astype(np.float32), blocks
        )

    def points(self, coordinates: np.ndarray) -> np.ndarray:
        """Return what the clustering forest sees of ``coordinates``."""
        if not self.unit_rows:
            return coordinates
        return coordinates / np.maximum(np.linalg.norm(coordinates, axis=1, keepdims=True), 1e-30)

    def log_density_offset(self, rows: np.ndarray) -> np.ndarray:
        """Return what turns a log density of coordinates into one of ``rows``, in their units.

        That is the map's Jacobian, and a round Gaussian in the dropped directions.
        """
        jacobian = -np.log(self.scaling.scale).sum() - np.log(self.divisors).sum()
        offset = np.full(len(rows), jacobian)
        if n_dropped := len(self.axes) - len(self.divisors):
            offset -= n_dropped / 2 * np.log(2 * np.pi * self.rest_variance)
            for block in split_rows(len(rows), len(self.axes)):
                rest = self._dropped_part(self._scaled(rows[block]).astype(np.float64))
                offset[block] -= np.square(rest).sum(axis=1) / (2 * self.rest_variance)
        return offset

    def draw_rows(self, coordinates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return rows with these ``coordinates``, drawing the dropped directions at random."""
        noise = rng.normal(0, np.sqrt(self.rest_variance), (len(coordinates), len(self.axes)))
        scaled = (coordinates * self.divisors) @ self.axes.T + self._dropped_part(noise)
        return self.scaling.undo(scaled.reshape(-1, *self.scaling.offset.shape))

    def _scaled(self, rows: np.ndarray) -> np.ndarray:
        rows = straighten(rows) if self.straightens else rows
        return self.scaling.apply(rows).reshape(len(rows), -1)

    def _dropped_part(self, scaled: np.ndarray) -> np.ndarray:
        return scaled - scaled @ self.axes @ self.axes.T


def fit_reduction(
    rows: np.ndarray,
    n_components: int,
    rng: np.random.Generator,
    *,
    may_straighten: bool = True,
    weighed: bool = False,
) -> Reduction:
    """Find the principal axes of a table or of images, from a sample of at most 10,000 rows.

    A table's columns are divided by their ranges, unless they are ``weighed`` already.
    """
    n_columns = rows[0].size
    limit = min(FITTED_ROWS, max(FITTED_VALUES // n_columns, 10 * n_components))
    sample = rows[sample_rows(len(rows), limit, rng)]
    straightens = may_straighten and rows.ndim > 2 and is_slant_significant(sample, rng)
    scaling = fit_scaling(rows) if rows.ndim > 2 else _fit_range_scaling(sample, weighed)
    sample = scaling.apply(straighten(sample) if straightens else sample).reshape(-1, n_columns)
    mean = sample.mean(axis=0, dtype=np.float64)
    sample -= mean.astype(np.float32)
    scaling = scaling._replace(offset=scaling.undo(mean.reshape(rows.shape[1:])))

    axes, spreads = fit_principal_axes(sample, n_components, rng)
    variances = np.square(spreads)
    least = MIN_VARIANCE * (variances[0] or 1)
    variances = np.maximum(variances[: max(1, np.count_nonzero(variances > least))], least)
    total = np.einsum("nd,nd->n", sample, sample).mean(dtype=np.float64)
    rest_variance = max((total - variances.sum()) / max(n_columns - len(variances), 1), least)
    axes = np.ascontiguousarray(axes[:, : len(variances)])
    unit_rows = n_columns > n_components
    return Reduction(straightens, scaling, axes, variances**0.25, rest_variance, unit_rows)


def _fit_range_scaling(sample: np.ndarray, weighed: bool) -> Scaling:
    low = sample.min(axis=0).astype(np.float64)
    spans = sample.max(axis=0) - low
    spans = np.full_like(spans, spans.max()) if weighed else spans
    return Scaling(low, np.where(spans > 0, spans, 1))
