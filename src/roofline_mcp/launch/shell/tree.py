"""The parts of a script. Each word is kept as it is written."""

from dataclasses import dataclass, field
from typing import NamedTuple

from roofline_mcp.launch.traced import Traced


@dataclass
class HereDocument:
    delimiter: str
    expands: bool
    strips_tabs: bool
    # Filled in when the parser reaches the end of the line.
    body: Traced = field(default_factory=Traced)


class ArrayAssignment(NamedTuple):
    name: str
    appends: bool
    items: list[Traced]


@dataclass
class Simple:
    words: list[Traced] = field(default_factory=list)
    arrays: list[ArrayAssignment] = field(default_factory=list)
    stdin: HereDocument | None = None
    # The word after `<<<`.
    here_string: Traced | None = None
    # The file after `>`.
    output: Traced | None = None


class Block(NamedTuple):
    commands: list["Command"]
    written: Traced


class Subshell(NamedTuple):
    body: Block


class Pipeline(NamedTuple):
    commands: list["Command"]
    negated: bool


class AndOr(NamedTuple):
    left: "Command"
    # True for `&&`.
    runs_on_success: bool
    right: Block


class If(NamedTuple):
    condition: Block
    then: Block
    otherwise: Block


class While(NamedTuple):
    condition: Block
    body: Block
    # False for `until`.
    runs_on_success: bool


class For(NamedTuple):
    name: str
    items: list[Traced]
    body: Block


class Case(NamedTuple):
    subject: Traced
    arms: list[tuple[list[Traced], Block]]


class Function(NamedTuple):
    name: str
    body: "Command"


class Test(NamedTuple):
    """`[[ ... ]]`. With no words it is arithmetic, which we do not work out."""

    words: list[Traced]


Command = Simple | Block | Subshell | Pipeline | AndOr | If | While | For | Case | Function | Test
