"""Settings of the store and its retention limits."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from shoal.errors import ShoalError
from shoal.settings import Settings, setting

DEFAULT_STORE = "shoal.db"
DEFAULT_RETAIN_DOCUMENTS = 1_000_000
DEFAULT_RETAIN_MEGABYTES = 1024


@dataclass(frozen=True)
class StoreSettings(Settings):
    """Which store to use."""

    store: str | None = setting(
        None,
        f"A Redis URL (redis://, rediss://, unix://) or an SQLite file. {DEFAULT_STORE} if unset.",
        secret=True,
    )
    namespace: str = setting("shoal", "Name that separates models that share a store and a broker.")

    def __post_init__(self) -> None:
        super().__post_init__()
        # It also names Kafka topics, and SQLite tables, which ignore letter case.
        if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,99}", self.namespace):
            raise ShoalError(
                "--namespace takes up to 100 lower-case letters, digits, dots, hyphens and underscores, "
                f"and starts with a letter or digit; {self.namespace!r} does not."
            )


@dataclass(frozen=True)
class RetentionSettings(Settings):
    """How many documents the store retains. Each limit is stored, and applies until it is set again."""

    retain_documents: int | None = setting(
        None,
        f"Maximum number of documents to retain. Saved in the store; initially {DEFAULT_RETAIN_DOCUMENTS:,}.",
        minimum=1,
        maximum=25_000_000,
    )
    retain_megabytes: float | None = setting(
        None,
        f"Maximum megabytes of documents to retain. Saved in the store; "
        f"initially {DEFAULT_RETAIN_MEGABYTES}.",
        minimum=0.001,
        maximum=10**9,
    )
    retain_age: timedelta | None = setting(
        None,
        "How long after its arrival a text is erased, from samples too, such as 30d. "
        "Saved in the store; initially no limit.",
    )


@dataclass(frozen=True)
class UpdateSettings(Settings):
    """How a repeated document id is handled."""

    on_update: Literal["replace", "keep-first"] = setting(
        "replace",
        "Whether a retained id that arrives with new text is assigned again or treated as a duplicate.",
    )
