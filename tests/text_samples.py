"""A tiny random sentence encoder, and messages on three topics that it separates."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

WIDTH, MAX_TOKENS = 32, 96
TOPICS = [
    (
        "credit card",
        ["lost", "stolen", "blocked", "frozen", "replacement", "wallet", "pin", "chip"],
    ),
    ("parcel", ["late", "courier", "tracking", "delivery", "damaged", "box", "address", "depot"]),
    ("password", ["reset", "login", "forgot", "locked", "email", "code", "account", "link"]),
]
FUNCTION_WORDS = ["my", "the", "is", "and"]


def generate_messages(count=90, seed=0):
    """Return the messages and their topics."""
    rng, topics, messages = np.random.default_rng(seed), np.arange(count) % 3, []
    for subject, words in (TOPICS[topic] for topic in topics):
        first, *rest = rng.choice(words, 4, replace=False)
        messages.append(f"My {subject} is {first}, and the {' '.join(rest)}")
    return messages, topics


def write_tiny_encoder(directory: Path, pooling="mean"):
    rng, layer = np.random.default_rng(0), "encoder.layer.0."
    words = [word for subject, others in TOPICS for word in (*subject.split(), *others)]
    vocabulary = {w: i for i, w in enumerate(["[UNK]", "[CLS]", "[SEP]", *FUNCTION_WORDS, *words])}
    tensors = {
        "embeddings.word_embeddings.weight": rng.normal(size=(len(vocabulary), WIDTH)),
        "embeddings.position_embeddings.weight": rng.normal(0, 0.3, (MAX_TOKENS, WIDTH)),
    }
    for subject, others in TOPICS:
        indices = [vocabulary[word] for word in (*subject.split(), *others)]
        tensors["embeddings.word_embeddings.weight"][indices] += 2 * rng.normal(size=WIDTH)
    dense = [f"attention.self.{name}" for name in ("query", "key", "value")]
    for name in (*dense, "attention.output.dense", "intermediate.dense", "output.dense"):
        tensors[f"{layer}{name}.weight"] = rng.normal(0, 0.1, (WIDTH, WIDTH))
        tensors[f"{layer}{name}.bias"] = rng.normal(0, 0.1, WIDTH)
    for name in "embeddings", f"{layer}attention.output", f"{layer}output":
        tensors[f"{name}.LayerNorm.weight"] = np.ones(WIDTH)
        tensors[f"{name}.LayerNorm.bias"] = np.zeros(WIDTH)
    (directory / "1_Pooling").mkdir(parents=True)
    save_file({k: np.float32(v) for k, v in tensors.items()}, directory / "model.safetensors")
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 2}
    files = {
        "config": {"model_type": "bert", "max_position_embeddings": MAX_TOKENS} | sizes,
        "modules": [{"type": "models.Pooling", "path": "1_Pooling"}],
        "1_Pooling/config": {"pooling_mode": pooling},
        "tokenizer": {
            "version": "1.0",
            "added_tokens": [],
            "normalizer": {"type": "Lowercase"},
            "pre_tokenizer": {"type": "Whitespace"},
            "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
            "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
        },
    }
    for name, content in files.items():
        (directory / f"{name}.json").write_text(json.dumps(content))
    return directory
