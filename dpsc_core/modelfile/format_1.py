"""The migration from format 1, which dpsc 0.1.0 wrote, and which names records by their modules."""

import pickle
from os import PathLike
from typing import Any

import numpy as np

from dpsc_core.modelfile.registry import FLAX_FIELDS, Record
from dpsc_core.modelfile.values import map_records

# Each record's name today. A pickle gives a tuple's fields by position, so those are listed.
RECORDS = {
    "dpsc_core.readers.dataset.Recipe": ("recipe", ""),
    "dpsc_core.columns.Scaling": ("scaling", "offset scale"),
    "dpsc_jax.settings.Settings": ("dpsc settings", ""),
    "dpsc_jax.settings.Objective": ("objective", ""),
    "dpsc_jax.network.Network": ("network", "autoencoder params scaling normalised"),
    "dpsc_jax.autoencoders.ConvAutoencoder": ("convolutional autoencoder", ""),
    "dpsc_jax.autoencoders.DenseAutoencoder": ("dense autoencoder", ""),
    "dpsc_jax.autoencoders.PlainAutoencoder": ("plain autoencoder", ""),
    "dpsc_jax.coding.Dictionary": ("dictionary", "latents labels inverse cells"),
    "dpsc_jax.cells.Cells": ("inverted file", "centres lists"),
    "dpsc_jax.learning.Progress": ("progress", ""),
    "dpsc_jax.training.TrainState": ("train state", ""),
    "dpsc_jax.training.Weights": ("weights", ""),
    "forest_np.settings.Settings": (
        "forest settings",
        "growth affinity n_links n_components straighten",
    ),
    "forest_np.trees.Growth": (
        "growth",
        "n_trees leaf_size schedule n_candidates covariance scored_rows",
    ),
    "forest_np.reduction.Reduction": (
        "reduction",
        "straightens scaling axes divisors rest_variance unit_rows",
    ),
    "forest_np.trees.Forest": ("forest", "roots levels leaf_sizes members"),
    "forest_np.trees.Level": ("level", "splits children"),
    "forest_np.splits.Splits": ("splits", "kind columns weights bounds"),
    "forest_np.mixture.Mixture": ("mixture", "weights means whiteners"),
}
ESTIMATOR_MODULES = ("dpsc_jax.estimator", "forest_np.estimators")
# A checkpoint's fingerprint covers this text.
SETTINGS_TEXT = (
    "Settings(objective=Objective(reconstruction_weight={reconstruction_weight!r}, "
    "self_expression_weight={self_expression_weight!r}, "
    "distribution_weight={distribution_weight!r}, kernel={kernel!r}, divergence={divergence!r}, "
    "bandwidth={bandwidth!r}, ridge={ridge!r}, normalised={normalised!r}, "
    "neighbour_term={neighbour_term!r}, decode_expressed={decode_expressed!r}, jitter={jitter!r}, "
    "learning_rate={learning_rate!r}), closed_form_start={closed_form_start!r}, "
    "pretraining_steps={pretraining_steps!r}, neighbour_steps={neighbour_steps!r}, "
    "steps={steps!r}, batch_size={batch_size!r}, dense_rows={dense_rows!r}, "
    "self_training={self_training!r}, "
    "graphs=((0.05, 3), (0.05, 7), (0.05, 16), (1, 7), (100, 4), (100, 15)), "
    "view_graphs=((0.03, 10), (0.3, 40), (2, 25), (100, 15)), split_and_merge=True, "
    "graph_rows={graph_rows!r}, paper_affinity={paper_affinity!r})"
)


def upgrade_attributes(estimator: str, attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes of an estimator, or of a checkpoint, as format 2 has them."""
    attributes = upgrade(attributes)
    if estimator == "DPSC":
        attributes["encoder"] = "pixels"
    if estimator == "Checkpoint":
        attributes |= attributes.pop("progress") | {"began_in_format_1": True}
    elif "n_clusters_" in attributes:
        count = min(attributes["n_clusters_"], len(attributes["labels_"]))
        attributes |= {"cluster_numbers_": np.arange(count), "_first_unused": count}
    return attributes


def upgrade(value: Any) -> Any:
    """Return ``value`` with its records as format 2 has them."""
    return map_records(_upgrade_record, value)


def _upgrade_record(record: Record) -> Any:
    if record.name not in RECORDS:
        raise ValueError(f"it names {record.name}, which is not one of dpsc's records")
    name, fields = RECORDS[record.name][0], dict(record.fields)
    match name:
        case "progress":
            return fields
        case "train state" | "weights":
            return tuple(fields.values())
        case "dpsc settings":
            del fields["split_and_merge"]
        case "growth":
            del fields["scored_rows"]
            return {"splits": fields.pop("schedule"), **fields}
        case "forest settings":
            return Record(name, fields.pop("growth") | fields)
    return Record(name, fields)


def unpickle(path: str | PathLike[str]) -> tuple[str, dict[str, Any]]:
    """Return the class name and the attributes of a pickled estimator."""
    with open(path, "rb") as file:
        estimator = _Unpickler(file).load()
    if not isinstance(estimator, _StandIn):
        raise ValueError(f"{path} holds a {type(estimator).__name__}, not an estimator of 0.1.0.")
    attributes = _as_records(vars(estimator))
    attributes.pop("_sklearn_version", None)
    return estimator.qualified_name.rpartition(".")[2], attributes


class _StandIn:
    """Takes the fields that a pickle gives to one of 0.1.0's classes."""

    qualified_name = ""

    def __new__(cls, *values: Any) -> Any:
        self = super().__new__(cls)
        if values:
            vars(self).update(zip(RECORDS[cls.qualified_name][1].split(), values, strict=False))
        return self


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" in RECORDS or module in ESTIMATOR_MODULES:
            return type(name, (_StandIn,), {"qualified_name": f"{module}.{name}"})
        return super().find_class(module, name)


def _as_records(value: Any) -> Any:
    if isinstance(value, _StandIn):
        fields = {
            k: v for k, v in vars(value).items() if k[0] != "_" and k not in (*FLAX_FIELDS, "scope")
        }
        return Record(value.qualified_name, _as_records(fields))
    if type(value) is dict:
        return {key: _as_records(item) for key, item in value.items()}
    return tuple(map(_as_records, value)) if type(value) is tuple else value
