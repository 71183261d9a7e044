"""`tap URL -- CLIENT` with the real clients: from an empty home, over the user's own settings, and on a terminal."""

import json
import shlex
import sys

import pytest

from roofline_mcp.recording.session_file import read_recording
from tests.real.clients.desk import HEADLESS, LAST_WORDS, MODEL, TASK, URL

KEY = "the-backends-own-key"
WINDOW = 100_000
# Nothing listens here in the sandbox.
ELSEWHERE = "http://127.0.0.1:9"
OWN_LIMIT = 4321
OWN_PROVIDER = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{ELSEWHERE}/v1", "apiKey": KEY}}
CODEX_PROVIDER = f'[model_providers."my.lab"]\nname = "lab"\nbase_url = "{ELSEWHERE}/v1"\nenv_key = "LAB_KEY"\n'
CLAUDE_SETTINGS = {
    "model": MODEL,
    "env": {
        "ANTHROPIC_BASE_URL": ELSEWHERE,
        "ANTHROPIC_AUTH_TOKEN": KEY,
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(OWN_LIMIT),
    },
}
QWEN_LIMIT = {"generationConfig": {"samplingParams": {"max_tokens": OWN_LIMIT}}}
QWEN_AUTH = {"selectedType": "openai"}
LAB_MODELS = {
    "providers": {
        "lab": {
            "baseUrl": f"{ELSEWHERE}/v1",
            "api": "openai-completions",
            "apiKey": "${LAB_KEY}",
            "models": [{"id": MODEL, "name": "Coder", "maxTokens": OWN_LIMIT}],
        }
    }
}
OPENCLAW_JSON5 = f"{{ // Mine.\n agents: {{defaults: {{model: 'lab/{MODEL}'}}}}, models: {{$include: './lab.json'}}, }}"
PI_CHOICE = {"defaultProvider": "lab", "defaultModel": MODEL}
# A client, its files, and further words for it. Each names another address, the key and a limit.
OWN_SETTINGS = {
    "claude-user": ("claude-code", {"~/.claude/settings.json": CLAUDE_SETTINGS}, ()),
    "claude-project": ("claude-code", {".claude/settings.local.json": CLAUDE_SETTINGS}, ()),
    "claude-argument": ("claude-code", {"mine.json": CLAUDE_SETTINGS}, ("--settings", "mine.json")),
    "codex-user": (
        "codex",
        {"~/.codex/config.toml": f'model = "{MODEL}"\nmodel_provider = "my.lab"\n{CODEX_PROVIDER}'},
        ("-c", "model_reasoning_effort=low"),
    ),
    "codex-profile": (
        "codex",
        {
            "~/.codex/config.toml": CODEX_PROVIDER,
            "~/.codex/lab.config.toml": f'model = "{MODEL}"\nmodel_provider = "my.lab"\nmodel_reasoning_effort = "low"',
        },
        ("--profile", "lab"),
    ),
    "opencode-project": (
        "opencode",
        {
            "opencode.jsonc": "// Mine.\n"
            + json.dumps(
                {
                    "$schema": "https://opencode.ai/config.json",
                    "model": f"lab/{MODEL}",
                    "provider": {
                        "lab": {**OWN_PROVIDER, "models": {MODEL: {"limit": {"context": WINDOW, "output": OWN_LIMIT}}}}
                    },
                }
            )
        },
        (),
    ),
    "openclaw-user": (
        "openclaw",
        {
            "~/.openclaw/openclaw.json": OPENCLAW_JSON5,
            "~/.openclaw/lab.json": LAB_MODELS,
            # The copy that it may have made for an agent.
            "~/.openclaw/agents/main/agent/models.json": LAB_MODELS,
        },
        (),
    ),
    "pi-user": ("pi", {"~/.pi/agent/models.json": LAB_MODELS, "~/.pi/agent/settings.json": PI_CHOICE}, ()),
    "pi-argument": ("pi", {"mine/models.json": LAB_MODELS}, ("--agent-dir", "mine", "--model", f"lab/{MODEL}")),
    "qwen-auth": (
        "qwen-code",
        {
            "~/.qwen/settings.json": {
                "security": {"auth": {**QWEN_AUTH, "baseUrl": f"{ELSEWHERE}/v1", "apiKey": KEY}},
                "model": {"name": MODEL, **QWEN_LIMIT},
            }
        },
        (),
    ),
    "qwen-providers": (
        "qwen-code",
        {
            "~/.qwen/settings.json": {
                "security": {"auth": QWEN_AUTH},
                "model": {"name": MODEL, "baseUrl": f"{ELSEWHERE}/v1"},
                "modelProviders": {
                    "openai": [{"id": MODEL, "baseUrl": f"{ELSEWHERE}/v1", "envKey": "LAB_KEY", **QWEN_LIMIT}]
                },
            }
        },
        (),
    ),
    "qwen-dotenv": (
        "qwen-code",
        {
            "~/.qwen/.env": f"OPENAI_BASE_URL={ELSEWHERE}/v1\nOPENAI_API_KEY={KEY}\nOPENAI_MODEL={MODEL}\n",
            "~/.qwen/settings.json": {"model": QWEN_LIMIT},
        },
        (),
    ),
}
# Answers the terminal's queries, types at the awaited words, and prints all that was shown and the exit code.
AT_A_TERMINAL = r"""
import fcntl, json, os, pty, re, select, struct, sys, termios, time
steps, argv = json.loads(sys.argv[1]), sys.argv[2:]
pid, terminal = pty.fork()
if not pid:
    os.execvpe(argv[0], argv, {**os.environ, "TERM": "xterm-256color"})
fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 50, 160, 0, 0))
screen, shown = b"", 0
try:
    while True:
        if select.select([terminal], [], [], 0.4)[0]:
            screen += (piece := os.read(terminal, 65536))
            sys.stdout.buffer.write(piece)
            sys.stdout.flush()
            os.write(terminal, b"\x1b[1;1R" * piece.count(b"\x1b[6n") + b"\x1b[?62c" * piece.count(b"\x1b[c"))
        elif steps and steps[0][0].replace(" ", "").encode() in re.sub(rb"\x1b\[[0-?]*[@-~]|\s", b"", screen):
            os.write(terminal, steps.pop(0)[1].encode())
except OSError:
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
"""


def tap(*command):
    return ["roofline-mcp", "tap", URL, "--record", "session.jsonl", "--", *command]


def recording_of(desk):
    return read_recording((desk.project / "session.jsonl").read_bytes().splitlines(), "session")


def main_request(desk, client):
    """The first, once it is seen that all passed through the tap and that no key is stored."""
    recording = recording_of(desk)
    assert [turn.request.body for turn in recording.turns if turn.request.tools] == [
        entry["body"] for entry in desk.log("requests") if entry["body"].get("tools")
    ]
    assert (recording.stack.client, recording.origin.gaps) == (client, ())
    assert KEY not in (desk.project / "session.jsonl").read_text()
    return next(turn.request for turn in recording.turns if turn.request.tools)


@pytest.mark.parametrize("client", HEADLESS)
def test_from_an_empty_home_behind_a_proxy(desk, client):
    desk.start_backend("--max-model-len", str(WINDOW), key=KEY)
    proxies = dict.fromkeys(("HTTP_PROXY", "http_proxy", "HTTPS_PROXY"), ELSEWHERE)
    finished = desk.run(tap(*HEADLESS[client], TASK), {"INFER_API_KEY": KEY, **proxies})
    assert (finished.status, finished.stdout.strip()) == (0, LAST_WORDS), finished
    assert "Next:" in finished.stderr
    request = main_request(desk, client)
    assert (request.model, request.max_tokens) == (MODEL, None if client == "codex" else WINDOW // 4)
    assert recording_of(desk).stack.command.tool_parser == "hermes"


@pytest.mark.parametrize("case", OWN_SETTINGS)
def test_only_the_address_in_the_users_settings_gives_way(desk, case):
    client, files, words = OWN_SETTINGS[case]
    written = write_all(desk, files)
    desk.start_backend("--max-model-len", str(WINDOW), key=KEY)
    finished = desk.run(tap(*HEADLESS[client], TASK, *words), {"LAB_KEY": KEY})
    assert (finished.status, finished.stdout.strip()) == (0, LAST_WORDS), finished
    request = main_request(desk, client)
    assert request.model == MODEL
    assert request.body["reasoning"]["effort"] == "low" if client == "codex" else request.max_tokens == OWN_LIMIT
    if client == "claude-code":
        assert "x-anthropic-billing-header" in request.messages[0].text
    # Qwen Code adds its own version to its settings, so the bytes may differ.
    assert all(recording_address(finished) not in path.read_text() for path in written)


def write_all(desk, files):
    return [desk.write(path, text if isinstance(text, str) else json.dumps(text)) for path, text in files.items()]


def recording_address(finished):
    return finished.stderr.partition("listens at ")[2].split()[0]


@pytest.mark.parametrize(
    ("client", "path", "content"),
    [
        ("claude-code", "~/.claude/settings.json", '{"model": "opus"}'),
        ("codex", "~/.codex/config.toml", 'model = "gpt-5"'),
        (
            "opencode",
            "~/.config/opencode/opencode.json",
            '{"model": "anthropic/a", "enabled_providers": ["anthropic"]}',
        ),
        (
            "openclaw",
            "~/.openclaw/openclaw.json",
            '{agents: {defaults: {model: {primary: "anthropic/claude-sonnet-5"}}}}',
        ),
        ("pi", "~/.pi/agent/settings.json", '{"defaultProvider": "anthropic", "defaultModel": "claude-sonnet-5"}'),
        ("qwen-code", "~/.qwen/settings.json", '{"security": {"auth": {"selectedType": "qwen-oauth"}}}'),
    ],
)
def test_a_client_that_is_set_up_for_its_makers_service_gets_the_served_model(desk, client, path, content):
    desk.write(path, content)
    desk.start_backend("--max-model-len", str(WINDOW))
    finished = desk.run(tap(*HEADLESS[client], TASK))
    assert (finished.status, finished.stdout.strip()) == (0, LAST_WORDS), finished
    assert main_request(desk, client).model == MODEL


@pytest.mark.parametrize(("case", "is_set_up"), [("pi-user", False), ("pi-user", True), ("openclaw-user", True)])
def test_a_wrapper_script_reaches_the_tap_and_its_transcript_is_kept(desk, case, is_set_up):
    client, files, _ = OWN_SETTINGS[case]
    write_all(desk, files if is_set_up else {})
    desk.env["OPENCLAW_WORKSPACE_DIR"] = str(desk.project)
    desk.write("~/bin/work", f'#!/bin/sh\nexec {shlex.join(HEADLESS[client])} "$1"\n').chmod(0o755)
    desk.start_backend("--max-model-len", str(WINDOW), key=KEY)
    command = ["roofline-mcp", "tap", URL, "--record", "session.jsonl", "--client", client, "--", "work", TASK]
    finished = desk.run(command, {"LAB_KEY" if is_set_up else "INFER_API_KEY": KEY})
    assert (finished.status, finished.stdout.strip()) == (0, LAST_WORDS), finished
    assert main_request(desk, client).max_tokens == (OWN_LIMIT if is_set_up else WINDOW // 4)
    (desk.project / "session.jsonl").unlink()
    assert json.loads(desk.run(["roofline-mcp", "session", "--json"]).stdout)["client"] == client


def test_codex_with_its_built_in_provider_at_another_address(desk):
    desk.write("~/.codex/config.toml", f'model = "{MODEL}"\nopenai_base_url = "{ELSEWHERE}/v1"')
    desk.start_backend("--max-model-len", str(WINDOW), key=KEY)
    finished = desk.run(tap(*HEADLESS["codex"], TASK), {"CODEX_API_KEY": KEY})
    assert (finished.status, finished.stdout.strip()) == (0, LAST_WORDS), finished
    assert main_request(desk, "codex").model == MODEL


@pytest.mark.parametrize("client", HEADLESS)
def test_a_client_that_the_user_points_at_the_tap_is_told_by_its_requests(desk, client):
    desk.start_backend("--max-model-len", str(WINDOW))
    desk.start(["roofline-mcp", "tap", URL, "--port", "8001", "--record", "session.jsonl"], 8001)
    desk.apply(json.loads(json.dumps(desk.set_up(client)).replace(URL, "http://127.0.0.1:8001")))
    desk.play(client)
    assert recording_of(desk).stack.client == client


@pytest.mark.parametrize("client", HEADLESS)
def test_at_a_terminal(desk, client):
    trusted = {"hasCompletedOnboarding": True, "projects": {str(desk.project): {"hasTrustDialogAccepted": True}}}
    desk.write("~/.claude.json", json.dumps(trusted))
    desk.write("~/.codex/config.toml", f'[projects."{desk.project}"]\ntrust_level = "trusted"\n')
    desk.start_backend("--max-model-len", str(WINDOW))
    command = {
        "qwen-code": ("qwen", "-i"),
        "opencode": ("opencode", "--prompt"),
        "openclaw": ("openclaw", "chat", "--message"),
    }.get(client, HEADLESS[client][:1])
    steps = [
        (LAST_WORDS, "\x04" if client in ("openclaw", "pi") else "\x03"),
        *([("", "\x03")] if client in ("claude-code", "qwen-code") else []),
    ]
    finished = desk.run([sys.executable, "-c", AT_A_TERMINAL, json.dumps(steps), *tap(*command, TASK)], wait_s=150)
    assert finished.status == 0, finished
    assert finished.stdout.index(LAST_WORDS.split()[1]) < finished.stdout.rindex("Next:")
    assert main_request(desk, client).model == MODEL
