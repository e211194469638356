"""Candidate trees, their features and the selection, against naive implementations."""

from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist, squareform
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score, cohen_kappa_score
from sklearn.mixture import GaussianMixture

from dpsc_core.graph import propagation
from dpsc_core.graph.labels import contract_graph, encode_one_hot
from dpsc_core.graph.propagation import fill_labels
from dpsc_core.graph.search import build_knn_graph
from dpsc_core.partition import scorer
from dpsc_core.partition.agreement import find_consensus
from dpsc_core.partition.atoms import coarsen_rows
from dpsc_core.partition.condensed import (
    Tree,
    condense_hierarchy,
    measure_subtrees,
    stack_partitions,
    stack_trees,
)
from dpsc_core.partition.evidence import MEAN, PRIMARY, Evidence, build_graph_set
from dpsc_core.partition.features import FeatureExtractor
from dpsc_core.partition.gaussians import expand_moments, fit_mixture
from dpsc_core.partition.hierarchy import Hierarchy, convert_to_merges
from dpsc_core.partition.landmarks import sample_landmarks
from dpsc_core.partition.linkage import cut_linkage
from dpsc_core.partition.search import CandidateSearch
from dpsc_core.partition.selection import order_splits, select_any_clusters, select_clusters
from dpsc_core.partition.trees import link_by_density

seeds = pytest.mark.parametrize("seed", range(4))


def draw_children(leaf_count, rng):
    return linkage(rng.random((leaf_count, 2)), "average")[:, :2].astype(np.intp)


def get_masks(clusters):
    return (clusters.cluster_leaves @ clusters.leaf_atoms).toarray() > 0


def get_node_masks(leaves, children):
    return get_masks(stack_trees([Tree(leaves, children)]))


def build_evidence(points):
    return Evidence([[build_knn_graph(points, 15)]], points)


@pytest.fixture(scope="module")
def search():
    points = make_blobs([300, 150, 50], 3, cluster_std=2.5, random_state=0)[0]
    return CandidateSearch(build_evidence(points), 0, np.random.default_rng(0))


@seeds
def test_selection_equals_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    children, values = draw_children(7, rng), rng.random(13)
    masks = get_node_masks(np.arange(7), children)
    values *= masks.sum(axis=1)
    totals = {}
    for count in range(1, 8):
        disjoint = (c for c in combinations(range(13), count) if masks[list(c)].sum(0).max() == 1)
        totals[count] = max(values[list(nodes)].sum() for nodes in disjoint)
        selected = select_clusters(children, values, count, count)
        assert len(selected) == count and masks[selected].sum(axis=0).max() == 1
        assert values[selected].sum() == pytest.approx(totals[count])
    assert select_clusters(children, values, 8, 8) == []
    best = max(total for count, total in totals.items() if count > 1)
    assert values[select_any_clusters(children, values)].sum() == pytest.approx(best)


@seeds
def test_splits_follow_their_parents_in_order_of_gain(seed):
    rng = np.random.default_rng(seed)
    children, gains, available = draw_children(12, rng), rng.random(11), {10}
    for merge in order_splits(children, gains):
        assert merge == max(available, key=gains.__getitem__)
        available = available - {merge} | {child - 12 for child in children[merge] if child >= 12}
    assert not available


@seeds
def test_subtree_sizes_and_conductances(seed):
    rng = np.random.default_rng(seed)
    atoms, children = rng.permutation(90) % 30, draw_children(30, rng)
    edges = sparse.random_array((90, 90), density=0.1, rng=seed, format="csr")
    dense, masks = (edges + edges.T).toarray(), get_node_masks(atoms, children)
    sizes, conductances = measure_subtrees(
        np.bincount(atoms), children, contract_graph(edges + edges.T, atoms)
    )
    assert np.array_equal(sizes, masks.sum(axis=1))
    expected = [dense[mask][:, ~mask].sum() / dense[mask].sum() for mask in masks]
    assert np.allclose(conductances, expected, atol=1e-6)


@seeds
def test_condensing_keeps_exactly_the_merges_of_two_large_subtrees(seed):
    children = draw_children(80, np.random.default_rng(seed))
    hierarchy = Hierarchy(np.arange(80), convert_to_merges(children), np.zeros(79))
    full = get_node_masks(np.arange(80), children)
    leaves, kept = condense_hierarchy(
        hierarchy, sparse.csr_array(np.ones((80, 80))), np.ones(80), (5, 5)
    )
    is_kept = (full.sum(axis=1)[children] >= 5).all(axis=1)
    condensed = get_node_masks(leaves[leaves >= 0], kept)
    assert np.array_equal(condensed[kept], full[children[is_kept]][..., leaves >= 0])
    assert np.bincount(leaves[leaves >= 0]).min() >= 5


def test_consensus_corrects_the_independent_errors_of_labellings():
    rng = np.random.default_rng(0)
    classes, sizes = np.arange(200) % 4, rng.integers(1, 9, 200).astype(float)
    noisy = np.where(rng.random((9, 200)) < 0.1, rng.integers(4, size=(9, 200)), classes)
    labellings = [noisy[0], *(rng.permutation(4)[labels] for labels in noisy[1:])]
    assert np.array_equal(find_consensus(labellings, np.r_[1.1, np.ones(8)], sizes), classes)
    assert np.array_equal(find_consensus(labellings, np.r_[20, np.ones(8)], sizes), noisy[0])


def test_density_tree_is_single_linkage_on_mutual_reachability():
    points = make_blobs(60, 2, centers=4, cluster_std=0.3, random_state=1)[0]
    evidence = Evidence([[build_knn_graph(points, 59)]], points)
    hierarchy = link_by_density(
        coarsen_rows(build_graph_set(evidence, np.random.default_rng(0)), 0), PRIMARY
    )
    distances = cdist(points, points)
    core = np.sort(distances, axis=1)[:, 4]
    reachability = np.maximum(distances, np.maximum.outer(core, core))
    tree = linkage(squareform(reachability + 1e-3 * distances, checks=False), "single")
    for count in 2, 4, 9:
        assert adjusted_rand_score(cut_linkage(tree, count), hierarchy.cut(count)) == 1


def test_atoms_never_span_disconnected_groups():
    rng, groups = np.random.default_rng(0), np.arange(1800) % 300
    points = 100.0 * np.c_[groups // 20, groups % 20] + rng.normal(size=(1800, 2))
    atoms = coarsen_rows(build_graph_set(build_evidence(points), rng), 0)
    assert adjusted_rand_score(groups, atoms.labels) == 1


@seeds
def test_dense_and_sparse_votes_agree(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    graph = sparse.random_array((60, 60), density=0.05, rng=seed, format="csr")
    labels, rows = rng.permutation(60) % 5, rng.permutation(60)[:30]
    votes = graph.toarray()[rows] @ np.eye(5)[labels, :4]
    expected = np.where(votes.any(axis=1), votes.argmax(axis=1), -1)
    for limit in 0, 10**6:
        monkeypatch.setattr(propagation, "MAX_DENSE_VOTES", limit)
        assert np.array_equal(propagation.elect_labels(graph, labels, 4, rows), expected)


def test_features_equal_their_definitions(search):
    rng = np.random.default_rng(0)
    atoms, hierarchy = search.atoms.labels, search.trees.hierarchies[0]
    by_tree = hierarchy._replace(leaves=np.arange(atoms.max() + 1)).cut(4)
    labellings = [by_tree, rng.integers(3, size=len(by_tree))]
    clusters = stack_partitions(labellings)
    masks = get_masks(clusters)[:, atoms]
    assert len(by_tree) < len(atoms)
    assert np.array_equal(
        masks, np.hstack([encode_one_hot(c[atoms]).toarray() for c in labellings]).T
    )

    features = search.extractor.describe_clusters(clusters)[0]
    assert list(features) == search.extractor.names
    graph = search.atoms.rows.graphs[MEAN].shared.toarray()
    space = search.atoms.rows.spaces[PRIMARY]
    for index, mask in enumerate(masks):
        centred = space.components[mask] - space.components[mask].mean(axis=0)
        squares = np.square(centred).sum(axis=1)
        crossing = mask[:, None] != mask[space.neighbours]
        expected = {
            "share": mask.mean(),
            "conductance": graph[mask][:, ~mask].sum() / graph[mask].sum(),
            "0 log radius": np.log(squares.mean()) / 2,
            "0 log kurtosis": np.log(np.square(squares).mean() / squares.mean() ** 2),
            "0 boundary share": np.log((crossing.sum() + 0.1) / mask.sum() / 15),
        }
        if index < 4:
            nodes = get_node_masks(*search.trees.candidates[2].tree)[:, atoms]
            expected["ward match"] = max(cohen_kappa_score(mask, node) for node in nodes)
        assert {name: features[name][index] for name in expected} == pytest.approx(
            expected, abs=1e-3
        )


def test_features_do_not_depend_on_the_block_size(search, monkeypatch):
    expected = search.extractor.tree_features
    monkeypatch.setattr("dpsc_core.partition.features.MAX_BLOCK_PAIRS", 7 * len(expected))
    extractor = FeatureExtractor(search.atoms, search.trees)
    assert len(expected) > 14
    assert np.allclose(extractor.tree_features, expected, atol=1e-5)


def test_features_do_not_depend_on_units():
    points = make_blobs(200, 3, random_state=0)[0]
    first, second = (
        CandidateSearch(build_evidence(rows), 0, np.random.default_rng(0)).extractor.tree_features
        for rows in (points, 2.0**30 * points)
    )
    assert np.allclose(first, second, atol=1e-4)


def test_the_mixture_matches_scikit_learn():
    x, y = make_blobs([300, 100], 2, cluster_std=[2, 0.7], center_box=(-3, 3), random_state=1)
    expected = GaussianMixture(2, tol=1e-8, random_state=0).fit_predict(x)
    assert adjusted_rand_score(expected, fit_mixture(expand_moments(x), 2, y, 0)) > 0.97


def test_unreachable_rows_join_the_nearest_row_of_their_group():
    graph, points = sparse.csr_array((4, 4)), np.array([[0.0], [1], [9], [8]])
    labels = np.array([0, -1, 1, -1])
    assert fill_labels(graph, labels, points).tolist() == [0, 0, 1, 1]
    assert fill_labels(graph, labels, points, np.array([0, 1, 1, 0])).tolist() == [0, 1, 1, 0]


def test_landmarks_include_a_small_separate_group():
    points = np.random.default_rng(0).normal(size=(6000, 3))
    points[:15] += 30
    graph = build_knn_graph(points, 10).matrix()
    landmarks = sample_landmarks(graph, 200, np.random.default_rng(0))
    assert landmarks[:15].tolist() == list(range(15))
    assert len(landmarks) <= 215


def test_the_weights_are_small_plain_arrays():
    assert scorer.WEIGHTS_PATH.stat().st_size < 300_000
    with np.load(scorer.WEIGHTS_PATH, allow_pickle=False) as arrays:
        assert all(np.isfinite(array).all() for array in arrays.values())
