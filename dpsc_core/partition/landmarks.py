"""Large input: partition a sample of landmarks, then spread its labels over a graph of all rows."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dpsc_core.graph.labels import list_members
from dpsc_core.graph.propagation import fill_labels, propagate_labels
from dpsc_core.partition.multilevel import refine_multilevel
from dpsc_core.partition.partitioner import Partition
from dpsc_core.runtime.blocks import sample_rows

LANDMARKS = 5000
MAX_LANDMARKS = 20_000
CLUSTER_ROWS, MIN_CLUSTER_ROWS = 200, 20
SWEEPS = 10


def partition_landmarks(
    cluster: Callable[[np.ndarray], Partition],
    nearest: sparse.csr_array,
    build_graph: Callable[[], sparse.csr_array],
    points: np.ndarray,
    n_clusters: int | str,
    rng: np.random.Generator,
    min_count: int = LANDMARKS,
    cluster_rows: int = CLUSTER_ROWS,
) -> tuple[np.ndarray, Partition]:
    """Return the row indices of the landmarks that ``cluster`` is given, and all rows' partition.

    ``nearest`` has each row's edges to its nearest neighbours, and labels spread along the graph
    from ``build_graph``. Many clusters get ``cluster_rows`` landmarks each, whether those clusters
    are requested or found.
    """
    count = n_clusters if isinstance(n_clusters, int) else 0
    while True:
        size = max(min_count, min(cluster_rows * count, MAX_LANDMARKS), 2 * count)
        landmarks = sample_landmarks(nearest, size, rng)
        found = cluster(landmarks)
        if len(landmarks) == len(points):
            return landmarks, found
        if count or MIN_CLUSTER_ROWS * found.labels.max() < size:
            break
        count = int(found.labels.max()) + 1
    graph, seeds = build_graph(), np.full(len(points), -1)
    seeds[landmarks] = found.labels
    labels = propagate_labels(graph, fill_labels(graph, seeds, points), sweeps=SWEEPS)
    return landmarks, found._replace(
        labels=refine_multilevel(graph, labels),
        graph=graph,
        sample_indices=landmarks[found.sample_indices],
    )


def sample_landmarks(graph: sparse.csr_array, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw ``count`` rows uniformly, and more from each separate group that would have too few.

    Such a group is a strongly connected component that no edge of ``graph`` leaves.
    """
    uniform = sample_rows(graph.shape[0], count, rng)
    components = connected_components(graph, connection="strong")[1]
    sources, targets = components.repeat(np.diff(graph.indptr)), components[graph.indices]
    is_closed = np.bincount(sources[sources != targets], minlength=components.max() + 1) == 0
    rows = np.flatnonzero(is_closed[components])
    groups = list_members(np.unique(components[rows], return_inverse=True)[1])
    quota = min(MIN_CLUSTER_ROWS, MAX_LANDMARKS // len(groups))
    is_drawn = np.zeros(graph.shape[0], bool)
    is_drawn[uniform] = True
    for group in (rows[indices] for indices in groups):
        if (deficit := quota - np.count_nonzero(is_drawn[group])) > 0:
            is_drawn[rng.permutation(group[~is_drawn[group]])[:deficit]] = True
    return np.flatnonzero(is_drawn)
