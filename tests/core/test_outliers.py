import numpy as np

from dpsc_core.partition.outlier_scores import OutlierBaseline


def test_a_third_of_the_rows_are_never_outliers():
    rng, labels = np.random.default_rng(0), np.zeros(3000, int)
    log_distances = rng.normal(1, 0.01, (3000, 2)) + 0.5 * (np.arange(3000) < 1000)[:, None]
    log_distances[0] = 5
    scores = OutlierBaseline.fit(log_distances, labels).compute_scores(log_distances, labels)
    assert np.flatnonzero(scores > 3).tolist() == [0]
