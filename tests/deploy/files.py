"""Parsers for the deployment files."""

import json
import os
import subprocess
from pathlib import Path

import yaml

from tools.servers import find_program

ROOT = Path(__file__).parents[2]
DEPLOY_DIRECTORY = ROOT / "deploy"
ALERTS_PATH = DEPLOY_DIRECTORY / "prometheus" / "alerts.yml"


def run_compose_config(**variables):
    """Run `docker-compose config`, which needs no Docker engine, with only PATH and `variables` set."""
    options = ["--env-file", os.devnull, "--profile", "jobs"]
    command = [find_program("docker-compose"), *options, "config", "--format", "json"]
    environment = {"PATH": os.environ["PATH"]} | variables
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def read_compose_services():
    result = run_compose_config(SHOAL_TOKEN="a-token-for-the-tests")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["services"]


def read_kustomization():
    return yaml.safe_load((DEPLOY_DIRECTORY / "kubernetes" / "kustomization.yaml").read_text())


def read_manifests():
    paths = [DEPLOY_DIRECTORY / "kubernetes" / name for name in read_kustomization()["resources"]]
    return [manifest for path in paths for manifest in yaml.safe_load_all(path.read_text())]


def read_pod_templates():
    specs = [manifest["spec"] for manifest in read_manifests() if manifest["kind"] != "Service"]
    return [spec.get("jobTemplate", {"spec": spec})["spec"]["template"] for spec in specs]


def read_prometheus_rules():
    return [rule for group in yaml.safe_load(ALERTS_PATH.read_text())["groups"] for rule in group["rules"]]


def read_dashboard():
    return json.loads((DEPLOY_DIRECTORY / "grafana" / "shoal.json").read_text())
