"""The operator's options, which may stand before or after any subcommand."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from roofline_mcp import files
from roofline_mcp.backend.caller import Caller
from roofline_mcp.cli.startup import operator_caller
from roofline_mcp.config import load_config


def operator_options() -> list[click.Parameter]:
    def option(flag: str, metavar: str, help_text: str) -> click.Option:
        return click.Option([flag], metavar=metavar, help=help_text, multiple=True, expose_value=False, callback=_keep)

    return [
        option("--config", "FILE", "The config, in place of $ROOFLINE_CONFIG or the default one."),
        option("--allow-url", "URL", "Also allow this origin. Repeatable."),
        option("--allow-path", "DIR", "Also allow launch files under this folder. Repeatable."),
        option("--engine-python", "PYTHON", "The interpreter that has the engine installed, for proofs."),
    ]


def _keep(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> None:
    # `meta` is shared by the group and its subcommand.
    context.meta.setdefault(option.opts[0], []).extend(values)


def given_path(flag: str) -> Path | None:
    values: list[str] = click.get_current_context().meta.get(flag, [])
    return files.expand_home(values[-1]).absolute() if values else None


def caller_from_options(*, typed_urls: Iterable[str] = (), typed_paths: Iterable[Path] = ()) -> Caller:
    """What a person typed is allowed, and the first typed address is the one that INFER_API_KEY may be for.

    Raises:
        BadInput: the config or an option has a mistake.
    """
    meta: dict[str, Any] = click.get_current_context().meta
    typed_urls = list(typed_urls)
    return operator_caller(
        load_config(given_path("--config")),
        allow_urls=[*meta.get("--allow-url", []), *typed_urls],
        allow_paths=[*map(Path, meta.get("--allow-path", [])), *typed_paths],
        engine_python=given_path("--engine-python"),
        typed_url=typed_urls[0] if typed_urls else None,
    )
