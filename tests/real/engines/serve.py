"""Start one real engine by hand, and keep it until Ctrl-C or until a command has run.

    python -m tests.real.engines.serve ENGINE [FLAG ...] [-- COMMAND ...]

ENGINE is llama-server, vllm, sglang, mlx-lm, ollama or ollama-bare. COMMAND finds the address in $ENGINE_URL.
"""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.real.engines.install import CannotInstall
from tests.real.engines.lab import Lab
from tests.real.engines.model import ollama_template
from tests.real.engines.process import DidNotStart

_STARTERS = {
    "llama-server": Lab.llama_server,
    "vllm": Lab.vllm,
    "sglang": Lab.sglang,
    "mlx-lm": Lab.mlx_lm,
    "dynamo": Lab.dynamo,
    "ollama": lambda lab: lab.ollama(ollama_template()),
    "ollama-bare": lambda lab: lab.ollama(None),
}


def main(words: list[str]) -> int | str:
    split = words.index("--") if "--" in words else len(words)
    if split == 0 or words[0] not in _STARTERS or (words[0].startswith("ollama") and split > 1):
        return __doc__
    engine, flags, command = words[0], words[1:split], words[split + 1 :]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with (
            tempfile.TemporaryDirectory() as folder,
            Lab(Path(folder)) as lab,
            _STARTERS[engine](lab, *flags) as server,
        ):
            print(f"{engine} is ready at {server.url} (pid {server.pid}, log {server.log})", file=sys.stderr)
            if not command:
                signal.pause()
            return subprocess.call(command, env={**os.environ, "ENGINE_URL": server.url})
    except (CannotInstall, DidNotStart) as error:
        return str(error)
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
