"""Partitioning the rows of one cluster by themselves."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dpsc_core.graph.edges import compute_max_degree
from dpsc_core.graph.search import build_knn_graph
from dpsc_core.partition.constraints import (
    UNBOUNDED,
    Constraints,
    check_constraints,
    compute_min_size,
)
from dpsc_core.partition.landmarks import partition_landmarks
from dpsc_core.partition.linkage import build_linkage
from dpsc_core.partition.partitioner import Partition, partition
from dpsc_core.partition.results import Clustering, expand_to_all_rows
from dpsc_core.partition.spaces import MAX_DIMENSIONS, NEIGHBOUR_COUNT, build_table_evidence
from dpsc_core.preprocessing.duplicates import DistinctRows
from dpsc_core.preprocessing.pca import fit_principal_axes


class Split(NamedTuple):
    """Each of a cluster's rows' part, the linkage of those rows, and each part's stability."""

    labels: np.ndarray
    linkage: np.ndarray
    stability: np.ndarray


def split_cluster(
    rows: np.ndarray,
    embedding: np.ndarray,
    graph: sparse.csr_array,
    anchors: np.ndarray,
    weights: np.ndarray,
    n_clusters: Any,
    min_cluster_size: Any,
    rng: np.random.Generator,
) -> Split:
    """Cluster ``rows``, which index the arrays of a whole fit, into at least two parts.

    ``anchors`` has the row whose cluster each duplicate or row of weight 0 takes, and else -1.
    """
    first = np.where(anchors[rows] < 0, rows, anchors[rows])
    kept, original = np.unique(np.searchsorted(rows, first), return_inverse=True)
    distinct = DistinctRows(embedding[rows[kept]], kept, original, weights[rows])
    min_size = compute_min_size(min_cluster_size, weights.sum())
    requested = (2, UNBOUNDED) if n_clusters == "auto" else n_clusters
    count, constraints = check_constraints(requested, min_size, weights[rows].sum(), len(kept))
    constraints = constraints._replace(row_sizes=distinct.compute_multiplicities())
    subgraph = graph[rows[kept]][:, rows[kept]]
    found = _partition_subset(distinct.rows, subgraph, count, constraints, rng)

    clustering = Clustering(found, distinct.rows, np.empty((len(kept), 0)))
    labels, points, _, subgraph, references = expand_to_all_rows(
        clustering, distinct, None, constraints
    )
    top = references.expand_ranked(len(rows))
    linkage = build_linkage(subgraph, labels, points, distinct.find_duplicates(), top)
    return Split(labels, linkage, references.compute_stability(labels, found.candidates))


def _partition_subset(
    points: np.ndarray,
    graph: sparse.csr_array,
    n_clusters: int | str,
    constraints: Constraints,
    rng: np.random.Generator,
) -> Partition:
    """Cluster ``points`` in their own principal components; ``graph`` is the fit's among them."""
    centred = (points - points.mean(axis=0, dtype=np.float64)).astype(np.float32)
    components = centred @ fit_principal_axes(centred, MAX_DIMENSIONS, rng)[0]

    def cluster(indices: np.ndarray) -> Partition:
        max_degree = compute_max_degree(len(indices), n_clusters)
        edges = build_knn_graph(centred[indices], min(NEIGHBOUR_COUNT // 2, max_degree))
        evidence = build_table_evidence(components[indices], [edges], max_degree, None)
        return partition(evidence, n_clusters, rng, constraints.select_rows(indices))

    return partition_landmarks(cluster, graph, lambda: graph, components, n_clusters, rng)[1]
