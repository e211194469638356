"""The last layer of our own encoders: a linear map to unit-length latents."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from dpsc_jax.numerics import matmul, normalise_smoothly


class Projection(nn.Module):
    """Centre, map linearly to ``size`` dimensions, and scale to unit length."""

    size: int

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        width = features.shape[1]
        centre = self.param("centre", nn.initializers.zeros, (width,))
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (width, self.size))
        return normalise_smoothly(matmul(features - centre, kernel))


class ProjectedAutoencoder(nn.Module):
    """An autoencoder whose latent joins one or more views, each a projection of its features."""

    @property
    def view_sizes(self) -> tuple[int, ...]:
        """The dimensions of each view."""
        raise NotImplementedError

    def features(self, rows: jax.Array) -> list[jax.Array]:
        """Return the input of each view's projection."""
        raise NotImplementedError

    def setup(self) -> None:
        self.views = [Projection(size) for size in self.view_sizes]

    def encode(self, rows: jax.Array) -> jax.Array:
        """Return unit-length latents."""
        views = [view(f) for view, f in zip(self.views, self.features(rows), strict=True)]
        return jnp.concatenate(views, axis=1) / math.sqrt(len(views))
