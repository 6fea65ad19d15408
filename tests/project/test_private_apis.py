"""Private APIs of numba and kafka-python are imported by one module each."""

import ast
from pathlib import Path

import kafka
import pytest

ROOT = Path(__file__).parents[2]
PUBLIC_KAFKA_NAMES = {"errors", *kafka.__all__}


def iterate_imported_names(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def find_restricted_libraries(source):
    """Return the libraries from which `source` imports a restricted name.

    A plain `import kafka` counts, because it exposes every submodule as an attribute.
    """
    libraries = set()
    for name in iterate_imported_names(source):
        package, _, member = name.partition(".")
        if package in ("numba", "llvmlite"):
            libraries.add("numba")
        elif package == "kafka" and member.partition(".")[0] not in PUBLIC_KAFKA_NAMES:
            libraries.add("kafka")
    return libraries


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from kafka import KafkaProducer, errors\nfrom kafka.errors import KafkaError", set()),
        ("from shoal.kafka.compat import ConsumerRecord", set()),
        ("from kafka import codec", {"kafka"}),
        ("import kafka", {"kafka"}),
        ("def load():\n from kafka.consumer.fetcher import ConsumerRecord", {"kafka"}),
        ("import numba.core.caching", {"numba"}),
        ("from llvmlite import ir", {"numba"}),
    ],
)
def test_find_restricted_libraries_detects_each_import_form(source, expected):
    assert find_restricted_libraries(source) == expected


def test_only_jit_and_compat_import_private_apis():
    importers = {
        path.relative_to(ROOT).as_posix(): libraries
        for directory in ("shoal", "bootstrap", "worker")
        for path in (ROOT / directory).rglob("*.py")
        if (libraries := find_restricted_libraries(path.read_text()))
    }
    assert importers == {"shoal/jit.py": {"numba"}, "shoal/kafka/compat.py": {"kafka"}}
