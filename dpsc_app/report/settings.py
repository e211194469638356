"""A run's settings as plain values that say nothing of the machine."""

import inspect
import math
import os
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import numpy as np

from dpsc_core.estimator import Clusterer

PATH_SETTINGS = ("checkpoint", "encoder", "--labels", "--text", "--batch", "--sample-weight")
# These describe every run, whether or not the user set them.
APPLIED_SETTINGS = (
    *("estimator", "n_clusters", "preset", "effort", "kind", "encoder"),
    *("n_trees", "leaf_size", "n_links", "random_state", "device", "dpsc version"),
)
# The command line sets these itself, so a value other than the default implies no choice.
IMPLICIT_SETTINGS = ("encoder", "random_state")


def collect_settings(model: Clusterer, others: Mapping[str, Any]) -> dict[str, Any]:
    """Return the model's resolved parameters and the ``others``, as JSON can hold them."""
    settings = {"estimator": type(model).__name__, **model.resolved_params(), **others}
    return serialize_settings(settings)


def serialize_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return ``settings`` as JSON values, with each path reduced to its last component."""
    return {
        name: PurePath(value).name if _is_path(name, value) else _serialize_value(value)
        for name, value in settings.items()
    }


def group_settings(model: Clusterer, others: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Partition the settings into those ``chosen``, those ``applied``, and the ``other`` ones."""
    settings, parameters = (
        collect_settings(model, others),
        inspect.signature(type(model)).parameters,
    )
    changed = [
        name
        for name, value in model.get_params(deep=False).items()
        if name not in IMPLICIT_SETTINGS
        and _serialize_value(value) != _serialize_value(parameters[name].default)
    ]
    options = [name for name in others if name.startswith("--")]
    chosen = {name: settings.pop(name) for name in (*changed, *options)}
    encoder = getattr(model, "encoder_", None)
    resolved = {
        "n_clusters": model.n_clusters_,
        "kind": model.preparation_ and model.preparation_.kind,
        "encoder": encoder.name if encoder else "pixels" if len(model.row_shape_) > 1 else None,
    }
    values = settings | serialize_settings(resolved)
    applied = {
        name: values[name]
        for name in APPLIED_SETTINGS
        if name not in chosen and values.get(name) is not None
    }
    other = {name: value for name, value in settings.items() if name not in applied}
    return {"chosen": chosen, "applied": applied, "other": other}


def _is_path(name: str, value: Any) -> bool:
    """A report may be passed on, and a full path tells of its machine."""
    return isinstance(value, os.PathLike) or (name in PATH_SETTINGS and isinstance(value, str))


def _serialize_value(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping):
        return {str(key): _serialize_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_serialize_value, value))
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    return getattr(value, "__name__", type(value).__name__)
