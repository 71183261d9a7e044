"""The header of a GGUF file, read without keeping its vocabulary or touching its weights."""

import functools
import math
import os
import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from roofline_mcp.errors import BadInput

MAGIC = b"GGUF"
_SHARD = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)", re.IGNORECASE)
# The value types of the GGUF specification, as struct codes.
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
# Bits a weight of ggml's common tensor types. Any other is taken to be as small as the smallest.
_TENSOR_BITS = {0: 32, 1: 16, 2: 4.5, 3: 5, 6: 5.5, 7: 6, 8: 8.5, 10: 2.625, 11: 3.4375, 12: 4.5, 13: 5.5, 14: 6.5625}
_TENSOR_BITS |= {30: 16}
_CHUNK = 2**20
_RUN, _SHORT = 32, 48
# Each far above any real model's, so that a damaged count costs neither time nor memory.
_MOST_ENTRIES = 100_000
_MOST_STRINGS = 5_000_000
_LONGEST_KEPT = 2_000_000
_MOST_KEPT = 16_000_000

Value = str | int | float | bool


@dataclass(frozen=True)
class Header:
    # All but the arrays.
    values: dict[str, Value]
    # Sentences on what is missing from the weights.
    warnings: tuple[str, ...]


class _Damaged(Exception):
    pass


def read_header(path: Path) -> Header:
    """Any shard of a split model leads to the first, which alone has the metadata.

    Raises:
        BadInput: the file cannot be read, or its header is cut off or damaged.
    """
    first, *others = _shards(path)
    again = "Download it again, or give the model's Hugging Face id."
    if others and not first.exists():
        raise BadInput(f"{first.name}, the first of {len(others) + 1} parts, is missing; it has the template.", again)
    try:
        with first.open("rb") as file:
            reader = _Reader(file)
            values, least_size = reader.header()
    except EOFError:
        raise BadInput(f"{first} ends inside its GGUF header, so its download is incomplete.", again) from None
    except _Damaged as error:
        raise BadInput(f"{first} is not a usable GGUF file: {error}.", again) from None
    except OSError as error:
        raise BadInput(f"{first} cannot be read ({error.strerror}).", "Check the path and its permissions.") from None
    warnings = []
    if reader.size < least_size:
        warnings.append(f"The GGUF file is incomplete: it has {reader.size:,} of at least {least_size:,} bytes.")
    if missing := sum(not shard.exists() for shard in others):
        warnings.append(f"The split GGUF is incomplete: {missing} of its {len(others) + 1} parts are missing.")
    return Header(values, tuple(warnings))


def _shards(path: Path) -> list[Path]:
    found = _SHARD.search(path.name)
    if not found or not 0 < int(found[2]) < 1000:
        return [path]
    numbers = range(1, int(found[2]) + 1)
    return [path.with_name(_SHARD.sub(f"-{number:05}-of-{found[2]}", path.name)) for number in numbers]


@functools.cache
def _short_strings(order: str) -> re.Pattern[bytes]:
    """Matches a run of strings, each its length and then that many bytes, several times faster than a loop."""
    choices = (re.escape(struct.pack(order + "Q", length)) + b".{%d}" % length for length in range(_SHORT))
    return re.compile(b"(?:%b){%d}+" % (b"|".join(choices), _RUN), re.DOTALL)


class _Reader:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._order = file, "<"
        self._strings = self._kept = 0
        self.size = os.fstat(file.fileno()).st_size

    def header(self) -> tuple[dict[str, Value], int]:
        """The values, and the least size that the whole file can have."""
        self._read_version()
        tensors, entries = self._count(_MOST_ENTRIES), self._count(_MOST_ENTRIES)
        values = {}
        for _ in range(entries):
            if not (key := self._string()):
                raise _Damaged("its header has a blank stretch, as an unfinished download leaves")
            if (value := self._value(key)) is not None:
                values[key] = value
        try:
            weights = max((self._tensor_end() for _ in range(tensors)), default=0)
        except EOFError:
            return values, self.size + 1
        return values, self._file.tell() + weights

    def _read_version(self) -> None:
        if self._bytes(4) != MAGIC:
            raise _Damaged("it does not start with `GGUF`")
        version = self._bytes(4)
        if version[:3] == bytes(3):
            self._order, version = ">", version[::-1]
        if (number := int.from_bytes(version, "little")) not in (2, 3):
            raise _Damaged(f"it has version {number}, and only 2 and 3 are read")

    def _value(self, key: str) -> Value | None:
        kind = self._integer("I")
        if kind == _STRING:
            if (text := self._string()) is None and key.startswith("tokenizer.chat_template"):
                raise _Damaged(f"its chat template has more than {_LONGEST_KEPT:,} bytes")
            return text
        if kind == _ARRAY:
            self._skip_array()
            return None
        return self._number(self._code(kind))

    def _skip_array(self) -> None:
        kind, count = self._integer("I"), self._integer("Q")
        if kind == _STRING:
            self._skip_strings(count)
        else:
            self._seek(self._file.tell() + count * struct.calcsize(self._order + self._code(kind)))

    def _skip_strings(self, count: int) -> None:
        """Nearly all of a header is the vocabulary, so this loop is the one that has to be fast."""
        self._strings += count
        if self._strings > _MOST_STRINGS:
            raise _Damaged(f"it claims more than {_MOST_STRINGS:,} tokens")
        length_at, skip_run = struct.Struct(self._order + "Q").unpack_from, _short_strings(self._order).match
        while count:
            start, chunk, offset = self._file.tell(), self._file.read(min(count * 16, _CHUNK)), 0
            last = len(chunk) - 8
            if last < 0:
                raise EOFError
            while count and offset <= last:
                if count >= _RUN and (run := skip_run(chunk, offset)):
                    offset, count = run.end(), count - _RUN
                else:
                    offset, count = offset + 8 + length_at(chunk, offset)[0], count - 1
            self._seek(start + offset)

    def _tensor_end(self) -> int:
        self._string()
        if (dimensions := self._integer("I")) > 8:
            raise _Damaged("its list of tensors is damaged")
        weights = math.prod(self._integer("Q") for _ in range(dimensions))
        bits = _TENSOR_BITS.get(self._integer("I"), 1)
        return self._integer("Q") + int(weights * bits / 8)

    def _string(self) -> str | None:
        """None for one that is too long to keep, such as a whole tokenizer.json."""
        length = self._integer("Q")
        if length > _LONGEST_KEPT:
            self._seek(self._file.tell() + length)
            return None
        self._kept += length
        if self._kept > _MOST_KEPT:
            raise _Damaged(f"its header has more than {_MOST_KEPT:,} bytes of text")
        return self._bytes(length).decode("utf-8", "replace")

    def _count(self, limit: int) -> int:
        if (count := self._integer("Q")) > limit:
            raise _Damaged(f"its header claims {count:,} entries, over the limit of {limit:,}")
        return count

    def _code(self, kind: int) -> str:
        if kind not in _NUMBERS:
            raise _Damaged(f"its header has a value of the unknown type {kind}")
        return _NUMBERS[kind]

    def _integer(self, code: str) -> int:
        return int(self._number(code))

    def _number(self, code: str) -> int | float:
        layout = self._order + code
        number: int | float = struct.unpack(layout, self._bytes(struct.calcsize(layout)))[0]
        return number

    def _bytes(self, count: int) -> bytes:
        content = self._file.read(count)
        if len(content) < count:
            raise EOFError
        return content

    def _seek(self, position: int) -> None:
        if position > self.size:
            raise EOFError
        self._file.seek(position)
