"""Restarts under a real systemd, Docker and sudo, and on a full disk. Each file of tests/real/guest gets a guest."""

from pathlib import Path

import pytest

from tests.real.engines.managers.guest import pytest_in_guest

FILES = sorted(Path(__file__).parents[1].glob("guest/test_*.py"))


def runs():
    for file in FILES:
        name = file.stem.removeprefix("test_")
        yield pytest.param(file, "not slow", id=name)
        if "pytest.mark.slow" in file.read_text():
            yield pytest.param(file, "slow", id=f"{name}-slow", marks=pytest.mark.slow)


@pytest.mark.parametrize(("file", "marks"), list(runs()))
def test_in_the_guest(file, marks):
    finished = pytest_in_guest(str(file), "-m", marks)
    print(finished.stdout)
    assert finished.returncode == 0
