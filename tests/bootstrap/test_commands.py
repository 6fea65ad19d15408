import json
import secrets
import signal
import subprocess
import sys

import msgspec
import pytest
from click.testing import CliRunner

from shoal.cli import main
from shoal.pipeline.generations import read_last_bootstrap
from shoal.store.schema import STAGED
from tests.bootstrap.fixtures import FIRST_TOPICS, Harness, make_documents
from tools.servers import ChildProcess, wait_until
from tools.stack import SHOAL_EXECUTABLE

# A bootstrap from the store with a short lease, which sends itself SIGKILL when a stage starts.
SELF_KILLING_SCRIPT = """
import os, signal, sys
from shoal.bootstrap.job import run_bootstrap
from tests.bootstrap.fixtures import *

pipeline = Pipeline(Harness(sys.argv[1]).store, lease_seconds=1)
kill_hook = StageHook(sys.argv[2], lambda: os.kill(os.getpid(), signal.SIGKILL))
run_bootstrap(pipeline, None, GenerationConfig(ClusteringSettings(4)), BootstrapSettings(), kill_hook)
"""


@pytest.fixture
def store(tmp_path):
    return str(tmp_path / "shoal.db")


@pytest.fixture
def harness(store):
    harness = Harness(store)
    with harness.store:
        yield harness


@pytest.fixture
def corpus(tmp_path):
    path = tmp_path / "corpus.jsonl"
    path.write_bytes(msgspec.json.Encoder().encode_lines(make_documents(*FIRST_TOPICS)))
    return str(path)


@pytest.fixture
def shoal(store):
    def run_command(*arguments, status=0, **variables):
        result = CliRunner().invoke(
            main, arguments, env={"SHOAL_STORE": store, **variables}, catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result

    handler = signal.getsignal(signal.SIGTERM)
    yield run_command
    signal.signal(signal.SIGTERM, handler)


def test_bootstrap_prints_progress_and_cluster_table(shoal, corpus, harness):
    result = shoal("bootstrap", corpus, "--clusters", "4")
    header, *rows, _, summary_line = result.stdout.splitlines()
    assert header.split() == ["ID", "SIZE", "LABEL"]
    assert {tuple(row.split(maxsplit=2)) for row in rows} == {
        (cluster.id, "30", cluster.label) for cluster in harness.clusters.values()
    }
    assert summary_line == "Published generation 1: 4 clusters from 120 documents."
    assert "Clustering" in result.stderr


def test_rebuild_prints_changes_and_generations_lists_and_rolls_back(shoal, corpus):
    shoal("bootstrap", corpus, "--clusters", "4")
    assert (
        "Clusters: 2 kept, 0 new, 2 merged, 0 split."
        in shoal("bootstrap", "--from-store", "--clusters", "2").stdout
    )
    assert "Would publish: 4 clusters" in shoal("generations", "--rollback", "1", "--dry-run").stdout
    assert "Published generation 3: 4 clusters" in shoal("generations", "--rollback", "1").stdout
    records = [json.loads(line) for line in shoal("generations", "--json").stdout.splitlines()]
    assert [
        (record["generation"], record["source"], record["clusters"], record["live"]) for record in records
    ] == [
        (1, "files", 4, False),
        (2, "store", 2, False),
        (3, "generation 1", 4, True),
    ]
    assert len(shoal("generations").stdout.splitlines()) == 4


def test_bootstrap_inherits_setting_unless_overridden_even_with_default_value(shoal, corpus, harness):
    shoal("bootstrap", corpus, "--enrich", "none")
    shoal("bootstrap", "--from-store")
    assert harness.replica.model.space.settings.enrich == "none"
    shoal("bootstrap", "--from-store", SHOAL_ENRICH="lesk")
    assert harness.replica.model.space.settings.enrich == "lesk"


def test_bootstrap_dry_run_creates_no_store(shoal, corpus, tmp_path):
    assert "Would publish: 4 clusters" in shoal("bootstrap", corpus, "--clusters", "4", "--dry-run").stdout
    assert [path.name for path in tmp_path.iterdir()] == ["corpus.jsonl"]


def test_bootstrap_reports_bad_row_and_publishes_remaining_rows(shoal, corpus, harness, tmp_path):
    with (tmp_path / "corpus.jsonl").open("a") as file:
        file.write("{broken\n")
    assert "121" in shoal("bootstrap", corpus, status=3).stderr
    assert len(harness.export_clusters()) == 120


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "Give one source"),
        (("a.csv", "--from-store"), "Give one source"),
        (("--from-store", "--window", "1d"), "add --from-topic"),
        (("-", "--every", "1h"), "standard input twice"),
        (("--fresh", "--every", "1h"), "would retire all ids"),
    ],
)
def test_bootstrap_rejects_incompatible_flags(shoal, arguments, message):
    assert message in shoal("bootstrap", *arguments, status=2).stderr


def test_bootstrap_from_topic_builds_first_and_later_generations(shoal, corpus, harness, kafka_server):
    kafka = {"SHOAL_BROKERS": kafka_server.address, "SHOAL_TOPIC": f"corpus-{secrets.token_hex(4)}"}
    shoal("feed", corpus, **kafka)
    shoal("bootstrap", "--from-topic", "--clusters", "4", **kafka)
    assert harness.list_topics() == sorted([topic] for topic in FIRST_TOPICS)
    assert "Clusters: 4 kept" in shoal("bootstrap", "--from-topic", "--window", "1h", **kafka).stdout
    assert (
        "no documents in the topic"
        in shoal("bootstrap", "--from-topic", "--window", "1ms", status=1, **kafka).stderr
    )


def test_bootstrap_every_waits_for_model_then_rebuilds_until_stopped(store, harness, tmp_path):
    log_path = tmp_path / "log"
    with log_path.open("w") as output:
        process = ChildProcess(
            [SHOAL_EXECUTABLE, "bootstrap", "--every", "1s", "--store", store], stdout=output, stderr=output
        )
    try:
        wait_until(lambda: "Nothing to build from" in log_path.read_text(), "the first attempt")
        assert read_last_bootstrap(harness.store) is None
        harness.run_bootstrap(make_documents(*FIRST_TOPICS), clusters=4)
        wait_until(lambda: harness.replica.generation >= 3, "two rebuilds")
    finally:
        status = process.stop()
    assert status == 0


@pytest.mark.parametrize(("stage", "generation"), [("Publishing", 1), ("Storing documents", 2)])
def test_maintenance_discards_or_completes_killed_bootstrap(store, harness, stage, generation, request):
    harness.run_bootstrap(make_documents(*FIRST_TOPICS), clusters=2)
    result = subprocess.run(
        [sys.executable, "-c", SELF_KILLING_SCRIPT, store, stage], cwd=request.config.rootpath
    )
    assert result.returncode == -signal.SIGKILL and harness.store.list_keys(STAGED)
    wait_until(
        lambda: harness.worker.finish_maintenance() or not harness.store.list_keys(STAGED),
        "the removal of the staged keys",
    )
    assert (harness.replica.generation, len(harness.list_topics())) == (generation, 2 * generation)
    harness.assert_sizes_match_documents()
    assert harness.run_bootstrap().generation == generation + 1
