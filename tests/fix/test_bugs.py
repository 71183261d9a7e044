import re
from dataclasses import replace

import pytest

from roofline_mcp.catalog.bugs import bugs
from roofline_mcp.catalog.signatures import find_signatures
from roofline_mcp.catalog.versions import read_version
from roofline_mcp.diagnosis.described.regression import Regression
from roofline_mcp.diagnosis.diagnose import Diagnosis
from roofline_mcp.diagnosis.parsers import InUse, parser_evidence
from roofline_mcp.fix.bugs import known_bug
from roofline_mcp.operations.dispatch import call_tool
from roofline_mcp.recording.recording import Stack

# Each bug's pattern must fit one of these, spelt as people spell them.
MODELS = [
    "qwen3:8b",
    "qwen3-coder:30b",
    "Qwen3-Coder-Next-Q4_K_M.gguf",
    "Qwen/Qwen3.5-27B",
    "qwen3.8:27b",
    "gemma4:26b",
    "glm-4.7-flash",
    "zai-org/GLM-5.1-FP8",
    "openai/gpt-oss-120b",
    "moonshotai/Kimi-K2.5",
    "MiniMaxAI/MiniMax-M2.5",
    "MiniMaxAI/MiniMax-M3",
    "deepseek-ai/DeepSeek-V3.2",
    "deepseek-ai/DeepSeek-V4-Flash",
    "ministral-3:8b",
    "muse-glimmer",
    "LFM2.5-8B-A1B",
]
LONGEST_FIX = 400


def name_of(bug):
    return f"{bug.program}-{bug.fixed_in or bug.since}"


def just_before(release):
    if release.startswith("b"):
        return f"b{int(release[1:]) - 1}"
    *numbers, post = read_version(release).numbers
    if post:
        return release.replace(f"post{post}", f"post{post - 1}")
    last = max(place for place, number in enumerate(numbers) if number)
    return ".".join(map(str, [*numbers[:last], numbers[last] - 1, 99, 99][:3]))


def cases_of(bug, release):
    """Diagnoses with all that the bug asks for, on this release: one for each model that fits."""
    sightings = find_signatures(f"Error: {bug.says[0].replace('…', 'x')}.") if bug.says else []
    facts = {choices[0]: "" for choices in bug.rule.needs}
    stacks = {
        "engine": Stack(engine=bug.program, engine_version=release),
        "client": Stack(other_client=bug.title, client_version=release),
        "proxy": Stack(proxy=bug.program, proxy_version=release),
    }
    parsers = replace(parser_evidence(Stack()), tool=InUse(name=next(iter(bug.parsers), None)))
    models = [model for model in MODELS if re.search(bug.model, model.lower())] if bug.model else [None]
    return [
        Diagnosis([], replace(stacks[bug.layer], model=model), parsers, False, facts, sightings) for model in models
    ]


def named(bug, diagnoses):
    return [known_bug(bug.causes[0], diagnosis) for diagnosis in diagnoses]


@pytest.mark.parametrize("bug", bugs(), ids=name_of)
def test_a_bug_is_found_in_its_range_and_nowhere_else(bug):
    last_with_it = just_before(bug.fixed_in) if bug.fixed_in else bug.since
    assert bug in named(bug, cases_of(bug, last_with_it))
    for release in filter(None, (bug.fixed_in, bug.since and just_before(bug.since))):
        assert bug not in named(bug, cases_of(bug, release))


def test_on_an_unknown_release_only_a_message_of_its_own_names_a_bug():
    found = {id(bug): bug for each in bugs() for bug in named(each, cases_of(each, None)) if bug}
    assert found
    assert [bug.what for bug in found.values() if not bug.says or bug.is_common_message] == []


def bug_of(program, fixed_in, words):
    return next(bug for bug in bugs() if (bug.program, bug.fixed_in) == (program, fixed_in) and words in bug.what)


def test_a_bug_needs_its_cause_its_program_and_its_model():
    bug = bug_of("ollama", "0.32.3", "closing tag")
    case = cases_of(bug, "0.32.0")[0]
    assert known_bug("engine_parser_bug", case) is bug
    assert known_bug("context_too_small", case) is None
    for change in ({"engine": "vllm.rs"}, {"engine": None}, {"model": "llama3.1:8b"}, {"model": None}):
        assert known_bug("engine_parser_bug", replace(case, stack=replace(case.stack, **change))) is None


def test_a_known_tool_parser_outweighs_the_name_of_the_model():
    bug = bug_of("vllm", "0.24.0", "qwen3_xml")
    case = cases_of(bug, "0.23.0")[0]
    for parser, expected in ((None, bug), ("qwen3_xml", bug), ("qwen3_coder", None)):
        parsers = replace(case.parsers, tool=InUse(name=parser))
        assert known_bug("engine_parser_bug", replace(case, parsers=parsers)) is expected


def test_a_bug_that_the_working_release_had_too_is_not_what_the_upgrade_brought():
    bug = bug_of("llamacpp", "b9655", "line break")
    case = cases_of(bug, "b9652")[0]
    assert known_bug("engine_parser_bug", replace(case, regression=Regression("engine", "b9600"))) is bug
    assert known_bug("engine_parser_bug", replace(case, regression=Regression("engine", "b9648"))) is None


def test_of_two_bugs_with_the_same_signs_the_later_fix_is_named():
    bug = bug_of("vllm", "0.25.0", "draft tokens")
    both = find_signatures("Failed to advance FSM for request 1\nUnexpected: grammar rejected tokens [5]")
    case = replace(cases_of(bug, "0.24.0")[0], sightings=both)
    assert known_bug("speculative_decoding", case).fixed_in == "0.29.0"


async def first_fix(caller, evidence, **hints):
    return (await call_tool("explain_failure", {"evidence": evidence, **hints}, caller)).fields["findings"][0]["fix"]


REPORTS = [
    (
        'level=WARN source=gemma4.go:287 msg="gemma4 tool call parsing failed" error="invalid character"',
        {"engine": "ollama", "model": "gemma4:31b"},
        ("0.20.2", "0.20.6"),
    ),
    (
        "The edit never happens. The log has: failed to parse XML: XML syntax error on line 3: "
        "element <arg_value> closed by </tool_call>",
        {"engine": "ollama", "model": "glm-4.7-flash"},
        ("0.17.5", "0.18.3"),
    ),
    (
        "With our MCP server on, each request dies: error parsing grammar: number of repetitions exceeds sane defaults",
        {"engine": "llama.cpp"},
        ("b9900", "b10287"),
    ),
    (
        """{"error":{"code":400,"message":"'type' of tool must be 'function'"}}""",
        {"engine": "llama.cpp", "client": "codex"},
        ("b8900", "b9161"),
    ),
    (
        "The model writes its <tool_call> inside the reasoning, so tool_calls is empty and the agent stops.",
        {"command": "vllm serve Qwen/Qwen3.5-27B --enable-auto-tool-choice --tool-call-parser qwen3_coder "
         "--reasoning-parser qwen3"},
        ("0.19.1", "0.20.0"),
    ),
    (
        "压测的时候偶尔返回500，日志里是 RuntimeError: Already borrowed",
        {"engine": "vllm"},
        ("0.17.1", "0.21.0"),
    ),
    (
        "400 tools.0.type Input should be 'web_search_preview' or 'code_interpreter'",
        {"engine": "sglang", "client": "codex"},
        ("0.5.12", "0.5.14"),
    ),
    ("API Error: 400 Input should be 'user' or 'assistant'", {"engine": "sglang"}, ("0.5.13", "0.5.14")),
]  # fmt: skip


@pytest.mark.anyio
@pytest.mark.parametrize(("evidence", "hints", "releases"), REPORTS)
async def test_the_fix_names_the_mending_release_unless_that_already_runs(caller, evidence, hints, releases):
    broken, mended = releases
    fix = await first_fix(caller, evidence, engine_version=broken, **hints)
    assert f"to {mended} or later" in fix
    assert "https://github.com/" in fix
    assert len(fix) <= LONGEST_FIX
    assert f"to {mended}" not in await first_fix(caller, evidence, engine_version=mended, **hints)


@pytest.mark.anyio
async def test_a_clients_bug_is_mended_in_the_client(caller):
    evidence = "[API Error: 400 Failed to initialize samplers: failed to parse grammar]"
    assert "Qwen Code, to 0.23.1" in await first_fix(caller, evidence, engine="llama.cpp", client="qwen-code 0.22.3")
    assert "0.23.1" not in await first_fix(caller, evidence, engine="llama.cpp", client="qwen-code 0.24.0")


@pytest.mark.anyio
async def test_a_proxys_bug_is_mended_in_the_proxy(caller):
    evidence = "Claude Code goes through LiteLLM {}, and stops with: Content block is not a thinking block"
    assert "LiteLLM to 1.96.0" in await first_fix(caller, evidence.format("1.84.0"), engine="vllm")
    assert "1.96.0" not in await first_fix(caller, evidence.format("1.100.0"), engine="vllm")


@pytest.mark.anyio
async def test_a_bug_with_no_fix_gives_the_way_around_it(caller):
    fix = await first_fix(caller, "500: no user query found in messages", engine="ollama", model="qwen3.8:27b")
    assert "OLLAMA_CONTEXT_LENGTH" in fix
    assert "Upgrade" not in fix


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("evidence", "cause"),
    [
        ("stream disconnected before completion: idle timeout waiting for SSE", "timed_out"),
        ("Error: Provider response headers timed out after 300000ms", "timed_out"),
        ("TypeError: fetch failed, cause: HeadersTimeoutError, code: 'UND_ERR_HEADERS_TIMEOUT'", "timed_out"),
        ("TypeError: Additional kwargs key index already exists in left dict", "client_mishandles_calls"),
        ("AI_MissingToolResultsError: Tool result is missing for tool call call_8.", "client_mishandles_calls"),
        ('POST /chat 405 {"detail":"Method Not Allowed"}', "endpoint_wrong"),
        ("Model token limit (512) exceeded before any response was generated.", "output_truncated"),
    ],
)
async def test_a_message_of_a_client_or_a_gateway_leads_to_its_own_layer(caller, evidence, cause):
    findings = (await call_tool("explain_failure", {"evidence": evidence, "engine": "vllm"}, caller)).fields["findings"]
    assert findings[0]["cause"] == cause
