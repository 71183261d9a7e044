"""Telling texts apart without keeping them."""

import hashlib
import json


def sha256_of(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def key_of(document: object) -> str:
    """A short stand-in for any JSON. The order of its fields counts, as it does for a template."""
    return sha256_of(json.dumps(document))
