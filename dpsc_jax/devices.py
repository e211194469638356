"""Where work runs: blocks of rows on one device or sharded over a mesh."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from dpsc_core.runtime.blocks import to_host
from dpsc_core.runtime.hosts import HOSTS, Hosts
from dpsc_jax.numerics import Array

ENCODING_ROWS = 64  # small blocks stay in a CPU's cache
TABLE_ROWS, WIDEST_TABLE = 512, 4096
ACCELERATOR_FACTOR = 16
BLOCKS_IN_FLIGHT = 8
_MESH: ContextVar[Mesh | None] = ContextVar("mesh", default=None)


@contextmanager
def sharded(mesh: Mesh) -> Iterator[None]:
    """Inside this context, encoding and neighbour selection shard their rows over ``mesh``.

    If the mesh spans hosts, each must make the same calls, with the same seed. They fit the same
    rows, and each reads only its own part of an input in shards.
    """
    hosts = Hosts()
    if mesh.is_multi_process:
        hosts = Hosts(jax.process_index(), _gather_objects, lambda: _MESH.set(None))
    with _MESH.set(Mesh(mesh.devices.ravel(), "rows")), HOSTS.set(hosts):
        yield


def replicate(values: Any) -> Any:
    """Put what every block needs on the devices, once."""
    return _put_on_mesh(values, PartitionSpec())


def get_block_size(rows: Array) -> int:
    """Return the size of a block. A narrow table's rows are too little work for small ones."""
    return TABLE_ROWS if rows.ndim == 2 and rows.shape[1] <= WIDEST_TABLE else ENCODING_ROWS


def map_blocks(
    function: Callable[[Any], Any],
    rows: Array,
    size: int = ENCODING_ROWS,
    prepare: Callable[[Any], Any] = lambda block: block,
) -> Any:
    """Apply a jitted row-wise ``function`` to blocks of ``rows``, and join its results.

    ``prepare`` runs first, where the rows are. The last block is padded, so the function compiles
    once and a row's result does not depend on the rows around it. The results stay on the device
    if :func:`is_resident`, or if ``rows`` are a JAX array.
    """
    mesh, row_count = _MESH.get(), len(rows)
    stays = is_resident() or isinstance(rows, jax.Array)
    size *= (mesh.size if mesh else 1) * (ACCELERATOR_FACTOR if stays or has_accelerator() else 1)
    joined, pending = None, []
    for start in range(0, row_count, size):
        block = prepare(rows[np.minimum(np.arange(start, start + size), row_count - 1)])
        pending.append((start, function(_put_on_mesh(block, PartitionSpec("rows")))))
        while not stays and len(pending) > (BLOCKS_IN_FLIGHT if start + size < row_count else 0):
            offset, result = pending.pop(0)
            result = fetch(result)
            if joined is None:
                joined = jax.tree.map(
                    lambda a: np.empty((row_count, *a.shape[1:]), a.dtype), result
                )
            for whole, part in zip(jax.tree.leaves(joined), jax.tree.leaves(result), strict=True):
                whole[offset : offset + size] = part[: row_count - offset]
    if stays:
        return jax.tree.map(lambda *parts: jnp.concat(parts)[:row_count], *dict(pending).values())
    return joined


def is_resident() -> bool:
    """Whether arrays stay on the device between stages, as they do on a single accelerator."""
    return has_accelerator() and not is_sharded()


def make_resident(array: Array) -> Array:
    """Return ``array`` on the device if :func:`is_resident`, and otherwise as it is."""
    return jnp.asarray(array) if is_resident() else array


def transfer_input(values: Any) -> Any:
    """Return a user's JAX array as NumPy's, unless a fit can keep it on its device."""
    if not isinstance(values, jax.Array):
        return to_host(values)
    if is_resident() and values.devices() == {jax.local_devices()[0]}:
        if values.dtype in (jnp.bfloat16, jnp.float16):
            return values.astype(jnp.float32)
        if values.dtype in (jnp.uint8, jnp.float32):
            return values
    return fetch(values)


def fetch(values: Any) -> Any:
    """Return a tree of arrays on the host. After preprocessing, results move only by this."""
    if all(getattr(leaf, "is_fully_addressable", True) for leaf in jax.tree.leaves(values)):
        return jax.device_get(values)
    return multihost_utils.process_allgather(values, tiled=True)


def is_sharded() -> bool:
    """Whether this runs inside :func:`sharded`."""
    return _MESH.get() is not None


def reduce_any_over_hosts(flags: np.ndarray) -> np.ndarray:
    """Return where ``flags`` is true on any host of the mesh, so that all do the same work."""
    if (mesh := _MESH.get()) is None or not mesh.is_multi_process:
        return flags
    return multihost_utils.process_allgather(flags).any(axis=0)


def has_accelerator() -> bool:
    """Whether JAX runs on a GPU or TPU."""
    return jax.default_backend() != "cpu"


def get_fast_dtype() -> Any:
    """Return bfloat16 where its products are quicker than float32's, which are else used."""
    details = Path("/proc/cpuinfo")
    has_instructions = details.exists() and "bf16" in details.read_text()
    return jax.dtypes.bfloat16 if has_accelerator() or has_instructions else np.float32


def _gather_objects(value: Any) -> list[Any]:
    """Return each host's ``value``. The hosts run one program, so their pickles are trusted."""
    content = np.frombuffer(pickle.dumps(value), np.uint8)
    size = multihost_utils.process_allgather(len(content)).max()
    gathered = multihost_utils.process_allgather(np.pad(content, (0, size - len(content))))
    return [pickle.loads(part.tobytes()) for part in gathered]  # which stops before the padding


def _put_on_mesh(values: Any, spec: PartitionSpec) -> Any:
    if (mesh := _MESH.get()) is None:
        return jax.device_put(values)
    sharding = NamedSharding(mesh, spec)
    return jax.tree.map(
        lambda a: jax.make_array_from_callback(a.shape, sharding, np.asarray(a).__getitem__), values
    )
