"""The input of a sentence encoder: each text without its boilerplate, off-topic quotations and markup."""

import numpy as np

from shoal.text.tokens import OVERLAP
from shoal.vectors.words import Words


def build_encoder_inputs(words: Words) -> list[str]:
    """Return one string for each text of `words`.

    It is the original text, unless that has a closing tag or a dropped sentence. In that case the remaining
    sentences are rebuilt from their tokens.
    """
    parsed = words.parsed
    starts = parsed.sentences.starts
    has_dropped_sentence = np.diff(np.cumulative_sum(~words.sentence_mask, include_initial=True)[starts]) > 0
    return [
        ". ".join(
            _detokenise_sentence(words, sentence)
            for sentence in range(starts[row], starts[row + 1])
            if words.sentence_mask[sentence]
        )
        if has_dropped_sentence[row] or "</" in text
        else text
        for row, text in enumerate(parsed.texts)
    ]


def _detokenise_sentence(words: Words, sentence: int) -> str:
    """Return the tokens of `sentence` as a string, in which overlapping n-grams are merged."""
    tokens, span = words.parsed.tokens, slice(*words.parsed.sentences.bounds[sentence : sentence + 2])
    fragments, previous = [], ""
    for form, separator in zip(tokens.forms[span].tolist(), tokens.separators[span].tolist(), strict=True):
        word = words.form_strings[form]
        if separator & OVERLAP:
            fragments.append(
                next(
                    word[overlap:]
                    for overlap in range(len(word) - 1, -1, -1)
                    if previous.endswith(word[:overlap])
                )
            )
        else:
            fragments.append(" " + word)
        previous = word
    return "".join(fragments).lstrip()
