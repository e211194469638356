"""Clustering and density estimation with an unsupervised decision forest, in NumPy."""

from forest_np.affinity import affinity_matrix, strongest_links
from forest_np.clustering import ForestClustering
from forest_np.density import fit_leaf_mixture
from forest_np.drfgmm import DRFGMM
from forest_np.dual import allowed_groups, clamped_em
from forest_np.gain import log_det_gain
from forest_np.graph import link_graph, tidy_links
from forest_np.reduction import fit_reduction
from forest_np.trees import Forest, Growth, find_leaves, grow_forest, training_leaves

__all__ = [
    "DRFGMM",
    "Forest",
    "ForestClustering",
    "Growth",
    "affinity_matrix",
    "allowed_groups",
    "clamped_em",
    "find_leaves",
    "fit_leaf_mixture",
    "fit_reduction",
    "grow_forest",
    "link_graph",
    "log_det_gain",
    "strongest_links",
    "tidy_links",
    "training_leaves",
]
