"""Ollama's Go templates, which we can tell by sight and cannot render."""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path

from roofline_mcp import files
from roofline_mcp.catalog.engines import KnownEngine, known_engines
from roofline_mcp.errors import BadInput

_LARGEST = 1_000_000
_ACTION = re.compile(r"\{\{-? ?(?:(?:if|range|with)\b[^{}]{0,200}?)?\$?\.[A-Z]")
_COMMENT = re.compile(r"\{\{-? ?/\*.{0,2000}?\*/ ?-?\}\}", re.DOTALL)


@dataclass(frozen=True)
class GoTemplate:
    shows_tools: bool
    # Ollama finds the markers of a call in the part that writes past ones.
    keeps_calls: bool
    # A Modelfile names code of the engine's own, which writes the prompts in the template's place.
    has_renderer: bool = False

    @property
    def description(self) -> str:
        kind = f"an {go_engine().title} Go template, not Jinja"
        if self.has_renderer:
            return f"{kind}. Its RENDERER line has the engine write the prompts itself, without the template"
        if not self.shows_tools:
            return f"{kind}, and it never shows the tools"
        calls = "writes past calls" if self.keeps_calls else "writes no past call"
        return f"{kind}. It shows the tools, and {calls}"


def go_engine() -> KnownEngine:
    return next(engine for engine in known_engines() if engine.renders_with == "go")


def from_text(text: str) -> GoTemplate | None:
    """The Go template in a text, which may be a whole Modelfile. None for anything else."""
    if "{%" in text or not _ACTION.search(text):
        return None
    fields = set(re.findall(r"\.([A-Z]\w+)", " ".join(re.findall(r"\{\{[^{}]{0,500}\}\}", _COMMENT.sub("", text)))))
    return GoTemplate("Tools" in fields, "ToolCalls" in fields, bool(re.search(r"(?im)^RENDERER +\S", text)))


def from_file(path: Path) -> GoTemplate | None:
    """JSON is never one, though a config may quote one."""
    with contextlib.suppress(BadInput):
        return None if path.suffix.lower() == ".json" else from_text(files.read_text(path, _LARGEST))
    return None
