"""k-means for the many small runs of a fit, in which scikit-learn's checks cost the most."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dpsc_core.runtime.blocks import sample_rows

MAX_ITERATIONS = 30
TRIAL_ROWS = 2500
DENSE_PRODUCTS = 2**20  # fewer take less time than constructing a sparse array
TOLERANCE = 1e-3  # the share of the inertia that a round must still gain


class KMeansFit(NamedTuple):
    """Each row's nearest centre, and the sum of the squared distances to those."""

    centres: np.ndarray
    labels: np.ndarray
    inertia: float


def run_lloyd(
    points: np.ndarray,
    centres: np.ndarray,
    rounds: int = MAX_ITERATIONS,
    weights: np.ndarray | None = None,
) -> KMeansFit:
    """Run Lloyd's algorithm from ``centres``; one that loses all its rows stays where it is."""
    weights = np.ones(len(points)) if weights is None else weights
    total, inertia = float(weights @ np.vecdot(points, points)), np.inf
    centres, every = centres.astype(points.dtype), np.arange(len(points))
    for _ in range(rounds):
        similarities = points @ centres.T
        similarities -= np.vecdot(centres, centres) / 2
        labels = similarities.argmax(axis=1)
        before, inertia = inertia, total - 2 * float(weights @ similarities[every, labels])
        if before - inertia <= TOLERANCE * abs(inertia):
            break
        used = np.flatnonzero(np.bincount(labels))
        centres[used] = compute_centroids(points, labels, weights)[used]
    return KMeansFit(centres, labels, inertia)


def compute_centroids(
    points: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return each cluster's mean, with ``weights`` for the rows."""
    sizes = np.bincount(labels, weights)
    shares = ((1 if weights is None else weights) / sizes[labels]).astype(points.dtype)
    if len(sizes) * points.size < DENSE_PRODUCTS:
        return (labels == np.arange(len(sizes))[:, None]) * shares @ points
    offsets = np.arange(len(labels) + 1)
    return sparse.csc_array((shares, labels, offsets), (len(sizes), len(labels))) @ points


def fit_kmeans(
    points: np.ndarray,
    k: int,
    starts: int,
    rng: np.random.Generator,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Return the labels from the best of several ``starts``, which are compared on a sample."""
    weights = np.ones(len(points)) if weights is None else weights
    sample = sample_rows(len(points), max(TRIAL_ROWS, 20 * k), rng)
    initial = init_centres(points[sample], k, starts, rng)
    trials = (run_lloyd(points[sample], centres, weights=weights[sample]) for centres in initial)
    best = min(trials, key=lambda trial: trial.inertia)
    if len(sample) < len(points):
        best = run_lloyd(points, best.centres, weights=weights)
    return best.labels


def init_centres(points: np.ndarray, k: int, starts: int, rng: np.random.Generator) -> np.ndarray:
    """Draw ``(starts, k, d)`` centres from ``points`` by greedy k-means++, all at once."""
    n, trials, each = len(points), 2 + int(np.log(k)), np.arange(starts)
    halves, ones = np.vecdot(points, points) / 2, np.ones(n, points.dtype)
    # With two more columns, one product gives half of each squared distance.
    left, right = np.c_[points, halves, ones], np.c_[-points, ones, halves].T
    chosen = [rng.integers(n, size=starts)]
    distances = (left[chosen[0]] @ right).clip(0)
    for _ in range(k - 1):
        totals = distances.cumsum(axis=1)
        draws = rng.random((starts, trials, 1), distances.dtype) * totals[:, None, -1:]
        candidates = (totals[:, None] < draws).sum(axis=2).clip(max=n - 1)
        trial_distances = (left[candidates.ravel()] @ right).reshape(starts, trials, n)
        trial_distances = trial_distances.clip(0, distances[:, None])
        best = trial_distances.sum(axis=2).argmin(axis=1)
        distances = trial_distances[each, best]
        chosen.append(candidates[each, best])
    return points[np.transpose(chosen)]
