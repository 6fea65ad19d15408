"""A document that arrives late does not move any event time backwards."""

from datetime import UTC, datetime, timedelta

import pytest

from shoal.clusters.maintenance import corrections
from tests.clusters.fixtures import KNOWN_TOPICS, StreamHarness, make_documents

NOW = datetime(2026, 12, 1, tzinfo=UTC)
LATE = NOW - timedelta(days=60)


@pytest.fixture
def stream():
    stream = StreamHarness.from_bootstrap(
        make_documents(*KNOWN_TOPICS, time=NOW), half_life=timedelta(days=7)
    )
    stream.process_documents(make_documents(*KNOWN_TOPICS, count_per_topic=1, start=50, time=NOW))
    return stream


def test_late_document_keeps_last_time_and_later_documents_join_its_cluster(stream):
    baking = stream.find_cluster("baking")
    assert stream.process_documents(
        make_documents("baking", count_per_topic=1, start=100, time=LATE)
    ).clusters == [baking.id]
    assert (baking.last_time, stream.model.latest_time) == (NOW.timestamp(), NOW.timestamp())

    assert set(
        stream.process_documents(make_documents("baking", count_per_topic=20, start=200, time=NOW)).clusters
    ) == {baking.id}


def test_each_cluster_takes_the_time_of_its_own_newest_document_in_a_mixed_batch(stream):
    tomorrow = NOW + timedelta(days=1)
    late_documents = make_documents("baking", "dentistry", count_per_topic=10, start=100, time=LATE)
    stream.process_documents(
        late_documents + make_documents("sailing", count_per_topic=1, start=100, time=tomorrow)
    )

    last_times = [stream.find_cluster(topic).last_time for topic in ("baking", "dentistry", "sailing")]
    assert last_times == [NOW.timestamp(), LATE.timestamp(), tomorrow.timestamp()]


def test_late_batch_does_not_reactivate_archived_clusters(stream):
    stream.process_documents(
        make_documents("sailing", count_per_topic=50, start=100, time=NOW + timedelta(days=27))
    )
    stream.process_documents(
        make_documents("sailing", count_per_topic=50, start=200, time=NOW + timedelta(days=35))
    )
    assert stream.find_cluster("baking").state == "archived"
    stream.process_documents(make_documents("sailing", count_per_topic=50, start=300, time=NOW))
    assert stream.find_cluster("baking").state == "archived"


def test_merge_keeps_the_later_time_although_the_other_cluster_was_joined_last(stream):
    stream.process_documents(make_documents("dentistry", count_per_topic=10, time=LATE))
    baking = stream.find_cluster("baking")
    stream.apply_change(corrections.plan_merge(stream.model, stream.find_cluster("dentistry").id, baking.id))
    assert baking.last_time == NOW.timestamp()


def test_late_document_does_not_age_a_cluster_whose_members_had_no_timestamp():
    stream = StreamHarness.from_bootstrap(half_life=timedelta(days=7))
    stream.process_documents(make_documents("sailing", count_per_topic=1, start=100, time=NOW))
    stream.process_documents(make_documents("baking", count_per_topic=1, start=100, time=LATE))
    assert stream.find_cluster("baking").last_time == NOW.timestamp()
