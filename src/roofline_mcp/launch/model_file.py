"""Changing one key of a JSON file in the model's own folder, such as tokenizer_config.json, and nothing else in it."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from roofline_mcp import files
from roofline_mcp.catalog.engine_command import Option
from roofline_mcp.engines.flags import Wanted
from roofline_mcp.errors import BadInput
from roofline_mcp.json_values import parse_json
from roofline_mcp.launch.traced import Source
from roofline_mcp.policy import Policy
from roofline_mcp.text import excerpt

# Some list thousands of tokens.
_LARGEST_FILE = 8_000_000
_BLANKS = re.compile(r"[ \t\r\n]*")
_IN_THE_HUB_CACHE = re.compile(r"/models--[^/]+/snapshots/")


@dataclass(frozen=True)
class ModelFolder:
    """Where a launch's model is on this machine, and the limits on what may be read there."""

    # None where the launch names no folder here.
    path: Path | None
    policy: Policy

    def edited(self, option: Option, value: Wanted) -> tuple[Source, Source]:
        """The option's file as it is, and with this value. None takes the key out.

        Raises:
            BadInput: the file is not here, not the user's own or not a JSON object.
            Refused: it lies outside the allowed paths.
        """
        assert option.file
        if self.path is None or not os.path.lexists(self.path / option.file) or self._is_cached:
            raise BadInput(
                f"`{option.flag}` is a key of the model's {option.file}, and the launch names no folder of yours "
                "on this machine that has one.",
                "To get such a folder, run `hf download ID --local-dir FOLDER`, and serve that.",
            )
        path = self.policy.launch_path(self.path / option.file)
        if path.name != option.file:
            raise BadInput(f"{excerpt(str(self.path / option.file))} links to a shared file.", "Put a copy there.")
        old = Source.of(path, files.read_bytes(path, _LARGEST_FILE))
        return old, Source.of(path, files.encode_like(old.content, _with_key(old, option.flag, value)))

    @property
    def _is_cached(self) -> bool:
        """The cache's files are named by their hashes and shared, and the next download passes a change over."""
        return bool(_IN_THE_HUB_CACHE.search(f"{self.path}/"))


def _with_key(source: Source, key: str, value: Wanted) -> str:
    text, document = source.text, parse_json(source.text)
    if not (isinstance(document, dict) and document.keys() - {key}):
        raise BadInput(f"{source.name} does not hold the model's settings as JSON.", "Download it again.")
    members = list(_members(text))
    own = [place for place, member in enumerate(members) if member.key == key]
    if len(own) > 1:
        raise BadInput(f"{source.name} has `{key}` more than once.", "Keep only one.")
    if not own:
        # At the top, since the lines at the end may be a whole template.
        start, first = members[0].start, text.index("{") + 1
        line = f"{json.dumps(key)}: {json.dumps(value)},{text[first:start] or ' '}"
        return text[:start] + line + text[start:] if value else text
    member, after = members[own[0]], members[own[0] + 1 :]
    if value:
        return text[: member.value_start] + json.dumps(value) + text[member.end :]
    start, end = (member.start, after[0].start) if after else (members[-2].end, member.end)
    return text[:start] + text[end:]


@dataclass(frozen=True)
class _Member:
    key: str
    start: int
    value_start: int
    end: int


def _members(text: str) -> Iterator[_Member]:
    """Where each key of a sound JSON object that has some is written."""
    decoder, mark = json.JSONDecoder(strict=False), text.index("{")
    while text[mark] != "}":
        start = _after_blanks(text, mark + 1)
        key, key_end = decoder.raw_decode(text, start)
        value_start = _after_blanks(text, _after_blanks(text, key_end) + 1)
        end = decoder.raw_decode(text, value_start)[1]
        yield _Member(key, start, value_start, end)
        mark = _after_blanks(text, end)


def _after_blanks(text: str, position: int) -> int:
    blanks = _BLANKS.match(text, position)
    return blanks.end() if blanks else position
