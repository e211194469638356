"""The words of a text, and the languages of a corpus by their function words."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache

import stopwords

ENGLISH, UNKNOWN = "english", "unknown"
SAMPLE_SIZE, SAMPLE_CHARACTERS = 300, 1000
MIN_FOREIGN_FRACTION = 0.25  # short titles in English match another language's word by chance
MIN_LANGUAGE_FRACTION = 0.1
UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, kana and Han
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"  # which \w omits
_LETTERS = rf"(?:[^\W_{UNSPACED}]|[{_MARKS}])+"
# Any punctuation is a token too, so that no phrase spans it.
TOKEN = re.compile(rf"[{UNSPACED}]+|{_LETTERS}(?:['-]{_LETTERS})*|[^\w\s]")


def split_tokens(text: str) -> list[str]:
    """
    >>> split_tokens("Don’t top-up, 東京 10x")
    ["don't", 'top-up', ',', '東京', '10x']
    """
    return TOKEN.findall(unicodedata.normalize("NFKC", text).lower().replace("’", "'"))


def count_languages(texts: Sequence[str]) -> Counter[str | None]:
    """Count a sample of ``texts`` by language. None is for those with no evidence."""
    sample = texts[:: len(texts) // SAMPLE_SIZE + 1]
    return Counter(_detect_language(text[:SAMPLE_CHARACTERS]) for text in sample)


def is_mostly_english(texts: Sequence[str]) -> bool:
    counts = count_languages(texts)
    foreign_count = counts.total() - counts[ENGLISH] - counts[None]
    return foreign_count <= max(counts[ENGLISH], MIN_FOREIGN_FRACTION * counts.total())


def get_stop_words(texts: Sequence[str]) -> frozenset[str]:
    """Return the function words of English and of each language that is common in ``texts``."""
    counts, lists = count_languages(texts), _load_stop_words()
    common = [name for name in lists if counts[name] >= MIN_LANGUAGE_FRACTION * counts.total()]
    return lists[ENGLISH].union(*(lists[name] for name in common))


def _detect_language(text: str) -> str | None:
    words = {token for token in split_tokens(text) if token[0].isalpha()}
    matches = {name: len(words & listed) for name, listed in _load_stop_words().items()}
    best = max(matches, key=matches.__getitem__)
    letters = "".join(words)
    if 2 * sum(map(str.isascii, letters)) < len(letters):
        return best if matches[best] > matches[ENGLISH] else UNKNOWN
    if matches[best] > matches[ENGLISH]:
        return best
    # A word that other languages share, such as "a" or "in", is no evidence.
    if matches[ENGLISH] > max(count for name, count in matches.items() if name != ENGLISH):
        return ENGLISH
    return None if letters.isascii() else UNKNOWN


@cache
def _load_stop_words() -> dict[str, frozenset[str]]:
    return {name: frozenset(stopwords.safe_get_stopwords(name)) for name in stopwords.languages()}
