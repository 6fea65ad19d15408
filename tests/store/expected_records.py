"""The object that each record in `released/format-N/records.txt` must decode to.

All arguments are keywords, so a field that a later format adds takes its default in the earlier records.
When a Python name changes, change the keyword here; never change a value.
"""

import struct
from datetime import UTC, datetime

from shoal.bootstrap.configuration import GenerationConfig
from shoal.bootstrap.report import BootstrapSummary
from shoal.clusters.model.calibration import Calibration
from shoal.clusters.model.change import Change, ClusterEdit, PackedSamples
from shoal.clusters.model.cluster import Cluster, Event
from shoal.clusters.model.model import ModelSnapshot
from shoal.documents.records import Assignment, Fit, Source
from shoal.kafka.serialisation import ClusterRecord, DeadLetter, OutgoingRecord
from shoal.settings.cfowp import CfowpSettings
from shoal.settings.clustering import ClusteringSettings
from shoal.settings.text import TextSettings
from shoal.store.head import Generation, Head, LogTotals, RetentionLimits
from shoal.store.pages import DocumentColumns, PageSummary
from shoal.store.records import (
    BackfillCursor,
    BootstrapRecord,
    ClusterSplit,
    Correction,
    LogEntry,
    OutboxEntry,
    PartitionState,
    Retirement,
    SplitReassignment,
    StagedChunk,
)
from shoal.store.snapshots import SnapshotReference
from shoal.vectors.space import StoredSpace
from shoal.vectors.statistics import CorpusStatistics

TIMESTAMP = datetime(2026, 11, 2, 8, 30, 15, 250_000, UTC)


def build_cluster(**flags):
    return Cluster(
        id="c-bins",
        label="Bins, café waste",
        state="archived",
        size=101,
        cannot_link_ids=("c-noise", "c-roads"),
        origin="c-parent",
        min_merge_linkage=0.625,
        created_at_count=102,
        last_arrival_count=103,
        last_time=1_793_608_215.25,
        reviewed_size=104,
        labelled_size=105,
        **flags,
    )


def build_edit(**flags):
    return ClusterEdit(
        label="Waste",
        state="active",
        cannot_link_ids=("c-buses",),
        reviewed_size=111,
        labelled_size=112,
        **flags,
    )


def build_head(**flags):
    snapshot = SnapshotReference(name="0123456789abcdef", size=121)
    return Head(
        id="store-id",
        generations=(Generation(number=122, created=1_793_000_000.5, summary=b"summary", snapshot=snapshot),),
        snapshot_log_key="log/0000000000000123/token",
        totals=LogTotals(documents=124, bytes=125, version=126),
        limits=RetentionLimits(documents=127, bytes=128, age=129.5),
        erased_at=1_793_000_001.5,
        **flags,
    )


def build_rows(**columns):
    return DocumentColumns(
        ids=["m-1", "m-2"],
        clusters=["c-bins", None],
        scores=[0.875, None],
        timestamps=[TIMESTAMP, None],
        positions=[131, 132],
        versions=[133, 134],
        **columns,
    )


CLUSTERS = [build_cluster(pinned=True), build_cluster(named=True), build_cluster(user_merged=True)]
SAMPLES = PackedSamples(
    ids=["m-3", "m-4"],
    texts=["Full bins", "Loud music"],
    clusters=["c-bins", "c-noise"],
    times=struct.pack("<2d", 141.5, 142.5),
    lengths=struct.pack("<2i", 2, 1),
    features=struct.pack("<3i", 143, 144, 145),
    weights=struct.pack("<3e", 0.5, 0.25, 0.75),
    dense=struct.pack("<4e", 0.125, -0.375, 0.625, -0.875),
)
CALIBRATION = Calibration(
    linkage_threshold=0.51,
    median_cohesion=0.52,
    spawn_candidate_threshold=0.53,
    outlier_threshold=0.54,
    median_score=0.55,
    term_cohesion=0.56,
    min_cluster_size=151,
    min_stream_share=0.57,
    is_young=True,
)
EVENT = Event(
    kind="merged", cluster="c-old", label="Old", state="retired", successor="c-new", origin="c-parent"
)
CHANGE = Change(
    created=CLUSTERS,
    dropped_samples=["m-5"],
    added_samples=SAMPLES,
    moved_samples={"m-6": "c-roads"},
    arrival_counts={"c-bins": 161},
    inlier_count=162,
    size_deltas={"c-noise": -163},
    latest_time=164.5,
    edits={
        "c-pinned": build_edit(pinned=True, named=False),
        "c-named": build_edit(named=True, user_merged=False),
        "c-merged": build_edit(user_merged=True, pinned=False),
        "c-unchanged": ClusterEdit(),
    },
    successors={"c-old": "c-new", "c-retired": None},
    space=b"space",
    calibration=CALIBRATION,
    is_maintenance=True,
    splits={"c-parent": ["c-bins", "c-buses"]},
    events=[EVENT],
)
SOURCE = Source(topic="documents", partition=171, offset=172)
ASSIGNMENT = Assignment(
    id="m-7",
    cluster="c-bins",
    label="Bins",
    state="provisional",
    outcome="reassigned",
    score=0.61,
    also=(Fit(cluster="c-noise", score=0.62),),
    generation=173,
    timestamp=TIMESTAMP,
    version=174,
    source=SOURCE,
    fields={"ward": "north", "votes": 175},
)
TEXT_SETTINGS = TextSettings(
    enrich="first-sense",
    stem_weight=0.71,
    concept_weight=0.72,
    embedding_weight=0.73,
    key_term_threshold=0.74,
    stop_word=("council",),
    strip_pattern=("^Ticket [0-9]+:",),
    encoder="encoder-name",
)
GENERATION_CONFIG = GenerationConfig(
    clustering=ClusteringSettings(clusters=181, algorithm="cfowp", seed=182),
    text=TEXT_SETTINGS,
    cfowp=CfowpSettings(
        min_support=0.11,
        max_support=0.12,
        max_patterns=183,
        merge_similarity=0.13,
        max_cluster_share=0.14,
        merge_overlap=0.15,
        refine=False,
    ),
    chosen=frozenset({"seed"}),
)
TEXTS = ["Nobody emptied our bins.", "Café ☕"]

# A name is a key family, or a value that is nested in one or published to Kafka, with an optional suffix.
FORMAT_1 = {
    "announcing": BackfillCursor(before_version=201, renew_versions=True, start="summaries/202"),
    "corrections": Correction(version=203, change=CHANGE, manual_assignments={"m-8": "c-buses"}),
    "deleted": 1_793_000_000_000_204,
    "events": OutboxEntry(events=[EVENT], assignments=[ASSIGNMENT]),
    "format": 1,
    "head/listened-to": build_head(outbox_enabled=True),
    "head/filling": build_head(initial_load_pending=True),
    "head/paused": build_head(paused=True),
    "last-bootstrap": BootstrapRecord(time=205.5, seconds=206.5, result="published", succeeded=True),
    "leases": 1_793_000_207.5,
    "log": LogEntry(
        generation=208, changes=[CHANGE, Change()], totals=LogTotals(documents=-209, bytes=-210, version=211)
    ),
    "outboxes": [
        OutgoingRecord(
            topic="shoal.assignments",
            value=b"value",
            key=b"key",
            headers=[("trace", b"t-1")],
            output_partition=212,
        )
    ],
    "outliving": ["m-9", "m-10"],
    "pages": build_rows(),
    "partitions": PartitionState(epoch=213, offset=214, origin="topic-id"),
    "rehoming": SplitReassignment(
        splits=[ClusterSplit(parent="c-parent", parts=["c-bins"], version=215)], start="summaries/216"
    ),
    "settling": "fedcba9876543210",
    "staged": StagedChunk(rows=build_rows(texts=TEXTS), has_texts=True),
    "successors": Retirement(successor="c-new", version=217),
    "summaries": PageSummary(
        version=218, documents=2, text_bytes=36, size=248, cluster_hashes=bytes.fromhex("6a9ea8e200000000")
    ),
    "texts": TEXTS,
    "unerased": ["m-11", "m-12"],
    "model": ModelSnapshot(
        space=b"space",
        calibration=CALIBRATION,
        seed=221,
        document_count=222,
        maintained_at_count=223,
        latest_time=224.5,
        clusters=CLUSTERS,
        samples=SAMPLES,
        inlier_rate=0.81,
    ),
    "space": StoredSpace(
        format=1,
        settings=TEXT_SETTINGS,
        statistics=CorpusStatistics(
            text_count=231,
            stems=struct.pack("<2i", 232, 233),
            frequencies=struct.pack("<2i", 234, 235),
            topicality=struct.pack("<2e", 1.5, 2.5),
            unknown_word_fraction=0.82,
            boilerplate=struct.pack("<Q", 236),
            keeps_quotes=True,
            centre=struct.pack("<f", 0.25),
            whitening=struct.pack("<f", 0.75),
        ),
        fingerprint=struct.pack("<2f", 0.5, -0.5),
    ),
    "bootstrap-summary": BootstrapSummary(
        source="files",
        recipe=GENERATION_CONFIG,
        documents=241,
        kept=242,
        new=243,
        split=244,
        merged=245,
        retired=246,
        moved=247,
    ),
    "kafka-assignment": ASSIGNMENT,
    "kafka-cluster": ClusterRecord(
        cluster="c-old", event="merged", label="Old", state="retired", successor="c-new", origin="c-parent"
    ),
    "kafka-dead-letter": DeadLetter(
        cause="malformed",
        message="the value is not JSON",
        source=SOURCE,
        timestamp=TIMESTAMP,
        value="{",
        value_base64="ew==",
        truncated=True,
        end_offset=251,
    ),
}

FORMAT_2 = {
    "checksum": "0123456789abcdef0123456789abcdef",
    "format": 2,
    "log/evictions": LogEntry(
        generation=301,
        changes=[Change(arrival_counts={"c-bins": 302}, last_times={"c-bins": 303.5})],
        totals=LogTotals(documents=-304, bytes=-305, version=306, evicted=307),
    ),
    "log/regrouping": LogEntry(
        generation=310,
        changes=[
            Change(
                edits={"c-bins": ClusterEdit(min_merge_linkage=0.311)},
                calibration=Calibration(
                    min_member_score=0.312,
                    granularity="story",
                    fitted_sample_count=313,
                    fitted_largest_share=0.314,
                ),
            )
        ],
        totals=LogTotals(),
    ),
    "space/discounts": StoredSpace(
        format=2,
        settings=TextSettings(),
        statistics=CorpusStatistics(shingles=struct.pack("<Q", 315), discounts=struct.pack("<e", 0.375)),
        fingerprint=b"",
    ),
    "bootstrap-summary/granularity": BootstrapSummary(
        recipe=GenerationConfig(clustering=ClusteringSettings(granularity="fine"))
    ),
    "migration": 1,
    "pending-sizes": {"c-bins": 308, "c-roads": -309},
}

EXPECTED_RECORDS = {1: FORMAT_1, 2: FORMAT_2}
