"""Batches, positive pairs, the neighbour term and the loop."""

import jax
import numpy as np
import optax
import pytest
from sklearn.preprocessing import normalize

from dpsc_core.graph.edges import Edges
from dpsc_jax import PRESETS, training
from dpsc_jax.autoencoders import PlainAutoencoder
from dpsc_jax.autoencoders.modules import init_random_params
from dpsc_jax.fitting import initial
from dpsc_jax.initializers import Features
from dpsc_jax.settings import Objective
from dpsc_jax.training import projection
from dpsc_jax.training.objective import NEIGHBOUR_BANDWIDTH, compute_neighbour_term
from dpsc_jax.training.pairs import LOOP_WEIGHT, build_pair_graph, keep_triangles

KEY = jax.random.key(0)


def draw_batches(data, size, count):
    return jax.vmap(lambda key: training.draw_batch(key, data, size))(jax.random.split(KEY, count))


def test_the_neighbour_term_against_a_plain_loop():
    rng = np.random.default_rng(0)
    rows, positives = map(normalize, rng.normal(size=(2, 9, 4)))
    is_negative = (rng.random((9, 9)) < 0.6) & ~np.eye(9, dtype=bool)
    expected = 0
    for i, row in enumerate(rows):
        weights = np.exp(-np.square(row - positives).sum(axis=1) / (2 * NEIGHBOUR_BANDWIDTH**2))
        expected -= np.log(weights[i] / (weights[i] + weights[is_negative[i]].sum()))
    actual = compute_neighbour_term(rows, positives, is_negative, Objective())
    assert actual == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("size", [7, 20, 50])
def test_a_batch_has_distinct_rows_and_can_have_any(size):
    indices = np.asarray(draw_batches(training.Dataset(np.zeros((20, 1)), 1), size, 100).indices)
    assert indices.shape == (100, min(size, 20)) and (np.diff(indices) > 0).all()
    assert set(indices.ravel()) == set(range(20))


def test_neighbours_are_drawn_by_their_weights():
    weights = np.float32([[0, 1, 3], [2, 0, 0], [1, 1, 2]])
    graph = jax.device_put(Edges(np.tile(np.arange(3), (3, 1)), weights))
    drawn = draw_batches(training.Dataset(np.zeros((3, 1)), 1, graph=graph), 3, 10_000).neighbours
    shares = np.bincount(np.ravel(3 * np.arange(3) + drawn)).reshape(3, 3) / 10_000
    assert np.allclose(shares, normalize(weights, "l1"), atol=0.02)
    assert not shares[weights == 0].any()


def test_pairs_in_triangles_against_matrix_products():
    graph = build_pair_graph(np.random.default_rng(0).standard_normal((60, 5), np.float32), 59)
    loops = LOOP_WEIGHT * np.eye(60)
    edges = graph.matrix().toarray() - loops
    assert np.allclose(edges.sum(axis=1), 1, atol=0.05)
    assert np.allclose(keep_triangles(graph).matrix().toarray(), edges * (edges @ edges) + loops)


def test_steps_may_be_split_among_calls():
    rows = np.random.default_rng(0).random((30, 5), np.float32)
    autoencoder, objective = PlainAutoencoder((5,), ((4, 1),)), Objective()
    params = jax.device_get(init_random_params(KEY, autoencoder, rows))
    data = training.describe(rows, training.encode(autoencoder, params, rows, True), objective)
    results = []
    for call_count in 1, 3:
        state = training.init(training.Weights(params, np.zeros((30, 30), np.float32)), objective)
        for numbers in np.split(np.arange(6), call_count):
            state, _ = training.train(KEY, state, data, numbers, autoencoder, objective, 8)
        results.append(state.weights.coef)
    assert results[0].any() and np.allclose(*results, atol=1e-7)


def test_the_annealed_rate_is_optaxs():
    expected = optax.warmup_cosine_decay_schedule(0, 3, 10, 100)(np.arange(100))
    actual = training.Schedule(0, 3.0, 100).compute_rate_factor(np.arange(100))
    assert np.allclose(actual, expected, atol=1e-5)


def test_training_damps_the_directions_that_jitter_moves():
    rng = np.random.default_rng(0)
    plain = np.float32(rng.normal(size=(200, 16)))
    jittered = plain + np.float32(rng.normal(size=(200, 16)) * (np.arange(16) < 4) * 2)
    kernel, objective = 8 * np.eye(16, dtype=np.float32), Objective()
    head, data = projection.prepare_projection(kernel, Features(plain, jittered), plain, 99, rng)
    state = training.init(training.Weights(head), objective)
    arguments = np.arange(40), projection.ProjectionHead(), objective, 256
    state, _ = training.train(KEY, state, projection.select_pairs(data), *arguments)
    gains = np.linalg.norm(state.weights.network["kernel"], axis=1)
    assert gains[:4].max() < gains[4:].min()


@pytest.mark.parametrize(
    ("n_rows", "n_clusters", "is_trained"),
    [(150, 3, True), (60, 20, True), (150, 4, False), (150, 70, False)],
)
def test_a_sample_too_thin_for_its_clusters_trains_nothing(
    monkeypatch, n_rows, n_clusters, is_trained
):
    monkeypatch.setattr(initial, "MAX_TRAINING_ROWS", 60)
    images = np.random.default_rng(0).integers(256, size=(n_rows, 8, 8), dtype=np.uint8)
    untrained, trained = (
        initial.start_training(images, None, n_clusters, settings, np.random.default_rng(0))
        for settings in (PRESETS["default"].with_changes(steps=0), PRESETS["default"])
    )
    kernels = (progress.network.params["views_0"]["kernel"] for progress in (untrained, trained))
    assert np.array_equal(*kernels) != is_trained
