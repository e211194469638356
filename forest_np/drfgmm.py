"""The forest with dual assignment."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from dpsc_core.estimator import ClusterCount, Votes
from dpsc_core.graph.labels import tally_votes
from dpsc_core.modelfile import ShapeChecker
from dpsc_core.partition.constraints import Constraints
from dpsc_core.partition.results import Clustering
from dpsc_core.preprocessing.duplicates import DistinctRows
from dpsc_core.runtime.progress import log_stage
from dpsc_core.validation import check_number
from forest_np.clustering import ForestClustering
from forest_np.dual import (
    allowed_groups,
    clamp_anchors,
    clamped_em,
    compute_confidence,
    compute_posterior,
    find_gaussian_groups,
    fit_groups,
    fit_weighted_mixture,
    restrict_to_gaussian,
)
from forest_np.graph import sharpen_affinities
from forest_np.mixture import Mixture
from forest_np.persistence import validate_drfgmm


class DRFGMM(ForestClustering):
    """The forest's clusters, with their doubtful rows settled by a Gaussian mixture.

    A row whose strong edges all lead to one cluster is clamped to it. EM then fits a Gaussian to
    each cluster, and shares every other row among the clusters that it is connected to. It takes
    the parameters of :class:`ForestClustering` too.

    Parameters
    ----------
    threshold : float, optional
        The affinity z, from 0 to 1, from which an edge is strong. By default the median edge.

    Attributes
    ----------
    clamped_ : bool ndarray of shape (n,)
        The rows that EM could not move.
    threshold_ : float
    mixture_ : Mixture
        The Gaussians, in the coordinates of ``reduction_``.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([[0], [9]], 30, axis=0)
    >>> sorted(DRFGMM(2, random_state=0).fit(x).predict_proba([[9, 9]])[0].round(2).tolist())
    [0.0, 1.0]
    """

    clamped_: np.ndarray
    _is_gaussian: np.ndarray | None = None  # formats 1 and 2 take every cluster for Gaussian

    def __init__(
        self,
        n_clusters: ClusterCount = "auto",
        *,
        min_cluster_size: float | None = None,
        feature_weights: Mapping[Any, float] | None = None,
        duplicate_threshold: float | None = None,
        threshold: float | None = None,
        preset: str = "default",
        kind: str = "auto",
        n_trees: int | None = None,
        leaf_size: int | None = None,
        splits: str | Sequence[str] | None = None,
        n_candidates: int | None = None,
        covariance: str | None = None,
        affinity: str | None = None,
        n_links: int | None = None,
        n_components: int | None = None,
        straighten: bool | None = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            n_clusters,
            min_cluster_size=min_cluster_size,
            feature_weights=feature_weights,
            duplicate_threshold=duplicate_threshold,
            preset=preset,
            kind=kind,
            n_trees=n_trees,
            leaf_size=leaf_size,
            splits=splits,
            n_candidates=n_candidates,
            covariance=covariance,
            affinity=affinity,
            n_links=n_links,
            n_components=n_components,
            straighten=straighten,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
        self.threshold = threshold

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each cluster for each row of ``X``: ``(n, n_clusters_)``."""
        if sparse.issparse(X):  # scikit-learn takes whatever accepts this for a classifier
            raise TypeError("predict_proba does not take sparse input; pass X.toarray().")
        coordinates = self._compute_coordinates(X)
        return self._compute_posterior(
            coordinates, self._connect_new_rows(self.reduction_.points(coordinates))[0]
        )

    def _uses_own_partition(self) -> bool:
        return True

    def _cluster(
        self,
        distinct: DistinctRows,
        count: int | str,
        constraints: Constraints,
        rng: np.random.Generator,
    ) -> Clustering:
        if self.threshold is not None:
            check_number("threshold", self.threshold, 0)
            if self.threshold > 1:
                raise ValueError(f"threshold is an affinity, at most 1; got {self.threshold!r}.")
        found = super()._cluster(distinct, count, constraints, rng)
        self.clamped_ = self.clamped_[distinct.original]
        return found

    def _refine_labels(
        self, coordinates: np.ndarray, edges: sparse.csr_array, groups: np.ndarray
    ) -> np.ndarray:
        log_stage("fitting the mixture", self.verbose)
        median = np.median(edges.data) if edges.nnz else 1
        self.threshold_ = float(median if self.threshold is None else self.threshold)
        is_gaussian = find_gaussian_groups(fit_groups(coordinates, groups), coordinates, groups)
        allowed = allowed_groups(edges, groups, self.threshold_)
        allowed = clamp_anchors(restrict_to_gaussian(allowed, groups, is_gaussian), edges, groups)
        self.clamped_ = allowed.sum(axis=1) == 1
        return clamped_em(coordinates, groups, allowed).posterior.argmax(axis=1)

    def _set_labels(self, labels: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """Fit the Gaussians to the final labels, which known labels or a recut may have changed."""
        super()._set_labels(labels, margins)
        coordinates = self._get_training_coordinates()
        self.mixture_ = fit_groups(coordinates, self._groups)
        self._is_gaussian = find_gaussian_groups(self.mixture_, coordinates, self._groups)
        return margins

    def _assign(self, rows: np.ndarray) -> Votes:
        coordinates = self.reduction_.coordinates(rows)
        points = self.reduction_.points(coordinates)
        edges, log_distances = self._connect_new_rows(points)
        probabilities = self._compute_posterior(coordinates, edges)
        margins = compute_confidence(probabilities, sharpen_affinities(edges), self._groups)
        return Votes(probabilities.argmax(axis=1), margins, log_distances, points)

    def _validate_attributes(self, checker: ShapeChecker) -> None:
        super()._validate_attributes(checker)
        validate_drfgmm(checker, self)

    def _compute_posterior(self, coordinates: np.ndarray, edges: sparse.csr_array) -> np.ndarray:
        allowed = allowed_groups(edges, self._groups, self.threshold_)
        if self._is_gaussian is not None:
            own = tally_votes(sharpen_affinities(edges), self._groups)[0]
            allowed = restrict_to_gaussian(allowed, own, self._is_gaussian)
        return compute_posterior(self.mixture_, coordinates, allowed)

    def _get_density(self) -> Mixture:
        """``mixture_`` assigns rows, so it counts duplicates once; a density counts them all."""
        weights = self._multiplicities
        if weights is None or (weights == 1).all():
            return self.mixture_
        return fit_weighted_mixture(self._get_training_coordinates(), self._groups, weights)
