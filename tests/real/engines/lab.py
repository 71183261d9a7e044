"""Start each real engine on the real model, with the flags that a test gives."""

import contextlib
import functools
import json
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from roofline_mcp.demo import scripted_model
from tests.real.engines import llama_builds, programs
from tests.real.engines.install import CACHE, INSIDE, run
from tests.real.engines.model import MODEL, hub_cache, mlx_model, model_folder, model_gguf, thinking_model_gguf
from tests.real.engines.process import Command, Running, free_port, running
from tests.real.engines.script import Model, answer_to_prompt, prompt_server, script_server

CONTEXT_TOKENS = 32768
# Two threads that wait for each other slow down tenfold when anything else runs on their cores.
_THREADS = 1
# One slot reuses the prompt of the request before, which saves a third of a run.
ONE_SLOT = ("-np", "1")
# Left alone it thinks for 250 tokens before one call. Cut off with no end to its sentence, it makes no call.
_BRIEF_THINKING = ("--reasoning-budget", "24", "--reasoning-budget-message", ".\n")
OLLAMA_MODEL = "granite"
VLLM_HEALTHY = ("--enable-auto-tool-choice", "--tool-call-parser", "granite4")
VLLM_WRONG_PARSER = ("--enable-auto-tool-choice", "--tool-call-parser", "qwen3_coder")
SGLANG_HEALTHY = ("--tool-call-parser", "qwen")


class Lab(contextlib.ExitStack):
    """`with lab.vllm(*flags) as server:` gives a ready server, and `lab.vllm_command(*flags)` only its command.

    A test's flags come last, and in each engine the later of two flags wins.
    """

    def __init__(self, folder: Path, llama_server_program: Callable[[], Path] = programs.llama_server_program) -> None:
        super().__init__()
        self.folder, self._llama_server_program = folder, llama_server_program
        (folder / "bin").mkdir(parents=True, exist_ok=True)

    def start(self, command: Command) -> AbstractContextManager[Running]:
        return running(command, self.folder)

    def llama_server(self, *flags: str) -> AbstractContextManager[Running]:
        return self.start(self.llama_server_command(*flags))

    def current_llama(self, *flags: str) -> AbstractContextManager[Running]:
        """`llama serve` of llama.cpp 1.0. It takes a C++ compiler to build: for slow tests only."""
        command = self._llama_server(llama_builds.current_llama_program(), "-m", str(model_gguf()), *flags)
        return self.start(replace(command, argv=(command.argv[0], "serve", *command.argv[1:])))

    def llama_router(self) -> AbstractContextManager[Running]:
        """llama-server with no model of its own, which starts a child for the model on first use."""
        models = ("--models-dir", str(model_gguf().parent))
        return self.start(self._llama_server(self._llama_server_program(), *models))

    def vllm(self, *flags: str) -> AbstractContextManager[Running]:
        return self.start(self.vllm_command(*flags))

    def sglang(self, *flags: str) -> AbstractContextManager[Running]:
        return self.start(self.sglang_command(*flags))

    def mlx_lm(self, *flags: str, model: Model = scripted_model.write) -> AbstractContextManager[Running]:
        """With the model's files as they come, unless the flags name others."""
        return self.start(self.mlx_lm_command("--model", str(mlx_model()), *flags, model=model))

    def llama_server_command(self, *flags: str) -> Command:
        return self._llama_server(self._llama_server_program(), "-m", str(model_gguf()), *flags)

    def thinking_llama_server_command(self, *flags: str) -> Command:
        """A model that really thinks, for slow tests only. `-t 2` doubles its speed if nothing else runs."""
        model = ("-m", str(thinking_model_gguf()))
        return self._llama_server(self._llama_server_program(), *model, *ONE_SLOT, *_BRIEF_THINKING, *flags)

    def vllm_command(self, *flags: str) -> Command:
        """vLLM's real command line, routes, templates and parsers. Its tokens come from the real model."""
        launcher = self._launcher("vllm", programs.vllm_python())
        settings = {"VLLM_TARGET_DEVICE": "cpu", "VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1"}
        # vLLM spends half of its first start on inspecting the model's class, and keeps the answer here.
        settings["VLLM_CACHE_ROOT"] = str(CACHE / f"vllm-{programs.VLLM_VERSION}-state")
        return self._front_end(launcher, ("--max-model-len", str(CONTEXT_TOKENS), *flags), settings, "/health")

    def sglang_command(self, *flags: str) -> Command:
        """SGLang's real command line, routes, templates and parsers. Its tokens come from the real model."""
        launcher = self._launcher("sglang", programs.sglang_python())
        flags = ("--device", "cpu", "--context-length", str(CONTEXT_TOKENS), *flags)
        return self._front_end(launcher, flags, {"SGLANG_HOST_IP": "127.0.0.1"}, "/ready")

    def mlx_lm_command(self, *flags: str, model: Model = scripted_model.write, **settings: str) -> Command:
        """All of mlx-lm's server over one tiny layer, which writes what `model` does. `settings` are variables."""
        launcher, port = self._launcher("mlx_lm", programs.mlx_lm_python(), "mlx_lm.server"), free_port()
        environ = self._environ(HF_HUB_OFFLINE="1", SCRIPT_URL=self.enter_context(script_server(model)).url, **settings)
        return Command((str(launcher), *_address(port), *flags), environ, port)

    def dynamo_front_end(self, *flags: str) -> AbstractContextManager[Running]:
        """Dynamo's real front end, with no worker yet. Its workers find it through a folder of its own."""
        port = free_port()
        hosts = ("DYN_TCP_RPC_HOST", "DYN_TCP_RESPONSE_STREAM_HOST", "DYN_EVENT_PLANE_HOST", "DYN_SYSTEM_HOST")
        environ = self._environ(**dict.fromkeys(hosts, "127.0.0.1"), HF_HUB_OFFLINE="1", DYN_DISCOVERY_BACKEND="file")
        environ["DYN_FILE_KV"] = str(self.folder / f"dynamo-{port}")
        address = ("--http-host", "127.0.0.1", "--http-port", str(port))
        return self.start(
            Command((str(programs.dynamo_python()), "-m", "dynamo.frontend", *address, *flags), environ, port)
        )

    def dynamo_worker_command(
        self, front_end: Running, *flags: str, name: str = "granite", answer: Callable[[str], str] = answer_to_prompt
    ) -> Command:
        """A worker with Dynamo's own flags and the real model's files, which writes what `answer` does."""
        launcher = self._launcher("dynamo", programs.dynamo_python(), "dynamo.vllm")
        argv = (str(launcher), "--model", str(model_folder()), "--served-model-name", name, "--namespace", name, *flags)
        environ = {**front_end.command.environ, "SCRIPT_URL": self.enter_context(prompt_server(answer)).url}
        return Command(argv, environ, front_end.command.port, f"/v1/models/{name}")

    @contextlib.contextmanager
    def dynamo(self, *flags: str) -> Iterator[Running]:
        """A front end with one worker, which has the flags."""
        with self.dynamo_front_end() as front_end, self.start(self.dynamo_worker_command(front_end, *flags)):
            yield front_end

    @contextlib.contextmanager
    def ollama(self, template: str | None, **settings: str) -> Iterator[Running]:
        """Ollama with one model: the GGUF file with a Go `template`, or imported bare. `settings` are variables."""
        program, port = programs.ollama_program(), free_port()
        home = self.folder / f"ollama-{port}"
        home.mkdir()
        own = {"HOME": str(home), "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
        command = Command((str(program), "serve"), self._environ(**own, **settings), port, "/api/version")
        modelfile = home / "Modelfile"
        lines = f"FROM {model_gguf()}\nPARAMETER num_thread {_THREADS}\n"
        modelfile.write_text(lines + (f'TEMPLATE """{template}"""\n' if template else ""))
        with self.start(command) as server:
            run([program, "create", OLLAMA_MODEL, "-f", modelfile], "400 MB of free disk", own)
            yield server

    def litellm(self, **routes: dict[str, object]) -> AbstractContextManager[Running]:
        """A LiteLLM proxy that serves each `litellm_route` under its keyword."""
        port = free_port()
        config = self.folder / f"litellm-{port}.yaml"
        models = [{"model_name": name, "litellm_params": route} for name, route in routes.items()]
        config.write_text(json.dumps({"model_list": models}))
        argv = (str(programs.litellm_program()), "--config", str(config), *_address(port), "--telemetry", "False")
        key = f"sk-{secrets.token_hex(16)}"
        environ = self._environ(LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_MASTER_KEY=key)
        return self.start(Command(argv, environ, port, "/health/liveliness", key))

    def _llama_server(self, program: Path, *flags: str) -> Command:
        port = free_port()
        argv = (str(program), *_address(port), "-t", str(_THREADS), "-c", str(CONTEXT_TOKENS), *flags)
        return Command(argv, self._environ(MKL_NUM_THREADS=str(_THREADS)), port)

    def _front_end(self, launcher: Path, flags: tuple[str, ...], settings: dict[str, str], ready_path: str) -> Command:
        port = free_port()
        environ = self._environ(
            HF_HUB_CACHE=str(hub_cache()),
            HF_HUB_OFFLINE="1",
            TOKEN_SOURCE_URL=self._token_source.url,
            TOKEN_SOURCE_MEMORY=str(model_gguf().parent / "generated"),
            **settings,
        )
        return Command((str(launcher), "serve", MODEL, *_address(port), *flags), environ, port, ready_path)

    @functools.cached_property
    def _token_source(self) -> Running:
        """The llama-server that runs the model for the front ends, renamed so as not to look like another engine."""
        program = self.folder / "bin" / "token-source"
        program.unlink(missing_ok=True)
        program.symlink_to(self._llama_server_program())
        return self.enter_context(self.start(self._llama_server(program, "-m", str(model_gguf()), *ONE_SLOT)))

    def _launcher(self, engine: str, python: Path, program: str | None = None) -> Path:
        """A script in place of the engine's own, so that the process table shows `python .../vllm serve ...`."""
        launcher = self.folder / "bin" / (program or engine)
        launcher.write_text(
            f"#!{python}\nimport sys\nsys.path.insert(0, {str(INSIDE)!r})\n"
            f"from {engine}_front_end import main\nif __name__ == '__main__':\n    main()\n"
        )
        launcher.chmod(0o755)
        return launcher

    def _environ(self, **settings: str) -> dict[str, str]:
        return {"PATH": os.defpath, "HOME": str(self.folder), "LANG": "C.UTF-8", "DO_NOT_TRACK": "1", **settings}


def litellm_route(upstream: str, model: str, **parameters: object) -> dict[str, object]:
    """`model` is named as LiteLLM names it, such as `hosted_vllm/NAME`."""
    return {"model": model, "api_base": f"{upstream}/v1", "api_key": "unused", **parameters}


def _address(port: int) -> tuple[str, ...]:
    return ("--host", "127.0.0.1", "--port", str(port))
