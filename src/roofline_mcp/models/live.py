"""Detection on a running server, where the prompts that it renders count for more than any file."""

import contextlib
import os
import re
from dataclasses import replace
from pathlib import Path

import anyio

from roofline_mcp import urls
from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.engines.server import Server
from roofline_mcp.errors import BadInput
from roofline_mcp.models import hub, lineage, local, metadata, quantization
from roofline_mcp.models.detect import assess
from roofline_mcp.models.detection import Detection, Metadata
from roofline_mcp.models.judge import judge
from roofline_mcp.models.prompt_hash import prompt_hash
from roofline_mcp.models.sandbox import Render, TemplateUnusable
from roofline_mcp.models.study import Study, study_rendering, tokenize_ahead, with_server

_SAME_AS_THE_MODELS_OWN = "The server's prompts show tools, calls and results in the same way."
# A relative path with one slash has the form of an id.
_LOOKS_LIKE_A_PATH = re.compile(r"(?i)\.gguf$|^(?:models?|weights|data|checkpoints?|ckpts?|outputs?|local|hf|llms?)/")
_NOT_THE_MODELS_OWN = "The server does not render prompts as the model's own template does."


async def detect_server(server: Server, chat_template: str | None = None) -> Detection:
    """From its template, the prompts that it renders, its model's files on this machine, or the model's name."""
    found = await anyio.to_thread.run_sync(_describe, server, abandon_on_cancel=True)
    own = await assess(found, chat_template, server.facts.engine)
    in_use = await _in_use(server, found)
    if in_use is None:
        return replace(own, shows_tools=False) if server.facts.template_supports_tools is False else own
    if own.template is None or in_use.template_error:
        return in_use
    if _behaviour(own) != _behaviour(in_use):
        return _overridden(own, in_use)
    if in_use.template:
        return in_use
    # The same answer, with a template that a proof can render samples from. Launch flags may set the thinking switch.
    evidence = (*own.evidence, _SAME_AS_THE_MODELS_OWN)
    return replace(own, opens_thinking=in_use.opens_thinking, evidence=evidence, prompt_hash=in_use.prompt_hash)


async def start_detection(server: Server) -> None:
    """The head start that `identify` can give to `detect_server`."""
    await tokenize_ahead(server, _study_and_hash)


def needs_prompts(server: Server, without_them: Detection | None) -> bool:
    """Whether its prompts could add to a detection that was made without them."""
    return not (server.facts.chat_template and without_them and not without_them.template_error)


async def _in_use(server: Server, found: Metadata) -> Detection | None:
    """None when the server does not show what it makes of tools."""
    by_its_text = None
    if text := server.facts.chat_template:
        template = metadata.chat_template(text, "from the server")
        by_its_text = await assess(replace(found, template=template), engine=server.facts.engine)
        # The server may render what we cannot.
        if not by_its_text.template_error:
            return by_its_text
    try:
        study, hashed = await with_server(server, _study_and_hash)
    except TemplateUnusable:
        return by_its_text
    # A refusal of tools may come from a missing flag or a proxy, and so says nothing of the template.
    if study.calls.tools_error:
        return by_its_text
    return replace(judge(replace(found, template=None), study), prompt_hash=hashed)


def _study_and_hash(render: Render) -> tuple[Study, str]:
    return study_rendering(render), prompt_hash(render)


def _behaviour(detection: Detection) -> tuple[object, ...]:
    written_format = detection.call_format if detection.keeps_calls else None
    return written_format, detection.shows_tools, detection.keeps_results


def _overridden(own: Detection, in_use: Detection) -> Detection:
    # Where the prompts show no call, the model still writes what it was trained to.
    trained = in_use if in_use.keeps_calls else own
    return replace(
        in_use,
        call_format=trained.call_format,
        family=trained.family,
        reasoning=in_use.reasoning or own.reasoning,
        template_is_override=True,
        warnings=(_NOT_THE_MODELS_OWN, *in_use.warnings),
    )


def _describe(server: Server) -> Metadata:
    facts = server.facts
    on_disk = _model_files(server) or Metadata("server", ())
    # A hash names no family, and a served name is often just `default`.
    source = None if facts.engine and known_engine(facts.engine).identity.names_weights_by_hash else facts.model_source
    names = tuple(filter(None, (*on_disk.names[: bool(source)], source, facts.model, *on_disk.names)))
    return replace(
        on_disk,
        source="server",
        names=names or ("the served model",),
        context_tokens=facts.context_tokens,
        quantization=on_disk.quantization or quantization.from_name(facts.quantization or ""),
        kv_cache_type=facts.kv_cache_type,
        own_template=on_disk.template,
        repositories=on_disk.repositories or _repositories(source or "", facts.model),
    )


def _repositories(source: str, served_name: str | None) -> tuple[str, ...]:
    """A served name may be anything, so it counts only as an address on the Hub."""
    repository = None if _LOOKS_LIKE_A_PATH.search(source) else hub.read_id(source)
    return (repository.id,) if repository else lineage.in_cache_path(source) or lineage.in_address(served_name)


def _model_files(server: Server) -> Metadata | None:
    """Nothing is downloaded for a server, and a path that another machine names means nothing here."""
    source = server.facts.model_source or ""
    if urls.is_loopback(server.http.url) and Path(source).is_absolute() and os.path.lexists(source):
        with contextlib.suppress(BadInput):
            return local.read_model(Path(source))
    repository = hub.read_id(source)
    return hub.read_cached(repository) if repository else None
