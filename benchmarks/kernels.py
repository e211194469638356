"""The density term's kernels, divergences and bandwidths, as printed and normalised.

Each variant trains the default encoder's last layer and a dense C from the same start, on the
paper's three terms alone. A whole network would take hours for the same comparison.
"""

import time
from functools import lru_cache
from typing import Any

import jax
import numpy as np
import optax
from scipy.stats import spearmanr

from benchmarks.data import Task
from benchmarks.methods import Figures, scored
from dpsc_core import spectral_clustering
from dpsc_core.graph.edges import build_balanced_graph
from dpsc_core.graph.vectors import normalise_rows
from dpsc_core.preprocessing.pca import fit_principal_axes
from dpsc_core.preprocessing.scaling import fit_scaling
from dpsc_core.runtime.threads import use_single_thread
from dpsc_jax import core, initializers, kde, losses, training
from dpsc_jax.compilation import jit
from dpsc_jax.network import scale_rows
from dpsc_jax.self_expression import closed_form, compute_ridge
from dpsc_jax.settings import Objective
from dpsc_jax.training import projection
from dpsc_jax.training.data import compute_variance
from dpsc_jax.training.loop import run_steps

STEP_COUNT, BATCH_SIZE = 100, 64
TIMED_ROW_COUNTS = (1000, 2000, 5000, 10_000, 20_000)
HEAD = projection.ProjectionHead()


@use_single_thread()
def train_variant(task: Task, seed: int, bandwidth: float = 1, **changes: Any) -> Figures:
    """Train, cut the graph of the closed-form C, and measure what the density term did."""
    objective = Objective(neighbour_term=0.0, jitter=0.0, **changes)
    x, y = task.x[: initializers.SAMPLE_ROWS], task.y[: initializers.SAMPLE_ROWS]
    head, data, inputs = _initialise(np.float32(x).tobytes(), x.shape, seed)
    latents = normalise_rows(data.inputs @ head["kernel"])
    # The latents have unit length, so the inputs and the printed h are scaled to match.
    spread = compute_variance(inputs) ** 0.5
    bandwidth /= 1 if objective.has_normalised_density else spread
    described = training.describe(inputs / spread, latents, objective, np.float32(bandwidth))
    data = data._replace(graph=None, reference=described.reference)
    weights = training.Weights(head, closed_form(latents, compute_ridge(latents, objective)))
    key = jax.random.key(seed)
    share = float(_compute_gradient_share(key, weights, data, objective))
    state = training.init(weights, objective)
    state = run_steps(key, state, data, range(STEP_COUNT), HEAD, objective, BATCH_SIZE)[0]

    latents = normalise_rows(data.inputs @ np.asarray(state.weights.network["kernel"]))
    graph = build_balanced_graph(core.build_neighbour_graph(latents))
    score = scored(
        lambda _, k, seed: spectral_clustering(graph, k, embedding="wide", random_state=seed)
    )
    densities = (_estimate_log_density(points) for points in (inputs, latents))
    return score(Task(x, y), seed) | {
        "density correlation": 100 * spearmanr(*densities).statistic,
        "gradient share": 100 * share,
    }


def time_density_term(task: Task, seed: int, kernel: str) -> Figures:
    """Time the normalised term's forward and backward pass over all pairs of random latents."""

    @jax.jit
    @jax.grad
    def compute_gradient(latents: jax.Array) -> jax.Array:
        rows = jax.numpy.arange(len(latents))
        actual = kde.log_density(kde.log_weights(latents, latents, 1.0, kernel, rows), 1.0)
        return losses.density_loss(jax.numpy.zeros_like(actual), actual)

    figures, rng = {}, np.random.default_rng(seed)
    for row_count in TIMED_ROW_COUNTS:
        shape = min(row_count, len(task.y)), initializers.LATENT_SIZE
        latents = jax.device_put(normalise_rows(rng.standard_normal(shape, np.float32)))
        compiled = compute_gradient.lower(latents).compile()
        start = time.perf_counter()
        compiled(latents).block_until_ready()
        figures[f"{len(latents):,} rows, s"] = time.perf_counter() - start
    return figures


@lru_cache(maxsize=5)  # one for each seed
def _initialise(content: bytes, shape: tuple[int, ...], seed: int) -> tuple[Any, Any, np.ndarray]:
    """Return the last layer's parameters, its dataset, and the flat scaled rows."""
    rows, rng = np.frombuffer(content, np.float32).reshape(shape), np.random.default_rng(seed)
    inputs = scale_rows(rows, fit_scaling(rows))
    if rows.ndim > 2:
        conv: Any = core.create_autoencoder(shape)
        inputs = np.asarray(conv.shrink(inputs))
        params, (features, _) = initializers.init_conv(conv.shrunk(), inputs, 1.0, rng)
        kernel = params["views_0"]["kernel"]
    else:
        features, kernel = inputs, fit_principal_axes(inputs, initializers.LATENT_SIZE, rng)[0]
    plain = initializers.Features(features, features[:0])
    head, data = projection.prepare_projection(kernel, plain, inputs, 1, rng)
    return head, data, inputs.reshape(len(inputs), -1)


@jit()
def _estimate_log_density(points: jax.Array) -> jax.Array:
    """One estimate for all variants."""
    return kde.estimate_log_density(points, 0.5, "gaussian")


@jit(static_argnames="objective")
def _compute_gradient_share(key: jax.Array, weights: Any, data: Any, objective: Objective) -> Any:
    """Return the density term's share of the two gradient norms in the encoder, on one batch."""
    batch = training.draw_batch(key, data, BATCH_SIZE)

    def compute_loss(kernel: jax.Array, is_density: bool) -> jax.Array:
        changed = training.Weights(
            weights.network | {"kernel": kernel}, weights.coef[batch.indices]
        )
        terms = training.loss_terms(changed, data, batch, HEAD, objective)[0]
        density = objective.distribution_weight * objective.density_term * terms.density
        return density if is_density else training.total_loss(terms, objective, False)

    others, density = (
        optax.tree.norm(jax.grad(compute_loss)(weights.network["kernel"], is_density))
        for is_density in (False, True)
    )
    return density / (others + density)
