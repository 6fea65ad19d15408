"""The regrouping of young models, new boilerplate and collapses, through the pipeline and a store."""

import itertools
import json

import pytest

from shoal.bootstrap.configuration import GenerationConfig
from shoal.bootstrap.job import run_bootstrap
from shoal.clusters.parameters import ModelParameters, RevisionParameters
from shoal.clusters.revision.collapse import find_collapsed_cluster
from shoal.demo import INITIAL, STREAM
from shoal.documents.records import Document
from shoal.pipeline.pipeline import Pipeline
from shoal.query.cluster_metrics import ContingencyTable
from shoal.settings.bootstrap import BootstrapSettings
from shoal.settings.clustering import ClusteringSettings, StreamSettings
from shoal.settings.text import TextSettings
from tests.clusters.fixtures import KNOWN_TOPICS, WORDS, make_documents
from tests.pipeline.collapse import FOOTER, collapse_model
from tests.pipeline.fixtures import assert_sizes_match_export, export_clusters

ROWS = [json.loads(line) for path in (INITIAL, STREAM) for line in path.read_text().splitlines()]
SAMPLE = [Document(row["id"], row["text"]) for row in ROWS]
TOPIC_BY_ID = {row["id"]: row["topic"] for row in ROWS}


def start_cold(store, settings=None, **options):
    pipeline = Pipeline(store, settings, **options)
    pipeline.create_cold_start_model(TextSettings(), ClusteringSettings())
    return pipeline


def start_from_bootstrap(store, documents, cluster_count=None, **options):
    pipeline = Pipeline(store, **options)
    run_bootstrap(
        pipeline, documents, GenerationConfig(ClusteringSettings(cluster_count)), BootstrapSettings()
    )
    return pipeline


def stream_documents(pipeline, documents, batch_size):
    assignments = []
    for batch in itertools.batched(documents, batch_size, strict=False):
        assignments += itertools.chain.from_iterable(pipeline.process_stream(batch))
    pipeline.finish_maintenance()
    return assignments


def compute_bcubed(pipeline, get_topic=TOPIC_BY_ID.get):
    clusters = export_clusters(pipeline)
    return (
        ContingencyTable(list(map(get_topic, clusters)), list(clusters.values()))
        .compute_agreement()
        .bcubed_f1
    )


def get_topic_prefix(document_id):
    return document_id.partition("-")[0]


def add_template(documents, template):
    return [Document(document.id, template.format(document.text)) for document in documents]


@pytest.mark.parametrize("batch_size", [1, 7, 50, 3000])
@pytest.mark.parametrize("template", ["{}", "Resident services contact request: {}"])
def test_cold_start_converges_at_any_batch_size_with_exact_sizes_and_live_ids(
    memory_store, batch_size, template
):
    pipeline = start_cold(memory_store)
    assignments = stream_documents(pipeline, add_template(SAMPLE, template), batch_size)

    assert compute_bcubed(pipeline) > 0.9
    assert_sizes_match_export(pipeline)
    assert all(pipeline.replica.resolve_ids([assignment.cluster for assignment in assignments]))
    model, clusters = pipeline.replica.model, export_clusters(pipeline)
    for document_id, row in model.samples.rows.items():
        assert model.get_cluster_at_slot(model.samples.slots[row]).id == clusters[document_id]


def test_cold_start_in_one_batch_equals_a_bootstrap(memory_store, store):
    cold = start_cold(memory_store)
    stream_documents(cold, SAMPLE, len(SAMPLE))
    assert compute_bcubed(cold, export_clusters(start_from_bootstrap(store, SAMPLE)).get) == 1


@pytest.mark.parametrize("initial_count", [1, 5, 30])
def test_tiny_bootstrap_converges(memory_store, initial_count):
    pipeline = start_from_bootstrap(memory_store, SAMPLE[:initial_count])
    stream_documents(pipeline, SAMPLE[initial_count:], 25)
    assert compute_bcubed(pipeline) > 0.9
    assert_sizes_match_export(pipeline)


def test_rebuild_of_a_tiny_bootstrap_equals_a_first_bootstrap(memory_store, store):
    pipeline = start_from_bootstrap(memory_store, SAMPLE[:20])
    run_bootstrap(pipeline, SAMPLE, GenerationConfig(), BootstrapSettings())
    assert compute_bcubed(pipeline, export_clusters(start_from_bootstrap(store, SAMPLE)).get) == 1


@pytest.mark.parametrize(("initial_count", "cluster_count"), [(240, None), (30, 2)])
def test_larger_bootstrap_or_one_with_a_count_is_not_young(memory_store, initial_count, cluster_count):
    pipeline = start_from_bootstrap(memory_store, SAMPLE[:initial_count], cluster_count)
    assert not pipeline.replica.model.calibration.is_young


def test_regrouping_keeps_the_ids_of_unchanged_topics_and_ends_at_maturity(memory_store):
    pipeline = start_cold(
        memory_store, parameters=ModelParameters(revision=RevisionParameters(mature_samples=200))
    )
    stream_documents(pipeline, make_documents(*WORDS, count_per_topic=10), 50)
    expected = export_clusters(pipeline)
    stream_documents(pipeline, make_documents(*WORDS, count_per_topic=200, start=10), 50)

    model = pipeline.replica.model
    assert expected.items() <= export_clusters(pipeline).items()
    assert model.clusters.keys() == set(expected.values())
    assert not model.calibration.is_young
    assert len(model.samples) < 200


def test_two_pipelines_regroup_one_store_alternately(store):
    pipelines = [start_cold(store), Pipeline(store)]
    for pipeline, batch in zip(itertools.cycle(pipelines), itertools.batched(SAMPLE, 20, strict=False)):
        stream_documents(pipeline, batch, 20)
    assert compute_bcubed(pipelines[0]) > 0.9
    assert_sizes_match_export(pipelines[0])


def test_regrouping_preserves_corrections(memory_store):
    pipeline = start_cold(memory_store)
    stream_documents(pipeline, make_documents(*WORDS, count_per_topic=6), 30)
    ids = {get_topic_prefix(id): cluster for id, cluster in export_clusters(pipeline).items()}
    corrector = pipeline.create_corrector()
    corrector.rename_cluster(ids["baking"], "Kitchen")
    corrector.merge_clusters(ids["sailing"], ids["astronomy"])
    corrector.move_document("banking-0", ids["dentistry"])
    stream_documents(pipeline, make_documents(*WORDS, count_per_topic=40, start=6), 30)

    model, clusters = pipeline.replica.model, export_clusters(pipeline)
    assert model.calibration.fitted_sample_count > 100
    assert model.clusters[clusters["baking-45"]].label == "Kitchen"
    assert clusters["sailing-45"] == clusters["astronomy-45"] == ids["astronomy"]
    assert clusters["banking-0"] == ids["dentistry"] != clusters["banking-45"]
    assert_sizes_match_export(pipeline)


def test_regrouping_batch_applies_its_updates_and_deletions(memory_store):
    pipeline = start_cold(memory_store)
    stream_documents(pipeline, make_documents(*WORDS, count_per_topic=6), 30)
    [sailing] = make_documents("sailing", count_per_topic=1, start=99)
    changes = [Document("baking-0", None), Document("baking-1", "oven"), Document("baking-1", sailing.text)]
    stream_documents(pipeline, changes + make_documents(*WORDS, count_per_topic=20, start=6), 1000)

    model, clusters = pipeline.replica.model, export_clusters(pipeline)
    assert model.calibration.fitted_sample_count > 100
    assert model.samples.rows.keys() <= clusters.keys() - {"baking-0"}
    assert clusters["baking-1"] == clusters["sailing-1"]
    assert_sizes_match_export(pipeline)


@pytest.mark.parametrize("settings", [StreamSettings(upkeep="off"), StreamSettings(spawn_threshold=0.6)])
def test_regrouping_only_refits_the_space_if_settings_define_the_groups(memory_store, settings):
    pipeline = start_cold(memory_store, settings)
    assignments = stream_documents(pipeline, SAMPLE, 15)
    arrival_clusters = pipeline.replica.resolve_ids([assignment.cluster for assignment in assignments])
    assert list(export_clusters(pipeline).values()) == arrival_clusters
    assert pipeline.replica.model.space.statistics.text_count > 200


@pytest.mark.parametrize("batch_size", [1, 30, 3000])
@pytest.mark.parametrize("template", [f"{{}}. {FOOTER}.", f"{FOOTER}: {{}}"], ids=["footer", "prefix"])
def test_boilerplate_that_first_appears_in_the_stream_is_learnt_and_its_cluster_dissolved(
    memory_store, template, batch_size
):
    pipeline = start_from_bootstrap(memory_store, make_documents(*KNOWN_TOPICS), 3)
    expected_ids = set(pipeline.replica.model.clusters)
    documents = add_template(make_documents(*KNOWN_TOPICS, count_per_topic=100, start=40), template)
    stream_documents(pipeline, documents, batch_size)

    assert compute_bcubed(pipeline, get_topic_prefix) == 1
    assert pipeline.replica.model.clusters.keys() == expected_ids
    assert_sizes_match_export(pipeline)


@pytest.mark.parametrize("topic", ["dentistry", "baking"], ids=["new subject", "one known subject"])
def test_key_phrase_of_a_surge_is_not_learnt_as_boilerplate(memory_store, topic):
    pipeline = start_from_bootstrap(memory_store, make_documents(*KNOWN_TOPICS), 3)
    documents = make_documents(topic, count_per_topic=300, start=40)
    stream_documents(pipeline, add_template(documents, "urgent safety recall notice {}"), 100)
    assert not pipeline.replica.model.space.statistics.shingles


def test_rebuild_repairs_a_collapsed_model_without_force(memory_store):
    pipeline = collapse_model(memory_store)
    assert find_collapsed_cluster(pipeline.replica.model).size == 600

    run_bootstrap(pipeline, None, GenerationConfig(), BootstrapSettings())

    assert compute_bcubed(pipeline, get_topic_prefix) == 1
    assert not find_collapsed_cluster(pipeline.replica.model)


def test_find_collapsed_cluster_exempts_a_pinned_cluster(memory_store):
    pipeline = collapse_model(memory_store)
    pipeline.create_corrector().pin_cluster(find_collapsed_cluster(pipeline.replica.model).id)
    pipeline.replica.sync_model()
    assert not find_collapsed_cluster(pipeline.replica.model)


@pytest.mark.parametrize(
    ("cluster_count", "stream"),
    [
        (1, make_documents(*KNOWN_TOPICS, start=40)),
        (3, [Document(f"copy-{number}", "claim your lottery prize") for number in range(1000)]),
    ],
    ids=["one requested cluster", "copies"],
)
def test_find_collapsed_cluster_exempts_a_majority_with_a_known_cause(memory_store, cluster_count, stream):
    pipeline = start_from_bootstrap(memory_store, make_documents(*KNOWN_TOPICS), cluster_count)
    stream_documents(pipeline, stream, 100)
    model = pipeline.replica.model
    assert model.sizes.max() > 0.8 * model.sizes.sum()
    assert not find_collapsed_cluster(model)
