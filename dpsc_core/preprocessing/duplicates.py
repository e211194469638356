"""Copies and near-copies, which would otherwise fill every list of neighbours."""

import hashlib
import math
from typing import NamedTuple

import numpy as np

from dpsc_core.graph.labels import compact_labels
from dpsc_core.preprocessing.copy_search import merge_copies
from dpsc_core.preprocessing.near_duplicates import (
    MIN_CLUSTER_SIZE,
    group_near_duplicates,
    has_cluster_structure,
    has_mostly_duplicates,
)
from dpsc_core.preprocessing.similarity import ComparisonSpace
from dpsc_core.runtime.blocks import split_array, to_host
from dpsc_core.runtime.threads import concatenate_blocks

LATTICE_CELLS = 100  # for each distinct row; with more, equal rows are copies and not counts
MIN_DISTINCT_ROWS = 50  # with fewer left, the tight groups are the clusters


class DistinctRows(NamedTuple):
    """The ``rows`` that a method fits, their numbers ``kept``, and each given row's ``original``.

    An original is an index in ``kept``. Copies on a lattice are kept too, moved within their cell,
    and so are the repeats of a row that has a large value in the given rows' ``weights``.
    """

    rows: np.ndarray
    kept: np.ndarray
    original: np.ndarray
    weights: np.ndarray | None = None

    def find_duplicates(self) -> np.ndarray:
        """Return the row that each given row is a duplicate of, or -1."""
        first = self.kept[self.original]
        return np.where(first == np.arange(len(first)), -1, first)

    def compute_multiplicities(self) -> np.ndarray:
        """Return how many of the given rows each kept row represents."""
        groups = self.original[self.kept]
        return np.bincount(self.original, self.weights)[groups] / np.bincount(groups)[groups]

    def separate_known(self, rows: np.ndarray, known: np.ndarray) -> DistinctRows:
        """Keep duplicates too, if their ``known`` label is not that of their group."""
        given = np.flatnonzero(known >= 0)[::-1]
        usual = np.full(len(self.kept), -1)
        usual[self.original[given]] = known[given]
        odd = given[known[given] != usual[self.original[given]]]
        if not len(odd):
            return self
        first = self.kept[self.original]
        first[odd] = odd
        kept = np.union1d(self.kept, first)
        return DistinctRows(rows[kept], kept, np.searchsorted(kept, first))


def find_first_copies(rows: np.ndarray) -> np.ndarray:
    """Return, for each row, the number of the first row that equals it."""
    # A quick checksum tells most rows apart; only those that share one need a real digest.
    rng = np.random.default_rng(0)
    factors = rng.integers(2**31, size=-(-rows[0].nbytes // 4), dtype=np.uint32) * 2 + 1
    xp, padding = rows.__array_namespace__(), -rows[0].nbytes % 4 // rows.dtype.itemsize

    def extract_words(index: np.ndarray | slice) -> np.ndarray:
        values = rows[index].reshape(-1, math.prod(rows.shape[1:]))
        values = xp.where(values == 0, 0, values) if rows.dtype.kind == "f" else values  # for -0.0
        values = xp.pad(values, [(0, 0), (0, padding)]) if padding else values
        return values.ravel().view(np.uint32).reshape(len(values), -1)

    def compute_checksums(block: slice) -> np.ndarray:
        words = extract_words(block)
        return ((words ^ (words >> 15)) * factors).sum(axis=1, dtype=np.uint32)

    sums = concatenate_blocks(compute_checksums, split_array(rows))
    _, groups, counts = np.unique(sums, return_inverse=True, return_counts=True)
    first = np.arange(len(rows))
    seen: dict[bytes, int] = {}
    suspects = np.flatnonzero(counts[groups] > 1)
    for block in split_array(rows, len(suspects)):
        indices = suspects[block]
        for index, words in zip(indices.tolist(), to_host(extract_words(indices)), strict=True):
            first[index] = seen.setdefault(hashlib.blake2b(words).digest()[:16], index)
    return first


def remove_duplicates(
    rows: np.ndarray,
    first: np.ndarray,
    n_clusters: int | str,
    space: ComparisonSpace | None = None,
    threshold: float | None = None,
) -> DistinctRows:
    """Return ``rows`` without duplicates; ``first`` is from :func:`find_first_copies`.

    Rows are compared in ``space``, by default as they are. A similarity ``threshold`` replaces the
    rule that adapts to the data.
    """
    rng = np.random.default_rng(0)  # which rows are duplicates should not depend on a fit's seed
    space = space or ComparisonSpace(rows)
    kept = np.flatnonzero(first == np.arange(len(rows)))
    if (
        rows.ndim == 2
        and threshold in (None, 1)
        and len(kept) < len(rows)
        and (steps := _find_lattice_steps(rows[kept])) is not None
    ):
        return _dequantise_rows(rows, first, steps, space.cells, rng)
    min_count = max(
        MIN_DISTINCT_ROWS, MIN_CLUSTER_SIZE * n_clusters if isinstance(n_clusters, int) else 0
    )
    if threshold is not None and threshold < 1:
        first = merge_copies(space, first, threshold)
        kept = np.unique(first)
        if isinstance(n_clusters, int) and n_clusters > len(kept):
            raise ValueError(
                f"duplicate_threshold={threshold} leaves {len(kept):,} distinct rows, too few for "
                f"{n_clusters} clusters."
            )
    elif threshold is None and len(kept) > min_count:
        sketch, embedding_radius = space.compute_sketch(kept, rng)
        if space.compute_linear_points and not has_mostly_duplicates(sketch):
            linear = ComparisonSpace(space.compute_linear_points())
            other = linear.compute_sketch(kept, np.random.default_rng(0))[0]
            sketch = other if has_mostly_duplicates(other) else sketch
        groups = group_near_duplicates(sketch, rng, embedding_radius, rows.ndim > 2)
        _, originals, groups = np.unique(groups, True, True)
        # Tight groups that form no larger ones are themselves the clusters.
        ambiguous = n_clusters == "auto" and 2 * len(originals) < len(kept)
        if len(originals) >= min_count and (
            not ambiguous or has_cluster_structure(sketch[originals], rng)
        ):
            originals = kept[originals]
            first, kept = originals[groups][np.searchsorted(kept, first)], np.sort(originals)
    return DistinctRows(
        rows if len(kept) == len(rows) else rows[kept], kept, np.searchsorted(kept, first)
    )


def _find_lattice_steps(distinct: np.ndarray) -> np.ndarray | None:
    """Return each column's step, if rows can take so few values that they repeat by chance."""
    steps, cells = np.zeros(distinct.shape[1]), 1.0
    for j in range(len(steps)):
        if len(levels := np.unique(distinct[:, j]).astype(float)) > 1:
            steps[j] = np.diff(levels).min()
            cells *= np.ptp(levels) / steps[j] + 1
        if cells > LATTICE_CELLS * len(distinct):
            return None
    return steps if steps.any() else None


def _dequantise_rows(
    rows: np.ndarray,
    first: np.ndarray,
    steps: np.ndarray,
    cells: np.ndarray | None,
    rng: np.random.Generator,
) -> DistinctRows:
    """Spread copies evenly over their cell, so that whole-number data keep their density."""
    value = compact_labels(first)
    counts = np.bincount(value)
    weights = counts // np.gcd.reduce(counts)
    weights = np.minimum(weights, 10 * np.quantile(weights, 0.9, method="lower"))
    order = np.argsort(value, kind="stable")
    rank = np.arange(len(rows)) - (np.cumsum(counts) - counts)[value[order]]
    kept = np.sort(order[rank < weights[value[order]]])
    moves = rng.uniform(-0.5, 0.5, (len(kept), len(steps))) * steps * (first[kept] != kept)[:, None]
    if cells is not None:  # rows that differ in a column without weight are not duplicates
        first = first.copy()
        first[kept] = kept[find_first_copies(cells[kept])]
    return DistinctRows(rows[kept] + moves, kept, np.searchsorted(kept, first))
