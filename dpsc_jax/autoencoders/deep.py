"""The autoencoders of a higher effort: deeper, and trained on the default's clusters."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from dpsc_jax.autoencoders.convolutional import ConvAutoencoder
from dpsc_jax.autoencoders.projection import ProjectedAutoencoder
from dpsc_jax.numerics import flatten

LATENT_SIZE = 64
MOMENTUM = 0.9


class DeepConvAutoencoder(ConvAutoencoder):
    """For images: 4×4 convolutions of stride 2 with batch normalisation, of ``layers`` channels."""

    latent_size: int = LATENT_SIZE
    layers: tuple[int, ...] = (32, 64, 96)

    @nn.nowrap
    def _setup_encoder(self) -> None:
        self.hidden = [nn.Dense(channels, use_bias=False) for channels in self.layers]
        self.norms = [nn.BatchNorm(momentum=MOMENTUM) for _ in self.layers]

    def encode(self, rows: jax.Array, train: bool = False) -> jax.Array:
        """Return unit-length latents."""
        images = nn.standardize(self.shrink(rows), axis=(1, 2, 3), epsilon=1e-3)
        with jax.default_matmul_precision(None if train else "highest"):
            for layer, norm in zip(self.hidden, self.norms, strict=True):
                patches = _extract_patches(images)
                active = layer(patches.reshape(-1, patches.shape[-1]))
                active = nn.relu(norm(active, use_running_average=not train))
                images = active.reshape(*patches.shape[:-1], -1)
        return self.views[0](flatten(images))


class DeepDenseAutoencoder(ProjectedAutoencoder):
    """For tables of ``width`` columns: dense layers with batch normalisation, and input noise."""

    width: int
    latent_size: int = LATENT_SIZE
    layers: tuple[int, ...] = (512, 512)
    noise: float = 0.3

    @property
    def view_sizes(self) -> tuple[int, ...]:
        return (self.latent_size,)

    def setup(self) -> None:
        super().setup()
        self.hidden = [nn.Dense(size, use_bias=False) for size in self.layers]
        self.norms = [nn.BatchNorm(momentum=MOMENTUM) for _ in self.layers]
        self.expansion = nn.Dense(self.width)

    def encode(self, rows: jax.Array, train: bool = False) -> jax.Array:
        """Return unit-length latents."""
        if train:
            noise = jax.random.normal(self.make_rng("dropout"), rows.shape)
            rows += self.noise * jnp.std(rows, axis=0) * noise
        with jax.default_matmul_precision(None if train else "highest"):
            for layer, norm in zip(self.hidden, self.norms, strict=True):
                rows = nn.relu(norm(layer(rows), use_running_average=not train))
        return self.views[0](rows)

    def decode(self, latents: jax.Array) -> jax.Array:
        """Return rows ``(n, width)``."""
        return self.expansion(latents)


def _extract_patches(images: jax.Array) -> jax.Array:
    """Return every second 4×4 patch, flat: on a CPU, a product trains faster than a convolution."""
    n, height, width, channels = images.shape
    down, across = -(-height // 2), -(-width // 2)
    padded = jnp.pad(images, [(0, 0), (1, 1 + height % 2), (1, 1 + width % 2), (0, 0)])
    cells = padded.reshape(n, down + 1, 2, across + 1, 2 * channels).swapaxes(2, 3)
    cells = cells.reshape(n, down + 1, across + 1, -1)
    return jnp.concatenate(
        [cells[:, i : i + down, j : j + across] for i, j in np.ndindex(2, 2)], -1
    )
