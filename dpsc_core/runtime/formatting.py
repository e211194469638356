"""Counts, lists and shapes, as messages write them."""

from collections.abc import Sequence

NAMES_SHOWN = 8


def format_count(count: int, noun: str) -> str:
    """
    >>> format_count(1, "row"), format_count(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(names: Sequence[str], most: int = NAMES_SHOWN, separator: str = ", ") -> str:
    """Join ``names``, cutting a long list short."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return separator.join(names[:most]) + rest


def format_shape(shape: Sequence[int]) -> str:
    """Write a shape as ``--image-shape`` takes it."""
    return "x".join(map(str, shape))
