"""Images of any type as pixels to show, and a contact sheet of the clusters."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from dpsc_core.readers.dataset import ReadError
from dpsc_core.readers.pixels import read_header, read_photo, read_pixels

TILE = 40
GUTTER = 4
CAPTION = 130


def estimate_display_range(images: np.ndarray) -> tuple[float, float]:
    """The values to show as black and as white."""
    low, high = float(images.min()), float(images.max())
    return low, high if high > low else low + 1


def convert_for_display(images: np.ndarray, levels: tuple[float, float]) -> np.ndarray:
    """Return images of any type and number of channels as grey or RGB uint8."""
    if images.ndim == 4:
        images = images[..., :3] if images.shape[3] in (3, 4) else images.mean(axis=3)
    if images.dtype == np.uint8 and levels == (0, 255):
        return images
    scaled = (images.astype(float) - levels[0]) * (255 / (levels[1] - levels[0]))
    return scaled.round().astype(np.uint8)


def read_picture(source: Path | Image.Image, side: int, square: bool = False) -> Image.Image:
    """Return a file's upright image in RGB: whole and within ``side``, or its central square."""
    try:
        header = None if square else read_header(source)
        if header is None or header.deep:
            return Image.fromarray(np.ascontiguousarray(read_photo(source, side)))
        shrink = min(1, side / max(header[:2]))
        height, width = (max(1, round(length * shrink)) for length in header[:2])
        return Image.fromarray(read_pixels(source, header, height, width, True))
    except ReadError:  # it went or changed after the fit, whose results still matter
        return Image.new("RGB", (side, side), "grey")


def count_pixels(source: Path | Image.Image) -> int:
    """Return the pixel count in an image's header, or 0 if it can no longer be read."""
    try:
        header = read_header(source)
    except ReadError:
        return 0
    return header.height * header.width if header else 0


def draw_contact_sheet(
    images: np.ndarray, members: dict[int, np.ndarray], columns: int = 20
) -> Image.Image:
    """Draw a row for each cluster, sampled evenly from its most typical image to its least."""
    levels, step, top = estimate_display_range(images), TILE + GUTTER, 30
    sheet = Image.new("RGB", (CAPTION + columns * step, top + len(members) * step), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    pen.text((CAPTION, top / 2), "most typical", "black", font, "lm")
    pen.text((sheet.width - GUTTER, top / 2), "most doubtful", "black", font, "rm")
    for line, (number, rows) in enumerate(members.items()):
        y = top + line * step
        pen.text((10, y + TILE / 2), f"cluster {number}\n{len(rows):,} images", "black", font, "lm")
        picks = np.linspace(0, len(rows) - 1, min(columns, len(rows))).round().astype(int)
        for place, pixels in enumerate(convert_for_display(images[rows[picks]], levels)):
            tile = ImageOps.contain(Image.fromarray(pixels), (TILE, TILE), Image.Resampling.BICUBIC)
            sheet.paste(tile, (CAPTION + place * step, y))
    return sheet
