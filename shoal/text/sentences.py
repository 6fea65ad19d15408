"""Splits tokens into sentences, and classifies each as message body, quotation or boilerplate.

In every kernel, `separators` is uint8 [tokens] (the flags of `shoal.text.tokens`), `roles` is int16 [tokens]
(those of `shoal.text.stop_words`), and `starts` and `bounds` are as in `Sentences`.
"""

from dataclasses import dataclass

import numpy as np

from shoal.jit import kernel, lean_kernel
from shoal.text.stop_words import (
    COURTESY,
    FAREWELL,
    FIELD_LABEL,
    FORWARD_WORD,
    FROM_WORD,
    GREETING,
    HEADER_NAME,
    LEGAL,
    MESSAGE_WORD,
    PLEASANTRY,
    SENT_WORD,
    STOP_WORD,
    WROTE_WORD,
)
from shoal.text.tokens import (
    AFTER_COLON,
    IN_QUOTE,
    LINE_BREAK,
    PARAGRAPH_BREAK,
    PHRASE_BREAK,
    SENTENCE_BREAK,
    SIGNATURE_DELIMITER,
    Tokens,
)

# The sections of a message. `BOILERPLATE` covers greetings, headers, signatures and footers.
BODY, QUOTE, BOILERPLATE = range(3)
# A line with a word count in this range was probably wrapped, so its end does not end a sentence.
_MIN_WRAPPED_LINE_WORDS, _MAX_WRAPPED_LINE_WORDS = 7, 20
# Sentence types.
_PROSE, _FORMULAIC, _FROM_HEADER, _QUOTE_FOLLOWS, _MESSAGE_ENDS = range(5)
_MAX_HEADER_WORDS = 10
_MIN_DISCLAIMER_WORDS = 3  # legal terms in a paragraph's first sentence
_MIN_SIGNATURE_LINES, _MAX_SIGNATURE_LINES = 3, 6  # for a signature with no farewell before it
_MAX_SHORT_LINE_WORDS = 5  # for a greeting, a signature line, or a farewell with a name


@dataclass(frozen=True)
class Sentences:
    """The sentences of a batch.

    Text i has the sentences `starts[i]:starts[i + 1]`. Sentence j has the tokens `bounds[j]:bounds[j + 1]`.
    """

    starts: np.ndarray  # int64 [texts + 1]
    bounds: np.ndarray  # int64 [sentences + 1]
    sections: np.ndarray  # uint8 [sentences]: `BODY`, `QUOTE` or `BOILERPLATE`


def find_sentences(tokens: Tokens, roles: np.ndarray) -> Sentences:
    """Return the sentences of `tokens`. `roles` is int16 [tokens], from `get_word_roles`."""
    starts, bounds = _split_sentences(tokens.starts, tokens.separators, roles)
    return Sentences(starts, bounds, _assign_sections(starts, bounds, tokens.separators, roles))


@kernel
def _split_sentences(
    token_starts: np.ndarray, separators: np.ndarray, roles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `starts` and `bounds`. `token_starts` (int64 [texts + 1]) has each text's first token."""
    starts, bounds = np.zeros(len(token_starts), np.int64), np.empty(len(separators) + 1, np.int64)
    sentence_count = 0
    for text_index in range(len(token_starts) - 1):
        line_start = token_starts[text_index]
        for token in range(token_starts[text_index], token_starts[text_index + 1]):
            separator = separators[token]
            if separator & (SENTENCE_BREAK | PARAGRAPH_BREAK | SIGNATURE_DELIMITER):
                starts_sentence = True
            elif separator & LINE_BREAK:
                is_wrapped = (
                    _MIN_WRAPPED_LINE_WORDS <= token - line_start <= _MAX_WRAPPED_LINE_WORDS
                    and not separator & AFTER_COLON
                )
                has_cue_word = (
                    roles[line_start] & HEADER_NAME and separators[line_start + 1] & AFTER_COLON
                ) or roles[token] & FAREWELL
                starts_sentence = (
                    not is_wrapped or has_cue_word != 0 or (separator ^ separators[token - 1]) & IN_QUOTE != 0
                )
            else:
                starts_sentence = (
                    separator & PHRASE_BREAK != 0 and roles[bounds[sentence_count - 1]] & GREETING != 0
                )
            if starts_sentence:
                bounds[sentence_count] = token
                sentence_count += 1
            if separator & LINE_BREAK:
                line_start = token
        starts[text_index + 1] = sentence_count
    bounds[sentence_count] = len(separators)
    return starts, bounds[: sentence_count + 1]


@lean_kernel
def _is_farewell(
    separators: np.ndarray, roles: np.ndarray, start: int, stop: int, next_token_count: int
) -> bool:
    """Return whether the tokens `start:stop` close a message.

    They do if they are like "Thanks, Ada", or like "Kind regards" and no long sentence follows.
    """
    token, seen_roles = start, 0
    while token < stop and roles[token] & (FAREWELL | COURTESY):
        seen_roles |= roles[token]
        token += 1
    if not seen_roles & FAREWELL:
        return False
    if token == stop:
        return next_token_count <= _MAX_SHORT_LINE_WORDS
    return stop - token <= 2 and separators[token] & PHRASE_BREAK != 0 and not roles[token] & STOP_WORD


@lean_kernel
def _find_signature_end(
    bounds: np.ndarray, separators: np.ndarray, roles: np.ndarray, start: int, end: int
) -> int:
    """Return the sentence index after the signature block that starts at sentence `start`, or `start`.

    A signature block is a paragraph of short lines, such as a name, a job title and a company. `end` is the
    sentence index after the text.
    """
    name_token = bounds[start]
    if (
        not 2 <= bounds[start + 1] - name_token <= 3
        or (roles[name_token] | roles[bounds[start + 1] - 1]) & STOP_WORD
    ):
        return start
    stop = start + 1
    while stop < end and not separators[bounds[stop]] & PARAGRAPH_BREAK:
        if (
            not separators[bounds[stop]] & LINE_BREAK
            or bounds[stop + 1] - bounds[stop] > _MAX_SHORT_LINE_WORDS
        ):
            return start
        stop += 1
    return stop if _MIN_SIGNATURE_LINES <= stop - start <= _MAX_SIGNATURE_LINES else start


@lean_kernel
def _classify_sentence(
    separators: np.ndarray, roles: np.ndarray, start: int, stop: int, next_token_count: int
) -> int:
    """Return the type, such as `_PROSE`, of the sentence with the tokens `start:stop`.

    `next_token_count` is the length of the next sentence, or 0 at the end of the text.
    """
    token_count, next_separator = stop - start, separators[stop] if next_token_count else LINE_BREAK
    first_role, second_role = roles[start], roles[start + 1] if token_count > 1 else 0
    ends_line = next_separator & LINE_BREAK != 0
    is_line = ends_line and separators[start] & LINE_BREAK != 0
    legal_count = content_count = pleasantry_count = label_count = 0
    for token in range(start, stop):
        legal_count += roles[token] & LEGAL != 0
        content_count += roles[token] & STOP_WORD == 0
        pleasantry_count += roles[token] & PLEASANTRY != 0
        label_count += roles[token] & FIELD_LABEL != 0
    has_colon = (separators[start + 1] if token_count > 1 else next_separator) & AFTER_COLON != 0
    if is_line and first_role & HEADER_NAME and has_colon and token_count <= _MAX_HEADER_WORDS:
        return (
            _FROM_HEADER
            if first_role & FROM_WORD and next_token_count and roles[stop] & HEADER_NAME
            else _FORMULAIC
        )
    if (
        is_line
        and token_count <= _MAX_SHORT_LINE_WORDS
        and (first_role | second_role) & FORWARD_WORD
        and roles[stop - 1] & MESSAGE_WORD
    ):
        return _QUOTE_FOLLOWS
    if ends_line and roles[stop - 1] & WROTE_WORD and next_separator & AFTER_COLON:
        return _FORMULAIC if next_separator & IN_QUOTE else _QUOTE_FOLLOWS
    if (
        separators[start] & SIGNATURE_DELIMITER
        or (ends_line and _is_farewell(separators, roles, start, stop, next_token_count))
        or (
            is_line
            and first_role & SENT_WORD
            and second_role & FROM_WORD
            and token_count <= _MAX_HEADER_WORDS
        )
        or (legal_count >= _MIN_DISCLAIMER_WORDS and separators[start] & PARAGRAPH_BREAK)
    ):
        return _MESSAGE_ENDS
    if (
        (first_role & GREETING and token_count <= _MAX_SHORT_LINE_WORDS and (ends_line or content_count <= 1))
        or 0 < pleasantry_count == content_count  # "Hope you are well"
        or (is_line and label_count == token_count)  # "Order no.", whose number the tokeniser dropped
    ):
        return _FORMULAIC
    return _PROSE if content_count else _FORMULAIC


@kernel
def _assign_sections(
    starts: np.ndarray, bounds: np.ndarray, separators: np.ndarray, roles: np.ndarray
) -> np.ndarray:
    """Return the section of each sentence, as uint8 [sentences]."""
    sections = np.empty(len(bounds) - 1, np.uint8)
    for text_index in range(len(starts) - 1):
        current_section, has_body, signature_end = BODY, False, 0
        for sentence in range(starts[text_index], starts[text_index + 1]):
            start, stop = bounds[sentence], bounds[sentence + 1]
            sentence_type = _classify_sentence(
                separators, roles, start, stop, bounds[min(sentence + 2, starts[text_index + 1])] - stop
            )
            is_quoted = separators[start] & IN_QUOTE != 0
            if has_body and separators[start] & PARAGRAPH_BREAK and not separators[start] & AFTER_COLON:
                signature_end = _find_signature_end(
                    bounds, separators, roles, sentence, starts[text_index + 1]
                )
            if not is_quoted and (
                sentence_type == _QUOTE_FOLLOWS or (sentence_type == _FROM_HEADER and has_body)
            ):
                current_section = QUOTE
            elif not is_quoted and sentence_type == _MESSAGE_ENDS and (has_body or current_section == QUOTE):
                current_section = BOILERPLATE
            is_message = sentence_type == _PROSE or (
                sentence_type == _MESSAGE_ENDS and not has_body and not is_quoted
            )
            sections[sentence] = (
                BOILERPLATE
                if not is_message or sentence < signature_end
                else QUOTE
                if is_quoted
                else current_section
            )
            has_body |= sections[sentence] == BODY
    return sections
