"""The Harmony library's own tokenizer, for the vLLM parsers that read token ids and not text."""

from __future__ import annotations

import functools
import importlib
import importlib.metadata
from typing import Any

from .common import CannotTry


class HarmonyTokenizer:
    def __init__(self, encoding: Any) -> None:
        self._encoding = encoding
        self.vocab = {token: self.encode(token)[0] for token in encoding.special_tokens_set if "reserved" not in token}

    @staticmethod
    def for_text(text: str) -> HarmonyTokenizer:
        """The tokenizer. It raises `CannotTry` for another format, or where it would need a download."""
        if "<|channel|>" not in text:
            raise CannotTry("it reads only the Harmony format")
        return _load()

    def get_vocab(self) -> dict[str, int]:
        return self.vocab

    def encode(self, text: str, **options: Any) -> list[int]:
        return list(self._encoding.encode(text, allowed_special="all"))

    def decode(self, token_ids: list[int], **options: Any) -> str:
        return str(self._encoding.decode(token_ids))

    def steps(self, text: str) -> list[tuple[str, list[int]]]:
        return [(self.decode([token_id]), [token_id]) for token_id in self.encode(text)]


@functools.cache
def _load() -> HarmonyTokenizer:
    try:
        importlib.metadata.version("oss-harmony")
    except importlib.metadata.PackageNotFoundError:
        raise CannotTry("its Harmony library downloads a vocabulary, and a proof stays offline") from None
    harmony = importlib.import_module("openai_harmony")
    return HarmonyTokenizer(harmony.load_harmony_encoding(harmony.HarmonyEncodingName.HARMONY_GPT_OSS))
