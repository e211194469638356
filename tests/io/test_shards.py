"""Shards, read whole or as a stream."""

import json
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

from dpsc_core import streaming
from dpsc_core.metrics import accuracy
from dpsc_core.readers import ReadError, read, shards
from forest_np import ForestClustering
from tests.text_samples import generate_messages

X, CLASSES = make_blobs(400, 6, random_state=0)
PARTS = np.split(np.arange(400), [150, 150, 290])  # the second is empty
IDS = [f"part-{part}.npy:{row}" for part, rows in enumerate(PARTS) for row in range(len(rows))]
STREAM = "cluster data -k 3 -o out --method forest --sample 120"


@pytest.fixture(autouse=True)
def small_blocks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(shards, "BLOCK_VALUES", 100 * shards.MIN_ROW_VALUES)
    Path("data").mkdir()


def write_arrays():
    for part, rows in enumerate(PARTS):
        np.save(f"data/part-{part}.npy", X[rows])


def write_tables(**columns):
    """Write as Spark does, with a partition key, a marker and checksums."""
    frame = pd.DataFrame(columns or {"vector": list(X), "n": np.arange(400), "kind": CLASSES})
    for part, rows in enumerate(PARTS):
        Path(f"data/day={part % 2}").mkdir(exist_ok=True)
        frame.iloc[rows].to_parquet(f"data/day={part % 2}/part-{part}.parquet", index=False)
    for name in "_SUCCESS", "day=0/.part-0.parquet.crc":
        Path("data", name).touch()


def test_a_sample_is_rows_of_the_whole():
    write_arrays()
    whole, sample = read("data"), read("data", sample=50)
    assert np.array_equal(whole.rows, X) and whole.ids == IDS
    assert np.array_equal(sample.rows, X[[IDS.index(name) for name in sample.ids]])
    assert len(set(sample.ids)) == 50


@pytest.mark.parametrize("sample", [120, 400])
def test_every_row_of_partitioned_tables_is_labelled_and_written(dpsc, sample):
    write_tables()
    command = f"cluster data -k 3 -o out --method forest --sample {sample} --write-table"
    printed = dpsc(f"{command} --labels kind")
    assert "columns used: day, vector[0]" in printed and "n (ignored)" in printed
    labels, copies = pd.read_csv("out/labels.csv"), pd.read_parquet("out/data-clustered")
    assert np.array_equal(labels.cluster, copies.cluster) and len(labels) == 400
    assert accuracy(copies.kind, copies.cluster) == 1
    summary = json.loads(Path("out/summary.json").read_text())
    assert [c["size"] for c in summary["clusters"]] == np.bincount(labels.cluster).tolist()
    assert not list(Path("out").glob(".*"))


def test_large_input_is_streamed_by_default_and_by_predict(dpsc, monkeypatch):
    monkeypatch.setattr("dpsc_app.cli.streaming.MAX_VALUES_IN_MEMORY", 1000)
    monkeypatch.setattr("dpsc_app.cli.streaming.MAX_SAMPLE_ROWS", 120)
    write_arrays()
    assert "Labelled all 400 rows" in dpsc(
        "cluster data/part-0.npy data/part-2.npy data/part-3.npy -k 3 -o out"
    )
    labels = pd.read_csv("out/labels.csv")
    assert labels.id.tolist() == IDS and accuracy(CLASSES, labels.cluster) == 1
    dpsc("predict out data -o new --min-confidence 0.5")
    expected = labels.cluster.where(labels.confidence >= 0.5)
    assert np.array_equal(pd.read_csv("new/labels.csv").cluster, expected, equal_nan=True)
    copies = pd.read_csv("new/details.csv").dropna()
    assert len(copies) == 120 and copies.id.equals(copies.duplicate_of)
    assert "these are the sampled rows" in dpsc("recut out -k 2 -o coarse")


def test_an_interrupted_run_resumes_unless_the_command_or_a_shard_changed(dpsc, monkeypatch):
    write_arrays()
    opened, interrupted = [], {"part-3.npy"}

    def read_blocks(shard):
        if shard.name in interrupted:
            raise KeyboardInterrupt
        opened.append(shard.name)
        return shards.read_blocks(shard)

    monkeypatch.setattr(streaming, "read_blocks", read_blocks)
    for command in f"{STREAM} --seed 1", STREAM, STREAM:
        dpsc(command, 130)
    assert len(opened) == 6 and not Path("out/labels.csv").exists()
    np.save("data/part-0.npy", X[PARTS[0]])
    dpsc(STREAM, 130)
    interrupted.clear()
    printed = dpsc(STREAM)
    assert "Resuming" in printed and "Found" not in printed and opened[9:] == ["part-3.npy"]
    dpsc(STREAM.replace("out", "unbroken"))
    assert Path("out/labels.csv").read_text() == Path("unbroken/labels.csv").read_text()


def test_shards_of_texts(dpsc, default_encoder):
    messages, topics = generate_messages(400)
    write_tables(message=["", *messages[1:]], doc_id=[f"é{row}" for row in range(400)])
    dpsc(STREAM)
    labels = pd.read_csv("out/labels.csv", index_col="id").loc[[f"é{row}" for row in range(400)]]
    assert labels.iloc[0].isna().all() and accuracy(topics[1:], labels.cluster[1:]) == 1
    assert labels.name.iloc[1].startswith("parcel")


def test_bad_shards_name_the_cause():
    write_arrays()
    np.save("data/part-9.npy", X[:, :2])
    with pytest.raises(ReadError, match="do not have the same columns"):
        read("data")
    Path("data/part-9.npy").write_bytes(Path("data/part-0.npy").read_bytes()[:500])
    with pytest.raises(ReadError, match=r"part-9.npy: the file is truncated"):
        read("data")
    write_tables()
    with pytest.raises(ReadError, match="either all Parquet or all"):
        read("data")
    Path("data/_delta_log").mkdir()
    with pytest.raises(ReadError, match="may mark some files as deleted"):
        read("data")


def test_dask_workers_read_and_label_the_shards(monkeypatch):
    distributed = pytest.importorskip("distributed")
    write_arrays()
    list_arrays = shards.list_arrays

    def open_on_worker(path):
        distributed.get_worker()  # raises outside a task
        return list_arrays(path)

    monkeypatch.setattr(shards, "list_arrays", open_on_worker)
    settings = {
        "processes": False,
        "dashboard_address": "127.0.0.1:0",
        "protocol": "tcp://",
        "host": "127.0.0.1",
    }
    with distributed.Client(n_workers=2, **settings), joblib.parallel_config(backend="dask"):
        data = read("data", sample=120)
        model = ForestClustering(3, n_jobs=1, random_state=0).fit(data.rows)
        paths = streaming.assign_shards(model, "data", "labels", data.recipe)
    assert accuracy(CLASSES, pd.concat(map(pd.read_parquet, paths)).cluster) == 1
    with pytest.raises(FileExistsError):
        streaming.assign_shards(model.recut(2), "data", "labels", data.recipe)
