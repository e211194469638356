"""The report on texts."""

from pathlib import Path

import pytest

from dpsc_app.report import report
from dpsc_jax import DPSC
from tests.io.report.page_actions import (
    download_export,
    expect,
    export_labels,
    get_names,
    name_cluster,
    open_tab,
    set_cluster_count,
)
from tests.text_samples import generate_messages

MARKUP = "My parcel is late </script><img src=x onerror=alert(1)> courier box"
MESSAGES = [*generate_messages()[0], MARKUP]


@pytest.fixture(scope="module")
def model(tiny_encoder):
    return DPSC(3, encoder=tiny_encoder, random_state=0).fit(MESSAGES)


def test_every_level_has_the_names_of_recut_and_the_users_name_wins(show, model):
    page = show(report(model, MESSAGES).html)
    assert get_names(page) == list(model.cluster_names_)
    set_cluster_count(page, 6)
    assert sorted(get_names(page)) == sorted(model.recut(6).cluster_names_)
    name_cluster(page, 0, "Mine")
    assert "Mine" in set(export_labels(page).name)
    assert MARKUP[:9] in download_export(page, "Save typical.csv").read_text()


def test_search_finds_words_and_markup_stays_text(show, model):
    page = show(report(model, MESSAGES).html)
    page.fill("#search", "ONERROR courier")
    expect(page.locator("td.text")).to_have_text([MARKUP])
    page.click("td.text")
    expect(page.locator(".full-text")).to_have_text(MARKUP)


def test_an_unassigned_row_is_exported_with_no_cluster_until_it_is_moved(show, model, dpsc):
    model.save("model.npz")
    Path("new.txt").write_text(f"zebra xylophone\n{MESSAGES[0]}")
    dpsc("predict model.npz new.txt -o new --min-confidence 0.3")
    page = show(Path("new/report.html").read_text("utf-8"))
    assert export_labels(page).cluster.tolist() == ["", str(model.labels_[0])]
    open_tab(page, "unassigned")
    page.click("td.text")
    page.locator("#dialog").get_by_text("Move to…").click()
    page.click(f".choice[data-number='{model.labels_[0]}']")
    assert export_labels(page).cluster.tolist() == [model.labels_[0]] * 2
