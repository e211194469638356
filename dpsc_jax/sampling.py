"""One interface to random numbers, for functions that run in NumPy or under ``jax.jit``."""

from typing import Any

import jax

type Generator = Any
"""A NumPy ``Generator`` or a :class:`KeyGenerator`."""


class KeyGenerator:
    """The part of NumPy's ``Generator`` that the initialisers use, drawn from a JAX ``key``."""

    def __init__(self, key: jax.Array) -> None:
        self._key = key

    def standard_normal(self, size: tuple[int, ...], dtype: Any) -> jax.Array:
        return jax.random.normal(self._split_key(), size, dtype)

    def integers(self, high: int, size: int) -> jax.Array:
        return jax.random.randint(self._split_key(), (size,), 0, high)

    def permutation(self, count: int) -> jax.Array:
        return jax.random.permutation(self._split_key(), count)

    def _split_key(self) -> jax.Array:
        self._key, key = jax.random.split(self._key)
        return key
