"""What the stages of a fit hand to each other."""

from typing import NamedTuple

import jax
import numpy as np

from dpsc_jax.network import Network
from dpsc_jax.training import Terms, TrainState

NO_STEPS = np.empty((0, len(Terms._fields)), np.float32)


class Progress(NamedTuple):
    """Training after some rounds.

    Attributes
    ----------
    network : Network
    state : TrainState, optional
        Of the joint stage.
    history : tuple of ndarray
        The terms ``(steps, terms)`` of each round.
    pseudo_labels : tuple, optional
        The labels that a higher effort was trained on, and the score of each cluster count.
    initial_history : ndarray
        The terms of the steps that trained the encoder's last layer, before the first round.
    """

    network: Network
    state: TrainState | None = None
    history: tuple[np.ndarray, ...] = ()
    pseudo_labels: tuple[np.ndarray, dict[int, float]] | None = None
    initial_history: np.ndarray = NO_STEPS

    def collect_history(self) -> dict[str, np.ndarray]:
        """Return each term's mean over the batch, at every step."""
        steps = np.concatenate([self.initial_history, *self.history])
        return dict(zip(Terms._fields, steps.T, strict=True))


def draw_key(rng: np.random.Generator) -> jax.Array:
    """Return a key for XLA's own generator, which compiles in a third of the default's time."""
    return jax.random.key(rng.integers(2**31), impl="unsafe_rbg")
