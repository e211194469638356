"""Groups of rows that are far closer to each other than neighbours usually are."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, laplacian
from scipy.spatial import KDTree

from dpsc_core.graph.edges import compute_edge_lengths, estimate_intrinsic_dimension
from dpsc_core.graph.search import build_knn_graph
from dpsc_core.runtime.blocks import sample_rows
from dpsc_core.runtime.threads import parallel_map

LEAF_SIZE = 1024
PROBE_COUNT = 200
MAX_COPIES = 63
DISTINCT_NEIGHBOURS = 10
MAX_ROUNDS = 8
MIN_JUMP = 2.5  # distance to the next row, over the distance to the last near-duplicate
MIN_EMBEDDING_JUMP = 1.3
MIN_EMBEDDING_DIMENSION = 5  # intrinsic; in fewer, MIN_EMBEDDING_JUMP occurs by chance
SIGNIFICANCE = 1e-5  # probability of so large a jump among independent rows
COPY_MARGIN, IMAGE_MARGIN = 1.1, 1.25
MIN_CLUSTER_SIZE = 5
OVERLAP_RADIUS = 0.03  # of the rows' RMS distance from their mean
SPECTRUM_ROWS = 500


class Thresholds(NamedTuple):
    """When a row's first neighbours are its near-duplicates. All but ``dimension`` are distances.

    Attributes
    ----------
    dimension : float
        Intrinsic dimension, which determines how large a jump in distance is by chance.
    jump_radius : float
        Neighbours within it are near-duplicates if a significant jump follows them.
    embedding_radius : float
        Within it, a jump of ``MIN_EMBEDDING_JUMP`` suffices.
    copy_radius : float
        Within it, no jump is required.
    outlier_distance : float
        A group of ``MIN_CLUSTER_SIZE`` rows this far from all others is a cluster.
    """

    dimension: float
    jump_radius: float = np.inf
    embedding_radius: float = 0
    copy_radius: float = 0
    outlier_distance: float = np.inf

    def adapt(self, are_images: bool) -> Thresholds:
        """Resampling and compression leave more noise in images than SIGNIFICANCE would allow."""
        if not are_images:
            return self
        return self._replace(dimension=np.inf, jump_radius=IMAGE_MARGIN * self.jump_radius)

    def count_copies(self, distances: np.ndarray) -> np.ndarray:
        """Return the number of near-duplicates in each row of sorted neighbour ``distances``."""
        ranks = np.arange(1, min(distances.shape[1], MAX_COPIES + 1))
        inner, outer = distances[:, ranks - 1], distances[:, ranks]
        log_jumps = np.log(outer / inner)
        significant = ranks * log_jumps > -np.log(SIGNIFICANCE) / self.dimension
        is_boundary = significant & (outer > MIN_JUMP * inner) & (inner < self.jump_radius)
        is_boundary |= (outer > MIN_EMBEDDING_JUMP * inner) & (inner < self.embedding_radius)
        is_boundary &= (ranks + 1 < MIN_CLUSTER_SIZE) | (outer < self.outlier_distance)
        return (ranks * (is_boundary | (inner < self.copy_radius))).max(axis=1, initial=0)


def group_near_duplicates(
    points: np.ndarray, rng: np.random.Generator, embedding_radius: float, are_images: bool
) -> np.ndarray:
    """Return a group label for each of ``points``; near-duplicates share one.

    Rows are compared within the leaves of a random-projection tree (Dasgupta and Freund, 2008).
    A split may separate a group, so the groups' first rows are compared again in a new tree.
    """
    distances = _probe_distances(points, rng)
    if (group_size := _estimate_overlapping_group_size(distances, points)) > 1:
        # Such groups cannot be separated. A random subsample has the density of the originals.
        sample = sample_rows(len(points), len(points) // group_size, rng)
        return KDTree(points[sample]).query(points)[1]
    thresholds = _fit_thresholds(distances, embedding_radius).adapt(are_images)

    def find_leaf_pairs(indices: np.ndarray) -> np.ndarray:
        return indices[_find_pairs(points[indices], thresholds)]

    groups, representatives = np.arange(len(points)), np.arange(len(points))
    for _ in range(MAX_ROUNDS):
        count = len(representatives)
        leaves = [representatives[leaf] for leaf in _split_leaves(points[representatives], rng)]
        pairs = groups[np.concatenate(parallel_map(find_leaf_pairs, leaves))]
        graph = sparse.coo_array((np.ones(len(pairs)), pairs.T), shape=(count, count))
        groups = connected_components(graph, directed=False)[1][groups]
        representatives = np.unique(groups, return_index=True)[1]
        merged_count = count - len(representatives)
        if count <= LEAF_SIZE or merged_count <= min(len(points) - count, count) / 20:
            break
    return groups


def estimate_thresholds(
    points: np.ndarray, rng: np.random.Generator, embedding_radius: float, are_images: bool
) -> Thresholds:
    """Return the rule for copies of ``points``, which have none among them."""
    # Farther neighbours would show small clusters as groups of copies.
    distances = _probe_distances(points, rng)[:, :DISTINCT_NEIGHBOURS]
    return _fit_thresholds(distances, embedding_radius).adapt(are_images)._replace(copy_radius=0)


def has_mostly_duplicates(points: np.ndarray) -> bool:
    """Whether most of ``points`` have a near-duplicate, by a sample."""
    return _fit_thresholds(_probe_distances(points, np.random.default_rng(0)), 0).copy_radius > 0


def _probe_distances(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return _find_neighbors(points, sample_rows(len(points), PROBE_COUNT, rng), 2 * MAX_COPIES)[1]


def has_cluster_structure(points: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether the neighbour graph has a weaker cut than those of Gaussian and uniform samples."""
    points = points[sample_rows(len(points), SPECTRUM_ROWS, rng)]
    points = points - points.mean(axis=0)
    n = len(points)
    gaussian = rng.standard_normal((2, n, n)) @ points
    uniform = rng.random((2, *points.shape)) * points.std(axis=0)
    observed = _compute_log_spectrum(points)
    return all(
        (np.mean([*map(_compute_log_spectrum, draws)], axis=0) - observed).max() > 0.45 + 25 / n
        for draws in (gaussian, uniform)
    )


def _compute_log_spectrum(points: np.ndarray) -> np.ndarray:
    graph = build_knn_graph(points, 10).matrix().toarray()
    return np.log(np.linalg.eigvalsh(laplacian(graph + graph.T, normed=True))[1:9] + 1e-4)


def _fit_thresholds(distances: np.ndarray, embedding_radius: float) -> Thresholds:
    """Fit to the sorted neighbour ``distances`` of a sample of rows."""
    # Part of the data may have a lower dimension than the median row, and so larger jumps.
    dimension = max(estimate_intrinsic_dimension(distances) - 1, 0.5)
    counts, indices = Thresholds(dimension).count_copies(distances), np.arange(len(distances))
    spacings = distances[indices, counts]
    spacing = float(np.median(spacings))
    # The nearest neighbours may be near-duplicates that ``counts`` missed.
    ranks = np.minimum(counts + MIN_CLUSTER_SIZE, distances.shape[1]) - 1
    cluster_distance = float(np.median(distances[indices, ranks]))
    embedding_radius = min(embedding_radius, cluster_distance / MIN_EMBEDDING_JUMP)
    if estimate_intrinsic_dimension(distances[:, :16]) < MIN_EMBEDDING_DIMENSION:
        embedding_radius = 0
    # Where most rows have near-duplicates, their median distance identifies the others too.
    if copy_distance := float(np.median(distances[indices, counts - 1] * (counts > 0))):
        jump_radius = min(spacing / MIN_JUMP, MIN_JUMP * copy_distance)
        return Thresholds(np.inf, jump_radius, embedding_radius, COPY_MARGIN * copy_distance)
    outlier_distance = float(np.quantile(spacings[counts == 0], 0.99))
    return Thresholds(dimension, spacing / MIN_JUMP, embedding_radius, 0, outlier_distance)


def _find_pairs(points: np.ndarray, thresholds: Thresholds) -> np.ndarray:
    points = points - points.mean(axis=0)
    half_norms = np.vecdot(points, points) / 2
    # With two more columns, one product gives half of every squared distance.
    ones = np.ones_like(half_norms)
    half_squares = np.c_[points, half_norms, ones] @ np.c_[-points, ones, half_norms].T
    np.fill_diagonal(half_squares, np.inf)
    radius = max(thresholds.jump_radius, thresholds.embedding_radius, thresholds.copy_radius)
    candidates = np.flatnonzero(half_squares.min(axis=1) < radius**2 / 2 + 1e-5 * half_norms)
    if len(points) < 3 or not len(candidates):
        return np.empty((0, 2), np.intp)
    neighbors, distances = _find_neighbors(points, candidates, MAX_COPIES + 1)
    counts = thresholds.count_copies(distances)
    rows, ranks = np.nonzero(np.arange(distances.shape[1]) < counts[:, None])
    return np.c_[candidates[rows], neighbors[rows, ranks]]


def _find_neighbors(
    points: np.ndarray, indices: np.ndarray, n_neighbors: int
) -> tuple[np.ndarray, np.ndarray]:
    neighbors = build_knn_graph(points, n_neighbors, indices).neighbours
    distances = compute_edge_lengths(neighbors, points[indices], points) + 1e-18
    order = distances.argsort(axis=1)
    return np.take_along_axis(neighbors, order, 1), np.take_along_axis(distances, order, 1)


def _estimate_overlapping_group_size(distances: np.ndarray, points: np.ndarray) -> int:
    """Return the size of groups that are tiny but, in few dimensions, overlap; 1 if none."""
    ranks = np.arange(1, min(distances.shape[1], MAX_COPIES + 1))
    log_jumps = np.median(np.log(distances[:, ranks] / distances[:, ranks - 1]), axis=0)
    excess = ranks * log_jumps / np.median(ranks * log_jumps).clip(1e-9)  # 1 if independent
    index = int(excess.argmax())
    tiny = np.median(distances[:, index]) < OVERLAP_RADIUS * np.sqrt(points.var(axis=0).sum())
    overlapping = excess[index] > 4 and 0.05 < log_jumps[index] < np.log(2 * MIN_JUMP)
    return index + 2 if tiny and overlapping else 1


def _split_leaves(points: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Bisect the rows recursively, at each depth along the line between two random rows."""
    ends = rng.integers(len(points), size=(2, ((len(points) - 1) // LEAF_SIZE).bit_length()))
    leaves = [np.arange(len(points))]
    for scores in (points[ends[0]] - points[ends[1]]) @ points.T:
        leaves = [
            half for leaf in leaves for half in np.array_split(leaf[scores[leaf].argsort()], 2)
        ]
    return leaves
