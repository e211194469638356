"""Groups as real data has them, and what users do with a result; for every estimator."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import dendrogram, fcluster
from sklearn.datasets import load_digits, make_blobs, make_circles, make_moons

from dpsc_core.metrics import accuracy, purity
from dpsc_jax import DPSC
from forest_np import DRFGMM, ForestClustering

RNG = np.random.default_rng
CENTRES = 14 * np.eye(6)
X, Y = make_blobs([150, 120, 90, 60, 15], centers=CENTRES[:5], random_state=0)


@pytest.fixture(params=[DPSC, ForestClustering, DRFGMM], scope="module")
def make(request):
    return lambda k="auto": request.param(k, random_state=0)


@pytest.fixture(scope="module")
def model(make):
    return make().fit(X)


def test_a_long_tail_and_its_number(model, make):
    assert np.array_equal(model.labels_, Y)
    assert np.array_equal(make(5).fit_predict(X), Y)
    assert model.stability_.min() > 0.9
    assert len(np.unique(model.confidence_)) > 0.9 * len(X)


def test_touching_digits_with_a_long_tail():
    digits = load_digits()
    rows = RNG(0).random(1797) < np.geomspace(1, 0.1, 10)[digits.target]
    labels = DPSC(10, random_state=0).fit_predict(digits.images[rows])
    assert accuracy(digits.target[rows], labels) > 0.8


@pytest.mark.parametrize(
    ("x", "y"),
    [
        make_moons(600, noise=0.07, random_state=0),
        make_circles(600, noise=0.04, factor=0.5, random_state=0),
        (RNG(0).normal(size=(600, 2)), np.zeros(600)),
        (RNG(0).random((600, 2)), np.zeros(600)),
        (RNG(0).normal(size=X.shape), np.zeros(len(X))),
        (RNG(0).random(X.shape), np.zeros(len(X))),
        (RNG(0).normal(np.repeat([25, 60], 300), 6).round()[:, None], np.arange(600) // 300),
        ((np.eye(3).repeat(3, 1)[Y % 3] > 0) ^ (RNG(0).random((len(Y), 9)) < 0.05), Y % 3),
    ],
    ids=["moons", "rings", "Gaussian", "uniform", "Gaussian 6", "uniform 6", "ages", "yes or no"],
)
def test_the_number_of_clusters(make, x, y):
    model = make().fit(x)
    assert model.n_clusters_ == len(set(y))
    assert accuracy(y, model.labels_) > 0.97


def test_many_tight_clusters_are_no_duplicates():
    x, y = make_blobs(3000, 32, centers=300, random_state=0)
    assert accuracy(y, ForestClustering(random_state=0).fit_predict(x)) > 0.99


@pytest.mark.parametrize("k", [5, "auto"])
def test_near_duplicates_count_once(make, k):
    source = np.tile(np.arange(len(X)), 8)
    model = make(k).fit(X[source] + RNG(0).normal(0, 0.01, (len(source), 6)))
    assert np.array_equal(model.labels_, Y[source])
    assert np.array_equal(model.duplicate_of_, np.r_[[-1] * len(X), source[len(X) :]])


def test_stray_rows_take_no_cluster_and_score_highest(make, model):
    strays = RNG(0).uniform(-40, 50, (8, 6))
    fitted = make(5).fit(np.r_[X, strays])
    assert accuracy(Y, fitted.labels_[:-8]) == 1
    assert fitted.outlier_scores_[-8:].min() > max(3, fitted.outlier_scores_[:-8].max())
    between = np.full((1, 6), 6.0)
    assert model.assign(between).confidence < 0.05
    assert model.score_samples(between) < model.score_samples(X).min()


@pytest.mark.parametrize("k", [1, 3, 12, len(X)])
def test_a_recut_nests_predicts_and_saves(model, k, tmp_path):
    model.recut(k).save(tmp_path / "model.npz")
    other = type(model).load(tmp_path / "model.npz")
    assert other.n_clusters_ == len(other.stability_) == len(set(other.labels_)) == k
    assert purity(*sorted((model.labels_, other.labels_), key=np.max)) == 1
    assert accuracy(fcluster(model.linkage_, k, "maxclust"), other.labels_) == 1
    assert purity(*sorted((model.labels_, other.predict(X + 1e-3)), key=np.max)) == 1
    expected = other.stability_[other.labels_]
    assert np.allclose(model.compute_cut_stability(k, np.arange(len(X))), expected, equal_nan=True)
    assert model.n_clusters_ == 5
    assert len(dendrogram(other.linkage_, no_plot=True)["leaves"]) == len(X)


def test_an_arbitrary_cut_is_not_stable(make):
    assert make(6).fit(RNG(0).normal(size=X.shape)).stability_.mean() < 0.6


@pytest.mark.parametrize("k", [5, "auto"])
def test_known_labels_join_and_part_rows_and_leave_the_other_groups(make, k):
    known, largest = np.full(len(X), -1), np.flatnonzero(Y == 0)
    ends = largest[np.argsort(X[largest, 5])]
    known[ends[:3]], known[ends[-3:]] = 7, 8
    known[[np.argmax(Y == 1), np.argmax(Y == 2)]] = 9
    labels = make(k).fit_predict(X, known=known)
    assert accuracy(known[known >= 0], labels[known >= 0]) == 1
    assert accuracy(np.where(Y == 2, 1, Y)[Y > 0], labels[Y > 0]) == 1
    assert np.bincount(labels[largest])[labels[ends[[0, -1]]]].min() > 30


def test_copies_with_different_known_labels_end_apart(make):
    known = np.r_[0, [-1] * (len(X) - 1), 1]
    labels = make(6).fit_predict(np.r_[X, X[:1]], known=known)
    assert labels[0] != labels[-1]
    with pytest.raises(ValueError, match="2 known labels cannot be kept apart in 1"):
        make(1).fit(np.r_[X, X[:1]], known=known)


def test_a_refit_keeps_the_numbers_and_never_reuses_one(make, model):
    groups = np.array([4, 3, 5, 1, 0])
    x, y = make_blobs([150, 120, 90, 60, 15], centers=CENTRES[groups], random_state=1)
    later = make().fit(x, like=model)
    assert np.array_equal(later.labels_, groups[y])
    assert np.array_equal(later.predict(x), groups[y])
    assert make().fit(X, like=later).cluster_numbers_.tolist() == [0, 1, 3, 4, 6]
