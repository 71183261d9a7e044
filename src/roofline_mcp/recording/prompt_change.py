"""How the prompt of one turn, as the server renders it, differs from that of the turn before."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PromptChange:
    """The tap's recordings store it: add fields with defaults, and change none. Lengths are in characters."""

    earlier_length: int
    length: int
    # Of their common start.
    shared: int
    # What follows that in each, briefly and redacted.
    was: str = ""
    became: str = ""
