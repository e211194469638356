"""Columns of their own units and kinds, as rows in which distances mean something."""

from collections.abc import Collection, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from dpsc_core.preprocessing.column_transform import ColumnTransform, fit_column_transform
from dpsc_core.preprocessing.column_weights import (
    compute_column_weights,
    encode_categories,
    index_encoded_columns,
)
from dpsc_core.preprocessing.feature_weights import apply_feature_weights
from dpsc_core.preprocessing.imputation import choose_donors, impute_missing
from dpsc_core.preprocessing.sphere import share_scale, share_weight
from dpsc_core.runtime.blocks import sample_rows, split_rows
from dpsc_core.runtime.formatting import format_count, format_list

FITTED_ROWS, MIN_FITTED_ROWS = 5000, 500
FITTED_VALUES = 2**21
BLOCK_VALUES = 2**16
MAX_SPREAD_RATIO = 12


class Columns(NamedTuple):
    """The map from cells, which are numbers, categories' codes and NaN, to complete rows.

    Attributes
    ----------
    transform : ColumnTransform
    n_levels : tuple of int
        Of each category, and 0 for a column of numbers.
    weights : ndarray of shape (columns,)
        0 for a column of noise.
    moments : ndarray of shape (2, columns)
        The mean and spread of each transformed column, which stand for those without weight.
    donors : ndarray of shape (some rows, width)
        Prepared rows, from which missing values are filled.
    """

    transform: ColumnTransform
    n_levels: tuple[int, ...]
    weights: np.ndarray
    moments: np.ndarray
    donors: np.ndarray
    n_donors: int

    @property
    def width(self) -> int:
        return int(np.maximum(self.n_levels, 1)[self.weights > 0].sum())

    def sources(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the column that each prepared one is from, and whether it marks a level."""
        source, level = index_encoded_columns(np.array(self.n_levels)[self.weights > 0])
        return source, level >= 0

    def apply(self, cells: np.ndarray) -> np.ndarray:
        """Return float32 rows, with a column for each number and each level that has weight."""
        rows, levels = np.empty((len(cells), self.width), np.float32), np.array(self.n_levels)
        for block in split_rows(len(cells), cells.shape[1], BLOCK_VALUES):
            unit = _scale_cells(self.transform.mask_sentinels(cells[block]), self.transform, levels)
            rows[block] = _encode_and_weight(unit, levels, self.weights)
            if np.isnan(rows[block].min()):
                impute_missing(rows[block], self.donors)
        return rows

    def undo(self, rows: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """Return cells. Columns of noise get their mean, or with ``rng`` are drawn."""
        used, levels = np.flatnonzero(self.weights), np.array(self.n_levels)
        shape = len(rows), len(levels)
        mean, spread = self.moments
        unit = rng.normal(mean, spread, shape) if rng else np.tile(mean, (len(rows), 1))
        source, level = index_encoded_columns(levels[used])
        numbers = used[source[level < 0]]
        unit[:, numbers] = rows[:, level < 0] / self.weights[numbers]
        cells = self.transform.undo(unit)
        for j in np.flatnonzero(levels):
            cells[:, j] = rows[:, used[source] == j].argmax(axis=1) if self.weights[j] else 0
        return cells

    def restore_units(self, rows: np.ndarray) -> np.ndarray | None:
        """Return prepared ``rows`` in their original units, if they may all share one.

        That is taken to be so for numbers whose spreads are comparable.
        """
        if any(self.n_levels):
            return None
        cells = self.undo(rows)[:, self.weights > 0]
        spreads = cells.std(axis=0)
        min_spread = spreads.min(where=spreads > 0, initial=np.inf)
        if not 0 < spreads.max() < MAX_SPREAD_RATIO * min_spread:
            return None
        return (cells - cells.mean(axis=0)) / spreads.max()

    def log_jacobian(self, cells: np.ndarray) -> np.ndarray:
        """Return what turns a log density of prepared rows into one of the numbers in ``cells``.

        Columns of noise add a Gaussian each.
        """
        cells, (mean, spread) = self.transform.mask_sentinels(cells), self.moments
        noise = -np.square((self.transform.apply(cells) - mean) / spread) / 2
        noise -= np.log(spread * np.sqrt(2 * np.pi))
        terms = np.where(self.weights > 0, np.log(self.weights.clip(1e-30)), noise)
        return np.nansum(
            (terms + self.transform.log_slopes(cells))[:, np.equal(self.n_levels, 0)], 1
        )

    def notes(
        self, cells: np.ndarray, names: Sequence[str], named: Collection[str] = ()
    ) -> list[str]:
        """Say what becomes of ``cells``. The user has weighted the columns ``named``."""
        missing, codes = np.zeros((2, len(names)), int)
        for block in split_rows(len(cells), cells.shape[1], BLOCK_VALUES):
            if (is_masked := np.isnan(self.transform.mask_sentinels(cells[block]))).any():
                missing += np.isnan(cells[block]).sum(axis=0)
                codes += is_masked.sum(axis=0)
        used, notes = self.weights > 0, []
        for counts, noun, treatment in (
            (missing * used, "missing value", "filled from the most similar rows"),
            ((codes - missing) * used, "code", "such as 9999 treated as missing"),
        ):
            if entries := [f"{names[j]} ({counts[j]:,})" for j in np.flatnonzero(counts).tolist()]:
                amount = format_count(int(counts.sum()), noun)
                notes.append(f"{amount} {treatment}: {format_list(entries)}")
        for marked, treatment in (
            (used & (self.transform.asinh_scale > 0), "on a logarithmic scale"),
            (
                ~used & ~np.isin(names, list(named)),
                "given no weight, as unrelated to all other columns",
            ),
        ):
            if marked.any():
                notes.append(f"{treatment}: {format_list(list(compress(names, marked)))}")
        return notes


def fit_columns(
    cells: np.ndarray,
    n_levels: np.ndarray,
    rng: np.random.Generator,
    groups: Sequence[list[int]] = (),
    factors: np.ndarray | None = None,
    embeddings: Sequence[list[int]] = (),
) -> Columns:
    """Fit to a sample of ``cells``. The columns in each of ``groups`` share scale and weight.

    ``factors`` and ``embeddings`` are as for :func:`apply_feature_weights`.
    """
    groups = [*groups, *embeddings]
    sample = draw_capped_sample(cells, rng)
    transform = share_scale(fit_column_transform(sample, n_levels > 0), groups)
    unit = _scale_cells(transform.mask_sentinels(sample), transform, n_levels)
    weights = share_weight(compute_column_weights(unit, n_levels), groups)
    if factors is not None:
        weights = apply_feature_weights(weights, factors, unit, n_levels, embeddings)
    present = ~np.isnan(unit) | np.isnan(unit).all(axis=0)
    known = np.nan_to_num(unit)
    moments = np.stack([known.mean(axis=0, where=present), known.std(axis=0, where=present)])
    moments[1] = moments[1].clip(1e-6)
    donors = choose_donors(_encode_and_weight(unit, n_levels, weights))
    return Columns(transform, tuple(n_levels.tolist()), weights, moments, donors, len(donors))


def draw_capped_sample(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Keep how often rows repeat, up to a common factor, but let no row swamp the others.

    The order depends on the rows alone, and is unrelated to any one column.
    """
    count = np.clip(FITTED_VALUES // rows.shape[1], MIN_FITTED_ROWS, FITTED_ROWS)
    sample = np.array(rows[sample_rows(len(rows), int(count), rng)], float, order="C")
    keys = np.nan_to_num(sample + 0.0, nan=np.pi).view(np.uint64)
    keys = (keys ^ keys >> 29) @ np.random.default_rng(0).integers(
        2**64, size=keys.shape[1], dtype="u8"
    )
    _, first, counts = np.unique(keys, return_index=True, return_counts=True)
    counts //= np.gcd.reduce(counts)
    return sample[first.repeat(counts.clip(max=10 * np.quantile(counts, 0.9, method="lower")))]


def _scale_cells(cells: np.ndarray, transform: ColumnTransform, n_levels: np.ndarray) -> np.ndarray:
    unit = transform.apply(cells)
    return np.where(n_levels > 0, cells, unit) if n_levels.any() else unit


def _encode_and_weight(unit: np.ndarray, n_levels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if not (used := weights > 0).all():
        unit, n_levels, weights = unit[:, used], n_levels[used], weights[used]
    return encode_categories(unit, n_levels) * weights.repeat(n_levels.clip(1))
