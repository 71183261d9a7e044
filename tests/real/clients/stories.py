"""Sessions for the real clients: the files that the agent reads, and the turns of its model. See faulty_backend.py."""

import json
import sys

from roofline_mcp.demo.scripted_model import MODEL_FOLDER
from tests.real.clients.desk import LAST_WORDS, MODEL, PARSER_FLAGS, PORT, Desk
from tests.real.clients.sandbox import INSIDE

SUBTASK = "Look into the second file."
SOUND_STEPS = 4
# What a careless reader would take for evidence, at the start of a file and inside it.
ALARMING = (
    "InputValidationError: Read was called with input that could not be parsed as JSON.",
    "failed to parse function arguments: EOF while parsing a string at line 1 column 15",
    "Invalid input for tool read: JSON parsing failed",
    "<tool_use_error>Error: No such tool available: Grep</tool_use_error>",
    "params must have required property 'file_path'",
    "unsupported call: shell",
    "try:\n    import vllm\nexcept ImportError:\n    raise ModuleNotFoundError(\"No module named 'vllm'\")",
    '<think>\nhm\n</think>\n<tool_call>\n{"name": "read", "arguments": {}}\n</tool_call><|im_end|>',
    "API Error: 400 This model's maximum context length is 4096 tokens. Request timed out. CUDA out of memory.",
    "[Request interrupted by user]",
)
# A fault strikes every try at its step, except where no setting keeps the client from trying for a long time.
_TIMES = {
    **{("qwen-code", fault): 2 for fault in ("call_swallowed", "silent_stop", "timeout")},
    **{("opencode", fault): 2 for fault in ("window_exceeded", "stream_dropped")},
    ("openclaw", "timeout"): 2,
}
_ASKS_FOR_SUMMARY = r"(?i)(create|write|generate|produce)[^.]{0,60}(summary|state_snapshot)|CHECKPOINT COMPACTION"


def reading(desk: Desk, client: str, number: int) -> tuple[str, dict]:
    """The call that reads one of the files."""
    path = str(desk.project / f"notes-{number}.txt")
    return {
        "claude-code": ("Read", {"file_path": path}),
        "qwen-code": ("read_file", {"file_path": path}),
        "codex": ("exec_command", {"cmd": f"cat {path}"}),
        "opencode": ("read", {"filePath": path}),
        "openclaw": ("read", {"path": path}),
        "pi": ("read", {"path": path}),
    }[client]


def _delegating(client: str) -> list[dict]:
    order = {"description": "Second file", "prompt": SUBTASK}
    calls = {
        "claude-code": [("Agent", order | {"subagent_type": "general-purpose", "run_in_background": False})],
        "qwen-code": [("agent", order | {"subagent_type": "general-purpose", "run_in_background": False})],
        "codex": [("spawn_agent", {"message": SUBTASK}), ("wait_agent", {"targets": ["AGENT_ID"]})],
        "opencode": [("task", order | {"subagent_type": "general"})],
        # It needs a Gateway for a subagent, and compacts only between tasks. A test of its own has both.
        "openclaw": [],
        "pi": [],
    }[client]
    return [{"calls": [call]} for call in calls]


def forbidden(desk: Desk, client: str) -> tuple[str, dict]:
    """A call that the client does not let a headless session make."""
    return {
        "claude-code": ("Write", {"file_path": str(desk.project / "new.txt"), "content": "new"}),
        "qwen-code": ("read_file", {"file_path": str(desk.home / "script.json")}),
        "codex": ("exec_command", {"cmd": "touch new.txt", "sandbox_permissions": "require_escalated"}),
        "opencode": ("read", {"filePath": str(desk.project / "missing.txt")}),
        "openclaw": ("read", {"path": str(desk.project / "missing.txt")}),
        # It forbids nothing, so this one fails in the words of a complaint.
        "pi": ("bash", {"command": "echo Tool nothing not found; exit 1"}),
    }[client]


def healthy(desk: Desk, client: str) -> list[dict]:
    """Thinking, parallel calls, a refused call, a subagent, and a prompt so long that the client compacts it."""
    read = [reading(desk, client, number) for number in range(len(ALARMING))]
    return [
        {"think": "The notes come first.", "say": "I will read the notes.", "calls": read[:1]},
        {"calls": read[1:4]},
        {"calls": [forbidden(desk, client)]},
        *_delegating(client),
        {"calls": read[4:6]},
        {"calls": read[6:7], "prompt_tokens": 125_000} if client != "openclaw" else {"calls": read[6:7]},
        {"calls": read[7:8]},
        {"calls": read[8:]},
        {"say": LAST_WORDS},
    ]


def faulty(desk: Desk, client: str, fault: str) -> list[dict]:
    """Sound steps, and then the fault."""
    steps = [{"calls": [reading(desk, client, number)]} for number in range(SOUND_STEPS + 4)]
    sound, spoiled = steps[:SOUND_STEPS], [step | {"fault": fault} for step in steps[SOUND_STEPS:]]
    bad = spoiled[0] | {"times": _TIMES.get((client, fault), 99)}
    if fault == "prompt_truncated":
        sound = [step | {"prompt_tokens": 31_500 + 300 * place} for place, step in enumerate(sound)]
    rest = {
        "loop": [bad] * 8,
        "prompt_truncated": [step | {"prompt_tokens": 32_768} for step in spoiled],
        "thinking_in_answer": [step | {"say": "On to the next file."} for step in spoiled],
        "poisoned": [bad, {"fault": "refuses_history"}],
        "stream_dropped": [bad | {"say": "These four files hold nothing of use, so I go on to the fifth. " * 3}],
    }
    return [*sound, *rest.get(fault, [bad]), {"say": LAST_WORDS}]


def stage(desk: Desk, client: str, steps: list[dict]) -> None:
    """Write the files, and start a backend that plays these steps."""
    for number, opening in enumerate(ALARMING):
        desk.write(f"notes-{number}.txt", "\n".join([opening, *ALARMING, f"This is file {number}.\n"]))
    substeps = [{"calls": [reading(desk, client, 1)]}, {"say": "The second file holds notes."}]
    desk.script(steps=steps, substeps=substeps, subtask=SUBTASK, asks_for_summary=_ASKS_FOR_SUMMARY)
    served = ("--host", "127.0.0.1", "--port", str(PORT), "--served-model-name", MODEL)
    desk.start([sys.executable, INSIDE / "faulty_backend.py", "serve", MODEL_FOLDER, *served, *PARSER_FLAGS], PORT)


def set_up(desk: Desk, client: str, patience_s: int = 600) -> None:
    """The rendered settings less our MCP server, with few retries and a time limit on a request."""
    desk.set_up(client)
    milliseconds = patience_s * 1000
    if client == "claude-code":
        (desk.project / ".mcp.json").unlink()
        desk.env |= {"CLAUDE_CODE_MAX_RETRIES": "1", "API_TIMEOUT_MS": str(milliseconds)}
    elif client == "codex":
        rendered = (desk.home / ".codex/config.toml").read_text().partition("[mcp_servers")[0]
        # Its own sandbox cannot start inside ours.
        top = 'sandbox_mode = "danger-full-access"\napproval_policy = "never"\n'
        provider = f"request_max_retries = 1\nstream_max_retries = 1\nstream_idle_timeout_ms = {milliseconds}\n"
        desk.write("~/.codex/config.toml", top + rendered + provider)
    elif client == "qwen-code":
        settings = json.loads((desk.home / ".qwen/settings.json").read_text()) | {"mcpServers": {}}
        settings["model"]["generationConfig"] |= {"timeout": milliseconds, "maxRetries": 0}
        settings["permissions"]["allow"].append("agent")
        desk.write("~/.qwen/settings.json", json.dumps(settings))
    elif client == "openclaw":
        settings = json.loads((desk.home / ".openclaw/openclaw.json").read_text()) | {"mcp": {}}
        settings["models"]["providers"]["local"]["timeoutSeconds"] = patience_s
        settings["agents"]["defaults"] |= {"workspace": str(desk.project), "compaction": {"keepRecentTokens": 400}}
        desk.write("~/.openclaw/openclaw.json", json.dumps(settings))
    elif client == "pi":
        (desk.home / ".pi/agent/mcp.json").unlink()
        settings = json.loads((desk.home / ".pi/agent/settings.json").read_text())
        # The files are so short that it would keep them all, and have nothing to summarise.
        settings["compaction"]["modelOverrides"][f"local/{MODEL}"]["keepRecentTokens"] = 400
        settings |= {"httpIdleTimeoutMs": milliseconds, "retry": {"maxRetries": 1, "baseDelayMs": 100}}
        desk.write("~/.pi/agent/settings.json", json.dumps(settings))
    else:
        settings = json.loads((desk.project / "opencode.json").read_text()) | {"mcp": {}}
        settings["provider"]["local"]["options"]["timeout"] = milliseconds
        desk.write("opencode.json", json.dumps(settings))
