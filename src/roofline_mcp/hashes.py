"""Telling texts apart without keeping them."""

import hashlib


def sha256_of(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
