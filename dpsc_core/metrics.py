"""Scores of a clustering against known classes, each between 0 and 1."""

import numpy as np
import scipy  # the submodules of both load when first used, and most runs score nothing
import sklearn
from numpy.typing import ArrayLike


def accuracy(classes: ArrayLike, clusters: ArrayLike) -> float:
    """Share of rows that are right under the best one-to-one match of clusters to classes.

    >>> accuracy(["a", "a", "b", "b"], [1, 1, 0, 1])
    0.75
    """
    counts = sklearn.metrics.cluster.contingency_matrix(*_check_labels(classes, clusters))
    return float(
        counts[scipy.optimize.linear_sum_assignment(counts, maximize=True)].sum() / counts.sum()
    )


def nmi(classes: ArrayLike, clusters: ArrayLike) -> float:
    """Mutual information over the arithmetic mean of the two entropies."""
    return float(sklearn.metrics.normalized_mutual_info_score(*_check_labels(classes, clusters)))


def purity(classes: ArrayLike, clusters: ArrayLike) -> float:
    """Share of rows that belong to the commonest class of their cluster."""
    counts = sklearn.metrics.cluster.contingency_matrix(*_check_labels(classes, clusters))
    return float(counts.max(axis=0).sum() / counts.sum())


def _check_labels(classes: ArrayLike, clusters: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    classes, clusters = np.asarray(classes), np.asarray(clusters)
    if classes.ndim != 1 or classes.shape != clusters.shape or not len(classes):
        raise ValueError(
            "classes and clusters must be non-empty lists of one label a row, of equal length; "
            f"got shapes {classes.shape} and {clusters.shape}"
        )
    return classes, clusters
