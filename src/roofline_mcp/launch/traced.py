"""Text that remembers where each character was written, through any depth of quoting and variables.

Every format is read into such text. So one editor serves them all: it asks a value where it came from, and how
new text must be escaped to stand there.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

from roofline_mcp import files
from roofline_mcp.errors import BadInput
from roofline_mcp.text import excerpt

Escape = Callable[[str], str]
# A variable that no file sets, or the output of a program.
Unknown = Literal["unset", "computed"]

# Variables that each repeat the one before would otherwise fill the memory.
_LONGEST_VALUE = 50_000
_LINE_END = re.compile(r"\r*\n|\r")


@dataclass(frozen=True, eq=False)
class Source:
    """One file as it was read, or pasted text, which has no path."""

    path: Path | None
    content: bytes = field(repr=False)
    text: str = field(repr=False)

    @classmethod
    def of(cls, path: Path | None, content: bytes) -> "Source":
        return cls(path, content, files.file_text(content, str(path or "The command"), "surrogateescape"))

    @property
    def name(self) -> str:
        return excerpt(str(self.path), 300) if self.path else "the command"

    @property
    def folder(self) -> Path:
        return self.path.parent if self.path else Path.cwd()

    def line_end_near(self, position: int) -> str:
        found = _LINE_END.search(self.text, position) or _LINE_END.search(self.text)
        return found[0] if found else "\n"

    def cut(self, start: int, end: int) -> "Traced":
        return Traced(self.text[start:end], tuple((Spot(self, at, at + 1),) for at in range(start, end)))

    @cached_property
    def traced(self) -> "Traced":
        """The whole text, with every kind of line end read as a newline."""
        return self.cut(0, len(self.text)).sub(r"\r+\n?", lambda _, written: written.meaning("\n"))


class Spot(NamedTuple):
    """A stretch of a source."""

    source: Source
    start: int
    end: int
    # What text must go through to stand here, innermost quoting first.
    escapes: tuple[Escape, ...] = ()
    unknown: Unknown | None = None

    def spell(self, text: str) -> str:
        for escape in self.escapes:
            text = escape(text)
        return text

    def holds(self, other: "Spot") -> bool:
        return self.source is other.source and self.start <= other.start and other.end <= self.end

    @property
    def line(self) -> int:
        return len(_LINE_END.findall(self.source.text, 0, self.start)) + 1

    @property
    def place(self) -> str:
        return f"line {self.line} of {self.source.name}"


# Where a character was written, and then each reference that carried it, such as `$ARGS`.
Trail = tuple[Spot, ...]


@dataclass(frozen=True)
class Traced:
    text: str = ""
    trails: tuple[Trail, ...] = field(default=(), repr=False)

    def __getitem__(self, part: slice) -> "Traced":
        return Traced(self.text[part], self.trails[part])

    def __len__(self) -> int:
        return len(self.text)

    def __add__(self, other: "Traced") -> "Traced":
        return join((self, other))

    def group(self, match: re.Match[str], name: int | str = 0) -> "Traced":
        """The part that a group matched in `self.text`."""
        return self[slice(*match.span(name))] if match[name] else Traced()

    def strip(self) -> "Traced":
        return self[len(self.text) - len(self.text.lstrip()) : len(self.text.rstrip())]

    def lines(self) -> list["Traced"]:
        return [self.group(line) for line in re.finditer(r"(?m)^.*", self.text)]

    def quoted(self, escape: Escape | None) -> "Traced":
        """The same text, found inside one more layer of quoting."""
        if escape is None:
            return self
        trails = (
            tuple(Spot(spot.source, spot.start, spot.end, (escape, *spot.escapes), spot.unknown) for spot in trail)
            for trail in self.trails
        )
        return Traced(self.text, tuple(trails))

    def meaning(self, text: str) -> "Traced":
        """The text that this escape sequence stands for."""
        return Traced(text, (self.spots(),) * len(text))

    def through(self, reference: "Traced") -> "Traced":
        """This value, as a reference to it brings it in. One longer than any command is `BadInput`."""
        if len(self) > _LONGEST_VALUE:
            raise BadInput(
                f"A value grows past {_LONGEST_VALUE:,} characters.", "Look for a variable that repeats itself."
            )
        outer = reference.spots()
        return Traced(self.text, tuple(trail + outer for trail in self.trails))

    def unresolved(self, why: Unknown, shown: str | None = None) -> "Traced":
        """What stands in for this reference when its value cannot be known."""
        trail, text = tuple(spot._replace(unknown=why) for spot in self.spots()), shown or self.text
        return Traced(text, (trail,) * len(text))

    def sub(
        self, pattern: str, replace: Callable[[re.Match[str], "Traced"], "Traced"], escape: Escape | None = None
    ) -> "Traced":
        """Undo one layer of a format: `replace` reads each match, and `escape` keeps new text from matching."""
        layered, parts, position = self.quoted(escape), [], 0
        for match in re.finditer(pattern, self.text):
            parts += [layered[position : match.start()], replace(match, layered.group(match))]
            position = match.end()
        return join([*parts, layered[position:]]) if parts else layered

    def spots(self) -> Trail:
        """The stretches that each give all of this text: where it is written, then the references to it."""
        found: list[Spot] = []
        ends = (reversed(self.trails[0]), reversed(self.trails[-1])) if self.trails else ((), ())
        for first, last in zip(*ends, strict=False):
            if first.source is not last.source or first.start > last.start:
                break
            found.insert(0, last._replace(start=first.start))
            if first[:3] != last[:3]:
                break
        return tuple(found)

    @property
    def unknowns(self) -> set[Unknown]:
        return {trail[0].unknown for trail in self.trails if trail and trail[0].unknown}

    @property
    def known(self) -> str:
        """The text without what stands in for unknown values."""
        pairs = zip(self.text, self.trails, strict=True)
        return "".join(character for character, trail in pairs if not (trail and trail[0].unknown))

    @property
    def place(self) -> str:
        return next((trail[0].place for trail in self.trails if trail), "the command")


def plain(text: str) -> Traced:
    """Text that is written in no file."""
    return Traced(text, ((),) * len(text))


def join(parts: Iterable[Traced], separator: str = "") -> Traced:
    pieces = list(parts)
    if separator:
        pieces = [piece for part in pieces for piece in (plain(separator), part)][1:]
    return Traced("".join(part.text for part in pieces), tuple(chain.from_iterable(part.trails for part in pieces)))


def doubling(character: str) -> Escape:
    """The escape of formats in which `%%` or `$$` stands for one."""
    return lambda text: text.replace(character, character * 2)


def backslashing(characters: str) -> Escape:
    return lambda text: "".join(f"\\{character}" if character in characters else character for character in text)
