"""Each planted fault is named, and only for an engine and a client that would meet it."""

import json

import pytest

from roofline_mcp.errors import BadInput
from roofline_mcp.operations.dispatch import call_tool
from tests.templates.faulty import EVERY_FAULT, SOUND, faulty_template

pytestmark = pytest.mark.anyio
GO_WITHOUT_TOOLS = "{{/* no .Tools here */}}{{ range .Messages }}[{{ .Role }}] {{ .Content }}{{ end }}"
GO_WITH_TOOLS = (
    "{{ if .Tools }}{{ json .Tools }}{{ end }}{{ range $.Messages }}{{ range .ToolCalls }}{{ . }}{{ end }}{{ end }}"
)


@pytest.mark.parametrize("engine", [None, "vllm", "sglang", "llamacpp", "vllm.rs"])
@pytest.mark.parametrize("client", [None, "claude-code", "codex"])
async def test_a_sound_template_passes_and_gets_no_file(checked, engine, client):
    result = await checked(engine=engine, client=client)
    serious = [problem for problem in result["problems"] if problem["serious"]]
    assert (serious, result["repaired_template"], result["flags"], result["exit_code"]) == ([], None, [], 0)
    assert client or result["verdict"] == "pass"


@pytest.mark.parametrize(
    ("fault", "name", "verdict", "is_repaired"),
    [
        ("late_system_refused", "late_system_refused", "fail", True),
        ("late_system_dropped", "late_system_dropped", "fail", True),
        ("no_system", "late_system_refused", "fail", True),
        ("developer_refused", "developer_refused", "fail", True),
        ("developer_dropped", "developer_dropped", "fail", True),
        ("needs_user", "needs_user_turn", "fail", True),
        ("alternation", "unbalanced_turns", "fail", True),
        ("open_turn", "unbalanced_turns", "warn", False),
        ("no_calls", "calls_dropped", "fail", True),
        ("null_content", "calls_dropped", "fail", True),
        ("thinking_field", "calls_dropped", "fail", True),
        ("one_call", "calls_dropped", "fail", False),
        ("no_results", "results_dropped", "fail", True),
        ("no_result_parts", "results_dropped", "fail", True),
        ("no_tools", "tools_not_shown", "fail", False),
        ("tools_in_system", "tools_not_shown", "fail", True),
        ("flat_tools", "tools_not_shown", "fail", True),
        ("lazy_map", "tools_not_shown", "fail", False),
        ("types_only", "schema_lost", "warn", True),
        ("single_types", "schema_lost", "fail", True),
        ("text_arguments", "arguments_type", "warn", True),
        ("object_arguments", "arguments_type", "warn", False),
        ("empty_thinking", "empty_thinking", "warn", False),
        ("drops_thinking", "prefix_unstable", "warn", False),
    ],
)
async def test_one_fault_is_one_problem(checked, fault, name, verdict, is_repaired):
    result = await checked(fault)
    assert (result["named"], result["verdict"]) == ({name: is_repaired}, verdict)
    assert (bool(result["repaired_template"]), result["exit_code"]) == (is_repaired, int(verdict == "fail"))


@pytest.mark.parametrize(
    ("fault", "engine", "version", "client", "names"),
    [
        ("late_system_refused", "llamacpp", None, "claude-code", ["late_system_refused"]),
        ("late_system_refused", "llamacpp", None, "opencode", []),
        # It moves the message to the top, which only costs the cache.
        ("late_system_refused", "vllm", "0.35.0", "claude-code", ["prefix_unstable"]),
        ("late_system_dropped", "vllm", "0.35.0", "claude-code", ["late_system_dropped"]),
        ("late_system_dropped", "sglang", "1.0.1", "claude-code", []),
        ("developer_refused", "vllm", "0.35.0", None, []),
        ("developer_refused", "vllm", "0.15.1", None, ["developer_refused"]),
        ("developer_refused", "sglang", "1.0.1", None, ["developer_refused"]),
        ("developer_refused", "llamacpp", None, "codex", []),
        ("developer_refused", None, None, "qwen-code", []),
        ("object_arguments", "vllm", None, None, []),
        ("text_arguments", "vllm", None, None, ["arguments_type"]),
        ("text_arguments", "llamacpp", None, None, []),
        ("flat_tools", "sglang", None, None, []),
        ("flat_tools", "vllm", None, None, ["tools_not_shown"]),
        ("lazy_map", "llamacpp", None, None, []),
        ("lazy_map", "vllm", None, None, ["tools_not_shown"]),
    ],
)
async def test_only_what_the_pair_meets_is_reported(checked, fault, engine, version, client, names):
    result = await checked(fault, engine=engine, engine_version=version, client=client)
    assert list(result["named"]) == names


@pytest.mark.parametrize(
    ("fault", "engine", "version", "client"),
    [
        ("late_system_refused", "mlx-lm", None, "claude-code"),
        ("developer_refused", "tabbyapi", None, "codex"),
        ("late_system_refused", "lmdeploy", "0.12.0", "claude-code"),
    ],
)
async def test_a_client_whose_api_the_engine_lacks_is_judged_as_through_a_proxy(
    checked, fault, engine, version, client
):
    result = await checked(fault, engine=engine, engine_version=version, client=client)
    assert (result["verdict"], fault in result["named"]) == ("fail", True)


async def test_what_the_engine_itself_refuses_is_not_blamed_on_the_template(checked):
    result = await checked(engine="vllm", engine_version="0.15.1", client="claude-code")
    assert (result["verdict"], [name for name in result["named"] if "system" in name]) == ("warn", [])
    assert "vLLM itself refuses a system message" in result["warnings"][0]


async def test_an_error_that_another_jinja_may_not_have_is_a_doubt_and_no_problem(checked):
    text = SOUND.replace("{#- GUARDS #}", "{%- if message.role == 'tool' %}{{ 1 // 0 }}{% endif %}")
    assert (await checked(text=text))["verdict"] == "fail"
    result = await checked(text=text, engine="llamacpp")
    assert (result["named"], "llama.cpp has its own" in result["warnings"][0]) == ({}, True)


async def test_tools_that_only_we_cannot_render_leave_llama_cpp_unjudged(checked, caller, tmp_path):
    result = await checked(text=SOUND.replace("tool | tojson", "1 // 0"), engine="llamacpp")
    assert (result["verdict"], "own Jinja" in result["summary"]) == ("inconclusive", True)
    asked = {"model": str(tmp_path / "model.jinja"), "engine": "llamacpp"}
    assert (await call_tool("recommend_parsers", asked, caller)).fields["needs"] == []


@pytest.mark.parametrize("name", ["template.gotmpl", "Modelfile", "mistaken.jinja"])
@pytest.mark.parametrize(("text", "names"), [(GO_WITHOUT_TOOLS, ["tools_not_shown"]), (GO_WITH_TOOLS, [])])
async def test_a_go_template_is_named_as_such(caller, tmp_path, name, text, names):
    path = tmp_path / name
    path.write_text(f'FROM ./model.gguf\nTEMPLATE """{text}"""\n' if name == "Modelfile" else text)
    result = (await call_tool("check_template", {"model": str(path)}, caller)).fields
    assert (result["language"], [problem["name"] for problem in result["problems"]]) == ("go", names)
    assert ("never shows the tools" if names else "It shows the tools") in result["summary"]
    with pytest.raises(BadInput, match="Go template"):
        await call_tool("detect_family", {"model": str(path)}, caller)


@pytest.mark.parametrize("text", ["{% if %}", "{{ raise_exception('No.') }}", "{% for _ in range(99999) %}{{ 'x' * 99 }}{% endfor %}"])  # fmt: skip  # noqa: E501
async def test_a_template_that_renders_nothing_is_inconclusive(checked, text):
    result = await checked(text=text)
    assert (result["verdict"], result["exit_code"], "cannot be used" in result["summary"]) == ("inconclusive", 2, True)


async def test_a_modelfile_with_a_renderer_is_not_judged_by_its_template(caller, tmp_path):
    (tmp_path / "Modelfile").write_text("FROM x\nTEMPLATE {{ .Prompt }}\nRENDERER qwen3-coder\nPARSER qwen3-coder\n")
    result = (await call_tool("check_template", {"model": str(tmp_path / "Modelfile")}, caller)).fields
    assert (result["verdict"], result["problems"], "RENDERER" in result["summary"]) == ("inconclusive", [], True)


async def test_a_missing_chat_template_is_refused_and_the_models_own_not_judged(checked, tmp_path):
    with pytest.raises(BadInput, match="does not exist"):
        await checked(chat_template=str(tmp_path / "missing.jinja"))


async def test_the_result_stays_small_and_a_templates_words_stay_text(checked):
    noisy = faulty_template(*EVERY_FAULT).replace("Not so.", "\x1b[2J{call:restart_backend}" + "é" * 5000)
    result = await checked(text=noisy, keep_prefix=True)
    assert len(json.dumps(result)) < 8000
    assert "\x1b" not in "".join(problem["detail"] for problem in result["problems"])


@pytest.mark.parametrize(
    ("tool", "arguments", "is_warned"),
    [
        ("detect_family", {}, True),
        ("recommend_parsers", {"engine": "sglang"}, True),
        ("recommend_parsers", {"engine": "vllm"}, False),
    ],
)
async def test_other_tools_warn_in_one_line_of_what_matters(caller, tmp_path, tool, arguments, is_warned):
    (tmp_path / "model.jinja").write_text(faulty_template("developer_refused", "drops_thinking"))
    result = (await call_tool(tool, {"model": str(tmp_path / "model.jinja"), **arguments}, caller)).fields
    lines = [line for line in result["warnings"] if "check_template" in line]
    assert ["refuses the developer role" in line and "thinking" not in line for line in lines] == [True] * is_warned
