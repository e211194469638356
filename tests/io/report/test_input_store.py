"""What ``dpsc recut`` reads from a result directory."""

import json
import shutil
import zipfile
from pathlib import Path

import pandas as pd

from dpsc_app.report import findings
from dpsc_app.report.packing import read_element_text

CLUSTER_TABLE = "cluster table.csv -k 3 --method forest --set n_trees=10 -o out"


def read_page_input(directory):
    page = Path(directory, "report.html").read_text("utf-8")
    return read_element_text(page, "facts"), read_element_text(page, "sheets")


def read_summary(directory):
    return json.loads(Path(directory, "summary.json").read_text())


def test_recut_needs_only_the_model_and_the_store(dpsc, photos, monkeypatch):
    monkeypatch.setattr(findings, "MAX_ROWS", 20)
    (photos / "broken.png").write_text("not an image")
    dpsc("cluster photos -k 2 --method forest --set n_trees=10 -o out")
    shutil.rmtree(photos)
    shutil.copytree("out", "minimal", ignore=shutil.ignore_patterns("*.csv", "*.html", "*.json"))
    dpsc("recut minimal -k 4 -o four")
    dpsc("recut four -k 3 -o three")
    assert read_page_input("three") == read_page_input("out")
    assert read_summary("three")["input"] == read_summary("out")["input"]
    assert pd.read_csv("three/labels.csv").id.equals(pd.read_csv("out/labels.csv").id)


def test_results_of_release_0_2_0_are_recut_and_gain_a_store(dpsc, released_results):
    dpsc(f"recut {released_results} -k 2 -o two")
    dpsc("recut two -k 4 -o four")
    assert read_page_input("four") == read_page_input(released_results)
    assert read_summary("four")["input"] == read_summary(released_results)["input"]
    assert list(pd.read_csv("four/labels.csv").id) == [f"r{row}" for row in range(42)]


def test_a_store_of_other_rows_is_ignored(dpsc, table, released_results):
    dpsc(CLUSTER_TABLE)
    shutil.copytree(released_results, "out", dirs_exist_ok=True)
    dpsc("recut out -k 2 -o two")
    assert read_page_input("two") == read_page_input(released_results)


def test_a_corrupt_or_newer_store_is_an_error(dpsc, table):
    dpsc(CLUSTER_TABLE)
    path = Path("out/report-data.zip")
    path.write_bytes(path.read_bytes()[:-30])
    assert "report-data.zip is corrupt" in dpsc("recut out -k 2 -o two", 1)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", '{"format": 2}')
    assert "has format 2; expected at most 1" in dpsc("recut out -k 2 -o two", 1)
    assert not Path("two").exists()
