"""The command line's settings, and the files that it writes besides the labels."""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

from dpsc_app.cli import caches
from dpsc_app.report.packing import read_element_text
from forest_np import ForestClustering

FOREST = "cluster table.csv -k 3 --method forest -o out"


def summary(directory="out"):
    return json.loads(Path(directory, "summary.json").read_text())


def test_the_summary_describes_the_clusters_and_the_run(dpsc, table):
    dpsc(f"cluster {table} -k 3 --method forest -o out --labels kind --set n-trees=7")
    found, frame = summary(), pd.read_csv(table)
    assert found["input"]["sha256"] == hashlib.sha256(table.read_bytes()).hexdigest()
    assert (found["settings"]["n_trees"], found["scores"]["ACC"]) == (7, 1)
    assert found["versions"].keys() > {"dpsc", "numpy"}
    labels = pd.read_csv("out/labels.csv").cluster
    for cluster in found["clusters"]:
        assert (cluster["size"], cluster["stability"]) == (20, 1)
        top, inside = cluster["profile"][0], labels == cluster["cluster"]
        assert top["mean"] == pytest.approx(frame[top["column"]][inside].mean())
    assert not any(str(table.parent).encode() in p.read_bytes() for p in Path("out").iterdir())


def test_quiet_prints_only_errors(dpsc, table):
    assert dpsc(f"{FOREST} --quiet") == dpsc("predict out table.csv -o again -q") == ""
    assert "--overwrite" in dpsc(f"{FOREST} --quiet", 1)


def test_kind_reaches_the_model(dpsc, table):
    dpsc(f"{FOREST} --ignore kind --kind embeddings")
    assert ForestClustering.load("out/model.npz").preparation_.kind == "embeddings"


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--set n_tree=3", "Did you mean n_trees?"),
        ("--set n_trees", "takes NAME=VALUE"),
        ("--set n_trees=many", "n_trees"),
        ("--effort 2", "no parameter 'effort'"),
    ],
)
def test_a_wrong_setting_is_named(dpsc, table, option, message):
    assert message in dpsc(f"{FOREST} {option}", 1)
    assert not Path("out").exists()


def test_several_tables_get_their_own_results_back(dpsc, table):
    frame = pd.read_csv(table)
    frame[:25].to_csv("a.csv", index=False, sep=";", decimal=",")
    frame[25:].to_parquet("b.parquet", index=False)
    dpsc("cluster a.csv b.parquet -k 3 --method forest -o out --write-table")
    first = pd.read_csv("out/a-clustered.csv", sep=";", decimal=",")
    both = pd.concat([first, pd.read_parquet("out/b-clustered.parquet")], ignore_index=True)
    assert list(both) == [*frame, "cluster", "confidence", "outlier_score"]
    assert both[list(frame)].equals(frame)
    assert both.cluster.equals(pd.read_csv("out/labels.csv").cluster)


def test_a_row_with_only_gaps_gets_a_line(dpsc, table):
    table.write_text(f"{table.read_text()}\nblank,NA,NA,NA,NA,a")
    dpsc(f"{FOREST} --labels kind --write-table")
    assert pd.read_csv("out/table-clustered.csv").cluster.notna().sum() == 61


def test_labels_given_to_typical_rows_name_the_next_fit(dpsc, table):
    dpsc(f"{FOREST} --typical 2")
    typical = pd.read_csv("out/typical.csv")
    assert list(typical.cluster) == [0, 0, 1, 1, 2, 2]
    assert list(typical.w) == list(pd.read_csv(table, index_col="id").w[typical.id])
    typical.assign(label="kind " + typical.kind).to_csv("filled.csv", index=False, sep=";")
    dpsc("cluster table.csv --method forest -o named --known filled.csv")
    dpsc("predict named table.csv -o again --write-table")
    found = pd.read_csv("again/table-clustered.csv")
    assert found.cluster_name.equals("kind " + found.kind)
    assert [cluster["fitted_size"] for cluster in summary("again")["clusters"]] == [20] * 3


def test_predict_names_a_new_group(dpsc):
    x, kinds = make_blobs([200, 200, 40], 5, random_state=0, shuffle=False)
    np.save("old.npy", x[:400:2])
    np.save("new.npy", x[1::2])
    dpsc("cluster old.npy -k 2 --method forest -o out")
    assert "1 group that the fit hardly had, of 20 rows" in dpsc("predict out new.npy -o batch")
    [group] = summary("batch")["new_groups"]
    assert set(kinds[1::2][list(map(int, group["ids"]))]) == {2}


def test_results_left_from_an_earlier_run_are_named(dpsc, table):
    dpsc(f"{FOREST} --typical 2 --write-table")
    printed = dpsc(f"{FOREST} --overwrite -k 2")
    assert "earlier run, and not renewed: typical.csv, table-clustered.csv" in printed
    dpsc("cluster table.csv -k 3 --method forest -o other")
    printed = dpsc("recut other -k 2 -o out --overwrite")
    assert "earlier run, and not renewed: typical.csv, table-clustered.csv" in printed


def test_non_ascii_results_have_a_byte_order_mark_and_are_read_back(dpsc, table):
    dpsc(FOREST)
    assert Path("out/labels.csv").read_bytes().startswith(b"id,")
    table.write_text(table.read_text().replace("row", "né"), encoding="cp1252")
    dpsc(f"{FOREST} --overwrite --encoding cp1252")
    assert (
        Path("out/labels.csv").read_bytes().decode().startswith("\ufeffid,cluster,confidence\nné0")
    )
    assert "labels 60 of 60" in dpsc(f"{FOREST}2 --encoding cp1252 --known out/labels.csv")
    dpsc("recut out -k 2 -o two")
    assert pd.read_csv("two/labels.csv").id[0] == "né0"


def test_recut_has_a_full_report_without_the_input(dpsc, photos):
    dpsc("cluster photos -k 2 --method forest -o out")
    photos.rename("gone")
    dpsc("recut out -k 3 -o three")
    old, new = (Path(directory, "report.html").read_text("utf-8") for directory in ("out", "three"))
    assert read_element_text(new, "sheets") == read_element_text(old, "sheets") != ""
    assert summary("three")["input"] == summary()["input"]
    assert "out/typo: No such file" in dpsc("recut out/typo -k 3 -o no", 1)
    Path("out/report.html").unlink()
    Path("out/report-data.zip").unlink()
    assert "shows only their ids" in dpsc("recut out -k 3 -o bare")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_cache_is_private_and_bounded_or_not_used(tmp_path, monkeypatch):
    monkeypatch.setenv("DPSC_CACHE", str(tmp_path))
    monkeypatch.setattr(caches, "MAX_BYTES", 25)
    directory = caches.open_cache_directory("compiled")
    for age in range(4):
        (directory / str(age)).write_bytes(bytes(10))
        os.utime(directory / str(age), (100 - age, 100 - age))
    assert sorted(os.listdir(caches.open_cache_directory("compiled"))) == ["0", "1"]
    directory.chmod(0o777)
    assert caches.open_cache_directory("compiled") is None
