"""Telling ids, labels and free text from what describes a row."""

import re
from collections.abc import Sequence

import polars as pl

from dpsc_core.preprocessing.column_names import split_words

ID_WORDS = {
    *("id", "uuid", "guid", "idx", "rowid", "rownum", "identifier", "barcode", "isbn", "sku"),
}
ID_NAMES = {
    *("index", "row", "row number", "row no", "rownames", "key", "serial number", "unnamed 0"),
    "index level 0",
}
OWNERS = (
    "user|cust|customer|client|member|account|order|invoice|product|item|patient|sample|subject|"
    "session|movie|emp|employee|student|record|transaction|passenger|person|case|cell|store|device"
)
CONTACT = (
    r"(zip|post|postal) ?code|zip|plz|(tele)?phone( number| no)?|fax|ssn|iban"  # never shown as ids
)
SERIAL_WORDS = {"no", "nr", "num", "number", "code", "key", *OWNERS.split("|")}
LABEL_WORDS = {"label", "labels", "cluster", "gnd"}
LABEL_NAMES = {
    *("class", "classes", "target", "species", "ground truth", "true class", "truth", "outcome"),
    "diagnosis",
}
MIN_ROWS = 8  # fewer rows fall into any pattern by chance
# A level after the most frequent ones needs this many rows, and this fraction of all rows.
TOP_LEVEL_COUNT, MIN_LEVEL_ROWS, MIN_LEVEL_FRACTION = 40, 5, 0.0025
ROW_COUNTER = "it counts the rows"
RESULT_NAMES = ("cluster", "confidence", "outlier_score")


def is_id_name(name: str) -> bool:
    """
    >>> [is_id_name(name) for name in ("CustomerID", "userid", "refractive index", "lipid")]
    [True, True, False, False]
    """
    words = split_words(name)
    return (
        bool(ID_WORDS.intersection(words[:1] + words[-1:]))
        or " ".join(words) in ID_NAMES
        or bool(re.fullmatch(rf"({OWNERS})(id|no|nr|num|key)", "".join(words)))
    )


def infer_role(name: str) -> str | None:
    """Say what a column is, if its name leaves no doubt that it describes nothing."""
    words = split_words(name)
    if is_id_name(name) or re.search(rf"\b({CONTACT})$", " ".join(words)):
        return "an id"
    is_label = LABEL_WORDS.intersection(words[-1:]) or " ".join(words) in LABEL_NAMES
    return "a label" if is_label else None


def find_exclusion_reason(column: pl.Series) -> str | None:
    """Say what a typed column is, if it is nothing to cluster by. Floats are always used."""
    dtype = column.dtype
    if column.null_count() == len(column):
        return "empty"
    if dtype.is_temporal() or dtype.is_float():
        return None
    if not (dtype.is_numeric() or dtype in (pl.String, pl.Boolean)):
        return "neither numbers nor text"
    if role := infer_role(column.name):
        return role
    if dtype == pl.String:
        return None if _has_frequent_levels(column) else "text"
    if dtype.is_integer() and column.count() >= MIN_ROWS:
        is_serial = SERIAL_WORDS.intersection(split_words(column.name)[-1:])
        if is_serial and not _has_frequent_levels(column, TOP_LEVEL_COUNT):
            return "an id"
        span = column.max() - column.min() + 1  # type: ignore[operator]
        is_dense = 0.9 * len(column) <= span <= 1.2 * len(column)
        if is_dense and column.drop_nulls().is_unique().all():
            return ROW_COUNTER
    return None


def find_result_columns(names: Sequence[str]) -> dict[int, str]:
    """Return the indices of the columns that ``--write-table`` added, each with a description.

    >>> list(find_result_columns(["confidence", "cluster_2", "confidence_2", "outlier_score_2"]))
    [1, 2, 3]
    """
    results = set()
    for name in names:
        match = re.fullmatch(r"outlier_score(_\d+)?", name)
        added = {f"{base}{match[1] or ''}" for base in RESULT_NAMES} if match else set()
        if match and added <= set(names):
            results |= added | {f"cluster_name{match[1] or ''}"}
    return {j: "an earlier result" for j, name in enumerate(names) if name in results}


def count_frequent_levels(column: pl.Series) -> pl.DataFrame:
    """Return the ``level`` and ``count`` of the values that get a column, most frequent first."""
    counts = column.cast(pl.String).drop_nulls().alias("level").value_counts()
    min_count = max(MIN_LEVEL_ROWS, MIN_LEVEL_FRACTION * column.count())
    level_count = max(TOP_LEVEL_COUNT, int((counts["count"] >= min_count).sum()))
    return counts.sort("count", "level", descending=[True, False]).head(level_count)


def _has_frequent_levels(column: pl.Series, max_levels: int | None = None) -> bool:
    """Whether most rows share frequent values, as those of a category do."""
    if 2 * column.drop_nulls().n_unique() > column.count():
        return False
    return column.count() <= 2 * count_frequent_levels(column)["count"][:max_levels].sum()
