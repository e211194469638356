"""Pairwise kernel density estimation, in the log domain so that nothing underflows."""

from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp

from dpsc_jax.numerics import TINY, compute_squared_distances

type Kernel = str | Callable[[jax.Array], jax.Array]

# Each maps (distance / bandwidth)² to the log of a kernel that is 1 at distance 0.
LOG_KERNELS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "gaussian": lambda u: -u / 2,
    "cauchy": lambda u: -jnp.log1p(u),
    "exponential": lambda u: -jnp.sqrt(u + 1e-8),  # the slope of a root is infinite at copies
}
LEFT_OUT = -1e30  # finite, so that 0 × it is 0
BANDWIDTH_NEIGHBOURS = 10


def log_weights(
    queries: jax.Array,
    points: jax.Array,
    bandwidth: jax.Array | float,
    kernel: Kernel = "gaussian",
    leave_out: jax.Array | None = None,
) -> jax.Array:
    """Return log κ(‖query − point‖ / bandwidth) for all pairs, ``(n_queries, n_points)``.

    ``bandwidth`` is one number or a column of one a query. ``leave_out[i]`` is the point that
    query ``i`` does not count: itself.
    """
    chex.assert_rank([queries, points], 2)
    chex.assert_equal_shape_suffix([queries, points], 1)
    log_kernel = kernel if callable(kernel) else LOG_KERNELS[kernel]
    logs = log_kernel(compute_squared_distances(queries, points) / jnp.square(bandwidth))
    if leave_out is None:
        return logs
    return jnp.where(leave_out[:, None] == jnp.arange(len(points)), LEFT_OUT, logs)


def log_density(weights: jax.Array, bandwidth: jax.Array | float) -> jax.Array:
    """Return log f = log(Σ κ / (N h)) at each query, from its :func:`log_weights`."""
    chex.assert_rank(weights, 2)
    return jax.nn.logsumexp(weights, axis=1) - jnp.log(weights.shape[1] * bandwidth)


def neighbour_distances(points: jax.Array) -> jax.Array:
    """Return each point's squared distances to its ten nearest others, ascending."""
    distances = compute_squared_distances(points, points)
    others = jnp.where(jnp.eye(len(points), dtype=bool) & (len(points) > 1), jnp.inf, distances)
    count = max(1, min(BANDWIDTH_NEIGHBOURS, len(points) - 1))
    # Without the barrier, XLA fuses what follows and falls back to sorting whole rows.
    nearest = jax.lax.optimization_barrier(jax.lax.top_k(-jax.lax.stop_gradient(others), count))[1]
    return jnp.take_along_axis(others, nearest, axis=1)


def density_bandwidth(distances: jax.Array) -> jax.Array:
    """Return the typical distance to a near neighbour, from :func:`neighbour_distances`."""
    return jnp.sqrt(distances.mean() + TINY)


def estimate_log_density(points: jax.Array, bandwidth_factor: float, kernel: Kernel) -> jax.Array:
    """Return each point's leave-one-out log density, at a multiple of their own bandwidth."""
    distances = neighbour_distances(points)
    bandwidth = bandwidth_factor * density_bandwidth(distances)
    weights = log_weights(points, points, bandwidth, kernel, jnp.arange(len(points)))
    return log_density(weights, bandwidth)
