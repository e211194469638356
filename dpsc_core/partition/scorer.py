"""The learned score: small perceptrons, evaluated in NumPy. ``benchmarks.scorer`` trains them."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from dpsc_core.partition.finalists import FinalistFeatures

WEIGHTS_PATH = Path(__file__).with_name("scorer.npz")
MAX_STANDARD_SCORE = 5  # inputs are clipped here, so that unusual data cannot extrapolate far
CORRECTION_HEADROOM = 0.06
# A cluster's weights in its partition's mean scores. The adjusted Rand index counts pairs of rows,
# so the first, which is corrected to give the total, is more than proportional to the size.
SIZE_EXPONENTS = (1.5, 1, 0)

type Weights = dict[str, Any]


class PartitionScores(NamedTuple):
    """Each partition's expected adjusted Rand index, and the chance that there are no clusters."""

    expected_indices: np.ndarray
    null_probability: float


class Scorer(NamedTuple):
    """The weights that score one cluster, correct a partition's total, and detect no clusters."""

    cluster_weights: Weights
    partition_weights: Weights
    null_weights: Weights

    def select_member(self, member: int) -> Scorer:
        """Return one ``member`` of the ensemble; each was trained without some data sets."""
        return Scorer(
            *(
                {name: array[[member]] if array.ndim > 1 else array for name, array in part.items()}
                for part in self
            )
        )

    def score_clusters(self, features: np.ndarray, cluster_count: int) -> np.ndarray:
        """Return each cluster's expected kappa with its best class; a count of 0 is unknown."""
        inputs = append_cluster_count(features, np.full(len(features), cluster_count))
        return expit(apply_perceptron(self.cluster_weights, inputs)).mean(axis=0)

    def score_partitions(self, features: FinalistFeatures, cluster_count: int) -> PartitionScores:
        """Return the weighted mean of each partition's cluster scores, corrected."""
        inputs, null_inputs = self.build_partition_inputs(features, cluster_count)
        corrections = apply_perceptron(self.partition_weights, inputs).mean(axis=0)
        null_logit = apply_perceptron(self.null_weights, null_inputs[None]).mean()
        return PartitionScores(apply_corrections(inputs[:, 0], corrections), expit(null_logit))

    def build_partition_inputs(
        self, features: FinalistFeatures, cluster_count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a row for each partition, and the input of the test for no clusters.

        The first column is a partition's mean cluster score. The test sees the partition for which
        that is highest, with the mean features of its clusters.
        """
        all_scores = self.score_clusters(np.concatenate(features.clusters), cluster_count)
        offsets = np.cumsum([len(clusters) for clusters in features.clusters])[:-1]
        pairs = zip(features.clusters, np.split(all_scores, offsets), strict=True)
        pooled = np.array(
            [
                [
                    *(np.average(scores, weights=rows[:, 0] ** e) for e in SIZE_EXPONENTS),
                    scores.min(),
                ]
                for rows, scores in pairs
            ]
        )
        agreements, best = features.agreements, pooled[:, 0].argmax()
        consensus = np.c_[agreements.mean(axis=1), agreements @ softmax(20 * pooled[:, 0])]
        own = np.c_[pooled, features.partitions, consensus]
        clusters = features.clusters[best]
        return (
            np.c_[own, own - own.mean(axis=0), np.full(len(own), cluster_count > 0)],
            np.r_[own[best], clusters[:, 0] @ clusters],
        )


def append_cluster_count(features: np.ndarray, cluster_counts: np.ndarray) -> np.ndarray:
    """Add each cluster's size relative to an equal share, where the cluster count is not 0."""
    is_given, log_counts = cluster_counts > 0, np.log(cluster_counts.clip(1))
    relative_sizes = is_given * (np.log(features[:, 0]) + log_counts)
    return np.c_[features, np.array([is_given, log_counts, relative_sizes], np.float32).T]


def apply_corrections(scores: Any, corrections: Any) -> Any:
    """Add ``corrections``, fading them out as ``scores`` near their upper bound of 1."""
    return scores + corrections * ((1 - scores) / CORRECTION_HEADROOM).clip(0, 1)


def apply_perceptron(weights: Weights, inputs: Any) -> Any:
    """Return the outputs ``(ensemble members, rows)``, for NumPy or JAX arrays."""
    values = (inputs - weights["mean"]) / weights["scale"]
    values = values.clip(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)
    for layer in range(3):
        values = values.clip(0) if layer else values
        values = values @ weights[f"kernel_{layer}"] + weights[f"bias_{layer}"]
    return values[..., 0]


@cache
def load_scorer(path: Path) -> Scorer:
    """Read the arrays that :func:`save_scorer` wrote."""
    scorer = Scorer({}, {}, {})
    with np.load(path) as arrays:
        for key, array in arrays.items():
            field, name = key.split(".")
            getattr(scorer, field)[name] = array.astype(np.float32)
    return scorer


def get_default_scorer() -> Scorer:
    return load_scorer(WEIGHTS_PATH)


def save_scorer(scorer: Scorer, path: Path) -> None:
    """Write plain arrays, the kernels in float16."""
    arrays: dict[str, Any] = {
        f"{field}.{name}": np.asarray(array, np.float16 if "kernel" in name else np.float32)
        for field, weights in scorer._asdict().items()
        for name, array in weights.items()
    }
    np.savez(path, **arrays)
