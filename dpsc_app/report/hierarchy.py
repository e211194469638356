"""The hierarchy as the page walks it: rows in a line, and the levels at which the line is cut."""

from itertools import compress, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from dpsc_app.report.packing import round_or_null
from dpsc_core.estimator import Clusterer
from dpsc_core.graph.labels import compact_labels
from dpsc_core.naming import number_by_size
from dpsc_core.runtime.threads import parallel_map
from dpsc_core.text.keywords import build_names

EVERY_COUNT = 24  # up to this many clusters, every number is on offer
NEAR_COUNTS = 6  # and so are this many on each side of the fitted number
SPACED_COUNTS = 20
FINEST = 4  # times the fitted number
SUGGESTED, PEAKS = 5, 3
RIVAL = 0.75  # of the best number's evidence, under which another is not worth a look


class Line(NamedTuple):
    """Rows in an ``order`` that keeps every cluster of every level together.

    ``apart_from[i]`` is the number of clusters from which ``order[i]`` begins a cluster.
    """

    order: np.ndarray
    apart_from: np.ndarray

    @classmethod
    def of(cls, linkage: np.ndarray) -> Self:
        """
        >>> Line.of(np.array([[0, 2, 0.1, 2], [1, 3, 0.5, 3]]))
        Line(order=array([1, 0, 2]), apart_from=array([1, 2, 3]))
        """
        n = len(linkage) + 1
        left, right = linkage[:, :2].astype(np.intp).T
        first, second = left.tolist(), right.tolist()
        widths = np.r_[np.ones(n), linkage[:, 3]][left].astype(np.intp).tolist()
        starts = [0] * (2 * n - 1)
        for merge in reversed(range(n - 1)):
            starts[first[merge]] = starts[n + merge]
            starts[second[merge]] = starts[n + merge] + widths[merge]
        places, apart_from = np.array(starts), np.ones(n, np.intp)
        apart_from[places[right]] = np.arange(n, 1, -1)
        return cls(np.argsort(places[:n]), apart_from)

    def select_rows(self, rows: np.ndarray) -> Self:
        """Keep the ascending ``rows``, and call them by their places in that list."""
        places = np.flatnonzero(np.isin(self.order, rows))
        apart_from = np.minimum.reduceat(
            self.apart_from[: places[-1] + 1], np.r_[0, places[:-1] + 1]
        )
        return type(self)(np.searchsorted(rows, self.order[places]), apart_from)

    def labels(self, begins: np.ndarray) -> np.ndarray:
        """Return each row's stretch of the line, where ``begins`` marks the start of each."""
        labels = np.empty(len(self.order), np.intp)
        labels[self.order] = np.cumsum(begins) - 1
        return labels


def compute_levels(model: Clusterer, line: Line, rows: np.ndarray) -> list[dict[str, Any]]:
    """Describe each number of clusters on offer, with its clusters in the order of the ``line``.

    From level to level a cluster's largest part keeps its number, and so its colour.
    Clusters that have none of the page's ``rows`` are left out.
    """
    fitted = model.n_clusters_
    suggested = _find_close_counts(model.count_scores_)
    counts = _list_counts(fitted, suggested, model.compute_max_cluster_count())
    starts = {count: np.flatnonzero(line.apart_from <= count) for count in counts}
    sizes = {count: np.diff(starts[count], append=len(line.order)) for count in counts}
    numbers = {fitted: model.labels_[line.order[starts[fitted]]]}

    def heirs(coarse: int, fine: int) -> np.ndarray:
        parents = np.searchsorted(starts[coarse], starts[fine], "right") - 1
        return np.lexsort((-sizes[fine], parents))[np.searchsorted(parents, np.arange(coarse))]

    at, unused = counts.index(fitted), int(model.cluster_numbers_[-1]) + 1
    for coarse, fine in pairwise(counts[at:]):
        numbers[fine] = np.full(fine, -1)
        numbers[fine][heirs(coarse, fine)] = numbers[coarse]
        numbers[fine][numbers[fine] < 0] = unused + coarse - fitted + np.arange(fine - coarse)
    for coarse, fine in reversed(list(pairwise(counts[: at + 1]))):
        numbers[coarse] = numbers[fine][heirs(coarse, fine)]

    def level(count: int) -> dict[str, Any]:
        labels = line.labels(line.apart_from <= count)
        stability = model.compute_cut_stability(count, line.order[starts[count]])
        shown = np.bincount(labels[rows], minlength=count) > 0
        names = _name_clusters(model, labels, line.order[starts[count]])
        return {
            "keywordNames": list(compress(names, shown)),
            "count": count,
            "numbers": numbers[count][shown].tolist(),
            "stability": round_or_null(stability[shown], 2),
        }

    offered = parallel_map(level, counts)
    suggested = suggested or _find_stable_counts(offered)
    return [one | {"suggested": one["count"] in suggested} for one in offered]


def _name_clusters(model: Clusterer, labels: np.ndarray, first_rows: np.ndarray) -> list[str]:
    """Return the keyword names of a level's clusters, as ``recut`` gives them."""
    if model._terms is None:
        return []
    if len(first_rows) == model.n_clusters_:
        keywords, numbers = model._keywords, compact_labels(model.labels_)[first_rows]
    else:
        numbers = number_by_size(labels)
        keywords = model._terms.find_keywords(numbers[labels], model.duplicate_of_ < 0)
    names = build_names(keywords)
    return [names[number] for number in numbers]


def _find_close_counts(evidence: dict[int, float]) -> list[int]:
    best = max(evidence.values(), default=0)
    return [k for k, score in evidence.items() if score >= min(best, RIVAL * best)][:SUGGESTED]


def _find_stable_counts(offered: list[dict[str, Any]]) -> list[int]:
    """A fit that was given its number weighed no other, so suggest the peaks of stability."""
    means = np.array([0, *(np.mean(level["stability"]) for level in offered[1:]), np.inf])
    peaks = [i for i in range(1, len(offered)) if means[i - 1] <= means[i] > means[i + 1]]
    peaks = sorted(peaks, key=lambda i: -means[i])[:PEAKS]
    return _find_close_counts({offered[i]["count"]: means[i] for i in peaks})


def _list_counts(fitted: int, suggested: list[int], most: int) -> list[int]:
    near = range(fitted - NEAR_COUNTS, fitted + NEAR_COUNTS + 1)
    spaced = np.geomspace(EVERY_COUNT, max(FINEST * fitted, EVERY_COUNT), SPACED_COUNTS).round()
    counts = {*range(1, EVERY_COUNT), *near, *suggested, *spaced.tolist()}
    return sorted(int(count) for count in counts if 1 <= count <= most or count == fitted)
