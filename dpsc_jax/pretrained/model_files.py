"""A pretrained network's files, in a directory or on the Hugging Face hub."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

CONFIG, WEIGHTS = "config.json", "model.safetensors"
LFS_POINTER = b"version https://git-lfs"


class EncoderError(OSError):
    """A pretrained network is needed and cannot be loaded."""


class MissingFileError(EncoderError):
    """The model has no file of the requested name."""


class ModelFiles:
    """The files of the directory or hub model ``name``, each downloaded when first requested.

    ``alternatives`` ends each error message.
    """

    def __init__(self, name: str, revision: str | None, alternatives: str) -> None:
        self.name, self._alternatives = name, alternatives
        self.is_local = Path(name).is_dir()
        self.revision = None if self.is_local else revision
        config = self.fetch(CONFIG)
        if not self.is_local:  # all other files come from the same commit
            self.revision = config.parent.name

    def fetch(self, filename: str) -> Path:
        """Return the path of a file, after any download."""
        path = Path(self.name, filename) if self.is_local else self._download(filename)
        if path is None or not path.is_file():
            message = self._describe_failure(f"the model has no {filename}", "Check the name")
            raise MissingFileError(message)
        return path

    def read_json(self, filename: str, is_required: bool = True) -> Any:
        """Return the parsed file, or ``{}`` for a missing one that is not required."""
        try:
            return json.loads(self.fetch(filename).read_bytes())
        except MissingFileError:
            if is_required:
                raise
            return {}

    def fetch_weights(self) -> Path:
        """Return the path of the weights, which have a valid header."""
        path = self.fetch(WEIGHTS)
        with path.open("rb") as file:
            if file.read(len(LFS_POINTER)) == LFS_POINTER:
                raise self._build_error(f"{WEIGHTS} is a Git LFS pointer", "Run git lfs pull")
        try:
            safe_open(path, "numpy")
        except SafetensorError as error:
            cause = f"{path} is truncated or corrupt ({error})"
            remedy = f"Delete {path.resolve()} and download it again"
            raise self._build_error(cause, remedy) from error
        return path

    @contextmanager
    def report_failure(self) -> Iterator[None]:
        """Convert an error in the files' contents to an EncoderError."""
        try:
            yield
        except EncoderError:
            raise
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            cause = f"its files lack {error}" if isinstance(error, KeyError) else _summarize(error)
            raise self._build_error(cause, "Check that it is a complete model") from error

    def _download(self, filename: str) -> Path | None:
        from huggingface_hub import errors, hf_hub_download

        try:
            return Path(hf_hub_download(self.name, filename, revision=self.revision))
        except errors.GatedRepoError as error:
            remedy = "Accept its terms on the hub, then run hf auth login"
            raise self._build_error("the repository is gated", remedy) from error
        except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
            cause = "there is no such directory, and no such public model on the hub"
            raise self._build_error(cause, "Check the name, or run hf auth login") from error
        except errors.RemoteEntryNotFoundError:
            return None
        except Exception as error:  # the errors of the hub's transports share no base class
            cause = f"the download of {filename} failed ({_summarize(error)})"
            raise self._build_error(cause, "Check the connection and run again") from error

    def _build_error(self, cause: str, remedy: str) -> EncoderError:
        return EncoderError(self._describe_failure(cause, remedy))

    def _describe_failure(self, cause: str, remedy: str) -> str:
        return f"Failed to load encoder={self.name!r}: {cause}. {remedy}. {self._alternatives}"


def compute_checksum(path: Path) -> str:
    """Return the SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _summarize(error: Exception) -> str:
    return str(error).partition("\n")[0].partition(". ")[0][:200] or type(error).__name__
