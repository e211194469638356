"""Exact neighbour search and spectral embedding, as pure functions of fixed-degree graphs."""

import jax
import jax.numpy as jnp

from dpsc_core.graph.edges import Edges
from dpsc_jax.compilation import jit
from dpsc_jax.numerics import TINY, normalise_smoothly, use_full_precision

TILE_COLUMNS = 128
BLOCK_VALUES = 2**26
SPARE_CANDIDATES = 8
SPARE_VECTORS = 10
FILTER_ROUNDS, FILTER_DEGREE = 12, 16
MAX_CUTOFF = 0.1  # with more, a round would stretch the block beyond what float32 can resolve


@jit(static_argnames="count")
def find_largest_products(queries: jax.Array, targets: jax.Array, count: int) -> Edges:
    """Return the ``count`` largest values in each row of ``queries @ targets.T``, in blocks.

    They lie in the ``count`` tiles with the largest maxima, so only those are ranked. That uses
    the device's default precision, and the best candidates are then ranked again in float32.
    """
    target_count = len(targets)
    tiles = jnp.pad(targets, [(0, -target_count % TILE_COLUMNS), (0, 0)])
    is_padding = jnp.arange(len(tiles)) >= target_count
    candidate_count = min(count + SPARE_CANDIDATES, target_count)

    def search(query: jax.Array) -> Edges:
        values = jnp.matmul(tiles, query, precision=jax.lax.Precision.DEFAULT)
        values = jnp.where(is_padding, -jnp.inf, values).reshape(-1, TILE_COLUMNS)
        best_tiles = jax.lax.top_k(values.max(axis=1), min(candidate_count, len(values)))[1]
        best = jax.lax.top_k(values[best_tiles].ravel(), candidate_count)[1]
        candidates = best_tiles[best // TILE_COLUMNS] * TILE_COLUMNS + best % TILE_COLUMNS
        weights, order = jax.lax.top_k((targets[candidates] * query).sum(axis=1), count)
        return Edges(candidates[order], weights)

    row_values = max(len(tiles), candidate_count * targets.shape[1])
    return jax.lax.map(search, queries, batch_size=max(1, BLOCK_VALUES // row_values))


@jit(static_argnames="dimensions")
@use_full_precision()
def embed_graph(key: jax.Array, graph: Edges, dimensions: int) -> jax.Array:
    """Return the first eigenvectors of the symmetrised ``graph``'s Laplacian, with unit rows.

    This is Chebyshev-filtered subspace iteration, for a fixed number of rounds.
    """
    neighbours, weights = graph.neighbours, graph.weights.clip(0)
    weights = weights / (weights.sum(axis=1, keepdims=True) + TINY)
    scale = (weights.sum(axis=1).at[neighbours].add(weights) + TINY)[:, None] ** -0.5

    def apply_adjacency(block: jax.Array) -> jax.Array:
        block = scale * block
        gathered = jnp.einsum("nm,nmd->nd", weights, block[neighbours])
        return scale * gathered.at[neighbours].add(weights[..., None] * block[:, None])

    def filter_block(_: int, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        block, cutoff = carry

        def shift(block: jax.Array) -> jax.Array:
            """Map the Laplacian's eigenvalues from ``cutoff`` to 2 onto [-1, 1]."""
            return (apply_adjacency(block) + cutoff / 2 * block) / (1 - cutoff / 2)

        def recur(_: int, pair: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            return pair[1], 2 * shift(pair[1]) - pair[0]

        block = jnp.linalg.qr(
            jax.lax.fori_loop(1, FILTER_DEGREE, recur, (block, shift(block)))[1]
        ).Q
        values, rotation = jnp.linalg.eigh(block.T @ (block - apply_adjacency(block)))
        return block @ rotation, values[-1].clip(1e-4, MAX_CUTOFF)

    shape = len(neighbours), min(dimensions + SPARE_VECTORS, len(neighbours))
    start = jax.random.normal(key, shape, weights.dtype), jnp.asarray(MAX_CUTOFF, weights.dtype)
    return normalise_smoothly(
        jax.lax.fori_loop(0, FILTER_ROUNDS, filter_block, start)[0][:, :dimensions]
    )
