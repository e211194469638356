"""The information gain of a split, with each set of rows taken as a Gaussian."""

from typing import Literal

import numpy as np

type Covariance = Literal["diagonal", "full"]
RIDGE = 0.1  # as a share of the node's mean variance
TINY = 1e-30


def log_det_gain(
    rows: np.ndarray, sides: np.ndarray, covariance: Covariance = "diagonal"
) -> np.ndarray:
    """Return log|Λ(S)| − Σᵢ |Sᵢ|/|S| · log|Λ(Sᵢ)| for every candidate split of every node.

    Each covariance Λ has a ridge added, a tenth of the node's mean variance. The gain is therefore
    free of units, and finite when a side has fewer rows than there are columns.

    Parameters
    ----------
    rows : ndarray of shape (nodes, m, d)
        Best centred on each node, since variances come from sums of squares.
    sides : bool ndarray of shape (nodes, candidates, m)
    covariance : {"diagonal", "full"}

    Returns
    -------
    ndarray of shape (nodes, candidates)

    Examples
    --------
    >>> rows = np.array([[[-2.0], [-1.0], [1.0], [2.0]]])
    >>> log_det_gain(rows, np.array([[[0, 0, 1, 1], [0, 1, 0, 1]]], bool)).round(2).tolist()
    [[1.7, 0.1]]
    """
    n_candidates = sides.shape[1]
    groups = np.concatenate([np.ones_like(sides[:, :1]), sides, ~sides], axis=1).astype(rows.dtype)
    counts = np.einsum("ngm->ng", groups)
    groups /= np.maximum(counts, 1)[..., None]
    log_det = _compute_diagonal_log_det if covariance == "diagonal" else _compute_full_log_det
    weighted = log_det(rows, groups) * counts / rows.shape[1]
    return weighted[:, :1] - weighted[:, 1 : 1 + n_candidates] - weighted[:, 1 + n_candidates :]


def compute_ridge(variances: np.ndarray) -> np.ndarray:
    """Return the ridge, of shape ``(..., 1)``, for variances of shape ``(..., d)``."""
    return RIDGE * variances.mean(axis=-1, keepdims=True) + TINY


def _compute_diagonal_log_det(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    means, variances = groups @ rows, groups @ np.square(rows)
    variances -= np.square(means, out=means)
    np.abs(variances, out=variances)
    variances += compute_ridge(variances[:, :1])
    return np.einsum("ngd->ng", np.log(variances, out=variances))


def _compute_full_log_det(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    m, d = rows.shape[1:]
    deviations = (rows[:, None] - (groups @ rows)[:, :, None]) * np.sqrt(groups)[..., None]
    ridge = compute_ridge(np.square(deviations[:, 0]).sum(axis=1))
    deviations /= np.sqrt(ridge)[..., None, None]
    # |I + AᵀA| = |I + AAᵀ|, so take the smaller. The d log(ridge) left out cancels in the gain.
    product = deviations @ deviations.mT if m < d else deviations.mT @ deviations
    return np.linalg.slogdet(product + np.eye(min(m, d), dtype=rows.dtype))[1]
