from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy.cluster.hierarchy import is_monotonic, is_valid_linkage
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from dpsc_core.partition.constraints import Constraints, assign_with_min_size
from dpsc_core.partition.selection import select_clusters
from dpsc_jax import DPSC
from forest_np import DRFGMM, ForestClustering

all_estimators = pytest.mark.parametrize("estimator", [DPSC, ForestClustering, DRFGMM])


def make_separated_blobs(sizes, seed=0):
    centres = 20 * np.c_[np.arange(len(sizes)) % 4, np.arange(len(sizes)) // 4]
    return make_blobs(sizes, centers=centres, random_state=seed)


def make_nested_blobs():
    """Three distant groups, of which the first has three parts. 30 rows are duplicates."""
    centres = np.array([[0, 0, 0], [8, 0, 0], [0, 8, 0], [90, 90, 0], [0, 90, 90]])
    x, y = make_blobs([90, 70, 50, 80, 80], centers=centres, random_state=0)
    return np.r_[x, x[:30]], np.r_[y, y[:30]]


def make_categories(sizes):
    rng = np.random.default_rng(0)
    y = np.arange(len(sizes)).repeat(sizes)
    levels = np.where(rng.random((6, len(y))) < 0.9, y, rng.integers(len(sizes), size=(6, len(y))))
    return pl.DataFrame({f"q{j}": np.array(list("abcdef"))[v] for j, v in enumerate(levels)}), y


def test_selection_in_a_range_matches_exhaustive_search():
    children = np.array([[0, 1], [2, 3], [6, 7], [4, 5], [8, 9]])
    leaves = [{leaf} for leaf in range(6)]
    for left, right in children:
        leaves.append(leaves[left] | leaves[right])
    rng = np.random.default_rng(0)
    for _ in range(40):
        values = np.where(rng.random(11) < 0.3, -np.inf, rng.random(11))
        low, high = sorted(rng.integers(1, 8, 2))
        totals = [
            values[list(nodes)].sum()
            for count in range(low, high + 1)
            for nodes in combinations(range(11), count)
            if all(not leaves[a] & leaves[b] for a, b in combinations(nodes, 2))
        ]
        selected = select_clusters(children, values, low, high)
        total = values[selected].sum() if selected else -np.inf
        assert total == pytest.approx(max(totals, default=-np.inf))


def test_assignment_meets_any_feasible_minimum_and_moves_no_more_rows_than_needed():
    rng = np.random.default_rng(0)
    for _ in range(30):
        labels = np.r_[np.arange(4), rng.choice(4, 96, p=rng.dirichlet(np.ones(4)))]
        min_size = rng.integers(1, 26)
        constraints = Constraints(min_share=min_size / 100)
        assigned = assign_with_min_size(labels, rng.normal(size=(100, 3)), constraints)
        assert np.bincount(assigned).min() >= min_size
        assert (assigned != labels).sum() == (min_size - np.bincount(labels)).clip(0).sum()


@all_estimators
def test_a_range_bounds_the_count(estimator):
    x, y = make_separated_blobs([40] * 6)
    inside = estimator((4, 8), random_state=0).fit(x)
    assert adjusted_rand_score(y, inside.labels_) == 1
    for low, high in (2, 4), (8, 11):
        model = estimator((low, high), random_state=0).fit(x)
        assert low <= model.n_clusters_ <= high
        assert all(low <= count <= high for count in model.count_scores_)


def test_a_range_holds_without_clusters_and_with_known_labels():
    x = np.random.default_rng(0).normal(size=(300, 3))
    assert ForestClustering((1, 5), random_state=0).fit(x).n_clusters_ == 1
    assert 4 <= ForestClustering((4, 8), random_state=0).fit(x).n_clusters_ <= 8
    x, y = make_separated_blobs([40] * 6)
    known = np.where((np.arange(len(y)) < 30) & (y < 3), y, -1)
    assert 3 <= ForestClustering((2, 4), random_state=0).fit(x, known=known).n_clusters_ <= 4


@all_estimators
def test_no_cluster_is_under_the_minimum_size_in_a_fit_or_a_recut(estimator, tmp_path):
    x, y = make_separated_blobs([150, 120, 100, 14, 12])
    assert estimator(random_state=0).fit(x).n_clusters_ == 5
    model = estimator(min_cluster_size=25, random_state=0).fit(x)
    assert model.n_clusters_ == 3
    assert adjusted_rand_score(y[y < 3], model.labels_[y < 3]) == 1
    model.save(tmp_path / "model.dpsc")
    loaded = estimator.load(tmp_path / "model.dpsc")
    max_count = loaded.compute_max_cluster_count()
    assert max_count >= 6
    for count in range(1, max_count + 1):
        assert np.bincount(loaded.recut(count).labels_).min() >= 25
    with pytest.raises(ValueError, match=f"at most {max_count} clusters"):
        loaded.recut(max_count + 1)
    shares = np.bincount(estimator(5, min_cluster_size=0.15, random_state=0).fit_predict(x)) / 396
    assert len(shares) == 5 and shares.min() >= 0.15


def test_the_minimum_size_holds_after_labels_spread_from_landmarks(monkeypatch):
    monkeypatch.setattr("forest_np.clustering.LANDMARKS", 300)
    x = np.random.default_rng(0).lognormal(size=(1500, 3))
    labels = ForestClustering(5, min_cluster_size=280, random_state=0).fit_predict(x)
    assert len(set(labels)) == 5 and np.bincount(labels).min() >= 280


def test_latent_classes_obey_the_constraints():
    frame, _ = make_categories([200, 150, 100, 20])
    assert ForestClustering(random_state=0).fit(frame).n_clusters_ == 4
    assert ForestClustering((2, 3), random_state=0).fit(frame).n_clusters_ == 3
    model = ForestClustering(min_cluster_size=60, random_state=0).fit(frame)
    assert model.n_clusters_ == 3 and np.bincount(model.labels_).min() >= 60


@pytest.mark.parametrize(
    ("parameters", "sample_weight", "message"),
    [
        ({"n_clusters": (5, 2)}, None, "low <= high"),
        ({"n_clusters": (2.5, 4)}, None, "must be integers"),
        ({"n_clusters": (70, 80)}, None, "60 distinct rows"),
        ({"n_clusters": 4, "min_cluster_size": 20}, None, "at most 3 clusters"),
        ({"min_cluster_size": 61}, None, "at most 0 clusters"),
        ({"min_cluster_size": 2.5}, None, "whole number of rows"),
        ({"n_clusters": 2, "min_cluster_size": 0.4}, [900] + [1] * 59, "Found no 2 clusters"),
        ({"n_clusters": 3}, [1, 1] + [0] * 58, "2 distinct rows"),
        ({}, [1] * 59, "expected \\(60,\\)"),
        ({}, [-1] + [1] * 59, "negative"),
        ({}, [np.nan] + [1] * 59, "sample_weight contains NaN"),
    ],
)
def test_a_constraint_that_cannot_be_met_names_the_cause(parameters, sample_weight, message):
    x = make_separated_blobs([30, 30])[0]
    with pytest.raises(ValueError, match=message):
        ForestClustering(**parameters, random_state=0).fit(x, sample_weight=sample_weight)


@all_estimators
def test_weights_give_a_histogram_the_clusters_of_its_samples(estimator, tmp_path):
    centres = np.array([[4, 4], [15, 5], [9, 15]])
    samples = make_blobs([9000, 6000, 3000], centers=centres, cluster_std=1.8, random_state=0)[0]
    counts = np.histogram2d(*samples.T, bins=20, range=[(-0.5, 19.5)] * 2)[0].ravel() + 1
    cells = np.indices((20, 20)).reshape(2, -1).T
    expected = np.linalg.norm(cells[:, None] - centres, axis=2).argmin(axis=1)
    model = estimator(random_state=0).fit(cells, sample_weight=counts)
    assert model.n_clusters_ == 3
    assert np.average(model.labels_ == expected, weights=counts) > 0.97  # numbered by weight
    assert (model.duplicate_of_ == -1).all()
    model.save(tmp_path / "model.dpsc")
    assert estimator.load(tmp_path / "model.dpsc").predict(centres).tolist() == [0, 1, 2]
    assert np.isfinite(model.score_samples(cells)).all()
    assert model.recut(5).n_clusters_ == 5


@all_estimators
def test_equal_weights_change_nothing_and_zero_weights_form_no_cluster(estimator, tmp_path):
    x, y = make_separated_blobs([60] * 4)
    plain = estimator(5, random_state=0).fit_predict(x)
    weighted = estimator(5, random_state=0).fit_predict(x, sample_weight=np.full(240, 3))
    assert np.array_equal(weighted, plain)
    model = estimator(random_state=0).fit(x, sample_weight=y < 3)
    assert model.n_clusters_ == 3
    assert adjusted_rand_score(y[y < 3], model.labels_[y < 3]) == 1
    assert model.outlier_scores_[y == 3].min() > 3
    np.testing.assert_allclose(model.embedding_, model.transform(x), atol=1e-3)
    for finer in model.recut(100), model.subcluster(model.labels_[y == 3][0]):
        assert set(finer.labels_[y < 3]) == set(finer.labels_)
        finer.save(tmp_path / "model.dpsc", overwrite=True)
        assert estimator.load(tmp_path / "model.dpsc").n_clusters_ == finer.n_clusters_


def test_counts_of_distinct_answers_give_the_classes_of_the_whole_table():
    frame, _ = make_categories([900, 600, 300])
    counted = frame.group_by(frame.columns, maintain_order=True).len()
    model = ForestClustering(random_state=0).fit(counted.drop("len"), sample_weight=counted["len"])
    expected = ForestClustering(random_state=0).fit_predict(frame)
    assert adjusted_rand_score(expected, model.predict(frame)) > 0.99


@all_estimators
def test_subcluster_splits_one_cluster_and_keeps_the_others(estimator, tmp_path):
    x, y = make_nested_blobs()
    model = estimator(3, random_state=0).fit(x)
    labels = model.labels_.copy()
    model.subcluster(0).save(tmp_path / "model.dpsc")
    finer = estimator.load(tmp_path / "model.dpsc")
    assert np.array_equal(model.labels_, labels)
    assert np.array_equal(finer.labels_[labels > 0], labels[labels > 0])
    assert np.array_equal(finer.stability_[1:3], model.stability_[1:])
    assert np.bincount(y, finer.labels_)[:3] / np.bincount(y)[:3] == pytest.approx(
        [0, 3, 4], abs=0.1
    )
    assert adjusted_rand_score(y, finer.labels_) > 0.98
    assert adjusted_rand_score(y, finer.predict(x + 0.01)) > 0.98
    assert is_valid_linkage(finer.linkage_) and is_monotonic(finer.linkage_)
    assert np.array_equal(finer.recut(3).labels_, labels)
    assert adjusted_rand_score(finer.recut(9).recut(5).labels_, finer.labels_) == 1
    assert model.subcluster(1, 4).n_clusters_ == 6


def test_subcluster_refuses_what_cannot_be_split():
    model = ForestClustering(3, min_cluster_size=50, random_state=0).fit(make_nested_blobs()[0])
    assert np.bincount(model.subcluster(0).labels_).min() >= 50
    with pytest.raises(ValueError, match="cluster must be one of 0, 1, 2"):
        model.subcluster(3)
    with pytest.raises(ValueError, match="at most 1 clusters"):
        model.subcluster(2)
