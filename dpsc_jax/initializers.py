"""Closed-form initial parameters, which replace thousands of gradient steps.

They are written against the array API. On a CPU, NumPy is done before JAX would have compiled.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.linalg import orth

from dpsc_core.graph.vectors import normalise_rows
from dpsc_core.preprocessing.pca import fit_principal_axes
from dpsc_jax.autoencoders import ConvAutoencoder, DenseAutoencoder, ProjectedAutoencoder
from dpsc_jax.autoencoders.convolutional import create_identity_filter
from dpsc_jax.compilation import jit
from dpsc_jax.devices import get_block_size, map_blocks, replicate
from dpsc_jax.jitter import jitter
from dpsc_jax.numerics import TINY, Array, Params, use_full_precision
from dpsc_jax.sampling import Generator

SAMPLE_ROWS = 2000
LATENT_SIZE = 300
CENTRE_COUNT = 600
PATCH_COUNT = 10_000
KMEANS_ROUNDS = 10
JITTERED_ROWS = 1280
JITTER_FLOOR = 1.5
IMAGE_WHITENING = 0.25
TABLE_WHITENING = 0.5
WHITENED_AXES = 50
BRIGHTNESS_BINS, BRIGHTNESS_ROWS = 32, 300
MAX_RESIDUAL = 0.01  # the variance along any other axis, over that of brightness and contrast
MAX_NOISE_RATIO = 8  # resampling and compression correlate noise
SQUARED_BANDWIDTHS = np.array([[0.25], [0.3]], np.float32)  # over the mean squared distance
KERNEL_RMS = 2.0  # a projection's scale is free, so this sets how far a step moves it


class Features(NamedTuple):
    """A projection's centred input for n images. Row i of ``jittered`` is of image i mod n."""

    plain: Array
    jittered: Array


@use_full_precision()
def init_conv(
    conv: ConvAutoencoder, images: Array, jitter_strength: float, rng: Generator
) -> tuple[Params, Features]:
    """Initialise the encoder of ``conv`` from shuffled ``images`` of its working size."""
    params = {"filters": _learn_filters(conv, images, rng)}
    params["finish"] = create_identity_filter(conv.shape[2])
    centre, (plain, jittered) = compute_features(conv, params, images, jitter_strength, rng)
    kernel = _fit_whitening(plain[:SAMPLE_ROWS], conv.latent_size, IMAGE_WHITENING, rng)
    if jitter_strength:
        shifts = jittered[:JITTERED_ROWS] - plain[np.arange(JITTERED_ROWS) % len(plain)]
        kernel = _rescale_kernel(kernel @ _fit_damping(shifts @ kernel))
    params |= _create_blank_decoder(conv.latent_size, images[0].size)
    return params | {"views_0": {"centre": centre, "kernel": kernel}}, Features(plain, jittered)


def compute_features(
    conv: ConvAutoencoder, params: Params, images: Array, jitter_strength: float, rng: Generator
) -> tuple[Array, Features]:
    """Return the centre of the pooled filter responses, and the responses less that centre."""
    extract = partial(_extract_features, conv, replicate(params))
    [plain] = map_blocks(extract, images)
    centre = params["views_0"]["centre"] if "views_0" in params else plain[:SAMPLE_ROWS].mean(0)
    if not jitter_strength:
        return centre, Features(plain - centre, plain[:0])
    count = max(JITTERED_ROWS, len(images) // 2)
    noise = jitter_strength * rng.standard_normal((count, 2, 3), np.float32)
    [jittered] = map_blocks(
        lambda block: extract(jitter(*block)),
        images.__array_namespace__().arange(count),
        prepare=lambda indices: (images[indices % len(images)], noise[indices]),
    )
    return centre, Features(plain - centre, jittered - centre)


@use_full_precision()
def init_dense(dense: DenseAutoencoder, rows: Array, rng: Generator) -> Params:
    """Initialise the encoder of ``dense`` from the scaled ``rows`` of a table."""
    xp, root_width = rows.__array_namespace__(), dense.width**0.5
    axes, spreads = _fit_axes(rows / root_width, dense.n_axes, rng)
    half_whitened = (xp.arange(len(spreads)) < WHITENED_AXES) * _raise_spreads(spreads, -0.5)
    metrics = xp.stack([xp.ones_like(spreads), half_whitened])
    mean_distances = 2 * xp.square(metrics * spreads).sum(axis=1, keepdims=True) + TINY
    params = {
        "axes": axes * root_width,
        "centres": rows[rng.permutation(len(rows))[: dense.n_centres]] @ axes / root_width,
        "metrics": metrics / xp.sqrt(SQUARED_BANDWIDTHS * mean_distances),
    }
    extract = partial(_extract_features, dense, replicate(params))
    views = map_blocks(extract, rows, get_block_size(rows))
    params |= _create_blank_decoder(sum(dense.view_sizes), dense.width)
    return params | {
        f"views_{index}": {
            "centre": np.zeros(view.shape[1], np.float32),
            "kernel": _fit_whitening(view, size, TABLE_WHITENING, rng),
        }
        for index, (view, size) in enumerate(zip(views, dense.view_sizes, strict=True))
    }


@use_full_precision()
def fit_decoder(params: Params, rows: Array, latents: Array) -> Params:
    """Set the decoder's linear layer by ridge regression of ``rows`` on their ``latents``."""
    xp, rows = latents.__array_namespace__(), rows.reshape(len(rows), -1)
    centred = latents - latents.mean(axis=0)
    gram = centred.T @ centred
    gram += (1e-3 * gram.trace() / len(gram) + 1e-6) * xp.eye(len(gram), dtype=gram.dtype)
    kernel = xp.linalg.inv(gram) @ (centred.T @ (rows - rows.mean(axis=0)))
    bias = rows.mean(axis=0) - latents.mean(axis=0) @ kernel
    return params | {"expansion": {"kernel": kernel, "bias": bias}}


def choose_brightness_bins(images: np.ndarray) -> int:
    """Return ``BRIGHTNESS_BINS`` if ``images`` differ only in brightness and contrast, else 0.

    They do if a gain and an offset for each channel explain nearly all variance, and images of
    similar brightness differ only by noise.
    """
    height, width, channels = images.shape[1:]
    centered = (images - images.mean(axis=0)).reshape(len(images), -1)
    offsets = np.tile(np.eye(channels, dtype=np.float32), height * width)
    basis = orth(np.r_[offsets, offsets * images.mean(axis=0).ravel()].T)
    explained = centered @ basis
    residuals = centered - explained @ basis.T
    residual_variance = np.square(_project_on_top_axis(residuals)).sum()
    is_small = residual_variance < MAX_RESIDUAL * np.square(explained).sum()
    differences = np.diff(residuals[_project_on_top_axis(explained).argsort()], axis=0)
    # The largest eigenvalue of white noise (Marchenko and Pastur, 1967), as a share of their sum.
    noise_share = sum(max(length, 1) ** -0.5 for length in differences.shape) ** 2
    max_variance = MAX_NOISE_RATIO * noise_share * np.square(differences).sum()
    max_variance += differences.size / 255**2  # rounding to a grey level is not white
    is_noise = np.square(_project_on_top_axis(differences)).sum() <= max_variance
    return BRIGHTNESS_BINS * int(is_small and is_noise)


def _project_on_top_axis(rows: np.ndarray) -> np.ndarray:
    """Return the scores of ``rows`` on their first principal axis."""
    return rows @ fit_principal_axes(rows, 1, np.random.default_rng(0))[0][:, 0]


def _learn_filters(conv: ConvAutoencoder, images: Array, rng: Generator) -> Array:
    """k-means on normalised patches (Coates and Ng, 2012), a patch and its negative alike."""
    xp, (down, across) = images.__array_namespace__(), np.indices(conv.patch_size)
    limits = np.subtract(images.shape[:3], np.r_[0, down.max(), across.max()])
    index, top, left = (rng.integers(limit, size=PATCH_COUNT)[:, None, None] for limit in limits)
    patches = images[index, top + down, left + across].reshape(PATCH_COUNT, -1)
    patches = patches - patches.mean(axis=1, keepdims=True) * (patches.shape[1] > 1)
    contrast = xp.linalg.norm(patches, axis=1)
    is_flat = contrast < 0.1 * contrast.mean()
    patches = normalise_rows(patches) * ~is_flat[:, None]
    centres = patches[xp.argsort(is_flat, stable=True)[: conv.n_filters]]
    for _ in range(KMEANS_ROUNDS):
        products = patches @ centres.T
        labels = (abs(products) - xp.vecdot(centres, centres) / 2).argmax(axis=1)
        signs = xp.sign(products) * (labels[:, None] == xp.arange(conv.n_filters))
        sizes = abs(signs).sum(axis=0)[:, None]
        centres = xp.where(sizes > 0, signs.T @ patches / sizes.clip(1), centres)
    return normalise_rows(centres).T.reshape(*conv.patch_size, -1, conv.n_filters)


def _fit_axes(rows: Array, size: int, rng: Generator) -> tuple[Array, Array]:
    """Return ``size`` principal axes and their spreads; zeros where the rows span fewer."""
    xp = rows.__array_namespace__()
    axes, spreads = fit_principal_axes(rows, size, rng, passes=1, spare=10)
    # A spread below this is rounding error, in the rows or in their Gram matrix.
    is_signal = spreads > max(1e-4, 3 * xp.finfo(spreads.dtype).eps ** 0.5) * spreads[0]
    padding, spreads = (0, size - len(spreads)), xp.astype(spreads * is_signal, axes.dtype)
    return xp.pad(axes * is_signal, [(0, 0), padding]), xp.pad(spreads, padding)


def _fit_whitening(features: Array, size: int, power: float, rng: Generator) -> Array:
    """Return the projection on ``size`` principal axes, each over its spread to the ``power``."""
    axes, spreads = _fit_axes(features, size, rng)
    return _rescale_kernel(axes * _raise_spreads(spreads, -power))


def _fit_damping(shifts: Array) -> Array:
    """Return (S + ``JITTER_FLOOR`` · mean eigenvalue · I)^-½, for the covariance S of shifts."""
    values, vectors = shifts.__array_namespace__().linalg.eigh(shifts.T @ shifts)
    weights = (values.clip(0) / (values.mean() + TINY) + JITTER_FLOOR) ** -0.5
    return (vectors * weights) @ vectors.T


def _raise_spreads(spreads: Array, exponent: float) -> Array:
    return (spreads + (spreads == 0)) ** exponent * (spreads > 0)


def _rescale_kernel(kernel: Array) -> Array:
    return kernel * (KERNEL_RMS / ((kernel**2).mean() + TINY) ** 0.5)


def _create_blank_decoder(latent_size: int, width: int) -> Params:
    """These keep their shape until :func:`fit_decoder`, so the encoder compiles once."""
    kernel = np.zeros((latent_size, width), np.float32)
    return {"expansion": {"kernel": kernel, "bias": kernel[0]}}


@jit(static_argnames="autoencoder")
def _extract_features(autoencoder: ProjectedAutoencoder, params: Params, rows: jax.Array) -> Any:
    return autoencoder.apply({"params": params}, rows, method="features")
