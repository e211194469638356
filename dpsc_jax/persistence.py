"""What the attributes of a loaded DPSC must satisfy."""

import operator
from typing import Any

import jax
import numpy as np

from dpsc_core.modelfile import ShapeChecker
from dpsc_core.modelfile.validation import validate_index, validate_scaling
from dpsc_jax import training
from dpsc_jax.autoencoders import DenseAutoencoder
from dpsc_jax.autoencoders.modules import adapt_module, trace_params
from dpsc_jax.network import Network, scale_rows


def validate_dpsc(checker: ShapeChecker, model: Any) -> None:
    """Check the attributes that only DPSC has."""
    validate_scaling(checker, model.network_.scaling, model._schema)
    _validate_params(checker, model.network_)
    dictionary = model.dictionary_
    checker.check_fields(
        dictionary, latents="distinct latent", inverse="latent latent", points="distinct axes"
    )
    checker.check_indices("Dictionary.labels", dictionary.labels, "distinct", "clusters", full=True)
    validate_index(checker, dictionary.inverted_file, "distinct")
    if model._references is not None:
        checker.check_indices("distinct indices", model._distinct_indices, "distinct", "rows")
    if "coef_" in vars(model):
        checker.check_fields(model, coef_="expressed expressed")
    for name, terms in model.history_.items():
        checker.check_array(f"history_[{name!r}]", terms, "steps")


def _validate_params(checker: ShapeChecker, network: Network) -> None:
    """Require the parameters that the autoencoder would start with, in their shapes."""
    module, params = adapt_module(network.autoencoder), network.params
    example = scale_rows(network.scaling.offset[None], network.scaling)
    expected = trace_params.eval_shape(module, jax.random.key(0), example)
    shapes = (jax.tree.map(np.shape, tree) for tree in (expected, params))
    checker.require(operator.eq(*shapes), "the autoencoder's parameters have other shapes")
    is_finite = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(params))
    checker.require(is_finite, "the autoencoder's parameters hold NaN or infinity")
    size = training.encode.eval_shape(module, params, example, network.normalised).shape[1]
    checker.require(size == checker["latent"], f"embedding_ does not have {size} columns")
    if isinstance(network.autoencoder, DenseAutoencoder):
        checker["axes"] = network.autoencoder.n_axes
