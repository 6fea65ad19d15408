import errno
import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import click
import msgspec
import pytest

import shoal.demo
from shoal.cli.write_errors import report_write_errors
from shoal.pipeline.pipeline import MAX_BATCH_SIZE
from tests.clusters.fixtures import WORDS, make_documents

CORPUS = Path(shoal.demo.__file__).parent / "data" / "initial.jsonl"
STREAM = CORPUS.with_name("stream.jsonl")
OUTPUT_ERROR = "Error: Cannot write to standard output: No space left on device."


def run_shoal(*arguments, max_file_size=None, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **variables):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, max_file_size))

    return subprocess.run(
        [sys.executable, "-B", "-c", "from shoal.cli import main; main()", *arguments],
        stdout=stdout,
        stderr=stderr,
        text=True,
        env=os.environ | {"PYTHONUNBUFFERED": ""} | variables,
        preexec_fn=None if max_file_size is None else limit_file_size,
    )


def get_error_line(result):
    assert result.returncode == 1, result.stderr
    assert "Traceback" not in result.stderr
    assert "Exception ignored" not in result.stderr
    return result.stderr.splitlines()[-1]


@pytest.fixture(scope="module")
def store_path(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("store") / "store.db")
    assert run_shoal("bootstrap", CORPUS, "--store", path).returncode == 0
    return path


@pytest.fixture
def full_device():
    if not Path("/dev/full").exists():
        pytest.skip("This system has no /dev/full.")
    with Path("/dev/full").open("wb") as device:
        yield device


@pytest.mark.parametrize(
    "command",
    ["--help", "--version", "assign --help", "export", "export --format csv", "clusters --json", "demo"],
)
def test_command_reports_full_standard_output(command, store_path, full_device):
    assert (
        get_error_line(run_shoal(*command.split(), stdout=full_device, SHOAL_STORE=store_path))
        == OUTPUT_ERROR
    )


def test_partial_write_is_reported_when_python_is_unbuffered(tmp_path):
    with (tmp_path / "output").open("wb") as output:
        result = run_shoal("--help", stdout=output, max_file_size=100, PYTHONUNBUFFERED="1")
    assert get_error_line(result) == "Error: Cannot write to standard output: File too large."


@pytest.mark.parametrize("command", ["--help", "export", "clusters --json"])
def test_closed_pipe_prints_nothing(command, store_path):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with os.fdopen(write_descriptor, "wb") as pipe:
        result = run_shoal(*command.split(), stdout=pipe, SHOAL_STORE=store_path)
    assert (result.returncode, result.stderr) == (1, "")


def test_full_standard_error_does_not_change_the_exit_status(full_device):
    assert run_shoal("--help", stdout=full_device, stderr=full_device).returncode == 1
    result = run_shoal("bootstrap", CORPUS, "--store", ":memory:", stderr=full_device)
    assert result.returncode == 0
    assert "Published generation 1" in result.stdout


def test_assign_reports_recovery_steps_when_output_fails(tmp_path, full_device):
    store_path, input_path = str(tmp_path / "store.db"), tmp_path / "two-batches.jsonl"
    documents = make_documents(*WORDS, count_per_topic=MAX_BATCH_SIZE // 4)
    input_path.write_bytes(
        msgspec.json.Encoder().encode_lines({"id": d.id, "text": d.text} for d in documents)
    )
    message = get_error_line(run_shoal("assign", input_path, "--store", store_path, stdout=full_device))
    assert message.startswith(OUTPUT_ERROR)
    assert "`shoal export`" in message
    stored_count = len(run_shoal("export", "--store", store_path).stdout.splitlines())
    assert 0 < stored_count < len(documents)
    output = run_shoal("assign", input_path, "--store", store_path).stdout
    assignments = [json.loads(line) for line in output.splitlines()]
    assert len(assignments) == len(documents)
    assert all(assignment["cluster"] for assignment in assignments)
    assert sum(assignment["outcome"] == "duplicate" for assignment in assignments) == stored_count


@pytest.mark.parametrize(
    ("max_file_size", "expected"), [(0, "Cannot write a temporary file"), (100, "Cannot keep the corpus in")]
)
def test_bootstrap_reports_a_full_temporary_directory(max_file_size, expected):
    message = get_error_line(
        run_shoal("bootstrap", CORPUS, "--store", ":memory:", max_file_size=max_file_size)
    )
    assert message.startswith(f"Error: {expected}")
    assert "Set TMPDIR" in message


def test_assign_reports_store_path_when_file_size_limit_is_reached(tmp_path):
    store_path = str(tmp_path / "store.db")
    assert store_path in get_error_line(
        run_shoal("assign", CORPUS, "--store", store_path, max_file_size=300_000)
    )


def test_report_write_errors_names_the_file_and_propagates_other_errors():
    expected = "Cannot write /data/out: Disk quota exceeded"
    with pytest.raises(click.ClickException, match=expected), report_write_errors():
        raise OSError(errno.EDQUOT, "Disk quota exceeded", "/data/out")
    with pytest.raises(ConnectionResetError), report_write_errors():
        raise ConnectionResetError
