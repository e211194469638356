"""Clustering the graph that a forest gives."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.utils import Tags, TransformerTags
from sklearn.utils.validation import check_is_fitted

from dpsc_core.estimator import ClusterCount, Clusterer, Votes
from dpsc_core.graph.edges import Edges, build_symmetric_graph, compute_edge_lengths
from dpsc_core.graph.index import InvertedFile, build_index
from dpsc_core.graph.labels import tally_votes
from dpsc_core.modelfile import ShapeChecker
from dpsc_core.partition.constraints import Constraints
from dpsc_core.partition.landmarks import partition_landmarks
from dpsc_core.partition.outlier_scores import compute_log_knn_distances
from dpsc_core.partition.partitioner import Partition, partition
from dpsc_core.partition.results import Clustering
from dpsc_core.preprocessing.duplicates import DistinctRows
from dpsc_core.runtime.progress import log_stage
from dpsc_core.settings import resolve_settings
from dpsc_core.validation import check_number
from forest_np.affinity import strongest_links
from forest_np.density import fit_leaf_mixture
from forest_np.graph import (
    build_evidence,
    build_kernel_edges,
    cut_paper_affinity,
    sharpen_affinities,
    tidy_links,
)
from forest_np.mixture import Mixture
from forest_np.persistence import validate_forest_clustering
from forest_np.reduction import fit_reduction
from forest_np.settings import MIN_DEGREE, PRESETS
from forest_np.trees import find_leaves, grow_forest

LANDMARKS = 10_000  # trees need more rows than a network to show the same clusters
DEFAULT_CLUSTER_COUNT = 10  # what leaves are sized for while the number is unknown


class ForestClustering(TransformerMixin, Clusterer):
    """Spectral clustering of the affinity that an unsupervised forest gives.

    A parameter left at None comes from ``preset``, or from the size of the data.

    Parameters
    ----------
    n_clusters : int, (int, int) or "auto"
        A pair is an inclusive range.
    feature_weights : dict, optional
        A factor for the scale of some columns, by name or index: ``{"age": 2}``.
    duplicate_threshold : float, optional
        The similarity, up to 1, from which a row is a copy. By default it adapts to the data.
    min_cluster_size : int or float, optional
        The fewest rows in a cluster, or under 1 their share. It holds for ``recut`` too.
    preset : {"default", "paper"}
        ``"paper"`` grows 200 trees of band, GMM and quadratic splits, with 5 candidates a node,
        the full-covariance gain and the adaptive affinity, and cuts their graph as it is.
        It does not straighten images, prepare columns or whiten.
    kind : {"auto", "columns", "counts", "embeddings"}
        What a table holds, which decides how it is prepared.
    n_trees : int, optional
        By default 200, falling to 48 as the rows grow many.
    leaf_size : int, optional
        The most rows in a leaf. By default about a tenth of the average cluster, up to 24.
    splits : str or sequence of str, optional
        ``"axis"``, ``"linear"``, ``"band"``, ``"quadratic"`` or ``"gmm"`` (the default). A sequence
        gives the kind at each depth, and repeats.
    n_candidates : int, optional
        Splits tried at each node, by default 3. With 1, the gain plays no part.
    covariance : {"diagonal", "full"}, optional
        The covariance in the gain, by default diagonal.
    affinity : {"binary", "uniform", "adaptive"}, optional
        By default binary. See :func:`forest_np.affinity_matrix`.
    n_links : int, optional
        Edges kept for each row. By default from 10 to 30.
    n_components : int, optional
        The most principal components kept, by default 50.
    straighten : bool, optional
        Whether images may be sheared upright, when that makes them more alike. By default true.
    n_jobs : int or None
        joblib's workers; -1 is all the cores. It does not change the result.
    random_state : int, RandomState or None
    verbose : bool
        Print each stage on stderr.

    Attributes
    ----------
    reduction_ : Reduction
        The map from input rows to ``embedding_``.
    forest_ : Forest
        Grown on ``embedding_[distinct_]``, or on ``embedding_[landmarks_]`` if there are any.
    landmarks_ : ndarray or None
        Past 10,000 distinct rows, the numbers of those that were clustered first.
    distinct_ : ndarray
        The numbers of the rows that repeat no earlier row.
    settings_ : Settings
        The parameters, completed.

    See :class:`dpsc_core.estimator.Clusterer` for ``labels_``, ``confidence_`` and the rest.

    References
    ----------
    Albehadili and Islam, "Unsupervised Decision Forest for Data Clustering and Density Estimation".

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([[0], [9]], 30, axis=0)
    >>> np.bincount(ForestClustering(2, random_state=0).fit_predict(x)).tolist()
    [30, 30]
    """

    landmarks_: np.ndarray | None = None
    _index: InvertedFile | None = None
    _multiplicities: np.ndarray | None = None
    _lengths: np.ndarray | None = None
    _leaf_mixture: Mixture | None = None

    def __init__(
        self,
        n_clusters: ClusterCount = "auto",
        *,
        min_cluster_size: float | None = None,
        feature_weights: Mapping[Any, float] | None = None,
        duplicate_threshold: float | None = None,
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
        self.n_clusters = n_clusters
        self.min_cluster_size = min_cluster_size
        self.feature_weights = feature_weights
        self.duplicate_threshold = duplicate_threshold
        self.preset = preset
        self.kind = kind
        self.n_trees = n_trees
        self.leaf_size = leaf_size
        self.splits = splits
        self.n_candidates = n_candidates
        self.covariance = covariance
        self.affinity = affinity
        self.n_links = n_links
        self.n_components = n_components
        self.straighten = straighten
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def transform(self, X: Any) -> np.ndarray:
        """Return the rows of ``X`` as the trees see them: ``(n, at most n_components)``."""
        coordinates = self._compute_coordinates(X)
        return self.reduction_.points(coordinates)

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the log density of each row of ``X``, in the units of ``X``."""
        rows, cells, *_ = self._prepare_input(X)
        log_density = self._get_density().log_density(self.reduction_.coordinates(rows))
        if self.preparation_ is not None:
            log_density = log_density + self.preparation_.log_jacobian(cells)
        return log_density + self.reduction_.log_density_offset(rows)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Any:
        """Draw rows, shaped like the input's, from the density of :meth:`score_samples`."""
        check_is_fitted(self)
        check_number("n_samples", n_samples, 1, whole=True)
        rng = np.random.default_rng(random_state)
        rows = self.reduction_.draw_rows(self._get_density().sample(n_samples, rng), rng)
        return self._schema.restore_units(rows, rng)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=["float32"])
        return tags

    def _uses_own_partition(self) -> bool:
        return resolve_settings(PRESETS, self.get_params()).plain

    def _cluster(
        self,
        distinct: DistinctRows,
        count: int | str,
        constraints: Constraints,
        rng: np.random.Generator,
    ) -> Clustering:
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or not self.n_jobs):
            raise ValueError(
                f"n_jobs must be None or an integer other than 0; got {self.n_jobs!r}."
            )
        rows, self.distinct_ = distinct.rows, distinct.kept
        chosen = resolve_settings(PRESETS, self.get_params())
        log_stage("reducing the input", self.verbose)
        self.reduction_ = fit_reduction(
            rows, chosen.n_components, rng, may_straighten=chosen.straighten, weighed=True
        )
        if chosen.plain:
            divisors = np.ones_like(self.reduction_.divisors)
            self.reduction_ = self.reduction_._replace(divisors=divisors, unit_rows=False)
        coordinates = self.reduction_.coordinates(rows)
        points = self.reduction_.points(coordinates)
        # The density costs more than the clustering, so only what it needs is kept for later.
        self._lengths = np.linalg.norm(coordinates, axis=1) if self.reduction_.unit_rows else None
        self._multiplicities = distinct.compute_multiplicities()
        self._density_seed = int(rng.integers(2**63))
        self._leaf_mixture = None

        edges: Any = None
        expected = count if isinstance(count, int) else DEFAULT_CLUSTER_COUNT

        def cluster(indices: np.ndarray) -> Partition:
            nonlocal edges
            log_stage("growing trees", self.verbose)
            self.settings_ = chosen.sized(len(indices), rows[0].size, expected)
            self.forest_ = grow_forest(points[indices], self.settings_.growth, rng, self.n_jobs)
            log_stage("computing affinities", self.verbose)
            edges = self._find_strongest_edges()
            log_stage("clustering", self.verbose)
            if chosen.plain:
                return cut_paper_affinity(
                    edges, points[indices], count, rng, constraints.select_rows(indices)
                )
            components = coordinates[indices] * self.reduction_.divisors.astype(np.float32)
            rescaled = self._rescale_columns(rows[indices]) if rows.ndim == 2 else None
            evidence = build_evidence(
                edges, points[indices], components, count, rows.ndim == 2, rescaled
            )
            return partition(evidence, count, rng, constraints.select_rows(indices))

        self._index = self.landmarks_ = None
        is_large = len(rows) > LANDMARKS and not chosen.plain
        # The paper's steps, and a mixture's threshold, ask the trees about new rows too.
        if is_large or not self._uses_own_partition():
            log_stage("finding neighbours", self.verbose)
            self._index = index = build_index(points, np.random.default_rng(0))
        if not is_large:
            found = cluster(np.arange(len(rows)))
            filtered = tidy_links(edges, points)
        else:
            degree = chosen.sized(LANDMARKS, rows[0].size, expected).n_links
            all_edges = build_kernel_edges(
                index, points, points, degree + 1, index.cell_assignments
            )
            all_edges = all_edges.drop_loops(degree)
            filtered = tidy_links(all_edges, points)
            landmarks, found = partition_landmarks(
                cluster,
                all_edges.truncate(MIN_DEGREE).matrix(),
                lambda: build_symmetric_graph(sharpen_affinities(filtered)),
                points,
                count,
                rng,
                LANDMARKS,
            )
            if len(landmarks) < len(rows):
                self.landmarks_, edges = self.distinct_[landmarks], all_edges
            else:
                filtered = tidy_links(edges, points)
        found = found._replace(labels=self._refine_labels(coordinates, filtered, found.labels))
        lengths = compute_edge_lengths(edges.neighbours, points, points)
        return Clustering(found, points, compute_log_knn_distances(lengths, points, points))

    def _find_strongest_edges(self, new_leaves: np.ndarray | None = None) -> Edges:
        n_links, affinity = self.settings_.n_links, self.settings_.affinity
        return strongest_links(
            self.forest_, n_links, affinity, new_leaves=new_leaves, n_jobs=self.n_jobs
        )

    def _refine_labels(
        self, coordinates: np.ndarray, edges: sparse.csr_array, groups: np.ndarray
    ) -> np.ndarray:
        """Turn the graph's groups into the final labels."""
        return groups

    def _set_labels(self, labels: np.ndarray, margins: np.ndarray) -> np.ndarray:
        self._groups = labels[self.distinct_].astype(np.int32)
        return margins

    def _assign(self, rows: np.ndarray) -> Votes:
        points = self.reduction_.points(self.reduction_.coordinates(rows))
        edges, log_distances = self._connect_new_rows(points)
        ballots = edges if self.settings_.plain else sharpen_affinities(edges)
        return Votes(*tally_votes(ballots, self._groups), log_distances, points)

    def _validate_attributes(self, checker: ShapeChecker) -> None:
        super()._validate_attributes(checker)
        validate_forest_clustering(checker, self)

    def _compute_coordinates(self, X: Any) -> np.ndarray:
        rows = self._prepare_input(X).rows
        return self.reduction_.coordinates(rows)

    def _connect_new_rows(self, points: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
        """Return the edges of new ``points`` to the fitted rows, and their log distances."""
        training = self._get_training_points()
        if self._index is None:
            edges = self._find_strongest_edges(find_leaves(self.forest_, points, self.n_jobs))
        else:
            edges = build_kernel_edges(self._index, points, training, self.settings_.n_links)
        lengths = compute_edge_lengths(edges.neighbours, points, training)
        return tidy_links(edges, training, points), compute_log_knn_distances(
            lengths, points, training
        )

    def _get_training_points(self) -> np.ndarray:
        is_every_row = np.array_equal(self.distinct_, np.arange(len(self.embedding_)))
        return self.embedding_ if is_every_row else self.embedding_[self.distinct_]

    def _get_training_coordinates(self) -> np.ndarray:
        points = self._get_training_points()
        return points if self._lengths is None else points * self._lengths[:, None]

    def _get_density(self) -> Mixture:
        if self._leaf_mixture is None:
            log_stage("fitting the density", self.verbose)
            rng = np.random.default_rng(self._density_seed)
            self._leaf_mixture = fit_leaf_mixture(
                self._get_training_coordinates(), rng, self.n_jobs, self._multiplicities
            )
        return self._leaf_mixture
