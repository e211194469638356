"""A picture of every image, as large as the page's size allows.

Photos are a JPEG each. Small pictures share sheets, as a JPEG's header would outweigh them.
"""

import base64
import hashlib
import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from dpsc_app.report.pictures import convert_for_display, estimate_display_range, read_picture
from dpsc_core.runtime.threads import parallel_map

BUDGET = 21_000_000  # bytes, which base64 makes a third more
SIDES = (384, 256, 192, 160, 128, 96, 64, 48, 32, 28, 24, 20, 16, 12, 8)
PHOTO_SIDE = 96  # from this side, each picture is a file of its own
ACROSS = 8  # pictures on each side of a sheet; a search may decode a sheet for each that it finds
QUALITY = 72
TRIAL_PHOTOS = 16
TIGHTEST = 40  # pixels to a byte, past which a size is not worth a trial
JPEG_END = b"\xff\xd9"
EXACT_VALUES = 4_000_000  # up to this many, sheets are PNG


class Thumbnails(NamedTuple):
    """``sheets`` in base64, each of ``across`` by ``across`` pictures, and each row's ``slot``."""

    sheets: list[str]
    across: int
    slots: np.ndarray


def draw_thumbnails(
    images: np.ndarray | Sequence[Any], rows: np.ndarray, cache: Path | None = None
) -> Thumbnails:
    """Draw these ``rows`` of an array or of a list of files. Rows shown together should be near."""
    is_array = isinstance(images, np.ndarray)
    levels = estimate_display_range(images) if isinstance(images, np.ndarray) else (0.0, 255.0)
    own_side = max(images[0].shape[:2]) if is_array else SIDES[0]

    def picture(row: int, side: int, square: bool) -> Image.Image:
        if not is_array:
            return read_picture(images[row], side, square)
        whole = Image.fromarray(convert_for_display(np.asarray(images[row : row + 1]), levels)[0])
        whole.thumbnail((side, side))
        return whole

    def photo(chosen: np.ndarray, side: int) -> bytes:
        source = images[chosen[0]]
        return _draw_cached(
            cache, source, side, lambda: _encode_picture(picture(chosen[0], side, False), "jpeg")
        )

    def sheet(chosen: np.ndarray, side: int) -> bytes:
        if isinstance(images, np.ndarray) and side == own_side:
            tiles = convert_for_display(images[chosen], levels)
        else:
            tiles = np.array([np.asarray(picture(row, side, True)) for row in chosen])
        return _encode_picture(
            _join_tiles(tiles), "png" if tiles[0].size * len(rows) < EXACT_VALUES else "jpeg"
        )

    def drawn(chosen: np.ndarray, side: int) -> list[bytes]:
        count = _count_tiles_across(side) ** 2
        groups = np.split(chosen, range(count, len(chosen), count))
        return parallel_map(photo if count == 1 else sheet, groups, [side] * len(groups))

    def may_fit(side: int) -> bool:
        if side * side * len(rows) > TIGHTEST * BUDGET:
            return False
        trial = np.sort(rows)[:: -(-len(rows) // max(TRIAL_PHOTOS, _count_tiles_across(side) ** 2))]
        return sum(map(len, drawn(trial, side))) * len(rows) <= BUDGET * len(trial)

    *larger, least = sorted({min(side, own_side) for side in SIDES}, reverse=True)
    for side in chain(filter(may_fit, larger), [least]):
        sheets = drawn(rows, side)
        if sum(map(len, sheets)) <= 1.1 * BUDGET:
            break
    texts = [base64.b64encode(content).decode() for content in sheets]
    return Thumbnails(texts, _count_tiles_across(side), np.argsort(rows))


def _count_tiles_across(side: int) -> int:
    return 1 if side >= PHOTO_SIDE else ACROSS


def _join_tiles(tiles: np.ndarray) -> Image.Image:
    _, height, width, *channels = tiles.shape
    grid = np.zeros((ACROSS**2, *tiles.shape[1:]), np.uint8)
    grid[: len(tiles)] = tiles
    grid = grid.reshape(ACROSS, ACROSS, *tiles.shape[1:]).swapaxes(1, 2)
    return Image.fromarray(grid.reshape(ACROSS * height, ACROSS * width, *channels))


def _encode_picture(picture: Image.Image, kind: str) -> bytes:
    content = io.BytesIO()
    picture.save(content, kind, quality=QUALITY, compress_level=2)
    return content.getvalue()


def _draw_cached(cache: Path | None, source: Any, side: int, draw: Callable[[], bytes]) -> bytes:
    """Decoding a camera's photos would be most of a second run's time."""
    if cache is None or not isinstance(source, Path):
        return draw()
    try:
        facts = source.stat()
    except OSError:
        return draw()
    key = facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
    path = cache / hashlib.sha256(repr((source.name, key, side)).encode()).hexdigest()
    with suppress(OSError):
        if (content := path.read_bytes()).endswith(JPEG_END):  # or a run was cut short
            return content
    content = draw()
    with suppress(OSError):
        path.write_bytes(content)
    return content
