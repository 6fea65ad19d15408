from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from shoal.clusters.assignment.time_decay import get_event_times
from shoal.clusters.grouping import stories
from shoal.clusters.parameters import DEFAULT_MODEL_PARAMETERS, MaintenanceParameters, ModelParameters
from shoal.documents.records import Document, get_texts
from shoal.settings.text import TextSettings
from shoal.vectors.space import FeatureSpace
from tests.clusters.fixtures import StreamHarness, make_noise_documents

START = datetime(2020, 1, 1, tzinfo=UTC)
# (event, day, model-written report)
REPORTS = [
    ("quake", 0, "A strong earthquake strikes Valparaiso in Chile and damages the port."),
    ("quake", 0, "Valparaiso port is closed after the earthquake in Chile."),
    ("strike", 0, "Lufthansa pilots begin a strike in Frankfurt over pensions."),
    ("quake", 1, "Chile counts the damage of the Valparaiso earthquake."),
    ("strike", 1, "Hundreds of Frankfurt flights are cancelled as Lufthansa pilots strike."),
    ("single", 1, "A museum in Oslo returns a stolen painting."),
    ("later quake", 400, "A strong earthquake strikes Sumatra in Indonesia and damages villages."),
    ("later quake", 400, "Indonesia sends rescuers to Sumatra after the earthquake."),
]
DOCUMENTS = [
    Document(f"report-{row}", text, START + timedelta(days=day)) for row, (_, day, text) in enumerate(REPORTS)
]
EVENTS = [event for event, _, _ in REPORTS]


def get_partition(values):
    return list(map(list(values).index, values))


def group_documents(documents):
    texts = get_texts(documents)
    vectors = FeatureSpace.fit(texts, TextSettings(), favours_names=True).vectorise_texts(texts)
    return stories.group_stories(vectors, get_event_times(documents), DEFAULT_MODEL_PARAMETERS).tolist()


@pytest.mark.parametrize("batch_size", [1, 3, 3000])
def test_group_stories_returns_one_group_per_event(batch_size, monkeypatch):
    monkeypatch.setattr(stories, "STORY_BATCH_SIZE", batch_size)
    assert get_partition(group_documents(DOCUMENTS)) == get_partition(EVENTS)


def test_group_stories_joins_similar_events_only_if_they_are_close_in_time():
    simultaneous = group_documents([Document(document.id, document.text, START) for document in DOCUMENTS])
    assert simultaneous[0] == simultaneous[-1]


def test_compute_time_factors_follows_a_power_law_and_assumes_a_gap_for_unknown_times():
    parameters = DEFAULT_MODEL_PARAMETERS.stories
    times = np.array([0, 3, -15, np.nan]) * stories.SECONDS_PER_DAY + 1.8e9
    expected = np.array([1, 4, 16, 1 + parameters.unknown_gap_days]) ** -parameters.time_decay_exponent
    np.testing.assert_allclose(stories.compute_time_factors(times[:1], times, parameters)[0], expected, 1e-5)


@pytest.mark.parametrize("batch_size", [1, 4, 100])
def test_story_stream_keeps_single_documents_beyond_the_limit_on_provisional_clusters(batch_size):
    parameters = ModelParameters(maintenance=MaintenanceParameters(max_provisional_clusters=5))
    stream = StreamHarness.from_cold_start("story", parameters)
    stream.process_documents(DOCUMENTS, batch_size)
    stream.process_documents(make_noise_documents(3000), batch_size=500)

    clusters = [stream.resolve_id(stream.cluster_by_document[document.id]) for document in DOCUMENTS]
    assert get_partition(clusters) == get_partition(EVENTS)
    assert set(clusters) <= stream.model.clusters.keys()


def test_maintenance_merges_a_story_that_two_workers_spawned_but_not_a_later_event():
    stream = StreamHarness.from_cold_start("story")
    decisions = [stream.assign_batch([DOCUMENTS[row]]) for row in (0, 1, 6)]
    for decision in decisions:
        stream.apply_change(decision.change)
    stream.run_maintenance()
    assert get_partition([stream.resolve_id(decision.clusters[0]) for decision in decisions]) == [0, 0, 2]


def test_fit_with_favours_names_raises_the_weight_of_capitalised_words():
    def get_weight_ratio(favours_names):
        space = FeatureSpace.fit(get_texts(DOCUMENTS), TextSettings(), favours_names=favours_names)
        first_weight, second_weight = space.vectorise_texts(["Oslo painting"]).weights[:2]
        return first_weight / second_weight

    expected = get_weight_ratio(False) / DEFAULT_MODEL_PARAMETERS.vectors.terms.common_word_weight
    assert get_weight_ratio(True) == pytest.approx(expected, rel=1e-2)
