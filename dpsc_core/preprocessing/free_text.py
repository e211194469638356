"""Choosing the column of free text that a table is about, if it has one."""

from collections.abc import Mapping

import polars as pl

from dpsc_core.preprocessing.column_names import split_words
from dpsc_core.preprocessing.screening import TOP_LEVEL_COUNT, find_exclusion_reason, infer_role
from dpsc_core.preprocessing.text_columns import FEW_LEVELS
from dpsc_core.text.language import UNSPACED

CONTENT_WORDS = {
    *("text", "message", "review", "body", "content", "question", "query", "tweet", "post"),
    *("abstract", "feedback", "complaint", "narrative", "sentence", "utterance", "document"),
    *("article", "prompt", "transcript", "headline"),
}
ANNOTATION_WORDS = {"note", "remark", "memo"}
PRIVATE_WORDS = {"name", "address", "street", "email", "url", "path", "file", "author"}
# Free text is clustered unless the other columns amount to this many measurements.
MAX_MEASUREMENTS = {"content": 8, "other": 2, "annotation": 1}
DISCRETE_WEIGHT = 0.25  # of a category, a date or a rating, as a measurement
MIN_MEAN_WORDS, MIN_CONTENT_WORDS = 3, 1.5
SAMPLE_SIZE = 1000
# A word is letters between spaces, or two characters of a script without spaces.
WORD = rf"[{UNSPACED}]{{2}}|(?:^|\s)\p{{P}}?\p{{L}}[\p{{L}}\p{{M}}]*"


def compute_mean_words(column: pl.Series) -> float:
    """Return the mean number of words in a sample of the non-empty cells of a String column."""
    present = column.drop_nulls()
    sample = present.gather_every(len(present) // SAMPLE_SIZE + 1).str.strip_chars()
    return sample.filter(sample != "").str.count_matches(WORD).mean() or 0.0  # type: ignore[return-value]


def find_text_column(columns: Mapping[int, pl.Series], is_required: bool = False) -> int | None:
    """Return the key of the column to cluster as text, or None for a table of measurements.

    With ``is_required``, the other columns are not weighed against it.
    """
    roles = {key: role for key, column in columns.items() if (role := _get_text_role(column))}
    if not roles:
        return None
    best = max(roles, key=lambda k: (MAX_MEASUREMENTS[roles[k]], compute_mean_words(columns[k])))
    limit, measurement_count = MAX_MEASUREMENTS[roles[best]], 0.0
    for key, column in columns.items():
        if not (is_required or key in roles or find_exclusion_reason(column)):
            is_continuous = column.dtype.is_numeric() and column.n_unique() > FEW_LEVELS
            measurement_count += 1 if is_continuous else DISCRETE_WEIGHT
            if measurement_count >= limit:
                return None
    # A mostly empty column would leave most rows without a cluster.
    is_filled = 2 * columns[best].count() > len(columns[best])
    return best if is_filled or roles[best] == "content" or not measurement_count else None


def _get_text_role(column: pl.Series) -> str | None:
    """Return a key of ``MAX_MEASUREMENTS`` if ``column`` holds free text."""
    if column.dtype != pl.String or infer_role(column.name):
        return None
    words = [word.removesuffix("s") for word in split_words(column.name)]
    last_words = {*words[-1:], *split_words(column.name)[-1:]}
    if last_words & PRIVATE_WORDS:
        return None
    mean_words, distinct_count = compute_mean_words(column), column.n_unique()
    is_category = distinct_count <= TOP_LEVEL_COUNT and not find_exclusion_reason(column)
    if last_words & CONTENT_WORDS:
        is_text = mean_words >= (MIN_MEAN_WORDS if is_category else MIN_CONTENT_WORDS)
        return "content" if is_text else None
    if mean_words < MIN_MEAN_WORDS or is_category:
        return None
    return "annotation" if ANNOTATION_WORDS.intersection(words) else "other"
