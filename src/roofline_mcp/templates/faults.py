"""What a survey shows to be wrong, case by case."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from roofline_mcp.catalog import formats
from roofline_mcp.models.detection import Detection
from roofline_mcp.models.sandbox import RenderError
from roofline_mcp.templates import turn_markers
from roofline_mcp.templates.cases import Case, cases
from roofline_mcp.templates.chats import ARGUMENT, TOOL_MARK
from roofline_mcp.templates.intake import EngineRefuses
from roofline_mcp.templates.problems import Problem, ProblemName
from roofline_mcp.templates.survey import Rendering, Survey, Use
from roofline_mcp.text import excerpt

_LONGEST_ERROR = 120
# What printing a value in place of reading it leaves in a prompt.
_GARBLES = (
    (re.compile(rf"\{{'{ARGUMENT}': '"), "writes {title} in Python's spelling, which is not the JSON of a call"),
    (re.compile(rf'\\"{ARGUMENT}\\": ?\\"'), "encodes {title} a second time"),
)
_PRINTED_PART = re.compile(r"""['"]text['"]: ?['"](\w+)""")


@dataclass(frozen=True)
class Fault:
    name: ProblemName
    # What the template does, to follow "It".
    what: str
    is_serious: bool


# By the case's id.
Faults = Mapping[str, Fault]


def find_faults(survey: Survey, model: Detection, use: Use, *, is_lenient: bool) -> Faults:
    """The cases at fault among those that this use meets. A case that builds on a faulty one is passed over."""
    faults: dict[str, Fault] = {}
    in_doubt: set[str] = set()
    refuses_tools = isinstance(survey.renderings["tools"], RenderError)
    for name, rendering in survey.renderings.items():
        case = cases()[name]
        # The engine's own Jinja may well take what ours stumbles on.
        is_unknown = is_lenient and isinstance(rendering, RenderError) and not rendering.is_deliberate
        is_masked = not in_doubt.isdisjoint(case.builds_on) or (refuses_tools and case.has_tools and name != "tools")
        is_unnamed = isinstance(rendering, RenderError) and case.refused is None
        if is_unknown or is_masked or is_unnamed or isinstance(rendering, EngineRefuses):
            in_doubt.add(name)
        elif use.meets(case) and (fault := _fault(case, survey, model, use)):
            faults[name] = fault
            if case.refused:
                in_doubt.add(name)
    return faults


def is_sound(case: Case, rendering: Rendering) -> bool:
    """Whether the prompt holds all that was sent, as the model expects it."""
    prompt = str(rendering)
    return is_whole(case, rendering) and not _garble(case, prompt) and not _prints_parts(case.chat.marks, prompt)


def is_whole(case: Case, rendering: Rendering) -> bool:
    """The same, but in whatever spelling."""
    return isinstance(rendering, str) and not _lost(case.chat.marks, rendering)


def marks_in(case: Case, rendering: Rendering) -> set[str]:
    marks = (*case.chat.marks, *case.chat.extras)
    return {mark for mark in marks if mark in rendering} if isinstance(rendering, str) else set()


def as_problems(faults: Faults) -> list[Problem]:
    """One problem for each kind, told by its first case, and the serious ones first."""
    by_kind: dict[str, list[str]] = {}
    for case, fault in faults.items():
        by_kind.setdefault(re.sub("_(?:refused|dropped)$", "", fault.name), []).append(case)
    problems = []
    for shown_by in by_kind.values():
        fault = next((faults[case] for case in shown_by if faults[case].is_serious), faults[shown_by[0]])
        problems.append(Problem(fault.name, fault.what, fault.is_serious, tuple(shown_by)))
    return sorted(problems, key=lambda problem: not problem.is_serious)


def _fault(case: Case, survey: Survey, model: Detection, use: Use) -> Fault | None:
    rendering = survey.renderings[case.id]
    if case.refused and (fault := _loss(case, case.refused, rendering, use)):
        return _named_for_its_cause(fault, case, survey, use)
    if isinstance(rendering, RenderError):
        return None
    return next(_blemishes(case, rendering, survey, model), None)


def _named_for_its_cause(fault: Fault, case: Case, survey: Survey, use: Use) -> Fault:
    def is_taken(name: str) -> bool:
        return set(cases()[name].chat.focus) <= marks_in(cases()[name], survey.renderings[name])

    if case.id == "call" and use.route and survey.dialect.arguments == "text":
        return replace(fault, name="arguments_type", what=_wants_text(survey.renderings[case.id]))
    # Such a template knows the role, and takes instructions of either kind only at the start.
    if fault.name.startswith("developer") and is_taken("developer") and not is_taken("system_after_answer"):
        return replace(fault, name="late_system_refused" if fault.name == case.refused else "late_system_dropped")
    return fault


def _loss(case: Case, refused: ProblemName, rendering: Rendering, use: Use) -> Fault | None:
    if isinstance(rendering, RenderError):
        # No known engine sends a type of arguments that the template refuses, or it is named for that engine.
        return Fault(refused, f"refuses {case.title} (`{_said(rendering)}`)", is_serious=not case.arguments)
    if _lost(case.chat.focus or (TOOL_MARK,), rendering):
        return Fault(case.dropped or refused, f"drops {case.title}", is_serious=not case.is_mild)
    if garble := _garble(case, rendering):
        # Whether the template is ever fed in this way is up to the engine.
        name: ProblemName = "arguments_type" if case.id == "call" else refused
        return Fault(name, garble.format(title=case.title), is_serious=bool(use.route))
    return None


def _lost(marks: tuple[str, ...], prompt: str) -> list[str]:
    return [mark for mark in marks if mark not in prompt]


def _garble(case: Case, prompt: str) -> str | None:
    if _prints_parts(case.chat.focus, prompt):
        return "prints the list of parts, and not its text, for {title}"
    if case.refused and (case.arguments or case.id == "call"):
        return next((what for pattern, what in _GARBLES if pattern.search(prompt)), None)
    return None


def _prints_parts(marks: tuple[str, ...], prompt: str) -> bool:
    return not set(marks).isdisjoint(_PRINTED_PART.findall(prompt))


def _wants_text(rendering: Rendering) -> str:
    said = f" (`{_said(rendering)}`)" if isinstance(rendering, RenderError) else ""
    return f"takes a call's arguments only as JSON text, and the engine passes an object{said}"


def _said(error: RenderError) -> str:
    return excerpt(str(error), _LONGEST_ERROR)


def _blemishes(case: Case, prompt: str, survey: Survey, model: Detection) -> Iterator[Fault]:
    """What is amiss in a prompt that has lost nothing."""
    earlier = survey.renderings.get(case.extends or "")
    if isinstance(earlier, str) and not prompt.startswith(earlier.rstrip()):
        what = _rewriting(case, earlier, prompt, model)
        yield Fault("prefix_unstable", f"{what}, so the server reads that part of the prompt again", is_serious=False)
    if case.id == "thoughtless" and _has_empty_thinking(prompt, model):
        what = "gives a past turn without thinking an empty block, which teaches the model to skip its own"
        yield Fault("empty_thinking", what, is_serious=False)
    talk = survey.renderings.get("talk")
    if case.counts_turns and isinstance(talk, str) and (flaw := turn_markers.imbalance(talk, prompt)):
        yield Fault("unbalanced_turns", f"{flaw} in {case.title}", is_serious=False)


def _rewriting(case: Case, earlier: str, later: str, model: Detection) -> str:
    notice = next(iter(case.chat.focus), None)
    if notice and notice in later and later.index(notice) < later.find("USER"):
        return "moves a later system message to the top"
    if any(mark in earlier and mark not in later for mark in case.chat.extras):
        return "drops past thinking that the prompt before had"
    if not later.startswith(earlier[: earlier.rfind(cases()[case.extends or ""].chat.marks[-1])]):
        return "rewrites earlier messages as the conversation goes on"
    if model.thinks_by_default and not all(mark in later for mark in case.chat.extras):
        return "drops past thinking, with the marker that the prompt before ended on"
    return "writes the start of a past reply otherwise than the prompt that asked for it"


def _has_empty_thinking(prompt: str, model: Detection) -> bool:
    """With thinking off, the prompt itself has such a block, and the past turns rightly repeat it."""
    if not (model.reasoning and model.thinks_by_default):
        return False
    style = formats.reasoning_style(model.reasoning)
    past = prompt[prompt.find("USER") : prompt.rfind("RESULT")]
    return bool(re.search(rf"{re.escape(style.opens.strip())}\s*{re.escape(style.closes.strip())}", past))
