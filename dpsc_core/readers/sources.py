"""Images given as files, as Pillow's images or as one array, behind one interface."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from dpsc_core.preprocessing.scaling import estimate_range
from dpsc_core.readers.pixels import UnreadableImageError


class Sources:
    """Each item is a path or one of Pillow's images."""

    def __init__(self, images: Sequence[Path | Image.Image] | np.ndarray) -> None:
        self.images = images

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> Path | Image.Image:
        image = self.images[index]
        if not isinstance(image, np.ndarray):
            return image
        if image.dtype != np.uint8:
            black, white = self._levels
            levels = 255 * (image.astype(float) - black) / (white - black)
            image = levels.clip(0, 255).round().astype(np.uint8)
        return Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)

    def select(self, indices: np.ndarray) -> Sources:
        """Return the images at ``indices``, on the host."""
        if isinstance(self.images, Sequence):
            return Sources([self.images[index] for index in indices])
        return Sources(np.asarray(self.images[indices]))

    def compute_digest(self, index: int) -> bytes:
        """Return a hash of an image's content."""
        image = self[index]
        if isinstance(image, Image.Image):
            about = image.mode, image.size, image.getpalette(), image.getexif().get(0x0112)
            return hashlib.sha256(repr(about).encode() + image.tobytes()).digest()
        try:
            with image.open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
        except OSError as error:
            raise UnreadableImageError(f"it cannot be read ({error.strerror})") from error

    @cached_property
    def _levels(self) -> tuple[float, float]:
        """An array's black and white: 0 and 1, or 0 and 255, if it fits, so that batches agree."""
        low, high = estimate_range(self.images)  # type: ignore[arg-type]
        return (
            (0, 1 if high <= 1 else 255) if low >= 0 and high <= 255 else (low, max(high, low + 1))
        )


def may_be_photos(rows: Any) -> bool:
    """Whether an array holds grey, RGB or RGBA images."""
    return len(rows.shape) > 2 and rows.shape[3:] in ((), (1,), (3,), (4,))


class Encoded(NamedTuple):
    """A pretrained ``encoder``'s output, which the estimators take in place of its input.

    Attributes
    ----------
    features : ndarray of shape (n, d), or a frame
        Those of texts may be a vector column beside the columns that ``feature_weights`` names.
    encoder : Pretrained
    fingerprints : ndarray of shape (n, e), optional
        Of photos' pixels. Unlike the features of small text, they do not change with the size.
    """

    features: Any
    encoder: Any
    fingerprints: np.ndarray | None = None
