"""The text of a first config, from the engines that run here."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from roofline_mcp import urls
from roofline_mcp.clients.setup import literal, toml_table
from roofline_mcp.engines.processes import EngineProcess, find_engines
from roofline_mcp.errors import BadInput, Refused
from roofline_mcp.restart.discovery import Management, discover, further_paths


def first_config(url: str | None) -> str:
    """One backend for each engine that serves chats, or for the one at `url`. No server is contacted.

    Raises:
        BadInput: no engine runs here, and there is no `url`.
    """
    address = url and urls.base_url(url)
    engines = [engine for engine in find_engines() if engine.url and engine.command.generates]
    engines = [engine for engine in engines if not address or urls.same_server(engine.url or "", address)]
    if not engines and address:
        advice = Management(
            advice="Its engine is not on this machine. Add launch_file and a manager to allow restarts."
        )
        return _table("main", {"url": address}, advice)
    if not engines:
        raise BadInput(
            "No engine runs on this machine.", "Start it first, or give its address: `roofline-mcp init URL`."
        )
    # Of several that ask for one port, the oldest has it.
    by_url = {engine.url: engine for engine in reversed(engines)}
    found = [(engine, discover(engine)) for engine in reversed(by_url.values())]
    tables = [_engine_table(engine, management, has_others=len(found) > 1) for engine, management in found]
    paths = sorted({path for _, management in found for path in further_paths(management)})
    return "\n".join([f"allow_paths = {literal(paths)}\n", *tables] if paths else tables)


def save_new(path: Path, text: str) -> None:
    """Write a private file. One that exists, or cannot be written, is `Refused`."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(text.encode(errors="replace"))
    except OSError as error:
        problem = "exists already" if os.path.lexists(path) else f"cannot be written ({error.strerror})"
        raise Refused(f"{path} {problem}. Nothing was changed.", "Copy what you need from the text above.") from None


def _engine_table(engine: EngineProcess, management: Management, *, has_others: bool) -> str:
    url = engine.url or ""
    name = engine.command.engine.replace(".", "-") + (f"-{urls.port(url)}" if has_others else "")
    settings = {"url": url, "api_key_env": _key_variable(engine), "engine_python": engine.python}
    return _table(name, settings, management)


def _key_variable(engine: EngineProcess) -> str | None:
    if not engine.command.api_key:
        return None
    names = [name for name, value in {**engine.environ, **os.environ}.items() if value == engine.command.api_key]
    # Those two usually hold a paid service's key, and may do so again tomorrow.
    usable = [name for name in names if re.fullmatch(r"(?!ANTHROPIC_|OPENAI_)[A-Za-z_]\w*", name)]
    return usable[0] if usable else "INFER_API_KEY"


def _table(name: str, settings: Mapping[str, object], management: Management) -> str:
    found = {key: value for key, value in {**settings, **vars(management)}.items() if value and key != "advice"}
    text = toml_table(f"backends.{name}", found).lstrip()
    if management.manager:
        text += 'approval = "ask"  # "standing" approves every parser change of this backend in advance\n'
    return f"{text}# {management.advice}\n" if management.advice else text
