"""KDE and the loss terms, against plain loops and float64 finite differences."""

import math
from dataclasses import replace

import chex
import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from jax.test_util import check_grads
from scipy.linalg import block_diag

from dpsc_jax import kde, losses, training
from dpsc_jax.autoencoders import (
    ConvAutoencoder,
    DeepConvAutoencoder,
    DeepDenseAutoencoder,
    DenseAutoencoder,
    PlainAutoencoder,
)
from dpsc_jax.autoencoders.modules import init_random_params
from dpsc_jax.jitter import jitter
from dpsc_jax.self_expression import (
    closed_form,
    closed_form_links,
    closed_form_within,
    ridge_inverse,
)
from dpsc_jax.settings import PRESETS

KERNELS = {
    "gaussian": lambda u: math.exp(-u * u / 2),
    "cauchy": lambda u: 1 / (1 + u * u),
    "exponential": lambda u: math.exp(-u),
}
DEFAULT, PAPER = PRESETS["default"].objective, PRESETS["paper"].objective
N = 12


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64():
        yield


def kernel_matrix(points, bandwidth, kernel="gaussian"):
    points = points.reshape(len(points), -1)
    return np.array(
        [[KERNELS[kernel](math.dist(a, b) / bandwidth) for b in points] for a in points]
    )


def problem(autoencoder, shape, objective):
    """Random weights, on rows that include a copy and an all-zero row."""
    rng = np.random.default_rng(0)
    rows = rng.random((N, *shape))
    rows[1], rows[2] = rows[0], 0
    shapes = jax.eval_shape(lambda: init_random_params(jax.random.key(0), autoencoder, rows))
    network = jax.tree.map(lambda leaf: rng.normal(0.1, 0.5, leaf.shape), shapes)
    network |= jax.tree.map(abs, {name: network[name] for name in network.keys() & {"batch_stats"}})
    latents = training.encode(autoencoder, network, rows, objective.normalised)
    weights = training.Weights(network, rng.normal(0, 0.1, (N, N)))
    data = training.describe(rows, latents, objective)
    return weights, data, training.draw_batch(jax.random.key(0), data, N)


@pytest.mark.parametrize("kernel", KERNELS)
def test_kde_matches_loops(kernel):
    points = np.random.default_rng(0).normal(size=(N, 3))
    plain = kernel_matrix(points, 0.7, kernel)
    weights = kde.log_weights(points, points, 0.7, kernel)
    assert np.allclose(np.exp(kde.log_density(weights, 0.7)), plain.sum(1) / (N * 0.7), rtol=1e-3)
    left_out = kde.log_weights(points, points, 0.7, kernel, np.arange(N))
    assert np.allclose(np.exp(left_out), plain - np.eye(N), atol=1e-6)


def test_kde_stays_finite_where_every_kernel_underflows():
    points = np.random.default_rng(0).normal(size=(N, 10_000)).astype(np.float32)

    def total(points):
        return kde.log_density(kde.log_weights(points, points, 0.1, leave_out=np.arange(N)), 0.1)[0]

    value, gradient = jax.jit(jax.value_and_grad(total))(points)
    assert -np.inf < value < -1e5
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize("kind", losses.DIVERGENCES)
def test_distribution_terms_match_loops(kind):
    def apart(p, q):
        pairs = zip(p / p.sum(), q / q.sum(), strict=True)
        return sum(a * math.log(a / b) if kind == "kl" else (a - b) ** 2 for a, b in pairs)

    p, q = np.random.default_rng(0).random((2, 5, 7))
    assert losses.density_loss(np.log(p[0]), np.log(q[0]), kind) == pytest.approx(
        7 * apart(p[0], q[0])
    )
    assert losses.neighbour_loss(np.log(p), np.log(q), kind) == pytest.approx(
        sum(map(apart, p, q, strict=True))
    )


def test_the_paper_preset_is_the_printed_loss():
    autoencoder = PlainAutoencoder((5,), ((4, 1),))
    weights, data, batch = problem(autoencoder, (5,), PAPER)
    x, z, c = np.asarray(data.inputs), np.asarray(data.reference.latents), weights.coef
    decoded = np.asarray(training.decode(autoencoder, weights.network, c @ z))
    f_x, f_z = (kernel_matrix(points, 2).sum(axis=1) / (N * 2) for points in (x, z))
    ridge = 100 * (z**2).sum(axis=1).mean()
    stage_one = ((x - decoded) ** 2).sum() + ((z - c @ z) ** 2).sum() + ridge * (c**2).sum()
    terms, _ = training.loss_terms(weights, data, batch, autoencoder, PAPER)
    assert training.total_loss(terms, PAPER, False) == pytest.approx(stage_one)
    assert training.total_loss(terms, PAPER, True) == pytest.approx(
        stage_one + 2 * (f_x * np.log(f_x / f_z)).sum(), rel=1e-9
    )


@pytest.mark.parametrize(
    ("autoencoder", "shape", "objective"),
    [
        (ConvAutoencoder((6, 5, 2), 4, 3), (6, 5, 2), DEFAULT),
        (DenseAutoencoder(5, 3, 6), (5,), replace(DEFAULT, kernel="cauchy")),
        (PlainAutoencoder((5,), ((4, 1),)), (5,), replace(DEFAULT, kernel="exponential")),
        (PlainAutoencoder((5,), ((4, 1),)), (5,), replace(DEFAULT, divergence="squared")),
        (PlainAutoencoder((6, 5, 1), ((3, 3),)), (6, 5, 1), PAPER),
        (DeepConvAutoencoder((6, 5, 1), 4, layers=(3, 4)), (6, 5, 1), DEFAULT),
        (DeepDenseAutoencoder(5, 4, (6, 6)), (5,), DEFAULT),
    ],
)
def test_gradients_match_finite_differences(autoencoder, shape, objective):
    weights, data, batch = problem(autoencoder, shape, objective)
    flat, unravel = ravel_pytree(weights)

    @jax.jit
    def terms(flat):
        return jax.numpy.stack(
            training.loss_terms(unravel(flat), data, batch, autoencoder, objective)[0]
        )

    rng = np.random.default_rng(1)
    flat += rng.normal(0, 0.02, flat.shape)
    jacobian = np.asarray(jax.jit(jax.jacrev(terms))(flat))
    assert np.isfinite(jacobian).all()
    is_coef = np.arange(len(flat)) >= len(flat) - N * N
    for part in (is_coef, ~is_coef):
        direction = rng.normal(size=flat.shape) * part
        numeric = (terms(flat + 1e-7 * direction) - terms(flat - 1e-7 * direction)) / 2e-7
        assert np.allclose(jacobian @ direction, numeric, rtol=1e-3, atol=1e-5)
        assert abs(numeric[1]) > 1e-3
    assert (abs(numeric[: 4 if objective.neighbour_term else 3]) > 1e-5).all()


def test_gradients_without_a_dense_c_match_finite_differences():
    autoencoder = DeepDenseAutoencoder(5, 4, (6, 6))
    weights, data, batch = problem(autoencoder, (5,), DEFAULT)
    data = data._replace(reference=None, groups=jax.numpy.arange(N) % 2)

    @jax.jit
    def compute_terms(network):
        return training.loss_terms(training.Weights(network), data, batch, autoencoder, DEFAULT)[0]

    check_grads(compute_terms, [weights.network], 1, ["rev"], eps=1e-7, atol=1e-3, rtol=1e-3)


def test_the_closed_form_within_groups_is_that_of_each_group():
    z, groups = np.random.default_rng(0).normal(size=(N, 5)), np.arange(N) // 5
    expected = block_diag(*(closed_form(z[groups == group], 0.3) for group in range(3)))
    assert np.allclose(closed_form_within(z, groups, 0.3), expected)


def test_closed_form_is_leave_one_out_ridge():
    z = np.random.default_rng(0).normal(size=(N, 5))
    coef = np.asarray(closed_form(z, 0.3))
    for row in range(N):
        others = np.delete(z, row, axis=0)
        expected = np.linalg.solve(others @ others.T + 0.3 * np.eye(N - 1), others @ z[row])
        assert np.allclose(coef[row], np.insert(expected, row, 0))


def test_blocks_give_the_largest_coefficients_of_the_closed_form():
    z = np.random.default_rng(0).normal(size=(600, 5))
    coef = np.asarray(closed_form(z, 2.0))
    edges = closed_form_links(z, ridge_inverse(z, 2.0), 4)
    assert np.array_equal(edges.neighbours, np.argsort(-coef, axis=1)[:, :4])
    assert np.allclose(edges.weights, np.take_along_axis(coef, edges.neighbours, 1))


def test_adam_steps_take_c_to_its_closed_form():
    autoencoder, objective = PlainAutoencoder((5,), ((4, 1),)), replace(DEFAULT, learning_rate=0)
    weights, data, batch = problem(autoencoder, (5,), objective)
    objective = replace(objective, ridge=1.0)
    state = training.init(weights._replace(coef=np.zeros((N, N))), objective)
    state, _ = training.train(batch.key, state, data, np.arange(1500), autoencoder, objective, N)
    assert np.allclose(state.weights.coef, closed_form(data.reference.latents, N / 4), atol=2e-3)


def test_jitter_shifts_by_its_noise():
    images = np.random.default_rng(0).random((2, 10, 8, 3))
    noise = np.zeros((2, 2, 3))
    noise[1, 0, 2] = 1 / 0.3  # one pixel
    moved = jitter(images, noise)
    assert np.allclose(moved[0], images[0])
    assert np.allclose(moved[1, :-1], images[1, 1:])


class TestWithAndWithoutJit(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_the_density_term_is_zero_only_where_densities_are_kept(self):
        @self.variant
        def term(x, z):
            return losses.density_loss(
                *(kde.log_density(kde.log_weights(p, p, 1), 1) for p in (x, z))
            )

        x = np.random.default_rng(0).normal(size=(N, 3))
        assert term(x, 5 - x[:, ::-1]) == pytest.approx(0, abs=1e-9)
        assert term(x, x**3) > 0.01

    @chex.variants(with_jit=True, without_jit=True)
    def test_shapes_that_would_broadcast_are_refused(self):
        for function in losses.reconstruction_loss, losses.divergence, kde.log_weights:
            with pytest.raises(AssertionError, match="Chex"):
                self.variant(function)(
                    np.ones((N, 3)), np.ones((N, 1)), *[1.0] * (function is kde.log_weights)
                )
