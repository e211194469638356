"""Several inputs as one set of rows."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from dpsc_core.readers.dataset import Dataset, RowNumbers
from dpsc_core.validation import densify


def shorten_names(paths: Sequence[Path]) -> list[str]:
    """Name each path from the directory that all share."""
    whole = [Path(os.path.abspath(path)) for path in paths]
    shared = Path(os.path.commonpath([path.parent for path in whole]))
    return [path.relative_to(shared).as_posix() for path in whole]


def concatenate_datasets(
    paths: Sequence[Path], parts: Sequence[Dataset], leader: Dataset, prefixes: Sequence[str] = ()
) -> Dataset:
    """Stack ``parts``, which were read by the recipe of the ``leader`` among them.

    Ids that are row numbers, or that two inputs share, get their input's name in front. Given
    ``prefixes``, every id gets its part's.
    """
    names, ids = prefixes or shorten_names(paths), [name for part in parts for name in part.ids]
    numbered = any(isinstance(part.ids, RowNumbers) for part in parts)
    if prefixes or numbered or len(set(ids)) < sum(len(set(part.ids)) for part in parts):
        ids = [f"{name}:{row}" for name, part in zip(names, parts, strict=True) for row in part.ids]
    notes = [
        f"{name}: {note}"
        for name, part in zip(names, parts, strict=True)
        for note in part.notes
        if note not in leader.notes
    ]
    classes = [part.classes for part in parts if part.classes is not None]
    return Dataset(
        _stack_blocks([part.rows for part in parts]),
        ids,
        leader.recipe,
        (*leader.notes, *notes),
        np.concatenate(classes) if classes else None,
        parts=tuple((path, len(part.ids)) for path, part in zip(paths, parts, strict=True)),
        texts=None if leader.texts is None else np.concatenate(list(map(_get_texts, parts))),
        metadata=_stack_metadata(parts),
        annotations={
            name: np.concatenate([part.annotations[name] for part in parts])
            for name in leader.annotations
            if all(name in part.annotations for part in parts)
        },
    )


def _get_texts(part: Dataset) -> np.ndarray:
    return np.full(len(part.ids), "", object) if part.texts is None else part.texts


def _stack_metadata(parts: Sequence[Dataset]) -> Any:
    """Keep the descriptive columns that every part has."""
    frames = [part.metadata for part in parts]
    if any(frame is None for frame in frames):
        return None
    shared = [name for name in frames[0].columns if all(name in frame for frame in frames)]
    return _stack_blocks([frame.select(shared) for frame in frames]) if shared else None


def _stack_blocks(blocks: list[Any]) -> Any:
    if frames := [block for block in blocks if hasattr(block, "schema")]:
        import polars as pl

        names = frames[0].columns
        blocks = [
            b if hasattr(b, "schema") else pl.DataFrame(densify(b), names, orient="row")
            for b in blocks
        ]
        return pl.concat(blocks, how="vertical_relaxed")
    if any(map(sparse.issparse, blocks)):
        return sparse.vstack(list(map(sparse.csr_array, blocks)), "csr")
    return np.concatenate(blocks)
