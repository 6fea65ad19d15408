import re
import signal
import subprocess
import sys
import urllib.request

from tests.deploy.files import ROOT
from tools.servers import ChildProcess, find_program, wait_until
from tools.servers.process import is_port_free
from tools.servers.programs import find_kafka_jars


def fetch_text(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=10) as response:
            return response.read().decode()
    except OSError:
        return ""


def test_stack_processes_sample_with_printed_commands_and_stops_on_sigint(tmp_path):
    for program in ("redis-server", "prometheus", "java"):
        find_program(program)  # skips the test if the program is missing
    find_kafka_jars()
    output_path = tmp_path / "output"
    command = [
        sys.executable,
        "-m",
        "tools.stack",
        "--free-ports",
        f"--data-directory={tmp_path / 'a stack'}",
    ]
    with output_path.open("w") as file:
        stack = ChildProcess(command, cwd=ROOT, stdout=file)
    try:
        wait_until(
            lambda: "Ctrl-C" in output_path.read_text() or stack.poll() is not None,
            "the stack to start",
            timeout=180,
        )
        startup_output = output_path.read_text()
        ports = dict(re.findall(r"^  (\w+) .*127\.0\.0\.1:(\d+)", startup_output, flags=re.MULTILINE))
        script = "\n".join(re.findall(r"^  ((?:\.|shoal) .*)", startup_output, flags=re.MULTILINE))
        subprocess.run(["sh", "-ec", script], cwd=ROOT, check=True)

        query_url = f"http://127.0.0.1:{ports['Prometheus']}/api/v1/query?query=sum(shoal_documents_total)"
        wait_until(lambda: '"120"' in fetch_text(query_url), "Prometheus to count the stream", timeout=180)
        assert "<html" in fetch_text(f"http://127.0.0.1:{ports['Page']}/")

        stack.send_signal(signal.SIGINT)
        assert stack.wait(90) == 0
        assert [name for name, port in ports.items() if not is_port_free(int(port))] == []
    finally:
        stack.stop()
