"""From a task to training examples: the candidates' features, and their match with the classes."""

from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from scipy import sparse

from benchmarks.data import Task
from dpsc_core.graph.labels import compact_labels
from dpsc_core.partition.agreement import compute_adjusted_rand_indices, compute_best_jaccard
from dpsc_core.partition.candidates import label_rows
from dpsc_core.partition.condensed import ClusterSet, stack_partitions, stack_trees
from dpsc_core.partition.evidence import Evidence
from dpsc_core.partition.features import compute_kappas
from dpsc_core.partition.finalists import FinalistFeatures
from dpsc_core.partition.partitioner import find_inliers
from dpsc_core.partition.scorer import Scorer
from dpsc_core.partition.search import CandidateSearch
from dpsc_core.partition.spaces import MAX_DIMENSIONS
from dpsc_jax import DPSC, PRESETS
from forest_np import ForestClustering

TREE_EXAMPLES, FLAT_EXAMPLES = 500, 150
# Users also ask for fewer clusters than there are, or for more segments of a table.
LOW_COUNT_SHARE, HIGH_COUNT_SHARE = 0.12, 0.15


class Problem(NamedTuple):
    """What a method gave the partitioner, the rows' classes, and the count that it was given."""

    evidence: Evidence
    classes: np.ndarray
    cluster_count: int


class Comparison(NamedTuple):
    """The finalists for a cluster count, or for 0, and how well each matches the classes."""

    features: FinalistFeatures
    cluster_count: int
    targets: np.ndarray


class Examples(NamedTuple):
    """One task's sampled clusters with their ``kappas``, and its comparisons of finalists."""

    features: np.ndarray
    kappas: np.ndarray
    cluster_count: int
    is_unclustered: bool
    comparisons: list[Comparison]


class EvidenceCaptured(Exception):
    """Ends a fit where it would call the partitioner."""


def capture_problem(task: Task, rng: np.random.Generator) -> Problem:
    """Run one of the two methods on ``task``, as far as the partitioner."""
    count = task.n_classes if rng.random() < 0.5 and task.n_classes > 1 else 0
    options: dict[str, Any] = {"random_state": rng.integers(2**31)}
    # DPSC compiles for each shape of a small table.
    if rng.random() < (0.65 if task.x.ndim > 2 else 0.5 if len(task.y) > 600 else 0.15):
        # The second training pass would need a scorer.
        preset = PRESETS["default"].with_changes(self_training=False, graph_rows=len(task.y))
        model: Any = DPSC(count or "auto", preset=preset, encoder="pixels", **options)
    else:
        model = ForestClustering(count or "auto", n_jobs=1, **options)
    cluster, kept = type(model)._cluster, []

    def record_rows(estimator: Any, distinct: Any, *arguments: Any) -> None:
        kept.append(distinct.kept)
        cluster(estimator, distinct, *arguments)

    def stop(evidence: Evidence, *_: Any) -> None:
        raise EvidenceCaptured(evidence)

    with (
        mock.patch("dpsc_jax.affinity.graphs.partition", stop),
        mock.patch("forest_np.clustering.partition", stop),
        mock.patch.object(type(model), "_cluster", record_rows),
        mock.patch.object(model, "_search_latent_classes", return_value=None),
    ):
        try:
            model.fit(task.x)
        except EvidenceCaptured as captured:
            evidence = captured.args[0]
    if task.x.ndim > 2 and evidence.subspaces and rng.random() < 0.3:
        evidence = evidence._replace(alternative=None)  # as between DPSC's two passes
    is_kept = find_inliers(evidence)
    return Problem(evidence.select_rows(is_kept), task.y[kept[0]][is_kept], count)


def collect_examples(problem: Problem, scorer: Scorer | None, rng: np.random.Generator) -> Examples:
    """Describe the trees' clusters and, if there is a ``scorer`` to propose them, finalists."""
    evidence, classes, _ = problem
    search = CandidateSearch(evidence, problem.cluster_count, rng)
    atoms, count = search.atoms, len(np.unique(classes[classes >= 0]))
    is_unclustered = count == 1
    if is_unclustered:
        count = int(rng.integers(2, 9))
    elif rng.random() < LOW_COUNT_SHARE:
        count = int(np.clip(count * rng.lognormal(-0.2, 0.6), 2, min(count, len(classes) / 4)))

    def sample_clusters(clusters: ClusterSet, rows: np.ndarray, size: int) -> tuple[Any, Any]:
        """Draw clusters with replacement, the large ones more often."""
        kappas = measure_clusters(clusters, atoms.labels, classes)
        weights = rows[:, 0].astype(float) ** 0.6
        drawn = rng.choice(len(rows), size, p=weights / weights.sum())
        return rows[drawn].astype(np.float16), kappas[drawn].astype(np.float32)

    nodes = stack_trees([candidate.tree for candidate in search.trees.candidates])
    samples = [sample_clusters(nodes, search.extractor.tree_features, TREE_EXAMPLES)]
    comparisons, counts = [], [0, count]
    is_narrow = evidence.points.shape[1] < MAX_DIMENSIONS and not evidence.subspaces
    if is_narrow and not is_unclustered and count < 4 and rng.random() < HIGH_COUNT_SHARE:
        counts.append(count + int(rng.integers(2, 5)))
    for given in counts if scorer else ():
        assert scorer is not None
        if not (generated := search.generate_finalists(scorer, given, rng)):
            continue
        finalists, features = generated
        labellings, reference = [label_rows(atoms, finalist) for finalist in finalists], classes
        if given > (0 if is_unclustered else count):
            # Cuts through a class are arbitrary, so they should be reproducible.
            reference = labellings[[f.generator for f in finalists].index("k-means")]
        comparisons.append(Comparison(features, given, measure_partitions(labellings, reference)))
        flats = stack_partitions([finalist.labels for finalist in finalists])
        samples.append(sample_clusters(flats, np.concatenate(features.clusters), FLAT_EXAMPLES))
    rows, kappas = map(np.concatenate, zip(*samples, strict=True))
    return Examples(rows, kappas, count, is_unclustered, comparisons)


def measure_clusters(clusters: ClusterSet, atoms: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return each cluster's kappa with its best class; ``atoms`` and ``classes`` label the rows.

    That is the lower of two, one with small classes weighted up: absorbing one must have a cost.
    """
    is_scored = classes >= 0
    codes = compact_labels(classes[is_scored])
    shape = atoms.max() + 1, codes.max() + 1
    counts = sparse.coo_array((np.ones(len(codes)), (atoms[is_scored], codes)), shape)
    overlaps, class_sizes = clusters.sum_atoms(counts.toarray()), np.bincount(codes)
    kappas = []
    for weights in 1, class_sizes**-0.5:
        shared, sizes = overlaps * weights, class_sizes * weights
        kappas.append(compute_kappas(shared, shared.sum(axis=1, keepdims=True), sizes, sizes.sum()))
    return np.minimum(*kappas).max(axis=1).clip(0, 1)


def measure_partitions(labellings: list[np.ndarray], classes: np.ndarray) -> np.ndarray:
    """Return each one's adjusted Rand index, and the classes' mean Jaccard index with it."""
    is_scored = classes >= 0
    codes, scored = compact_labels(classes[is_scored]), [labels[is_scored] for labels in labellings]
    return np.column_stack(
        [
            compute_adjusted_rand_indices([codes, *scored])[0, 1:],
            [compute_best_jaccard(codes, labels).mean() for labels in scored],
        ]
    )
