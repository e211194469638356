"""The report and the plots, on what a Python caller has."""

import json
import sys

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from PIL import Image

from dpsc_app.plots import plot_hierarchy, plot_map, plot_members
from dpsc_app.report import report, thumbnails
from dpsc_app.report.packing import read_element_text
from dpsc_jax import DPSC
from forest_np import DRFGMM, ForestClustering


def held(made, name):
    return json.loads(read_element_text(made.html, name))


@pytest.mark.parametrize("estimator", [DPSC, ForestClustering, DRFGMM])
def test_fitted_rows_are_told_from_a_batch_as_long(estimator, customers):
    frame = customers[1]
    model = estimator(3, random_state=0).fit(frame)
    assert held(report(model, frame), "findings")["batch"] is None
    assert held(report(model, frame[::-1]), "findings")["batch"]["sizes"] == [90, 60, 30]
    changed = frame.copy()
    changed.iloc[[5, 171]] = frame.iloc[[171, 6]]
    assert held(report(model, changed), "findings")["batch"] is not None


def test_a_polars_frame_shows_the_columns_in_use(customers):
    model, frame = customers
    columns = held(report(model, pl.from_pandas(frame)), "facts")["table"]["columns"]
    kinds = {"spend": "number", "visits": "number", "plan": "category", "joined": "date"}
    assert {column["name"]: column["kind"] for column in columns} == kinds


def test_files_are_known_by_their_names_and_not_their_paths(photos):
    files = sorted(photos.glob("*/*"))
    made = report(ForestClustering(2, random_state=0).fit(files), files)
    assert held(made, "facts")["ids"][0] == "level/0.png"
    assert str(photos) not in made.html


def test_an_earlier_file_is_kept_and_wrong_ids_are_refused(digits, tmp_path):
    path = tmp_path / "report.html"
    path.write_text("earlier")
    with pytest.raises(FileExistsError):
        report(*digits, path)
    assert path.read_text() == "earlier"
    assert report(*digits, path, overwrite=True).html == path.read_text("utf-8")
    with pytest.raises(ValueError, match="2 ids for 537 rows"):
        report(*digits, ids=["a", "b"])


def test_pictures_shrink_to_the_budget(monkeypatch):
    monkeypatch.setattr(thumbnails, "BUDGET", 300_000)
    images = np.random.default_rng(0).integers(256, size=(300, 120, 120, 3), dtype=np.uint8)
    drawn = thumbnails.draw_thumbnails(images, np.arange(300))
    assert 50_000 < sum(map(len, drawn.sheets)) * 3 / 4 < 330_000


def test_a_changed_photo_is_not_drawn_from_the_cache(tmp_path):
    path, drawn = tmp_path / "a.png", []
    for colour in "red", "red", "blue":
        Image.new("RGB", (200, 100), colour).save(path)
        drawn.append(thumbnails.draw_thumbnails([path], np.arange(1), tmp_path).sheets)
    assert drawn[0] == drawn[1] != drawn[2]


@pytest.mark.parametrize("data", ["customers", "digits"])
def test_plots(data, request, tmp_path):
    model, x = request.getfixturevalue(data)
    figure = Figure()
    left, middle, right = figure.subplots(1, 3)
    assert len(plot_map(model, left).collections[0].get_offsets()) == len(x)
    leaves = [label.get_text() for label in plot_hierarchy(model, middle, 3).get_xticklabels()]
    assert sorted(leaves) == [f"{c} ({size})" for c, size in enumerate(np.bincount(model.labels_))]
    lines = plot_members(model, x, right, 4).get_yticklabels()
    assert [label.get_text() for label in lines] == ["0", "1", "2"]
    figure.savefig(tmp_path / "plots.png")


def test_a_missing_matplotlib_gives_the_install_line(digits, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ModuleNotFoundError, match=r"dpsc\[plots\]"):
        plot_map(digits[0])
