"""The page, in a real browser."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import adjusted_rand_score

from dpsc_app.report import findings, render_report, report, thumbnails
from dpsc_app.report.findings import Findings
from dpsc_core.readers import Dataset, Recipe
from dpsc_core.readers.label_files import escape_formula
from forest_np import ForestClustering
from tests.io.report.page_actions import (
    download_export,
    expect,
    export_labels,
    get_dot_positions,
    get_sizes,
    name_cluster,
    open_tab,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*outside the fitted range")

MARKUP = """</script><!--<b id="leak">"'&amp;$style"""
PIXELS = "canvas => [...canvas.getContext('2d').getImageData(0, 0, 8, 8).data]"


def test_every_image_is_shown_typical_first_with_its_own_pixels_and_neighbours(show, digits):
    model, images = digits
    page = show(report(model, images).html)
    page.get_by_label("Open Cluster 1").click()
    titles = "buttons => buttons.map(button => Number(button.title))"
    listed = page.locator(".tile .open").evaluate_all(titles)
    page.get_by_label("Next page").first.click()
    listed += page.locator(".tile .open").evaluate_all(titles)
    assert listed == Findings.of_fit(model).members[1].tolist()

    page.locator(".tile .open").last.click()
    drawn = page.locator(".large .painted").evaluate(PIXELS)[::4]
    assert drawn == pytest.approx(images[listed[-1]].ravel() * (255 / 240), abs=1)
    near = page.locator(".near .open").evaluate_all(titles)
    assert near and model.affinity_matrix_[[listed[-1]]].toarray()[0, near].all()


def test_a_table_has_its_own_values_and_rules_that_fit_as_stated(show, customers):
    model, frame = customers
    html = report(model, frame).html
    assert "private" not in html
    page = show(html)
    expect(page.locator(".card .tag")).to_have_text(["stability 1.00"] * 3)
    page.get_by_label("Open Cluster 1").click()
    expect(page.locator(".rule small")).to_contain_text("100% of this cluster; 100% of the rows")
    [condition] = page.locator(".condition").all_inner_texts()
    column, _, low, _, _, high = condition.split()
    assert frame.query(
        f"{low!r} < joined <= {high!r}" if column == "joined" else f"{low} < {column} <= {high}"
    ).index.equals(frame.index[90:150])
    assert page.locator(".chart").count() == 4

    page.fill("#search", "C100")
    expect(page.locator("#view h2")).to_have_text("1 row found")
    row = frame.loc["c100"]
    cells = page.locator("tbody td").all_inner_texts()[-4:]
    assert cells == ["", f"{row.visits:g}", "basic", str(row.joined.date())]


def test_a_rule_may_ask_for_a_gap_and_repeats_no_condition(show, customers):
    model, frame = customers
    # Only the cells shown are changed, as no fit is needed to find a rule.
    cells = np.random.default_rng(0).integers(2, size=(180, 3)).astype(float)
    cells[:90, 0], cells[:150, 1:], cells[150:165, 1], cells[165:, 2] = np.nan, 0, 1, 1
    page = show(render_report(model, Dataset(cells, frame.index, Recipe((3,), (*"abc",))), "x"))
    expect(page.locator(".card[data-number='0'] .condition")).to_have_text(["a is empty"])
    rule = page.locator(".card[data-number='2'] .rule")
    expect(rule).to_contain_text("100% of this cluster; 100% of the rows")
    assert sorted(rule.locator(".condition").all_inner_texts()) == ["b > 0", "c > 0"]


def test_counts_are_described_by_their_markers(show):
    rng, groups = np.random.default_rng(0), np.repeat([0, 1], [120, 80])
    rates = np.full((2, 900), 0.2)
    rates[0, 500:520] = rates[1, 800:820] = 6
    counts = sparse.csr_array(rng.poisson(rates[groups] * rng.uniform(0.5, 3, (200, 1))))
    page = show(report(ForestClustering(2, random_state=0).fit(counts), counts).html)
    expect(page.locator(".notice")).to_contain_text("300 most telling of 900 columns")
    page.get_by_label("Open Cluster 1").click()
    expect(page.locator(".panel h3")).to_contain_text("Marker columns")
    markers = page.locator(".chart > b").all_inner_texts()
    assert len(markers) == 8 and set(markers) < {f"column {j}" for j in range(801, 821)}


def test_the_page_follows_the_level(show, digits):
    model, images = digits
    page = show(report(model, images).html)
    for button, count in ("#coarser", 2), ("#marks .fitted", 3), ("#finer", 4):
        page.click(button)
        expect(page.locator(".card")).to_have_count(count)
        cut = model.recut(count).labels_
        assert sorted(get_sizes(page)) == sorted(np.bincount(cut))
        assert adjusted_rand_score(export_labels(page).cluster, cut) == 1


def test_edits_are_undone_kept_over_a_reload_and_exported(show, customers):
    model, frame = customers
    page = show(report(model, frame).html)
    name_cluster(page, 2, "gold, café")
    page.get_by_label("Open gold, café").click()
    page.get_by_text("Merge into…").click()
    page.click(".choice[data-number='1']")
    assert get_sizes(page) == [90, 90]
    page.get_by_text("Split in two").click()
    assert get_sizes(page) == [90, 60, 30]
    page.click("#undo")
    page.fill("#search", "c17")
    page.get_by_label("Select c17", exact=True).check()
    page.get_by_text("Move to…").click()
    page.click(".choice[data-number='1']")
    page.reload()
    expect(page.locator("#subtitle")).to_contain_text("3 edits")

    found = export_labels(page).set_index("id")
    assert found.index.equals(frame.index)
    assert set(found.index[found.name == "gold, café"]) == {"c17", *frame.index[90:]}
    assert found.confidence["c17"] == ""
    for _ in range(3):
        page.keyboard.press("Control+z")
    found = export_labels(page)
    assert np.array_equal(found.cluster, model.labels_) and not found.name.any()
    page.click("#redo")
    assert set(export_labels(page).name) == {"", "gold, café"}


def test_corrections_and_names_reach_the_next_fit_the_copies_and_predict(show, dpsc, photos):
    (photos / "broken.png").write_text("no picture")
    (photos / "twin.png").write_bytes((photos / "level/1.png").read_bytes())
    dpsc("cluster photos -k 2 --method forest -o out")
    page = show((photos.parent / "out/report.html").read_text("utf-8"))
    open_tab(page, "skipped")
    expect(page.locator("tbody th")).to_have_text("broken.png")
    open_tab(page, "duplicates")
    expect(page.locator(".tile .open").last).to_have_attribute("title", "twin.png")
    page.locator(".tile .open").last.click()
    page.get_by_text("Move to…").click()
    page.get_by_text("A new cluster").click()
    open_tab(page, "overview")
    for number, text in enumerate(["=level", "upright bars"]):
        name_cluster(page, number, text)
        expect(page.locator("#legend")).to_contain_text(text)
    known = download_export(page, "labels.csv")
    dpsc(f"cluster photos --method forest -o new --sort-images --known {known}")

    copies = photos.parent / "new/dpsc-clusters"
    held = {
        directory.name: len(list(directory.rglob("*.png"))) for directory in copies.glob("[!.]*")
    }
    assert held == {"=level": 12, "upright bars": 12, "2": 1}
    dpsc("predict new photos/upright -o batch")
    assert set(pd.read_csv("batch/labels.csv").name) == {"upright bars"}


def test_users_text_stays_text(show, customers):
    texts = [MARKUP, "=1+1", "\n@a", "-2", "'=x", 'a;"b"', "__proto__"]
    frame = customers[1].rename(columns={"spend": MARKUP}).replace("gold", f"={MARKUP}")
    frame.index = [*texts, *frame.index[len(texts) :]]
    model = ForestClustering(3, random_state=0).fit(frame)
    page = show(report(model, frame, title=MARKUP).html)
    name_cluster(page, 0, f"={MARKUP}")
    expect(page.locator("h1")).to_have_text(f"3 clusters in {MARKUP}")
    page.fill("#search", "leak")
    page.click("tbody .open")
    expect(page.locator("#dialog-title")).to_have_text(MARKUP)
    page.keyboard.press("Escape")
    for view in "overview", "outliers", "about":
        open_tab(page, view)
        assert page.locator("#leak").count() == 0
    found = export_labels(page)
    assert list(found.id[: len(texts)]) == list(map(escape_formula, texts))
    assert found.name[0] == f"'={MARKUP}"
    assert f"'={MARKUP}" in set(pd.read_csv(download_export(page, "Save typical.csv")).plan)


def test_typical_members_are_exported_with_their_pictures(show, digits):
    model, images = digits
    page = show(report(model, images).html)
    with zipfile.ZipFile(download_export(page, "Save with pictures")) as archive:
        assert archive.testzip() is None
        listed = pd.read_csv(archive.open("typical.csv"))
        last = Image.open(io.BytesIO(archive.read(archive.namelist()[-1]))).convert("L")
    members = Findings.of_fit(model).members.values()
    assert list(listed.id) == [row for rows in members for row in rows[:5]]
    assert np.asarray(last) == pytest.approx(images[listed.id.iloc[-1]] * (255 / 240), abs=1)


def test_the_map_shows_pictures_selects_and_zooms(show, digits):
    model, images = digits
    page = show(report(model, images).html)
    places = get_dot_positions(page, model)
    edge = places[:, 0].argmin()
    page.mouse.move(*places[edge], steps=3)
    expect(page.locator("#tip b")).to_have_text(f"Row {edge}")
    expect(page.locator("#tip .painted")).to_be_visible()

    (left, top), (_, bottom) = places.min(axis=0) - 9, places.max(axis=0) + 9
    middle = np.median(places[:, 0])
    page.mouse.move(left, top)
    page.mouse.down()
    for corner in (middle, top), (middle, bottom), (left, bottom):
        page.mouse.move(*corner)
    page.mouse.up()
    selected = page.locator("#selection b")
    assert int(selected.inner_text().split()[0]) == pytest.approx(len(images) / 2, abs=20)

    page.mouse.move(*places[edge])
    for _ in range(4):
        page.mouse.wheel(0, -150)
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    page.locator("#map").press("Enter")
    assert 0 < int(selected.inner_text().split()[0]) < len(images) / 3


def test_members_are_moved_by_keyboard_alone(show, customers):
    page = show(report(*customers).html)

    def tab_to(selector):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"The Tab key does not reach {selector}.")

    tab_to("[data-key=open-2]")
    page.keyboard.press("Enter")
    tab_to("tbody .open")
    for key in "Space", "ArrowDown", "ArrowDown", "Shift+Space", "m":
        page.keyboard.press(key)
    tab_to(".choice[data-number='0']")
    page.keyboard.press("Enter")
    assert get_sizes(page) == [93, 60, 27]
    page.keyboard.press("Control+z")
    page.keyboard.press("[")
    assert len(get_sizes(page)) == 2


def test_no_view_overflows_a_dark_phone(show, customers):
    phone = {"viewport": {"width": 340, "height": 700}, "color_scheme": "dark"}
    page = show(report(*customers, title="long" * 30).html, **phone)
    name_cluster(page, 0, "long" * 30)
    for control in "[data-key=open-0]", *page.locator("#tabs button").all(), "#export":
        (page.locator(control) if isinstance(control, str) else control).click()
        assert page.evaluate("document.documentElement.scrollWidth") == 340
        assert np.median(Image.open(io.BytesIO(page.screenshot())).convert("L")) < 50


def test_a_batch_shows_its_sizes_and_a_new_kind(show):
    x, groups = make_blobs([200, 200, 25], 6, random_state=0)
    fitted = np.flatnonzero(groups < 2)[:300]
    model = ForestClustering(2, random_state=0).fit(x[fitted])
    new = np.setdiff1d(range(len(x)), fitted)
    page = show(report(model, x[new], ids=new).html)
    expect(page.locator("#view h2")).to_have_text("125 new rows against 300 fitted")
    shares = page.locator("#shares tbody td:nth-child(3)").all_inner_texts()
    assert list(map(int, shares)) == np.bincount(model.predict(x[new])).tolist()
    unlike = list(map(int, page.locator(".members .open").all_inner_texts()))
    assert set(groups[unlike[:25]]) == {2} and len(unlike) < 30


def test_a_new_group_in_a_batch_is_shown_and_can_be_made_a_cluster(show):
    x, classes = load_digits(n_class=5, return_X_y=True)
    old, new = np.flatnonzero(classes[::2] != 3) * 2, np.arange(1, len(x), 2)
    page = show(report(ForestClustering(4, random_state=0).fit(x[old]), x[new]).html)
    expect(page.locator(".card .rule")).to_contain_text("of this group")
    page.get_by_label("Open new group 1").click()
    page.get_by_text("Make it a cluster").click()
    assert np.mean((export_labels(page).cluster == 4) == (classes[new] == 3)) > 0.95


def test_a_page_of_too_many_rows_says_what_it_leaves_out(show, digits, monkeypatch):
    monkeypatch.setattr(findings, "MAX_ROWS", 200)
    monkeypatch.setattr(thumbnails, "BUDGET", 1)
    model, images = digits
    page = show(report(model, images).html)
    expect(page.locator(".notice")).to_contain_text("holds 200 of 537 images")
    found = export_labels(page)
    assert len(found) == 200 and np.array_equal(found.cluster, model.labels_[found.id])
    page.click("#finer")
    assert adjusted_rand_score(export_labels(page).cluster, model.recut(4).labels_[found.id]) == 1


def test_a_notebook_shows_a_working_page(show, customers):
    frame = show(report(*customers)._repr_html_()).frames[-1]
    frame.get_by_label("Open Cluster 2").click()
    expect(frame.locator("tbody tr")).to_have_count(30)


@pytest.mark.parametrize(
    ("shape", "n_clusters"),
    [((1, 3), 1), ((2, 1), 2), ((40, 1), 1), ((6, 1, 9), 6), ((6, 5, 5, 1), 2), ((6, 5, 5, 2), 2)],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_awkward_shapes_have_every_view(show, shape, n_clusters):
    rows = np.random.default_rng(0).normal(size=shape)
    model = ForestClustering(n_clusters, random_state=0).fit(rows)
    for x in rows, rows[:1] + 1e-3:
        page = show(report(model, x).html)
        assert sum(get_sizes(page)) == len(x)
        page.locator("#legend button").first.click()
        page.locator(".members .open").first.click()
        page.keyboard.press("Escape")
        page.locator("#tabs button").evaluate_all("tabs => tabs.forEach(tab => tab.click())")
