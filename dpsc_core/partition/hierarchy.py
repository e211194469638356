"""Agglomerative clustering of a graph, by rounds of reciprocal nearest neighbours.

For average linkage that gives the greedy algorithm's tree (Sumengen and others, 2021), and every
round is a few sparse products.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from dpsc_core.graph.kmeans import compute_centroids
from dpsc_core.graph.labels import (
    compact_labels,
    contract_graph,
    drop_cut_edges,
    find_row_maxima,
    list_members,
)


class Hierarchy(NamedTuple):
    """Each row's leaf ``(n,)``, and the ``(leaves - 1, 2)`` pairs of leaves that merge, in order.

    A merge joins the clusters that hold its two leaves. Its ``strengths`` fall to 0, for clusters
    that no edge joins.
    """

    leaves: np.ndarray
    merges: np.ndarray
    strengths: np.ndarray

    def cut(self, n_clusters: int) -> np.ndarray:
        """Return labels for ``n_clusters``, or for as many as there are leaves."""
        n = len(self.merges) + 1
        return find_connected_components(self.merges[: max(n - n_clusters, 0)], n)[self.leaves]


def find_connected_components(pairs: np.ndarray, n: int) -> np.ndarray:
    """Return the groups that ``n`` items fall into when ``pairs`` of them are joined."""
    graph = sparse.coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(n, n))
    return connected_components(graph, directed=False)[1]


def group_first_neighbours(graph: sparse.csr_array) -> np.ndarray:
    """Join each row to its strongest edge (Sarfraz and others, 2019): many small, pure groups."""
    strongest, rows = find_row_maxima(graph)[0], np.arange(graph.shape[0])
    return find_connected_components(
        np.c_[rows, np.where(strongest < 0, rows, strongest)], len(rows)
    )


def agglomerate(
    graph: sparse.csr_array,
    points: np.ndarray,
    sizes: np.ndarray | None = None,
    power: float = 1.0,
    within: np.ndarray | None = None,
) -> Hierarchy:
    """Merge the nodes of ``graph`` by the weight between two clusters over (nₐ n_b)^``power``.

    A node stands for ``sizes`` rows, by default one. A power of 1 is average linkage, and a lower
    one lets large clusters grow sooner. Clusters with no edges between them merge last, by their
    centroids in ``points``. ``within`` labels the nodes with groups, each of which is completed
    before any two are joined.
    """
    nodes = np.arange(graph.shape[0])
    sizes = np.ones(len(nodes)) if sizes is None else sizes
    if within is None or not within.any():
        return Hierarchy(nodes, *_merge_groups(graph, sizes, points, 0 * nodes, power))
    inside = _merge_groups(drop_cut_edges(graph, within), sizes, points, within, power)
    _, merges, strengths = agglomerate(
        contract_graph(graph, within),
        compute_centroids(points, within, sizes),
        np.bincount(within, sizes),
        power,
    )
    representatives = np.unique(within, return_index=True)[1]
    return Hierarchy(nodes, np.r_[inside[0], representatives[merges]], np.r_[inside[1], strengths])


def link_centroids(centroids: np.ndarray) -> Hierarchy:
    """Merge ``centroids`` by Ward's criterion."""
    merges = _link_points(centroids, "ward")[0]
    return Hierarchy(np.arange(len(centroids)), merges, np.zeros(len(merges)))


def complete_forest(merges: np.ndarray, points: np.ndarray) -> Hierarchy:
    """Return the hierarchy of ``points`` that begins with ``merges``, then joins centroids."""
    components = find_connected_components(merges, len(points))
    first_rows = np.unique(components, return_index=True)[1]
    merges = np.r_[
        merges, first_rows[_link_points(compute_centroids(points, components), "average")[0]]
    ]
    return Hierarchy(np.arange(len(points)), merges, np.zeros(len(merges)))


def convert_to_children(merges: np.ndarray) -> np.ndarray:
    """Return the two nodes that each merge joins; merge ``i`` is node ``len(merges) + 1 + i``."""
    parents, children = list(range(2 * len(merges) + 1)), []
    for node, (a, b) in enumerate(merges.tolist(), len(merges) + 1):
        while parents[a] != a:
            parents[a] = a = parents[parents[a]]
        while parents[b] != b:
            parents[b] = b = parents[parents[b]]
        parents[a] = parents[b] = node
        children.append((a, b))
    return np.array(children, np.intp).reshape(-1, 2)


def convert_to_merges(children: np.ndarray) -> np.ndarray:
    """Return a leaf of each of the two ``children`` of every merge."""
    leaves = list(range(len(children) + 1))
    for left in children[:, 0].tolist():
        leaves.append(leaves[left])
    return np.array(leaves)[children]


def _link_points(points: np.ndarray, method: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the merges of SciPy's linkage ``method``, and their distances."""
    if len(points) < 2:
        return np.empty((0, 2), np.intp), np.empty(0)
    centred = points - points.mean(axis=0, dtype=np.float64)
    gram = centred @ centred.T  # several times as fast as pdist
    squares = squareform(gram.diagonal() + gram.diagonal()[:, None] - 2 * gram, checks=False)
    tree = linkage(np.sqrt(squares.clip(0)), method)
    return convert_to_merges(tree[:, :2].astype(np.intp)), tree[:, 2]


def _merge_groups(
    weights: sparse.csr_array,
    sizes: np.ndarray,
    points: np.ndarray,
    groups: np.ndarray,
    power: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the merges that make each of the ``groups`` one cluster, and their strengths."""
    representatives, ceilings = np.arange(len(sizes)), np.full(len(sizes), np.inf)
    positions, counts = representatives.copy(), sizes.astype(float)
    pairs, strengths = [np.empty((0, 2), np.intp)], [np.empty(0)]
    edges = weights.tocoo()
    is_upper = edges.row < edges.col
    first, second, totals = (values[is_upper] for values in (*edges.coords, edges.data))
    # Ties would let only one pair a round be reciprocal.
    totals = totals * (1 + 1e-6 * np.random.default_rng(0).random(len(totals)))
    while len(totals):
        scale = counts**-power
        similarity = totals * scale[first] * scale[second]
        best = np.zeros(len(representatives))
        for ends in first, second:
            np.maximum.at(best, ends, similarity)
        mutual = np.flatnonzero((similarity == best[first]) & (similarity == best[second]))
        ends = np.concatenate([first[mutual], second[mutual]])
        alone = (np.bincount(ends)[ends] == 1).reshape(2, -1).all(axis=0)
        mutual = mutual[alone] if alone.any() else mutual[:1]
        kept, removed = first[mutual], second[mutual]
        ceilings[kept] = np.minimum(
            similarity[mutual], np.minimum(ceilings[kept], ceilings[removed])
        )
        pairs.append(np.column_stack([representatives[kept], representatives[removed]]))
        strengths.append(ceilings[kept])

        target = np.arange(len(representatives))
        target[removed] = kept
        stays, target = target == np.arange(len(representatives)), compact_labels(target)
        representatives, ceilings, counts = (
            representatives[stays],
            ceilings[stays],
            np.bincount(target, counts),
        )
        positions = target[positions]
        first, second, totals = _sum_parallel_edges(
            target[first], target[second], totals, len(representatives)
        )
    order = np.argsort(-np.concatenate(strengths), kind="stable")
    last = representatives[
        _merge_by_distance(compute_centroids(points, positions, sizes), groups[representatives])
    ]
    connected = np.concatenate(pairs)[order]
    return np.r_[connected, last], np.r_[np.concatenate(strengths)[order], np.zeros(len(last))]


def _sum_parallel_edges(
    first: np.ndarray, second: np.ndarray, weights: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each pair of different ends once, the lower first, with the sum of its weights."""
    apart = np.flatnonzero(first != second)
    keys = (np.minimum(first, second).astype(np.int64) * n + np.maximum(first, second))[apart]
    order = np.argsort(keys)
    keys = keys[order]
    new = np.ones(len(keys), bool)
    new[1:] = keys[1:] != keys[:-1]
    starts = np.flatnonzero(new)
    first, second = np.divmod(keys[starts], n)
    return first, second, np.add.reduceat(weights[apart[order]], starts)


def _merge_by_distance(centres: np.ndarray, groups: np.ndarray) -> np.ndarray:
    merges, distances = [], []
    for rows in list_members(groups):
        pairs, heights = _link_points(centres[rows], "average")
        merges.append(rows[pairs])
        distances.append(heights)
    return np.concatenate(merges)[np.concatenate(distances).argsort(kind="stable")]
