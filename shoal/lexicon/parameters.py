"""The tuned values of word sense disambiguation. `VectorParameters` holds an instance."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class LeskParameters:
    # Content words on each side of the target. More reflects the subject better, and the phrase worse.
    window_size: int = 10
    # Weight of one nat of gloss overlap against the sense prior. More overrides the first sense more often.
    overlap_weight: float = 0.25
