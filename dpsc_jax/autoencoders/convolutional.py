"""The default autoencoder for images."""

import math
from functools import reduce

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from dpsc_jax.autoencoders.projection import ProjectedAutoencoder
from dpsc_jax.numerics import flatten, matmul, multiply_stack, normalise_smoothly


class ConvAutoencoder(ProjectedAutoencoder):
    """For images of ``shape`` (height, width, channels), with pixels in [0, 1].

    The encoder convolves, divides by local contrast, pools to a grid and projects. The decoder is
    a linear layer, a convolution and upsampling.
    """

    shape: tuple[int, int, int]
    latent_size: int = 300
    n_filters: int = 16
    # These are fields, not constants, so that a saved model keeps the values it was fitted with.
    working_side: int = 32
    grid_side: int = 8
    pooling_width: float = 0.5  # of a grid cell
    threshold: float = 0.8  # of the RMS response
    contrast_floor: float = 0.01
    brightness_bins: int = 0  # if positive, the features are brightness and contrast instead

    @property
    def view_sizes(self) -> tuple[int, ...]:
        return (self.latent_size,)

    @property
    def working_size(self) -> tuple[int, int]:
        """Large images shrink to 32-63 pixels a side, the scale that the filters suit."""
        height, width, _ = self.shape
        factor = max(1, math.isqrt(height * width) // self.working_side)
        return max(1, height // factor), max(1, width // factor)

    @property
    def patch_size(self) -> tuple[int, int]:
        """The height and width of a filter."""
        side = 3 if max(self.working_size) < 12 else 5
        return min(side, self.working_size[0]), min(side, self.working_size[1])

    def setup(self) -> None:
        super().setup()
        self._setup_encoder()
        channels = self.shape[2]
        self.expansion = nn.Dense(math.prod(self.working_size) * channels)
        self.finish = self.param(
            "finish", lambda _: jnp.asarray(create_identity_filter(channels), float)
        )

    @nn.nowrap
    def _setup_encoder(self) -> None:
        filter_shape = (*self.patch_size, self.shape[2], self.n_filters)
        self.filters = self.param("filters", nn.initializers.lecun_normal(), filter_shape)

    def decode(self, latents: jax.Array) -> jax.Array:
        """Return images ``(n, *shape)``."""
        small = self.expansion(latents).reshape(len(latents), *self.working_size, -1)
        n, height, width, channels = small.shape
        small = _convolve(small, self.finish).reshape(height, channels, width, n)
        small = small.transpose(3, 0, 2, 1)
        return jax.image.resize(small, (n, *self.shape), "linear")

    @nn.nowrap
    def shrunk(self) -> ConvAutoencoder:
        """Return the autoencoder that takes the same parameters, and images of the working size."""
        shape = (*self.working_size, self.shape[2])
        return self if shape == self.shape else self.clone(shape=shape, working_side=max(shape))

    def shrink(self, images: jax.Array | np.ndarray) -> jax.Array:
        """Return ``images`` at the working size."""
        return jax.image.resize(images, (len(images), *self.working_size, self.shape[2]), "linear")

    def features(self, images: jax.Array) -> list[jax.Array]:
        """Return the pooled filter responses, of unit length."""
        if self.brightness_bins:
            return [_encode_brightness(self.shrink(images), self.brightness_bins)]
        # Filters of mean zero ignore brightness.
        filters = self.filters - self.filters.mean(axis=(0, 1, 2)) * (self.filters[..., 0].size > 1)
        response = _convolve(self.shrink(images), filters)
        energy = reduce(jnp.add, jnp.unstack(jnp.square(response), axis=1))  # quicker than sum()
        contrast = jnp.sqrt(energy[:, None] / self.n_filters + 1e-10)
        least, gain = self.threshold * contrast, 1 / (contrast + self.contrast_floor)
        height, width = self.working_size
        down, across = self._pooling(height, width), self._pooling(width, height)
        pooled = []
        for signed in (response, -response):
            rows = matmul(down, flatten(nn.relu(signed - least) * gain))
            cells = multiply_stack(across, rows.reshape(-1, width, len(images)))
            pooled.append(cells.reshape(len(down), self.n_filters, len(across), -1))
        joined = jnp.concatenate(pooled, axis=1).transpose(3, 0, 2, 1)
        return [normalise_smoothly(flatten(jnp.sqrt(joined + 1e-4)))]

    def _pooling(self, length: int, other_length: int) -> np.ndarray:
        """Gaussian weights ``(cells, length)`` along one axis; cells are nearly square."""
        cells = round(self.grid_side * math.sqrt(length / other_length))
        cells = max(1, min(cells, length, self.grid_side**2))
        offsets = (np.arange(length) + 0.5) * cells / length - (np.arange(cells)[:, None] + 0.5)
        weights = np.exp(-0.5 * np.square(offsets / self.pooling_width))
        return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _encode_brightness(images: jax.Array, bin_count: int) -> jax.Array:
    """Return each channel's mean and standard deviation in overlapping Gaussian bins."""
    means = images.mean(axis=(1, 2), keepdims=True)
    deviations = jnp.sqrt(jnp.square(images - means).mean(axis=(1, 2), keepdims=True) + 1e-10)
    offsets = jnp.stack([means, deviations], 1)[..., None] * bin_count - np.arange(bin_count + 1)
    return normalise_smoothly(flatten(jnp.exp(-jnp.square(offsets / 4))))


def _convolve(images: jax.Array, filters: jax.Array) -> jax.Array:
    """Convolve ``(n, h, w, c)`` images, their edges repeated, into ``(h, filters, w * n)``.

    On grey images, patches times a matrix, with the images along the last axis, take a CPU a third
    of the time of XLA's convolution. On colour they gain nothing.
    """
    (tall, wide), (height, width) = filters.shape[:2], images.shape[1:3]
    down, across = (((side - 1) // 2, side // 2) for side in (tall, wide))
    padded = jnp.pad(images.transpose(1, 3, 2, 0), [down, (0, 0), across, (0, 0)], "edge")
    runs = jnp.concatenate([padded[:, :, j : j + width] for j in range(wide)], axis=1)
    patches = jnp.concatenate([runs[i : i + height] for i in range(tall)], axis=1)
    matrix = filters.reshape(-1, filters.shape[3]).T
    return multiply_stack(matrix, patches.reshape(*patches.shape[:2], -1))


def create_identity_filter(channels: int) -> np.ndarray:
    """Return the 3×3 filters that change nothing."""
    return np.pad(np.eye(channels, dtype=np.float32)[None, None], [(1, 1)] * 2 + [(0, 0)] * 2)
