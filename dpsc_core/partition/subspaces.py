"""The coding rate of clusters (Ma et al., 2007), and a candidate partition that minimises it."""

import numpy as np
from scipy.linalg import lapack

from dpsc_core.graph.eigen import compute_laplacian_spectrum
from dpsc_core.graph.labels import list_members

CODING_RIDGE = 0.03  # relative to the mean variance of a column
MOVE_CANDIDATES = 3


class CodingRates:
    """log det(I + covariance / ridge) of clusters of atoms.

    ``points`` have RMS length 1 and may be a sample of the rows; ``atoms`` holds the atom of each,
    below ``atom_count``. The same cluster recurs in many partitions, so results are cached.
    """

    def __init__(self, points: np.ndarray, atoms: np.ndarray, atom_count: int) -> None:
        self._points, self._atoms, self._atom_count = points, atoms, atom_count
        self._rates: dict[bytes, float] = {}

    def measure_cluster(self, atoms: np.ndarray) -> float:
        """Return the rate of the ascending ``atoms``, times their share of all rows."""
        if (key := atoms.tobytes()) not in self._rates:
            is_member = np.zeros(self._atom_count, bool)
            is_member[atoms] = True
            self._rates[key] = self._compute_rate(self._points[is_member[self._atoms]])
        return self._rates[key]

    def measure_partition(self, labels: np.ndarray) -> float:
        return sum(map(self.measure_cluster, list_members(labels)))

    def _compute_rate(self, rows: np.ndarray) -> float:
        row_count, width = rows.shape
        if row_count < 2:
            return 0
        rows = rows - rows.mean(axis=0)
        gram = rows.T @ rows if row_count > width else rows @ rows.T
        gram *= width / (row_count * CODING_RIDGE)
        gram.flat[:: len(gram) + 1] += 1
        factor = lapack.spotrf(gram.T, clean=False, overwrite_a=True)[0]
        return 2 * float(np.log(factor.diagonal()).sum()) * row_count / len(self._points)


def minimise_coding_rate(
    graph: np.ndarray, labels: np.ndarray, rates: CodingRates, rng: np.random.Generator
) -> np.ndarray:
    """Split one cluster and merge two adjacent ones, for as long as that lowers the rate.

    ``graph`` is dense, and an atom's degree in it is about its row count.
    """
    clusters, cost = list_members(labels), rates.measure_cluster
    halves: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}
    for _ in range(2 * len(clusters)):
        splits = []
        for index, atoms in enumerate(clusters):
            if len(atoms) > 1:
                if atoms.tobytes() not in halves:
                    halves[atoms.tobytes()] = _bisect_cluster(graph, atoms, rng)
                left, right = halves[atoms.tobytes()]
                splits.append((cost(atoms) - cost(left) - cost(right), index, left, right))
        best_gain, best = 1e-9, None
        for gain, index, left, right in sorted(splits, key=lambda s: -s[0])[:MOVE_CANDIDATES]:
            parts = [*clusters[:index], left, *clusters[index + 1 :], right]
            for a, b in _find_adjacent_pairs(graph, parts):
                merged = np.sort(np.concatenate([parts[a], parts[b]]))
                if (net := gain - cost(merged) + cost(parts[a]) + cost(parts[b])) > best_gain:
                    others = [atoms for i, atoms in enumerate(parts) if i not in (a, b)]
                    best_gain, best = net, [*others, merged]
        if best is None:
            break
        clusters = best
    return _label_clusters(clusters)


def _bisect_cluster(
    graph: np.ndarray, atoms: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Split ``atoms`` at the best normalised cut along their Fiedler vector."""
    inner = graph[np.ix_(atoms, atoms)]
    degrees = inner.sum(axis=1, dtype=np.float64) + 1e-9
    vectors = compute_laplacian_spectrum(inner, 2, rng).vectors
    # If the cluster is disconnected, neither vector need be the trivial one: project that out.
    trivial = vectors.T @ np.sqrt(degrees)
    order = np.argsort(vectors @ [-trivial[1], trivial[0]] / np.sqrt(degrees), kind="stable")
    ordered = inner[np.ix_(order, order)]
    cuts = np.cumsum(np.triu(ordered, 1).sum(axis=1) - np.tril(ordered, -1).sum(axis=1))[:-1]
    volumes = np.cumsum(degrees[order])[:-1]
    # Adding one row's degree keeps a few disconnected rows from being the best cut.
    index = int(((cuts.clip(0) + 1) / (volumes * (degrees.sum() - volumes))).argmin()) + 1
    return np.sort(atoms[order[:index]]), np.sort(atoms[order[index:]])


def _find_adjacent_pairs(graph: np.ndarray, clusters: list[np.ndarray]) -> set[tuple[int, int]]:
    """Pair each cluster with those that it has the most edges to."""
    one_hot = np.eye(len(clusters), dtype=graph.dtype)[_label_clusters(clusters)]
    weights = one_hot.T @ graph @ one_hot
    volumes = weights.sum(axis=1) + 1e-9
    weights /= np.minimum.outer(volumes, volumes)
    np.fill_diagonal(weights, 0)
    partners = np.argsort(-weights, axis=1)[:, : MOVE_CANDIDATES - 1].tolist()
    return {(min(a, b), max(a, b)) for a, row in enumerate(partners) for b in row if weights[a, b]}


def _label_clusters(clusters: list[np.ndarray]) -> np.ndarray:
    labels = np.empty(sum(map(len, clusters)), np.intp)
    for label, atoms in enumerate(clusters):
        labels[atoms] = label
    return labels
