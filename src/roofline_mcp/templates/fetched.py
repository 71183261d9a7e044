"""What a search for published templates has found, and the cache of what earlier ones downloaded."""

import contextlib
import json
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

from roofline_mcp import files
from roofline_mcp.errors import BadInput
from roofline_mcp.json_values import Json, as_dict, parse_json
from roofline_mcp.models.detection import ChatTemplate
from roofline_mcp.models.local import LARGEST_JSON


@dataclass
class Search:
    may_download: bool
    templates: list[ChatTemplate] = field(default_factory=list)
    not_fetched: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def keep(self, name: str, record: Json) -> None:
        """Store a download for later calls. This one can use it even if that fails."""
        path = _path(name)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            files.write_atomically(path, json.dumps(record).encode())
        except OSError as error:
            problem = f"{path} cannot be written ({error.strerror}), so later calls will lack it."
            self.warnings.append(f"{problem} Make room there, or set XDG_CACHE_HOME to another folder.")


def kept(name: str) -> Json:
    """What was stored under this name. Empty if it was never stored, or is damaged."""
    with contextlib.suppress(BadInput):
        return as_dict(parse_json(files.read_text(_path(name), LARGEST_JSON)))
    return {}


def _path(name: str) -> Path:
    return platformdirs.user_cache_path("roofline-mcp") / "templates" / f"{name}.json"
