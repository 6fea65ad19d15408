"""Settings of `--algorithm cfowp`. The paper's names for them are in brackets."""

from dataclasses import dataclass

from shoal.errors import ShoalError
from shoal.settings import Settings, setting


@dataclass(frozen=True)
class CfowpSettings(Settings):
    """How patterns are mined and their clusters merged."""

    min_support: float = setting(
        0.0,
        "CFOWP: minimum fraction of documents that contain a pattern (minSup). At least 3 documents.",
        minimum=0,
        maximum=1,
    )
    max_support: float = setting(
        0.5, "CFOWP: maximum fraction of documents that contain a pattern.", minimum=0, maximum=1
    )
    max_patterns: int = setting(
        3000,
        "CFOWP: maximum number of patterns, most frequent first. Memory use is quadratic in it.",
        minimum=1,
        maximum=10_000,
    )
    merge_similarity: float = setting(
        1.0,
        "CFOWP: merge threshold of the first level; it decreases with each level (simT).",
        minimum=0,
        maximum=2,
    )
    max_cluster_share: float = setting(
        0.5,
        "CFOWP: maximum fraction of documents that merged patterns may cover (sizeT).",
        minimum=0,
        maximum=1,
    )
    merge_overlap: float = setting(
        0.5, "CFOWP: fraction of shared documents at which clusters merge (ovlpT).", minimum=0, maximum=1
    )
    refine: bool = setting(True, "CFOWP: finish with a pass that compares documents (not in the paper).")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_support > self.max_support:
            raise ShoalError(
                f"--min-support {self.min_support} is above --max-support {self.max_support}, "
                "so no pattern would be kept. Both are fractions of the documents, such as 0.05."
            )
