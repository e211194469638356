"""Which rows are clamped, and what EM may and may not do."""

from itertools import islice

import numpy as np
import pytest
from scipy import sparse
from scipy.stats import multivariate_normal

from dpsc_core.metrics import accuracy
from forest_np import DRFGMM, ForestClustering, allowed_groups
from forest_np.dual import iterate_em

CENTRES, SIZES = np.array([[0, 0], [3.5, 0], [1.75, 3]]), [175, 250, 375]


def three_gaussians(seed):
    classes = np.repeat([0, 1, 2], SIZES)
    return CENTRES[classes] + np.random.default_rng(seed).normal(size=(800, 2)), classes


@pytest.fixture
def problem():
    points, groups = three_gaussians(0)
    allowed = np.eye(3, dtype=bool)[groups] | (np.random.default_rng(0).random((800, 3)) < 0.5)
    return points, groups, allowed


def test_a_row_is_clamped_when_its_strong_links_agree():
    edges = sparse.csr_array([[0.9, 0.1, 0], [0.9, 0.6, 0], [0, 0.2, 0.1], [0, 0, 0]])
    allowed = allowed_groups(edges, np.arange(3), threshold=0.5)
    assert allowed.astype(int).tolist() == [[1, 0, 0], [1, 1, 0], [0, 1, 1], [1, 1, 1]]


def test_em_never_lowers_its_objective_or_moves_a_clamped_row(problem):
    allowed = problem[2]
    steps = list(islice(iterate_em(*problem), 15))
    gains = np.diff([step.objective for step in steps])
    assert gains[0] > 0
    assert (gains > -1e-8).all()
    for step in steps:
        assert (step.posterior[~allowed] == 0).all()
        np.testing.assert_allclose(step.posterior.sum(axis=1), 1, atol=1e-6)


def test_the_objective_is_the_penalised_likelihood(problem):
    points, groups, allowed = problem
    (weights, means, whiteners), _, objective = next(islice(iterate_em(*problem), 2, None))
    pooled = sum(np.mean(groups == k) * np.cov(points[groups == k].T, bias=True) for k in range(3))
    likelihood, penalty = 0, 0
    for k in range(3):
        covariance = np.linalg.inv(whiteners[k] @ whiteners[k].T)
        density = multivariate_normal(means[k], covariance).pdf(points)
        likelihood += allowed[:, k] * weights[k] * density
        penalty += np.linalg.slogdet(covariance)[1] + np.trace(np.linalg.solve(covariance, pooled))
    assert objective == pytest.approx(np.log(likelihood).sum() - penalty, rel=1e-7)


def test_overlapping_gaussians_come_near_the_bayes_rule_and_dual_assignment_gains():
    scores = []
    for seed in range(20):
        points, classes = three_gaussians(seed)
        joint = [
            n * multivariate_normal(c).pdf(points) for n, c in zip(SIZES, CENTRES, strict=True)
        ]
        forest = ForestClustering(3, random_state=seed).fit(points)
        dual = DRFGMM(3, random_state=seed).fit(points)
        assert 0.5 < dual.clamped_.mean() < 1
        # A row is clamped to the group of its strong edges, which is nearly always its own.
        assert accuracy(*(m.labels_[dual.clamped_] for m in (forest, dual))) > 0.995
        found = np.argmax(joint, axis=0), forest.labels_, dual.labels_
        scores.append([accuracy(classes, labels) for labels in found])
    bayes, forest, dual = np.mean(scores, axis=0)
    assert bayes - 0.03 < forest < dual


@pytest.mark.parametrize("threshold", [None, 0, 1])
def test_probabilities_agree_with_predictions(threshold):
    model = DRFGMM(3, threshold=threshold, n_trees=40, random_state=0).fit(three_gaussians(0)[0])
    new = three_gaussians(1)[0]
    probabilities = model.predict_proba(new)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(probabilities.argmax(axis=1), model.predict(new))
    assert (probabilities.max(axis=1) < 0.9).any()
