"""Spectral clustering of a dense or sparse affinity."""

from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dpsc_core.graph.eigen import Spectrum, compute_laplacian_spectrum
from dpsc_core.graph.kmeans import TRIAL_ROWS, fit_kmeans, run_lloyd
from dpsc_core.graph.vectors import normalise_rows
from dpsc_core.runtime.blocks import sample_rows
from dpsc_core.validation import check_choice, check_cluster_count, check_number

type Embedding = Literal["classic", "wide"]
MIN_STARTS, MAX_STARTS = 4, 32
TRIAL_CENTRES = 320  # k-means starts, times the number of clusters


def spectral_clustering(
    affinity: Any, n_clusters: int, *, embedding: Embedding = "classic", random_state: Any = None
) -> np.ndarray:
    """Cut a graph into ``n_clusters`` groups, by the eigenvectors of its normalised Laplacian.

    Parameters
    ----------
    affinity : array or sparse array of shape (n, n)
        Symmetric and non-negative. If it has ``n_clusters`` components or more, none is cut.
    n_clusters : int
    embedding : {"classic", "wide"}
        ``"classic"`` runs k-means on ``n_clusters`` eigenvectors. ``"wide"`` takes 10 to 20 more
        and weights them down, which suits clusters that are long or touch each other.
    random_state : int, numpy Generator or None

    Returns
    -------
    ndarray of shape (n,)
        Labels from 0 to ``n_clusters - 1``, each of them used.

    Examples
    --------
    >>> pairs = np.kron(np.eye(2), np.ones((2, 2)))
    >>> spectral_clustering(pairs, 2).tolist()
    [0, 0, 1, 1]
    """
    check_choice("embedding", embedding, ("classic", "wide"))
    check_number("n_clusters", n_clusters, 1, whole=True)
    affinity = _check_affinity(affinity)
    check_cluster_count(n_clusters, affinity.shape[0])
    rng = np.random.default_rng(random_state)
    n = affinity.shape[0]
    if n_clusters in (1, n):
        return np.arange(n) % n_clusters
    n_components, component = connected_components(sparse.csr_array(affinity > 0), directed=False)
    if n_components >= n_clusters:
        return _group_components(component, n_clusters)
    count = count_wide_vectors(n_clusters, n) if embedding == "wide" else n_clusters + 1
    starts = int(np.clip(TRIAL_CENTRES // n_clusters, MIN_STARTS, MAX_STARTS))
    spectrum = compute_laplacian_spectrum(affinity, count, rng)
    return cut_spectrum(spectrum, n_clusters, embedding, rng, starts)


def count_wide_vectors(n_clusters: int, n_rows: int) -> int:
    """Return the number of eigenvectors in the wide embedding."""
    return min(n_rows, n_clusters + int(np.clip(n_clusters, 10, 20)))


def cut_spectrum(
    spectrum: Spectrum,
    n_clusters: int,
    embedding: Embedding,
    rng: np.random.Generator,
    starts: int = MIN_STARTS,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Label rows by k-means on the classic or the wide embedding of a Laplacian's spectrum."""
    values, vectors = spectrum
    if embedding == "classic":
        points = normalise_rows(vectors[:, :n_clusters])
        # Column pivoting picks one row from each of the nearly orthogonal clusters.
        sample = points[sample_rows(len(points), 10 * max(TRIAL_ROWS, n_clusters), rng)]
        labels = run_lloyd(points, sample[_select_pivots(sample)], weights=weights).labels
    else:
        scales = np.sqrt(values + values[n_clusters - 1] + 1e-9).astype(np.float32)
        labels = fit_kmeans(normalise_rows(vectors / scales), n_clusters, starts, rng, weights)
    return fill_empty_clusters(labels, n_clusters)


def _select_pivots(points: np.ndarray) -> np.ndarray:
    """Return the rows that QR with pivoting takes, without forming the factors."""
    d = points.shape[1]
    left, factor, chosen = np.vecdot(points, points), np.zeros((d, d), points.dtype), []
    for step in range(d):
        chosen.append(left.argmax())
        direction = points[chosen[-1]] - factor @ points[chosen[-1]] @ factor
        factor[step] = direction / (np.linalg.norm(direction) + 1e-12)
        left -= np.square(points @ factor[step])
    return np.array(chosen)


def _group_components(component: np.ndarray, n_clusters: int) -> np.ndarray:
    sizes = np.bincount(component)
    totals, cluster = np.zeros(n_clusters), np.empty(len(sizes), np.intp)
    for index in np.argsort(-sizes, kind="stable"):
        cluster[index] = totals.argmin()
        totals[cluster[index]] += sizes[index]
    return cluster[component]


def fill_empty_clusters(labels: np.ndarray, n_clusters: int) -> np.ndarray:
    """k-means leaves a cluster empty when embedded rows coincide."""
    for empty in np.flatnonzero(np.bincount(labels, minlength=n_clusters) == 0):
        labels[np.flatnonzero(labels == np.bincount(labels).argmax())[-1]] = empty
    return labels


def _check_affinity(affinity: Any) -> np.ndarray | sparse.csr_array:
    matrix = sparse.csr_array(affinity) if sparse.issparse(affinity) else np.asarray(affinity)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.shape[0]:
        raise ValueError(f"The affinity must be square and not empty; got shape {matrix.shape}.")
    matrix = matrix.astype(np.result_type(matrix.dtype, np.float32), copy=False)
    if not 0 <= matrix.min() <= matrix.max() < np.inf:
        raise ValueError("The affinity must be finite and non-negative.")
    if abs(matrix - matrix.T).max() > 1e-4 * matrix.max():
        raise ValueError("The affinity must be symmetric; pass (affinity + affinity.T) / 2.")
    return matrix
