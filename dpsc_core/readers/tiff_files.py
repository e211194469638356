"""TIFF pages that Pillow cannot decode, or whose extra samples it would drop."""

from pathlib import Path
from typing import Any

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from dpsc_core.readers.deep_images import open_first_page

ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
PILLOW_CODECS = ("NONE", "LZW", "PACKBITS", "ADOBE_DEFLATE", "DEFLATE", "JPEG", "OJPEG")


def needs_tifffile(page: Any) -> bool:
    """Whether ``page`` has over 8 bits a sample, extra bands, or a codec that Pillow lacks."""
    if np.max(page.bitspersample) != 8 or page.photometric not in (*GREY, PHOTOMETRIC.RGB):
        return bool(np.max(page.bitspersample) > 8)
    band_count = page.samplesperpixel - len(find_bands(page)[1])
    is_multiband = band_count > (1 if page.photometric in GREY else 3)
    return is_multiband or getattr(page.compression, "name", "") not in PILLOW_CODECS


def find_bands(page: Any) -> tuple[list[int], list[int]]:
    """Return the indices of the image's bands, and of the sample marked as alpha, if any."""
    first_extra = page.samplesperpixel - len(page.extrasamples)
    alpha = [j for j, kind in enumerate(page.extrasamples, first_extra) if kind in ALPHA]
    count = page.samplesperpixel if page.photometric in GREY else min(page.samplesperpixel, 3)
    return [j for j in range(count) if j not in alpha], alpha[:1]


def read_tiff(path: Path, colour: bool) -> np.ndarray:
    """Return grey or RGB values ``(height, width, channels)``, followed by any alpha.

    Without ``colour``, a multiband image gives its first band, which TIFF defines as the grey one.
    """
    with open_first_page(path) as (page, _):
        # The axes are planar samples, depth, rows, columns and interleaved samples.
        samples = np.concatenate(page.asarray(squeeze=False)[:, 0], axis=2)
        bands, alpha = find_bands(page)
        values = samples[..., bands if colour or page.photometric not in GREY else bands[:1]]
        if page.photometric == PHOTOMETRIC.MINISWHITE and values.dtype.kind == "u":
            values = ~values
    if values.shape[2] == 2:
        values = values[..., [0, 1, 0]]  # magenta and green
    elif values.shape[2] > 3:
        means = [part.mean(axis=2, dtype=np.float32) for part in np.array_split(values, 3, axis=2)]
        values = np.dstack(means).astype(values.dtype)
    return np.dstack([values, samples[..., alpha]])
