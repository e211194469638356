import numpy as np
from scipy import sparse

from dpsc_core.graph.propagation import propagate_labels
from dpsc_core.partition.multilevel import refine_multilevel

BLOCKS = np.repeat([0, 1, 2], [100, 10, 100])


def graph(between):
    noise = np.random.default_rng(0).uniform(0.9, 1, (210, 210))
    return sparse.csr_array(
        np.array(between)[BLOCKS][:, BLOCKS] * (noise + noise.T) * (1 - np.eye(210))
    )


def test_a_pocket_moves_to_the_cluster_that_it_is_linked_to():
    edges = graph([[1, 0.001, 0], [0.001, 1, 0.01], [0, 0.01, 1]])
    wrong = np.int64(BLOCKS == 2)
    assert np.array_equal(propagate_labels(edges, wrong), wrong)
    assert np.array_equal(refine_multilevel(edges, wrong), BLOCKS > 0)


def test_a_small_cluster_is_no_pocket():
    edges = graph([[1, 0.001, 0], [0.001, 1, 0.01], [0, 0.01, 1]])
    assert np.array_equal(refine_multilevel(edges, BLOCKS), BLOCKS)
