"""The forest's density: a Gaussian in each leaf, averaged over the trees."""

from typing import NamedTuple

import numpy as np

from forest_np.mixture import Mixture, add_ridge
from forest_np.trees import Forest, Growth, grow_forest

FITTED_ROWS = 20_000
HELD_OUT_SHARE, HELD_OUT_ROWS = 0.2, 1000
N_TREES, TRIAL_TREES = 48, 12
MIN_LEAF = 8
SHRINKAGES = (0.03, 0.3, 3.0, 30.0)
MAX_VALUES = 2**24  # in the covariances of all the leaves


class Leaves(NamedTuple):
    """The size, mean and scatter matrix of each leaf, and the pooled covariance within leaves."""

    sizes: np.ndarray
    means: np.ndarray
    scatters: np.ndarray
    pooled: np.ndarray
    masses: np.ndarray
    """The total multiplicity of each leaf's rows."""

    def mixture(self, shrinkage: float) -> Mixture:
        """Give each leaf a Gaussian, as if it had ``shrinkage`` more rows of pooled covariance."""
        counts = (self.sizes - 1 + shrinkage)[:, None, None]
        covariances = (self.scatters + shrinkage * self.pooled) / counts
        return Mixture.from_covariances(self.masses / self.masses.sum(), self.means, covariances)


def compute_leaf_statistics(
    forest: Forest, points: np.ndarray, multiplicities: np.ndarray | None = None
) -> Leaves:
    """Summarise the training ``points``, each repeated ``multiplicities`` times, in each leaf."""
    multiplicities = np.ones(len(points)) if multiplicities is None else multiplicities
    sizes = forest.leaf_sizes[forest.leaf_sizes > 0]
    d = points.shape[1]
    means, scatters = np.empty((len(sizes), d)), np.empty((len(sizes), d, d))
    masses = np.empty(len(sizes))
    for leaf, rows in enumerate(np.split(forest.members.ravel(), np.cumsum(sizes)[:-1])):
        inside, masses[leaf] = points[rows].astype(np.float64), multiplicities[rows].sum()
        weights = multiplicities[rows] / masses[leaf]
        means[leaf] = weights @ inside
        inside -= means[leaf]
        scatters[leaf] = len(rows) * (weights * inside.T) @ inside
    pooled = add_ridge(scatters.sum(axis=0) / sizes.sum(), points)
    return Leaves(sizes, means, scatters, pooled, masses)


def fit_leaf_mixture(
    points: np.ndarray,
    rng: np.random.Generator,
    n_jobs: int | None = None,
    multiplicities: np.ndarray | None = None,
) -> Mixture:
    """Fit the forest's density to at most 20,000 of ``points`` ``(n, d)``.

    The leaf size and the shrinkage are those with the highest likelihood on held-out rows. Those
    are chosen without ``multiplicities``, so that one frequent row does not decide them.
    """
    indices = rng.permutation(len(points))[:FITTED_ROWS]
    points, multiplicities = (
        points[indices],
        None if multiplicities is None else multiplicities[indices],
    )
    n_held = min(int(HELD_OUT_SHARE * len(points)), HELD_OUT_ROWS)
    leaf_size, shrinkage = len(points), 1.0
    if n_held:
        leaf_size, shrinkage = _tune(points[n_held:], points[:n_held], rng, n_jobs)
    n_trees = N_TREES if leaf_size < len(points) - n_held else 1
    growth = Growth(n_trees, leaf_size if n_trees > 1 else len(points))
    forest = grow_forest(points, growth, rng, n_jobs)
    return compute_leaf_statistics(forest, points, multiplicities).mixture(shrinkage)


def _tune(
    points: np.ndarray, held_out: np.ndarray, rng: np.random.Generator, n_jobs: int | None
) -> tuple[int, float]:
    """Halve the leaves, from one for all the rows, until two halvings running bring no gain."""
    n, d = points.shape
    least = min(n, max(MIN_LEAF, 2 * N_TREES * n * d * d // MAX_VALUES))
    scores: dict[tuple[int, float], float] = {}
    leaf_size = n
    while leaf_size >= least:
        forest = grow_forest(points, Growth(TRIAL_TREES, leaf_size), rng, n_jobs)
        leaves = compute_leaf_statistics(forest, points)
        for shrinkage in SHRINKAGES:
            scores[leaf_size, shrinkage] = leaves.mixture(shrinkage).log_density(held_out).mean()
        best = max(scores, key=scores.__getitem__)
        if best[0] >= 4 * leaf_size:
            break
        leaf_size //= 2
    return best
