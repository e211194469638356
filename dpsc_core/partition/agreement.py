"""How well partitions of the same rows agree."""

import numpy as np
from scipy import sparse

from dpsc_core.graph.kmeans import MAX_ITERATIONS
from dpsc_core.graph.labels import encode_one_hot
from dpsc_core.partition.condensed import stack_partitions


def compute_adjusted_rand_indices(
    labellings: list[np.ndarray], sizes: np.ndarray | None = None
) -> np.ndarray:
    """Return the index of each pair of ``labellings``, whose items stand for ``sizes`` rows."""
    sizes = np.ones(len(labellings[0])) if sizes is None else sizes
    clusters, row_count = stack_partitions(labellings).leaf_atoms, sizes.sum()
    overlaps = clusters @ sparse.diags_array(sizes) @ clusters.T
    counts = [labels.max() + 1 for labels in labellings]
    owners = encode_one_hot(np.arange(len(labellings)).repeat(counts))
    pairs = (owners.T @ overlaps.power(2) @ owners).toarray() - row_count
    own = pairs.diagonal()
    chance = np.outer(own, own) / max(row_count * (row_count - 1), 1)
    headroom = np.add.outer(own, own) / 2 - chance
    return np.divide(pairs - chance, headroom, out=np.ones_like(pairs), where=headroom > 0)


def find_consensus(
    labellings: list[np.ndarray], weights: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Return the labels that agree best with ``labellings``, whose items stand for ``sizes`` rows.

    This is k-means on their weighted one-hot codes (Topchy, Jain and Punch, 2003). It starts from
    the labelling with the highest weight, and keeps its cluster count.
    """
    counts, labels = [labels.max() + 1 for labels in labellings], labellings[weights.argmax()]
    codes = stack_partitions(labellings).leaf_atoms.T * np.sqrt(weights).repeat(counts)
    codes = codes.tocsr()
    for _ in range(MAX_ITERATIONS):
        shares = sizes / np.bincount(labels, sizes)[labels]
        centroids = sparse.csr_array((encode_one_hot(labels).T * shares) @ codes)
        similarities = (codes @ centroids.T).toarray() - centroids.power(2).sum(axis=1) / 2
        moved = similarities.argmax(axis=1)
        if np.array_equal(moved, labels) or len(np.unique(moved)) < centroids.shape[0]:
            break
        labels = moved
    return labels


def compute_best_jaccard(labels: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return each cluster's Jaccard index with its best match in ``other`` (Hennig, 2007)."""
    shape = int(labels.max()) + 1, int(other.max()) + 1
    cells = labels.astype(np.intp) * shape[1] + other
    shared = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
    either = shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared
    return (shared / np.maximum(either, 1)).max(axis=1)
