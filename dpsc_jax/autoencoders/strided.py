"""Flax's convolutions of stride 2, as matrix products on images ``(height, channels, width, n)``.

On a CPU, XLA's own convolutions take several times as long inside a training loop.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from dpsc_jax.numerics import multiply_stack


class _Convolution(nn.Module):
    features: int
    side: int

    def _declare_params(self, channel_count: int) -> tuple[jax.Array, jax.Array]:
        shape = self.side, self.side, channel_count, self.features
        kernel = self.param("kernel", nn.initializers.xavier_uniform(), shape)
        return kernel, self.param("bias", nn.initializers.zeros, (self.features,))[:, None, None]


class StridedConvolution(_Convolution):
    """``nn.Conv`` at stride 2, with its parameters."""

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        kernel, bias = self._declare_params(images.shape[1])
        patches = _gather_taps(_gather_taps(images, 2, self.side), 0, self.side)
        height, _, width, row_count = patches.shape
        matrix = kernel.reshape(-1, self.features).T
        outputs = multiply_stack(matrix, patches.reshape(height, -1, width * row_count))
        return outputs.reshape(height, -1, width, row_count) + bias


class TransposedConvolution(_Convolution):
    """``nn.ConvTranspose`` at stride 2, with its parameters."""

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        height, channel_count, width, row_count = images.shape
        kernel, bias = self._declare_params(channel_count)
        matrix = kernel.swapaxes(2, 3).reshape(-1, channel_count)
        taps = multiply_stack(matrix, images.reshape(height, channel_count, -1))
        taps = taps.reshape(height, -1, width, row_count)
        return _sum_taps(_sum_taps(taps, 0, self.side), 2, self.side) + bias


def _gather_taps(images: jax.Array, axis: int, side: int) -> jax.Array:
    """Halve ``axis``, and concatenate the input of each of the ``side`` taps as channels."""
    length = images.shape[axis]
    output_length = (length + 1) // 2
    before, pair_count = max(side - 2 + length % 2, 0) // 2, output_length + (side - 1) // 2
    padded = _pad_axis(images, axis, before, 2 * pair_count - length - before)
    phases = jnp.unstack(
        padded.reshape(*images.shape[:axis], pair_count, 2, *images.shape[axis + 1 :]),
        axis=axis + 1,
    )
    taps = (
        jax.lax.slice_in_dim(phases[tap % 2], tap // 2, tap // 2 + output_length, axis=axis)
        for tap in range(side)
    )
    return jnp.concatenate([*taps], axis=1)


def _sum_taps(taps: jax.Array, axis: int, side: int) -> jax.Array:
    """Double ``axis``, adding each of the ``side`` groups of channels at its tap's offset."""
    offset, parts = min((side + 1) // 2, side - 1), jnp.split(taps, side, axis=1)
    phases = [jnp.zeros_like(parts[0])] * 2
    for tap, part in enumerate(parts):
        shift, phase = divmod(offset - tap, 2)
        phases[phase] += _pad_axis(part, axis, shift, -shift)
    shape = parts[0].shape
    return jnp.stack(phases, axis + 1).reshape(*shape[:axis], -1, *shape[axis + 1 :])


def _pad_axis(array: jax.Array, axis: int, before: int, after: int) -> jax.Array:
    """Pad with zeros; a negative width crops."""
    widths = [(before, after, 0) if index == axis else (0, 0, 0) for index in range(array.ndim)]
    return jax.lax.pad(array, jnp.zeros((), array.dtype), widths)
