"""Small random affine maps of images: the changes that should not move a latent."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates

from dpsc_jax.compilation import jit

MATRIX_SPREAD = 0.1
SHIFT_SPREAD = 0.03  # of the image's side


@jit()
def jitter(images: jax.Array, noise: jax.Array) -> jax.Array:
    """Warp each of the ``(n, h, w, c)`` images by the affine map that its ``noise`` gives."""
    chex.assert_rank(images, 4)
    chex.assert_shape(noise, (len(images), 2, 3))
    height, width = images.shape[1:3]
    size = np.array([height, width])[:, None]
    grid = np.indices((height, width)).reshape(2, -1)
    moves = MATRIX_SPREAD * noise[..., :2] @ (grid - (size - 1) / 2)
    source = jnp.clip(grid + moves + SHIFT_SPREAD * noise[..., 2:] * size, 0, size - 1)

    def warp(image: jax.Array, points: jax.Array) -> jax.Array:
        return map_coordinates(image, list(points), order=1, mode="nearest")

    each_channel = jax.vmap(warp, (2, None), 1)
    return jax.vmap(each_channel)(images, source).reshape(images.shape)
