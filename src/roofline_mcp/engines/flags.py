"""The few settings that a fix may change, and the flags or the keys of a file that give them to an engine."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Literal, get_args

from roofline_mcp.catalog.engine_command import Option
from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.catalog.registry import AUTO
from roofline_mcp.catalog.versions import is_before
from roofline_mcp.vocabulary import Front

Setting = Literal[
    "tool_parser",
    "reasoning_parser",
    "chat_template",
    "chat_template_name",
    "chat_template_content_format",
    "chat_template_kwargs",
    "tokenizer_mode",
    "jinja",
    "reasoning_format",
    "thinking_opens",
    "thinking_closes",
    "output_limit",
]
# The options behind those settings.
CHANGEABLE = (*get_args(Setting), "auto_tool_choice", "inline_template", "skip_chat_parsing")
# True and False switch a flag on and off, and None takes it out.
Wanted = str | bool | None


@dataclass(frozen=True)
class ParserSettings:
    """All that a fix may change. None leaves a setting as it is, and one that the engine lacks is ignored."""

    tool_parser: str | None = None
    reasoning_parser: str | None = None
    # The path of a Jinja file.
    chat_template: str | None = None
    # SGLang: which of the tokenizer's named templates to use.
    chat_template_name: str | None = None
    chat_template_content_format: str | None = None
    # A JSON object as text. It takes the place of the launch's own, so it must hold what that should keep.
    chat_template_kwargs: str | None = None
    tokenizer_mode: str | None = None
    # llama.cpp: True renders and parses chats with the Jinja template, so it also undoes --skip-chat-parsing.
    jinja: bool | None = None
    # False where that is known to be on, so that the flags say so: it may come from a variable or a file.
    skip_chat_parsing: bool | None = None
    reasoning_format: str | None = None
    # The markers, for an engine whose one reasoning parser is told what to look for.
    thinking_opens: str | None = None
    thinking_closes: str | None = None
    # The limit for requests that set none, where the engine's own is too low for a call.
    output_limit: str | None = None
    # The settings to take out of a launch definition.
    unset: frozenset[Setting] = frozenset()

    def __or__(self, later: "ParserSettings") -> "ParserSettings":
        """These settings, with each one that `later` gives in its place."""
        return replace(self, **{each.name: value for each in fields(later) if (value := getattr(later, each.name))})


def wanted_options(engine: Front, settings: ParserSettings) -> dict[str, Wanted]:
    """What the settings ask of each of the engine's options, in the order in which we write them."""
    known = known_engine(engine)
    wanted: dict[str, Wanted] = dict.fromkeys(settings.unset)
    for setting in fields(settings):
        value = getattr(settings, setting.name)
        if isinstance(value, str | bool):
            is_default = value == AUTO and setting.name.endswith("_parser") and known.parsers.is_auto_by_default
            wanted[setting.name] = None if is_default else value
    if "tool_parser" in wanted:
        # vLLM refuses tools with only the parser, and refuses to start with only the switch.
        switch = known.options.get("auto_tool_choice")
        if wanted["tool_parser"] in (None, known.parsers.parses_nothing):
            wanted["auto_tool_choice"] = None
        elif switch and not switch.is_needless:
            wanted["auto_tool_choice"] = True
    if "chat_template" in wanted:
        wanted["inline_template"] = None
    if settings.jinja:
        wanted["skip_chat_parsing"] = False
    wanted |= {name: None for name, option in known.options.items() if wanted.get(option.gives_way_to or "")}
    return {name: wanted[name] for name in known.options if name in wanted}


def flags_for(engine: Front, settings: ParserSettings) -> list[str]:
    """The words that give these settings to a fresh command. Those that live in a file are not among them."""
    words = []
    for name, value in wanted_options(engine, settings).items():
        option = known_engine(engine).options[name]
        if value and option.spellings:
            words += [option.flag] if value is True else [option.flag, value]
        elif getattr(settings, name, None) is False:
            words += option.negations[:1]
    return words


def settings_in_words(engine: Front, settings: ParserSettings) -> str:
    """The flags and the keys of files, to follow "Start it with". Empty if there is nothing to set."""
    flags, by_file, twins = flags_for(engine, settings), dict[str, list[str]](), list[Option]()
    for name, value in wanted_options(engine, settings).items():
        option = known_engine(engine).options[name]
        if value and option.file and option.spellings:
            twins.append(option)
        elif value and option.file:
            shown = "true" if value is True else value
            by_file.setdefault(option.file, []).append(f"`{option.flag}` set to `{shown}`")
    in_files = [f"{' and '.join(keys)} in {file}" for file, keys in by_file.items()]
    return ", and ".join([f"`{shlex.join(flags)}`{_as_keys(twins)}", *in_files] if flags else in_files)


def _as_keys(options: Sequence[Option]) -> str:
    """Where flags can also be set in a file, which is where most people keep them."""
    if not options:
        return ""
    keys = " and ".join(f"`{'.'.join(option.key)}`" for option in options[:2])
    return f" (in {options[0].file}: {keys}{', and so on' if options[2:] else ''})"


def takes_option(engine: Front, version: str | None, name: str) -> bool:
    """A release that is not known is taken to be the newest."""
    option = known_engine(engine).options.get(name)
    return option is not None and not (option.since and is_before(version, option.since))


def model_flag(engine: Front, *, is_repository: bool) -> list[str]:
    """The flag that goes before a model's name in a fresh command, if one does."""
    known = known_engine(engine)
    if known.command.bare_model == "preferred":
        return []
    option = "model_repository" if is_repository and "model_repository" in known.options else "model"
    return [known.options[option].flag]
