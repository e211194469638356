"""Principal component analysis, as both methods and the report use it."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack


def fit_principal_axes(
    rows: Any, size: int, rng: np.random.Generator, passes: int = 3, spare: int = 20
) -> tuple[Any, Any]:
    """Return at most ``size`` axes ``(d, size)`` of ``rows``, and the RMS score along each.

    The rows are not centred, and may be sparse or a JAX array. Large input takes a randomised SVD
    (Halko, Martinsson and Tropp, 2011), with ``passes`` power iterations on ``spare`` more axes
    than asked for. It works through Gram matrices, as an SVD takes several times as long.
    """
    n, d = rows.shape
    size, width = min(size, n, d), min(size + spare, n, d)
    if d <= 2 * width and not sparse.issparse(rows):
        values, axes, is_zero = _compute_eigenpairs(rows)
    else:
        basis = rows @ rng.standard_normal((d, width), np.float32)
        for _ in range(passes):
            basis = rows @ (rows.T @ _orthonormalise(basis))
        spanning = rows.T @ _orthonormalise(basis)
        values, rotation, is_zero = _compute_eigenpairs(spanning)
        axes = spanning @ (rotation[:, :size] / values[:size] ** 0.5).astype(spanning.dtype)
    return axes[:, :size].astype(np.float32), (values[:size] / n) ** 0.5 * ~is_zero


def _compute_eigenpairs(block: Any) -> tuple[Any, Any, Any]:
    """Return those of the columns' Gram matrix, largest first, and whether all are zero.

    No eigenvalue is below the rounding error of the widest float that the array's library has.
    """
    xp = block.__array_namespace__()
    precise = block.astype(xp.result_type(float))
    values, vectors = xp.linalg.eigh(precise.T @ precise)
    info = xp.finfo(values.dtype)
    min_value = max(1e-60, 1e6 * float(info.tiny))
    floor = xp.maximum(max(1e-14, float(info.eps)) * values[-1], min_value)
    return xp.maximum(values[::-1], floor), vectors[:, ::-1], values[-1] <= min_value


def _orthonormalise(block: Any) -> Any:
    if not isinstance(block, np.ndarray):  # Cholesky QR is quicker, but needs float64
        return block.__array_namespace__().linalg.qr(block)[0]
    precise = block.astype(np.float64)
    gram = precise.T @ precise
    gram.flat[:: len(gram) + 1] += max(1e-14 * gram.trace(), 1e-60)
    inverse = lapack.dtrtri(np.linalg.cholesky(gram).T)[0]
    return (precise @ inverse).astype(block.dtype)
