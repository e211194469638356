"""Pointer, keyboard and history handling, search, and file names."""

import shutil
import subprocess
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image

from dpsc_app.report import render_report, report
from dpsc_core.readers import Dataset, Recipe
from forest_np import ForestClustering
from tests.io.report.page_actions import (
    download_export,
    expect,
    get_dot_positions,
    get_sizes,
    name_cluster,
    open_cluster,
    open_tab,
)

PHONE = {"viewport": {"width": 340, "height": 700}}


@pytest.fixture(scope="module")
def html(digits):
    ids = [f"holiday/IMG_20240101_long_file_name_{row}.jpg" for row in range(len(digits[1]))]
    return report(*digits, ids=ids).html


def get_selection_size(page):
    return int(page.locator("#selection b").inner_text().split()[0])


def test_a_double_click_acts_once_except_on_a_step_button(show, html):
    page = show(html)
    page.get_by_label("Open Cluster 0").dblclick()
    expect(page.locator("#dialog")).to_be_hidden()
    for tile in page.locator(".tile .open").all()[:9:4]:  # outside the dialog, and under it
        tile.dblclick()
        expect(page.locator("#dialog-title")).to_have_text(tile.get_attribute("title"))
        expect(page.locator("#dialog")).to_be_visible()
        page.get_by_label("Close").dblclick()
        expect(page.locator("#dialog")).to_be_hidden()
    page.get_by_text("Split in two").dblclick()
    assert len(get_sizes(page)) == 4
    page.dblclick("#finer")
    expect(page.locator("#slider")).to_have_value("4")


def test_back_closes_a_dialog_and_otherwise_returns_to_the_previous_view(show, html):
    page = show(html)
    body, first_tile = page.locator("body"), page.locator(".tile .open").first
    open_cluster(page, 0)
    first_tile.click()
    page.go_back()
    expect(page.locator("#dialog")).to_be_hidden()
    expect(body).to_have_attribute("data-view", "cluster")
    first_tile.click()
    page.keyboard.press("Escape")
    page.go_back()
    expect(body).to_have_attribute("data-view", "overview")


def test_the_focus_stays_on_next_and_in_the_list_after_a_move(show, html):
    page = show(html)
    open_cluster(page, 0)
    tiles = page.locator(".tile .open")
    titles = [tiles.nth(index).get_attribute("title") for index in range(4)]
    tiles.first.click()
    page.get_by_label("Next", exact=True).press("Enter")
    page.keyboard.press("Enter")
    expect(page.locator("#dialog-title")).to_have_text(titles[2])
    page.keyboard.press("Escape")

    tiles.nth(2).press("Space")
    page.get_by_text("Move to…").first.press("Enter")
    page.keyboard.press("Enter")
    expect(page.locator(":focus")).to_have_attribute("title", titles[3])
    page.get_by_label("Next page").first.press("Enter")  # to the last page
    expect(page.get_by_label("Next page").first).to_be_focused()


def test_search_finds_full_paths_and_members_by_name_and_enter_goes_to_them(show, html, digits):
    page = show(html)
    name_cluster(page, 1, "Ones")
    page.fill("#search", "ones")
    page.keyboard.press("Enter")
    expect(page.locator("#view h2")).to_have_text(f"{sum(digits[0].labels_ == 1)} images found")
    expect(page.locator(".tile .open").first).to_be_focused()
    expect(page.locator("#dialog")).to_be_hidden()
    expected_id = "holiday/IMG_20240101_long_file_name_17.jpg"
    for path in f"/home/user/{expected_id}", f'"C:/{expected_id}"'.replace("/", "\\"):
        page.fill("#search", path)
        page.keyboard.press("Enter")
        expect(page.locator("#dialog[open] h2")).to_have_text(expected_id)
        page.keyboard.press("Escape")


def test_a_straight_drag_selects_a_rectangle_and_an_opened_cluster_is_in_view(show, html, digits):
    page = show(html)
    positions = get_dot_positions(page, digits[0])
    start, end = positions.min(axis=0) - 9, np.median(positions, axis=0)
    end[1] = positions[:, 1].max() + 9
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=5)
    page.mouse.up()
    assert get_selection_size(page) == pytest.approx(len(positions) / 2, abs=20)

    for _ in range(8):
        page.click("#zoom-in")
    open_cluster(page, 0)
    page.evaluate("new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)))")
    page.locator("#map").press("Enter")
    assert get_selection_size(page) == len(positions)


def test_a_phone_shows_whole_file_names_and_separate_marks(show, html):
    page = show(html.replace('"suggested":false', '"suggested":true', 4), **PHONE)
    boxes = [mark.bounding_box() for mark in page.locator("#marks button").all()]
    assert len(boxes) >= 4 and min(min(box["width"], box["height"]) for box in boxes) >= 24
    assert all(left["x"] + left["width"] <= right["x"] + 0.1 for left, right in pairwise(boxes))
    page.get_by_label("Open Cluster 0").click()
    assert page.locator(".caption").first.evaluate("node => node.scrollWidth <= node.clientWidth")


def test_the_original_is_the_largest_image_and_then_has_the_shortest_name(show, tmp_path):
    sides = {"a copy.png": 16, "a.png": 16, "b.png": 16, "b at full size.png": 32, "c.png": 16}
    for name, side in sides.items():
        Image.new("L", (side, side)).save(tmp_path / name)
    images = np.random.default_rng(0).integers(255, size=(3, 8, 8), dtype=np.uint8)[[0, 0, 1, 1, 2]]
    model = ForestClustering(2, n_trees=5, random_state=0).fit(images)
    data = Dataset(images, list(sides), Recipe((8, 8)), files=[tmp_path / name for name in sides])
    page = show(render_report(model, data, "photos"))
    open_tab(page, "duplicates")
    page.get_by_text("Select the copies").click()
    expect(page.locator(".tile:has(:checked) .caption")).to_have_text(["a copy.png", "b.png"])
    expect(page.locator(".tile.first .caption")).to_have_text(["a.png", "b at full size.png"])


@pytest.mark.skipif(not shutil.which("unzip"), reason="unzip is not installed")
def test_unzip_extracts_non_ascii_names(show, html, tmp_path, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    page = show(html)
    name_cluster(page, 0, "café-猫-बिल्ली")
    archive = download_export(page, "Save with pictures")
    subprocess.run(["unzip", "-q", archive, "-d", tmp_path / "typical"], check=True)
    assert len(list((tmp_path / "typical/0-café-猫-बिल्ली").glob("*.png"))) == 5
