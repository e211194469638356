"""Fitting the scorer's two perceptrons with Optax."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from benchmarks.families import FOLD_COUNT
from benchmarks.scorer.examples import Examples
from dpsc_core.partition.scorer import (
    Scorer,
    Weights,
    append_cluster_count,
    apply_corrections,
    apply_perceptron,
)

MAX_FINALISTS = 24
JACCARD_SHARE = 0.3  # of a partition's target; the rest is its adjusted Rand index
TEMPERATURE = 0.02
# Preferring k-means where cuts are arbitrary also splits a dominant class, so it counts less.
ARBITRARY_CUT_WEIGHT = 0.25


class Schedule(NamedTuple):
    """A perceptron's shape, and how it is trained."""

    hidden_sizes: tuple[int, int]
    step_count: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    real_noise: float
    """Added to the standardised inputs of real tasks, whose few families are easily memorised."""
    generated_noise: float


CLUSTER_SCHEDULE = Schedule((96, 32), 5000, 512, 4e-3, 0.3, 0.8, 0.2)
PARTITION_SCHEDULE = Schedule((32, 32), 2500, 48, 3e-3, 0.5, 0.15, 0.15)
NULL_SCHEDULE = Schedule((32, 16), 1500, 64, 3e-3, 1.0, 0.3, 0.3)


def train_cluster_weights(
    examples: list[Examples], task_weights: np.ndarray, folds: np.ndarray
) -> Weights:
    """Regress each cluster's kappa, with the cluster count given half of the time.

    Member ``m`` of the ensemble omits the tasks whose ``folds`` is ``m``; generated tasks have -1.
    """
    rng = np.random.default_rng(0)
    features, kappas = (np.concatenate([each[field] for each in examples]) for field in (0, 1))
    sizes = np.array([len(each.kappas) for each in examples])
    counts, starts = np.array([each.cluster_count for each in examples]), sizes.cumsum() - sizes

    def draw_batch(size: int) -> tuple[np.ndarray, ...]:
        tasks = rng.choice(len(sizes), size, p=task_weights / task_weights.sum())
        rows = starts[tasks] + rng.integers(sizes[tasks])
        given = counts[tasks] * rng.integers(2, size=size)
        inputs = append_cluster_count(features[rows].astype(np.float32), given)
        return folds[tasks], inputs, kappas[rows]

    return _fit_perceptron(draw_batch, _compute_cross_entropies, CLUSTER_SCHEDULE)


def train_partition_weights(
    cluster_weights: Weights, examples: list[Examples], task_weights: np.ndarray, folds: np.ndarray
) -> tuple[Weights, Weights]:
    """Return the weights that rank each task's finalists, and those that detect no clusters.

    A task's cluster scores come from the member that omitted it, so they err as on new data.
    """
    rng, rankings, null_tests = np.random.default_rng(0), [], []
    for each, weight, fold in zip(examples, task_weights, folds, strict=True):
        member = fold if fold >= 0 else int(rng.integers(FOLD_COUNT))
        scorer = Scorer(cluster_weights, {}, {}).select_member(member)
        for features, given, measured in each.comparisons:
            inputs, null_inputs = scorer.build_partition_inputs(features, given)
            if not given:
                null_tests.append((weight, fold, null_inputs, each.is_unclustered))
            if given or not each.is_unclustered:
                is_arbitrary = each.is_unclustered or given > each.cluster_count
                share = weight * (ARBITRARY_CUT_WEIGHT if is_arbitrary else 1)
                padding = np.arange(MAX_FINALISTS) % len(measured)
                targets = measured @ [1 - JACCARD_SHARE, JACCARD_SHARE]
                is_present = np.arange(MAX_FINALISTS) < len(measured)
                rankings.append((share, fold, inputs[padding], targets[padding], is_present))
    return (
        _fit_perceptron(_create_sampler(rankings), _compute_ranking_losses, PARTITION_SCHEDULE),
        _fit_perceptron(_create_sampler(null_tests), _compute_cross_entropies, NULL_SCHEDULE),
    )


def _create_sampler(records: Sequence[tuple[Any, ...]]) -> Callable[[int], tuple[np.ndarray, ...]]:
    """Return a function that draws ``records``, in proportion to their first field."""
    weights, *arrays = (np.array(field, np.float32) for field in zip(*records, strict=True))
    rng, probabilities = np.random.default_rng(0), weights / weights.sum(dtype=float)

    def draw_batch(size: int) -> tuple[np.ndarray, ...]:
        drawn = rng.choice(len(weights), size, p=probabilities)
        return tuple(array[drawn] for array in arrays)

    return draw_batch


def _compute_cross_entropies(logits: jax.Array, _: jax.Array, targets: jax.Array) -> jax.Array:
    return optax.sigmoid_binary_cross_entropy(logits, targets)


def _compute_ranking_losses(
    corrections: jax.Array, inputs: jax.Array, targets: jax.Array, present: jax.Array
) -> jax.Array:
    """The regret of the choice, the errors of the scores, and a penalty on reordering them."""
    scores, is_present = apply_corrections(inputs[..., 0], corrections), present > 0
    choices = jax.nn.softmax(scores / TEMPERATURE, where=is_present)
    errors = scores - targets
    return (
        targets.max(axis=-1)
        - (choices * targets).sum(axis=-1)
        + 4 * errors.var(axis=-1, where=is_present)
        + jnp.square(errors.mean(axis=-1, where=is_present))
        + 3 * corrections.var(axis=-1, where=is_present)
    )


def _fit_perceptron(
    draw_batch: Callable[[int], tuple[np.ndarray, ...]],
    compute_losses: Callable[..., jax.Array],
    schedule: Schedule,
) -> Weights:
    """Train one member for each fold. A batch holds its examples' folds, inputs and targets."""
    sample = draw_batch(20 * schedule.batch_size)[1]
    sample = sample.reshape(-1, sample.shape[-1])
    scaling = {"mean": sample.mean(axis=0), "scale": sample.std(axis=0) + np.float32(0.01)}
    rng, params = np.random.default_rng(1), dict[str, Any]()
    for layer, shape in enumerate(pairwise([sample.shape[1], *schedule.hidden_sizes, 1])):
        spread = (0.1 if layer == len(schedule.hidden_sizes) else 1) / np.sqrt(shape[0])
        params[f"kernel_{layer}"] = np.float32(rng.normal(0, spread, (FOLD_COUNT, *shape)))
        params[f"bias_{layer}"] = np.zeros((FOLD_COUNT, 1, shape[1]), np.float32)
    rate = optax.cosine_onecycle_schedule(schedule.step_count, schedule.learning_rate, 0.1)
    optimiser = optax.adamw(rate, weight_decay=schedule.weight_decay)
    noise = rng.standard_normal((4096, sample.shape[1]), np.float32) * scaling["scale"]

    @partial(jax.jit, donate_argnums=(0, 1))
    def apply_step(params: Any, state: Any, batch: Any, noise: jax.Array) -> Any:
        folds, inputs, *targets = batch
        noise *= jnp.where(folds < 0, schedule.generated_noise, schedule.real_noise)[:, None]
        # The rows of one comparison share their noise, which leaves their differences intact.
        noisy = inputs + noise.reshape(len(noise), *[1] * (inputs.ndim - 2), -1)

        def compute_loss(params: Any) -> jax.Array:
            outputs = apply_perceptron(params | scaling, noisy.reshape(-1, inputs.shape[-1]))
            outputs = outputs.reshape(-1, *inputs.shape[:-1])
            losses = compute_losses(outputs, inputs, *targets)
            return (losses * (folds != jnp.arange(FOLD_COUNT)[:, None])).mean()

        updates, state = optimiser.update(jax.grad(compute_loss)(params), state, params)
        return optax.apply_updates(params, updates), state

    state, size = optimiser.init(params), schedule.batch_size
    for _ in range(schedule.step_count):
        params, state = apply_step(params, state, draw_batch(size), rng.choice(noise, size))
    return jax.device_get(params) | scaling
