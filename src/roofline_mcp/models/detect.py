"""Detecting how a model writes tool calls and thinking, from whatever names it."""

import os
import re
from dataclasses import replace
from functools import partial

import anyio

from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.catalog.families import family, family_for_name
from roofline_mcp.errors import BadInput, RooflineError
from roofline_mcp.models import hub, local, metadata, quantization, remarks
from roofline_mcp.models.detection import ChatTemplate, Detection, Metadata
from roofline_mcp.models.judge import judge, judge_unusable, judge_without_template
from roofline_mcp.models.sandbox import TemplateUnusable, with_template
from roofline_mcp.models.study import study_rendering
from roofline_mcp.text import excerpt
from roofline_mcp.vocabulary import Engine

# A scheme, or a host with a port; `qwen3:4b` and `gemma3:12` are Ollama's tags.
_ADDRESS = re.compile(
    r"https?://|(?:localhost|\d{1,3}(?:\.\d{1,3}){3}|\[[\da-f:]+\])(?::\d+)?(?:/|$)|[\w.-]*:(?:80|\d{3,5})(?:/|$)",
    re.IGNORECASE,
)
_FILE_SUFFIXES = (*local.TEMPLATE_SUFFIXES, ".json", ".gguf", ".safetensors")
_LONGEST_MODEL = 4096


def is_address(model: str) -> bool:
    """Whether `model` means a running server."""
    model = model.strip()
    return bool(_ADDRESS.match(model)) and not (hub.read_id(model) and "//" in model) and not os.path.lexists(model)


async def detect(model: str, chat_template: str | None = None, engine: Engine | None = None) -> Detection:
    """Detect a model by its path, Hugging Face id or name. `chat_template`, a path or Jinja text, replaces its own.

    The template is rendered as `engine` would, and by default with Python's Jinja.

    Raises:
        BadInput: there is no such model, or its files are damaged.
        Unreachable: the Hub does not answer.
    """
    model = model.strip()
    what_to_give = "Give a model's folder, file, Hugging Face id or URL."
    if len(model) > _LONGEST_MODEL:
        raise BadInput(f"`model` has over {_LONGEST_MODEL:,} characters.", what_to_give)
    if not model or "\0" in model:
        raise BadInput("`model` is empty, or not a name.", what_to_give)
    found = await anyio.to_thread.run_sync(_read, model, abandon_on_cancel=True)
    return _with_usual_template(await assess(found, chat_template, engine))


def detect_name(name: str) -> Detection:
    """The catalog's word for a name. Nothing is read."""
    return judge_without_template(Metadata("name", (name,)))


def _with_usual_template(found: Detection) -> Detection:
    """A name should get the same advice as the files that it stands for."""
    if found.source != "name" or found.template_is_override or not (found.family and family(found.family).hides_tools):
        return found
    return replace(found, shows_tools=False, evidence=(*found.evidence, remarks.FAMILY_HIDES_TOOLS))


def _read(model: str) -> Metadata:
    path, repository = local.typed_path(model), hub.read_id(model)
    is_page = "://" in model and not model.startswith("file:")
    is_path = model.startswith(("/", "./", "../", "~", "file:")) or model.lower().endswith(_FILE_SUFFIXES)
    if os.path.lexists(path) or (is_path and not is_page):
        return local.read_model(path)
    if repository:
        return _read_from_hub(repository)
    if "/" in model and not is_page and family_for_name(model) is None:
        return local.read_model(path)
    return Metadata("name", (model,))


def _read_from_hub(repository: hub.Repository) -> Metadata:
    try:
        return hub.read_repository(repository)
    except RooflineError as error:
        if family_for_name(repository.id) is None:
            raise
        variant = quantization.from_name(repository.variant or "")
        named = (repository.id,)
        return Metadata("name", named, quantization=variant, warnings=(str(error),), repositories=named)


async def assess(found: Metadata, chat_template: str | None = None, engine: Engine | None = None) -> Detection:
    """Judge a model by the template that will be in use. `chat_template` is a launch's: a path, or Jinja text."""
    is_lenient = _has_own_jinja(engine)
    found = replace(found, template=found.template and replace(found.template, is_lenient=is_lenient))
    if not chat_template:
        return await _assess(found)
    try:
        template = await anyio.to_thread.run_sync(read_override, chat_template)
    except BadInput:
        return _in_doubt(await _assess(replace(found, template_is_override=True)), chat_template)
    tokens = found.template.tokens if found.template else template.tokens
    found = replace(found, own_template=found.template, template_is_override=True)
    return await _assess(replace(found, template=replace(template, tokens=tokens, is_lenient=is_lenient)))


async def assess_instead(model: Detection, template: ChatTemplate, engine: Engine | None = None) -> Detection:
    """The same model, served with another template."""
    names = (model.model, *model.repositories)
    template = replace(template, is_lenient=template.is_lenient or _has_own_jinja(engine))
    found = Metadata(model.source, names, template, template_is_override=True, architecture=model.architecture)
    return await _assess(replace(found, response_template=model.response_template, special_tokens=model.special_tokens))


def _has_own_jinja(engine: Engine | None) -> bool:
    return engine is not None and known_engine(engine).renders_with == "own_jinja"


async def _assess(found: Metadata) -> Detection:
    if found.template is None:
        return judge_without_template(found)
    try:
        study = await with_template(found.template, partial(study_rendering, source=found.template.text))
    except TemplateUnusable as error:
        return judge_unusable(found, str(error))
    if found.template.is_lenient and study.calls.stumbles_on_tools:
        return judge_unusable(found, f"it fails on tools ({study.calls.tools_error})")
    if found.has_encoder and not (study.calls.shows_tools or found.template_is_override):
        bypassed = judge_without_template(replace(found, template=None))
        if bypassed.family and family(bypassed.family).encoder:
            return bypassed
    return judge(found, study)


def is_template_text(given: str) -> bool:
    """Whether a launch's template is the Jinja itself, and not a path or a name."""
    return "{{" in given or "{%" in given


def read_override(given: str) -> ChatTemplate:
    """From a path, or from Jinja text. A file without a sound template is `BadInput`."""
    if is_template_text(given):
        return metadata.chat_template(given, "--chat-template")
    return local.read_template(local.typed_path(given))


def _in_doubt(own: Detection, given: str) -> Detection:
    """The file may be inside a container, or relative to a folder that we do not know."""
    warning = (
        f"The launch command's template, `{excerpt(given, 120)}`, cannot be read here, so the model's own was judged. "
        "If it is a built-in name such as `chatml`, it shows no tools."
    )
    return replace(
        own,
        confidence="unknown" if own.confidence == "unknown" else "inferred",
        # The usual reason to bring a template is that the model's own shows no tools.
        shows_tools=own.shows_tools or None,
        warnings=(warning, *own.warnings),
    )
