"""Batch effects, rows to label, and shards that do not fit in memory."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import dpsc_jax
from benchmarks.data import Task, generate_embeddings
from benchmarks.methods import Figures, Method
from dpsc_core.graph.kmeans import compute_centroids, fit_kmeans
from dpsc_core.graph.search import find_nearest

BATCH_DEPTH, BATCH_LOG_SD = 0.6, 0.5
SELECTED_ROWS = 106
SHARD_ROWS, TOPIC_COUNT = 100_000, 30


def measure_batches(has_effect: bool, is_corrected: bool) -> Method:
    """DPSC with no k, on counts of which half get a per-gene efficiency and less depth."""

    def method(task: Task, seed: int) -> Figures:
        if not sparse.issparse(task.x):
            raise FileNotFoundError("this needs sparse counts")
        rng, counts = np.random.default_rng(seed), sparse.coo_array(task.x, copy=True)
        batch = rng.random(len(task.y)) < 0.5
        efficiency = BATCH_DEPTH * rng.lognormal(0, BATCH_LOG_SD, counts.shape[1])
        if has_effect:
            thinned = np.floor(counts.data * efficiency[counts.col] + rng.random(counts.nnz))
            counts.data = np.where(batch[counts.row], thinned, counts.data).astype(np.float32)
        model = dpsc_jax.DPSC(random_state=seed)
        model.fit(counts.tocsr(), batch=batch if is_corrected else None)
        return {"ari": 100 * adjusted_rand_score(task.y, model.labels_)}

    return method


def measure_selection(task: Task, seed: int) -> Figures:
    """The number of classes among ``SELECTED_ROWS`` rows, chosen in three ways."""
    x, rng = np.float32(task.x).reshape(len(task.x), -1), np.random.default_rng(seed)
    selections = {
        "select": dpsc_jax.DPSC(random_state=seed).fit(task.x).select(SELECTED_ROWS),
        "k-means": find_nearest(compute_centroids(x, fit_kmeans(x, SELECTED_ROWS, 3, rng)), x),
        "random": rng.choice(len(x), SELECTED_ROWS, replace=False),
    }
    return {name: len(set(task.y[rows])) for name, rows in selections.items()}


def measure_shards(row_count: int, *options: object) -> Method:
    """Run ``dpsc cluster`` on Parquet shards of generated embeddings."""

    def method(task: Task, seed: int) -> Figures:
        if task.x.ndim > 2:
            raise FileNotFoundError("this is too slow for the quick mode")
        with tempfile.TemporaryDirectory() as name:
            (source := Path(name, "shards")).mkdir()
            classes = []
            for part in range(row_count // SHARD_ROWS):
                x, y = generate_embeddings(SHARD_ROWS, TOPIC_COUNT, seed, part)
                pl.DataFrame({"embedding": x}).write_parquet(source / f"part-{part}.parquet")
                classes.append(y)
            command = [sys.executable, "-m", "dpsc_app.cli", "cluster", source, "-q", *options]
            start = time.perf_counter()
            with subprocess.Popen([*map(str, command), "-o", f"{name}/out"]) as process:
                usage = os.wait4(process.pid, 0)[2]
            seconds = time.perf_counter() - start
            labels = pl.read_csv(f"{name}/out/labels.csv", columns=["cluster"]).to_series()
        return {
            "seconds": seconds,
            "CPU seconds": usage.ru_utime + usage.ru_stime,
            "memory": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9,
            "ari": 100 * adjusted_rand_score(np.concatenate(classes), labels),
        }

    return method


BATCHES = {
    "clean": measure_batches(False, False),
    "with a batch effect": measure_batches(True, False),
    "the same, with batch=": measure_batches(True, True),
}
SHARDS = {
    "500,000 rows, in memory": measure_shards(500_000, "--sample", 500_000),
    "500,000 rows, streamed": measure_shards(500_000),
    "5,000,000 rows, streamed": measure_shards(5_000_000),
}
