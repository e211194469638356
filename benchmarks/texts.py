"""Texts: dpsc on the texts, and the peers on the same encoder's embeddings."""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import methods
from benchmarks.commands import get_torch_python, time_commands
from benchmarks.data import Task
from benchmarks.methods import Method

COMMAND_TEXTS = 10_000
AFFIXES = list(product(["", "Hi. "], ["", " Thanks"]))
# BERTopic's defaults: its UMAP and HDBSCAN, then class-based TF-IDF.
PEER_SCRIPT = """
import csv, pathlib, sys, numpy, umap, sentence_transformers, sklearn.cluster
from sklearn.feature_extraction.text import CountVectorizer
texts = numpy.array([row["text"] for row in csv.DictReader(open(sys.argv[1], newline=""))])
rows = sentence_transformers.SentenceTransformer("all-MiniLM-L6-v2").encode(texts.tolist())
embedding = umap.UMAP(n_components=5, min_dist=0, metric="cosine").fit_transform(rows)
labels = sklearn.cluster.HDBSCAN(10).fit_predict(embedding)
counts = CountVectorizer().fit_transform(" ".join(texts[labels == c]) for c in set(labels))
weights = counts.toarray() * numpy.log1p(counts.sum(1).mean() / counts.toarray().sum(0))
keywords = numpy.argsort(-weights)[:, :10]
pathlib.Path(sys.argv[2]).mkdir()
pathlib.Path(sys.argv[2], "labels.csv").write_text("\\n".join(f"0,{c}" for c in ["c", *labels]))
"""


def on_embeddings(method: Method) -> Method:
    """``method``, on the embeddings that dpsc's sentence encoder gives the texts."""

    def encode_texts(task: Task) -> Task:
        from dpsc_jax.pretrained import Pretrained

        encoder = Pretrained.find_for_texts("auto", task.x)
        return Task(encoder.encode(task.x)[0].features, task.y)

    return lambda task, seed: method(encode_texts(task) if task.x.ndim == 1 else task, seed)


def on_many_texts(method: Method) -> Method:
    """``method``, on ``COMMAND_TEXTS`` distinct texts: each also with a greeting or thanks."""

    def extend_texts(task: Task) -> Task:
        if task.x.ndim > 1:
            raise FileNotFoundError("this needs texts")
        texts = np.concatenate([start + task.x + end for start, end in AFFIXES])
        return Task(texts[:COMMAND_TEXTS], np.tile(task.y, len(AFFIXES))[:COMMAND_TEXTS])

    return lambda task, seed: method(extend_texts(task), seed)


def write_texts(task: Task, directory: Path) -> Path:
    pl.DataFrame({"text": task.x.tolist()}).write_csv(directory / "texts.csv")
    return directory / "texts.csv"


def build_dpsc_command(source: Path, _: int, out: Path) -> list[object]:
    return [sys.executable, "-m", "dpsc_app.cli", "cluster", source, "-o", out]


def build_peer_command(source: Path, _: int, out: Path) -> list[object]:
    return [get_torch_python(), "-c", PEER_SCRIPT, source, out]


METHODS = {
    "DPSC, no k": methods.dpsc(auto=True),
    "UMAP + HDBSCAN, no k": on_embeddings(methods.umap_hdbscan),
    "EVoC, no k": on_embeddings(methods.evoc),
    "Leiden, no k": on_embeddings(methods.leiden),
}
COMMANDS = {
    name: on_many_texts(time_commands(write_texts, runs))
    for name, runs in {
        "dpsc cluster": {"first run": build_dpsc_command, "second run": build_dpsc_command},
        "sentence-transformers + UMAP + HDBSCAN": {"run": build_peer_command},
    }.items()
}
