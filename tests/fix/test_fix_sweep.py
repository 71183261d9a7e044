"""Every wording of the catalog, on every engine: no foreign flag, no placeholder, and no list of guesses."""

import re
from dataclasses import replace

import pytest

from roofline_mcp.catalog.bugs import bugs
from roofline_mcp.catalog.causes import causes
from roofline_mcp.catalog.clients import known_clients
from roofline_mcp.catalog.engines import known_engine, known_engines, known_front_ends
from roofline_mcp.catalog.families import families
from roofline_mcp.catalog.registry import registry_for
from roofline_mcp.catalog.rules import Rule, build_rule, rules
from roofline_mcp.catalog.signatures import signatures
from roofline_mcp.catalog.steps import STEP, steps
from roofline_mcp.diagnosis.described.regression import Regression
from roofline_mcp.diagnosis.diagnose import Diagnosis, Suspect
from roofline_mcp.diagnosis.facts import stack_facts
from roofline_mcp.diagnosis.parsers import parser_evidence
from roofline_mcp.diagnosis.scores import Reason, Score
from roofline_mcp.doors import CommandLine, Door
from roofline_mcp.engines.arguments import EngineCommand
from roofline_mcp.fix import action, open_steps
from roofline_mcp.fix.action_words import LONGEST_FIX
from roofline_mcp.fix.findings import findings_of
from roofline_mcp.fix.recommend import recommend
from roofline_mcp.models.detect import detect_name
from roofline_mcp.models.detection import Detection
from roofline_mcp.recording.recording import Stack
from roofline_mcp.vocabulary import KINDS

OUR_COMMAND = re.compile("`roofline-mcp [^`]*`")
STACKS = {engine.name: Stack(engine=engine.name) for engine in known_engines()}
STACKS |= {
    known.front: Stack(engine=known.name, command=EngineCommand(known.name, front_end=known.front))
    for known in known_front_ends()
}
STACKS |= {"another": Stack(other_engine="Text Generation Inference"), "unknown": Stack()}
STACKS["unrecognised"] = Stack(url="http://127.0.0.1:1")
ALL_RULES = [*rules(), *(signature.rule for signature in signatures())]
# What the engines have besides the options that we read. Source: their --help, and their lists of variables.
ALSO_HAS = {
    "vllm": "--speculative-config --enable-reasoning --no-enable-prefix-caching --enable-prefix-caching "
    "VLLM_TOOL_PARSE_REGEX_TIMEOUT_SECONDS VLLM_USE_RUST_FRONTEND",
    "sglang": "--speculative-algorithm --disable-radix-cache SGLANG_FORWARD_UNKNOWN_TOOLS",
    "llamacpp": "--spec-type --model-draft --no-prefill-assistant --swa-full --ctx-checkpoints --cache-ram "
    "--mmproj --checkpoint-min-step --cache-prompt --no-cache-prompt LLAMA_ARG_CACHE_PROMPT",
    "ollama": "OLLAMA_KEEP_ALIVE num_ctx num_predict Modelfile --modelfile",
    "vllm.rs": "--disable-prefix-cache",
    "lmstudio": "--context-length lms",
    "tabbyapi": "cache_size draft_mode tabby_config.yml tabby_template.jinja",
    "lmdeploy": "--speculative-algorithm --quant-policy",
    "dynamo": "--enable-anthropic-api --reasoning-field-name",
    "mlx-lm": "--draft-model --prompt-cache-size --prompt-cache-bytes",
}
OF_AN_ENGINE = re.compile(
    r"(?<![\w-])--[a-z][\w-]*|(?<=`)-[a-z]{1,4}\b|\b(?:VLLM|SGLANG|LLAMA|OLLAMA)_[A-Z_]+|\bnum_(?:ctx|predict)|Modelfile"
    r"|\b(?:lms|tool_format|tool_parser_type|cache_size|cache_mode|draft_mode|tabby_\w+\.\w+)\b"
)
FOR_ONE_ENGINE = re.compile(r"\bon (\w+) [\d.]+, `([^`]*)`")
PLACEHOLDER = re.compile(r"\{\w+(?::\w+)?\}")


def words_of(engine):
    if engine is None:
        return {"--help"}
    options = [option for option in known_engine(engine).options.values() if not option.gives_way_to]
    read = {word for option in options for word in (*option.spellings, *option.negations, option.variable, *option.key)}
    return {"--help", *read, *ALSO_HAS.get(known_engine(engine).name, "").split()}


def facts_for(rule, stack):
    """Facts with which the rule holds in this stack, or None if it is for another engine."""
    facts = stack_facts(stack)
    for choices in rule.needs:
        possible = [name for name in choices if name in facts or not re.match("engine:|other_engine", name)]
        if not possible:
            return None
        facts.setdefault(possible[0], "")
    return facts if rule.grounds(facts) is not None else None


def diagnoses(stack):
    """One for each cause, each of its wordings, each rule and signature, and each wording of a step."""
    held = [(name, Rule((), (), {name: 5})) for name in causes()]
    held += [(name, build_rule(each.when, weights={name: 5})) for name in causes() for each in causes()[name].fix_when]
    held += [(rule.leading_cause, rule) for rule in ALL_RULES if rule.weights]
    for name, step in steps().items():
        for wording in step.in_order():
            rule = build_rule(f"{step.when} {wording.when}", weights={"unrelated": 5}, fix=f"{{step:{name}}}")
            held.append(("unrelated", rule))
    parsers = parser_evidence(stack)
    for cause, rule in held:
        if (facts := facts_for(rule, stack)) is not None:
            suspect = Suspect(Score(cause, [Reason(5, rule, ())]), "medium", [])
            yield Diagnosis([suspect], stack, parsers, False, facts)


def foreign_in(text, engine):
    return set(OF_AN_ENGINE.findall(OUR_COMMAND.sub("", text))) - words_of(engine)


def foreign_words(stack, of_diagnoses):
    """Each word of another engine's in the findings, with its sentence."""
    titles = {engine.title: engine.name for engine in known_engines()}
    foreign = set()
    for finding in (findings_of(diagnosis, Door())[0] for diagnosis in of_diagnoses):
        parts = [(stack.front, text) for text in (" ".join(finding.flags), finding.next_check, finding.question or "")]
        # Only with no sign of any engine are flags given for several, each under its engine's name.
        is_for_each = not (stack.engine or stack.has_unknown_engine)
        parts += [(titles[title], flags) for title, flags in FOR_ONE_ENGINE.findall(finding.fix) if is_for_each]
        parts.append((stack.front, FOR_ONE_ENGINE.sub("", finding.fix) if is_for_each else finding.fix))
        foreign |= {(word, text) for engine, text in parts for word in foreign_in(text, engine)}
    return foreign


@pytest.mark.parametrize("model", [None, "Qwen/Qwen3.5-27B"])
@pytest.mark.parametrize("name", STACKS)
def test_no_finding_has_a_flag_or_variable_that_the_engine_lacks(name, model):
    stack = replace(STACKS[name], model=model, detection=model and detect_name(model))
    swept = list(diagnoses(stack))
    assert {diagnosis.suspects[0].cause for diagnosis in swept} == causes().keys()
    assert foreign_words(stack, swept) == set()


@pytest.mark.parametrize("place", ["cause", "step", "signature"])
@pytest.mark.parametrize("name", ["sglang", "tabbyapi", "unrecognised"])
def test_the_sweep_finds_a_planted_flag(monkeypatch, name, place):
    planted = "Add `--enable-auto-tool-choice`."
    if place == "cause":
        monkeypatch.setitem(causes(), "replicas_differ", replace(causes()["replicas_differ"], fix=planted))
    elif place == "step":
        monkeypatch.setitem(steps(), "no_prefill", replace(steps()["no_prefill"], fix=planted))
    else:
        at = next(at for at, rule in reversed(list(enumerate(ALL_RULES))) if rule.fix and not rule.needs)
        assert ALL_RULES[at] in (signature.rule for signature in signatures())
        monkeypatch.setitem(globals(), "ALL_RULES", [replace(ALL_RULES[at], fix=planted)])
    assert {word for word, _ in foreign_words(STACKS[name], diagnoses(STACKS[name]))} == {"--enable-auto-tool-choice"}


@pytest.mark.parametrize("engine", known_engines(), ids=lambda engine: engine.name)
def test_an_engines_own_texts_and_recommendations_have_only_its_flags_and_parsers(engine):
    """This also reaches the wordings that another one hides in the findings."""
    texts = [*engine.steps.values(), *engine.fixes.values(), *engine.parsers.advice.values()]
    texts += [engine.clients.context_setting, engine.clients.unknown_context]
    texts += [" ".join([remedy.fix, *remedy.flags]) for remedy in engine.cache.remedies.values()]
    registry = registry_for(engine.name)
    for family in families():
        model = Detection(family.title, "name", "inferred", family.id, family.call_format, family.reasoning)
        fix = recommend(model, registry)
        texts += [fix.in_words, fix.why, *fix.needs, *fix.warnings]
        assert all(fix.parser(kind) in (None, *registry.names(kind)) for kind in KINDS), family.id
    assert {(word, text) for text in texts for word in foreign_in(text, engine.name)} == set()


@pytest.mark.parametrize("engine", known_engines(), ids=lambda engine: engine.name)
def test_an_engine_prefers_only_parsers_that_it_lists_for_families_that_exist(engine):
    known = {family.id for family in families()}
    assert {name for picks in engine.parsers.picks.values() for pick in picks for name in pick.if_family} <= known
    for readers in (*engine.parsers.tool.values(), *engine.parsers.reasoning.values()):
        assert set(readers.by_family) <= known
        assert {*readers.by_family.values(), readers.if_prompt_opens, readers.if_off_by_default} <= {
            None,
            *readers.names,
        }


@pytest.mark.parametrize("client", [None, "claude-code", "codex", "opencode", "openclaw", "pi", "qwen-code"])
@pytest.mark.parametrize("name", STACKS)
def test_every_fix_is_whole_and_short(name, client):
    model = "Qwen/Qwen3.5-27B"
    stack = replace(STACKS[name], client=client, model=model, detection=detect_name(model))
    faulty = set()
    for diagnosis in diagnoses(stack):
        regression = None if client else Regression("engine", "0.10.0")
        finding = findings_of(replace(diagnosis, regression=regression), CommandLine())[0]
        is_long = len(" ".join([finding.fix, *finding.flags])) > LONGEST_FIX
        if is_long or PLACEHOLDER.search(f"{finding.fix} {finding.next_check} {finding.question}"):
            faulty.add(finding.fix)
    assert faulty == set()


@pytest.mark.parametrize("name", STACKS)
def test_every_cause_has_an_action_when_all_else_was_tried(name):
    stack = replace(STACKS[name], engine_version="latest", client="codex", client_version="99.0")
    tried = "any_limit any_model any_template any_release any_speculation large_context also_whole parser_suits_model"
    facts = stack_facts(stack) | dict.fromkeys([*tried.split(), "reasoning_parser_suits_model"], "")
    for cause in causes().keys() - {"unknown"}:
        diagnosis = Diagnosis([Suspect(Score(cause), "low", [])], stack, parser_evidence(stack), False, facts)
        fix = findings_of(diagnosis, Door())[0].fix
        assert fix != causes()["unknown"].fix, cause
        assert not fix.startswith("Upgrade") or cause.startswith("proxy"), cause


def test_every_step_is_declared_and_used():
    programs = [*known_engines(), *known_clients().values()]
    texts = [wording.fix for advice in (*causes().values(), *steps().values()) for wording in advice.in_order()]
    texts += [text for rule in ALL_RULES for text in (rule.fix, rule.next_check, rule.ask)]
    texts += [text for program in programs for text in (*program.fixes.values(), *program.steps.values())]
    texts += [bug.workaround for bug in bugs()]
    assert set(STEP.findall(" ".join(texts))) == steps().keys()
    in_code = {*open_steps._IS_OPEN, *action._RELEASE_STEPS, *action._PARSER_STEPS}
    assert in_code | {name for program in programs for name in program.steps} <= steps().keys()
    assert {name for program in programs for name in program.fixes} <= causes().keys()


def test_a_bugs_workaround_has_only_its_own_engines_flags():
    for bug in bugs():
        engine = STACKS.get(bug.program, Stack()).engine
        assert set(OF_AN_ENGINE.findall(bug.workaround)) <= words_of(engine), bug.workaround
