"""Small numerical pieces that stay finite, and keep their precision on accelerators."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

type Array = Any
"""Of NumPy or of JAX."""
type Params = dict[str, Any]
TINY = 1e-12
PRECISION = jax.lax.Precision.HIGHEST  # the default of accelerators changes nearest neighbours


@contextmanager
def use_full_precision() -> Iterator[None]:
    """Give all matrix products full precision."""
    with jax.default_matmul_precision("highest"):
        yield


def matmul(a: jax.Array | np.ndarray, b: jax.Array) -> jax.Array:
    """``a @ b`` in full precision."""
    return jnp.matmul(a, b, precision=PRECISION)


def multiply_stack(matrix: jax.Array | np.ndarray, stack: jax.Array) -> jax.Array:
    """Return ``matrix @ stack``; broadcast by hand, it needs no transposing."""
    return matmul(jnp.broadcast_to(matrix, (len(stack), *matrix.shape)), stack)


def normalise_smoothly(rows: jax.Array) -> jax.Array:
    """Scale rows to length 1. A zero row stays zero, with a finite gradient."""
    return rows * jax.lax.rsqrt(jnp.square(rows).sum(axis=-1, keepdims=True) + TINY)


def flatten(rows: jax.Array) -> jax.Array:
    """Return one vector a row."""
    return rows.reshape(len(rows), -1)


def compute_squared_distances(queries: jax.Array, points: jax.Array) -> jax.Array:
    """Return all squared Euclidean distances, ``(len(queries), len(points))``."""
    centre = jax.lax.stop_gradient(points.mean(axis=0))
    queries, points = queries - centre, points - centre
    # The idle clamp keeps XLA from summing again for each tile of the product: on wide rows,
    # that took six times as long. An optimisation barrier does not stop it.
    down, across = (jnp.maximum(jnp.square(rows).sum(axis=1), 0) for rows in (queries, points))
    return jnp.maximum(down[:, None] + across - 2 * matmul(queries, points.T), 0)


def require_finite(values: Any, stage: str) -> Any:
    """Return ``values``, or raise: a loss that is not finite must never become labels."""
    if not np.isfinite(values).all():
        raise FloatingPointError(
            f"The loss stopped being finite during {stage}. "
            "Lower the loss weights, or check the autoencoder."
        )
    return values
