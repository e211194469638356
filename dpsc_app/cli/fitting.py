"""Fitting and scoring, with what the user is told about each."""

import difflib
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from dpsc_app.cli.methods import CLASS_NAMES, Method, import_estimator_class
from dpsc_app.cli.terminal import print_message, show_progress
from dpsc_core import metrics
from dpsc_core.estimator import Clusterer
from dpsc_core.partition.outlier_scores import OUTLIER_THRESHOLD
from dpsc_core.runtime.formatting import format_count, format_list

RUNNERS_UP = 4
SIZES_SHOWN = 20
MIN_STABILITY = 0.6


def check_parameters(method: Method, parameters: dict[str, Any]) -> None:
    """Refuse a name that the estimator does not have, before anything is read."""
    name = CLASS_NAMES[method]
    known = import_estimator_class(name)().get_params(deep=False)
    for unknown in sorted(parameters.keys() - known.keys()):
        close = difflib.get_close_matches(unknown, known, 1)
        advice = f"Did you mean {close[0]}? " if close else ""
        raise ValueError(f"{name} has no parameter {unknown!r}. {advice}It has {', '.join(known)}.")


def fit(method: Method, parameters: dict[str, Any], rows: Any, **guidance: Any) -> Clusterer:
    """Fit ``method`` to ``rows`` and say what it found; ``guidance`` is passed to ``fit``."""
    name, start = CLASS_NAMES[method], time.perf_counter()
    with show_progress(f"starting {name}"):
        model = import_estimator_class(name)(**parameters).fit(rows, **guidance)
    for note in model.preparation_.notes if model.preparation_ else ():
        print_message(f"  {note}")
    device = f" on {model.device_}" if hasattr(model, "device_") else ""
    seconds = time.perf_counter() - start
    print_message(
        f"Found {format_count(model.n_clusters_, 'cluster')} with {name}{device} in {seconds:.1f} s"
    )
    print_clusters(model)
    if len(model.count_scores_) > 1:
        best, *rest = [f"{k} ({score:.3g})" for k, score in model.count_scores_.items()]
        print_message(f"  best number (score): {best}; runners-up: {', '.join(rest[:RUNNERS_UP])}")
    return model


def print_clusters(model: Clusterer) -> None:
    """Say how large and how stable each cluster is, and what rows stand out."""
    print_sizes(count_sizes(model.labels_, model.cluster_numbers_))
    if model._sample_weight is not None:
        weights = count_sizes(model.labels_, model.cluster_numbers_, model._sample_weight)
        print_message(
            f"  weights: {format_list([f'{weight:.10g}' for weight in weights], SIZES_SHOWN)}"
        )
    pairs = zip(model.cluster_numbers_, model.cluster_names_, strict=True)
    if names := [f"{number} {name}" for number, name in pairs if name]:
        print_message(
            f"  names: {format_list(names, SIZES_SHOWN, '; ' if model._keywords else ', ')}"
        )
    if model.n_clusters_ > 1:
        values = [f"{value:.2f}" for value in model.stability_]
        print_message(f"  stability: {format_list(values, SIZES_SHOWN)}")
    if len(unstable := model.cluster_numbers_[model.stability_ < MIN_STABILITY]):
        numbers = format_list(list(map(str, unstable)), SIZES_SHOWN)
        print_message(f"  check the clusters that another sample may not show: {numbers}")
    outliers = int((model.outlier_scores_ > OUTLIER_THRESHOLD).sum())
    copies = int((model.duplicate_of_ >= 0).sum())
    if outliers or copies:
        print_message(f"  {format_count(outliers, 'outlier')}, {format_count(copies, 'duplicate')}")


def count_sizes(labels: np.ndarray, numbers: np.ndarray, weights: Any = None) -> np.ndarray:
    return np.bincount(labels, weights, numbers[-1] + 1)[numbers]


def print_sizes(sizes: Iterable[int]) -> None:
    print_message(f"  sizes: {format_list(list(map(str, sizes)), SIZES_SHOWN)}")


def print_changes(old: np.ndarray, old_numbers: np.ndarray, new: np.ndarray) -> None:
    """Print where the rows of each new cluster fall under the old model."""
    print_message("  cluster <- the old model's clusters for its rows")
    for number in np.unique(new):
        sources, counts = np.unique_counts(old[new == number])
        parts = [f"{sources[i]} ({counts[i]:,})" for i in np.argsort(-counts, kind="stable")]
        print_message(
            f"  {number}{'' if number in old_numbers else ' (new)'} <- "
            + format_list(parts, RUNNERS_UP)
        )
    if gone := list(map(str, np.setdiff1d(old_numbers, new))):
        print_message(f"  no longer found: {format_list(gone, SIZES_SHOWN)}")


def score(classes: np.ndarray | None, labels: np.ndarray) -> dict[str, float]:
    """Print and return the scores against the true ``classes``, if there are any."""
    if classes is None or not (is_labelled := classes.astype(str) != "").any():
        return {}
    if not is_labelled.all():
        print_message(
            f"Not scored: {format_count(int((~is_labelled).sum()), 'row')} with no true label"
        )
    classes, labels = classes[is_labelled], labels[is_labelled]
    measures = {"ACC": metrics.accuracy, "NMI": metrics.nmi, "purity": metrics.purity}
    scores = {name: measure(classes, labels) for name, measure in measures.items()}
    figures = ", ".join(f"{name} {value:.1%}" for name, value in scores.items())
    print_message(f"Against the true labels: {figures}")
    return scores
