"""Pasted errors of the newer engines, releases and clients, where another's answer lies near."""

import pytest

from tests.support.explaining import explain

REFUSED = "error: unrecognized arguments: --enable-auto-tool-choice --tool-call-parser hermes"
CALL = '<tool_call>{"name": "ls", "arguments": {}}</tool_call>'
UNSERVED = "Unexpected endpoint or method. (POST {}). Returning 200 anyway"


@pytest.mark.parametrize(
    ("evidence", "hints", "cause", "words"),
    [
        (f"mlx_lm.server: {REFUSED}", {}, "parser_name_unknown", "mlx-lm has none"),
        (f"With mlx-lm, --enable-auto-tool-choice changes nothing: {CALL}", {}, "tool_parser_missing", "`json_tools`"),
        (
            "mlx_lm.server --model Qwen3-8B --draft-model Qwen3-0.6B\nThe arguments are garbled since I added a draft.",
            {},
            "speculative_decoding",
            "take `--draft-model` out of the launch command",
        ),
        (
            "xinfer: error: unexpected argument '--tool-call-parser' found",
            {},
            "parser_name_unknown",
            "`--enforce-parser`",
        ),
        (
            UNSERVED.format("/v1/messages"),
            {"engine": "lmstudio", "engine_version": "0.3.20", "client": "claude-code"},
            "api_unsupported",
            "Upgrade LM Studio",
        ),
        (UNSERVED.format("/api/chat"), {"engine": "lmstudio"}, "endpoint_wrong", "one `/v1`"),
        (UNSERVED.format("/v1/responses"), {"engine": "lmstudio"}, "api_unsupported", "Upgrade LM Studio"),
        (
            UNSERVED.format("/v1/v1/messages"),
            {"engine": "lmstudio", "client": "claude-code"},
            "endpoint_wrong",
            "without `/v1`",
        ),
        (
            "Jinja Exception: System message must be at the beginning.",
            {"engine": "ollama", "engine_version": "0.30.2"},
            "template_rejects_history",
            "build from Ollama's library",
        ),
        (
            "Failed to connect to localhost port 8080: Connection refused",
            {"engine": "llama.cpp"},
            "endpoint_wrong",
            "9931",
        ),
        (
            'docker run nvcr.io/nim/qwen/qwen3-8b:1.12\n"auto" tool choice requires --enable-auto-tool-choice',
            {},
            "tool_parser_missing",
            "takes flags in variables, which `render_launch_flags` writes",
        ),
        ("No API key found for local.", {"client": "pi"}, "endpoint_wrong", "`apiKey` in pi's models.json"),
    ],
)
def test_a_report_gets_its_own_programs_fix(evidence, hints, cause, words):
    first = explain(evidence, **hints)[0]
    assert (first.cause, words in first.fix) == (cause, True), first
