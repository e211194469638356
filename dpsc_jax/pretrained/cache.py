"""Features kept on disk by the content of their image or text, so that none is computed twice."""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from dpsc_core.runtime.files import get_cache_directory

SCHEMA = "CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, value BLOB)"
CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def cache_file() -> Path:
    """Return where features are kept. Deleting the file only costs time."""
    return get_cache_directory() / "features.sqlite"


class Cache:
    """A store of float32 vectors. An entry or a file that is corrupt counts as absent."""

    def __init__(self, prefix: bytes) -> None:
        self._prefix = prefix
        self._database = _connect()

    def get(self, digest: bytes) -> np.ndarray | None:
        key = self._prefix + digest
        with self._recover_from_errors():
            query = "SELECT CAST(value AS BLOB) FROM features WHERE key = ?"
            for (value,) in self._database.execute(query, [key]).fetchall():
                if value and value == _append_checksum(key, value[:-4]):
                    return np.frombuffer(value[:-4], np.float32)
        return None

    def put(self, items: Iterable[tuple[bytes, np.ndarray]]) -> None:
        vectors = {self._prefix + digest: vector.tobytes() for digest, vector in items}
        rows = [(key, _append_checksum(key, value)) for key, value in vectors.items()]
        with self._recover_from_errors(), self._database:
            self._database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", rows)

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _recover_from_errors(self) -> Iterator[None]:
        """Suppress database errors, and replace a corrupt file so that it caches again."""
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in CORRUPTION_CODES:
                self.close()
                with suppress(OSError):
                    cache_file().unlink()
                self._database = _connect()


def _append_checksum(key: bytes, value: bytes) -> bytes:
    return value + zlib.crc32(key + value).to_bytes(4)


def _connect() -> sqlite3.Connection:
    try:
        cache_file().parent.mkdir(0o700, parents=True, exist_ok=True)
        cache_file().touch(0o600)  # features reveal private photos and texts
        database = sqlite3.connect(cache_file())
    except OSError, sqlite3.Error:
        database = sqlite3.connect(":memory:")
    with suppress(sqlite3.Error):  # the first query meets the same error, and handles it
        database.execute(SCHEMA)
    return database
