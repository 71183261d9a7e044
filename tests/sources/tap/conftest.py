import contextlib

import pytest

from tests.support.tap import Tap, Upstream


@pytest.fixture
def upstream():
    with contextlib.closing(Upstream()) as server:
        yield server


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as taps:
        yield lambda *words, **options: taps.enter_context(contextlib.closing(Tap(tmp_path, *words, **options)))


@pytest.fixture
def tap(start, upstream):
    return start(upstream.url, "--record", "session.jsonl")
