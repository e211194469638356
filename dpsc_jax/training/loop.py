"""The training loop: ``init``, ``step`` and ``train``, over a NamedTuple state."""

from collections.abc import Sequence
from itertools import batched
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from dpsc_jax import devices
from dpsc_jax.compilation import jit
from dpsc_jax.numerics import require_finite
from dpsc_jax.settings import Objective
from dpsc_jax.training.data import Batch, Dataset, draw_batch
from dpsc_jax.training.objective import Terms, Weights, loss_terms, total_loss

COEF_STEP = 0.01  # over N: a row of the closed form has N entries of about 1 / N
WARM_UP_SHARE = 0.1


class TrainState(NamedTuple):
    """All that one step hands to the next."""

    weights: Weights
    optimiser: Any


class Schedule(NamedTuple):
    """What changes from step to step. Other values need no new compilation.

    Attributes
    ----------
    stage_one_steps : int
        The first steps, which leave out the density and the neighbour term.
    rate_factor : float
        Times the objective's learning rate.
    annealing_steps : int
        If positive, the rate rises for a tenth of these, and then falls to 0 as a cosine.
    """

    stage_one_steps: Any = 0
    rate_factor: Any = 1.0
    annealing_steps: Any = 0

    def compute_rate_factor(self, number: Any) -> jax.Array:
        progress = number / jnp.maximum(self.annealing_steps, 1)
        decay = (1 + jnp.cos(jnp.pi * (progress - WARM_UP_SHARE) / (1 - WARM_UP_SHARE))) / 2
        factor = jnp.where(progress < WARM_UP_SHARE, progress / WARM_UP_SHARE, decay)
        return self.rate_factor * jnp.where(self.annealing_steps > 0, factor, 1)


@jit(static_argnames="objective")
def init(weights: Weights, objective: Objective) -> TrainState:
    """Return the state before the first step."""
    adam = optax.scale_by_adam()
    if objective.optimiser is None:
        return TrainState(weights, adam.init(weights))
    states = objective.optimiser.init(weights.network), adam.init(Weights({}, weights.coef))
    return TrainState(weights, states)


def step(
    state: TrainState,
    data: Dataset,
    batch: Batch,
    autoencoder: Any,
    objective: Objective,
    stage_two: jax.Array | bool = True,
    rate_factor: jax.Array | float = 1.0,
) -> tuple[TrainState, Terms]:
    """Take one step. Also return the terms before it, as means over the batch.

    Only the batch's rows of C, and of Adam's moments for C, are touched.
    """

    def compute_loss(weights: Weights) -> tuple[jax.Array, Any]:
        terms, statistics = loss_terms(weights, data, batch, autoencoder, objective)
        return total_loss(terms, objective, stage_two), (terms, statistics)

    def has_coef(node: Any) -> bool:
        return isinstance(node, Weights) and node.coef is not None

    def take_rows(whole: Any) -> Any:
        return whole._replace(coef=whole.coef[batch.indices]) if has_coef(whole) else whole

    def put_rows(whole: Any, part: Any) -> Any:
        if not has_coef(whole):
            return part
        return part._replace(coef=whole.coef.at[batch.indices].set(part.coef, unique_indices=True))

    # Taking the rows before anything else lets XLA update the three N×N arrays in place.
    weights, optimiser = jax.lax.optimization_barrier(
        jax.tree.map(take_rows, state, is_leaf=has_coef)
    )
    (loss, (terms, statistics)), gradient = jax.value_and_grad(compute_loss, has_aux=True)(weights)
    rate, adam = rate_factor * objective.learning_rate, optax.scale_by_adam()
    if objective.optimiser is None:
        (network, coef), optimiser = adam.update(gradient, optimiser)  # type: ignore[misc]
        network = optax.tree.scale(-rate, network)
    else:
        network, own_state = optax.with_extra_args_support(objective.optimiser).update(
            gradient.network,
            optimiser[0],
            weights.network,
            value=loss,
            grad=gradient.network,
            value_fn=lambda network: compute_loss(Weights(network, weights.coef))[0],
        )
        (_, coef), adam_state = adam.update(Weights({}, gradient.coef), optimiser[1])  # type: ignore[misc]
        optimiser = own_state, adam_state
    # Adam moves all N entries of a row at once, so a step over 1 / N throws CZ far past Z.
    coef_rate = COEF_STEP / data.row_count if objective.has_relative_ridge else rate
    coef = optax.tree.scale(-coef_rate, coef)
    network, coef = optax.apply_updates(weights, Weights(network, coef))  # type: ignore[misc]
    stepped = TrainState(Weights(network | statistics, coef), optimiser)  # type: ignore[operator]
    mean_terms = jax.tree.map(lambda term: term / len(batch.indices), terms)
    return jax.tree.map(put_rows, state, stepped, is_leaf=has_coef), mean_terms


@jit(static_argnames=("autoencoder", "objective", "batch_size"), donate_argnames="state")
def train(
    key: jax.Array,
    state: TrainState,
    data: Dataset,
    step_numbers: jax.Array,
    autoencoder: Any,
    objective: Objective,
    batch_size: int,
    schedule: Schedule = Schedule(),  # noqa: B008
) -> tuple[TrainState, Terms]:
    """Take the steps with these numbers, reusing the memory of ``state``; return their terms too.

    A step's batch depends only on ``key`` and its number, so the steps may be split among calls.
    """

    def take_step(state: TrainState, number: jax.Array) -> tuple[TrainState, Terms]:
        batch = draw_batch(jax.random.fold_in(key, number), data, batch_size)
        stage_two = number >= schedule.stage_one_steps
        rate_factor = schedule.compute_rate_factor(number)
        return step(state, data, batch, autoencoder, objective, stage_two, rate_factor)

    return jax.lax.scan(take_step, state, step_numbers)


def run_steps(
    key: jax.Array, state: TrainState, data: Dataset, steps: Sequence[int], *arguments: Any
) -> tuple[TrainState, list[Terms]]:
    """Call :func:`train` with ``arguments``; the terms of each call stay on the device.

    A CPU gets one step a call, as its convolutions are several times slower inside a loop.
    """
    data, history = jax.device_put(data), []
    for numbers in batched(steps, len(steps) if devices.has_accelerator() else 1, strict=False):
        state, terms = train(key, state, data, np.array(numbers, np.int32), *arguments)
        history.append(terms)
    return state, history


def fetch_history(history: list[Terms], stage: str = "training") -> np.ndarray:
    """Return the terms from :func:`run_steps` as one finite array ``(steps, terms)``."""
    empty = np.empty((len(Terms._fields), 0), np.float32)
    return require_finite(np.hstack([empty, *devices.fetch(history)]).T, stage)
