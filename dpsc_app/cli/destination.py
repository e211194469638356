"""Checking, before any work, that results can be written with nothing lost."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dpsc_app.cli.terminal import print_message
from dpsc_core.runtime.files import write_all_atomically

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# The results that only some commands and options write.
OPTIONAL_PATTERNS = (
    "model.npz",
    "typical.csv",
    "selected.csv",
    "dpsc-clusters",
    "*-clustered",
    "*-clustered.*",
)


@contextmanager
def stage_results(
    directory: Path,
    names: Sequence[str],
    inputs: Sequence[Path],
    overwrite: bool,
    outdated: Sequence[Path] = (),
) -> Iterator[Path]:
    """Yield a staging directory for ``names``, which appear in ``directory`` atomically."""
    if directory.exists() and not directory.is_dir():
        raise NotADirectoryError(f"{directory} is a file; -o takes a directory.")
    for target in (directory / name for name in names):
        if not os.path.lexists(target):
            continue
        for path in inputs:
            places = (path.resolve(), *path.resolve().parents)
            if target.exists() and any(p.exists() and p.samefile(target) for p in places):
                raise FileExistsError(f"Writing {target} would replace an input; change -o.")
        if not overwrite:
            raise FileExistsError(f"{target} exists; change -o, or replace it with --overwrite.")
    is_rerun = "labels.csv" in names and (directory / "labels.csv").exists()
    try:
        with write_all_atomically(
            directory, names, overwrite=overwrite, outdated=outdated
        ) as drafts:
            yield drafts
    except OSError as error:
        if error.errno in NO_ROOM:
            raise OSError(f"Cannot write the results to {directory}: {error.strerror}.") from error
        raise
    print_message(f"Wrote {', '.join(str(directory / name) for name in names)}")
    if is_rerun and (stale := _find_stale_results(directory, names, inputs)):
        print_message(f"In {directory} from an earlier run, and not renewed: {', '.join(stale)}")


def _find_stale_results(directory: Path, names: Sequence[str], inputs: Sequence[Path]) -> list[str]:
    """They are named and not removed, since people edit them."""
    used = {path.resolve() for path in inputs}
    found = (path for pattern in OPTIONAL_PATTERNS for path in sorted(directory.glob(pattern)))
    return [path.name for path in found if path.name not in names and path.resolve() not in used]
