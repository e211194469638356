"""From a method's partition of the distinct rows to the result for every row given."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dpsc_core.graph.edges import expand_graph
from dpsc_core.graph.labels import compact_labels, contract_graph, encode_one_hot
from dpsc_core.graph.spectral import fill_empty_clusters
from dpsc_core.partition import scorer
from dpsc_core.partition.agreement import compute_best_jaccard
from dpsc_core.partition.constraints import UNCONSTRAINED, Constraints, assign_with_min_size
from dpsc_core.partition.hierarchy import Hierarchy
from dpsc_core.partition.known_labels import enforce_known_labels
from dpsc_core.partition.partitioner import Partition
from dpsc_core.preprocessing.duplicates import DistinctRows


class Clustering(NamedTuple):
    """What a method found among the distinct rows."""

    partition: Partition
    embedding: np.ndarray
    log_distances: np.ndarray


class ReferenceHierarchies(NamedTuple):
    """Each graph's own hierarchy of the sampled rows, which stability is measured against."""

    sample_indices: np.ndarray
    hierarchies: tuple[Hierarchy, ...]
    ranked: Hierarchy | None = None
    """The top of ``linkage_``, ordered by the score. Models of format 2 hold only ``linkage_``."""

    def cut_all(self, n_clusters: int) -> list[np.ndarray]:
        return [hierarchy.cut(n_clusters) for hierarchy in self.hierarchies]

    def expand_ranked(self, row_count: int) -> Hierarchy | None:
        """Return ``ranked`` over all rows, with the leaf -1 for those that were not sampled."""
        if self.ranked is None:
            return None
        leaves = np.full(row_count, -1)
        leaves[self.sample_indices] = self.ranked.leaves
        return self.ranked._replace(leaves=leaves)

    def compute_stability(self, labels: np.ndarray, others: list[np.ndarray]) -> np.ndarray:
        """Return each cluster's agreement with ``others``, which label the sampled rows."""
        if not labels.any():
            return np.full(1, np.nan)
        matches = [compute_best_jaccard(labels[self.sample_indices], other) for other in others]
        found = np.mean(matches, axis=0) if others else np.ones(1)
        return np.pad(found, (0, labels.max() + 1 - len(found)))


class Result(NamedTuple):
    """A fit's arrays, each over all the rows given."""

    labels: np.ndarray
    embedding: np.ndarray
    log_distances: np.ndarray
    graph: sparse.csr_array
    references: ReferenceHierarchies


def expand_to_all_rows(
    found: Clustering, distinct: DistinctRows, known: np.ndarray | None, constraints: Constraints
) -> Result:
    """Obey ``known`` labels, and give duplicates their original's result.

    Rows that were assigned after the selection, such as all but the landmarks, change the clusters'
    sizes, so the minimum size in the kept rows' ``constraints`` also binds here.
    """
    partition, embedding, log_distances = found
    kept, original = distinct.kept, distinct.original
    positions, group = np.unique(original, return_inverse=True)
    labels, graph = partition.labels, partition.graph
    if len(positions) < len(kept):  # copies that were spread over their cell become one row again
        one_hot = encode_one_hot(group[kept])
        graph = contract_graph(graph, group[kept])
        labels = compact_labels((one_hot.T @ encode_one_hot(labels)).argmax(axis=1))
        labels = fill_empty_clusters(labels, constraints.min_count)
    seeds = np.full(len(positions), -1)
    if known is not None:
        seeds[group[known >= 0]] = known[known >= 0]
        is_bounded = constraints[:2] != UNCONSTRAINED[:2]
        count = int(max(labels.max(), known.max())) + 1 if is_bounded else None
        labels = enforce_known_labels(graph, labels, seeds, count)
    if constraints.min_share:
        constraints = constraints.merge_rows(group[kept])
        labels = assign_with_min_size(labels, embedding[positions], constraints, seeds >= 0)
        if not constraints.allows_sizes(labels):
            raise ValueError(
                f"Found no {labels.max() + 1} clusters that meet min_cluster_size: duplicates, "
                "weights or known labels hold too many rows together. Lower it or n_clusters."
            )
    graph = expand_graph(graph, kept[positions], kept[original])
    # scikit-learn takes only 32-bit indices.
    graph.indices, graph.indptr = sparse.safely_cast_index_arrays(graph, np.int32)
    if not np.array_equal(kept, np.arange(len(original))):
        embedding, (rows, first) = embedding[original], np.unique(kept, return_index=True)
        embedding[rows] = found.embedding[first]
    labels, sample_indices, ranked = labels[group], kept[partition.sample_indices], None
    if partition.search is not None:
        ranked = partition.search.build_hierarchy(
            scorer.get_default_scorer(), labels[sample_indices]
        )
    return Result(
        labels,
        embedding,
        log_distances[original],
        graph,
        ReferenceHierarchies(sample_indices, tuple(partition.hierarchies), ranked),
    )
