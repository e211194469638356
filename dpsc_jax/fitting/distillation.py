"""Higher effort: a deep network is trained on the graph and the clusters found so far.

Its positive pairs lie within one cluster. Doubtful rows are left out, and the network labels them.
"""

from typing import Any

import numpy as np

from dpsc_core.graph.edges import Edges
from dpsc_core.graph.kmeans import compute_centroids
from dpsc_core.graph.labels import tally_votes
from dpsc_core.graph.search import find_nearest
from dpsc_core.graph.vectors import normalise_rows
from dpsc_core.partition.results import Clustering
from dpsc_jax import devices, training
from dpsc_jax.autoencoders import DeepConvAutoencoder, DeepDenseAutoencoder
from dpsc_jax.autoencoders.modules import adapt_module, init_random_params
from dpsc_jax.fitting.progress import draw_key
from dpsc_jax.network import Network, prepare_training_input, scale_rows
from dpsc_jax.settings import Objective
from dpsc_jax.training.data import compute_variance
from dpsc_jax.training.loop import fetch_history, run_steps

BATCH_SIZE = 96
RATE_FACTOR = 3.0  # at the peak
DEGREE = 10
MIN_MARGIN = 0.7  # in its neighbours' vote, for a row's cluster to be trained on
MIN_RECALL = 0.95  # the share of a cluster that the student must put back in it
FAR_SHARE = 0.5  # of the positives are from anywhere in the row's cluster, to make it compact


def init_student(teacher: Network, rows: np.ndarray, rng: np.random.Generator) -> Network:
    """Return our deep autoencoder for the ``rows``, with random weights."""
    example = scale_rows(rows[:2], teacher.scaling)
    shape: Any = example.shape[1:]
    autoencoder = DeepDenseAutoencoder(*shape) if rows.ndim == 2 else DeepConvAutoencoder(shape)
    params = init_random_params(draw_key(rng), autoencoder, example)
    return Network(autoencoder, params, teacher.scaling, True)


def train_student(
    student: Network,
    rows: np.ndarray,
    edges: Edges,
    labels: np.ndarray,
    step_count: int,
    objective: Objective,
    rng: np.random.Generator,
) -> tuple[Network, np.ndarray]:
    """Train on the rows' ``labels`` and nearest ``edges``; also return each step's terms."""
    every_row = np.arange(len(rows))
    autoencoder, inputs = prepare_training_input(
        student.autoencoder, student.scaling, rows, every_row
    )
    graph, pool = select_pairs(edges.truncate(DEGREE), labels, rng)
    variance = compute_variance(inputs[pool[:2000]])
    state, history = run_steps(
        draw_key(rng),
        training.init(training.Weights(devices.fetch(student.params)), objective),
        training.Dataset(inputs, variance, graph=graph, groups=labels, pool=pool),
        range(step_count),
        adapt_module(autoencoder),
        objective.with_changes(normalised=True),
        BATCH_SIZE,
        training.Schedule(rate_factor=RATE_FACTOR, annealing_steps=step_count),
    )
    return student._replace(params=devices.fetch(state.weights.network)), fetch_history(history)


def select_pairs(
    edges: Edges, labels: np.ndarray, rng: np.random.Generator
) -> tuple[Edges, np.ndarray]:
    """Return each row's positives in its own cluster, and the confident rows in random order."""
    margins = tally_votes(
        edges._replace(weights=np.ones_like(edges.weights)).matrix(), labels, labels
    )[1]
    # Each cluster keeps its most confident row.
    order = np.lexsort((-margins, labels))
    is_kept = margins[order] >= min(MIN_MARGIN, np.median(margins))
    confident = order[is_kept | (np.diff(labels[order], prepend=-1) > 0)]
    first, stop = (np.searchsorted(labels[confident], labels, side) for side in ("left", "right"))
    far = confident[rng.integers(first[:, None], stop[:, None], edges.neighbours.shape)]
    is_near = (labels[edges.neighbours] == labels[:, None]) & (rng.random(far.shape) >= FAR_SHARE)
    positives = np.where(is_near, edges.neighbours, far)
    return Edges(positives, np.ones(far.shape, np.float32)), rng.permutation(confident)


def reassign_to_centroids(
    clustering: Clustering, pseudo_labels: np.ndarray, count_scores: dict[int, float]
) -> Clustering:
    """Move rows to the nearest centroid, between those clusters that the student has learnt.

    Clustering its latents afresh would lose the others, such as the poses of one face.
    """
    latents = normalise_rows(clustering.embedding)
    nearest = find_nearest(latents, normalise_rows(compute_centroids(latents, pseudo_labels)))
    recalls = np.bincount(pseudo_labels, nearest == pseudo_labels) / np.bincount(pseudo_labels)
    is_learnt = recalls >= MIN_RECALL
    labels = np.where(is_learnt[pseudo_labels] & is_learnt[nearest], nearest, pseudo_labels)
    found = clustering.partition._replace(labels=labels, count_scores=count_scores)
    return clustering._replace(partition=found)
