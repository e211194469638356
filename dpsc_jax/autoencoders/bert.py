"""BERT (Devlin and others, 2019) and its variants, for inference on packed sequences."""

import re
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import unflatten_dict

from dpsc_jax.autoencoders.transformer import apply_block, apply_layer_norm, convert_tensors
from dpsc_jax.numerics import Params

POSITION_OFFSETS = {"bert": 0, "distilbert": 0, "roberta": 2, "xlm-roberta": 2, "mpnet": 2}
# From each variant's tensor names to those of the shared block, applied in order.
RENAMES = {
    r"^(bert|distilbert|roberta|mpnet)\.": "",
    r"^(encoder|transformer)\.": "",
    r"\.gamma$": ".weight",
    r"\.beta$": ".bias",
    r"\.(self\.query|attn\.q|q_lin)\.": ".attention.query.",
    r"\.(self\.key|attn\.k|k_lin)\.": ".attention.key.",
    r"\.(self\.value|attn\.v|v_lin)\.": ".attention.value.",
    r"\.(attn\.o|out_lin)\.": ".output.dense.",
    r"\.(attention\.(output\.)?LayerNorm|sa_layer_norm)\.": ".norm1.",
    r"\.(output\.LayerNorm|output_layer_norm)\.": ".norm2.",
    r"\.(intermediate\.dense|ffn\.lin1)\.": ".mlp.fc1.",
    r"(?<=\d)\.(output\.dense|ffn\.lin2)\.": ".mlp.fc2.",
}
MASKED_SCORE = -1e30
RELATIVE_BUCKETS, MAX_RELATIVE_DISTANCE = 32, 128  # fixed in MPNet


class Bert(nn.Module):
    """From word embeddings ``(n, length, width)`` to contextual ones.

    A token attends only to those of its own segment, so a sequence may hold several texts.
    """

    n_layers: int
    n_heads: int
    epsilon: float

    def __call__(self, words: jax.Array, positions: jax.Array, segments: jax.Array) -> jax.Array:
        params = self.variables["params"]
        tokens = words + jnp.take(params["positions"], positions, axis=0)
        tokens = apply_layer_norm(params["embeddings"]["LayerNorm"], tokens, self.epsilon)
        bias = jnp.where(segments[:, None, :, None] == segments[:, None, None], 0, MASKED_SCORE)
        if "relative_bias" in params:
            buckets = _compute_relative_buckets(words.shape[1])
            bias += jnp.take(params["relative_bias"].T, buckets, axis=1)
        for number in range(self.n_layers):
            layer = params["layer"][str(number)]
            tokens = apply_block(
                layer, tokens, self.n_heads, self.epsilon, pre_norm=False, bias=bias
            )
        return tokens


def parse_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the architecture in a model's ``config.json``, which must be one implemented here."""
    for key, value, supported in (
        ("model_type", config.get("model_type"), list(POSITION_OFFSETS)),
        ("hidden_act", config.get("hidden_act", config.get("activation", "gelu")), ["gelu"]),
        (
            "position_embedding_type",
            config.get("position_embedding_type", "absolute"),
            ["absolute"],
        ),
    ):
        if value not in supported:
            raise ValueError(f"config.json has {key}={value!r}; expected {' or '.join(supported)}")
    offset = POSITION_OFFSETS[config["model_type"]]
    return {
        "n_layers": config.get("n_layers") or config["num_hidden_layers"],
        "n_heads": config.get("n_heads") or config["num_attention_heads"],
        "epsilon": config.get("layer_norm_eps", 1e-12),
        "position_offset": offset,
        "position_count": config["max_position_embeddings"] - offset,
    }


def from_published(
    architecture: Mapping[str, Any], tensors: Mapping[str, np.ndarray], dtype: Any
) -> tuple[Bert, Params, np.ndarray]:
    """Return the network, its parameters with matrices in ``dtype``, and its word embeddings."""
    flat = {_rename_tensor(name): value for name, value in tensors.items()}
    positions = flat["embeddings.position_embeddings.weight"][architecture["position_offset"] :]
    token_types = flat.get("embeddings.token_type_embeddings.weight", np.zeros(1))
    used = {k: v for k, v in flat.items() if k.startswith(("layer.", "embeddings.LayerNorm."))}
    used["positions"] = positions.astype(np.float32) + token_types[0]
    if (relative_bias := flat.get("relative_attention_bias.weight")) is not None:
        used["relative_bias"] = relative_bias
    network = Bert(architecture["n_layers"], architecture["n_heads"], architecture["epsilon"])
    params = unflatten_dict(convert_tensors(used, dtype), sep=".")
    return network, params, flat["embeddings.word_embeddings.weight"]


def _rename_tensor(name: str) -> str:
    for pattern, replacement in RENAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def _compute_relative_buckets(length: int) -> np.ndarray:
    """Return T5's bucket for each query and key: exact when near, and logarithmic beyond."""
    offsets = np.arange(length) - np.arange(length)[:, None]
    distances, half, exact = np.abs(offsets), RELATIVE_BUCKETS // 2, RELATIVE_BUCKETS // 4
    octaves = np.log2(distances.clip(1) / exact) / np.log2(MAX_RELATIVE_DISTANCE / exact)
    far = np.minimum(exact + (octaves * (half - exact)).astype(int), half - 1)
    return half * (offsets > 0) + np.where(distances < exact, distances, far)
