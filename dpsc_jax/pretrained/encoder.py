"""Passing images or texts through a pretrained network, a batch at a time.

The modules :mod:`.photos` and :mod:`.texts` define the same names, one module for each modality.
"""

import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import closing
from itertools import compress
from os import PathLike, fspath
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from dpsc_core.readers.pixels import UnreadableImageError
from dpsc_core.readers.sources import Encoded
from dpsc_core.runtime.progress import log_progress
from dpsc_jax.autoencoders.dinov2 import MEAN, SPREAD
from dpsc_jax.compilation import use_default_jax_config
from dpsc_jax.devices import get_fast_dtype, reduce_any_over_hosts
from dpsc_jax.pretrained import photos, texts
from dpsc_jax.pretrained.cache import Cache
from dpsc_jax.pretrained.model_files import CONFIG, EncoderError, ModelFiles, compute_checksum

KEYWORDS = ("auto", "pixels", "pretrained")
MODALITIES: dict[str, Any] = {"photos": photos, "texts": texts}


class Pretrained(NamedTuple):
    """Which network encodes photos or texts, and how. It holds no weights.

    Attributes
    ----------
    name : str
        A model on the Hugging Face hub, or a directory.
    revision : str or None
        The hub's commit.
    checksum : str
        The SHA-256 of the weights, by which a copy in another location is known.
    side : int
        For photos, of the square that the network sees.
    crop : float
        That square's share of an image's shorter side.
    mean, std : tuple of float
        The normalisation of each RGB channel, for pixels from 0 to 1.
    config_checksum : str
        The SHA-256 of the architecture and of any tokenizer; empty if it was not recorded.
    modality : {"photos", "texts"}
    pooling : {"mean", "cls", "max"}
        For texts, how the tokens of a window become one vector.
    max_tokens : int
        The length of a window.
    """

    name: str
    revision: str | None
    checksum: str
    side: int = 224
    crop: float = 0.95
    mean: tuple[float, ...] = MEAN
    std: tuple[float, ...] = SPREAD
    config_checksum: str = ""
    modality: str = "photos"
    pooling: str = "cls"
    max_tokens: int = 0

    @classmethod
    def find(
        cls,
        name: str | PathLike[str] = "pretrained",
        revision: str | None = None,
        modality: str = "photos",
    ) -> Self:
        """Return the encoder of a directory or, after any download, of the hub's model ``name``."""
        module = MODALITIES[modality]
        name = module.DEFAULT if name in KEYWORDS else fspath(name)
        files = ModelFiles(name, revision or module.REVISIONS.get(name), module.ALTERNATIVES)
        with files.report_failure():
            fields = _compute_checksums(files, module) | module.read_preprocessing(files)
        name = str(Path(name).resolve()) if files.is_local else name
        return cls(name, files.revision, modality=modality, **fields)

    @classmethod
    def find_for_texts(cls, name: str | PathLike[str], documents: Any) -> Self:
        """Like :meth:`find`, where the default depends on the language of ``documents``."""
        if name == "pixels":
            raise ValueError("encoder='pixels' is for images, and the input holds texts.")
        name = texts.select_default(documents) if name in KEYWORDS else name
        return cls.find(name, modality="texts")

    def at_place(self, asked: str | PathLike[str]) -> Self:
        """Return this encoder, to be read from the directory ``asked`` if that is one."""
        if asked in KEYWORDS or not Path(asked).is_dir():
            return self
        moved = self._replace(name=str(Path(asked).resolve()), revision=None)
        moved._fetch_verified()
        return moved

    def _fetch_verified(self) -> ModelFiles:
        """Return the network's files, which must be unchanged."""
        module = MODALITIES[self.modality]
        files = ModelFiles(self.name, self.revision, module.ALTERNATIVES)
        with files.report_failure():
            checksums = _compute_checksums(files, module)
        if checksums["checksum"] != self.checksum:
            raise EncoderError(
                f"The weights in {self.name} are not those that the model was fitted with."
            )
        if self.config_checksum not in ("", checksums["config_checksum"]):
            raise EncoderError(
                f"{CONFIG} or the tokenizer in {self.name} has changed since the fit; restore it, "
                "or fit again."
            )
        return files

    @use_default_jax_config()
    def encode(self, items: Any, verbose: bool = False) -> tuple[Encoded, dict[int, str]]:
        """Return the features of the ``items`` that can be read, and why each other cannot.

        ``items`` are the ``Sources`` of photos, or a sequence of strings.
        """
        module, network = MODALITIES[self.modality], None
        broken: dict[int, str] = {}
        found: dict[int, np.ndarray] = {}

        def attempt(step: Callable[..., Any], indices: Iterable[int]) -> dict[int, Any]:
            def guarded(index: int) -> Any:
                try:
                    return step(self, items, index)
                except UnreadableImageError as error:
                    broken[index] = str(error)

            results = zip(indices, module.map_items(guarded, indices), strict=True)
            return {index: result for index, result in results if index not in broken}

        fingerprint_size = module.FINGERPRINT_SIZE
        settings = (*self[2:], np.dtype(get_fast_dtype()).name, fingerprint_size)
        with closing(Cache(hashlib.sha256(repr(settings).encode()).digest()[:8])) as cache:
            for batch in module.split_batches(items):
                log_progress(f"encoding {self.modality}", batch[0], len(items), verbose)
                digests = attempt(module.compute_digest, batch)
                found |= {i: kept for i in digests if (kept := cache.get(digests[i])) is not None}
                lacking = reduce_any_over_hosts(np.array([index not in found for index in batch]))
                new = [index for index in compress(batch, lacking) if index in digests]
                if inputs := attempt(module.load_input, new):
                    network = network or self._load_network()
                    found |= zip(inputs, network([*inputs.values()]), strict=True)
                    cache.put((digests[index], found[index]) for index in inputs)
        vectors = np.array([found[index] for index in sorted(found)])
        if not (fingerprint_size and found):
            return Encoded(vectors, self), broken
        features, fingerprints = map(np.ascontiguousarray, np.hsplit(vectors, [-fingerprint_size]))
        return Encoded(features, self, fingerprints), broken

    def _load_network(self) -> Callable[[list[Any]], np.ndarray]:
        from safetensors.numpy import load_file

        files = self._fetch_verified()
        with files.report_failure():
            tensors = load_file(files.fetch_weights())
            return MODALITIES[self.modality].build_network(self, files, tensors, get_fast_dtype())


def _compute_checksums(files: ModelFiles, module: Any) -> dict[str, Any]:
    architecture = hashlib.sha256(json.dumps(module.read_architecture(files)).encode())
    return {
        "checksum": compute_checksum(files.fetch_weights()),
        "config_checksum": architecture.hexdigest(),
    }
