"""The space in which rows are compared to find duplicates, and their similarity in it."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import scipy  # whose submodules load when first used

from dpsc_core.graph.vectors import normalise_rows
from dpsc_core.preprocessing.components import Components
from dpsc_core.preprocessing.preparation import Preparation
from dpsc_core.runtime.blocks import sample_rows, split_array
from dpsc_core.runtime.threads import concatenate_blocks

MIN_SKETCH_SIZE, MAX_SKETCH_SIZE = 64, 256
SKETCH_VALUES = 2**21  # a sketch of few rows can afford more directions, and so less error
SAMPLE_SIZE = 1000
MAX_NARROW_COLUMNS = 16
MIN_DUPLICATE_COSINE = 0.95
FINGERPRINT_SIDE, FINGERPRINT_SIZE, MIN_FINGERPRINT_COSINE = 48, 128, 0.97


class ComparisonSpace(NamedTuple):
    """Rows as they are compared.

    Attributes
    ----------
    points : ndarray of shape (n, ...)
    is_embedding : bool
        Whether the cosine between ``points`` is their similarity.
    cells : ndarray of shape (n, columns) or None
        The input table, if ``points`` may omit some of its columns.
    compute_linear_points : callable or None
        For a wide table with logarithmic columns, it returns ``points`` without the logarithms,
        which magnify noise near zero.
    min_similarity : float
        If positive, copies have at least this similarity, and no threshold adapts to the data.
    """

    points: np.ndarray
    is_embedding: bool = False
    cells: np.ndarray | None = None
    compute_linear_points: Callable[[], np.ndarray] | None = None
    min_similarity: float = 0

    def resolve_threshold(self, threshold: float | None) -> Any:
        """Return the similarity from which rows are copies, or None if it adapts to the data."""
        return max(threshold or 0, self.min_similarity) or None

    @property
    def embedding_radius(self) -> float:
        """The distance of unit rows at ``MIN_DUPLICATE_COSINE`` for wide embeddings, or else 0."""
        is_wide = self.is_embedding and self.points[0].size >= MIN_SKETCH_SIZE
        return is_wide * (2 * (1 - MIN_DUPLICATE_COSINE)) ** 0.5

    def compute_moments(self) -> tuple[np.ndarray, float]:
        """Return a centre, and the unit in which a similarity is 1 - distance² / 2."""
        if self.is_embedding:
            return np.zeros(self.points[0].size, np.float32), 1.0
        sample = self._flatten(sample_rows(len(self.points), SAMPLE_SIZE, np.random.default_rng(0)))
        mean = sample.mean(axis=0).astype(np.result_type(self.points.dtype, np.float32))
        return mean, float(np.sqrt(sample.var(axis=0).sum())) or 1.0

    def compute_sketch(
        self, indices: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        """Return ``points[indices]`` in a limited number of random directions, and the radius."""
        width = self.points[0].size
        sample = self._flatten(indices[sample_rows(len(indices), SAMPLE_SIZE, rng)])
        mean, scale, radius = sample.mean(axis=0), sample.std(), self.embedding_radius
        if radius:
            scale = np.median(np.linalg.norm(sample, axis=1))
        elif self.points.ndim == 2:
            scale = sample.std(axis=0)
            if width > MAX_NARROW_COLUMNS:  # columns of pure noise must not mask duplicates
                scale = np.maximum(scale, np.median(scale))
        factors = 1 / np.where(scale > 0, scale, np.inf)
        directions = _draw_directions(len(indices), width, rng)

        def sketch_block(block: slice) -> np.ndarray:
            centered = self.points[indices[block]].reshape(-1, width) - mean
            centered *= factors
            scaled = centered.astype(np.float32)
            return scaled @ directions if width > directions.shape[1] else scaled

        return concatenate_blocks(sketch_block, split_array(self.points, len(indices))), radius

    def compute_similarities(self, duplicate_of: np.ndarray) -> np.ndarray:
        """Return each row's similarity to row ``duplicate_of``, or 0 where that is -1.

        For embeddings it is the cosine. Otherwise it is 1 minus the ratio of their squared
        distance to that of two random rows.
        """
        similarities = np.zeros(len(duplicate_of), np.float32)
        duplicates = np.flatnonzero(duplicate_of >= 0)
        if not len(duplicates):
            return similarities
        variance = self.compute_moments()[1] ** 2
        for block in split_array(self.points, len(duplicates)):
            indices = duplicates[block]
            pair = [self._flatten(indices), self._flatten(duplicate_of[indices])]
            difference = np.subtract(*map(normalise_rows, pair) if self.is_embedding else pair)
            similarities[indices] = 1 - np.vecdot(difference, difference) / (2 * variance)
        return similarities.clip(0)

    def _flatten(self, indices: np.ndarray) -> np.ndarray:
        return np.array(self.points[indices], float).reshape(len(indices), -1)


def build_comparison_spaces(
    data: Any, preparation: Preparation | None, size: int | None = None
) -> list[ComparisonSpace]:
    """Return the space of the rows in ``data``, a ``PreparedInput``, and that of any fingerprints.

    Sparse rows are projected to ``size`` directions, by default as many as their number affords.
    """
    spaces = [_build_row_space(data.rows, data.cells, preparation, size)]
    if data.fingerprints is None:
        return spaces
    return [
        *spaces,
        ComparisonSpace(data.fingerprints, True, min_similarity=MIN_FINGERPRINT_COSINE),
    ]


def compute_fingerprints(thumbnails: np.ndarray) -> np.ndarray:
    """Return unit vectors whose cosine is the correlation of RGB ``thumbnails``' fine detail.

    Text lines and panels are shared by unlike images, so row and column means are removed. A
    little of the image stays, so that those without detail differ by their colour.
    """
    pixels = np.float32(thumbnails) - 127.5
    detail = pixels - scipy.ndimage.gaussian_filter(pixels, 2, axes=(1, 2))
    for axis in 1, 2:
        detail -= detail.mean(axis, keepdims=True)
    detail += 0.003 * pixels
    projected = detail.reshape(len(detail), -1) @ _draw_fingerprint_directions()
    return normalise_rows(projected + 1.5)  # without an offset, all greys would be parallel


@cache
def _draw_fingerprint_directions() -> np.ndarray:
    return draw_signs(3 * FINGERPRINT_SIDE**2, FINGERPRINT_SIZE)


def _build_row_space(
    rows: np.ndarray, cells: Any, preparation: Preparation | None, size: int | None
) -> ComparisonSpace:
    if preparation is None:  # images, or a pretrained encoder's features
        return ComparisonSpace(rows, rows.ndim == 2)
    mapping = preparation.mapping
    if isinstance(mapping, Components):
        # Principal components discard what distinguishes the rows of a small class.
        directions = draw_signs(len(mapping.centre), size or _choose_size(len(rows)))
        return ComparisonSpace(mapping.project(preparation.expand(cells), directions), True)
    has_dropped_columns = mapping and not mapping.weights.all()
    space = ComparisonSpace(rows, mapping is None, cells if has_dropped_columns else None)
    if mapping is None or not (is_logarithmic := mapping.transform.asinh_scale > 0).any():
        return space
    # With few other columns, rows that agree in those alone would pass for duplicates.
    is_linear = (mapping.weights > 0) & ~is_logarithmic & np.equal(mapping.n_levels, 0)
    if is_linear.sum() <= MAX_NARROW_COLUMNS:
        return space
    linear = mapping._replace(
        transform=mapping.transform._replace(asinh_scale=0 * mapping.transform.asinh_scale)
    )
    apply = partial(preparation._replace(mapping=linear).apply, cells)
    return space._replace(compute_linear_points=apply)


def draw_signs(width: int, size: int) -> np.ndarray:
    """Return a random projection that stored models rely on: RandomState's stream is frozen."""
    content = np.frombuffer(np.random.RandomState(0).bytes(width * size // 8 + 1), np.uint8)
    bits = np.unpackbits(content)[: width * size].reshape(width, size)
    return np.array([-1, 1], np.float32)[bits] / size**0.5


def _choose_size(n_rows: int) -> int:
    return int(np.clip(SKETCH_VALUES // n_rows, MIN_SKETCH_SIZE, MAX_SKETCH_SIZE))


def _draw_directions(n_rows: int, width: int, rng: np.random.Generator) -> np.ndarray:
    """Return a random projection that preserves distances in expectation."""
    size = _choose_size(n_rows)
    return rng.standard_normal((width, size), np.float32) / size**0.5
