"""Training only an encoder's last layer, on features that are computed once.

A step then costs a few matrix products. The images are reconstructed, and their density measured,
in their leading principal components.
"""

from typing import Any

import flax.linen as nn
import jax
import numpy as np

from dpsc_core.graph.vectors import normalise_rows
from dpsc_core.preprocessing.pca import fit_principal_axes
from dpsc_jax.initializers import Features, fit_decoder
from dpsc_jax.numerics import Array, Params, flatten, matmul, use_full_precision
from dpsc_jax.sampling import Generator
from dpsc_jax.settings import Objective
from dpsc_jax.training.data import Dataset, compute_variance
from dpsc_jax.training.pairs import build_pair_graph, keep_triangles, restrict_to_groups

BATCH_SIZE = 256
TARGET_COMPONENTS = 50
# The kernel's scale is free, so dividing it by this multiplies its learning rate.
KERNEL_SCALE = 50
# Times the weights of reconstruction and self-expression, which at full weight cost accuracy.
REGULARISER_FACTOR = 0.1


class ProjectionHead(nn.Module):
    """A linear encoder of features, and a linear decoder of principal components."""

    def encode(self, features: jax.Array) -> jax.Array:
        return matmul(features, self.variables["params"]["kernel"])

    def decode(self, latents: jax.Array) -> jax.Array:
        expansion = self.variables["params"]["expansion"]
        return latents @ expansion["kernel"] + expansion["bias"]


@use_full_precision()
def prepare_projection(
    kernel: Array, features: Features, images: Array, max_degree: int, rng: Generator
) -> tuple[Params, Dataset]:
    """Return a :class:`ProjectionHead`'s parameters for the encoder's ``kernel``, and its data."""
    xp, latents = images.__array_namespace__(), normalise_rows(features.plain @ kernel)
    pixels = flatten(images - images.mean(axis=0))
    targets = pixels @ fit_principal_axes(pixels, TARGET_COMPONENTS, rng, passes=0, spare=10)[0]
    targets = targets / compute_variance(targets) ** 0.5
    data = Dataset(
        xp.concat(features), np.float32(1), targets, build_pair_graph(latents, max_degree)
    )
    return fit_decoder({"kernel": kernel / KERNEL_SCALE}, targets, latents), data


def select_pairs(data: Dataset, groups: Any = None) -> Dataset:
    """Keep the positive pairs within ``groups`` or, without those, the pairs in triangles."""
    assert data.graph is not None
    if groups is None:
        unknown = np.full(data.row_count, -1, np.int32)
        return data._replace(graph=keep_triangles(data.graph), groups=unknown)
    return data._replace(graph=restrict_to_groups(data.graph, groups), groups=groups)


def adapt_objective(objective: Objective) -> Objective:
    """Return a head's objective, without what the user wrote for the whole network."""
    return objective.with_changes(
        reconstruction_weight=REGULARISER_FACTOR * objective.reconstruction_weight,
        self_expression_weight=REGULARISER_FACTOR * objective.self_expression_weight,
        normalised=True,
        optimiser=None,
        extra_terms=(),
    )


def adopt_kernel(params: Params, head: Params) -> Params:
    """Return the encoder's ``params`` with the kernel of a trained ``head``."""
    return params | {"views_0": params["views_0"] | {"kernel": head["kernel"] * KERNEL_SCALE}}
