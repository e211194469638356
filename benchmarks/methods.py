"""What is measured. A method takes a task and a seed, and returns its figures."""

import time
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.cluster import HDBSCAN, AgglomerativeClustering, KMeans, SpectralClustering
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.neighbors import KernelDensity, kneighbors_graph
from sklearn.preprocessing import normalize, scale

import dpsc_jax
import forest_np
from benchmarks.data import GAUSSIAN_CENTRES, GAUSSIAN_SIZES, Task
from benchmarks.mixed import as_peers_take_it
from dpsc_core import metrics, spectral_clustering

type Figures = dict[str, float]
type Method = Callable[[Task, int], Figures]
type Labeller = Callable[[np.ndarray, int, int], np.ndarray]


def scored(label: Labeller, auto: bool = False) -> Method:
    """Time ``label(x, n_clusters, seed)``, and score it. It never sees the classes.

    Of several reference labellings, each with its own count unless ``auto``, the one with the
    highest ARI counts, as in Gagolewski's suite.
    """

    def method(task: Task, seed: int) -> Figures:
        @cache
        def run(n_clusters: int) -> tuple[np.ndarray, float]:
            start = time.perf_counter()
            return label(task.x, n_clusters, seed), time.perf_counter() - start

        def score(reference: np.ndarray) -> Figures:
            labels, seconds = run(0 if auto else Task(task.x, reference).n_classes)
            classes, found = reference[reference >= 0], labels[reference >= 0]
            return {
                "seconds": seconds,
                "acc": 100 * metrics.accuracy(classes, found),
                "ari": 100 * adjusted_rand_score(classes, found),
                "nmi": 100 * metrics.nmi(classes, found),
                "purity": 100 * metrics.purity(classes, found),
                "clusters": len(np.unique(labels[labels >= 0])),
            }

        return max(map(score, np.atleast_2d(task.y.T)), key=lambda figures: figures["ari"])

    return method


def dpsc(preset: str = "default", auto: bool = False, **changes: Any) -> Method:
    """DPSC, with ``changes`` to a preset's settings."""

    def label(x: np.ndarray, k: int, seed: int) -> np.ndarray:
        return dpsc_jax.DPSC(
            "auto" if auto else k,
            preset=dpsc_jax.PRESETS[preset].with_changes(**changes),
            random_state=seed,
        ).fit_predict(x)

    return scored(label, auto)


def forest(estimator: Any = forest_np.ForestClustering, auto: bool = False, **given: Any) -> Method:
    """A forest estimator with the ``given`` parameters."""

    def label(x: np.ndarray, k: int, seed: int) -> np.ndarray:
        return estimator("auto" if auto else k, random_state=seed, **given).fit_predict(x)

    return scored(label, auto)


def refitted(make: Callable[[int], Any]) -> Method:
    """The ARI between a fit of ``make(seed)`` and a second one on 90% of the rows."""

    def method(task: Task, seed: int) -> Figures:
        subset = task.x[: len(task.x) * 9 // 10]
        first, second = make(seed).fit_predict(task.x), make(seed + 100).fit_predict(subset)
        return {"ari": 100 * adjusted_rand_score(first[: len(second)], second)}

    return method


def peer(make: Callable[[int, int], Any]) -> Method:
    """The estimator ``make(n_clusters, seed)``, on flat rows."""
    return scored(lambda x, k, seed: make(k, seed).fit_predict(_flat(x)))


def standardised(method: Method) -> Method:
    """``method`` on a table's columns at unit variance, as its user would prepare them.

    Images and unit-length embeddings stay as they are. Other kinds get their field's recipe.
    """

    def prepared(task: Task, seed: int) -> Figures:
        if not isinstance(task.x, np.ndarray) or np.isnan(task.x).any():
            return method(Task(as_peers_take_it(task.x, seed), task.y), seed)
        x = task.x if task.x.ndim > 2 else task.x.astype(np.float64)
        as_given = x.ndim > 2 or np.allclose(np.linalg.norm(x, axis=1), 1, atol=0.01)
        return method(Task(x if as_given else scale(x), task.y), seed)

    return prepared


kmeans = peer(lambda k, seed: KMeans(k, random_state=seed))
ward = peer(lambda k, _: AgglomerativeClustering(k))
spectral = peer(
    lambda k, seed: SpectralClustering(k, affinity="nearest_neighbors", random_state=seed)
)


@scored
def kmeans_on_unit_rows(x: Any, k: int, seed: int) -> np.ndarray:
    """The usual baseline for words: sparse rows of length 1, and ten starts."""
    rows = normalize(x if sparse.issparse(x) else _flat(x))
    return KMeans(k, n_init=10, random_state=seed).fit_predict(rows)


@scored
def gaussian_mixture(x: np.ndarray, k: int, seed: int) -> np.ndarray:
    """On at most 50 principal components: clusters have too few rows for covariances of pixels."""
    return GaussianMixture(k, random_state=seed).fit_predict(_components(x, seed))


def _umap_kmeans(**options: Any) -> Method:
    """UMAP is unseeded, since a seed holds it to one core."""
    return scored(lambda x, k, seed: KMeans(k, random_state=seed).fit_predict(_umap(x, **options)))


NEW_PIPELINE = {"compatibility_layout": False}  # which UMAP 0.6 offers beside its default
umap_kmeans, new_umap_kmeans = _umap_kmeans(), _umap_kmeans(**NEW_PIPELINE)


@scored
def ridge_on_pixels(x: np.ndarray, k: int, seed: int) -> np.ndarray:
    """Self-expression with no network: the paper's affinity of a closed-form C, at λ = 10."""
    from dpsc_jax.affinity.paper import (
        paper_affinity,  # JAX would count in every method's memory
    )
    from dpsc_jax.self_expression import closed_form

    coef = np.array(closed_form(_flat(x), 10.0, zero_diagonal=False))
    np.fill_diagonal(coef, 0)
    return spectral_clustering(paper_affinity(coef), k, random_state=seed)


def make_umap(**options: Any) -> Any:
    """UMAP as it is set for clustering."""
    import umap

    return umap.UMAP(n_components=10, min_dist=0, **options)


def _umap(x: np.ndarray, **options: Any) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        return make_umap(**options).fit_transform(_flat(x))


@scored
def umap_hdbscan(x: np.ndarray, k: int, seed: int) -> np.ndarray:
    """BERTopic's smallest cluster, 10 rows. Rows called noise count as one more cluster."""
    return HDBSCAN(10, copy=True).fit_predict(_umap(x))


@scored
def evoc(x: np.ndarray, k: int, seed: int) -> np.ndarray:
    """EVoC at its defaults. It fails on under four columns, so those are repeated."""
    from evoc import EVoC

    flat = _flat(x)
    return EVoC().fit_predict(flat if flat.shape[1] > 3 else np.tile(flat, 4))


@scored
def leiden(x: np.ndarray, k: int, seed: int) -> np.ndarray:
    """As in Scanpy: resolution 1, on 15 neighbours among at most 50 principal components."""
    import igraph
    import leidenalg

    edges = kneighbors_graph(_components(x, seed), 15).tocoo()
    graph = igraph.Graph(len(x), np.transpose(edges.coords).tolist()).simplify()
    found = leidenalg.find_partition(graph, leidenalg.ModularityVertexPartition, seed=seed)
    return np.array(found.membership)


def with_known(rows_a_class: int) -> Method:
    """DPSC, told the class of the first few rows of each; only the other rows are scored."""

    def method(task: Task, seed: int) -> Figures:
        known = np.full(len(task.y), -1)
        for label in np.unique(task.y):
            known[np.flatnonzero(task.y == label)[:rows_a_class]] = label
        fit = scored(lambda x, k, s: dpsc_jax.DPSC(k, random_state=s).fit_predict(x, known=known))
        return fit(Task(task.x, np.where(known < 0, task.y, -1)), seed)

    return method


@scored
def dec(x: np.ndarray, k: int, seed: int) -> np.ndarray:
    """ClustPy's DEC at its defaults."""
    from clustpy.deep import DEC

    return DEC(k, random_state=seed).fit_predict(_flat(x))


@scored
def neighbour_graph(x: np.ndarray, k: int, seed: int) -> np.ndarray:
    """The forest's reduced input and spectral step, with ten nearest neighbours between them."""
    edges = kneighbors_graph(_reduced(x, seed), 10)
    return spectral_clustering(edges + edges.T, k, embedding="wide", random_state=seed)


@scored
def bayes_rule(x: np.ndarray, k: int, seed: int) -> np.ndarray:
    """The best possible labels for the set ``gaussians``, from its true parameters."""
    distances = np.square(x[:, None] - GAUSSIAN_CENTRES).sum(axis=2)
    return (np.log(GAUSSIAN_SIZES) - distances / 2).argmax(axis=1)


def synthetic_forest(task: Task, seed: int) -> Figures:
    """Only the fit of scikit-learn's real-against-synthetic forest, on the reduced input."""
    real = _reduced(task.x, seed)
    rows = np.vstack([real, np.random.default_rng(seed).permuted(real, axis=0)])
    start = time.perf_counter()
    RandomForestClassifier(200, n_jobs=-1, random_state=seed).fit(
        rows, np.repeat([1, 0], len(real))
    )
    return {"seconds": time.perf_counter() - start}


def density(make: Callable[[int, int], Any]) -> Method:
    """The mean log density of a held-out fifth. Whole numbers are dequantised to [0, 1) first."""

    def method(task: Task, seed: int) -> Figures:
        x = task.x.reshape(len(task.x), -1).astype(np.float64)
        if (x == x.round()).all():
            x = (x + np.random.default_rng(seed).random(x.shape)) / (x.max() + 1)
        held_out, model = len(x) // 5, make(task.n_classes, seed)
        return {"nats": float(model.fit(x[held_out:]).score_samples(x[:held_out]).mean())}

    return method


def tuned(estimator: Any, **grid: Any) -> Any:
    """``estimator``, tuned by likelihood on a split of the training rows."""
    return GridSearchCV(estimator, grid, cv=ShuffleSplit(1, test_size=0.2, random_state=0))


tuned_mixture = density(
    lambda _, seed: tuned(
        GaussianMixture(random_state=seed),
        n_components=[4, 8, 16, 32, 64],
        reg_covar=[1e-6, 1e-4],
    )
)
tuned_kde = density(lambda *_: tuned(KernelDensity(), bandwidth=np.geomspace(0.02, 0.2, 8)))


def _flat(x: np.ndarray) -> np.ndarray:
    flat = x.reshape(len(x), -1).astype(np.float32)
    return flat / flat.max() if x.ndim > 2 else flat


def _components(x: np.ndarray, seed: int) -> np.ndarray:
    return PCA(min(50, x[0].size), random_state=seed).fit_transform(_flat(x)).astype(np.float64)


def _reduced(x: np.ndarray, seed: int) -> np.ndarray:
    reduction = forest_np.fit_reduction(x, 50, np.random.default_rng(seed), may_straighten=True)
    return reduction.points(reduction.coordinates(x))
