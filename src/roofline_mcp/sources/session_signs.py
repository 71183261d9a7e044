"""Quick signs that a text is a session. The readers take long to import, so `explain` asks here first."""

import re

_HEAD = 256_000
_OF_OUR_READERS = re.compile(
    r'"(?:parent(?:Uuid|Id)|session_?[Ii][Dd]|leafUuid|messageId|payload|thread_id|ses_\w+|roofline-mcp recording)"'
    r"|\A(?:\s*recording-|SQLite format 3)"
)
_JSON_AT_THE_TOP = re.compile(r"(?:.*\n){0,6}[\s\ufeff]*+\[?\s*+\{")
# Transcripts wrap each message in a record. No request, reply or stream holds a user's message so.
_IN_A_RECORD = r'"(?:message|payload)":\s*\{[^{}\[]{0,300}"role":\s*"(?:%s)"'
_BOTH_SIDES = (
    re.compile(_IN_A_RECORD % "user" + r'|"payload":\s*\{\s*"type":\s*"function_call_output"'),
    re.compile(_IN_A_RECORD % "assistant|model"),
)
_TURN_OF_A_RECORDING = re.compile(r'(?m)^\{"turn":\{"number":')


def may_be_a_session(text: str) -> bool:
    return bool(_OF_OUR_READERS.search(text, 0, _HEAD)) or is_some_transcript(text)


def is_some_transcript(text: str) -> bool:
    """Of any client, in any layout. It must not be read as a log, since it holds whatever the agent read."""
    if not _JSON_AT_THE_TOP.match(text, 0, _HEAD):
        return False
    head = text[: 8 * _HEAD]
    return all(side.search(head) for side in _BOTH_SIDES) or bool(_TURN_OF_A_RECORDING.search(head))
