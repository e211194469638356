"""What a model says of some rows: of those that it was fitted to, or of a new batch."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from dpsc_app.report.hierarchy import Line
from dpsc_app.report.layout import map_rows
from dpsc_app.report.neighbours import find_near_rows, find_strongest_edges
from dpsc_app.report.novelty import find_new_branches
from dpsc_core.estimator import Clusterer
from dpsc_core.graph.edges import Edges, build_symmetric_graph
from dpsc_core.graph.labels import compact_labels, encode_one_hot
from dpsc_core.partition.linkage import build_linkage
from dpsc_core.preprocessing.copy_search import Duplicates
from dpsc_core.runtime.blocks import sample_rows, split_rows
from dpsc_core.runtime.threads import use_single_thread

MAX_ROWS = 100_000
# Of more rows than that, these many are kept first, so that nothing rare is lost.
KEPT_OF_EACH_CLUSTER, KEPT_OUTLIERS = 20, 1000
MIN_COMPARED = 4000


class NewGroup(NamedTuple):
    """Some ``rows`` by their places among the shown, and about how many ``fitted`` lie there."""

    rows: np.ndarray
    fitted: int


class Findings:
    """Each row's cluster number, confidence and outlier score, and what follows from them."""

    # For a new batch, the fitted rows that it copies, and the ids of all fitted rows.
    fitted_copies: Duplicates | None = None
    fitted_ids: Sequence[str] = ()

    def __init__(
        self,
        model: Clusterer,
        labels: np.ndarray,
        confidence: np.ndarray,
        outlier_scores: np.ndarray,
        embedding: np.ndarray,
        fitted: bool = False,
        min_confidence: float = 0,
    ) -> None:
        self.min_confidence, self.is_unassigned = min_confidence, confidence < min_confidence
        self.model, self.labels, self.confidence = model, labels, confidence
        self.outlier_scores, self.embedding, self.fitted = outlier_scores, embedding, fitted
        # A model of format 1 has neither outlier scores nor a hierarchy.
        self.has_outlier_scores = hasattr(model, "outlier_scores_")
        self.has_hierarchy = fitted and self.has_outlier_scores

    @classmethod
    def of_fit(cls, model: Clusterer) -> Self:
        scores = getattr(model, "outlier_scores_", np.zeros(len(model.labels_)))
        return cls(model, model.labels_, model.confidence_, scores, model.embedding_, fitted=True)

    @classmethod
    def of_batch(cls, model: Any, x: Any, min_confidence: float = 0, batch: Any = None) -> Self:
        (labels, confidence), outlier_scores, embedding = model.examine(x, batch=batch)
        return cls(model, labels, confidence, outlier_scores, embedding, False, min_confidence)

    @property
    def assigned_labels(self) -> np.ndarray:
        """The labels, with -1 for each row under ``min_confidence``."""
        return np.where(self.is_unassigned, -1, self.labels)

    @property
    def fitted_copy_count(self) -> int:
        return int((self.fitted_copies.duplicate_of >= 0).sum()) if self.fitted_copies else 0

    @property
    def duplicate_of(self) -> np.ndarray:
        return self.model.duplicate_of_ if self.has_hierarchy else np.full(len(self.labels), -1)

    @property
    def similarities(self) -> np.ndarray:
        """Each duplicate's similarity to its original; 0 for other rows, and where unknown."""
        if not self.has_hierarchy:
            return np.zeros(len(self.labels))
        return np.nan_to_num(self.model.duplicate_similarity_)

    @property
    def notes(self) -> tuple[str, ...]:
        """What the fit decided about a table."""
        return self.model.preparation_.notes if self.model.preparation_ else ()

    @property
    def stability(self) -> np.ndarray:
        """Each cluster's stability, or NaN where the model has none."""
        return getattr(self.model, "stability_", np.full(self.model.n_clusters_, np.nan))

    @cached_property
    def names(self) -> dict[int, str]:
        """The name of each cluster that has one, by its number."""
        pairs = zip(self.model.cluster_numbers_.tolist(), self.model.cluster_names_, strict=True)
        return {number: name for number, name in pairs if name}

    @cached_property
    def members(self) -> dict[int, np.ndarray]:
        """The rows of each cluster that has any, from the most typical to the most doubtful."""
        # Copies come last, or a few pictures of a cluster might all be the same.
        sureness = self.confidence - (self.duplicate_of >= 0) * self.confidence / 2
        ranked = rank_members(self.embedding, compact_labels(self.labels), sureness)
        return dict(zip(np.unique(self.labels).tolist(), ranked, strict=True))

    @cached_property
    def shown(self) -> np.ndarray:
        """The rows that a page or a map holds, ascending."""
        n = len(self.labels)
        if n <= MAX_ROWS:
            return np.arange(n)
        priority = np.random.default_rng(0).random(n)
        priority[np.argsort(-self.outlier_scores)[:KEPT_OUTLIERS]] += 1
        for rows in self.members.values():
            priority[rows[:KEPT_OF_EACH_CLUSTER]] += 2
        return np.sort(np.argsort(-priority)[:MAX_ROWS])

    @cached_property
    def rows_key(self) -> str:
        """A name for these rows, whatever their clusters."""
        n = len(self.labels)
        return f"{n}-{hashlib.sha256(self.embedding[:: n // 500 + 1].tobytes()).hexdigest()[:24]}"

    def of_shown(self, values: Any) -> Any:
        """Return the shown rows of ``values``, with no copy if those are all."""
        return values if len(self.shown) == len(self.labels) else values[self.shown]

    @cached_property
    def links(self) -> np.ndarray:
        """Near rows of each shown row, by their places among the shown."""
        if self.fitted and len(self.shown) == len(self.labels):
            return find_strongest_edges(sparse.csr_array(self.model.affinity_matrix_))
        return find_near_rows(self.of_shown(self.embedding), np.random.default_rng(0))

    @cached_property
    def whole_line(self) -> Line:
        """The model's hierarchy of all its rows."""
        return Line.of(self.model.linkage_)

    @cached_property
    def line(self) -> Line:
        """The hierarchy of the shown rows."""
        if self.has_hierarchy:
            return self.whole_line.select_rows(self.shown)
        return Line.of(self._pooled_linkage).select_rows(np.arange(len(self.shown)))

    @cached_property
    def new_groups(self) -> list[NewGroup]:
        """The groups of a batch's shown rows that the fit hardly had, the surest first."""
        if self.fitted:
            return []
        n, compared = len(self.shown), self._compared
        labels = np.r_[self.of_shown(self.labels), self.model.labels_[compared]]
        scale = len(self.model.labels_) / len(compared)
        return [
            NewGroup(np.sort(rows[rows < n]), round(scale * np.count_nonzero(rows >= n)))
            for rows in find_new_branches(self._pooled_linkage, labels, n)
        ]

    @cached_property
    def _compared(self) -> np.ndarray:
        """The fitted rows that a batch is set against."""
        if self.fitted:
            return np.empty(0, np.intp)
        count = max(len(self.shown), MIN_COMPARED)
        return sample_rows(len(self.model.labels_), count, np.random.default_rng(0))

    @cached_property
    def _pooled_linkage(self) -> np.ndarray:
        """A hierarchy of the shown rows and then the compared, in which a new kind stays whole."""
        points = np.r_[self.of_shown(self.embedding), self.model.embedding_[self._compared]]
        links = find_near_rows(points, np.random.default_rng(0))
        weights = np.broadcast_to(1 / np.arange(1, links.shape[1] + 1), links.shape)
        graph = build_symmetric_graph(Edges(links, weights).matrix())
        return build_linkage(
            graph, np.zeros(len(points), np.intp), points, np.full(len(points), -1)
        )

    @cached_property
    def positions(self) -> np.ndarray:
        """Where each shown row lies on the map."""
        # These steps are too small to gain from threads, which on a busy machine slow them.
        with use_single_thread():
            embedding = self.of_shown(self.embedding)
            return map_rows(embedding, self.links, self.line, np.random.default_rng(0))


def rank_members(
    embedding: np.ndarray, labels: np.ndarray, confidence: np.ndarray
) -> list[np.ndarray]:
    """Return each cluster's rows from the most typical to the most doubtful.

    Many rows are equally confident; of those, the nearest to the cluster's centre come first.
    """
    sizes = np.bincount(labels)
    centres = (encode_one_hot(labels).T @ embedding / sizes[:, None]).astype(embedding.dtype)
    distances = np.empty(len(labels))
    for block in split_rows(len(embedding), embedding.shape[1], 2**18):
        steps = embedding[block] - centres[labels[block]]
        distances[block] = np.einsum("nd,nd->n", steps, steps)
    order = np.lexsort((distances, -confidence.round(1), labels))
    return np.split(order, np.cumsum(sizes)[:-1])
