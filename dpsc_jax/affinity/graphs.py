"""From latents and coefficients to edges, and from edges to a partition."""

import numpy as np
from scipy import sparse

from dpsc_core.graph.edges import Edges, compute_max_degree
from dpsc_core.graph.spectral import spectral_clustering
from dpsc_core.partition.constraints import UNCONSTRAINED, Constraints
from dpsc_core.partition.partitioner import Evidence, Partition, partition
from dpsc_core.partition.spaces import build_table_evidence
from dpsc_jax.affinity.paper import build_shape_interaction
from dpsc_jax.self_expression import (
    MIN_RIDGE,
    build_neighbour_graph,
    trained_links,
    without_diagonal,
)
from dpsc_jax.settings import Settings

TRAINED_DEGREE = 10


def candidate_links(
    latents: np.ndarray,
    view_sizes: tuple[int, ...],
    coef: np.ndarray | None,
    max_degree: int,
    settings: Settings,
) -> list[Edges]:
    """Return the edges, at most ``max_degree`` a row, of each candidate graph.

    The closed form gives some, from the first view, and the trained ``coef`` gives the last.
    """
    recipes, min_ridge = settings.graphs, MIN_RIDGE
    if len(view_sizes) > 1:
        latents = latents[:, : view_sizes[0]] * np.float32(len(view_sizes) ** 0.5)
        recipes, min_ridge = settings.view_graphs, 0
    widest = {
        ridge: build_neighbour_graph(latents, min(degree, max_degree), ridge, min_ridge)
        for ridge, degree in dict(sorted(recipes)).items()
    }
    candidates = [widest[ridge].truncate(degree) for ridge, degree in recipes]
    if coef is not None:
        candidates.append(trained_links(coef, min(TRAINED_DEGREE, max_degree)))
    return candidates


def find_clusters(
    latents: np.ndarray,
    view_sizes: tuple[int, ...],
    coef: np.ndarray | None,
    n_clusters: int | str,
    settings: Settings,
    rng: np.random.Generator,
    points: np.ndarray | None = None,
    alternative: np.ndarray | None = None,
    constraints: Constraints = UNCONSTRAINED,
) -> Partition:
    """Build the graphs and cluster them. ``coef`` is the trained C, if it covers these rows.

    ``points`` are a table's principal components, which keep the distances that latents distort.
    ``alternative`` is a second space of the same rows.
    """
    max_degree = compute_max_degree(len(latents), n_clusters)
    if settings.paper_affinity and coef is not None:
        return _cut_paper_affinity(
            latents, coef, max_degree, n_clusters, settings, rng, constraints
        )
    edges = candidate_links(latents, view_sizes, coef, max_degree, settings)
    if points is None:
        evidence = Evidence([edges], latents, True, alternative)
    else:
        evidence = build_table_evidence(points, edges, max_degree, alternative)
    return partition(evidence, n_clusters, rng, constraints)


def _cut_paper_affinity(
    latents: np.ndarray,
    coef: np.ndarray,
    max_degree: int,
    n_clusters: int | str,
    settings: Settings,
    rng: np.random.Generator,
    constraints: Constraints,
) -> Partition:
    """The paper's spectral cut. The number, if unknown, and the hierarchy come from C's edges."""
    edges = trained_links(
        without_diagonal(coef, np.arange(len(coef))), min(TRAINED_DEGREE, max_degree)
    )
    found = partition(Evidence([[edges]], latents, subspaces=True), n_clusters, rng, constraints)
    count = int(found.labels.max()) + 1
    affinity = build_shape_interaction(coef, count, settings, rng)
    labels = spectral_clustering(
        affinity, count, embedding=settings.paper_embedding, random_state=rng
    )
    return found._replace(labels=labels, graph=sparse.csr_array(affinity))
