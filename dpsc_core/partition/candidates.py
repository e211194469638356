"""Flat candidate partitions of the atoms, and the labels that one of them gives the rows."""

from typing import NamedTuple

import numpy as np

from dpsc_core.graph.eigen import Spectrum, compute_laplacian_spectrum
from dpsc_core.graph.kmeans import compute_centroids, fit_kmeans, run_lloyd
from dpsc_core.graph.propagation import propagate_labels
from dpsc_core.graph.spectral import (
    Embedding,
    count_wide_vectors,
    cut_spectrum,
    fill_empty_clusters,
)
from dpsc_core.partition.atoms import AtomSet
from dpsc_core.partition.evidence import ALTERNATIVE, MEAN, PRIMARY
from dpsc_core.partition.gaussians import expand_moments, fit_mixture
from dpsc_core.partition.spaces import MAX_DIMENSIONS
from dpsc_core.partition.subspaces import CodingRates, minimise_coding_rate
from dpsc_core.partition.trees import TREE_GENERATORS
from dpsc_core.runtime.threads import parallel_map

MAX_FLAT_CLUSTERS = 150  # eigenvectors cost the square of their number
KMEANS_CENTRES, MAX_KMEANS_STARTS = 80, 10  # centres are starts times the cluster count

# The scorer knows each candidate's generator by its index here.
GENERATORS = (
    *TREE_GENERATORS,
    *("classic cut", "wide cut", "k-means", "tied mixture", "mixture", "subspaces"),
)


class Candidate(NamedTuple):
    """Each atom's label, their generator, and the index of the graph that they came from."""

    labels: np.ndarray
    generator: str
    graph_index: int

    @property
    def cluster_count(self) -> int:
        return int(self.labels.max()) + 1


def generate_partitions(
    atoms: AtomSet,
    spectrum: Spectrum,
    counts: list[int],
    start: np.ndarray | None,
    rng: np.random.Generator,
) -> list[Candidate]:
    """Return k-means, mixtures and spectral cuts with ``counts[0]`` clusters.

    One mixture begins from ``start``, if given. Each other count gets one cut of the mean graph,
    whose ``spectrum`` is extended if it is too short.
    """
    count, sizes = counts[0], atoms.sizes
    limit = min(MAX_FLAT_CLUSTERS, len(sizes))
    if count >= limit and start is not None:
        return []
    starts = int(np.clip(KMEANS_CENTRES // count, 1, MAX_KMEANS_STARTS))
    labels = fill_empty_clusters(
        fit_kmeans(atoms.centroids[PRIMARY], count, starts, rng, sizes), count
    )
    candidates = [Candidate(labels, "k-means", PRIMARY)]
    if count >= limit:
        return candidates
    for generator, initial in ("tied mixture", labels), ("mixture", start):
        if initial is not None and atoms.centroids[PRIMARY].shape[1] < MAX_DIMENSIONS:
            fitted = _fit_gaussians(atoms, atoms.moments[PRIMARY], initial, generator)
            candidates += [Candidate(fitted, generator, PRIMARY)] * _uses_every_label(fitted, count)

    def cut_graph(index: int, rng: np.random.Generator) -> list[Candidate]:
        cuts: list[tuple[int, Embedding]] = [(count, "wide")]
        if index == MEAN:
            cuts += [(count, "classic")]
            cuts += [(other, "wide") for other in counts[1:] if other < limit]
        own, width = spectrum, count_wide_vectors(max(cuts)[0], len(sizes))
        if index != MEAN or width > len(spectrum.values):
            own = compute_laplacian_spectrum(atoms.graphs[index].balanced, width, rng)
        trials = 1 + starts // (2 if atoms.rows.subspaces else 5)
        return [
            Candidate(
                cut_spectrum(
                    own.truncate(count_wide_vectors(c, len(sizes))), c, kind, rng, trials, sizes
                ),
                f"{kind} cut",
                index,
            )
            for c, kind in cuts
        ]

    indices = sorted({ALTERNATIVE, MEAN, len(atoms.graphs) - 1})
    return sum(parallel_map(cut_graph, indices, rng.spawn(len(indices))), candidates)


def fit_subspaces(
    atoms: AtomSet, others: list[Candidate], rates: CodingRates, rng: np.random.Generator
) -> list[Candidate]:
    """Return mixtures of subspaces, from the two of ``others`` with the lowest coding rates."""
    if others[0].cluster_count >= MAX_FLAT_CLUSTERS:
        return []

    def refine(start: Candidate, rng: np.random.Generator) -> Candidate:
        graph_index = max(start.graph_index, MEAN)
        graph = atoms.graphs[graph_index].balanced.toarray()
        labels = minimise_coding_rate(graph, start.labels, rates, rng)
        return Candidate(labels, "subspaces", graph_index)

    starts = sorted(others, key=lambda other: rates.measure_partition(other.labels))[:2]
    return parallel_map(refine, starts, rng.spawn(len(starts)))


def label_rows(atoms: AtomSet, candidate: Candidate) -> np.ndarray:
    """Return the rows' labels: those of their atoms, refined as the generator would."""
    labels, space = candidate.labels[atoms.labels], atoms.rows.spaces[PRIMARY]
    if candidate.generator == "k-means":
        refined = run_lloyd(space.points, compute_centroids(space.points, labels)).labels
    elif candidate.generator.endswith("mixture"):
        moments = expand_moments(space.components)
        refined = _fit_gaussians(atoms, moments, labels, candidate.generator)
    else:
        refined = propagate_labels(atoms.rows.graphs[candidate.graph_index].balanced, labels)
    return refined if _uses_every_label(refined, candidate.cluster_count) else labels


def _fit_gaussians(
    atoms: AtomSet, moments: np.ndarray, labels: np.ndarray, generator: str
) -> np.ndarray:
    prior_rows = len(atoms.labels) if generator == "tied mixture" else 1
    return fit_mixture(moments, atoms.rows.spaces[PRIMARY].components.shape[1], labels, prior_rows)


def _uses_every_label(labels: np.ndarray, cluster_count: int) -> bool:
    return bool(np.count_nonzero(np.bincount(labels)) == cluster_count)
