"""Putting a yes-or-no question to the person behind the client, on both protocol eras."""

from typing import Any

from mcp import MCPError, types
from mcp.server import ServerRequestContext

from roofline_mcp.backend.caller import Confirm, QuestionPending
from roofline_mcp.hashes import sha256_of

# From this revision on the server cannot send requests: it returns the question, and the client repeats the call.
_FIRST_REVISION_WITHOUT_BACK_CHANNEL = "2026-07-28"
_FIELD = "approve"
# The field is required because Codex accepts a form without one by itself.
_FORM: dict[str, Any] = {
    "type": "object",
    "properties": {_FIELD: {"type": "boolean", "title": "Approve"}},
    "required": [_FIELD],
}


def confirm_through(context: ServerRequestContext[Any], params: types.CallToolRequestParams) -> Confirm:
    async def confirm(question: str) -> bool | None:
        if not _can_show_forms(context.session.client_capabilities):
            return None
        if context.protocol_version < _FIRST_REVISION_WITHOUT_BACK_CHANNEL:
            try:
                return _decision(await context.session.elicit_form(question, _FORM, context.request_id))
            except MCPError:
                return None
        answer = (params.input_responses or {}).get(_FIELD)
        # The SDK seals the state, so an answer counts only for a question that we really asked.
        if isinstance(answer, types.ElicitResult) and params.request_state == _digest(question):
            return _decision(answer)
        raise QuestionPending(question)

    return confirm


def input_required(question: str) -> types.InputRequiredResult:
    form = types.ElicitRequest(params=types.ElicitRequestFormParams(message=question, requested_schema=_FORM))
    return types.InputRequiredResult(input_requests={_FIELD: form}, request_state=_digest(question))


def _can_show_forms(capabilities: types.ClientCapabilities | None) -> bool:
    declared = capabilities.elicitation if capabilities else None
    # A bare `elicitation: {}` predates the modes, and means forms.
    return declared is not None and (declared.form is not None or declared.url is None)


def _decision(answer: types.ElicitResult) -> bool | None:
    # Headless clients cancel every form, which means that nobody saw it.
    if answer.action == "cancel":
        return None
    return answer.action == "accept" and (answer.content or {}).get(_FIELD) is True


def _digest(question: str) -> str:
    return sha256_of(question)
