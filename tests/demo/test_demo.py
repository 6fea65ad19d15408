import io
import json
import re

from click.testing import CliRunner
from rich.console import Console

from shoal.cli import main
from shoal.demo import STREAM, story
from shoal.settings.store import StoreSettings
from shoal.store.factory import open_store


def test_demo_finds_new_topic_and_ignores_configured_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["demo"], env={"SHOAL_STORE": "mine.db"}, catch_exceptions=False)
    assert result.exit_code == 0
    assert re.search(r"opens a provisional cluster.*New topic: [^\n]*water", result.stdout, re.DOTALL)
    member_count, other_count = re.search(
        r'cluster ".*water.*" holds (\d+) of them, and (\d+)', result.stdout
    ).groups()
    assert int(member_count) >= 24
    assert int(other_count) <= 8
    assert not any(tmp_path.iterdir())


def test_demo_reports_when_no_new_cluster_forms(tmp_path, monkeypatch):
    records = [json.loads(line) for line in STREAM.read_text().splitlines()]
    library_records = [record for record in records if record["topic"] == "library"]
    stream_path = tmp_path / "stream.json"
    stream_path.write_text(json.dumps([record | {"topic": "otters"} for record in library_records[:3]]))
    monkeypatch.setattr(story, "STREAM", stream_path)
    output = io.StringIO()
    with open_store(StoreSettings(store=":memory:")) as store:
        story.Demo(store, Console(file=output, width=110)).run_demo()
    assert "3 messages about otters" in output.getvalue()
    assert "No new cluster formed" in output.getvalue()
