import re
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shoal.text.keys import KeyTable, factorise_keys, hash_words
from shoal.text.tokens import SENTENCE_BREAK, tokenise_texts

quick_settings = settings(deadline=None, derandomize=True, max_examples=200)
FRAGMENTS = [
    *"<>&;#+@.:/-_'t \n1aé東ง่\u00ad\ud800",
    "<style>",
    "</style>",
    "<p>",
    "www",
    ".com",
    "--",
    "12345",
]
edge_case_texts = st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join) | st.text(max_size=30)


def tokenise_to_words(*texts):
    tokens = tokenise_texts(texts)
    form_strings = tokens.decode_forms()
    return [[form_strings[form] for form in forms] for forms in np.split(tokens.forms, tokens.starts[1:-1])]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Crude-oil PRICES rose!", "crude oil prices rose"),
        ("C++, c# and X11; MH370, i18n, error 404", "c++ c# and x11 mh370 i18n error 404"),
        ("I won't, we won\u2019t, Ada's", "i wont we wont ada s"),
        ("see https://a.example/b?c=d, www.example.net or example.com/help.", "see or"),
        ("mail first.last+tag@example.org, or @ada", "mail or"),
        ("order ORD-1234567, 9f86d081884c7d65 or 0207946123", "order or"),
        ("paid $300, 1,250.00 and 2027-01-02 at 09:30", "paid and at"),
        ('<p class="x">one&nbsp;<b>two</b></p><style>p {color: red}</style><!-- no -->', "one two"),
        ("List<String> if a < b and <script> never closes", "list string if a b and never closes"),
        ("co\u00adoperate ﬁne ＡＢＣ Straße", "cooperate fine abc strasse"),  # noqa: RUF001
        ("東京都に住む。猫", "東京 京都 都に に住 住む 猫"),
        ("ง่าย", "ง่า าย"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("مَدْرَسَة İstanbul", "مدرسة istanbul"),
        ("联系ada@example.org谢谢", "联系 谢谢"),
        ("x" * 200, ""),
    ],
)
def test_tokenise_returns_words_without_markup_addresses_or_numbers(text, expected):
    assert tokenise_to_words(text) == [expected.split()]


@quick_settings
@given(st.text("abcXYZ ,;!?\n\t()", max_size=60))
def test_tokenise_matches_a_regular_expression_on_plain_text(text):
    assert tokenise_to_words(text) == [re.findall("[a-z]+", text.lower())]


@quick_settings
@given(st.text("aéñÅçЖёΣσ한 ", max_size=20))  # noqa: RUF001
def test_tokenise_ignores_case_and_unicode_normal_form(text):
    plain, upper, decomposed = tokenise_to_words(text, text.upper(), unicodedata.normalize("NFD", text))
    assert plain == upper == decomposed


def test_tokenise_sets_sentence_break_after_a_full_stop_except_after_an_initial():
    sentence_breaks = [
        bool(tokenise_texts([text]).separators[-1] & SENTENCE_BREAK)
        for text in ("J. Doe", "Jo. Doe", "plan b 12. Next")
    ]
    assert sentence_breaks == [False, True, True]


def test_tokenise_normalises_a_text_longer_than_one_chunk():
    assert tokenise_to_words("cafe\u0301s " * 1000) == [["caf\u00e9s"] * 1000]


@quick_settings
@given(st.lists(edge_case_texts, min_size=1, max_size=5))
def test_tokenise_returns_the_same_tokens_in_any_batch(texts):
    assert tokenise_to_words(*texts) == [tokenise_to_words(text)[0] for text in texts]
    assert tokenise_texts(texts).separators.tolist() == [
        separator for text in texts for separator in tokenise_texts([text]).separators
    ]


@quick_settings
@given(edge_case_texts)
def test_tokenise_returns_keys_equal_to_the_hashes_of_the_forms(text):
    tokens = tokenise_texts([text])
    assert tokens.keys.tolist() == hash_words(tokens.decode_forms()).tolist()


@quick_settings
@given(st.lists(st.integers(0, 300), max_size=400))
def test_factorise_keys_and_key_table_match_a_dictionary(values):
    distinct = list(dict.fromkeys(values))
    key_indices, first_positions = factorise_keys(np.array(values, np.uint64))
    assert key_indices.tolist() == [distinct.index(value) for value in values]
    assert first_positions.tolist() == [values.index(value) for value in distinct]
    table_indices = KeyTable(np.array(distinct)).find_indices(np.arange(301, dtype=np.uint64))
    assert table_indices.tolist() == [
        distinct.index(value) if value in distinct else -1 for value in range(301)
    ]
