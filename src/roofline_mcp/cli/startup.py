"""Building the `Caller` once at start: from the config, the environment, and options before or after a subcommand."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from roofline_mcp import files, urls
from roofline_mcp.backend.caller import Caller
from roofline_mcp.config import Config, load_config
from roofline_mcp.errors import BadInput, ConfigError
from roofline_mcp.policy import Policy
from roofline_mcp.state import Store
from roofline_mcp.text import remember_secret

_DEFAULTS_FILE = Path("inference.env")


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


def operator_caller(
    config: Config,
    *,
    allow_urls: Iterable[str] = (),
    allow_paths: Iterable[Path] = (),
    engine_python: Path | None = None,
    typed_url: str | None = None,
) -> Caller:
    """The caller for either door. `typed_url`, which a person typed, gets INFER_API_KEY if no INFER_URL claims it.

    Raises:
        BadInput: an address or ./inference.env cannot be read.
    """
    policy = Policy.from_config(config).allowing(allow_urls, allow_paths)
    url, profile, key = _read_defaults(policy)
    if key_owner := url or typed_url:
        try:
            policy = policy.with_key(urls.base_url(key_owner), key)
        except BadInput as error:
            raise ConfigError(f"INFER_URL is wrong: {error.problem}", error.next_step) from None
    return Caller(
        config,
        policy,
        Store.default(),
        default_url=url,
        default_profile=profile,
        engine_python=engine_python,
    )


def _read_defaults(policy: Policy) -> tuple[str | None, str | None, str | None]:
    """INFER_URL, INFER_PROFILE and INFER_API_KEY, from the environment or else from ./inference.env."""
    environment = {name: value for name, value in os.environ.items() if name.startswith("INFER_") and value.strip()}
    saved: dict[str, str] = {}
    if os.access(_DEFAULTS_FILE, os.F_OK):
        from roofline_mcp.launch.variables import read_env_file

        saved = read_env_file(policy.launch_path(_DEFAULTS_FILE))
    for source in (environment, saved):
        remember_secret(source.get("INFER_API_KEY"))
    merged = saved | environment
    # A checked-out project can bring that file along, so its address never gets the user's own key.
    url_is_saved = saved.get("INFER_URL") and "INFER_URL" not in environment
    key = (saved if url_is_saved else merged).get("INFER_API_KEY")
    return merged.get("INFER_URL") or None, merged.get("INFER_PROFILE") or None, key
