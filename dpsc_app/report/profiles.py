"""Which columns set each cluster apart from the other rows."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dpsc_app.report.packing import round_or_null
from dpsc_app.report.table import Table
from dpsc_core.graph.labels import encode_one_hot
from dpsc_core.runtime.blocks import split_rows


class Contrasts(NamedTuple):
    """Means ``(clusters, d)`` inside and outside, and their gaps in standard deviations.

    For a category they are the shares of ``category``, its value most peculiar to the cluster.
    """

    inside: np.ndarray
    outside: np.ndarray
    gaps: np.ndarray
    category: dict[int, np.ndarray]


def compute_contrasts(table: Table, labels: np.ndarray) -> Contrasts:
    """Compare each cluster with the rest. ``labels`` run from 0 with none unused."""
    inside, outside, gaps = _compare(table.values, labels)
    if table.counts:  # or every column would mark the cluster with the largest totals
        even = table.normalize_counts()
        gaps = _compare(even.log1p() if sparse.issparse(even) else np.log1p(even), labels)[2]
    category = {}
    for j, column in enumerate(table.columns):
        if column.categories:
            codes = np.nan_to_num(table.values[:, j], nan=len(column.categories)).astype(np.intp)
            shares = _compare(encode_one_hot(codes)[:, : len(column.categories)], labels)
            category[j] = shares[2].argmax(axis=1)
            for whole, part in zip((inside, outside, gaps), shares, strict=True):
                whole[:, j] = part[np.arange(len(part)), category[j]]
    return Contrasts(inside, outside, gaps, category)


def rank_columns(table: Table, found: Contrasts, count: int) -> np.ndarray:
    """Return ``count`` columns for each cluster, best first. Counts mark one by being high."""
    strength = found.gaps if table.counts else np.abs(found.gaps)
    return np.argsort(-strength, axis=1, kind="stable")[:, :count]


def build_profiles(table: Table, labels: np.ndarray, count: int) -> list[list[dict[str, Any]]]:
    """Describe each cluster by its ``count`` most telling columns, in their own units."""
    found = compute_contrasts(table, labels)
    markers = _compare_counts(table, labels) if table.counts else {}

    def entry(cluster: int, j: int) -> dict[str, Any]:
        column, means = table.columns[j], (found.inside[cluster, j], found.outside[cluster, j])
        if j in found.category:
            value = column.categories[found.category[j][cluster]]
            facts = {"value": value, "share": means[0], "share_elsewhere": means[1]}
        else:
            facts = {
                "mean": column.own_value(means[0]),
                "mean_elsewhere": column.own_value(means[1]),
            }
        for name, values in markers.items():
            [facts[name]] = round_or_null(values[cluster, [j]], 3)
        return {"column": column.name, **facts, "gap": round(found.gaps[cluster, j], 3)}

    return [
        [entry(cluster, j) for j in columns if found.gaps[cluster, j]]
        for cluster, columns in enumerate(rank_columns(table, found, count).tolist())
    ]


def _compare_counts(table: Table, labels: np.ndarray) -> dict[str, np.ndarray]:
    """Return the fold change of the normalised means, and the shares of non-zero rows."""
    inside, outside, _ = _compare(table.normalize_counts(), labels)
    share, share_elsewhere, _ = _compare((table.values > 0).astype(np.float32), labels)
    fold_change = np.full_like(inside, np.nan)
    np.divide(inside, outside, out=fold_change, where=share_elsewhere > 0)
    return {"fold_change": fold_change, "share": share, "share_elsewhere": share_elsewhere}


def _compare(values: Any, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    one_hot, origin = encode_one_hot(labels).astype(float), np.zeros(values.shape[1])
    if sparse.issparse(values):
        values = values.astype(float)
        sums, squares = (one_hot.T @ values).toarray(), values.power(2).sum(axis=0)
        sizes = np.bincount(labels)[:, None]
    else:
        sums, sizes = np.zeros((2, one_hot.shape[1], values.shape[1]))
        squares = np.zeros_like(origin)
        origin += np.nan_to_num(np.fmin.reduce(values[:100]))  # keeps digits far from zero
        for block in split_rows(len(values), values.shape[1], 2**20):
            shifted = values[block] - origin
            gaps = np.isnan(shifted)
            shifted[gaps] = 0
            sums += one_hot[block].T @ shifted
            sizes += one_hot[block].T @ ~gaps
            squares += np.einsum("nd,nd->d", shifted, shifted)
    total, n = sums.sum(axis=0), sizes.sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        inside, outside = sums / sizes, (total - sums) / (n - sizes)
        gaps = (inside - outside) / np.sqrt(squares / n - (total / n) ** 2)
    return inside + origin, outside + origin, np.where(np.isfinite(gaps), gaps, 0)
