"""mlx-lm, which lists every model in its cache and loads whichever one a request names."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import anyio.to_thread

from roofline_mcp.engines.processes import EngineProcess, engine_at
from roofline_mcp.engines.server import Server, first_choices
from roofline_mcp.engines.vocabulary_spelling import text_of_tokens
from roofline_mcp.errors import BadInput, Unreachable
from roofline_mcp.json_values import Json, at, list_at, text_at
from roofline_mcp.text import excerpt, listed
from roofline_mcp.wire.client import Exchange

# It stands for the launch's model with its adapter. Any other spelling of that model may load it again, without one.
_LAUNCHED = "default_model"
_FILES_THAT_CHOOSE_THE_PARSER = ("tokenizer_config.json", "chat_template.jinja")
# A process's start is known only to the second, and it reads the model later than that.
_STARTING_S = 1


@dataclass(frozen=True)
class MlxLm(Server):
    # Whether a request with no temperature is known to get the likeliest token each time.
    is_greedy: bool = False

    async def with_safe_model(self, asked: str | None, wishes: Sequence[str | None]) -> Self:
        process = await anyio.to_thread.run_sync(engine_at, self.http.url)
        process = process if process and process.command.engine == self.facts.engine else None
        cached = self.facts.served_models
        # Of folders it lists only the launch's.
        folder = next((name for name in cached if name.startswith("/")), None)
        own = [name for name in (folder, process and process.command.model) if name]
        has_none = bool(process and not own)
        if has_none:
            name = asked or next((wish for wish in wishes if wish in cached), None)
        else:
            name = _LAUNCHED if asked in own else asked or (_LAUNCHED if own or _LAUNCHED in wishes else None)
        if name is None:
            return self.with_facts(model=None, served_models=cached if has_none else (_LAUNCHED, *cached))
        _refuse_a_slip(name, cached, has_none=has_none)
        source = next(iter(own), None) if name == _LAUNCHED else name
        server = self.with_facts(model=name, served_models=(name,), model_source=source)
        return server._as_launched(process) if process else server

    def _as_launched(self, process: EngineProcess) -> Self:
        temperature = str(process.command.values.get("temperature", "0"))
        return replace(self, is_greedy=bool(re.fullmatch(r"0*\.?0*", temperature))).with_facts(
            chat_template=process.command.chat_template,
            has_read_model_files=_are_older(self.facts.model_source, process),
        )

    async def described(self, entry: Json, wanted_model: str | None) -> Self:
        if at((await self.http.exchange("GET", "/health", patience_s=0)).json(), "status") == "unavailable":
            raise Unreachable(
                f"mlx-lm at {self.http.url} answers, but could not load its model or has crashed.",
                "Mend what its log gives after `generation thread died`, such as a `tool_parser_type` that it lacks, "
                "and restart it.",
            )
        return self

    def raw_output_fields(self, *, streamed: bool) -> dict[str, Any]:
        return {} if streamed else {"logprobs": True, "top_logprobs": 1}

    async def raw_output(self, exchange: Exchange) -> str | None:
        # It spells out the likeliest token of each step, and not the one that was drawn.
        temperature = at(exchange.request, "temperature")
        if not (temperature == 0 or (temperature is None and self.is_greedy)):
            return None
        choice = next(iter(first_choices(exchange)), None)
        tokens = [text_at(token, "token") or "" for token in list_at(choice, "logprobs", "content")]
        return text_of_tokens(tokens if at(choice, "finish_reason") == "length" else tokens[:-1]) or None


def _refuse_a_slip(name: str, cached: Sequence[str], *, has_none: bool) -> None:
    """It unloads its model before it looks for the next, and would download one that it does not have."""
    if name in cached or (name.startswith("/") if has_none else name == _LAUNCHED):
        return
    choices = [*([] if has_none else [_LAUNCHED]), *(excerpt(each, 80) for each in cached)]
    raise BadInput(
        f"mlx-lm does not list `{excerpt(name, 80)}`, and would unload its model to look for it. Nothing was sent.",
        f"Give `model` as one of these: {listed(choices)}." if choices else "Give `model` as its folder's whole path.",
    )


def _are_older(folder: str | None, process: EngineProcess) -> bool:
    """Whether the files that choose its parser have stayed as they were when it started."""
    with contextlib.suppress(OSError, ValueError):
        if folder and folder.startswith("/"):
            paths = [Path(folder, name) for name in _FILES_THAT_CHOOSE_THE_PARSER]
            return max(path.stat().st_ctime for path in paths if path.exists()) < process.started + _STARTING_S
    return False
