"""A whole fit, round by round: the start, the joint stage, and a higher effort's distillation."""

from collections.abc import Callable
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from dpsc_core.partition.constraints import Constraints
from dpsc_core.partition.spaces import Rescaler
from dpsc_core.runtime.progress import log_stage
from dpsc_jax import devices
from dpsc_jax.affinity.labelling import Labelling, label_rows
from dpsc_jax.fitting import checkpoint
from dpsc_jax.fitting.distillation import init_student, reassign_to_centroids, train_student
from dpsc_jax.fitting.initial import fit_decoder, start_training
from dpsc_jax.fitting.joint import plan_rounds, train_round
from dpsc_jax.fitting.progress import Progress
from dpsc_jax.network import Network
from dpsc_jax.numerics import require_finite
from dpsc_jax.settings import DISTILLATION_STEPS


class Round(NamedTuple):
    """What a callback is given.

    Attributes
    ----------
    number : int
        0 after the start and the training of the last layer, and then from 1 to ``n_rounds``.
    n_rounds : int
    network : Network
        Its ``encode(rows)`` gives latents.
    rows : array
        The distinct rows, prepared. They are a JAX array if the input stays on an accelerator.
    history : dict of str to ndarray
        Each loss term, a row, at each step so far.
    """

    number: int
    n_rounds: int
    network: Network
    rows: np.ndarray
    history: dict[str, np.ndarray]


def fit_in_rounds(
    job: checkpoint.Job,
    rng: np.random.Generator,
    path: str | PathLike[str] | None,
    saved: checkpoint.Checkpoint | None,
    callback: Callable[[Round], Any] | None,
    verbose: bool,
    rescale: Rescaler,
    constraints: Constraints,
) -> tuple[Network, dict[str, np.ndarray], Labelling]:
    """Train, or resume what was ``saved`` at ``path``; return the network, losses and labels."""
    rows, count, settings, _, own, _ = job
    joint = plan_rounds(settings.steps or 0)
    n_rounds = len(joint) + (settings.effort > 1)

    def label(progress: Progress, stream: np.random.Generator) -> Labelling:
        coef = None if progress.state is None else devices.fetch(progress.state.weights.coef)
        coef = None if coef is None else require_finite(coef, "training")
        pseudo = progress.pseudo_labels
        requested = count if pseudo is None else int(pseudo[0].max()) + 1
        found = label_rows(
            rows, progress.network, coef, requested, settings, stream, verbose, rescale, constraints
        )
        if pseudo is None:
            return found
        # The student's own partitions remain as those that stability is measured against.
        return found._replace(clustering=reassign_to_centroids(found.clustering, *pseudo))

    def run_round(progress: Progress, stream: np.random.Generator) -> Progress:
        done = len(progress.history)
        log_stage(f"training the whole network (round {done + 1} of {n_rounds})", verbose)
        if done < len(joint):
            return train_round(progress, joint[done], rows, settings, stream)
        # The teacher is what effort 1 would have answered.
        teacher = label(progress, np.random.default_rng([seed, 0]))
        labels, _, count_scores, *_ = teacher.clustering.partition
        network = init_student(progress.network, rows, stream) if own is None else progress.network
        step_count = DISTILLATION_STEPS[settings.effort]
        network, history = train_student(
            network, rows, teacher.edges, labels, step_count, settings.objective, stream
        )
        return progress._replace(
            network=network,
            state=None,
            history=(*progress.history, history),
            pseudo_labels=(labels, count_scores),
        )

    def report_progress(progress: Progress) -> Progress:
        if path is not None:
            checkpoint.save(path, job, seed, progress)
        if callback is not None:
            history = progress.collect_history()
            callback(Round(len(progress.history), n_rounds, progress.network, rows, history))
        return progress

    if saved is not None:
        seed, progress = checkpoint.resume(saved, path, job)
    else:
        seed = int(rng.integers(2**31))
        progress = report_progress(start_training(rows, own, count, settings, rng, verbose))
    # Each round draws from its own generator, so that a resumed fit draws the same numbers.
    for number in range(len(progress.history) + 1, n_rounds + 1):
        progress = report_progress(run_round(progress, np.random.default_rng([seed, number])))
    stream, network = np.random.default_rng([seed, 0]), progress.network
    labelling = label(progress, stream)
    if not progress.history and own is None and settings.closed_form_start:
        network = fit_decoder(network, rows, labelling.clustering.embedding, stream)
    network = network._replace(params=devices.fetch(network.params))
    return network, progress.collect_history(), labelling
