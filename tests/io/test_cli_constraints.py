"""What a user knows, said on the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dpsc_app.report.packing import read_element_text
from dpsc_core.metrics import accuracy
from dpsc_core.readers import ReadError, read
from dpsc_jax import DPSC
from tests.text_samples import generate_messages

FOREST = "--method forest --labels kind"


def read_clusters(directory):
    return pd.read_csv(f"{directory}/labels.csv").cluster


def test_a_range_a_minimum_size_and_a_split_within_one_cluster(dpsc, table):
    dpsc(f"cluster table.csv -k 2-4 --min-cluster-size 10% -o out {FOREST}")
    assert read_clusters("out").nunique() == 3
    findings = json.loads(read_element_text(Path("out/report.html").read_text("utf-8"), "findings"))
    finest = findings["levels"][-1]["count"]
    dpsc(f"recut out -k {finest} -o finest")
    assert read_clusters("finest").value_counts().min() >= 6
    assert "min_cluster_size=0.1" in dpsc(f"recut out -k {finest + 1} -o bad", 1)
    assert "min_cluster_size=25" in dpsc("recut out -k 3 --min-cluster-size 25 -o bad", 1)
    dpsc("recut out --within 1 -k 2 -o split")
    before, after = read_clusters("out"), read_clusters("split")
    assert set(after[before == 1]) == {1, 3} and after[before != 1].equals(before[before != 1])
    assert "recut needs -k" in dpsc("recut out -o bad", 1)


def test_weights_selection_and_copies_across_files(dpsc, table):
    frame = pd.read_csv(table)
    frame.assign(Count=np.where(frame.kind == "c", 50, 1)).to_csv(table, index=False)
    command = (
        f"cluster table.csv -k 3 -o out {FOREST} --sample-weight Count --weight W=2 --select 4"
    )
    assert "weights: 1000, 20, 20" in dpsc(command)
    summary = json.loads(Path("out/summary.json").read_text())
    assert summary["settings"]["feature_weights"] == {"w": 2}
    selected = pd.read_csv("out/selected.csv")
    assert len(selected) == 4 and selected.cluster.nunique() == 3
    frame[5:7].assign(id=["new0", "new1"], w=frame.w[5:7] + np.array([0.01, 6])).to_csv(
        "new.csv", index=False
    )
    assert "1 duplicate of fitted rows" in dpsc(
        "predict out new.csv -o new --duplicate-threshold 0.999"
    )
    assert pd.read_csv("new/details.csv").duplicate_of.fillna("").tolist() == ["row5", ""]


def test_a_batch_column_is_removed_and_found_again_by_predict(dpsc, table):
    frame, sites = pd.read_csv(table), np.arange(60) // 30
    frame = frame.assign(x=frame.x + 40 * sites, y=frame.y - 30 * sites, site=sites)
    frame.to_csv(table, index=False)
    assert "site (the batches)" in dpsc(f"cluster table.csv -k 3 -o out --batch site {FOREST}")
    assert accuracy(frame.kind, read_clusters("out")) == 1
    assert "site (the batches)" in dpsc("predict out table.csv -o new")
    assert read_clusters("new").equals(read_clusters("out"))


def test_the_sources_of_batches(tmp_path, monkeypatch, photos, blobs):
    monkeypatch.chdir(tmp_path)
    x, groups = blobs
    np.savez("a.npz", x=x, run=groups)
    np.save("b.npy", x)
    np.savetxt("runs.txt", groups, "%d")
    for source, batch in ("a.npz", "run"), ("b.npy", "runs.txt"):
        assert read(source, batch=batch).annotations["batch"].astype(int).tolist() == [*groups]
    assert read(["a.npz", "b.npy"], batch="files").annotations["batch"][-1] == "b.npy"
    assert set(read(photos, batch="folders").annotations["batch"]) == {"level", "upright"}
    with pytest.raises(ReadError, match="--batch takes 'folders' or a file"):
        read(photos, batch="camera")


@pytest.mark.parametrize("method", ["forest", "dpsc"])
def test_a_weight_lets_a_column_beside_a_text_form_clusters(dpsc, default_encoder, method):
    frame = pd.DataFrame({"message": generate_messages(120)[0], "channel": ["app", "mail"] * 60})
    frame.to_csv("t.csv", index=False)
    dpsc(f"cluster t.csv -k 6 -o out --weight channel=1 --method {method}")
    assert accuracy(np.arange(120) % 6, read_clusters("out")) == 1
    frame[:2].to_csv("new.csv", index=False)
    dpsc("predict out new.csv -o new")
    assert read_clusters("new").equals(read_clusters("out")[:2])
    if method == "dpsc":
        model = DPSC(6, feature_weights={"channel": 1}, random_state=0).fit(frame)
        assert np.array_equal(model.labels_, DPSC.load("out/model.npz").predict(frame))
