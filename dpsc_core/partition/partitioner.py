"""One partition from several graphs, without labels: generate candidates, score them, select."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dpsc_core.graph.edges import expand_graph
from dpsc_core.graph.labels import compact_labels
from dpsc_core.graph.search import build_knn_graph, find_nearest
from dpsc_core.partition import scorer
from dpsc_core.partition.constraints import UNCONSTRAINED, Constraints
from dpsc_core.partition.evidence import MEAN, Evidence
from dpsc_core.partition.hierarchy import Hierarchy
from dpsc_core.partition.outlier_scores import detect_outliers
from dpsc_core.partition.search import CandidateSearch
from dpsc_core.runtime.threads import use_single_thread

__all__ = ["Evidence", "Partition", "partition"]


class Partition(NamedTuple):
    """The selected labels, the mean graph, and the candidates that they were selected from."""

    labels: np.ndarray
    graph: sparse.csr_array
    count_scores: dict[int, float]
    sample_indices: np.ndarray
    """The rows that ``candidates``, ``hierarchies`` and ``search`` cover."""
    candidates: list[np.ndarray]
    hierarchies: list[Hierarchy]
    search: CandidateSearch | None = None


@use_single_thread()
def partition(
    evidence: Evidence,
    n_clusters: int | str,
    rng: np.random.Generator,
    constraints: Constraints = UNCONSTRAINED,
) -> Partition:
    """Cluster the rows into ``n_clusters``, or into as many as ``"auto"`` finds and is allowed.

    Outliers are excluded, and then join the cluster of the nearest other row.
    """
    points, cluster_count = evidence.points, 0 if n_clusters == "auto" else int(n_clusters)
    if len(points) == 1:
        scores = {} if cluster_count else {1: 1.0}
        return Partition(
            np.zeros(1, np.intp), sparse.csr_array((1, 1)), scores, np.arange(1), [], []
        )
    kept = find_inliers(evidence)
    kept |= max(cluster_count, constraints.min_count) > kept.sum()
    search = CandidateSearch(
        evidence.select_rows(kept), cluster_count, rng, constraints.select_rows(kept)
    )
    selection = search.select_partition(scorer.get_default_scorer(), rng)

    sample_indices, nearest = np.flatnonzero(kept), np.cumsum(kept) - 1
    if not kept.all():
        # The method's strongest edge decides, unless it leads to another outlier.
        strongest = evidence.views[0][0].neighbours[~kept, 0]
        closest = find_nearest(points[~kept], points[kept])
        nearest[~kept] = np.where(kept[strongest], nearest[strongest], closest)
    return Partition(
        compact_labels(selection.labels)[nearest],
        expand_graph(
            search.atoms.rows.graphs[MEAN].shared, sample_indices, sample_indices[nearest]
        ),
        selection.count_scores,
        sample_indices,
        selection.runners_up,
        search.trees.hierarchies,
        search,
    )


def find_inliers(evidence: Evidence) -> np.ndarray:
    """Mark the rows that may shape clusters.

    An encoder can isolate an ordinary noisy image, so its pixels must be outlying too.
    """
    neighbours, pixels = evidence.views[0][0].neighbours, evidence.alternative
    is_outlier = detect_outliers(neighbours, evidence.points)
    if evidence.subspaces and pixels is not None and is_outlier.any():
        is_outlier &= detect_outliers(
            build_knn_graph(pixels, neighbours.shape[1]).neighbours, pixels
        )
    return ~is_outlier
