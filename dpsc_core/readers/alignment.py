"""Whether images suit the pixel encoder or a pretrained one, decided without labels or a download.

Aligned images, such as faces, digits and objects on a turntable, have neighbours whose fine detail
matches theirs pixel for pixel. Photos and textures have none. Micrographs of centred objects have,
but match each other as well when rotated.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy  # whose submodules load when first used
from PIL import Image

from dpsc_core.graph.vectors import normalise_rows
from dpsc_core.preprocessing.scaling import estimate_range
from dpsc_core.readers.pixels import UnreadableImageError, read_header, read_pixels
from dpsc_core.readers.sources import Sources
from dpsc_core.runtime.blocks import sample_rows
from dpsc_core.runtime.threads import parallel_map

SAMPLE, SIDE, BLUR = 300, 32, 2.0
NEIGHBOUR = 3
SAME_IMAGE = 0.95  # burst photos match each other, and say nothing of the rest
MIN_IMAGES, PHOTO_SIDE = 16, 128  # with fewer, the size alone decides
MIN_UPRIGHT_GAIN = 1.1  # of the match to upright images, over that to rotated ones
BORDER_SIDE, BORDER_TOLERANCE = 128, 12  # in pixels, and in grey levels
MIN_EDGE_FRACTION = 0.7


class EncoderChoice(NamedTuple):
    pretrained: bool
    reason: str


def choose_encoder(asked: object, images: Sources) -> EncoderChoice:
    """Say whether ``images`` get a pretrained encoder, and why; only ``"auto"`` looks at them."""
    if asked != "auto":
        return EncoderChoice(asked != "pixels", "that was asked for")
    sample = images.select(sample_rows(len(images), SAMPLE, np.random.default_rng(0)))
    thumbnails = parallel_map(lambda index: _read_thumbnail(sample[index]), range(len(sample)))
    small = [thumbnail for thumbnail in thumbnails if thumbnail]
    side = np.median([side for side, _ in small]) if small else 0
    if side < SIDE:
        return EncoderChoice(False, f"the images are under {SIDE} pixels a side")
    if len(small) < MIN_IMAGES:
        return EncoderChoice(
            side >= PHOTO_SIDE, f"the images are few, and {side:.0f} pixels a side"
        )
    grey = np.array([pixels for _, pixels in small], np.float32)
    detail = normalise_rows(
        (grey - scipy.ndimage.gaussian_filter(grey, BLUR, axes=(1, 2))).reshape(len(grey), -1)
    )
    detail = detail[detail.any(axis=1)]
    likeness = detail @ detail.T
    is_distinct = ~np.tril(likeness > SAME_IMAGE, -1).any(axis=1)
    detail, likeness = detail[is_distinct], likeness[np.ix_(is_distinct, is_distinct)]
    if len(likeness) < max(MIN_IMAGES, len(grey) // 10):
        return EncoderChoice(False, "most images match another, pixel for pixel")
    match = _compute_median_match(likeness)
    needed = 0.175 + 0.045 * np.log(len(likeness) / 60)  # among more, neighbours are nearer
    rotated = np.rot90(detail.reshape(-1, SIDE, SIDE), axes=(1, 2)).reshape(detail.shape)
    rotated_match = _compute_median_match(detail @ rotated.T)
    if needed <= match < MIN_UPRIGHT_GAIN * rotated_match:
        return EncoderChoice(
            True, "the images are centred, but match each other as well when rotated"
        )
    verdict = "are not aligned" if match < needed else "are aligned"
    return EncoderChoice(
        match < needed, f"the images {verdict} (neighbours match {match:.2f}; limit {needed:.2f})"
    )


def _compute_median_match(cosines: np.ndarray) -> float:
    """Return the median cosine to the ``NEIGHBOUR``-th nearest other image."""
    others = np.where(np.eye(len(cosines), dtype=bool), -1, cosines)
    return float(np.median(np.sort(others, axis=1)[:, -NEIGHBOUR]))


def _read_thumbnail(source: Any) -> tuple[int, np.ndarray] | None:
    try:
        header = read_header(source)
        if header is None:
            return None
        size = min(header.height, BORDER_SIDE), min(header.width, BORDER_SIDE)
        pixels = read_pixels(source, header, *size, False).reshape(size).astype(np.float32)
    except UnreadableImageError:
        return None
    if header.deep:
        low, high = estimate_range([pixels])
        pixels = (pixels.clip(low, high) - low) * (255 / (high - low or 1))
    image = Image.fromarray(_crop_borders(pixels))
    return min(header[:2]), np.asarray(image.resize((SIDE, SIDE), Image.Resampling.HAMMING))


def _crop_borders(pixels: np.ndarray) -> np.ndarray:
    """Remove pairs of opposite uniform bars, whose edges would match in all images."""
    for _ in range(2):
        shape = pixels.shape
        pixels = _crop_bars(_crop_bars(pixels).T).T
        if pixels.shape == shape:
            break
    return np.ascontiguousarray(pixels)


def _crop_bars(pixels: np.ndarray) -> np.ndarray:
    top = _measure_bar(pixels)
    bottom = top and _measure_bar(pixels[::-1])
    return pixels[top:-bottom] if bottom and top + bottom < len(pixels) - SIDE // 4 else pixels


def _measure_bar(pixels: np.ndarray) -> int:
    """Return the height of a bar at the top, or 0. An object's background has no straight edge."""
    level = np.sort(pixels[0])[pixels.shape[1] // 2]
    fractions = (np.abs(pixels - level) > BORDER_TOLERANCE).sum(axis=1) / pixels.shape[1]
    height = int(np.argmax(fractions > 0.1))
    return height + 1 if height and fractions[height : height + 2].max() > MIN_EDGE_FRACTION else 0
