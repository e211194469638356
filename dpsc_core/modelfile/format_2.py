"""The migration from format 2, and from the pickles of dpsc 0.2.0, which wrote it."""

import sys
from types import ModuleType
from typing import Any

from dpsc_core.modelfile.registry import Record, get_record_class
from dpsc_core.modelfile.values import map_records

RENAMED_ATTRIBUTES = {
    "_opinions": "_references",
    "_usual": "_outlier_baseline",
    "_remoteness": "_log_distances",
    "_classes": "_latent_classes",
    "_first_unused": "_next_number",
    "_kept": "_distinct_indices",
    "_cells": "_index",
    "taught": "pseudo_labels",
}
RENAMED_FIELDS = {
    "columns": {"warps": "transform"},
    "warps": {"knee": "asinh_scale"},
    "terms": {"places": "columns"},
    "opinions": {"judged": "sample_indices"},
    "hierarchy": {"pieces": "leaves"},
    "inverted file": {"homes": "cell_assignments"},
    "dictionary": {"cells": "inverted_file"},
}
# A pickle names each class by its module. These modules are gone, and their classes are records.
PICKLED_CLASSES = {
    "dpsc_core.graph.cells": {"InvertedFile": "inverted file"},
    "dpsc_core.partition.outliers": {"Usual": "usual"},
    "dpsc_core.partition.result": {"Opinions": "opinions"},
    "dpsc_core.prepare.columns": {"Columns": "columns"},
    "dpsc_core.prepare.components": {"Components": "components"},
    "dpsc_core.prepare.layout": {"Layout": "layout"},
    "dpsc_core.prepare.preparation": {"Preparation": "preparation"},
    "dpsc_core.prepare.ranges": {"Ranges": "ranges"},
    "dpsc_core.prepare.scaling": {"Scaling": "scaling"},
    "dpsc_core.prepare.warps": {"Warps": "warps"},
    "dpsc_jax.autoencoders.network": {"Network": "network"},
    "dpsc_jax.photos.encoder": {"Pretrained": "pretrained encoder"},
}


def upgrade_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes of an estimator, or of a checkpoint, as format 3 has them."""
    upgraded = {
        RENAMED_ATTRIBUTES.get(name, name): map_records(_upgrade_record, value)
        for name, value in attributes.items()
    }
    if "fingerprint" in upgraded:  # a checkpoint
        upgraded["initial_format"] = 1 if upgraded.pop("began_in_format_1", False) else 2
    elif "row_shape_" in upgraded:
        names = upgraded.pop("_column_names", ()) or upgraded.get("feature_names_in_", ())
        fields = {
            "row_shape": upgraded.pop("row_shape_"),
            "column_names": tuple(names),
            "preparation": upgraded.pop("preparation_", None),
            "ranges": upgraded.pop("_ranges", None),
        }
        upgraded["_schema"] = Record("schema", fields)
    return upgraded


def _upgrade_record(record: Record) -> Record:
    names = RENAMED_FIELDS.get(record.name, {})
    return Record(record.name, {names.get(key, key): v for key, v in record.fields.items()})


class _PickledModule(ModuleType):
    """Lets ``pickle.load`` find a class that has moved. Tuples' fields are pickled by position."""

    def __getattr__(self, name: str) -> type:
        if name not in PICKLED_CLASSES[self.__name__]:
            raise AttributeError(name)
        return get_record_class(PICKLED_CLASSES[self.__name__][name])


# A pickle imports the estimator's class, and so this module, before any of its attributes' classes.
sys.modules.update({name: _PickledModule(name) for name in PICKLED_CLASSES})
