"""Generated tables and images: mixtures, subspaces, embeddings, and data without clusters."""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.stats import ortho_group

from benchmarks.data import Task
from dpsc_core.graph.vectors import normalise_rows

type Generator = np.random.Generator


def choose[T](rng: Generator, options: list[T], p: list[float] | None = None) -> T:
    """Return one of ``options`` itself, where ``rng.choice`` would convert it."""
    return options[int(rng.choice(len(options), p=p))]


def draw_log_uniform(low: float, high: float, rng: Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_labels(row_count: int, class_count: int, rng: Generator) -> np.ndarray:
    """Return sorted labels, for classes of equal, random, long-tailed or very unequal sizes."""
    shares = [
        np.ones(class_count),
        rng.dirichlet(np.full(class_count, 4)),
        np.geomspace(1, draw_log_uniform(0.03, 0.3, rng), class_count),
        np.r_[1, rng.dirichlet(np.ones(class_count - 1)) * draw_log_uniform(0.05, 0.5, rng)],
    ][rng.choice(4, p=[0.35, 0.3, 0.2, 0.15] if class_count < 10 else [0.5, 0.25, 0.25, 0])]
    sizes = 5 + rng.multinomial(max(row_count - 5 * class_count, 0), shares / shares.sum())
    return np.repeat(np.arange(class_count), rng.permutation(sizes))


def draw_rotation(dimensions: int, rng: Generator) -> np.ndarray:
    return ortho_group.rvs(dimensions, random_state=rng) if dimensions > 1 else np.eye(1)


def draw_cloud(row_count: int, dimensions: int, kind: str, rng: Generator) -> np.ndarray:
    """Return unimodal rows of about unit variance."""
    normal = rng.standard_normal((row_count, dimensions))
    match kind:
        case "t":
            freedom = rng.uniform(2.5, 8)
            shape = row_count, choose(rng, [1, dimensions])
            return 0.85 * normal / np.sqrt(rng.chisquare(freedom, shape) / freedom)
        case "box":
            return rng.uniform(-1.73, 1.73, normal.shape)
        case "ball":
            radii = rng.random((row_count, 1)) ** (1 / dimensions)
            return normalise_rows(normal) * radii * np.sqrt(dimensions + 2)
        case "skewed":
            skew = rng.uniform(0.2, 0.7)
            return np.expm1(skew * normal) / skew * np.exp(-(skew**2))
    return normal


def draw_cloud_kind(rng: Generator) -> str:
    return choose(rng, ["gaussian", "t", "box", "ball", "skewed"], p=[0.55, 0.15, 0.08, 0.1, 0.12])


def generate_mixture(row_count: int, rng: Generator) -> Task:
    """Place each cluster at a drawn Mahalanobis separation from the earlier ones."""
    dimensions = int(
        rng.choice([1, 2, 3, 4, 6, 10, 20, 50], p=np.array([1, 14, 4, 3, 3, 3, 2, 2]) / 32)
    )
    max_count = min(row_count / 12, 5 if dimensions == 1 else choose(rng, [8, 30, 120]))
    labels = draw_labels(row_count, int(draw_log_uniform(2, max(max_count, 3), rng)), rng)
    kind, scale_spread = draw_cloud_kind(rng), choose(rng, [0, 0.15, 0.4, 0.7])
    anisotropy = choose(rng, [0, 0.2, 0.5, 0.9])
    separation = choose(rng, [rng.uniform(1.25, 2), rng.uniform(1.8, 3.2), rng.uniform(3, 10)])
    separation += 0.1 * np.sqrt(dimensions - 1) + 0.4 * (kind in ("box", "ball"))
    slack, shared_rotation = choose(rng, [0.05, 0.25, 0.6]), draw_rotation(dimensions, rng)
    is_aligned = rng.random() < 0.3
    factors, centres, parts = [], np.zeros((1, dimensions)), []
    for size in np.bincount(labels):
        spreads = np.exp(rng.normal(0, scale_spread) + rng.normal(0, anisotropy, dimensions))
        rotation = shared_rotation if is_aligned else draw_rotation(dimensions, rng)
        factors.append(spreads[:, None] * rotation)
        if len(factors) > 1:
            centre = _place_centre(centres, np.array(factors), separation, slack, rng)
            centres = np.r_[centres, [centre]]
        parts.append(centres[-1] + draw_cloud(int(size), dimensions, kind, rng) @ factors[-1])
    return Task(np.concatenate(parts), labels)


def _place_centre(
    centres: np.ndarray, factors: np.ndarray, separation: float, slack: float, rng: Generator
) -> np.ndarray:
    """Walk from a random centre until the last of ``factors`` is far enough from all others."""
    covariances = factors.mT @ factors
    precisions = np.linalg.inv((covariances[:-1] + covariances[-1]) / 2)
    start, direction = rng.choice(centres), normalise_rows(rng.normal(size=(1, centres.shape[1])))
    positions = start + np.geomspace(0.05, 3000, 250)[:, None] * direction
    offsets = positions - centres[:, None]
    distances = np.sqrt(np.vecdot(offsets @ precisions, offsets)).min(axis=0)
    return positions[np.argmax(distances > 2 * separation * (1 + rng.exponential(slack)))]


def generate_grid(row_count: int, rng: Generator) -> Task:
    """Return equal blobs on a grid or at random positions, up to some hundreds of them."""
    dimensions = choose(rng, [2, 2, 2, 3, 10, 32])
    class_count = int(draw_log_uniform(4, max(row_count / 9, 5), rng))
    labels = np.arange(row_count) % class_count
    side = int(np.ceil(class_count ** (1 / dimensions))) + choose(rng, [0, 0, 3])
    cells = rng.choice(
        min(side**dimensions, 2**40) if dimensions < 10 else 10**6, class_count, False
    )
    centres = cells[:, None] // side ** np.arange(min(dimensions, 3)) % side
    centres = rng.normal(0, 0.35, (class_count, dimensions)) if dimensions > 3 else centres
    centres = centres + choose(rng, [0, 0.1]) * rng.uniform(-1, 1, centres.shape)
    spread = 1 / draw_log_uniform(4.5, 30, rng)
    return Task(centres[labels] + rng.normal(0, spread, (row_count, dimensions)), labels)


def generate_small_blobs(_: int, rng: Generator) -> Task:
    """Return many separated blobs, each with about as many rows as a row has neighbours."""
    dimensions, size = choose(rng, [2, 2, 2, 3]), rng.integers(9, 26)
    class_count = int(draw_log_uniform(12, min(250, 2500 / size), rng))
    side = int(np.ceil(class_count ** (1 / dimensions)))
    centres = np.arange(class_count)[:, None] // side ** np.arange(dimensions) % side
    centres = centres + choose(rng, [0, 0, 0.2]) * rng.uniform(-1, 1, centres.shape)
    labels = np.arange(class_count).repeat(size)
    spread = 1 / draw_log_uniform(8, 40, rng)
    return Task(centres[labels] + rng.normal(0, spread, (len(labels), dimensions)), labels)


def generate_packing(row_count: int, rng: Generator) -> Task:
    """Return many similar blobs that touch, packed at random into a square or a cube."""
    dimensions = choose(rng, [2, 2, 2, 3])
    class_count = int(np.clip(row_count / draw_log_uniform(30, 250, rng), 3, 60))
    centres = np.zeros((1, dimensions))
    for side in np.linspace(0.8, 1.5, 3000) * class_count ** (1 / dimensions):
        centre = side * rng.random(dimensions)
        if len(centres) < class_count and np.linalg.norm(centres - centre, axis=1).min() > 1:
            centres = np.r_[centres, [centre]]
    labels = np.arange(row_count) % len(centres)
    spreads = rng.lognormal(0, choose(rng, [0, 0.2]), centres.shape) / rng.uniform(3.2, 5.5)
    return Task(centres[labels] + rng.normal(0, spreads[labels]), labels)


def generate_close_pairs(row_count: int, rng: Generator) -> Task:
    """Return classes of similar sizes, of which some overlap while others lie far apart."""
    dimensions, class_count = choose(rng, [2, 3, 4, 4, 6, 10]), choose(rng, [3, 3, 4, 5, 7])
    shares = rng.dirichlet(np.full(class_count, choose(rng, [5, 100])))
    sizes = 10 + rng.multinomial(min(row_count, choose(rng, [120, 300, 900])), shares)
    shared = rng.lognormal(0, 0.5, (dimensions, 1)) * draw_rotation(dimensions, rng)
    factors = shared * rng.lognormal(0, 0.25, (class_count, 1, dimensions))
    is_close, centres = (
        rng.permutation(np.arange(class_count - 1) % 2 == 0),
        np.zeros((1, dimensions)),
    )
    for index in range(1, class_count):
        separation = rng.uniform(1.3, 2.1) if is_close[index - 1] else rng.uniform(3.5, 7)
        centres = np.r_[centres, [_place_centre(centres, factors[: index + 1], separation, 0, rng)]]
    kind = choose(rng, ["gaussian", "gaussian", "skewed"])
    parts = [
        draw_cloud(size, dimensions, kind, rng) @ f for size, f in zip(sizes, factors, strict=True)
    ]
    labels = np.repeat(np.arange(class_count), sizes)
    return Task(centres[labels] + np.concatenate(parts), labels)


def generate_overlapping_pair(row_count: int, rng: Generator) -> Task:
    """Return two Gaussians of different shapes, with only a shallow valley between them."""
    dimensions = choose(rng, [2, 2, 2, 3, 5])
    sizes = (rng.dirichlet([10, 10]) * max(row_count, 300)).astype(int)
    factors = np.array(
        [rng.lognormal(0, 0.35, (dimensions, 1)) * draw_rotation(dimensions, rng) for _ in sizes]
    )
    centre = _place_centre(np.zeros((1, dimensions)), factors, rng.uniform(1.5, 2.1), 0, rng)
    first, second = (
        rng.normal(size=(n, dimensions)) @ f for n, f in zip(sizes, factors, strict=True)
    )
    return Task(np.r_[first, second + centre], np.repeat([0, 1], sizes))


def generate_single_column(row_count: int, rng: Generator) -> Task:
    """Return one mode in one column, where chance gaps disconnect a neighbour graph."""
    return Task(draw_cloud(row_count, 1, draw_cloud_kind(rng), rng), np.zeros(row_count, np.intp))


def generate_single_blob(row_count: int, rng: Generator) -> Task:
    """Return one small Gaussian or box, whose chance structure is the most like clusters."""
    size, dimensions = min(row_count, choose(rng, [200, 300, 600])), choose(rng, [2, 2, 2, 3, 5, 8])
    rows = draw_cloud(size, dimensions, choose(rng, ["gaussian", "box"]), rng)
    return Task(rows, np.zeros(len(rows), np.intp))


def generate_rare_classes(row_count: int, rng: Generator) -> Task:
    """Return one or a few large classes, beside distant ones of 8 to 40 rows."""
    dimensions, large_count = choose(rng, [2, 2, 3, 5, 10, 20]), choose(rng, [1, 1, 2, 3])
    sizes = np.r_[[row_count // large_count] * large_count, rng.integers(8, 41, rng.integers(1, 4))]
    directions = normalise_rows(rng.normal(size=(len(sizes), dimensions)))
    step = draw_log_uniform(9, 30, rng)
    centres = step * np.arange(len(sizes))[:, None] * directions
    parts = [draw_cloud(size, dimensions, "gaussian", rng) for size in sizes]
    labels = np.repeat(np.arange(len(sizes)), sizes)
    spreads = np.exp(rng.normal(0, 0.2, len(sizes)))
    return Task(centres[labels] + np.concatenate(parts) * spreads[labels, None], labels)


def generate_subspaces(row_count: int, rng: Generator) -> Task:
    """Return rows near linear or affine subspaces."""
    width = choose(rng, [10, 20, 50])
    labels = draw_labels(row_count, rng.integers(2, np.clip(row_count // 50, 3, 10)), rng)
    rank, offset = rng.integers(2, width // 4 + 2).clip(max=6), choose(rng, [0, 0, 0.5])
    parts = [
        rng.normal(size=(size, rank)) @ draw_rotation(width, rng)[:rank]
        + rng.normal(0, offset, width)
        for size in np.bincount(labels)
    ]
    noise = choose(rng, [0, 0.01, 0.05]) * rng.normal(size=(len(labels), width))
    return Task(np.concatenate(parts) + noise, labels)


def generate_embeddings(row_count: int, rng: Generator) -> Task:
    """Return unit rows: topics in related families, each spread along its own directions."""
    width = choose(rng, [64, 128])
    labels = draw_labels(row_count, int(draw_log_uniform(3, max(row_count / 15, 4), rng)), rng)
    spectrum = np.arange(1, width + 1) ** -rng.uniform(0.1, 0.5)
    spread, subtopic_spread = rng.uniform(0.5, 1.4), choose(rng, [0, 0.3, 0.6])
    families = rng.normal(0, choose(rng, [0, 0.7, 1.3]), (1 + labels.max() // 4, width))
    rank, parts = rng.integers(4, 24), []
    for size in np.bincount(labels):
        subtopics = rng.normal(0, subtopic_spread, (1 + size // 25, width))
        rows = rng.normal(size=(size, rank)) @ rng.normal(0, rank**-0.5, (rank, width))
        rows = 0.7 * (rows + rng.normal(size=rows.shape)) + rng.choice(subtopics, size)
        centre = rng.choice(families) + rng.lognormal(-0.2, 0.3) * rng.normal(size=width)
        parts.append(centre + spread * rng.lognormal(0, 0.2, (size, 1)) * rows)
    rows = np.concatenate(parts)
    # Some texts are about two topics.
    mixed = rng.beta(0.5, choose(rng, [3, 30]), (len(rows), 1)).clip(max=0.5)
    return Task(normalise_rows((rows + mixed * (rng.permutation(rows) - rows)) * spectrum), labels)


def generate_ratings(row_count: int, rng: Generator) -> Task:
    """Return whole numbers with few levels, such as ratings or ages."""
    width = choose(rng, [1, 6, 12, 20])
    labels = draw_labels(row_count, int(rng.integers(2, 4 if width == 1 else 6)), rng)
    if width == 1:
        return Task(rng.normal(rng.uniform(22, 40) * labels, 6).round()[:, None], labels)
    rows = rng.normal(rng.uniform(1, 5, (labels.max() + 1, width))[labels], rng.uniform(0.5, 1))
    return Task(rows.round().clip(1, 5), labels)


def generate_noisy_images(row_count: int, rng: Generator) -> Task:
    """Return small images: a random or a sparse, flat pattern for each class, with noise."""
    labels = draw_labels(min(row_count, choose(rng, [60, 150, 300])), int(rng.integers(2, 6)), rng)
    patterns = rng.normal(size=(labels.max() + 1, 8, 8))
    if rng.random() < 0.6:
        patterns = 3.0 * (gaussian_filter(patterns, (0, *rng.uniform(0.3, 3, 2))) > 0.1)
    return Task(
        patterns[labels] + rng.normal(0, rng.uniform(0.1, 0.6), (len(labels), 8, 8)), labels
    )


def generate_unclustered(row_count: int, rng: Generator) -> Task:
    """Return one cloud, which may be correlated, skewed as amounts of money are, or rounded."""
    dimensions = choose(
        rng, [1, 2, 3, 4, 6, 10, 20, 50, 128], p=np.array([3, 6, 3, 3, 4, 2, 2, 2, 1]) / 26
    )
    kind = choose(rng, ["gaussian", "t", "box", "ball", "skewed"], p=[0.4, 0.2, 0.2, 0.05, 0.15])
    rows = draw_cloud(row_count, dimensions, kind, rng)
    if rng.random() < 0.5:
        rows = rows * rng.lognormal(0, 0.7, dimensions) @ draw_rotation(dimensions, rng)
    if kind == "gaussian" and rng.random() < 0.45:
        rows = np.exp(rng.uniform(0.5, 1.5) * rows / rows.std(axis=0))
    elif dimensions > 50:
        rows = normalise_rows(rows + choose(rng, [0, 1]))
    elif rng.random() < 0.1:
        rows = (rows / rows.std() * rng.uniform(1.5, 8)).round()
    return Task(rows, np.zeros(row_count, np.intp))


def add_background(task: Task, rng: Generator) -> Task:
    """Add uniform background noise or a few distant outliers, labelled -1."""
    low, high = task.x.min(axis=0), task.x.max(axis=0)
    share, margin = [(rng.uniform(0.03, 0.25), 0.1), (rng.uniform(0.003, 0.03), 1.5)][
        rng.integers(2)
    ]
    shape = max(1, int(share * len(task.x))), task.x.shape[1]
    noise = low + (high - low) * rng.uniform(-margin, 1 + margin, shape)
    return Task(np.r_[task.x, noise], np.r_[task.y, np.full(len(noise), -1)])
