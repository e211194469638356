"""The pure functions: they compose under jit and vmap, and lower for accelerators."""

import jax
import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_blobs

from dpsc_core.graph.edges import build_symmetric_graph
from dpsc_core.graph.eigen import compute_laplacian_spectrum
from dpsc_core.graph.search import build_knn_graph
from dpsc_core.graph.vectors import normalise_rows
from dpsc_core.metrics import accuracy
from dpsc_jax import core, initializers
from dpsc_jax.graph import find_largest_products

DIGITS = load_digits()
IS_KEPT = np.isin(DIGITS.target, [0, 3, 4, 6])
IMAGES, CLASSES = (
    np.float32(DIGITS.images[IS_KEPT, ..., None] / 16)[:200],
    DIGITS.target[IS_KEPT][:200],
)
TABLE = (IMAGES - IMAGES.mean(axis=0)).reshape(200, -1) * 4


def embed_rows(key, rows):
    keys, autoencoder = jax.random.split(key, 4), core.create_autoencoder(rows.shape)
    params = core.init(keys[0], autoencoder, rows)
    if rows.ndim > 2:
        params, _ = core.train_projection(keys[1], autoencoder, params, rows, step_count=5)
    weights, terms = core.train(keys[2], autoencoder, params, rows, step_count=4)
    graph = core.build_neighbour_graph(core.encode(autoencoder, weights.network, rows), ridge=100)
    return core.embed_graph(keys[3], graph, 4), terms


@pytest.mark.parametrize("rows", [IMAGES, TABLE], ids=["images", "table"])
def test_rows_to_embedding_under_one_jit_and_vmap(rows):
    keys = jax.random.split(jax.random.key(0), 2)
    embeddings, terms = jax.jit(jax.vmap(embed_rows, (0, None)))(keys, rows)
    assert all(term.shape == (2, 4) and (term > 0).all() for term in terms[:4])
    assert not np.allclose(*embeddings)
    for embedding in embeddings:
        assert accuracy(CLASSES, KMeans(4, n_init=3, random_state=0).fit_predict(embedding)) > 0.95


def test_the_core_lowers_for_accelerators():
    export = jax.export.export(jax.jit(embed_rows), platforms=["cuda", "tpu"])
    exported = export(jax.random.key(0), IMAGES)
    assert exported.platforms == ("cuda", "tpu")
    assert exported.out_avals[0].shape == (200, 4)


@pytest.mark.parametrize(("target_count", "count"), [(5, 5), (130, 20), (3000, 7)])
def test_tiled_search_equals_sorting(target_count, count):
    rng = np.random.default_rng(0)
    queries, targets = rng.random((50, 6), np.float32), -rng.random((target_count, 6), np.float32)
    products = queries @ targets.T
    neighbours, weights = find_largest_products(queries, targets, count)
    assert np.allclose(weights, -np.sort(-products, axis=1)[:, :count], atol=1e-6)
    assert np.allclose(np.take_along_axis(products, np.asarray(neighbours), 1), weights, atol=1e-6)


def test_the_embedding_spans_the_laplacians_first_eigenvectors():
    edges = build_knn_graph(make_blobs(500, 4, centers=5, cluster_std=2, random_state=0)[0], 10)
    spectrum = compute_laplacian_spectrum(
        build_symmetric_graph(edges.matrix()), 5, np.random.default_rng(0)
    )
    embedding = core.embed_graph(jax.random.key(0), edges, 5)
    assert subspace_angles(normalise_rows(spectrum.vectors), embedding).max() < 0.02


def test_initialisers_agree_in_numpy_and_jax():
    autoencoder = core.create_autoencoder(IMAGES.shape)
    similarities = []
    for images in IMAGES, jax.numpy.asarray(IMAGES):
        params = initializers.init_conv(autoencoder, images, 1.0, np.random.default_rng(0))[0]
        latents = core.encode(autoencoder, params, IMAGES)
        similarities.append(latents @ latents.T)
    assert np.allclose(*similarities, atol=0.02)
