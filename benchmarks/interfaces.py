"""The time of each other way into the library, on later calls."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import dpsc_jax
import forest_np
from benchmarks.data import QUICK_ROWS, Task
from benchmarks.methods import NEW_PIPELINE, Figures, Method, make_umap
from dpsc_app.report import render_report
from dpsc_core.readers import read

DPSC = (sys.executable, "-m", "dpsc_app.cli")
UMAP_SCRIPT = """
import sys, numpy, umap, sklearn.cluster
x = numpy.load(sys.argv[1])
embedding = umap.UMAP(n_components=10, min_dist=0, compatibility_layout=False).fit_transform(
    x.reshape(len(x), -1) / 255
)
sklearn.cluster.KMeans(int(sys.argv[2])).fit(embedding)
"""


def seconds(call: Callable[[], Any], warm: bool = True) -> float:
    """Time ``call``, after one untimed call if ``warm``."""
    if warm:
        call()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _process_cost(line: list[Any], cache: Path) -> tuple[float, float]:
    """Return the seconds of one run, by the clock and in CPU time."""
    environment, before = os.environ | {"DPSC_CACHE": str(cache)}, os.times()
    subprocess.run(list(map(str, line)), check=True, capture_output=True, env=environment)
    *_, user, system, elapsed = np.subtract(os.times(), before)
    return float(elapsed), float(user + system)


def _repeats(task: Task) -> range:
    """Start-up varies with the disk's cache, so a figure is the median of a few runs."""
    return range(3 if len(task.x) > QUICK_ROWS else 1)


def _whole_process(line: list[Any], task: Task, cache: Path) -> float:
    return float(np.median([_process_cost(line, cache)[0] for _ in _repeats(task)]))


def small_table(task: Task, seed: int) -> Figures:
    """Time ``dpsc cluster`` on a small CSV, as a multiple of importing ``sklearn.cluster``."""
    rows = task.x.reshape(len(task.x), -1)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for file, cells in ("table", rows), ("other", rows[7:, 1:]):
            header = ",".join(f"x{j}" for j in range(cells.shape[1]))
            np.savetxt(directory / f"{file}.csv", cells, "%.6g", ",", header=header, comments="")
        cluster = [*DPSC, "cluster", "--seed", seed, "--overwrite", "-o", directory / "out"]
        lines: dict[str, list[Any]] = {
            "import sklearn.cluster": [sys.executable, "-c", "import sklearn.cluster"],
            "first run ever": [*cluster, directory / "table.csv"],
            "the same table again": [*cluster, directory / "table.csv"],
            "a table of another shape": [*cluster, directory / "other.csv"],
            "--method forest": [*cluster, directory / "table.csv", "--method", "forest"],
        }
        costs = [
            [_process_cost(line, directory / f"cache-{turn}") for line in lines.values()]
            for turn in _repeats(task)
        ]
    (base, *others), (base_name, *names) = np.median(costs, axis=0), lines
    figures = {f"{base_name}, s": base[0]}
    for run, cost in zip(names, others, strict=True):
        figures[f"{run}, times that"], figures[f"{run}, in CPU time"] = cost / base
    return figures


def _tenfold(rows: np.ndarray) -> np.ndarray:
    return np.concatenate([rows] * 10)


def after_fit(package: Any, name: str) -> Method:
    """Time what follows a fit, on one row and on all."""

    def method(task: Task, seed: int) -> Figures:
        model = getattr(package, name)(task.n_classes, random_state=seed).fit(task.x)
        calls = {
            "predict, 1 row": lambda: model.predict(task.x[:1]),
            "predict": lambda: model.predict(task.x),
            "transform": lambda: model.transform(task.x),
        }
        if hasattr(model, "score_samples"):
            calls["score_samples"] = lambda: model.score_samples(task.x)
        times, many = {label: seconds(call) for label, call in calls.items()}, _tenfold(task.x)
        return times | {"predict, ten times the rows": seconds(lambda: model.predict(many), False)}

    return method


def command_line(task: Task, seed: int) -> Figures:
    """Time whole commands, with start-up, compilation, the report and the model file."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        np.save(directory / "x.npy", task.x)
        (directory / "images").mkdir()
        for index, image in enumerate(task.x):
            Image.fromarray(image).save(directory / "images" / f"{index}.png")

        def command(*words: Any) -> float:
            return _whole_process([*DPSC, *words], task, directory / "cache")

        cluster = [
            "cluster",
            directory / "x.npy",
            "-k",
            task.n_classes,
            "--seed",
            seed,
            "--overwrite",
            "-o",
        ]
        data = read(directory / "x.npy")
        model = forest_np.ForestClustering(task.n_classes, random_state=seed).fit(data.rows)
        return {
            "the report": seconds(lambda: render_report(model, data, "x")),
            "read PNG files": seconds(lambda: read(directory / "images"), False),
            "dpsc --help": command("--help"),
            "dpsc cluster": command(*cluster, directory / "dpsc"),
            "dpsc cluster --method forest": command(
                *cluster, directory / "f", "--method", "forest"
            ),
        }


def umap_command(task: Task, seed: int) -> Figures:
    """Time a whole script that runs UMAP and k-means, and writes nothing."""
    import umap  # noqa: F401  (without it, the runner skips this method)

    with tempfile.TemporaryDirectory() as name:
        np.save(path := Path(name, "x.npy"), task.x)
        line = [sys.executable, "-c", UMAP_SCRIPT, path, task.n_classes]
        return {"whole script": _whole_process(line, task, path.parent)}


def umap_transform(task: Task, seed: int) -> Figures:
    """Time UMAP on new rows: it knows the fitted ones by their hash."""
    rows = task.x.reshape(len(task.x), -1).astype(np.float32)
    model, new = make_umap(**NEW_PIPELINE).fit(rows), rows + 1
    many = _tenfold(new)
    return {
        "transform, 1 row": seconds(lambda: model.transform(new[:1])),
        "transform": seconds(lambda: model.transform(new)),
        "transform, ten times the rows": seconds(lambda: model.transform(many), False),
    }


def enlarged(method: Method, factor: int) -> Method:
    """``method``, on images ``factor`` times as high and as wide."""
    return lambda task, seed: method(Task(task.x.repeat(factor, 1).repeat(factor, 2), task.y), seed)


METHODS = {
    "DPSC": after_fit(dpsc_jax, "DPSC"),
    "forest": after_fit(forest_np, "ForestClustering"),
    "DRFGMM": after_fit(forest_np, "DRFGMM"),
    "files": command_line,
    "UMAP": umap_transform,
    "UMAP + k-means": umap_command,
}
