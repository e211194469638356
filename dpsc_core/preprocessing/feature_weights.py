"""The weights that a user gives some columns, on top of those that the data give."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from dpsc_core.preprocessing.column_weights import CATEGORY_DISTANCE
from dpsc_core.runtime.formatting import format_list
from dpsc_core.validation import check_number

EMBEDDING_VARIANCE = 1 / 12  # that of one uniform column


def resolve_feature_weights(feature_weights: Any, names: Sequence[Any]) -> dict[str, float]:
    """Return the weight of each named column. A key is a name, a vector's name or an index."""
    if feature_weights is None:
        return {}
    if not isinstance(feature_weights, Mapping):
        raise ValueError(
            f"feature_weights must be a dict such as {{'age': 2}}; got {feature_weights!r}."
        )
    resolved, texts = dict[str, float](), list(map(str, names))
    for key, weight in feature_weights.items():
        check_number(f"feature_weights[{key!r}]", weight, 0)
        matches = [name for name in texts if str(key) in (name, name.rpartition("[")[0])]
        if not matches and isinstance(key, Integral) and 0 <= int(key) < len(texts):
            matches = [texts[int(key)]]
        if not matches:
            raise ValueError(
                f"feature_weights names {key!r}, which is not in {format_list(texts)}."
            )
        resolved |= dict.fromkeys(matches, float(weight))
    return resolved


def apply_feature_weights(
    weights: np.ndarray,
    factors: np.ndarray,
    unit: np.ndarray,
    n_levels: np.ndarray,
    embeddings: Sequence[list[int]],
) -> np.ndarray:
    """Return the learned ``weights`` of the columns ``unit`` times ``factors``, NaN where unnamed.

    A named column starts from at least the median weight, even if it was taken for noise. The
    entries of each of ``embeddings`` together start as one column.
    """
    steps = np.where(n_levels > 0, CATEGORY_DISTANCE, 1)
    typical = np.median((weights / steps)[weights > 0]) * steps
    weights = np.where(np.isnan(factors), weights, np.maximum(weights, typical))
    for entries in embeddings:
        variance = np.nanvar(unit[:, entries], axis=0).sum() or 1
        weights[entries] = typical[entries] * np.sqrt(EMBEDDING_VARIANCE / variance)
    return scale_weights(weights, factors)


def scale_weights(weights: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Multiply ``weights`` by the ``factors`` that are not NaN."""
    scaled = (weights * np.nan_to_num(factors, nan=1)).astype(weights.dtype)
    if not scaled.any():
        raise ValueError("feature_weights leaves no column with a positive weight.")
    return scaled
