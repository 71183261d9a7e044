"""How long a proof of one model takes, as a whole command, with the torch-free parsers.

The first run downloads each engine's parsers into the tests' cache.
"""

import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import PROGRAM, Targets, clean_environ, process_cost, side_by_side
from tests.real.engines.parsers import CACHE_SETTING, THINKING_MODEL

LIMIT_S = 5
ROUNDS = 5


def main() -> int:
    targets = Targets()
    with tempfile.TemporaryDirectory() as home:
        environ = clean_environ(Path(home)) | CACHE_SETTING
        for engine in ("vllm", "sglang"):
            command = [PROGRAM, "recommend", THINKING_MODEL, "--engine", engine, "--json"]
            first = subprocess.run(
                [*command, "--install-parsers"], env=os.environ | CACHE_SETTING, stdout=subprocess.PIPE
            )
            release = json.loads(first.stdout)["engine_version"]
            command += ["--engine-version", release]
            result = json.loads(subprocess.check_output([*command, "--prove"], env=environ))
            print(result["proof"]["summary"])
            if result["confidence"] != "proven":
                return 1
            costs = side_by_side(
                {
                    f"{engine} {release}, no proof": functools.partial(process_cost, command, environ),
                    f"{engine} {release}, proof": functools.partial(process_cost, [*command, "--prove"], environ),
                },
                ROUNDS,
            )
            without, proof = costs.values()
            print(f"{engine}: a proof takes {proof.wall_s / without.wall_s:.1f} times as long as an answer without one")
            targets.at_most(f"{engine}: seconds for a proof of one model", proof.wall_s, LIMIT_S)
    return targets.exit_code()


if __name__ == "__main__":
    sys.exit(main())
