"""A user's machine inside the sandbox: a backend, roofline-mcp, and a client set up from what we render."""

import json
import re
import sys
from pathlib import Path

from roofline_mcp.clients.guides import guide
from roofline_mcp.clients.setup import exports
from roofline_mcp.demo.scripted_model import MODEL_FOLDER
from tests.real.clients.sandbox import INSIDE, Finished, Sandbox

PORT = 8000
URL = f"http://127.0.0.1:{PORT}"
MODEL = "lab/coder-7b:q4"
TASK = "Play the script."
LAST_WORDS = "The script is over."
PARSER_FLAGS = ("--enable-auto-tool-choice", "--tool-call-parser", "hermes")
_LAUNCHER = f"#!{sys.executable}\nimport sys\nsys.path.insert(0, {str(INSIDE)!r})\nimport backend\nbackend.main()\n"
HEADLESS = {
    "claude-code": ("claude", "-p"),
    "qwen-code": ("qwen", "-p"),
    "codex": ("codex", "exec", "--skip-git-repo-check"),
    "opencode": ("opencode", "run"),
    "openclaw": ("openclaw", "--log-level", "error", "agent", "--local", "--agent", "main", "--message"),
    "pi": ("pi", "-p"),
}


class Desk(Sandbox):
    def __init__(self, folder: Path, programs: list[Path]) -> None:
        super().__init__(folder, [folder / "home" / "bin", *programs, Path(sys.executable).parent])
        self._script = {"task": TASK, "steps": [], "last_words": LAST_WORDS}
        self.write("~/env.sh", "")
        self.write("~/bin/vllm", _LAUNCHER).chmod(0o755)

    def write(self, path: str, content: str) -> Path:
        file = self.home / path[2:] if path.startswith("~/") else self.project / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content, encoding="utf-8")
        return file

    def script(self, **changes: object) -> None:
        """See inside/backend.py."""
        self._script |= changes
        self.write("~/script.json", json.dumps(self._script))

    def start_backend(self, *flags: str, folder: Path = MODEL_FOLDER, **script: object) -> None:
        self.script(**script)
        served = ("--host", "127.0.0.1", "--port", str(PORT), "--served-model-name", MODEL)
        self.start(["vllm", "serve", folder, *served, *PARSER_FLAGS, *flags], PORT)

    def set_up(self, client: str, *options: str) -> dict:
        """Render the client's settings, and put each part where it says."""
        printed = self.run(["roofline-mcp", "client", client, "--url", URL, *options, "--json"])
        assert printed.status == 0, printed
        rendered = json.loads(printed.stdout)
        self.apply(rendered)
        return rendered

    def apply(self, rendered: dict) -> None:
        self.write("~/env.sh", exports(rendered["env"]))
        for file in rendered["files"]:
            self.write(file["path"], file["content"])

    def shell(self, command: str, *arguments: str, wait_s: float = 240) -> Finished:
        """Run a command in a shell that has exported the rendered variables."""
        return self.run(["sh", "-c", f". ~/env.sh; {command}", "sh", *arguments], wait_s=wait_s)

    def attempt(self, client: str, *steps: tuple[str, dict]) -> Finished:
        """Have the model make these calls through the client."""
        self.script(steps=steps)
        return self.shell('exec "$@"', *HEADLESS[client], TASK)

    def play(self, client: str, *steps: tuple[str, dict]) -> list[str]:
        """An attempt that must reach the end of the script. Returns the results that the model was given."""
        finished = self.attempt(client, *steps)
        assert finished.status == 0, finished
        assert LAST_WORDS in finished.stdout, finished
        return self.log("turns")[-1]["results"]

    def log(self, name: str) -> list[dict]:
        with (self.home / f"{name}.jsonl").open() as lines:
            return [json.loads(line) for line in lines]

    def client_requests(self) -> list[dict]:
        """The bodies of the requests that hold the task."""
        return [entry["body"] for entry in self.log("requests") if self._script["task"] in json.dumps(entry["body"])]


def guide_commands(client: str, heading: str) -> list[str]:
    """The shell blocks in one section of a guide."""
    section = guide(client).partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    blocks = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    assert blocks, f"The guide for {client} has no commands under {heading}."
    return blocks
