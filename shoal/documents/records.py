"""Shoal's input and output record types."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

import msgspec

Outcome = Literal["assigned", "spawned", "duplicate", "updated", "deleted", "empty", "reassigned"]
State = Literal["provisional", "active", "archived"]


class Document(msgspec.Struct, gc=False):
    """An input text, or the deletion of one."""

    id: str
    text: str | None  # None deletes the document with that id
    timestamp: datetime | None = None  # always with a time zone
    fields: dict[str, Any] | None = None  # copied into the assignment


class Source(msgspec.Struct, gc=False):
    """The position of a record in Kafka."""

    topic: str
    partition: int
    offset: int


class Fit(msgspec.Struct, gc=False):
    """A document's score against one cluster."""

    cluster: str
    score: float


class Assignment(msgspec.Struct, gc=False, omit_defaults=True):
    """The result of processing one document."""

    id: str
    cluster: str | None
    label: str | None
    state: State | None
    outcome: Outcome
    score: float | None
    also: tuple[Fit, ...]  # other clusters that match the document
    generation: int
    timestamp: datetime | None
    version: int | None = None  # of two assignments of one document, the higher version wins
    source: Source | None = None
    fields: dict[str, Any] | None = None


def get_texts(documents: Sequence[Document]) -> list[str]:
    """Return the texts of `documents`, with an empty string for a tombstone."""
    return [document.text or "" for document in documents]
