"""The tests that a node can apply to a row, and how candidates for them are drawn.

Every kind is ``lower < φ(x)·ψ < upper``. Kinds differ in the features φ and in how ψ and the
bounds are drawn from the node's rows.
"""

from typing import NamedTuple

import numpy as np

from forest_np.gain import compute_ridge

KINDS = ("axis", "linear", "band", "quadratic", "gmm")


class Splits(NamedTuple):
    """Tests of one kind; the leading axes of the arrays count the tests.

    Attributes
    ----------
    kind : {"axis", "linear", "band", "quadratic", "gmm"}
    columns : int32 ndarray of shape (..., 0, 1 or 2)
        The columns that an axis or quadratic test reads. Other kinds read them all.
    weights : ndarray of shape (..., features)
        ψ. Directions are stored as int8, which makes a forest a third of the size.
    bounds : float32 ndarray of shape (..., 2)
    """

    kind: str
    columns: np.ndarray
    weights: np.ndarray
    bounds: np.ndarray

    def at(self, *index: np.ndarray) -> Splits:
        """Select tests along the leading axes."""
        return Splits(self.kind, self.columns[index], self.weights[index], self.bounds[index])


def evaluate_splits(splits: Splits, tests: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return whether each of ``rows`` ``(n, d)`` passes the test that ``tests`` ``(n,)`` names."""
    if splits.columns.shape[-1]:
        rows = _compute_monomials(
            np.take_along_axis(rows, splits.columns.take(tests, axis=0), axis=1)
        )
    weights = splits.weights.take(tests, axis=0).astype(np.float32, copy=False)
    return _is_within(np.einsum("nd,nd->n", rows, weights), splits.bounds.take(tests, axis=0))


def draw_splits(
    kind: str, rows: np.ndarray, centres: np.ndarray, anchors: np.ndarray, rng: np.random.Generator
) -> tuple[Splits, np.ndarray]:
    """Draw candidate tests for many nodes at once.

    Parameters
    ----------
    kind : str
    rows : float32 ndarray of shape (nodes, m, d)
        Rows of each node, less ``centres``.
    centres : float32 ndarray of shape (nodes, 1, d)
        The mean of those rows.
    anchors : int ndarray of shape (2, nodes, candidates)
        For each candidate, the two of the ``m`` rows that it is built from.
    rng : numpy Generator

    Returns
    -------
    splits : Splits
        With leading axes ``(nodes, candidates)``.
    sides : bool ndarray of shape (nodes, candidates, m)
        Which rows pass each candidate.
    """
    shape = anchors.shape[1:]
    if kind in ("axis", "quadratic"):
        columns = rng.integers(rows.shape[2], size=(*shape, 1 + (kind != "axis")), dtype=np.int32)
        read = np.take_along_axis((rows + centres)[:, None], columns[:, :, None], axis=3)
        weights = (
            np.ones((*shape, 1), np.int8) if kind == "axis" else _draw_conics(read, anchors, rng)
        )
        values = np.einsum("ncmf,ncf->ncm", _compute_monomials(read), weights)
        bounds = _bound_at_midpoint(values, anchors) if kind == "axis" else _draw_band(values, rng)
        return Splits(kind, columns, weights, bounds), _is_within(values, bounds[:, :, None])

    node = np.arange(len(rows))[:, None]
    directions = rows[node, anchors[0]] - rows[node, anchors[1]]
    if kind == "gmm":
        values = directions @ rows.mT
        directions, halfway = _run_mixture_step(
            rows, values > _bound_at_midpoint(values, anchors)[..., :1]
        )
    directions = _round_to_int8(directions)
    values = directions @ rows.mT
    if kind == "gmm":
        bounds = _bound_below(np.einsum("ncm,ncm->nc", values, halfway))
    else:
        bounds = (
            _bound_at_midpoint(values, anchors) if kind == "linear" else _draw_band(values, rng)
        )
    sides = _is_within(values, bounds[:, :, None])
    bounds += directions @ centres.mT
    return Splits(kind, np.empty((*shape, 0), np.int32), directions, bounds), sides


def _run_mixture_step(rows: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One hard EM step of two Gaussians that share a diagonal covariance.

    Returns the normal of their boundary, and the weights of the rows whose sum lies on it.
    """
    m = rows.shape[1]
    first = sides.astype(np.float32)
    counts = np.clip(np.einsum("ncm->nc", first), 1, m - 1)[..., None]
    first_shares, second_shares = first / counts, (1 - first) / (m - counts)
    differences = (first_shares - second_shares) @ rows
    total = np.einsum("nmd,nmd->nd", rows, rows)[:, None] / m
    within = np.square(differences)
    within *= -counts * (m - counts) / m**2
    within += total + compute_ridge(total)
    return np.divide(differences, within, out=differences), (first_shares + second_shares) / 2


def _draw_conics(pairs: np.ndarray, anchors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the monomials' weights in (p − o)ᵀψ(p − o), for a random ψ and an anchor row o."""
    origin = np.take_along_axis(pairs, anchors[0][..., None, None], axis=2)[:, :, 0]
    u, v = origin[..., 0], origin[..., 1]
    uu, uv, vv = rng.standard_normal((3, *u.shape), dtype=np.float32)
    return np.stack([-2 * uu * u - uv * v, -2 * vv * v - uv * u, uu, uv, vv], axis=-1)


def _compute_monomials(read: np.ndarray) -> np.ndarray:
    if read.shape[-1] == 1:
        return read
    u, v = read[..., 0], read[..., 1]
    return np.stack([u, v, u * u, u * v, v * v], axis=-1)


def _round_to_int8(directions: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ncd,ncd->nc", directions, directions))
    directions *= (127 / np.maximum(lengths, 1e-15))[..., None]
    return np.rint(directions, out=directions)


def _bound_at_midpoint(values: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    first, second = (np.take_along_axis(values, a[..., None], axis=2)[..., 0] for a in anchors)
    return _bound_below((first + second) / 2)


def _bound_below(lower: np.ndarray) -> np.ndarray:
    return np.stack([lower, np.full_like(lower, np.inf)], axis=-1)


def _draw_band(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return bounds that enclose a random half of the values, each midway between two of them."""
    m = values.shape[2]
    ordered = np.sort(values, axis=2)
    ends = np.full_like(ordered[..., :1], np.inf)
    cuts = np.concatenate([-ends, (ordered[..., 1:] + ordered[..., :-1]) / 2, ends], axis=2)
    start = rng.integers(m - m // 2 + 1, size=(*values.shape[:2], 1))
    bounds = np.take_along_axis(cuts, start + np.array([0, m // 2]), axis=2)
    # Between equal values, a bound would leave it to rounding whether they pass.
    return bounds + 1e-3 * (ordered[..., -1:] - ordered[..., :1])


def _is_within(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    return (bounds[..., 0] < values) & (values < bounds[..., 1])
