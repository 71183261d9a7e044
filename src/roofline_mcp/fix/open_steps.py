"""Which steps are still open: not those that the evidence shows to be done already, or impossible in this stack."""

import re
from collections.abc import Callable

from roofline_mcp.catalog.clients import known_clients
from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.catalog.registry import known_releases, registry_for
from roofline_mcp.catalog.versions import is_before
from roofline_mcp.diagnosis.diagnose import Diagnosis
from roofline_mcp.fix.blanks import flags_like
from roofline_mcp.fix.window import larger_window

_NEWEST_BUILD = re.compile(r"(?i)\b(?:latest|newest|nightly|main|master|head)\b")
_FULL_PRECISION_CACHE = re.compile(r"(?i)auto|b?f(?:p|loat)?(?:16|32)")
_EIGHT_BITS_OR_MORE = re.compile(r"(?i)(?<![a-z0-9])(?:b?fp?(?:16|32)|fp8|int8|q8|w8a\d{1,2}|8-?bit)(?![a-z0-9])")
_LONGEST_MODEL_NAME = 200


def is_open(step: str, diagnosis: Diagnosis) -> bool:
    return step not in _IS_OPEN or _IS_OPEN[step](diagnosis)


def may_upgrade_engine(diagnosis: Diagnosis) -> bool:
    """Not when the newest release runs, as far as we know, or was tried in vain."""
    if "any_release" in diagnosis.facts:
        return False
    is_behind = _is_engine_behind(diagnosis)
    return not _NEWEST_BUILD.search(diagnosis.stack.engine_version or "") if is_behind is None else is_behind


def _may_upgrade_client(diagnosis: Diagnosis) -> bool:
    client = known_clients().get(diagnosis.stack.client or "")
    if client is None or client.version is None:
        return True
    return is_before(diagnosis.stack.client_version, client.version) is not False


def _is_engine_behind(diagnosis: Diagnosis) -> bool | None:
    """None where the release, or the engine's newest one, is not known."""
    engine, typed = diagnosis.stack.engine, diagnosis.stack.engine_version
    if not (engine and known_releases(engine)) or registry_for(engine, typed).fit == "unknown":
        return None
    newest = known_releases(engine)[-1]
    # A series, such as 1.0, may be at its last release already.
    return bool(is_before(typed, newest)) and registry_for(engine, typed).version != newest


def _may_lack_tool_parser(diagnosis: Diagnosis) -> bool:
    """An engine that builds its parser has only a switch for it, which new releases turn on by themselves."""
    stack, facts = diagnosis.stack, diagnosis.facts
    parsers = known_engine(stack.engine).parsers if stack.engine else None
    is_seen_off = not facts.keys().isdisjoint(("tool_parser_unset", "signature", "live"))
    if parsers is None or parsers.chosen != "template" or is_seen_off:
        return True
    since = (default.since for default in parsers.defaults if default.since and default.setting in parsers.settings)
    is_default = any(is_before(stack.engine_version, release) is False for release in since)
    return not (is_default or "tool_parser_set" in facts)


def _may_lack_reasoning_parser(diagnosis: Diagnosis) -> bool:
    engine = diagnosis.stack.engine
    takes_a_name = engine is None or known_engine(engine).parsers.chosen == "named"
    return takes_a_name or "reasoning_parser_set" not in diagnosis.facts


def _takes_template(diagnosis: Diagnosis) -> bool:
    """By a flag, or in a place that the engine's own step names."""
    engine = known_engine(diagnosis.stack.engine) if diagnosis.stack.engine else None
    return engine is None or "chat_template" in engine.options or "serve_template" in engine.steps


def _may_speculate(diagnosis: Diagnosis) -> bool:
    """Only a whole launch command, of an engine that turns it on by a flag, shows that it is off."""
    command = diagnosis.stack.command
    if "speculative" in diagnosis.facts or command is None or command.config_file:
        return True
    pattern = known_engine(command.engine).command.speculative_flags
    return not pattern or bool(flags_like(pattern, diagnosis.stack))


def _has_quantized_cache(diagnosis: Diagnosis) -> bool:
    told = (part.kv_cache_type for part in (diagnosis.stack.command, diagnosis.stack.facts) if part)
    is_named = any(kind and not _FULL_PRECISION_CACHE.fullmatch(kind) for kind in told)
    return is_named or "low_precision_cache" in diagnosis.facts


def _may_have_few_bits(diagnosis: Diagnosis) -> bool:
    if not diagnosis.facts.keys().isdisjoint(("low_precision", "very_low_precision")):
        return True
    detected = diagnosis.stack.detection.quantization if diagnosis.stack.detection else None
    names = (diagnosis.stack.model or "", detected.name if detected else "")
    return not any(_EIGHT_BITS_OR_MORE.search(name[-_LONGEST_MODEL_NAME:]) for name in names)


def _serves_the_client(diagnosis: Diagnosis) -> bool:
    """Whether the engine's release has the API that the client speaks."""
    stack = diagnosis.stack
    client = known_clients().get(stack.client or "")
    if not (client and stack.front):
        return True
    gaps = known_engine(stack.front).api_gaps
    return not any(
        client.api in gap.apis and (not gap.until or is_before(stack.engine_version, gap.until)) for gap in gaps
    )


_IS_OPEN: dict[str, Callable[[Diagnosis], bool]] = {
    "upgrade_engine": may_upgrade_engine,
    "upgrade_old_engine": lambda diagnosis: bool(_is_engine_behind(diagnosis)),
    "change_engine_release": may_upgrade_engine,
    "change_client_release": _may_upgrade_client,
    "set_tool_parser": _may_lack_tool_parser,
    "set_reasoning_parser": _may_lack_reasoning_parser,
    "serve_template": _takes_template,
    "raise_context": lambda diagnosis: larger_window(diagnosis) is not None,
    "speculation_off": _may_speculate,
    "unquantize_cache": _has_quantized_cache,
    "use_more_bits": _may_have_few_bits,
    # A report that compares the two ways may mean that the whole reply is the one that fails.
    "stream_off": lambda diagnosis: "only_streamed" in diagnosis.facts or "compares_modes" not in diagnosis.facts,
    "bypass_proxy": _serves_the_client,
}
