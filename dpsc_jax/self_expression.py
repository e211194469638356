"""The self-expressive layer: each latent as a combination of the others.

Its closed form is least-squares regression, LSR (Lu and others, 2012).
"""

from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np

from dpsc_core.graph.edges import Edges
from dpsc_core.graph.search import select_top_k
from dpsc_jax.compilation import jit
from dpsc_jax.numerics import TINY, Array, matmul, use_full_precision
from dpsc_jax.search import select_searcher
from dpsc_jax.settings import Objective

MIN_RIDGE = 0.5  # with hardly more images than dimensions, a smaller one fits noise


def ridge_inverse(latents: Any, ridge: jax.Array | float) -> Any:
    """Return (ZᵀZ + λI)⁻¹, from which all coefficients follow.

    NumPy's arrays stay in NumPy, which is done before JAX would have compiled.
    """
    chex.assert_rank(latents, 2)
    xp = latents.__array_namespace__()
    with use_full_precision():
        gram = latents.T @ latents
        return xp.linalg.inv(gram + ridge * xp.eye(len(gram), dtype=gram.dtype))


@jit(static_argnames="zero_diagonal")
def closed_form(latents: jax.Array, ridge: Any, zero_diagonal: bool = True) -> jax.Array:
    """Return the dense C that minimises ‖Z − CZ‖² + λ‖C‖², by default with a zero diagonal."""
    if len(latents) < latents.shape[1]:  # which inverts the smaller Gram matrix
        hat = jnp.eye(len(latents), dtype=latents.dtype) - ridge * ridge_inverse(latents.T, ridge)
    else:
        hat = matmul(matmul(latents, ridge_inverse(latents, ridge)), latents.T)
    if not zero_diagonal:
        return hat
    return without_diagonal(hat / (1 - hat.diagonal()[:, None]), jnp.arange(len(hat)))


def closed_form_within(latents: jax.Array, groups: jax.Array, ridge: float) -> jax.Array:
    """Return :func:`closed_form` for a few rows, each expressed only by those of its group."""
    identity = jnp.eye(len(latents), dtype=latents.dtype)
    gram = (groups[:, None] == groups) * matmul(latents, latents.T) + ridge * identity
    inverse = jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(gram), True), identity)
    return identity - inverse / inverse.diagonal()[:, None]


def without_diagonal(coef: Array, rows: Array) -> jax.Array:
    """Zero each row's weight on itself; ``coef`` holds the rows ``rows`` of C."""
    return jnp.where(rows[:, None] == jnp.arange(coef.shape[1]), 0, coef)


def relative_ridge(latents: jax.Array | np.ndarray, share: float) -> float:
    """Return the λ that is ``share`` of the mean eigenvalue of ZᵀZ, for unit-length latents."""
    return share * latents.shape[0] / latents.shape[1]


def compute_ridge(latents: Array, objective: Objective) -> Any:
    """Return the λ of a dense C over these ``latents``."""
    if objective.normalised:
        return relative_ridge(latents, objective.ridge)
    scale = jnp.vecdot(latents, latents).mean() + TINY if objective.relative_ridge else 1
    return objective.ridge * scale


def trained_links(coef: Array, m: int) -> Edges:
    """Return the ``m`` largest coefficients in each row of a dense C."""
    return select_top_k(np.asarray(coef), m)


def closed_form_links(latents: Array, inverse: Array, m: int) -> Edges:
    """Return the ``m`` largest coefficients in each row of :func:`closed_form`.

    Works in blocks, with nothing N×N in memory. ``inverse`` is from :func:`ridge_inverse`.
    """
    with use_full_precision():
        projected = latents @ inverse
    neighbours, weights = (
        select_searcher(projected).find_largest(projected, latents, m + 1).drop_loops(m)
    )
    return Edges(neighbours, weights / (1 - (projected * latents).sum(axis=1, keepdims=True)))


def build_neighbour_graph(
    latents: Array, degree: int = 10, ridge: float = 1.0, min_ridge: float = MIN_RIDGE
) -> Edges:
    """Return each unit latent's ``degree`` largest coefficients, as two arrays ``(n, degree)``.

    ``ridge`` is relative, as in :func:`relative_ridge`. A large one gives the nearest neighbours.
    """
    inverse = ridge_inverse(latents, max(relative_ridge(latents, ridge), min_ridge))
    return closed_form_links(latents, inverse, degree)
