import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.preprocessing import normalize

from dpsc_core.graph.index import InvertedFile, build_index
from dpsc_core.graph.search import HOST_SEARCHER, build_knn_graph, find_nearest, select_top_k
from dpsc_core.graph.vectors import normalise_rows
from dpsc_core.runtime.blocks import split_rows
from dpsc_core.runtime.threads import concatenate_blocks, parallel_map
from dpsc_jax.search import DeviceSearcher

searchers = pytest.mark.parametrize(
    "searcher", [HOST_SEARCHER, DeviceSearcher()], ids=["host", "device"]
)


@pytest.mark.parametrize("seed", range(40))
def test_the_largest_of_each_row_are_those_of_a_stable_sort(seed):
    rng = np.random.default_rng(seed)
    n, width, m = rng.integers(1, [20, 2 ** rng.integers(1, 12), 40])
    values = np.float32(rng.integers(-3, rng.choice([-2, 3, 10**6]), (n, width)))
    values[rng.random(values.shape) < 0.1 * (seed % 2)] = -np.inf
    expected = np.argsort(-values, axis=1, kind="stable")[:, :m]
    found = select_top_k(values, m)
    assert np.array_equal(found.neighbours, expected)
    assert np.array_equal(found.weights, np.take_along_axis(values, expected, axis=1))


@searchers
@pytest.mark.parametrize("m", [6, 50])
def test_the_largest_products_may_all_be_negative(searcher, m):
    rng = np.random.default_rng(0)
    queries, targets, form = (rng.random((n, 5), np.float32) for n in (300, 40, 5))
    products = -queries @ form @ targets.T
    found = searcher.find_largest(-queries, targets, m, form)
    assert np.allclose(found.weights, -np.sort(-products)[:, :m], atol=1e-5)
    assert np.allclose(found.weights, np.take_along_axis(products, found.neighbours, 1), atol=1e-5)


@pytest.mark.parametrize("d", [1, 2, 30])
def test_nearest_rows_far_from_the_origin_and_among_copies(d):
    points = np.random.default_rng(d).normal(size=(700, d)) + 1e6
    points[1:9] = points[0]
    distances = cdist(points, points)
    assert np.array_equal(find_nearest(points[:9], points[9:]), distances[:9, 9:].argmin(axis=1))
    np.fill_diagonal(distances, np.inf)
    found = np.take_along_axis(distances, build_knn_graph(points, 5).neighbours, axis=1)
    assert np.allclose(found, np.sort(distances)[:, :5], atol=1e-4)


@pytest.mark.parametrize("n", [300, 9000])
def test_cells_find_nearly_all_the_exact_links(n):
    rng = np.random.default_rng(0)
    rows = normalise_rows(rng.normal(size=(n, 8))).astype(np.float32)
    cells = build_index(rows, rng)
    found = cells.search(HOST_SEARCHER.find_largest, rows, rows, 8, cells.cell_assignments)
    exact = HOST_SEARCHER.find_largest(rows, rows, 8)
    assert np.array_equal(found.neighbours[:, 0], np.arange(n))
    assert (found.neighbours[:, :, None] == exact.neighbours[:, None]).any(axis=2).mean() > 0.97
    assert np.allclose(found.weights, np.einsum("nd,nmd->nm", rows, rows[found.neighbours]))
    alone = cells.search(HOST_SEARCHER.find_largest, rows[7:8], rows, 8)
    assert np.array_equal(alone.neighbours, found.neighbours[7:8])


def test_a_cell_with_too_few_rows_gives_links_of_no_weight():
    rows = np.float32([[1, 0], [2, 0], [3, 0]])
    found = build_index(rows, np.random.default_rng(0)).search(
        HOST_SEARCHER.find_largest, rows[:1], rows, 5
    )
    assert found.neighbours.tolist() == [[2, 1, 0, 0, 0]]
    assert found.weights.tolist() == [[3, 2, 1, 0, 0]]


@pytest.mark.parametrize("axis", [0, 1])
def test_unit_length_is_scikit_learns(axis):
    rows = np.random.default_rng(0).normal(size=(6, 4)) * np.c_[[1, 0, 1e-20, 1, 1, 9]]
    assert np.allclose(normalise_rows(rows, axis), normalize(rows, axis=axis))


def test_blocks_join_in_order_even_inside_a_job():
    rows = np.arange(2002).reshape(-1, 2)
    nested = parallel_map(
        lambda k: concatenate_blocks(lambda b: k * rows[b], split_rows(1001, 2, 14)), [1, 2]
    )
    assert np.array_equal(nested, [rows, 2 * rows])
    assert np.array_equal(concatenate_blocks(rows.__getitem__, split_rows(1001, 2, 14)), rows)
    assert concatenate_blocks(rows.__getitem__, split_rows(0, 2)).shape == (0, 2)


def test_a_cell_that_lists_no_row_as_format_1_could_store():
    rows = np.float32([[1, 0], [0, 1]])
    cells = InvertedFile(rows, np.int32([[0, 1], [-1, -1]]))
    assert cells.search(HOST_SEARCHER.find_largest, rows, rows, 2).neighbours.tolist() == [
        [0, 1],
        [0, 0],
    ]
