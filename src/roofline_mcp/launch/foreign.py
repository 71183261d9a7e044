"""Launchers in languages that we do not read. A refusal says what the file is, and where the flags go in it."""

import re
from dataclasses import dataclass

from roofline_mcp.errors import BadInput
from roofline_mcp.launch.invocation import Document
from roofline_mcp.launch.likeness import flags_in
from roofline_mcp.launch.templates import rendered_name
from roofline_mcp.text import excerpt


@dataclass(frozen=True)
class _Language:
    title: str
    # Patterns for the file's name, and for its first lines.
    name: str
    opening: str
    where: str


def _run_by(interpreters: str) -> str:
    return rf"\A#![^\n]*\b(?:{interpreters})[\d.]*(?:\s|\Z)"


_IN_THE_LIST = "add them to the engine's list of arguments, one string for each word"
_IN_THE_COMMAND = "add them to the engine's command"
_LANGUAGES = (
    _Language(
        "a Python program",
        r".*\.(?:pyw?|ipynb)",
        _run_by("python|uv run") + r"|\A(?:#.*\n|\n)*(?:import [\w.]+$|from [\w.]+ import )",
        _IN_THE_LIST,
    ),
    _Language(
        "a Nix expression",
        r".*\.nix",
        r"\A(?:#.*\n|\n)*\{[\s\w,?]*\b(?:pkgs|config|lib)\b[\s\w,?.]*\}:",
        "add them to the service's ExecStart or its list of extra flags, and rebuild: Nix overwrites the unit",
    ),
    _Language(
        "a Windows batch file",
        r".*\.(?:bat|cmd)",
        r"(?i)\A\s*@echo off",
        f"{_IN_THE_COMMAND}, with ^ at the end of each line that continues",
    ),
    _Language(
        "a PowerShell script",
        r".*\.psm?1",
        _run_by("pwsh|powershell"),
        f"{_IN_THE_COMMAND} or its array of arguments, with a backtick at the end of each line that continues",
    ),
    _Language("a fish script", r".*\.fish", _run_by("fish"), _IN_THE_COMMAND),
    _Language("a JavaScript program", r".*\.(?:[cm]?js|ts)", _run_by("node|deno|bun"), _IN_THE_LIST),
    _Language("a program's source", r".*\.(?:go|rs|rb|pl|lua|java|cs|cpp|c)", _run_by("ruby|perl|lua"), _IN_THE_LIST),
    _Language("Terraform or Nomad HCL", r".*\.(?:tf|tfvars|hcl|nomad)", "(?!)", _IN_THE_LIST),
    _Language("a Makefile or justfile", r"(?:gnu)?makefile|\.?justfile|.*\.(?:mk|just)", "(?!)", _IN_THE_COMMAND),
    _Language("a TOML file", r".*\.toml", "(?!)", "set them as the program that reads it says"),
    _Language("a document", r".*\.(?:md|mdx|rst|html?)", "(?!)", "add them to the file that really starts the engine"),
)
_SHELL = re.compile(r"#![^\n]*\b(?:ba|da|z|k|a)?sh\b")


def refuse_other_languages(document: Document, *, is_pasted: bool) -> None:
    """Refuse a launcher that we do not read, with `BadInput`. A paste can be a command cut out of any of them."""
    text, name = document.text.text, rendered_name(document.path).name
    if is_pasted or _SHELL.match(text):
        return
    for language in _LANGUAGES:
        if re.fullmatch(language.name, name, re.IGNORECASE) or re.search(language.opening, text[:2000], re.MULTILINE):
            flags = flags_in(document.text)
            seen = f" An engine's flags stand on {flags.place}." if flags else ""
            raise BadInput(
                f"{excerpt(document.path.name)} is {language.title}, which is not read or edited.{seen}",
                f"Give the command that it runs as `command`, or `model` and `engine`, for the flags. "
                f"Then {language.where}.",
            )
