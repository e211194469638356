"""The joint stage, which trains the whole network together with a dense C.

It goes in rounds. Each takes every row or, past ``Settings.dense_rows``, a fresh sample of that
many, with a C of its own.
"""

import jax
import numpy as np

from dpsc_core.runtime.blocks import sample_rows
from dpsc_jax import devices, initializers, training
from dpsc_jax.autoencoders import ProjectedAutoencoder
from dpsc_jax.autoencoders.modules import adapt_module
from dpsc_jax.fitting.progress import Progress, draw_key
from dpsc_jax.network import prepare_training_input
from dpsc_jax.numerics import Array
from dpsc_jax.self_expression import closed_form, compute_ridge
from dpsc_jax.settings import Settings
from dpsc_jax.training.loop import fetch_history, run_steps

ROUND_STEPS = 100  # after this many, the stored latents are stale
FLAT_COEF = 1e-4  # every entry of C, as in DSC-Net


def plan_rounds(step_count: int) -> list[range]:
    """Return the numbers of the steps in each round."""
    return [
        range(step_count)[start : start + ROUND_STEPS]
        for start in range(0, step_count, ROUND_STEPS)
    ]


def train_round(
    progress: Progress, steps: range, rows: np.ndarray, settings: Settings, rng: np.random.Generator
) -> Progress:
    """Train the network and C for one round on the user's distinct ``rows``."""
    network, state, objective = progress.network, progress.state, settings.objective
    chosen = sample_rows(len(rows), settings.dense_rows or len(rows), rng)
    autoencoder, inputs = prepare_training_input(network.autoencoder, network.scaling, rows, chosen)
    latents = network._replace(autoencoder=autoencoder).encode_scaled(inputs)
    if state is None or len(chosen) < len(rows):
        params = network.params
        if isinstance(autoencoder, ProjectedAutoencoder):
            params = initializers.fit_decoder(params, inputs, latents)
        weights = training.Weights(devices.fetch(params), init_coef(latents, settings))
        state = training.init(weights, objective)
    state, history = run_steps(
        draw_key(rng),
        state,
        training.describe(inputs, latents, objective),
        steps,
        adapt_module(autoencoder),
        objective,
        settings.batch_size or len(chosen),
        training.Schedule(stage_one_steps=(settings.steps or 0) // 4),
    )
    return progress._replace(
        # A copy, as the next round reuses the state's memory.
        network=network._replace(params=jax.tree.map(np.array, state.weights.network)),
        state=state,
        history=(*progress.history, fetch_history(history)),
    )


def init_coef(latents: Array, settings: Settings) -> jax.Array:
    """Return the dense C that the joint stage starts from."""
    if not (settings.closed_form_start or settings.objective.relative_ridge):
        return jax.device_put(np.full((len(latents),) * 2, FLAT_COEF, np.float32))
    objective = settings.objective
    return closed_form(latents, compute_ridge(latents, objective), objective.normalised)
