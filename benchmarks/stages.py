"""A DPSC fit on JAX's default device: each stage's time, its repeatability, and its memory."""

import logging
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from sklearn.metrics import adjusted_rand_score

import dpsc_jax
from benchmarks.data import Task
from benchmarks.methods import Figures
from dpsc_core import metrics
from dpsc_core.runtime.progress import LOGGER


def measure_stages(task: Task, seed: int) -> Figures:
    """Fit twice, and time the stages of the second fit. An accelerator is compared with the CPU."""
    import jax  # not at the top, where it would count in every method's memory

    start = time.perf_counter()
    first_labels = fit_labels(task, seed)
    figures = {"first fit, s": time.perf_counter() - start}
    starts = {"checking the input": time.perf_counter()}

    def record_start(record: logging.LogRecord) -> bool:
        jax.block_until_ready(jax.live_arrays())  # or a stage's work would count in the next
        starts[record.getMessage()] = time.perf_counter()
        return False

    LOGGER.setLevel(logging.INFO)
    LOGGER.addFilter(record_start)
    try:
        labels = fit_labels(task, seed)
    finally:
        LOGGER.removeFilter(record_start)
    durations = np.diff([*starts.values(), time.perf_counter()])
    figures["second fit, s"] = durations.sum()
    figures |= {f"{stage}, s": seconds for stage, seconds in zip(starts, durations, strict=True)}
    figures["ACC"] = 100 * metrics.accuracy(task.y, labels)
    figures["ARI between the two fits"] = 100 * adjusted_rand_score(first_labels, labels)
    if memory := jax.local_devices()[0].memory_stats():
        figures["peak device memory, GB"] = memory["peak_bytes_in_use"] / 1e9
    if jax.default_backend() != "cpu":
        with ProcessPoolExecutor(1, get_context("spawn"), _use_only_cpu) as pool:
            cpu_labels = pool.submit(fit_labels, task, seed).result()
        figures["ACC on the CPU"] = 100 * metrics.accuracy(task.y, cpu_labels)
        figures["ARI with the CPU's fit"] = 100 * adjusted_rand_score(cpu_labels, labels)
    return figures


def fit_labels(task: Task, seed: int) -> np.ndarray:
    return dpsc_jax.DPSC(task.n_classes, random_state=seed).fit_predict(task.x)


def _use_only_cpu() -> None:
    import jax

    jax.config.update("jax_platforms", "cpu")
