import pytest

from roofline_mcp.errors import BadInput
from roofline_mcp.proof.installed import installations_in, installed_registry, read_names
from tests.support.toy_engine import toy_sglang


def test_an_installed_engines_names_are_read_without_importing_it(tmp_path):
    imported = tmp_path / "imported"
    python = toy_sglang(tmp_path / "env", "1.0.1+fork", on_import=f"open({str(imported)!r}, 'w')")
    [installation] = installations_in(python)
    registry = installed_registry(installation)
    assert (registry.engine, registry.version, registry.source) == ("sglang", "1.0.1+fork", "installed")
    assert "vendor_fork" in registry.tool_parsers
    assert registry.reasoning_parsers == {"qwen3"}
    assert not imported.exists()


def test_the_environments_folder_serves_for_its_interpreter(tmp_path):
    python = toy_sglang(tmp_path / "my env")
    assert installations_in(tmp_path / "my env")[0].python == python


def test_a_checkout_in_the_working_directory_is_not_taken_for_the_engine(tmp_path, monkeypatch):
    python = toy_sglang(tmp_path / "env")
    (tmp_path / "vllm").mkdir()
    (tmp_path / "vllm" / "__init__.py").touch()
    monkeypatch.chdir(tmp_path)
    assert [installation.engine for installation in installations_in(python)] == ["sglang"]


def test_a_source_tree_on_the_engines_path_has_no_version(tmp_path):
    python = toy_sglang(tmp_path / "env")
    (tmp_path / "vllm").mkdir()
    (tmp_path / "vllm" / "__init__.py").touch()
    vllm = installations_in(python, {"PYTHONPATH": str(tmp_path)})[0]
    assert (vllm.engine, vllm.version, installed_registry(vllm)) == ("vllm", None, None)


def test_a_missing_interpreter_is_named(tmp_path):
    with pytest.raises(BadInput, match=r"python cannot be run .*engine_python"):
        installations_in(tmp_path / "python")


def test_a_program_that_is_not_python_is_named_with_its_last_words(tmp_path):
    program = tmp_path / "vllm"
    program.write_text("#!/bin/sh\necho 'usage: vllm serve' >&2\nexit 2\n")
    program.chmod(0o755)
    with pytest.raises(BadInput, match=r"not a working Python.*usage: vllm serve"):
        installations_in(program)


TABLE = '_TOOL_PARSERS_TO_REGISTER = {"hermes": ("hermes_tool_parser", "Hermes"), **PLUGINS, "xlam": ("x", "X")}'
DECORATED = """
@ToolParserManager.register_module("hermes")
class Hermes: ...

@ToolParserManager.register_module(name=["xlam"])
@functools.cache
class Xlam: ...
"""
IN_A_CLASS = 'class FunctionCallParser:\n    ToolCallParserEnum: dict = {"hermes": Hermes, "xlam": Xlam}'


@pytest.mark.parametrize(
    ("engine", "module", "source"),
    [
        ("vllm", "tool_parsers/__init__.py", TABLE),
        ("vllm", "entrypoints/openai/tool_parsers/__init__.py", TABLE),
        ("vllm", "entrypoints/openai/tool_parsers/hermes.py", DECORATED),
        ("sglang", "srt/function_call/function_call_parser.py", IN_A_CLASS),
    ],
)
def test_names_are_found_in_each_way_that_releases_keep_them(tmp_path, engine, module, source):
    (tmp_path / module).parent.mkdir(parents=True)
    (tmp_path / module).write_text(source)
    assert read_names(tmp_path, engine, "tool") == {"hermes", "xlam"}
    assert read_names(tmp_path, engine, "reasoning") == set()


@pytest.mark.parametrize(
    ("content", "names"),
    [(b"\xef\xbb\xbf" + TABLE.encode() + b"\r\n", {"hermes", "xlam"}), (b"def (", set()), (b"\0\xff", set())],
)
def test_an_edited_file_is_read_and_a_broken_one_gives_no_names(tmp_path, content, names):
    (tmp_path / "tool_parsers").mkdir()
    (tmp_path / "tool_parsers" / "__init__.py").write_bytes(content)
    assert read_names(tmp_path, "vllm", "tool") == names
