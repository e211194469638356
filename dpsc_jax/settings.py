"""Every choice in the method, and the two presets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dpsc_core.graph.spectral import Embedding
from dpsc_core.partition.landmarks import MAX_LANDMARKS
from dpsc_core.settings import BaseSettings
from dpsc_core.validation import check_choice, check_number
from dpsc_jax.kde import LOG_KERNELS, Kernel
from dpsc_jax.losses import DIVERGENCES, Divergence

JOINT_STEPS = 40
DISTILLATION_STEPS = {1: 0, 2: 1000, 3: 2000}  # by effort; more would learn the teacher's errors


@dataclass(frozen=True)
class Objective(BaseSettings):
    """The form of the loss. The defaults are the default preset's."""

    reconstruction_weight: float = 1.0
    self_expression_weight: float = 1.0
    distribution_weight: float = 2.0
    kernel: Kernel = "gaussian"
    divergence: Divergence = "kl"
    bandwidth: float = 1.0
    ridge: float = 0.03
    normalised: bool = True
    """Unit-length latents, a zero diagonal in C, leave-one-out densities that sum to 1, and
    ``bandwidth``, ``ridge`` and the reconstruction term relative to the data's own scale."""
    neighbour_term: float = 1.0
    """Its weight, times ``distribution_weight``."""
    decode_expressed: bool = False
    """Feed the decoder CZ in place of Z."""
    jitter: float = 1.0
    learning_rate: float = 1e-3
    density_term: float = 1.0
    """Its weight, times ``distribution_weight``."""
    optimiser: Any = None
    """An optax optimiser for the network, in place of Adam."""
    extra_terms: tuple[Callable[..., Any], ...] = ()
    """Each takes a batch's rows, their latents and the parameters, and returns a loss."""
    normalised_density: bool | None = None
    """If given, it replaces ``normalised`` for the density term of the joint stage alone."""
    relative_ridge: bool = False
    """Without ``normalised``: ``ridge`` is a multiple of the latents' mean squared length, and C
    starts from its closed form."""

    @property
    def has_relative_ridge(self) -> bool:
        return self.normalised or self.relative_ridge

    @property
    def has_normalised_density(self) -> bool:
        return self.normalised if self.normalised_density is None else self.normalised_density

    def __post_init__(self) -> None:
        for name, choices in (("kernel", LOG_KERNELS), ("divergence", DIVERGENCES)):
            if not callable(getattr(self, name)):
                check_choice(name, getattr(self, name), choices)
        if not isinstance(self.extra_terms, list | tuple) or not all(
            map(callable, self.extra_terms)
        ):
            raise TypeError("extra_terms must be a list of functions.")
        object.__setattr__(self, "extra_terms", tuple(self.extra_terms))  # so that it hashes
        if self.optimiser is not None and not hasattr(self.optimiser, "update"):
            raise TypeError("optimiser must be an optax optimiser, such as optax.adamw(1e-3).")
        for term in ("reconstruction", "self_expression", "distribution"):
            check_number(f"{term}_weight", getattr(self, f"{term}_weight"), 0)
        check_number("bandwidth", self.bandwidth, 1e-6)


@dataclass(frozen=True)
class Settings(BaseSettings):
    """An objective, how long to train on it, and how to get from C to labels."""

    objective: Objective = Objective()
    closed_form_start: bool = True
    """Start the encoder and C from the data; otherwise a plain encoder at random, and C flat."""
    pretraining_steps: int = 5000
    """The most steps on reconstruction alone, for a network that starts at random."""
    neighbour_steps: int = 40
    """In each pass that trains only the last layer of our encoder for images."""
    steps: int | None = None
    """Of the joint stage: a quarter without the distribution terms, then the rest with them.
    0 is no training of any kind. For None, see :meth:`resolved`."""
    effort: int = 1
    """Past 1, a deep network then learns from the result, for ``DISTILLATION_STEPS``. 3 also
    raises ``graph_rows``."""
    batch_size: int | None = 64
    """None is every row."""
    dense_rows: int | None = 2000
    """The most rows that share one dense C; None is every row."""
    self_training: bool = True
    """Cluster after the first of those passes, and learn from that partition in a second."""
    graphs: tuple[tuple[float, int], ...] = (
        *((100, 15), (100, 4)),
        *((1, 20), (1, 7)),
        *((0.05, 16), (0.05, 7), (0.05, 3)),
    )
    """Candidate graphs as (ridge, edges a row). The first should hold the nearest neighbours.
    Those with few edges separate similar objects, whose views form curves that nearly touch."""
    view_graphs: tuple[tuple[float, int], ...] = ((0.1, 16),)
    """The same for a table's linear view, beside its nearest neighbours."""
    graph_rows: int = 5000
    """Past this many rows, that many landmarks are clustered, and their labels spread."""
    paper_affinity: bool = False
    """Cluster (|C| + |Cᵀ|) / 2, in place of the candidate graphs."""
    subspace_size: int | None = None
    """If given, C is first treated as in DSC-Net: its rank is cut to this much a cluster."""
    kept_share: float = 1.0
    """Of the absolute sum of each column of C, before that."""
    affinity_power: float = 1.0
    """Of the affinity, after that."""
    layers: tuple[tuple[int, int], ...] = ((10, 5), (20, 3), (30, 3))
    """The plain encoder's, as (channels, kernel side)."""
    paper_embedding: Embedding = "wide"
    """Of the spectral cut of the paper's affinity."""

    def __post_init__(self) -> None:
        check_number("neighbour_steps", self.neighbour_steps, 0, whole=True)
        for name, least in (("steps", 0), ("dense_rows", 2), ("subspace_size", 1)):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), least, whole=True)
        if self.effort not in list(DISTILLATION_STEPS):
            raise ValueError(f"effort must be 1, 2 or 3; got {self.effort!r}.")
        if self.effort > 1 and (self.paper_affinity or self.steps == 0):
            raise ValueError("An effort over 1 goes with neither the paper's presets nor steps=0.")

    def resolved(self, own_autoencoder: bool) -> Settings:
        """Fill in what follows from ``effort``, and whether there is a joint stage.

        After our own encoder's start that stage changes no label, so it is on only if it has
        something to do that the other stages do not.
        """
        changed = self.objective != Objective() and self.effort == 1
        needed = own_autoencoder or changed or not self.closed_form_start or self.paper_affinity
        least_rows = MAX_LANDMARKS if self.effort == max(DISTILLATION_STEPS) else 0
        return self.with_changes(
            steps=JOINT_STEPS if self.steps is None and needed else self.steps,
            graph_rows=max(self.graph_rows, least_rows),
        )


# The paper gives no network, start or treatment of C, so these follow DSC-Net, which it extends.
_PAPER = Settings(
    Objective(
        ridge=100.0,
        bandwidth=2.0,
        normalised=False,
        relative_ridge=True,
        neighbour_term=False,
        decode_expressed=True,
        jitter=0.0,
    ),
    closed_form_start=False,
    layers=((15, 3),),
    pretraining_steps=500,
    dense_rows=None,
    paper_affinity=True,
    kept_share=0.08,
    subspace_size=12,
    affinity_power=8.0,
)
_OBJECTS = _PAPER.with_changes(ridge=10.0, bandwidth=3.0, kept_share=0.04)
_FACES = _PAPER.with_changes(
    layers=((10, 5), (20, 3), (30, 3)),
    pretraining_steps=2000,
    ridge=0.015,
    kept_share=0.3,
    subspace_size=10,
    affinity_power=3.5,
)
PRESETS = {
    "default": Settings(),
    "paper": _PAPER,
    "paper-coil20": _OBJECTS,
    "paper-coil100": _OBJECTS.with_changes(layers=((50, 5),)),
    "paper-faces": _FACES,
    "paper-orl": _FACES.with_changes(
        layers=((3, 3), (3, 3), (5, 3)),
        pretraining_steps=5000,
        kept_share=0.2,
        subspace_size=3,
        affinity_power=1.0,
        ridge=0.03,
        paper_embedding="classic",
    ),
    "paper-yaleb": _FACES.with_changes(kept_share=0.1, paper_embedding="classic"),
}
