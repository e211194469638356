"""The scorer's training tasks: generated ones, and subsets of the labelled sets in a directory."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import data
from benchmarks.data import Task
from benchmarks.families import get_family
from benchmarks.photos import encode_photos, holds_photos
from benchmarks.scorer import mixtures, shapes

# Each generator, and its number of tasks.
GENERATORS: dict[str, tuple[Callable[[int, np.random.Generator], Task], int]] = {
    "mixture": (mixtures.generate_mixture, 380),
    "grid": (mixtures.generate_grid, 60),
    "small blobs": (mixtures.generate_small_blobs, 70),
    "packing": (mixtures.generate_packing, 120),
    "single column": (mixtures.generate_single_column, 60),
    "close pairs": (mixtures.generate_close_pairs, 140),
    "overlapping pair": (mixtures.generate_overlapping_pair, 80),
    "touching regions": (shapes.generate_touching_regions, 70),
    "rare classes": (mixtures.generate_rare_classes, 60),
    "subspaces": (mixtures.generate_subspaces, 40),
    "embeddings": (mixtures.generate_embeddings, 130),
    "ratings": (mixtures.generate_ratings, 30),
    "noisy images": (mixtures.generate_noisy_images, 40),
    "unclustered": (mixtures.generate_unclustered, 240),
    "scene": (shapes.generate_scene, 240),
    "interleaved": (shapes.generate_interleaved, 160),
    "thin curves": (shapes.generate_thin_curves, 50),
    "single blob": (mixtures.generate_single_blob, 100),
    "contrast": (shapes.generate_contrast, 80),
}
ROW_COUNTS = (40, 150, 150, 200, 300, 300, 300, 400, 400, 650, 650, 800, 1000, 1500, 2500, 5000)
ROW_COUNT_SHARES = np.r_[np.full(14, 2), 1.2, 0.8] / 30
SUBSET_ROW_COUNTS, MAX_ROWS = (400, 650, 800, 1000, 1000, 1500, 2500), 4000
MAX_TASKS_A_SET, MANY_CLASSES = 30, 20
IMAGE_TASKS, FLATTENED_IMAGE_TASKS = 14, 6
# Encoding every photo at full size would take longer than all the rest.
MIN_PHOTOS, PHOTOS_PER_CLASS, PHOTO_SIDE = 800, 30, 112
GENERATED = "generated"


class TaskId(NamedTuple):
    """A generator's or a data set's name, and the number of the draw from it."""

    source: str
    draw: int

    @property
    def family(self) -> str:
        return GENERATED if self.source in GENERATORS else get_family(self.source)

    def create_rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([zlib.crc32(self.source.encode()), self.draw, stream])


def list_tasks(directory: Path | None) -> list[TaskId]:
    """Return all tasks. A labelled set gives the more, the more classes and rows it has."""
    counts = {name: count for name, (_, count) in GENERATORS.items()}
    for name in data.list_labelled_sets(directory) if directory else ():
        rows, labels = data.read_set(name, directory)
        count = 1.7 * np.sqrt(len(np.unique(labels))) * np.log(len(labels) / 30)
        is_table = rows.ndim == 2 or holds_photos(Task(rows, labels))
        limit = MAX_TASKS_A_SET if is_table else IMAGE_TASKS + FLATTENED_IMAGE_TASKS
        counts[name] = int(np.clip(count, 4, limit))
    return [TaskId(name, draw) for name, count in counts.items() for draw in range(count)]


def draw_task(task_id: TaskId, directory: Path | None) -> Task:
    """Return the shuffled rows and classes of a task; -1 marks noise."""
    rng = task_id.create_rng(0)
    if task_id.source in GENERATORS:
        task = _generate_task(task_id.source, rng)
        rows = np.arange(len(task.y))
    else:
        task = _read_task(task_id.source, directory)
        rows = _draw_rows(task.y, task_id.draw, rng)
    rows = rng.permutation(rows)
    x = task.x[rows]
    if x.ndim > 2 and task_id.draw >= IMAGE_TASKS and task_id.source not in GENERATORS:
        x = x.reshape(len(x), -1)
    return Task(x, task.y[rows])


@cache
def _read_task(name: str, directory: Path) -> Task:
    task = Task(*data.read_set(name, directory))
    if not holds_photos(task):
        return task
    count = max(MIN_PHOTOS, PHOTOS_PER_CLASS * task.n_classes)
    rows = np.random.default_rng(0).permutation(len(task.y))[:count]
    return encode_photos(Task(task.x[rows], task.y[rows]), side=PHOTO_SIDE)


def _generate_task(name: str, rng: np.random.Generator) -> Task:
    task = GENERATORS[name][0](int(rng.choice(ROW_COUNTS, p=ROW_COUNT_SHARES)), rng)
    if name in ("mixture", "scene", "interleaved") and rng.random() < 0.25:
        task = mixtures.add_background(task, rng)
    if name in ("mixture", "unclustered") and task.x.shape[1] <= 50 and rng.random() < 0.2:
        task = task._replace(x=task.x * rng.lognormal(0, rng.choice([0.7, 4]), task.x.shape[1]))
    return task


def _draw_rows(labels: np.ndarray, draw: int, rng: np.random.Generator) -> np.ndarray:
    """Draw, in turn: all classes, some classes, a long tail, some classes, one dominant class.

    Of a set with many classes, some draws instead take few rows from each of most classes.
    """
    pools = [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
    pools = [pools[index] for index in rng.permutation(len(pools))]
    if len(pools) >= MANY_CLASSES and draw % 5 == 3:
        size = int(mixtures.draw_log_uniform(8, 40, rng))
        class_count = rng.integers(len(pools) // 2, len(pools) + 1)
        return np.concatenate([pool[:size] for pool in pools[:class_count]])
    kind = draw % 5
    if kind and len(pools) > 2:
        low = max(2, len(pools) // 3) if kind == 2 else min(3, len(pools) - 1)
        high = min(len(pools), 7) if kind == 4 else len(pools)
        pools = pools[: int(mixtures.draw_log_uniform(low, high + 1, rng))]
    sizes = np.array([len(pool) for pool in pools], float)
    if kind == 2:
        sizes *= np.geomspace(1, 0.1 if len(pools) > 3 else 0.35, len(pools))
    elif kind == 4:
        shares = rng.dirichlet(np.full(len(pools), 2)) * rng.uniform(0.15, 0.5)
        sizes = np.where(np.arange(len(pools)) == sizes.argmax(), 1, shares) * sizes.max()
    row_count = (
        min(max(rng.choice(SUBSET_ROW_COUNTS), 30 * len(pools)), MAX_ROWS) if draw else MAX_ROWS
    )
    sizes = (sizes * min(1, row_count / sizes.sum())).astype(int).clip(8)
    return np.concatenate([pool[:size] for pool, size in zip(pools, sizes, strict=True)])
