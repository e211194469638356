"""Timing whole commands, each in a new process."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import polars as pl
from sklearn.metrics import adjusted_rand_score

from benchmarks.data import Task
from benchmarks.methods import Figures, Method
from dpsc_core import metrics

type Command = Callable[[Path, int, Path], list[object]]


def time_commands(write_input: Callable[[Task, Path], Path], runs: Mapping[str, Command]) -> Method:
    """Time and score commands, in turn, on one input. The first starts with empty caches.

    A command is built from the input, the number of classes and an output directory.
    """

    def method(task: Task, seed: int) -> Figures:
        figures = {}
        with tempfile.TemporaryDirectory() as name:
            source, environment = write_input(task, Path(name)), os.environ | {"DPSC_CACHE": name}
            for run, command in runs.items():
                out, start = Path(name, run), time.perf_counter()
                line = list(map(str, command(source, task.n_classes, out)))
                subprocess.run(line, check=True, env=environment, capture_output=True)
                figures[f"{run}, s"] = time.perf_counter() - start
                labels = pl.read_csv(out / "labels.csv").to_series(1).to_numpy()
                figures[f"{run}, ACC"] = 100 * metrics.accuracy(task.y, labels)
                figures[f"{run}, ARI"] = 100 * adjusted_rand_score(task.y, labels)
        return figures

    return method


def get_torch_python() -> str:
    """``$TORCH_PYTHON`` has torchvision, sentence-transformers and umap-learn."""
    if "TORCH_PYTHON" not in os.environ:
        raise ModuleNotFoundError("TORCH_PYTHON names no Python that has transformers")
    return os.environ["TORCH_PYTHON"]
