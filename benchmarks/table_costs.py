"""What large tables cost: the time to read a CSV file, and the memory to cluster a sparse one."""

import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

import dpsc_jax
import forest_np
from benchmarks.data import QUICK_ROWS, Task
from benchmarks.methods import Figures, Method, scored
from dpsc_core.readers import read

CSV_BYTES, BLOCK_ROWS = 10**9, 50_000
DOCUMENTS, WORDS, WORDS_A_ROW, TOPICS = 20_000, 200_000, 200, 10


def _share(task: Task) -> float:
    """The quick mode, known by its stand-in, works at a hundredth of the size."""
    return 0.01 if len(task.y) == QUICK_ROWS else 1


def _numbers(rng: np.random.Generator) -> pl.DataFrame:
    return pl.DataFrame(rng.normal(size=(BLOCK_ROWS, 20)).round(5))


def _customers(rng: np.random.Generator) -> pl.DataFrame:
    """Numbers with gaps, beside an id, a whole number, a category, a flag and a date."""
    numbers = _numbers(rng)[:, :12]
    return numbers.select(pl.when(pl.all().abs() < 2.5).then(pl.all())).with_columns(
        id=pl.format("@-{}", pl.int_range(BLOCK_ROWS)),  # each copy of the block fills in the @
        age=pl.Series(rng.integers(18, 90, BLOCK_ROWS)),
        town=pl.Series(rng.choice(["Ulm", "Bonn", "Kiel", "Jena"], BLOCK_ROWS)),
        paid=pl.Series(rng.random(BLOCK_ROWS) < 0.5),
        day=pl.Series(rng.integers(18_000, 20_000, BLOCK_ROWS)).cast(pl.Date),
    )


def reading(make: Callable[[np.random.Generator], pl.DataFrame]) -> Method:
    """Time ``read`` and polars in turn on one file, and keep the best of two for each."""

    def method(task: Task, seed: int) -> Figures:
        header, _, block = make(np.random.default_rng(seed)).write_csv().encode().partition(b"\n")
        calls: dict[str, Callable[[Path], Any]] = {
            "dpsc": read,
            "polars": lambda path: pl.read_csv(path, try_parse_dates=True),
        }
        times: dict[str, list[float]] = {name: [] for name in calls}
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory) / "table.csv"
            with path.open("wb") as file:
                copies = int(_share(task) * CSV_BYTES) // len(block) + 1
                file.write(header + b"\n")
                file.writelines(block.replace(b"@", b"%d" % copy) for copy in range(copies))
            for name in [*calls] * 2:
                start = time.process_time()
                calls[name](path)
                times[name].append(time.process_time() - start)
        ours, theirs = (min(times[name]) for name in calls)
        return {"dpsc, CPU s": ours, "polars, CPU s": theirs, "ratio": ours / theirs}

    return method


def _cluster_words(package: str, name: str, share: float, seed: int) -> Figures:
    """A third of each document's words are from its topic's thousand, and the rest from all."""
    rng, n = np.random.default_rng(seed), int(share * DOCUMENTS)
    topics = rng.integers(TOPICS, size=n)
    words = rng.integers(WORDS, size=(n, WORDS_A_ROW))
    words[:, ::3] = words[:, ::3] % 1000 + 1000 * topics[:, None]
    places = np.arange(n).repeat(WORDS_A_ROW), words.ravel()
    counts = sparse.csr_array((np.ones(words.size, np.int32), places), shape=(n, WORDS))
    estimator = getattr(sys.modules[package], name)
    fit = scored(lambda x, k, seed: estimator(k, random_state=seed).fit_predict(x))
    figures = fit(Task(counts, topics), seed)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak * (1 if sys.platform == "darwin" else 1024) / 1e9
    return {"ACC": figures["acc"], "seconds": figures["seconds"], "peak GB": gigabytes}


def sparse_fit(package: Any, name: str) -> Method:
    """Fit in a new process, so that the peak memory is the fit's own."""

    def method(task: Task, seed: int) -> Figures:
        with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
            return pool.submit(_cluster_words, package.__name__, name, _share(task), seed).result()

    return method


METHODS = {
    "1 GB CSV of numbers": reading(_numbers),
    "1 GB CSV of mixed columns": reading(_customers),
    "DPSC, sparse 20,000 × 200,000": sparse_fit(dpsc_jax, "DPSC"),
    "forest, sparse 20,000 × 200,000": sparse_fit(forest_np, "ForestClustering"),
}
