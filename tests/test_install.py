"""The wheel holds all that the package needs. tests/real/engines/test_install.py installs it."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.support.installed import check_demo_and_resources

ROOT = Path(__file__).parents[1]


@pytest.fixture
def unpacked(tmp_path):
    wheel = next(WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"]))
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    return tmp_path / "site"


def test_the_wheel_plays_the_demo_and_serves_every_resource(unpacked, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(unpacked))
    where = "from roofline_mcp.catalog.location import RESOURCES; print(RESOURCES)"
    assert subprocess.check_output([sys.executable, "-c", where], text=True).startswith(str(unpacked))
    check_demo_and_resources([sys.executable, "-m", "roofline_mcp"], tmp_path)
