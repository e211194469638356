"""Images of more than 8 bits a channel. Pillow keeps those bits only in some grey images."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in TIFF_STARTS


@contextmanager
def open_first_page(path: Path) -> Iterator[tuple[Any, bool]]:
    """Yield a TIFF file's first image, and whether more follow."""
    with tifffile.TiffFile(path) as tiff:
        yield tiff.pages.first, tiff.pages.is_multipage


def has_deep_colour(image: Any, path: Path) -> bool:
    """Whether the file behind Pillow's 8-bit ``image`` holds more bits."""
    match image.format:
        case "PNG":
            return ";16" in str(image.tile[0].args)
        case "PPM":
            return image.tile[0].codec_name == "ppm" and image.tile[0].args[-1] > 255
        case "JPEG2000":
            with path.open("rb") as file:  # the first component's depth, in the codestream's header
                return file.read(2**16).partition(b"\xff\x4f\xff\x51")[2][38:39] > b"\x07"
    return False


def read_planes(path: Path | Image.Image) -> np.ndarray:
    """Return one or three float32 planes ``(channels, height, width)``, on the file's own scale."""
    values = np.atleast_3d(_decode(path) if isinstance(path, Path) else np.asarray(path))
    planes = np.moveaxis(values, 2, 0).astype(np.float32, order="C")
    if not np.isfinite(planes).all():
        raise ValueError("it holds NaN or infinity")
    colours = planes[: 3 if len(planes) > 2 else 1]
    if len(planes) in (2, 4) and planes[-1].max() > 0:  # lay it on its own white
        opacity = planes[-1] / planes[-1].max()
        return opacity * colours + (1 - opacity) * (colours.max() or planes[-1].max())
    return colours


def _decode(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        if image.mode.startswith(("I", "F")):
            return np.asarray(image)
        if image.format == "PPM":
            shape = image.height, image.width, 3
            return np.fromfile(path, ">u2", np.prod(shape), offset=image.tile[0].offset).reshape(
                shape
            )
        decode = imagecodecs.png_decode if image.format == "PNG" else imagecodecs.jpeg2k_decode
    return decode(path.read_bytes())
