"""The parser names in an engine's source files, read as syntax trees so that none of its code runs."""

import ast
import warnings
from collections.abc import Iterator
from pathlib import Path

from roofline_mcp import files
from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.errors import BadInput
from roofline_mcp.vocabulary import Engine, Kind

_LARGEST_MODULE = 4_000_000


def read_names(package: Path, engine: Engine, kind: Kind) -> frozenset[str]:
    """The names registered in the package folder; empty if it keeps them in some way that is not known here."""
    described = known_engine(engine).package
    assert described
    place = described.tables[kind]
    for module in place.modules:
        if names := frozenset(_table_keys(_parse(package / module), place.table)):
            return names
    modules = (package / place.decorated).glob("*.py") if place.decorated else ()
    return frozenset(name for module in modules for name in _decorator_names(_parse(module)))


def _parse(module: Path) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(files.read_bytes(module, _LARGEST_MODULE))
    except (BadInput, SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def _statements(tree: ast.Module) -> Iterator[ast.stmt]:
    for statement in tree.body:
        yield statement
        if isinstance(statement, ast.ClassDef):
            yield from statement.body


def _table_keys(tree: ast.Module, table: str) -> Iterator[str]:
    for statement in _statements(tree):
        match statement:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=ast.Dict(keys=keys))
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.Dict(keys=keys))
            ) if name == table:
                yield from (text for key in keys if key for text in _texts(key))


def _decorator_names(tree: ast.Module) -> Iterator[str]:
    for statement in tree.body:
        for decorator in statement.decorator_list if isinstance(statement, ast.ClassDef) else ():
            match decorator:
                case ast.Call(func=ast.Attribute(attr="register_module")):
                    yield from _texts(decorator)


def _texts(node: ast.AST) -> Iterator[str]:
    return (part.value for part in ast.walk(node) if isinstance(part, ast.Constant) and isinstance(part.value, str))
