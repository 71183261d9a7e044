"""Transcripts in each client's layout, with texts of our own. tests/real/clients reads those that the clients write."""

import contextlib
import itertools
import json
import sqlite3
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from roofline_mcp.json_values import parse_json
from roofline_mcp.sources.transcripts.transcript import dashed

MODEL = "lab/coder"
# Those that write a file of JSON lines, and all.
IN_LINES = ("claude-code", "codex", "qwen-code", "pi")
CLIENTS = (*IN_LINES, "opencode", "openclaw")
# They move a client's transcripts out of the home folder.
HOME_VARIABLES = (
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME", "QWEN_HOME", "QWEN_RUNTIME_DIR", "XDG_DATA_HOME"),
    *("PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR"),
    *("OPENCLAW_STATE_DIR", "OPENCLAW_HOME", "OPENCLAW_PROFILE"),
)
_START = 1_790_000_000


@dataclass(frozen=True)
class Step:
    """One reply: a text, or the arguments of a call to `read` with its result, or the server's refusal."""

    text: str = ""
    arguments: str | None = None
    result: str = ""
    refusal: str | None = None


def reads(count, result="line one\nline two"):
    return [Step(arguments=json.dumps({"path": f"src/module_{number}.py"}), result=result) for number in range(count)]


def _timed(steps):
    """Each step with an id, its time, its prompt's tokens and those that were cached."""
    for number, step in enumerate(steps):
        yield step, f"call_{number}", _START + 10 * number, 9001 + 301 * number, (8700 + 301 * number) * bool(number)


def _stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _claude_code(steps, folder, session):
    def record(kind, now, **members):
        marks = {"uuid": str(uuid.uuid4()), "timestamp": _stamp(now), "cwd": str(folder), "sessionId": session}
        return {"parentUuid": str(uuid.uuid4()), "isSidechain": False, "type": kind, **members, **marks}

    yield record("user", _START, message={"role": "user", "content": "Mend the build."})
    for step, key, now, tokens, cached in _timed(steps):
        asked = {"id": key, "timestamp": _stamp(now), "querySource": "sdk", "params": {"model": MODEL}}
        yield {"type": "api-request", "sessionId": session, **asked}
        if step.refusal:
            message = {"model": "<synthetic>", "content": [{"type": "text", "text": f"API Error: 400 {step.refusal}"}]}
            yield record("assistant", now + 1, message=message, isApiErrorMessage=True, apiErrorStatus=400)
            continue
        block, values = {"type": "text", "text": step.text}, parse_json(step.arguments or "")
        if step.arguments:
            given = values or {"__unparsedToolInput": {"raw": step.arguments}}
            block = {"type": "tool_use", "id": key, "name": "read", "input": given}
        usage = {"input_tokens": tokens - cached, "cache_read_input_tokens": cached, "output_tokens": 20}
        ending = {"stop_reason": "tool_use" if step.arguments else "end_turn", "usage": usage}
        message = {"id": key, "type": "message", "role": "assistant", "model": MODEL, "content": [block], **ending}
        yield record("assistant", now + 1, message=message, requestRef=key)
        if step.arguments:
            complaint = {"content": "<tool_use_error>InputValidationError: no JSON</tool_use_error>", "is_error": True}
            result = {"tool_use_id": key, "type": "tool_result", **({"content": step.result} if values else complaint)}
            yield record("user", now + 2, message={"role": "user", "content": [result]})


def _codex(steps, folder, session):
    def record(kind, now, **payload):
        return {"timestamp": _stamp(now), "type": kind, "payload": payload}

    def message(now, role, text):
        return record("response_item", now, type="message", role=role, content=[{"type": "input_text", "text": text}])

    yield record("session_meta", _START, id=session, cwd=str(folder), source="exec")
    yield record("turn_context", _START, model=MODEL)
    yield message(_START, "user", "Mend the build.")
    for step, key, now, tokens, cached in _timed(steps):
        if step.refusal:
            error = {"message": json.dumps({"error": {"message": step.refusal}})}
            yield record("event_msg", now + 1, type="task_complete", error=error)
            continue
        call = {"type": "function_call", "name": "read", "arguments": step.arguments, "call_id": key}
        yield record("response_item", now + 1, **call) if step.arguments else message(now + 1, "assistant", step.text)
        usage = {"input_tokens": tokens, "cached_input_tokens": cached, "output_tokens": 20}
        yield record("token_usage_record", now + 1, usage=usage)
        if step.arguments:
            output = f"Chunk ID: 5ca65b\nWall time: 0.0100 seconds\nOutput:\n{step.result}"
            output = output if parse_json(step.arguments) else "failed to parse function arguments: EOF"
            yield record("response_item", now + 2, type="function_call_output", call_id=key, output=output)
        yield record("event_msg", now + 2, type="token_count", info={"last_token_usage": usage})


def _qwen_code(steps, folder, session):
    def record(kind, now, **members):
        marks = {"uuid": str(uuid.uuid4()), "parentUuid": None, "sessionId": session, "timestamp": _stamp(now)}
        return {**marks, "type": kind, "cwd": str(folder), **members}

    def event(now, name, **members):
        told = {"event.name": f"qwen-code.{name}", "model": MODEL, "prompt_id": f"{session}########0", **members}
        return record("system", now, subtype="ui_telemetry", systemPayload={"uiEvent": {"duration_ms": 1000, **told}})

    yield record("user", _START, message={"role": "user", "parts": [{"text": "Mend the build."}]})
    for step, key, now, tokens, cached in _timed(steps):
        if step.refusal:
            yield event(now + 1, "api_error", error_message=f"400 {step.refusal}", status_code=400)
            continue
        counts = {"input_token_count": tokens, "output_token_count": 20, "cached_content_token_count": cached}
        yield event(now + 1, "api_response", ttft_ms=200, **counts)
        values = parse_json(step.arguments or "")
        part = {"functionCall": {"id": key, "name": "read", "args": values or {}}}
        message = {"role": "model", "parts": [part if step.arguments else {"text": step.text}]}
        yield record("assistant", now + 1, model=MODEL, message=message, usageMetadata={"promptTokenCount": tokens})
        if step.arguments:
            response = {"output": step.result} if values else {"error": "params must have required property 'path'"}
            message = {"role": "user", "parts": [{"functionResponse": {"id": key, "response": response}}]}
            outcome = {} if values else {"errorType": "invalid_tool_params"}
            yield record("tool_result", now + 2, message=message, toolCallResult=outcome)


def _pi_messages(steps):
    """Each with the time at which it was written."""
    yield _START, {"role": "user", "content": [{"type": "text", "text": "Mend the build."}]}
    for step, key, now, tokens, cached in _timed(steps):
        reply = {"role": "assistant", "api": "openai-completions", "model": MODEL, "timestamp": now * 1000}
        if step.refusal:
            error = f"400: {json.dumps({'message': step.refusal})}"
            yield now + 1, reply | {"content": [], "stopReason": "error", "errorMessage": error}
            continue
        reply["usage"] = {"input": tokens - cached, "output": 20, "cacheRead": cached, "cacheWrite": 0}
        if not step.arguments:
            yield now + 1, reply | {"content": [{"type": "text", "text": step.text}], "stopReason": "stop"}
            continue
        values, text = parse_json(step.arguments), step.result
        call = {"type": "toolCall", "id": key, "name": "read", "arguments": values or {}}
        if not values:
            call["argumentsError"] = f"Unexpected end of JSON input\n\nReceived arguments:\n{step.arguments}"
            text = f'Invalid arguments for tool "read": {call["argumentsError"]}'
        yield now + 1, reply | {"content": [call], "stopReason": "toolUse"}
        result = {"toolCallId": key, "content": [{"type": "text", "text": text}], "isError": not values}
        yield now + 2, {"role": "toolResult", **result}


def _pi(steps, folder, session):
    yield {"type": "session", "version": 3, "id": session, "timestamp": _stamp(_START), "cwd": str(folder)}
    yield {"type": "model_change", "id": "0", "parentId": None, "timestamp": _stamp(_START), "modelId": MODEL}
    for number, (now, message) in enumerate(_pi_messages(steps), 1):
        marks = {"id": str(number), "parentId": str(number - 1), "timestamp": _stamp(now)}
        yield {"type": "message", **marks, "message": message}


def openclaw_entries(steps, folder=Path("/workspace"), session="1"):
    header, first, *rest = _pi(steps, folder, session)
    return [header, first | {"type": "custom", "customType": "model-snapshot"}, *rest]


def store_in_openclaw(path, entries, session, spawned_by=None):
    """An entry is a record, or the bytes of a compressed one."""
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.executescript("""
            CREATE TABLE IF NOT EXISTS session_windows (
                session_id PRIMARY KEY, session_key, spawned_by, created_at, updated_at, transcript_updated_at);
            CREATE TABLE IF NOT EXISTS transcript_events (
                session_id, seq, event_json, created_at, event_zstd, PRIMARY KEY (session_id, seq));
        """)
        now = datetime.now(UTC).timestamp() * 1000
        row = [session, f"agent:main:{session}", spawned_by and f"agent:main:{spawned_by}", now, now]
        database.execute("INSERT INTO session_windows VALUES (?, ?, ?, ?, ?, NULL)", row)
        for number, entry in enumerate(entries):
            text, frame = (None, entry) if isinstance(entry, bytes) else (json.dumps(entry), None)
            database.execute(
                "INSERT INTO transcript_events VALUES (?, ?, ?, ?, ?)", [session, number, text, now, frame]
            )


def _opencode(steps):
    yield {"role": "user", "time": {"created": _START * 1000}}, [{"type": "text", "text": "Mend the build."}]
    for step, key, now, tokens, cached in _timed(steps):
        info = {"role": "assistant", "modelID": MODEL, "time": {"created": now * 1000, "completed": now * 1000 + 2000}}
        if step.refusal:
            yield info | {"error": {"name": "APIError", "data": {"message": step.refusal, "statusCode": 400}}}, []
            continue
        info["tokens"] = {"input": tokens - cached, "output": 20, "cache": {"read": cached}}
        part, values = {"type": "text", "text": step.text}, parse_json(step.arguments or "")
        if step.arguments:
            error = f"Invalid input for tool read: JSON parsing failed: Text: {step.arguments}.\nError message: EOF"
            state = {"status": "completed", "input": values or {"tool": "read", "error": error}, "output": step.result}
            part = {"type": "tool", "tool": "read" if values else "invalid", "callID": key, "state": state}
        parts = [{"type": "step-start"}, part, {"type": "step-finish"}]
        yield info | {"finish": "tool-calls" if step.arguments else "stop"}, parts


def _write_database(path, steps, folder, session):
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.executescript("""
            CREATE TABLE IF NOT EXISTS session (id PRIMARY KEY, parent_id, directory, time_updated);
            CREATE TABLE IF NOT EXISTS message (id PRIMARY KEY, session_id, time_created, data);
            CREATE TABLE IF NOT EXISTS part (id PRIMARY KEY, message_id, session_id, data);
            CREATE INDEX IF NOT EXISTS of_message ON part (message_id, id);
        """)
        now = datetime.now(UTC).timestamp() * 1000
        database.execute("INSERT INTO session VALUES (?, NULL, ?, ?)", [session, str(folder), now])
        keys = (f"{session}_{number:09}" for number in itertools.count())
        for info, parts in _opencode(steps):
            row = [key := next(keys), session, info["time"]["created"], json.dumps(info)]
            database.execute("INSERT INTO message VALUES (?, ?, ?, ?)", row)
            rows = [[next(keys), key, session, json.dumps(part)] for part in parts]
            database.executemany("INSERT INTO part VALUES (?, ?, ?, ?)", rows)


def exported(steps):
    """What `opencode export` prints."""
    messages = [{"info": info, "parts": parts} for info, parts in _opencode(steps)]
    return json.dumps({"info": {"id": "ses_1"}, "messages": messages}, indent=2)


def write_transcript(client, steps, home, folder) -> Path:
    """Write it where that client would, for a session in `folder`."""
    session, project = uuid.uuid4().hex, dashed(str(folder))
    place, records = {
        "claude-code": (f".claude/projects/{project}/{session}.jsonl", _claude_code),
        "codex": (f".codex/sessions/2026/09/21/rollout-2026-09-21T14-13-20-{session}.jsonl", _codex),
        "qwen-code": (f".qwen/projects/{project}/chats/{session}.jsonl", _qwen_code),
        "pi": (f".pi/agent/sessions/-{str(folder).replace('/', '-')}--/2026-09-21T14-13-20_{session}.jsonl", _pi),
        "openclaw": (".openclaw/agents/main/agent/openclaw-agent.sqlite", None),
        "opencode": (".local/share/opencode/opencode.db", None),
    }[client]
    (path := home / place).parent.mkdir(parents=True, exist_ok=True)
    if client == "openclaw":
        store_in_openclaw(path, openclaw_entries(steps, folder, session), session)
        return path
    if records is None:
        _write_database(path, steps, folder, f"ses_{session}")
        return path
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(each, ensure_ascii=False) + "\n" for each in records(steps, folder, session))
    return path
