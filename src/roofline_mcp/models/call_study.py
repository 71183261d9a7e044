"""What a template does with tools, calls and results, found by rendering marked ones."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from roofline_mcp.catalog import formats
from roofline_mcp.models import turns
from roofline_mcp.models.conversation import QUESTION, RESULT, AssistantTurn, Call, Conversation, Dialect, tool
from roofline_mcp.models.sandbox import Render, RenderError, TemplateUnusable

_DESCRIPTION = "DESCRIPTION7"
TOOLS = (tool("find_place7", _DESCRIPTION, city7={"type": "string"}, days={"type": "integer"}),)
CALL = Call("find_place7", {"city7": "VALUE7", "days": 3})
SECOND_CALL = Call("find_place7", {"city7": "SECOND7", "days": 4})
_PROMPT_DIALECTS = (
    Dialect(),
    Dialect(system_turn=True),
    Dialect(tools="flat"),
    Dialect(content="parts"),
    Dialect(content="parts", system_turn=True),
)


@dataclass(frozen=True)
class CallStudy:
    # The spelling of a conversation that the template took best.
    dialect: Dialect
    # The prompt for a question with tools.
    prompt: str
    shows_tools: bool
    # The turn with the marked call. None when the template drops or refuses it.
    turn: str | None = None
    call_format: str | None = None
    keeps_results: bool = False
    parallel_calls: bool | None = None
    tools_error: str | None = None
    history_error: str | None = None
    # The error on tools is Jinja's, and not one that the template raises on purpose.
    stumbles_on_tools: bool = False


@dataclass(frozen=True)
class Attempt:
    text: str = ""
    error: str | None = None
    is_deliberate: bool = False


def attempt(render: Render, conversation: Conversation, dialect: Dialect) -> Attempt:
    try:
        return Attempt(render(conversation.variables(dialect)))
    except RenderError as error:
        return Attempt(error=str(error), is_deliberate=error.is_deliberate)


def study_calls(render: Render) -> CallStudy:
    """Render marked calls. A template that renders no question, or hits a limit, is `TemplateUnusable`."""
    study = _study_prompt(render)
    history = Conversation(TOOLS, AssistantTurn((CALL,)), with_results=True)
    # Some templates refuse or drop a whole exchange, yet write a call that ends the conversation.
    for conversation in (history, replace(history, with_results=False)):
        if found := _find_call(render, conversation, study.dialect):
            dialect, rendered = found
            turn = turns.assistant_turn(study.prompt, rendered)
            study = replace(study, dialect=dialect, turn=turn, call_format=_classify(turn))
            both = attempt(render, replace(conversation, turn=AssistantTurn((CALL, SECOND_CALL))), dialect).text
            study = replace(study, parallel_calls="VALUE7" in both and "SECOND7" in both)
            break
    whole = attempt(render, history, study.dialect)
    return replace(study, keeps_results=RESULT in whole.text, history_error=whole.error)


def _study_prompt(render: Render) -> CallStudy:
    attempts = {}
    for dialect in _PROMPT_DIALECTS:
        attempts[dialect] = tried = attempt(render, Conversation(TOOLS), dialect)
        if QUESTION in tried.text and (_DESCRIPTION in tried.text or CALL.name in tried.text):
            return CallStudy(dialect, tried.text, shows_tools=True)
    for dialect, with_tools in attempts.items():
        prompt = with_tools.text or attempt(render, Conversation(), dialect).text
        if QUESTION in prompt:
            stumbles = bool(with_tools.error) and not with_tools.is_deliberate
            return CallStudy(dialect, prompt, False, tools_error=with_tools.error, stumbles_on_tools=stumbles)
    error = attempts[Dialect()].error
    raise TemplateUnusable(f"it fails on a plain question ({error})" if error else "it leaves out the user's message")


def _find_call(render: Render, conversation: Conversation, base: Dialect) -> tuple[Dialect, str] | None:
    found = None
    for dialect in _history_dialects(base):
        rendered = attempt(render, conversation, dialect).text
        if "VALUE7" in turns.after_question(rendered):
            # Python's spelling of an object shows that the template expects the arguments as text.
            if "{'city7'" not in rendered:
                return found if found and '\\"city7' in rendered else (dialect, rendered)
            found = found or (dialect, rendered)
    return found


def _history_dialects(base: Dialect) -> Iterator[Dialect]:
    for changed in (base, replace(base, no_content=None), replace(base, always_thinking=True)):
        yield changed
        yield replace(changed, arguments="text")


def _classify(turn: str) -> str | None:
    style = formats.classify_thinking_text(turn)
    return formats.classify_turn(turns.without_empty_thinking(turn, formats.reasoning_style(style) if style else None))
