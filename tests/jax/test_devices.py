import math
import os
import runpy
import socket
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import jax
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits, make_blobs

from dpsc_core.metrics import accuracy
from dpsc_core.preprocessing.ranges import RangeWarning
from dpsc_jax import DPSC, PRESETS, devices
from forest_np import ForestClustering

SCRIPT = Path(__file__).with_name("sharded_fit.py")


@pytest.fixture(scope="module")
def single():
    return runpy.run_path(SCRIPT)["results"]()


def run_all(commands, device_count):
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(device_count)}
    processes = [subprocess.Popen([sys.executable, SCRIPT, *c], env=environment) for c in commands]
    try:
        assert [process.wait(timeout=240) for process in processes] == [0] * len(commands)
    finally:
        for process in processes:
            process.kill()


def assert_agrees(path, single, device_count):
    with np.load(path) as result:
        assert result["devices"] == device_count
        assert accuracy(single["labels"], result["labels"]) == 1
        assert np.allclose(result["features"], single["features"], atol=0.01)
        similarity = result["latents"] @ result["latents"].T
    assert np.allclose(similarity, single["latents"] @ single["latents"].T, atol=0.02)


def test_four_virtual_devices(single, tmp_path):
    run_all([[tmp_path / "out.npz"]], device_count=4)
    assert_agrees(tmp_path / "out.npz", single, 4)


def test_two_processes(single, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    x, classes = make_blobs(400, 6, random_state=0)
    (tmp_path / "shards").mkdir()
    for index, rows in enumerate(np.split(x, 4)):
        np.save(tmp_path / f"shards/{index}.npy", rows)
    run_all([[tmp_path / f"{rank}.npz", address, str(rank)] for rank in range(2)], device_count=1)
    for rank in range(2):
        assert_agrees(tmp_path / f"{rank}.npz", single, 2)
        with np.load(tmp_path / f"{rank}.npz") as result:
            assert result["opened"].tolist() == [f"{rank}.npy", f"{rank + 2}.npy"]
            assert accuracy(classes, result["shard_labels"]) == 1


@pytest.mark.parametrize("shape", [(8, 8), (64,)], ids=["images", "table"])
def test_an_accelerators_fit_makes_few_transfers_and_equals_the_cpus(monkeypatch, shape):
    digits = load_digits()
    x = digits.images[np.isin(digits.target, [0, 3, 4, 6])].reshape(-1, *shape)
    preset = PRESETS["default"].with_changes(graph_rows=300, neighbour_steps=4)
    monkeypatch.setattr("dpsc_jax.affinity.labelling.CLUSTER_ROWS", 1)
    expected = DPSC(4, preset=preset, random_state=0).fit_predict(x)

    transfers, fetch = [], jax.device_get

    def count_transfer(values):
        transfers.append(any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(values)))
        return fetch(values)

    monkeypatch.setattr(jax, "device_get", count_transfer)
    monkeypatch.setattr(devices, "has_accelerator", lambda: True)
    monkeypatch.setattr(devices, "ACCELERATOR_FACTOR", 1)
    counts = []
    for rows in x[:100], x:
        transfers.clear()
        model = DPSC(4, preset=preset, random_state=0).fit(rows)
        counts.append(sum(transfers))
    assert 0 < counts[0] == counts[1] <= 6
    assert accuracy(expected, model.labels_) > 0.99
    assert np.array_equal(model.predict(x), model.labels_)
    assert not any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(vars(model)))


def test_a_jax_key_seeds_a_fit_and_a_jax_array_is_transformed_to_one(tmp_path):
    x = jax.numpy.asarray(load_digits().data[:100])
    first, second, other = (DPSC(3, random_state=jax.random.key(s)).fit(x) for s in (0, 0, 1))
    assert np.array_equal(first.embedding_, second.embedding_)
    assert not np.array_equal(first.embedding_, other.embedding_)
    assert isinstance(first.transform(x), jax.Array)
    assert isinstance(first.transform(np.asarray(x)), np.ndarray)
    first.save(tmp_path / "model.npz")
    assert np.array_equal(DPSC.load(tmp_path / "model.npz").fit(x).embedding_, first.embedding_)


def generate_device_input(kind, row_count):
    """Return three classes, whose last two rows copy the first: exactly, and nearly."""
    rng = np.random.default_rng(0)
    shape = (512,) if kind == "embeddings" else (16, 16)
    classes = np.arange(row_count) % 3
    x = rng.normal(size=(3, *shape))[classes] + 0.6 * rng.normal(size=(row_count, *shape))
    x[-2:], classes[-2:] = (x[0], x[0] + 0.02 * rng.normal(size=shape)), 0
    return np.uint8((128 + 20 * x).clip(0, 255)) if kind == "bytes" else np.float32(x), classes


@pytest.fixture
def accelerator(monkeypatch):
    monkeypatch.setattr(devices, "has_accelerator", lambda: True)
    monkeypatch.setattr(devices, "ACCELERATOR_FACTOR", 1)


@pytest.mark.parametrize("kind", ["embeddings", "bytes", "floats"])
def test_only_samples_of_a_jax_array_reach_the_host(monkeypatch, accelerator, kind):
    x, classes = generate_device_input(kind, 600)
    for constant, value in {
        "dpsc_core.preprocessing.columns.FITTED_ROWS": 100,
        "dpsc_core.preprocessing.columns.MIN_FITTED_ROWS": 100,
        "dpsc_core.preprocessing.copy_search.MAX_STORED_WIDTH": 64,
        "dpsc_core.preprocessing.kinds.SAMPLE_VALUES": 1000,
        "dpsc_core.preprocessing.packed_bits.SAMPLE_ROWS": 100,
        "dpsc_core.preprocessing.scaling.RANGE_SAMPLE_SIZE": 1000,
        "dpsc_core.preprocessing.similarity.MAX_SKETCH_SIZE": 64,
        "dpsc_core.preprocessing.similarity.SAMPLE_SIZE": 100,
        "dpsc_core.partition.spaces.PROJECTION_VALUES": 1000,
        "dpsc_jax.fitting.initial.SCALING_ROWS": 100,
        "dpsc_jax.initializers.BRIGHTNESS_ROWS": 100,
        "dpsc_jax.initializers.LATENT_SIZE": 64,
    }.items():
        monkeypatch.setattr(constant, value)
    model = DPSC(3, preset=PRESETS["default"].with_changes(neighbour_steps=2), random_state=0)
    expected, given, shapes = clone(model).fit(x), jax.numpy.asarray(x), []

    def record_shape(method):
        return lambda array, *rest: shapes.append(array.shape) or method(array, *rest)

    # On a CPU, NumPy reads a JAX array through the buffer protocol.
    array_type = type(given)
    monkeypatch.setattr(array_type, "__buffer__", record_shape(array_type.__buffer__))
    monkeypatch.setattr(array_type, "_value", property(record_shape(array_type._value.fget)))
    assert np.asarray(given).shape in shapes
    shapes.clear()

    model.fit(given)
    assert accuracy(classes, model.labels_) == 1
    assert model.duplicate_of_[-2] == 0
    assert np.array_equal(model.duplicate_of_, expected.duplicate_of_)
    assert np.array_equal(model.predict(given), expected.predict(x))
    assert np.allclose(model.transform(given), model.transform(x), atol=1e-3)
    assert model.find_duplicates(given[:3]).duplicate_of.tolist() == [0, 1, 2]
    with pytest.warns(RangeWarning) if kind != "bytes" else nullcontext():
        assert np.allclose(
            model.assign(100 * given[:5]).confidence, model.assign(100 * x[:5]).confidence, 0, 0.01
        )
    assert not any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(vars(model)))
    copied_rows = [shape[0] for shape in shapes if math.prod(shape[1:]) == x[0].size]
    assert 0 < max(copied_rows) <= len(x) // 2


def test_a_jax_array_that_needs_the_host_gives_numpys_result(accelerator):
    embeddings = generate_device_input("embeddings", 90)[0]
    incomplete, weights = embeddings.copy(), np.arange(90) % 4
    incomplete[5, 5] = np.nan
    for x, options in (
        (embeddings[:, :4], {}),
        (incomplete, {}),
        (embeddings, {"sample_weight": weights}),
        (embeddings, {"batch": weights}),
    ):
        for model in DPSC(3, random_state=0), ForestClustering(3, random_state=0):
            expected = clone(model).fit(x, **options)
            model.fit(jax.numpy.asarray(x), **options)
            assert np.array_equal(model.labels_, expected.labels_)
            assert np.array_equal(model.predict(jax.numpy.asarray(x)), expected.predict(x))
    with pytest.raises(ValueError, match=r"Row 5, column 5 .* holds infinity"):
        DPSC(3).fit(jax.numpy.nan_to_num(incomplete, nan=np.inf, posinf=np.inf))
