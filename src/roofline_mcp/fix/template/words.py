"""A template's check and repair in words. Sentences with a mention in braces are for a door to fill in."""

from collections.abc import Iterator

from roofline_mcp.catalog.engines import known_engine, known_engines, title_of
from roofline_mcp.engines.flags import ParserSettings
from roofline_mcp.fix.template.repair import Repair
from roofline_mcp.models.detection import Detection
from roofline_mcp.models.go_template import GoTemplate, go_engine
from roofline_mcp.models.sandbox import RenderError
from roofline_mcp.recording.recording import Stack
from roofline_mcp.templates.problems import ProblemName
from roofline_mcp.text import excerpt
from roofline_mcp.vocabulary import Engine

FETCH = (
    "Have the operator run `roofline-mcp template` for this model with --fetch-templates, which gets a published one."
)


def summary(repair: Repair) -> str:
    checked, problems = repair.original, repair.problems()
    subject = f"The template of {checked.model.model}{checked.use.title}"
    if not problems:
        return f"{subject} shows no problem with the conversations that agents send."
    serious, repaired = sum(each.is_serious for each in problems), sum(map(repair.mends, problems))
    if len(problems) == 1:
        weight = "can stop an agent" if serious else "stops no agent"
        return f"{subject} has one problem, which {weight}. It is {'' if repaired else 'not '}repaired."
    done = {0: "None is", 1: "One is", len(problems): "All are"}.get(repaired, f"{repaired} are")
    share = {0: "none", len(problems): "each"}.get(serious, serious)
    return f"{subject} has {len(problems)} problems, {share} of which can stop an agent. {done} repaired."


def left(repair: Repair, *, keep_prefix: bool) -> Iterator[str]:
    """Why each problem that is left got no repair."""
    checked = repair.result
    names = {problem.name for problem in repair.problems() if not repair.mends(problem)}
    if not checked.template.text and names:
        yield "Only the server's prompts were seen, and not the template's text."
        return
    if "tools_not_shown" in names and isinstance(checked.survey.renderings["tools"], RenderError):
        others = " and ".join(known.title for known in known_engines() if known.renders_with == "own_jinja")
        yield f"No safe repair is known for this error on tools. {others} have their own Jinja, which may take it."
    elif "tools_not_shown" in names and checked.model.call_format:
        yield "The model has a call format, but we invent no way to show it tools. Only a published template can."
    elif "tools_not_shown" in names:
        yield (
            "No safe repair exists for a template without tools: the model may never have been trained on any, and we "
            "invent no format. Use a published template that shows them, or another model."
        )
    if "call" in checked.faults and checked.model.call_format is None:
        yield "Nothing shows how this model writes a call, so none can be written for it."
    if keep_prefix and "prefix_unstable" in names:
        yield "No setting or preamble keeps the prefix: the template's own text rewrites what it is given."
    if "text_arguments" in checked.faults or "object_arguments" in checked.faults:
        yield "Which type of arguments a template gets is up to the engine. Name yours to see whether it matters."
    if repair.new_template and (listed_as := repair.original.template.listed_as):
        yield f"The repair is of the template `{excerpt(listed_as, 40)}` alone. As a file, it serves every request."


def step_without_repair(repair: Repair, *, keep_prefix: bool) -> str:
    problems = repair.problems()
    if problems and not repair.original.template.text:
        return "For a repair, give `model` as the model's id, or give the template's file as {option:chat_template}."
    if repair.steps:
        return "Do not restart for this repair: calls would still not work. See `warnings`."
    if any(problem.is_serious for problem in problems):
        return "Nothing here can be repaired safely: see `warnings`."
    if not keep_prefix and any(problem.name == "prefix_unstable" for problem in problems):
        return "Nothing has to change. To look for a repair that keeps the cache, at a price, add {switch:keep_prefix}."
    return "Nothing has to change. {Call:run_smoke} to test the running server."


def step_without_flags(engine: Engine | None, repair: Repair) -> str:
    setting = "Give the setting in `repair` to the engine, or send it with each request."
    if repair.new_template is None:
        return setting
    if engine:
        how = known_engine(engine).parsers.advice.get("repaired", "Serve `repaired_template` with another engine.")
        return f"{title_of(engine)} takes no template file as a flag. {how}"
    return (
        "Give the engine `repaired_template` as the model's chat template. "
        + (f"{setting} " if repair.settings != ParserSettings() else "")
        + "To see only what your setup meets, add {option:engine} and {option:client}."
    )


def unchecked(model: Detection | None, stack: Stack) -> tuple[str, str]:
    """The summary and the next step where no template could be rendered."""
    if model and model.template_error and stack.engine and known_engine(stack.engine).renders_with == "own_jinja":
        return model.template_error, "Give `model` as the running server's address, so that the server renders it."
    if model and model.template_error:
        return model.template_error, "Get the template again from the model's repository."
    step = "Give `model` as the model's folder, GGUF file or Hugging Face id, or give {option:chat_template}."
    return f"No chat template was found for {model.model if model else 'the model'}.", step


def of_go(template: GoTemplate) -> Iterator[tuple[ProblemName, str]]:
    if template.has_renderer:
        return
    if not template.shows_tools:
        yield "tools_not_shown", "It never uses `.Tools`, so the engine refuses requests with tools."
    elif not template.keeps_calls:
        yield "calls_dropped", "It never uses `.ToolCalls`, from which the engine also learns the markers of a call."


def step_for_go(engine: Engine | None, *, has_problems: bool) -> str:
    if engine not in (None, go_engine().name):
        return f"Only {go_engine().title} reads such a template. Give the model's Jinja template, folder or GGUF file."
    if not has_problems:
        return "{Call:run_smoke} to see what the running server makes of it."
    return go_engine().fixes["template_lacks_tools"]
