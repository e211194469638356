"""The estimators on offer, imported on use so that a forest run never starts JAX."""

from enum import StrEnum
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dpsc_core.estimator import Clusterer


class Method(StrEnum):
    dpsc = "dpsc"
    forest = "forest"
    drfgmm = "drfgmm"


CLASS_NAMES = {Method.dpsc: "DPSC", Method.forest: "ForestClustering", Method.drfgmm: "DRFGMM"}
PACKAGES = {"DPSC": "dpsc_jax", "ForestClustering": "forest_np", "DRFGMM": "forest_np"}


def import_estimator_class(name: str) -> type[Clusterer]:
    if name not in PACKAGES:
        raise ValueError(f"The model is a {name}, which this release of dpsc does not have.")
    return getattr(import_module(PACKAGES[name]), name)
