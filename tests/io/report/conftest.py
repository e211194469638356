import shutil
import socket
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from forest_np import ForestClustering
from tests.io.report.drivers import ChromiumDriver, FirefoxDriver


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Open a report offline; the test fails if the page complains or asks for anything else."""
    contexts, complaints, path = [], [], tmp_path / "shown.html"

    def open_report(html, **options):
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda asked: asked.url == path.as_uri() or complaints.append(asked))
        path.write_text(html, encoding="utf-8")
        page.goto(path.as_uri())
        page.frames[-1].wait_for_selector("[data-ready]")
        return page

    yield open_report
    for context in contexts:
        context.close()
    assert not complaints


@pytest.fixture(scope="module")
def marionette(tmp_path_factory):
    client = pytest.importorskip("marionette_driver.marionette")
    firefox = shutil.which("firefox-esr") or shutil.which("firefox")
    if firefox is None:
        pytest.skip("Firefox is not installed")
    workspace = str(tmp_path_factory.mktemp("firefox"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        free_port = server.getsockname()[1]
    offline = {"network.dns.disabled": True, "network.proxy.type": 0}
    session = client.Marionette(
        bin=firefox,
        headless=True,
        port=free_port,
        prefs=offline,
        workspace=workspace,
        gecko_log=workspace,
    )
    session.start_session()
    yield session
    session.cleanup()


@pytest.fixture(params=["chromium", "firefox"])
def driver(request, tmp_path):
    if request.param == "chromium":
        driver = ChromiumDriver(request.getfixturevalue("show"))
    else:
        driver = FirefoxDriver(request.getfixturevalue("marionette"), tmp_path / "report.html")
    yield driver
    assert driver.run("getErrors") == []


@pytest.fixture
def released_results(tmp_path):
    """The directory that dpsc 0.2.0 wrote for three groups in a table of 42 rows."""
    directory = tmp_path / "released"
    shutil.unpack_archive(Path(__file__).parent / "samples/results-0.2.0.zip", directory)
    return directory


@pytest.fixture(scope="session")
def customers():
    """Groups of 90, 60 and 30 in numbers, a category and dates, with gaps; and their model."""
    rng, group = np.random.default_rng(0), np.repeat([0, 1, 2], [90, 60, 30])
    frame = pd.DataFrame(
        {
            "spend": rng.normal(np.array([2000, 5000, 5000])[group], 200).round(2),
            "visits": rng.normal(np.array([10, 40, 70])[group], 2).round(1),
            "plan": np.array(["basic", "basic", "gold"])[group],
            "joined": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(400 * group + rng.integers(90, size=180), "D"),
            "email": [f"private{i}@example.com" for i in range(180)],
        },
        index=[f"c{i}" for i in range(180)],
    )
    frame.loc[["c3", "c100"], "spend"] = np.nan
    model = ForestClustering(3, random_state=0).fit(frame)
    assert np.array_equal(model.labels_, group)
    return model, frame


@pytest.fixture(scope="session")
def digits():
    images = np.uint8(15 * load_digits(n_class=3).images)
    return ForestClustering(3, random_state=0).fit(images), images
