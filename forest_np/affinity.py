"""How alike a forest finds two rows, and each row's strongest edges by that measure.

The three affinities are those of Zhu, Loy and Gong, "Constructing Robust Affinity Graphs for
Spectral Clustering" (CVPR 2014).
"""

from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse

from dpsc_core.graph.edges import Edges
from dpsc_core.runtime.blocks import split_rows
from dpsc_core.validation import check_choice
from forest_np.trees import MAX_DEPTH, Forest, training_leaves

AFFINITIES = ("binary", "uniform", "adaptive")
EXACT_ROWS = 300  # up to here, path affinities are taken between all pairs
SHORTLIST = 3  # beyond, between a row and this many times as many leaf-mates as it keeps
MAX_LEAF_ROWS = 512
BLOCK_PAIRS = 2**19


class Paths(NamedTuple):
    """The way from the root to each leaf.

    ``turns`` holds a bit for each step, the first step highest. ``weights[leaf, j]`` is the total
    weight of the first ``j`` nodes below the root.
    """

    turns: np.ndarray
    depths: np.ndarray
    weights: np.ndarray


def affinity_matrix(forest: Forest, kind: str = "binary") -> np.ndarray:
    """Return the exact affinity of every pair of training rows, as a dense ``(n, n)`` array.

    Parameters
    ----------
    forest : Forest
    kind : {"binary", "uniform", "adaptive"}
        ``"binary"`` is the share of trees in which two rows reach the same leaf. The others are
        the mean over trees of the weight of the nodes that both rows pass, over the weight of the
        longer path, the root left out. A node weighs 1, or 1 / its number of rows.
    """
    check_choice("affinity", kind, AFFINITIES)
    leaves = training_leaves(forest)
    if kind == "binary":
        incidence = _build_incidence(leaves, len(forest.leaf_sizes))
        return (incidence @ incidence.T).toarray() / np.float32(leaves.shape[1])
    paths = _compute_leaf_paths(forest, kind)
    blocks = split_rows(len(leaves), leaves.size, BLOCK_PAIRS)
    return np.concatenate(
        [_compute_path_affinity(paths, leaves[b, None], leaves[None]) for b in blocks]
    )


def strongest_links(
    forest: Forest,
    n_links: int,
    kind: str = "binary",
    *,
    new_leaves: np.ndarray | None = None,
    n_jobs: int | None = None,
) -> Edges:
    """Connect each row to the ``n_links`` training rows with which it has the highest affinity.

    Time and memory grow in proportion to the number of rows.

    Parameters
    ----------
    forest : Forest
    n_links : int
    kind : {"binary", "uniform", "adaptive"}
        See :func:`affinity_matrix`. The values are always exact. Beyond 300 training rows, uniform
        and adaptive edges are sought among the rows that share most leaves with a row.
    new_leaves : ndarray of shape (m, n_trees), optional
        The rows to connect. By default the training rows, and none is connected to itself.
    n_jobs : int, optional
        Threads.

    Returns
    -------
    Edges
        Affinities from 0 to 1. A row with too few leaf-mates has edges of weight 0.
    """
    check_choice("affinity", kind, AFFINITIES)
    n_trees, n = forest.members.shape
    members = _build_leaf_members(forest)
    paths = None if kind == "binary" else _compute_leaf_paths(forest, kind)
    leaves = training_leaves(forest) if new_leaves is None or paths is not None else new_leaves
    queries = leaves if new_leaves is None else new_leaves

    def find_edges(block: slice) -> Edges:
        own = np.arange(block.start, block.stop) if new_leaves is None else None
        if paths is None:
            return _find_most_shared(queries[block], members, n_links, own)
        if n <= EXACT_ROWS:
            others = np.tile(np.arange(n, dtype=np.int32), (len(queries[block]), 1))
            allowed = others != (-1 if own is None else own[:, None])
        else:
            others, shared = _find_most_shared(queries[block], members, SHORTLIST * n_links, own)
            allowed = shared > 0
        weights = _compute_path_affinity(paths, queries[block, None], leaves[others]) * allowed
        order = np.argsort(-weights, axis=1, kind="stable")[:, :n_links]
        return Edges(*(np.take_along_axis(part, order, axis=1) for part in (others, weights)))

    pairs_per_tree = members.nnz // members.shape[0] + 1 if paths is None else SHORTLIST * n_links
    blocks = split_rows(len(queries), n_trees * pairs_per_tree, BLOCK_PAIRS)
    parallel = Parallel(n_jobs if len(blocks) > 1 else 1, prefer="threads", require="sharedmem")
    return Edges.concatenate(parallel(map(delayed(find_edges), blocks)))


def _build_leaf_members(forest: Forest) -> sparse.csr_array:
    """Return which rows each leaf holds: ``(n_leaves, n)``."""
    n_trees, n = forest.members.shape
    rows, sizes = forest.members.ravel(), forest.leaf_sizes
    # Rows that no test can part end in one leaf, whose pairs would be too many to count.
    if sizes.max() > MAX_LEAF_ROWS:
        rank = np.arange(len(rows)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        rows, sizes = rows[rank < MAX_LEAF_ROWS], np.minimum(sizes, MAX_LEAF_ROWS)
    return _build_indicator(rows, sizes, n, n_trees)


def _build_incidence(leaves: np.ndarray, n_leaves: int) -> sparse.csr_array:
    n, n_trees = leaves.shape
    return _build_indicator(leaves.ravel(), np.full(n, n_trees), n_leaves, n_trees)


def _build_indicator(
    columns: np.ndarray, lengths: np.ndarray, width: int, n_trees: int
) -> sparse.csr_array:
    """Return a sparse array of ones, in the smallest type that can count the trees."""
    starts = np.zeros(len(lengths) + 1, np.int32 if len(columns) < 2**31 else np.int64)
    np.cumsum(lengths, out=starts[1:])
    ones = np.ones(len(columns), np.min_scalar_type(n_trees))
    return sparse.csr_array((ones, columns, starts), shape=(len(lengths), width))


def _find_most_shared(
    leaves: np.ndarray, members: sparse.csr_array, n_links: int, own: np.ndarray | None
) -> Edges:
    counts = _build_incidence(leaves, members.shape[0]) @ members
    lengths = np.diff(counts.indptr)
    if own is not None:
        counts.data[counts.indices == np.repeat(own, lengths)] = 0
    width = max(lengths.max(), n_links)
    # Keys made unique by position break ties in the same way whatever else is in the block.
    positions = np.arange(width)
    keys = np.zeros((len(leaves), width), np.min_scalar_type(-width * (leaves.shape[1] + 1)))
    keys[positions < lengths[:, None]] = counts.data
    keys = keys * width + positions.astype(keys.dtype)
    keys.partition(width - n_links, axis=1)
    shared, position = np.divmod(np.sort(keys[:, -n_links:], axis=1)[:, ::-1], width)
    stored = np.pad(counts.indices, (0, 1)).astype(np.int32)
    neighbours = stored[np.where(shared > 0, counts.indptr[:-1, None] + position, -1)]
    return Edges(neighbours, shared.astype(np.float32) / leaves.shape[1])


def _compute_leaf_paths(forest: Forest, kind: str) -> Paths:
    n_leaves, n_levels = len(forest.leaf_sizes), len(forest.levels)
    child_sizes, below = [], np.empty(0, np.int32)
    for level in reversed(forest.levels):
        # A negative child counts from the end, where the leaves lie in reverse.
        sizes = np.concatenate([below, forest.leaf_sizes[::-1]])[level.children]
        child_sizes.append(sizes)
        below = sizes.sum(axis=1)
    paths = Paths(
        np.zeros(n_leaves, np.int64),
        np.zeros(n_leaves, np.int32),
        np.zeros((n_leaves, n_levels + 1), np.float32),
    )
    n_roots = np.count_nonzero(forest.roots >= 0)
    turns, weights = np.zeros(n_roots, np.int64), np.zeros((n_roots, 1), np.float32)
    for depth, level in enumerate(forest.levels, start=1):
        children, sizes = level.children.ravel(), child_sizes.pop().ravel()
        turns = (turns[:, None] + (np.arange(2) << (MAX_DEPTH - depth))).ravel()
        weights = np.repeat(weights, 2, axis=0)
        step = 1 / np.maximum(sizes, 1) if kind == "adaptive" else 1
        weights = np.column_stack([weights, (weights[:, -1] + step).astype(np.float32)])
        ends = children < 0
        leaf = ~children[ends]
        paths.turns[leaf], paths.depths[leaf] = turns[ends], depth
        paths.weights[leaf, : depth + 1] = weights[ends]
        onward = np.flatnonzero(~ends)[np.argsort(children[~ends])]
        turns, weights = turns[onward], weights[onward]
    return paths


def _compute_path_affinity(paths: Paths, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the affinity of rows whose leaves, along the last axis, broadcast together."""
    depth, other_depth = paths.depths[first], paths.depths[second]
    differing_bits = np.frexp(paths.turns[first] ^ paths.turns[second])[1]
    shared = paths.weights[first, np.minimum(MAX_DEPTH - differing_bits, depth)]
    # Of two paths with as many nodes, the heavier counts as the longer.
    longer = np.maximum(
        paths.weights[first, depth] * (depth >= other_depth),
        paths.weights[second, other_depth] * (other_depth >= depth),
    )
    return np.divide(shared, longer, out=np.ones_like(shared), where=longer > 0).mean(axis=-1)
