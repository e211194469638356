"""Column weights, batches, a duplicate threshold and selection, for every estimator."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import adjusted_rand_score

from dpsc_core.preprocessing import copy_search
from dpsc_core.preprocessing.batches import fit_batch_correction
from dpsc_core.preprocessing.preparation import fit_preparation
from dpsc_core.preprocessing.similarity import ComparisonSpace
from dpsc_jax import DPSC
from forest_np import DRFGMM, ForestClustering

ROW_COUNT = 300
INDICES = np.arange(ROW_COUNT)


@pytest.fixture(params=[DPSC, ForestClustering, DRFGMM])
def estimator(request):
    return request.param


def reload_model(model, directory):
    model.save(directory / "model.npz", overwrite=True)
    return type(model).load(directory / "model.npz")


def generate_embeddings(rng, classes, width=64):
    rows = rng.normal(size=(classes.max() + 1, width))[classes]
    rows += 0.7 * rng.normal(size=rows.shape)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def test_segments_follow_the_weighted_column(estimator, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).random((ROW_COUNT, 2)), columns=["age", "spend"])
    for name, other in ("age", "spend"), ("spend", "age"):
        model = estimator(3, feature_weights={name: 5}, random_state=0).fit(frame)
        explained = frame.groupby(model.labels_).transform("mean").var() / frame.var()
        assert explained[name] > 0.7 and explained[other] < 0.1
        assert np.mean(reload_model(model, tmp_path).predict(frame) == model.labels_) > 0.98


def test_a_weight_scales_a_column_of_any_kind_and_restores_noise():
    rng, x = np.random.default_rng(0), make_blobs(ROW_COUNT, 3, random_state=0)[0]
    table = np.c_[x, rng.normal(size=ROW_COUNT)]
    plain, weighted = (
        fit_preparation(table, feature_weights=weights)[0].mapping.weights
        for weights in (None, {0: 0, "column 4": 2})
    )
    assert plain[3] == 0 and np.allclose(weighted, [0, *plain[1:3], 2 * np.median(plain[:3])])
    counts = sparse.csr_array(rng.poisson(0.3, (60, 200)))
    plain, weighted = (
        fit_preparation(counts, "counts", feature_weights=weights)[0].mapping.weights
        for weights in (None, {7: 3})
    )
    assert np.allclose(weighted / plain, np.where(np.arange(200) == 7, 3, 1))


def test_a_weight_adds_a_column_to_an_embedding():
    vectors = generate_embeddings(np.random.default_rng(0), INDICES % 3)
    frame = pd.DataFrame({"vector": list(vectors), "site": np.array(["a", "b"])[INDICES % 2]})
    model = ForestClustering(6, feature_weights={"site": 1}, random_state=0).fit(frame)
    assert adjusted_rand_score(INDICES % 6, model.labels_) == 1


@pytest.mark.parametrize(
    ("parameters", "batch", "message"),
    [
        ({"feature_weights": {"height": 2}}, None, "names 'height', which is not in x, y, user_id"),
        ({"feature_weights": {"user_id": 2}}, None, "user_id, which cannot be clustered"),
        ({"feature_weights": {"x": -1}}, None, "at least 0"),
        ({"feature_weights": {"x": 0, "y": 0}}, None, "no column with a positive weight"),
        ({"feature_weights": [1, 2]}, None, "must be a dict"),
        ({"duplicate_threshold": 95}, None, "at most 1; got 95"),
        ({"duplicate_threshold": 0.01, "n_clusters": 9}, None, "too few for 9 clusters"),
        ({}, [0, 1], r"batch has shape \(2,\)"),
        ({}, ["a"] * 29 + [None], "missing for row 29"),
        ({}, range(30), "30 distinct values in 30 rows"),
    ],
)
def test_a_request_that_cannot_be_met_names_the_cause(parameters, batch, message):
    frame = pd.DataFrame(make_blobs(30, random_state=0)[0], columns=["x", "y"])
    with pytest.raises(ValueError, match=message):
        ForestClustering(**parameters).fit(frame.assign(user_id=range(30)), batch=batch)


def test_batches_are_removed_from_fitted_and_new_rows(estimator, tmp_path):
    rng, classes, sites = np.random.default_rng(0), INDICES % 3, INDICES // 100
    clean, shifts = (
        make_blobs([100] * 3, 8, shuffle=False, random_state=0)[0],
        rng.normal(0, 6, (3, 8)),
    )
    x, is_fitted = clean.reshape(3, 100, 8).swapaxes(0, 1).reshape(-1, 8) + shifts[sites], sites < 2
    model = estimator(3, random_state=0).fit(x[is_fitted], batch=sites[is_fitted])
    assert adjusted_rand_score(classes[is_fitted], model.labels_) == 1
    model = reload_model(model, tmp_path)
    assert np.array_equal(model.predict(x[is_fitted]), model.labels_)
    assert adjusted_rand_score(classes, model.predict(x, batch=sites)) == 1


def test_a_cluster_of_one_batch_survives_the_correction():
    rng, classes = np.random.default_rng(0), INDICES % 4
    batches = np.where(classes == 0, 0, INDICES // 4 % 2)
    clean = generate_embeddings(rng, classes)
    x = clean + 0.05 * rng.normal(size=(2, 64))[batches]
    corrected = fit_batch_correction(x, batches.astype(str)).apply(x, batches.astype(str))
    means = pd.DataFrame(corrected).groupby([classes, batches]).mean()
    assert np.linalg.norm(means.loc[1, 0] - means.loc[1, 1]) < 0.2
    assert min(np.linalg.norm(means.loc[0, 0] - means.loc[c, 0]) for c in (1, 2, 3)) > 0.9


def test_a_camera_is_removed_from_images():
    digits = load_digits(n_class=2)
    cameras = np.arange(len(digits.target)) // 2 % 2
    images = digits.images + cameras[:, None, None] * 8 * np.arange(8)
    labels = ForestClustering(2, random_state=0).fit_predict(images, batch=cameras)
    assert adjusted_rand_score(digits.target, labels) > 0.95


@pytest.mark.parametrize("threshold", [0.8, 0.97])
def test_originals_equal_a_naive_greedy_search(threshold, monkeypatch):
    points = np.random.default_rng(0).normal(size=(1200, 5))
    unit = points / np.linalg.norm(points, axis=1, keepdims=True)
    expected, kept = np.arange(1200), [0]
    for row in range(1, 1200):
        if (cosines := unit[kept] @ unit[row]).max() >= threshold:
            expected[row] = kept[cosines.argmax()]
        else:
            kept.append(row)
    arguments = ComparisonSpace(points, True), np.arange(1200), threshold
    assert np.array_equal(copy_search._find_originals(*arguments), expected)
    monkeypatch.setattr(copy_search, "MAX_EXACT_ROWS", 10)
    originals = copy_search._find_originals(*arguments)
    assert np.array_equal(originals[originals], originals)
    assert np.vecdot(unit, unit[originals]).min() >= threshold - 1e-5
    assert len(set(originals)) < 1.2 * len(kept)


def test_copies_at_a_threshold_in_the_fit_and_in_new_rows(estimator, tmp_path):
    rng = np.random.default_rng(0)
    x, unseen = np.split(generate_embeddings(rng, INDICES % 3), [200])
    near = x[:20] + 0.045 * rng.normal(size=(20, 64))
    near /= np.linalg.norm(near, axis=1, keepdims=True)
    model = estimator(3, duplicate_threshold=0.88, random_state=0).fit(np.r_[x, near[:10]])
    assert model.duplicate_of_.tolist() == [-1] * 200 + list(range(10))
    model = reload_model(model, tmp_path)
    rows, similarity = model.find_duplicates(np.r_[near[10:], unseen])
    assert rows.tolist() == [*range(10, 20), *[-1] * 100]
    assert np.allclose(similarity[:10], np.vecdot(near, x[:20])[10:], atol=1e-3)
    exact = model.set_params(duplicate_threshold=1).find_duplicates(np.r_[near[:1], x[5:6]])
    assert exact.duplicate_of.tolist() == [-1, 5]


@pytest.mark.parametrize("kind", ["images", "table", "counts"])
def test_new_copies_are_found_by_default(kind, monkeypatch):
    monkeypatch.setattr(copy_search, "MAX_EXACT_ROWS", 250)
    rng = np.random.default_rng(0)
    x = {
        "images": lambda: load_digits().images[:400].repeat(3, 1).repeat(3, 2),
        "table": lambda: make_blobs(400, 12, random_state=0)[0],
        "counts": lambda: rng.poisson(rng.gamma(0.3, 3, (3, 1200))[np.arange(400) % 3]),
    }[kind]()
    copies = x[:20] * (1 + (kind != "counts") * 0.002 * rng.normal(size=x[:20].shape))
    found = ForestClustering(3, n_trees=5).fit(x[:300]).find_duplicates(np.r_[copies, x[300:]])
    assert found.duplicate_of.tolist() == [*range(20), *[-1] * 100]


def test_a_selection_covers_small_clusters_with_distinct_rows(estimator):
    x, classes = make_blobs([200, 60, 12, 8], 5, center_box=(-30, 30), random_state=0)
    model = estimator(2, random_state=0).fit(np.r_[x, x])
    assert set(classes[model.select(6)]) == {0, 1, 2, 3}
    assert [len(set(model.select(n))) for n in (1, 50, 280)] == [1, 50, 280]
    with pytest.raises(ValueError, match="n=281 of 280 distinct rows"):
        model.select(281)
