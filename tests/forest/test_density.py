"""Both densities are normalised in the user's units, and their samples follow them."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.datasets import make_moons
from sklearn.mixture import GaussianMixture

from forest_np import DRFGMM, ForestClustering

UNITS = np.array([1000, 0.02])
both = pytest.mark.parametrize("estimator", [ForestClustering, DRFGMM])


@both
def test_density_integrates_to_one_and_samples_follow_it(estimator):
    model = estimator(2, random_state=0).fit(make_moons(200, noise=0.1, random_state=0)[0] * UNITS)
    axis = np.linspace(-4, 5, 120)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    mass = np.exp(model.score_samples(grid * UNITS)) * (axis[1] - axis[0]) ** 2 * UNITS.prod()
    assert mass.sum() == pytest.approx(1, abs=0.005)

    drawn = model.sample(20_000, random_state=0) / UNITS
    np.testing.assert_allclose(drawn.mean(axis=0), mass @ grid, atol=0.02)
    np.testing.assert_allclose(np.cov(drawn.T), np.cov(grid.T, aweights=mass), atol=0.02)


@both
def test_dropped_directions_keep_the_density_whole(estimator):
    rng = np.random.default_rng(0)
    truth = multivariate_normal(cov=np.eye(6) + 9)
    train, test = truth.rvs((2, 1500), random_state=rng)
    model = estimator(1, n_components=2, n_trees=5, random_state=0).fit(train)
    assert model.score_samples(test).mean() == pytest.approx(truth.logpdf(test).mean(), abs=0.1)
    np.testing.assert_allclose(np.cov(model.sample(20_000, 0).T), np.cov(train.T), atol=0.5)


def test_leaves_beat_two_gaussians_on_moons():
    train, test = (make_moons(500, noise=0.07, random_state=seed)[0] for seed in (0, 1))
    forest = ForestClustering(2, random_state=0).fit(train)
    mixture = GaussianMixture(2, random_state=0).fit(train)
    assert forest.score_samples(test).mean() > mixture.score(test) + 0.7


@both
@pytest.mark.parametrize("shape", [(1, 3), (2, 3), (20, 100), (30, 2000), (25, 9, 7, 3)])
def test_density_is_finite_with_few_rows_and_a_constant_column(estimator, shape):
    rows = np.random.default_rng(0).normal(size=shape)
    rows[:, 0] = 7
    model = estimator(min(2, len(rows)), n_trees=10, random_state=0).fit(rows)
    drawn = model.sample(3, random_state=0)
    assert drawn.shape == (3, *shape[1:])
    assert np.isfinite(model.score_samples(np.concatenate([rows, drawn, rows + 1]))).all()


def test_a_new_fit_forgets_the_old_density():
    rows = np.random.default_rng(0).normal(size=(60, 2))
    model = ForestClustering(2, n_trees=10, random_state=0)
    model.fit(rows**3).score_samples(rows)
    fresh = ForestClustering(2, n_trees=10, random_state=0).fit(rows)
    np.testing.assert_array_equal(model.fit(rows).score_samples(rows), fresh.score_samples(rows))


@both
def test_duplicates_add_to_the_density(estimator):
    x = np.random.default_rng(0).normal(size=(200, 3)) + np.repeat([[0], [20]], 100, axis=0)
    model = estimator(2, random_state=0).fit(np.r_[x, x[:100], x[:100]])
    assert np.mean(model.sample(4000, random_state=0)[:, 0] < 10) == pytest.approx(0.75, abs=0.03)
