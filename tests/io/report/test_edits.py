"""Specific sequences of edits, and edits that an earlier release stored."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from dpsc_app.report import report
from forest_np import ForestClustering
from tests.io.report.page_actions import (
    download_export,
    expect,
    export_labels,
    get_names,
    get_sizes,
    merge_clusters,
    name_cluster,
    open_cluster,
    open_tab,
    set_cluster_count,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*outside the fitted range")


@pytest.fixture
def page(show, customers):
    return show(report(*customers).html)


def test_merging_part_of_a_cluster_moves_only_that_part(page, customers):
    name_cluster(page, 0, "basic")
    set_cluster_count(page, 12)
    fine = export_labels(page).cluster
    source = fine[:90].value_counts().idxmin()
    merge_clusters(page, source, 2)
    set_cluster_count(page, 3)
    exported = export_labels(page)
    assert np.array_equal(exported.cluster, np.where(fine == source, 2, customers[0].labels_))
    assert get_names(page) == ["basic", "", ""]


def test_merged_clusters_stay_merged_and_the_dropped_name_stays_dropped(page):
    name_cluster(page, 1, "kept")
    name_cluster(page, 2, "dropped")
    merge_clusters(page, 2, 1)
    set_cluster_count(page, 12)
    exported = export_labels(page)
    assert set(exported.cluster[90:]) == {1}
    assert list(exported.name) == [""] * 90 + ["kept"] * 90


def test_a_coarser_level_shows_every_name_and_a_finer_one_repeats_it(page):
    name_cluster(page, 0, "a")
    name_cluster(page, 1, "b")
    set_cluster_count(page, 1)
    assert get_names(page) == ["a + b + unnamed"]
    set_cluster_count(page, 12)
    part = export_labels(page)[:90]
    assert part.cluster.nunique() == part.name.nunique() > 1
    assert part.name.str.fullmatch(r"a( \(\d+\))?").all()


def test_undo_reverts_a_typed_name_and_not_the_edit_before_it(page):
    name_cluster(page, 0, "first")
    page.get_by_label("Name of cluster 1").fill("second")
    page.click("#undo", delay=30)
    expect(page.locator("#legend bdi")).to_have_text(["first", "", ""])
    page.click("#redo")
    assert get_names(page) == ["first", "second", ""]

    page.get_by_label("Name of cluster 2").fill("first")  # rejected as a duplicate
    page.click("#undo")
    assert get_names(page) == ["first", "second", ""]


def test_a_typed_name_enables_undo_and_survives_a_reload(page):
    page.get_by_label("Name of cluster 1").fill("typed")
    expect(page.locator("#undo")).to_be_enabled()
    page.reload()
    expect(page.locator("#legend bdi")).to_have_text(["", "typed", ""])


def test_a_new_group_becomes_a_cluster_of_the_selected_rows_once(show):
    x, _ = make_blobs([200, 200, 52], 5, random_state=0, shuffle=False)
    model = ForestClustering(2, n_trees=30, random_state=0).fit(x[:400:2])
    page = show(report(model, x[1::2]).html)
    page.get_by_label("Open new group 1").click()
    page.get_by_text("Select all").click()
    for index in 0, 1:
        page.locator("[data-row]").nth(index).uncheck()
    page.get_by_text("Make it a cluster").click()
    name_cluster(page, 2, "new kind")
    open_tab(page, "batch")
    sizes = list(map(int, page.locator("#shares tbody td:nth-child(3)").all_inner_texts()))
    assert sizes == get_sizes(page) and sizes[2] == 24 and sum(sizes) == 226

    page.get_by_label("Open new group 1").click()
    expect(page.get_by_text("Make it a cluster")).to_have_count(0)
    page.get_by_text("Open its cluster").click()
    expect(page.locator("input.name")).to_have_value("new kind")


def test_an_export_with_edits_at_several_levels_is_reproduced_by_known(show, dpsc, table):
    dpsc("cluster table.csv -k 3 --method forest --ignore kind -o out")
    page = show(Path("out/report.html").read_text("utf-8"))
    name_cluster(page, 0, "=café, crème")
    name_cluster(page, 1, "b")
    open_cluster(page, 2)
    page.get_by_text("Split in two").click()
    page.locator("[data-row]").first.check()
    page.get_by_text("Move to…").click()
    page.click(".choice[data-number='1']")
    for count in 2, 6:
        set_cluster_count(page, count)
        path = download_export(page, "Save labels.csv")
        dpsc(f"cluster table.csv --method forest --ignore kind -o {count} --known {path}")
        expected, actual = pd.read_csv(path), pd.read_csv(f"{count}/labels.csv")
        assert adjusted_rand_score(expected.cluster, actual.cluster) == 1
        assert expected[["id", "name"]].equals(actual[["id", "name"]])


def upgrade_report(page, dpsc, directory):
    """Replace the open page with the current release's report on the same clusters."""
    dpsc(f"recut {directory} -k 3 -o new")
    shutil.copyfile("new/report.html", Path.from_uri(page.url))
    page.reload()


def test_migration_keeps_names_that_the_stored_level_hid(show, dpsc, released_results):
    page = show((released_results / "report.html").read_text("utf-8"))
    for number in 2, 1, 0:
        name_cluster(page, number, "abc"[number])
    set_cluster_count(page, 1)
    upgrade_report(page, dpsc, released_results)
    expect(page.locator("#legend bdi")).to_have_text(["a + b + c"])


def test_edits_stored_by_release_0_2_0_are_migrated(show, dpsc, released_results):
    page = show((released_results / "report.html").read_text("utf-8"))
    exports = [export_labels(page)]

    def record_edit():
        expect(page.locator("#subtitle")).to_contain_text(f"{len(exports)} edit")
        exports.append(export_labels(page))

    name_cluster(page, 2, "merged")
    record_edit()
    merge_clusters(page, 2, 1)
    record_edit()
    open_cluster(page, 0)
    page.get_by_text("Split in two").click()
    record_edit()
    open_cluster(page, 3)
    name_cluster(page, 3, "custom")
    record_edit()
    page.locator("[data-row]").first.check()
    page.get_by_text("Move to…").click()
    page.click(".choice[data-number='1']")
    record_edit()
    page.click("#undo")
    page.click("#undo")

    upgrade_report(page, dpsc, released_results)
    expect(page.locator("#subtitle")).to_contain_text("3 edits")
    for button, index in (None, 3), ("#undo", 2), ("#redo", 3), ("#redo", 4), ("#redo", 5):
        if button:
            page.click(button)
        actual = export_labels(page)
        assert adjusted_rand_score(actual.cluster, exports[index].cluster) == 1
        assert actual.name.equals(exports[index].name)
