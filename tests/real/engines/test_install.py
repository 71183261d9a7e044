"""Real installs into fresh environments. They need the package index, as the rest of this suite does."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.installed import check_demo_and_resources

ROOT = Path(__file__).parents[3]


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *map(str, arguments)], check=True)


def built_wheel(folder):
    uv("build", ROOT, "--out-dir", folder)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("This is not a git checkout.")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_an_install_outside_the_checkout_works(source, tmp_path):
    uv("venv", tmp_path / "env", "--python", sys.executable)
    uv("pip", "install", "--python", tmp_path / "env", source(tmp_path / "dist"))
    check_demo_and_resources([tmp_path / "env" / "bin" / "roofline-mcp"], tmp_path)
