"""Texts in Python. All but the last test use a tiny random encoder."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpsc_app.report import report
from dpsc_core.metrics import accuracy
from dpsc_jax import DPSC
from dpsc_jax.pretrained import EncoderError, Pretrained, encoder, texts
from forest_np import ForestClustering
from tests.text_samples import MAX_TOKENS, TOPICS, generate_messages, write_tiny_encoder

MESSAGES, CLASSES = generate_messages()
pytestmark = pytest.mark.usefixtures("default_encoder")


@pytest.fixture
def float32(monkeypatch):
    monkeypatch.setattr(encoder, "get_fast_dtype", lambda: np.float32)


@given(st.lists(st.integers(1, 64), min_size=1, max_size=80))
def test_packing_keeps_every_window_whole(lengths):
    windows = [[1000 * i + j for j in range(length)] for i, length in enumerate(lengths)]
    sequences, slots = texts.pack_windows(windows, 64)
    for window, sequence, segment in zip(windows, *slots, strict=True):
        ids, positions, segments = sequences[sequence]
        assert ids[segments == segment].tolist() == window
        assert positions[segments == segment].tolist() == list(range(len(window)))
    assert sequences[:, 2].max() < texts.WINDOWS_PER_SEQUENCE


@pytest.mark.parametrize("pooling", texts.POOLINGS)
def test_a_feature_does_not_depend_on_its_batch(tmp_path, pooling, float32):
    pretrained = Pretrained.find(write_tiny_encoder(tmp_path, pooling), modality="texts")
    network, batch = pretrained._load_network(), [*MESSAGES[:9], "pin", "box " * 70, "pin"]
    assert pretrained.pooling == pooling
    assert np.allclose(network(batch), [network([text])[0] for text in batch], atol=1e-4)


def test_the_end_of_a_long_text_counts(tiny_encoder):
    start = "my the is and " * MAX_TOKENS
    documents = [start + f"{subject} " * 100 for subject, _ in TOPICS]
    features = Pretrained.find(tiny_encoder, modality="texts").encode(documents + MESSAGES[:3])[0][
        0
    ]
    centred = features[:3] - features[:3].mean(axis=0)
    assert (centred @ features[3:].T).argmax(axis=1).tolist() == [0, 1, 2]


def test_a_list_is_clustered_named_and_encoded_once(monkeypatch):
    model = DPSC(3, random_state=0).fit(MESSAGES)
    assert accuracy(CLASSES, model.labels_) == 1
    for (subject, _), label in zip(TOPICS, model.labels_, strict=False):
        assert model.cluster_names_[label].startswith(subject)
    for count in 1, 2, 7, 40:
        assert len(set(model.recut(count).cluster_names_) - {""}) == count
    monkeypatch.delattr(texts, "build_network")
    for same in np.array(MESSAGES), pd.Series(MESSAGES), pl.Series(MESSAGES):
        assert np.array_equal(model.predict(same), model.labels_)


def test_a_known_label_replaces_the_keywords():
    names = DPSC(3, random_state=0).fit(MESSAGES, known=["Cards"] + [""] * 89).cluster_names_
    assert sorted(name.split(",")[0] for name in names) == ["Cards", "parcel", "password"]


def test_empty_texts_get_no_cluster(tmp_path):
    expected = DPSC(3, random_state=0).fit([*MESSAGES, MESSAGES[5]])
    with_gaps = ["", None, *MESSAGES, " \n", MESSAGES[5]]
    DPSC(3, random_state=0).fit(with_gaps, like=expected).save(tmp_path / "model.npz")
    model = pickle.loads(pickle.dumps(DPSC.load(tmp_path / "model.npz")))
    assert model.duplicate_of_[-1] == 7 and model.confidence_[0] == 0
    for labels, others in (
        (model.labels_, expected.labels_),
        (model.predict(with_gaps), expected.labels_),
        (model.recut(5).labels_, expected.recut(5).labels_),
    ):
        assert labels.tolist() == [-1, -1, *others[:-1], -1, others[-1]]
    assert report(model, with_gaps).html.count("it is empty") == 3
    with pytest.raises(ValueError, match="All 2 texts are empty"):
        DPSC().fit(["", " "])


def test_a_frame_is_clustered_by_its_text_unless_it_holds_measurements():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"channel": rng.choice(["app", "mail"], 90), "notes": MESSAGES})
    model = DPSC(3, random_state=0).fit(frame)
    assert accuracy(CLASSES, model.labels_) == 1
    assert np.array_equal(model.predict(frame[["notes"]]), model.predict(MESSAGES))
    assert '"channel"' in report(model, frame).html
    with pytest.raises(ValueError, match="DataFrame with 'notes'"):
        model.predict(frame[["channel"]])
    assert model.fit(frame.assign(x=rng.random(90), y=rng.random(90))).encoder_ is None


def test_min_confidence_leaves_rows_unassigned():
    model, new = DPSC(3, random_state=0).fit(MESSAGES), [MESSAGES[0], "zebra xylophone"]
    assert model.predict(new, min_confidence=0.3).tolist() == [model.labels_[0], -1]


def test_a_forest_names_embeddings_and_refuses_texts(tiny_encoder):
    features = Pretrained.find(tiny_encoder, modality="texts").encode(MESSAGES)[0].features
    model = ForestClustering(3, random_state=0).fit(features, texts=MESSAGES)
    assert model.cluster_names_[model.labels_[1]].startswith("parcel")
    with pytest.raises(ValueError, match="X holds texts"):
        model.fit(MESSAGES)
    with pytest.raises(ValueError, match="list of 90 strings"):
        model.fit(features, texts=MESSAGES[:5])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", {"model_type": "t5"}, "model_type='t5'; expected bert or"),
        ("modules.json", [{"type": "models.Dense"}], "has a Dense module"),
        ("1_Pooling/config.json", {"pooling_mode_lasttoken": True}, "pooling is .'lasttoken'"),
        ("tokenizer.json", {}, "Failed to load encoder"),
    ],
)
def test_an_unsupported_encoder_names_the_cause(tmp_path, name, content, message):
    (write_tiny_encoder(tmp_path) / name).write_text(json.dumps(content))
    with pytest.raises(EncoderError, match=message):
        DPSC(encoder=tmp_path).fit(MESSAGES)


def test_the_real_encoder_gives_the_reference_implementations_numbers(float32):
    try:
        pretrained = Pretrained.find("sentence-transformers/all-MiniLM-L6-v2", modality="texts")
    except EncoderError:
        pytest.skip("the model cannot be downloaded")
    sentences = ["How many miles away is the ATM?", "Café déjà vu, 東京!"]
    features = pretrained.encode([*sentences, "my card was declined " * 20 + "again"])[0].features
    # From sentence-transformers 6.4.
    expected = [[0.09, 0.0432, -0.0749], [0.0595, 0.0129, 0.0818], [0.0253, 0.0284, 0.032]]
    assert np.allclose(features[:, :3], expected, atol=1e-4)
