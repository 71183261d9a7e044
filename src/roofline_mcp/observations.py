"""What was seen, whether by a live probe or in a pasted log, before anything is blamed."""

from dataclasses import dataclass
from enum import StrEnum

from roofline_mcp.vocabulary import LIVE_SOURCES, Api, TurnSource


class Symptom(StrEnum):
    """The values are stored in reports: add to them, never rename one."""

    # Signs of health, which count against causes.
    CALL_PARSED = "call_parsed"
    THINKING_SEPARATED = "thinking_separated"
    TOOLS_IN_PROMPT = "tools_in_prompt"
    STREAM_VALID = "stream_valid"

    # The text of these is the error message.
    SERVER_ERROR = "server_error"
    # Refused, although the same request without its past calls, results or unusual roles is served.
    HISTORY_REFUSED = "history_refused"
    # Refused for a tool type, schema keyword or field, although a plain request with tools is served.
    FEATURE_REFUSED = "feature_refused"
    UNREACHABLE = "unreachable"
    ROUTE_MISSING = "route_missing"
    # Accepted and then not honoured, such as a named `tool_choice`.
    FEATURE_IGNORED = "feature_ignored"

    TOOLS_NOT_IN_PROMPT = "tools_not_in_prompt"
    RESULT_NOT_IN_PROMPT = "result_not_in_prompt"
    # A past call, or a developer or late system message, is missing from the prompt or garbled in it.
    MESSAGE_NOT_IN_PROMPT = "message_not_in_prompt"
    THINKING_NOT_IN_PROMPT = "thinking_not_in_prompt"
    # The answer does not use the tool result, and the prompt does not show why.
    RESULT_IGNORED = "result_ignored"
    PROMPT_TRUNCATED = "prompt_truncated"
    CONTEXT_EXCEEDED = "context_exceeded"

    # The text of the next three is what the model wrote, where that is known.
    CALL_AS_TEXT = "call_as_text"
    # Tokens were generated, and neither text nor a call came back.
    CALL_SWALLOWED = "call_swallowed"
    # Some calls came back, but not all that the model wrote.
    CALL_LOST = "call_lost"
    CALL_FORCED = "call_forced"
    CALL_REPEATED = "call_repeated"
    # A call arrived, and the client did not run it.
    CALL_NOT_RUN = "call_not_run"
    # Markers that were only quoted, in prose or in an argument, were taken for a call.
    MARKER_MISREAD = "marker_misread"
    # Stray special tokens, in an answer or a tool's name.
    MARKER_LEAKED = "marker_leaked"
    NO_CALL = "no_call"
    GIBBERISH = "gibberish"
    CUT_BY_LIMIT = "cut_by_limit"

    # Changed after the model wrote them: cut, retyped, encoded twice, stripped or mis-decoded.
    ARGUMENTS_CORRUPTED = "arguments_corrupted"
    # Not JSON.
    ARGUMENTS_INVALID = "arguments_invalid"
    # Empty or without a required field, and the raw output does not show why.
    ARGUMENTS_MISSING = "arguments_missing"
    # The model itself wrote the wrong name or arguments.
    CALL_MISWRITTEN = "call_miswritten"
    # The API's shape is broken: arguments as an object, missing or repeated ids, a wrong finish reason.
    REPLY_MALFORMED = "reply_malformed"

    # Events break the protocol: a missing or constant index, a repeated name.
    STREAM_MALFORMED = "stream_malformed"
    STREAM_DIFFERS = "stream_differs"
    # Stalled, dropped or without its last event.
    STREAM_UNFINISHED = "stream_unfinished"
    # The reply went on until our own limit of time or size.
    ENDLESS_REPLY = "endless_reply"

    THINKING_IN_ANSWER = "thinking_in_answer"
    ANSWER_IN_THINKING = "answer_in_thinking"
    CALL_IN_THINKING = "call_in_thinking"
    # The model thinks, and no thinking is shown.
    THINKING_MISSING = "thinking_missing"

    PROXY_DIFFERS = "proxy_differs"
    # One address gives a call back at one time, and loses the same call at another.
    REPLIES_DIFFER = "replies_differ"
    # Somebody stopped waiting: a client, a proxy or our own run.
    TIMED_OUT = "timed_out"

    # Only a session shows the rest.
    # The server sent a sound call, and the client's next request has less of it.
    CALL_CHANGED = "call_changed"
    # The same calls get the same results, turn after turn.
    CALL_LOOP = "call_loop"
    # The model itself ended its turn with nothing, or with the announcement of a step.
    SILENT_STOP = "silent_stop"
    # The text is the client's complaint about a reply.
    CLIENT_ERROR = "client_error"


SIGNS_OF_HEALTH = frozenset(
    {Symptom.CALL_PARSED, Symptom.THINKING_SEPARATED, Symptom.TOOLS_IN_PROMPT, Symptom.STREAM_VALID}
)


# What is known, by the names in resources/diagnosis/facts.toml, each with a sentence of evidence or an empty one.
Facts = dict[str, str]


@dataclass(frozen=True)
class Observation:
    """One symptom or sign of health, as a diagnosis is given it and a report stores it."""

    symptom: Symptom
    # One sentence of our own, fit to show as evidence. Untrusted text in it has been through `excerpt`.
    detail: str
    # The untrusted text itself, for rules to read: the markup, the raw output or the error message.
    text: str = ""
    api: Api | None = None
    # None where it is not known.
    streamed: bool | None = None
    # The request went through a proxy (True) or straight to the engine (False).
    proxied: bool | None = None
    status: int | None = None
    # The name of the probe that saw it, if one did.
    probe: str | None = None
    # Reports from before this field hold only what probes saw.
    source: TurnSource = "probe"

    @property
    def is_fault(self) -> bool:
        return self.symptom not in SIGNS_OF_HEALTH

    @property
    def is_live(self) -> bool:
        return self.source in LIVE_SOURCES
