"""What a user requires of the clusters: a range for their number, and a minimum size."""

import sys
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from dpsc_core.graph.kmeans import compute_centroids
from dpsc_core.validation import check_cluster_count, is_integer

UNBOUNDED = sys.maxsize
TOLERANCE = 1e-9  # relative, for sums of shares


class Constraints(NamedTuple):
    """Bounds on the cluster count, and the ``min_share`` of ``row_sizes`` that a cluster needs.

    ``row_sizes`` are what each row stands for, with its duplicates and weights; None is 1 each.
    """

    min_count: int = 1
    max_count: int = UNBOUNDED
    min_share: float = 0.0
    row_sizes: np.ndarray | None = None

    def select_rows(self, indices: np.ndarray) -> Self:
        """Return the constraints for a sample of the rows, which stands for them all."""
        return self if self.row_sizes is None else self._replace(row_sizes=self.row_sizes[indices])

    def merge_rows(self, groups: np.ndarray) -> Self:
        """Return the constraints for the ``groups`` of the rows."""
        return self._replace(row_sizes=np.bincount(groups, self.row_sizes))

    def compute_shares(self, labels: np.ndarray) -> np.ndarray:
        sizes = np.bincount(labels, self.row_sizes)
        return sizes / sizes.sum()

    def is_large_enough(self, shares: Any) -> Any:
        return shares >= self.min_share * (1 - TOLERANCE)

    def allows_sizes(self, labels: np.ndarray) -> bool:
        return bool(self.is_large_enough(self.compute_shares(labels).min()))


UNCONSTRAINED = Constraints()


def check_constraints(
    n_clusters: Any, min_size: float, total_size: float, distinct_count: int
) -> tuple[int | str, Constraints]:
    """Return the cluster count, which is "auto" for a range, and the constraints on it."""
    is_range = isinstance(n_clusters, tuple | list) and len(n_clusters) == 2
    low, high = n_clusters if is_range else (n_clusters, n_clusters)
    if is_range and not (all(map(is_integer, n_clusters)) and 1 <= low <= high):
        raise ValueError(
            f"A range for n_clusters must be integers with 1 <= low <= high; got {n_clusters!r}."
        )
    check_cluster_count(low, distinct_count)
    low, high = (1, UNBOUNDED) if isinstance(low, str) else (int(low), int(high))
    if min_share := min_size and min_size / total_size:
        if (max_count := int((1 + TOLERANCE) / min_share)) < low:
            raise ValueError(
                f"min_cluster_size is {min_size:,.10g} rows, so {total_size:,.10g} rows hold "
                f"at most {max_count} clusters; at least {low} are required."
            )
        high = min(high, max_count)
    return low if low == high else "auto", Constraints(low, high, min_share)


def compute_min_size(min_cluster_size: Any, total_size: float) -> float:
    """Return ``min_cluster_size``, a number of rows or a share of ``total_size``, in rows."""
    size = min_cluster_size
    if size is None:
        return 0.0
    is_number = isinstance(size, Real) and not isinstance(size, bool)
    if not is_number or not (0 < size < 1 or (size >= 1 and float(size).is_integer())):
        raise ValueError(
            "min_cluster_size must be a whole number of rows, or a share between 0 and 1; "
            f"got {size!r}."
        )
    return float(size * total_size if size < 1 else size)


def assign_with_min_size(
    labels: np.ndarray,
    points: np.ndarray,
    constraints: Constraints,
    is_fixed: np.ndarray | None = None,
) -> np.ndarray:
    """Return ``labels`` in which each small cluster has taken the rows that cost least to move.

    The cost is the rise in squared distance to the centroid. No other cluster becomes too small,
    so with heavy or fixed rows a cluster can stay short.
    """
    if constraints.allows_sizes(labels):
        return labels
    labels, centroids = labels.copy(), compute_centroids(points, labels)
    shares = constraints.compute_shares(np.arange(len(labels)))
    totals, is_large_enough = constraints.compute_shares(labels), constraints.is_large_enough
    offsets = np.vecdot(centroids, centroids) / 2
    for cluster in np.argsort(totals)[: np.count_nonzero(~is_large_enough(totals))]:
        own = np.vecdot(points, centroids[labels]) - offsets[labels]
        order = np.argsort(own - points @ centroids[cluster], kind="stable")
        for row in order if is_fixed is None else order[~is_fixed[order]]:
            if is_large_enough(totals[cluster]):
                break
            if is_large_enough(totals[donor := labels[row]] - shares[row]):
                totals[[donor, cluster]] += -shares[row], shares[row]
                labels[row] = cluster
    return labels
