"""What the shared records and attributes of a loaded model must satisfy."""

import math
from typing import Any

import numpy as np

from dpsc_core.modelfile.consistency import ShapeChecker
from dpsc_core.modelfile.registry import get_record_name


def validate_clusterer(checker: ShapeChecker, model: Any) -> None:
    """Check the attributes that every estimator has."""
    checker["clusters"] = model.n_clusters_
    numbers = model.cluster_numbers_
    checker.check_indices("cluster_numbers_", numbers, "clusters", model._next_number)
    checker.check_array("labels_", model.labels_, "rows", "i")
    is_numbered = np.array_equal(np.unique(model.labels_), numbers)
    checker.require(is_numbered, "labels_ and cluster_numbers_ hold different clusters")
    checker.check_fields(
        model,
        confidence_="rows",
        embedding_="rows latent",
        affinity_matrix_="rows rows",
        _sample_weight="rows",
    )
    checker.check_array("coverage", np.asarray(model._coverage), "rows" * np.ndim(model._coverage))
    _validate_schema(checker, model._schema)
    if classes := model._latent_classes:
        terms = classes.terms
        checker.check_indices("Terms.numbers", terms.numbers, "numbers", "prepared")
        checker.check_indices("Terms.columns", terms.columns, "levels", "prepared")
        checker.check_fields(terms, values="levels")
        term_count = checker["numbers"] + checker["levels"]
        checker.check_fields(classes, slopes=f"{term_count} clusters", intercepts="clusters")
    _validate_sketches(checker, model._sketches, model._schema)
    if terms := model._terms:
        checker.check_array("TermIndex.occurs", terms.occurs, f"rows {len(terms.vocabulary)}", "b")
    _check_length(checker, "keywords", model._keywords, model.n_clusters_)
    if model._references is not None:  # which format 1 lacks
        _validate_row_scores(checker, model)
        _validate_hierarchies(checker, model)


def validate_recipe(checker: ShapeChecker, recipe: Any) -> None:
    width = math.prod(recipe.row_shape)
    _check_length(checker, "Recipe.columns", recipe.columns, width)
    _check_length(checker, "Recipe.types", recipe.types, width)
    if recipe.fill is not None:
        checker.check_array("Recipe.fill", recipe.fill, str(width), finite=False)


def validate_scaling(checker: ShapeChecker, scaling: Any, schema: Any) -> None:
    """Require a ``scaling`` of the rows that ``schema`` prepares."""
    axes = " ".join(map(str, _get_prepared_shape(checker, schema)))
    for name, array in scaling._asdict().items():
        checker.check_array(f"Scaling.{name}", array, axes, "fiu")
    checker.require(scaling.scale.all(), "Scaling.scale holds 0")


def validate_index(checker: ShapeChecker, index: Any, rows: str) -> None:
    """Require an ``InvertedFile`` over the axis named ``rows``, or None."""
    if index is None:
        return
    checker.check_fields(index, centres="cells latent")
    checker.check_indices("InvertedFile.lists", index.lists, "cells listed", rows, start=-1)
    if index.cell_assignments is not None:
        checker.check_indices("cell_assignments", index.cell_assignments, rows, "cells")


def _validate_row_scores(checker: ShapeChecker, model: Any) -> None:
    checker.check_fields(model._outlier_baseline, levels="clusters 2", spreads="2")
    checker.check_fields(model, outlier_scores_="rows", _log_distances="rows 2")
    checker.check_array("stability_", model.stability_, "clusters", finite=model.n_clusters_ > 1)
    checker.check_indices("duplicate_of_", model.duplicate_of_, "rows", "rows", start=-1)
    checker.check_indices("anchors", model._get_anchors(), "rows", "rows", start=-1)
    checker.check_array("duplicate_similarity_", model.duplicate_similarity_, "rows", finite=False)


def _validate_hierarchies(checker: ShapeChecker, model: Any) -> None:
    sample_indices, hierarchies, ranked = model._references
    checker.check_indices("sample_indices", sample_indices, "sampled", "rows")
    for leaves, merges, strengths in (*hierarchies, *filter(None, [ranked])):
        checker.check_indices("Hierarchy.leaves", leaves, "sampled", len(merges) + 1, start=-1)
        checker.check_indices("Hierarchy.merges", merges, f"{len(merges)} 2", len(merges) + 1)
        checker.check_array("Hierarchy.strengths", strengths, str(len(merges)))
    checker.check_fields(model, linkage_=f"{checker['rows'] - 1} 4")
    merged = np.sort(model.linkage_[:, :2], axis=None)
    checker.require(np.array_equal(merged, range(len(merged))), "linkage_ is not a tree")


def _validate_sketches(checker: ShapeChecker, sketches: Any, schema: Any) -> None:
    is_projected = (
        schema.preparation and get_record_name(schema.preparation.mapping) == "components"
    )
    for index, sketch in enumerate(sketches):
        width = sketch.points.shape[-1]
        size = width if index or is_projected else math.prod(_get_prepared_shape(checker, schema))
        checker.check_indices("FittedSketch.rows", sketch.rows, "sketched", "rows")
        checker.check_fields(sketch, points=f"sketched {width}", mean=str(size))


def _validate_schema(checker: ShapeChecker, schema: Any) -> None:
    _check_length(checker, "column_names", schema.column_names, schema.row_shape[0])
    checker["ranged"] = schema.row_shape[0] if len(schema.row_shape) == 1 else 1
    if schema.preparation is not None:
        _validate_preparation(checker, schema.preparation, schema.row_shape[0])
    if schema.ranges is not None:
        checker.check_fields(schema.ranges, low="ranged", high="ranged")
    if correction := schema.correction:
        checker["batches"] = len(correction.names)
        checker["flat"] = math.prod(_get_prepared_shape(checker, schema))
        checker.check_fields(
            correction,
            axes="flat batch_axes",
            centres="batch_clusters flat",
            offsets="batches batch_clusters flat",
            log_priors="batches batch_clusters",
        )


def _validate_preparation(checker: ShapeChecker, preparation: Any, width: int) -> None:
    if layout := preparation.layout:
        checker.check_indices("Layout.positions", np.array(layout.positions), "used", width)
        width = len(layout.positions)
        checker.require(len(layout.names) == width, f"Layout.names does not have {width} entries")
    checker["ranged"] = width
    if (expansion := preparation.expansion) is not None:
        if get_record_name(expansion) == "packed bits":
            checker.require(expansion.offset in (0, -128), "PackedBits.offset is not 0 or -128")
        else:
            checker.check_indices("coordinate pairs", np.array(expansion.pairs), "pairs 2", width)
        width = len(expansion.get_source_columns(width))
    checker["columns"], mapping = width, preparation.mapping
    checker["prepared"] = width if mapping is None else mapping.width
    if mapping is None:
        checker.check_array("Preparation.donors", preparation.donors, "donors prepared")
    elif get_record_name(mapping) == "components":
        checker["kept"] = int(np.count_nonzero(mapping.weights))
        checker.check_fields(mapping, weights="columns", centre="kept", axes="kept prepared")
    else:
        checker.require(len(mapping.n_levels) == width, f"n_levels does not have {width} entries")
        checker.check_fields(mapping.transform, ends="2 columns", asinh_scale="columns")
        donors = f"{mapping.n_donors} prepared"
        checker.check_fields(mapping, weights="columns", moments="2 columns", donors=donors)


def _get_prepared_shape(checker: ShapeChecker, schema: Any) -> tuple[int, ...]:
    return schema.row_shape if schema.preparation is None else (checker["prepared"],)


def _check_length(checker: ShapeChecker, name: str, values: Any, length: int) -> None:
    problem = f"{name} has {len(values)} entries; expected {length} or none"
    checker.require(len(values) in (0, length), problem)
