"""What training reads, and drawing a batch from it on the device."""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri

from dpsc_core.graph.edges import Edges
from dpsc_jax import kde
from dpsc_jax.compilation import jit
from dpsc_jax.numerics import TINY, Array, flatten
from dpsc_jax.settings import Objective
from dpsc_jax.training.pairs import build_pair_graph


class Reference(NamedTuple):
    """For a dense C over N rows: what a batch is expressed by, and its density measured among."""

    latents: Array
    """As they were when this record was made."""
    input_log_density: Array
    bandwidth: Array


class Dataset(NamedTuple):
    """N rows, and what the terms compare them with.

    Attributes
    ----------
    inputs : array of shape (at least N, ...)
        What the encoder takes. Any beyond N are augmented copies: input i is of row i mod N.
    variance : scalar
        The total variance of what is reconstructed.
    targets : array of shape (N, ...), optional
        What is reconstructed, and whose density is preserved. By default the inputs.
    graph : Edges, optional
        For the neighbour term: the rows that each may be paired with, and their probabilities.
    groups : array of shape (N,), optional
        Each row's provisional cluster, or -1 for all.
    pool : array of shape (any,), optional
        The indices of the inputs that batches are drawn from. By default all.
    reference : Reference, optional
        Without it C is no parameter, and each batch takes the closed form among its own rows.
    """

    inputs: Array
    variance: Array
    targets: Array | None = None
    graph: Edges | None = None
    groups: Array | None = None
    pool: Array | None = None
    reference: Reference | None = None

    @property
    def row_count(self) -> int:
        return len(self.inputs if self.targets is None else self.targets)


class Batch(NamedTuple):
    """Indices of inputs, a neighbour of each, the jitter of both, and a key for dropout."""

    indices: jax.Array
    neighbours: jax.Array
    noise: jax.Array
    key: jax.Array


def compute_variance(rows: Array) -> Array:
    """Return the sum of the variances of all columns or pixels."""
    return flatten(rows).var(axis=0).sum() + TINY


@jit(static_argnames="objective")
def describe(
    rows: jax.Array, latents: jax.Array, objective: Objective, bandwidth: Any = None
) -> Dataset:
    """Return the dataset in which ``rows``, with these initial ``latents``, share a dense C.

    A ``bandwidth`` replaces the objective's, and needs no new compilation here or in training.
    """
    chex.assert_shape(latents, (len(rows), None))
    inputs, own = flatten(rows), None
    bandwidth = objective.bandwidth if bandwidth is None else bandwidth
    input_bandwidth = latent_bandwidth = jnp.asarray(bandwidth, rows.dtype)
    if objective.has_normalised_density:
        input_bandwidth *= kde.density_bandwidth(kde.neighbour_distances(inputs))
        latent_bandwidth *= kde.density_bandwidth(kde.neighbour_distances(latents))
        own = jnp.arange(len(rows))
    weights = kde.log_weights(inputs, inputs, input_bandwidth, objective.kernel, own)
    return Dataset(
        rows,
        compute_variance(rows),
        graph=build_pair_graph(latents, len(rows) - 1) if objective.neighbour_term else None,
        reference=Reference(latents, kde.log_density(weights, input_bandwidth), latent_bandwidth),
    )


def draw_batch(key: jax.Array, data: Dataset, size: int) -> Batch:
    """Draw one input from each of at most ``size`` equal strata, so that none is drawn twice."""
    count = len(data.inputs if data.pool is None else data.pool)
    size = min(size, count)
    # A single draw, as each one takes long to compile.
    uniform = jax.random.uniform(key, (size, 14), minval=1e-6, maxval=1 - 1e-6)
    bounds = jnp.array([count * stratum // size for stratum in range(size + 1)])
    indices = bounds[:-1] + (uniform[:, 0] * jnp.diff(bounds)).astype(bounds.dtype)
    indices = indices if data.pool is None else data.pool[indices]
    neighbours = rows = indices % data.row_count
    if data.graph is not None:
        totals = data.graph.weights[rows].cumsum(axis=1)
        ranks = (totals < uniform[:, 1:2] * totals[:, -1:]).sum(axis=1)
        neighbours = jnp.asarray(data.graph.neighbours)[rows, ranks]
    noise = ndtri(uniform[:, 2:]).reshape(2 * size, 2, 3)
    return Batch(indices, neighbours, noise, jax.random.fold_in(key, 1))
