"""Inputs whose right partition is plain, for every estimator at its defaults."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from dpsc_core.metrics import accuracy
from dpsc_jax import DPSC
from forest_np import DRFGMM, ForestClustering


@pytest.fixture(params=[DPSC, ForestClustering, DRFGMM])
def fit(request):
    return lambda x, k="auto": request.param(k, random_state=0).fit(x)


def generate_grid(blob_count, rng):
    side = int(np.ceil(np.sqrt(blob_count)))
    y = rng.permutation(np.arange(15 * blob_count) % blob_count)
    return 20.0 * np.c_[y // side, y % side] + rng.normal(size=(len(y), 2)), y


@pytest.mark.parametrize(("blob_count", "k"), [(49, "auto"), (200, "auto"), (200, 200)])
def test_a_grid_of_blobs(fit, blob_count, k):
    x, y = generate_grid(blob_count, np.random.default_rng(0))
    assert accuracy(y, fit(x, k).labels_) == 1


@pytest.mark.parametrize("k", [3, "auto"])
def test_three_spirals(fit, k):
    y, t = np.arange(630) % 3, np.linspace(0.25, 1.5, 630)
    angles = 2 * np.pi * (t + y / 3)
    x = t[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    model = fit(x, k)
    assert accuracy(y, model.labels_) == 1
    assert accuracy(y, model.predict(x + 1e-3)) == 1


@pytest.mark.parametrize(("sizes", "k"), [((19_980, 20), 2), ((2970, 30), "auto")])
def test_a_few_distant_rows_are_a_cluster(fit, sizes, k):
    x, y = make_blobs(list(sizes), centers=[[0, 0, 0], [15, 15, 0]], random_state=0)
    assert accuracy(y, fit(x, k).labels_) == 1


@pytest.mark.parametrize(
    "generate",
    [
        lambda rng: rng.standard_t(3, (1000, 5)),
        lambda rng: rng.normal(size=(1000, 1)),
        lambda rng: rng.random((1000, 50)),
        lambda rng: rng.lognormal(size=(1000, 5)),
    ],
    ids=["t", "Gaussian", "uniform", "log-normal"],
)
def test_noise_is_one_cluster_without_a_stability(fit, generate):
    model = fit(generate(np.random.default_rng(0)))
    assert model.n_clusters_ == 1
    assert np.isnan(model.stability_).all()


def test_outliers_take_no_cluster_in_a_recut(fit):
    x, _ = make_blobs([400, 300, 200], 3, random_state=1)
    model = fit(np.r_[x, np.random.default_rng(0).uniform(-60, 60, (9, 3))], 3)
    for k in 2, 4, 8, 20:
        assert len(set(model.recut(k).labels_[:900])) == k


def test_a_recut_separates_the_distinct_groups_first(fit):
    centres = [[0, 0, 0], [40, 0, 0], [40, 8, 8]]
    x, y = make_blobs([800, 60, 60], centers=centres, random_state=0)
    assert accuracy(y, fit(x, 2).recut(3).labels_) == 1


def test_flags_related_only_to_each_other_change_nothing(fit):
    x, _ = make_blobs(700, 7, centers=5, cluster_std=3, random_state=0)
    rng = np.random.default_rng(0)
    member = rng.random(700) < 0.5
    flagged = pd.DataFrame(x).assign(member=member, subscribed=member ^ (rng.random(700) < 0.2))
    flagged.columns = flagged.columns.astype(str)
    assert adjusted_rand_score(fit(x, 5).labels_, fit(flagged, 5).labels_) > 0.99
