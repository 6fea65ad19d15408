import json
import re

import pytest

from shoal import Clusterer
from shoal.demo import INITIAL, STREAM
from shoal.errors import ShoalError
from shoal.pipeline.state.replica import open_replica
from shoal.settings.store import StoreSettings
from shoal.store.factory import open_store
from tests.pipeline.collapse import collapse_model
from tests.pipeline.commands import parse_records, run_shoal

TEXTS = [json.loads(line)["text"] for line in INITIAL.read_text().splitlines()]


@pytest.fixture
def store_settings(tmp_path):
    return StoreSettings(str(tmp_path / "shoal.db"))


def count_topics(store_settings):
    return sum(
        record["state"] == "active"
        for record in parse_records(run_shoal(store_settings, "clusters", "--json"))
    )


def read_granularity(store_settings):
    with open_replica(store_settings) as replica:
        return replica.model.calibration.granularity


@pytest.mark.parametrize("algorithm", ["bisecting", "cfowp"])
def test_bootstrap_reports_the_cluster_counts_that_the_other_granularities_give(store_settings, algorithm):
    output = run_shoal(store_settings, "bootstrap", INITIAL, "--algorithm", algorithm).stdout
    counts = re.search(r"--granularity, roughly: broad (\d+), fine (\d+), story (\d+)\.", output).groups()
    broad_count, fine_count, story_count = map(int, counts)
    assert "8 clusters from 240 documents" in output
    assert broad_count < count_topics(store_settings) == 8 < fine_count < story_count

    run_shoal(store_settings, "bootstrap", "--from-store", "--granularity", "broad")
    assert count_topics(store_settings) == broad_count


@pytest.mark.parametrize("command", ["bootstrap", "assign"])
@pytest.mark.parametrize("granularity", ["broad", "fine", "story"])
def test_granularity_is_stored_and_inherited_until_clusters_replaces_it(store_settings, command, granularity):
    run_shoal(store_settings, command, INITIAL, "--granularity", granularity)
    run_shoal(store_settings, "assign", STREAM)
    run_shoal(store_settings, "bootstrap", "--from-store")
    assert read_granularity(store_settings) == granularity
    assert (count_topics(store_settings) < 8) == (granularity == "broad")

    run_shoal(store_settings, "bootstrap", "--from-store", "--clusters", 9)
    assert (read_granularity(store_settings), count_topics(store_settings)) == ("auto", 9)


def test_bootstrap_rejects_clusters_with_granularity(store_settings):
    result = run_shoal(
        store_settings, "bootstrap", INITIAL, "--clusters", 3, "--granularity", "fine", status=1
    )
    assert "--clusters 3 and --granularity fine both set the breadth" in result.stderr


def test_assign_rejects_a_granularity_that_the_model_does_not_have(store_settings):
    run_shoal(store_settings, "bootstrap", INITIAL)
    result = run_shoal(store_settings, "assign", STREAM, "--granularity", "story", status=1)
    assert "has the granularity auto, not story" in result.stderr
    assert len(parse_records(run_shoal(store_settings, "export"))) == 240


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_clusterer_granularity_orders_the_topic_counts(method):
    counts = [
        len(getattr(Clusterer(granularity=granularity), method)(TEXTS).topics_)
        for granularity in ("broad", "auto", "fine", "story")
    ]
    assert counts == sorted(set(counts))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"granularity": "tiny"}, "must be one of"), ({"granularity": "fine", "n_clusters": 3}, "only one")],
)
def test_clusterer_rejects_an_invalid_granularity(parameters, message):
    with pytest.raises(ShoalError, match=message):
        Clusterer(**parameters).fit(TEXTS)


def test_status_names_a_collapsed_cluster_until_a_rebuild(store_settings):
    with open_store(store_settings) as store:
        collapse_model(store)
    largest_id = parse_records(run_shoal(store_settings, "clusters", "--json"))[0]["id"]
    assert f"collapsed: cluster {largest_id} has 83%" in run_shoal(store_settings, "status", status=1).stdout
    run_shoal(store_settings, "bootstrap", "--from-store")
    run_shoal(store_settings, "status")
