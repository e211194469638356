"""Latent classes (Lazarsfeld, 1950), for tables that are largely categories.

Each combination of levels is an island in a neighbour graph, so its cheapest cut follows any one
column. A mixture finds the groups that explain many columns at once. Within a class, categories
are independent, and numbers are Gaussian with a covariance that all classes share.
"""

from itertools import islice
from typing import NamedTuple

import numpy as np
import sklearn  # whose submodules load when first used
from scipy.special import entr, softmax

from dpsc_core.partition.constraints import Constraints
from dpsc_core.partition.partitioner import Partition
from dpsc_core.preprocessing.column_weights import MAX_TESTED
from dpsc_core.preprocessing.relevance import MIN_ROWS, find_dependent_columns, has_valley
from dpsc_core.runtime.blocks import split_rows

MIN_SHARE = 0.25  # of the columns, that are categories
MIN_LEVEL_SHARE = 0.05  # a value that fewer rows have makes no column a category
MAX_FLAGS = 50  # more columns of 0 and 1 are pixels or fingerprints, which have neighbours
MAX_TERMS, MAX_CLASSES = 2000, 50
STARTS, ROUNDS, TOLERANCE = 16, 60, 1e-4
TRIAL_STARTS, EARLY_STOPPING_ROUNDS = 6, 3  # in the search for the number of classes
RIDGE = 0.01  # of each number's variance, so that two near-copies of a column decide nothing
LEVEL_SCALES = (0.3, 1.4)  # starts are led by the numbers and by the categories in turn


class Terms(NamedTuple):
    """The columns of ``numbers``, and for each level its column and the value that marks it."""

    numbers: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    def encode(self, rows: np.ndarray) -> np.ndarray:
        return np.c_[rows[:, self.numbers], rows[:, self.columns] == self.values].astype(float)


class LatentClasses(NamedTuple):
    """Each class's log odds are ``terms.encode(rows) @ slopes + intercepts``."""

    terms: Terms
    slopes: np.ndarray
    intercepts: np.ndarray

    def assign(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's likeliest class, and its lead in probability over the next."""
        labels, margins = np.empty(len(rows), np.intp), np.empty(len(rows), np.float32)
        for block in split_rows(len(rows), sum(self.slopes.shape)):
            shares = softmax(self.terms.encode(rows[block]) @ self.slopes + self.intercepts, axis=1)
            labels[block] = shares.argmax(axis=1)
            margins[block] = np.diff(np.sort(shares, axis=1)[:, -2:]).sum(axis=1)
        return labels, margins

    def reorder_classes(self, order: np.ndarray) -> LatentClasses:
        return self._replace(slopes=self.slopes[:, order], intercepts=self.intercepts[order])


class ClassSearch(NamedTuple):
    """The ``best`` classes, the ``others`` that came next, and the evidence for each number."""

    best: LatentClasses
    others: list[LatentClasses]
    count_scores: dict[int, float]

    @property
    def class_count(self) -> int:
        return len(self.best.intercepts)

    def build_partition(self, found: Partition, rows: np.ndarray) -> Partition:
        """Return these classes of ``rows``, with the graph and the hierarchies of ``found``."""
        return found._replace(
            labels=self.best.assign(rows)[0],
            count_scores=self.count_scores,
            candidates=[other.assign(rows[found.sample_indices])[0] for other in self.others],
        )


def find_terms(sample: np.ndarray, source: np.ndarray, is_level: np.ndarray) -> Terms | None:
    """Sort prepared columns into numbers and levels, or return None if categories are too few.

    ``source`` is the table's column that each is from. Numbers with two values are categories too.
    """
    if len(source) > (MAX_TERMS if is_level.any() else MAX_FLAGS):
        return None
    low, high = sample.min(axis=0), sample.max(axis=0)
    at_low, at_high = (sample == low).sum(axis=0), (sample == high).sum(axis=0)
    flags = ~is_level & (at_low + at_high == len(sample))
    common = (is_level | flags) & (np.minimum(at_low, at_high) >= MIN_LEVEL_SHARE * len(sample))
    if len(set(source[common])) < max(1, MIN_SHARE * len(set(source[high > low]))):
        return None
    marked = (is_level | flags) & (high > low)
    return Terms(
        np.flatnonzero(~marked & (high > low)),
        np.r_[np.flatnonzero(marked), np.flatnonzero(flags)],
        np.r_[high[marked], low[flags]],
    )


def fit_latent_classes(
    sample: np.ndarray, terms: Terms, n_classes: int, rng: np.random.Generator, starts: int = STARTS
) -> list[tuple[float, LatentClasses]]:
    """Return the mean log likelihood and the classes from each of several starts, best first."""
    cells, d = terms.encode(sample), len(terms.numbers)
    numbers, marks = cells[:, :d], cells[:, d:]
    centre, spread = numbers.mean(axis=0), numbers.std(axis=0)
    numbers = (numbers - centre) / spread
    # A class for each value of a count would otherwise have no variance, and win.
    floor = RIDGE + np.array([np.median(np.diff(np.unique(x))) ** 2 / 12 for x in numbers.T])
    fits = []
    for start in range(starts):
        space = np.c_[numbers, LEVEL_SCALES[start % 2] * marks]
        state = rng.integers(2**31)
        seeds, _ = sklearn.cluster.kmeans_plusplus(space, n_classes, random_state=state)
        nearest = (2 * space @ seeds.T - np.square(seeds).sum(axis=1)).argmax(axis=1)
        fit, slopes, intercepts = _run_em(numbers, marks, floor, np.eye(n_classes)[nearest])
        slopes[:d] /= spread[:, None]
        fits.append((fit, LatentClasses(terms, slopes, intercepts - centre @ slopes[:d])))
    return sorted(fits, key=lambda pair: -pair[0])


def count_classes(
    sample: np.ndarray, terms: Terms, limit: int, rng: np.random.Generator, min_count: int = 1
) -> dict[int, float]:
    """Return the evidence for each number of classes against one, in nats a row, best first.

    That is Schwarz's criterion. With many rows it adds a class for any slight dependence, so
    beyond two the classes must also repay half of what they add to the entropy of the labels.
    """
    (single, cost), scores = _fit_single_class(sample, terms, rng), {1: 0.0}
    entropies = []
    for k in range(2, min(limit, MAX_CLASSES) + 1):
        fit, classes = fit_latent_classes(sample, terms, k, rng, TRIAL_STARTS)[0]
        entropies.append(entr(np.bincount(classes.assign(sample)[0]) / len(sample)).sum())
        penalty = (k - 1) * cost * np.log(len(sample)) + max(entropies[-1] - entropies[0], 0)
        scores[k] = float(fit - single - penalty / 2)
        if k >= max(max(scores, key=scores.__getitem__), min_count - 1) + EARLY_STOPPING_ROUNDS:
            break
    scores = {count: score for count, score in scores.items() if count >= min_count}
    return dict(sorted(scores.items(), key=lambda item: -item[1]))


def search_classes(
    sample: np.ndarray, terms: Terms, rows: np.ndarray, constraints: Constraints
) -> ClassSearch | None:
    """Fit to ``sample``, with enough of the distinct ``rows`` in each class.

    Return None if that fails, or if the classes asked for explain no more than chance (by Akaike's
    criterion), since they are then arbitrary.
    """
    rng, scores = np.random.default_rng(0), {}  # a resumed fit must find the same number
    min_count, max_count = constraints[:2]
    limit = min(len(rows), len(np.unique(sample, axis=0)), max_count)
    if min_count > min(limit, MAX_CLASSES):
        return None
    if min_count < max_count:
        scores = count_classes(sample, _drop_noise(sample, terms), limit, rng, min_count)

    def is_allowed(classes: LatentClasses) -> bool:
        labels = classes.assign(rows)[0]
        is_complete = len(np.unique(labels)) == len(classes.intercepts)
        return is_complete and constraints.allows_sizes(labels)

    for count in list(scores or [min_count])[: None if constraints.min_share else 1]:
        fits = fit_latent_classes(sample, terms, count, rng)
        single, cost = _fit_single_class(sample, terms, rng)
        if (min_count > 1 or not scores) and fits[0][0] - single <= (count - 1) * cost:
            return None
        if best := list(islice(filter(is_allowed, (fit[1] for fit in fits)), STARTS // 2)):
            return ClassSearch(best[0], best[1:], scores)
        scores.pop(count, None)
    return None


def _drop_noise(sample: np.ndarray, terms: Terms) -> Terms:
    """Omit the numbers with one mode and no relation to other terms.

    Several Gaussians fit a uniform or skewed column better than one, which is no sign of classes.
    """
    cells, count = terms.encode(sample), len(terms.numbers)
    if not count or len(cells) < MIN_ROWS or cells.shape[1] > MAX_TESTED:
        return terms
    is_dependent = find_dependent_columns(cells, np.arange(cells.shape[1]) >= count)[:count]
    has_modes = [has_valley((x - x.min()) / np.ptp(x)) for x in cells.T[:count]]
    return terms._replace(numbers=terms.numbers[is_dependent | has_modes])


def _fit_single_class(
    sample: np.ndarray, terms: Terms, rng: np.random.Generator
) -> tuple[float, float]:
    """Return the fit of a single class, and the parameters a row that each further one takes."""
    cells = terms.encode(sample)
    parameters = np.linalg.matrix_rank(np.atleast_2d(np.cov(cells.T)), hermitian=True) + 1
    return fit_latent_classes(sample, terms, 1, rng, 1)[0][0], parameters / len(sample)


def _run_em(
    numbers: np.ndarray, marks: np.ndarray, floor: np.ndarray, shares: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """EM from the classes' ``shares`` of each row, for centred ``numbers``."""
    n, cells, fit = len(numbers), np.c_[numbers, marks], -np.inf
    moments, prior = numbers.T @ numbers / n, marks.mean(axis=0)[:, None]
    for _ in range(ROUNDS):
        sizes = shares.sum(axis=0) + 1e-9
        means = numbers.T @ shares / sizes
        covariance = moments - (means * sizes / n) @ means.T + np.diag(floor)
        precision = np.linalg.inv(covariance)
        directions = precision @ means
        slopes = np.r_[directions, np.log((marks.T @ shares + prior) / (sizes + 1))]
        intercepts = np.log(sizes / n) - (means * directions).sum(axis=0) / 2
        odds = cells @ slopes + intercepts
        shares, before = softmax(odds, axis=1), fit
        totals = odds.max(axis=1) - np.log(shares.max(axis=1))
        shared = np.linalg.slogdet(covariance)[1] + (precision * (moments + np.diag(floor))).sum()
        fit = float(totals.mean() - shared / 2)
        if fit - before < TOLERANCE:
            break
    return fit, slopes, intercepts
