import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

import shoal.demo
from shoal.cli import main
from shoal.pipeline.state.replica import open_replica
from shoal.settings.store import StoreSettings
from shoal.text import strip_patterns
from shoal.vectors import words

CORPUS = Path(shoal.demo.__file__).parent / "data" / "initial.jsonl"
PROBE_FAILING_PATTERN = r"^([\w ]|\w\w)+\.$"
CORPUS_FAILING_PATTERN = "(z|zz)+$"


@pytest.fixture(autouse=True)
def short_timeout_reserve(monkeypatch):
    monkeypatch.setattr(strip_patterns, "RESERVE_SECONDS", 0.2)
    strip_patterns.get_strip_pattern.cache_clear()
    yield
    strip_patterns.get_strip_pattern.cache_clear()


@pytest.fixture
def store_path(tmp_path):
    return str(tmp_path / "store.db")


def run_shoal(store_path, *arguments, exit_code=0):
    result = CliRunner().invoke(main, [*map(str, arguments), "--store", store_path], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def read_stored_patterns(store_path):
    with open_replica(StoreSettings(store_path)) as replica:
        return replica.model.space.settings.strip_pattern


@pytest.mark.parametrize("command", ["bootstrap", "assign"])
@pytest.mark.parametrize(
    ("pattern", "origin"), [(PROBE_FAILING_PATTERN, "probe text"), (CORPUS_FAILING_PATTERN, "document")]
)
def test_new_model_rejects_a_catastrophic_pattern(command, pattern, origin, store_path, tmp_path):
    corpus = tmp_path / "corpus.jsonl"
    corpus.write_text(CORPUS.read_text() + json.dumps({"id": "z", "text": "z" * 80 + "!"}) + "\n")
    result = run_shoal(store_path, command, corpus, "--strip-pattern", pattern, exit_code=1)
    assert f"Error: --strip-pattern '{pattern}' timed out on a {origin}" in result.stderr
    assert "no model" in run_shoal(store_path, "export", exit_code=1).stderr


@pytest.mark.parametrize(("replacement", "expected"), [("", ()), ("^Agent:.*", ("^Agent:.*",))])
def test_stored_catastrophic_pattern_assigns_all_and_can_be_replaced(
    replacement, expected, store_path, monkeypatch
):
    with monkeypatch.context() as patch:  # stores the pattern without a check, as format 1 did
        patch.setattr(words, "check_strip_pattern", lambda *_: None)
        run_shoal(
            store_path, "assign", CORPUS.with_name("stream.jsonl"), "--strip-pattern", PROBE_FAILING_PATTERN
        )
    strip_patterns.get_strip_pattern.cache_clear()

    result = run_shoal(store_path, "assign", CORPUS)
    assignments = [json.loads(line) for line in result.stdout.splitlines()]
    assert len(assignments) == 240
    texts = [json.loads(line)["text"] for line in CORPUS.read_text().splitlines()]
    is_fully_stripped = [bool(re.fullmatch(r"[\w ]+\.", text)) for text in texts]
    assert [assignment["cluster"] is None for assignment in assignments] == is_fully_stripped
    assert result.stderr.count("timed out") == 1

    assert "--strip-pattern ''" in run_shoal(store_path, "bootstrap", "--from-store", exit_code=1).stderr
    assert read_stored_patterns(store_path) == (PROBE_FAILING_PATTERN,)
    run_shoal(store_path, "bootstrap", "--from-store", "--strip-pattern", replacement)
    assert read_stored_patterns(store_path) == expected
    assert len(run_shoal(store_path, "export").stdout.splitlines()) == 360
