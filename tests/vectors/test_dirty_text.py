import random

import pytest

from benchmarks.noise import wrap_in_noise
from shoal.settings.text import TextSettings
from shoal.vectors.space import FeatureSpace
from tests.vectors.fixtures import TEXTS, TOPICS, extract_content_words


@pytest.fixture(scope="module")
def cold_start_space():
    return FeatureSpace.fit([], TextSettings())


@pytest.mark.parametrize(
    "text",
    [
        "Dear support team,\n\nHope you are well. Printer jammed.\n\nOrder no. 123456",
        "Hi, printer jammed. Thanks, Ada",
        "Printer jammed\nKind regards\nAda Baker\nOakfield Dental",
        "Printer jammed\n-- \nAda, keeper of the llamas",
        "Printer jammed.\n\nAda Baker\nFinance Director\nOakfield Dental",
        "Printer jammed\nSent from my telephone",
        "Printer jammed.\n\nThis note is confidential and intended solely for its addressee.",
        "> Your refund is on its way\nPrinter jammed",
        "Printer jammed\n\nOn Monday, Bob Stone wrote:\nYour refund is on its way",
        "Printer jammed\n-----Original Message-----\nFrom: Bob Stone\nTo: Ada\n\nYour refund is on its way",
        "Printer jammed\r\n\r\nFrom: Bob Stone\r\nSent: Monday\r\n\r\nYour refund is on its way",
        "<div>Printer jammed</div><blockquote>Your refund is on its way</blockquote>",
        "> Printer jammed",
        "---------- Forwarded message ----------\nFrom: Bob Stone\n\nPrinter jammed\n\nCheers\nBob",
    ],
)
def test_extract_words_drops_greetings_signatures_and_quotations(cold_start_space, text):
    assert extract_content_words(cold_start_space, text) == "printer jammed"


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("Best regards, Ada", "ada"),
        ("Thanks!\nThe printer jammed.", "printer"),
        ("Got the parcel.\nThanks!\nNow the printer has jammed, and I cannot open its tray.", "printer"),
        ("Got the parcel. Thanks for the printer.", "printer"),
        ("Hello printer jammed again", "printer"),
        ("Hello, Dolly\nopens on Broadway", "broadway"),
        ("The cup final. Best, goalkeeper says", "cup"),
        ("These are missing:\n\nprinter paper\nblack toner\nstaples", "toner"),
        ("Title\n\nFrom: Paris to Rome by train takes eleven hours and costs little", "train"),
        ("It broke. Where is my order?", "order"),
    ],
)
def test_extract_words_keeps_body_that_resembles_boilerplate(cold_start_space, text, word):
    assert word in extract_content_words(cold_start_space, text).split()


def test_fit_learns_repeated_footer_that_matches_no_rule(cold_start_space):
    footers = ["Visit our llama farm, open every weekend.", "周末欢迎参观我们的农场。", ""]
    rng = random.Random(0)
    space = FeatureSpace.fit([f"{text}\n\n{rng.choice(footers)}" for text in TEXTS], TextSettings())
    for footer in footers[:2]:
        assert extract_content_words(cold_start_space, f"Printer jammed. {footer}") != "printer jammed"
        assert extract_content_words(space, f"Printer jammed. {footer}") == "printer jammed"
    assert "llama" in extract_content_words(space, footers[0])


def test_fit_keeps_repeated_sentence_that_predicts_subject():
    texts = [f"Filed under {topic}. {text}" for topic, text in zip(TOPICS, TEXTS, strict=True)]
    assert FeatureSpace.fit(texts, TextSettings()).statistics.boilerplate == b""


def test_fit_keeps_templates_that_differ_only_in_a_name():
    names = [
        f"{first} {last}" for first in ("Ada", "Bob", "Eve", "Ivan") for last in ("Ito", "Costa", "Haddad")
    ]
    texts = [f"{alert}. {name}" for alert in ("Payment failed", "Disk full") for name in names]
    assert FeatureSpace.fit(texts, TextSettings()).statistics.boilerplate == b""


def test_fit_keeps_quotations_only_if_replies_share_their_subject():
    def are_quotes_kept(order):
        replies = [
            f"> {TEXTS[quoted]}\n{TEXTS[reply]}"
            for quoted, reply in zip(order[::2], order[1::2], strict=True)
        ]
        return "refund" in extract_content_words(
            FeatureSpace.fit(replies, TextSettings()), "> refund\nprinter"
        )

    assert are_quotes_kept(TOPICS.argsort())
    assert not are_quotes_kept(random.Random(0).sample(range(len(TEXTS)), len(TEXTS)))


@pytest.mark.parametrize("copy_count", [1, 4])
def test_fit_removes_most_email_noise_with_or_without_duplicate_messages(cold_start_space, copy_count):
    noisy_texts = wrap_in_noise(TEXTS * copy_count)

    def count_word_errors(space):
        return sum(
            len(
                set(extract_content_words(space, noisy_text).split())
                ^ set(extract_content_words(cold_start_space, text).split())
            )
            for noisy_text, text in zip(noisy_texts, TEXTS, strict=False)
        )

    assert (
        count_word_errors(FeatureSpace.fit(noisy_texts, TextSettings()))
        < count_word_errors(cold_start_space) / 3
    )
