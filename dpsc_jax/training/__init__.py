"""One objective, and one loop that minimises it."""

from dpsc_jax.training.data import Batch, Dataset, describe, draw_batch
from dpsc_jax.training.forward import decode, encode
from dpsc_jax.training.loop import Schedule, TrainState, init, step, train
from dpsc_jax.training.objective import Terms, Weights, loss_terms, total_loss

__all__ = [
    "Batch",
    "Dataset",
    "Schedule",
    "Terms",
    "TrainState",
    "Weights",
    "decode",
    "describe",
    "draw_batch",
    "encode",
    "init",
    "loss_terms",
    "step",
    "total_loss",
    "train",
]
