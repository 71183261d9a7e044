"""Telling the formats apart, by what a file holds and then by its name."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from roofline_mcp.errors import BadInput
from roofline_mcp.launch.formats import (
    compose,
    dockerfile,
    engine_config,
    kubernetes,
    launchd,
    llama_swap,
    profile,
    script,
    supervisor,
    systemd,
    task,
)
from roofline_mcp.launch.invocation import Document, Invocation
from roofline_mcp.launch.sources import Sources
from roofline_mcp.text import excerpt

Kind = Literal[
    "systemd", "launchd", "supervisor", "compose", "kubernetes", "llama-swap", "task", "engine-config", "dockerfile",
    "profile", "shell",
]  # fmt: skip


@dataclass(frozen=True)
class Format:
    title: str
    # It raises `BadInput` on a syntax error, and `Refused` for a further file outside the allowed paths.
    read: Callable[[Document, Sources], list[Invocation]]
    # A `service` that such a file lacks is a mistake. Elsewhere it may only be the manager's name for the file.
    names_its_services: bool = False


FORMATS: dict[Kind, Format] = {
    "systemd": Format("a systemd unit", systemd.read),
    "launchd": Format("a launchd job", launchd.read),
    "supervisor": Format("a supervisord config", supervisor.read, names_its_services=True),
    "compose": Format("a Compose file", compose.read, names_its_services=True),
    "kubernetes": Format("a Kubernetes manifest", kubernetes.read, names_its_services=True),
    "llama-swap": Format("a llama-swap config", llama_swap.read, names_its_services=True),
    "task": Format("a task with a shell script", task.read),
    "engine-config": Format("an engine's YAML config", engine_config.read),
    "dockerfile": Format("a Dockerfile", dockerfile.read),
    "profile": Format("a profile", profile.read),
    "shell": Format("shell text", script.read),
}
_OTHER_LANGUAGE = re.compile(
    r"(?i).*\.(?:py|ipynb|bat|cmd|ps1|fish|js|nix|tf|toml|md|mk)|(?:gnu)?makefile|justfile|modelfile"
)
_YAML_KEYS: tuple[tuple[str, Kind], ...] = (
    ("apiVersion", "kubernetes"),
    ("services|include", "compose"),
    ("models", "llama-swap"),
    ("|".join(task.SCRIPT_KEYS), "task"),
)
_VALUE = r"""(?:"(?:[^"\\]|\\[\s\S])*+"|'[^']*+'|[^\s(]*+)[ \t]*+(?:[#-].*+)?+$"""
_ONLY_VARIABLES = re.compile(rf"(?m)(?:\s++|#.*+|(?:export )?\w+[ \t]*=[ \t]*{_VALUE})++")


def kind_of(document: Document) -> Kind:
    """The document's format. A language that we do not read is `BadInput`."""
    text, path = document.text.text, document.path
    if _OTHER_LANGUAGE.fullmatch(path.name):
        raise BadInput(
            f"{excerpt(path.name)} is not a kind of launch definition that can be read.",
            "Give the command that it runs as `command`.",
        )
    first = next((line.strip() for line in text.splitlines() if re.match(r"\s*[^\s#;]", line)), "")
    if path.suffix in (".sh", ".bash", ".sbatch", ".slurm") or (text.startswith("#!") and path.suffix != ".env"):
        return "shell"
    if re.match(r"\[[\w:. -]*\w\]", first):
        return "systemd" if re.search(r"(?m)^\s*\[(?:Unit|Service|Container)\]", text) else "supervisor"
    if re.match(r"<(?:\?xml|!DOCTYPE plist|plist)", first):
        return "launchd"
    if re.match(r"(?i)(?:FROM|ARG)\s", first):
        return "dockerfile"
    if path.suffix in (".yaml", ".yml", ".json") or re.match(r"""---|\{\s*(?:"|$)|["']?[\w.-]+["']?:(?:\s|$)""", first):
        keys = (
            kind for key, kind in _YAML_KEYS if re.search(rf"""(?m)^ {{0,4}}["']?(?:{key})["']?\s*:|"{key}":""", text)
        )
        return next(keys, "engine-config")
    return "profile" if ".env" in f".{path.name}" or _ONLY_VARIABLES.fullmatch(text) else "shell"
