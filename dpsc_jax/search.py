"""Choosing where the largest products are searched for: on the host, a device or a mesh."""

from functools import partial
from typing import override

import jax
import numpy as np

from dpsc_core.graph.edges import Edges
from dpsc_core.graph.search import BLOCK_ROWS, HOST_SEARCHER, Searcher
from dpsc_jax import devices
from dpsc_jax.compilation import jit
from dpsc_jax.graph import find_largest_products
from dpsc_jax.numerics import Array, matmul


class DeviceSearcher(Searcher):
    """Searches exactly, in JAX. Results for JAX arrays stay on the device."""

    @override
    def find_largest(
        self, queries: Array, targets: Array, m: int, form: Array | None = None
    ) -> Edges:
        count = min(m, len(targets))
        if isinstance(queries, jax.Array):
            return _search(targets, form, queries, count)
        search = partial(_search, *devices.replicate((targets, form)), count=count)
        return devices.fetch(devices.map_blocks(search, queries, BLOCK_ROWS))


def select_searcher(queries: Array) -> Searcher:
    """Return the quicker one: on a CPU, NumPy selects three times as fast as XLA's ``top_k``."""
    is_on_host = isinstance(queries, np.ndarray) and not devices.is_sharded()
    return HOST_SEARCHER if is_on_host else DeviceSearcher()


@jit(static_argnames="count")
def _search(targets: jax.Array, form: jax.Array | None, queries: jax.Array, count: int) -> Edges:
    return find_largest_products(queries if form is None else matmul(queries, form), targets, count)
