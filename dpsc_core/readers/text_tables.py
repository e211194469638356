"""A table's column of free text: clustered, or shown beside the table's embeddings."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from dpsc_core.preprocessing.free_text import find_text_column
from dpsc_core.preprocessing.kinds import MIN_UNIT_DIMENSIONS, guess_kind
from dpsc_core.preprocessing.vectors import group_vector_entries
from dpsc_core.readers.columns import IGNORED, Columns, Roles, quote_name
from dpsc_core.readers.dataset import Dataset, Options, ReadError, Recipe


def get_named_text(
    columns: Columns, roles: Roles, options: Options, recipe: Recipe | None
) -> int | None:
    """Return the index of the text column that ``--text`` or the model names."""
    if options.text:
        index = columns.require(options.text, "--text")
        if roles.left_out.get(index) == IGNORED:
            raise ReadError(f"--text and --ignore both name {quote_name(options.text)}.")
        return index
    found = columns.find(recipe.text) if recipe and recipe.text else None
    return None if found is None or roles.left_out.get(found) == IGNORED else found


def detect_text(
    features: Mapping[int, pl.Series], roles: Roles, options: Options, recipe: Recipe | None
) -> int | None:
    """Return the index of the column that holds the table's texts, if none is named."""
    is_required = bool(recipe and recipe.is_text)
    if options.text == "" or (recipe and not is_required):
        return None
    candidates = {j: column for j, column in features.items() if j not in roles.kept}
    index = find_text_column(candidates, is_required)
    if index is None and recipe:
        raise ReadError(
            f"the model was fitted to texts, and there is no {quote_name(str(recipe.text))}; "
            "name the column with --text."
        )
    return index


def attach_text_column(data: Dataset, column: pl.Series, recipe: Recipe | None) -> Dataset:
    """Return ``data`` with the texts of ``column``, which are its rows unless it has embeddings."""
    texts = np.array(column.fill_null("").to_list(), object)
    entries = _find_embedding_columns(data.rows)
    is_clustered = recipe.is_text if recipe else not entries
    fitted = data.recipe._replace(text=column.name)
    metadata = data.rows.drop(entries)
    return data._replace(
        rows=texts if is_clustered else data.rows,
        recipe=fitted._replace(row_shape=(), columns=(), types=()) if is_clustered else fitted,
        notes=(f"text {'clustered' if is_clustered else 'shown'}: {column.name}",),
        texts=texts,
        metadata=metadata if metadata.width else None,
    )


def _find_embedding_columns(rows: pl.DataFrame) -> list[str]:
    """Return the names of the columns that are the entries of embeddings."""
    groups = group_vector_entries(rows.columns).values()
    if entries := [j for group in groups if len(group) >= MIN_UNIT_DIMENSIONS for j in group]:
        return [rows.columns[j] for j in entries]
    floats = [name for name, dtype in rows.schema.items() if dtype.is_float()]
    if len(floats) < MIN_UNIT_DIMENSIONS:
        return []
    sample = rows.select(floats).gather_every(len(rows) // 1000 + 1).to_numpy()
    return floats if guess_kind(np.asarray(sample))[0] == "embeddings" else []
