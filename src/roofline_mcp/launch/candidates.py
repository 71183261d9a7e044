"""The ways to give one option a value, best first. None is trusted until it has been read back."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from roofline_mcp.catalog.engine_command import Option
from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.engines.arguments import Occurrence, in_force
from roofline_mcp.engines.flags import CHANGEABLE, Wanted
from roofline_mcp.engines.programs import Program
from roofline_mcp.launch import placement
from roofline_mcp.launch.formats.engine_config import EngineConfig
from roofline_mcp.launch.invocation import Patch
from roofline_mcp.launch.started import Started
from roofline_mcp.launch.traced import Source, Spot, Traced
from roofline_mcp.launch.words import Slot, Word
from roofline_mcp.launch.yaml_nodes import scalar

_MOST_ANCHORS = 4
_BLANK_NAMES = {"tool_parser": "tool|parser", "reasoning_parser": "reason|think"}
_ON_FOR_OFF = {"0": "1", "false": "true", "off": "on", "no": "yes", "disabled": "enabled"}


@dataclass(frozen=True)
class Candidates:
    started: Started
    program: Program
    option: Option
    wanted: Wanted

    def __iter__(self) -> Iterator[Patch]:
        config, environ = self.started.config, self.started.environ
        of_wrapper = self.started.invocation.option_variables.get(self.option.name, "")
        variable = environ.get(of_wrapper) or self.option.set_in(environ)
        if self._own:
            yield from self._on_the_command_line(self._own[-1])
        elif config and self.option.name in config.keys:
            yield from self._in_the_config(config, config.keys[self.option.name])
        elif variable:
            yield from self._in_the_variable(variable)
        elif config and config.root.entries and not self._related:
            yield from self._new_key(config)
        # A flag that comes later wins, so it can also stand in for a change that is not safe to make.
        if self.wanted or (self.wanted is False and self.option.negations):
            yield from self._new_flag()

    def blanks(self, sources: Iterable[Source]) -> Iterator[Patch]:
        """The value for an empty variable whose name suggests that it brings the flag in."""
        hint = _BLANK_NAMES.get(self.option.name)
        for source in sources if hint and isinstance(self.wanted, str) else ():
            for found in re.finditer(rf"""(?i)(?:{hint})\w{{0,30}}(?::-(?=\}})|=(?!\S)|=(["'])(?=\1))""", source.text):
                yield Patch(Spot(source, found.end(), found.end()), str(self.wanted))

    @property
    def _words(self) -> Sequence[Word]:
        return self.started.invocation.words

    @property
    def _own(self) -> list[Occurrence]:
        return [found for found in self._in_force if found.option == self.option]

    @property
    def _related(self) -> list[Occurrence]:
        return [found for found in self._in_force if found.option and found.option.name in CHANGEABLE]

    @property
    def _in_force(self) -> list[Occurrence]:
        return in_force(self.program.engine, self.started.occurrences)

    def _on_the_command_line(self, found: Occurrence) -> Iterator[Patch]:
        first, last = self._words[found.start], self._words[found.end - 1]
        if not self.wanted:
            for start, end in reversed(self._slots(found)):
                yield from placement.removed(start.spot, end.spot)
        elif self.wanted is True:
            yield from placement.rewritten(first.value, self.option.flag)
        elif found.joined:
            yield from placement.rewritten(first.value[len(found.flag) + 1 :], self.wanted)
            yield from placement.replaced(first, f"{found.flag}={self.wanted}")
        elif found.value is None:
            for slot in first.slots:
                yield from placement.added([self.wanted], None, slot)
        else:
            yield from placement.rewritten(last.value, self.wanted)
            yield from placement.replaced(last, self.wanted)

    def _in_the_config(self, config: EngineConfig, key: str) -> Iterator[Patch]:
        mapping = config.mapping_of(self.option)
        name, value = mapping.entries[key]
        if not self.wanted:
            yield from map(placement.without_line, name.written.spots())
            return
        text = "true" if self.wanted is True else self.wanted
        yield from placement.rewritten(value.value, text)
        yield from mapping.with_entry(key, self._as_yaml)

    @property
    def _as_yaml(self) -> str:
        return scalar(self.wanted) if isinstance(self.wanted, str) and self.wanted != "true" else "true"

    def _new_key(self, config: EngineConfig) -> Iterator[Patch]:
        related = [key for name, key in config.keys.items() if name in CHANGEABLE]
        keys = "".join(config.root.entries)
        key = self.option.key[-1] if self.option.key else self.option.flag.removeprefix("--")
        if known_engine(self.program.front).command.takes_underscores and "_" in keys and "-" not in keys:
            key = key.replace("-", "_")
        mapping = config.mapping_of(self.option)
        return mapping.with_entry(key, self._as_yaml, related or list(mapping.entries))

    def _in_the_variable(self, value: Traced) -> Iterator[Patch]:
        if isinstance(self.wanted, str):
            yield from placement.rewritten(value, self.wanted)
        elif self.wanted is None:
            yield from map(placement.without_line, value.spots())
        else:
            swaps = _ON_FOR_OFF if self.wanted else {on: off for off, on in _ON_FOR_OFF.items()}
            yield from placement.rewritten(value, swaps.get(value.text.lower(), str(int(self.wanted))))

    def _new_flag(self) -> Iterator[Patch]:
        """Beside the flags of its kind, and else at the end."""
        for found in reversed(self._related):
            for first, last in reversed(self._slots(found)):
                yield from placement.added(self._new_words(found), first, last)
        if self._words and self._words[-1] in self.started.unknown_words:
            yield from self._after_the_last_word()
        for found in reversed(self.started.occurrences[-_MOST_ANCHORS:]):
            # A variable that holds other flags may be meant for those alone, and one that holds the model is.
            slots = self._slots(found) if found.flag else self._slots(found)[:1]
            for first, last in sorted(slots, key=lambda pair: not pair[1].token.invites_flags):
                yield from placement.added(self._new_words(found), first, last)
        yield from self._after_the_last_word()
        if add_flags := self.started.invocation.add_flags:
            yield from add_flags(self._new_words(None))

    def _after_the_last_word(self) -> Iterator[Patch]:
        for word in [*self.started.invocation.open_wrapper, *self._words][-1:]:
            is_the_model = any(not found.flag and found.end == len(self._words) for found in self.started.occurrences)
            for slot in word.slots[-1:] if is_the_model else reversed(word.slots):
                yield from placement.added(self._new_words(None), slot, slot)

    def _slots(self, found: Occurrence) -> list[tuple[Slot, Slot]]:
        """The places that hold both a flag and its value, outermost first."""
        first, last = self._words[found.start].slots, self._words[found.end - 1].slots
        pairs = zip(reversed(first), reversed(last), strict=False)
        return [(start, end) for start, end in pairs if placement.are_neighbours(start.spot, end.spot)]

    def _new_words(self, beside: Occurrence | None) -> list[str]:
        flag = self.option.negations[0] if self.wanted is False else self.option.flag
        if beside and known_engine(self.program.front).command.takes_underscores and "_" in beside.flag:
            flag = "--" + flag[2:].replace("-", "_")
        if not isinstance(self.wanted, str):
            return [flag]
        valued = [found for found in self.started.occurrences if found.flag and isinstance(found.value, str)]
        model = beside if beside in valued else valued[-1] if valued else None
        joins = model and model.joined and known_engine(self.program.front).command.takes_joined_values
        return [f"{flag}={self.wanted}"] if joins else [flag, self.wanted]
