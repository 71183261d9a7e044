"""What can be wrong with a chat template."""

from dataclasses import dataclass
from typing import Literal

ProblemName = Literal[
    "tools_not_shown",
    "arguments_type",
    "calls_dropped",
    "results_dropped",
    "late_system_refused",
    "late_system_dropped",
    "developer_refused",
    "developer_dropped",
    "needs_user_turn",
    "schema_lost",
    "unbalanced_turns",
    "empty_thinking",
    "prefix_unstable",
]


@dataclass(frozen=True)
class Problem:
    name: ProblemName
    # What the template does, to follow "It". Any words of the template in it are a bounded excerpt.
    what: str
    # Requests fail, or the model is not told something that it needs. Other problems cost speed or quality.
    is_serious: bool
    # The ids of the cases that show it.
    cases: tuple[str, ...]

    @property
    def detail(self) -> str:
        return f"It {self.what}."
