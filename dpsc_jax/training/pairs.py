"""The graph from which the neighbour term draws its positive pairs, against the array API."""

from dpsc_core.graph.edges import BALANCING_ROUNDS, Edges
from dpsc_core.graph.vectors import normalise_rows
from dpsc_jax.numerics import TINY, Array
from dpsc_jax.self_expression import build_neighbour_graph

DEGREE = 5
STORED_DEGREE = 12  # a row that lists another among its first five is nearly always this near it
RIDGE = 1.0
LOOP_WEIGHT = 0.002  # a row with no other edge is its own positive


def build_pair_graph(latents: Array, max_degree: int) -> Edges:
    """Return each row's largest coefficients, symmetrised and balanced, and a loop last."""
    xp = latents.__array_namespace__()
    max_degree = max(max_degree, 1)
    neighbours, coef = build_neighbour_graph(normalise_rows(latents), STORED_DEGREE, RIDGE)
    shares = coef.clip(0) * (xp.arange(coef.shape[1]) < min(DEGREE, max_degree))
    shares = shares / (2 * shares.sum(axis=1, keepdims=True) + TINY)
    is_reverse = neighbours[:, :DEGREE][neighbours] == xp.arange(len(latents))[:, None, None]
    weights = shares + (shares[:, :DEGREE][neighbours] * is_reverse).sum(axis=2)
    scale = xp.ones_like(weights[:, 0])
    for _ in range(BALANCING_ROUNDS):
        scale = xp.sqrt(scale / ((weights * scale[neighbours]).sum(axis=1) + LOOP_WEIGHT))
    weights = weights * scale[:, None] * scale[neighbours]
    return _add_loops(Edges(neighbours, weights))


def keep_triangles(graph: Edges) -> Edges:
    """Multiply each edge by the weight of the two-step paths beside it."""
    neighbours, weights = (array[:, :-1] for array in graph)
    paths = 0
    for rank in range(neighbours.shape[1]):
        middle = neighbours[:, rank]
        closes = neighbours[middle][:, None, :] == neighbours[:, :, None]
        paths = paths + weights[:, rank, None] * (closes @ weights[middle][..., None])[..., 0]
    return _add_loops(Edges(neighbours, weights * paths))


def restrict_to_groups(graph: Edges, groups: Array) -> Edges:
    """Turn each edge between two ``groups`` into a loop."""
    xp, (neighbours, weights) = graph.neighbours.__array_namespace__(), graph
    groups, loops = xp.asarray(groups), xp.arange(len(groups), dtype=neighbours.dtype)[:, None]
    return Edges(xp.where(groups[neighbours] == groups[:, None], neighbours, loops), weights)


def _add_loops(graph: Edges) -> Edges:
    xp, (neighbours, weights) = graph.neighbours.__array_namespace__(), graph
    loops = xp.arange(len(neighbours), dtype=neighbours.dtype)[:, None]
    return Edges(
        xp.concat([neighbours, loops], axis=1),
        xp.pad(weights, [(0, 0), (0, 1)], constant_values=LOOP_WEIGHT),
    )
