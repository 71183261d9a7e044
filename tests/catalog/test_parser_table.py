import re
from typing import get_args

import pytest

from roofline_mcp.catalog.parser_table import parser_table
from roofline_mcp.catalog.registry import registry_for
from roofline_mcp.maintenance import PARSERS_PAGE
from roofline_mcp.vocabulary import KINDS, Engine


def test_the_doc_page_is_current():
    command = "python -m roofline_mcp.maintenance --offline"
    assert PARSERS_PAGE.read_text(encoding="utf-8") == parser_table(), f"Run `{command}`."


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
@pytest.mark.parametrize("kind", KINDS)
def test_an_engines_page_shows_every_name_that_it_accepts(engine, kind):
    page = parser_table(engine)
    assert [name for name in registry_for(engine).names(kind) if f"`{name}`" not in page] == []


def test_an_engines_page_leaves_out_the_other_engines_names():
    assert "`deepseekv3`" in parser_table("sglang")
    assert "`deepseekv3`" not in parser_table("vllm")


@pytest.mark.parametrize(
    ("engine", "row"),
    [
        ("tensorrt-llm", "| DeepSeek R1 | `deepseek_v3` / `deepseek-r1` |"),
        ("lmdeploy", "| DeepSeek V4 | `deepseek-v4` / `deepseek-v4` |"),
    ],
)
def test_a_family_is_shown_with_the_parser_that_the_engine_has_for_it(engine, row):
    assert row in parser_table(engine)


def test_a_name_is_shown_with_its_releases():
    assert "`qwen25` (0.4.10 to 0.5.23)" in parser_table("sglang")
    assert "`qwen3_coder` (from 0.10.0)" in parser_table("vllm")


@pytest.mark.parametrize(("engine", "advice"), [("llamacpp", "--jinja"), ("ollama", "Modelfile")])
def test_an_engine_with_no_names_says_what_decides(engine, advice):
    assert advice in parser_table(engine)
    assert "By family" not in parser_table(engine)


@pytest.mark.parametrize("engine", [None, *get_args(Engine)])
def test_bars_in_markers_do_not_split_a_cell(engine):
    for table in (block for block in parser_table(engine).split("\n\n") if block.startswith("|")):
        assert len({len(re.split(r"(?<!\\)\|", row)) for row in table.splitlines()}) == 1
