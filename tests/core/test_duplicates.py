import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits, make_blobs
from sklearn.preprocessing import normalize

from dpsc_core.preprocessing.duplicates import find_first_copies, remove_duplicates
from dpsc_core.preprocessing.preparation import fit_preparation
from dpsc_core.preprocessing.similarity import ComparisonSpace, build_comparison_spaces
from dpsc_core.schema import PreparedInput
from forest_np import ForestClustering


def find_originals(table, n_clusters="auto"):
    preparation, cells = fit_preparation(table)
    rows = preparation.apply(cells)
    space = build_comparison_spaces(PreparedInput(rows, cells), preparation)[0]
    distinct = remove_duplicates(rows, find_first_copies(rows), n_clusters, space)
    return distinct.kept[distinct.original]


def make_embeddings(rng, copy_count, offset):
    topics = rng.normal(size=(6, 256)) + offset * rng.normal(size=256)
    x = normalize(topics[rng.integers(6, size=600)] + 0.8 * rng.normal(size=(600, 256)))
    originals, noise = x[:copy_count], rng.normal(size=(copy_count, 256))
    noise = normalize(noise - np.vecdot(noise, originals)[:, None] * originals)
    return np.r_[x, 0.97 * originals + np.sqrt(1 - 0.97**2) * noise]


@pytest.mark.parametrize("width", [2, 3, 10, 100])
@pytest.mark.parametrize("size", [6, 14, 40])
def test_small_tight_class_is_not_duplicates(width, size):
    rng = np.random.default_rng(width)
    x = np.r_[make_blobs(600, width, random_state=0)[0], rng.normal(15, 0.05, (size, width))]
    assert np.array_equal(find_originals(x), np.arange(len(x)))


def test_logarithmic_columns_do_not_hide_noisy_copies():
    sources = np.arange(400).repeat(8)
    x = load_digits().data[sources] + np.random.default_rng(0).normal(0, 0.3, (len(sources), 64))
    assert fit_preparation(x)[0].mapping.transform.asinh_scale.any()
    assert np.mean(find_originals(x) == 8 * sources) > 0.98


def test_many_copies_of_an_ordinary_row_are_duplicates():
    x = make_blobs(600, 10, random_state=0)[0]
    copies = x[0] + np.random.default_rng(0).normal(0, 0.01, (14, 10))
    assert np.array_equal(find_originals(np.r_[x, copies]), np.r_[:600, [0] * 14])


@pytest.mark.parametrize("seed", range(3))
def test_distinct_points_in_a_plane_are_not_duplicates(seed):
    x = make_blobs(3000, centers=15, cluster_std=np.geomspace(0.05, 1, 15), random_state=seed)[0]
    assert np.array_equal(find_originals(x), np.arange(len(x)))


def test_counts_are_compared_before_the_projection():
    rng = np.random.default_rng(0)
    rates = rng.gamma(0.2, 1, (4, 2000))[np.repeat(range(4), [150, 150, 150, 14])]
    counts = sparse.csr_array(rng.poisson(rates))
    near_copy = counts[[0]] + sparse.eye_array(1, 2000)
    originals = find_originals(sparse.vstack([counts, near_copy], "csr"))
    assert np.array_equal(originals, np.r_[:464, 0])


def test_rows_that_differ_in_a_dropped_column_are_not_duplicates():
    rng = np.random.default_rng(0)
    cells = np.c_[rng.integers(30, size=200), rng.normal(size=200)]
    cells[-1] = cells[-2]
    rows = cells[:, :1]
    distinct = remove_duplicates(
        rows, find_first_copies(rows), 2, ComparisonSpace(rows, cells=cells)
    )
    assert np.array_equal(distinct.kept[distinct.original], np.r_[:199, 198])


@pytest.mark.parametrize(("copy_count", "offset"), [(30, 0), (600, 0), (30, 1.5), (400, 1.5)])
def test_embeddings_at_cosine_097_are_duplicates(copy_count, offset):
    originals = find_originals(make_embeddings(np.random.default_rng(0), copy_count, offset), 6)
    assert np.array_equal(originals[:600], np.arange(600))
    assert np.mean(originals[600:] == np.arange(copy_count)) > 0.95


def test_similarity_is_the_cosine_and_is_saved(tmp_path):
    x = make_embeddings(np.random.default_rng(0), 10, 0)
    model = ForestClustering(6, random_state=0).fit(np.r_[x, x[:1]])
    model.save(tmp_path / "model.npz")
    expected = np.r_[np.zeros(600), np.full(10, 0.97), 1]
    for fitted in model, ForestClustering.load(tmp_path / "model.npz"):
        np.testing.assert_allclose(fitted.duplicate_similarity_, expected, atol=1e-5)
    del model.duplicate_similarity_  # as in format 2
    assert np.array_equal(np.isnan(model.duplicate_similarity_), expected > 0)


def test_similarity_of_other_rows_is_relative_to_the_mean_squared_distance():
    x = np.random.default_rng(0).normal(size=(50, 3, 4))
    squares = np.square(x[:, None] - x).sum(axis=(2, 3))
    duplicate_of = np.r_[-1, np.zeros(49, int)]
    expected = np.r_[0, 1 - squares[0, 1:] / squares.mean()].clip(0)
    np.testing.assert_allclose(
        ComparisonSpace(x).compute_similarities(duplicate_of), expected, atol=1e-6
    )


def test_density_counts_duplicates():
    x, labels = make_blobs(200, centers=[[0, 0], [20, 20]], random_state=0)
    model = ForestClustering(2, random_state=0).fit(x.repeat(1 + 3 * labels, axis=0))
    assert np.mean(model.sample(2000, 0)[:, 0] > 10) == pytest.approx(0.8, abs=0.04)
