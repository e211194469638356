"""A user's own labelled data, in place of the sets that the experiments name."""

import re
from pathlib import Path

import numpy as np

from benchmarks.experiments import EXPERIMENTS
from dpsc_core.preprocessing.layout import get_frame_columns
from dpsc_core.preprocessing.preparation import fit_preparation
from dpsc_core.readers import read


def own_sources(data: Path, labels: str | None) -> list[Path]:
    """Return ``data`` itself or, if it is a directory with none of the named sets, its arrays."""
    if data.is_file() or labels:
        return [data]
    named = {name.split(":")[0] for each in EXPERIMENTS.values() for name in each.sets.split()}
    present = {path.stem for path in (*data.iterdir(), *data.glob("photos/*.zip"))}
    return [] if named & present else sorted(data.glob("*.npz"))


def convert(source: Path, labels: str | None, directory: Path) -> str:
    """Write ``source`` into ``directory`` as arrays ``x`` and ``y``, and return its name there."""
    data = read(source, labels=labels or "y")
    rows, classes = data.rows, np.unique(np.asarray(data.classes), return_inverse=True)[1]
    if not isinstance(rows, np.ndarray):  # the peers take only dense numbers
        preparation, cells = fit_preparation(get_frame_columns(rows) or rows)
        rows = preparation.apply(cells)
    name = "own-" + re.sub(r"\W+", "-", source.stem)
    directory.mkdir(parents=True, exist_ok=True)
    np.savez(directory / f"{name}.npz", x=rows, y=classes)
    return name


def run_on(names: list[str]) -> None:
    """Point every experiment, with all its methods, at the sets ``names``."""
    for key, experiment in EXPERIMENTS.items():
        EXPERIMENTS[key] = experiment._replace(
            sets=" ".join(names), only={}, published={}, beside=None
        )
