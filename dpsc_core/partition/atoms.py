"""Coarsening the rows to atoms: small, tight groups, of which every candidate is a union.

The search then takes about the same time for any number of rows.
"""

from typing import NamedTuple

import numpy as np

from dpsc_core.graph.kmeans import compute_centroids
from dpsc_core.graph.labels import contract_graph, encode_one_hot
from dpsc_core.partition.evidence import ALTERNATIVE, MEAN, NARROW, PRIMARY, Graph, GraphSet
from dpsc_core.partition.gaussians import expand_moments
from dpsc_core.partition.hierarchy import agglomerate, group_first_neighbours

MIN_ATOMS = 200
ROWS_PER_ATOM = 10
ATOMS_PER_CLUSTER = 7


class AtomSet(NamedTuple):
    """Each row's atom, and the rows' graphs and spaces summed over the atoms."""

    rows: GraphSet
    labels: np.ndarray
    sizes: np.ndarray
    graphs: list[Graph]
    centroids: list[np.ndarray]
    """For each space."""
    moments: list[np.ndarray]
    """For each space, the sums of :func:`expand_moments` of its components."""


def coarsen_rows(graph_set: GraphSet, cluster_count: int) -> AtomSet:
    """Group the rows by average linkage, into enough atoms for ``cluster_count`` clusters."""
    row_count, graphs = graph_set.row_count, graph_set.graphs
    # Linkage is quadratic in the atoms, so very many clusters get fewer each.
    required = min(ATOMS_PER_CLUSTER * cluster_count, 2 * cluster_count + 1500)
    atom_count = max(MIN_ATOMS, row_count // ROWS_PER_ATOM, required)
    labels = np.arange(row_count)
    if atom_count < row_count:
        # A table's atoms should be tight in both spaces. Pixels follow the lighting, not the class.
        second = graphs[NARROW if graph_set.subspaces else ALTERNATIVE]
        graph = graphs[MEAN].shared + (graphs[NARROW].shared + second.shared) / 3
        if (groups := group_first_neighbours(graph)).max() >= atom_count:
            # This skips the costliest merges.
            labels, graph = groups, contract_graph(graph, groups)
        centroids = compute_centroids(graph_set.spaces[PRIMARY].components, labels)
        hierarchy = agglomerate(graph, centroids, np.bincount(labels).astype(np.float64))
        # Rows that no path connects never share an atom.
        component_count = int((hierarchy.strengths == 0).sum()) + 1
        labels = hierarchy.cut(max(atom_count, component_count))[labels]
    row_atoms = encode_one_hot(labels)
    atom_rows = row_atoms.T.tocsr()
    return AtomSet(
        graph_set,
        labels,
        np.bincount(labels).astype(np.float64),
        [Graph(*(atom_rows @ weights @ row_atoms for weights in graph)) for graph in graphs],
        [compute_centroids(space.points, labels) for space in graph_set.spaces],
        [atom_rows @ expand_moments(space.components) for space in graph_set.spaces],
    )
