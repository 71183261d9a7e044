import ast
import graphlib
import re
from pathlib import Path
from typing import get_args

import pytest

import roofline_mcp
from roofline_mcp.catalog.engines import known_engines
from roofline_mcp.catalog.location import RESOURCES
from roofline_mcp.operations.tools import TOOLS
from roofline_mcp.vocabulary import Client

SOURCE = Path(roofline_mcp.__file__).parent
# A package may import those after it, and the top-level modules.
LAYERS = [
    "__main__",
    "maintenance",
    "cli",
    "server",
    "demo",
    "operations",
    "restart",
    "fix",
    "sources",
    "backend",
    "diagnosis",
    "checks",
    "recording",
    "clients",
    "proof",
    "launch",
    "templates",
    "models",
    "engines",
    "wire",
    "catalog",
]


def imports():
    """Each import in the source, as (the importing package, the imported module's dotted name)."""
    for path in SOURCE.rglob("*.py"):
        package = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((package, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((package, f"{node.module}.{alias.name}") for alias in node.names)


def depth(package):
    return LAYERS.index(package) if package in LAYERS else len(LAYERS)


def importers_of(library):
    return {package for package, name in imports() if name.split(".")[0] == library}


def test_every_package_has_a_layer():
    assert {path.parent.name for path in SOURCE.glob("*/__init__.py")} <= set(LAYERS)


def test_imports_point_down():
    own = [(package, name) for package, name in imports() if name.startswith("roofline_mcp.")]
    assert [(package, name) for package, name in own if depth(name.split(".")[1]) < depth(package)] == []


def test_only_the_server_and_the_demos_client_import_mcp():
    assert importers_of("mcp") == {"server", "demo"}


def test_only_the_wire_imports_httpx():
    assert importers_of("httpx") == {"wire"}


def test_no_modules_import_each_other():
    modules = {
        ".".join(("roofline_mcp", *path.relative_to(SOURCE).with_suffix("").parts)): path
        for path in SOURCE.rglob("*.py")
    }
    graph = {}
    for module, path in modules.items():
        statements = [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.ImportFrom)]
        named = {
            name for node in statements for alias in node.names for name in (node.module, f"{node.module}.{alias.name}")
        }
        graph[module] = named & modules.keys()
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(modules)


@pytest.mark.parametrize("package", ["checks", "diagnosis"])
def test_judging_waits_for_nothing(package):
    nodes = [node for path in (SOURCE / package).rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    assert [node.name for node in nodes if isinstance(node, ast.AsyncFunctionDef)] == []
    assert package not in importers_of("anyio") | importers_of("subprocess") | importers_of("os")


def test_operations_holds_only_the_tools_and_their_dispatch():
    others = {path.stem for path in (SOURCE / "operations").glob("*.py")} - TOOLS.keys()
    assert others == {"__init__", "base", "dispatch", "tools", "schemas", "restart_job", "smoke_test"}


def test_only_the_public_api_of_the_sdk_is_used():
    assert [name for _, name in imports() if name.startswith("mcp") and "._" in name] == []
    for path in (SOURCE / "server").glob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef)} | {"_exit"}
        private = [node for node in nodes if isinstance(node, ast.Attribute) and node.attr.startswith("_")]
        defined |= {node.attr for node in private if isinstance(node.ctx, ast.Store)}
        assert {node.attr for node in private} <= defined, path.name


def engine_names_in(source):
    """The engines in the code's identifiers and strings. Comments and docstrings may give an engine's reason."""
    spellings = {name for engine in known_engines() for name in (engine.name, engine.title, engine.command.start[0])}
    names = (r"[\W_]?".join(re.findall(r"[a-z]+", name.lower())) for name in spellings - {"python", "python3"})
    # A very short one is also part of other words.
    pattern = "|".join(rf"(?<![a-z]){name}" if len(name) < 4 else name for name in names)
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    return set(re.findall(pattern, ast.unparse(tree).lower()))


def test_no_engine_is_named_in_code_outside_its_own_folder():
    exempt = ("engines/", "vocabulary.py", "proof/child/", "demo/")
    paths = {str(path.relative_to(SOURCE)): path for path in SOURCE.rglob("*.py")}
    found = {name: engine_names_in(path.read_bytes()) for name, path in paths.items() if not name.startswith(exempt)}
    assert {name: engines for name, engines in found.items() if engines} == {}


@pytest.mark.parametrize(
    "code", ['x == "vllm"', "LiveSglang()", 'f"{x} llama.cpp"', 'run("llama-server")', "OLLAMA_HOST = 1"]
)
def test_an_engines_name_in_code_is_noticed(code):
    assert engine_names_in(code)


@pytest.mark.parametrize("client", get_args(Client))
def test_a_client_is_one_file_one_module_and_one_guide(client):
    assert (SOURCE / "clients" / f"{client.replace('-', '_')}.py").exists()
    assert sorted(path.suffix for path in (RESOURCES / "clients").glob(f"{client}.*")) == [".md", ".toml"]
