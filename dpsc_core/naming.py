"""The number and the name of each cluster: by size, from an earlier model, or by known labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy  # whose submodules load when first used

MIN_OVERLAP = 0.2  # of a new cluster's rows, each weighted by the old model's confidence


def number_clusters(
    labels: np.ndarray, weights: np.ndarray | None, like: Any = None
) -> tuple[np.ndarray, int]:
    """Return each cluster's number, and the first number that no model has used.

    ``like`` is an earlier model, with its assignment of the same rows.
    """
    if like is None:
        return number_by_size(labels, weights), int(labels.max()) + 1
    model, (old_labels, confidence) = like
    numbers = match_numbers(labels, old_labels, confidence, model._next_number)
    return numbers, max(model._next_number, int(numbers.max()) + 1)


def number_by_size(labels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return a number for each cluster: by falling size, and on a tie by first row."""
    used, first = np.unique(labels, return_index=True)
    return np.argsort(np.lexsort((first, -np.bincount(labels, weights)[used])))


def match_numbers(
    labels: np.ndarray, old: np.ndarray, confidence: np.ndarray, next_number: int
) -> np.ndarray:
    """Give each cluster the ``old`` number that its rows mostly get, or else an unused one."""
    overlap = np.zeros((labels.max() + 1, next_number))
    np.add.at(overlap, (labels, old), confidence)
    overlap[overlap < MIN_OVERLAP * np.bincount(labels)[:, None]] = 0
    clusters, matches = scipy.optimize.linear_sum_assignment(overlap, maximize=True)
    numbers = np.full(len(overlap), -1)
    numbers[clusters] = np.where(overlap[clusters, matches] > 0, matches, -1)
    new = [cluster for cluster in np.argsort(number_by_size(labels)) if numbers[cluster] < 0]
    numbers[new] = next_number + np.arange(len(new))
    return numbers


def merge_names(
    earlier: Mapping[int, str], labels: np.ndarray, known: np.ndarray | None, known_names: list[str]
) -> dict[int, str]:
    """Return the name of each cluster number: that of its ``known`` rows, or its earlier one."""
    if known is None:
        return dict(earlier)
    pairs = np.unique(np.c_[labels, known][known >= 0], axis=0).tolist()
    given = {number: known_names[label] for number, label in pairs if known_names[label]}
    return {number: name for number, name in earlier.items() if name not in known_names} | given
