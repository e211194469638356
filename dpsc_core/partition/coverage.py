"""Choosing a few rows that cover the data, as for labelling."""

import numpy as np

from dpsc_core.graph.edges import compute_edge_lengths
from dpsc_core.graph.kmeans import compute_centroids, run_lloyd
from dpsc_core.graph.spectral import fill_empty_clusters

ROUNDS = 8


def select_medoids(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return one row for each of the consecutive ``labels``, that of the largest group first.

    Lloyd's algorithm evens out the groups, and each gives the row that is nearest to its mean.
    """
    centres, found, _ = run_lloyd(points, compute_centroids(points, labels), ROUNDS)
    labels = fill_empty_clusters(found, len(centres))
    distances = compute_edge_lengths(labels[:, None], points, centres)[:, 0]
    order = np.lexsort((distances, labels))
    medoids = order[np.searchsorted(labels[order], np.arange(len(centres)))]
    return medoids[np.argsort(-np.bincount(labels), kind="stable")]
