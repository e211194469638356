"""Compiling with JAX in a process that belongs to someone else: bounded, and unaffected by it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import jax

MAX_TRACES = 150  # about ten fits of different shapes, or 400 MB

_compiled: list[Any] = []
_traces: list[str] = []


def jit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Like ``jax.jit``, but :func:`use_default_jax_config` may drop the executables."""

    def decorate(function: Callable[..., Any]) -> Any:
        @wraps(function)
        def counted(*arguments: Any, **keywords: Any) -> Any:
            _traces.append(function.__name__)
            return function(*arguments, **keywords)

        _compiled.append(jax.jit(counted, **options))
        return _compiled[-1]

    return decorate


@contextmanager
def use_default_jax_config() -> Iterator[None]:
    """Run in float32 and on no mesh, whatever the caller has set for their own work.

    JAX keeps an executable for every shape that it has seen, so ours are dropped when many.
    """
    if len(_traces) > MAX_TRACES:
        _traces.clear()
        for function in _compiled:
            function.clear_cache()
    with (
        jax.enable_x64(False),
        jax.set_mesh(None),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
    ):
        yield
