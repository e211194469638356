"""Saving training between rounds, so that a fit that is killed can resume."""

import hashlib
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from dpsc_core import modelfile
from dpsc_core.modelfile.format_1 import SETTINGS_TEXT
from dpsc_core.modelfile.own_code import replace_code_with_names
from dpsc_core.modelfile.presets import PRESETS_BY_FORMAT
from dpsc_core.runtime.blocks import split_rows
from dpsc_jax.fitting.progress import NO_STEPS, Progress
from dpsc_jax.network import Network
from dpsc_jax.settings import PRESETS, Objective, Settings
from dpsc_jax.training import Terms, Weights, init


class Job(NamedTuple):
    """Everything that a fit depends on."""

    rows: np.ndarray
    n_clusters: int | str
    settings: Settings
    seed: int | None
    own_autoencoder: Any
    initial_format: int = modelfile.VERSION

    def fingerprint(self, settings_text: str = "") -> str:
        """Return a digest. Settings are compared apart, so that adding one spoils no checkpoint."""
        rows, own = self.rows, type(self.own_autoencoder).__name__
        choices = f"({self.n_clusters!r}, {settings_text}, {self.seed!r}, {own!r})"
        digest = hashlib.blake2b(f"({rows.shape!r}, {rows.dtype!r}, {choices})".encode())
        for block in split_rows(len(rows), rows[0].size):
            digest.update(rows[block].tobytes())
        return digest.hexdigest()


class Checkpoint:
    """What a checkpoint file holds; it shares the layout of model files."""

    fingerprint: str
    settings: Settings | None = None
    initial_format: int
    seed: int
    network: Network
    state: Any
    """The arrays of a ``TrainState``, in order."""
    history: tuple[np.ndarray, ...]
    pseudo_labels: tuple[np.ndarray, dict[int, float]] | None = None
    initial_history: np.ndarray = NO_STEPS

    def is_of(self, job: Job) -> bool:
        if self.settings is None:  # format 1
            return self.fingerprint == job.fingerprint(
                SETTINGS_TEXT.format(**job.settings.values())
            )
        # The candidate graphs do not affect the saved state, and differ between releases.
        graphs = {"graphs": job.settings.graphs, "view_graphs": job.settings.view_graphs}
        stored = replace_code_with_names(self.settings.values() | graphs)
        requested = replace_code_with_names(job.settings.values())
        return stored == requested and self.fingerprint == job.fingerprint()

    def progress(self, objective: Objective) -> Progress:
        # Format 1 has no column for extra terms.
        history = tuple(
            np.pad(h, [(0, 0), (0, len(Terms._fields) - h.shape[1])]) for h in self.history
        )
        if not (leaves := jax.tree.leaves(self.state)):
            return Progress(self.network, None, history, self.pseudo_labels, self.initial_history)
        weights = Weights(self.network.params, leaves[len(jax.tree.leaves(self.network.params))])
        expected, structure = jax.tree.flatten(init.eval_shape(weights, objective))
        if [leaf.shape for leaf in leaves] != [leaf.shape for leaf in expected]:
            raise ValueError("the optimiser's state does not fit the network")
        state = jax.device_put(jax.tree.unflatten(structure, leaves))
        return Progress(self.network, state, history, None, self.initial_history)

    def _export_attributes(self) -> dict[str, Any]:
        return vars(self)

    def _validate_attributes(self, checker: modelfile.ShapeChecker) -> None:
        if self.settings is None or self.settings.objective.optimiser is None:
            self.progress(Objective())


def save(path: str | PathLike[str], job: Job, seed: int, progress: Progress) -> None:
    """Replace the checkpoint at ``path``."""
    record = Checkpoint()
    record.fingerprint, record.settings, record.seed = job.fingerprint(), job.settings, seed
    record.network, record.history = progress.network, progress.history
    record.initial_format = job.initial_format
    record.state, record.pseudo_labels = jax.tree.leaves(progress.state), progress.pseudo_labels
    record.initial_history = progress.initial_history
    modelfile.save(record, path, overwrite=True)


def read(path: str | PathLike[str] | None, own_autoencoder: Any) -> Checkpoint | None:
    """Return the checkpoint at ``path``, or None if there is no file yet."""
    if path is None or not Path(path).exists():
        return None
    return modelfile.load(Checkpoint, path, own_autoencoder)


def get_initial_format(record: Checkpoint | None) -> int:
    """Return the model format of the release that began the fit."""
    return modelfile.VERSION if record is None else record.initial_format


def get_presets(initial_format: int) -> dict[str, Settings]:
    """Return the presets of the release that wrote ``initial_format``."""
    earlier = PRESETS_BY_FORMAT.get(initial_format, {})
    return PRESETS | {name: Settings().with_changes(**each) for name, each in earlier.items()}


def resume(record: Checkpoint, path: object, job: Job) -> tuple[int, Progress]:
    """Return the seed and the progress of the ``record`` that was read from ``path``."""
    if not record.is_of(job):
        raise ValueError(
            f"The checkpoint {path} is from other rows or settings; delete it or name another file."
        )
    record.network = record.network._replace(
        autoencoder=job.own_autoencoder or record.network.autoencoder
    )
    return record.seed, record.progress(job.settings.objective)
