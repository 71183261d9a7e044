"""The manual against the product: its links, its commands and its tables."""

import re
import shlex
import subprocess
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import get_args

import click
import pytest

from roofline_mcp.catalog import clients, engines
from roofline_mcp.cli.app import program
from roofline_mcp.config import load_config
from roofline_mcp.operations.tools import TOOLS
from roofline_mcp.vocabulary import Client, Engine
from tests.support.stand_in import stand_in
from tests.support.stdio import PROGRAM

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        linked = page.parent / path if path else page
        assert linked.exists()
        assert not anchor or anchor in anchors(linked)


def test_the_readme_lists_every_page():
    assert all(f"(docs/{page.name})" in PAGES[0].read_text("utf-8") for page in PAGES[1:])


@each_page
def test_subcommands_options_and_make_targets_exist(page):
    text, makefile = page.read_text("utf-8"), (ROOT / "Makefile").read_text()
    code = "\n".join([*blocks(page, "sh"), *re.findall(r"`([^`\n]+)`", text)])
    for name, rest in re.findall(r"roofline-mcp ([a-z]+)\b([^\n#]*)", code):
        command = program.get_command(click.Context(program), name)
        options = {option for parameter in command.params for option in (*parameter.opts, *parameter.secondary_opts)}
        assert set(re.findall(r"--[a-z-]+", re.sub("'[^']*'", "", rest))) <= options
    assert all(f"\n{target}:" in makefile for target in re.findall(r"^make ([a-z-]+)", code, re.MULTILINE))


@pytest.mark.parametrize("line", blocks(ROOT / "docs" / "command-line.md", "sh")[0].splitlines())
def test_the_command_lines_examples_run(line, tmp_path):
    shims = f"""
        journalctl() {{ echo 'invalid tool call parser: qwen25 (chose from {{ hermes }})'; }}
        roofline_mcp() {{ HF_HUB_OFFLINE=1 {shlex.join(PROGRAM)} "$@"; }}
    """
    with stand_in() as backend:
        typed = line.replace("roofline-mcp", "roofline_mcp").replace("127.0.0.1:8000", backend.url)
        finished = subprocess.run(["sh", "-c", shims + typed], cwd=tmp_path, capture_output=True, text=True)
    # On a busy machine, stderr also gets a line of progress.
    assert (finished.returncode, "Traceback" in finished.stderr) == (1 if "explain" in line else 0, False)


def test_the_example_config_opens(tmp_path):
    (tmp_path / "config.toml").write_text(blocks(ROOT / "docs" / "command-line.md", "toml")[0])
    assert load_config(tmp_path / "config.toml").can_restart


@pytest.mark.parametrize("name", TOOLS)
def test_the_table_of_tools_has_every_argument_and_only_real_results(name):
    row = re.search(rf"^\| `{name}` \|(.*?)\|(.*?)\|", (ROOT / "docs" / "tools.md").read_text("utf-8"), re.MULTILINE)
    arguments, results = (set(re.findall(r"`(\w+)`", cell)) for cell in row.groups())
    assert arguments == set(TOOLS[name].schema["inputSchema"]["properties"])
    assert results <= set(TOOLS[name].schema["outputSchema"]["properties"])


@pytest.mark.parametrize(("word", "choices"), [("engine", Engine), ("client", Client)])
def test_the_tools_page_names_every_engine_and_client(word, choices):
    row = re.search(rf"^\| `{word}` \|.*", (ROOT / "docs" / "tools.md").read_text("utf-8"), re.MULTILINE)[0]
    assert [name for name in get_args(choices) if f"`{name}`" not in row] == []


@pytest.mark.parametrize("module", [engines, clients], ids=lambda module: module.__name__)
def test_every_field_of_a_description_is_explained(module):
    page = (ROOT / "docs" / "knowledge.md").read_text("utf-8")
    tables = [kind for kind in vars(module).values() if is_dataclass(kind)]
    # These two of a client's requests are filled in from its name and its first request.
    derived = {"client", "prompt_tokens"}
    names = {field.name for table in tables for field in fields(table)} - derived
    assert {name for name in names if not re.search(rf"`\[?{name}\b", page)} == set()
