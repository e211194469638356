"""DINOv2's vision transformer (Oquab and others, 2024), for inference.

Parameters keep the names and shapes that they have in the published safetensors.
"""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import unflatten_dict

from dpsc_jax.autoencoders.transformer import (
    apply_block,
    apply_layer_norm,
    apply_linear,
    convert_tensors,
)
from dpsc_jax.numerics import Params

MEAN, SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Dinov2(nn.Module):
    """From uint8 RGB images ``(n, side, side, 3)`` to the class token."""

    n_layers: int
    n_heads: int
    patch: int
    epsilon: float

    def __call__(self, images: jax.Array) -> jax.Array:
        params = self.variables["params"]
        start, n, grid = params["embeddings"], len(images), images.shape[1] // self.patch
        pixels = (images / 255 - jnp.array(MEAN)) / jnp.array(SPREAD)
        patches = pixels.reshape(n, grid, self.patch, grid, self.patch, 3).transpose(
            0, 1, 3, 5, 2, 4
        )
        tokens = apply_linear(
            start["patch_embeddings"]["projection"], patches.reshape(n, grid**2, -1)
        )
        tokens = jnp.concatenate([start["cls_token"].repeat(n, 0), tokens], axis=1)
        tokens += start["position_embeddings"]
        for number in range(self.n_layers):
            layer = params["encoder"]["layer"][str(number)]
            query_count = 1 if number == self.n_layers - 1 else None  # the last patches are unused
            tokens = apply_block(
                layer, tokens, self.n_heads, self.epsilon, pre_norm=True, query_count=query_count
            )
        return apply_layer_norm(params["layernorm"], tokens[:, 0], self.epsilon)


def from_published(
    config: Mapping[str, Any], tensors: Mapping[str, np.ndarray], side: int, dtype: Any
) -> tuple[Dinov2, Params]:
    """Return the network for images of ``side`` pixels, with its products' weights in ``dtype``."""
    network = Dinov2(
        config["num_hidden_layers"],
        config["num_attention_heads"],
        config["patch_size"],
        config["layer_norm_eps"],
    )
    flat = convert_tensors({k.removeprefix("dinov2."): v for k, v in tensors.items()}, dtype)
    positions = "embeddings.position_embeddings"
    flat[positions] = _resample_positions(flat[positions][0], side // network.patch)
    return network, unflatten_dict(flat, sep=".")


def _resample_positions(positions: np.ndarray, grid: int) -> np.ndarray:
    """Resample as PyTorch's bicubic filter does; JAX's has another kernel, and antialiases."""
    old = round((len(positions) - 1) ** 0.5)
    centres = (np.arange(grid) + 0.5) * old / grid - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    x, a = np.abs(centres[:, None] - taps), -0.75
    weights = np.where(x <= 1, ((a + 2) * x - (a + 3)) * x**2 + 1, a * (((x - 5) * x + 8) * x - 4))
    matrix = np.einsum("gt,gto->go", weights, np.eye(old)[taps.clip(0, old - 1)])
    patches = np.einsum(
        "ai,bj,ijd->abd", matrix, matrix, positions[1:].reshape(old, old, -1), optimize=True
    )
    return np.r_[positions[:1], patches.reshape(grid**2, -1)].astype(np.float32)
