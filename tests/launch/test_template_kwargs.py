"""A JSON object, with its quotes, braces and colons, reaches the engine whole from every format."""

import json

import pytest
from ruamel.yaml import YAML

from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.engines.flags import ParserSettings
from roofline_mcp.launch.edit import CannotEdit, edit_launch
from tests.launch.real_bash import needs_bash, started_by_bash
from tests.launch.shapes import read, save, shapes, write_changes
from tests.launch.test_escaping import OTHER_FORMATS, SCRIPTS
from tests.launch.test_real_bash import RUNNABLE

FLAG = "--default-chat-template-kwargs"
PLAIN = {"enable_thinking": False, "effort": "low"}
AWKWARD = {"a": {"b": ["it's", '5% of "$HOME" \\ é']}}
# These have no place for a new flag of any kind that only this engine would get.
NO_PLACE = ("a model chosen by", "a role's variables", "set up by variables alone", "an older NIM")


def setting(value):
    return ParserSettings(chat_template_kwargs=json.dumps(value))


def takes_a_flag(shape):
    return "refused" not in shape.facts and not any(words in shape.name for words in NO_PLACE)


@pytest.mark.parametrize("shape", list(filter(takes_a_flag, shapes())), ids=str)
def test_every_shape_takes_an_object_and_then_another_in_its_place(shape, tmp_path):
    shape.save(tmp_path)
    if "chat_template_kwargs" in known_engine(shape.read(tmp_path).command.engine).options:
        for value in (PLAIN, PLAIN | {"more": 1}):
            write_changes(edit_launch(shape.read(tmp_path), setting(value)))
            assert json.loads(shape.read(tmp_path).command.values["chat_template_kwargs"]) == value


@needs_bash
@pytest.mark.parametrize("shape", list(filter(takes_a_flag, RUNNABLE)), ids=str)
def test_bash_gives_the_engine_the_object(shape, tmp_path):
    shape.save(tmp_path)
    write_changes(edit_launch(shape.read(tmp_path), setting(PLAIN)))
    given = [word[word.index("{") :] for word in started_by_bash(tmp_path / shape.main) if "effort" in word]
    assert list(map(json.loads, given)) == [PLAIN]


@pytest.mark.parametrize("value", [PLAIN, AWKWARD], ids=["plain", "awkward"])
@pytest.mark.parametrize(
    ("name", "text", "words_of"),
    [*OTHER_FORMATS[:6], OTHER_FORMATS[7], *(("start.sh", script, None) for script in SCRIPTS)],
)
def test_other_readers_find_the_same_object(name, text, words_of, value, tmp_path):
    save(tmp_path, {name: text})
    write_changes(edit_launch(read(tmp_path, name), setting(value)))
    words = words_of((tmp_path / name).read_text(encoding="utf-8")) if words_of else started_by_bash(tmp_path / name)
    assert json.loads(words[-1].removeprefix(f"{FLAG}=")) == value


@pytest.mark.parametrize("mapping", [" {effort: high}  # Why.", "\n  effort: high", "\n  effort: high\n\n# Where."])
def test_a_mapping_in_an_engines_config_is_read_as_json_and_replaced(mapping, tmp_path):
    save(tmp_path, {"vllm.yaml": f"model: m\n{FLAG[2:]}:{mapping}\nport: 1\n"})
    launch = read(tmp_path, "vllm.yaml")
    assert json.loads(launch.command.values["chat_template_kwargs"]) == {"effort": "high"}
    write_changes(edit_launch(launch, setting(PLAIN)))
    text = (tmp_path / "vllm.yaml").read_text()
    config = YAML(typ="safe").load(text)
    assert (json.loads(config.pop(FLAG[2:])), config) == (PLAIN, {"model": "m", "port": 1})
    assert ("#" in text) == ("#" in mapping)


def test_the_same_object_in_another_spelling_is_no_change(tmp_path):
    save(tmp_path, {"start.sh": f"""vllm serve m {FLAG} '{{"effort":"low","enable_thinking":false}}'"""})
    assert edit_launch(read(tmp_path, "start.sh"), setting(PLAIN)).diff == ""


def test_keys_that_are_given_one_by_one_are_not_overridden_unseen(tmp_path):
    save(tmp_path, {"start.sh": f"vllm serve m {FLAG}.effort high"})
    with pytest.raises(CannotEdit, match="would override"):
        edit_launch(read(tmp_path, "start.sh"), setting(PLAIN))
