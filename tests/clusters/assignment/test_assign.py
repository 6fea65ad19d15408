import random
from datetime import UTC, datetime, timedelta

import pytest

from shoal.clusters.assignment.sample_selection import compute_sample_capacity
from shoal.clusters.assignment.time_decay import compute_batch_ends
from shoal.clusters.model.model import Model
from shoal.documents.records import Document
from tests.clusters.fixtures import KNOWN_TOPICS, WORDS, StreamHarness, make_documents

NEW_YEAR = datetime(2020, 1, 1, tzinfo=UTC)


def test_assign_batch_assigns_known_topics_to_existing_clusters_without_spawning():
    stream = StreamHarness.from_bootstrap()
    stream.process_documents(make_documents(*KNOWN_TOPICS, start=100))

    assert len(stream.model.clusters) == 3
    assert [list(stream.count_clusters(topic).values()) for topic in KNOWN_TOPICS] == [[80]] * 3
    assert [cluster.size for cluster in stream.model.clusters.values()] == [80] * 3


def test_assign_batch_spawns_one_active_labelled_cluster_for_a_new_topic():
    stream = StreamHarness.from_bootstrap()
    documents = make_documents("baking", "dentistry", count_per_topic=20, start=100)
    decision = stream.process_documents(documents)
    new_cluster = stream.find_cluster("dentistry")

    assert stream.count_clusters("dentistry") == {new_cluster.id: 20}
    assert decision.spawned == [False, True] + [False] * 38
    assert (new_cluster.state, stream.list_event_kinds(new_cluster)) == ("active", ["spawned"])
    assert set(new_cluster.label.replace(",", "").split()) <= set(WORDS["dentistry"].split())


def test_new_topic_in_single_document_batches_is_provisional_then_promoted():
    stream = StreamHarness.from_bootstrap()
    documents = make_documents("dentistry", "baking", count_per_topic=30, start=100)
    assert stream.process_documents(documents[:1]).states == ["provisional"]
    stream.process_documents(documents[1:], batch_size=1)
    new_cluster = stream.find_cluster("dentistry")

    assert stream.count_clusters("dentistry") == {new_cluster.id: 30}
    assert (new_cluster.state, stream.list_event_kinds(new_cluster)[:2]) == (
        "active",
        ["spawned", "promoted"],
    )


@pytest.mark.parametrize("seed", range(3))
def test_assign_batch_finds_the_same_clusters_in_any_document_order(seed):
    stream, documents = StreamHarness.from_bootstrap(), make_documents(*WORDS, start=100)
    random.Random(seed).shuffle(documents)
    stream.process_documents(documents, batch_size=7)

    assert [len(stream.count_clusters(topic)) for topic in WORDS] == [1] * 5
    assert len({stream.find_cluster(topic).id for topic in WORDS}) == 5


def test_assign_batch_returns_no_cluster_for_a_document_without_usable_words():
    decision = StreamHarness.from_bootstrap().process_documents(
        [Document("a", "the of and 12345678"), Document("b", "")]
    )
    assert (decision.clusters, decision.scores, decision.spawned) == ([None] * 2, [None] * 2, [False] * 2)


def test_predict_clusters_returns_a_secondary_match_for_a_two_topic_document():
    stream = StreamHarness.from_bootstrap()
    predictions = stream.predict_clusters(
        [
            Document("a", WORDS["baking"] + " " + WORDS["sailing"]),
            *make_documents("baking", count_per_topic=1),
        ]
    )

    cluster_ids = {predictions.clusters[0], *(fit.cluster for fit in predictions.secondary_matches[0])}
    assert cluster_ids == {stream.find_cluster("baking").id, stream.find_cluster("sailing").id}
    assert predictions.secondary_matches[1] == ()


def test_assign_batch_does_not_modify_the_model():
    stream = StreamHarness.from_bootstrap()
    snapshot = stream.model.to_bytes()
    stream.assign_batch(make_documents(*WORDS, start=100))
    assert stream.model.to_bytes() == snapshot


@pytest.mark.parametrize(("threshold", "expected_count"), [(0.0, 3), (0.99, 13)])
def test_assign_batch_uses_the_user_spawn_threshold_over_the_calibration(threshold, expected_count):
    stream = StreamHarness.from_bootstrap(spawn_threshold=threshold)
    stream.process_documents(
        [
            *make_documents(*KNOWN_TOPICS, count_per_topic=3, start=100),
            Document("odd", "a cake for the dentist"),
        ]
    )
    assert len(stream.model.clusters) == expected_count


def test_sample_selection_stays_within_capacity_and_tracks_drift():
    stream, words = StreamHarness.from_bootstrap(), WORDS["baking"].split() + WORDS["banking"].split()
    initial_sample_count = stream.model.sums.counts.max()
    for step in range(16):
        rng = random.Random(step)
        texts = [" ".join(rng.sample(words[step : step + 15], 6)) for _ in range(300)]
        stream.process_documents(
            [Document(f"drift-{step}-{n}", text) for n, text in enumerate(texts)], batch_size=300
        )

    capacity = compute_sample_capacity(stream.model.calibration.median_cohesion, 3)
    assert len(stream.model.get_sample_rows(stream.find_cluster("drift").id)) == capacity < 100
    assert stream.model.sums.counts.max() <= max(capacity, initial_sample_count) < 100
    assert (
        stream.predict_clusters(make_documents("banking", count_per_topic=5)).clusters
        == [stream.find_cluster("drift-15").id] * 5
    )


def test_assign_batch_returns_the_same_result_for_a_deserialised_model():
    stream, documents = StreamHarness.from_bootstrap(), make_documents(*WORDS, start=200)
    stream.process_documents(make_documents(*WORDS, start=100))
    expected = stream.assign_batch(documents)
    actual = StreamHarness(Model.from_bytes(stream.model.to_bytes())).assign_batch(documents)

    assert actual.clusters == expected.clusters
    assert actual.scores == pytest.approx(expected.scores, abs=0.002)
    assert actual.change.added_samples.ids == expected.change.added_samples.ids


@pytest.mark.parametrize(("half_life", "is_new"), [(None, False), (timedelta(days=2), True)])
def test_assign_batch_spawns_for_a_long_idle_topic_only_with_a_half_life(half_life, is_new):
    stream = StreamHarness.from_bootstrap(make_documents(*KNOWN_TOPICS, time=NEW_YEAR), half_life=half_life)
    old_cluster = stream.find_cluster("baking")
    stream.process_documents(make_documents("baking", start=100, time=NEW_YEAR + timedelta(days=60)))

    assert (stream.resolve_id(stream.cluster_by_document["baking-139"]) != old_cluster.id) == is_new
    assert old_cluster.state == ("archived" if is_new else "active")


def test_far_future_timestamp_does_not_archive_clusters():
    stream = StreamHarness.from_bootstrap(
        make_documents(*KNOWN_TOPICS, time=NEW_YEAR), half_life=timedelta(days=2)
    )
    stream.process_documents(make_documents("baking", start=100, time=NEW_YEAR.replace(year=9000)))
    assert [cluster.state for cluster in stream.model.clusters.values()] == ["active"] * 3


def test_compute_batch_ends_splits_at_event_time_periods_only_with_a_half_life():
    days = [0, 0, None, 5, 1, 5, 9]
    documents = [Document("", "", day if day is None else NEW_YEAR + timedelta(days=day)) for day in days]
    assert compute_batch_ends(documents, timedelta(days=2)) == [3, 6, 7]
    assert compute_batch_ends(documents, None) == [7]
