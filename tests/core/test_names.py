import numpy as np
from sklearn.datasets import make_blobs

from dpsc_core.partition.known_labels import check_known
from forest_np import ForestClustering

X, Y = make_blobs([60, 40, 20], centers=[[0, 0], [9, 0], [0, 9]], random_state=0)


def test_known_labels_name_their_clusters_and_the_names_last(tmp_path):
    known = np.full(len(X), -1, object)
    known[(Y == 2).argmax()], known[(Y == 0).argmax()] = "small", 7
    model = ForestClustering(3, random_state=0).fit(X, known=known)
    assert model.cluster_names_ == ("", "", "small")
    model.save(tmp_path / "model.npz")
    later = ForestClustering(3, random_state=1).fit(X, like=model.load(tmp_path / "model.npz"))
    assert later.cluster_names_ == model.cluster_names_
    assert model.recut(2).cluster_names_ == ("", "")


def test_a_label_for_every_row_is_the_partition():
    known = np.array(list("abcde"))[np.random.default_rng(0).integers(5, size=len(X))]
    model = ForestClustering(random_state=0).fit(X, known=known)
    assert np.array_equal(np.array(model.cluster_names_)[model.labels_], known)


def test_the_word_none_is_a_name():
    labels, names = check_known(["None", None, "nan", np.nan, "-1", -1], 6, 6)
    assert (labels.tolist(), names) == ([0, -1, 1, -1, -1, -1], ["None", "nan"])
