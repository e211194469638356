"""Making a partition agree with a few known labels."""

from typing import Any

import numpy as np
from scipy import sparse

from dpsc_core.graph.labels import compact_labels, encode_one_hot
from dpsc_core.graph.propagation import propagate_labels

DIFFUSION_STEPS = 200


def check_known(known: Any, n_rows: int, max_count: int) -> tuple[np.ndarray | None, list[str]]:
    """Return each row's label from 0, and each label's name: itself if it is text, or else "".

    A label of -1, None, NaN or "" gives -1. If all do, there is no array.
    """
    values = np.asarray(known, dtype=object)
    if values.shape != (n_rows,):
        raise ValueError(
            f"known must hold one label for each of {n_rows} rows; got {values.shape}."
        )
    codes: dict[Any, int] = {}
    found = [-1 if _is_unknown(v) else codes.setdefault(v, len(codes)) for v in values]
    if len(codes) > max_count:
        raise ValueError(f"{len(codes)} known labels cannot be kept apart in {max_count} clusters.")
    names = [str(label) if isinstance(label, str) else "" for label in codes]
    return np.array(found, np.intp) if codes else None, names


def _is_unknown(label: Any) -> bool:
    """Text such as "None" is a name, but an array of text holds -1 as "-1"."""
    blanks = ("-1", "") if isinstance(label, str) else ("-1", "-1.0", "None", "nan", "<NA>")
    return str(label) in blanks


def enforce_known_labels(
    graph: sparse.csr_array, labels: np.ndarray, known: np.ndarray, n_clusters: int | None
) -> np.ndarray:
    """Return labels in which rows of one ``known`` label are together, and others apart.

    A cluster stays as it is if it holds just one label's known rows, or none and there is room for
    it among ``n_clusters``. The other rows are shared out among the known labels.
    """
    given, n_known = known >= 0, known.max() + 1
    counts = np.zeros((labels.max() + 1, n_known))
    np.add.at(counts, (labels[given], known[given]), 1)
    held, usual = counts.sum(axis=1), counts.argmax(axis=1)
    settled = (counts.max(axis=1) == held) & (held == counts.sum(axis=0)[usual])
    room = np.count_nonzero(held == 0) if n_clusters is None else n_clusters - n_known
    between = (encode_one_hot(labels).T @ graph @ encode_one_hot(labels)).toarray()
    closed = between.diagonal() / between.sum(axis=1).clip(1e-9)
    free = np.lexsort((-closed, held / np.bincount(labels), settled))[:room]
    fate = np.where(settled, usual, -1)
    fate[free] = n_known + np.arange(len(free))
    disputed = (fate[labels] < 0) | (given & ~settled[labels])
    result = fate[labels]
    result[disputed] = _run_poisson_learning(graph[disputed][:, disputed], known[disputed])
    result = compact_labels(np.where(given, known, result))
    return propagate_labels(graph, result, fixed=given | ~disputed)


def _run_poisson_learning(graph: sparse.csr_array, seeds: np.ndarray) -> np.ndarray:
    """Label rows by Poisson learning (Calder and others, 2020), which suits very few seeds."""
    names, codes = np.unique(seeds[seeds >= 0], return_inverse=True)
    if len(names) < 2:
        return np.full(len(seeds), names[0] if len(names) else 0)
    sources = np.zeros((len(seeds), len(names)), np.float32)
    sources[seeds >= 0, codes] = 1 / np.bincount(codes)[codes]
    sources -= sources.mean(axis=1, keepdims=True)
    degrees, potential = graph.sum(axis=1).clip(1e-9)[:, None], np.zeros_like(sources)
    for _ in range(DIFFUSION_STEPS):
        potential = (sources + graph @ potential) / degrees
    return names[potential.argmax(axis=1)]
