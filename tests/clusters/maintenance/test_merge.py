"""A merge keeps the state, pin, name, label and samples of both sides."""

import pytest

from shoal.clusters.assignment.sample_selection import select_typical_samples
from shoal.clusters.maintenance import corrections
from shoal.clusters.model.change import Change, ClusterEdit
from shoal.documents.records import Document
from tests.bootstrap.fixtures import FIRST_TOPICS, Harness
from tests.bootstrap.fixtures import make_documents as make_bootstrap_documents
from tests.clusters.fixtures import KNOWN_TOPICS, WORDS, StreamHarness, make_documents


def get_label_topics(cluster):
    words = set(cluster.label.replace(",", "").split())
    return {topic for topic in WORDS if words & set(WORDS[topic].split())}


def merge_topics(stream, source, target):
    stream.apply_change(
        corrections.plan_merge(stream.model, stream.find_cluster(source).id, stream.find_cluster(target).id)
    )
    return stream.find_cluster(target)


@pytest.mark.parametrize("state", ["provisional", "archived"])
def test_plan_merge_into_an_inactive_cluster_activates_and_labels_it(state):
    stream = StreamHarness.from_bootstrap()
    stream.process_documents([Document("odd", "zebra giraffe savannah")])
    stream.apply_change(Change(edits={stream.find_cluster("odd").id: ClusterEdit(state=state)}))
    merged = merge_topics(stream, "baking", "odd")

    assert (merged.state, merged.size, get_label_topics(merged)) == ("active", 41, {"baking"})
    assert [(event.kind, event.label) for event in stream.events[-1:]] == [("promoted", merged.label)]


@pytest.mark.parametrize("pinned_topic", ["baking", "sailing"])
def test_merge_keeps_the_pin_of_either_cluster(pinned_topic):
    stream = StreamHarness.from_bootstrap()
    stream.apply_change(corrections.plan_pin(stream.model, stream.find_cluster(pinned_topic).id))
    merged = merge_topics(stream, "baking", "sailing")
    assert (merged.pinned, stream.list_event_kinds(merged).count("pinned")) == (True, 1)


@pytest.mark.parametrize(
    ("named_topics", "expected"),
    [(["baking"], "BAKING"), (["sailing"], "SAILING"), (["baking", "sailing"], "SAILING")],
)
def test_plan_merge_keeps_a_user_name_and_prefers_that_of_the_target(named_topics, expected):
    stream = StreamHarness.from_bootstrap()
    for topic in named_topics:
        stream.apply_change(
            corrections.plan_rename(stream.model, stream.find_cluster(topic).id, topic.upper())
        )
    merged = merge_topics(stream, "baking", "sailing")
    assert (merged.label, merged.named) == (expected, True)


def test_repeated_merges_combine_all_labels_and_growth_does_not_relabel():
    stream = StreamHarness.from_bootstrap()
    merge_topics(stream, "baking", "sailing")
    merged = merge_topics(stream, "sailing", "astronomy")
    assert get_label_topics(merged) == set(KNOWN_TOPICS)
    stream.process_documents(make_documents("baking", count_per_topic=1500, start=100), batch_size=250)
    assert get_label_topics(merged) == set(KNOWN_TOPICS)


def test_rebuild_keeps_the_label_of_a_merge():
    harness = Harness(":memory:")
    with harness.store:
        harness.run_bootstrap(make_bootstrap_documents(*FIRST_TOPICS), clusters=4)
        harness.apply_correction(
            corrections.plan_merge, harness.find_cluster("baking"), target := harness.find_cluster("sailing")
        )
        label = harness.clusters[target].label
        harness.run_bootstrap()
        assert harness.clusters[target].label == label


def test_user_merged_cluster_keeps_samples_of_both_subclusters_when_one_grows():
    stream = StreamHarness.from_bootstrap()
    # All samples of the source are newer than those of the target.
    stream.process_documents(make_documents("dentistry", count_per_topic=160))
    merged = merge_topics(stream, "dentistry", "baking")
    stream.process_documents(make_documents("dentistry", count_per_topic=2000, start=200), batch_size=250)

    sample_counts = stream.count_sampled_topics(merged)
    assert sample_counts["baking"] >= sample_counts.total() // 3
    typical_ids = [
        stream.model.samples.ids[row] for row in select_typical_samples(stream.model, merged.id, 5)
    ]
    assert {id.split("-")[0] for id in typical_ids} == {"baking", "dentistry"}
    assert set(
        stream.process_documents(make_documents("baking", count_per_topic=10, start=100)).clusters
    ) == {merged.id}


def test_maintenance_merge_into_a_named_provisional_cluster_activates_it():
    stream = StreamHarness.from_bootstrap()
    first, second = (
        stream.assign_batch(make_documents("dentistry", count_per_topic=count, start=count))
        for count in (20, 2)
    )
    stream.apply_change(first.change)
    stream.apply_change(second.change)
    stream.apply_change(corrections.plan_rename(stream.model, named_id := second.clusters[0], "Teeth"))
    assert stream.model.clusters[named_id].state == "provisional"

    assert stream.run_maintenance().successors[first.clusters[0]] == named_id
    assert stream.model.clusters[named_id].state == "active"
