"""Awkward input, for every estimator at its defaults."""

import tracemalloc

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris, make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

from dpsc_core.metrics import accuracy
from dpsc_jax import DPSC
from forest_np import DRFGMM, ForestClustering

# Most tables here share one shape, so that DPSC compiles once for them.
ROWS, COLUMNS = 300, 4


@pytest.fixture(params=[DPSC, ForestClustering, DRFGMM])
def fit(request):
    return lambda x, k="auto", seed=0: request.param(k, random_state=seed).fit(x)


def blobs(sizes, columns=COLUMNS, distance=15.0, seed=0):
    rng = np.random.default_rng(seed)
    centres = []
    while len(centres) < len(sizes):
        centre = rng.uniform(-2, 2, columns) * distance * len(sizes) ** (1 / columns) / 2
        if all(np.linalg.norm(centre - other) > distance for other in centres):
            centres.append(centre)
    return make_blobs(list(sizes), centers=np.array(centres), random_state=seed)


def pictures(shape, k=3, each=20, seed=0):
    rng = np.random.default_rng(seed)
    classes = rng.permutation(np.repeat(np.arange(k), each))
    images = rng.uniform(30, 220, (k, *shape))[classes] + rng.normal(0, 8, (k * each, *shape))
    return images.clip(0, 255).astype(np.uint8), classes


def subspaces(seed):
    rng = np.random.default_rng(seed)
    bases = [np.linalg.qr(rng.normal(size=(20, 5)))[0] for _ in range(6)]
    x = np.vstack([rng.normal(size=(100, 5)) @ basis.T for basis in bases])
    order = rng.permutation(600)
    return x[order], order // 100


def same(a, b):
    return adjusted_rand_score(a, b) >= 0.99


def assert_valid(model, k):
    assert set(model.labels_) == set(range(k))
    assert np.isfinite(model.embedding_).all()
    assert np.isfinite(model.affinity_matrix_.data).all()
    assert ((model.confidence_ >= 0) & (model.confidence_ <= 1)).all()


@pytest.mark.parametrize("seed", range(2))
def test_scale_and_dtype_of_images_do_not_matter(fit, seed):
    x, y = pictures((8, 8), seed=seed)
    for form in (x, x / 255, x * 1000.0, x.astype(np.float32)):
        assert same(fit(form, 3, seed).labels_, y)


@pytest.mark.parametrize("seed", range(2))
def test_units_order_and_copies_of_a_table_do_not_matter(fit, seed):
    x, y = blobs([150, 100, 50], seed=seed)
    rng = np.random.default_rng(seed)
    units = 10.0 ** rng.integers(-30, 30, COLUMNS)
    for form in (x * units, x + 1e6, x.astype(np.float32)):
        assert same(fit(form, 3, seed).labels_, y)
    by_class, with_copies = np.argsort(y), np.r_[:ROWS, rng.integers(20, size=500)]
    for rows in (by_class, rng.permutation(with_copies)):
        assert same(fit(x[rows], 3, seed).labels_, y[rows])


@pytest.mark.parametrize(("n", "k"), [(30, 10), (30, 1), (30, 30), (2, 2), (2, 1), (1, 1)])
def test_few_rows(fit, n, k):
    assert_valid(fit(np.random.default_rng(0).normal(size=(n, 3)), k), k)


def test_more_clusters_than_distinct_rows(fit):
    with pytest.raises(ValueError, match=r"=5 clusters.*=3 distinct"):
        fit(np.tile(np.eye(3), (10, 1)), 5)


def test_copies_share_a_label(fit):
    labels = fit(np.tile(np.random.default_rng(0).normal(size=(30, 3)), (20, 1)), 30).labels_
    assert same(labels, np.tile(np.arange(30), 20))
    x, y = load_iris(return_X_y=True)
    once = fit(x, 3).labels_
    assert accuracy(y, once) > 0.75
    assert np.array_equal(fit(np.tile(x, (12, 1)), 3).labels_, np.tile(once, 12))


@pytest.mark.parametrize("distance", [30.0, 1000.0])
def test_no_blob_is_cut_when_there_are_too_few_clusters(fit, distance):
    x, y = blobs([25] * 12, distance=distance)
    model = fit(x, 3)
    assert_valid(model, 3)
    assert len(set(zip(y, model.labels_, strict=True))) == 12


@pytest.mark.parametrize(
    "sizes", [[1000, 200, 30], [605, 605, 10, 10], [*np.geomspace(5, 80, 39).astype(int), 178]]
)
def test_unequal_blobs_are_recovered_exactly(fit, sizes):
    x, y = blobs(sizes, columns=2)
    assert accuracy(y, fit(x, len(sizes)).labels_) == 1


@pytest.mark.parametrize("seed", range(3))
def test_moons(fit, seed):
    x, y = make_moons(600, noise=0.07, random_state=seed)
    assert accuracy(y, fit(x, 2, seed).labels_) >= 0.98


def test_subspaces_and_their_number():
    x, y = subspaces(0)
    assert accuracy(y, DPSC(6, random_state=0).fit_predict(x)) >= 0.98
    assert DPSC(random_state=0).fit(x).n_clusters_ == 6


@pytest.mark.parametrize(
    ("sizes", "columns"),
    [([300], 4), ([200, 70, 30], 4), ([25] * 12, 4), ([600], 2), ([300] * 2, 2), ([200] * 3, 2)],
)
@pytest.mark.filterwarnings("error::UserWarning:dpsc_core.graph.eigen")
def test_number_of_blobs(fit, sizes, columns):
    x, y = blobs(sizes, columns, seed=1)
    model = fit(x)
    assert next(iter(model.count_scores_)) == model.n_clusters_ == len(sizes)
    assert accuracy(y, model.labels_) == 1


def test_constant_column_zero_row_and_black_image(fit):
    table = np.random.default_rng(0).normal(size=(20, 100))
    table[:, 7], table[3] = 0, 0
    assert_valid(fit(table, 3), 3)
    images = pictures((8, 8))[0]
    images[5] = 0
    assert_valid(fit(images, 3), 3)


def test_small_differences_far_from_zero(fit):
    x, y = blobs([100] * 3)
    x = 10_000 + x / 150
    assert same(fit(x.astype(np.float32), 3).labels_, y)
    assert same(fit(x, 3).labels_, y)


def test_very_wide_table(fit):
    x, y = make_blobs(200, 10_000, centers=3, center_box=(-1, 1), random_state=0)
    model = fit(x, 3)
    assert_valid(model, 3)
    assert same(model.labels_, y)
    assert np.isfinite(model.embedding_).all()


def test_every_term_is_finite_when_a_very_wide_table_is_trained_on():
    x, y = make_blobs(200, 10_000, centers=3, center_box=(-1, 1), random_state=0)
    model = DPSC(3, steps=2, random_state=0).fit(x)
    history = np.array([*model.history_.values()])
    assert history.shape == (5, 2) and np.isfinite(history).all() and history[:2].all()
    assert same(model.labels_, y)


@pytest.mark.parametrize("shape", [(29, 31, 3), (1, 64), (70, 90)])
def test_odd_image_shapes(fit, shape):
    x, y = pictures(shape, each=40)
    # Brightness dominates the pixels' distances, and no two images are near-duplicates.
    x = np.uint8(x * 0.3 + np.random.default_rng(1).uniform(0, 170, (120, *[1] * len(shape))))
    assert adjusted_rand_score(KMeans(3, random_state=0).fit_predict(x.reshape(120, -1)), y) < 0.5
    model = fit(x, 3)
    assert same(model.labels_, y) and (model.duplicate_of_ < 0).all()


@pytest.mark.parametrize("sizes", [(30, 30), (44, 11, 5)])
def test_a_few_noisy_images(fit, sizes):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    bar = np.outer(np.abs(np.arange(8) - 3.5) < 1, np.ones(8))
    x = 180 * np.array([bar, bar.T, np.eye(8)])[y] + rng.integers(60, size=(60, 8, 8))
    for seed in range(3):
        assert accuracy(y, fit(x, len(sizes), seed).labels_) == 1


def test_channels_first_gets_a_clear_error(fit):
    with pytest.raises(ValueError, match="channels first"):
        fit(pictures((3, 16, 16))[0], 3)


def test_many_points_need_no_square_array(fit):
    x, y = blobs([70_000, 29_000, 1000], columns=2)
    tracemalloc.start()
    labels = fit(x, 3).labels_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert same(labels, y)
    assert peak < 1e9


def test_predict_does_not_depend_on_the_batch(fit):
    x, y = blobs([140] * 3)
    model = fit(x[:ROWS], 3)
    between = np.random.default_rng(0).dirichlet(np.ones(3), 40) @ x[:3]
    new = np.vstack([x[ROWS:], between])
    together = model.predict(new)
    assert same(np.r_[model.labels_, together[:-40]], y)
    assert [model.predict(row[None])[0] for row in new[-40:]] == together[-40:].tolist()


@pytest.mark.parametrize(("cell", "cause"), [(-np.inf, "infinity"), ("tall", "not a number")])
def test_a_bad_cell_is_named(fit, cell, cause):
    x = np.random.default_rng(0).normal(size=(9, 4)).tolist()
    x[5][2] = x[7][0] = cell
    with pytest.raises(ValueError, match=rf"Row 5, column 2 .*{cause}"):
        fit(x, 2)


def test_no_rows(fit):
    with pytest.raises(ValueError, match="no rows"):
        fit(np.empty((0, 3)), 2)


def test_examining_new_rows_gives_their_labels_and_embedding(fit):
    x, _ = blobs([60, 40], columns=4)
    model = fit(x, 2)
    (labels, _), _, embedding = model.examine(x + 0.01)
    assert np.array_equal(labels, model.predict(x + 0.01))
    assert np.allclose(embedding, model.transform(x + 0.01))


@pytest.mark.parametrize(("columns", "spread"), [(8, 2.0), (30, 5.0)])
def test_a_class_with_most_of_the_rows_is_not_cut_up(fit, columns, spread):
    x, y = make_blobs([3000, 400, 100, 30], columns, cluster_std=spread, random_state=3)
    assert accuracy(y, fit(x, 4).labels_) > 0.99
