"""Generated clusters that are not convex, in two or three columns."""

import numpy as np
from scipy.spatial import KDTree

from benchmarks.data import Task
from benchmarks.scorer.mixtures import (
    Generator,
    choose,
    draw_cloud,
    draw_cloud_kind,
    draw_labels,
    draw_log_uniform,
    draw_rotation,
)


def draw_positions(row_count: int, is_regular: bool, rng: Generator) -> np.ndarray:
    """Return positions from 0 to 1 along a curve: evenly spaced, uniform, or thinning out."""
    positions = np.linspace(0, 1, row_count) if is_regular else rng.random(row_count)
    return positions ** choose(rng, [1, 1, 1, 1.4])


def draw_region(row_count: int, is_regular: bool, rng: Generator) -> np.ndarray:
    """Return rows that fill a disc, a box, a triangle or a crescent, at random or on a lattice."""
    points = rng.uniform(-1, 1, (8 * row_count + 50, 2))
    if is_regular:
        side = int(np.sqrt(1.6 * row_count)) + 2
        points = np.indices((side, side)).reshape(2, -1).T * 2 / side - 1
        points += choose(rng, [0.02, 0.5, 0.8]) * rng.uniform(-1, 1, points.shape) / side
    radii = np.hypot(*points.T)
    is_inside = [
        radii < 1,
        radii < 2,
        points.sum(axis=1) < 0,
        (radii < 1) & (np.hypot(points[:, 0] - 0.5, points[:, 1]) > 0.7),
    ][rng.choice(4, p=[0.4, 0.35, 0.1, 0.15])]
    points = points[is_inside] if is_regular else points[is_inside][:row_count]
    return points * [1, choose(rng, [1, 1, rng.uniform(0.2, 1)])]


def draw_curve(row_count: int, is_regular: bool, rng: Generator) -> np.ndarray:
    """Return rows near a segment, an arc, a ring, a wave, a zigzag or a parabola."""
    t = draw_positions(row_count, is_regular, rng)
    angle, periods = choose(rng, [rng.uniform(1.5, 5.5), 2 * np.pi]), rng.uniform(0.7, 3)
    x, y = [
        (2 * t - 1, 0 * t),
        (np.cos(angle * t), np.sin(angle * t)),
        (np.cos(angle * t), np.sin(angle * t)),
        (3 * t - 1.5, 0.4 * np.sin(2 * np.pi * periods * t)),
        (3 * t - 1.5, np.abs(2 * (periods * t % 1) - 1)),
        (2 * t - 1, (2 * t - 1) ** 2),
    ][rng.integers(6)]
    return np.c_[x, y] + rng.normal(0, draw_log_uniform(0.008, 0.12, rng), (row_count, 2))


def generate_scene(row_count: int, rng: Generator) -> Task:
    """Move each random shape outwards until a narrow or wide gap parts it from the others."""
    class_count = rng.integers(2, np.clip(row_count // 50, 3, 9))
    is_regular, gap = rng.random() < 0.3, draw_log_uniform(1.2, 6, rng)
    kind_shares = rng.dirichlet([0.8, 0.8, 0.6])
    parts: list[np.ndarray] = []
    for size in np.bincount(draw_labels(row_count, class_count, rng)).clip(15):
        kind = rng.choice(3, p=kind_shares) if size > 50 else choose(rng, [0, 2])
        if kind == 2:
            part = 0.4 * draw_cloud(size, 2, draw_cloud_kind(rng), rng) * rng.lognormal(0, 0.3, 2)
        else:
            part = (draw_region, draw_curve)[kind](size, is_regular, rng)
        part = part @ draw_rotation(2, rng) * np.sqrt(size) * rng.lognormal(0.3 * (kind == 1), 0.35)
        parts.append(_separate(part, np.concatenate(parts), gap, rng) if parts else part)
    labels = np.repeat(np.arange(class_count), [len(part) for part in parts])
    return Task(np.concatenate(parts), labels)


def _separate(part: np.ndarray, placed: np.ndarray, gap: float, rng: Generator) -> np.ndarray:
    """``gap`` is in units of the distance to the third nearest neighbour."""
    tree = KDTree(placed)
    spacings = [np.median(KDTree(rows).query(rows, [4])[0]) for rows in (part, placed)]
    required = gap * np.sqrt(np.prod(spacings))
    direction = draw_rotation(2, rng)[0]
    part = part + placed.mean(axis=0) + choose(rng, [0, 0.7]) * rng.normal(0, placed.std(axis=0))
    while (
        np.quantile(tree.query(part, distance_upper_bound=2 * required)[0].clip(0, 1e9), 0.01)
        < required
    ):
        part = part + direction * max(required / 2, 0.03 * part.std(axis=0).max())
    return part


def generate_touching_regions(row_count: int, rng: Generator) -> Task:
    """Return two or three small, evenly filled regions with hardly a gap between them."""
    sizes = rng.dirichlet(np.full(choose(rng, [2, 2, 3]), 8)) * np.clip(row_count, 200, 800)
    is_regular, parts = rng.random() < 0.6, list[np.ndarray]()
    for size in sizes.astype(int).clip(40):
        part = draw_region(size, is_regular, rng) @ draw_rotation(2, rng) * np.sqrt(size)
        gap = rng.uniform(0.7, 1.5)
        parts.append(_separate(part, np.concatenate(parts), gap, rng) if parts else part)
    labels = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    return Task(np.concatenate(parts), labels)


def generate_interleaved(row_count: int, rng: Generator) -> Task:
    """Return concentric rings or shells, spiral arms, parallel curves, moons or linked rings."""
    kind = rng.choice(
        ["rings", "spirals", "parallel", "moons", "chain"], p=[0.3, 0.2, 0.25, 0.15, 0.1]
    )
    class_count = rng.integers(2, np.clip(row_count // 80, 3, 8 if kind == "parallel" else 5))
    is_regular = rng.random() < 0.35
    sizes = rng.dirichlet(np.full(class_count, choose(rng, [8, 200]))) * row_count
    sizes = sizes.astype(int).clip(40)
    t = np.concatenate([draw_positions(size, is_regular, rng) for size in sizes])
    labels = np.repeat(np.arange(class_count), np.asarray(sizes, int))
    if kind == "rings":
        directions = np.c_[np.cos(2 * np.pi * t), np.sin(2 * np.pi * t)]
        if rng.random() < 0.2:
            directions = draw_cloud(len(t), 3, "gaussian", rng)
            directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        rows = directions * (labels + choose(rng, [0, 0, 0.5, 1]))[:, None]
    elif kind == "spirals":
        turns = rng.uniform(0.6, 1 + np.sqrt(sizes.min()) / 15)
        angles, radii = (
            2 * np.pi * (turns * t + labels / class_count),
            class_count * (turns * t + 0.3),
        )
        rows = radii[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    elif kind == "parallel":
        length = draw_log_uniform(2, max(3, sizes.min() / 12), rng)
        wave = choose(rng, [0, 0.1]) * length * np.sin(rng.uniform(3, 9) * t)
        rows = np.c_[length * t, 1.3 * labels + wave]
    elif kind == "moons":
        signs = 1 - 2 * (labels % 2)
        rows = 2 * np.c_[np.cos(np.pi * t) + 1.1 * labels, signs * (np.sin(np.pi * t) - 0.22)]
    else:
        along, across = np.cos(2 * np.pi * t) + 1.3 * labels, np.sin(2 * np.pi * t)
        rows = 1.6 * np.c_[along, across * (labels % 2), across * (1 - labels % 2)]
    rows = rows + rng.normal(0, draw_log_uniform(0.02, 0.21, rng), rows.shape)
    return Task(rows @ draw_rotation(rows.shape[1], rng) if rng.random() < 0.6 else rows, labels)


def generate_thin_curves(row_count: int, rng: Generator) -> Task:
    """Return evenly sampled spiral arms or rings with little noise."""
    class_count, t = rng.integers(2, 5), np.linspace(0, 1, min(max(row_count, 300), 900))
    labels, turns = np.arange(len(t)) % class_count, rng.uniform(0.7, 1.6)
    angles, radii = turns * t + labels / class_count, turns * t + rng.uniform(0.15, 0.5)
    if rng.random() < 0.25:
        angles, radii = t, (labels + 1) / class_count
    rows = radii[:, None] * np.c_[np.cos(2 * np.pi * angles), np.sin(2 * np.pi * angles)]
    return Task(rows + rng.normal(0, choose(rng, [0, 0.003, 0.015]), rows.shape), labels)


def generate_contrast(row_count: int, rng: Generator) -> Task:
    """Return classes that no gap separates: dense in sparse, crossing, or touching at a neck."""
    kind = choose(rng, ["nested", "crossing", "neck"])
    class_count = 2 if kind != "neck" else rng.integers(2, 6)
    sizes = (rng.dirichlet(np.full(class_count, 8)) * row_count).astype(int).clip(30)
    if kind == "nested":
        dense = draw_cloud(sizes[0], 2, choose(rng, ["gaussian", "ball"]), rng)
        sparse = rng.uniform(4, 9) * draw_cloud(sizes[1], 2, choose(rng, ["gaussian", "ball"]), rng)
        sparse += choose(rng, [0, 1]) * rng.normal(0, sparse.std(), 2)
        parts = [dense, sparse[np.hypot(*sparse.T) > 2.3]]
    elif kind == "crossing":
        angles = np.array([0, rng.uniform(0.7, np.pi / 2)])
        parts = [
            (rng.normal(size=(size, 2)) * [rng.uniform(8, 20), 1] + [rng.normal(0, 8), 0])
            @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
            for size, angle in zip(sizes, angles, strict=True)
        ]
    else:
        radii = np.sqrt(sizes) * rng.lognormal(0, 0.15, class_count)
        headings = np.cumsum(rng.normal(0, 0.6, class_count))
        steps = (radii + np.roll(radii, 1)) * rng.uniform(0.97, 1.15, class_count)
        centres = np.cumsum(steps[:, None] * np.c_[np.cos(headings), np.sin(headings)], axis=0)
        parts = [
            centre + radius / 2 * draw_cloud(size, 2, "ball", rng)
            for centre, radius, size in zip(centres, radii, sizes, strict=True)
        ]
    labels = np.repeat(np.arange(class_count), [len(part) for part in parts])
    return Task(np.concatenate(parts) @ draw_rotation(2, rng), labels)
