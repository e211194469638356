"""An autoencoder with its weights, and passing the user's rows through it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from dpsc_core.preprocessing.scaling import Scaling
from dpsc_core.runtime.blocks import split_array
from dpsc_core.runtime.threads import concatenate_blocks
from dpsc_jax import training
from dpsc_jax.autoencoders import ConvAutoencoder, DenseAutoencoder
from dpsc_jax.autoencoders.modules import adapt_module
from dpsc_jax.compilation import jit
from dpsc_jax.devices import fetch, get_block_size, map_blocks, replicate
from dpsc_jax.numerics import Array, Params, use_full_precision


class Network(NamedTuple):
    """An autoencoder, its parameters, and the scaling of the rows that it takes."""

    autoencoder: Any
    params: Params
    scaling: Scaling
    normalised: bool

    def encode(self, rows: Array) -> Array:
        """Return the latents of the user's ``rows``; on an accelerator, as a JAX array."""
        return self.encode_scaled(rows, partial(scale_rows, scaling=self.scaling))

    def encode_scaled(
        self, rows: Array, prepare: Callable[[Any], Any] = lambda block: block
    ) -> Array:
        """Return the latents of ``rows`` that are scaled already, or that ``prepare`` scales."""
        params = replicate(self.params)
        encode = partial(
            training.encode, adapt_module(self.autoencoder), params, normalised=self.normalised
        )
        return map_blocks(encode, rows, get_block_size(rows), prepare)

    @use_full_precision()
    def compute_components(self, rows: Array) -> np.ndarray | None:
        """Return a table's principal components, if the autoencoder has them."""
        if not isinstance(self.autoencoder, DenseAutoencoder):
            return None
        axes = self.params["axes"] / self.autoencoder.width
        return concatenate_blocks(lambda b: self.scaling.apply(rows[b]) @ axes, split_array(rows))

    def decode(self, latents: Array) -> np.ndarray:
        """Return rows in the user's shape and units."""
        decode = partial(training.decode, adapt_module(self.autoencoder), replicate(self.params))
        decoded = fetch(map_blocks(decode, latents))
        return self.scaling.undo(decoded.reshape(len(latents), *self.scaling.offset.shape))

    def view_sizes(self, latents: np.ndarray) -> tuple[int, ...]:
        """Return the dimensions of each view within ``latents``."""
        return getattr(self.autoencoder, "view_sizes", latents.shape[1:])


def scale_rows(rows: np.ndarray, scaling: Scaling) -> np.ndarray:
    """Return ``rows`` as networks take them: float32, and images with an axis of channels."""
    return scaling.apply(rows)[..., None] if rows.ndim == 3 else scaling.apply(rows)


def prepare_training_input(
    autoencoder: Any, scaling: Scaling, rows: np.ndarray, chosen: np.ndarray
) -> tuple[Any, Array]:
    """Scale the ``chosen`` rows and shrink large images; also return what encodes the result."""
    if not isinstance(autoencoder, ConvAutoencoder) or autoencoder.shrunk() is autoencoder:
        return autoencoder, scale_rows(rows[chosen], scaling)
    shrink = partial(_shrink, autoencoder)
    return autoencoder.shrunk(), map_blocks(
        shrink, chosen, prepare=lambda indices: scale_rows(rows[indices], scaling)
    )


@jit(static_argnames="autoencoder")
def _shrink(autoencoder: ConvAutoencoder, images: jax.Array) -> jax.Array:
    return autoencoder.shrink(images)
