import jax
import numpy as np
import pytest
from scipy.ndimage import correlate

from dpsc_jax.autoencoders import ConvAutoencoder
from dpsc_jax.autoencoders.convolutional import create_identity_filter

shapes = pytest.mark.parametrize("shape", [(14, 14, 1), (13, 20, 3), (2, 9, 2), (1, 1, 1)])


def started(shape):
    conv = ConvAutoencoder(shape, latent_size=4, n_filters=3)
    images = np.random.default_rng(0).random((5, *shape), np.float32)
    variables = conv.init(jax.random.key(0), images, method=lambda m, x: m.decode(m.encode(x)))
    return conv, variables["params"], images


@shapes
def test_features_are_those_of_a_plain_convolution(shape):
    conv, params, images = started(shape)
    filters = np.float64(params["filters"])
    filters -= filters.mean(axis=(0, 1, 2)) * (filters[..., 0].size > 1)
    origin = [0, *(side % 2 - 1 for side in conv.patch_size)]
    response = np.zeros((*images.shape[:3], 3))
    for c, f in np.ndindex(filters.shape[2:]):
        plane = filters[None, :, :, c, f]
        response[..., f] += correlate(images[..., c], plane, mode="nearest", origin=origin)
    contrast = np.sqrt(np.square(response).mean(axis=3, keepdims=True) + 1e-10)
    active = (np.concatenate([response, -response], axis=3) - conv.threshold * contrast).clip(0)
    down, across = conv._pooling(*shape[:2]), conv._pooling(*shape[1::-1])
    pooled = np.einsum("ah,bw,nhwc->nabc", down, across, active / (contrast + conv.contrast_floor))
    expected = np.sqrt(pooled + 1e-4).reshape(5, -1)
    [found] = conv.apply({"params": params}, images, method="features")
    assert np.allclose(found, expected / np.linalg.norm(expected, axis=1)[:, None], atol=1e-4)


@shapes
def test_the_decoder_keeps_each_pixel_in_its_place(shape):
    conv, params, _ = started(shape)
    latents, layer = np.eye(4, dtype=np.float32), params["expansion"]
    params = params | {"finish": create_identity_filter(shape[2])}
    decoded = conv.apply({"params": params}, latents, method="decode")
    assert np.allclose(decoded, (layer["kernel"] + layer["bias"]).reshape(4, *shape), atol=1e-5)
