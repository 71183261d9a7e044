import subprocess
import sys

import pytest


@pytest.mark.slow
def test_the_demo_ends_with_a_verified_restart_of_the_real_vllm(pytestconfig):
    demo = subprocess.run(
        [sys.executable, "-m", "tests.real.engines.demo_live"],
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
    )
    assert demo.returncode == 0, demo.stdout + demo.stderr
    assert "verified" in demo.stdout
    assert "calls: get_weather" in demo.stdout.partition("5. Tool calls work")[2]
