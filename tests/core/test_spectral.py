import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from dpsc_core import spectral_clustering
from dpsc_core.graph.edges import Edges, build_balanced_graph
from dpsc_core.graph.eigen import DIRECT_ROWS, TOLERANCE, compute_laplacian_spectrum
from dpsc_core.graph.labels import tally_votes
from dpsc_core.metrics import accuracy


@pytest.fixture(autouse=True, params=[200, DIRECT_ROWS], ids=["iterative", "default"])
def select_solver(request, monkeypatch):
    """Most of these graphs are small enough for the dense solver, so the other is forced too."""
    monkeypatch.setattr("dpsc_core.graph.eigen.DIRECT_ROWS", request.param)


def planted(sizes, leak, seed=0):
    rng = np.random.default_rng(seed)
    classes = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    edges = rng.random((len(classes),) * 2) < np.where(classes[:, None] == classes, 0.3, leak)
    return (edges | edges.T).astype(float), classes


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize("embedding", ["classic", "wide"])
@pytest.mark.parametrize("leak", [0, 0.002])
def test_planted_groups_are_found(form, embedding, leak):
    affinity, classes = planted([150, 100, 60, 40], leak)
    labels = spectral_clustering(form(affinity), 4, embedding=embedding, random_state=0)
    assert accuracy(classes, labels) == 1


def test_surplus_components_are_not_cut():
    affinity, classes = planted([40] * 9, 0)
    labels = spectral_clustering(affinity, 4)
    assert len(set(labels)) == 4
    assert len(set(zip(classes, labels, strict=True))) == 9


@pytest.mark.parametrize("leak", [0, 0.01])
def test_spectrum_matches_a_full_decomposition(leak):
    affinity, _ = planted([50] * 9, leak)
    root = np.sqrt(affinity.sum(axis=1))
    expected = np.linalg.eigvalsh(np.eye(450) - affinity / np.outer(root, root))[:12]
    found = compute_laplacian_spectrum(sparse.csr_array(affinity), 12, np.random.default_rng(0))
    assert np.allclose(found.values, expected, rtol=TOLERANCE, atol=1e-5)


@pytest.mark.parametrize(
    ("affinity", "cause"),
    [
        (np.ones((2, 3)), "square"),
        (-np.ones((3, 3)), "non-negative"),
        (np.full((3, 3), np.nan), "finite"),
        (np.triu(np.ones((3, 3))), "symmetric"),
    ],
)
def test_bad_affinities(affinity, cause):
    with pytest.raises(ValueError, match=cause):
        spectral_clustering(affinity, 2)


def test_balanced_graph_is_symmetric_with_even_degrees():
    rng = np.random.default_rng(0)
    neighbours = np.argsort(rng.random((80, 80)) + np.eye(80), axis=1)[:, :6]
    graph = build_balanced_graph(Edges(neighbours, rng.normal(1, 0.5, (80, 6)))).toarray()
    assert np.allclose(graph, graph.T)
    assert graph.min() == 0
    assert np.allclose(graph.sum(axis=1), 1, atol=0.02)


def test_vote_margin():
    edges = sparse.csr_array([[0.5, 0.25, 0.25], [0, 0, 2.0]])
    winners, margins = tally_votes(edges, np.array([0, 0, 1]))
    assert winners.tolist() == [0, 1]
    assert margins.tolist() == [0.5, 1]


@pytest.mark.parametrize("contrast", [1e-1, 1e-2, 1e-3])
@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_faint_clusters_on_a_uniform_background_are_found(contrast, apart, form):
    rng, groups = np.random.default_rng(0), np.arange(600) % 6
    noise = rng.random((600, 600))
    affinity = 1 + contrast * ((groups[:, None] == groups) + noise + noise.T)
    if apart:
        affinity *= groups[:, None] % 2 == groups % 2
    assert accuracy(groups, spectral_clustering(form(affinity), 6, random_state=0)) == 1


def test_a_large_graph_is_reordered_and_multiplied_in_parts_to_the_same_spectrum(monkeypatch):
    edges = sparse.random_array((900, 900), density=0.008, rng=0, format="csr")
    graph = edges + edges.T
    whole = compute_laplacian_spectrum(graph, 6, np.random.default_rng(0))
    monkeypatch.setattr("dpsc_core.graph.eigen.LARGE_ROWS", 400)
    parts = compute_laplacian_spectrum(graph, 6, np.random.default_rng(0))
    assert np.allclose(whole.values, parts.values, atol=1e-3)
    assert abs(whole.vectors[:, 0] @ parts.vectors[:, 0]) > 0.99


def test_an_eigensolver_that_has_not_converged_says_so(monkeypatch):
    monkeypatch.setattr("dpsc_core.graph.eigen.MAX_ROUNDS", 1)
    path = sparse.diags_array([np.ones(2999)] * 2, offsets=[1, -1])
    with pytest.warns(ConvergenceWarning, match="eigensolver"):
        spectral_clustering(path, 3)
