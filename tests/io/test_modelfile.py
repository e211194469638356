import importlib
import json
import pickle
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.cluster.hierarchy import fcluster
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dpsc_core import metrics, modelfile
from dpsc_core.estimator import Clusterer
from dpsc_core.modelfile import ModelFileError
from dpsc_core.preprocessing.scaling import Scaling
from dpsc_jax import DPSC
from forest_np import DRFGMM, ForestClustering

SAMPLES = Path(__file__).parent / "samples"
STORED = sorted(SAMPLES.glob("*/*.npz"))
FROM_PYTHON = SAMPLES / "format-1/python"
CLASSES = {cls.__name__: cls for cls in (DPSC, ForestClustering, DRFGMM)}


class Foreign(NamedTuple):
    value: int


class Holder(Clusterer):
    def _validate_attributes(self, sizes):
        pass


def holding(value):
    model = Holder()
    model.labels_, model.value = np.arange(3), value
    return model


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def edit_header(path, **changes):
    arrays = dict(np.load(path))
    header = json.loads(arrays[modelfile.HEADER].tobytes()) | changes
    arrays[modelfile.HEADER] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(path, **arrays)


@pytest.mark.parametrize(
    "value",
    [
        {3: 0.5, "3": (None, [True, "é", float("inf")])},
        np.float32(0.1),
        np.arange(6, dtype=np.int16).reshape(2, 3),
        np.array(["a", "b"], object),
        Scaling(np.arange(2), {"list": ["array", "array_0"]}),
    ],
)
def test_values_come_back_with_their_types(path, value):
    holding(value).save(path)
    assert repr(Holder.load(path).value) == repr(value)


def test_sparse_arrays_and_random_states(path):
    matrix = sparse.random_array((5, 7), density=0.4, format="csc", rng=0)
    holding([matrix, np.random.RandomState(0)]).save(path)
    loaded, state = Holder.load(path).value
    assert (loaded.format, (loaded != matrix).nnz, state) == ("csc", 0, None)


@pytest.mark.parametrize("value", [Foreign(1), {1, 2}, np.array([{}])])
def test_a_foreign_object_is_refused_and_nothing_is_written(path, value):
    with pytest.raises(TypeError, match=r"Cannot save value\.inner"):
        holding({"inner": value}).save(path)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize("method", [ForestClustering, DRFGMM])
def test_estimators_survive_files_pickle_clone_and_pipelines(path, blobs, method):
    frame = pd.DataFrame(blobs[0], columns=[*"abcd"])
    model = method(3, random_state=0).fit(frame)
    model.save(path)
    new = frame + 0.1
    for copy in method.load(path), pickle.loads(pickle.dumps(model)):
        assert copy.get_params() == model.get_params()
        assert np.array_equal(copy.assign(new[[*"dcba"]]), model.assign(new))
    pipeline = make_pipeline(StandardScaler(), clone(model)).fit(frame)
    assert metrics.accuracy(blobs[1], pipeline.predict(new)) == 1


def test_saving_does_not_overwrite_unless_asked(path):
    holding(1).save(path)
    with pytest.raises(FileExistsError):
        holding(2).save(path)
    assert Holder.load(path).value == 1
    holding(2).save(path, overwrite=True)
    assert Holder.load(path).value == 2


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:300]), "truncated"),
        (lambda path: path.write_bytes(b""), "truncated"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"AAAA", b"AAAB")), "damaged"),
        (lambda path: path.write_bytes(pickle.dumps(1)), "not a dpsc model"),
        (lambda path: np.savez(path, x=np.eye(2)), "not a dpsc model"),
        (lambda path: edit_header(path, version=modelfile.VERSION + 1), "newer model format"),
        (lambda path: edit_header(path, estimator="DRFGMM"), r"use DRFGMM\.load"),
    ],
)
def test_a_bad_file_says_what_is_wrong(path, spoil, message):
    holding(np.full(8, ord("A"), np.uint8)).save(path)
    spoil(path)
    with pytest.raises(ModelFileError, match=message):
        Holder.load(path)


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("fractions", "Fraction"),
        ("dpsc_core.runtime.files", "Path"),
        ("dpsc_core.runtime.files", "new_file"),
        ("dpsc_core.estimator", "Clusterer"),
        ("dpsc_core.absent", "Record"),
    ],
)
@pytest.mark.parametrize(("version", "mark"), [(1, "."), (2, ":")])
def test_loading_constructs_only_our_records(path, module, name, version, mark):
    holding(1).save(path)
    edit_header(
        path, attributes={"value": ["record", [f"{module}{mark}{name}", {}]]}, version=version
    )
    with pytest.raises(ModelFileError, match="not one of dpsc's records"):
        Holder.load(path)


def test_every_format_has_stored_samples():
    for version in range(1, modelfile.VERSION + 1):
        stored = SAMPLES.glob(f"format-{version}/*.npz")
        names = {modelfile.describe(path).estimator for path in stored}
        assert names == {"DPSC", "ForestClustering", "DRFGMM"}


@pytest.mark.parametrize("model", STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_stored_samples_still_predict(dpsc, tmp_path, model):
    (source,) = model.parent.glob(model.stem.partition("-")[2] + ".*")
    for file in model, source:
        (tmp_path / file.name).write_bytes(file.read_bytes())
    dpsc(f"predict {model.name} {source.name} -o out")
    clusters = pd.read_csv("out/labels.csv").cluster
    assert clusters.equals(pd.read_csv(model.with_suffix(".labels")).cluster)
    assert metrics.accuracy(np.arange(24) % 2, clusters) == 1


def load(path):
    return CLASSES[modelfile.describe(path).estimator].load(path)


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("format-2/*.npz")), ids=lambda p: p.stem)
def test_format_2_recuts_along_its_stored_hierarchy(path, sample):
    model = load(sample)
    model.recut(5).save(path)
    assert metrics.accuracy(fcluster(model.linkage_, 5, "maxclust"), load(path).labels_) == 1
    assert metrics.purity(model.labels_, load(path).labels_) == 1


def assert_answers_as_stored(model, name):
    expected = np.load(FROM_PYTHON / f"{name}.expected.npz")
    assert np.array_equal(model.labels_, expected["labels"])
    assert np.array_equal(model.predict(expected["new"]), expected["predicted"])
    assert np.allclose(model.transform(expected["new"]), expected["transformed"], atol=1e-4)
    if "log_density" in expected:
        assert np.allclose(model.score_samples(expected["new"]), expected["log_density"], 1e-4)


@pytest.mark.parametrize(
    "name",
    ["dpsc-auto", "dpsc-indexed", "dpsc-paper", "drfgmm-paper", "forest-density", "forest-images"],
)
def test_format_1_answers_as_it_did_and_after_saving_again(path, name):
    model = load(FROM_PYTHON / f"{name}.npz")
    assert_answers_as_stored(model, name)
    model.save(path)
    assert_answers_as_stored(load(path), name)


@pytest.fixture
def own(monkeypatch):
    monkeypatch.syspath_prepend(FROM_PYTHON)
    return importlib.import_module("own_autoencoder").Mine


@pytest.mark.parametrize(("name", "cls"), [("own", DPSC), ("conv", DPSC), ("drfgmm", DRFGMM)])
def test_pickles_of_the_first_release_open(own, name, cls):
    assert_answers_as_stored(modelfile.load_pickle(cls, FROM_PYTHON / f"{name}.pickle"), name)


@pytest.mark.parametrize(
    "sample", sorted(SAMPLES.glob("format-2/*/*.pickle")), ids=lambda p: p.stem
)
def test_pickles_of_format_2_answer_as_they_did(sample):
    expected, stored = np.load(sample.with_suffix(".expected.npz")), sample.with_suffix(".npz")
    model = pickle.loads(sample.read_bytes())
    for each in model, pickle.loads(pickle.dumps(model)), *map(load, stored.exists() * [stored]):
        labels, confidence = each.assign(expected["new"])
        assert np.array_equal(each.labels_, expected["labels"])
        assert np.array_equal(labels, expected["predicted"])
        assert np.array_equal(each.recut(3).labels_, expected["recut"])
        np.testing.assert_allclose(confidence, expected["confidence"], atol=1e-3)
        np.testing.assert_allclose(
            each.transform(expected["new"]), expected["transformed"], atol=1e-4
        )


def test_a_pickle_names_no_module_but_the_estimators_and_keeps_the_users_objects():
    model = load(SAMPLES / f"format-{modelfile.VERSION}/dpsc-table.npz")
    model.set_params(kernel=np.negative, random_state=np.random.RandomState(0))
    model.note = Path("mine")
    content = pickle.dumps(model)
    assert content.count(b"dpsc_jax.") == 1 and b"dpsc_core" not in content
    loaded = pickle.loads(content)
    assert loaded.kernel is np.negative and loaded.note == Path("mine")
    assert loaded.random_state.rand() == model.random_state.rand()


def test_an_own_autoencoder_is_saved_without_its_code(path, own):
    modelfile.load_pickle(DPSC, FROM_PYTHON / "own.pickle").save(path)
    assert_answers_as_stored(DPSC.load(path, autoencoder=own()), "own")
    with pytest.raises(ModelFileError, match=r"autoencoder=Mine\("):
        DPSC.load(path)
    with pytest.raises(ModelFileError, match="autoencoder's parameters"):
        DPSC.load(path, autoencoder=own(5))


def test_a_checkpoint_of_format_1_resumes(path, monkeypatch):
    path.write_bytes((FROM_PYTHON / "checkpoint.npz").read_bytes())
    monkeypatch.setattr("dpsc_jax.fitting.rounds.start_training", None)
    images = np.load(FROM_PYTHON / "checkpoint-images.npy")
    model = DPSC(3, steps=4, checkpoint=path, random_state=0).fit(images)
    assert metrics.accuracy(np.arange(48) % 3, model.labels_) == 1


def test_a_checkpoint_of_format_2_resumes_under_its_own_preset(path, monkeypatch):
    path.write_bytes((SAMPLES / "format-2/python/checkpoint.npz").read_bytes())
    monkeypatch.setattr("dpsc_jax.fitting.rounds.start_training", None)
    expected = np.load(SAMPLES / "format-2/python/checkpoint-coef.npy")
    for _ in "resumed", "opened after saving again":
        model = DPSC(2, preset="paper", steps=102, checkpoint=path, random_state=0)
        model.fit(np.load(SAMPLES / "format-2/images.npy"))
        np.testing.assert_allclose(model.coef_, expected, atol=1e-4)
        assert metrics.accuracy(np.arange(24) % 2, model.labels_) == 1


def test_a_file_holds_the_version_and_the_resolved_settings_and_no_module_path():
    for sample in SAMPLES.glob(f"format-{modelfile.VERSION}/*.npz"):
        text = np.load(sample)[modelfile.HEADER].tobytes().decode()
        assert json.loads(text)["library"][0].isdigit()
        assert "dpsc_" not in text and "forest_np" not in text
        settings = load(sample).resolved_params()
        assert settings.get("neighbour_steps") == 40 or settings["n_trees"] == 200


def edits(array):
    yield array[:-1]
    yield array[None]
    for value in (-(2**30), 2**30) if array.dtype in (np.int32, np.int64) else ():
        yield np.where(np.arange(array.size).reshape(array.shape) == array.size // 2, value, array)
    if array.dtype.kind == "f":
        yield array.astype(str)


@pytest.mark.parametrize(
    "sample",
    [
        *(
            FROM_PYTHON / f"{name}.npz"
            for name in ("dpsc-indexed", "drfgmm-paper", "forest-density")
        ),
        *SAMPLES.glob(f"format-{modelfile.VERSION}/*-table.npz"),
    ],
    ids=lambda path: path.stem,
)
def test_any_edited_shape_or_index_is_refused(path, sample):
    arrays = dict(np.load(sample))
    for key, array in arrays.items():
        for edited in edits(array) if key != modelfile.HEADER and array.ndim and array.size else ():
            np.savez(path, **arrays | {key: edited})
            with pytest.raises(ModelFileError, match="damaged"):
                load(path)
