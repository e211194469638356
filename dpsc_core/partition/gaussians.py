"""Gaussians of many clusters at once, through sums of each row's moments."""

from functools import cache

import numpy as np

from dpsc_core.graph.labels import encode_one_hot

EM_ITERATIONS = 10
MIN_VARIANCE = 1e-7  # points have RMS length 1


def expand_moments(points: np.ndarray) -> np.ndarray:
    """Return each row's 1, coordinates and products of two coordinates ``(n, moments)``."""
    first, second = np.triu_indices(points.shape[1])
    return np.c_[np.ones(len(points)), points, points[:, first] * points[:, second]]


def estimate_gaussians(sums: np.ndarray, dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the means and covariances of clusters whose rows' moments have these ``sums``."""
    moments = sums / sums[:, :1].clip(1e-9)
    means, products = moments[:, 1 : dimensions + 1], moments[:, _index_products(dimensions)]
    return means, products - means[:, :, None] * means[:, None] + MIN_VARIANCE * np.eye(dimensions)


@cache
def _index_products(dimensions: int) -> np.ndarray:
    """Return the column of :func:`expand_moments` that holds each product of two coordinates."""
    first, second = np.triu_indices(dimensions)
    columns = np.empty((dimensions, dimensions), np.intp)
    columns[first, second] = columns[second, first] = 1 + dimensions + np.arange(len(first))
    return columns


def fit_mixture(
    moments: np.ndarray, dimensions: int, labels: np.ndarray, prior_rows: float
) -> np.ndarray:
    """Return the labels after EM from ``labels``.

    A row of ``moments`` may be the sum of several rows, which then share one posterior. Each
    covariance is shrunk towards the pooled one, which has the weight of ``prior_rows`` rows.
    """
    first, second = np.triu_indices(dimensions)
    sums, mean_moments = encode_one_hot(labels).T @ moments, (moments / moments[:, :1]).T
    for _ in range(EM_ITERATIONS):
        means, covariances = estimate_gaussians(sums, dimensions)
        sizes = sums[:, 0].clip(1e-9)
        pooled = np.tensordot(sizes / sizes.sum(), covariances, 1)
        covariances += (prior_rows / (sizes + prior_rows))[:, None, None] * (pooled - covariances)
        precisions = np.linalg.inv(covariances)
        linear = np.matvec(precisions, means)
        constant = np.vecdot(linear, means) + np.linalg.slogdet(covariances)[1]
        quadratic = precisions[:, first, second] * np.where(first == second, -0.5, -1)
        logits = np.column_stack([np.log(sizes) - constant / 2, linear, quadratic]) @ mean_moments
        # Clipping keeps exp out of the subnormal range, where it is slow.
        posteriors = np.exp((logits - logits.max(axis=0)).clip(-60), dtype=np.float32)
        sums = (posteriors / posteriors.sum(axis=0)).astype(np.float64) @ moments
    return logits.argmax(axis=0)
