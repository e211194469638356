"""Assigning the rows of shards to a model's clusters, in bounded memory and resumably."""

import hashlib
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from dpsc_core.estimator import Clusterer
from dpsc_core.readers.dataset import Dataset, Options, Recipe
from dpsc_core.readers.reading import Source, as_paths, check_options, parse_block
from dpsc_core.readers.shards import Shard, distribute_shards, map_own_shards, read_blocks
from dpsc_core.runtime.files import write_atomically

FINGERPRINT_KEY = b"dpsc.fingerprint"
SCHEMA = pl.Schema(
    {
        "id": pl.String,
        "cluster": pl.Int64,
        "confidence": pl.Float64,
        "outlier_score": pl.Float64,
        "duplicate_of": pl.Int64,
        "similarity": pl.Float64,
    }
)


def assign_shards(
    model: Clusterer,
    source: Source,
    output_directory: str | PathLike[str],
    recipe: Recipe,
    *,
    min_confidence: float = 0,
    find_duplicates: bool = False,
    convert: Callable[[Dataset], Any] = attrgetter("rows"),
    overwrite: bool = False,
    **options: Any,
) -> list[Path]:
    """Write a Parquet file of results for each shard, and return their paths in input order.

    A file that an earlier call completed, for the same model and shard, is kept. Under
    ``dpsc_jax.sharded`` or joblib's Dask backend, each shard is read by one host.

    Parameters
    ----------
    model : fitted estimator
    source : path, or a sequence of paths
        Parquet or ``.npy`` files, or directories of them.
    output_directory : path
        Its files have ``id``, ``cluster``, ``confidence``, ``outlier_score``, ``duplicate_of`` and
        ``similarity``. A row that has no cluster, or is no duplicate, has a null there.
    recipe : Recipe
        That of the data that ``model`` was fitted to.
    min_confidence : float
    find_duplicates : bool
        Whether to look for the fitted row that each row is a copy of.
    convert : callable
        From a block of rows to what ``model`` takes.
    overwrite : bool
        Replace the results of another model, or of a shard that has changed.
    **options
        Those of :func:`dpsc_core.readers.read`.
    """
    owners, chosen = distribute_shards(as_paths(source)), check_options(options)
    paths = {s: Path(output_directory, f"{s.name}.labels.parquet").absolute() for s in owners}
    sampled = model.embedding_[:: len(model.embedding_) // 500 + 1]
    digest = hashlib.sha256(model.labels_.tobytes() + sampled.tobytes()).hexdigest()
    fingerprint = repr((digest, chosen, min_confidence, find_duplicates, model.duplicate_threshold))
    assign = partial(_assign_block, model, convert, min_confidence, find_duplicates)
    write = partial(_write_results, assign, chosen, recipe, fingerprint, overwrite)
    map_own_shards(write, owners, "labelling shards", paths)
    return list(paths.values())


def _write_results(
    assign: Callable[[Dataset], pl.DataFrame],
    options: Options,
    recipe: Recipe,
    fingerprint: str,
    overwrite: bool,
    shard: Shard,
    path: Path,
) -> None:
    key = hashlib.sha256(f"{fingerprint}{shard[1:]}".encode()).hexdigest().encode()
    if path.exists() and (pq.read_metadata(path).metadata or {}).get(FINGERPRINT_KEY) == key:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    schema = SCHEMA.to_frame().to_arrow().schema.with_metadata({FINGERPRINT_KEY: key})
    with (
        write_atomically(path, overwrite=overwrite) as draft,
        pq.ParquetWriter(draft, schema) as writer,
    ):
        for block in read_blocks(shard):
            writer.write_table(assign(parse_block(shard.path, block, options, recipe)).to_arrow())


def _assign_block(
    model: Clusterer,
    convert: Callable[[Dataset], Any],
    min_confidence: float,
    find_duplicates: bool,
    data: Dataset,
) -> pl.DataFrame:
    ids, values = list(data.ids), np.full((len(SCHEMA) - 1, len(data.ids)), np.nan)
    data = data.without_empty_texts() if data.recipe.is_text else data
    present = np.delete(np.arange(len(ids)), [item.position for item in data.skipped])
    if len(present):
        rows, batch = convert(data), data.annotations.get("batch")
        (labels, confidence), scores = model.appraise(rows, batch=batch)
        labels = np.where(confidence < min_confidence, np.nan, labels)
        values[:3, present] = labels, confidence, scores
        if find_duplicates:
            duplicates = np.array(model.find_duplicates(rows, batch=batch))
            values[3:, present] = np.where(duplicates[0] < 0, np.nan, duplicates)
    columns = [pl.Series(ids), *(pl.Series(column, nan_to_null=True) for column in values)]
    return pl.DataFrame(dict(zip(SCHEMA, columns, strict=True))).cast(SCHEMA)
