"""What the attributes of a loaded forest estimator must satisfy."""

from typing import Any

import numpy as np

from dpsc_core.modelfile import ShapeChecker
from dpsc_core.modelfile.validation import validate_index, validate_scaling
from forest_np.mixture import Mixture
from forest_np.trees import MAX_DEPTH, Forest


def validate_forest_clustering(checker: ShapeChecker, model: Any) -> None:
    """Check the attributes that both forest estimators have."""
    reduction = model.reduction_
    validate_scaling(checker, reduction.scaling, model._schema)
    checker.check_fields(
        reduction, axes=f"{reduction.scaling.offset.size} latent", divisors="latent"
    )
    is_table = len(model.row_shape_) == 1
    checker.require(not (is_table and reduction.straightens), "a table cannot be straightened")
    checker.check_indices("distinct_", model.distinct_, "distinct", "rows")
    checker.check_indices("groups", model._groups, "distinct", "clusters", full=True)
    validate_index(checker, model._index, "distinct")
    if model.landmarks_ is None:
        checker["grown"] = checker["distinct"]
    else:
        checker.require(model._index is not None, "landmarks_ come without an index")
        checker.check_indices("landmarks_", model.landmarks_, "grown", "rows")
    _validate_trees(checker, model.forest_)
    checker.require(model.settings_.n_links, "settings_.n_links is not set")
    checker.check_fields(model, _multiplicities="distinct", _lengths="distinct")
    if model._leaf_mixture is not None:
        _validate_mixture(checker, model._leaf_mixture, "components")


def validate_drfgmm(checker: ShapeChecker, model: Any) -> None:
    """Check the attributes that only DRFGMM has."""
    _validate_mixture(checker, model.mixture_, "clusters")
    checker.check_array("clamped_", model.clamped_, "rows", "b")
    if model._is_gaussian is not None:
        checker.check_array("is_gaussian", model._is_gaussian, "clusters", "b")


def _validate_mixture(checker: ShapeChecker, mixture: Mixture, axis: str) -> None:
    checker.check_fields(
        mixture, weights=axis, means=f"{axis} latent", whiteners=f"{axis} latent latent"
    )


def _validate_trees(checker: ShapeChecker, forest: Forest) -> None:
    roots, levels, leaf_sizes, members = forest
    checker.check_indices("Forest.members", members, "trees grown", "grown")
    checker.check_indices("Forest.leaf_sizes", leaf_sizes, "leaves", checker["grown"] + 1)
    is_complete = (np.sort(members) == np.arange(checker["grown"])).all()
    checker.require(is_complete, "a tree does not hold every row once")
    checker.require(leaf_sizes.sum() == members.size, "Forest.leaf_sizes has the wrong sum")
    checker.require(len(levels) <= MAX_DEPTH, f"a tree is deeper than {MAX_DEPTH}")
    pointers = [roots, *(level.children for level in levels)]
    counts = [*(len(level.children) for level in levels), 0]
    shapes = ["trees", *(f"{count} 2" for count in counts)]
    for nodes, shape, count in zip(pointers, shapes, counts, strict=False):
        checker.check_indices("Level.children", nodes, shape, count, start=-checker["leaves"])
        is_tree = np.array_equal(np.sort(nodes[nodes >= 0]), range(count))
        checker.require(is_tree, "a node does not have exactly one parent")
    for (kind, columns, weights, bounds), children in levels:
        read, features = {"axis": (1, 1), "quadratic": (2, 5)}.get(kind, (0, "latent"))
        checker.check_indices("Splits.columns", columns, f"{len(children)} {read}", "latent")
        checker.check_array("Splits.weights", weights, f"{len(children)} {features}", "fi")
        checker.check_array("Splits.bounds", bounds, f"{len(children)} 2", finite=False)
