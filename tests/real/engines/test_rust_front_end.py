"""The binary of vLLM's Rust front end, in the mode that needs no engine: it must start with whatever we give it."""

import json
import re
import subprocess

import pytest

from roofline_mcp.catalog import formats
from roofline_mcp.catalog.families import families
from roofline_mcp.catalog.registry import registry_for
from roofline_mcp.fix.decide import Overrides, decide
from roofline_mcp.fix.recommend import recommend
from roofline_mcp.launch.definition import read_pasted
from roofline_mcp.launch.edit import edit_launch
from roofline_mcp.models.detection import Detection
from roofline_mcp.recording.recording import Stack
from roofline_mcp.vocabulary import KINDS
from tests.real.engines.process import free_port
from tests.real.engines.programs import VLLM_VERSION, vllm_python
from tests.support.explaining import explain

RUST, PYTHON = registry_for("vllm-rust", VLLM_VERSION), registry_for("vllm", VLLM_VERSION)
FLAGS = {"tool": "--tool-call-parser", "reasoning": "--reasoning-parser"}
UP = "starting engine-free"
# The stand-in has no description of its replies, which one parser is built from after its name has been accepted.
ACCEPTED = re.compile(f"{UP}|failed to initialize unified parser `beam`")


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """Gives its log, up to the line that says that it listens or until it exits."""
    binary = next(vllm_python().parent.parent.glob("lib/*/site-packages/vllm/vllm-rs"))
    models = tmp_path_factory.mktemp("models")

    tokens = [token for each in formats.call_formats() for token in each.tokens]
    tokens += [marker.strip() for style in formats.reasoning_styles() for marker in (style.opens, style.closes)]

    def start(name, *flags):
        write_model(models / name, tokens)
        address = ("--host", "127.0.0.1", "--port", str(free_port()))
        environ = {"HOME": str(models), "HF_HUB_OFFLINE": "1"}
        command = [binary, "render", name, "--language-model-only", *address, *flags]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(command, cwd=models, env=environ, **output) as process:
            log = ""
            while UP not in log and (line := process.stdout.readline()):
                log += line
            process.kill()
        # A parser looks up its model's own tokens as it starts, so the stand-in is given those that it asks for.
        if (missing := re.search(r'tokenizer (?:is missing|lacks) .* [`"](.+)[`"]', log)) and missing[1] not in tokens:
            tokens.append(missing[1])
            return start(name, *flags)
        return re.sub(r"\x1b\[[\d;]*m", "", log)

    return start


def write_model(folder, tokens):
    """No weights, and a tokenizer that has little but these tokens."""
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    words = list(dict.fromkeys(["a", "<eos>", *filter(None, tokens)]))
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    files = {
        "config.json": {"model_type": "gpt_oss" if "gpt-oss" in folder.name else "llama", "vocab_size": len(words)},
        "tokenizer_config.json": {"eos_token": "<eos>", "chat_template": "{{ messages }}"},
        "tokenizer.json": {
            "version": "1.0",
            "added_tokens": [{"id": at, "content": word, "special": True, **plain} for at, word in enumerate(words)][
                1:
            ],
            "pre_tokenizer": byte_level,
            "decoder": byte_level,
            "model": {"type": "BPE", "vocab": {"a": 0}, "merges": []},
        },
    }
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))


def chosen_in(log, kind):
    found = re.search(rf"using (?:{kind}|unified) parser.*parser_name=\"?([\w-]+)", log)
    return found and found[1]


def model_of(family):
    return Detection(family.id, "name", "documented", family.id, family.call_format, family.reasoning)


@pytest.mark.parametrize("kind", KINDS)
def test_it_has_the_names_that_the_catalog_lists(start, kind):
    listed = re.search(r"choose from: (.*)\)", start("any", FLAGS[kind], "unheard_of"))[1]
    assert set(listed.split(", ")) == RUST.names(kind)


def test_it_starts_with_the_flags_for_every_family(start):
    by_flags = {(*recommend(model_of(family), RUST).flags,): family.id for family in families()}
    assert len(by_flags) > 25
    logs = {flags: start(name, *flags) for flags, name in by_flags.items()}
    assert {flags: log[-300:] for flags, log in logs.items() if not ACCEPTED.search(log)} == {}


def test_it_starts_once_a_launch_with_the_python_parsers_is_edited(start):
    stopped = {}
    for family in families():
        model = model_of(family)
        flags = recommend(model, PYTHON).flags
        launch = read_pasted(" ".join(["vllm-rs", "serve", family.id, *flags]), None, None)
        fix = decide(recommend(model, RUST), Stack(command=launch.command, detection=model), Overrides())
        after = edit_launch(launch, fix.settings).after.command
        if [after.parser(kind) for kind in KINDS] != [launch.command.parser(kind) for kind in KINDS]:
            log = start(family.id, *(word for kind in KINDS for word in (FLAGS[kind], after.parser(kind) or "auto")))
            stopped[family.id] = None if ACCEPTED.search(log) else log[-300:]
    assert len(stopped) > 30
    assert {name: log for name, log in stopped.items() if log} == {}


def test_auto_chooses_as_the_catalog_says(start):
    patterns = {pick.if_named for kind in KINDS for pick in RUST.parsers.picks[kind]}
    spelt = (re.sub(r"\[(.).*?\]", r"\1", each) for pattern in patterns for each in pattern.split("|"))
    names = {re.sub(r"[\\?]", "", each) for each in spelt} | {"Qwen3.6-27B", "unheard-of"}
    logs = {name: start(name) for name in names}
    chosen = {name: [chosen_in(log, kind) for kind in KINDS] for name, log in logs.items()}
    assert chosen == {name: [RUST.pick(kind, name) for kind in KINDS] for name in names}


@pytest.mark.parametrize(
    ("model", "flags", "advice"),
    [
        ("gpt-oss-20b", "--tool-call-parser openai", "`--tool-call-parser` out"),
        ("gpt-oss-20b", "--reasoning-parser qwen3", "reads this model by itself"),
        ("Qwen3.5-27B", "--tool-call-parser step3p5", "`--tool-call-parser qwen3_coder"),
        ("checkpoint", "--tool-call-parser gemma4", "the same name"),
    ],
)
def test_what_it_says_as_it_stops_is_explained(start, model, flags, advice):
    log = start(model, *flags.split())
    finding = explain(log, model=model)[0]
    assert (finding.cause, finding.confidence) == ("parser_name_unknown", "high")
    assert advice in finding.fix
