"""The words in a column's name, which can reveal its role."""

import re


def split_words(name: str) -> list[str]:
    """Return the words of a column's name, in lower case."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
