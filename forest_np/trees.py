"""Growing trees a level at a time, and sending rows down them."""

from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from dpsc_core.runtime.blocks import split_rows
from forest_np.gain import Covariance, log_det_gain
from forest_np.splits import Splits, draw_splits, evaluate_splits

MAX_DEPTH = 52  # a path from the root fits in the digits of a float64
BATCH_ROWS = 2**17  # trees that are grown together hold about this many rows between them
CACHE_VALUES = 2**17


class Growth(NamedTuple):
    """How trees are grown.

    Attributes
    ----------
    n_trees : int
    leaf_size : int
        A node with more rows than this is split.
    schedule : tuple of str
        The kind of split at each depth, repeated for as long as the tree goes on.
    n_candidates : int
        Splits drawn at each node; the one with the highest gain is kept.
    covariance : {"diagonal", "full"}
    scored_rows : int
        Candidates are drawn from, and scored on, this many of a node's rows.
    """

    n_trees: int = 200
    leaf_size: int = 8
    schedule: tuple[str, ...] = ("gmm",)
    n_candidates: int = 5
    covariance: Covariance = "diagonal"
    scored_rows: int = 32


class Level(NamedTuple):
    """The nodes that split at one depth, in all the trees.

    ``children[i]`` is where a row goes if it fails and if it passes test ``i``: a node of the next
    level, or, when negative, the leaf ``~children[i]``.
    """

    splits: Splits
    children: np.ndarray


class Forest(NamedTuple):
    """Trees as flat arrays. Leaves are numbered through the whole forest, tree by tree.

    Attributes
    ----------
    roots : ndarray of shape (n_trees,)
        Coded like the children of a :class:`Level`.
    levels : tuple of Level
    leaf_sizes : ndarray of shape (n_leaves,)
        The number of training rows in each leaf.
    members : ndarray of shape (n_trees, n)
        Those rows, leaf after leaf.
    """

    roots: np.ndarray
    levels: tuple[Level, ...]
    leaf_sizes: np.ndarray
    members: np.ndarray


def grow_forest(
    points: np.ndarray, growth: Growth, rng: np.random.Generator, n_jobs: int | None = None
) -> Forest:
    """Grow trees on ``points`` of shape ``(n, d)``.

    Batches of trees go through joblib, each with its own seed, so the result depends neither on
    ``n_jobs`` nor on the backend.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> forest = grow_forest(rng.normal(size=(100, 3)), Growth(n_trees=4, leaf_size=8), rng)
    >>> training_leaves(forest).shape, int(forest.leaf_sizes.max())
    ((100, 4), 8)
    """
    points = np.ascontiguousarray(points, np.float32)
    batches = split_rows(growth.n_trees, len(points), BATCH_ROWS)
    forests = Parallel(n_jobs if len(batches) > 1 else 1, prefer="threads")(
        delayed(_grow_batch)(points, growth._replace(n_trees=batch.stop - batch.start), seed)
        for batch, seed in zip(batches, rng.integers(2**63, size=len(batches)), strict=True)
    )
    return _join(forests)


def training_leaves(forest: Forest) -> np.ndarray:
    """Return the leaf of each training row in each tree: ``(n, n_trees)``."""
    numbers = np.arange(len(forest.leaf_sizes), dtype=np.int32)
    leaves = np.repeat(numbers, forest.leaf_sizes).reshape(forest.members.shape)
    for tree, rows in zip(leaves, forest.members, strict=True):
        tree[rows] = tree.copy()
    return leaves.T


def find_leaves(forest: Forest, points: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
    """Return the leaf that each of ``points`` ``(n, d)`` reaches in each tree: ``(n, n_trees)``."""
    points = np.ascontiguousarray(points, np.float32)
    blocks = split_rows(len(points), len(forest.roots), BATCH_ROWS)
    parallel = Parallel(n_jobs if len(blocks) > 1 else 1, prefer="threads", require="sharedmem")
    return np.concatenate(parallel(delayed(_descend)(forest, points[block]) for block in blocks))


def _descend(forest: Forest, points: np.ndarray) -> np.ndarray:
    positions = np.repeat(forest.roots, len(points))
    for level in forest.levels:
        moving = np.flatnonzero(positions >= 0)
        if not len(moving):
            break
        nodes = positions[moving]
        positions[moving] = level.children[
            nodes, _route(level.splits, nodes, points, moving % len(points)).view(np.uint8)
        ]
    return ~positions.reshape(-1, len(points)).T


def _route(splits: Splits, nodes: np.ndarray, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    blocks = split_rows(len(rows), points.shape[1], CACHE_VALUES)
    return np.concatenate(
        [evaluate_splits(splits, nodes[b], points.take(rows[b], axis=0)) for b in blocks]
    )


def _grow_batch(points: np.ndarray, growth: Growth, seed: int) -> Forest:
    rng, n = np.random.default_rng(seed), len(points)
    trees, sizes = np.arange(growth.n_trees), np.full(growth.n_trees, n)
    # The rows of all open nodes, node after node, in random order within each.
    rows = np.concatenate([rng.permutation(n) for _ in trees])
    stuck = np.zeros(len(trees), bool)
    tests, ends_by_depth, finished = [], [], []
    for depth in range(MAX_DEPTH + 1):
        ends = (sizes <= growth.leaf_size) | stuck | (depth == MAX_DEPTH)
        ends_by_depth.append(ends)
        if ends.any():
            ended = np.repeat(ends, sizes)
            finished.append((trees[ends], sizes[ends], rows[ended]))
            trees, sizes, rows = trees[~ends], sizes[~ends], rows[~ended]
        if not len(sizes):
            break
        starts = np.cumsum(sizes) - sizes
        kind = growth.schedule[depth % len(growth.schedule)]
        splits = _choose_splits(kind, points, rows, starts, sizes, growth, rng)
        passed = _route(splits, np.repeat(np.arange(len(sizes)), sizes), points, rows)
        tests.append(splits if kind == "quadratic" else _as_int8(splits))
        n_passed = np.add.reduceat(passed, starts, dtype=np.intp)
        stuck = np.tile((n_passed == 0) | (n_passed == sizes), 2)
        rows = np.concatenate([rows.compress(~passed), rows.compress(passed)])
        trees, sizes = np.tile(trees, 2), np.concatenate([sizes - n_passed, n_passed])
    return _assemble(tests, ends_by_depth, *map(np.concatenate, zip(*finished, strict=True)))


def _assemble(
    tests: list[Splits],
    ends_by_depth: list[np.ndarray],
    leaf_trees: np.ndarray,
    leaf_sizes: np.ndarray,
    members: np.ndarray,
) -> Forest:
    """Number the nodes, and put the leaves, which came depth by depth, in order of tree."""
    order = np.argsort(leaf_trees, kind="stable")
    numbers = np.split(np.argsort(order), np.cumsum([ends.sum() for ends in ends_by_depth]))
    positions = [np.cumsum(~ends, dtype=np.int32) - 1 for ends in ends_by_depth]
    for pointers, ends, leaves in zip(positions, ends_by_depth, numbers, strict=False):
        pointers[ends] = ~leaves
    levels = tuple(Level(t, p.reshape(2, -1).T) for t, p in zip(tests, positions[1:], strict=True))
    sizes = leaf_sizes[order]
    moves = np.cumsum(leaf_sizes)[order] - np.cumsum(sizes)
    members = members[np.arange(len(members)) + np.repeat(moves, sizes)].astype(np.int32)
    return Forest(
        positions[0], levels, sizes.astype(np.int32), members.reshape(len(positions[0]), -1)
    )


def _choose_splits(
    kind: str,
    points: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    growth: Growth,
    rng: np.random.Generator,
) -> Splits:
    """Choose a test for each node, whose rows are ``rows[start : start + size]``."""
    m, sizes = growth.scored_rows, sizes[:, None]
    # A run from a random offset in the node, which wraps round if the node is short.
    samples = rows[starts[:, None] + (rng.integers(sizes) + np.arange(m)) % sizes]
    n_distinct, shape = np.minimum(sizes, m), (len(sizes), growth.n_candidates)
    first = rng.integers(n_distinct, size=shape)
    anchors = np.stack([first, (first + rng.integers(1, n_distinct, size=shape)) % n_distinct])
    chosen = []
    for block in split_rows(len(sizes), m * points.shape[1], 2 * CACHE_VALUES):
        sample = points.take(samples[block], axis=0)
        centres = np.full((1, m), 1 / m, np.float32) @ sample
        sample -= centres
        candidates, sides = draw_splits(kind, sample, centres, anchors[:, block], rng)
        best = np.zeros(len(sample), np.intp)
        if growth.n_candidates > 1:
            best = log_det_gain(sample, sides, growth.covariance).argmax(axis=1)
        chosen.append(candidates.at(np.arange(len(sample)), best))
    return _concatenate(chosen)


def _as_int8(splits: Splits) -> Splits:
    return splits._replace(weights=splits.weights.astype(np.int8))


def _concatenate(parts: list[Splits]) -> Splits:
    kinds, *arrays = zip(*parts, strict=True)
    return Splits(kinds[0], *map(np.concatenate, arrays))


def _join(forests: list[Forest]) -> Forest:
    """Merge forests level by level, renumbering their nodes and leaves."""
    first_leaves = np.cumsum([0] + [len(forest.leaf_sizes) for forest in forests])
    first_nodes = np.zeros(MAX_DEPTH + 1, int)
    roots, renumbered = [], []
    for forest, first_leaf in zip(forests, first_leaves, strict=False):
        positions = [forest.roots, *(level.children for level in forest.levels)]
        shifted = [
            np.where(pointers < 0, pointers - first_leaf, pointers + first_node).astype(np.int32)
            for pointers, first_node in zip(positions, first_nodes, strict=False)
        ]
        first_nodes[: len(forest.levels)] += np.array([len(p) for p in positions[1:]], int)
        roots.append(shifted[0])
        renumbered.append(
            map(Level, [level.splits for level in forest.levels], shifted[1:], strict=True)
        )
    levels = []
    for at_depth in zip_longest(*renumbered):
        splits, children = zip(*filter(None, at_depth), strict=True)
        levels.append(Level(_concatenate(list(splits)), np.concatenate(children)))
    leaf_sizes = np.concatenate([forest.leaf_sizes for forest in forests])
    members = np.concatenate([forest.members for forest in forests])
    return Forest(np.concatenate(roots), tuple(levels), leaf_sizes, members)
