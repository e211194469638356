"""Running small, independent numerical jobs side by side."""

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import batched, starmap
from typing import Any

import numpy as np
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from dpsc_core.runtime.blocks import is_on_device

WORKER = "dpsc-worker"

_get_core_count = cache(cpu_count)


class _WarningFilters:
    """Threads that each saved and restored the shared filters would restore one another's changes.

    So the first to come saves them, and the last to leave restores them.
    """

    def __init__(self) -> None:
        self._lock, self._holders, self._saved = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._saved.enter_context(warnings.catch_warnings())
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._saved.close()


_WARNING_FILTERS = _WarningFilters()


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Hold BLAS and OpenMP to one thread. Their idle threads spin, which starves JAX's and ours."""
    with _WARNING_FILTERS, _get_controller().limit(limits=1):
        yield


def parallel_map[Result](
    function: Callable[..., Result], *arguments: Iterable[Any]
) -> list[Result]:
    """Like ``map``, with one thread a job. An interrupt does not wait for the running jobs.

    A job's own jobs run in its thread, as the cores are taken.
    """
    jobs = list(zip(*arguments, strict=True))
    if len(jobs) < 2 or threading.current_thread().name.startswith(WORKER):
        return list(starmap(function, jobs))
    pool = ThreadPoolExecutor(_get_core_count(), WORKER)
    try:
        with use_single_thread():
            return list(pool.map(lambda job: function(*job), jobs))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def concatenate_blocks(function: Callable[[slice], np.ndarray], blocks: list[slice]) -> np.ndarray:
    """Join what ``function`` returns for each of ``blocks`` on the host, with no second copy."""
    blocks = blocks or [slice(0, 0)]
    first = function(blocks[0])
    whole = np.empty((blocks[-1].stop, *first.shape[1:]), first.dtype)
    whole[blocks[0]] = first

    def fill(run: Iterable[slice]) -> None:
        for block in run:
            whole[block] = function(block)

    # JAX's settings belong to a thread, so a device's blocks form one job, which runs in this one.
    size = len(blocks) if is_on_device(first) else max(4, len(blocks) // (8 * _get_core_count()))
    parallel_map(fill, batched(blocks[1:], size, strict=False))
    return whole


@cache
def _get_controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (only libraries that are loaded can be controlled)

    return ThreadpoolController()
