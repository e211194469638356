"""One image file as upright, opaque pixels of a given size."""

import re
import struct
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from dpsc_core.preprocessing.scaling import estimate_range
from dpsc_core.readers import deep_images, limits, tiff_files
from dpsc_core.readers.dataset import ReadError

# Pillow opens more, but some of those formats run other programs or match any bytes.
FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF", "HEIF")
SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".jfif", ".gif", ".bmp", ".tif", ".tiff", ".webp"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".jp2", ".avif", ".heic", ".heif"),
}
# These are TIFF files whose first image is a small preview.
CAMERA_RAW = {
    *(".dng", ".nef", ".nrw", ".cr2", ".arw", ".sr2", ".srf", ".pef", ".srw", ".orf", ".rw2"),
    *(".3fr", ".erf", ".iiq", ".kdc", ".dcr", ".mef", ".mos"),
}
UPRIGHTING = {  # for each EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
QUARTER_TURNS = (5, 6, 7, 8)
NEARLY_WHITE = 230
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
DAMAGE = (
    *(OSError, ValueError, SyntaxError, EOFError, struct.error),
    *(TypeError, LookupError, ArithmeticError, RuntimeError),
)

pillow_heif.register_heif_opener()


class UnreadableImageError(ReadError):
    """One file is damaged; the message is the reason."""


class Header(NamedTuple):
    """What an image is like when upright, known without decoding it."""

    height: int
    width: int
    colour: bool
    animated: bool
    deep: bool = False
    """It has more than 8 bits a channel, which Pillow would cut or refuse."""
    orientation: int = 1
    needs_tifffile: bool = False


def read_header(path: Path | Image.Image) -> Header | None:
    """Return None for a camera's raw file, and for one that is no image by name and by content."""
    suffix = path.suffix.lower() if isinstance(path, Path) else ".png"
    if suffix in CAMERA_RAW:
        return None
    try:
        with _report_corruption(path):
            tiff = isinstance(path, Path) and deep_images.is_tiff(path)
            header = _read_tiff_header(path) if tiff else _read_pillow_header(path)
            if header and header.height * header.width > limits.MAX_IMAGE_PIXELS:
                raise Image.DecompressionBombError
    except UnreadableImageError:
        if suffix in SUFFIXES:
            raise
        return None
    if header and header.orientation in QUARTER_TURNS:
        return header._replace(height=header.width, width=header.height)
    return header


def read_pixels(
    source: Path | Image.Image,
    header: Header,
    height: int,
    width: int,
    colour: bool,
    crop: float = 0,
) -> np.ndarray:
    """Return uint8 pixels, or for an image of more than 8 bits, float32 on its own scale.

    The image is stretched to the size. Or, given ``crop``, its central square is taken, with
    that share of the shorter side.
    """
    return _read_views(source, header, colour, [(height, width, crop)])[0]


def read_photo(source: Path | Image.Image, side: int, crop: float = 1) -> np.ndarray:
    """Return the central square as uint8 RGB. A deep image's own range is spread over that."""
    return read_squares(source, (side, crop))[0]


def read_squares(source: Path | Image.Image, *squares: tuple[int, float]) -> list[np.ndarray]:
    """Return :func:`read_photo` for each (side, crop), the largest first, from one decoding."""
    header = read_header(source)
    if header is None:
        raise UnreadableImageError("it is no image")
    views = _read_views(source, header, True, [(side, side, crop) for side, crop in squares])
    for index, pixels in enumerate(views):
        if pixels.dtype != np.uint8:
            black, white = estimate_range([pixels])
            pixels = (255 * (pixels - black) / ((white - black) or 1)).clip(0, 255).astype(np.uint8)
        views[index] = np.broadcast_to(pixels, (*pixels.shape[:2], 3))
    return views


def _read_views(
    source: Path | Image.Image, header: Header, colour: bool, views: list[tuple[int, int, float]]
) -> list[np.ndarray]:
    """Return :func:`read_pixels` for each (height, width, crop); the first must be the largest."""

    def resize(image: Image.Image, height: int, width: int, crop: float) -> np.ndarray:
        size = (height, width) if header.orientation in QUARTER_TURNS else (width, height)
        if crop:
            (x, y), half = np.divide(image.size, 2), crop * min(image.size) / 2
            box = x - half, y - half, x + half, y + half
            image = image.resize(size, Image.Resampling.BICUBIC, box, reducing_gap=3)
        elif image.size != size:
            image = image.resize(size, Image.Resampling.HAMMING, reducing_gap=3)
        turn = UPRIGHTING.get(header.orientation)
        return np.asarray(image if turn is None else image.transpose(turn))

    with _report_corruption(source):
        decoded: Any = source
        if header.needs_tifffile and isinstance(source, Path):
            decoded = tiff_files.read_tiff(source, colour)
            if not header.deep:
                decoded = Image.fromarray(decoded[..., 0] if decoded.shape[2] == 1 else decoded)
        if header.deep:
            planes = list(map(Image.fromarray, deep_images.read_planes(decoded)))
            stacks = [np.dstack([resize(plane, *view) for plane in planes]) for view in views]
            return [s @ LUMA[:, None] if len(planes) == 3 and not colour else s for s in stacks]
        with _open_image(decoded) as opened:
            if opened is not decoded:  # JPEG decodes faster at a fraction
                height, width, crop = views[0]
                opened.draft(None, (int(max(height, width) / (crop or 0.5)),) * 2)
            image = _remove_transparency(opened) if opened.has_transparency_data else opened
            mode = "RGB" if colour else "L"
            image = image if image.mode == mode else image.convert(mode)
            return [resize(image, *view) for view in views]


def _read_tiff_header(path: Any) -> Header | None:
    with deep_images.open_first_page(path) as (page, several):
        if "DNGVersion" in page.tags or (page.is_reduced and page.subifds):
            return None
        if not tiff_files.needs_tifffile(page):
            return _read_pillow_header(path)
        turn = _parse_orientation(page.tags.valueof("Orientation"))
        colour, deep = len(tiff_files.find_bands(page)[0]) > 1, bool(np.max(page.bitspersample) > 8)
        return Header(page.imagelength, page.imagewidth, colour, several, deep, turn, True)


def _read_pillow_header(path: Path | Image.Image) -> Header:
    with _open_image(path) as image:
        turn = 1
        if image.format != "TIFF":  # which Pillow turns upright by itself
            with suppress(*DAMAGE):  # PNG's own getexif would decode the whole image
                turn = _parse_orientation(Image.Image.getexif(image).get(ExifTags.Base.Orientation))
        animated = image.format not in ("MPO", "HEIF") and getattr(image, "is_animated", False)
        deep = image.mode.startswith(("I", "F")) or (
            isinstance(path, Path) and deep_images.has_deep_colour(image, path)
        )
        colour = Image.getmodebase(image.mode) != "L"
        return Header(image.height, image.width, colour, animated, deep, turn)


def _parse_orientation(tag: object) -> int:
    """Cameras and editors write it as a number of any type, as text, or as a list."""
    found = re.search(r"[1-8]", f"{tag:d}" if isinstance(tag, int) else str(tag))
    return int(found[0]) if found else 1


def _remove_transparency(image: Image.Image) -> Image.Image:
    """Lay the image on white, as viewers do, or on black if white would hide it."""
    image = image.convert("RGBA")
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    if np.asarray(on_white).min() < NEARLY_WHITE or not image.getbbox():
        return on_white
    return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image)


def _open_image(path: Path | Image.Image) -> AbstractContextManager[Image.Image]:
    if isinstance(path, Image.Image):
        return nullcontext(path)
    Image.init()
    return Image.open(path, formats=[name for name in FORMATS if name in Image.OPEN])


@contextmanager
def _report_corruption(path: object) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError:
        raise ReadError(
            f"{path} has more than the limit of {limits.MAX_IMAGE_PIXELS:,} pixels; shrink it."
        ) from None
    except UnidentifiedImageError as error:
        raise UnreadableImageError("it is empty, damaged or no image") from error
    except DAMAGE as error:
        cause = getattr(error, "strerror", None) or error  # without the path, which is private
        raise UnreadableImageError(f"it cannot be read ({cause})") from error
