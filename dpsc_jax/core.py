"""DPSC as pure functions, which compose under ``jax.jit`` and ``jax.vmap``.

They take images ``(n, h, w, c)`` in [0, 1], or a centred table ``(n, d)`` of mean variance 1.
"""

from typing import Any

import jax
import jax.numpy as jnp

from dpsc_jax import initializers, training
from dpsc_jax.autoencoders import ConvAutoencoder, DenseAutoencoder, ProjectedAutoencoder
from dpsc_jax.autoencoders.modules import adapt_module, init_random_params
from dpsc_jax.graph import embed_graph
from dpsc_jax.numerics import Params
from dpsc_jax.sampling import KeyGenerator
from dpsc_jax.self_expression import build_neighbour_graph, closed_form, compute_ridge
from dpsc_jax.settings import Objective
from dpsc_jax.training import Terms, Weights, projection

__all__ = [
    "build_neighbour_graph",
    "create_autoencoder",
    "embed_graph",
    "encode",
    "init",
    "train",
    "train_projection",
]

DEFAULT_OBJECTIVE = Objective()
ENCODING_ROWS = 1024


def create_autoencoder(
    shape: tuple[int, ...], max_axes: int = initializers.LATENT_SIZE
) -> ProjectedAutoencoder:
    """Return the default autoencoder for rows of ``shape``; ``max_axes`` limits a table's."""
    row_count, *row_shape = shape
    if len(row_shape) > 1:
        image_shape: Any = (*row_shape, 1)[:3]
        return ConvAutoencoder(image_shape, min(initializers.LATENT_SIZE, row_count))
    centre_count = min(initializers.CENTRE_COUNT, row_count)
    return DenseAutoencoder(row_shape[0], min(max_axes, *shape), centre_count)


def init(key: jax.Array, autoencoder: Any, rows: jax.Array) -> Params:
    """Return initial parameters: in closed form for the default autoencoders, else random."""
    if type(autoencoder) not in (ConvAutoencoder, DenseAutoencoder):
        return init_random_params(key, autoencoder, rows[:2])
    rng = KeyGenerator(key)
    sample = jnp.asarray(rows)[rng.permutation(len(rows))[: initializers.SAMPLE_ROWS]]
    if isinstance(autoencoder, ConvAutoencoder):
        autoencoder, sample = autoencoder.shrunk(), autoencoder.shrink(sample)
        params = initializers.init_conv(autoencoder, sample, DEFAULT_OBJECTIVE.jitter, rng)[0]
    else:
        params = initializers.init_dense(autoencoder, sample, rng)
    return initializers.fit_decoder(params, sample, encode(autoencoder, params, sample))


def train(
    key: jax.Array,
    autoencoder: Any,
    params: Params,
    rows: jax.Array,
    objective: Objective = DEFAULT_OBJECTIVE,
    step_count: int = 40,
    batch_size: int = 64,
) -> tuple[Weights, Terms]:
    """Train the whole network and a dense C ``(n, n)``; also return each step's terms.

    C starts from its closed form, and the first quarter of the steps is stage one.
    """
    latents = encode(autoencoder, params, rows, objective.normalised)
    coef = closed_form(latents, compute_ridge(latents, objective), objective.normalised)
    weights = Weights(params, coef)
    state, terms = training.train(
        key,
        training.init(jax.tree.map(jnp.array, weights), objective),
        training.describe(rows, latents, objective),
        jnp.arange(step_count),
        adapt_module(autoencoder),
        objective,
        batch_size,
        training.Schedule(stage_one_steps=step_count // 4),
    )
    return state.weights, terms


def train_projection(
    key: jax.Array,
    autoencoder: ConvAutoencoder,
    params: Params,
    images: jax.Array,
    objective: Objective = DEFAULT_OBJECTIVE,
    step_count: int = 40,
    groups: jax.Array | None = None,
) -> tuple[Params, Terms]:
    """Train only the encoder's last layer, as the estimator does by default.

    ``groups`` are provisional clusters: rows of one are neither paired with others nor repelled.
    """
    data_key, key = jax.random.split(key)
    rng, view = KeyGenerator(data_key), params["views_0"]
    conv, images = autoencoder.shrunk(), autoencoder.shrink(images)
    features = initializers.compute_features(conv, params, images, objective.jitter, rng)[1]
    head, data = projection.prepare_projection(view["kernel"], features, images, len(images), rng)
    objective = projection.adapt_objective(objective)
    state, terms = training.train(
        key,
        training.init(Weights(head), objective),
        projection.select_pairs(data, groups),
        jnp.arange(step_count),
        projection.ProjectionHead(),
        objective,
        projection.BATCH_SIZE,
    )
    params = projection.adopt_kernel(params, state.weights.network)
    return initializers.fit_decoder(params, images, encode(conv, params, images)), terms


def encode(autoencoder: Any, params: Params, rows: jax.Array, normalised: bool = True) -> jax.Array:
    """Return the latents of ``rows``, of unit length if ``normalised``."""
    module, block_size = adapt_module(autoencoder), min(ENCODING_ROWS, len(rows))
    padding = [(0, -len(rows) % block_size)] + [(0, 0)] * (rows.ndim - 1)
    blocks = jnp.pad(rows, padding).reshape(-1, block_size, *rows.shape[1:])
    latents = jax.lax.map(lambda block: training.encode(module, params, block, normalised), blocks)
    return latents.reshape(-1, latents.shape[-1])[: len(rows)]
