import codecs
import json
import os

import pytest

from roofline_mcp.errors import BadInput
from roofline_mcp.models.local import read_model
from tests.models.builders import gguf, model_folder, model_gguf, template

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"
NAMED = [{"name": "default", "template": "plain"}, {"name": "tool_use", "template": "tools"}]


@pytest.mark.parametrize(
    ("text", "documents", "expected"),
    [
        ("file", {"tokenizer_config": {"chat_template": "config"}}, "file"),
        (None, {"tokenizer_config": {"chat_template": "config"}, "chat_template": {"chat_template": "b"}}, "config"),
        (None, {"tokenizer_config": {}, "chat_template": {"chat_template": "processor"}}, "processor"),
        (None, {"tokenizer_config": {"chat_template": NAMED}}, "tools"),
    ],
)
def test_the_template_is_the_one_that_a_request_with_tools_gets(tmp_path, text, documents, expected):
    assert read_model(model_folder(tmp_path, text, **documents)).template.text == expected


def test_one_file_of_a_model_stands_for_its_folder(tmp_path):
    tokenizer = {"eos_token": {"content": "<|stop|>"}, "added_tokens_decoder": {"7": {"content": "<tool_call>"}}}
    folder = model_folder(tmp_path, "text", config={"architectures": ["Acme"]}, tokenizer_config=tokenizer)
    found = read_model(folder / "config.json")
    assert (found.architecture, found.special_tokens) == ("Acme", ("<tool_call>",))
    assert found.template.tokens["eos_token"] == "<|stop|>"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_read_the_same(tmp_path, encoding):
    folder = model_folder(tmp_path)
    (folder / "chat_template.jinja").write_bytes("é\r\nb".encode(encoding))
    (folder / "config.json").write_bytes('{\r\n"model_type": "acme"}'.encode(encoding))
    found = read_model(folder)
    assert (found.template.text, found.architecture) == ("é\nb", "acme")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("chat_template.jinja", LFS_POINTER, "Git LFS pointer"),
        ("tokenizer_config.json", codecs.BOM_UTF8 + LFS_POINTER, "Git LFS pointer"),
        ("model.gguf", LFS_POINTER, "Git LFS pointer"),
        ("chat_template.jinja", b"\n<!DOCTYPE html><html>", "web page"),
        ("chat_template.jinja", b"", "empty"),
        ("chat_template.jinja", b"x" * 1_000_001, "over the limit"),
        ("tokenizer_config.json", b'{"chat_template": "{{', "cut off"),
        ("tokenizer_config.json", b"[" * 100_000, "nested too deeply"),
        ("notes.txt", b"", "has no chat template"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_named_with_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(BadInput, match=cause):
        read_model(tmp_path)


def test_a_damaged_config_beside_a_good_template_is_only_a_warning(tmp_path):
    folder = model_folder(tmp_path, "text")
    (folder / "config.json").write_text("{")
    assert "config.json is cut off" in read_model(folder).warnings[0]


def test_values_of_the_wrong_type_are_passed_over(tmp_path):
    config = {"architectures": 7, "_name_or_path": [], "quantization_config": {"config_groups": [1], "bits": "4"}}
    tokenizer = {"chat_template": [3, {"name": [], "template": None}], "added_tokens_decoder": [], "eos_token": 2}
    found = read_model(model_folder(tmp_path, config=config, tokenizer_config=tokenizer))
    assert (found.template, found.architecture, found.quantization.bits) == (None, None, None)


def test_a_hub_cache_is_read_through_its_links_and_gives_the_name(tmp_path):
    repository = model_folder(tmp_path, name="models--acme--Tool-1B")
    for name, content in {"blobs/aa": "current", "refs/main": "c1"}.items():
        (repository / name).parent.mkdir()
        (repository / name).write_text(content)
    link = model_folder(repository / "snapshots", name="c1") / "chat_template.jinja"
    link.symlink_to("../../blobs/aa")
    model_folder(repository / "snapshots", "another revision", "c2")
    for path in (repository, link.parent, link):
        found = read_model(path)
        assert (found.names[0], found.template.text) == ("acme/Tool-1B", "current")
    (repository / "blobs" / "aa").unlink()
    with pytest.raises(BadInput, match="link to a missing file"):
        read_model(repository)


def test_other_files_are_not_read(tmp_path):
    (tmp_path / "secrets.env").write_text("KEY=1")
    os.mkfifo(tmp_path / "pipe.jinja")
    with pytest.raises(BadInput, match="not one of a model's metadata files"):
        read_model(tmp_path / "secrets.env")
    with pytest.raises(BadInput, match="not a regular file"):
        read_model(tmp_path / "pipe.jinja")


def test_a_renamed_json_file_is_read_alone(tmp_path):
    (tmp_path / "tokenizer_config (1).json").write_text(json.dumps({"chat_template": "text"}))
    assert read_model(tmp_path / "tokenizer_config (1).json").template.text == "text"


def test_a_folder_of_one_models_gguf_files_is_that_model(tmp_path):
    (tmp_path / "mmproj-F16.gguf").write_bytes(gguf({"general.architecture": "clip"}))
    for name in ("tool-Q4_K_M.gguf", "tool-Q8_0.gguf"):
        (tmp_path / name).write_bytes(model_gguf())
    assert read_model(tmp_path).template.text == template()
    (tmp_path / "other-Q8_0.gguf").write_bytes(model_gguf())
    with pytest.raises(BadInput, match="several models"):
        read_model(tmp_path)


def test_modelopts_own_file_gives_the_quantization(tmp_path):
    settings = {"quantization": {"quant_algo": "NVFP4", "kv_cache_quant_algo": "FP8"}}
    found = read_model(model_folder(tmp_path, template(), config={}, hf_quant_config=settings))
    assert (found.quantization.bits, found.kv_cache_type) == (4, "FP8")


def test_an_adapter_without_a_template_points_to_its_base(tmp_path):
    found = read_model(model_folder(tmp_path, adapter_config={"base_model_name_or_path": "acme/base"}))
    assert "the template of `acme/base`" in found.warnings[0]


@pytest.mark.parametrize(
    ("held", "message"),
    [("model.gguf.part", "unfinished download"), ("checkpoint-500/adapter_config.json", "such as .*checkpoint-500")],
)
def test_a_folder_with_no_model_of_its_own_names_what_it_holds(tmp_path, held, message):
    (tmp_path / held).parent.mkdir(exist_ok=True)
    (tmp_path / held).write_text("{}")
    with pytest.raises(BadInput, match=message):
        read_model(tmp_path)
