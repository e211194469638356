"""Parquet or ``.npy`` shards, as Spark and Ray write them, read a block of rows at a time."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from joblib import Parallel, delayed

from dpsc_core.preprocessing.screening import ROW_COUNTER, find_exclusion_reason
from dpsc_core.readers import limits
from dpsc_core.readers.array_files import list_arrays, load_entry
from dpsc_core.readers.arrays import read_entries
from dpsc_core.readers.arrow_files import build_grid
from dpsc_core.readers.dataset import (
    Dataset,
    Entry,
    Ids,
    Options,
    ReadError,
    Recipe,
    RowNumbers,
    prefix_errors,
)
from dpsc_core.readers.formats import is_shard_file
from dpsc_core.readers.images import list_files
from dpsc_core.readers.streams import report_corruption
from dpsc_core.readers.tables import parse_grid
from dpsc_core.runtime.blocks import sample_rows, split_rows
from dpsc_core.runtime.formatting import format_count, format_list
from dpsc_core.runtime.hosts import HOSTS
from dpsc_core.runtime.progress import log_progress

BLOCK_VALUES = 2**24
MIN_ROW_VALUES = 32  # what a row's id and results take, as a number of values
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
TRANSACTION_LOGS = ("_delta_log", ".hoodie")


class Shard(NamedTuple):
    """A file, its ``name`` within the input, and the size and time that tell if it has changed."""

    path: Path
    name: str
    byte_count: int
    modified: int


class Block(NamedTuple):
    """Rows as an Arrow table or an array, and an id ``SHARD:ROW`` for each."""

    rows: Any
    ids: pl.Series

    def parse(self, options: Options, recipe: Recipe | None) -> Dataset:
        """Read the rows as those of a file are."""
        if isinstance(rows := self.rows, np.ndarray):
            data = read_entries({"": Entry(rows.shape, rows.dtype, lambda: rows)}, options, recipe)
        else:
            data = parse_grid(build_grid(rows), options, recipe, is_whole=False)
        return data._replace(ids=Ids(self.ids)) if isinstance(data.ids, RowNumbers) else data


def list_shards(paths: Sequence[Path]) -> list[Shard]:
    """Return the shards that ``paths`` are, or that are in or below them."""
    for log in (path / name for path in paths for name in TRANSACTION_LOGS):
        if log.is_dir():
            raise ReadError(f"{log} may mark some files as deleted; export the table as Parquet.")
    found = list_files(paths, [])
    names = {file: name for file, name in found.items() if is_shard_file(name) or file in paths}
    if len({file.suffix.lower() == ".npy" for file in names}) != 1:
        raise ReadError("shards must be either all Parquet or all .npy files.")
    stats = {file: file.stat() for file in names}
    return [Shard(f.absolute(), names[f], s.st_size, s.st_mtime_ns) for f, s in stats.items()]


def distribute_shards(paths: Sequence[Path]) -> dict[Shard, int]:
    """Return every host's shards, each with the rank of one of the hosts that have it."""
    holders = defaultdict(list)
    for rank, shards in enumerate(HOSTS.get().gather(list_shards(paths))):
        for shard in shards:
            holders[shard].append(rank)
    return {shard: ranks[i % len(ranks)] for i, (shard, ranks) in enumerate(holders.items())}


def map_own_shards(
    function: Callable[..., Any], owners: dict[Shard, int], stage: str, *arguments: Any
) -> dict[Shard, Any]:
    """Return ``function(shard, *entries)`` for every shard. Each of ``arguments`` is by shard.

    A host runs only its own shards, on joblib's active backend, which may be Dask.
    """
    hosts, results = HOSTS.get(), {}
    own = [shard for shard, rank in owners.items() if rank == hosts.rank]
    tasks = (delayed(function)(shard, *(values[shard] for values in arguments)) for shard in own)
    with hosts.work_locally():
        for shard, result in zip(own, Parallel(return_as="generator")(tasks), strict=True):
            results[shard] = result
            log_progress(stage, len(results), len(own))
    gathered = hosts.gather(results)
    return {shard: gathered[rank][shard] for shard, rank in owners.items()}


def read_shape(shard: Shard) -> tuple[int, int]:
    """Return the number of rows, and of values in each, from the header."""
    with _report_errors(shard):
        if shard.path.suffix.lower() == ".npy":
            row_count, *row_shape = list_arrays(shard.path)[""].shape
            return row_count, max(math.prod(row_shape), MIN_ROW_VALUES)
        metadata = pq.read_metadata(shard.path)
        limits.require_column_count(metadata.num_columns, limits.MAX_TABLE_COLUMNS)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        total = sum(g.column(j).num_values for g in groups for j in range(g.num_columns))
        return metadata.num_rows, max(total // max(metadata.num_rows, 1), MIN_ROW_VALUES)


def read_blocks(shard: Shard, indices: np.ndarray | None = None) -> Iterator[Block]:
    """Yield the rows of ``shard``, or those with the ascending ``indices``."""
    row_count, width = read_shape(shard)
    start, is_array = 0, shard.path.suffix.lower() == ".npy"
    with _report_errors(shard):
        for rows in (_read_array_blocks if is_array else _read_table_blocks)(shard, width):
            numbers = np.arange(start, start := start + len(rows))
            if indices is not None:
                chosen = indices[slice(*np.searchsorted(indices, [numbers[0], start]))]
                rows, numbers = _take_rows(rows, chosen - numbers[0]), chosen
            yield Block(rows, f"{shard.name}:" + pl.Series(numbers).cast(pl.String))
        if start != row_count:
            raise ValueError(f"it has {start:,} of {row_count:,} rows")


def read_shards(paths: Sequence[Path], options: Options, recipe: Recipe | None) -> Dataset:
    """Read all rows, or a uniform sample of ``options.sample`` that is the same on every host."""
    owners = distribute_shards(paths)
    shapes = map_own_shards(read_shape, owners, "listing shards")
    offsets = np.cumsum([0, *(row_count for row_count, _ in shapes.values())])
    if not (total := int(offsets[-1])):
        raise ReadError("there are no rows of data.")
    size, width = min(options.sample or total, total), max(w for _, w in shapes.values())
    limits.require_bytes(4 * size * width, f"{size:,} rows", "Read a sample, with --sample N.")
    drawn = sample_rows(total, size, np.random.default_rng(0))
    chosen = np.split(drawn, np.searchsorted(drawn, offsets[1:-1]))
    indices = {s: rows - start for s, rows, start in zip(owners, chosen, offsets, strict=False)}
    samples = map_own_shards(_sample_shard, owners, "reading shards", indices)
    blocks = [block for blocks, _ in samples.values() for block in blocks]
    # Neither a sample nor several shards together show that a column counts each shard's rows.
    counters = set.intersection(*(names for blocks, names in samples.values() if blocks))
    counters -= {options.id_column, options.labels, *",".join(options.keep).split(",")}
    options = options._replace(ignore=(*options.ignore, *sorted(() if recipe else counters)))
    data = _join_blocks(blocks).parse(options, recipe)
    note = f"{format_count(total, 'row')} in {format_count(len(owners), 'shard')}"
    return data._replace(
        notes=(note if size == total else f"a random sample of {note}", *data.notes),
        parts=tuple((shard.path, len(rows)) for shard, rows in indices.items()),
    )


def _sample_shard(shard: Shard, indices: np.ndarray) -> tuple[list[Block], set[str]]:
    """Return the rows at ``indices``, and the names of the columns that count the rows."""
    blocks = [block for block in read_blocks(shard, indices) if len(block.ids)]
    if not blocks or isinstance(blocks[0].rows, np.ndarray):
        return blocks, set()
    with pq.ParquetFile(shard.path) as file:
        names = [field.name for field in file.schema_arrow if pa.types.is_integer(field.type)]
        head = pl.DataFrame(next(file.iter_batches(1000, columns=names)) if names else None)
    return blocks, {column.name for column in head if find_exclusion_reason(column) == ROW_COUNTER}


def _join_blocks(blocks: list[Block]) -> Block:
    parts, ids = [block.rows for block in blocks], pl.concat([block.ids for block in blocks])
    try:
        if isinstance(parts[0], np.ndarray):
            return Block(np.concatenate(parts), ids)
        if len(schemas := {frozenset(part.column_names) for part in parts}) > 1:
            differing = frozenset.union(*schemas) - frozenset.intersection(*schemas)
            raise ValueError(f"only some have {format_list(sorted(differing))}")
        return Block(pa.concat_tables(parts, promote_options="permissive"), ids)
    except (ValueError, pa.ArrowException) as error:
        raise ReadError(f"the shards do not have the same columns ({error}).") from None


def _take_rows(rows: Any, indices: np.ndarray) -> Any:
    return rows[indices] if isinstance(rows, np.ndarray) else rows.take(indices)


def _read_array_blocks(shard: Shard, width: int) -> Iterator[np.ndarray]:
    entry = list_arrays(shard.path)[""]
    for block in split_rows(entry.shape[0], width, BLOCK_VALUES):
        # Each block maps the file anew, so that the pages of the last one are released.
        yield load_entry(Entry((1,), entry.dtype, lambda block=block: entry.load()[block]))  # type: ignore[misc]


def _read_table_blocks(shard: Shard, width: int) -> Iterator[pa.Table]:
    """Directories named ``key=value`` add a column, as in Hive's partitioning."""
    keys = dict(part.split("=", 1) for part in shard.name.split("/")[:-1] if "=" in part)
    options = {"buffer_size": 2**20, "pre_buffer": False, "coerce_int96_timestamp_unit": "us"}
    with pq.ParquetFile(shard.path, **options) as file:
        for batch in file.iter_batches(max(1, BLOCK_VALUES // width)):
            table = pa.Table.from_batches([batch])
            for key, value in keys.items():
                if key not in table.column_names:
                    cell = pa.scalar(None if value == HIVE_NULL else unquote(value), pa.string())
                    table = table.append_column(key, pa.repeat(cell, len(table)))
            yield table


@contextmanager
def _report_errors(shard: Shard) -> Iterator[None]:
    with prefix_errors(shard.path), report_corruption(pa.ArrowException):
        yield
