"""The pretrained encoders' transformer block, for inference, with DINOv2's parameter names."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from dpsc_jax.numerics import Params


def apply_block(
    params: Params,
    tokens: jax.Array,
    n_heads: int,
    epsilon: float,
    *,
    pre_norm: bool,
    bias: jax.Array | float = 0.0,
    query_count: int | None = None,
) -> jax.Array:
    """Return the block's output for the first ``query_count`` of ``tokens`` ``(n, length, width)``.

    ``bias`` is added to the attention scores ``(n, heads, queries, keys)``.
    """
    sublayers = (
        lambda inputs: _attend(params["attention"], inputs, n_heads, bias, query_count),
        lambda inputs: _feed_forward(params["mlp"], inputs),
    )
    for number, sublayer in enumerate(sublayers, 1):
        norm = params[f"norm{number}"]
        update = sublayer(apply_layer_norm(norm, tokens, epsilon) if pre_norm else tokens)
        if scale := params.get(f"layer_scale{number}"):
            update *= scale["lambda1"]
        tokens = tokens[:, :query_count] + update
        tokens = tokens if pre_norm else apply_layer_norm(norm, tokens, epsilon)
    return tokens


def apply_layer_norm(params: Params, tokens: jax.Array, epsilon: float) -> jax.Array:
    return nn.standardize(tokens, epsilon=epsilon) * params["weight"] + params["bias"]


def apply_linear(params: Params, tokens: jax.Array) -> jax.Array:
    flat = _multiply(tokens.reshape(-1, tokens.shape[-1]), params["weight"]) + params["bias"]
    return flat.reshape(*tokens.shape[:-1], -1)


def convert_tensors(tensors: Mapping[str, np.ndarray], dtype: Any) -> dict[str, np.ndarray]:
    """Return PyTorch's matrices as ``(inputs, outputs)`` in ``dtype``, and the rest in float32."""
    return {
        name: value.reshape(len(value), -1).T.astype(dtype, order="C")
        if name.endswith(".weight") and value.ndim > 1
        else np.asarray(value, np.float32)
        for name, value in tensors.items()
    }


def _attend(
    params: Params, tokens: jax.Array, n_heads: int, bias: Any, query_count: int | None
) -> jax.Array:
    n, _, width = tokens.shape
    dtype = params["output"]["dense"]["weight"].dtype
    query, key, value = (
        apply_linear(params["attention"][name], tokens[:, :count])
        .reshape(n, -1, n_heads, width // n_heads)
        .swapaxes(1, 2)
        .astype(dtype)
        for name, count in (("query", query_count), ("key", None), ("value", None))
    )
    scores = _multiply(query, key.mT) * (width / n_heads) ** -0.5 + bias
    weights = jnp.exp(scores - scores.max(axis=-1, keepdims=True))
    mixed = _multiply(weights, value) / weights.sum(axis=-1, keepdims=True)
    return apply_linear(params["output"]["dense"], mixed.swapaxes(1, 2).reshape(n, -1, width))


def _feed_forward(params: Params, tokens: jax.Array) -> jax.Array:
    if "fc1" in params:
        hidden = nn.gelu(apply_linear(params["fc1"], tokens), approximate=False)
        return apply_linear(params["fc2"], hidden)
    gate, value = jnp.split(apply_linear(params["weights_in"], tokens), 2, axis=-1)  # DINOv2 giant
    return apply_linear(params["weights_out"], nn.silu(gate) * value)


def _multiply(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.matmul(a.astype(b.dtype), b, preferred_element_type=jnp.float32)
