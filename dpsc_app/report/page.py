"""``report.html``: one file that needs nothing else to open."""

import base64
import hashlib
from collections.abc import Mapping
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from dpsc_app.report.colours import COLOURS, cluster_colour
from dpsc_app.report.content import Content
from dpsc_app.report.findings import Findings
from dpsc_app.report.hierarchy import compute_levels
from dpsc_app.report.label_table import NEEDS_QUOTES
from dpsc_app.report.packing import as_json, round_or_null
from dpsc_app.report.settings import group_settings
from dpsc_core.estimator import Clusterer
from dpsc_core.graph.edges import compute_edge_lengths
from dpsc_core.partition.outlier_scores import OUTLIER_THRESHOLD
from dpsc_core.readers.dataset import Dataset
from dpsc_core.readers.label_files import FORMULA
from dpsc_core.text.keywords import build_names

# These become one module, so each may use the names of those before it.
SCRIPTS = (
    *("dom", "data", "texts", "clusters", "edits", "migration", "store", "navigation", "focus"),
    *("columns", "markers", "deviations", "rules", "pictures", "zip", "export"),
    *("parts", "profile", "members", "duplicates", "detail", "overview", "cluster", "lists"),
    *("search", "batch", "about", "map", "map_input", "slider", "controls", "main"),
)
STYLES = ("base", "frame", "views")
MAP_STEPS = 65535
NEIGHBOURS = 8
CURVE_POINTS = 300


def render_report(
    model: Clusterer,
    data: Dataset,
    title: str,
    settings: Mapping[str, Any] | None = None,
    scores: Mapping[str, float] | None = None,
) -> str:
    """Return the report on ``model``, which was fitted to ``data.rows``.

    ``settings`` are listed with the model's parameters; ``scores`` are against true labels.
    """
    found = Findings.of_fit(model)
    return render(found, Content.of(data, found, title), settings, scores)


def render(
    found: Findings,
    content: Content,
    settings: Mapping[str, Any] | None = None,
    scores: Mapping[str, float] | None = None,
) -> str:
    """Return the page that shows what was ``found`` in ``content``."""
    findings = _serialize_rows(found) | _serialize_clusters(found) | _run(found.model)
    findings |= {"settings": group_settings(found.model, settings or {}), "scores": scores or {}}
    script = "\n".join(_read_asset(f"{name}.js") for name in SCRIPTS)
    return Template(_read_asset("page.html")).substitute(
        style="\n".join(_read_asset(f"{name}.css") for name in STYLES),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        findings=as_json(findings),
        **content._asdict(),
    )


def _serialize_rows(found: Findings) -> dict[str, Any]:
    """An array over the shown rows for each thing that is known of them."""
    shown, embedding = found.shown, found.of_shown(found.embedding)
    links = found.links[:, :NEIGHBOURS]
    nearest = compute_edge_lengths(links, embedding, embedding).argsort(axis=1)
    doubt, places = np.empty(len(found.labels)), np.full(len(found.labels) + 1, -1)
    for rows in found.members.values():
        doubt[rows] = np.arange(len(rows)) / len(rows)
    places[shown] = np.arange(len(shown))
    x, y = (found.positions * MAP_STEPS).astype(np.uint16).T
    return {
        "labels": found.labels[shown],
        "confidence": (found.confidence[shown] * 10_000).round(),
        "outlierScores": (found.outlier_scores[shown].clip(-300, 300) * 100).round(),
        "duplicateOf": places[found.duplicate_of[shown]],
        "similarities": (found.similarities[shown] * 1000).round(),
        "byTypicality": np.argsort(doubt[shown], kind="stable"),
        "neighbours": np.take_along_axis(links, nearest, axis=1),
        "order": found.line.order,
        "apartFrom": found.line.apart_from,
        "unassigned": found.is_unassigned[shown].view("u1") if found.min_confidence else None,
        "x": x,
        "y": y,
    }


def _serialize_clusters(found: Findings) -> dict[str, Any]:
    model, numbers = found.model, found.model.cluster_numbers_

    def sizes(labels: np.ndarray) -> list[int]:
        return np.bincount(labels, minlength=numbers[-1] + 1)[numbers].tolist()

    batch = {
        "fitted": sizes(model.labels_),
        "sizes": sizes(found.labels),
        "unlike": sizes(found.labels[found.outlier_scores > OUTLIER_THRESHOLD]),
        "copyCount": found.fitted_copy_count,
        "groups": [group._asdict() for group in found.new_groups],
        "fittedUnlike": np.mean(Findings.of_fit(model).outlier_scores > OUTLIER_THRESHOLD),
    }
    partition = found.labels.tobytes() + ascii(found.names).encode()
    return {
        # The browser keeps a page's edits under this key.
        "editsKey": f"{found.rows_key}-{hashlib.sha256(partition).hexdigest()[:24]}",
        "numbers": numbers.tolist(),
        "names": {n: name for n, name in found.names.items() if n in model._cluster_names},
        "keywordNames": build_names(model._keywords),
        "stability": round_or_null(found.stability, 2),
        "levels": compute_levels(model, found.whole_line, found.shown)
        if found.has_hierarchy
        else [],
        "hasOutlierScores": found.has_outlier_scores,
        "batch": None if found.fitted else batch,
    }


def _run(model: Clusterer) -> dict[str, Any]:
    curves = [_serialize_loss_curve(*term) for term in getattr(model, "history_", {}).items()]
    return {
        "evidence": [pair for pair in model.count_scores_.items() if np.isfinite(pair[1])],
        "curves": [curve for curve in curves if curve["steps"]],
        "colours": [cluster_colour(number) for number in range(COLOURS)],
        "unusual": OUTLIER_THRESHOLD,
        "formula": FORMULA.pattern,
        "needsQuotes": NEEDS_QUOTES.pattern,
    }


def _serialize_loss_curve(name: str, values: np.ndarray) -> dict[str, Any]:
    steps = np.flatnonzero(np.isfinite(values))
    steps = steps[:: len(steps) // CURVE_POINTS + 1]
    return {"name": name, "length": len(values), "steps": steps.tolist(), "values": values[steps]}


def _read_asset(name: str) -> str:
    return files("dpsc_app.report.web").joinpath(name).read_text(encoding="utf-8")
