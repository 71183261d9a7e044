"""The operator's config: the only place that grants anything."""

import itertools
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from roofline_mcp import files, urls
from roofline_mcp.errors import BadInput, ConfigError
from roofline_mcp.text import did_you_mean, excerpt

MANAGERS = ("systemd", "compose", "supervisor", "kubernetes", "process", "command")
_LARGEST_CONFIG = 1_000_000
_BACKEND_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


@dataclass(frozen=True)
class Backend:
    name: str
    url: str
    api_key_env: str | None = None
    launch_file: Path | None = None
    manager: str | None = None
    service: str | None = None
    restart_command: tuple[str, ...] = ()
    engine_python: Path | None = None
    ready_timeout_s: float = 1200
    approval: str = "ask"
    # How to call the manager, such as ("sudo", "systemctl") or ("kubectl", "--context", "lab").
    manager_command: tuple[str, ...] = ()
    # Where the engine's output goes, when the manager does not keep it.
    log_file: Path | None = None
    # The config's own folder, which the operator's commands run in.
    folder: Path | None = None

    @property
    def compose_options(self) -> dict[str, list[Path]]:
        """The paths that `manager_command` gives Compose, by `--file`, `--env-file` and `--project-directory`."""
        command = self.manager_command if self.manager == "compose" else ()
        words = [part for word in command for part in (word.split("=", 1) if word.startswith("--") else [word])]
        options: dict[str, list[Path]] = {}
        for flag, value in itertools.pairwise("--file" if word == "-f" else word for word in words):
            if flag in ("--file", "--env-file", "--project-directory"):
                options.setdefault(flag, []).append((self.folder or Path()).absolute() / value)
        return options


@dataclass(frozen=True)
class Config:
    path: Path | None = None
    allow_urls: tuple[str, ...] = ()
    allow_paths: tuple[Path, ...] = ()
    backends: Mapping[str, Backend] = field(default_factory=dict)

    @property
    def can_restart(self) -> bool:
        return any(backend.manager for backend in self.backends.values())

    def backend(self, name: str) -> Backend:
        """The backend of that name. An unknown name is `BadInput`."""
        if name in self.backends:
            return self.backends[name]
        advice = did_you_mean(name, self.backends) if self.backends else "Give `url`, or run `roofline-mcp init`."
        raise BadInput(f"The config has no backend `{excerpt(name, 60)}`.", advice)


def xdg_folder(variable: str, fallback: str) -> Path:
    """This program's folder under an XDG base directory. A relative base is ignored, as the specification says."""
    base = Path(os.environ.get(variable, ""))
    return (base if base.is_absolute() else Path.home() / fallback) / "roofline-mcp"


def config_path(given: Path | None = None) -> Path:
    named = given or os.environ.get("ROOFLINE_CONFIG")
    return files.expand_home(named).absolute() if named else xdg_folder("XDG_CONFIG_HOME", ".config") / "config.toml"


def load_config(given: Path | None = None) -> Config:
    """The given or the default config. A mistake, or a named file that is missing, is a `ConfigError`."""
    path = config_path(given)
    if not (given or os.environ.get("ROOFLINE_CONFIG") or os.access(path, os.F_OK)):
        return Config()
    try:
        text = files.read_text(path, _LARGEST_CONFIG)
    except BadInput as error:
        raise ConfigError(f"The config {error.problem}", error.next_step) from None
    try:
        document = tomllib.loads(re.sub(r"\r+\n?", "\n", text))
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply to read.", "Check the path, and its brackets.") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {excerpt(str(error))}.", _toml_advice(text)) from None
    top = _Table(document, path, "")
    tables = top.take("backends", dict, "a table, as in [backends.NAME]") or {}
    config = Config(
        path=path,
        allow_urls=tuple(top.to_url("allow_urls", url) for url in top.texts("allow_urls")),
        allow_paths=tuple(top.to_path(folder) for folder in top.texts("allow_paths")),
        backends={name: _read_backend(name, table, path) for name, table in tables.items()},
    )
    top.refuse_unknown_keys()
    return config


def _toml_advice(text: str) -> str:
    settings = re.sub(r"(?m)(?:^|\s)#.*", "", text)
    if "```" in settings:
        return "Take out the lines with ```, which came along from a Markdown page."
    if re.search("[“”‘’]", settings):
        return "Replace the curly quotes with straight ones."
    if re.search("[\u00a0\u200b\u202f\u3000]", settings):
        return "Replace the no-break or other unusual spaces with plain ones."
    return "Correct that line; text needs quotes."


def _read_backend(name: str, values: object, path: Path) -> Backend:
    if not isinstance(values, dict) or not _BACKEND_NAME.fullmatch(name):
        raise ConfigError(
            f"{path}: `{excerpt(name, 60)}` under [backends] is not a backend.",
            "Start each one with [backends.NAME], using letters, digits, `-` and `_`.",
        )
    table = _Table(values, path, f" in [backends.{name}]")
    url = table.text("url")
    backend = Backend(
        name=name,
        url=table.to_url("url", url) if url else "",
        api_key_env=table.text("api_key_env"),
        launch_file=table.path("launch_file"),
        manager=table.choice("manager", MANAGERS),
        service=table.text("service"),
        restart_command=table.command("restart_command"),
        engine_python=table.path("engine_python"),
        ready_timeout_s=table.seconds("ready_timeout_s") or Backend.ready_timeout_s,
        approval=table.choice("approval", ("ask", "standing")) or Backend.approval,
        manager_command=table.command("manager_command"),
        log_file=table.path("log_file"),
        folder=path.parent,
    )
    table.refuse_unknown_keys()
    if not url:
        raise table.mistake("url", "is missing", 'Add url = "http://127.0.0.1:8000", with your address.')
    if backend.api_key_env and not re.fullmatch(r"[A-Za-z_]\w*", backend.api_key_env):
        raise table.mistake("api_key_env", "is not a variable's name", "Name the variable that holds the key.")
    if backend.restart_command and backend.manager != "command":
        raise table.mistake("restart_command", "would never be run", 'Set manager = "command", or take it out.')
    if backend.manager == "command" and not backend.restart_command:
        raise table.mistake("restart_command", "is missing", 'Add restart_command = ["./restart.sh"].')
    return backend


class _Table:
    """One TOML table, read key by key, so that the keys left over are the misspelt ones."""

    def __init__(self, values: dict[str, Any], path: Path, place: str) -> None:
        self._values, self._path, self._place = values, path, place
        self._known: set[str] = set()

    def mistake(self, key: str, problem: str, next_step: str) -> ConfigError:
        return ConfigError(f"{self._path}: `{excerpt(key, 60)}`{self._place} {problem}.", next_step)

    def take(self, key: str, kind: type | tuple[type, ...], described: str) -> Any:
        self._known.add(key)
        value = self._values.get(key)
        if value is not None and (isinstance(value, bool) or not isinstance(value, kind)):
            raise self.mistake(key, "has the wrong type", f"Make it {described}.")
        return value

    def text(self, key: str) -> str | None:
        value = str(self.take(key, str, "text in quotes") or "").strip()
        if "\N{REPLACEMENT CHARACTER}" in value:
            raise self.mistake(key, "holds a letter that is not saved as UTF-8", "Save the file as UTF-8.")
        if re.search("[\0-\x1f]", value):
            raise self.mistake(key, "holds a control character", "Write a backslash as `\\\\`, or use single quotes.")
        return value or None

    def texts(self, key: str) -> tuple[str, ...]:
        described = 'a list of texts, like ["one", "two"]'
        items = self.take(key, list, described) or []
        if not all(isinstance(item, str) and item and "\0" not in item for item in items):
            raise self.mistake(key, "has an empty or unquoted item", f"Make it {described}.")
        return tuple(items)

    def choice(self, key: str, choices: tuple[str, ...]) -> str | None:
        value = self.text(key)
        if value is not None and value not in choices:
            raise self.mistake(key, f"cannot be `{excerpt(value, 40)}`", did_you_mean(value, choices))
        return value

    def seconds(self, key: str) -> float | None:
        value = self.take(key, (int, float), "a number of seconds, without quotes")
        if value is not None and not 0 < value < float("inf"):
            raise self.mistake(key, "is not above zero", "Give a number of seconds.")
        return None if value is None else float(value)

    def command(self, key: str) -> tuple[str, ...]:
        words = self.texts(key)
        if len(words) == 1 and re.search(r"\s", words[0]) and not os.access(self.to_path(words[0]), os.F_OK):
            raise self.mistake(key, "is one word with spaces, and no shell splits it", 'Write it like ["sudo", "cmd"].')
        return (os.path.expanduser(words[0]), *words[1:]) if words else ()  # noqa: PTH111 (a Path would lose `./`)

    def path(self, key: str) -> Path | None:
        value = self.text(key)
        return self.to_path(value) if value else None

    def to_path(self, value: str) -> Path:
        # Relative to the config, because an MCP client chooses the working directory.
        return self._path.parent / files.expand_home(value)

    def to_url(self, key: str, value: str) -> str:
        try:
            return urls.base_url(value)
        except BadInput as error:
            raise self.mistake(key, f"is wrong: {error.problem.rstrip('.')}", error.next_step) from None

    def refuse_unknown_keys(self) -> None:
        for key in sorted(self._values.keys() - self._known):
            misplaced = self._place and key in ("allow_urls", "allow_paths")
            advice = "Move it above the first [backends.NAME]." if misplaced else did_you_mean(key, self._known)
            raise self.mistake(key, "is not a setting", advice)
