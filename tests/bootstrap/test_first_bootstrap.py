import pytest

from shoal.bootstrap.configuration import GenerationConfig
from shoal.bootstrap.job import run_bootstrap
from shoal.documents.records import Document
from shoal.errors import ShoalError
from shoal.pipeline.pipeline import Pipeline
from shoal.settings.bootstrap import BootstrapSettings
from shoal.settings.clustering import ClusteringSettings
from shoal.settings.store import RetentionSettings
from tests.bootstrap.fixtures import FIRST_TOPICS, StageHook, make_documents

ONE_TOPIC_PER_CLUSTER = sorted([topic] for topic in FIRST_TOPICS)


def test_bootstrap_finds_topics_and_retains_every_document(empty_harness):
    report = empty_harness.run_bootstrap(iter(make_documents(*FIRST_TOPICS)), clusters=4)
    assert (report.generation, report.summary.documents, report.summary.new) == (1, 120, 4)
    assert empty_harness.list_topics() == ONE_TOPIC_PER_CLUSTER
    assert [cluster.size for cluster in empty_harness.clusters.values()] == [30] * 4


def test_bootstrap_assigns_unsampled_documents_to_nearest_cluster(empty_harness):
    empty_harness.run_bootstrap(
        make_documents(*FIRST_TOPICS, count_per_topic=600), clusters=4, sample_size=100
    )
    assert len(empty_harness.replica.model.samples) <= 100
    assert empty_harness.list_topics() == ONE_TOPIC_PER_CLUSTER
    assert [cluster.size for cluster in empty_harness.clusters.values()] == [600] * 4


@pytest.mark.parametrize("limit", [{"retain_documents": 500}, {"retain_megabytes": 0.02}])
def test_bootstrap_over_retention_limit_counts_all_documents_and_stores_a_subset(empty_harness, limit):
    documents = make_documents("baking", "sailing", count_per_topic=2500)
    store_sizes = []
    measure_store = StageHook(
        "Publishing", lambda: store_sizes.append(sum(map(len, empty_harness.read_contents().values())))
    )
    pipeline = Pipeline(empty_harness.store, retention=RetentionSettings(**limit))
    config = GenerationConfig(ClusteringSettings(2))
    run_bootstrap(pipeline, documents, config, BootstrapSettings(sample_size=100), measure_store)
    assert store_sizes[0] < sum(len(document.text) for document in documents)
    assert (
        0 < len(empty_harness.export_clusters()) <= 500
        and documents[-1].id in empty_harness.export_clusters()
    )
    assert [cluster.size for cluster in empty_harness.clusters.values()] == [2500, 2500]


def test_bootstrap_retains_empty_document_without_cluster(empty_harness):
    empty_harness.run_bootstrap(
        [Document("blank", "the of ..."), *make_documents("baking", "sailing")], clusters=2
    )
    assert empty_harness.export_clusters()["blank"] is None


def test_bootstrap_counts_duplicate_document_once(empty_harness):
    report = empty_harness.run_bootstrap(make_documents("baking", "sailing") * 2, clusters=2)
    assert report.summary.documents == len(empty_harness.export_clusters()) == 60
    empty_harness.assert_sizes_match_documents()


def test_bootstrap_from_topic_applies_updates_and_tombstones(empty_harness):
    updates = [Document("baking-0", "mast keel rudder anchor"), Document("baking-1", None)]
    empty_harness.run_bootstrap(make_documents("baking", "sailing") + updates, clusters=2, from_topic=True)
    assert empty_harness.export_clusters()["baking-0"] == empty_harness.find_cluster("sailing")
    assert (
        "baking-1" not in empty_harness.export_clusters()
        and "baking-1" not in empty_harness.replica.model.samples
    )
    empty_harness.assert_sizes_match_documents()


@pytest.mark.parametrize(
    ("documents", "clusters", "message"),
    [
        ([], None, "no documents in the files"),
        (None, None, "has no model yet"),
        ([Document("a", "the"), Document("b", "")], None, "None of the 2 documents has a usable word"),
        (make_documents("baking", count_per_topic=3), 4, "--clusters 4 is more than the 3 documents"),
        ([Document("a", "bread"), Document("a", "yacht")], 1, "Two different texts have the id .a."),
    ],
)
def test_bootstrap_rejects_invalid_corpus_and_publishes_no_model(empty_harness, documents, clusters, message):
    with pytest.raises(ShoalError, match=message):
        empty_harness.run_bootstrap(documents, clusters)
    assert not empty_harness.replica.head


@pytest.mark.parametrize("document_count", [1, 2, 3])
def test_bootstrap_and_rebuild_accept_one_to_three_documents(empty_harness, document_count):
    empty_harness.run_bootstrap(make_documents("baking", count_per_topic=document_count))
    empty_harness.run_bootstrap()
    empty_harness.assert_sizes_match_documents()
