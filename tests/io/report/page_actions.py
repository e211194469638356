"""User actions on a report that is open in Playwright."""

import pandas as pd
import pytest

from dpsc_app.report.findings import Findings

expect = pytest.importorskip("playwright.sync_api").expect


def download_export(page, button):
    page.click("#export")
    with page.expect_download() as download:
        page.get_by_role("button", name=button).click()
    page.keyboard.press("Escape")
    return download.value.path()


def export_labels(page):
    return pd.read_csv(download_export(page, "Save labels.csv"), keep_default_na=False)


def get_sizes(page):
    return [int(text) for text in page.locator("#legend small").all_inner_texts()]


def get_names(page):
    return page.locator("#legend bdi").all_inner_texts()


def name_cluster(page, number, text):
    page.get_by_label(f"Name of cluster {number}", exact=True).fill(text)
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text(text)


def open_tab(page, view):
    page.click(f"#tabs [data-view={view}]")


def open_cluster(page, number):
    page.click(f"[data-key=legend-{number}]")


def merge_clusters(page, source, target):
    open_cluster(page, source)
    page.get_by_text("Merge into…").click()
    page.click(f".choice[data-number='{target}']")


def set_cluster_count(page, count):
    """Up to 24 clusters, every count is a level."""
    page.locator("#slider").fill(str(count - 1))


def get_dot_positions(page, model):
    """Return the screen coordinates of each row on the unzoomed map."""
    box = page.locator("#map").bounding_box()
    center = [box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]
    side = min(box["width"], box["height"]) - 52
    return center + (Findings.of_fit(model).positions - 0.5) * side
