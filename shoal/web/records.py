"""The response bodies of the HTTP API. Class names, fields and docstrings appear in the OpenAPI document."""

from datetime import datetime
from typing import Literal

import msgspec

from shoal.documents.records import Fit, State
from shoal.query.counts import Trend, Window


class Problem(msgspec.Struct):
    """An error response: `error` is a one-line message, and `code` identifies the kind of error."""

    error: str
    code: str


class Status(msgspec.Struct):
    """The live generation and its counts. `revision` changes whenever the stored data does.

    `collapsed` is the id of the cluster into which the model has collapsed, if it has.
    """

    generation: int
    revision: str
    clusters: dict[State, int]
    documents: int
    retained: int
    read_only: bool
    collapsed: str | None


class ClusterSummary(msgspec.Struct):
    """A cluster. `size` counts every document ever assigned to it."""

    id: str
    label: str
    size: int
    state: State
    pinned: bool
    named: bool


class ListedCluster(ClusterSummary):
    """A cluster. `activity` counts its documents in each equal-sized slice of the window, oldest first."""

    activity: list[int]
    trend: Trend | None


class ClusterPage(msgspec.Struct):
    """One page of clusters. `total` is the number of matching clusters, and `size` the sum of their sizes."""

    total: int
    size: int
    window: Window
    clusters: list[ListedCluster]


class Excerpt(msgspec.Struct):
    """A document whose text is truncated if it is long."""

    id: str
    text: str
    timestamp: datetime | None


class Neighbour(ClusterSummary):
    """A similar cluster, with its `similarity` to the requested one."""

    similarity: float


class PastCorrection(msgspec.Struct):
    """A user correction that affected the cluster."""

    time: datetime
    kind: str


class Lineage(msgspec.Struct):
    """A cluster's relations to other clusters.

    `origin` is the cluster that it was split from, `parts` the clusters split from it, `absorbed` the merged
    ids that resolve to it, and `apart` the clusters that it must not be merged with.
    """

    origin: ClusterSummary | None
    parts: list[ClusterSummary]
    absorbed: list[str]
    apart: list[ClusterSummary]
    corrections: list[PastCorrection]


class ClusterDetail(ListedCluster):
    """A cluster with its phrases, typical samples, latest documents, nearest neighbours and lineage."""

    window: Window
    phrases: list[str]
    samples: list[Excerpt]
    latest: list[Excerpt]
    neighbours: list[Neighbour]
    lineage: Lineage


class Resolution(msgspec.Struct):
    """`cluster` is the live id, or null if the cluster was retired with no successor."""

    id: str
    cluster: str | None
    label: str | None


class PlacedDocument(msgspec.Struct):
    """A retained document and its current cluster."""

    id: str
    cluster: str | None
    label: str | None
    score: float | None
    timestamp: datetime | None
    text: str


class Classification(msgspec.Struct):
    """The assignment that a text would get. `cluster` is null unless `outcome` is `assigned`."""

    outcome: Literal["assigned", "spawned", "empty"]
    cluster: str | None = None
    label: str | None = None
    state: State | None = None
    score: float | None = None
    also: tuple[Fit, ...] = ()
