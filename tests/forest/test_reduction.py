"""What the trees are given: straightened images, scaled columns, principal components."""

import numpy as np

from forest_np import fit_reduction
from forest_np.slant import straighten


def strokes(slopes):
    """Light bars through the middle of dark 21×21 images."""
    lines, columns = np.mgrid[-10:11, -10:11]
    return 200 * (np.abs(columns - np.rint(slopes[:, None, None] * lines)) <= 1).astype(np.uint8)


def test_slanted_strokes_become_upright_on_any_background():
    slanted, upright = strokes(np.array([-0.6, 0, 0.4])), strokes(np.zeros(3))
    for paint in (lambda x: x, lambda x: 255 - x, lambda x: np.stack([x, x // 2], axis=-1)):
        np.testing.assert_array_equal(straighten(paint(slanted)), paint(upright))


def test_images_are_straightened_only_when_that_makes_them_alike():
    rng = np.random.default_rng(0)
    slanted, noise = strokes(rng.uniform(-0.7, 0.7, 30)), rng.random((30, 21, 21))
    assert fit_reduction(slanted, 5, rng).straightens
    assert not fit_reduction(slanted, 5, rng, may_straighten=False).straightens
    assert not fit_reduction(noise, 5, rng).straightens


def test_coordinates_are_half_whitened_principal_components():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 90)) + rng.normal(0, 0.1, (300, 90))
    reduction = fit_reduction(rows, 3, rng)
    variances = np.linalg.eigvalsh(np.cov(reduction.scaling.apply(rows).T, bias=True))[:-4:-1]
    coordinates = reduction.coordinates(rows)
    np.testing.assert_allclose(np.cov(coordinates.T, bias=True), np.diag(variances**0.5), atol=1e-4)
    np.testing.assert_allclose(np.linalg.norm(reduction.points(coordinates), axis=1), 1, rtol=1e-5)


def test_the_units_of_columns_do_not_matter():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 4)) + np.repeat([[0, 0, 0, 0], [20, 3, 0, 0]], 100, axis=0)
    first, second = (
        fit_reduction(x, 50, rng).coordinates(x)
        for x in (rows, rows * [1e-9, 1, 1e12, -3] + [0, 1e6, 0, 0])
    )
    np.testing.assert_allclose(np.abs(first), np.abs(second), atol=1e-4)
