"""Moving whole groups of rows between clusters, as multilevel graph partitioners do.

A group that holds together, such as the sevens with a crossbar, outvotes any one of its rows, so
label propagation alone leaves it wherever it was put.
"""

import numpy as np
from scipy import sparse

from dpsc_core.graph.edges import rescale_matrix
from dpsc_core.graph.labels import contract_graph, drop_cut_edges, tally_votes
from dpsc_core.graph.propagation import propagate_labels
from dpsc_core.partition.hierarchy import group_first_neighbours

MAX_MOVED_SHARE = 0.25  # of its cluster
MIN_MARGIN = 0.2  # a group with few edges to any cluster would otherwise drift


def refine_multilevel(graph: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """Coarsen each cluster step by step, and let every group follow most of its outer edges."""
    groups, sizes, coarse = np.arange(len(labels)), np.ones(len(labels)), graph
    while True:
        merged = group_first_neighbours(
            rescale_matrix(drop_cut_edges(coarse, labels), 1 / sizes, 1 / sizes)
        )
        if merged.max() + 1 == len(labels):
            return propagate_labels(graph, labels[groups])
        coarse = contract_graph(coarse, merged)
        coarse.setdiag(0)
        coarse.eliminate_zeros()
        groups, sizes = merged[groups], np.bincount(merged, sizes)
        labels = labels[np.unique(merged, return_index=True)[1]]
        large = sizes > MAX_MOVED_SHARE * np.bincount(labels, sizes)[labels]
        doubtful = tally_votes(coarse, labels)[1] < MIN_MARGIN
        labels = propagate_labels(coarse, labels, large | doubtful, sweeps=1)
