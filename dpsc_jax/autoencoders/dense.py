"""The default autoencoder for tables."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from dpsc_jax.autoencoders.projection import ProjectedAutoencoder
from dpsc_jax.numerics import compute_squared_distances, matmul, normalise_smoothly


class DenseAutoencoder(ProjectedAutoencoder):
    """For centred, scaled tables of ``width`` columns.

    A linear layer of ``n_axes`` feeds three views. One is linear, which keeps subspaces flat. Two
    are layers of ``n_centres`` Gaussian units, each with its own metric, for curved clusters.
    """

    width: int
    n_axes: int
    n_centres: int
    curved_size: int = 100

    @property
    def view_sizes(self) -> tuple[int, ...]:
        curved = min(self.curved_size, self.n_centres)
        return self.n_axes + 1, curved, curved

    def setup(self) -> None:
        super().setup()
        self.axes = self.param("axes", nn.initializers.lecun_normal(), (self.width, self.n_axes))
        self.centres = self.param("centres", jax.random.normal, (self.n_centres, self.n_axes))
        self.metrics = self.param("metrics", nn.initializers.ones, (2, self.n_axes))
        self.expansion = nn.Dense(self.width)

    def decode(self, latents: jax.Array) -> jax.Array:
        """Return rows ``(n, width)``."""
        return self.expansion(latents)

    def features(self, rows: jax.Array) -> list[jax.Array]:
        """Return the linear layer, and the two Gaussian ones."""
        # The layer's scale is set apart from its weights, so that a step moves every table alike.
        scores = matmul(rows, self.axes) / self.width
        # The constant turns affine subspaces into linear ones.
        linear = jnp.pad(scores, ((0, 0), (0, 1)), constant_values=1)
        distances = [compute_squared_distances(scores * m, self.centres * m) for m in self.metrics]
        return [linear, *(normalise_smoothly(nn.softmax(-d / 2)) for d in distances)]
