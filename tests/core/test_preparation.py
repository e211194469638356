import datetime as dt
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.datasets import load_iris, load_wine, make_blobs
from sklearn.preprocessing import normalize

from benchmarks.mixed import SPOILERS
from dpsc_core.metrics import accuracy
from dpsc_core.preprocessing.imputation import NEIGHBOURS, impute_missing
from dpsc_core.preprocessing.preparation import fit_preparation
from dpsc_core.preprocessing.text_columns import convert_text
from dpsc_jax import DPSC
from forest_np import DRFGMM, ForestClustering

N = 300
GROUPS = np.arange(N) % 3


def forest(k=3, **given):
    return ForestClustering(k, n_trees=40, random_state=0, **given)


def prepared(x, kind="auto"):
    preparation, cells = fit_preparation(x, kind)
    return preparation.apply(cells)


def customers(seed=0):
    rng = np.random.default_rng(seed)
    told = np.where(rng.random((2, N)) < 0.9, GROUPS, rng.integers(3, size=(2, N)))
    days = 90 * GROUPS + rng.integers(60, size=N)
    return {
        "userid": list(range(N)),
        "spent": [None if rng.random() < 0.1 else rng.lognormal(3 + g, 0.4) for g in GROUPS],
        "town": [None if rng.random() < 0.1 else ["Ulm", "Bonn", "Köln"][g] for g in told[0]],
        "paid": (told[1] == 0).tolist(),
        "since": [dt.date(2024, 1, 1) + dt.timedelta(int(day)) for day in days],
        "remark": [f"note {i} on a call" for i in range(N)],
    }


def counts(seed=0, width=400):
    rng = np.random.default_rng(seed)
    return rng.poisson(rng.gamma(0.2, 2, (3, width))[GROUPS] * rng.lognormal(0, 0.7, (N, 1)))


def embeddings(seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(3, 100))[GROUPS] + rng.normal(size=(N, 100))


@pytest.mark.parametrize("estimator", [DPSC, ForestClustering, DRFGMM])
def test_a_mixed_frame_is_clustered_saved_and_assigned(estimator, tmp_path):
    frame = pd.DataFrame(customers())
    model = estimator(3, random_state=0).fit(frame)
    assert accuracy(GROUPS, model.labels_) > (0.85 if estimator is DRFGMM else 0.97)
    assert "columns left out: userid (an id), remark (text)" in model.preparation_.notes
    model.save(tmp_path / "model.npz")
    loaded = estimator.load(tmp_path / "model.npz")
    assert loaded.preparation_.notes == model.preparation_.notes
    assert np.array_equal(loaded.predict(frame), model.predict(frame))
    new = frame[:30].assign(town="Jena").iloc[:, ::-1].drop(columns="remark")
    assert np.mean(loaded.predict(new) == model.labels_[:30]) > 0.85


def test_every_library_gives_the_same_rows():
    table = customers()
    typed = pd.DataFrame(table).astype({"town": "category", "since": "datetime64[s]"})
    frames = [pd.DataFrame(table), typed, pl.LazyFrame(table), pa.table(table)]
    frames.append(typed.convert_dtypes(dtype_backend="pyarrow"))
    model = forest().fit(pl.DataFrame(table))
    for frame in frames:
        assert np.allclose(forest().fit(frame).embedding_, model.embedding_, atol=1e-4)
        assert np.array_equal(model.predict(frame), model.labels_)


def test_drawn_rows_have_the_frames_types():
    drawn = forest().fit(pl.DataFrame(customers())).sample(50, random_state=0)
    assert set(drawn["town"]) == {"Ulm", "Bonn", "Köln"}
    assert drawn["since"].dt.year().median() == 2024


@pytest.mark.parametrize("way", SPOILERS)
@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_a_spoiled_table_is_clustered_nearly_as_the_clean_one(load, way):
    x, y = load(return_X_y=True)
    spoiled = (SPOILERS[way](x, np.random.default_rng(seed)) for seed in range(3))
    found = np.mean([accuracy(y, forest().fit_predict(each)) for each in spoiled])
    assert found > accuracy(y, forest().fit_predict(x)) - 0.05  # three draws are a noisy mean


@pytest.mark.parametrize("seed", range(5))
def test_log_normal_blobs(seed):
    x, y = make_blobs(N, 5, centers=4, random_state=seed)
    clean, skewed = (accuracy(y, forest(4).fit_predict(form)) for form in (x, np.exp(x / 2)))
    assert skewed > clean - 0.03


@pytest.mark.parametrize("seed", range(5))
def test_a_code_is_a_gap_only_where_it_stands_apart(seed):
    x = make_blobs(N, 3, random_state=seed)[0] * [1, 1, 2000] + [0, 0, 9000]
    x[0, 2] = 9999
    coded, holed = x.copy(), x.copy()
    coded[1:4, 0], holed[1:4, 0] = [9999, -999, 9999], np.nan
    preparation = fit_preparation(coded)[0]
    assert np.array_equal(preparation.apply(coded), preparation.apply(holed))
    assert "3 codes such as 9999 treated as missing: column 1 (3)" in preparation.notes


@pytest.mark.parametrize("seed", range(5))
def test_gaps_are_filled_as_a_plain_search_would(seed):
    rng = np.random.default_rng(seed)
    donors, rows = rng.normal(size=(40, 5)), rng.normal(size=(20, 5))
    rows[rng.random(rows.shape) < 0.3] = np.nan
    for row, filled in zip(rows, impute_missing(rows.copy(), donors), strict=True):
        nearest = np.nansum((donors - row) ** 2, axis=1).argsort(kind="stable")[:NEIGHBOURS]
        assert np.allclose(filled, np.where(np.isnan(row), np.median(donors[nearest], 0), row))


def test_masked_cells_and_empty_rows_are_gaps():
    x = make_blobs(N, 4, random_state=0)[0]
    hidden = np.random.default_rng(0).random(x.shape) < 0.1
    hidden[5] = True
    masked, holed = np.ma.array(np.where(hidden, 50, x), mask=hidden), np.where(hidden, np.nan, x)
    assert np.array_equal(forest().fit_predict(masked), forest().fit_predict(holed))


@pytest.mark.parametrize("seed", range(3))
def test_the_map_is_undone_and_its_slopes_are_finite_differences(seed):
    x = make_blobs(N, 3, random_state=seed)[0]
    x[:, 0], x[0, 1] = np.exp(x[:, 0]), 500
    preparation = fit_preparation(x)[0]
    transform = preparation.mapping.transform
    assert transform.asinh_scale[0] > 0
    assert np.allclose(preparation.undo(preparation.apply(x)), x, rtol=1e-3, atol=1e-3)
    step = 1e-6 * np.abs(x)
    slopes = (transform.apply(x + step) - transform.apply(x - step)) / (2 * step)
    assert np.allclose(np.log(slopes), transform.log_slopes(x), atol=1e-4)


@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (counts, "counts"),
        (lambda: sparse.coo_matrix(counts(width=3000)), "counts"),
        (lambda: normalize(sparse.csr_array(counts(width=3000))), "embeddings"),
        (embeddings, "embeddings"),
        (lambda: normalize(np.abs(embeddings())), "embeddings"),
        (lambda: np.where(np.eye(N, 100), np.nan, embeddings()), "embeddings"),
        (lambda: embeddings() * np.geomspace(1, 1000, 100), "columns"),
        (lambda: (20 * embeddings() + 128).clip(0, 255).astype(np.uint8), "columns"),
    ],
)
def test_the_kind_is_recognised_and_said(make, kind):
    x = make()
    model = forest().fit(x)
    assert model.preparation_.kind == kind
    assert kind == "columns" or model.preparation_.notes[0].startswith(f"taken for {kind}")
    assert accuracy(GROUPS, model.labels_) > 0.97
    assert np.mean(model.predict(x) == model.labels_) > 0.97


def test_one_parameter_overrides_the_guess():
    x = embeddings()
    assert prepared(x) is x
    assert 0.9 < np.median(np.ptp(prepared(x, "columns"), axis=0)) < 10
    with pytest.raises(ValueError, match="Counts cannot be negative"):
        forest(kind="counts").fit(x)
    with pytest.raises(ValueError, match="'town' is a category"):
        forest(kind="counts").fit(pl.DataFrame(customers()))
    with pytest.raises(ValueError, match="kind must be one of"):
        forest(kind="words").fit(x)


def test_counts_are_as_a_dense_recipe_gives_them():
    x = counts(width=60)
    x = x[x.any(axis=1)][:, x.any(axis=0)]
    totals = x.sum(axis=1, keepdims=True)
    rarity = 1 + np.log((1 + len(x)) / (1 + (x > 0).sum(axis=0)))
    unit = normalize(np.log1p(x / totals * np.median(totals)) * rarity)
    left, spreads, _ = np.linalg.svd(unit - unit.mean(axis=0), full_matrices=False)
    expected = normalize((left * spreads)[:, :50])
    for form in x, sparse.csc_array(x):
        rows = prepared(form, "counts")
        assert np.allclose(rows @ rows.T, expected @ expected.T, atol=1e-3)


def test_sparse_rows_are_never_made_dense():
    rng = np.random.default_rng(0)
    groups = np.arange(2000) % 3
    words = rng.integers(150_000, size=(2000, 60))
    words[:, :30] = words[:, :30] % 200 + 200 * groups[:, None]
    positions = np.arange(2000).repeat(60), words.ravel()
    x = sparse.csr_array((np.ones(words.size), positions), shape=(2001, 200_000))
    tracemalloc.start()
    labels = forest().fit_predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert accuracy(groups, labels[:-1]) > 0.99
    assert peak < 2e8  # dense float32 would take 1.6e9


def test_a_plain_array_is_copied_once_and_needs_no_polars():
    x = make_blobs(400_000, 32, random_state=0)[0].astype(np.float32)
    tracemalloc.start()
    prepared(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * x.nbytes
    fit = "import sys, numpy, forest_np; forest_np.ForestClustering(2).fit(numpy.eye(9))"
    subprocess.run([sys.executable, "-c", f"{fit}; assert 'polars' not in sys.modules"], check=True)


@pytest.mark.parametrize("form", ["%d.%m.%Y", "%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%d-%m-%y"])
@pytest.mark.parametrize("time", ["", " 00:00:00", "T00:00:00"])
def test_iso_dates_fit_a_column_that_was_fitted_in_any_form(form, time):
    found = convert_text(pl.Series([f"2024-07-05{time}", None]), form)
    assert found.dt.strftime("%Y %m %d").to_list() == ["2024 07 05", None]
