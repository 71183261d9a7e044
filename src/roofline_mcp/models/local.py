"""Reading a model's metadata from a folder or a file. No weights are read, and none of its code is run."""

import contextlib
import json
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from roofline_mcp import files
from roofline_mcp.errors import BadInput
from roofline_mcp.json_values import text_at
from roofline_mcp.models import gguf, go_template, lineage, metadata
from roofline_mcp.models.detection import ChatTemplate, Metadata
from roofline_mcp.text import excerpt

TEMPLATE_SUFFIXES = (".jinja", ".jinja2", ".j2")
_NAMED_TOOL_TEMPLATE = "additional_chat_templates/tool_use.jinja"
# In the order in which the engines look for a template when a request has tools.
TEMPLATE_FILES = (_NAMED_TOOL_TEMPLATE, "chat_template.jinja", "tokenizer_config.json", "chat_template.json")
# The config of Mistral's own format, which also tells of its tokenizer where that large file was not fetched.
NATIVE_CONFIG = "params.json"
# The first that exists describes the model: its own config, an adapter's, or the native one.
CONFIG_FILES = ("config.json", "adapter_config.json", NATIVE_CONFIG)
# NVIDIA's ModelOpt describes its quantization here, and often not in config.json.
QUANTIZATION_FILE = "hf_quant_config.json"
# The tokenizers of mistral-common that know tools.
_ENCODER_FILES = ("tekken.json", "tokenizer.model.v3", "tokenizer.model.v7")
LARGEST_TEMPLATE = 1_000_000
LARGEST_JSON = 20_000_000
_LFS_POINTER = "version https://git-lfs"
_WEB_PAGE = re.compile(r"\s*<(?:!doctype html|html)", re.IGNORECASE)
_CACHE_FOLDER = re.compile(r"models--(.+?)--(.+)")
_WHAT_TO_GIVE = "Give a model's folder, its config.json, tokenizer_config.json, .jinja or .gguf file, or its id."


def typed_path(typed: str) -> Path:
    return files.expand_home(typed.removeprefix("file://"))


def read_model(path: Path) -> Metadata:
    """The metadata of a folder or file. No model there, or a damaged template file, is `BadInput`."""
    try:
        path = Path(os.path.abspath(path))  # noqa: PTH100 (resolving links would lose the names in a hub cache)
        if path.is_dir():
            return _read_folder(_snapshot_in(path))
        # This names the cause for a missing, unreadable or special file.
        start = _first_bytes(path)
        if start.startswith(gguf.MAGIC) or ".gguf" in path.suffixes or path.suffix == ".GGUF":
            return _read_gguf(path, start)
        if path.name in (*TEMPLATE_FILES, *CONFIG_FILES) or path.suffix == ".safetensors":
            return _read_folder(path.parent)
        return _read_lone_file(path)
    except OSError as error:
        raise files.unreadable(path, error) from None


def read_template(path: Path, tokenizer: dict[str, Any] | None = None) -> ChatTemplate:
    """The template in a Jinja or JSON file. A file without a sound one is `BadInput`."""
    if template := read_any_template(path, tokenizer):
        return template
    raise BadInput(f"{path} has no `chat_template`.", _WHAT_TO_GIVE)


def read_any_template(path: Path, tokenizer: dict[str, Any] | None = None) -> ChatTemplate | None:
    """The same, but None for a sound JSON file that has none."""
    if path.suffix != ".json":
        return metadata.chat_template(_read_text(path, LARGEST_TEMPLATE), path.name, tokenizer)
    document = _read_json(path)
    return metadata.template_in(document, path.name, tokenizer or document)


def _read_folder(folder: Path) -> Metadata:
    present = [name for name in (*TEMPLATE_FILES, *CONFIG_FILES, QUANTIZATION_FILE) if os.path.lexists(folder / name)]
    documents, problems = _read_documents(folder, [name for name in present if name.endswith(".json")])
    tokenizer = documents.get("tokenizer_config.json", {})
    template = _folder_template(folder, present, documents, problems)
    if template is None and (weights := _gguf_in(folder)):
        found = read_model(weights)
        return replace(found, repositories=(*found.repositories, *lineage.in_folder(folder)))
    if template is None and not documents:
        raise next(iter(problems.values()), _no_model_in(folder))
    config = next((documents[name] for name in CONFIG_FILES if name in documents), {})
    encoder = next((name for name in _ENCODER_FILES if (folder / name).exists()), None)
    found = metadata.from_configs(
        "folder", _folder_name(folder), documents.get(QUANTIZATION_FILE, {}) | config, tokenizer
    )
    # In such a folder nothing else may tell what the model is.
    has_encoder = bool(encoder) or NATIVE_CONFIG in documents
    found = replace(found, architecture=found.architecture or encoder, has_encoder=has_encoder)
    warnings = [str(problem) for problem in problems.values()]
    if template is None and (base := text_at(config, "base_model_name_or_path")):
        warnings.append(f"It is an adapter, served with the template of `{excerpt(base, 120)}`: give that as `model`.")
    repositories = (*lineage.in_folder(folder), *lineage.in_cache_path(folder))
    return replace(found, template=template, warnings=tuple(warnings), repositories=repositories)


def _read_documents(folder: Path, names: list[str]) -> tuple[dict[str, dict[str, Any]], dict[str, BadInput]]:
    documents, problems = {}, {}
    for name in names:
        try:
            documents[name] = _read_json(folder / name)
        except BadInput as error:
            problems[name] = error
    return documents, problems


def _folder_template(
    folder: Path, present: list[str], documents: dict[str, dict[str, Any]], problems: dict[str, BadInput]
) -> ChatTemplate | None:
    tokenizer = documents.get("tokenizer_config.json", {})
    for name in filter(present.__contains__, TEMPLATE_FILES):
        if name in problems:
            raise problems[name]
        if name not in documents:
            listed_as = Path(name).stem if name == _NAMED_TOOL_TEMPLATE else None
            return replace(read_template(folder / name, tokenizer), listed_as=listed_as)
        if template := metadata.template_in(documents[name], name, tokenizer):
            return template
    return None


def _read_lone_file(path: Path) -> Metadata:
    if path.suffix.lower() == ".json":
        document = _read_json(path)
        found = metadata.from_configs("file", path.stem, document, document)
        found = replace(found, template=metadata.template_in(document, path.name, document))
        if found.template or found.architecture:
            return found
        raise BadInput(f"{path} has neither a `chat_template` nor `architectures`.", _WHAT_TO_GIVE)
    if go := go_template.from_file(path):
        raise BadInput(f"{path} is {go.description}.", "Give the model's GGUF file, or the address of its server.")
    if not any(suffix.lower() in TEMPLATE_SUFFIXES for suffix in path.suffixes):
        raise BadInput(f"{path} is not one of a model's metadata files.", _WHAT_TO_GIVE)
    return Metadata("file", (path.stem,), read_template(path))


def _read_gguf(path: Path, start: bytes) -> Metadata:
    _refuse_stand_in(path, files.decode(start))
    header = gguf.read_header(path)
    if header.values.get("general.architecture") == "clip":
        raise BadInput(f"{path} is a vision projector, which has no template.", "Give the model's own GGUF file.")
    found = metadata.from_gguf(path.name, header.values, header.warnings)
    return replace(found, repositories=(*found.repositories, *lineage.in_cache_path(path)))


def _gguf_in(folder: Path) -> Path | None:
    # Repositories keep the parts of each large quantization in a folder of its own.
    found = sorted(folder.glob("*.gguf")) or sorted(folder.glob("*/*-00001-of-*.gguf"))
    models = [path for path in found if not path.name.startswith(".") and "mmproj" not in path.name.lower()]
    # Quantizations of one model share a template; files of several models do not.
    if len({re.split(r"(?i)[-._](?:ud-)?(?:[it]?q\d|b?f(?:16|32)|mxfp|\d{5}-of)", p.stem)[0] for p in models}) > 1:
        raise BadInput(f"{folder} holds the GGUF files of several models.", f"Name one, such as {models[0].name}.")
    return next(iter(models), None)


def _no_model_in(folder: Path) -> BadInput:
    with contextlib.suppress(OSError):
        if unfinished := min(folder.glob("*.gguf.*"), default=None):
            return BadInput(f"{unfinished} looks like an unfinished download.", "Finish it, or name that file.")
        inner = sorted(path.parent for path in folder.glob("*/*config.json")) or sorted(folder.glob("*.jinja"))
        if inner:
            return BadInput(f"{folder} is not itself a model's folder.", f"Name one in it, such as {inner[0]}.")
    return BadInput(f"{folder} has no chat template, config.json or GGUF file.", _WHAT_TO_GIVE)


def _snapshot_in(folder: Path) -> Path:
    """For a repository's folder in the Hugging Face cache, its current snapshot."""
    snapshots = sorted((folder / "snapshots").glob("*/"), key=lambda snapshot: snapshot.stat().st_mtime)
    with contextlib.suppress(BadInput):
        current = files.read_text(folder / "refs" / "main", 100).strip()
        snapshots = [snapshot for snapshot in snapshots if snapshot.name == current] or snapshots
    return snapshots[-1] if snapshots else folder


def _folder_name(folder: Path) -> str:
    cached = _CACHE_FOLDER.fullmatch(folder.parent.parent.name)
    return f"{cached[1]}/{cached[2]}" if cached else folder.name


def _first_bytes(path: Path) -> bytes:
    if not path.is_file():
        return files.read_bytes(path, 0)
    with path.open("rb") as file:
        return file.read(100)


def _read_text(path: Path, limit: int) -> str:
    text = files.read_text(path, limit)
    _refuse_stand_in(path, text)
    return text


def _refuse_stand_in(path: Path, text: str) -> None:
    """What a failed download leaves in place of a file."""
    if text.startswith(_LFS_POINTER):
        raise BadInput(f"{path} is a Git LFS pointer, not the file itself.", "Run `git lfs pull` in its folder.")
    if _WEB_PAGE.match(text):
        raise BadInput(f"{path} is a web page, not the file itself.", "Download it again from its raw address.")
    if not text.strip():
        raise BadInput(f"{path} is empty.", "Download it again.")


def _read_json(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(_read_text(path, LARGEST_JSON), strict=False)
    except json.JSONDecodeError as error:
        problem = f"{path} is cut off or not valid JSON (line {error.lineno}: {error.msg})."
        raise BadInput(problem, "Repair it or download it again.") from None
    except RecursionError:
        raise BadInput(f"{path} is nested too deeply to read.", "Download it again.") from None
    except ValueError:
        document = None
    if not isinstance(document, dict):
        raise BadInput(f"{path} does not hold a JSON object that can be read.", "Download it again.")
    return document
