"""From prepared input and a user's requirements to the problem that a method solves."""

from typing import Any, NamedTuple

import numpy as np

from dpsc_core.partition.constraints import Constraints, check_constraints, compute_min_size
from dpsc_core.partition.known_labels import check_known
from dpsc_core.partition.latent_classes import ClassSearch, find_terms, search_classes
from dpsc_core.preprocessing.columns import FITTED_ROWS, Columns, draw_capped_sample
from dpsc_core.preprocessing.copy_search import check_duplicate_threshold, merge_copies
from dpsc_core.preprocessing.duplicates import DistinctRows, find_first_copies, remove_duplicates
from dpsc_core.preprocessing.sample_weights import draw_by_weight, repeat_by_weight
from dpsc_core.preprocessing.similarity import ComparisonSpace
from dpsc_core.schema import PreparedInput


class Problem(NamedTuple):
    """The rows to cluster, and what is required of the clusters.

    Attributes
    ----------
    distinct : DistinctRows
    duplicate_of : ndarray of shape (n,)
    cluster_count : int or "auto"
    constraints : Constraints
    known : ndarray of shape (n,) or None
        Each row's known label as an index in ``known_names``, or -1.
    known_names : list of str
    """

    distinct: DistinctRows
    duplicate_of: np.ndarray
    cluster_count: int | str
    constraints: Constraints
    known: np.ndarray | None
    known_names: list[str]


def define_problem(
    data: PreparedInput,
    spaces: list[ComparisonSpace],
    n_clusters: Any,
    min_cluster_size: Any,
    duplicate_threshold: float | None,
    known: Any,
) -> Problem:
    """Check the requirements, remove the duplicates in ``spaces``, and apply the rows' weights."""
    rows, weights, names = data.rows, data.weights, list[str]()
    check_duplicate_threshold(duplicate_threshold)
    first = find_first_copies(rows)
    for space in spaces[1:]:
        first = merge_copies(space, first, space.resolve_threshold(duplicate_threshold))
    sizes = np.bincount(first, weights)
    total = float(sizes.sum())
    min_size = compute_min_size(min_cluster_size, total)
    count, constraints = check_constraints(
        n_clusters, min_size, total, int(np.count_nonzero(sizes))
    )
    if known is not None:
        known, names = check_known(known, len(rows), constraints.max_count)

    min_count = constraints.min_count if constraints.min_count > 1 else count
    distinct = remove_duplicates(rows, first, min_count, spaces[0], duplicate_threshold)
    distinct = distinct if known is None else distinct.separate_known(rows, known)
    duplicate_of = distinct.find_duplicates()
    if weights is not None:
        is_known = np.zeros(len(rows), bool) if known is None else known >= 0
        distinct = repeat_by_weight(distinct, weights, spaces[0], is_known)
    constraints = constraints._replace(row_sizes=distinct.compute_multiplicities())
    return Problem(distinct, duplicate_of, count, constraints, known, names)


def search_latent_classes(
    rows: np.ndarray, mapping: Columns, problem: Problem
) -> ClassSearch | None:
    """Fit latent classes to the prepared ``rows``, if their table is largely categories."""
    drawn = rows[draw_by_weight(problem.distinct.weights)]
    sample = draw_capped_sample(drawn, np.random.default_rng(0))
    if (terms := find_terms(sample, *mapping.sources())) is None:
        return None
    if not len(terms.numbers):  # equal rows are then frequencies, and no copies
        sample = np.tile(sample, (max(1, min(len(drawn), FITTED_ROWS) // len(sample)), 1))
    return search_classes(sample, terms, rows[problem.distinct.kept], problem.constraints)
