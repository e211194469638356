import numpy as np
import pytest

from dpsc_core.text.keywords import build_names, build_term_index
from dpsc_core.text.language import is_mostly_english

ENGLISH = ["Where is my new card?", "I was charged a fee twice", "The app does not open"]
GERMAN = ["Wo ist meine neue Karte?", "Die App startet nicht", "Ich habe das Passwort vergessen"]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (ENGLISH, True),
        (
            ["password reset", "die cast van model", "USB cable", "red shoes"] * 2 + ["desk lamp"],
            True,
        ),
        (ENGLISH * 2 + GERMAN, True),
        (ENGLISH + GERMAN * 2, False),
        (["¿Dónde está mi tarjeta?", "No puedo abrir la app", "Quiero cambiar el PIN"], False),
        (["Je ne peux pas payer avec ma carte", "Mon colis est en retard"], False),
        (["Где моя карта?", "カードが届きません", "我的卡在哪里", "Thẻ của tôi ở đâu"], False),
    ],
)
def test_the_language_of_a_corpus(texts, expected):
    assert is_mostly_english(texts) == expected


def find_keywords(*groups):
    labels = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    index = build_term_index([text for group in groups for text in group])
    return index.find_keywords(labels, np.ones(len(labels), bool))


def test_keywords_are_distinctive_phrases_without_function_words_or_repeats():
    top_up = [f"Hello, my top up {verb}" for verb in ("failed", "has failed", "is late", "waits")]
    rates = [f"Hello, {start} exchange rate" for start in ("the", "a bad", "my", "rates: the")]
    first, second = find_keywords(top_up, rates)
    assert first == ["top up", "failed", "hello"]
    assert second == ["exchange rate", "hello"]


def test_keywords_in_other_languages():
    assert find_keywords(["Die Karte ist weg", "Wo ist die Karte"], GERMAN[1:])[0] == ["karte"]
    assert find_keywords(["密码错了", "忘记密码"], ["退款很慢", "申请退款"]) == [["密码"], ["退款"]]


def test_a_word_of_one_text_is_not_stored_even_if_the_text_repeats():
    texts = ["refund for alice"] * 3 + ["refund for bob"]
    assert build_term_index(texts).vocabulary == ("refund",)


def test_clusters_without_shared_words_get_distinct_names():
    assert build_names(find_keywords(["one"], ["two"], ["!"])) == [
        "other",
        "other (2)",
        "other (3)",
    ]
