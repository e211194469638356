"""Densities and moments in one space, summed over atoms, and the features that follow from them."""

from typing import NamedTuple

import numpy as np

from dpsc_core.graph.edges import SPACING_RANK, Edges
from dpsc_core.graph.labels import encode_one_hot
from dpsc_core.partition.atoms import AtomSet
from dpsc_core.partition.condensed import ClusterSet
from dpsc_core.partition.gaussians import estimate_gaussians

DENSITY_SMOOTHING_STEPS = 4
PROBE_ROWS = 128

type Features = dict[str, np.ndarray]


class SpaceStatistics(NamedTuple):
    """What is summed or maximised over a cluster's atoms, and over its boundary edges.

    Densities are negative log distances relative to their mean, at three degrees of smoothing.

    Attributes
    ----------
    density_sums : ndarray of shape (atoms, 10)
        See :func:`describe_density` for the columns.
    peaks : ndarray of shape (atoms, 3)
        The highest of each density.
    moments, higher_moments : ndarray of shape (atoms, ...)
        Of the components; and each row's squared length, the fourth power of its components'
        length, and its components times their squared length.
    edge_sums : ndarray of shape (pairs of atoms, 5)
        The edges' count, their log lengths, and each density at their sparser end.
    saddles : ndarray of shape (pairs of atoms, 4)
        The highest of those densities, and the negative log length of the shortest edge.
    probes, probe_atoms : ndarray
        The components of some rows, and their atoms.
    """

    density_sums: np.ndarray
    peaks: np.ndarray
    moments: np.ndarray
    higher_moments: np.ndarray
    edge_sums: np.ndarray
    saddles: np.ndarray
    probes: np.ndarray
    probe_atoms: np.ndarray
    degree: int
    dimension: float
    density_spread: float


def collect_statistics(
    atoms: AtomSet, space_index: int, edges: np.ndarray, pairs: np.ndarray, pair_count: int
) -> SpaceStatistics:
    """``edges`` index the raveled neighbours that leave an atom, and ``pairs`` their atom pairs."""
    points, neighbours, distances, components = atoms.rows.spaces[space_index]
    row_count, degree = neighbours.shape
    log_distances = np.log(distances)
    fine = -np.log(distances[:, :SPACING_RANK].mean(axis=1))
    smooth = -np.log(distances.mean(axis=1))
    growth = log_distances[:, -1] - log_distances[:, (degree - 1) // 2]
    averaging = Edges(neighbours, np.full(neighbours.shape, 1 / degree, np.float32)).matrix()
    smoothest = smooth = (smooth + averaging @ smooth) / 2
    for _ in range(DENSITY_SMOOTHING_STEPS):
        smoothest = averaging @ smoothest
    densities = np.stack([fine, smooth, smoothest])
    levels = densities.mean(axis=1)
    densities -= levels[:, None]
    log_distances += levels[0]

    in_degrees = np.bincount(neighbours.ravel(), minlength=row_count) / degree
    density_terms = [np.ones(row_count), *densities, *np.square(densities[:2])]
    density_terms += [log_distances.mean(axis=1), growth, in_degrees, np.full(row_count, levels[1])]
    squares = np.vecdot(components, components)
    higher_terms = [np.vecdot(points, points), np.square(squares), squares[:, None] * components]
    atom_rows = encode_one_hot(atoms.labels).T
    lower = np.minimum(
        densities.take(edges // degree, 1), densities.take(neighbours.take(edges), 1)
    )
    log_lengths = log_distances.take(edges)
    edge_terms = [None, log_lengths, *lower]
    probes = slice(0, row_count, -(-row_count // PROBE_ROWS))
    return SpaceStatistics(
        atom_rows @ np.column_stack(density_terms),
        _maximise_by_group([*densities], atoms.labels, len(atoms.sizes)),
        atoms.moments[space_index],
        atom_rows @ np.column_stack(higher_terms),
        np.column_stack([np.bincount(pairs, values, pair_count) for values in edge_terms]).astype(
            np.float32
        ),
        _maximise_by_group([*lower, -log_lengths], pairs, pair_count),
        components[probes],
        atoms.labels[probes],
        degree,
        float(np.log(2) / np.clip(np.median(growth), 0.01, 1)),
        float(densities[1].std()),
    )


def describe_density(
    statistics: SpaceStatistics,
    density_sums: np.ndarray,
    peaks: np.ndarray,
    edge_sums: np.ndarray,
    saddles: np.ndarray,
) -> Features:
    """Return features from those fields of ``statistics``, reduced over each cluster."""
    sizes, edge_counts = density_sums[:, 0], edge_sums[:, 0]
    _, fine, smooth, smoothest, fine_square, smooth_square, length, growth, in_degree, level = (
        density_sums.T / sizes
    )
    edge_length, edge_fine, edge_smooth, edge_smoothest = edge_sums[:, 1:].T / edge_counts.clip(1)
    fine_saddle, smooth_saddle, smoothest_saddle, closeness = saddles.T
    _, smooth_peak, smoothest_peak = peaks.T
    scale = np.sqrt(statistics.dimension)  # distances concentrate as the dimension grows

    def contrast(difference: np.ndarray) -> np.ndarray:
        """A cluster without boundary edges has the highest contrast."""
        return np.where(edge_counts > 0, np.tanh(scale * difference), 1)

    return {
        "density": np.arcsinh(scale * fine),
        "smooth density": smooth + level,
        "fine spread": scale * np.sqrt((fine_square - fine**2).clip(0)),
        "smooth spread": scale * np.sqrt((smooth_square - smooth**2).clip(0)),
        "peak": scale * (smoothest_peak - smoothest),
        "log dimension": -np.log(growth.clip(0.01)),
        "in-degree": in_degree,
        "boundary share": np.log((edge_counts + 0.1) / sizes / statistics.degree),
        "boundary length": contrast(edge_length - length),
        "fine drop": contrast(fine - edge_fine),
        "smooth drop": contrast(smooth - edge_smooth),
        "smoothest drop": contrast(smoothest - edge_smoothest),
        "fine saddle": contrast(fine - fine_saddle),
        "smooth saddle": contrast(smooth - smooth_saddle),
        "smooth prominence": contrast(smooth_peak - smooth_saddle),
        "prominence": contrast(smoothest_peak - smoothest_saddle),
        "gap": contrast((fine - closeness) / 2),
    }


def describe_shape(statistics: SpaceStatistics, clusters: ClusterSet) -> Features:
    """Return the features of each cluster's Gaussian, and of the rows around it."""
    probes, total = statistics.probes, statistics.moments.sum(axis=0)
    moments, dimensions = clusters.sum_atoms(statistics.moments), probes.shape[1]
    sizes = moments[:, 0]
    means, covariances = estimate_gaussians(moments, dimensions)
    other_means, other_covariances = estimate_gaussians(total - moments, dimensions)
    variances, offsets = np.einsum("cdd->c", covariances), np.vecdot(means, means)
    full_square, fourth, *third = clusters.sum_atoms(statistics.higher_moments).T / sizes
    along_mean = np.vecdot(np.matvec(covariances, means), means)
    central_fourth = fourth - 4 * np.vecdot(np.transpose(third), means) + 4 * along_mean
    central_fourth += offsets * (2 * variances + 3 * offsets)
    # Shrinkage keeps a cluster with few rows from appearing flat.
    shrunk = covariances + (variances / sizes)[:, None, None] * np.eye(dimensions) / 2
    differences = means - other_means
    directions = np.linalg.solve(shrunk + other_covariances, differences[..., None])[..., 0]

    is_probe = np.arange(len(statistics.moments))[:, None] == statistics.probe_atoms
    is_outside = clusters.sum_atoms(is_probe.astype(np.float32)) == 0
    squares = offsets[:, None] - 2 * means @ probes.T + np.vecdot(probes, probes)
    squares = np.where(is_outside, squares / variances[:, None], 1e4)
    intruders = np.count_nonzero(squares < 1, axis=1) * total[0] / len(probes)
    return {
        "log radius": np.log(variances) / 2,
        "log full radius": np.log((full_square - offsets).clip(1e-7)) / 2,
        "log volume": np.linalg.slogdet(shrunk)[1] / (2 * dimensions),
        "log rank": np.log(variances**2 / np.einsum("cde,cde->c", covariances, covariances)),
        "log kurtosis": np.log((central_fourth / variances**2).clip(1, 100)),
        "fisher ratio": np.log(np.vecdot(directions, differences).clip(0.01, 1e4)),
        "nearest outside": np.log(squares.min(axis=1).clip(0.01, 1e4)),
        "intruders": np.log(intruders / sizes + 0.01),
    }


def _maximise_by_group(columns: list[np.ndarray], groups: np.ndarray, count: int) -> np.ndarray:
    maxima = np.full((len(columns), count), -np.inf, np.float32)
    for row, values in zip(maxima, columns, strict=True):
        np.maximum.at(row, groups, values.astype(np.float32))
    return maxima.T
