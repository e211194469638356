"""Opening a file that may be gzipped or damaged."""

import gzip
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path

from dpsc_core.readers.dataset import ReadError

DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, struct.error),
    *(EOFError, OSError, ValueError, TypeError, LookupError, SyntaxError),
)


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def open_bytes(path: Path) -> BufferedIOBase:
    return gzip.open(path, "rb") if is_gzipped(path) else path.open("rb")


@contextmanager
def report_corruption(*library_errors: type[Exception]) -> Iterator[None]:
    """Convert the exceptions of a corrupt file, ``library_errors`` included, to a ReadError."""
    errors: tuple[type[Exception], ...] = (*DAMAGE, *library_errors)
    try:
        yield
    except ReadError, FileNotFoundError, PermissionError, MemoryError:
        raise
    except errors as error:
        cause = str(error).partition("\n")[0]
        raise ReadError(f"the file is truncated, damaged or of another kind ({cause}).") from error
