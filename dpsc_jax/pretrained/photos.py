"""The photo modality of :class:`Pretrained`: DINOv2's class token."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import batched
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dpsc_core.graph.vectors import normalise_rows
from dpsc_core.preprocessing import similarity
from dpsc_core.readers.pixels import read_squares
from dpsc_core.readers.sources import Sources
from dpsc_core.runtime.threads import parallel_map
from dpsc_jax.autoencoders.dinov2 import MEAN, SPREAD, Dinov2, from_published
from dpsc_jax.compilation import jit
from dpsc_jax.devices import fetch, map_blocks, replicate
from dpsc_jax.numerics import Params
from dpsc_jax.pretrained.model_files import CONFIG, WEIGHTS, ModelFiles

DEFAULT = "facebook/dinov2-small"
REVISIONS = {DEFAULT: "ed25f3a31f01632728cabb09d1542f84ab7b0056"}
ALTERNATIVES = (
    f"Or give a directory with a DINOv2 model's {CONFIG} and {WEIGHTS} (--encoder DIRECTORY, or "
    'encoder= in Python), or group by colour and layout (--encoder pixels, or encoder="pixels").'
)
PREPROCESSOR = "preprocessor_config.json"
ARCHITECTURE_KEYS = ("num_hidden_layers", "num_attention_heads", "patch_size", "layer_norm_eps")
PUBLISHED_GEOMETRY = (224, 256)  # the crop and the shorter side in DINOv2's own preprocessor
BLOCK_IMAGES = 4  # few enough to stay in a CPU's cache
BATCH_IMAGES = 256  # decoded, encoded and stored together
FINGERPRINT_SIZE = similarity.FINGERPRINT_SIZE  # the values that follow each feature

map_items = parallel_map


def read_architecture(files: ModelFiles) -> dict[str, Any]:
    """Return the entries of ``config.json`` that the features depend on."""
    config = files.read_json(CONFIG)
    if (kind := config.get("model_type")) != "dinov2":
        raise ValueError(f"{CONFIG} has model_type={kind!r}; expected 'dinov2'")
    return {key: config[key] for key in ARCHITECTURE_KEYS}


def read_preprocessing(files: ModelFiles) -> dict[str, Any]:
    """Return the fields of ``Pretrained`` that any ``preprocessor_config.json`` sets."""
    # The pinned default's preprocessor is the published one, so it needs no download.
    if files.name in REVISIONS or not (config := files.read_json(PREPROCESSOR, False)):
        return {}
    scale = 255 * (config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1)
    fields: dict[str, Any] = {}
    for field, identity in ("mean", 0), ("std", 1):
        values = config.get(f"image_{field}") if config.get("do_normalize", True) else identity
        if values is not None:
            fields[field] = tuple((np.broadcast_to(values, 3) / scale).tolist())
    if min(fields.get("std", [1])) <= 0:
        raise ValueError(f"{PREPROCESSOR} has image_std={config['image_std']}; expected over 0")
    resized = _get_side(config.get("size", PUBLISHED_GEOMETRY[1]))
    cropped = _get_side(config.get("crop_size", PUBLISHED_GEOMETRY[0]))
    cropped = cropped if config.get("do_center_crop", True) else resized
    if (cropped, resized) != PUBLISHED_GEOMETRY:  # for which dpsc's defaults are measured
        patch_size = read_architecture(files)["patch_size"]  # the network drops any remainder
        fields |= {"side": max(cropped // patch_size, 1) * patch_size}
        fields |= {"crop": min(fields["side"] / resized, 1.0)}
    return fields


def split_batches(images: Sources) -> Iterable[Sequence[int]]:
    return batched(range(len(images)), BATCH_IMAGES, strict=False)


def compute_digest(encoder: Any, images: Sources, index: int) -> bytes:
    return images.compute_digest(index)


def load_input(encoder: Any, images: Sources, index: int) -> list[np.ndarray]:
    """Return the network's input, and a thumbnail of the whole image."""
    return read_squares(
        images[index], (encoder.side, encoder.crop), (similarity.FINGERPRINT_SIDE, 0)
    )


def build_network(
    encoder: Any, files: ModelFiles, tensors: Mapping[str, np.ndarray], dtype: Any
) -> Callable[[list[Any]], np.ndarray]:
    """Return the function from decoded photos to their unit features, then their fingerprints."""
    network, params = from_published(read_architecture(files), tensors, encoder.side, dtype)
    # Tracing finds the tensors that are absent or do not match the architecture.
    block = jax.ShapeDtypeStruct((BLOCK_IMAGES, encoder.side, encoder.side, 3), np.uint8)
    jax.eval_shape(network.apply, {"params": params}, block)
    apply = partial(compute_tokens, network, replicate(params), mean=encoder.mean, std=encoder.std)

    def encode_photos(inputs: list[Any]) -> np.ndarray:
        images, thumbnails = map(np.stack, zip(*inputs, strict=True))
        features = fetch(map_blocks(apply, images, BLOCK_IMAGES))
        return np.c_[normalise_rows(features), similarity.compute_fingerprints(thumbnails)]

    return encode_photos


@jit(static_argnames=("network", "mean", "std"))
def compute_tokens(
    network: Dinov2,
    params: Params,
    images: jax.Array,
    mean: tuple[float, ...] = MEAN,
    std: tuple[float, ...] = SPREAD,
) -> jax.Array:
    if (mean, std) != (MEAN, SPREAD):  # which the network applies itself
        normalized = (images / 255 - jnp.array(mean)) / jnp.array(std)
        images = 255 * (jnp.array(MEAN) + jnp.array(SPREAD) * normalized)
    return jnp.asarray(network.apply({"params": params}, images))


def _get_side(size: int | dict[str, int]) -> int:
    return size if isinstance(size, int) else min(filter(None, size.values()))
