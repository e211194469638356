"""What single-cell formats share: a matrix of cells by named features."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from dpsc_core.readers.arrays import check_entry_rows
from dpsc_core.readers.columns import Columns, describe_columns, list_ignored_names, resolve_roles
from dpsc_core.readers.dataset import Dataset, Options, ReadError, Recipe
from dpsc_core.runtime.formatting import format_count

GENE_TYPES = ("gene expression", "gex", "")


def build_dataset(
    matrix: Any,
    ids: Sequence[str],
    names: list[str] | None,
    feature_types: Sequence[str],
    options: Options,
    recipe: Recipe | None,
) -> Dataset:
    """Return the genes of ``matrix``. Antibodies and guides are counted on other scales."""
    rows, notes = check_entry_rows(matrix), []
    if rows.ndim != 2 or rows.shape[0] != len(ids) or (names and len(names) != rows.shape[1]):
        raise ReadError(f"the matrix has shape {rows.shape}, which does not match its annotations.")
    columns = Columns(names, rows.shape[1])
    is_gene = [kind.casefold() in GENE_TYPES for kind in feature_types]
    genes = [j for j, flag in enumerate(is_gene) if flag]
    others = {columns.names[j] for j, flag in enumerate(is_gene) if not flag}
    if names and genes and others and others.isdisjoint(recipe.columns if recipe else ()):
        rows, columns = rows[:, genes], Columns([names[j] for j in genes], len(genes))
        notes.append(f"left out {format_count(len(others), 'feature')} other than genes")
    given = options.drop_annotations()._replace(id_column=None)
    roles = resolve_roles(columns, given, recipe and recipe._replace(id_column=None, batch=None))
    features = roles.features or [j for j in range(rows.shape[1]) if j not in roles.left_out]
    found = Recipe(
        (len(features),),
        tuple(columns.names[j] for j in features),
        unnamed_width=None if columns.named else rows.shape[1],
        ignored=list_ignored_names(columns, roles),
    )
    rows = rows if features == list(range(rows.shape[1])) else rows[:, features]
    return Dataset(rows, ids, found, (*describe_columns(columns, features, roles.left_out), *notes))


def import_optional(module: str, suffix: str) -> Any:
    """Import a ``module`` of the h5ad extra, which files with ``suffix`` need."""
    try:
        return import_module(module)
    except ImportError:
        raise ReadError(
            f"an {suffix} file needs {module}: pip install 'dpsc[h5ad]' (on Python 3.14)."
        ) from None
