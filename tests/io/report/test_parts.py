"""What goes into a report, without a browser."""

import csv

import numpy as np
import pytest
from scipy import sparse
from scipy.cluster import hierarchy
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier

from dpsc_app.report.findings import Findings, rank_members
from dpsc_app.report.hierarchy import Line, compute_levels
from dpsc_app.report.label_table import write_labels
from dpsc_app.report.neighbours import find_near_rows, find_strongest_edges
from dpsc_app.report.profiles import compute_contrasts, rank_columns
from dpsc_app.report.table import Table
from forest_np import ForestClustering


@pytest.fixture(scope="module")
def unequal():
    x, groups = make_blobs([1500, 700, 200, 30], 8, random_state=0)
    return ForestClustering(4, random_state=0).fit(x), groups


def test_the_map_keeps_groups_apart(unequal):
    model, groups = unequal
    positions = Findings.of_fit(model).positions
    assert 0 <= positions.min() < positions.max() <= 1
    nearest = KNeighborsClassifier(1).fit(positions[::2], groups[::2])
    assert nearest.score(positions[1::2], groups[1::2]) == 1


def test_the_line_has_scipys_cuts_for_all_rows_and_for_some():
    linkage = hierarchy.linkage(np.random.default_rng(0).normal(size=(80, 2)), "average")
    whole, rows = Line.of(linkage), np.arange(3, 80, 4)
    part = whole.select_rows(rows)
    for count in 1, 2, 7, 30:
        expected = hierarchy.fcluster(linkage, count, "maxclust")
        assert adjusted_rand_score(expected, whole.labels(whole.apart_from <= count)) == 1
        assert adjusted_rand_score(expected[rows], part.labels(part.apart_from <= count)) == 1


def test_each_level_is_what_recut_gives_and_numbers_last(unequal):
    model = unequal[0]
    line = Line.of(model.linkage_)
    offered = {level["count"]: level for level in compute_levels(model, line, np.arange(2430))}

    def labels(count):
        return np.array(offered[count]["numbers"])[line.labels(line.apart_from <= count)]

    assert np.array_equal(labels(4), model.labels_)
    for count in 2, 3, 5, 9:
        cut = model.recut(count)
        assert adjusted_rand_score(labels(count), cut.labels_) == 1
        assert sorted(offered[count]["stability"]) == pytest.approx(
            sorted(cut.stability_), abs=0.01
        )
        assert set(offered[count]["numbers"]) < set(offered[count + 1]["numbers"])


@pytest.mark.filterwarnings("ignore:.*outside the fitted range")
def test_a_batch_has_a_new_group_only_if_it_has_a_new_kind():
    x, classes = load_digits(return_X_y=True)
    later = np.random.default_rng(0).random(len(x)) < 0.4
    model = ForestClustering(9, random_state=0).fit(x[~later & (classes != 4)])
    [group] = Findings.of_batch(model, x[later]).new_groups
    assert np.mean(classes[later][group.rows] == 4) > 0.9 and len(group.rows) > 50
    for usual in later & (classes != 4), later & (classes == 7), ~later & (classes != 4):
        assert not Findings.of_batch(model, x[usual]).new_groups


def test_links_are_the_strongest_and_a_row_with_none_has_itself():
    graph = sparse.csr_array(np.array([[0, 1, 3.0], [0, 0, 0], [2, 1, 0]]))
    assert find_strongest_edges(graph)[:, :3].tolist() == [[2, 1, 2], [1, 1, 1], [0, 1, 0]]


def test_rows_past_one_block_get_links_in_their_own_group():
    x, groups = make_blobs(5000, 8, centers=7, random_state=0)
    assert np.mean(groups[find_near_rows(x, np.random.default_rng(0))] == groups[:, None]) > 0.99


def test_members_rank_by_confidence_then_by_nearness_to_the_centre():
    embedding = np.array([[9.0], [0], [3], [4], [50]])
    members = rank_members(embedding, np.array([0, 0, 0, 0, 1]), np.array([1, 1, 1, 0.2, 1]))
    assert [rows.tolist() for rows in members] == [[2, 1, 0, 3], [4]]


def test_contrasts_match_plain_means_far_from_zero_and_with_gaps():
    rows, groups = make_blobs(60, 3, random_state=0)
    rows += 1e9
    rows[::7, 0] = np.nan
    found, cells = compute_contrasts(Table.from_rows(rows), groups), rows[:, 0]
    inside, outside = np.nanmean(cells[groups == 1]), np.nanmean(cells[groups != 1])
    assert found.inside[1, 0] == pytest.approx(inside, abs=1e-5)
    assert found.gaps[1, 0] == pytest.approx((inside - outside) / np.nanstd(cells), abs=1e-5)


def test_a_marker_is_high_whatever_the_rows_totals():
    groups = np.arange(200) % 2
    rates = np.array([[9, 9, 9, 0.2, 2], [90, 90, 90, 20, 2]])
    table = Table.from_rows(
        sparse.csr_array(np.random.default_rng(0).poisson(rates[groups])), counts=True
    )
    assert rank_columns(table, compute_contrasts(table, groups), 1).tolist() == [[4], [3]]


def test_ids_stay_text_in_a_spreadsheet(tmp_path):
    formulas, plain = ["=1+1", " @A1", "-a.png", "+1"], ["-3", 'a,"b"\nc', "a;=1", "é"]
    write_labels(tmp_path / "l.csv", formulas + plain, np.zeros(8, int), np.ones(8))
    with open(tmp_path / "l.csv", newline="", encoding="utf-8-sig") as file:
        assert [row["id"] for row in csv.DictReader(file)] == [f"'{f}" for f in formulas] + plain
    assert '"a;=1",0,1.0000' in (tmp_path / "l.csv").read_text(encoding="utf-8")
