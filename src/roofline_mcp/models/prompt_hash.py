"""A hash of what a template makes of a few fixed conversations, to notice a change where its text is hidden."""

import re

from roofline_mcp.hashes import sha256_of
from roofline_mcp.models.call_study import CALL, SECOND_CALL, TOOLS, attempt
from roofline_mcp.models.conversation import AssistantTurn, Conversation, Dialect
from roofline_mcp.models.sandbox import Render
from roofline_mcp.models.thinking_study import THOUGHT

# The studies ask for the same ones, so they cost no request. To change them makes every stored report's hash differ.
_CONVERSATIONS = (
    Conversation(),
    Conversation(TOOLS),
    Conversation(TOOLS, AssistantTurn((CALL,)), with_results=True),
    Conversation(TOOLS, AssistantTurn((CALL, SECOND_CALL)), with_results=True),
    Conversation(TOOLS, AssistantTurn((CALL,), THOUGHT), with_results=True),
    Conversation(template_kwargs={"enable_thinking": True}),
    Conversation(template_kwargs={"enable_thinking": False}),
)
# Many templates write the date, and some the time, in any of `strftime`'s spellings. Some pad a number with a space.
_PART_OF_A_DATE = re.compile(
    r" {0,2}\d+(?:st|nd|rd|th)?|\b[AP]M\b"
    r"|\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*\b"
)


def prompt_hash(render: Render) -> str:
    prompts = (attempt(render, conversation, Dialect(arguments="text")).text for conversation in _CONVERSATIONS)
    return sha256_of(_PART_OF_A_DATE.sub("#", "\0".join(prompts)))
