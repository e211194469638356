"""Copies of image files, sorted into a directory for each cluster.

People add their own files to those directories, and edit the copies. So a manifest records what was
written, and a later run removes nothing else.
"""

import hashlib
import json
import re
import shutil
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from dpsc_core.runtime.files import list_files_below

MANIFEST = ".dpsc-copies.json"
# What some file system refuses in a name, or reads as a path.
UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|]|^[. ]|[. ]$')
RESERVED = re.compile(r"(\d+(-.*)?|(con|prn|aux|nul|com\d|lpt\d)(\..*)?)", re.IGNORECASE)
LONGEST_NAME = 60


def name_directories(numbers: Sequence[int], names: Mapping[int, str]) -> dict[int, str]:
    """Name each cluster's directory as the cluster is named, with its number where that is needed.

    >>> name_directories([0, 1, 2, 3, 10], {0: "cats", 1: "../x", 2: "Dogs", 3: "dogs"})
    {0: 'cats', 1: '01-_._x', 2: '02-Dogs', 3: '03-dogs', 10: '10'}
    """
    digits = len(str(max(numbers)))
    uses = Counter(_fold_case(name) for name in names.values())

    def directory(number: int) -> str:
        name = names.get(number, "")
        safe = UNSAFE.sub("_", name[:LONGEST_NAME])
        if name and safe == name and uses[_fold_case(name)] == 1 and not RESERVED.fullmatch(name):
            return name
        return f"{number:0{digits}}" + (safe and f"-{safe}")

    return {number: directory(number) for number in numbers}


def _fold_case(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def list_earlier_copies(directory: Path, inputs: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Return our unchanged copies in ``directory`` that are no ``inputs``, and its other files."""
    manifest = directory / MANIFEST
    try:
        written = json.loads(manifest.read_bytes())
    except FileNotFoundError, json.JSONDecodeError:
        written = {}
    in_use = {path.resolve() for path in inputs}
    ours: list[Path] = []
    others: list[Path] = []
    for path in list_files_below(directory):
        digest = written.get(path.relative_to(directory).as_posix())
        unchanged = digest and not path.is_symlink() and digest == compute_file_digest(path)
        if path != manifest:
            (ours if unchanged and path.resolve() not in in_use else others).append(path)
    return ours, others


def copy_by_cluster(
    drafts: Path,
    files: Sequence[Path],
    ids: Sequence[str],
    subdirectories: Sequence[str],
    directory: Path,
    outdated: Sequence[Path],
) -> None:
    """Copy each file to ``drafts/subdirectory/id``; ids keep their directories, so none collide.

    The drafts will be merged into ``directory``, where they may replace only ``outdated`` files.
    """
    written = {}
    replaceable = {path.stat().st_ino for path in outdated}  # names may differ in case alone
    drafts.mkdir()
    for file, name, subdirectory in zip(files, ids, subdirectories, strict=True):
        place = f"{subdirectory}/{name}"
        other = directory / place
        if not other.exists(follow_symlinks=False) or other.lstat().st_ino in replaceable:
            (drafts / place).parent.mkdir(parents=True, exist_ok=True)
            written[place] = compute_file_digest(Path(shutil.copyfile(file, drafts / place)))
        elif not other.is_file() or compute_file_digest(other) != compute_file_digest(file):
            raise FileExistsError(
                f"{other} is not as dpsc wrote it, and a copy would replace it; move it away."
            )
    (drafts / MANIFEST).write_text(json.dumps(written))


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
