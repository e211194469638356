"""Dual assignment: the forest fixes the rows it is sure of, and a Gaussian mixture the rest."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, softmax

from dpsc_core.graph.kmeans import compute_centroids
from dpsc_core.graph.labels import list_members, sum_weights_by_cluster, tally_votes
from dpsc_core.runtime.blocks import split_rows
from forest_np.mixture import Mixture, add_ridge

MAX_STEPS = 30
TOLERANCE = 1e-4  # nats a row
MIN_RECALL, RECALL_ROWS = 0.8, 200  # for each group


class Step(NamedTuple):
    """The mixture after a step of EM, each row's posterior under it, and the objective."""

    mixture: Mixture
    posterior: np.ndarray
    objective: float


def allowed_groups(edges: sparse.csr_array, groups: np.ndarray, threshold: float) -> np.ndarray:
    """Return the groups ``(m, k)`` that each row may join. A row with only one is clamped.

    ``edges`` ``(m, n)`` holds affinities to the rows that ``groups`` labels. A row whose edges of
    at least ``threshold`` all lead to one group is clamped to it. Any other row may join each
    group that it has an edge to, or, if it has no edge, any group.
    """
    strong = edges.copy()
    strong.data[strong.data < threshold] = 0
    tied = sum_weights_by_cluster(strong, groups).toarray() > 0
    connected = sum_weights_by_cluster(edges, groups).toarray() > 0
    connected[~connected.any(axis=1)] = True
    return np.where(tied.sum(axis=1, keepdims=True) == 1, tied, connected)


def find_gaussian_groups(mixture: Mixture, points: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Mark the ``groups`` whose rows their own component of ``mixture`` mostly recovers."""
    samples = (rows[:: -(-len(rows) // RECALL_ROWS)] for rows in list_members(groups))
    found = (mixture.log_joint(points[rows]).argmax(axis=1) for rows in samples)
    return np.array([np.mean(labels == group) >= MIN_RECALL for group, labels in enumerate(found)])


def restrict_to_gaussian(
    allowed: np.ndarray, own: np.ndarray, is_gaussian: np.ndarray
) -> np.ndarray:
    """Let a row leave its ``own`` group only if that and the other one are both Gaussian."""
    is_own = np.eye(len(is_gaussian), dtype=bool)[own]
    allowed = allowed & (is_own | is_gaussian[own, None] & is_gaussian)
    return np.where(allowed.any(axis=1, keepdims=True), allowed, is_own)


def fit_groups(points: np.ndarray, groups: np.ndarray) -> Mixture:
    """Return one Gaussian for each of the ``groups``."""
    return next(iterate_em(points, groups, np.eye(groups.max() + 1, dtype=bool)[groups])).mixture


def clamp_anchors(allowed: np.ndarray, edges: sparse.csr_array, groups: np.ndarray) -> np.ndarray:
    """Also clamp each group's best connected row, so that EM can empty no group."""
    inside = sum_weights_by_cluster(edges, groups).toarray()[np.arange(len(groups)), groups]
    anchors = [rows[inside[rows].argmax()] for rows in list_members(groups)]
    allowed = allowed.copy()
    allowed[anchors] = np.eye(len(anchors), dtype=bool)
    return allowed


def compute_confidence(
    probabilities: np.ndarray, edges: sparse.csr_array, groups: np.ndarray
) -> np.ndarray:
    """Return the mean of the margins that the mixture and the edges give the likeliest group."""
    second, first = np.sort(np.pad(probabilities, ((0, 0), (1, 0))), axis=1)[:, -2:].T
    return (first - second + tally_votes(edges, groups, probabilities.argmax(axis=1))[1]) / 2


def compute_posterior(mixture: Mixture, points: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Return the probability of each group ``(m, k)``, given that it is an ``allowed`` one."""
    return softmax(np.where(allowed, mixture.log_joint(points), -np.inf), axis=1)


def clamped_em(points: np.ndarray, groups: np.ndarray, allowed: np.ndarray) -> Step:
    """Run :func:`iterate_em` until the objective levels off."""
    reached = -np.inf
    for step in islice(iterate_em(points, groups, allowed), MAX_STEPS):
        if step.objective - reached < TOLERANCE * len(points):
            break
        reached = step.objective
    return step


def iterate_em(points: np.ndarray, groups: np.ndarray, allowed: np.ndarray) -> Iterator[Step]:
    """Fit a Gaussian to each group by EM, keeping every row within its ``allowed`` groups.

    Each step raises Σᵢ log Σₖ πₖ N(xᵢ; μₖ, Σₖ) − ν/2 Σₖ (log|Σₖ| + tr Σₖ⁻¹P), where the inner sum
    is over the allowed groups, P is the pooled covariance of the starting ``groups``, and ν is
    the number of columns. The penalty keeps a small group's covariance near P.

    Parameters
    ----------
    points : ndarray of shape (n, d)
    groups : int ndarray of shape (n,)
    allowed : bool ndarray of shape (n, k)
        Every group has at least one row that is allowed no other.
    """
    d, k = points.shape[1], allowed.shape[1]
    centres = np.array(
        [points[rows].mean(axis=0, dtype=np.float64) for rows in list_members(groups)]
    )
    pooled = _pool_covariances(_sum_moments(points, np.eye(k, dtype=bool)[groups], centres), points)
    free = allowed.sum(axis=1) > 1
    clamped = _sum_moments(points, allowed & ~free[:, None], centres)
    loose, shares = points[free], np.eye(k)[groups[free]]
    while True:
        moments = clamped + _sum_moments(loose, shares, centres)
        mixture = _estimate_mixture(moments, centres, pooled)
        shifts = moments[:, 0, 1:] / moments[:, :1, 0]

        joint = np.where(allowed[free], mixture.log_joint(loose), -np.inf)
        likelihoods = logsumexp(joint, axis=1)
        shares = np.exp(joint - likelihoods[:, None])
        probabilities = allowed.astype(np.float32)
        probabilities[free] = shares
        # The clamped rows and the penalty enter through their sums alone.
        n_clamped, precisions = clamped[:, 0, 0], mixture.whiteners @ mixture.whiteners.mT
        objective = (
            likelihoods.sum()
            + n_clamped @ (np.log(mixture.weights) - d / 2 * np.log(2 * np.pi))
            + (n_clamped + d) @ mixture.log_scales()
            - np.vdot(precisions, _compute_scatter(clamped, shifts) + d * pooled) / 2
        )
        yield Step(mixture, probabilities, float(objective))


def fit_weighted_mixture(points: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> Mixture:
    """Return the Gaussians of ``groups``, as if each of ``points`` occurred ``weights`` times."""
    shares = np.eye(groups.max() + 1, dtype=np.float32)[groups] * weights[:, None]
    centres = compute_centroids(points.astype(np.float64), groups, weights)
    moments = _sum_moments(points, shares, centres)
    return _estimate_mixture(moments, centres, _pool_covariances(moments, points))


def _pool_covariances(moments: np.ndarray, points: np.ndarray) -> np.ndarray:
    return add_ridge(moments[:, 1:, 1:].sum(axis=0) / moments[:, 0, 0].sum(), points)


def _estimate_mixture(moments: np.ndarray, centres: np.ndarray, pooled: np.ndarray) -> Mixture:
    counts, d = moments[:, 0, 0], len(pooled)
    shifts = moments[:, 0, 1:] / counts[:, None]
    covariances = (_compute_scatter(moments, shifts) + d * pooled) / (counts + d)[:, None, None]
    return Mixture.from_covariances(counts / counts.sum(), centres + shifts, covariances)


def _sum_moments(points: np.ndarray, shares: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return Σᵢ shareᵢₖ · vvᵀ with v = (1, xᵢ − centreₖ): ``(k, d + 1, d + 1)``."""
    k, d = centres.shape
    moments = np.zeros((k, d + 1, d + 1))
    for group in range(k):
        rows = np.flatnonzero(shares[:, group])
        for block in split_rows(len(rows), d):
            padded = np.ones((block.stop - block.start, d + 1))
            padded[:, 1:] = points[rows[block]] - centres[group]
            moments[group] += (padded.T * shares[rows[block], group]) @ padded
    return moments


def _compute_scatter(moments: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Return each group's scatter matrix about its centre moved by ``shifts``."""
    identity = np.broadcast_to(np.eye(shifts.shape[1]), moments[:, 1:, 1:].shape)
    move = np.concatenate([-shifts[:, None], identity], axis=1)
    return move.mT @ moments @ move
