"""`make demo-live`: the demo's story, on vLLM's real front end with a real model."""

import signal
import sys
import tempfile
from pathlib import Path

from roofline_mcp.demo.stage import Engine
from roofline_mcp.demo.story import play
from roofline_mcp.errors import RooflineError
from tests.real.engines import programs
from tests.real.engines.install import CACHE, CannotInstall, in_background
from tests.real.engines.lab import Lab
from tests.real.engines.model import MODEL, model_gguf
from tests.real.engines.process import DidNotStart

LABEL = f"the real front end of vLLM {programs.VLLM_VERSION}, with llama.cpp running {MODEL} on the CPU for it"


def main() -> int | str:
    print(f"This takes a few minutes. A first run also installs the engines and the model into {CACHE}.", flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with (
            in_background(programs.vllm_python, programs.llama_server_program, model_gguf),
            tempfile.TemporaryDirectory() as folder,
            Lab(Path(folder)) as lab,
        ):
            command = lab.vllm_command()
            settings = {name: value for name, value in command.environ.items() if name not in ("PATH", "HOME")}
            return 0 if play(Engine(LABEL, command.argv, command.url, settings)) else 1
    except (CannotInstall, DidNotStart, RooflineError) as error:
        return str(error)
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
