"""Shearing images upright, where slant is what mostly sets images of one kind apart."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dpsc_core.runtime.blocks import sample_rows, split_rows

TESTED_IMAGES = 500
TESTED_VALUES = 2**21
MIN_GAIN = 0.05  # by this share, straightening must bring images nearer to their neighbours


def is_slant_significant(images: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether straightening makes neighbouring ``images`` more alike, as it does handwriting."""
    limit = min(TESTED_IMAGES, max(TESTED_VALUES // images[0].size, 100))
    sample = images[sample_rows(len(images), limit, rng)]
    return _compute_neighbour_gap(straighten(sample)) < (1 - MIN_GAIN) * _compute_neighbour_gap(
        sample
    )


def straighten(images: np.ndarray) -> np.ndarray:
    """Slide the pixel rows of each image sideways until its ink leans neither way.

    ``images`` is ``(n, h, w)`` or ``(n, h, w, c)``. Rows move by whole pixels, so nothing is
    blurred and the dtype is kept.
    """
    upright = np.empty(images.shape, images.dtype)
    height, width = images.shape[1:3]
    for block in split_rows(len(images), images[0].size, 2**18):
        part = images[block].reshape(-1, height, width, images[0, 0, 0].size)
        reach = width // 2
        shifts = np.clip(np.rint(_compute_shifts(part)), -reach, reach).astype(np.intp) + reach
        padded = np.pad(part, ((0, 0), (0, 0), (reach, reach), (0, 0)), mode="edge")
        windows = sliding_window_view(padded, part.shape[2:], axis=(2, 3))
        slid = windows[np.arange(len(part))[:, None], np.arange(height), shifts, 0]
        upright[block] = slid.reshape(-1, *images.shape[1:])
    return upright


def _compute_shifts(images: np.ndarray) -> np.ndarray:
    """Regress the column of the ink on its row; ink is the difference from the sides' colour."""
    height, width = images.shape[1:3]
    background = images[:, :, [0, -1]].mean(axis=(1, 2), keepdims=True, dtype=np.float64)
    ink = np.abs(images - background)
    columns = np.repeat(np.arange(width) - (width - 1) / 2, images.shape[3])
    ink = ink.reshape(len(images), height, -1)
    mass, moment = np.einsum("nhw->nh", ink), np.einsum("nhw,w->nh", ink, columns)
    tiny = np.finfo(float).tiny
    lines = np.arange(height)
    heights = lines - ((mass * lines).sum(axis=1) / (mass.sum(axis=1) + tiny))[:, None]
    slopes = (moment * heights).sum(axis=1) / ((mass * heights**2).sum(axis=1) + tiny)
    return slopes[:, None] * heights


def _compute_neighbour_gap(images: np.ndarray) -> float:
    """Return the mean squared distance from an image to its nearest."""
    flat = (images - images.mean(axis=0, dtype=np.float64)).reshape(len(images), -1)
    gram = flat @ flat.T
    distances = gram.diagonal() + gram.diagonal()[:, None] - 2 * gram
    np.fill_diagonal(distances, np.inf)
    return float(distances.min(axis=1).mean())
