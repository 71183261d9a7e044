"""A model's metadata by its Hugging Face id: from the local cache, else only its small files from the Hub."""

import contextlib
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from roofline_mcp.errors import BadInput, RooflineError, Unreachable
from roofline_mcp.models import local, metadata, quantization
from roofline_mcp.models.detection import Metadata

if TYPE_CHECKING:
    from huggingface_hub import ModelInfo

# An id, alone or as the Hub's pages, llama.cpp and Ollama write it.
_REPOSITORY = re.compile(
    r"(?:hf://|(?:https?://)?(?:www\.)?(?P<host>huggingface\.co|hf\.co)/)?(?P<id>\w[\w.-]{0,95}/\w[\w.-]{0,95})"
    r"(?:@(?P<revision>\w[\w.-]{0,80})|:(?P<variant>[\w.-]{1,40})|(?(host)/(?:tree|blob|resolve)/(?P<tree>[\w.-]+)\S*))?/?",
    re.ASCII,
)
_TIMEOUT_S = 10
_GIVE_A_FOLDER = "or give the path of the model's folder."


@dataclass(frozen=True)
class Repository:
    id: str
    revision: str | None = None
    # The quantization after a colon.
    variant: str | None = None


def read_id(typed: str) -> Repository | None:
    found = _REPOSITORY.fullmatch(typed)
    if not found or ".." in typed or "--" in found["id"]:
        return None
    return Repository(found["id"], found["revision"] or found["tree"], found["variant"])


def read_cached(repository: Repository) -> Metadata | None:
    """A model's files in the local Hugging Face cache. None unless the cache holds something that can be read."""
    import huggingface_hub.constants as constants

    folder = Path(constants.HF_HUB_CACHE, f"models--{repository.id.replace('/', '--')}")
    revision = repository.revision or "main"
    with contextlib.suppress(OSError, ValueError):
        revision = (folder / "refs" / revision).read_text(encoding="ascii").strip()
    try:
        return _named(local.read_model(folder / "snapshots" / revision), repository)
    except BadInput:
        return None


def read_repository(repository: Repository) -> Metadata:
    """The metadata from the cache, or else the Hub. It raises `BadInput` or `Unreachable` with neither."""
    cached = read_cached(repository)
    if cached and cached.template:
        return cached
    try:
        return _named(_download(repository), repository)
    # The library raises its HTTP client's errors too, and which client that is depends on its version.
    except Exception as error:
        problem = error if isinstance(error, RooflineError) else explain(error, repository, _GIVE_A_FOLDER)
    if cached is None:
        raise problem
    return replace(cached, warnings=(f"The cache has only part of the model. {problem}", *cached.warnings))


def describe(repository_id: str) -> "ModelInfo":
    """Its current commit, card and list of files. It raises the library's errors."""
    from huggingface_hub import HfApi

    return HfApi().model_info(repository_id, timeout=_TIMEOUT_S)


def _download(repository: Repository) -> Metadata:
    config = next(filter(None, (download_file(repository, name) for name in local.CONFIG_FILES)), None)
    others = (*local.TEMPLATE_FILES, local.NATIVE_CONFIG, local.QUANTIZATION_FILE)
    snapshots = [config, *(download_file(repository, name) for name in others)]
    snapshot = next(filter(None, snapshots), None)
    found = local.read_model(snapshot) if snapshot else None
    return found if found and (found.template or "gguf" not in repository.id.lower()) else _gguf_header(repository)


def download_file(repository: Repository, name: str, cache: str | None = None) -> Path | None:
    """The snapshot's folder, by default in the user's cache, or None if the repository has no such file."""
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_download, hf_hub_url
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    # Asked first because a download retries for half a minute when offline, and takes a file of any size.
    try:
        remote = get_hf_file_metadata(hf_hub_url(repository.id, name, revision=repository.revision), timeout=_TIMEOUT_S)
    except errors.HfHubHTTPError as error:
        # Mirrors answer with a plain 404, where the Hub says whether the file or the repository is missing.
        if error.response.status_code == 404 and not isinstance(error, errors.RevisionNotFoundError):
            return None
        raise
    if (remote.size or 0) > local.LARGEST_JSON:
        raise BadInput(f"{name} in {repository.id} is too large to be metadata.", "Check the id.")
    saved = hf_hub_download(repository.id, name, revision=repository.revision, cache_dir=cache)
    return Path(saved).parents[name.count("/")]


def _gguf_header(repository: Repository) -> Metadata:
    """The Hub reads the header of a repository's GGUF files itself."""
    from huggingface_hub import HfApi

    header = HfApi().model_info(repository.id, revision=repository.revision, expand=["gguf"], timeout=_TIMEOUT_S).gguf
    if not header:
        raise BadInput(f"{repository.id} has no chat template, config.json or GGUF file.", "Check the id.")
    keys = {"general.architecture": "architecture", "tokenizer.chat_template": "chat_template"}
    return metadata.from_gguf(repository.id, {key: header.get(field) for key, field in keys.items()}, ())


def _named(found: Metadata, repository: Repository) -> Metadata:
    variant = quantization.from_name(repository.variant or "")
    found = replace(found, repositories=tuple(dict.fromkeys((*found.repositories, repository.id))))
    return replace(found, source="hub", names=(repository.id, *found.names), quantization=variant or found.quantization)


def explain(error: Exception, repository: Repository, otherwise: str) -> RooflineError:
    """One of the library's errors in our words. `otherwise` ends the next step."""
    from huggingface_hub import errors

    name = repository.id
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, errors.GatedRepoError):
        return BadInput(f"{name} is gated on Hugging Face.", f"Accept its terms and run `hf auth login`, {otherwise}")
    if isinstance(error, errors.RevisionNotFoundError):
        return BadInput(f"{name} has no revision `{repository.revision}`.", f"Check it, {otherwise}")
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError) or status == 404:
        problem = f"{name} is not a local path, and on Hugging Face it is missing or private."
        return BadInput(problem, f"Check the spelling, run `hf auth login` if it is private, {otherwise}")
    if status in (401, 403):
        problem = f"Hugging Face refused {name} (HTTP {status}): it is gated, private or missing."
        return BadInput(problem, f"Check the spelling, run `hf auth login`, {otherwise}")
    if status:
        return Unreachable(f"Hugging Face answered HTTP {status} for {name}.", f"Try again later, {otherwise}")
    if isinstance(error, OSError) and error.filename:
        return BadInput(f"The Hugging Face cache cannot be written ({error.strerror}).", f"Set HF_HOME, {otherwise}")
    cause = "HF_HUB_OFFLINE is set" if isinstance(error, errors.OfflineModeIsEnabled) else type(error).__name__
    problem = f"{name} has to be fetched, and Hugging Face cannot be reached: offline ({cause})."
    return Unreachable(problem, f"Connect, {otherwise}")
