"""Rows that are far from their nearest rows (Ramaswamy, Rastogi and Shim, 2000)."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from dpsc_core.graph.edges import compute_edge_lengths
from dpsc_core.graph.labels import list_members
from dpsc_core.partition.hierarchy import find_connected_components
from dpsc_core.runtime.blocks import split_rows
from dpsc_core.runtime.threads import concatenate_blocks

NEIGHBOUR_COUNT = 5
BROAD_DIMENSIONS = 30
BROAD_WEIGHT = 1.5  # that distance has a short upper tail
REFERENCE_ROWS = 400
ROUNDING_TOLERANCE = 1e-4  # of the longest edge: what rounding can put between a row and itself
MAD_TO_SIGMA = 1.4826
MIN_SPREAD = 0.01
OUTLIER_THRESHOLD = 3.0  # the score at which confidence is halved
EXCLUSION_SCORE = 3.5
EXCLUSION_DISTANCE = 0.25  # of the rows' RMS distance from their mean
MAX_EXCLUDED_SHARE = 0.1


def compute_log_knn_distances(
    lengths: np.ndarray, points: np.ndarray, fitted: np.ndarray
) -> np.ndarray:
    """Return two log distances ``(n, 2)`` of ``points`` from the ``fitted`` rows.

    The first is the mean of a row's five shortest edge ``lengths``. The second reaches a tenth of
    all rows, and shows foreign rows that are near each other. It is 0 in few dimensions, where it
    would mark every small cluster.
    """
    broad = np.ones(len(points))
    if points.shape[1] >= BROAD_DIMENSIONS:
        reference = fitted[:: -(-len(fitted) // REFERENCE_ROWS)]
        # In float64, so that a row scores the same alone and in a batch.
        centre, rank = reference.mean(axis=0, dtype=np.float64), len(reference) // 10
        reference = reference - centre
        squares, doubled = np.vecdot(reference, reference), -2 * reference.T

        def reach(block: slice) -> np.ndarray:
            rows = points[block] - centre
            far = rows @ doubled
            far += squares
            far.partition(rank, axis=1)
            return far[:, rank] + np.vecdot(rows, rows)

        blocks = split_rows(len(points), len(reference), 2**17)
        broad = np.sqrt(concatenate_blocks(reach, blocks).clip(0))
    return np.c_[compute_log_spacing(lengths), np.log(broad + 1e-30)].astype(np.float32)


def compute_log_spacing(lengths: np.ndarray) -> np.ndarray:
    """Return the log of the mean of each row's five shortest edge ``lengths``, itself left out."""
    lengths = np.where(
        lengths > ROUNDING_TOLERANCE * lengths.max(axis=1, keepdims=True), lengths, np.inf
    )
    nearest = np.sort(lengths, axis=1)[:, :NEIGHBOUR_COUNT]
    counted = np.isfinite(nearest)
    return np.log(nearest.sum(axis=1, where=counted) / counted.sum(axis=1).clip(1) + 1e-30)


class OutlierBaseline(NamedTuple):
    """The median log distances in each cluster ``(clusters, 2)``, and its spread ``(2,)``."""

    levels: np.ndarray
    spreads: np.ndarray

    @classmethod
    def fit(cls, log_distances: np.ndarray, labels: np.ndarray) -> Self:
        """For spacing, a sparse cluster is compared with itself, and a dense one with all rows."""
        overall = np.median(log_distances, axis=0)
        levels = np.array(
            [[np.median(log_distances[rows, 0]), overall[1]] for rows in list_members(labels)]
        )
        excess = log_distances - levels[labels]
        # Where distances take few values, the median deviation alone can mark a third of the rows.
        deviations = np.median(np.abs(excess), axis=0), np.quantile(excess, 0.75, axis=0)
        spreads = MAD_TO_SIGMA * np.maximum(*deviations)
        return cls(np.maximum(levels, overall), np.maximum(spreads, MIN_SPREAD))

    def compute_scores(self, log_distances: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return robust z-scores: about 0 for a usual row, and over 3 for an outlier."""
        near, broad = ((log_distances - self.levels[labels]) / self.spreads).T
        return np.maximum(near, BROAD_WEIGHT * broad) if self.levels[0, 1] else near


def compute_typicality(scores: np.ndarray) -> np.ndarray:
    """Turn outlier scores into a factor for confidence, from 1 to 0."""
    return expit(1.5 * (OUTLIER_THRESHOLD - scores))


def detect_outliers(neighbours: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Mark rows whose nearest ``neighbours`` are so distant that they must not shape clusters.

    A row is compared with its own connected component, so that a small, distant class stays.
    """
    lengths = compute_edge_lengths(neighbours, points, points)
    spacing, nearest = compute_log_spacing(lengths), neighbours[:, : 2 * NEIGHBOUR_COUNT - 2]
    edges = np.c_[np.arange(len(points)).repeat(nearest.shape[1]), nearest.ravel()]
    components = find_connected_components(edges, len(points))
    medians = np.array([np.median(spacing[rows]) for rows in list_members(components)])
    excess = spacing - medians[components]
    unusual = excess > EXCLUSION_SCORE * max(MAD_TO_SIGMA * np.median(np.abs(excess)), MIN_SPREAD)
    far = np.exp(spacing) > EXCLUSION_DISTANCE * np.sqrt(points[~unusual].var(axis=0).sum())
    return unusual & far & (spacing > np.quantile(spacing, 1 - MAX_EXCLUDED_SHARE, method="higher"))
