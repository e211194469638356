"""The figures and explanations that the page states, against NumPy and pandas."""

import copy
import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from dpsc_app.report import content, render_report, report
from dpsc_app.report.findings import Findings
from dpsc_app.report.profiles import build_profiles
from dpsc_app.report.settings import group_settings
from dpsc_app.report.summary import write_summary
from dpsc_app.report.table import Table
from dpsc_core.readers import Dataset, Recipe
from forest_np import ForestClustering
from tests.io.report.page_actions import (
    download_export,
    expect,
    export_labels,
    open_cluster,
    open_tab,
    set_cluster_count,
)


@pytest.fixture(scope="module")
def counts():
    """Two groups with 20 markers each, of which the second has threefold row totals."""
    rng, groups = np.random.default_rng(0), np.repeat([0, 1], [120, 80])
    rates = np.full((2, 900), 0.2)
    rates[0, 500:520] = rates[1, 800:820] = 6
    matrix = sparse.csr_array(rng.poisson((rates * [[1], [3]])[groups]))
    return ForestClustering(2, n_trees=30, random_state=0).fit(matrix), matrix


def compute_marker_statistics(matrix, inside):
    totals = matrix.sum(axis=1)
    scaled = matrix.toarray() * (np.median(totals) / totals)[:, None]
    return pd.DataFrame(
        {
            "fold_change": scaled[inside].mean(axis=0) / scaled[~inside].mean(axis=0),
            "share": (scaled[inside] > 0).mean(axis=0),
            "share_elsewhere": (scaled[~inside] > 0).mean(axis=0),
        },
        index=[f"column {index + 1}" for index in range(matrix.shape[1])],
    )


def render_cells(model, cells):
    """Show other cells than the fitted ones, as the page's statistics need no fit."""
    ids, names = [f"c{row}" for row in range(len(cells))], range(cells.shape[1])
    recipe = Recipe(cells.shape[1:], tuple(f"x{index}" for index in names))
    return render_report(model, Dataset(cells, ids, recipe), "cells")


def test_medians_are_exact_and_one_cluster_is_compared_with_nothing(show, customers):
    cells = 10_000 + 25.0 * np.arange(180)[:, None]
    page = show(render_cells(customers[0], cells))
    caption = page.locator(".card .chart > small").first
    inside, outside = np.median(cells[:90]), np.median(cells[90:])
    expect(caption).to_have_text(f"median {inside}, elsewhere {outside}")
    set_cluster_count(page, 1)
    expect(caption).to_have_text(f"median {np.median(cells)}")
    expect(page.locator("#view")).not_to_contain_text(re.compile("elsewhere|stability|other rows"))


def test_a_weak_rule_is_not_headlined(show, customers):
    cells = np.zeros((180, 1))
    cells[:90], cells[150:153] = 1, 2
    cells[153:] = np.arange(27)[:, None] % 2
    page = show(render_cells(customers[0], cells))
    expect(page.locator(".card[data-number='2'] .rule")).to_contain_text("No short rule")
    expect(page.locator(".card[data-number='0'] .rule")).not_to_contain_text("No short rule")


def test_a_moved_row_shows_no_confidence(show, customers):
    page = show(report(*customers).html)
    page.fill("#search", "c100")
    confidence = page.locator("tbody td.quiet")
    expect(confidence).to_have_text(re.compile(r"\d\.\d\d"))
    page.get_by_label("Select c100").check()
    page.get_by_text("Move to…").click()
    page.click(".choice[data-number='0']")
    expect(confidence).to_have_text("–")


@pytest.mark.parametrize("column_count", [5, 400])
def test_an_outlier_shows_its_most_deviant_column_first(show, customers, column_count):
    model = copy.copy(customers[0])
    model.outlier_scores_ = np.where(np.arange(180) == 7, 9.0, 0)
    cells = np.random.default_rng(0).normal(size=(180, column_count)) + 20 * model.labels_[:, None]
    cells[:, 3] = 100 + np.arange(180) % 3
    cells[7, 3] = 500
    page = show(render_cells(model, cells))
    open_tab(page, "outliers")
    expect(page.locator(".reason").first).to_have_text("x3 500 (usually 101)")
    page.click(".members .open")
    expect(page.locator("#dialog tbody th").nth(1)).to_have_text("x3")


def test_markers_state_the_fold_change_and_the_export_has_every_column(show, counts):
    model, matrix = counts
    page = show(report(model, matrix).html)
    open_cluster(page, 0)
    chart = page.locator(".chart").first
    expected = compute_marker_statistics(matrix, model.labels_ == 0)
    fold_change, share, _ = expected.loc[chart.locator("> b").inner_text()]
    expect(chart).to_contain_text(f"{fold_change:.3g}× the mean elsewherein {share:.0%} here")

    page.get_by_text("Split in two").click()
    labels = export_labels(page).cluster.to_numpy()
    markers = pd.read_csv(download_export(page, "Save markers.csv"), index_col="column")
    assert markers.cluster.nunique() == 3
    for number, actual in markers.groupby("cluster"):
        expected = compute_marker_statistics(matrix, labels == number)
        np.testing.assert_allclose(actual.loc[expected.index, list(expected)], expected, 1e-4)
        assert actual.fold_change.iloc[0] > 1


def test_the_marker_export_states_its_limit(show, counts, monkeypatch):
    monkeypatch.setattr(content, "MAX_SPARSE_CELLS", 5000)
    page = show(report(*counts).html)
    column_count = len(pd.read_csv(download_export(page, "Save markers.csv"))) // 2
    assert 300 < column_count < 900
    expect(page.locator("#dialog")).to_contain_text(f"the {column_count} most telling of 900")


def test_the_summary_states_the_fold_change_of_markers(counts):
    model, matrix = counts
    expected = compute_marker_statistics(matrix, model.labels_ == 1)
    for entry in build_profiles(Table.from_rows(matrix, counts=True), model.labels_, 3)[1]:
        actual = [entry[name] for name in expected]
        assert actual == pytest.approx(list(expected.loc[entry["column"]]), abs=1e-3)


def test_settings_lead_with_the_chosen_and_the_applied(show, counts):
    groups = group_settings(counts[0], {"--ignore": ["a"], "device": "cpu"})
    assert groups["chosen"] == {"n_clusters": 2, "n_trees": 30, "--ignore": ["a"]}
    assert groups["applied"]["kind"] == "counts"
    assert {name for group in groups.values() for name in group} > {*counts[0].resolved_params()}

    page = show(report(*counts).html)
    open_tab(page, "about")
    expect(page.get_by_text("n_trees")).to_be_visible()
    expect(page.locator("details dt").first).to_be_hidden()


def test_row_numbers_are_labeled_as_such(show, customers):
    model, frame = customers
    for rows, header in (frame, "id"), (frame.reset_index(drop=True), "row (from 0)"):
        page = show(report(model, rows).html)
        open_cluster(page, 0)
        expect(page.locator("thead th").first).to_have_text(header)


def test_an_undefined_stability_is_omitted(show, tmp_path):
    rows = np.random.default_rng(0).normal(size=(30, 2))
    model = ForestClustering(1, n_trees=10, random_state=0).fit(rows)
    model.stability_ = np.array([np.nan])
    data = Dataset(rows, list(map(str, range(30))), Recipe((2,)))
    write_summary(tmp_path / "summary.json", Findings.of_fit(model), data, None, {}, {})
    assert json.loads((tmp_path / "summary.json").read_text())["clusters"][0]["stability"] is None
    for x in rows, rows[:9]:
        page = show(report(model, x).html)
        open_tab(page, "overview")
        expect(page.locator(".card")).not_to_contain_text("stability")
