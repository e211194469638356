"""The hierarchy over every row, in SciPy's linkage format, and its cuts."""

import numpy as np
from scipy import sparse

from dpsc_core.graph.labels import compact_labels, drop_cut_edges
from dpsc_core.graph.propagation import fill_labels
from dpsc_core.partition.constraints import Constraints
from dpsc_core.partition.hierarchy import (
    Hierarchy,
    agglomerate,
    convert_to_children,
    convert_to_merges,
    find_connected_components,
)


def build_linkage(
    graph: sparse.csr_array,
    labels: np.ndarray,
    points: np.ndarray,
    duplicate_of: np.ndarray,
    top: Hierarchy | None = None,
) -> np.ndarray:
    """Return average linkage on ``graph`` that completes each cluster before it joins any two.

    If given, ``top`` supplies the last merges. Its leaves lie within clusters, and are -1 for the
    rows that it does not cover. A duplicate is first merged, at height 0, with its original. Above
    that, a height is the share of the way, in log steps, to one cluster.
    """
    n, originals = len(labels), np.flatnonzero(duplicate_of < 0)
    copy_of = np.where(duplicate_of < 0, np.arange(n), duplicate_of)
    if len(originals) < n:
        graph, labels, points = graph[originals][:, originals], labels[originals], points[originals]
    if top is None:
        merges = agglomerate(graph, points, within=labels).merges
    else:
        merges = _extend_hierarchy(
            top._replace(leaves=top.leaves[originals]), graph, labels, points
        )
    merges = originals[merges]
    order = np.argsort(copy_of, kind="stable")
    sizes = np.bincount(copy_of)
    rank = np.arange(n) - (np.cumsum(sizes) - sizes)[copy_of[order]]
    # Copies pair up like a tournament: a chain would be too deep for SciPy to draw.
    steps = rank & -rank
    later = np.flatnonzero(rank)[np.argsort(steps[rank > 0], kind="stable")]
    pairs = np.r_[np.c_[order[later - steps[later]], order[later]], merges]
    return _convert_to_linkage(pairs, len(originals))


def graft_linkage(
    linkage: np.ndarray, cluster_count: int, rows: np.ndarray, subtree: np.ndarray, part_count: int
) -> np.ndarray:
    """Return ``linkage`` with the cluster of ``rows`` replaced by their own linkage, ``subtree``.

    That cluster is one of ``cluster_count``, and its ``part_count`` parts come next from the root.
    """
    pairs, inner = (convert_to_merges(tree[:, :2].astype(np.intp)) for tree in (linkage, subtree))
    is_upper = np.arange(len(pairs)) > len(pairs) - cluster_count
    is_kept = is_upper | ~np.isin(pairs[:, 0], rows)
    # Heights are at most 1. Equal ones keep their order.
    heights = np.r_[
        (linkage[:, 2] + 4 * is_upper)[is_kept],
        subtree[:, 2] + 2 * (np.arange(len(inner)) > len(inner) - part_count),
    ]
    pairs = np.r_[pairs[is_kept], rows[inner]][heights.argsort(kind="stable")]
    return _convert_to_linkage(pairs, int(np.count_nonzero(linkage[:, 2])) + 1)


def count_large_cuts(linkage: np.ndarray, constraints: Constraints) -> int:
    """Return the cluster count up to which every cut of ``linkage`` has large enough clusters."""
    children = linkage[::-1, :2].astype(np.intp)
    shares = _sum_subtrees(children[::-1], constraints.compute_shares(np.arange(len(linkage) + 1)))
    is_allowed = constraints.is_large_enough(shares[children].min(axis=1))
    return 1 + int(np.logical_and.accumulate(is_allowed).sum())


def cut_linkage(linkage: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return the labels before the last ``n_clusters - 1`` merges."""
    n = len(linkage) + 1
    children = linkage[: n - n_clusters, :2].astype(np.intp)
    pairs = np.c_[children.ravel(), np.repeat(n + np.arange(len(children)), 2)]
    return find_connected_components(pairs, n + len(children))[:n]


def _convert_to_linkage(pairs: np.ndarray, distinct_count: int) -> np.ndarray:
    """Return the linkage that merges the clusters of each of ``pairs`` of rows in turn."""
    children, n = np.sort(convert_to_children(pairs), axis=1), len(pairs) + 1
    remaining = np.minimum(np.arange(n - 1, 0, -1), distinct_count)
    heights = 1 - np.log(remaining) / np.log(max(distinct_count, 2))
    return np.c_[children, heights, _sum_subtrees(children, np.ones(n))[n:]]


def _sum_subtrees(children: np.ndarray, leaf_values: np.ndarray) -> np.ndarray:
    totals = leaf_values.tolist()
    for left, right in children.tolist():
        totals.append(totals[left] + totals[right])
    return np.array(totals)


def _extend_hierarchy(
    top: Hierarchy, graph: sparse.csr_array, labels: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """Return merges of all rows: average linkage within each leaf of ``top``, and then its own."""
    leaf_count, cluster_count = len(top.merges) + 1, labels.max() + 1
    # A cluster with no row in `top` becomes one more leaf, which is merged last.
    is_covered = np.bincount(labels, top.leaves >= 0) > 0
    leaves = np.where(is_covered[labels], top.leaves, leaf_count + labels)
    leaves = fill_labels(drop_cut_edges(graph, labels), leaves, points, within=labels)
    used, first_rows = np.unique(leaves, return_index=True)
    merges = agglomerate(graph, points, within=compact_labels(leaves)).merges
    upper = np.r_[
        top.merges, np.c_[np.zeros(cluster_count, int), leaf_count + np.arange(cluster_count)]
    ]
    # A leaf that holds only duplicates has no row here, so its merge is skipped.
    rows = np.full(leaf_count + cluster_count, -1)
    rows[used] = first_rows
    node_rows, upper_merges = rows.tolist(), []
    for left, right in convert_to_children(upper).tolist():
        node_rows.append(max(node_rows[left], node_rows[right]))
        if min(node_rows[left], node_rows[right]) >= 0:
            upper_merges.append((node_rows[left], node_rows[right]))
    return np.r_[merges[: len(labels) - len(used)], np.array(upper_merges, np.intp).reshape(-1, 2)]
