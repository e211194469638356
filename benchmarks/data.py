"""The data sets by name: ``coil20``, ``mnist:5k`` (rows), ``pie5:10`` (classes), or both in turn.

``usps:unequal`` keeps from a tenth to all of each class. ``usps:dominant`` has five classes, of
which one holds five rows in six.
``usps:tail`` keeps 10^(-c/(k-1)) of class c, and at most 4,000 rows; ``usps:r4000`` is a random
draw. ``digits:copies8`` has each row 8 times with noise, and ``digits:copies`` 1 to 50 times.
``orl:noisy`` adds Gaussian noise, and ``orl:half`` halves the height and width. ``wine:codes``,
``:coin``, ``:noise``, ``:gaps`` and ``:exp`` spoil a table, and ``bbc-tfidf`` and ``bbc-words`` are
a text's words; ``bbc-text`` is the texts themselves.
"""

import atexit
import shutil
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn import datasets
from sklearn.preprocessing import normalize

from benchmarks.mixed import SPOILERS, read_mixed
from dpsc_core.readers import read_array
from dpsc_core.runtime.blocks import split_rows

QUICK_ROWS = 150
DOMINANT_SHARES = np.array([1, 0.1, 0.05, 0.03, 0.02])
NOISE = 0.05  # of the range of the pixels
COPY_NOISE = 0.05  # of the spread of all values
TAIL_ROWS = 4000
GAUSSIAN_SIZES = np.array([175, 250, 375])
GAUSSIAN_CENTRES = np.array([[0, 0], [3.5, 0], [1.75, 3]])


class Task(NamedTuple):
    """Shuffled rows, and their classes, which only ever score a result.

    A set with several published labellings has one in each column of ``y``.
    """

    x: np.ndarray
    y: np.ndarray

    @property
    def n_classes(self) -> int:
        return len(np.unique(self.y[self.y >= 0]))  # -1 marks noise


def generate_embeddings(
    n_rows: int, n_topics: int, seed: int, part: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Unit rows of 384 columns: topics of unequal size in 48 dimensions, with noise in all.

    Each ``part`` has the same topics, with other noise.
    """
    rng = np.random.default_rng(seed)
    shares = np.geomspace(1, 0.2, n_topics)
    y = rng.choice(n_topics, n_rows, p=shares / shares.sum())
    topics, axes = (rng.standard_normal(s, np.float32) for s in ((n_topics, 48), (48, 384)))
    x = np.empty((n_rows, 384), np.float32)
    rng = np.random.default_rng([seed, part]) if part else rng
    for block in split_rows(*x.shape):
        near = topics[y[block]] + 0.8 * rng.standard_normal((len(y[block]), 48), np.float32)
        x[block] = normalize(near @ axes + 3 * rng.standard_normal(x[block].shape, np.float32))
    return x, y


GENERATED: dict[str, Callable[[int], tuple[np.ndarray, np.ndarray]]] = {
    "digits": lambda _: (datasets.load_digits().images, datasets.load_digits().target),
    "digit-table": lambda _: datasets.load_digits(return_X_y=True),
    "iris": lambda _: datasets.load_iris(return_X_y=True),
    "circles": lambda seed: datasets.make_circles(1000, noise=0.05, factor=0.5, random_state=seed),
    "wine": lambda _: datasets.load_wine(return_X_y=True),
    "moons": lambda seed: datasets.make_moons(2000, noise=0.07, random_state=seed),
    "gaussians": lambda seed: datasets.make_blobs(
        GAUSSIAN_SIZES, centers=GAUSSIAN_CENTRES, random_state=seed
    ),
    "blobs-100k": lambda seed: datasets.make_blobs(10**5, 32, centers=20, random_state=seed),
    "topics-100k": partial(generate_embeddings, 10**5, 30),
    "topics-1m": partial(generate_embeddings, 10**6, 30),
    "100-topics": partial(generate_embeddings, 30_000, 100),
    "1000-topics": partial(generate_embeddings, 30_000, 1000),
}


def load(name: str, seed: int, directory: Path | None) -> Task:
    """Return the set ``name``, with the subset and order that ``seed`` draws.

    With no ``directory``, every name gives the same few generated images: the quick mode.
    """
    rng = np.random.default_rng(seed)
    base, *subsets = name.split(":")
    if directory is None:
        return _stand_in(rng) if base != "gaussians" else Task(*GENERATED[base](seed))
    x, y = GENERATED[base](seed) if base in GENERATED else read_set(base, directory)
    for subset in subsets or [""]:
        x, y = _subset(x, y, subset, rng)
    return Task(x, y)


def _subset(x: np.ndarray, y: np.ndarray, subset: str, rng: np.random.Generator) -> Task:
    classes, rows = np.unique(y), np.arange(len(y))
    if subset == "noisy":
        x = x + rng.normal(0, NOISE * np.ptp(x), x.shape)
    elif subset in SPOILERS:
        x = SPOILERS[subset](x, rng.spawn(1)[0])  # leaves the order as the clean table has it
    elif subset == "half":
        x = x.reshape(len(x), x.shape[1] // 2, 2, x.shape[2] // 2, 2).mean(axis=(2, 4))
    elif subset.endswith("k"):
        each = int(subset[:-1]) * 1000 // len(classes)
        rows = np.concatenate([rng.choice(rows[y == c], each, replace=False) for c in classes])
    elif subset == "tail":
        shares = np.geomspace(1, 0.1, len(classes))
        parts = (rng.permutation(rows[y == c]) for c in classes)
        rows = np.concatenate([p[: round(s * len(p))] for p, s in zip(parts, shares, strict=True)])
        rows = rng.permutation(rows)[:TAIL_ROWS]
    elif subset == "dominant":
        pools = [rng.permutation(rows[y == c]) for c in rng.permutation(classes)[:5]]
        pools.sort(key=len, reverse=True)
        sizes = (min(len(pools[0]), 3000) * DOMINANT_SHARES).clip(15).astype(int)
        rows = np.concatenate([pool[:size] for pool, size in zip(pools, sizes, strict=False)])
    elif subset.startswith("copies"):
        counts = int(subset[6:]) if subset[6:] else rng.integers(1, 51, len(x))
        x, y = x.repeat(counts, axis=0), y.repeat(counts)
        rows, x = (
            np.arange(len(y)),
            x + COPY_NOISE * x.std() * rng.standard_normal(x.shape, np.float32),
        )
    elif subset.startswith("r"):
        rows = rng.permutation(rows)[: int(subset[1:])]
    elif subset == "unequal":
        shares = rng.permutation(np.geomspace(0.1, 1, len(classes)))
        rows = rows[rng.random(len(y)) < shares[np.searchsorted(classes, y)]]
    elif subset:
        rows = rows[np.isin(y, rng.choice(classes, int(subset), replace=False))]
    rows = rng.permutation(rows)
    return Task(x[rows], y[rows])


def list_labelled_sets(directory: Path) -> list[str]:
    """Return the sets in ``directory`` that the scorer may train on: all but the public shapes."""
    paths = [*directory.glob("*.npz"), *directory.glob("suites/tables/*.npz")]
    names = [path.relative_to(directory).with_suffix("").as_posix() for path in paths]
    names += [path.stem for path in directory.glob("photos/*.zip")]
    names += [f"{path.stem}-tfidf" for path in directory.glob("text/*.csv")]
    return sorted(name for name in names if not name.startswith("shape_"))


@cache
def read_set(name: str, directory: Path) -> tuple[np.ndarray, np.ndarray]:
    """Read ``NAME.npz`` (arrays x and y), IDX files in ``NAME/``, or ``photos/NAME.zip``."""
    if mixed := read_mixed(name, directory):
        return mixed
    if (archive := directory / "photos" / f"{name}.zip").exists():
        unpacked = Path(tempfile.mkdtemp())
        atexit.register(shutil.rmtree, unpacked)
        shutil.unpack_archive(archive, unpacked)
        files = sorted(unpacked.glob("*/*"))
        return np.array(files), np.unique([f.parent.name for f in files], return_inverse=True)[1]
    if (directory / name).is_dir():
        x, y = (
            np.concatenate(
                [read_array(directory / name / f"{p}-{kind}") for p in ("train", "t10k")]
            )
            for kind in ("images-idx3-ubyte.gz", "labels-idx1-ubyte.gz")
        )
        return x, y
    with np.load(directory / f"{name}.npz") as arrays:
        return arrays["x"], arrays["references"].T if "references" in arrays else arrays["y"]


def _stand_in(rng: np.random.Generator) -> Task:
    y = rng.permutation(np.arange(QUICK_ROWS) % 3)
    x = rng.uniform(0, 200, (3, 8, 8))[y] + rng.uniform(0, 55, (QUICK_ROWS, 8, 8))
    return Task(x.astype(np.uint8), y)
