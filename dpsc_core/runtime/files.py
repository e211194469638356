"""Writing results so that a failure leaves nothing half-written and loses nothing earlier."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path

import platformdirs


@contextmanager
def write_atomically(path: str | PathLike[str], *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary path to write; it takes the name ``path`` only if the block succeeds."""
    target = Path(path)
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {target}: there is no directory {target.parent}.")
    with write_all_atomically(target.parent, [target.name], overwrite=overwrite) as drafts:
        yield drafts / target.name


@contextmanager
def write_all_atomically(
    directory: Path, names: Sequence[str], *, overwrite: bool = False, outdated: Sequence[Path] = ()
) -> Iterator[Path]:
    """Yield a temporary directory in which to write the files or directories called ``names``.

    If the block succeeds, its files move into ``directory`` and the ``outdated`` ones, which the
    block may add to, are removed. If not, ``directory`` stays as it was. Directories are merged,
    not replaced.
    """
    _require_free(directory, names, overwrite)
    made = [path for path in (directory, *directory.parents) if not path.exists()]
    directory.mkdir(parents=True, exist_ok=True)
    try:
        # Inside the directory, because a rename is atomic only within one file system.
        with tempfile.TemporaryDirectory(prefix=".dpsc-partial-", dir=directory) as staging:
            drafts, earlier = Path(staging, "new"), Path(staging, "old")
            drafts.mkdir()
            earlier.mkdir()
            yield drafts
            for name in names:
                _flush(drafts / name)
            _require_free(directory, names, overwrite)
            _publish(drafts, directory, earlier, outdated)
    finally:
        _remove_if_empty(made)


def list_files_below(directory: Path) -> list[Path]:
    """Return every file and link in or below ``directory``, without following links."""
    return sorted(parent / name for parent, _, names in directory.walk() for name in names)


def _require_free(directory: Path, names: Sequence[str], overwrite: bool) -> None:
    for name in names:
        if not overwrite and os.path.lexists(directory / name):
            raise FileExistsError(f"{directory / name} exists; pass overwrite=True to replace it.")


def _publish(drafts: Path, directory: Path, earlier: Path, outdated: Sequence[Path]) -> None:
    """Move the drafts into place, or on a failure put back what was there."""
    arrivals = [
        (draft, directory / draft.relative_to(drafts)) for draft in list_files_below(drafts)
    ]
    for _, target in arrivals:
        if target.is_dir():
            raise IsADirectoryError(f"Cannot write {target}: it is a directory.")
    if len(arrivals) == 1 and not outdated:
        arrivals[0][0].replace(arrivals[0][1])
        return
    leaving = dict.fromkeys([*outdated, *(t for _, t in arrivals if os.path.lexists(t))])
    moves = [(path, earlier / str(index)) for index, path in enumerate(leaving)] + arrivals
    begun: list[tuple[Path, Path]] = []
    try:
        for source, target in moves:
            begun.append((source, target))
            target.parent.mkdir(parents=True, exist_ok=True)
            source.rename(target)
    except BaseException:
        for source, target in reversed(begun):
            if not os.path.lexists(source):
                target.rename(source)
        raise
    finally:
        touched = [*outdated, *(target for _, target in arrivals)]
        _remove_if_empty(
            {above for path in touched for above in path.parents} - {*directory.parents}
        )


def _remove_if_empty(directories: Iterable[Path]) -> None:
    for path in sorted(directories, reverse=True):
        with suppress(OSError):
            path.rmdir()


def _flush(path: Path) -> None:
    """Some file systems report a full disk only now."""
    if not path.is_dir():
        with path.open("rb+") as file:
            os.fsync(file.fileno())


def get_cache_directory() -> Path:
    """Return the directory of everything that is kept only to save time."""
    return Path(os.environ.get("DPSC_CACHE") or platformdirs.user_cache_dir("dpsc"))
