import json
import os
import re
import socket
import subprocess
import urllib.request
from pathlib import Path

from click.testing import CliRunner

from shoal.cli import main
from tools.servers import ChildProcess, wait_until
from tools.stack import SHOAL_EXECUTABLE

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"


def start_server_process(tmp_path, *arguments, **variables):
    log_path = tmp_path / "log"
    with log_path.open("wb") as output:
        process = ChildProcess(
            [SHOAL_EXECUTABLE, *arguments, "--port=0"],
            env=os.environ | variables,
            stdout=output,
            stderr=output,
        )
    wait_until(lambda: process.poll() is not None or "Ctrl-C" in log_path.read_text(), "the server to start")
    return process, re.search(r"http://127\.0\.0\.1:\d+", log_path.read_text())[0]


def test_serve_reads_token_from_environment_logs_no_secret_and_exits_on_sigterm(store, tmp_path):
    process, url = start_server_process(tmp_path, "serve", SHOAL_STORE=store, SHOAL_TOKEN="secret-token")
    request = urllib.request.Request(
        f"{url}/api/search?q=bread", headers={"Authorization": "Bearer secret-token"}
    )
    assert json.load(urllib.request.urlopen(request))[0]["documents"]
    assert process.stop() == 0
    assert not re.search("secret-token|bread|Traceback", (tmp_path / "log").read_text())


def test_demo_serve_runs_documented_examples_and_removes_temporary_files(tmp_path):
    (temporary_directory := tmp_path / "temporary").mkdir()
    process, url = start_server_process(tmp_path, "demo", "--serve", TMPDIR=str(temporary_directory))
    script = "".join(re.findall(r"```sh\n(curl.*?)```", (DOCS_DIRECTORY / "http.md").read_text(), re.DOTALL))
    cluster = json.load(urllib.request.urlopen(f"{url}/api/clusters"))["clusters"][0]["id"]
    script = re.sub(r"c-\w{14}", cluster, script.replace("http://localhost:8000", url))
    strict_script = 'curl() { command curl --silent --fail --noproxy "*" "$@"; echo; }\n' + script
    lines = subprocess.run(
        ["sh", "-ec", strict_script], capture_output=True, text=True, check=True
    ).stdout.splitlines()
    classified, renamed = map(json.loads, lines)
    assert "water" in classified[0]["label"]
    assert renamed[0]["label"] == "Tap water"
    assert process.stop() == 0
    assert not any(temporary_directory.iterdir())


def test_serve_reports_port_in_use_in_one_line():
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        result = CliRunner().invoke(main, ["serve", f"--port={occupied_socket.getsockname()[1]}"])
    assert re.fullmatch(r"Error: Cannot listen on .*in use\. Choose another --port.*\n", result.stderr)
