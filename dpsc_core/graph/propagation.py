"""Label propagation (Raghavan, Albert and Kumara, 2007)."""

import numpy as np
from scipy import sparse

from dpsc_core.graph.labels import find_row_maxima, sum_weights_by_cluster
from dpsc_core.graph.search import find_nearest

MAX_DENSE_VOTES = 2**18  # a smaller table is filled faster than a sparse product is set up


def elect_labels(
    graph: sparse.csr_array, labels: np.ndarray, label_count: int, rows: np.ndarray | None = None
) -> np.ndarray:
    """Return the label that most of the weight of each of ``rows`` leads to, or -1 if none does.

    Edges to rows with the label ``label_count`` do not count.
    """
    row_count, width = graph.shape[0], label_count + 1
    if row_count * width > MAX_DENSE_VOTES:
        votes = sum_weights_by_cluster(graph if rows is None else graph[rows], labels)
        return find_row_maxima(votes[:, :label_count])[0]
    cells = np.arange(0, row_count * width, width).repeat(np.diff(graph.indptr))
    table = np.bincount(cells + labels.take(graph.indices), graph.data, row_count * width)
    table = table.reshape(row_count, width)[slice(None) if rows is None else rows, :-1]
    winners = table.argmax(axis=1)
    return np.where(table[np.arange(len(table)), winners] > 0, winners, -1)


def propagate_labels(
    graph: sparse.csr_array, labels: np.ndarray, fixed: np.ndarray | None = None, sweeps: int = 3
) -> np.ndarray:
    """Let each row, unless ``fixed``, take the cluster that most of its edges lead to."""
    n_clusters = labels.max() + 1
    for _ in range(sweeps):
        voted = elect_labels(graph, labels, n_clusters)
        voted = np.where(voted < 0 if fixed is None else fixed | (voted < 0), labels, voted)
        while (emptied := np.bincount(voted, minlength=n_clusters) == 0)[labels].any():
            voted = np.where(emptied[labels], labels, voted)
        if np.array_equal(voted, labels):
            break
        labels = voted
    return labels


def fill_labels(
    graph: sparse.csr_array,
    labels: np.ndarray,
    points: np.ndarray,
    within: np.ndarray | None = None,
) -> np.ndarray:
    """Spread ``labels`` along ``graph`` to the rows labelled -1.

    A row that no path reaches takes the label of the nearest labelled row in ``points``. If
    ``within`` gives each row a group, that is the nearest in its own group.
    """
    unknown = labels.max() + 1
    filled = np.where(labels < 0, unknown, labels)
    while len(pending := np.flatnonzero(filled == unknown)):
        voted = elect_labels(graph, filled, unknown, pending)
        if (voted < 0).all():
            break
        filled[pending[voted >= 0]] = voted[voted >= 0]
    groups = np.zeros_like(labels) if within is None else within
    for group in np.unique(groups[pending]):
        rows = pending[groups[pending] == group]
        labelled = np.flatnonzero((groups == group) & (labels >= 0))
        filled[rows] = labels[labelled[find_nearest(points[rows], points[labelled])]]
    return filled
