"""A directory of images as one array."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from dpsc_core.preprocessing.scaling import estimate_range
from dpsc_core.readers.dataset import Dataset, Options, ReadError, Recipe, Skipped
from dpsc_core.readers.joining import shorten_names
from dpsc_core.readers.limits import require_memory
from dpsc_core.readers.pixels import (
    SUFFIXES,
    Header,
    UnreadableImageError,
    read_header,
    read_pixels,
)
from dpsc_core.runtime.formatting import format_count, format_list, format_shape
from dpsc_core.runtime.progress import log_progress
from dpsc_core.runtime.threads import parallel_map

PATH_SAMPLE_SIZE = 100

MAX_SIDE = 64
SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN"}
SORTED_IMAGES = "dpsc-clusters"  # where dpsc puts its sorted copies, which are no new images
USUAL_WHITES = (1, 255, 4095, 65535)
THREADED_PIXELS = 200**2  # smaller images are quicker on one thread
BATCH = 512


def read_images(paths: Sequence[Path], options: Options, recipe: Recipe | None) -> Dataset:
    """Read the images that ``paths`` are, or that are in or below them."""
    skipped: list[str] = []
    names = list_files(paths, skipped)
    found = list(names)
    broken: dict[Path, str] = {}
    headers = _read_headers(found, skipped, broken)
    _require_images(headers, skipped, broken)
    images = [file for file in found if file in headers or file in broken]
    if options.decode:
        shape = recipe.row_shape if recipe else options.image_shape
        rows, deep_range = _stack(headers, shape, recipe and recipe.deep_range, broken)
        headers = {file: header for file, header in headers.items() if file not in broken}
        _require_images(headers, skipped, broken)
    else:
        rows, deep_range = np.empty((len(headers), 0, 0), np.uint8), None

    files = list(headers)
    ids = [names[file] for file in files]
    return Dataset(
        rows,
        ids,
        Recipe(rows.shape[1:], deep_range=deep_range),
        tuple(_generate_notes(list(headers.values()), rows.shape[1:], skipped)),
        None,
        files,
        [Skipped(at, names[f], broken[f]) for at, f in enumerate(images) if f in broken],
    )


def list_files(paths: Sequence[Path], skipped: list[str]) -> dict[Path, str]:
    """Return the id of each file in or below ``paths``; add what is passed over to ``skipped``."""
    tops = shorten_names(paths) if len(paths) > 1 or not paths[0].is_dir() else [""]
    return {
        file: "/".join([top, *file.parts[len(path.parts) :]]).lstrip("/")
        for path, top in zip(paths, tops, strict=True)
        for file in (_walk(path, set(), skipped) if path.is_dir() else [path])
    }


def as_image_list(given: Any) -> list[Path | Image.Image] | None:
    """Return ``given`` as a list, if it holds paths or Pillow's images."""
    listlike = isinstance(given, list | tuple) or getattr(given, "ndim", None) == 1
    if not listlike or not len(given):
        return None
    if not all(isinstance(item, str | os.PathLike | Image.Image) for item in given):
        return None
    return [item if isinstance(item, Image.Image) else Path(item) for item in given]


def stack_images(
    images: Sequence[Path | Image.Image], recipe: Recipe | None = None
) -> tuple[np.ndarray, Recipe]:
    """Return a list of images as a directory of them would be read. Each must be readable."""
    headers, broken = {}, {}
    for index, image in enumerate(images):
        try:
            headers[index] = read_header(image)
        except UnreadableImageError as error:
            broken[index] = str(error)
    broken |= {index: "it is no image" for index, header in headers.items() if header is None}
    require_readable(images, broken)
    shape, deep_range = (recipe.row_shape, recipe.deep_range) if recipe else (None, None)
    rows, deep_range = _stack(headers, shape, deep_range, broken, images.__getitem__)
    require_readable(images, broken)
    return rows, Recipe(rows.shape[1:], deep_range=deep_range)


def require_readable(images: Sequence[Any], broken: dict[int, str]) -> None:
    """Name the first of ``images`` that is ``broken``."""
    for index, reason in sorted(broken.items()):
        name = f" ({images[index]})" if isinstance(images[index], Path) else ""
        raise ReadError(f"Image {index}{name}: {reason}.")


def _stack(
    headers: dict[Any, Any],
    given_shape: tuple[int, ...] | None,
    deep_range: Any,
    broken: dict[Any, str],
    source: Callable[[Any], Any] = lambda file: file,
) -> tuple[np.ndarray, Any]:
    """Return the images that can be decoded as uint8, and the black and white of deeper ones."""
    shape = given_shape or _choose_common_shape(headers)
    if len(shape) < 2 or shape[2:] not in ((), (1,), (3,)):
        raise ReadError(f"image files cannot be read as rows of shape {format_shape(shape)}.")
    require_memory((len(headers), *shape), 1)
    rows, deep = _decode(headers, shape, broken, source)
    if deep:
        black, white = deep_range = deep_range or _estimate_deep_range(deep, len(rows))
        for index, values in deep.items():
            levels = np.clip((values - black) * (255 / (white - black)), 0, 255).round()
            rows[index] = levels if rows.ndim == 4 else levels[..., 0]
    if not given_shape and rows.ndim == 4 and _is_grey(rows):
        rows = rows[..., 0].copy()
    return rows, deep_range


def _read_headers(
    files: list[Path], skipped: list[str], broken: dict[Path, str]
) -> dict[Path, Header]:
    """Return the images' headers; add the kinds of other files to ``skipped``."""
    headers = {}
    for file in files:
        try:
            if header := read_header(file):
                headers[file] = header
            else:
                skipped.append(file.suffix.lower() or file.name)
        except UnreadableImageError as error:
            broken[file] = str(error)
    return headers


def _require_images(
    headers: dict[Path, Header], skipped: list[str], broken: dict[Path, str]
) -> None:
    if not headers:
        causes = [f"{file.name}: {reason}" for file, reason in broken.items()]
        found = (
            format_list(causes, 3) or (skipped and f"only {_tally(skipped)}") or "nothing at all"
        )
        raise ReadError(f"there are no images that can be read ({found}).")


def _walk(directory: Path, above: set[Path], skipped: list[str]) -> Iterator[Path]:
    above = above | {directory.resolve()}
    for entry in sorted(os.scandir(directory), key=_get_natural_sort_key):
        path = directory / entry.name
        if entry.name.startswith(".") or entry.name in SYSTEM_FOLDERS:
            skipped.append("hidden")
        elif not entry.is_dir():
            if entry.is_file() or not path.exists():  # a dangling link is a broken image
                yield path
        elif entry.name == SORTED_IMAGES or path.resolve() in above:
            skipped.append(f"{entry.name}/")
        else:
            yield from _walk(path, above, skipped)


def _get_natural_sort_key(entry: os.DirEntry[str]) -> tuple[str, str]:
    """Put 2.png before 10.png."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), entry.name), entry.name


def _choose_common_shape(headers: dict[Path, Header]) -> tuple[int, ...]:
    """The median proportions and size, shrunk to at most MAX_SIDE."""
    sides = np.array([header[:2] for header in headers.values()], float)
    longest = sides.max(axis=1, keepdims=True)
    aspect = np.median(sides / longest, axis=0)
    size = aspect / aspect.max() * min(np.median(longest), MAX_SIDE)
    height, width = np.maximum(size.round(), 1).astype(int).tolist()
    colour = any(header.colour for header in headers.values())
    return (height, width, 3) if colour else (height, width)


def _decode(
    headers: dict[Path, Header],
    shape: tuple[int, ...],
    broken: dict[Path, str],
    source: Callable[[Any], Any],
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """Return the 8-bit images, and apart the deeper ones, whose scale depends on them all."""

    def read(file: Path) -> np.ndarray | None:
        try:
            return read_pixels(source(file), headers[file], shape[0], shape[1], shape[2:] == (3,))
        except UnreadableImageError as error:
            broken[file] = str(error)
            return None

    files, count = list(headers), 0
    rows, deep = np.zeros((len(files), *shape), np.uint8), {}
    large = np.mean([h.height * h.width for h in headers.values()]) > THREADED_PIXELS
    for start in range(0, len(files), BATCH):
        log_progress("reading images", start, len(files))
        for pixels in (parallel_map if large else map)(read, files[start : start + BATCH]):
            if pixels is None:
                continue
            if pixels.dtype == np.uint8:
                rows[count] = pixels.reshape(shape)
            else:
                deep[count] = pixels
            count += 1
    return rows[:count], deep


def _estimate_deep_range(deep: dict[int, np.ndarray], n_images: int) -> tuple[float, float]:
    """Cameras seldom fill 16 bits, so use the range found, unless 8-bit images must match."""
    low, high = estimate_range(deep.values())
    if len(deep) == n_images and low < high:
        return low, high
    return min(low, 0), next((white for white in USUAL_WHITES if white >= high), high)


def _is_grey(rows: np.ndarray) -> bool:
    return all((image == image[..., :1]).all() for image in rows)


def _generate_notes(
    headers: list[Header], shape: tuple[int, ...], skipped: list[str]
) -> Iterator[str]:
    if shape[0] and (n_resized := sum(header[:2] != shape[:2] for header in headers)):
        yield f"resized {format_count(n_resized, 'image')} to {format_shape(shape[:2])}"
    if n_animated := sum(header.animated for header in headers):
        yield f"used only the first frame of {format_count(n_animated, 'file')}"
    if skipped:
        yield f"passed over {format_count(len(skipped), 'other item')}: {_tally(skipped)}"


def _tally(kinds: list[str]) -> str:
    return format_list([f"{count:,} {kind}" for kind, count in Counter(kinds).most_common()])


def are_image_paths(texts: np.ndarray) -> bool:
    """Whether most ``texts`` name a file, or an image that may be missing."""
    sample = texts[:: len(texts) // PATH_SAMPLE_SIZE + 1]
    is_path = [os.path.splitext(t)[1].lower() in SUFFIXES or os.path.isfile(t) for t in sample]
    return 2 * sum(is_path) > len(sample)
