"""Mistakes in a launch command that a change of parser would leave in place."""

import re
from collections import Counter
from collections.abc import Iterator

from roofline_mcp.catalog.engine_command import Option
from roofline_mcp.catalog.engines import known_engine, known_engines, title_of
from roofline_mcp.catalog.launchers import launchers
from roofline_mcp.catalog.registry import Registry, name_mistake
from roofline_mcp.engines.arguments import EngineCommand, Occurrence, find_option
from roofline_mcp.engines.flags import CHANGEABLE
from roofline_mcp.launch.definition import Launch
from roofline_mcp.launch.started import Started
from roofline_mcp.text import excerpt
from roofline_mcp.vocabulary import KINDS, Front


def review(launch: Launch) -> list[str]:
    started, engine = launch.started, launch.command.front
    title, options = title_of(engine), known_engine(engine).options
    warnings = [warning for found in started.occurrences if (warning := _misspelt(found, engine))]
    counts = Counter(found.option for found in started.occurrences if found.option and found.flag)
    warnings += [
        f"{option.flag} is given {count} times, and the last one wins."
        for option, count in counts.items()
        if count > 1 and option.name not in ("api_key", "runner")
    ]
    warnings += [
        f"`{excerpt(word, 80)}` is one argument, so {title} does not take it for a flag. Split it at its spaces."
        for word in started.argv
        if word.lstrip().startswith("--") and " " in word.partition("=")[0]
    ]
    syntax = known_engine(engine).command
    if syntax.config.replaces_flags and launch.command.config_file and len(launch.command.flags) > 1:
        warnings.append(f"With {options['config_file'].flag}, {title} ignores every other flag.")
    if started.config and not (syntax.takes_underscores or syntax.config.sections):
        keys = [key for key in started.config.root.entries if "_" in key]
        warnings += [f"{title} refuses the key `{excerpt(key, 60)}`: write it with dashes." for key in keys]
    if launch.command.values.get("leaves_chat_to_router"):
        warnings.append(f"A gRPC worker parses nothing. Give the launch of {title}'s router, which does.")
    if (
        launch.command.auto_tool_choice
        and not launch.command.tool_parser
        and not options["auto_tool_choice"].is_needless
    ):
        warnings.append(
            f"{title} does not start with {options['auto_tool_choice'].flag} and no {options['tool_parser'].flag}."
        )
    left_out = (option for option in options.values() if option.name not in launch.command.values)
    warnings += [option.if_left_out for option in left_out if option.if_left_out and not started.unknown_words]
    if launch.command.template_is_literal:
        warnings.append(
            f"{title} takes the value of {options['inline_template'].flag} for the template's text, so every prompt "
            f"is just `{excerpt(launch.command.chat_template or '', 80)}`. Take it out, or give the file's content."
        )
    elif launch.command.chat_template_is_inline and re.fullmatch(r"[\w.-]{1,40}", launch.command.chat_template or ""):
        warnings.append(
            f"--chat-template {launch.command.chat_template} replaces the model's own template with a built-in one, "
            "which may never show it the tools. Take it out, or give a file as `chat_template`."
        )
    warnings += [
        f"No file that was read sets {excerpt(word.value.shown, 60)}, so any flags in it are unknown."
        for word in started.unknown_words
    ]
    presets = launchers().preset
    if presets.flag in launch.command.flags or presets.variable in started.environ:
        warnings.append(f"Each model has settings of its own in the file behind {presets.flag}. Name it as `file`.")
    return list(dict.fromkeys((*warnings, *_look_alikes(started))))


def misspelt_flags(launch: Launch) -> list[str]:
    """Those that the engine refuses or ignores as they are written. `review` has a warning for each."""
    found = (each for each in launch.started.occurrences if _misspelt(each, launch.command.front))
    return list(dict.fromkeys(excerpt(each.flag, 60) for each in found))


def _look_alikes(started: Started) -> list[str]:
    """What a word processor or a web page leaves in a copied command."""
    for slot in [slot for word in started.invocation.words for slot in word.slots[:1]]:
        around = slot.spot.source.text[max(slot.spot.start - 1, 0) : slot.spot.start + 1]
        if re.search("[\xa0“‘–—]", around):
            return [f"A no-break space, a curly quote or a long dash is on {slot.spot.place}. Type a plain one."]
    return []


def _misspelt(found: Occurrence, engine: Front) -> str | None:
    flag, title = excerpt(found.flag, 60), title_of(engine)
    if found.option:
        is_bare = found.value is None and found.option.is_carried_over
        return f"{flag} has no value, so {title} does not start." if is_bare else None
    syntax, spelling = known_engine(engine).command, found.flag.replace("_", "-")
    if spelling in syntax.dropped_flags:
        return f"{title} has dropped {flag}, and its current releases do not start with it. Take it out."
    if found.joined and find_option(engine, found.flag):
        return f"{title} does not read `{flag}=VALUE`. Put a space in place of the `=`."
    dashed = found.flag.lstrip("-").replace("_", "-")
    if own := find_option(engine, f"--{dashed}") or find_option(engine, f"--{dashed.replace('-', '_')}"):
        is_refused = found.flag.startswith("--") and not _is_handed_on(own, engine)
        return f"{title} refuses {flag}: write {own.flag}." if is_refused else None
    if syntax.has_unlisted_flags or not spelling.startswith("--"):
        return None
    return _carried_over(found, engine)


def _is_handed_on(option: Option | None, engine: Front) -> bool:
    """Whether the flag is left to the engine that a worker runs, whose spellings then count."""
    return bool(known_engine(engine).command.runs_engines) and not (option and option.name in CHANGEABLE)


def _carried_over(found: Occurrence, engine: Front) -> str | None:
    spelling = found.flag.replace("_", "-")
    for other in known_engines():
        for option in other.options.values():
            # A flag that is made from a file's key, such as `--reasoning`, is too plain to be one engine's alone.
            if option.is_carried_over and not option.key and spelling in option.spellings:
                own = known_engine(engine).options.get(option.name)
                if _is_handed_on(own, engine):
                    return None
                if own and known_engine(engine).command.runs_engines:
                    return f"{title_of(engine)} does not use {found.flag}. Write {own.flag}."
                advice = f"Write {own.flag}." if own and own.spellings else "Take it out."
                return (
                    f"{found.flag} is a flag of {other.title}, and {title_of(engine)} does not start with it. {advice}"
                )
    return None


def unknown_names(command: EngineCommand, registry: Registry) -> Iterator[str]:
    """A sentence for each parser that the command names and its release lacks. A plugin may bring any name."""
    for kind in () if command.has_parser_plugin else KINDS:
        name = command.parser(kind)
        # A variable that no file sets stays as its name, and may hold any parser's.
        if name and not re.search("[${]", name) and (mistake := name_mistake(registry, kind, name)):
            yield f"Before this change: {' '.join(mistake)}"
