import csv
import io
import json
import re
from datetime import UTC, datetime

import pytest

from shoal.clusters.maintenance import corrections
from shoal.demo import STREAM
from shoal.documents.records import Document
from shoal.pipeline.corrections import commit_correction
from shoal.settings.store import StoreSettings
from shoal.store.factory import open_store
from shoal.store.schema import LEASES
from tests.pipeline import fixtures
from tests.pipeline.commands import parse_records, run_shoal
from tests.pipeline.fixtures import BOOKS, CORPUS, LIBRARY, NOISE, OUTLIER, PARKING, STREAM_DOCUMENTS
from tests.store.fixtures import read_contents
from tools.servers import find_free_port


def test_assign_on_empty_store_cold_starts_releases_lease_and_detects_duplicates(store_settings):
    first_records = parse_records(run_shoal(store_settings, "assign", STREAM))
    assert [record["id"] for record in first_records] == [document.id for document in STREAM_DOCUMENTS]
    exported = {
        record["id"]: record["cluster"] for record in parse_records(run_shoal(store_settings, "export"))
    }
    second_records = parse_records(run_shoal(store_settings, "assign", STREAM))
    assert {record["outcome"] for record in second_records} == {"duplicate"}
    assert {record["id"]: record["cluster"] for record in second_records} == exported
    live_clusters = parse_records(run_shoal(store_settings, "clusters", "--json"))
    resolved = {id for cluster in live_clusters for id in (cluster["id"], *cluster["absorbed"])}
    assert {record["cluster"] for record in first_records} <= resolved
    with open_store(store_settings) as store:
        assert not store.list_keys(LEASES)


@pytest.mark.parametrize(
    "command", ["clusters", "export", "status", "forget a", "backup copy.db", "assign absent.jsonl"]
)
def test_failed_command_creates_no_file(sqlite_settings, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    assert re.search(
        "no store at|does not exist", run_shoal(sqlite_settings, *command.split(), status=1).output
    )
    assert not list(tmp_path.iterdir())


def test_read_only_commands_do_not_modify_store(store, store_settings, tmp_path):
    fixtures.create_bootstrapped_pipeline(store).process_batch(
        [Document(CORPUS[0].id, None), *STREAM_DOCUMENTS]
    )  # maintenance is now due
    before = read_contents(store)
    for command in ("clusters", "clusters --tree", "export", "status", f"backup {tmp_path}/copy.db"):
        assert run_shoal(store_settings, *command.split()).output
    assert read_contents(store) == before


def test_clusters_lists_absorbed_ids_and_hides_provisional_clusters_in_text_output(
    sqlite_pipeline, sqlite_settings
):
    [outlier] = sqlite_pipeline.process_batch([Document("a", OUTLIER)])
    commit_correction(sqlite_pipeline.writer, lambda model: corrections.plan_merge(model, LIBRARY, NOISE))
    commit_correction(
        sqlite_pipeline.writer, lambda model: corrections.plan_rename(model, NOISE, "Noise \x1b[2J")
    )
    clusters = parse_records(run_shoal(sqlite_settings, "clusters", "--json"))
    assert (clusters[0]["id"], clusters[0]["size"], clusters[0]["absorbed"]) == (NOISE, 60, [LIBRARY])
    assert (clusters[-1]["id"], clusters[-1]["state"]) == (outlier.cluster, "provisional")
    for flags in ([], ["--tree"]):
        result = run_shoal(sqlite_settings, "clusters", *flags)
        assert "Noise [2J" in result.stdout
        assert outlier.cluster not in result.stdout
        assert "1 provisional" in result.stderr
        assert outlier.cluster in run_shoal(sqlite_settings, "clusters", "--all", *flags).stdout


def test_export_of_one_cluster_as_csv_escapes_formulas(sqlite_pipeline, sqlite_settings):
    sqlite_pipeline.process_batch([Document("=1+1", f"@{BOOKS}")])
    commit_correction(sqlite_pipeline.writer, lambda model: corrections.plan_merge(model, LIBRARY, PARKING))
    output = run_shoal(sqlite_settings, "export", "--format", "csv", "--cluster", LIBRARY).stdout_bytes
    rows = list(csv.DictReader(io.StringIO(output.decode("utf-8-sig"))))
    assert (len(rows), {row["cluster"] for row in rows}) == (61, {PARKING})
    assert (rows[-1]["id"], rows[-1]["text"]) == ("'=1+1", f"'@{BOOKS}")
    assert "text" not in parse_records(run_shoal(sqlite_settings, "export", "--no-text"))[0]


def test_forget_deletes_known_ids_and_reports_unknown_ids(sqlite_pipeline, sqlite_settings):
    result = run_shoal(sqlite_settings, "forget", CORPUS[0].id, "typo", status=1)
    assert "Forgot 1 document." in result.stderr
    assert "no document 'typo'" in result.stderr
    assert CORPUS[0].id not in fixtures.export_clusters(sqlite_pipeline)


def test_status_reports_model_and_store_errors_without_password(sqlite_pipeline, sqlite_settings):
    [report] = parse_records(run_shoal(sqlite_settings, "status", "--json"))
    assert (report["store"]["model"]["documents"], report["broker"], report["problems"]) == (240, None, [])
    unreachable = StoreSettings(f"redis://:hunter2@127.0.0.1:{find_free_port()}")
    output = run_shoal(unreachable, "status", status=1).output
    assert "Cannot use Redis" in output
    assert "hunter2" not in output
    assert (
        "no model yet" in run_shoal(StoreSettings(sqlite_settings.store, "other"), "status", status=1).output
    )


@pytest.mark.parametrize("command", ["bootstrap", "assign"])
def test_status_and_export_report_the_evicted_count_and_the_oldest_arrival(
    sqlite_settings, tmp_path, command
):
    path, start_time = tmp_path / "documents.jsonl", datetime.now(UTC).replace(microsecond=0)
    rows = ({"id": f"d{index}", "text": CORPUS[index % len(CORPUS)].text} for index in range(2500))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert (
        "reached a retention limit"
        in run_shoal(sqlite_settings, command, path, "--retain-documents", 700).stderr
    )

    model = parse_records(run_shoal(sqlite_settings, "status", "--json"))[0]["store"]["model"]
    assert (model["documents"], model["evicted_documents"]) == (700, 1800)
    arrival = datetime.fromisoformat(model["oldest_arrival"])
    assert start_time <= arrival <= datetime.now(UTC)
    expected = f"1,800 documents; the rest arrived since {arrival:%Y-%m-%d %H:%M:%S} UTC"
    assert expected in run_shoal(sqlite_settings, "status").stdout
    assert expected in run_shoal(sqlite_settings, "export", "--format", "csv").stderr
    assert (
        sum(cluster["size"] for cluster in parse_records(run_shoal(sqlite_settings, "clusters", "--json")))
        == 2500
    )


def test_status_and_export_do_not_mention_eviction_while_all_is_retained(sqlite_pipeline, sqlite_settings):
    assert "Evicted" not in run_shoal(sqlite_settings, "status").stdout
    assert run_shoal(sqlite_settings, "export").stderr == ""


def test_status_with_brokers_reports_broker_count_and_missing_topics(
    sqlite_pipeline, sqlite_settings, kafka_server
):
    output = run_shoal(
        sqlite_settings, "status", "--brokers", kafka_server.address, "--topic", "never-made", status=1
    ).output
    assert re.search(r"Brokers +1\n", output)
    assert re.search(r"Problem +Missing topics: never-made", output)
