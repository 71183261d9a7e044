import pytest

from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.catalog.registry import (
    every_name,
    known_releases,
    new_spellings,
    registry_for,
    releases_with,
    replacement_for,
)
from roofline_mcp.catalog.versions import is_same_release, read_version, release_order
from roofline_mcp.vocabulary import KINDS


@pytest.mark.parametrize(
    ("engine", "release", "tool_parsers", "reasoning_parsers"),
    [
        ("vllm", "0.9.2", 14, 3),
        ("vllm", "0.11.0", 24, 9),
        ("vllm", "0.35.0", 61, 44),
        ("sglang", "0.4.10", 9, 6),
        ("sglang", "1.0.1", 52, 43),
    ],
)
def test_a_release_has_as_many_names_as_the_running_engine_lists(engine, release, tool_parsers, reasoning_parsers):
    registry = registry_for(engine, release)
    assert (len(registry.tool_parsers), len(registry.reasoning_parsers)) == (tool_parsers, reasoning_parsers)


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_every_release_from_the_first_covered_answers_for_itself(engine):
    assert known_releases(engine)[0] == known_engine(engine).package.first_covered
    for release in known_releases(engine):
        registry = registry_for(engine, release)
        assert (registry.version, registry.caveat) == (release, None)


@pytest.mark.parametrize(
    ("engine", "typed", "release"),
    [
        ("vllm", "0.20.x", "0.20.2"),
        ("vllm", "0.11.1rc2", "0.11.0"),
        ("vllm", "0.11.9", "0.11.2"),
        ("vllm", "vllm/vllm-openai:v0.10.2", "0.10.2"),
        ("sglang", "1.0.0", "1.0.1"),
        ("sglang", "0.5.0rc2", "0.4.10.post2"),
    ],
)
def test_a_loose_version_gets_the_release_that_it_is_sure_to_match(engine, typed, release):
    assert registry_for(engine, typed).version == release


@pytest.mark.parametrize("typed", [None, "", "latest"])
def test_no_version_means_the_newest(typed):
    registry = registry_for("vllm", typed)
    assert (registry.version, registry.caveat) == (known_releases("vllm")[-1], None)


@pytest.mark.parametrize(
    ("typed", "caveat"),
    [("0.6.3", "starts at"), ("2.0.0", "ends at"), ("nightly", "does not name"), ("25.09-py3", "does not name")],
)
def test_a_version_outside_the_catalog_comes_with_a_caveat(typed, caveat):
    assert caveat in registry_for("vllm", typed).caveat


@pytest.mark.parametrize(
    ("engine", "kind", "name", "version", "replacement"),
    [
        ("sglang", "tool", "qwen25", "1.0.1", "qwen"),
        ("sglang", "tool", "qwen", "0.5.3", "qwen25"),
        ("sglang", "tool", "glm45", "1.0.1", "glm"),
        ("sglang", "reasoning", "glm45", "1.0.1", None),
        ("sglang", "reasoning", "deepseek_r1", "1.0.1", "deepseek-r1"),
        ("sglang", "reasoning", "nemotron_3", "0.5.9", "nano_v3"),
        ("sglang", "reasoning", "nemotron_3", "0.5.1", None),
        ("vllm", "tool", "glm45", "0.10.0", "glm4_moe"),
        ("vllm", "reasoning", "openai_gptoss", "0.10.1", "GptOss"),
        ("vllm", "tool", "Qwen3-Coder", None, "qwen3_coder"),
        ("vllm", "tool", "auto", None, None),
    ],
)
def test_a_refused_name_gets_that_releases_spelling(engine, kind, name, version, replacement):
    assert replacement_for(engine, kind, name, version) == replacement


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
@pytest.mark.parametrize("kind", KINDS)
def test_both_spellings_of_a_rename_were_really_released(engine, kind):
    renames = new_spellings(engine, kind)
    assert {*renames, *renames.values()} <= every_name(engine, kind)


def test_a_name_has_a_first_and_a_last_release():
    assert releases_with("vllm", "tool", "qwen3_coder")[0] == "0.10.0"
    assert releases_with("vllm", "tool", "jamba")[-1] == "0.34.0"
    assert releases_with("vllm", "tool", "auto") == ()


def test_other_engines_have_fixed_names_or_none():
    assert "qwen_coder" in registry_for("vllm.rs", "0.9.0").tool_parsers
    assert registry_for("llamacpp", "b9222").tool_parsers == frozenset()


@pytest.mark.parametrize(
    ("typed", "numbers"),
    [
        ("0.35.0", (0, 35, 0, 0, 0)),
        (" V0.5.4.post1 ", (0, 5, 4, 0, 1)),
        ("0.10.1.1", (0, 10, 1, 1, 0)),
        ("0.11.0+cu129", (0, 11, 0, 0, 0)),
        ("vllm/vllm-openai:v0.11.0", (0, 11, 0, 0, 0)),
        ("lmsysorg/sglang:v0.5.9-cu130-amd64", (0, 5, 9, 0, 0)),
        ("10.0.0.7:5000/vllm:v0.20.2", (0, 20, 2, 0, 0)),
        ("cu12.9-vllm0.13.0", (0, 13, 0, 0, 0)),
        ("vllm==0.16.0", (0, 16, 0, 0, 0)),
    ],
)
def test_a_release_is_read_as_people_type_it(typed, numbers):
    version = read_version(typed)
    assert (version.numbers, version.is_series, version.is_preview) == (numbers, False, False)


@pytest.mark.parametrize("typed", ["0.20", "0.20.x", "v0.20.*"])
def test_a_series_names_no_release_in_it(typed):
    assert read_version(typed).is_series
    assert read_version(typed).series == (0, 20)


@pytest.mark.parametrize("typed", ["0.11.1rc2", "0.11.1.dev42+gabcdef", "0.11.1rc1.dev3"])
def test_candidates_and_development_builds_are_previews(typed):
    assert read_version(typed).is_preview


@pytest.mark.parametrize("typed", [None, "", "latest", "nightly", "b8233", "9" * 5000])
def test_words_are_no_version(typed):
    assert read_version(typed) is None


def test_releases_sort_by_number_and_not_as_text():
    ordered = ["0.9.0", "0.9.0.1", "0.9.2", "0.10.0", "0.10.0.post1", "1.0.1"]
    assert sorted(set(ordered), key=release_order) == ordered


@pytest.mark.parametrize(
    ("typed", "installed", "same"),
    [
        ("0.11.0", "0.11.0+cu129", True),
        ("0.11.x", "0.11.2", True),
        ("0.5.4", "0.5.4.post1", True),
        ("latest", "0.11.2", True),
        ("0.11.0", None, True),
        ("0.5.4.post1", "0.5.4", False),
        ("0.11.0", "0.11.2", False),
        ("0.12", "0.11.2", False),
    ],
)
def test_an_installed_release_is_matched_with_the_one_asked_for(typed, installed, same):
    assert is_same_release(typed, installed) is same
