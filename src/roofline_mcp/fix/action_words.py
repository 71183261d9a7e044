"""An action as the sentences of a finding's `fix`."""

import shlex
from collections.abc import Iterable, Iterator
from typing import assert_never

from roofline_mcp.catalog.engines import known_engine, title_of
from roofline_mcp.diagnosis.described.regression import Regression
from roofline_mcp.doors import Door
from roofline_mcp.engines.flags import ParserSettings, flags_for, wanted_options
from roofline_mcp.fix.action import Action, AsMeasured, Follow, GoBack, LeaveBug, SetFlags, SetFlagsOfEach
from roofline_mcp.fix.decide import PARSER_CAUSES
from roofline_mcp.fix.fitting import Fitter
from roofline_mcp.fix.fix import Fix
from roofline_mcp.fix.in_force import words_not_in_force
from roofline_mcp.recording.recording import Stack

# With its flags. More than this reads as a list of guesses.
LONGEST_FIX = 400
_IN_VARIABLES = "Its image takes flags in variables, which {tool:render_launch_flags} writes into your launch."
_WHAT_EACH_GIVES = (
    "With it, thinking goes to its own field; without it, `content` keeps the raw text, which suits collecting "
    "training data."
)


def words_for(action: Action, cause: str, flags: list[str], fitter: Fitter, door: Door) -> str:
    """The action, and as much of what explains it as there is room for."""
    first, *others = filter(None, _sentences(action, cause, fitter, door))
    for sentence in others:
        if len(" ".join([first, sentence, *flags])) <= LONGEST_FIX:
            first += f" {sentence}"
    return first


def _sentences(action: Action, cause: str, fitter: Fitter, door: Door) -> Iterable[str | None]:
    match action:
        case SetFlags(fix):
            sentences = list(_of_flags(cause, fix, fitter.diagnosis.stack))
            if sentences and "in_wrapper" in fitter.diagnosis.facts:
                sentences.insert(1, door.say(_IN_VARIABLES))
            return sentences
        case SetFlagsOfEach(fixes):
            return _of_each_engine(cause, fixes)
        case LeaveBug():
            return _of_a_bug(action, fitter, door)
        case GoBack(regression):
            return _of_going_back(regression, fitter, door)
        case AsMeasured(sentence):
            return [sentence]
        case Follow(fitted, undo):
            going_back = f"Failing that, go back to {_what_worked(undo, fitter)}." if undo else None
            return [fitter.say(fitted.text, door), going_back]
        case _:
            assert_never(action)


def _of_going_back(regression: Regression, fitter: Fitter, door: Door) -> Iterator[str]:
    yield f"Go back to {_what_worked(regression, fitter)}: the fault came with a later one."
    if regression.of == "engine" and (onward := fitter.fit("Failing that, {step:upgrade_old_engine}")):
        yield fitter.say(onward.text, door)
    elif regression.of != "engine" or fitter.fit("{step:upgrade_engine}"):
        yield "A release after yours may have mended it."


def _what_worked(regression: Regression, fitter: Fitter) -> str:
    title = fitter.blanks[regression.of]
    if regression.worked_in:
        return f"release {regression.worked_in} of {title}"
    return f"the last release of {title} that worked"


def _of_a_bug(action: LeaveBug, fitter: Fitter, door: Door) -> Iterator[str | None]:
    bug = action.bug
    program = f"the client, {bug.title}," if bug.layer == "client" else bug.title
    workaround = fitter.say(bug.workaround, door) if fitter.fit(bug.workaround) else None
    regression = fitter.diagnosis.regression
    going_back = f"Go back to {_what_worked(regression, fitter)}." if regression and regression.worked_in else None
    if action.by_upgrade:
        first, meanwhile = f"Upgrade {program} to {bug.fixed_in} or later.", going_back or workaround
    elif going_back:
        first, meanwhile = going_back, workaround
    else:
        first, meanwhile = workaround or f"Go back to a release of {program} before {bug.since}.", None
    yield first
    yield f"It is a known bug ({bug.report})." if bug.report else "It is a known bug."
    yield bug.what
    yield meanwhile and f"Until then, {meanwhile[:1].lower()}{meanwhile[1:]}"


def _of_flags(cause: str, fix: Fix, stack: Stack) -> Iterator[str]:
    flags = words_not_in_force(fix, stack) or fix.in_words
    if fix.registry.parsers.is_auto_by_default and not fix.release and (unwanted := _flags_to_drop(fix, stack)):
        if flags:
            yield f"Take {unwanted} out of the launch command, and give it {flags}."
        elif fix.needs:
            yield f"{title_of(fix.front)} has no parser for this model. {fix.needs[0]}"
        else:
            yield f"Take {unwanted} out of the launch command: {title_of(fix.front)} then goes by the model."
    elif cause == "parser_name_unknown":
        if fix.release:
            yield f"Upgrade {title_of(fix.engine)} to {fix.release} or later, which has a parser of that name."
        if flags:
            yield f"In {fix.registry.title} use {flags}."
    elif cause == "reasoning_parser_wrong" and "reasoning_parser" in fix.settings.unset:
        option = known_engine(fix.front).options["reasoning_parser"]
        yield f"Take `{option.flag}` out of {option.file or 'the launch command'}: this model does not think."
    else:
        yield f"Start {known_engine(fix.engine).what_is_started} with {flags}."
        if cause == "reasoning_parser_missing":
            yield _WHAT_EACH_GIVES
        elif PARSER_CAUSES[cause] == "tool":
            yield from fix.needs[:1]


def _flags_to_drop(fix: Fix, stack: Stack) -> str:
    options, command = known_engine(fix.front).options, stack.command
    unwanted = [name for name, value in wanted_options(fix.front, fix.settings).items() if value is None]
    given = [name for name in unwanted if command is None or getattr(command, name, None)]
    return " and ".join(f"`{options[name].flag}`" for name in given)


def _of_each_engine(cause: str, fixes: Iterable[Fix]) -> Iterator[str]:
    def flags(fix: Fix) -> list[str]:
        if PARSER_CAUSES[cause] == "tool":
            return fix.flags
        return flags_for(fix.engine, ParserSettings(reasoning_parser=fix.parser("reasoning")))

    choices = "; ".join(f"on {fix.registry.title}, `{shlex.join(flags(fix))}`" for fix in fixes)
    yield f"Start the engine with these flags: {choices}."
    if PARSER_CAUSES[cause] == "reasoning":
        yield _WHAT_EACH_GIVES
