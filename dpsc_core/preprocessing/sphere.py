"""Latitude and longitude as points on the unit sphere."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dpsc_core.preprocessing.column_names import split_words
from dpsc_core.preprocessing.column_transform import ColumnTransform

AXIS_WORDS = {
    **dict.fromkeys(("lat", "latitude"), 0),
    **dict.fromkeys(("lon", "lng", "long", "longitude"), 1),
}
MAX_DEGREES = (90, 360)
MIN_VALID_FRACTION = 0.9  # with fewer cells within MAX_DEGREES, the unit is not degrees


class SphereCoordinates(NamedTuple):
    """For each pair of columns, the indices of its latitude and longitude, in degrees.

    x and y replace those two columns, and each pair's z is appended to the table.
    """

    pairs: tuple[tuple[int, int], ...]

    def apply(self, cells: np.ndarray) -> np.ndarray:
        """Return ``cells`` with Cartesian coordinates, which are NaN for an invalid angle."""
        expanded = np.pad(cells.astype(float), [(0, 0), (0, len(self.pairs))])
        for x, y, z in self.get_column_groups(cells.shape[1]):
            degrees = expanded[:, [x, y]]
            degrees[~(np.abs(degrees) <= MAX_DEGREES).all(axis=1)] = np.nan
            latitude, longitude = np.radians(degrees).T
            expanded[:, x] = np.cos(latitude) * np.cos(longitude)
            expanded[:, y] = np.cos(latitude) * np.sin(longitude)
            expanded[:, z] = np.sin(latitude)
        return expanded

    def undo(self, expanded: np.ndarray) -> np.ndarray:
        """Return cells in degrees, with longitudes from -180 to 180."""
        cells = expanded[:, : -len(self.pairs)].copy()
        for group in self.get_column_groups(cells.shape[1]):
            x, y, z = expanded[:, group].T
            cells[:, group[:2]] = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]).T
        return cells

    def get_source_columns(self, width: int) -> list[int]:
        """Return the input column that each expanded column is named after."""
        return [*range(width), *(latitude for latitude, _ in self.pairs)]

    def get_column_groups(self, width: int) -> list[list[int]]:
        """Return the indices of each pair's x, y and z, for a table of ``width`` input columns."""
        return [[*pair, width + index] for index, pair in enumerate(self.pairs)]


def find_sphere_coordinates(
    cells: np.ndarray, names: Sequence[str], is_number: np.ndarray
) -> SphereCoordinates | None:
    """Pair columns whose names differ only in the axis, as ``pickup_lat`` and ``pickup_lon`` do."""
    axes: dict[tuple[str, ...], dict[int, int]] = {}
    for j in np.flatnonzero(is_number).tolist():
        words = split_words(names[j])
        for axis in {AXIS_WORDS[word] for word in words if word in AXIS_WORDS}:
            degrees = np.abs(cells[:, j])
            if (degrees <= MAX_DEGREES[axis]).sum() >= MIN_VALID_FRACTION * (degrees >= 0).sum():
                prefix = tuple(word for word in words if word not in AXIS_WORDS)
                axes.setdefault(prefix, {}).setdefault(axis, j)
    pairs = tuple((p[0], p[1]) for p in axes.values() if len(set(p.values())) == 2)
    return SphereCoordinates(pairs) if pairs else None


def share_scale(transform: ColumnTransform, groups: Sequence[list[int]]) -> ColumnTransform:
    """Give the columns of each group one linear scale, that of the widest."""
    ends, asinh_scale = transform.ends.copy(), transform.asinh_scale.copy()
    for group in groups:
        half_span = np.ptp(ends[:, group], axis=0).max() / 2
        ends[:, group] = ends[:, group].mean(axis=0) + np.array([[-half_span], [half_span]])
        asinh_scale[group] = 0
    return ColumnTransform(ends, asinh_scale)


def share_weight(weights: np.ndarray, groups: Sequence[list[int]]) -> np.ndarray:
    """Give the columns of each group one positive weight, the largest of theirs."""
    weights = weights.copy()
    for group in groups:
        weights[group] = weights[group].max() or 1
    return weights
