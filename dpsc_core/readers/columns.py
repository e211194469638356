"""Giving each column of a table its role: feature, id, annotation, or left out."""

import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from dpsc_core.readers import limits
from dpsc_core.readers.dataset import ANNOTATIONS, Options, ReadError, Recipe, format_option
from dpsc_core.runtime.formatting import format_count, format_list

IGNORED = "ignored"
EXPANDED = "replaced by its entries"


class Columns:
    """A table's column names, found by name or by position counting from 1."""

    def __init__(self, header: Sequence[str] | None, width: int) -> None:
        limits.require_column_count(width, limits.MAX_MATRIX_COLUMNS)
        self.named = header is not None
        given = [name or f"column {j + 1}" for j, name in enumerate(header or [""] * width)]
        repeats = Counter(given)
        self.names = [
            f"{name} (column {j + 1})" if repeats[name] > 1 else name
            for j, name in enumerate(given)
        ]
        self._exact = {name: j for j, name in enumerate(self.names)}
        spellings = Counter(map(_normalize_name, self.names))
        self._loose = {
            _normalize_name(name): j
            for name, j in self._exact.items()
            if spellings[_normalize_name(name)] == 1
        }

    def find(self, name: str) -> int | None:
        """Return the column called ``name``, in any letter case where that leaves no doubt."""
        return self._exact.get(name, self._loose.get(_normalize_name(name)))

    def meant(self, name: str) -> int | None:
        """Return the column that the user means by ``name``, which may be its position."""
        found = self.find(name)
        if found is None and name.isdecimal() and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        return found

    def require(self, name: str, option: str) -> int:
        """Like :meth:`meant`, but there must be one."""
        if (found := self.meant(name)) is None:
            raise ReadError(f"{option}: there is no column {name!r} in {format_list(self.names)}.")
        return found

    def require_all(self, names: Sequence[str], option: str) -> list[int]:
        """Like :meth:`require`, where each of ``names`` may be a list with commas."""
        parts = ([name] if self.find(name) is not None else name.split(",") for name in names)
        return [self.require(name.strip(), option) for part in parts for name in part]


class Roles(NamedTuple):
    """What the options and the recipe settle; ``features`` is None if that is still open."""

    id: int | None
    annotations: dict[str, int]
    kept: list[int]
    left_out: dict[int, str]
    features: list[int] | None


def resolve_roles(
    columns: Columns, options: Options, recipe: Recipe | None, vectors: Sequence[int] = ()
) -> Roles:
    """Apply the options and a model's recipe. The ``vectors`` have a column for each entry."""
    left_out = dict.fromkeys(columns.require_all(options.ignore, "--ignore"), IGNORED)
    left_out |= dict.fromkeys(vectors, EXPANDED)
    id_column = None
    if options.id_column is not None:
        id_column = columns.require(options.id_column, "--id-column")
        if id_column in left_out:
            raise ReadError(f"--id-column and --ignore both name {quote_name(options.id_column)}.")
    if recipe and (_has_same_layout(columns, recipe) or recipe.is_text):
        left_out |= {j: IGNORED for j in map(columns.find, recipe.ignored) if j is not None}
        fitted = columns.find(recipe.id_column) if recipe.id_column else None
        if id_column is None and fitted not in left_out:
            id_column = fitted
    if id_column is not None:
        left_out[id_column] = "the ids"
    sources = options.get_annotation_sources()
    if recipe and recipe.batch and columns.find(recipe.batch) is not None:
        sources.setdefault("batch", recipe.batch)
    annotations = {name: columns.require(s, format_option(name)) for name, s in sources.items()}
    left_out |= {j: ANNOTATIONS[name] for name, j in annotations.items() if j not in left_out}
    free = [j for j in range(len(columns.names)) if j not in left_out]
    features = None
    if recipe and recipe.columns:
        features = _find_model_columns(columns, recipe, free)
    elif options.image_shape and len(free) == math.prod(options.image_shape):
        features = free
    if features is not None:
        left_out |= dict.fromkeys(sorted(set(free) - set(features)), "not in the model")
    kept = columns.require_all(options.keep, "--keep")
    kept += [j for j in map(columns.find, recipe.kept if recipe else ()) if j is not None]
    return Roles(id_column, annotations, kept, left_out, features)


def describe_columns(
    columns: Columns, features: list[int], left_out: dict[int, str], title: str = "columns used"
) -> list[str]:
    """Name the columns used and those left out."""
    used = [columns.names[j] for j in features]
    unused = [
        f"{columns.names[j]} ({why})" for j, why in sorted(left_out.items()) if why != EXPANDED
    ]
    notes = [f"{title}: {format_list(used)}"] if columns.named and used else []
    return [*notes, f"columns left out: {format_list(unused, 40)}"] if unused else notes


def list_ignored_names(columns: Columns, roles: Roles) -> tuple[str, ...]:
    """Return the names of the columns that must appear in no output."""
    return tuple(columns.names[j] for j, why in roles.left_out.items() if why == IGNORED)


def quote_name(name: str) -> str:
    """Refer to a column in a message."""
    return name if name.startswith("column ") else f"column {name!r}"


def _has_same_layout(columns: Columns, recipe: Recipe) -> bool:
    """Whether names mean in ``columns`` what they meant in the model's table."""
    return recipe.unnamed_width == (None if columns.named else len(columns.names))


def _find_model_columns(columns: Columns, recipe: Recipe, free: list[int]) -> list[int]:
    if not _has_same_layout(columns, recipe):
        if len(free) != len(recipe.columns):
            raise ReadError(
                f"the model needs {format_count(len(recipe.columns), 'column')} and there are "
                f"{len(free)}, with no names to match; leave out any others with --ignore."
            )
        return free
    found = [columns.find(name) for name in recipe.columns]
    usable = set(free)
    if missing := [name for name, j in zip(recipe.columns, found, strict=True) if j not in usable]:
        raise ReadError(f"columns that the model needs are missing: {format_list(missing)}.")
    return [j for j in found if j is not None]


def _normalize_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
