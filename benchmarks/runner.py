"""Running an experiment into a JSON file, from which a broken run resumes."""

import json
import os
import platform
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.data import list_labelled_sets, load
from benchmarks.experiments import EXPERIMENTS
from benchmarks.families import get_family, get_fold
from benchmarks.methods import Figures
from dpsc_core.partition import scorer
from dpsc_core.runtime.files import write_atomically

type Results = dict[str, Any]


def read_results(path: Path) -> Results:
    """Return ``{"machine": ..., "runs": {set: {method: [figures of each seed]}}}``."""
    return json.loads(path.read_text()) if path.exists() else {"runs": {}}


def run(
    name: str,
    directory: Path | None,
    out: Path,
    sets: list[str] | None = None,
) -> Results:
    """Run the seeds that ``out`` does not hold yet. No ``directory`` is the quick mode.

    Each set is run with the member of the scorer that was not trained on its family.
    """
    experiment, path = EXPERIMENTS[name], out / f"{name}.json"
    origin = machine() if directory else f"{machine()}; quick mode"
    results: Results = {"machine": origin} | read_results(path)
    if results["machine"] != origin:
        raise SystemExit(
            f"{path} is from {results['machine']!r}, and this run is {origin!r}. "
            "Choose another --out."
        )
    cells = [cell for cell in experiment.cells() if not sets or cell[0] in sets]
    if directory is None:
        cells = list({method: (data, method) for data, method in cells}.values())
    for data, method in cells:
        runs = results["runs"].get(data, {}).get(method, [])
        while seeds := range(len(runs), experiment.count_seeds(data) if directory else 1):
            try:
                if experiment.timed and directory:
                    runs += _in_new_process(run_cell, name, data, method, seeds, directory)
                else:
                    runs += run_cell(name, data, method, seeds[:1], directory)
            except (FileNotFoundError, ModuleNotFoundError) as missing:
                print(f"{name}: skipped {method} on {data}: {missing}", file=sys.stderr)
                break
            results["runs"].setdefault(data, {})[method] = runs
            with write_atomically(path, overwrite=True) as draft:
                draft.write_text(json.dumps(results) + "\n")
            print(f"{name}: {method} on {data}: {runs[-1]}", file=sys.stderr)
    return results


def select_scorer(set_name: str, directory: Path | None) -> scorer.Scorer:
    """Return the shipped scorer's member that omits the set's family, or else the whole scorer."""
    shipped, family = scorer.load_scorer(scorer.WEIGHTS_PATH), get_family(set_name)
    if not directory or family not in map(get_family, list_labelled_sets(directory)):
        return shipped
    return shipped.select_member(get_fold(family))


def run_cell(
    name: str, data: str, method: str, seeds: range, directory: Path | None
) -> list[Figures]:
    """Return the figures of one method on one set, for each seed."""
    experiment, selected, runs = EXPERIMENTS[name], select_scorer(data, directory), []
    for seed in seeds:
        with mock.patch.object(scorer, "get_default_scorer", return_value=selected):
            figures = experiment.methods[method](load(data, seed, directory), seed)
        if experiment.timed:
            unit = 1 if sys.platform == "darwin" else 1024
            figures["memory"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
        runs.append({key: round(value, 4) for key, value in figures.items()})
    return runs


@cache
def machine() -> str:
    """Describe the hardware and versions that results are from."""
    details = Path("/proc/cpuinfo")
    lines = details.read_text().splitlines() if details.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    versions = ", ".join(f"{p} {version(p)}" for p in ("jax", "numpy", "scikit-learn"))
    processor = next(names, platform.machine())
    if card := _in_new_process(_accelerator):
        processor += f" and {card}"
    return f"{os.cpu_count()} cores of {processor}; Python {platform.python_version()}, {versions}"


def _accelerator() -> str:
    import jax

    return "" if jax.default_backend() == "cpu" else jax.devices()[0].device_kind


def _in_new_process(*job: Any) -> Any:
    # A process spawned from this one would inherit its peak memory.
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(*job).result()
