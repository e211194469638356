"""The partitioner's parts, against plain implementations."""

from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from scipy.cluster.hierarchy import cut_tree, is_monotonic, is_valid_linkage
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from dpsc_core.graph.edges import Edges, build_shared_neighbour_graph, expand_graph
from dpsc_core.graph.labels import compute_cut_weight, contract_graph, sum_weights_by_cluster
from dpsc_core.graph.search import build_knn_graph
from dpsc_core.metrics import accuracy
from dpsc_core.partition.agreement import compute_adjusted_rand_indices
from dpsc_core.partition.hierarchy import agglomerate
from dpsc_core.partition.linkage import build_linkage, cut_linkage
from dpsc_core.partition.partitioner import Evidence, partition
from dpsc_core.partition.subspaces import CODING_RIDGE, CodingRates, minimise_coding_rate
from dpsc_core.preprocessing.duplicates import find_first_copies, remove_duplicates

seeds = pytest.mark.parametrize("seed", range(3))


def random_graph(n, seed):
    edges = sparse.random_array((n, n), density=0.15, rng=seed, format="csr")
    return edges + edges.T


@seeds
def test_reciprocal_rounds_give_greedy_average_linkage(seed):
    graph, clusters = random_graph(40, seed), [[row] for row in range(40)]
    hierarchy, dense = agglomerate(graph, np.eye(40)), graph.toarray()
    while len(clusters) > 1:
        a, b = max(combinations(clusters, 2), key=lambda pair: dense[np.ix_(*pair)].mean())
        clusters = [rows for rows in clusters if rows not in (a, b)] + [a + b]
        labels = hierarchy.cut(len(clusters))
        assert sorted(map(sorted, clusters)) == sorted(
            np.flatnonzero(labels == c).tolist() for c in range(len(clusters))
        )


@seeds
def test_the_linkage_is_scipys_and_holds_the_clusters_and_the_copies(seed):
    rng = np.random.default_rng(seed)
    labels, copy_of = rng.integers(4, size=50), np.r_[:50, rng.integers(5, size=30)]
    graph = sparse.csr_array(sparse.block_diag([random_graph(25, seed)] * 2))
    graph, duplicate_of = (
        expand_graph(graph, np.arange(50), copy_of),
        np.r_[[-1] * 50, copy_of[50:]],
    )
    linkage = build_linkage(graph, labels[copy_of], rng.random((80, 2)), duplicate_of)
    assert is_valid_linkage(linkage) and is_monotonic(linkage)
    assert accuracy(labels[copy_of], cut_linkage(linkage, 4)) == 1
    assert accuracy(copy_of, cut_linkage(linkage, 50)) == 1
    for k in (1, 3, 17):
        assert accuracy(cut_tree(linkage, k)[:, 0], cut_linkage(linkage, k)) == 1


def test_shared_neighbour_weights_against_sets():
    edges = build_knn_graph(np.random.default_rng(0).normal(size=(30, 3)), 5)
    circles, expected = [{i, *row} for i, row in enumerate(edges.neighbours)], np.zeros((30, 30))
    for (i, rank), j in np.ndenumerate(edges.neighbours):
        expected[i, j] = len(circles[i] & circles[j]) ** 2 / (rank + 1) ** 0.5
    expected /= expected.sum(axis=1, keepdims=True)
    assert np.allclose(build_shared_neighbour_graph(edges).toarray(), (expected + expected.T) / 2)


@seeds
def test_agreement_is_the_adjusted_rand_index(seed):
    a, b = np.random.default_rng(seed).integers(5, size=(2, 80))
    b[:40] = a[:40]
    sizes = np.arange(80) % 3 + 1
    expected = adjusted_rand_score(a.repeat(sizes), b.repeat(sizes))
    assert np.allclose(
        compute_adjusted_rand_indices([a, b], 1.0 * sizes), [[1, expected], [expected, 1]]
    )


@pytest.mark.parametrize("n", [6, 60])
def test_the_coding_rate_matches_its_formula(n):
    z = np.random.default_rng(0).normal(size=(n, 8))
    covariance = np.cov(z.T, bias=True)
    expected = np.linalg.slogdet(np.eye(8) + 8 * covariance / CODING_RIDGE)[1]
    rates = CodingRates(z, np.arange(n) % 3, 3)
    assert rates.measure_partition(np.zeros(3, int)) == pytest.approx(expected, rel=1e-4)


def test_split_and_merge_repairs_a_cut_cluster_and_a_joined_pair():
    x, y = make_blobs(300, 12, centers=3, random_state=0)
    wrong = np.where(y > 0, 2, x[:, 0] > np.median(x[y == 0, 0]))
    graph = build_shared_neighbour_graph(build_knn_graph(x, 10)).toarray()
    rates = CodingRates(x / 25, np.arange(300), 300)
    assert accuracy(y, minimise_coding_rate(graph, wrong, rates, np.random.default_rng(0))) == 1


def test_the_informative_view_wins():
    x, y = make_blobs([400, 80, 30], 12, random_state=0)
    rng = np.random.default_rng(0)
    noise = Edges(rng.integers(510, size=(510, 10)), np.ones((510, 10), np.float32))
    found = partition(Evidence([[build_knn_graph(x, 10)], [noise], [noise]], x), 3, rng)
    assert accuracy(y, found.labels) == 1


@pytest.mark.parametrize("shape", [(60, 2), (500, 1), (400, 8), (80, 300)])
def test_a_gaussian_is_told_from_two(shape):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape)
    for expected in np.zeros(len(x), int), np.arange(len(x)) % 2:
        points = x + 12 * expected[:, None]
        found = partition(Evidence([[build_knn_graph(points, 15)]], points), "auto", rng)
        assert accuracy(expected, found.labels) == 1


@pytest.mark.parametrize("shape", [(400, 12), (3000, 100), (400, 6, 6)])
def test_near_duplicates_are_found_and_nothing_else(shape):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape)
    assert len(remove_duplicates(x, find_first_copies(x), 3).kept) == len(x)
    source = rng.permutation(np.repeat(np.arange(len(x)), rng.integers(1, 12, len(x))))
    noisy = x[source] + rng.normal(0, 0.03, x[source].shape)
    found = remove_duplicates(noisy, find_first_copies(noisy), 3)
    assert np.array_equal(source[found.kept[found.original]], source)
    assert len(found.kept) < 1.02 * len(x)


@seeds
@pytest.mark.parametrize("k", [3, 300])
def test_sums_of_links_by_cluster(seed, k):
    graph, labels = random_graph(400, seed), np.random.default_rng(seed).integers(k, size=400)
    one_hot, dense = np.eye(labels.max() + 1)[labels], graph.toarray()
    assert np.allclose(sum_weights_by_cluster(graph, labels).toarray(), dense @ one_hot)
    assert np.allclose(contract_graph(graph, labels).toarray(), one_hot.T @ dense @ one_hot)
    assert np.isclose(compute_cut_weight(graph, labels), dense[labels[:, None] != labels].sum())
