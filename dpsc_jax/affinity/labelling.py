"""Labelling every row: all at once, or landmarks first and then a graph of all rows."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dpsc_core.graph.edges import Edges, build_symmetric_graph, compute_edge_lengths
from dpsc_core.graph.index import build_index
from dpsc_core.partition.constraints import UNCONSTRAINED, Constraints
from dpsc_core.partition.landmarks import CLUSTER_ROWS, partition_landmarks
from dpsc_core.partition.outlier_scores import compute_log_knn_distances
from dpsc_core.partition.partitioner import Partition
from dpsc_core.partition.results import Clustering
from dpsc_core.partition.spaces import Rescaler, project_pixels
from dpsc_core.runtime.progress import log_stage
from dpsc_jax import devices
from dpsc_jax.affinity.dictionary import VOTER_COUNT, Dictionary, build_dictionary
from dpsc_jax.affinity.graphs import find_clusters
from dpsc_jax.network import Network
from dpsc_jax.numerics import require_finite
from dpsc_jax.settings import Settings

PROPAGATION_DEGREE = 10
TABLE_CLUSTER_ROWS = 80  # images need more, to span each subspace


class Labelling(NamedTuple):
    """The clustering, the final coefficients, the dictionary for new rows, and all rows' edges."""

    clustering: Clustering
    coef: np.ndarray | sparse.csr_array
    dictionary: Dictionary
    edges: Edges


def label_rows(
    rows: np.ndarray,
    network: Network,
    coef: np.ndarray | None,
    n_clusters: int | str,
    settings: Settings,
    rng: np.random.Generator,
    verbose: bool = False,
    rescale: Rescaler | None = None,
    constraints: Constraints = UNCONSTRAINED,
) -> Labelling:
    """Encode and cluster the ``rows``.

    ``coef`` is any trained C. If it does not cover every row, the final coefficients are the
    largest of the closed form, as a sparse array.
    """
    log_stage("encoding", verbose)
    latents, n = network.encode(rows), len(rows)
    covering = coef if coef is not None and len(coef) == n else None
    min_count = settings.graph_rows if covering is None else n
    if not devices.is_resident():  # on a device, this waits for the one transfer
        require_finite(latents, "training")

    log_stage("finding neighbours", verbose)
    dictionary, cell_assignments = build_dictionary(latents, None, network.normalised), None
    if min_count < n and not devices.has_accelerator():
        cells = build_index(dictionary.latents, rng)
        dictionary, cell_assignments = (
            dictionary._replace(inverted_file=cells),
            cells.cell_assignments,
        )
    edges = dictionary.code(latents, cell_assignments).drop_loops(VOTER_COUNT - 1)
    latents, dictionary, edges, params = devices.fetch((latents, dictionary, edges, network.params))
    if devices.is_resident():
        require_finite(latents, "training")
    points, view_sizes = (
        network._replace(params=params).compute_components(rows),
        network.view_sizes(latents),
    )
    dictionary = dictionary._replace(points=points)

    def cluster(indices: np.ndarray) -> Partition:
        log_stage("clustering", verbose)
        chosen = None if points is None else points[indices]
        alternative = rescale(rows[indices]) if rescale else None
        if rows.ndim > 2:
            alternative = project_pixels(rows, indices, rng)
        return find_clusters(
            latents[indices],
            view_sizes,
            covering,
            n_clusters,
            settings,
            rng,
            chosen,
            alternative,
            constraints.select_rows(indices),
        )

    space = dictionary.space
    nearest = edges.truncate(PROPAGATION_DEGREE).matrix()
    cluster_rows = CLUSTER_ROWS if points is None else TABLE_CLUSTER_ROWS
    build_graph = partial(build_symmetric_graph, nearest)
    found = partition_landmarks(
        cluster, nearest, build_graph, space, n_clusters, rng, min_count, cluster_rows
    )[1]
    log_distances = compute_log_knn_distances(
        compute_edge_lengths(edges.neighbours, space, space), space, space
    )
    final = edges.matrix() if covering is None else covering
    return Labelling(Clustering(found, latents, log_distances), final, dictionary, edges)
