"""A two-dimensional map from the model's own graph.

Linked rows attract and random pairs repel, as in LargeVis (Tang and others, 2016) and UMAP. A few
hundred pieces of the hierarchy are laid out first, so that the rows need only a few steps.
"""

import numpy as np

from dpsc_app.report.hierarchy import Line
from dpsc_core.graph.labels import encode_one_hot, list_members
from dpsc_core.graph.search import build_knn_graph

PIECES = 400
PIECE_ROWS = 6
PIECE_DEGREE = 24
PIECE_STEPS = 250
ROW_STEPS = (110, 400)  # for the most rows, and for few
ROW_MOVES = 2_000_000
PULLS, PUSHES = 3, 4  # on each point in each step
REPULSION = 4.5
GRAVITY = 0.006  # keeps disconnected components from drifting off, which would leave the map empty
MIN_ROWS = 20


def map_rows(
    embedding: np.ndarray, edges: np.ndarray, line: Line, rng: np.random.Generator
) -> np.ndarray:
    """Return positions ``(n, 2)`` from 0 to 1, for rows with these ``edges`` ``(n, m)``."""
    n = len(embedding)
    if n < MIN_ROWS or embedding.shape[1] <= 2:
        return _fit_square(_project_to_plane(embedding))
    pieces = _split_into_pieces(line)
    centres = encode_one_hot(pieces).T @ embedding / np.bincount(pieces)[:, None]
    start = 10 * (_fit_square(_project_to_plane(centres)) - 0.5)
    coarse = _optimise_positions(
        start, _sample_piece_edges(pieces, edges, centres, rng), PIECE_STEPS, 1.0, rng
    )
    steps = int(np.clip(ROW_MOVES // n, *ROW_STEPS))
    return _fit_square(_optimise_positions(coarse[pieces], edges, steps, 0.6, rng))


def _split_into_pieces(line: Line) -> np.ndarray:
    """Cut the line into pieces of like size, each time where the hierarchy parts it soonest."""
    n = len(line.order)
    count = min(PIECES, n // PIECE_ROWS)
    begins = line.apart_from <= count // 2
    for window in np.array_split(np.arange(n), count):
        begins[window[line.apart_from[window].argmin()]] = True
    return line.labels(begins)


def _sample_piece_edges(
    pieces: np.ndarray, edges: np.ndarray, centres: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw from the edges that leave each piece. A few to near pieces anchor isolated ones."""
    near, drawn = build_knn_graph(centres, 2).neighbours, []
    for piece, rows in enumerate(list_members(pieces)):
        reached = pieces[edges[rows]].ravel()
        drawn.append(rng.choice(np.r_[reached[reached != piece], near[piece]], PIECE_DEGREE))
    return np.array(drawn)


def _optimise_positions(
    start: np.ndarray, edges: np.ndarray, steps: int, first_rate: float, rng: np.random.Generator
) -> np.ndarray:
    # Once shuffled, the points meet random others by a shift, which is far cheaper than a draw.
    n, shuffled = len(start), rng.permutation(len(start))
    inverse = np.argsort(shuffled)
    neighbours = np.ascontiguousarray(inverse[edges[shuffled]].T)
    points = np.ascontiguousarray((start[shuffled] + rng.normal(0, 0.1, (n, 2))).T, np.float32)
    for step, rate in enumerate(np.linspace(first_rate, 0, steps, endpoint=False).tolist()):
        move = -GRAVITY * points
        for pull in range(PULLS * step, PULLS * (step + 1)):
            gap = points.take(neighbours[pull % len(neighbours)], axis=1) - points
            squared = gap[0] * gap[0] + gap[1] * gap[1]
            gap *= (1 / PULLS) / (1 + squared / 4)
            move += gap
        twice = np.concatenate([points, points], axis=1)
        for shift in rng.integers(1, n, PUSHES):
            gap = points - twice[:, shift : shift + n]
            squared = gap[0] * gap[0] + gap[1] * gap[1]
            gap *= (REPULSION / PUSHES) / ((0.05 + squared) * (1 + squared / 4))
            move += gap
        points += rate * move
    return points.T[inverse]


def _project_to_plane(points: np.ndarray) -> np.ndarray:
    centred = points - points.mean(axis=0, dtype=float)
    if points.shape[1] > 2:
        values, vectors = np.linalg.eigh(centred @ centred.T)
        centred = (vectors * np.sqrt(values.clip(0)))[:, :-3:-1]
    return np.pad(centred, [(0, 0), (0, 2 - centred.shape[1])])


def _fit_square(positions: np.ndarray) -> np.ndarray:
    centre = (positions.min(axis=0) + positions.max(axis=0)) / 2
    return np.clip((positions - centre) / (np.ptp(positions, axis=0).max() or 1) + 0.5, 0, 1)
