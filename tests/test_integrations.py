"""The examples of docs/integrations.md, run as they are written."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.preprocessing import normalize

from dpsc_core.metrics import accuracy

PAGE = Path(__file__).parent.parent / "docs" / "integrations.md"
GROUPS = np.arange(240) % 3


def run(heading, **names):
    exec(re.search(rf"## {heading}.*?```python\n(.*?)```", PAGE.read_text("utf-8"), re.S)[1], names)
    return names


def test_a_pipeline_gives_frames():
    names = run("scikit-learn")
    assert names["latents"].index.equals(names["frame"].index)
    assert list(names["latents"][:0])[:2] == ["dpsc0", "dpsc1"]
    assert accuracy(names["frame"].target, names["labels"]) > 0.7


def test_anndata(tmp_path):
    anndata = pytest.importorskip("anndata")
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(0.2, 1, (3, 1500))[GROUPS] * rng.lognormal(0, 0.5, (240, 1)))
    adata = anndata.AnnData(sparse.csr_matrix(counts, dtype=np.float32))
    assert run("AnnData", adata=adata)["model"].preparation_.kind == "counts"
    adata.write_h5ad(tmp_path / "cells.h5ad")
    assert accuracy(GROUPS, anndata.read_h5ad(tmp_path / "cells.h5ad").obs.cluster.cat.codes) == 1


def test_bertopic():
    pytest.importorskip("bertopic")
    rng = np.random.default_rng(0)
    words = [["goal", "match", "team"], ["bank", "loan", "rate"], ["film", "actor", "scene"]]
    documents = [" ".join(rng.choice(words[group], 5)) for group in GROUPS]
    embeddings = normalize(rng.normal(size=(3, 50))[GROUPS] + rng.normal(0, 0.7, (240, 50)))
    names = run("BERTopic", documents=documents, embeddings=embeddings)
    assert accuracy(GROUPS, names["topics"]) == 1
    assert list(names["topic_model"].transform(documents, embeddings)[0]) == names["topics"]
