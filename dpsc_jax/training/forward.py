"""Passing rows through an autoencoder, for inference or in training.

A module with dropout or batch statistics gives ``encode`` or ``decode`` a keyword ``train``. Its
statistics travel with its parameters, under the key ``"batch_stats"``.
"""

from typing import Any

import jax

from dpsc_jax.autoencoders.modules import STATISTICS, get_mode_keywords
from dpsc_jax.compilation import jit
from dpsc_jax.numerics import Params, flatten, normalise_smoothly


@jit(static_argnames=("autoencoder", "normalised"))
def encode(autoencoder: Any, network: Params, rows: jax.Array, normalised: bool) -> jax.Array:
    """Return the latents of ``rows``, of unit length if ``normalised``."""
    return Pass(autoencoder, network).encode(rows, normalised)


@jit(static_argnames="autoencoder")
def decode(autoencoder: Any, network: Params, latents: jax.Array) -> jax.Array:
    """Return the rows that ``latents`` stand for."""
    return Pass(autoencoder, network).decode(latents)


class Pass:
    """One pass, which is in training if it has a ``key`` for dropout."""

    def __init__(self, autoencoder: Any, network: Params, key: Any = None) -> None:
        self._autoencoder, self._key = autoencoder, key
        self._params = {name: value for name, value in network.items() if name != STATISTICS}
        self.statistics = {name: network[name] for name in network.keys() & {STATISTICS}}

    def encode(self, rows: jax.Array, normalised: bool) -> jax.Array:
        latents = flatten(self._apply("encode", rows))
        return normalise_smoothly(latents) if normalised else latents

    def decode(self, latents: jax.Array) -> jax.Array:
        return self._apply("decode", latents)

    def _apply(self, method: str, inputs: jax.Array) -> jax.Array:
        variables = {"params": self._params} | self.statistics
        keywords = get_mode_keywords(getattr(self._autoencoder, method), self._key is not None)
        if not keywords.get("train"):
            return self._autoencoder.apply(variables, inputs, method=method, **keywords)
        outputs, self.statistics = self._autoencoder.apply(
            variables,
            inputs,
            method=method,
            mutable=list(self.statistics),
            rngs={"dropout": self._key},
            **keywords,
        )
        return outputs
