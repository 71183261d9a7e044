"""Images that make their engine's command from variables, read as the command that they make."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from roofline_mcp.catalog.families import family_for_name
from roofline_mcp.catalog.launchers import Wrapper, launchers
from roofline_mcp.catalog.purposes import other_purpose
from roofline_mcp.catalog.versions import is_before
from roofline_mcp.engines.arguments import find_option, is_flag
from roofline_mcp.engines.programs import Program, engine_of_flags, engine_of_image, program_name
from roofline_mcp.launch import placement
from roofline_mcp.launch.invocation import Invocation, Patch
from roofline_mcp.launch.sources import Sources
from roofline_mcp.launch.traced import Traced
from roofline_mcp.launch.words import split_words, texts
from roofline_mcp.vocabulary import Engine


def wrapper_of(image: str | None, environ: Mapping[str, Traced], argv: Sequence[str] = ()) -> Wrapper | None:
    """The wrapper that a container runs, if it serves a model to chat with."""
    for wrapper in launchers().wrapper:
        model = _model_of(wrapper, image, environ)
        if model and other_purpose(model, None):
            continue
        has_its_settings = not environ.keys().isdisjoint(
            (wrapper.arguments_variable, *wrapper.older_variables.values())
        )
        # Its makers also publish images for speech, vision and much else under the same prefix.
        is_for_chat = re.search(wrapper.any_model_image, image or "") or (model and family_for_name(model))
        is_its_image = re.search(wrapper.image, image or "") and is_for_chat
        if has_its_settings or is_its_image or (argv and program_name(argv[0]) in wrapper.programs):
            return wrapper
    return None


def unwrapped(invocation: Invocation, sources: Sources) -> Invocation | None:
    """The engine's command that a wrapper makes of this one. None if this starts no wrapper.

    Raises:
        BadInput: a quote in the variable of arguments is not closed.
    """
    argv, environ = texts(invocation.words), invocation.environ
    wrapper = wrapper_of(invocation.image, environ, argv)
    if wrapper is None:
        return None
    start = int(bool(argv) and program_name(argv[0]) in wrapper.programs)
    is_for_the_image = invocation.image is not None and not invocation.has_entrypoint and all(map(is_flag, argv[:1]))
    if not (start or is_for_the_image):
        return None
    # A flag on the command line wins over one in the variable.
    passed = split_words(environ.get(wrapper.arguments_variable, Traced()))
    words = [*invocation.words[:start], *passed, *invocation.words[start:]]
    # The image's tag is the wrapper's release, and says nothing of the engine's.
    repository, _, tag = re.sub(r":([^/]*)$", r" \1", (invocation.image or "").partition("@")[0]).partition(" ")
    named = (engine_of_image(repository), engine_of_flags(texts(words)))
    engine = next((each for each in named if each and each in wrapper.engines), wrapper.engines[0])
    is_older = not words and _is_older(wrapper, tag, environ)
    if re.search(wrapper.image, repository) and not re.search(wrapper.any_model_image, repository):
        sources.warn(wrapper.one_model_note)
    return replace(
        invocation,
        words=words,
        own_words=invocation.words,
        program=Program(engine, start, repository or None),
        model=_model_of(wrapper, repository, environ) or invocation.model,
        option_variables={**wrapper.variables, **(wrapper.older_variables if is_older else {})},
        add_flags=partial(_as_own_variable, wrapper, engine, invocation)
        if is_older
        else partial(_as_arguments, wrapper, invocation),
    )


def _model_of(wrapper: Wrapper, image: str | None, environ: Mapping[str, Traced]) -> str | None:
    """A variable names it, or else the image is made for it."""
    given = next((environ[name].shown for name in wrapper.model_variables if environ.get(name)), None)
    in_image = None if re.search(wrapper.any_model_image, image or "") else re.search(wrapper.image, image or "")
    return given.removeprefix("hf://") if given else in_image[1] if in_image else None


def _is_older(wrapper: Wrapper, tag: str, environ: Mapping[str, Traced]) -> bool:
    """Whether it has a variable for each setting. Where the tag names no release, those that are set tell."""
    is_before_it = is_before(tag, wrapper.arguments_since)
    return not environ.keys().isdisjoint(wrapper.older_variables.values()) if is_before_it is None else is_before_it


def _as_arguments(wrapper: Wrapper, container: Invocation, flags: Sequence[str]) -> Iterator[Patch]:
    if passed := container.environ.get(wrapper.arguments_variable):
        yield from () if passed.unknowns else placement.rewritten(passed, f"{passed.text} {shlex.join(flags)}")
    elif container.add_variable:
        yield from container.add_variable(wrapper.arguments_variable, shlex.join(flags))


def _as_own_variable(wrapper: Wrapper, engine: Engine, container: Invocation, flags: Sequence[str]) -> Iterator[Patch]:
    option = find_option(engine, flags[0])
    if option and option.name in wrapper.older_variables and container.add_variable:
        yield from container.add_variable(wrapper.older_variables[option.name], flags[1] if flags[1:] else "1")
