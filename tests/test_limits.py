"""The page of limits against the constants, and the command line at each limit and just past it."""

import json
import re
import struct
import subprocess
from pathlib import Path

import pytest

from roofline_mcp import config, urls
from roofline_mcp.cli import extras
from roofline_mcp.launch import unwrap, yaml_tree
from roofline_mcp.launch.formats import any_yaml, compose
from roofline_mcp.launch.shell import expansion, walk
from roofline_mcp.models import detect, gguf
from roofline_mcp.server import incoming, lines
from roofline_mcp.wire import loose
from tests.models import builders
from tests.support.stdio import PROGRAM, run_cli

PAGE = Path(__file__).parents[1] / "docs" / "limits.md"
TEMPLATE = {"tokenizer.chat_template": builders.template()}
FLAGS = ("flags", "--tool-parser", "hermes", "--file")


def test_the_page_gives_the_figures_of_the_source():
    table = PAGE.read_text("utf-8").partition("\n## ")[0]
    limits = re.findall(r"^\|[^|]+\|([^|]+)\|", table, re.MULTILINE)
    figures = [re.findall(r"(\d[\d,]*)( MB)?", cell) for cell in limits]
    assert [[int(n.replace(",", "")) * (10**6 if unit else 1) for n, unit in row] for row in figures if row] == [
        [lines.LONGEST_LINE],
        [incoming.DEEPEST],
        [extras._LARGEST_INPUT],
        [loose._DEEPEST],
        [gguf._MOST_ENTRIES, gguf._MOST_STRINGS, gguf._MOST_KEPT],
        [gguf._LONGEST_KEPT],
        [yaml_tree._DEEPEST, any_yaml._MOST_PLACES],
        [compose._DEEPEST],
        [unwrap._DEEPEST, walk._DEEPEST_CALL],
        [expansion._MOST_WORDS],
        [config._LARGEST_CONFIG],
        [urls._LONGEST_URL, detect._LONGEST_MODEL],
    ]


def entries(count):
    return builders.gguf(TEMPLATE | {f"k{number}": 1 for number in range(count - 1)})


def tokens(count):
    empty = builders.gguf(TEMPLATE | {"tokens": []})
    return empty.replace(struct.pack("<IIQ", 9, 8, 0), struct.pack("<IIQ", 9, 8, count) + bytes(8 * count))


def long_template(length):
    return builders.gguf({key: f"{text}{{#".ljust(length - 2) + "#}" for key, text in TEMPLATE.items()})


def deep_yaml(levels):
    return f"command: vllm serve m\nx: {'{a: ' * (levels - 1)}1{'}' * (levels - 1)}".encode()


def wide_yaml(values):
    return f"command: vllm serve m\nx: [{'{a: 1}, ' * (values // 2 - 1)}{'1' * (values % 2)}]".encode()


def extending(levels):
    services = {f"s{level}": {"extends": f"s{level + 1}"} for level in range(levels)}
    services[f"s{levels}"] = {"image": "vllm/vllm-openai", "command": "--model m"}
    return json.dumps({"services": services}).encode()


def words(count):
    return f'A="{"a " * count}"\necho $A\nvllm serve m\n'.encode()


FILES = {
    "entries": (("detect",), "a.gguf", entries, gguf._MOST_ENTRIES, "limit of 100,000"),
    "tokens": (("detect",), "a.gguf", tokens, gguf._MOST_STRINGS, "5,000,000 tokens"),
    "template": (("detect",), "a.gguf", long_template, gguf._LONGEST_KEPT, "chat template has more than"),
    "deep YAML": (FLAGS, "a.yaml", deep_yaml, yaml_tree._DEEPEST, "nested too deeply"),
    "wide YAML": (FLAGS, "a.yaml", wide_yaml, any_yaml._MOST_PLACES, "30,000 values"),
    "extends": (("flags", "--service", "s0", *FLAGS[1:]), "compose.yaml", extending, compose._DEEPEST, "8 deep"),
    "words": (FLAGS, "a.sh", words, expansion._MOST_WORDS, "over 2,000"),
    "config": (("plans", "--config"), "a.toml", lambda size: b"#" * size, config._LARGEST_CONFIG, "over the limit"),
}


def assert_refused(finished, cause):
    assert (finished.returncode, finished.stdout) == (2, "")
    assert cause in finished.stderr


@pytest.mark.parametrize(("command", "name", "content", "limit", "cause"), FILES.values(), ids=FILES)
def test_a_file_is_read_at_its_limit_and_refused_past_it(command, name, content, limit, cause, tmp_path):
    (tmp_path / name).write_bytes(content(limit))
    finished = run_cli(*command, tmp_path / name, cwd=tmp_path)
    assert (finished.returncode, finished.stderr) == (0, "")
    (tmp_path / name).write_bytes(content(limit + 1))
    assert_refused(run_cli(*command, tmp_path / name, cwd=tmp_path), cause)


@pytest.mark.parametrize(
    ("command", "name", "start"), [(("plans", "--config"), "a.toml", "a = "), (("detect",), "a.json", '{"a": ')]
)
def test_nesting_past_the_stack_is_named(command, name, start, tmp_path):
    (tmp_path / name).write_text(start + "[" * 100_000)
    assert_refused(run_cli(*command, tmp_path / name), "nested too deeply")


def test_an_address_or_a_model_that_is_too_long_is_named():
    assert_refused(run_cli("smoke", "http://127.0.0.1:1/".ljust(urls._LONGEST_URL + 1, "a")), "over 2,000 characters")
    assert_refused(run_cli("detect", "a" * (detect._LONGEST_MODEL + 1)), "over 4,096 characters")


@pytest.mark.parametrize("source", ["< big.log", "big.log", "<(cat big.log)"])
def test_a_log_that_is_too_large_is_refused_however_it_comes(source, tmp_path):
    with (tmp_path / "big.log").open("wb") as file:
        file.truncate(extras._LARGEST_INPUT + 1)
    command = ["bash", "-c", f'"$@" explain {source}', "bash", *PROGRAM]
    assert_refused(subprocess.run(command, cwd=tmp_path, capture_output=True, text=True), "tail -n")
