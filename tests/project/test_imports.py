import ast
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# A component (a top-level package or module) may import only components on later lines.
LAYERS = [
    "cli",
    "demo api",
    "web worker bootstrap",
    "query",
    "pipeline kafka",
    "store",
    "clusters",
    "vectors",
    "lexicon",
    "text",
    "documents",
    "settings progress jit",
    "errors",
]
LAYER_INDEX = {component: index for index, layer in enumerate(LAYERS) for component in layer.split()}

# By package: a sub-package imports only itself and earlier names. Other top-level modules come last.
SUBPACKAGE_LAYERS = {
    "clusters": [
        "parameters",
        "scoring",
        "grouping",
        "model",
        "labelling",
        "assignment",
        "maintenance",
        "revision",
    ],
    "pipeline": ["state", "maintenance"],
}

# Modules that format keys or encode values, and the only names in them that other packages may import.
KEY_ENCODING_MODULES = {
    "shoal.store.schema": {"FORMAT", "get_time_microseconds"},
    "shoal.store.base": {
        "Store",
        "StoreDamaged",
        "StoreFull",
        "StoreUnavailable",
        "StoreUnreachable",
        "WriteBatch",
    },
}
KEY_HELPERS = {
    "shoal.store.head.read_head",
    "shoal.store.leases.parse_expiry",
    "shoal.store.log.parse_log_token",
    "shoal.store.pages.compute_fingerprints",
    "shoal.store.pages.get_page_keys",
    "shoal.store.pages.format_version",
    "shoal.store.tables.ID_KEY",
    "shoal.store.tables.NUMBER_KEY",
}


def find_source_files():
    """Yield each source path and its component. `shoal/__init__.py` is omitted: it may import any layer."""
    for directory in ["shoal", "bootstrap", "worker"]:
        for path in (ROOT / directory).rglob("*.py"):
            component = (
                path.relative_to(ROOT / "shoal" if directory == "shoal" else ROOT)
                .parts[0]
                .removesuffix(".py")
            )
            if component != "__init__":
                yield path, component


def find_imported_names(source):
    """Yield the full name of each import, also inside functions and for type checking."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "This test does not resolve relative imports; use an absolute import."
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from names


def find_imported_components(source):
    """Return the components that `source` imports, also inside functions and for type checking."""
    return (name.split(".")[1] for name in find_imported_names(source) if name.startswith("shoal."))


def is_key_encoding_name(name):
    module, _, member = name.rpartition(".")
    if module in KEY_ENCODING_MODULES:
        return member not in KEY_ENCODING_MODULES[module]
    return name in KEY_ENCODING_MODULES or name in KEY_HELPERS


def test_find_imported_components_detects_every_import_form():
    source = "import shoal.web.app, os\nfrom shoal import store\ndef f():\n from shoal.cli.options import x"
    assert list(find_imported_components(source)) == ["web", "store", "cli"]


def test_every_component_has_a_layer():
    assert {component for _, component in find_source_files()} == LAYER_INDEX.keys()


def test_components_import_only_lower_layers():
    violations = [
        f"{path.relative_to(ROOT)} imports shoal.{imported}"
        for path, component in find_source_files()
        for imported in find_imported_components(path.read_text())
        if imported != component and LAYER_INDEX.get(imported, -1) <= LAYER_INDEX[component]
    ]
    assert violations == []


@pytest.mark.parametrize("package", SUBPACKAGE_LAYERS)
def test_subpackages_import_only_earlier_layers(package):
    directory, layers = ROOT / "shoal" / package, SUBPACKAGE_LAYERS[package]
    subpackages = {path.parent.name for path in directory.glob("*/__init__.py")}
    assert subpackages == set(layers) - {"parameters"}
    violations = []
    for path in directory.rglob("*.py"):
        layer = path.relative_to(directory).parts[0].removesuffix(".py")
        if layer in layers:
            allowed = layers[: layers.index(layer) + 1]
            violations += [
                f"{path.relative_to(ROOT)} imports {name}"
                for name in find_imported_names(path.read_text())
                if name.startswith(f"shoal.{package}.") and name.split(".")[2] not in allowed
            ]
    assert violations == []


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from shoal.store.schema import HEAD", True),
        ("from shoal.store import schema", True),
        ("import shoal.store.schema", True),
        ("from shoal.store.base import key_after", True),
        ("from shoal.store.pages import get_page_keys", True),
        ("from shoal.store.schema import FORMAT", False),
        ("from shoal.store import tables", False),
    ],
)
def test_is_key_encoding_name_recognises_each_form_of_import(source, expected):
    assert any(map(is_key_encoding_name, find_imported_names(source))) == expected


def test_key_helpers_name_existing_objects():
    for name in KEY_HELPERS:
        assert pkgutil.resolve_name(name)


def test_key_constants_and_helpers_are_imported_only_inside_the_store():
    violations = [
        f"{path.relative_to(ROOT)} imports {name}"
        for path, component in find_source_files()
        if component != "store"
        for name in find_imported_names(path.read_text())
        if is_key_encoding_name(name)
    ]
    assert violations == []


def test_help_imports_no_heavy_library():
    script = "import sys, shoal.cli; shoal.cli.main(['--help'], standalone_mode=False); print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    loaded = set(output.splitlines()[-1].split())
    assert "shoal.cli.commands.worker" in loaded
    assert loaded & {"fastapi", "kafka", "nltk", "numba", "numpy", "redis", "rich", "scipy"} == set()
