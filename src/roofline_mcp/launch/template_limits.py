"""What a template leaves unknown about a command, and so what an edit must keep away from."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from roofline_mcp.catalog.engine_command import Option
from roofline_mcp.launch.started import Started
from roofline_mcp.launch.templates import Block, Template, described, placeholder_in, where_set
from roofline_mcp.launch.traced import Spot
from roofline_mcp.launch.words import Word

_ABOUT_PARSERS = re.compile(r"(?i)tool|parser|reasoning|jinja|chat.?template")
# A key such as `args:` can stand between a command's last word and a block that continues it.
_LINES_AFTER = 2
_NAMES_A_MODEL = re.compile(r"(?i)(?!.*(?:args|flags|opts|options|--)).*(?:model|repo|weights|path|checkpoint).*")
_REPORTED = ("model", "model_repository", "tool_parser", "reasoning_parser", "chat_template")


@dataclass(frozen=True)
class TemplateLimits:
    template: Template
    started: Started

    def placeholder_of(self, option: Option) -> Spot | None:
        """The one that gives the option its value."""
        words = self.started.invocation.words
        values = [words[found.end - 1].value for found in self.started.occurrences if found.option == option][-1:]
        if option.name == "model" and not values and self._first_is_the_model:
            values = [word.value for word in self._first_if_unknown]
        if (config := self.started.config) and option.name in config.keys:
            values = values or [config.root[config.keys[option.name]].value]
        if variable := option.set_in(self.started.environ):
            values = values or [variable]
        return placeholder_in(values[0]) if values else None

    def doubt(self, option: Option) -> str | None:
        """Why the rendered file may give the option otherwise than we read it."""
        if block := next((block for block in self._blocks if _ABOUT_PARSERS.search(block.spot.text)), None):
            return f"the template decides on such flags with {block.opening}"
        words = self.started.invocation.words
        if values := [words[found.end - 1].value for found in self.started.occurrences if found.option == option]:
            around = (block for block in self._apart if any(map(block.spot.holds, values[-1].spots())))
            return next((f"the template sets it under {block.opening}" for block in around), None)
        if block := next((block for block in self._blocks if block.is_open_ended), None):
            return f"the template brings in more arguments with {block.opening}, and the flag belongs among those"
        for word in [*self.started.unknown_words, *([] if self._first_is_the_model else self._first_if_unknown)]:
            if placeholder := placeholder_in(word.value):
                return f"it may be in {described(placeholder)}, which is set {where_set(placeholder)}"
        return None

    def obstacle(self, spot: Spot) -> str | None:
        """Why this stretch may not be changed."""
        if tag := next((tag for tag in self.template.tags if tag.overlaps(spot)), None):
            return f"that would overwrite {described(tag)}"
        if block := next((block for block in self._blocks if block.spot.overlaps(spot)), None):
            return f"{spot.place} is rendered only under {block.opening}"
        return None

    def warnings(self) -> Iterator[str]:
        if self.template.title:
            yield f"The file is {self.template.title}, read without rendering it. A change needs it rendered again."
        for option in self.started.options:
            if option.name in _REPORTED and (placeholder := self.placeholder_of(option)):
                what = "The model" if option.name.startswith("model") else option.flag
                yield f"{what} comes from {described(placeholder)}, so it is unknown. Set it {where_set(placeholder)}."
        for block in self._blocks:
            if _ABOUT_PARSERS.search(block.spot.text):
                yield f"The flags under {block.opening} were read as if its condition held."
        for branch in self.template.unread:
            if re.search(r"--[a-z]", branch.text) and not any(block.spot.holds(branch) for block in self._blocks):
                yield f"The template's branch on {branch.place} was not read, and may start the engine another way."

    @property
    def _first_if_unknown(self) -> list[Word]:
        return [self.started.unknown_model] if self.started.unknown_model else []

    @property
    def _first_is_the_model(self) -> bool:
        """A placeholder in the model's place may stand for all the arguments. Only its name tells."""
        return any(_NAMES_A_MODEL.fullmatch(word.value.shown) for word in self._first_if_unknown)

    @property
    def _apart(self) -> list[Block]:
        """Those that can be rendered or left out while the command is there."""
        spot = self.started.spot
        return [block for block in self.template.blocks if spot and not block.spot.holds(spot)]

    @cached_property
    def _blocks(self) -> list[Block]:
        """Those that lie in the command or continue it. One that holds all of it changes none of its words."""
        if not self.template.blocks:
            return []
        source = self.template.blocks[0].spot.source
        words = self.started.invocation.words
        spots = [spot for word in words for spot in word.places if spot.source is source]
        if config := self.started.config:
            spots += [spot for spot in config.root.written.spots() if spot.source is source]
        if not spots:
            return self.template.blocks
        whole = Spot(source, min(spot.start for spot in spots), max(spot.end for spot in spots))
        last_line = whole._replace(start=whole.end).line + _LINES_AFTER
        return [
            block
            for block in self.template.blocks
            if block.spot.end > whole.start and block.spot.line <= last_line and not block.spot.holds(whole)
        ]
