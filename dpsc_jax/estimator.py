"""The DPSC estimator."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from os import PathLike
from typing import Any

import jax
import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from dpsc_core.estimator import Assignment, ClusterCount, Votes
from dpsc_core.graph.index import build_index
from dpsc_core.modelfile import ShapeChecker
from dpsc_core.partition.constraints import Constraints
from dpsc_core.partition.results import Clustering
from dpsc_core.preprocessing.copy_search import Duplicates
from dpsc_core.preprocessing.duplicates import DistinctRows
from dpsc_core.preprocessing.layout import get_frame_columns
from dpsc_core.preprocessing.ranges import RangeWarning
from dpsc_core.problem import Problem
from dpsc_core.readers.alignment import choose_encoder
from dpsc_core.readers.images import as_image_list, require_readable
from dpsc_core.readers.sources import Sources, may_be_photos
from dpsc_core.runtime.blocks import to_host
from dpsc_core.runtime.progress import log_stage
from dpsc_core.schema import PreparedInput
from dpsc_core.settings import resolve_settings
from dpsc_core.validation import check_rows
from dpsc_jax import devices
from dpsc_jax.compilation import use_default_jax_config
from dpsc_jax.fitting import checkpoint
from dpsc_jax.fitting.joint import init_coef
from dpsc_jax.fitting.rounds import Round, fit_in_rounds
from dpsc_jax.kde import Kernel
from dpsc_jax.losses import Divergence
from dpsc_jax.numerics import use_full_precision
from dpsc_jax.persistence import validate_dpsc
from dpsc_jax.pretrained import Encoded, Pretrained
from dpsc_jax.settings import PRESETS, Settings
from dpsc_jax.text_input import TextInput

MAX_DENSE_ROWS = 20_000  # training then holds about 10 GB


class DPSC(TransformerMixin, TextInput):
    """Distribution-preserving deep subspace clustering.

    Trains an autoencoder whose latents express each other linearly and keep the input's density,
    then cuts the graph of those coefficients. Parameters left at None take the preset's value.

    Parameters
    ----------
    n_clusters : int, (int, int) or "auto"
        A pair is an inclusive range.
    feature_weights : dict, optional
        A factor for the scale of some columns, by name or index: ``{"age": 2}``.
    duplicate_threshold : float, optional
        The similarity, up to 1, from which a row is a copy. By default it adapts to the data.
    min_cluster_size : int or float, optional
        The fewest rows in a cluster, or under 1 their share. It holds for ``recut`` too.
    preset : "default", "paper", another key of ``PRESETS``, or Settings
    effort : {1, 2, 3}, optional
        2 and 3 go on to train a deep network on all terms, and are meant for an accelerator.
    kind : {"auto", "columns", "counts", "embeddings"}
        What a table holds, which decides how it is prepared.
    encoder : "auto", "pixels", "pretrained", a model on the Hugging Face hub, or a directory
        What the input passes through first. ``"auto"`` keeps aligned images' pixels, and takes
        ``facebook/dinov2-small``, which is ``"pretrained"``, for photos and textures. For texts
        it takes a sentence encoder for their language.
    autoencoder : Flax module, Linen or NNX, optional
        Your own, with ``encode(rows) -> (n, d)`` and ``decode(latents) -> rows``. It gets tables
        centred and scaled, and images as ``(n, h, w, c)`` in [0, 1].
        For dropout or batch statistics, either method takes a keyword ``train``.
    steps : int, optional
        Steps of the joint stage, with a dense C. By default there are 40 for your own
        autoencoder or a changed loss, and otherwise none. 0 turns all training off.
    kernel : {"gaussian", "cauchy", "exponential"} or callable, optional
        From (distance / bandwidth)² to the logarithm of the kernel.
    divergence : {"kl", "squared"} or callable, optional
        From log p and log q to the terms of a sum.
    bandwidth : float, optional
        A multiple of the bandwidth taken from the data; with the paper's preset, h itself.
    reconstruction_weight, self_expression_weight, distribution_weight : float, optional
    extra_terms : list of callables, optional
        ``term(rows, latents, params)`` of each batch is added to the loss.
    optimiser : optax optimiser, optional
        For the network, in place of Adam.
    callback : callable, optional
        Called with a :class:`dpsc_jax.fitting.Round` after the start and after each round.
    dense_rows : int, optional
        Up to this many rows (2,000 by default) C is one dense parameter.
    checkpoint : path, optional
        Training is saved there after each round, and resumes from there.
    random_state : int, RandomState, JAX key or None
    verbose : bool
        Print each stage on stderr.

    Attributes
    ----------
    coef_ : ndarray or sparse array, square
        C, over the distinct rows in order of first occurrence. Past ``dense_rows`` it is sparse,
        and holds each row's largest coefficients from the closed form.
    history_ : dict of str to ndarray
        Each loss term's mean over the batch, at each step after any pretraining.
    encoder_ : Pretrained or None
        The frozen network that photos or texts went through.
    settings_ : Settings
        The preset, with the parameters put in.
    device_ : str
        The kind of device that JAX ran on.

    See :class:`dpsc_core.estimator.Clusterer` for ``labels_`` and the other attributes.
    """

    def __init__(
        self,
        n_clusters: ClusterCount = "auto",
        *,
        min_cluster_size: float | None = None,
        feature_weights: Mapping[Any, float] | None = None,
        duplicate_threshold: float | None = None,
        preset: str | Settings = "default",
        effort: int | None = None,
        kind: str = "auto",
        encoder: str | PathLike[str] = "auto",
        autoencoder: Any = None,
        steps: int | None = None,
        kernel: Kernel | None = None,
        divergence: Divergence | None = None,
        bandwidth: float | None = None,
        reconstruction_weight: float | None = None,
        self_expression_weight: float | None = None,
        distribution_weight: float | None = None,
        extra_terms: Sequence[Callable[..., Any]] | None = None,
        optimiser: Any = None,
        callback: Callable[[Round], Any] | None = None,
        dense_rows: int | None = None,
        checkpoint: str | PathLike[str] | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.min_cluster_size = min_cluster_size
        self.feature_weights = feature_weights
        self.duplicate_threshold = duplicate_threshold
        self.preset = preset
        self.effort = effort
        self.kind = kind
        self.encoder = encoder
        self.autoencoder = autoencoder
        self.steps = steps
        self.kernel = kernel
        self.divergence = divergence
        self.bandwidth = bandwidth
        self.reconstruction_weight = reconstruction_weight
        self.self_expression_weight = self_expression_weight
        self.distribution_weight = distribution_weight
        self.extra_terms = extra_terms
        self.optimiser = optimiser
        self.callback = callback
        self.dense_rows = dense_rows
        self.checkpoint = checkpoint
        self.random_state = random_state
        self.verbose = verbose

    @use_default_jax_config()
    def transform(self, X: Any) -> Any:
        """Return the latent of each row of ``X``: a JAX array for one, and otherwise NumPy's."""
        rows = self._prepare_input(X).rows
        latents = self.network_.encode(rows)
        return jax.numpy.asarray(latents) if isinstance(X, jax.Array) else devices.fetch(latents)

    @use_default_jax_config()
    def reconstruct(self, X: Any) -> Any:
        """Return ``X`` after encoding and decoding, in its own shape and units."""
        rows = self._prepare_input(X).rows
        return self._schema.restore_units(self.network_.decode(self.network_.encode(rows)))

    def score_samples(self, X: Any) -> np.ndarray:
        """Return how usual each row of ``X`` is: the negative of its outlier score.

        That is a nearest-neighbour log density, in robust standard deviations.
        """
        with warnings.catch_warnings(action="ignore", category=RangeWarning):
            return -self.appraise(X)[1]

    @use_default_jax_config()
    def examine(self, X: Any, *, batch: Any = None) -> tuple[Assignment, np.ndarray, np.ndarray]:
        return super().examine(X, batch=batch)

    @use_default_jax_config()
    @use_full_precision()
    def find_duplicates(self, X: Any, *, batch: Any = None) -> Duplicates:
        return super().find_duplicates(X, batch=batch)

    @use_default_jax_config()
    def _fit(self, X: Any, like: Any, **row_values: Any) -> None:
        self._saved = checkpoint.read(self.checkpoint, self.autoencoder)
        super()._fit(X, like, **row_values)
        del self._saved

    @use_full_precision()
    def _define_problem(self, data: PreparedInput, known: Any) -> Problem:
        return super()._define_problem(data, known)

    def _transfer_input(self, X: Any) -> Any:
        return devices.transfer_input(X)

    def _read(self, X: Any, fitting: bool) -> Any:
        """Return ``X``, or a pretrained network's features of it."""
        source = super()._read(self._encode_photos(X, fitting), fitting)
        encoder = source.encoder if isinstance(source, Encoded) else None
        if fitting:
            self.encoder_ = encoder
        elif encoder and (self.encoder_ is None or encoder[2:] != self.encoder_[2:]):
            raise ValueError("These features are from another encoder than the model's.")
        return source

    def _encode_photos(self, X: Any, fitting: bool) -> Any:
        """Return the ``Encoded`` features of ``X`` if it holds photos, and otherwise its values."""
        encoder = None if fitting else self.encoder_
        takes_photos = fitting or (encoder is not None and encoder.modality == "photos")
        if not takes_photos or isinstance(X, Encoded) or get_frame_columns(X) is not None:
            return X
        images: Any = as_image_list(X)
        if images is None:
            images = self._transfer_input(X)
            # A table is checked once, with its schema.
            images = images if getattr(images, "ndim", 0) == 2 else check_rows(images, table=True)
        if not isinstance(images, list) and not may_be_photos(images):
            if encoder is not None or self.encoder not in ("auto", "pixels"):
                raise ValueError(f"A pretrained encoder takes images, not shape {images.shape}.")
            return images
        if fitting:
            is_default = (
                self.autoencoder is None
                and resolve_settings(PRESETS, self.get_params(False)).closed_form_start
            )
            requested = self.encoder if is_default or self.encoder != "auto" else "pixels"
            pretrained, reason = choose_encoder(requested, Sources(images))
            log_stage(
                f"using {'a pretrained encoder' if pretrained else 'the pixels'}, as {reason}",
                self.verbose,
            )
            encoder = Pretrained.find(requested) if pretrained else None
        if encoder is None:
            return images
        photos = Sources(to_host(images))  # which Pillow resizes
        encoded, broken = encoder.at_place(self.encoder).encode(photos, self.verbose)
        require_readable(images, broken)
        return encoded

    def _get_random_state(self) -> Any:
        """A JAX key stands for the integer that it is hashed to."""
        if not isinstance(self.random_state, jax.Array):
            return self.random_state
        key_data = devices.fetch(jax.random.key_data(self.random_state))
        return int(np.random.SeedSequence(key_data.tolist()).generate_state(1)[0])

    def _export_attributes(self) -> dict[str, Any]:
        return super()._export_attributes() | {"random_state": self._get_random_state()}

    def _uses_own_partition(self) -> bool:
        return resolve_settings(PRESETS, self.get_params(False)).paper_affinity

    def _preprocesses(self, source: Any) -> bool:
        """Features are used as they are, and so were all rows by a checkpoint of format 1."""
        is_table = not isinstance(source, Encoded) or bool(get_frame_columns(source.features))
        return is_table and checkpoint.get_initial_format(self._saved) > 1

    def _cluster(
        self,
        distinct: DistinctRows,
        count: int | str,
        constraints: Constraints,
        rng: np.random.Generator,
    ) -> Clustering:
        rows, self._distinct_indices = distinct.rows, distinct.kept
        initial_format = checkpoint.get_initial_format(self._saved)
        self.settings_ = self._resolve_settings(len(rows), checkpoint.get_presets(initial_format))
        seed = int(state) if isinstance(state := self._get_random_state(), Integral) else None
        job = checkpoint.Job(rows, count, self.settings_, seed, self.autoencoder, initial_format)
        self.network_, self.history_, (clustering, coef, self.dictionary_, _) = fit_in_rounds(
            job,
            rng,
            self.checkpoint,
            self._saved,
            self.callback,
            self.verbose,
            self._rescale_columns,
            constraints,
        )
        self.__dict__.pop("coef_", None)
        if isinstance(coef, np.ndarray) or len(rows) > (self.settings_.dense_rows or len(rows)):
            self.coef_ = coef
        self.device_ = jax.local_devices()[0].device_kind
        return clustering

    @cached_property
    @use_default_jax_config()
    def coef_(self) -> Any:
        """Where no joint stage has trained a dense C, the closed form is made when first read."""
        return np.asarray(init_coef(self.dictionary_.latents, self.settings_))

    def _assign(self, rows: np.ndarray) -> Votes:
        dictionary = self.dictionary_
        is_large = len(dictionary.latents) > MAX_DENSE_ROWS
        # A fit on an accelerator builds no index, but a CPU cannot afford exact search.
        if is_large and dictionary.inverted_file is None and not devices.has_accelerator():
            cells = build_index(dictionary.latents, np.random.default_rng(0))
            dictionary = self.dictionary_ = dictionary._replace(inverted_file=cells)
        return dictionary.vote(self.network_.encode(rows), self.network_.compute_components(rows))

    def _set_labels(self, labels: np.ndarray, margins: np.ndarray) -> np.ndarray:
        self.dictionary_ = self.dictionary_._replace(labels=labels[self._distinct_indices])
        return margins

    @use_default_jax_config()
    def _validate_attributes(self, checker: ShapeChecker) -> None:
        super()._validate_attributes(checker)
        validate_dpsc(checker, self)

    def _resolve_settings(self, n_rows: int, presets: Mapping[str, Settings]) -> Settings:
        settings = resolve_settings(presets, self.get_params(False)).resolved(
            self.autoencoder is not None
        )
        if settings.paper_affinity and n_rows > (settings.dense_rows or n_rows):
            raise ValueError(
                f"The paper's method needs one C over all {n_rows:,} rows, and dense_rows is "
                f"{settings.dense_rows:,}. Leave dense_rows out, or use the default preset."
            )
        if min(n_rows, settings.dense_rows or n_rows) > MAX_DENSE_ROWS:
            raise ValueError(
                f"A dense C is limited to {MAX_DENSE_ROWS:,} rows, and there are {n_rows:,}. "
                "Use the default preset, with a smaller dense_rows."
            )
        return settings

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
