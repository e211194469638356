"""The loss of a batch: reconstruction, self-expression, density and neighbour terms."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from dpsc_jax import kde, losses
from dpsc_jax.jitter import jitter
from dpsc_jax.numerics import Params, flatten, matmul, normalise_smoothly
from dpsc_jax.self_expression import closed_form_within, compute_ridge, without_diagonal
from dpsc_jax.settings import Objective
from dpsc_jax.training.data import Batch, Dataset
from dpsc_jax.training.forward import Pass

NEIGHBOUR_BANDWIDTH = 0.1**0.5  # for latents of unit length
BATCH_RIDGE = 1.0


class Terms(NamedTuple):
    """The loss terms before weighting. One whose weight is 0 is not computed, and is 0."""

    reconstruction: jax.Array
    self_expression: jax.Array
    density: jax.Array
    neighbour: jax.Array
    extra: jax.Array


class Weights(NamedTuple):
    """What is trained: the autoencoder's parameters and, if it is a parameter, the ``(N, N)`` C."""

    network: Params
    coef: Any = None


def total_loss(terms: Terms, objective: Objective, stage_two: jax.Array | bool = True) -> jax.Array:
    """Weight the terms. Stage one leaves out the density and the neighbour term."""
    distribution = objective.density_term * terms.density
    distribution += objective.neighbour_term * terms.neighbour
    return (
        objective.reconstruction_weight * terms.reconstruction
        + objective.self_expression_weight * terms.self_expression
        + objective.distribution_weight * stage_two * distribution
        + terms.extra
    )


def loss_terms(
    weights: Weights, data: Dataset, batch: Batch, autoencoder: Any, objective: Objective
) -> tuple[Terms, Params]:
    """Return each term summed over a batch, and any updated batch statistics.

    ``weights.coef`` holds the batch's rows of C. With every row in the batch, these are the full
    sums.
    """
    network, size = Pass(autoencoder, weights.network, batch.key), len(batch.indices)
    has_pairs = bool(objective.distribution_weight and objective.neighbour_term)
    inputs = data.inputs[jnp.r_[batch.indices, batch.neighbours] if has_pairs else batch.indices]
    rows = batch.indices % data.row_count
    clean = inputs[:size] if data.targets is None else data.targets[rows]
    if objective.jitter and inputs.ndim == 4:
        inputs = jitter(inputs, objective.jitter * batch.noise[: len(inputs)])
    latents, positives = jnp.split(network.encode(inputs, objective.normalised), [size])
    groups = jnp.full(size, -1) if data.groups is None else data.groups[rows]

    reconstruction = self_expression = density = neighbour = jnp.zeros((), latents.dtype)
    code, dictionary = latents, latents
    if data.reference is not None:
        dictionary = jnp.asarray(data.reference.latents).at[rows].set(latents, unique_indices=True)
    if objective.self_expression_weight or objective.decode_expressed:
        coef, ridge = _get_coefficients(weights.coef, dictionary, rows, groups, objective)
        expressed = matmul(coef, dictionary)
        self_expression = losses.self_expression_loss(latents, expressed, coef, ridge)
        code = expressed if objective.decode_expressed else latents
    if objective.reconstruction_weight:
        expected = inputs[:size] if data.targets is None else clean
        decoded = network.decode(code).reshape(expected.shape)
        reconstruction = losses.reconstruction_loss(expected, decoded)
        reconstruction /= data.variance if objective.normalised else 1
    if objective.distribution_weight and objective.density_term:
        density = _compute_density_term(clean, latents, dictionary, rows, data, objective)
    if has_pairs:
        is_negative = (groups[:, None] != groups) | (groups < 0)
        is_negative &= rows[:, None] != batch.neighbours
        neighbour = compute_neighbour_term(latents, positives, is_negative, objective)
    extras = (term(inputs[:size], latents, weights.network) for term in objective.extra_terms)
    extra = sum(extras, jnp.zeros((), latents.dtype))
    return Terms(reconstruction, self_expression, density, neighbour, extra), network.statistics


def compute_neighbour_term(
    latents: jax.Array, positives: jax.Array, is_negative: jax.Array, objective: Objective
) -> jax.Array:
    """InfoNCE (van den Oord, Li and Vinyals, 2018), for any kernel and divergence.

    Row i should give all its kernel weight to ``positives[i]``, and none to the positives j of
    other rows for which ``is_negative[i, j]``.
    """
    is_own, bandwidth = jnp.eye(len(latents), dtype=bool), NEIGHBOUR_BANDWIDTH * objective.bandwidth
    if not objective.normalised:
        latents, positives = normalise_smoothly(latents), normalise_smoothly(positives)
    weights = kde.log_weights(latents, positives, bandwidth, objective.kernel)
    weights = jnp.where(is_own | is_negative, weights, kde.LEFT_OUT)
    return losses.neighbour_loss(jnp.where(is_own, 0, kde.LEFT_OUT), weights, objective.divergence)


def _get_coefficients(
    coef: Any, dictionary: jax.Array, rows: jax.Array, groups: jax.Array, objective: Objective
) -> tuple[jax.Array, float]:
    """Return the batch's rows of C, and their ridge."""
    if coef is None:
        # At its optimum C has no gradient, so holding it fixed loses nothing.
        fixed = jax.lax.stop_gradient(dictionary)
        return closed_form_within(fixed, groups, BATCH_RIDGE), BATCH_RIDGE
    coef = without_diagonal(coef, rows) if objective.normalised else coef
    return coef, compute_ridge(dictionary, objective)


def _compute_density_term(
    inputs: jax.Array,
    latents: jax.Array,
    dictionary: jax.Array,
    rows: jax.Array,
    data: Dataset,
    objective: Objective,
) -> jax.Array:
    if data.reference is None:
        expected, actual = (
            kde.estimate_log_density(points, objective.bandwidth, objective.kernel)
            for points in (flatten(inputs), latents)
        )
        return losses.density_loss(expected, actual, objective.divergence)
    _, input_log_density, bandwidth = data.reference
    own = rows if objective.has_normalised_density else None
    weights = kde.log_weights(latents, dictionary, bandwidth, objective.kernel, own)
    actual = kde.log_density(weights, bandwidth)
    return losses.density_loss(
        input_log_density[rows], actual, objective.divergence, objective.has_normalised_density
    )
