"""Applies the user's --strip-pattern expressions within a CPU time limit.

Each text has a time limit that is linear in its length and that no other text can use up. A pattern that
stays within it therefore gives the same result in any batch and any process. Beyond it, a text draws on a
reserve that all texts share, so a batch of pathological texts costs one reserve, not one reserve each.
"""

import functools
import logging
import re
import string
import threading
import time
from collections.abc import Iterable
from itertools import chain

from shoal.errors import ShoalError
from shoal.text.regex_syntax import translate_pattern

logger = logging.getLogger(__name__)

# CPU seconds. Higher limits admit slower patterns, and let a catastrophic one delay a batch for longer.
SECONDS_PER_TEXT = 0.001
SECONDS_PER_CHARACTER = 5e-6  # ten times what an alternation of 100 words takes
RESERVE_SECONDS = 5.0
MAX_RESERVE_SECONDS_PER_TEXT = 1.0
RESERVE_REFILL_INTERVAL_SECONDS = 60.0  # elapsed time; also the minimum interval between two warnings

# Short enough that only exponential or high-degree polynomial backtracking exceeds the limit.
_PROBE_PREFIXES = (
    "The printer on the third floor has been broken since Monday and nobody has come to repair it",
    "Hello, team. Order 1234, placed on 5 May, is late; please call me.\n" * 4,
    *(unit * 80 for unit in ("a", "A", "1", " ", "\n", "-", "a ", "1 ", "a.", "a,")),
)
_REWRITE_ADVICE = "Rewrite it so that no repeated group can match the same text in several ways"
_REPLACE_ADVICE = (
    "`shoal bootstrap --from-store --strip-pattern NEW` replaces all stored patterns, "
    "and --strip-pattern '' removes them."
)


class StripPattern:
    """The pattern `source`, in the syntax of `re`, with its reserve of CPU time. It is thread-safe."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._compiled = translate_pattern(source, re.MULTILINE)
        self._lock = threading.Lock()
        self._reserve_seconds = RESERVE_SECONDS
        self._refill_time = time.monotonic() + RESERVE_REFILL_INTERVAL_SECONDS
        self._next_warning_time = time.monotonic()
        self._timeout_count = 0

    def strip_texts(self, texts: Iterable[str]) -> list[str]:
        """Return `texts` with each match replaced by a space. A text that times out is unchanged."""
        results = []
        for text in texts:
            try:
                results.append(self.strip_text(text))
            except TimeoutError:
                results.append(text)
                self._log_timeout(len(text))
        return results

    def strip_text(self, text: str) -> str:
        """Return `text` with each match replaced by a space. Raise TimeoutError past the time limit."""
        with self._lock:
            if (now := time.monotonic()) >= self._refill_time:
                self._reserve_seconds = RESERVE_SECONDS
                self._refill_time = now + RESERVE_REFILL_INTERVAL_SECONDS
            linear_limit = SECONDS_PER_TEXT + SECONDS_PER_CHARACTER * len(text)
            cpu_limit = linear_limit + min(self._reserve_seconds, MAX_RESERVE_SECONDS_PER_TEXT)
            start_time = time.thread_time()
            try:
                return self._substitute_matches(text, cpu_limit)
            finally:
                if (excess_seconds := time.thread_time() - start_time - linear_limit) > 0:
                    self._reserve_seconds = max(self._reserve_seconds - excess_seconds, 0)

    def _substitute_matches(self, text: str, cpu_limit: float) -> str:
        """The timeout of `regex` is in elapsed time, so an attempt that was short of CPU time is repeated."""
        timeout = 1.1 * cpu_limit
        while True:
            start_time = time.thread_time()
            try:
                # With the GIL released, each match would wait for other threads to yield it.
                return self._compiled.sub(" ", text, concurrent=False, timeout=timeout)
            except TimeoutError:
                if time.thread_time() - start_time >= cpu_limit:
                    raise
                timeout *= 2

    def _log_timeout(self, text_length: int) -> None:
        with self._lock:
            self._timeout_count += 1
            if (now := time.monotonic()) < self._next_warning_time:
                return
            self._next_warning_time = now + RESERVE_REFILL_INTERVAL_SECONDS
        logger.warning(
            f"--strip-pattern {_quote_pattern(self._source)} timed out on a text of {text_length:,} "
            f"characters (timeouts so far: {self._timeout_count:,}; logged at most once a minute). "
            f"Such texts are clustered without this pattern. {_REWRITE_ADVICE}. {_REPLACE_ADVICE}"
        )


@functools.lru_cache(maxsize=1024)
def get_strip_pattern(source: str) -> StripPattern:
    """Return the process's instance for the pattern `source`, so that all callers share its reserve."""
    return StripPattern(source)


def check_strip_pattern(source: str, texts: Iterable[str]) -> None:
    """Raise ShoalError if the pattern `source` times out on a probe text or on one of `texts`."""
    pattern = StripPattern(source)
    # `regex` rejects at once a text that lacks a required literal, so each probe also holds the source.
    probes = (f"{prefix}\0{string.punctuation}{source}\0" for prefix in _PROBE_PREFIXES)
    for origin, text in chain(
        (("probe text", probe) for probe in probes), (("document", document) for document in texts)
    ):
        try:
            pattern.strip_text(text)
        except TimeoutError:
            raise ShoalError(
                f"--strip-pattern {_quote_pattern(source)} timed out on a {origin} of {len(text):,} "
                f"characters. {_REWRITE_ADVICE}, or omit it. "
                f"If it is inherited from the store, {_REPLACE_ADVICE}"
            ) from None


def _quote_pattern(source: str) -> str:
    """Return `source` in quotes. `repr` doubles backslashes, so it is used only for control characters."""
    return f"'{source}'" if source.isprintable() else repr(source)
