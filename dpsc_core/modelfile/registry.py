"""The name under which each kind of record is stored, and where its class lives today.

A class may move or be renamed. Its stored name, and the names of its fields, never change
without a migration.
"""

import dataclasses
import pkgutil
from typing import Any, NamedTuple

RECORDS = {
    "recipe": "dpsc_core.readers.dataset:Recipe",
    "schema": "dpsc_core.schema:Schema",
    "scaling": "dpsc_core.preprocessing.scaling:Scaling",
    "preparation": "dpsc_core.preprocessing.preparation:Preparation",
    "layout": "dpsc_core.preprocessing.layout:Layout",
    "columns": "dpsc_core.preprocessing.columns:Columns",
    "warps": "dpsc_core.preprocessing.column_transform:ColumnTransform",
    "sphere coordinates": "dpsc_core.preprocessing.sphere:SphereCoordinates",
    "packed bits": "dpsc_core.preprocessing.packed_bits:PackedBits",
    "components": "dpsc_core.preprocessing.components:Components",
    "latent classes": "dpsc_core.partition.latent_classes:LatentClasses",
    "terms": "dpsc_core.partition.latent_classes:Terms",
    "term index": "dpsc_core.text.keywords:TermIndex",
    "batch correction": "dpsc_core.preprocessing.batches:BatchCorrection",
    "fitted sketch": "dpsc_core.preprocessing.copy_search:FittedSketch",
    "ranges": "dpsc_core.preprocessing.ranges:Ranges",
    "usual": "dpsc_core.partition.outlier_scores:OutlierBaseline",
    "opinions": "dpsc_core.partition.results:ReferenceHierarchies",
    "hierarchy": "dpsc_core.partition.hierarchy:Hierarchy",
    "dpsc settings": "dpsc_jax.settings:Settings",
    "objective": "dpsc_jax.settings:Objective",
    "network": "dpsc_jax.network:Network",
    "convolutional autoencoder": "dpsc_jax.autoencoders.convolutional:ConvAutoencoder",
    "dense autoencoder": "dpsc_jax.autoencoders.dense:DenseAutoencoder",
    "plain autoencoder": "dpsc_jax.autoencoders.plain:PlainAutoencoder",
    "deep convolutional autoencoder": "dpsc_jax.autoencoders.deep:DeepConvAutoencoder",
    "deep dense autoencoder": "dpsc_jax.autoencoders.deep:DeepDenseAutoencoder",
    "own code": "dpsc_core.modelfile.own_code:OwnCode",
    "pretrained encoder": "dpsc_jax.pretrained.encoder:Pretrained",
    "dictionary": "dpsc_jax.affinity.dictionary:Dictionary",
    "inverted file": "dpsc_core.graph.index:InvertedFile",
    "forest settings": "forest_np.settings:Settings",
    "reduction": "forest_np.reduction:Reduction",
    "forest": "forest_np.trees:Forest",
    "level": "forest_np.trees:Level",
    "splits": "forest_np.splits:Splits",
    "mixture": "forest_np.mixture:Mixture",
}
OWN_AUTOENCODER = "own autoencoder"  # which is code, so only its class's name is stored
FLAX_FIELDS = ("parent", "name")  # a module's place in a running network, not its settings
_NAMES = {location: name for name, location in RECORDS.items()}


class Record(NamedTuple):
    """A record as a file holds it, before its class is looked up."""

    name: str
    fields: dict[str, Any]


def as_record(value: Any) -> Record | None:
    """Return ``value`` by its stored name, or None if it is no record."""
    cls = type(value)
    if name := get_record_name(value):
        fields = getattr(cls, "_fields", None) or [
            field.name for field in dataclasses.fields(cls) if field.name not in FLAX_FIELDS
        ]
        return Record(name, {key: getattr(value, key) for key in fields})
    if all(hasattr(value, method) for method in ("encode", "decode")):
        return Record(OWN_AUTOENCODER, {"class": cls.__name__})
    return None


def get_record_name(value: Any) -> str | None:
    return _NAMES.get(f"{type(value).__module__}:{type(value).__name__}")


def get_record_class(name: str) -> type:
    if name not in RECORDS:
        raise ValueError(f"it names {name!r}, which is not one of dpsc's records")
    return pkgutil.resolve_name(RECORDS[name])
