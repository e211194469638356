"""Keywords and names of clusters, by class-based TF-IDF (after Grootendorst, 2022)."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dpsc_core.graph.labels import encode_one_hot
from dpsc_core.text.language import UNSPACED, get_stop_words, split_tokens

MAX_CHARACTERS = 5000  # of each text
VOCABULARY_CHARACTERS, MAX_TERMS = 4_000_000, 50_000
MIN_DOCUMENT_FREQUENCY = 2  # so that a name or an address in one text is never stored
MAX_WORD_LENGTH, MAX_PHRASE_WORDS = 24, 3
PARTICLES = frozenset(("up", "out", "off", "down"))  # stop words that may end a phrase
PHRASE_BONUS = 1.4
STEM_LENGTH = 5
CANDIDATE_COUNT, KEYWORD_COUNT, NAME_KEYWORDS = 60, 8, 3
IS_UNSPACED = re.compile(f"[{UNSPACED}]").match


class TermIndex(NamedTuple):
    """A ``vocabulary`` of words and phrases, and which ``occur`` in each text ``(n, terms)``."""

    vocabulary: tuple[str, ...]
    occurs: sparse.csr_array

    def find_keywords(self, labels: np.ndarray, is_counted: np.ndarray) -> list[list[str]]:
        """Return the keywords of each cluster of the consecutive ``labels``, best first.

        A term scores its frequency in the cluster's counted texts, times the logarithm of that
        over its frequency in all others.
        """
        one_hot = sparse.csr_array(encode_one_hot(labels).T * is_counted, dtype=np.float32)
        counts, sizes = sparse.csr_array(one_hot @ self.occurs), one_hot.sum(axis=1)
        totals, keywords = counts.sum(axis=0), []
        bonuses = np.where(np.strings.count(np.array(self.vocabulary, str), " "), PHRASE_BONUS, 1)
        for size, (start, stop) in zip(sizes, pairwise(counts.indptr), strict=True):
            terms, inside = counts.indices[start:stop], counts.data[start:stop]
            outside = (totals[terms] - inside + 1) / (sizes.sum() - size + len(labels) ** 0.5)
            # One occurrence is discounted, or a small cluster would be named by its rarest words.
            scores = (inside - 0.9) * np.log(inside / size / outside) * bonuses[terms]
            ranked = terms[np.lexsort((terms, -scores))[:CANDIDATE_COUNT]]
            keywords.append(_drop_overlapping([self.vocabulary[term] for term in ranked]))
        return keywords


def build_term_index(texts: Sequence[str] | np.ndarray) -> TermIndex:
    """Index the terms that several distinct ``texts`` share."""
    texts = [text[:MAX_CHARACTERS] for text in texts]
    distinct = list(dict.fromkeys(texts))
    stop_words = get_stop_words(distinct)
    sample = distinct[:: sum(map(len, distinct)) // VOCABULARY_CHARACTERS + 1]
    sampled_terms = {text: _extract_terms(text, stop_words) for text in sample}
    frequencies = Counter(chain.from_iterable(sampled_terms.values())).most_common(MAX_TERMS)
    shared = [term for term, count in frequencies if count >= MIN_DOCUMENT_FREQUENCY]
    by_singular: dict[str, int] = {}
    indices = {t: by_singular.setdefault(_strip_plural(t), len(by_singular)) for t in shared}
    spellings = {indices[term]: term for term in reversed(shared)}  # the most frequent of each

    def index_terms(text: str) -> np.ndarray:
        terms = sampled_terms.get(text) or _extract_terms(text, stop_words)
        return np.fromiter({indices[term] for term in terms if term in indices}, np.int32)

    rows = list(map(index_terms, texts))
    vocabulary = tuple(spellings[index] for index in range(len(spellings)))
    offsets = np.cumsum([0, *map(len, rows)])
    parts = np.ones(offsets[-1], bool), np.concatenate(rows), offsets
    return TermIndex(vocabulary, sparse.csr_array(parts, (len(texts), len(vocabulary))))


def build_names(keywords: Sequence[Sequence[str]], given: Sequence[str] = ()) -> list[str]:
    """Return a distinct name for each cluster: its ``given`` one, or else its first keywords.

    >>> build_names([["pin"], ["pin"], ["fee"], []], ["", "", "Fees", ""])
    ['pin', 'pin (2)', 'Fees', 'other']
    """
    names, taken = [], set(given)
    for terms, own in zip(keywords, given or [""] * len(keywords), strict=True):
        lengths = range(NAME_KEYWORDS, KEYWORD_COUNT + 1)
        options = [", ".join(terms[:length]) or "other" for length in lengths]
        numbered = (f"{options[0]} ({number})" for number in range(2, len(keywords) + 2))
        names.append(own or next(name for name in chain(options, numbered) if name not in taken))
        taken.add(names[-1])
    return names


def _extract_terms(text: str, stop_words: frozenset[str]) -> list[str]:
    """Return the distinct words and phrases. A script without spaces gives character bigrams."""
    terms, tokens = [], split_tokens(text)
    is_word = [token[0].isalpha() and len(token) <= MAX_WORD_LENGTH for token in tokens]
    is_content = [len(token) > 1 and token not in stop_words for token in tokens]
    for start, token in enumerate(tokens):
        if IS_UNSPACED(token):
            terms += [pair for pair in map("".join, pairwise(token)) if pair not in stop_words]
        elif is_content[start]:
            for end in range(start, min(start + MAX_PHRASE_WORDS, len(tokens))):
                if not is_word[end] or IS_UNSPACED(tokens[end]):
                    break
                if is_content[end] or (end == start + 1 and tokens[end] in PARTICLES):
                    terms.append(" ".join(tokens[start : end + 1]))
    return list(dict.fromkeys(terms))


def _strip_plural(term: str) -> str:
    return term.removesuffix("s") if len(term) > 4 else term  # "news" is not "new"


def _drop_overlapping(ranked: list[str]) -> list[str]:
    """Keep each term that shares no stem with a better one that is kept."""
    used: set[str] = set()

    def claim_stems(term: str) -> bool:
        words = term if IS_UNSPACED(term) else term.replace("-", " ").split()
        stems = {word.removesuffix("s")[:STEM_LENGTH] for word in words}
        is_new = used.isdisjoint(stems)
        used.update(stems if is_new else ())
        return is_new

    return list(islice(filter(claim_stems, ranked), KEYWORD_COUNT))
