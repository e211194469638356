"""``summary.json``: a run's result for programs, and what it takes to repeat the run."""

import hashlib
import json
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from dpsc_app.report.content import select_shown_table
from dpsc_app.report.copies import compute_file_digest
from dpsc_app.report.findings import Findings, NewGroup
from dpsc_app.report.packing import round_or_null
from dpsc_app.report.profiles import build_profiles
from dpsc_app.report.settings import collect_settings
from dpsc_core.graph.labels import compact_labels
from dpsc_core.partition.outlier_scores import OUTLIER_THRESHOLD
from dpsc_core.readers.dataset import Dataset
from dpsc_core.readers.formats import find_count_matrices
from dpsc_core.runtime.files import list_files_below

TYPICAL_IDS = 5
PROFILE_COLUMNS = 8
LIBRARIES = ("dpsc", "numpy", "scipy", "scikit-learn", "jax")


def describe_input(sources: Sequence[Path], names: Sequence[str], data: Dataset) -> dict[str, Any]:
    """One file's hash is its SHA-256. That of several is the SHA-256 of theirs, a line each."""
    files = data.files or [
        file
        for path in sources
        for file in (
            find_count_matrices(path) or list_files_below(path) if path.is_dir() else [path]
        )
    ]
    digests = [compute_file_digest(file) for file in files if file.is_file()]
    lines = "".join(f"{digest}\n" for digest in digests).encode()
    return {
        "names": list(names),
        "sha256": digests[0] if len(digests) == 1 else hashlib.sha256(lines).hexdigest(),
        "rows": len(data.ids),
        "skipped": [item.id for item in data.skipped],
        "notes": list(data.notes),
    }


def write_summary(
    path: Path,
    found: Findings,
    data: Dataset,
    about_input: Mapping[str, Any] | None,
    settings: Mapping[str, Any],
    scores: Mapping[str, float],
) -> None:
    """Write what was ``found`` in ``data``."""
    model, profile = found.model, {}
    if data.cells is not None and data.cells.shape[1]:
        labels = found.of_shown(found.labels)
        described = build_profiles(
            select_shown_table(data, found), compact_labels(labels), PROFILE_COLUMNS
        )
        profile = dict(zip(np.unique(labels).tolist(), described, strict=True))

    stability = round_or_null(found.stability, 3)

    def cluster(index: int, number: int) -> dict[str, Any]:
        rows = found.members.get(number, np.empty(0, int))
        rows = rows[~found.is_unassigned[rows]]
        return {
            "cluster": number,
            "name": found.names.get(number, ""),
            **({"keywords": model._keywords[index]} if model._keywords else {}),
            "size": len(rows),
            **({} if found.fitted else {"fitted_size": int((model.labels_ == number).sum())}),
            "stability": stability[index],
            "outliers": int((found.outlier_scores[rows] > OUTLIER_THRESHOLD).sum()),
            "typical": [data.ids[row] for row in rows[:TYPICAL_IDS].tolist()],
            "profile": profile.get(number, []),
        }

    def new_group(group: NewGroup) -> dict[str, Any]:
        ids = [data.ids[row] for row in found.shown[group.rows].tolist()]
        return {"size": len(ids), "fitted_size": group.fitted, "ids": ids}

    summary = {
        "n_clusters": model.n_clusters_,
        "clusters": [cluster(*pair) for pair in enumerate(model.cluster_numbers_.tolist())],
        **({} if found.fitted else {"new_groups": list(map(new_group, found.new_groups))}),
        **(
            {}
            if found.fitted
            else {
                "unassigned": int(found.is_unassigned.sum()),
                "duplicates": found.fitted_copy_count,
            }
        ),
        "count_scores": {
            k: score for k, score in model.count_scores_.items() if np.isfinite(score)
        },
        "scores": scores,
        "input": about_input,
        "preparation": model.preparation_
        and {"kind": model.preparation_.kind, "notes": found.notes},
        "settings": collect_settings(model, settings),
        "versions": {"python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
    }
    text = json.dumps(summary, indent=2, allow_nan=False, default=lambda value: value.item())
    path.write_text(text + "\n", encoding="utf-8")
