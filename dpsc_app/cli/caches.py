"""Directories that make a second run quicker. To delete one, or to lack one, costs only time."""

import os
import warnings
from contextlib import suppress
from pathlib import Path

from dpsc_core.runtime.files import get_cache_directory

MAX_BYTES = 300_000_000  # in each directory, when a run begins


def open_cache_directory(name: str) -> Path | None:
    """Return a directory that only this user can enter, without its least used files; or None."""
    root = get_cache_directory()
    directory = root / name
    try:
        root.mkdir(0o700, parents=True, exist_ok=True)
        directory.mkdir(0o700, exist_ok=True)
        facts = directory.lstat()
        # Whoever can write compiled code there can run it as this user.
        if os.name == "posix" and (facts.st_uid != os.getuid() or facts.st_mode & 0o077):
            return None
        _trim(directory)
    except OSError:
        return None
    return directory if os.access(directory, os.W_OK) else None


def keep_compiled_code() -> None:
    """Have JAX, should this process come to import it, keep what it compiles.

    The process must be ours: this is never done to a program that uses the library.
    """
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ and (
        directory := open_cache_directory("compiled")
    ):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(directory)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


def _trim(directory: Path) -> None:
    files = [(entry.stat(), entry.path) for entry in os.scandir(directory)]
    kept = 0
    for facts, path in sorted(files, key=lambda file: -max(file[0].st_atime, file[0].st_mtime)):
        kept += facts.st_size
        if kept > MAX_BYTES:
            with suppress(OSError):
                os.remove(path)
