"""The engines' real parsers, installed without torch as `--install-parsers` does it, but into the tests' cache."""

import os
from pathlib import Path
from unittest import mock

from roofline_mcp.proof.install import install_parsers
from roofline_mcp.proof.installed import Installation, installations_in
from tests.real.engines.install import CACHE
from tests.real.engines.programs import SGLANG_VERSION, VLLM_VERSION

NEWEST = {"vllm": VLLM_VERSION, "sglang": SGLANG_VERSION}
THINKING_MODEL = Path(__file__).with_name("thinking_model.jinja")
CACHE_SETTING = {"XDG_CACHE_HOME": str(CACHE)}


def torch_free(engine: str, release: str | None = None) -> Installation:
    with mock.patch.dict(os.environ, CACHE_SETTING):
        return installations_in(install_parsers(engine, release or NEWEST[engine]))[0]
