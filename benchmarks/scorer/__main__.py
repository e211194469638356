"""``python -m benchmarks.scorer --data DIRECTORY``"""

import argparse
import pickle
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from benchmarks.families import get_fold
from benchmarks.scorer.examples import Examples, Problem, capture_problem, collect_examples
from benchmarks.scorer.tasks import GENERATED, TaskId, draw_task, list_tasks
from benchmarks.scorer.training import train_cluster_weights, train_partition_weights
from dpsc_core.partition.scorer import Scorer, save_scorer
from dpsc_core.runtime.files import write_atomically
from dpsc_core.runtime.threads import use_single_thread

BOOTSTRAP_STRIDE = 7
REAL_SHARE = 0.5


def main(arguments: list[str] | None = None) -> None:
    """Train the partitioner's scorer on generated tasks and on a directory of labelled sets."""
    parser = argparse.ArgumentParser("python -m benchmarks.scorer", description=main.__doc__)
    parser.add_argument("--data", type=Path, help="without it, only generated tasks are used")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("out/scorer"),
        help="for scorer.npz, and the caches that a run resumes from",
    )
    parser.add_argument("--jobs", type=int, default=-1, help="worker processes; -1 is all cores")
    options = parser.parse_args(arguments)
    tasks = list_tasks(options.data)

    def collect(stage: str, tasks: list[TaskId], scorer: Scorer | None) -> list[Examples]:
        jobs = (delayed(load_examples)(t, options.data, options.out, stage, scorer) for t in tasks)
        return Parallel(options.jobs, verbose=2)(jobs)

    # Finalists are proposed by a scorer, so a provisional one is trained on trees alone.
    first_tasks = tasks[::BOOTSTRAP_STRIDE]
    first_examples = collect("trees", first_tasks, None)
    weights = train_cluster_weights(
        first_examples, weigh_tasks(first_tasks), get_folds(first_tasks)
    )
    scorer = train_scorer(tasks, collect("finalists", tasks, Scorer(weights, {}, {})))
    save_scorer(scorer, options.out / "scorer.npz")


def train_scorer(tasks: list[TaskId], examples: list[Examples]) -> Scorer:
    """Train an ensemble in which each member omits the families of one fold."""
    arguments = examples, weigh_tasks(tasks), get_folds(tasks)
    cluster_weights = train_cluster_weights(*arguments)
    return Scorer(cluster_weights, *train_partition_weights(cluster_weights, *arguments))


def get_folds(tasks: list[TaskId]) -> np.ndarray:
    return np.array([-1 if task.family == GENERATED else get_fold(task.family) for task in tasks])


def weigh_tasks(tasks: list[TaskId]) -> np.ndarray:
    """Give real tasks ``REAL_SHARE`` of the weight, and a family less than its share of tasks."""
    counts = Counter(task.family for task in tasks)
    weights = np.array([counts[task.family] ** -0.3 for task in tasks])
    is_real = np.array([task.family != GENERATED for task in tasks])
    for group, share in (is_real, REAL_SHARE), (~is_real, 1 - REAL_SHARE):
        weights[group] *= share / weights[group].sum() if group.any() else 0
    return weights


def load_problem(task: TaskId, data_directory: Path | None, output_directory: Path) -> Problem:
    def capture() -> Problem:
        return capture_problem(draw_task(task, data_directory), task.create_rng(1))

    return _load_or_compute(output_directory / "problems", task, capture)


@use_single_thread()
def load_examples(
    task: TaskId,
    data_directory: Path | None,
    output_directory: Path,
    stage: str,
    scorer: Scorer | None,
) -> Examples:
    def collect() -> Examples:
        problem = load_problem(task, data_directory, output_directory)
        return collect_examples(problem, scorer, task.create_rng(2))

    return _load_or_compute(output_directory / stage, task, collect)


def _load_or_compute(directory: Path, task: TaskId, compute: Callable[[], Any]) -> Any:
    path = directory / f"{task.source.replace('/', '-')}-{task.draw}.pickle"
    if not path.exists():
        directory.mkdir(parents=True, exist_ok=True)
        with write_atomically(path, overwrite=True) as draft:
            draft.write_bytes(pickle.dumps(compute()))
    return pickle.loads(path.read_bytes())


if __name__ == "__main__":
    main()
