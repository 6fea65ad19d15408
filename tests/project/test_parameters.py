import ast
import dataclasses
import functools
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from benchmarks.parameters import cluster_documents, iterate_parameters, main, parse_overrides
from shoal.bootstrap.parameters import DEFAULT_BOOTSTRAP_PARAMETERS
from tests.clusters.fixtures import KNOWN_TOPICS, make_documents

ROOT = Path(__file__).parents[2]
DEFAULTS = dict(iterate_parameters(DEFAULT_BOOTSTRAP_PARAMETERS))
INITIAL = make_documents(*KNOWN_TOPICS)
STREAM = make_documents("baking", "dentistry", start=100)


def get_parameter_group(path):
    return functools.reduce(getattr, path.split(".")[:-1], DEFAULT_BOOTSTRAP_PARAMETERS)


def collect_identifiers(path):
    """Return the attributes that the module reads, and those together with the names that it uses."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    attributes = {
        node.attr for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)
    }
    return attributes, attributes | {node.id for node in nodes if isinstance(node, ast.Name)}


def count_clusters(initial, stream, *overrides):
    return len(set(cluster_documents(initial, stream, 0, parse_overrides(overrides)).values()))


def test_every_parameter_is_read_by_a_module_that_uses_its_group():
    paths = [path for package in ("shoal", "bootstrap") for path in (ROOT / package).rglob("*.py")]
    modules = [collect_identifiers(path) for path in paths if path.name != "parameters.py"]

    def is_read(path):
        *parents, name = path.split(".")
        group_names = {*parents[-1:], type(get_parameter_group(path)).__name__}
        return any(name in attributes and group_names & names for attributes, names in modules)

    assert not is_read("model.assignment.max_iterations")
    assert [path for path in DEFAULTS if not is_read(path)] == []


def test_every_default_has_its_annotated_type():
    for path, value in DEFAULTS.items():
        types = {field.name: field.type for field in dataclasses.fields(get_parameter_group(path))}
        assert type(value) is types[path.rpartition(".")[2]], path


@pytest.mark.parametrize(
    ("initial", "stream", "override"),
    [
        (INITIAL, [], "model.levels.leaves_per_sqrt_documents=0.2"),
        (INITIAL, [], "model.levels.min_selected_affinity=11"),
        (INITIAL, [], "model.vectors.terms.max_terms=1"),
        ([], STREAM, "model.levels.min_selected_affinity=11"),
        ([], STREAM, "model.vectors.terms.max_terms=1"),
        (make_documents(*KNOWN_TOPICS, count_per_topic=80), STREAM, "model.linkage.size_penalty=1"),
    ],
)
def test_override_changes_cluster_count_of_bootstrap_and_pipeline(initial, stream, override):
    subject_count = len({document.id.partition("-")[0] for document in [*initial, *stream]})
    assert count_clusters(initial, stream) == subject_count
    assert count_clusters(initial, stream, override) != subject_count


def test_benchmark_list_prints_every_default_in_the_syntax_of_set():
    lines = CliRunner().invoke(main, ["--list"]).output.splitlines()
    assert "model.assignment.size_prior=0.06" in lines
    assert len(lines) == len(DEFAULTS)
    assert parse_overrides(lines) == DEFAULT_BOOTSTRAP_PARAMETERS


def test_benchmark_prints_lower_bootstrap_quality_with_too_few_leaves(tmp_path):
    records = [{"text": document.text, "label": document.id.partition("-")[0]} for document in INITIAL]
    (tmp_path / "tiny.jsonl").write_text("\n".join(map(json.dumps, records)))
    arguments = [str(tmp_path), "--seeds", "1"]

    assert "| tiny | 1.000 / 1.000 |" in CliRunner().invoke(main, arguments).output
    assert (
        "| tiny | 0.500 / 0.000 |"
        in CliRunner()
        .invoke(main, [*arguments, "--set", "model.levels.leaves_per_sqrt_documents=0.1"])
        .output
    )


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.scoring=1", "there is no parameter 'model.scoring'"),
        ("model.scoring.top_k=0.5", "takes a value of type int, not '0.5'"),
    ],
)
def test_benchmark_rejects_invalid_override_with_the_cause(override, message):
    result = CliRunner().invoke(main, ["--set", override])
    assert result.exit_code == 2
    assert message in result.output
