"""Counts and other sparse rows as a few principal components, without ever being made dense."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, svds

from dpsc_core.graph.edges import rescale_matrix
from dpsc_core.graph.vectors import normalise_rows
from dpsc_core.preprocessing.feature_weights import scale_weights
from dpsc_core.preprocessing.kinds import has_constant_total
from dpsc_core.runtime.blocks import sample_rows, split_rows

FITTED_ROWS = 20_000
MAX_COLUMNS = 30_000
MAX_AXES = 50


class Components(NamedTuple):
    """The map from sparse rows to their direction in a few dimensions.

    Attributes
    ----------
    total : float
        What each row of counts is scaled to before its logarithm; 0 if the rows are no counts.
    weights : ndarray of shape (columns,)
        0 for a column that is left out.
    centre, axes : ndarray of shape (kept,) and (kept, d)
    lengths : tuple of float
        The usual length of a weighted row, and of its components.
    """

    total: float
    weights: np.ndarray
    centre: np.ndarray
    axes: np.ndarray
    lengths: tuple[float, float]

    @property
    def width(self) -> int:
        return self.axes.shape[1]

    def apply(self, matrix: Any) -> np.ndarray:
        """Return float32 rows of length 1."""
        return normalise_rows(self.project(matrix, self.axes) - self.centre @ self.axes)

    def project(self, matrix: Any, axes: np.ndarray) -> np.ndarray:
        """Return the weighted unit rows of ``matrix`` times ``axes`` ``(kept, d)``."""
        blocks = split_rows(matrix.shape[0], 2**9 if sparse.issparse(matrix) else matrix.shape[1])
        weighted = (
            _weight_columns(_normalise_counts(matrix[b], self.total), self.weights) for b in blocks
        )
        return np.concatenate([_normalise_sparse_rows(rows) @ axes for rows in weighted])

    def undo(self, rows: np.ndarray) -> np.ndarray:
        """Return dense rows of the usual size with these components."""
        kept, cells = self.weights > 0, np.zeros((len(rows), len(self.weights)), np.float32)
        unit = self.lengths[1] * rows @ self.axes.T + self.centre
        cells[:, kept] = self.lengths[0] * unit / self.weights[kept]
        return np.expm1(cells.clip(0)) if self.total else cells


def fit_components(
    matrix: Any, kind: str, rng: np.random.Generator, factors: np.ndarray | None = None
) -> Components:
    """Weigh the columns of ``matrix`` by its ``kind`` and ``factors``, and find their axes."""
    sample = _normalise_counts(matrix[sample_rows(matrix.shape[0], FITTED_ROWS, rng)], 0)
    total = _estimate_total(sample) if kind == "counts" and sample.nnz else 0.0
    sample = _normalise_counts(sample, total)
    n, width = sample.shape
    present = np.bincount(sample.indices, minlength=width)
    weights = np.ones(width, np.float32)
    if kind == "counts":
        weights = np.log((1 + n) / (1 + present), dtype=np.float32) + 1
    elif kind == "columns":
        weights /= abs(sample).max(axis=0).toarray().clip(1e-30)
    weights[np.argsort(-present, kind="stable")[min(MAX_COLUMNS, (present > 0).sum() or 1) :]] = 0
    weights = weights if factors is None else scale_weights(weights, factors)
    sample = _weight_columns(sample, weights)
    length = float(np.median(sparse.linalg.norm(sample, axis=1)))
    sample = _normalise_sparse_rows(sample)
    centre = sample.mean(axis=0).astype(np.float32)
    axes = _fit_axes(sample, centre, rng)
    reach = float(np.median(np.linalg.norm(sample @ axes - centre @ axes, axis=1)))
    return Components(total, weights, centre, axes, (length, reach))


def _estimate_total(counts: sparse.csr_array) -> float:
    """Return the median row total, as it was before any scaling to a constant total."""
    totals = counts.sum(axis=1, dtype=float)
    if has_constant_total(totals):
        smallest = counts.min(axis=1, explicit=True).toarray()
        totals = totals / np.where(smallest > 0, smallest, 1)  # a row's smallest count was 1
    return float(np.median(totals[totals > 0])) if (totals > 0).any() else 1.0


def _normalise_counts(matrix: Any, total: float) -> sparse.csr_array:
    rows = sparse.csr_array(matrix.astype(np.float32))
    rows.sum_duplicates()
    rows.data[np.isnan(rows.data)] = 0  # a missing value adds nothing to the row's direction
    rows.eliminate_zeros()
    if total:
        if rows.nnz and rows.data.min() < 0:
            raise ValueError("Counts cannot be negative; pass another kind, such as 'columns'.")
        rows.data = np.log1p(total * _normalise_sparse_rows(rows, 1).data)
    return rows


def _normalise_sparse_rows(rows: sparse.csr_array, order: int = 2) -> sparse.csr_array:
    lengths = sparse.linalg.norm(rows.astype(np.float64), order, axis=1)
    return rescale_matrix(rows, 1 / np.where(lengths > 0, lengths, 1)).astype(np.float32)


def _weight_columns(rows: sparse.csr_array, weights: np.ndarray) -> sparse.csr_array:
    kept = np.flatnonzero(weights)
    rows = rows[:, kept]
    rows.data *= weights[kept][rows.indices]
    return rows


def _fit_axes(rows: sparse.csr_array, centre: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if min(rows.shape) <= 2 * MAX_AXES:
        axes = np.linalg.svd(rows.toarray() - centre, full_matrices=False)[2][:MAX_AXES]
    else:
        centred = LinearOperator(
            rows.shape,
            lambda v: rows @ v - centre @ v,
            lambda u: rows.T @ u - np.multiply.outer(centre, u.sum(axis=0)),
            dtype=np.float32,
        )
        axes = svds(centred, MAX_AXES, tol=1e-2, rng=rng)[2][::-1]
    return np.ascontiguousarray(axes.T, np.float32)
