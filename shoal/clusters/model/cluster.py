"""The metadata of a cluster, and its lifecycle events."""

import secrets
from collections.abc import Mapping
from typing import Literal

import msgspec

from shoal.documents.records import State

EventKind = Literal[
    "spawned", "promoted", "merged", "split", "renamed", "archived", "retired", "pinned", "unpinned", "parted"
]

# Crockford's base 32, which has no letters that are mistaken for digits.
ID_ALPHABET = bytes(b"0123456789abcdefghjkmnpqrstvwxyz"[byte % 32] for byte in range(256))
# 70 random bits: a collision is still unlikely after a billion clusters.
ID_LENGTH = 14


class Cluster(msgspec.Struct, gc=False):
    id: str
    label: str
    state: State
    size: int = 0  # documents ever assigned to it, including those of the clusters that it absorbed
    pinned: bool = False  # maintenance does not modify it
    named: bool = False  # the user chose the label
    # The user merged it, so maintenance neither splits it nor absorbs it into another cluster.
    user_merged: bool = msgspec.field(name="whole", default=False)
    # The clusters with which it is never merged.
    cannot_link_ids: tuple[str, ...] = msgspec.field(name="apart", default=())
    origin: str | None = None  # the cluster that it was split from
    # Set when the model is fitted. Two clusters that both have a value merge only above the lower one.
    min_merge_linkage: float | None = msgspec.field(name="guard", default=None)
    # `Model.document_count` when the cluster was created, and when it last received a document.
    created_at_count: int = msgspec.field(name="born", default=0)
    last_arrival_count: int = msgspec.field(name="last_joined", default=0)
    last_time: float | None = None  # the timestamp of its latest document, in Unix seconds
    reviewed_size: int = 0  # its size when maintenance last reviewed it
    labelled_size: int = 0  # its size when its label was generated

    @property
    def is_corrected(self) -> bool:
        """Whether a user has named, pinned, merged or separated it."""
        return self.named or self.pinned or self.user_merged or bool(self.cannot_link_ids)


class Event(msgspec.Struct):
    """A lifecycle event of a cluster, with the cluster's label and state after the event."""

    kind: EventKind
    cluster: str
    label: str
    state: State | Literal["retired"]
    successor: str | None = None
    origin: str | None = None


def build_event(kind: EventKind, cluster: Cluster) -> Event:
    """Return an event of `kind` with the current label, state and origin of `cluster`."""
    return Event(kind, cluster.id, cluster.label, cluster.state, origin=cluster.origin)


def build_retirement_event(cluster_id: str, label: str, successor: str | None) -> Event:
    """Return the final event of `cluster_id`, with its `label`: "merged" into `successor`, or "retired"."""
    return Event("merged" if successor else "retired", cluster_id, label, "retired", successor)


def resolve_successor(successors: Mapping[str, str | None], cluster_id: str | None) -> str | None:
    """Return the id at the end of the chain of `successors` (retired id -> successor) from `cluster_id`.

    The result is `cluster_id` itself if it is not retired, and None if the chain ends in None or in a cycle.
    """
    for _ in range(len(successors) + 1):
        if cluster_id is None or cluster_id not in successors:
            return cluster_id
        cluster_id = successors[cluster_id]
    return None


def generate_cluster_id() -> str:
    """Return a new random cluster id."""
    return "c-" + secrets.token_bytes(ID_LENGTH).translate(ID_ALPHABET).decode()
