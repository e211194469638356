"""The affinity of a trained C: the paper's, and DSC-Net's (Ji and others, 2017)."""

import numpy as np
from scipy import sparse

from dpsc_core.graph.vectors import normalise_rows
from dpsc_core.preprocessing.pca import fit_principal_axes
from dpsc_jax.settings import Settings

# Of the rows, as in DSC-Net's 3 for ORL's 10 a person. At full rank, all rows come out orthogonal.
MAX_RANK_SHARE = 0.3


def paper_affinity(coef: np.ndarray) -> np.ndarray:
    """Return (|C| + |Cᵀ|) / 2."""
    size = np.abs(coef)
    return (size + size.T) / 2


def keep_largest_share(coef: np.ndarray, share: float) -> np.ndarray:
    """Keep, in each column, the fewest entries that hold over ``share`` of its absolute sum."""
    size = np.abs(coef)
    falling = -np.sort(-size, axis=0)
    totals = falling.cumsum(axis=0)
    last = (totals <= share * totals[-1]).sum(axis=0).clip(max=len(coef) - 1)
    return coef * (size >= falling[last, np.arange(len(coef))])


def build_shape_interaction(
    coef: np.ndarray, n_clusters: int, settings: Settings, rng: np.random.Generator
) -> np.ndarray:
    """Return the shape interaction matrix of C's largest entries, or else the paper's affinity."""
    if settings.subspace_size is None:
        return paper_affinity(coef)
    kept = sparse.csr_array(keep_largest_share(coef.T, settings.kept_share))
    rank = min(settings.subspace_size * n_clusters, int(MAX_RANK_SHARE * len(coef)))
    rank = min(max(rank, n_clusters) + 1, len(coef))
    axes, spreads = fit_principal_axes((kept + kept.T) / 2, rank, rng, passes=6, spare=rank // 2)
    points = normalise_rows(axes * np.sqrt(spreads))
    affinity = np.maximum(points @ points.T, 0) ** settings.affinity_power
    np.fill_diagonal(affinity, 0)  # or a row with weak edges would be a cluster of its own
    return affinity
