"""The gain, the splits, growing and the affinities, against plain loops and recursion."""

import numpy as np
import pytest

from forest_np import (
    Growth,
    affinity,
    affinity_matrix,
    find_leaves,
    grow_forest,
    log_det_gain,
    strongest_links,
    training_leaves,
    trees,
)
from forest_np.splits import KINDS, draw_splits


def plain_gain(rows, side, covariance):
    ridge = 0.1 * rows.var(axis=0).mean() * np.eye(rows.shape[1])

    def log_det(part):
        matrix = np.cov(part.T, bias=True)
        return np.linalg.slogdet(
            (matrix if covariance == "full" else np.diag(matrix.diagonal())) + ridge
        )[1]

    parts = [part for part in (rows[side], rows[~side]) if len(part)]
    return log_det(rows) - sum(len(part) / len(rows) * log_det(part) for part in parts)


def plain_test(splits, index, row):
    features = row.astype(float)
    if splits.kind == "axis":
        features = features[splits.columns[index]]
    if splits.kind == "quadratic":
        u, v = features[splits.columns[index]]
        features = np.array([u, v, u * u, u * v, v * v])
    lower, upper = splits.bounds[index]
    return bool(lower < features @ splits.weights[index] < upper)


def plain_path(forest, node, row, depth=0):
    """The nodes below ``node`` that ``row`` passes, as (depth, number)."""
    if node < 0:
        return []
    level = forest.levels[depth]
    child = level.children[node, int(plain_test(level.splits, node, row))]
    return [(depth, child), *plain_path(forest, child, row, depth + 1)]


def plain_affinity(forest, points, kind):
    total = np.zeros((len(points), len(points)))
    for root in forest.roots:
        paths = [plain_path(forest, root, row) for row in points]
        sizes = {node: sum(node in other for other in paths) for path in paths for node in path}
        weight = {node: 1 / size if kind == "adaptive" else 1 for node, size in sizes.items()}
        for i, first in enumerate(paths):
            for j, second in enumerate(paths):
                shared = sum(weight[node] for node in first if node in second)
                _, longer = max((len(p), sum(weight[n] for n in p)) for p in (first, second))
                total[i, j] += first == second if kind == "binary" else shared / longer
    return total / len(forest.roots)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def points(rng):
    return rng.normal(size=(50, 4)).astype(np.float32)


@pytest.fixture
def candidates(rng):
    def draw(kind):
        rows = rng.normal(1, 1, size=(3, 20, 4)).astype(np.float32)
        centres = rows.mean(axis=1, keepdims=True)
        anchors = np.stack([np.tile(np.arange(5), (3, 1)), np.tile(np.arange(5, 10), (3, 1))])
        return rows, *draw_splits(kind, rows - centres, centres, anchors, rng)

    return draw


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
@pytest.mark.parametrize("n_columns", [3, 30])
def test_gain_matches_its_definition(rng, covariance, n_columns):
    rows = rng.normal(size=(4, 12, n_columns))
    sides = rng.random((4, 5, 12)) < np.array([0, 0.1, 0.5, 0.9, 1])[:, None]
    expected = [[plain_gain(r, s, covariance) for s in c] for r, c in zip(rows, sides, strict=True)]
    np.testing.assert_allclose(log_det_gain(rows, sides, covariance), expected, atol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_candidates_are_scored_on_the_sides_that_they_make(candidates, kind):
    rows, splits, sides = candidates(kind)
    for node, candidate, row in np.ndindex(sides.shape):
        assert sides[node, candidate, row] == plain_test(splits, (node, candidate), rows[node, row])
    assert sides.any(axis=2).all()
    assert not sides.all(axis=2).any()


def test_gmm_split_is_one_hard_em_step_from_the_bisector(candidates):
    rows, splits, _ = candidates("gmm")
    for node, candidate in np.ndindex(3, 5):
        x = rows[node].astype(float)
        near = ((x - x[candidate]) ** 2).sum(axis=1) < ((x - x[candidate + 5]) ** 2).sum(axis=1)
        within = near.mean() * x[near].var(axis=0) + (~near).mean() * x[~near].var(axis=0)
        first, second = x[near].mean(axis=0), x[~near].mean(axis=0)
        normal = (first - second) / (within + 0.1 * x.var(axis=0).mean())
        weights = splits.weights[node, candidate]
        np.testing.assert_allclose(weights, 127 * normal / np.linalg.norm(normal), atol=0.51)
        lower = splits.bounds[node, candidate, 0]
        assert lower == pytest.approx(weights @ (first + second) / 2, abs=1e-3)


def test_the_gain_finds_the_column_that_separates(rng):
    points = rng.normal(size=(200, 5))
    points[:100, 3] += 20
    forest = grow_forest(points, Growth(10, 150, ("axis",), n_candidates=80), rng)
    assert (forest.levels[0].splits.columns == 3).all()


@pytest.mark.parametrize("schedule", [*[(kind,) for kind in KINDS], ("band", "gmm", "quadratic")])
def test_rows_reach_the_leaves_of_a_recursive_descent(points, rng, schedule, monkeypatch):
    monkeypatch.setattr(trees, "BATCH_ROWS", 100)  # several batches to join
    forest = grow_forest(points, Growth(5, 4, schedule), rng)
    rows = np.vstack([points, rng.normal(size=(10, 4)).astype(np.float32)])
    expected = [[~plain_path(forest, root, row)[-1][1] for root in forest.roots] for row in rows]
    np.testing.assert_array_equal(find_leaves(forest, rows), expected)
    np.testing.assert_array_equal(training_leaves(forest), expected[:50])
    assert forest.leaf_sizes.max() <= 4
    for depth, level in enumerate(forest.levels):
        assert level.splits.kind == schedule[depth % len(schedule)]


@pytest.mark.parametrize("kind", affinity.AFFINITIES)
def test_affinities_match_their_definitions(points, rng, kind):
    forest = grow_forest(points, Growth(6, 5), rng)
    expected = plain_affinity(forest, points, kind)
    np.testing.assert_allclose(affinity_matrix(forest, kind), expected, atol=1e-6)

    np.fill_diagonal(expected, 0)
    neighbours, weights = strongest_links(forest, 7, kind)
    np.testing.assert_allclose(weights, -np.sort(-expected)[:, :7], atol=1e-6)
    found = np.take_along_axis(expected, neighbours, axis=1)
    np.testing.assert_allclose(weights, found * (weights > 0), atol=1e-6)


@pytest.mark.parametrize("kind", ["uniform", "adaptive"])
def test_shortlisted_links_are_exact_and_nearly_the_strongest(rng, kind):
    forest = grow_forest(rng.normal(size=(affinity.EXACT_ROWS + 20, 4)), Growth(30, 12), rng)
    exact = affinity_matrix(forest, kind)
    np.fill_diagonal(exact, 0)
    neighbours, weights = strongest_links(forest, 8, kind)
    np.testing.assert_allclose(weights, np.take_along_axis(exact, neighbours, axis=1), atol=1e-6)
    assert weights.sum() > 0.99 * np.sort(exact)[:, -8:].sum()


def test_counts_do_not_overflow_with_many_trees(points, rng):
    forest = grow_forest(points[:10], Growth(300, 10), rng)
    assert (strongest_links(forest, 3).weights == 1).all()


def test_rows_that_cannot_be_parted_end_in_one_leaf(rng):
    forest = grow_forest(np.ones((2000, 3)), Growth(3, 8), rng)
    assert forest.leaf_sizes.max() == 2000
    assert (strongest_links(forest, 5).weights > 0).all()
