"""Removing batch effects from prepared rows, by Harmony (Korsunsky and others, 2019).

Soft k-means, with a penalty on clusters that hold few batches, alternates with a ridge regression
of each cluster's offset in each batch. A new batch is mapped onto the fitted clusters as in
Symphony (Kang and others, 2021). harmonypy cannot correct new rows, and is under the GPL.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from dpsc_core.graph.kmeans import compute_centroids, fit_kmeans
from dpsc_core.graph.labels import compact_labels, encode_one_hot, list_members
from dpsc_core.graph.search import find_nearest
from dpsc_core.graph.vectors import normalise_rows
from dpsc_core.runtime.blocks import sample_rows, split_rows

FITTED_ROWS, MIN_BATCH_SAMPLE = 10_000, 200
MAX_BATCHES, MAX_AXES = 1000, 50
MAX_CLUSTERS, CLUSTER_ROWS = 100, 30
SOFTNESS, DIVERSITY, RIDGE = 0.1, 2.0, 0.2  # Harmony's sigma, theta and alpha
MAX_DISTANCE_RATIO = 0.8  # a start at the batch's mean must fit this much better than none
ROUNDS, CLUSTERING_STEPS, UPDATE_BLOCKS, MAPPING_STEPS = 10, 4, 20, 4


class BatchCorrection(NamedTuple):
    """Each batch's offset in each of many small clusters.

    Attributes
    ----------
    names : tuple of str
    axes : ndarray of shape (width, d)
        To the space in which rows are assigned to clusters.
    centres : ndarray of shape (clusters, width)
    offsets : ndarray of shape (batches, clusters, width)
    log_priors : ndarray of shape (batches, clusters)
    is_unit : bool
        Whether rows have length 1, which they then keep.
    """

    names: tuple[str, ...]
    axes: np.ndarray
    centres: np.ndarray
    offsets: np.ndarray
    log_priors: np.ndarray
    is_unit: bool

    def apply(self, rows: np.ndarray, batches: np.ndarray | None = None) -> np.ndarray:
        """Return corrected ``rows``. Without ``batches``, each is of its likeliest fitted one."""
        corrected = rows.reshape(len(rows), -1).astype(np.float32)
        points = corrected @ self.axes
        if batches is None:
            batches = np.array(self.names)[self._infer_batches(points)]
        for indices in list_members(compact_labels(np.unique(batches, return_inverse=True)[1])):
            if (name := batches[indices[0]]) in self.names:
                index = self.names.index(name)
                offsets, log_priors = self.offsets[index], self.log_priors[index]
            else:
                sample = indices[sample_rows(len(indices), FITTED_ROWS, np.random.default_rng(0))]
                offsets, log_priors = self._estimate_offsets(corrected[sample]), 0
            shifted = (self.centres + offsets) @ self.axes
            for block in split_rows(len(indices), corrected.shape[1]):
                scores = _score_clusters(points[indices[block]], shifted) + log_priors
                corrected[indices[block]] -= softmax(scores, axis=1) @ offsets
        return (normalise_rows(corrected) if self.is_unit else corrected).reshape(rows.shape)

    def _infer_batches(self, points: np.ndarray) -> np.ndarray:
        shifted = (self.centres + self.offsets) @ self.axes
        best_scores = [
            (_score_clusters(points, centres) + log_priors).max(axis=1)
            for centres, log_priors in zip(shifted, self.log_priors, strict=True)
        ]
        return np.argmax(best_scores, axis=0)

    def _estimate_offsets(self, rows: np.ndarray) -> np.ndarray:
        offsets, points = np.zeros_like(self.centres), rows @ self.axes
        for _ in range(MAPPING_STEPS):
            weights = softmax(_score_clusters(points, (self.centres + offsets) @ self.axes), axis=1)
            counts = weights.sum(axis=0)[:, None]
            residuals = weights.T @ rows - counts * self.centres
            # A cluster with few rows takes the batch's mean offset, and a small batch none.
            shared = residuals.sum(axis=0) / (len(rows) + CLUSTER_ROWS)
            offsets = (residuals + CLUSTER_ROWS * shared) / (counts + CLUSTER_ROWS)
        return offsets


def check_batches(batch: Any, row_count: int) -> np.ndarray:
    """Return the argument ``batch`` as an array of names, one for each row."""
    values = np.asarray(batch, dtype=object)
    if values.shape != (row_count,):
        raise ValueError(f"batch has shape {values.shape}; expected ({row_count},).")
    names = np.array([str(value).removesuffix(".0") for value in values])
    if (is_missing := np.isin(names, ["", "None", "nan", "<NA>", "NaT"])).any():
        raise ValueError(f"batch is missing for row {is_missing.argmax()} (from 0).")
    return names


def fit_batch_correction(rows: np.ndarray, batches: np.ndarray) -> BatchCorrection | None:
    """Fit to a sample of ``rows``, whose ``batches`` are from :func:`check_batches`."""
    names, codes = np.unique(batches, return_inverse=True)
    if len(names) == 1:
        return None
    if len(names) > min(MAX_BATCHES, len(rows) // 3):
        raise ValueError(
            f"batch has {len(names):,} distinct values in {len(rows):,} rows; expected at most "
            f"{MAX_BATCHES:,}, and three rows for each on average."
        )
    rng = np.random.default_rng(0)
    quotas = np.maximum(MIN_BATCH_SAMPLE, np.bincount(codes) * FITTED_ROWS // len(rows))
    groups = zip(list_members(codes), quotas, strict=True)
    sample = rng.permutation(np.concatenate([rng.permutation(g)[:quota] for g, quota in groups]))
    flat, codes = rows[sample].reshape(len(sample), -1).astype(np.float32), codes[sample]
    mean, is_unit = flat.mean(axis=0), bool(np.allclose(np.vecdot(flat, flat), 1, atol=0.01))
    flat -= mean
    axes = _compute_axes(flat, codes)
    # Harmony's penalty cannot join batches that do not overlap, so each is first translated.
    shifts = _estimate_shifts(flat @ axes, codes) @ np.linalg.pinv(axes)
    flat -= shifts[codes]
    weights = _run_harmony(flat @ axes, codes, rng)
    centres, offsets = _regress_offsets(flat, codes, weights)
    counts = encode_one_hot(codes).T @ weights
    log_priors = np.log(counts / counts.sum(axis=1, keepdims=True) + 1e-6)
    offsets += shifts[:, None]
    return BatchCorrection(
        tuple(names.tolist()), axes, centres + mean, offsets, log_priors, is_unit
    )


def _compute_axes(centred: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return principal axes, scaled so that rows lie about 1 from their batch's mean."""
    axes = np.eye(centred.shape[1], min(centred.shape[1], MAX_AXES), dtype=np.float32)
    if centred.shape[1] > MAX_AXES:
        from sklearn.utils.extmath import randomized_svd

        axes = randomized_svd(centred, MAX_AXES, random_state=0)[2].T
    points = centred @ axes
    return axes / (
        np.sqrt(np.square(points - compute_centroids(points, codes)[codes]).sum(axis=1).mean()) or 1
    )


def _run_harmony(points: np.ndarray, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return each row's weight in each cluster."""
    one_hot = np.eye(codes.max() + 1, dtype=np.float32)[codes]
    cluster_count = int(np.clip(len(points) // CLUSTER_ROWS, 1, MAX_CLUSTERS))
    corrected, batch_shares = points, one_hot.mean(axis=0)[:, None]
    centres = compute_centroids(
        corrected, compact_labels(fit_kmeans(corrected, cluster_count, 1, rng))
    )
    weights = softmax(_score_clusters(corrected, centres), axis=1)
    for _ in range(ROUNDS):
        for _ in range(CLUSTERING_STEPS):
            centres = weights.T @ corrected / weights.sum(axis=0)[:, None].clip(1e-9)
            scores, observed = _score_clusters(corrected, centres), one_hot.T @ weights
            for block in np.array_split(rng.permutation(len(points)), UPDATE_BLOCKS):
                observed = (observed - one_hot[block].T @ weights[block]).clip(0)
                expected = batch_shares * observed.sum(axis=0)
                penalty = DIVERSITY * np.log((2 * expected + 1) / (observed + expected + 1))
                weights[block] = softmax(scores[block] + penalty[codes[block]], axis=1)
                observed += one_hot[block].T @ weights[block]
        offsets, corrected = _regress_offsets(points, codes, weights)[1], points.copy()
        for indices, of_batch in zip(list_members(codes), offsets, strict=True):
            corrected[indices] -= weights[indices] @ of_batch
    return weights


def _estimate_shifts(points: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return each batch's translation from the largest, by trimmed iterative closest points.

    The difference of their means would not do where only one of them has some cluster.
    """
    reference = points[codes == np.bincount(codes).argmax()][: 5 * MIN_BATCH_SAMPLE]

    def register(batch: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, float]:
        for _ in range(ROUNDS):
            residuals = batch - shift - reference[find_nearest(batch - shift, reference)]
            distances = np.linalg.norm(residuals, axis=1)
            shift = shift + residuals[distances <= np.quantile(distances, 1 / 3)].mean(axis=0)
        return shift, distances.mean()

    shifts = []
    for indices in list_members(codes):
        batch = points[indices[:MIN_BATCH_SAMPLE]]
        near, near_distance = register(batch, np.zeros_like(batch[0]))
        far, far_distance = register(batch, batch.mean(axis=0) - reference.mean(axis=0))
        shifts.append(far if far_distance < MAX_DISTANCE_RATIO * near_distance else near)
    return np.array(shifts)


def _regress_offsets(
    rows: np.ndarray, codes: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each cluster's intercept, and its ridge coefficient for each batch."""
    groups = list_members(codes)
    counts = np.array([weights[indices].sum(axis=0) for indices in groups])[..., None]
    sums = np.array([weights[indices].T @ rows[indices] for indices in groups])
    expected = counts.sum(axis=0) * counts.sum(axis=1, keepdims=True) / len(rows)
    ridges = RIDGE * expected + 1e-6
    shrinkage = ridges / (counts + ridges)
    centres = (shrinkage * sums).sum(axis=0) / (shrinkage * counts).sum(axis=0).clip(1e-12)
    return centres, (sums - counts * centres) / (counts + ridges)


def _score_clusters(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the negative squared distances, up to a constant for each row, over the softness."""
    return (2 * points @ centres.T - np.vecdot(centres, centres)) / SOFTNESS
