import random
import re

import pytest

from shoal.clusters.assignment.sample_selection import get_stream_capacity
from shoal.clusters.maintenance import corrections
from shoal.clusters.model.change import Change, ClusterEdit
from shoal.clusters.model.noise import is_noise_burst
from shoal.clusters.parameters import MaintenanceParameters, ModelParameters
from shoal.demo import INITIAL
from shoal.documents.records import Document
from shoal.errors import ShoalError
from tests.clusters.fixtures import KNOWN_TOPICS, WORDS, StreamHarness, make_documents, make_noise_documents


def make_duplicate_clusters(**settings):
    """Return a stream in which two workers spawned one topic concurrently, and the two cluster ids."""
    stream = StreamHarness.from_bootstrap(**settings)
    first, second = (
        stream.assign_batch(make_documents("dentistry", count_per_topic=count, start=count))
        for count in (20, 10)
    )
    stream.apply_change(first.change)
    stream.apply_change(second.change)
    return stream, first.clusters[0], second.clusters[0]


def make_mixed_cluster(**settings):
    """Return a stream, its baking cluster with banking samples, and the edits that mark it user-merged."""
    stream = StreamHarness.from_bootstrap(**settings)
    stream.process_documents(banking_documents := make_documents("banking", count_per_topic=30))
    baking, banking = stream.find_cluster("baking"), stream.find_cluster("banking")
    change = corrections.plan_merge(stream.model, banking.id, baking.id)
    user_merge_edits, change.edits = change.edits, {}
    stream.apply_change(change)
    # A low reviewed size makes the cluster due for review.
    stream.apply_change(Change(edits={baking.id: ClusterEdit(reviewed_size=1)}))
    assert stream.count_sampled_topics(baking)["banking"] > len(banking_documents) / 2
    return stream, baking, user_merge_edits


def test_maintenance_merges_duplicate_clusters_into_the_larger_with_its_size_and_newest_samples():
    stream, larger_id, smaller_id = make_duplicate_clusters()
    texts = stream.model.get_sample_texts(larger_id) + stream.model.get_sample_texts(smaller_id)
    capacity = get_stream_capacity(stream.model)
    assert len(texts) > capacity

    assert stream.run_maintenance().successors == {smaller_id: larger_id}
    assert stream.model.clusters[larger_id].size == 30
    assert stream.model.get_sample_texts(larger_id) == texts[-capacity:]
    assert [(event.cluster, event.successor) for event in stream.events if event.kind == "merged"] == [
        (smaller_id, larger_id)
    ]


def test_maintenance_promotes_a_provisional_cluster_that_absorbs_another():
    stream, larger_id, smaller_id = make_duplicate_clusters()
    stream.apply_change(
        Change(edits={id: ClusterEdit(state="provisional") for id in (larger_id, smaller_id)})
    )
    assert stream.run_maintenance().successors == {smaller_id: larger_id}
    assert stream.model.clusters[larger_id].state == "active"


def test_maintenance_merge_keeps_the_id_and_label_of_a_user_named_cluster():
    stream, larger_id, smaller_id = make_duplicate_clusters()
    stream.apply_change(corrections.plan_rename(stream.model, smaller_id, "Teeth"))
    assert stream.run_maintenance().successors == {larger_id: smaller_id}
    stream.process_documents(make_documents("dentistry", count_per_topic=200, start=100))
    assert stream.model.clusters[smaller_id].label == "Teeth"


@pytest.mark.parametrize("reason", ["pinned", "cannot-link", "both named", "maintenance off"])
def test_maintenance_does_not_merge_duplicate_clusters_under_a_user_constraint(reason):
    stream, larger_id, smaller_id = make_duplicate_clusters(
        upkeep="off" if reason == "maintenance off" else "on"
    )
    if reason == "pinned":
        stream.apply_change(corrections.plan_pin(stream.model, smaller_id))
    if reason == "cannot-link":
        stream.apply_change(corrections.plan_cannot_link(stream.model, smaller_id, larger_id))
    for id in (larger_id, smaller_id) if reason == "both named" else ():
        stream.apply_change(corrections.plan_rename(stream.model, id, id))
    assert stream.run_maintenance().successors == {}


def test_maintenance_splits_a_mixed_cluster_and_the_larger_half_keeps_the_id():
    stream, baking, _ = make_mixed_cluster()
    [child] = (change := stream.run_maintenance()).created

    assert change.splits == {baking.id: [child.id]}
    assert (set(stream.count_sampled_topics(baking)), set(stream.count_sampled_topics(child))) == (
        {"baking"},
        {"banking"},
    )
    assert (child.origin, baking.size + child.size, stream.list_event_kinds(child)) == (
        baking.id,
        70,
        ["split"],
    )
    assert set(child.label.replace(",", "").split()) <= set(WORDS["banking"].split())


def test_maintenance_does_not_split_a_user_merged_cluster():
    stream, _, user_merge_edits = make_mixed_cluster()
    stream.apply_change(Change(edits=user_merge_edits))
    assert stream.run_maintenance().splits == {}


def test_maintenance_does_not_merge_a_user_split_cluster():
    stream = StreamHarness.from_bootstrap()
    stream.apply_change(corrections.plan_split(stream.model, stream.find_cluster("baking").id))
    stream.process_documents(make_documents("baking", count_per_topic=200, start=100))
    assert len(stream.model.clusters) == 4


def test_plan_split_rejects_a_cluster_with_one_document():
    stream = StreamHarness.from_bootstrap()
    [singleton_id] = stream.process_documents(make_documents("dentistry", count_per_topic=1)).clusters
    with pytest.raises(ShoalError, match="fewer than two distinct documents"):
        corrections.plan_split(stream.model, singleton_id)


@pytest.mark.parametrize("cluster_count", [2, 8])
def test_maintenance_preserves_the_granularity_of_the_bootstrap(cluster_count):
    stream = StreamHarness.from_bootstrap(
        make_documents(*KNOWN_TOPICS, "banking", count_per_topic=60), cluster_count
    )
    stream.process_documents(make_documents(*KNOWN_TOPICS, "banking", count_per_topic=200, start=100))
    active = [cluster for cluster in stream.model.clusters.values() if cluster.state == "active"]
    assert 0.75 * cluster_count <= len(active) <= 1.5 * cluster_count


def test_maintenance_retires_an_idle_stalled_cluster_without_a_neighbour():
    stream = StreamHarness.from_bootstrap()
    [stalled_id] = stream.process_documents([Document("odd", "zebra giraffe savannah")]).clusters
    stream.process_documents(make_documents(*KNOWN_TOPICS, count_per_topic=100, start=100))
    assert stalled_id in stream.model.clusters
    stream.process_documents(make_documents(*KNOWN_TOPICS, count_per_topic=700, start=200), batch_size=500)
    assert stream.successors[stalled_id] is None


def test_plan_move_into_a_provisional_cluster_keeps_it_active():
    stream = StreamHarness.from_bootstrap()
    stalled_id, other_id = stream.process_documents(
        [Document("odd", "zebra giraffe savannah"), Document("too", "violin")]
    ).clusters
    stream.apply_change(corrections.plan_move(stream.model, "too", other_id, stalled_id))
    stream.process_documents(make_documents(*KNOWN_TOPICS, count_per_topic=800, start=100), batch_size=500)
    assert stream.model.clusters[stalled_id].state == "active"


def test_maintenance_absorbs_a_stalled_cluster_into_its_neighbour():
    stream = StreamHarness.from_bootstrap(spawn_threshold=0.6)
    [stalled_id] = stream.process_documents(
        [Document("odd", "a sponge with icing and butter for a wedding")]
    ).clusters
    stream.settings = StreamHarness(stream.model).settings
    assert stream.model.clusters[stalled_id].state == "provisional"
    stream.process_documents(make_documents("sailing", count_per_topic=200, start=100))
    assert stream.resolve_id(stalled_id) == stream.find_cluster("baking").id


def test_maintenance_does_not_absorb_a_stalled_outlier():
    stream = StreamHarness.from_bootstrap()
    outlier = Document(
        "odd", "the violin concerto was cancelled and the orchestra ate a scone at the airport"
    )
    [outlier_id] = stream.process_documents([outlier]).clusters
    stream.process_documents(make_documents("sailing", count_per_topic=200, start=100))
    assert stream.model.clusters[outlier_id].state == "provisional"


def test_maintenance_archives_an_idle_cluster_and_reactivates_it_on_arrivals():
    parameters = ModelParameters(maintenance=MaintenanceParameters(archive_idle_documents=100))
    stream = StreamHarness.from_bootstrap(parameters=parameters)
    stream.process_documents(make_documents("baking", "sailing", count_per_topic=100, start=100))
    astronomy = stream.find_cluster("astronomy")
    assert astronomy.state == "archived"
    stream.process_documents(make_documents("astronomy", start=100))
    assert (astronomy.state, astronomy.size) == ("active", 80)


@pytest.mark.parametrize("upkeep", ["on", "off"])
def test_random_noise_activates_no_cluster_and_leaves_existing_samples_intact(upkeep):
    parameters = ModelParameters(maintenance=MaintenanceParameters(max_provisional_clusters=300))
    stream = StreamHarness.from_bootstrap(parameters=parameters, upkeep=upkeep)
    stream.process_documents(make_noise_documents(3000), batch_size=500)

    expected_ids = {stream.find_cluster(topic).id for topic in KNOWN_TOPICS}
    assert {id for id, cluster in stream.model.clusters.items() if cluster.state == "active"} == expected_ids
    assert len(stream.model.clusters) <= 303
    assert [set(stream.count_sampled_topics(stream.find_cluster(topic))) for topic in KNOWN_TOPICS] == [
        {topic} for topic in KNOWN_TOPICS
    ]


@pytest.mark.parametrize("seed", range(10))
def test_noise_burst_of_english_words_changes_no_active_cluster_and_a_later_topic_is_found(seed):
    words = sorted({*re.findall("[a-z]{3,}", INITIAL.read_text()), *" ".join(WORDS.values()).split()})
    stream, rng = StreamHarness.from_bootstrap(), random.Random(seed)
    initial_samples = {id: stream.model.get_sample_texts(id) for id in stream.model.clusters}
    stream.process_documents(
        [Document(f"noise-{number}", " ".join(rng.sample(words, 12))) for number in range(8000)],
        batch_size=2000,
    )

    active = [id for id, cluster in stream.model.clusters.items() if cluster.state == "active"]
    assert {id: stream.model.get_sample_texts(id) for id in active} == initial_samples
    stream.process_documents(make_documents("dentistry", count_per_topic=700))
    assert stream.find_cluster("dentistry").state == "active"
    assert max(stream.count_clusters("dentistry").values()) > 650


def test_is_noise_burst_is_false_after_a_burst_of_one_new_topic():
    stream = StreamHarness.from_bootstrap()
    stream.process_documents(make_documents("dentistry", count_per_topic=1000), batch_size=1000)
    assert stream.find_cluster("dentistry").state == "active"
    assert not is_noise_burst(stream.model.inlier_rate, stream.model.parameters.noise)


@pytest.mark.parametrize("text", ["flour oven dough yeast butter", "claim your lottery prize today, winner"])
def test_burst_of_duplicates_adds_at_most_one_sample_and_no_active_cluster(text):
    stream = StreamHarness.from_bootstrap()
    sample_count = len(stream.model.samples)
    stream.process_documents(
        [Document(f"copy-{number}", f"{text} #{number + 10**7}") for number in range(3000)], batch_size=500
    )

    assert len(stream.count_clusters("copy")) == 1
    assert len(stream.model.samples) <= sample_count + 1
    assert sum(cluster.state == "active" for cluster in stream.model.clusters.values()) == 3


@pytest.mark.parametrize("batch_size", [1, 100])
def test_cold_start_finds_all_topics_and_refits_the_feature_space(batch_size):
    stream = StreamHarness.from_cold_start()
    initial_space = stream.model.space
    stream.process_documents(make_documents(*WORDS, count_per_topic=80), batch_size)

    assert [len(stream.count_clusters(topic)) for topic in WORDS] == [1] * 5
    assert [cluster.state for cluster in stream.model.clusters.values()] == ["active"] * 5
    assert stream.model.space is not initial_space
