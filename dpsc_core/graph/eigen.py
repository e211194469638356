"""The smallest eigenpairs of a graph's normalised Laplacian, from products with the graph.

A block method, because these graphs are often disconnected and Lanczos (``eigsh``) misses
repeated eigenvalues.
"""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import lobpcg
from sklearn.exceptions import ConvergenceWarning

from dpsc_core.runtime.blocks import split_rows
from dpsc_core.runtime.threads import concatenate_blocks, use_single_thread

DIRECT_ROWS = 600  # below this a dense decomposition is quicker
LARGE_ROWS = 32_000  # past this, a product is worth sharing among the cores
MAX_ROUNDS = 30
MAX_DEGREE = 150
# One round may stretch the block this much and leave float32 enough digits to orthogonalise it.
MAX_GAIN = 2e3
TOLERANCE = 0.03  # residual, as a share of the largest eigenvalue asked for
ROUNDING = 1e-5  # a residual that stalls under this is float32's own
MAX_SILENT_RESIDUAL = 1e-3
# A nearly uniform affinity has its eigenvalues just under 1, too close for the filter to part.
NEAR_UNIFORM_EIGENVALUE = 0.8


class Spectrum(NamedTuple):
    """Eigenvalues ``(count,)``, ascending, and eigenvectors ``(n, count)``."""

    values: np.ndarray
    vectors: np.ndarray

    def truncate(self, count: int) -> Spectrum:
        """Keep the ``count`` smallest eigenpairs."""
        return Spectrum(self.values[:count], self.vectors[:, :count])


def _create_multiplier(matrix: Any) -> Callable[[Any], Any]:
    """Return the product with ``matrix``, on all cores if it is large."""
    if not sparse.issparse(matrix) or matrix.shape[0] <= LARGE_ROWS:
        return matrix.__matmul__
    blocks = split_rows(matrix.shape[0], 1, LARGE_ROWS // 16)
    parts = {rows.start: matrix[rows] for rows in blocks}
    return lambda vectors: concatenate_blocks(lambda rows: parts[rows.start] @ vectors, blocks)


def compute_laplacian_spectrum(
    affinity: Any,
    count: int,
    rng: np.random.Generator,
) -> Spectrum:
    """Return the ``count`` smallest eigenpairs of I - D^-1/2 W D^-1/2.

    ``affinity`` is symmetric and non-negative. A row with no edges counts as connected to itself.
    """
    n = affinity.shape[0]
    degrees = np.asarray(affinity.sum(axis=1), dtype=np.float64)
    isolated = degrees == 0
    scale, width = (degrees + isolated) ** -0.5, count + max(6, count // 5)
    if n <= max(DIRECT_ROWS, 4 * width):
        dense = affinity.toarray() if sparse.issparse(affinity) else affinity
        laplacian = np.diag(~isolated) - scale[:, None] * dense * scale
        # The drivers that compute a subset can fail on repeated eigenvalues.
        values, vectors = linalg.eigh(laplacian.astype(np.float32), driver="evd")
    else:
        adjacency = sparse.diags_array(scale) @ affinity @ sparse.diags_array(scale)
        adjacency = adjacency + sparse.diags_array(isolated.astype(float))
        start = rng.standard_normal((n, width), dtype=np.float32)
        values, vectors = _iterate_reordered(adjacency.astype(np.float32), start, count)
        if values[count - 1] > NEAR_UNIFORM_EIGENVALUE:
            values, vectors = _refine_with_lobpcg(adjacency, vectors, count)
    return Spectrum(np.maximum(values[:count], 0), vectors[:, :count].astype(np.float32))


def _run_filtered_iteration(adjacency: Any, block: np.ndarray, count: int) -> Spectrum:
    """Chebyshev-filtered subspace iteration for the low end of I - ``adjacency``.

    The first ``count`` pairs of the ``(n, width)`` block converge; the spare columns speed that up.
    """
    multiply = _create_multiplier(adjacency)
    cutoff, residual = 0.5, np.inf
    for _ in range(MAX_ROUNDS):
        block = _damp_above(adjacency, block, cutoff)
        block = block @ _compute_orthonormaliser(block)
        product = block - multiply(block)
        values, rotation = np.linalg.eigh(block.T @ product)
        block, product = block @ rotation, product @ rotation
        before = residual
        residual = np.linalg.norm((product - block * values)[:, :count], axis=0).max()
        if residual <= TOLERANCE * values[count - 1] + 1e-6 or before / 2 < residual < ROUNDING:
            break
        cutoff = float(np.clip(values[-1], 1e-6, 1.9))
    # With more components than `count`, all eigenvalues are near 0 and so is the tolerance.
    if residual > TOLERANCE * values[count - 1] + MAX_SILENT_RESIDUAL:
        warnings.warn(
            f"The eigensolver did not converge in {MAX_ROUNDS} rounds (residual {residual:.2g}); "
            "a spectral cut may be rough.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return Spectrum(values, block)


def _iterate_reordered(adjacency: Any, start: np.ndarray, count: int) -> Spectrum:
    if not sparse.issparse(adjacency):
        return _run_filtered_iteration(adjacency, start, count)
    # With connected rows near each other in memory, a product finds them in the cache.
    order = reverse_cuthill_mckee(adjacency, symmetric_mode=True)
    values, vectors = _run_filtered_iteration(adjacency[order][:, order], start, count)
    return Spectrum(values, vectors[np.argsort(order)])


def _refine_with_lobpcg(adjacency: Any, block: np.ndarray, count: int) -> Spectrum:
    """Finish with LOBPCG, whose progress depends on the eigenvalues' gaps and not on their size."""
    size = np.linalg.norm(adjacency @ block[:, count - 1])
    with use_single_thread():  # which restores the filters; catch_warnings would race other jobs
        # LOBPCG warns when spare columns lag. The filter outlasts this call, so it spares ours.
        warnings.filterwarnings("ignore", "(?!The eigensolver)", UserWarning, __name__)
        values, block = lobpcg(
            adjacency, block.astype(np.float64), tol=TOLERANCE * size, maxiter=MAX_ROUNDS
        )
    order = np.argsort(-values)
    return Spectrum(1 - values[order], block[:, order])


def _damp_above(adjacency: Any, block: np.ndarray, cutoff: float) -> np.ndarray:
    """Apply the polynomial that is small on Laplacian eigenvalues in [cutoff, 2]."""
    centre, radius = -cutoff / 2, 1 - cutoff / 2
    degree = int(np.clip(np.arccosh(MAX_GAIN) / np.arccosh((1 - centre) / radius), 1, MAX_DEGREE))
    identity = sparse.eye_array(len(block), dtype=np.float32, format="csr")
    multiply = _create_multiplier((adjacency - centre * identity) * (2 / radius))
    previous, current = block, multiply(block) / 2
    for _ in range(degree - 1):
        following = multiply(current)
        following -= previous
        previous, current = current, following
    return current


def _compute_orthonormaliser(block: np.ndarray) -> np.ndarray:
    precise = block.astype(np.float64)
    factor = linalg.cholesky(precise.T @ precise)
    return linalg.solve_triangular(factor, np.eye(len(factor))).astype(np.float32)
