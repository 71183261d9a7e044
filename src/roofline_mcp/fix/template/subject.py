"""Which template a call means: a file's, a model's own, or the one that a backend serves."""

import contextlib
import os
from dataclasses import dataclass, replace

import anyio.to_thread

from roofline_mcp.backend.caller import Caller
from roofline_mcp.backend.connection import Connection
from roofline_mcp.backend.target import Target
from roofline_mcp.catalog.engines import known_engine, title_of
from roofline_mcp.fix.template import in_use
from roofline_mcp.models import go_template, local
from roofline_mcp.models.detect import assess_instead, detect, is_address, read_override
from roofline_mcp.models.detection import Detection
from roofline_mcp.models.go_template import GoTemplate
from roofline_mcp.models.sandbox import TemplateUnusable
from roofline_mcp.recording.recording import Stack
from roofline_mcp.templates.check import Checked, check
from roofline_mcp.templates.survey import Use

_NOT_ITS_OWN = "This is not known to be the template that the backend runs, so nothing is planned for its launch."
_NOT_ALLOWED = "Only a file in the allowed paths can take the place of a backend's template, so nothing is planned."


@dataclass(frozen=True)
class Subject:
    model: Detection | None = None
    # None where no template could be rendered.
    checked: Checked | None = None
    go: GoTemplate | None = None
    # The template of the backend, if `checked` is that one or may take its place. A plan is shown against this.
    in_use: Checked | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Reached:
    """A backend that a call names."""

    caller: Caller
    target: Target
    # None while it is down.
    live: Connection | None


async def find_subject(name: str, given: str | None, stack: Stack, use: Use, backend: Reached | None) -> Subject:
    """`name` is the model's, and `given` a template in place of the one in use.

    Raises:
        RooflineError: the model or the given template cannot be read.
    """
    if go := await anyio.to_thread.run_sync(_go_template, given or name):
        return Subject(go=go)
    # Detection would fall back on the model's own for a file that is missing, which is not what was asked about.
    template = await anyio.to_thread.run_sync(read_override, given) if given else None
    served = await _served(name, stack, use, backend) if backend else None
    if backend is None or served is None or served.model is None:
        model = await detect(name, given, stack.engine)
        subject = await _checked(model, use.routed(is_passed=True) if given else use, stack)
        return replace(subject, warnings=(*subject.warnings, *([_NOT_ITS_OWN] if backend else ())))
    if template is None or given is None:
        return served
    like = served.model.template or served.model.own_template or template
    model = await assess_instead(served.model, replace(template, tokens=like.tokens), stack.engine)
    subject = await _checked(model, use.routed(is_passed=True), stack)
    if os.path.lexists(path := local.typed_path(given)) and backend.caller.policy.allows_path(path):
        return replace(subject, in_use=served.checked)
    return replace(subject, warnings=(*subject.warnings, _NOT_ALLOWED))


async def _served(name: str, stack: Stack, use: Use, backend: Reached) -> Subject | None:
    """None unless `name` is shown to mean the backend's model. What a caller says is never enough for a plan."""
    caller, target, live, command = backend.caller, backend.target, backend.live, stack.command
    launched = command.model if command else None
    files = await anyio.to_thread.run_sync(in_use.on_this_machine, caller, target, launched) if launched else None
    model = await in_use.served_model(caller, live) if live else None
    if not (_is_its_name(name, stack, target, files) or (model and await _has_its_template(name, model))):
        return None
    if live and model and _is_on_a_go_template(stack):
        return Subject(model, go=GoTemplate(bool(model.shows_tools), model.keeps_calls is not False))
    # A server may not show its model's files, which the launch or the caller can still lead to.
    source = files or (name if name in (launched, stack.model) else None if live else launched)
    if source and not (model and (model.template or model.template_is_override)):
        model = await _by_its_files(source, stack, backend) or model
    if model is None:
        return None
    if live is None:
        subject = await _checked(model, use, stack)
        return replace(subject, in_use=subject.checked)
    checked = await in_use.check_served(model, live, use)
    has_text = checked is not None and bool(checked.template.text)
    return Subject(model, checked, in_use=checked, warnings=_warnings(model, stack) if has_text else ())


async def _by_its_files(source: str, stack: Stack, backend: Reached) -> Detection | None:
    named = stack.command.chat_template if stack.command else None
    if named is None:
        return await detect(source, None, stack.engine)
    given = await anyio.to_thread.run_sync(in_use.launched_template, backend.caller, backend.target, named)
    return await detect(source, given, stack.engine) if given else None


async def _checked(model: Detection, use: Use, stack: Stack) -> Subject:
    with contextlib.suppress(TemplateUnusable):
        if model.template:
            return Subject(model, await check(model.template, model, use), warnings=_warnings(model, stack))
    return Subject(model)


def _go_template(typed: str) -> GoTemplate | None:
    return go_template.from_text(typed) or go_template.from_file(local.typed_path(typed))


def _is_its_name(name: str, stack: Stack, target: Target, files: str | None) -> bool:
    served = stack.facts.served_models if stack.facts else ()
    names = (stack.model, stack.command and stack.command.model, target.backend and target.backend.name, *served)
    is_its_path = files is not None and os.path.realpath(files) == os.path.realpath(local.typed_path(name))
    return is_address(name) or name in names or is_its_path


async def _has_its_template(name: str, served: Detection) -> bool:
    named = (await detect(name)).template
    theirs = {each.text.strip() for each in (served.template, served.own_template) if each}
    return named is not None and named.text.strip() in theirs


def _is_on_a_go_template(stack: Stack) -> bool:
    """As far as is known: such an engine may also run a model's Jinja template, and then shows it."""
    reads_go = stack.engine is not None and known_engine(stack.engine).renders_with == "go"
    return reads_go and not (stack.facts and stack.facts.chat_template)


def _warnings(model: Detection, stack: Stack) -> tuple[str, ...]:
    if stack.engine is None:
        return ()
    engine = title_of(stack.engine)
    if _is_on_a_go_template(stack):
        return (f"{engine} may use a Go template in place of this one, so it was judged alone.",)
    if in_use.may_be_bypassed(model, stack):
        return (
            f"{engine} can write this family's prompts in Python, and then does not use this template at all. So "
            "nothing is planned unless a diagnosis blames it.",
        )
    return ()
