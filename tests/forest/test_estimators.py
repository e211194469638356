"""The estimators' contract, parameters, files and parallel runs."""

import subprocess
import sys

import joblib
import numpy as np
import pytest
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.utils.estimator_checks import parametrize_with_checks

from dpsc_core.metrics import accuracy
from forest_np import DRFGMM, ForestClustering, affinity, trees
from forest_np.splits import KINDS
from tests.estimator_checks import get_expected_failures

both = pytest.mark.parametrize("estimator", [ForestClustering, DRFGMM])


@pytest.fixture(scope="module")
def blobs():
    return make_blobs(120, 5, centers=3, cluster_std=0.5, random_state=0)


@pytest.fixture(scope="module", params=[ForestClustering, DRFGMM])
def digits(request):
    images, classes = load_digits().images, load_digits().target
    order = np.random.default_rng(0).permutation(len(images))
    images, classes = images[order], classes[order]
    return request.param(10, n_trees=60, random_state=0).fit(images[:1200]), images, classes


@parametrize_with_checks(
    [ForestClustering(n_trees=20), DRFGMM(n_trees=20)], expected_failed_checks=get_expected_failures
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_new_rows_are_labelled_as_well_as_the_fitted_ones(digits):
    model, images, classes = digits
    fitted = accuracy(classes[:1200], model.labels_)
    assert fitted > 0.78
    assert accuracy(classes[1200:], model.predict(images[1200:])) > fitted - 0.04
    assert (model.predict(images[:1200]) == model.labels_).mean() > 0.99


def test_assignments_do_not_depend_on_the_batch(digits):
    model, images, _ = digits
    labels, confidence = model.assign(images[1200:])
    for row in np.argsort(confidence)[:20]:
        alone = model.assign(images[1200 + row, None])
        assert alone.labels[0] == labels[row]
        assert alone.confidence[0] == pytest.approx(confidence[row])


@both
def test_confident_rows_are_right_more_often(estimator):
    rows, classes = make_blobs(800, centers=[[0, 0], [3, 0]], random_state=0)
    model = estimator(2, random_state=0).fit(rows)
    sure = np.argsort(-model.confidence_)[:400]
    errors = [1 - accuracy(classes[part], model.labels_[part]) for part in (sure, slice(None))]
    assert errors[0] < errors[1] / 2


def test_a_saved_model_answers_as_before(digits, tmp_path):
    model, images, _ = digits
    model.save(tmp_path / "model.npz")
    loaded = type(model).load(tmp_path / "model.npz")
    for method in ("assign", "transform", "score_samples"):
        np.testing.assert_allclose(*(getattr(m, method)(images[-50:]) for m in (model, loaded)))


@pytest.mark.parametrize(
    "parameters",
    [
        {"preset": "paper"},
        {"n_candidates": 1},
        {"n_components": 2},
        *({"splits": kind} for kind in KINDS),
        *({"affinity": kind} for kind in affinity.AFFINITIES),
    ],
    ids=str,
)
def test_every_variant_finds_blobs(blobs, parameters):
    rows, classes = blobs
    model = DRFGMM(3, n_trees=30, random_state=0, **parameters).fit(rows)
    assert accuracy(classes, model.labels_) == accuracy(classes, model.predict(rows + 0.01)) == 1


@both
def test_an_outlier_is_not_a_cluster(estimator):
    rows, classes = make_blobs(300, centers=[[0, 0], [5, 5]], random_state=0)
    model = estimator(2, random_state=0).fit(np.vstack([rows, [60, -50]]))
    assert accuracy(classes, model.labels_[:-1]) > 0.98


@both
def test_blobs_smaller_than_a_leaf_stay_apart(estimator):
    rows, classes = make_blobs([400, 400, 8, 8], 10, center_box=(-30, 30), random_state=0)
    model = estimator(4, random_state=0).fit(rows)
    assert accuracy(classes, model.labels_) == accuracy(classes, model.predict(rows + 0.1)) == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("preset", "fast"),
        ("n_trees", 0),
        ("leaf_size", 2.5),
        ("splits", ["gmm", "cubic"]),
        ("splits", []),
        ("n_candidates", -1),
        ("covariance", "tied"),
        ("affinity", "rbf"),
        ("n_links", "ten"),
        ("n_components", 0),
        ("straighten", "yes"),
        ("n_jobs", 0),
        ("threshold", 1.5),
        ("threshold", -1),
    ],
)
def test_a_bad_parameter_is_named(blobs, name, value):
    with pytest.raises(ValueError, match=name):
        DRFGMM(3, **{name: value}).fit(blobs[0])


def assert_same_fit(first, second):
    np.testing.assert_array_equal(first.forest_.members, second.forest_.members)
    np.testing.assert_array_equal(first.labels_, second.labels_)
    assert (first.affinity_matrix_ != second.affinity_matrix_).nnz == 0


@pytest.fixture
def many_batches(monkeypatch):
    monkeypatch.setattr(trees, "BATCH_ROWS", 600)
    monkeypatch.setattr(affinity, "BLOCK_PAIRS", 5000)


@pytest.mark.usefixtures("many_batches")
def test_results_do_not_depend_on_n_jobs(blobs):
    fits = [DRFGMM(3, n_trees=40, n_jobs=n, random_state=0).fit(blobs[0]) for n in (1, 3)]
    assert_same_fit(*fits)


@pytest.mark.usefixtures("many_batches")
def test_a_dask_cluster_grows_the_same_forest(blobs):
    distributed = pytest.importorskip("distributed")
    single = ForestClustering(3, n_trees=40, n_jobs=1, random_state=0).fit(blobs[0])
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **local) as cluster,
        distributed.Client(cluster),
        distributed.get_task_stream() as stream,
        joblib.parallel_config(backend="dask"),
    ):
        spread = ForestClustering(3, n_trees=40, random_state=0).fit(blobs[0])
    assert any("_grow_batch" in str(task["key"]) for task in stream.data)
    assert_same_fit(single, spread)


def test_the_forest_does_not_import_jax():
    code = "import sys, forest_np; assert not {'jax', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@both
def test_rows_past_the_landmarks_are_linked_by_distance(estimator, monkeypatch, tmp_path):
    monkeypatch.setattr("forest_np.clustering.LANDMARKS", 600)
    rows, classes = make_moons(3200, noise=0.05, random_state=0)
    rows[1] = rows[0]
    model = estimator(2, random_state=0).fit(rows[:3000])
    assert len(model.landmarks_) == model.forest_.members.shape[1] == 600
    assert np.isin(model.landmarks_, model.distinct_).all()
    assert not model.affinity_matrix_.diagonal().any()
    model.save(tmp_path / "model.npz")
    predicted = estimator.load(tmp_path / "model.npz").predict(rows)
    assert np.array_equal(predicted[:3000], model.labels_)
    assert accuracy(classes[2:], predicted[2:]) == 1
    assert model.fit(rows[:300]).landmarks_ is None


def test_the_hierarchy_is_built_when_first_read_and_is_never_stale(tmp_path):
    rows = make_blobs(200, centers=4, cluster_std=0.3, random_state=0)[0]
    model = ForestClustering(4, random_state=0).fit(rows)
    assert "linkage_" not in vars(model)
    assert not hasattr(ForestClustering(), "linkage_")
    coarse = model.recut(2)
    assert accuracy(model.labels_, coarse.recut(4).labels_) == 1
    assert len(model.fit(rows[:150]).linkage_) == 149
    model.fit(rows).save(tmp_path / "model.npz")
    stored = vars(ForestClustering.load(tmp_path / "model.npz"))["linkage_"]
    assert np.array_equal(stored, coarse.linkage_)
