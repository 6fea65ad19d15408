"""Settings of the feature space. A generation records them, so that all its workers agree."""

import re
from dataclasses import dataclass
from typing import Literal

from shoal.errors import ShoalError
from shoal.settings import Settings, setting


@dataclass(frozen=True)
class TextSettings(Settings):
    """How a text becomes a vector."""

    enrich: Literal["lesk", "first-sense", "none"] = setting(
        "lesk", "How a word's WordNet sense is chosen before its hypernyms are added."
    )
    stem_weight: float = setting(0.65, "Weight of the stems in a vector.", minimum=0, maximum=1)
    concept_weight: float = setting(
        0.25, "Weight of WordNet senses and their hypernyms.", minimum=0, maximum=1
    )
    embedding_weight: float | None = setting(
        None,
        "Weight of the word vectors, or of the encoder. If unset, the default depends on which is used.",
        minimum=0,
        maximum=1,
    )
    key_term_threshold: float = setting(
        0.0,
        "Fraction of a document's highest tf-idf below which a term is dropped (gamma).",
        minimum=0,
        maximum=1,
    )
    stop_word: tuple[str, ...] = setting((), "A word to ignore, in all its forms. May be repeated.")
    strip_pattern: tuple[str, ...] = setting(
        (),
        "A regular expression whose matches are ignored; ^ and $ match at each line. May be repeated. "
        "An empty value removes the inherited patterns.",
    )
    encoder: str | None = setting(
        None,
        "A sentence encoder in ONNX form to replace the word vectors: a Hugging Face name or a directory.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.enrich not in ("lesk", "first-sense", "none"):
            raise ShoalError(f"--enrich must be lesk, first-sense or none, not {self.enrich!r}.")
        if not (self.stem_weight or self.embedding_weight != 0 or self.has_concepts):
            raise ShoalError("Every channel has weight 0: raise --stem-weight or --embedding-weight.")
        for pattern in self.strip_pattern:
            try:
                re.compile(pattern)
            except (re.error, OverflowError, RecursionError, ValueError) as error:
                raise ShoalError(
                    f"--strip-pattern {pattern!r} is not a regular expression: {error}."
                ) from None

    @property
    def has_concepts(self) -> bool:
        """Whether vectors include the WordNet channel."""
        return self.enrich != "none" and self.concept_weight > 0
