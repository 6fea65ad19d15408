import time

import pytest

from shoal.errors import ShoalError
from shoal.text import strip_patterns
from shoal.text.strip_patterns import StripPattern, check_strip_pattern

EXPONENTIAL_PATTERN = r"(\w|\w\w)+!$"
PATHOLOGICAL_TEXT = "confidential" * 6 + "! end"


class RecordingPattern:
    """Records each `timeout`. The first `preempted_count` calls time out without using CPU time."""

    def __init__(self, compiled, preempted_count=0):
        self.compiled, self.preempted_count, self.timeouts = compiled, preempted_count, []

    def sub(self, *arguments, **options):
        self.timeouts.append(options["timeout"])
        if len(self.timeouts) <= self.preempted_count:
            raise TimeoutError
        return self.compiled.sub(*arguments, **options)


@pytest.fixture
def small_reserve(monkeypatch):
    monkeypatch.setattr(strip_patterns, "RESERVE_SECONDS", 0.2)
    monkeypatch.setattr(strip_patterns, "MAX_RESERVE_SECONDS_PER_TEXT", 0.1)


def test_strip_texts_handles_nested_quantifiers_on_a_sentence():
    sentence = "The printer on the third floor has been broken since Monday: please send someone."
    assert StripPattern(r"^(\w+ ?)+:$").strip_texts([f"Dear team:\n{sentence}"]) == [f" \n{sentence}"]


def test_strip_texts_shares_one_reserve_and_still_strips_other_texts(small_reserve):
    pattern = StripPattern(EXPONENTIAL_PATTERN)
    pattern._compiled = recorder = RecordingPattern(pattern._compiled)
    pattern.strip_texts([PATHOLOGICAL_TEXT] * 2)
    assert recorder.timeouts[0] > 0.1
    recorder.timeouts.clear()
    results = pattern.strip_texts([PATHOLOGICAL_TEXT, "printer help!"] * 100)
    assert results == [PATHOLOGICAL_TEXT, "printer  "] * 100
    assert sorted(recorder.timeouts)[len(recorder.timeouts) // 2] < 0.01


def test_strip_texts_warns_once_per_interval_without_the_text(small_reserve, caplog, monkeypatch):
    pattern = StripPattern(EXPONENTIAL_PATTERN)
    pattern.strip_texts([PATHOLOGICAL_TEXT] * 20)
    [message] = caplog.messages
    assert EXPONENTIAL_PATTERN in message
    assert "shoal bootstrap --from-store --strip-pattern" in message
    assert "confidential" not in message

    later = time.monotonic() + strip_patterns.RESERVE_REFILL_INTERVAL_SECONDS
    monkeypatch.setattr(time, "monotonic", lambda: later)
    pattern._compiled = recorder = RecordingPattern(pattern._compiled)
    pattern.strip_texts([PATHOLOGICAL_TEXT])
    assert "timeouts so far: 21" in caplog.messages[1]
    assert recorder.timeouts[0] > 0.1


def test_strip_text_retries_when_the_timeout_elapsed_without_cpu_time():
    pattern = StripPattern("help")
    pattern._compiled = RecordingPattern(pattern._compiled, preempted_count=3)
    assert pattern.strip_text("printer help") == "printer  "


@pytest.mark.parametrize("source", [r"^Agent:.*$", r"\S+@\S+", r"(?i)\bsent from my \w+", r"(?s)^-- ?$.*"])
def test_check_strip_pattern_accepts_an_ordinary_pattern_on_a_text_of_maximum_size(source):
    line = "Agent: write to help@example.org about the printer.\nSent from my phone\n"
    text = (line * 20_000)[: 1_000_000 - 9] + "\n--\nAlice"
    check_strip_pattern(source, [text])
    assert len(StripPattern(source).strip_text(text)) < len(text)


@pytest.mark.parametrize("source", [EXPONENTIAL_PATTERN, r"^([\w ]|\w\w)+:$", r"(\d|\d\d)+ EUR"])
def test_check_strip_pattern_rejects_exponential_backtracking_on_a_probe(source, small_reserve):
    with pytest.raises(ShoalError, match=r"timed out on a probe text .* Rewrite it") as raised:
        check_strip_pattern(source, [])
    assert f"--strip-pattern '{source}'" in str(raised.value)
