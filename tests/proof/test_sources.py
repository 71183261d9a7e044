import pytest

from roofline_mcp.proof.installed import read_names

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
