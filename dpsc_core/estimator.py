"""The scikit-learn contract that the three estimators share."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from dpsc_core import modelfile
from dpsc_core.graph.edges import rescale_matrix
from dpsc_core.graph.labels import compact_labels, tally_votes
from dpsc_core.modelfile.validation import validate_clusterer
from dpsc_core.naming import merge_names, number_by_size, number_clusters
from dpsc_core.partition.constraints import (
    Constraints,
    compute_min_size,
)
from dpsc_core.partition.coverage import select_medoids
from dpsc_core.partition.latent_classes import (
    ClassSearch,
    LatentClasses,
)
from dpsc_core.partition.linkage import build_linkage, count_large_cuts, cut_linkage, graft_linkage
from dpsc_core.partition.outlier_scores import OutlierBaseline, compute_typicality
from dpsc_core.partition.results import Clustering, ReferenceHierarchies, expand_to_all_rows
from dpsc_core.partition.subclusters import split_cluster
from dpsc_core.preprocessing.copy_search import (
    Duplicates,
    FittedSketch,
    check_duplicate_threshold,
    find_fitted_copies,
    sketch_fitted_rows,
)
from dpsc_core.preprocessing.duplicates import DistinctRows
from dpsc_core.preprocessing.preparation import Preparation
from dpsc_core.preprocessing.ranges import RangeWarning
from dpsc_core.preprocessing.similarity import build_comparison_spaces
from dpsc_core.problem import Problem, define_problem, search_latent_classes
from dpsc_core.readers.dataset import Recipe
from dpsc_core.readers.images import are_image_paths, as_image_list, stack_images
from dpsc_core.runtime.blocks import to_host
from dpsc_core.runtime.formatting import format_count
from dpsc_core.runtime.progress import log_stage
from dpsc_core.runtime.threads import use_single_thread
from dpsc_core.schema import PreparedInput, Schema, fit_schema, unpack_source
from dpsc_core.text.keywords import TermIndex, build_names, build_term_index
from dpsc_core.text.lists import as_texts, check_texts
from dpsc_core.validation import check_choice, check_cluster_count, check_number

type ClusterCount = int | str | tuple[int, int]


class Assignment(NamedTuple):
    """A cluster for each row, and a confidence in it from 0 to 1."""

    labels: np.ndarray
    confidence: np.ndarray


class Earlier(NamedTuple):
    """An earlier model, and its ``assignment`` of the rows that are now to be fitted."""

    model: Clusterer
    assignment: Assignment


class Votes(NamedTuple):
    """Each new row's cluster, its margin, its log distances to fitted rows, and its embedding."""

    labels: np.ndarray
    margins: np.ndarray
    log_distances: np.ndarray
    embedding: np.ndarray


class Clusterer(ClassNamePrefixFeaturesOutMixin, ClusterMixin, BaseEstimator):
    """What the three estimators share. A subclass supplies the method that clusters distinct rows.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        Each row's cluster, from 0 for the largest to ``n_clusters_ - 1``.
    n_clusters_ : int
    cluster_numbers_ : ndarray of shape (n_clusters_,)
        The labels in use, ascending. Only a fit with ``like`` leaves gaps.
    cluster_names_ : tuple of str
        For each of those, its ``known`` label if that is text, its name in ``like``, the
        keywords of its texts, or else "".
    confidence_ : ndarray of shape (n,)
        From 0, for a row between clusters or far from all, to 1.
    stability_ : ndarray of shape (n_clusters_,)
        From 0 to 1: how likely each cluster is to recur in another sample. NaN for one cluster.
    outlier_scores_ : ndarray of shape (n,)
        About 0 for a usual row, and over 3 for an outlier.
    duplicate_of_ : ndarray of shape (n,)
        The earlier row that each is a copy or a near-copy of, or -1.
    duplicate_similarity_ : ndarray of shape (n,)
        Each duplicate's similarity to that row, up to 1 for an exact copy; 0 for other rows.
    linkage_ : ndarray of shape (n - 1, 4)
        The hierarchy, in the format of ``scipy.cluster.hierarchy``. It is built when first read.
    count_scores_ : dict of int to float
        With ``n_clusters="auto"``, the score of each number considered, best first.
    affinity_matrix_ : sparse array of shape (n, n)
        The graph of the hierarchy. A duplicate is connected only to its original.
    embedding_ : ndarray of shape (n, dimensions)
        The representation that the graph was built from.
    row_shape_ : tuple of int
        The shape of one input row.
    preparation_ : Preparation or None
        For a table, its ``kind`` and ``notes`` on what was decided about its columns.
    """

    n_clusters: ClusterCount
    random_state: Any
    min_cluster_size: float | None = None
    feature_weights: Mapping[Any, float] | None = None
    duplicate_threshold: float | None = None
    kind: str = "auto"
    verbose: bool = False
    _schema: Schema
    _next_number: int
    # Models of earlier formats lack some of these.
    _image_recipe: Recipe | None = None
    _text_column: str | None = None
    _sample_weight: np.ndarray | None = None
    _anchors: np.ndarray | None = None  # None unless some weight is 0
    _coverage: np.ndarray | float = 1.0
    _sketches: tuple[FittedSketch, ...] = ()
    _outlier_baseline: OutlierBaseline | None = None
    _references: ReferenceHierarchies | None = None
    _latent_classes: LatentClasses | None = None
    _cluster_names: Mapping[int, str] = {}
    _terms: TermIndex | None = None
    _keywords: Sequence[Sequence[str]] = ()

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        known: Any = None,
        like: Any = None,
        texts: Any = None,
        batch: Any = None,
    ) -> Self:
        """Cluster ``X``: a table ``(n, d)``, or images ``(n, h, w)`` or ``(n, h, w, c)``.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame, or a list of paths or of Pillow's images
        y : ignored
        sample_weight : array-like of shape (n,), optional
            How many rows each stands for. One of weight 0 is labelled, but shapes no cluster.
        known : array-like of shape (n,), optional
            A few rows' labels, and -1 for the rest. Rows of one label end together, and rows of
            different labels apart.
        like : fitted estimator, optional
            Clusters that it has too keep its numbers, and others get numbers that it never used.
        texts : list of str, optional
            Each row's text, where ``X`` holds its embedding. Their keywords name the clusters.
        batch : array-like of shape (n,), optional
            Each row's batch, site or camera, whose effect is removed before clustering.
        """
        # A copy is fitted and then taken over in one step, so a failure leaves the old model whole.
        draft = copy.copy(self)
        with use_single_thread():
            draft._fit(X, like, known=known, texts=texts, sample_weight=sample_weight, batch=batch)
        self.__dict__ = draft.__dict__
        return self

    def _fit(
        self,
        X: Any,
        like: Clusterer | Earlier | None,
        *,
        known: Any,
        texts: Any,
        sample_weight: Any,
        batch: Any,
    ) -> None:
        data = self._fit_schema(X, sample_weight, batch)
        row_count = len(data.rows)
        self._terms = None if texts is None else build_term_index(check_texts(texts, row_count))
        if isinstance(like, Clusterer):
            with warnings.catch_warnings(action="ignore", category=RangeWarning):
                like = Earlier(like, like.assign(X))
        problem = self._define_problem(data, known)

        search = self._search_latent_classes(data.rows, problem)
        count = search.class_count if search else problem.cluster_count
        found = self._cluster(problem.distinct, count, problem.constraints, self._create_rng())
        if search:
            classes = search.build_partition(found.partition, data.rows[problem.distinct.kept])
            found = found._replace(partition=classes)

        numbers = self._adopt_clustering(found, problem, data, like)
        predicts_classes = problem.known is None and not self._uses_own_partition()
        if search and predicts_classes and len(numbers) == search.class_count:
            self._latent_classes = search.best.reorder_classes(np.argsort(numbers))
            self._set_confidence(self._latent_classes.assign(data.rows)[1])
        names = {} if like is None else like.model._cluster_names
        self._cluster_names = merge_names(names, self.labels_, problem.known, problem.known_names)

    def _fit_schema(self, X: Any, sample_weight: Any, batch: Any) -> PreparedInput:
        """Learn what ``X`` holds, and return it preprocessed."""
        self._image_recipe = None
        source = self._read(X, fitting=True)
        options = self.kind, self.feature_weights, sample_weight, batch
        self._schema, data = fit_schema(source, *options, self._preprocesses(source), self.verbose)
        given = unpack_source(source)[0] if self._schema.column_names else data.cells
        validate_data(self, given, skip_check_array=True)
        self._sample_weight = data.weights
        self._coverage = self._schema.compute_coverage(data.cells)
        return data

    def _define_problem(self, data: PreparedInput, known: Any) -> Problem:
        """Record the duplicates, and return the distinct rows with the user's requirements."""
        log_stage("finding duplicates", self.verbose)
        spaces = build_comparison_spaces(data, self.preparation_)
        requirements = self.n_clusters, self.min_cluster_size, self.duplicate_threshold, known
        problem = define_problem(data, spaces, *requirements)
        self.duplicate_of_ = duplicate_of = problem.duplicate_of
        similarities = [space.compute_similarities(duplicate_of) for space in spaces]
        self.duplicate_similarity_ = np.max(similarities, axis=0)
        self._sketches = tuple(sketch_fitted_rows(space, duplicate_of) for space in spaces)
        return problem

    def _adopt_clustering(
        self, found: Clustering, problem: Problem, data: PreparedInput, like: Earlier | None
    ) -> np.ndarray:
        """Set the attributes of all rows from those of the distinct ones; return the numbering."""
        log_stage("scoring the rows", self.verbose)
        result = expand_to_all_rows(found, problem.distinct, problem.known, problem.constraints)
        self.embedding_, self.affinity_matrix_ = result.embedding, result.graph
        self._log_distances, self._references = result.log_distances, result.references
        self.count_scores_ = found.partition.count_scores
        self._anchors, self._latent_classes = None, None
        self.__dict__.pop("linkage_", None)

        numbers, self._next_number = number_clusters(result.labels, data.weights, like)
        if data.weights is not None and (is_unseen := data.weights == 0).any():
            # The method never saw these rows, and can score them only once it has the labels.
            self._anchors = problem.distinct.find_duplicates()
            self._set_clusters(result.labels, numbers, [])
            votes = self._assign(data.rows[is_unseen])
            self._log_distances[is_unseen] = votes.log_distances
            self.embedding_[is_unseen] = votes.embedding
        self._set_clusters(result.labels, numbers, found.partition.candidates)
        return numbers

    def predict(self, X: Any, *, min_confidence: float = 0, batch: Any = None) -> np.ndarray:
        """Return the cluster of each row of ``X``, or -1 for a row under ``min_confidence``."""
        check_number("min_confidence", min_confidence, 0)
        labels, confidence = self.assign(X, batch=batch)
        return np.where(confidence < min_confidence, -1, labels)

    def assign(self, X: Any, *, batch: Any = None) -> Assignment:
        """Return the cluster of each row of ``X``, and the confidence in it.

        A row unlike all fitted rows gets a low confidence. One far outside their ranges also
        raises a ``RangeWarning``. ``batch`` is as in ``fit``; without it, each row is taken to be
        from the fitted batch that suits it best.
        """
        return self.appraise(X, batch=batch)[0]

    def appraise(self, X: Any, *, batch: Any = None) -> tuple[Assignment, np.ndarray]:
        """Return what :meth:`assign` does, and outlier scores like ``outlier_scores_``."""
        return self.examine(X, batch=batch)[:2]

    def examine(self, X: Any, *, batch: Any = None) -> tuple[Assignment, np.ndarray, np.ndarray]:
        """Return what :meth:`appraise` does, and what ``transform`` would, in one pass."""
        with use_single_thread():
            rows, cells, *_ = self._prepare_input(X, batch)
            labels, margins, log_distances, embedding = self._assign(rows)
            if self._latent_classes is not None:
                labels, margins = self._latent_classes.assign(rows)
        margins, scores = margins * self._schema.compute_coverage(cells), np.zeros_like(margins)
        if self._outlier_baseline is not None:
            scores = self._outlier_baseline.compute_scores(log_distances, labels)
            margins = (
                margins * compute_typicality(scores) * self._schema.compute_range_scores(cells)
            )
        return Assignment(self.cluster_numbers_[labels], margins), scores, embedding

    def find_duplicates(self, X: Any, *, batch: Any = None) -> Duplicates:
        """Return the fitted row that each row of ``X`` copies, or -1, and their similarity."""
        check_duplicate_threshold(self.duplicate_threshold)
        with use_single_thread():
            data = self._prepare_input(X, batch)
            if not self._sketches:
                raise ValueError("A model from before dpsc 0.3.0 cannot find copies; fit it again.")
            size = self._sketches[0].points.shape[1]
            spaces = build_comparison_spaces(data, self.preparation_, size)
            return find_fitted_copies(self._sketches, spaces, self.duplicate_threshold)

    @use_single_thread()
    def select(self, n: int) -> np.ndarray:
        """Return the indices of ``n`` fitted rows that cover the data, as for labelling."""
        self._get_references()
        distinct = np.flatnonzero(self._get_anchors() < 0)
        check_number("n", n, 1, whole=True)
        if n > len(distinct):
            raise ValueError(
                f"Cannot select n={n} of {format_count(len(distinct), 'distinct row')}."
            )
        groups = compact_labels(cut_linkage(self.linkage_, n)[distinct])
        return distinct[select_medoids(self.embedding_[distinct], groups)]

    def recut(self, n_clusters: int) -> Self:
        """Return a model with ``n_clusters`` clusters from the same hierarchy, without a new fit.

        Its clusters nest with this model's.
        """
        references = self._get_references()
        check_number("n_clusters", n_clusters, 1, whole=True)
        check_cluster_count(n_clusters, int((self._get_anchors() < 0).sum()))
        if n_clusters > (max_count := self.compute_max_cluster_count()):
            raise ValueError(
                f"With min_cluster_size={self.min_cluster_size!r}, the hierarchy has at most "
                f"{max_count} clusters; got n_clusters={n_clusters}. Fit again for more."
            )
        linkage = self.linkage_  # before the copy, which must not build its own
        model = copy.copy(self)
        model.n_clusters = n_clusters
        if n_clusters != self.n_clusters_:
            labels = cut_linkage(linkage, n_clusters)
            with use_single_thread():
                numbers = number_by_size(labels, self._sample_weight)
                model._set_clusters(labels, numbers, references.cut_all(n_clusters))
            model._next_number, model._cluster_names, model._latent_classes = n_clusters, {}, None
        return model

    def compute_max_cluster_count(self) -> int:
        """Return the most clusters that :meth:`recut` can give, under ``min_cluster_size``."""
        model = self._drop_empty_rows()
        distinct_count = int((model._get_anchors() < 0).sum())
        if self.min_cluster_size is None:
            return distinct_count
        weights = model._get_weights()
        min_share = compute_min_size(self.min_cluster_size, weights.sum()) / weights.sum()
        count = count_large_cuts(self.linkage_, Constraints(min_share=min_share, row_sizes=weights))
        return min(count, distinct_count)

    @use_single_thread()
    def subcluster(self, cluster: int, n_clusters: ClusterCount = "auto") -> Self:
        """Return a model in which the rows of ``cluster`` are clustered by themselves.

        They form ``n_clusters`` parts, at least two with ``"auto"``. The largest keeps the number,
        the others get unused ones, and all other clusters stay as they are.
        """
        self._get_references()
        check_choice("cluster", cluster, self.cluster_numbers_.tolist())
        rows = np.flatnonzero(self.labels_ == cluster)
        arrays = self.embedding_, self.affinity_matrix_, self._get_anchors(), self._get_weights()
        parts = split_cluster(rows, *arrays, n_clusters, self.min_cluster_size, self._create_rng())
        ranks, numbers = (
            number_by_size(parts.labels, self._get_weights()[rows]),
            self.labels_.copy(),
        )
        part_numbers = np.where(ranks, self._next_number - 1 + ranks, cluster)
        numbers[rows], model = part_numbers[parts.labels], copy.copy(self)
        model._set_clusters(compact_labels(numbers), np.unique(numbers), [])
        model.linkage_ = graft_linkage(
            self.linkage_, self.n_clusters_, rows, parts.linkage, len(ranks)
        )
        model.stability_ = np.r_[self.stability_, np.empty(len(ranks) - 1)]
        model.stability_[np.searchsorted(model.cluster_numbers_, part_numbers)] = parts.stability
        model.n_clusters, model._latent_classes = model.n_clusters_, None
        model._next_number += len(ranks) - 1
        model._cluster_names = {n: name for n, name in self._cluster_names.items() if n != cluster}
        return model

    def compute_cut_stability(self, n_clusters: int, rows: np.ndarray) -> np.ndarray:
        """Return the stability of the clusters that hold ``rows`` in ``recut(n_clusters)``."""
        if n_clusters == self.n_clusters_ or self._references is None:
            return self.recut(n_clusters).stability_[compact_labels(self.labels_)[rows]]
        labels = cut_linkage(self.linkage_, n_clusters)
        others = self._references.cut_all(n_clusters)
        return self._references.compute_stability(labels, others)[labels[rows]]

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the fitted model as arrays and JSON, with no pickle."""
        check_is_fitted(self)
        modelfile.save(self, path, overwrite=overwrite)

    @classmethod
    def load(cls, path: str | PathLike[str], autoencoder: Any = None) -> Self:
        """Read a model that :meth:`save` wrote, in this release or an earlier one.

        A file holds no code, so a model fitted with your own ``autoencoder`` needs it again.
        """
        return modelfile.load(cls, path, autoencoder)

    def resolved_params(self) -> dict[str, Any]:
        """Return the parameters, with the values that the preset and the data gave them."""
        check_is_fitted(self)
        settings = getattr(self, "settings_", None)
        parameters = self.get_params(deep=False) | (settings.values() if settings else {})
        return parameters | ({} if isinstance(parameters["preset"], str) else {"preset": "custom"})

    def _read(self, X: Any, fitting: bool) -> Any:
        """Return ``X``, with a list of paths or of Pillow's images read as a directory would be."""
        if (images := as_image_list(X)) is None:
            return self._transfer_input(X)
        if (texts := as_texts(X)) is not None and not are_image_paths(texts):
            raise ValueError(
                f"X holds texts, and this {type(self).__name__} takes numbers or images. Fit "
                "DPSC to them, or pass their embeddings as X and the texts as texts=."
            )
        rows, recipe = stack_images(
            images, None if fitting else self._image_recipe or Recipe(self.row_shape_)
        )
        if fitting:
            self._image_recipe = recipe
        return rows

    def _transfer_input(self, X: Any) -> Any:
        """Return ``X`` in the memory that the method computes in."""
        return to_host(X)

    def _cluster(
        self,
        distinct: DistinctRows,
        n_clusters: int | str,
        constraints: Constraints,
        rng: np.random.Generator,
    ) -> Clustering:
        """Fit to the rows ``distinct.rows``."""
        raise NotImplementedError

    def _assign(self, rows: np.ndarray) -> Votes:
        raise NotImplementedError

    def _set_labels(self, labels: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """Assign new rows by these ``labels`` of all fitted rows; return the margins to report."""
        raise NotImplementedError

    def _search_latent_classes(self, rows: np.ndarray, problem: Problem) -> ClassSearch | None:
        """Fit latent classes to a table that is largely categories, and note that it is one."""
        # DRFGMM takes the classes only if it must find their number, and a paper's preset never.
        needs_count = getattr(self, "preset", "") == "default" and problem.cluster_count == "auto"
        # Latent classes can neither weigh a column nor take a corrected category.
        is_adjusted = self.feature_weights or self._schema.correction
        mapping = self._schema.get_column_mapping()
        if (self._uses_own_partition() and not needs_count) or is_adjusted or mapping is None:
            return None
        if search := search_latent_classes(rows, mapping, problem):
            note = "clustered as latent classes, as many of the columns are categories"
            self._schema = self._schema.add_note(note)
            log_stage(note, self.verbose)
        return search

    def _get_texts(self, X: Any) -> np.ndarray | None:
        """Return the texts in ``X``, if the model was fitted to texts."""
        return None

    def _drop_empty_rows(self) -> Self:
        """Return the model without the rows of empty texts, which were not fitted."""
        return self

    def _get_random_state(self) -> Any:
        return self.random_state

    def _create_rng(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self._get_random_state()).randint(2**31))

    def _get_references(self) -> ReferenceHierarchies:
        check_is_fitted(self)
        if self._references is None:
            raise ValueError("A model from dpsc 0.1.0 holds no hierarchy; fit it again.")
        return self._references

    def _get_anchors(self) -> np.ndarray:
        """Return the row whose cluster each duplicate or row of weight 0 takes; else -1."""
        return self.duplicate_of_ if self._anchors is None else self._anchors

    def _get_weights(self) -> np.ndarray:
        return np.ones(len(self.labels_)) if self._sample_weight is None else self._sample_weight

    def _uses_own_partition(self) -> bool:
        """Whether the method also clusters categorical tables: a paper's preset, or a mixture."""
        raise NotImplementedError

    def _rescale_columns(self, rows: np.ndarray) -> np.ndarray | None:
        """Return a table's prepared ``rows`` in their original units, if those may be one unit."""
        mapping = self._schema.get_column_mapping()
        return None if mapping is None or self.feature_weights else mapping.restore_units(rows)

    def _preprocesses(self, source: Any) -> bool:
        """Whether the columns of ``source``, if it is a table, are scaled and weighted."""
        return True

    def _prepare_input(self, X: Any, batch: Any = None) -> PreparedInput:
        """Return input that is given after the fit, preprocessed as the fitted input was."""
        check_is_fitted(self)
        return self._schema.prepare_input(self._read(X, fitting=False), type(self).__name__, batch)

    def _set_clusters(
        self, labels: np.ndarray, numbers: np.ndarray, others: list[np.ndarray]
    ) -> None:
        """Take ``labels`` as the clusters, calling cluster ``c`` ``numbers[c]``."""
        assert self._references is not None
        self.labels_ = numbers[labels].astype(np.int64)
        self.cluster_numbers_, labels = np.unique(self.labels_, return_inverse=True)
        self.n_clusters_ = len(numbers)
        self.stability_ = self._references.compute_stability(labels, others)
        original = np.where(self.duplicate_of_ < 0, np.arange(len(labels)), self.duplicate_of_)
        distinct = self.duplicate_of_ < 0
        self._keywords = self._terms.find_keywords(labels, distinct) if self._terms else ()
        is_counted = self._get_anchors() < 0
        self._outlier_baseline = OutlierBaseline.fit(
            self._log_distances[is_counted], labels[is_counted]
        )
        self.outlier_scores_ = self._outlier_baseline.compute_scores(self._log_distances, labels)
        among_distinct = rescale_matrix(self.affinity_matrix_, np.ones_like(distinct), distinct)
        margins = self._set_labels(labels, tally_votes(among_distinct, labels, labels)[1][original])
        self._set_confidence(margins)

    def _set_confidence(self, margins: np.ndarray) -> None:
        self.confidence_ = margins * compute_typicality(self.outlier_scores_) * self._coverage

    def _validate_attributes(self, checker: modelfile.ShapeChecker) -> None:
        validate_clusterer(checker, self)

    def _export_attributes(self) -> dict[str, Any]:
        """Return what a model file holds. Another release might build another hierarchy."""
        return vars(self) | ({} if self._references is None else {"linkage_": self.linkage_})

    @cached_property
    def linkage_(self) -> np.ndarray:
        graph, duplicate_of = self.affinity_matrix_, self._get_anchors()
        log_stage("building the hierarchy", self.verbose)
        with use_single_thread():
            labels = compact_labels(self.labels_)
            top = self._references and self._references.expand_ranked(len(labels))
            return build_linkage(graph, labels, self.embedding_, duplicate_of, top)

    @cached_property
    def duplicate_similarity_(self) -> np.ndarray:
        """``fit`` sets this. Formats 1 and 2 stored none, so their duplicates have NaN."""
        return np.where(self.duplicate_of_ < 0, 0, np.nan).astype(np.float32)

    @property
    def row_shape_(self) -> tuple[int, ...]:
        return self._schema.row_shape

    @property
    def preparation_(self) -> Preparation | None:
        return self._schema.preparation

    @property
    def cluster_names_(self) -> tuple[str, ...]:
        given = [self._cluster_names.get(n, "") for n in self.cluster_numbers_.tolist()]
        return tuple(build_names(self._keywords, given) if self._keywords else given)

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def __getstate__(self) -> dict[str, Any]:
        """A fitted model is pickled as its model file, which names no module."""
        return modelfile.export_pickle_state(self) if hasattr(self, "labels_") else dict(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(modelfile.restore_pickle_state(state))

    def __copy__(self) -> Self:
        model = object.__new__(type(self))
        model.__dict__.update(vars(self))
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "labels_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = True
        return tags
