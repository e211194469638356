"""Run by test_devices.py: fit and encode photos over a mesh of every device; save the result."""

import os
import runpy
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import jax
import numpy as np
import polars as pl
from sklearn.datasets import load_digits

import dpsc_jax
from dpsc_core.readers import read, shards
from dpsc_core.readers.sources import Sources
from dpsc_core.streaming import assign_shards
from dpsc_jax.photos import Pretrained


def results(process=0):
    digits, rng = load_digits(), np.random.default_rng(0)
    x = digits.images[np.isin(digits.target, [0, 4, 6])][:300]
    # With no count, rounding can decide between two finer partitions whose scores nearly tie.
    model = dpsc_jax.DPSC(3, steps=4, random_state=0).fit(x)
    helpers = runpy.run_path(Path(__file__).with_name("test_photos.py"))
    texture, tiny_network = helpers["texture"], helpers["tiny_network"]
    photos = [texture(number % 3, rng) for number in range(20)]
    with tempfile.TemporaryDirectory() as directory, patch.dict(os.environ, DPSC_CACHE=directory):
        encoder = Pretrained.find(tiny_network(Path(directory, "network")))
        encoder.encode(Sources(photos[:12]))
        if process:  # hosts do not share their kept features
            Path(directory, "features.sqlite").unlink()
        features = encoder.encode(Sources(photos))[0].features
    return {"labels": model.labels_, "latents": model.embedding_, "features": features}


def label_shards(directory):
    """Return the labels of a directory's shards, and the names of those that this host opened."""
    with patch.object(shards, "list_arrays", wraps=shards.list_arrays) as open_shard:
        data = read(directory / "shards", sample=100)
        model = dpsc_jax.DPSC(3, random_state=0).fit(data.rows)
        paths = assign_shards(model, directory / "shards", directory / "labels", data.recipe)
    return {
        "shard_labels": pl.read_parquet(paths)["cluster"].to_numpy(),
        "opened": sorted({call.args[0].name for call in open_shard.call_args_list}),
    }


if __name__ == "__main__":
    path, *cluster = sys.argv[1:]
    if cluster:
        address, process = cluster
        jax.distributed.initialize(address, 2, int(process), coordinator_bind_address=address)
    with dpsc_jax.sharded(jax.make_mesh((jax.device_count(),), ("rows",))):
        streamed = label_shards(Path(path).parent) if cluster else {}
        np.savez(path, **results(jax.process_index()), **streamed, devices=jax.device_count())
