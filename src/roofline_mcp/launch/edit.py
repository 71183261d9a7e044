"""Changing a launch definition's parser flags. Every change is read back before it is offered; none is saved."""

import contextlib
import json
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from roofline_mcp import files
from roofline_mcp.catalog.engine_command import Option
from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.engines.arguments import find_option
from roofline_mcp.engines.flags import ParserSettings, Wanted, flags_for, settings_in_words, wanted_options
from roofline_mcp.engines.workers import foreign_parsers_in
from roofline_mcp.errors import Refused, RooflineError
from roofline_mcp.launch import placement
from roofline_mcp.launch.candidates import Candidates
from roofline_mcp.launch.definition import Launch
from roofline_mcp.launch.diff import unified_diff
from roofline_mcp.launch.invocation import Patch
from roofline_mcp.launch.model_file import ModelFolder
from roofline_mcp.launch.started import Started
from roofline_mcp.launch.templates import described, where_set
from roofline_mcp.launch.traced import Source
from roofline_mcp.launch.words import texts
from roofline_mcp.text import excerpt, redact, shorten
from roofline_mcp.vocabulary import Front

# An option that is given more often than this is not worth taking out by machine.
_MOST_REPEATS = 8
_MOST_ATTEMPTS = 40
_LONGEST_MODEL_DIFF = 2000
_JSON_OPTION = "chat_template_kwargs"


class CannotEdit(Refused):
    """No change that we can make is sure to do what is wanted and nothing else."""


class SetOutside(CannotEdit):
    """A parser comes from a template's placeholder or a front end, so the command does not even say which it is."""


@dataclass(frozen=True)
class Change:
    """One file before and after. Plans store these."""

    path: Path
    old: bytes = field(repr=False)
    new: bytes = field(repr=False)


@dataclass(frozen=True)
class LaunchEdit:
    changes: tuple[Change, ...]
    diff: str
    warnings: tuple[str, ...]
    # The definition as it reads with the changes.
    after: Launch
    # One of the changes is to a file of the model's.
    changes_model: bool = False


def edit_launch(launch: Launch, settings: ParserSettings, model: ModelFolder | None = None) -> LaunchEdit:
    """The smallest change that gives the launch these settings, with its diff. Some are kept in the `model` folder.

    Raises:
        CannotEdit: with the reason, and the flags to add by hand.
    """
    engine = launch.command.front
    wanted = wanted_options(engine, settings)
    has_keys = known_engine(engine).command.config.sections
    flags = settings_in_words(engine, settings) if has_keys else shlex.join(flags_for(engine, settings))
    advice = f"Add by hand: {flags}" if flags else "Take the flags out by hand."
    after, warnings = launch, list[str]()
    of_the_model = _in_the_models_files(launch, settings, model) if model else {}
    wanted = {name: value for name, value in wanted.items() if name not in of_the_model}
    _refuse_unheeded_worker(launch, advice)
    _refuse_keys_of_files(launch, wanted, settings)
    _refuse_placeholders(launch, wanted)
    _refuse_dotted_keys(launch, wanted, advice)
    for name in [name for name in wanted if name not in launch.command.values]:
        after = _Step(after, known_engine(engine).options[name], wanted).fill_blank() or after
    for name in wanted:
        after = _settle(after, known_engine(engine).options[name], wanted, warnings, advice)
    pairs = [(old, after.sources.opened.get(path, old)) for path, old in launch.sources.opened.items()]
    changed = [(old, new) for old, new in pairs if old.content != new.content]
    diff = "".join(unified_diff(old, new, warnings.append) for old, new in changed)
    in_model = [(old, new) for old, new in of_the_model.values() if old.content != new.content]
    if in_model:
        # A pasted command is no file, and `patch` would stumble over it.
        diff = (diff if launch.path else "") + "".join(_short_diff(*pair, launch, settings) for pair in in_model)
    changes = tuple(Change(old.path, old.content, new.content) for old, new in (*changed, *in_model) if old.path)
    warnings = [*_reach(launch, after), *_left_behind(after, wanted), *warnings]
    return LaunchEdit(changes, diff, tuple(dict.fromkeys(warnings)), after, bool(in_model))


def _in_the_models_files(
    launch: Launch, settings: ParserSettings, model: ModelFolder
) -> dict[str, tuple[Source, Source]]:
    """For each setting that is kept there, its file before and after."""
    engine = launch.command.front
    options, wanted = known_engine(engine).options, wanted_options(engine, settings)
    try:
        return {name: model.edited(options[name], wanted[name]) for name in wanted if options[name].is_the_models}
    except RooflineError as error:
        raise CannotEdit(error.problem, f"{_by_hand(engine, settings)} {error.next_step}") from None


def _short_diff(old: Source, new: Source, launch: Launch, settings: ParserSettings) -> str:
    """One line of such a file may hold a whole template."""
    for context in (1, 0):
        if len(diff := unified_diff(old, new, lambda _: None, context)) <= _LONGEST_MODEL_DIFF:
            return diff
    raise CannotEdit(f"The lines of {old.name} are too long to show.", _by_hand(launch.command.front, settings))


def _by_hand(engine: Front, settings: ParserSettings) -> str:
    words = settings_in_words(engine, settings)
    return f"Start the engine with {words}." if words else "Take it out by hand."


def _refuse_unheeded_worker(launch: Launch, advice: str) -> None:
    known = known_engine(launch.command.engine)
    for source in launch.sources.opened.values():
        if setting := foreign_parsers_in(known.name, source.text):
            other = setting.split()[-1]
            raise SetOutside(
                f"With `{setting}`, {known.title}'s front end takes that engine's parser flags, which we do not edit.",
                f"Give `model`, `engine` as {other} and no launch, and add those flags to the front end by hand.",
            )
    for found in launch.started.occurrences:
        if found.option and found.option.name == "own_tokenizer":
            raise CannotEdit(
                f"With {found.flag}, {known.title}'s front end uses no parser and no template.",
                f"Take it out. {advice}",
            )


def _refuse_keys_of_files(launch: Launch, wanted: Mapping[str, Wanted], settings: ParserSettings) -> None:
    engine = launch.command.front
    for name, value in wanted.items():
        option = known_engine(engine).options[name]
        if option.file and not option.spellings and not _holds(launch, name, value):
            raise CannotEdit(f"`{option.flag}` is no flag, but a key of {option.file}.", _by_hand(engine, settings))


def _refuse_placeholders(launch: Launch, wanted: Mapping[str, Wanted]) -> None:
    for option in launch.started.options:
        matters = option.name in wanted or option.name == "tool_parser"
        if matters and (placeholder := launch.template_limits.placeholder_of(option)):
            value, where = wanted.get(option.name), where_set(placeholder)
            raise SetOutside(
                f"{option.flag} comes from {described(placeholder)}, so this file does not say what it is.",
                f"Set it to `{value}` {where}."
                if isinstance(value, str)
                else f"It is set {where}. Give `model` and `engine`, and no file, to learn what it should be.",
            )


def _refuse_dotted_keys(launch: Launch, wanted: Mapping[str, Wanted], advice: str) -> None:
    """Keys that are given one by one, as `--flag.key value`, take the place of an object that is given whole."""
    for flag in launch.command.flags if _JSON_OPTION in wanted else ():
        option = find_option(launch.command.front, flag.partition(".")[0]) if "." in flag else None
        if option and option.name == _JSON_OPTION:
            raise CannotEdit(
                f"`{excerpt(flag, 80)}` would override {option.flag}.", f"Move its value into that object. {advice}"
            )


def _reach(launch: Launch, after: Launch) -> list[str]:
    """A warning, if the change also reaches replicas."""
    pairs = zip(launch.others, after.others, strict=True)
    changed = [old for old, new in pairs if old.command and _differ(old, new) and not launch.started.is_same_as(old)]
    if not changed:
        return []
    names = shorten(", ".join(f"`{_name_of(each, launch.started)}`" for each in changed), 400)
    return [
        f"The command is shared by replicas of one model, so the change also reaches {names}. "
        "Each takes it in when it is next started."
    ]


def _left_behind(after: Launch, wanted: Mapping[str, Wanted]) -> list[str]:
    """A warning, if other workers of the model lack the change. A front end heeds whichever is up first."""
    own = after.started
    lines = [
        f"line {each.spot.line}"
        for each in (after.others if after.command.is_worker else ())
        if each.command and each.spot and each.command.generates and each.serves_the_model_of(own)
        if any(each.command.values.get(name) != after.command.values.get(name) for name in wanted)
    ]
    places = shorten(", ".join(dict.fromkeys(lines)), 400)
    return [f"Every worker of this model needs the same flags. Also change {places}."] if lines else []


def _name_of(other: Started, own: Started) -> str:
    names = [name for name in other.invocation.names if name not in own.invocation.names]
    return excerpt(next(iter(names or other.invocation.names or other.argv or other.names), "another command"), 60)


def _differ(old: Started, new: Started) -> bool:
    values = [each.command and each.command.values for each in (old, new)]
    return old.argv != new.argv or values[0] != values[1]


def _settle(launch: Launch, option: Option, wanted: Mapping[str, Wanted], warnings: list[str], advice: str) -> Launch:
    """Taking an option out takes one step for each time that it is given."""
    for _ in range(_MOST_REPEATS):
        if _holds(launch, option.name, wanted[option.name]):
            return launch
        step = _Step(launch, option, wanted)
        edited = step.take()
        if edited is None and option.name == _JSON_OPTION and (compact := _compact(wanted[option.name])):
            # Without its spaces it also fits in a YAML scalar that has no quotes.
            step = _Step(launch, option, {**wanted, option.name: compact})
            edited = step.take()
        if edited is None:
            raise CannotEdit(f"{option.flag} cannot be changed safely: {step.obstacle}.", advice)
        if step.reasons:
            warnings.append(f"{option.flag} was set for this command alone, because {step.obstacle}.")
        launch = edited
    raise CannotEdit(f"{option.flag} is given too many times.", advice)


def _holds(launch: Launch, name: str, wanted: Wanted) -> bool:
    value = launch.command.values.get(name)
    if name == _JSON_OPTION and (compact := _compact(wanted)):
        return _compact(value) == compact
    return value == wanted if wanted else not value


def _compact(value: Wanted) -> str | None:
    """One spelling for all texts of the same JSON."""
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(value, str):
            return json.dumps(json.loads(value), separators=(",", ":"), sort_keys=True)
    return None


@dataclass
class _Step:
    """One patch towards the wanted value of one option."""

    launch: Launch
    option: Option
    wanted: Mapping[str, Wanted]
    # Why the better patches were passed over.
    reasons: list[str] = field(default_factory=list)
    # A template's tags that a patch ran into. They matter only if no other patch will do.
    in_the_way: list[str] = field(default_factory=list)

    @property
    def obstacle(self) -> str:
        if reasons := self.reasons or self.in_the_way:
            return reasons[0]
        invocation = self.launch.started.invocation
        if not (invocation.add_flags or self.launch.started.config or self.launch.started.spot):
            return "the file has no list of arguments, and no key for this flag"
        return "no way of writing it there reads back as it should"

    def take(self) -> Launch | None:
        if doubt := self._doubt():
            self.reasons.append(doubt)
            return None
        return self._first_good(self._patches())

    def fill_blank(self) -> Launch | None:
        return None if self._doubt() else self._first_good(self._candidates.blanks(self.launch.sources.opened.values()))

    @property
    def _candidates(self) -> Candidates:
        started = self.launch.started
        assert started.program
        return Candidates(started, started.program, self.option, self.wanted[self.option.name])

    def _first_good(self, patches: Iterator[Patch]) -> Launch | None:
        return next(filter(None, map(self._attempt, islice(patches, _MOST_ATTEMPTS))), None)

    def _patches(self) -> Iterator[Patch]:
        """A line that holds a key cannot be shown in the diff, so a new flag goes elsewhere if it can."""
        held_back = []
        for patch in self._candidates:
            line = placement.line_of(patch.spot)
            if patch.spot.start == patch.spot.end and redact(line) != line:
                held_back.append(patch)
            else:
                yield patch
        yield from held_back

    def _doubt(self) -> str | None:
        """A file that we could not read may set the very variable that matters."""
        if doubt := self.launch.template_limits.doubt(self.option):
            return doubt
        started, unread = self.launch.started, self.launch.sources.unread_variables
        words = started.invocation.words
        own = [
            word for each in started.occurrences if each.option == self.option for word in words[each.start : each.end]
        ]
        is_unknown = started.unknown_words or any(word.value.unknowns for word in own)
        # A container's own variables win over those of a ConfigMap.
        may_be_overridden = self.launch.kind != "kubernetes" and any(
            len(word.slots) > 1 or len(word.value.spots()) > 1 for word in own
        )
        if unread and (is_unknown or may_be_overridden):
            return f"the command takes flags from variables, and {unread[0].problem.rstrip('.')}"
        return None

    def _attempt(self, patch: Patch) -> Launch | None:
        spot, source = patch.spot, patch.spot.source
        unsure = next((branch for branch in self.launch.started.invocation.unsure_branches if branch.holds(spot)), None)
        if unsure:
            self.reasons.append(f"{spot.place} runs only under a condition that cannot be worked out")
            return None
        if obstacle := self.launch.template_limits.obstacle(spot):
            self.in_the_way.append(obstacle)
            return None
        text = source.text[: spot.start] + patch.text.replace("\n", source.line_end_near(spot.start))
        try:
            after = self.launch.reread({source.path: files.encode_like(source.content, text + source.text[spot.end :])})
        except (RooflineError, UnicodeEncodeError):
            return None
        if not self._does_only_its_job(after) or len(after.others) != len(self.launch.others):
            return None
        pairs = zip(self.launch.others, after.others, strict=True)
        if other := next((old for old, new in pairs if self._disturbs(old, new)), None):
            own = self.launch.started
            why = ", which serves another model" if other.command and not own.serves_the_model_of(other) else ""
            self.reasons.append(f"{spot.place} is shared with `{_name_of(other, own)}`{why}")
            return None
        return after

    def _does_only_its_job(self, after: Launch) -> bool:
        old, new, name = self.launch.command.values, after.command.values, self.option.name
        if _rest(after.started, self.wanted) != _rest(self.launch.started, self.wanted):
            return False
        changed = {key for key in {*old, *new} - {name} if old.get(key) != new.get(key)}
        if not all(key in self.wanted and _holds(after, key, self.wanted[key]) for key in changed):
            return False
        is_one_fewer = not self.wanted[name] and len(after.command.flags) < len(self.launch.command.flags)
        return _holds(after, name, self.wanted[name]) or is_one_fewer

    def _disturbs(self, old: Started, new: Started) -> bool:
        own = self.launch.started
        if old.argv[:1] in (["printf"], ["logger"]) or own.is_same_as(old) or not _differ(old, new):
            return False
        # Replicas that have one command between them can only change together.
        is_replica = own.serves_the_model_of(old) and own.shares_words_with(old)
        return not (is_replica and _rest(old, self.wanted) == _rest(new, self.wanted))


def _rest(started: Started, changing: Mapping[str, Wanted]) -> list[str]:
    """The words that an edit must leave alone."""
    argv = started.argv
    for found in reversed(started.occurrences):
        if found.option and found.option.name in changing:
            del argv[found.start : found.end]
    return [word for word in (*texts(started.invocation.open_wrapper), *argv) if word]
