"""The loss terms. Each is a sum over the rows of a batch."""

from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp

type Divergence = str | Callable[[jax.Array, jax.Array], jax.Array]

# Each maps log p and log q to the terms of a sum.
DIVERGENCES: dict[str, Callable[[jax.Array, jax.Array], jax.Array]] = {
    "kl": lambda p, q: jnp.exp(p) * (p - q),
    "squared": lambda p, q: jnp.square(jnp.exp(p) - jnp.exp(q)),
}


def reconstruction_loss(rows: jax.Array, reconstructed: jax.Array) -> jax.Array:
    """‖X − X̂‖²."""
    chex.assert_equal_shape([rows, reconstructed])
    return jnp.square(rows - reconstructed).sum()


def self_expression_loss(
    latents: jax.Array, expressed: jax.Array, coef: jax.Array, ridge: jax.Array | float
) -> jax.Array:
    """‖Z − CZ‖² + λ‖C‖², from the same rows of Z, CZ and C."""
    chex.assert_equal_shape([latents, expressed])
    chex.assert_shape(coef, (len(latents), None))
    return jnp.square(latents - expressed).sum() + ridge * jnp.square(coef).sum()


def divergence(log_target: jax.Array, log_actual: jax.Array, kind: Divergence = "kl") -> jax.Array:
    """Σ p log(p / q), or with ``kind="squared"`` Σ (p − q)², from log p and log q."""
    chex.assert_equal_shape([log_target, log_actual])
    return (kind if callable(kind) else DIVERGENCES[kind])(log_target, log_actual).sum()


def density_loss(
    log_target: jax.Array, log_actual: jax.Array, kind: Divergence = "kl", normalise: bool = True
) -> jax.Array:
    """How far the rows' densities in the latent space are from those in the input.

    The paper's term is the one without ``normalise``. It is no divergence: it turns negative as
    the latents collapse. Normalised over the rows it is one, and counts once for each row.
    """
    chex.assert_rank(log_target, 1)
    if not normalise:
        return divergence(log_target, log_actual, kind)
    shares = jax.nn.log_softmax(log_target), jax.nn.log_softmax(log_actual)
    return len(log_target) * divergence(*shares, kind)


def neighbour_loss(
    log_target: jax.Array, log_actual: jax.Array, kind: Divergence = "kl"
) -> jax.Array:
    """How far each row's kernel weights, scaled to sum 1, are from its target's."""
    return divergence(jax.nn.log_softmax(log_target), jax.nn.log_softmax(log_actual), kind)
