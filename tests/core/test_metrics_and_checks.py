import subprocess
import sys
from itertools import permutations

import numpy as np
import pytest
from scipy import sparse

from dpsc_core import metrics
from dpsc_core.preprocessing.duplicates import find_first_copies
from dpsc_core.preprocessing.scaling import fit_scaling
from dpsc_core.validation import check_cluster_count, check_rows


@pytest.mark.parametrize("seed", range(5))
def test_metrics_match_their_definitions(seed):
    classes, clusters = np.random.default_rng(seed).integers(4, size=(2, 60))
    best = max((np.array(match)[clusters] == classes).mean() for match in permutations(range(4)))
    joint = np.histogram2d(classes, clusters, 4)[0] / 60

    def entropy(p):
        return -sum(v * np.log(v) for v in p.ravel() if v)

    margins = entropy(joint.sum(axis=0)) + entropy(joint.sum(axis=1))
    assert metrics.accuracy(classes, clusters) == pytest.approx(best)
    assert metrics.purity(classes, clusters) == pytest.approx(joint.max(axis=0).sum())
    assert metrics.nmi(classes, clusters) == pytest.approx(2 * (1 - entropy(joint) / margins))


def test_metrics_refuse_unequal_lengths():
    with pytest.raises(ValueError, match="equal length"):
        metrics.accuracy([0, 1], [0])


def test_numeric_arrays_are_not_copied():
    images = np.zeros((4, 5, 5), np.uint8)
    assert np.shares_memory(check_rows(images), images)


def test_a_bad_pixel_is_named():
    images = np.zeros((4, 5, 6))
    images[2, 1, 3] = np.nan
    with pytest.raises(ValueError, match=r"Row 2, column \(1, 3\)"):
        check_rows(images)


def test_a_huge_sparse_matrix_is_refused_before_it_is_made_dense():
    with pytest.raises(ValueError, match="limit is 8 GiB"):
        check_rows(sparse.csr_array((10**6, 10**6)))


@pytest.mark.parametrize("count", [0, -1, 2.5, True, "many", None])
def test_bad_cluster_counts(count):
    with pytest.raises(ValueError, match="n_clusters"):
        check_cluster_count(count, 10)


def test_distinct_rows_treat_both_zeros_alike():
    rows = np.array([[1, 0.0], [2, 2], [1, -0.0], [3, 3], [2, 2]])
    assert find_first_copies(rows).tolist() == [0, 1, 0, 3, 1]


def test_scaling_standardises_and_undoes():
    x = np.random.default_rng(0).normal(size=(50, 3)) * [1e-9, 0, 1e9] + [0, 0.1, 5]
    scaling = fit_scaling(x)
    assert np.allclose(scaling.apply(x).std(axis=0), [1, 0, 1])
    assert np.allclose(scaling.undo(scaling.apply(x)), x, rtol=1e-4, atol=0)


def test_the_core_and_the_forest_load_no_jax():
    code = "import sys, dpsc_core.estimator, forest_np; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
