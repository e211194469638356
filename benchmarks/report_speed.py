"""The report's size, the time to write it, and how soon it answers in a real browser."""

import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dpsc_jax
from benchmarks.data import Task
from benchmarks.methods import Figures
from dpsc_app.report import render_report
from dpsc_core.readers.dataset import Dataset, Recipe

VISITS = 3
# Run an action, then wait for the frame that shows it and for the pictures and rules in view.
ANSWERED = """async action => {
  const $ = (selector) => document.querySelector(selector);
  const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const inView = (node) => node.checkVisibility() && node.getBoundingClientRect().top < innerHeight;
  const start = performance.now();
  await action($, frame);
  do await frame();
  while ([...document.querySelectorAll(".waiting, .picture:not(.painted)")].some(inView));
  return performance.now() - start;
}"""
TYPE = """const field = $("{}"); field.value = "{}"; field.dispatchEvent(new Event("{}"));
  while (!$("{}")) await frame();"""
CONTROLS = {
    "finer": '$("#finer").click()',
    "the finest level": TYPE.format("#slider", "1000", "input", "h1"),
    "the fitted level": '$("#marks .fitted").click()',
    "open a cluster": '$(".card .body").click()',
    "its last page": '$("[data-key=Last-above]")?.click()',
    "open a member": '$(".members .open").click()',
    "select all": '$("#dialog").close(); $("[data-key=\'Select all\']").click()',
    "choose a cluster": '$("#selection .primary").click()',
    "move": '$(".choice[data-number]").click()',
    "undo": '$("#undo").click()',
    "split": '$("[data-key=split]").click()',
    "merge": '$("[data-key=merge]").click(); $(".choice").click()',
    "name": TYPE.format("input.name", "named", "change", "#legend bdi:not(:empty)"),
    "search": TYPE.format("#search", "1", "input", "body[data-view=search]"),
    **{view: f'$("#tabs [data-view={view}]").click()' for view in ("outliers", "about", "map")},
    "zoom": '$("#zoom-in").click()',
    "select on the map": '$("#map").dispatchEvent(new KeyboardEvent("keydown", {key: "Enter"}))',
    "export": '$("#export").click(); $("#dialog .primary").click()',
}


def report_speed(task: Task, seed: int) -> Figures:
    """Compare the report with a later fit, which compiles nothing, and then use the page."""
    from playwright.sync_api import sync_playwright

    if (chromium := shutil.which("chromium") or shutil.which("google-chrome")) is None:
        raise FileNotFoundError("Chromium is not installed")
    model = dpsc_jax.DPSC(task.n_classes, random_state=seed).fit(task.x)
    ids = [f"directory/item-{row:06}" for row in range(len(task.x))]
    data = Dataset(task.x, ids, Recipe(task.x.shape[1:]))
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as driver:
        path = Path(directory, "report.html")
        fit = _cost(lambda: model.fit(task.x))
        writing = _cost(lambda: path.write_text(render_report(model, data, "x"), "utf-8"))
        return {
            "MB": path.stat().st_size / 1e6,
            "writing, s": writing[0],
            "writing / fit": writing[0] / fit[0],
            "writing / fit, in CPU time": writing[1] / fit[1],
            **page_speed(driver.chromium.launch(executable_path=chromium), path),
        }


def page_speed(browser: Any, path: Path) -> Figures:
    """Return the seconds to the first full view, and those that the controls take."""
    # Other work on the machine only ever adds time.
    visits = [control_waits(browser, path) for _ in range(VISITS)]
    waits = {name: min(visit[name] for visit in visits) for name in visits[0]}
    opening = waits.pop("opening")
    ranked = sorted(wall for wall, _ in waits.values())
    return {
        "usable after, s": opening[0],
        "median control, s": ranked[len(ranked) // 2],
        "slowest control, s": ranked[-1],
        "slowest control, s of the page's thread": max(cpu for _, cpu in waits.values()),
    }


def control_waits(browser: Any, path: Path) -> dict[str, tuple[float, float]]:
    """Use each control once. Return its seconds by the clock, and in the page's own CPU time."""
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    inspector = page.context.new_cdp_session(page)
    inspector.send("Performance.enable", {"timeDomain": "threadTicks"})

    def busy() -> float:
        metrics = inspector.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    def wait(action: str) -> tuple[float, float]:
        before = busy()
        milliseconds = page.evaluate(f"({ANSWERED})(async ($, frame) => {{ {action} }})")
        return milliseconds / 1000, busy() - before

    page.goto(path.as_uri())
    wait('while (!$("[data-ready]")) await frame()')
    opening = page.evaluate("performance.now()") / 1000, busy()
    with page.context:
        return {"opening": opening} | {name: wait(action) for name, action in CONTROLS.items()}


def _cost(call: Callable[[], Any]) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    call()
    return time.perf_counter() - wall, time.process_time() - cpu
