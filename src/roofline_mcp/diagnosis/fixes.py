"""The fix for a cause, fitted to the engine, model and client. Every word of it comes from the catalog."""

import shlex

from roofline_mcp.catalog.causes import causes
from roofline_mcp.catalog.clients import known_clients
from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.catalog.registry import Registry, first_release_with, registry_for, replacement_for
from roofline_mcp.catalog.versions import release_order
from roofline_mcp.diagnosis.parsers import ParserChoice, advise
from roofline_mcp.diagnosis.scores import Score
from roofline_mcp.diagnosis.situation import Situation
from roofline_mcp.engines.flags import ParserSettings, flags_for
from roofline_mcp.models.recommendation import Recommendation
from roofline_mcp.text import nearest
from roofline_mcp.vocabulary import KINDS, Kind

Fix = tuple[str, list[str]]

_PARSER_CAUSES: dict[str, Kind] = {
    "tool_parser_missing": "tool",
    "tool_parser_wrong": "tool",
    "reasoning_parser_missing": "reasoning",
    "reasoning_parser_wrong": "reasoning",
}
_WHAT_EACH_GIVES = (
    "With it, thinking goes to its own field; without it, `content` keeps the raw text, which suits collecting "
    "training data."
)


def fix_for(score: Score, situation: Situation, parsers: ParserChoice) -> Fix:
    """The text to show, and the engine's flags where the fix is a change of them."""
    own = next((reason for reason in score.own_reasons if reason.rule.fix), None)
    release = next((f" Fixed in {reason.fixed_in}." for reason in score.own_reasons if reason.fixed_in), "")
    text, flags = _flag_fix(score.cause, situation, parsers) or ("", [])
    if own and not (flags and score.cause in _PARSER_CAUSES):
        return " ".join(filter(None, (own.rule.fix, text))) + release, flags
    return (text or _general_fix(score.cause, situation)) + release, flags


def _general_fix(name: str, situation: Situation) -> str:
    cause = causes()[name]
    client = known_clients().get(situation.client or "")
    fitted = [
        situation.engine and known_engine(situation.engine).fixes.get(name),
        cause.fix_for.get(situation.proxy or ""),
        client.fixes.get(name) if client else None,
    ]
    return " ".join(filter(None, fitted)) or cause.fix


def _flag_fix(cause: str, situation: Situation, parsers: ParserChoice) -> Fix | None:
    if cause == "parser_name_unknown":
        return _spelling_fix(parsers, parsers.registry) if parsers.registry else None
    if cause not in _PARSER_CAUSES:
        return None
    if situation.engine == "llamacpp":
        return _llamacpp_fix(cause, situation)
    if parsers.advice is None:
        return _fix_for_each_engine(_PARSER_CAUSES[cause], situation, parsers)
    return _parser_fix(cause, parsers.advice, parsers)


def _parser_fix(cause: str, advice: Recommendation, parsers: ParserChoice) -> Fix | None:
    kind = _PARSER_CAUSES[cause]
    wanted, in_use = (
        (advice.tool_parser, parsers.tool) if kind == "tool" else (advice.reasoning_parser, parsers.reasoning)
    )
    needs = "".join(f" {need}" for need in advice.needs[:1] if kind == "tool")
    if not wanted and cause == "reasoning_parser_wrong" and advice.tool_parser and in_use.is_set:
        return "Take `--reasoning-parser` out of the launch command: this model does not think.", advice.flags
    if not wanted or (in_use.is_set and wanted == in_use.name):
        return None
    text = f"Start the engine with `{shlex.join(advice.flags)}`.{needs}"
    return f"{text} {_WHAT_EACH_GIVES}" if cause == "reasoning_parser_missing" else text, advice.flags


def _llamacpp_fix(cause: str, situation: Situation) -> Fix | None:
    if cause == "tool_parser_missing":
        flags = flags_for("llamacpp", ParserSettings(jinja=True))
        if situation.command and situation.command.skip_chat_parsing:
            return "Start llama-server with `--jinja` and without `--skip-chat-parsing`.", flags
        return (
            "Start llama-server with `--jinja`, without `--no-jinja`, `LLAMA_ARG_JINJA=0` or `--skip-chat-parsing`.",
            flags,
        )
    if cause == "reasoning_parser_missing":
        return _general_fix(cause, situation), flags_for(
            "llamacpp", ParserSettings(jinja=True, reasoning_format="deepseek")
        )
    return None


def _fix_for_each_engine(kind: Kind, situation: Situation, parsers: ParserChoice) -> Fix | None:
    choices = []
    for registry in (registry_for("vllm"), registry_for("sglang")):
        advice = advise(situation.detection, parsers.output, parsers.thinking_style, registry)
        if advice.tool_parser if kind == "tool" else advice.reasoning_parser:
            choices.append(f"on {registry.title}, `{shlex.join(advice.flags)}`")
    closing = f" {_WHAT_EACH_GIVES}" if kind == "reasoning" else ""
    return (f"Start the engine with these flags: {'; '.join(choices)}.{closing}", []) if choices else None


def _spelling_fix(parsers: ParserChoice, registry: Registry) -> Fix | None:
    for kind in KINDS:
        name = (parsers.tool if kind == "tool" else parsers.reasoning).name
        if not name or not registry.names(kind) or name in registry.names(kind):
            continue
        advised = parsers.advice and (parsers.advice.tool_parser if kind == "tool" else parsers.advice.reasoning_parser)
        respelled = replacement_for(registry.engine, kind, name, registry.version)
        release = first_release_with(registry.engine, kind, name)
        is_later = release and registry.version and not respelled and _is_after(release, registry.version)
        better = respelled or advised or (None if is_later else nearest(name, registry.names(kind)))
        settings = ParserSettings(tool_parser=better) if kind == "tool" else ParserSettings(reasoning_parser=better)
        flags = flags_for(registry.engine, settings)
        steps = [f"In {registry.title} use `{shlex.join(flags)}`."] if flags else []
        steps += [f"The name `{name}` needs an upgrade: release {release} has it."] if is_later else []
        if steps:
            return " ".join(steps), flags
    return None


def _is_after(release: str, other: str) -> bool:
    return release_order(release) > release_order(other)
