"""Every estimator among other code: scikit-learn's, and the settings of the user's process."""

import subprocess
import sys
import threading
import warnings

import jax
import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import SpectralClustering
from sklearn.datasets import make_blobs
from threadpoolctl import threadpool_info, threadpool_limits

from dpsc_core.metrics import accuracy
from dpsc_core.preprocessing.ranges import RangeWarning
from dpsc_core.runtime.threads import use_single_thread
from dpsc_jax import DPSC, compilation
from forest_np import DRFGMM, ForestClustering, affinity, trees

X, Y = make_blobs([60, 120, 120], 4, center_box=(-20, 20), random_state=0)


@pytest.fixture(params=[DPSC, ForestClustering, DRFGMM])
def model(request):
    return request.param(3, random_state=0)


def test_a_failed_refit_leaves_the_old_model_whole(model, monkeypatch):
    before = dict(vars(model.fit(X)))
    with pytest.raises(TypeError, match="string names"):
        model.fit(pd.DataFrame(-X, columns=["a", 1, 2, 3]))

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("dpsc_core.estimator.number_clusters", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(-X)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())
    assert np.array_equal(model.predict(X), model.labels_)


def test_clusters_are_numbered_by_size_then_by_first_row(model):
    first = Y[Y > 0][0]
    expected = np.where(Y == 0, 2, first != Y)
    assert np.array_equal(model.fit_predict(X), expected)
    assert np.array_equal(model.predict(X + 0.01), expected)


def test_whole_number_column_names_are_matched(model, tmp_path):
    frame = pd.DataFrame(X, columns=[2019, 2020, 2021, 2022])
    model.fit(frame).save(tmp_path / "model.npz")
    loaded = type(model).load(tmp_path / "model.npz")
    assert np.array_equal(loaded.predict(frame.iloc[:, ::-1]), model.labels_)
    with pytest.raises(ValueError, match="missing: 2022"):
        model.predict(frame.rename(columns={2022: 2023}))


def test_rows_in_other_units_have_no_confidence(model):
    model.fit(pd.DataFrame(X + 30, columns=[*"abcd"]))
    with pytest.warns(RangeWarning, match="300 of 301 rows .* in c,"):
        confidence = model.assign(np.r_[(X + 30) * [1, 1, 100, 1], X[:1] + 30]).confidence
    assert confidence[:-1].max() < 0.01 < 0.3 < confidence[-1]


def test_scikit_learn_takes_the_results(model):
    frame = model.set_output(transform="pandas").fit_transform(X)
    assert list(frame) == list(model.get_feature_names_out())
    assert frame.shape == model.embedding_.shape
    with warnings.catch_warnings(action="ignore"):  # the graph is not connected
        theirs = SpectralClustering(3, affinity="precomputed").fit(model.affinity_matrix_)
    assert accuracy(Y, theirs.labels_) == 1


def test_other_settings_of_jax_and_joblib_change_nothing(model, monkeypatch):
    monkeypatch.setattr(trees, "BATCH_ROWS", 30_000)
    monkeypatch.setattr(affinity, "BLOCK_PAIRS", 100_000)
    with (
        jax.enable_x64(),
        jax.set_mesh(jax.make_mesh((1,), ("mine",))),
        joblib.parallel_config(prefer="processes"),
    ):
        assert accuracy(Y, model.fit_predict(X)) == accuracy(Y, model.predict(X)) == 1
        assert jax.numpy.ones(1).dtype == np.float64


def test_bfloat16(model):
    assert accuracy(Y, model.fit_predict(X.astype(jax.dtypes.bfloat16))) == 1


def test_overlapping_fits_leave_the_process_as_it_was():
    entered, may_leave = threading.Event(), threading.Event()

    def later():
        with use_single_thread():
            entered.set()
            may_leave.wait()

    with threadpool_limits(2):
        before, thread = (threadpool_info(), list(warnings.filters)), threading.Thread(target=later)
        with use_single_thread():
            warnings.simplefilter("ignore")
            thread.start()
            entered.wait()
        may_leave.set()
        thread.join()
        assert (threadpool_info(), warnings.filters) == before


def test_executables_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(compilation, "MAX_TRACES", 5)
    double = compilation.jit()(lambda x: 2 * x)
    for size in range(20):
        with compilation.use_default_jax_config():
            double(np.ones(size))
    assert double._cache_size() <= 6


def test_a_fit_of_numbers_imports_none_of_the_slow_modules():
    script = """
import sys, numpy, dpsc_app.cli.jobs, dpsc_jax, forest_np
for estimator in dpsc_jax.DPSC, forest_np.ForestClustering:
    estimator().fit(numpy.random.default_rng(0).normal(size=(60, 5)))
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"jax"} == {"jax", "scipy.stats", "scipy.optimize", "sklearn.metrics"} & set(loaded)
