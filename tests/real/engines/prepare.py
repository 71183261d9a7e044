"""`make install-engines`: all that `make test-engines` needs, installed ahead of it."""

import sys
from functools import partial

from tests.real.engines import programs
from tests.real.engines.install import in_background, run
from tests.real.engines.llama_builds import fast_llama_server_program
from tests.real.engines.managers import cluster, guest
from tests.real.engines.model import mlx_model, model_gguf
from tests.real.engines.parsers import NEWEST

ENGINES = (
    fast_llama_server_program,
    model_gguf,
    programs.ollama_program,
    programs.vllm_python,
    programs.sglang_python,
    mlx_model,
    programs.dynamo_python,
    programs.litellm_program,
)


def _parsers(engine: str) -> None:
    """In a process of its own: `torch_free` changes the environment, which the other installs read."""
    program = f"from tests.real.engines.parsers import torch_free; torch_free({engine!r})"
    run([sys.executable, "-c", program], "a Python package index")


if __name__ == "__main__":
    parsers = (partial(_parsers, engine) for engine in NEWEST)
    with in_background(*ENGINES, guest.programs, cluster.programs, *parsers) as installs:
        for install in installs:
            install.result()
    print("The engines and the service managers are installed.")
