"""Building the `Caller` once at start, from the operator's config, options and environment."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from roofline_mcp import urls
from roofline_mcp.backend.caller import Caller
from roofline_mcp.config import Config
from roofline_mcp.errors import BadInput, ConfigError
from roofline_mcp.policy import Policy
from roofline_mcp.redaction import remember_secret
from roofline_mcp.state import Store

_DEFAULTS_FILE = Path("inference.env")


@dataclass(frozen=True)
class _Defaults:
    url: str | None
    profile: str | None
    key: str | None = field(repr=False)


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
    defaults = _read_defaults(policy)
    if key_owner := defaults.url or typed_url:
        try:
            policy = policy.with_key(urls.base_url(key_owner), defaults.key)
        except BadInput as error:
            raise ConfigError(f"INFER_URL is wrong: {error.problem}", error.next_step) from None
    return Caller(
        config,
        policy,
        Store.default(),
        default_url=defaults.url,
        default_profile=defaults.profile,
        engine_python=engine_python,
    )


def _read_defaults(policy: Policy) -> _Defaults:
    environment = {name: value for name, value in os.environ.items() if name.startswith("INFER_") and value.strip()}
    saved: dict[str, str] = {}
    if os.access(_DEFAULTS_FILE, os.F_OK):
        from roofline_mcp.launch.envfile import read_env_file

        saved = read_env_file(policy.launch_path(_DEFAULTS_FILE))
    for source in (environment, saved):
        remember_secret(source.get("INFER_API_KEY"))
    merged = saved | environment
    # A checked-out project can bring that file along, so its address never gets the user's own key.
    url_is_saved = saved.get("INFER_URL") and "INFER_URL" not in environment
    key = (saved if url_is_saved else merged).get("INFER_API_KEY")
    return _Defaults(merged.get("INFER_URL") or None, merged.get("INFER_PROFILE") or None, key)
