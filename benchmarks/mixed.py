"""Tables as people have them: categories, counts, words, and clean tables that are spoiled."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.preprocessing import normalize, scale

from dpsc_core.readers import read

CLASS_COLUMNS = {"penguins": "species", "mushroom": "type"}
UNLABELLED = ("wholesale", "mall_customers")
WORDS = {"tfidf": TfidfVectorizer, "words": CountVectorizer}
VARIABLE_GENES, MEAN_BINS = 2000, 20


def _with_codes(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    x = x.astype(float)
    x.flat[rng.choice(x.size, 5, replace=False)] = 9999
    return x


SPOILERS: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "codes": _with_codes,
    "coin": lambda x, rng: np.c_[x, rng.integers(2, size=len(x))],
    "noise": lambda x, rng: np.c_[x, rng.normal(size=(len(x), 10))],
    "gaps": lambda x, rng: np.where(rng.random(x.shape) < 0.1, np.nan, x),
    "exp": lambda x, _: np.exp(1.5 * scale(x.astype(float))),
}


def read_mixed(name: str, directory: Path) -> tuple[Any, np.ndarray] | None:
    """Return a frame or a sparse matrix with its classes, if ``name`` is one of those sets."""
    text, _, form = name.partition("-")
    if name in CLASS_COLUMNS:
        data = read(directory / "tables" / f"{name}.csv", labels=CLASS_COLUMNS[name])
        x, classes = data.rows, data.classes
    elif name in UNLABELLED:
        x = read(directory / "tables" / f"{name}.csv").rows
        classes = np.zeros(len(x))
    elif form == "text":
        data = read(directory / "text" / f"{text}.csv", labels="label")
        x, classes = data.rows, data.classes
    elif form in WORDS:
        texts = pl.read_csv(directory / "text" / f"{text}.csv")
        x = sparse.csr_array(
            WORDS[form](stop_words="english", min_df=2).fit_transform(texts["text"])
        )
        classes = texts["label"].to_numpy()
    elif name.startswith("sc_"):
        with np.load(directory / f"{name}.npz") as parts:
            stored = parts["data"], parts["indices"], parts["indptr"]
            x, classes = sparse.csr_array(stored, shape=tuple(parts["shape"])), parts["y"]
    else:
        return None
    return x, np.unique(np.asarray(classes), return_inverse=True)[1]


def as_peers_take_it(x: Any, seed: int) -> np.ndarray:
    """Prepare a table as its field does: Scanpy's recipe, LSA, or one-hot and unit variance."""
    if sparse.issparse(x) and x.dtype == np.float32:  # genes; words are stored as 64 bits
        return _scanpy_components(x, seed)
    if sparse.issparse(x):
        weights = TfidfTransformer().fit_transform(x) if x.dtype.kind == "i" else x
        return normalize(TruncatedSVD(100, random_state=seed).fit_transform(weights))
    frame = pl.DataFrame(x).fill_nan(None)
    numbers = frame.select(pl.selectors.numeric()).fill_null(strategy="mean").to_numpy()
    parts = [scale(numbers.astype(float))] if numbers.size else []
    parts += [column.to_dummies().to_numpy() for column in frame if not column.dtype.is_numeric()]
    return np.hstack(parts).astype(float)


def _scanpy_components(counts: sparse.csr_array, seed: int) -> np.ndarray:
    """Totals of 10,000, log1p, Seurat's 2,000 variable genes, scaling cut at 10, 50 components."""
    expressed = np.flatnonzero((counts > 0).sum(axis=0) >= 3)
    shares = 1e4 * normalize(counts[:, expressed].astype(float), "l1")
    mean = shares.mean(axis=0)
    dispersion = np.log((shares.power(2).mean(axis=0) - mean**2) / mean)
    level = np.log1p(mean)
    bins = np.digitize(level, np.linspace(level.min(), level.max(), MEAN_BINS + 1)[1:-1])
    for at in (bins == number for number in np.unique(bins)):
        dispersion[at] = scale(dispersion[at]) if at.sum() > 1 else 1
    genes = np.argsort(-dispersion)[:VARIABLE_GENES]
    scaled = scale(np.log1p(shares[:, genes].toarray())).clip(max=10)
    return PCA(50, random_state=seed).fit_transform(scaled)
