import codecs
import shutil

import pytest

from roofline_mcp.launch.edit import CannotEdit, edit_launch
from tests.launch.shapes import WANTED, apply_diff, shapes

EDITABLE = [shape for shape in shapes() if "refused" not in shape.facts]


@pytest.fixture(autouse=True)
def in_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def as_notepad_saves(text):
    return codecs.BOM_UTF8 + text.removesuffix("\n").replace("\n", "\r\n").encode()


def stated(command):
    return " ".join(
        fact or "-" for fact in (command.engine, command.model, command.tool_parser, command.reasoning_parser)
    )


@pytest.mark.parametrize("shape", EDITABLE, ids=str)
def test_a_definition_is_read_and_gets_the_smallest_edit(shape, tmp_path):
    shape.save(tmp_path)
    launch = shape.read(tmp_path)
    assert stated(launch.command) == shape.facts["reads"]

    edit = edit_launch(launch, WANTED)

    changed = {str(change.path.relative_to(tmp_path)): change.new.decode() for change in edit.changes}
    assert shape.texts(tmp_path) | changed == shape.texts(tmp_path, edited=True)
    expected, warnings = (
        shape.facts["warns"].split(" & ") if "warns" in shape.facts else [],
        [*launch.warnings, *edit.warnings],
    )
    assert len(warnings) == len(expected), warnings
    assert all(words in warning for words, warning in zip(expected, warnings, strict=True))
    assert edit_launch(edit.after, WANTED).diff == ""


@pytest.mark.skipif(not shutil.which("patch"), reason="needs patch")
@pytest.mark.parametrize("shape", EDITABLE, ids=str)
def test_patch_applies_the_diff_and_the_file_stays_saved_as_it_was(shape, tmp_path):
    shape.save(tmp_path, as_notepad_saves)

    if diff := edit_launch(shape.read(tmp_path), WANTED).diff:
        apply_diff(diff, tmp_path)

    for name, text in shape.texts(tmp_path, edited=True).items():
        assert (tmp_path / name).read_bytes() == as_notepad_saves(text)


@pytest.mark.parametrize("shape", [shape for shape in EDITABLE if shape.group != "launchd"], ids=str)
def test_a_byte_that_is_not_utf_8_in_a_comment_changes_nothing_and_is_kept(shape, tmp_path):
    def with_a_latin_1_comment(text):
        return text.encode() + b"# Caf\xe9\n"

    shape.save(tmp_path, with_a_latin_1_comment)
    launch = shape.read(tmp_path)
    assert stated(launch.command) == shape.facts["reads"]
    for change in edit_launch(launch, WANTED).changes:
        edited = shape.texts(tmp_path, edited=True)[str(change.path.relative_to(tmp_path))]
        assert change.new.replace(b"# Caf\xe9\n", b"", 1) == edited.encode() != change.new


@pytest.mark.parametrize("shape", [shape for shape in shapes() if "refused" in shape.facts], ids=str)
def test_an_unsafe_edit_is_refused_with_the_reason_and_the_flags(shape, tmp_path):
    shape.save(tmp_path)
    launch = shape.read(tmp_path)
    assert stated(launch.command) == shape.facts["reads"]

    with pytest.raises(CannotEdit) as refusal:
        edit_launch(launch, WANTED)

    assert shape.facts["refused"] in refusal.value.problem
    assert "--tool-call-parser lfm2 --reasoning-parser gemma4" in refusal.value.next_step
