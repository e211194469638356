"""The autoencoder of the paper's preset."""

import math
from typing import Any

import flax.linen as nn
import jax

from dpsc_jax.autoencoders.strided import StridedConvolution, TransposedConvolution
from dpsc_jax.numerics import PRECISION, flatten


class PlainAutoencoder(nn.Module):
    """DSC-Net's network: stride-2 ReLU convolutions, mirrored; for tables, dense layers.

    ``layers`` holds (channels, kernel side) for each layer of the encoder.
    """

    shape: tuple[int, ...]
    layers: tuple[tuple[int, int], ...] = ((10, 5), (20, 3), (30, 3))
    rectified: bool = False
    """End the decoder with a ReLU too, as DSC-Net does."""

    def setup(self) -> None:
        channels = [self.shape[-1], *(size for size, _ in self.layers)]
        self.down: list[nn.Module]
        self.up: list[nn.Module]
        if len(self.shape) == 1:
            options: Any = {"kernel_init": nn.initializers.xavier_uniform(), "precision": PRECISION}
            self.down = [nn.Dense(size, **options) for size in channels[1:]]
            self.up = [nn.Dense(size, **options) for size in channels[:-1]]
        else:
            self.down = [StridedConvolution(size, side) for size, side in self.layers]
            up = zip(channels, self.layers, strict=False)
            self.up = [TransposedConvolution(size, side) for size, (_, side) in up]

    def encode(self, rows: jax.Array) -> jax.Array:
        """Return the last layer's activations, flat."""
        rows = _move_batch_last(rows)
        for layer in self.down:
            rows = nn.relu(layer(rows))
        return flatten(_move_batch_first(rows))

    def decode(self, latents: jax.Array) -> jax.Array:
        """Return rows ``(n, *shape)``."""
        grid = [math.ceil(side / 2 ** len(self.layers)) for side in self.shape[:-1]]
        rows = _move_batch_last(latents.reshape(len(latents), *grid, -1))
        for layer in self.up[:0:-1]:
            rows = nn.relu(layer(rows))
        rows = _move_batch_first(self.up[0](rows))[:, *(slice(side) for side in self.shape)]
        return nn.relu(rows) if self.rectified else rows


def _move_batch_last(rows: jax.Array) -> jax.Array:
    return rows.transpose(1, 3, 2, 0) if rows.ndim == 4 else rows


def _move_batch_first(rows: jax.Array) -> jax.Array:
    return rows.transpose(3, 0, 2, 1) if rows.ndim == 4 else rows
