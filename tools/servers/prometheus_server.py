"""A local Prometheus server and a client of its HTTP API."""

import json
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterable
from pathlib import Path
from typing import Any, override

from tools.servers.programs import find_program
from tools.servers.server import Server


class PrometheusServer(Server):
    """Prometheus with one scrape job, `shoal`, which is also the job name in deploy/prometheus.

    Args:
        rule_files: Paths of the rule files to load.
        interval: Scrape and rule evaluation interval, as a Prometheus duration.
        data_directory: See `Server`.
        port: See `Server`.
    """

    def __init__(
        self,
        rule_files: Iterable[Path] = (),
        interval: str = "500ms",
        data_directory: Path | str | None = None,
        port: int | None = None,
    ) -> None:
        super().__init__(data_directory, port)
        self.rule_files = [str(path) for path in rule_files]
        self.interval = interval
        self.url = f"http://{self.address}"
        self.targets: list[str] = []

    def set_scrape_targets(self, *addresses: str) -> None:
        """Replace the scrape targets with `addresses` (host:port). The change takes effect in about 5 s."""
        self.targets = list(addresses)
        temporary_path = self.data_directory / "targets.tmp"
        temporary_path.write_text(json.dumps([{"targets": self.targets}]))
        temporary_path.replace(self.data_directory / "targets.json")

    def query_series(self, expression: str) -> list[tuple[dict[str, str], float]]:
        """Evaluate the PromQL instant query `expression`, and return (labels, value) for every series."""
        result = self.call_api("query", query=expression)["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]

    def query_value(self, expression: str) -> float | None:
        """Return the value of the only series that `expression` selects, or None if it selects none."""
        series = self.query_series(expression)
        assert len(series) <= 1, f"{expression} returned more than one series: {series}"
        return series[0][1] if series else None

    def call_api(self, endpoint: str, **parameters: str) -> Any:
        """Send GET /api/v1/`endpoint` with the query `parameters`, and return the response's `data` field."""
        opener_without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url = f"{self.url}/api/v1/{endpoint}?{urllib.parse.urlencode(parameters)}"
        try:
            with opener_without_proxy.open(url, timeout=30) as response:
                return json.load(response)["data"]
        except urllib.error.HTTPError as error:
            raise ValueError(
                f"Prometheus rejected {endpoint} {parameters}: {error.read().decode()}"
            ) from None

    @override
    def prepare_command(self) -> list[str]:
        self.set_scrape_targets(*self.targets)
        configuration = {
            "global": {"scrape_interval": self.interval, "evaluation_interval": self.interval},
            "rule_files": self.rule_files,
            "scrape_configs": [{"job_name": "shoal", "file_sd_configs": [{"files": ["targets.json"]}]}],
        }
        (self.data_directory / "prometheus.yml").write_text(json.dumps(configuration))
        return [
            find_program("prometheus"),
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={self.address}",
        ]

    @override
    def is_ready(self) -> bool:
        return "Server is ready to receive web requests" in self.read_log()
