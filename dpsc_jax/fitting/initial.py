"""The first stage: a closed-form start and a trained last layer, or else pretraining."""

from itertools import batched
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dpsc_core.graph.edges import compute_max_degree
from dpsc_core.graph.vectors import normalise_rows
from dpsc_core.preprocessing.scaling import Scaling, fit_scaling
from dpsc_core.runtime.blocks import sample_rows
from dpsc_core.runtime.progress import log_stage
from dpsc_jax import devices, initializers, training
from dpsc_jax.affinity.graphs import find_clusters
from dpsc_jax.autoencoders import PlainAutoencoder
from dpsc_jax.autoencoders.modules import adapt_module, init_random_params
from dpsc_jax.core import create_autoencoder
from dpsc_jax.fitting.progress import Progress, draw_key
from dpsc_jax.network import Network, prepare_training_input, scale_rows
from dpsc_jax.numerics import Array, require_finite, use_full_precision
from dpsc_jax.settings import Settings
from dpsc_jax.training import projection
from dpsc_jax.training.data import compute_variance
from dpsc_jax.training.loop import fetch_history, run_steps

SCALING_ROWS = 5000
ROWS_PER_CLUSTER = 200  # images that the last layer is trained on
MIN_ROWS_PER_CLUSTER = 20  # in a thinner sample, a row's neighbours are of other clusters
MAX_TRAINING_ROWS = 20_000  # their features stay in memory
PRETRAINING_BATCH, PRETRAINING_VALUES = 64, 2**24
PLATEAU_STEPS, PLATEAU_GAIN = 250, 0.02
AXIS_VALUES, MIN_AXES = 3_000_000, 64
TABLE_LAYERS = ((128, 1), (64, 1))


def start_training(
    rows: np.ndarray,
    autoencoder: Any,
    n_clusters: int | str,
    settings: Settings,
    rng: np.random.Generator,
    verbose: bool = False,
) -> Progress:
    """Return the network that the joint stage, or the graphs, begin from."""
    log_stage("starting the autoencoder", verbose)
    scaling = fit_scaling(rows) if rows.ndim > 2 else _fit_table_scaling(rows, rng)
    if autoencoder is not None or not settings.closed_form_start:
        return Progress(_pretrain(autoencoder, rows, scaling, settings, rng))
    if rows.ndim > 2:
        return _start_on_images(rows, scaling, n_clusters, settings, rng, verbose)
    sample = scale_rows(rows[sample_rows(len(rows), initializers.SAMPLE_ROWS, rng)], scaling)
    # Each axis is kept twice for every row, so a long table gets fewer.
    max_axes = int(np.clip(AXIS_VALUES // len(rows), MIN_AXES, initializers.LATENT_SIZE))
    dense: Any = create_autoencoder(sample.shape, max_axes)
    params = initializers.init_dense(dense, devices.make_resident(sample), rng)
    return Progress(Network(dense, params, scaling, settings.objective.normalised))


def fit_decoder(
    network: Network, rows: np.ndarray, latents: np.ndarray, rng: np.random.Generator
) -> Network:
    """Return our own ``network``, its decoder fitted to the ``latents`` of the user's ``rows``."""
    chosen = sample_rows(len(rows), initializers.SAMPLE_ROWS, rng)
    inputs = prepare_training_input(network.autoencoder, network.scaling, rows, chosen)[1]
    params = initializers.fit_decoder(
        network.params, inputs, devices.make_resident(latents[chosen])
    )
    return network._replace(params=params)


def _start_on_images(
    rows: np.ndarray,
    scaling: Scaling,
    n_clusters: int | str,
    settings: Settings,
    rng: np.random.Generator,
    verbose: bool,
) -> Progress:
    objective, cluster_count = settings.objective, n_clusters if isinstance(n_clusters, int) else 0
    count = max(ROWS_PER_CLUSTER * cluster_count, initializers.SAMPLE_ROWS)
    chosen = rng.choice(len(rows), min(count, MAX_TRAINING_ROWS, len(rows)), replace=False)
    conv: Any = create_autoencoder(rows.shape)
    images = prepare_training_input(conv, scaling, rows, chosen)[1]
    sample = devices.fetch(images[: initializers.BRIGHTNESS_ROWS])
    conv = conv.clone(brightness_bins=initializers.choose_brightness_bins(sample))
    images = devices.make_resident(images)
    params, features = initializers.init_conv(conv.shrunk(), images, objective.jitter, rng)
    network = Network(conv, params, scaling, objective.normalised)
    is_enabled = settings.steps != 0 and settings.neighbour_steps and objective.distribution_weight
    is_thin = len(chosen) < min(len(rows), MIN_ROWS_PER_CLUSTER * cluster_count)
    if not is_enabled or is_thin:
        return Progress(network)
    log_stage("training the last layer", verbose)
    return _train_projection(network, features, images, n_clusters, settings, rng)


def _train_projection(
    network: Network,
    features: initializers.Features,
    images: Array,
    n_clusters: int | str,
    settings: Settings,
    rng: np.random.Generator,
) -> Progress:
    """A first pass learns from the surest pairs, and its latents are clustered.

    It also repels the rows of one cluster, so a second pass starts over and leaves those alone.
    """
    kernel, max_degree = (
        network.params["views_0"]["kernel"],
        compute_max_degree(len(images), n_clusters),
    )
    initial, data = projection.prepare_projection(kernel, features, images, max_degree, rng)
    data = data._replace(inputs=jax.device_put(data.inputs))
    objective = projection.adapt_objective(settings.objective)

    def train(groups: np.ndarray | None) -> tuple[Any, list[training.Terms]]:
        state, history = run_steps(
            draw_key(rng),
            training.init(training.Weights(jax.tree.map(jnp.array, initial)), objective),
            projection.select_pairs(data, groups),
            range(settings.neighbour_steps),
            projection.ProjectionHead(),
            objective,
            projection.BATCH_SIZE,
        )
        head = state.weights.network
        return head if devices.is_resident() else devices.fetch(head), history

    head, history = train(None)
    if settings.self_training:
        with use_full_precision():
            latents = devices.fetch(normalise_rows(features.plain @ head["kernel"]))
        require_finite(latents, "training")
        labels = find_clusters(latents, latents.shape[1:], None, n_clusters, settings, rng).labels
        head, history = train(labels.astype(np.int32))
    network = network._replace(params=projection.adopt_kernel(network.params, head))
    return Progress(network, initial_history=fetch_history(history))


def _pretrain(
    autoencoder: Any,
    rows: np.ndarray,
    scaling: Scaling,
    settings: Settings,
    rng: np.random.Generator,
) -> Network:
    """Train on reconstruction alone, until the loss levels off."""
    example = scale_rows(rows[:2], scaling)
    if autoencoder is None:
        layers = TABLE_LAYERS if rows.ndim == 2 else settings.layers
        autoencoder = PlainAutoencoder(example.shape[1:], layers, rectified=rows.ndim > 2)
    objective = settings.objective.with_changes(
        reconstruction_weight=1.0,
        self_expression_weight=0.0,
        distribution_weight=0.0,
        decode_expressed=False,
        jitter=0.0,
        extra_terms=(),
    )
    key, module = draw_key(rng), adapt_module(autoencoder)
    params = init_random_params(draw_key(rng), autoencoder, example)
    state, level = training.init(training.Weights(params), objective), np.inf
    for steps in batched(range(settings.pretraining_steps), PLATEAU_STEPS, strict=False):
        sample_size = max(PRETRAINING_VALUES // rows[0].size, 4 * PRETRAINING_BATCH)
        inputs = scale_rows(rows[rng.permutation(len(rows))[:sample_size]], scaling)
        data = training.Dataset(inputs, compute_variance(inputs))
        state, history = run_steps(key, state, data, steps, module, objective, PRETRAINING_BATCH)
        previous, level = level, fetch_history(history, "pretraining")[:, 0].mean()
        if level > (1 - PLATEAU_GAIN) * previous:
            break
    return Network(autoencoder, devices.fetch(state.weights.network), scaling, objective.normalised)


def _fit_table_scaling(rows: np.ndarray, rng: np.random.Generator) -> Scaling:
    """Centre the columns, which have their weights already, and make their mean variance 1."""
    sample = np.array(rows[sample_rows(len(rows), SCALING_ROWS, rng)], np.float64)
    spread = float(np.sqrt(sample.var(axis=0).mean())) or 1.0
    return Scaling(sample.mean(axis=0), np.full(rows.shape[1], spread))
