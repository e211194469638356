"""Mixtures of Gaussians with full covariances."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dpsc_core.runtime.blocks import split_rows

NEGLIGIBLE = -60  # nats below the likeliest component
RIDGE = 1e-9  # as a share of the data's mean variance


class Mixture(NamedTuple):
    """A mixture of Gaussians.

    Attributes
    ----------
    weights : ndarray of shape (k,)
    means : ndarray of shape (k, d)
    whiteners : ndarray of shape (k, d, d)
        Triangular, such that ``(x - mean) @ whitener`` has unit covariance.
    """

    weights: np.ndarray
    means: np.ndarray
    whiteners: np.ndarray

    @classmethod
    def from_covariances(
        cls, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray
    ) -> Mixture:
        """Build a mixture from positive definite ``covariances`` ``(k, d, d)``."""
        return cls(weights, means, np.linalg.inv(np.linalg.cholesky(covariances)).mT)

    def log_scales(self) -> np.ndarray:
        """Return −½ log|Σ| for each component."""
        return np.log(self.whiteners.diagonal(axis1=1, axis2=2)).sum(axis=1)

    def log_joint(self, points: np.ndarray) -> np.ndarray:
        """Return the log of each component's weight times its density at ``points``: ``(n, k)``."""
        joint = np.empty((len(points), len(self.weights)))
        for block, values in self._log_joint_blocks(points):
            joint[block] = values
        return joint

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the log density at each of ``points`` ``(n, d)``."""
        density = np.empty(len(points))
        for block, values in self._log_joint_blocks(points):
            highest = values.max(axis=1, keepdims=True)
            values -= highest
            np.maximum(values, NEGLIGIBLE, out=values)  # exp is slow where it underflows
            density[block] = highest[:, 0] + np.log(np.exp(values, out=values).sum(axis=1))
        return density

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Draw ``n`` points."""
        components = rng.choice(len(self.weights), n, p=self.weights)
        points = rng.standard_normal((n, self.means.shape[1]))
        for component in np.unique(components):
            drawn = components == component
            points[drawn] = points[drawn] @ np.linalg.inv(self.whiteners[component])
        return points + self.means[components]

    def _log_joint_blocks(self, points: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """A log density is linear in the products of (1, x), so one matmul gives them all."""
        k, d = self.means.shape
        maps = np.concatenate([-self.means[:, None] @ self.whiteners, self.whiteners], axis=1)
        first, second = np.triu_indices(d + 1)
        coefficients = (maps @ maps.mT)[:, first, second] * np.where(first == second, -0.5, -1)
        coefficients[:, 0] += np.log(self.weights) + self.log_scales() - d / 2 * np.log(2 * np.pi)
        for block in split_rows(len(points), k + len(first), 2**20):
            padded = np.vstack([np.ones(block.stop - block.start), points[block].T])
            yield block, (padded[first] * padded[second]).T @ coefficients.T


def add_ridge(covariance: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return ``covariance`` made positive definite, by a ridge that is tiny beside ``points``."""
    variance = points.var(axis=0).mean(dtype=np.float64) or 1.0
    return covariance + RIDGE * variance * np.eye(len(covariance))
