"""An interpreter with a toy SGLang in it: the real one's layout and entry points, and a few small parsers.

It tests our side of the process boundary. tests/real/engines tests the drivers against the real parsers.
"""

import sysconfig
import venv
from pathlib import Path

_PARSERS = """
import json, os, re
from types import SimpleNamespace

import torch

print("Engines print as they load.")


class FunctionCallParser:
    ToolCallParserEnum = {
        "qwen": r"<tool_call>(.*?)</tool_call>",
        "hermes": r"<tool_call>(.*?)</tool_call>",
        "qwen3_coder": r"<function=(.*?)</function>",
        "vendor_fork": r"<<act>>(.*?)<<done>>",
        "needs_torch": r"<tool_call>(.*?)</tool_call>",
    }

    def __init__(self, tools, name):
        self.name, self.pattern, self.detector, self.held = name, self.ToolCallParserEnum.get(name), None, ""
        if name == "dies":
            os.write(2, b"Segmentation fault")
            os._exit(1)

    def has_tool_call(self, text):
        return True

    def parse_non_stream(self, text):
        if self.name == "needs_torch":
            torch.zeros(1)
        if self.name == "shows_environment":
            return " ".join(os.environ), []
        if self.name == "raises":
            raise KeyError("arguments")
        found = map(json.loads, re.findall(self.pattern, text, re.DOTALL))
        calls = [
            SimpleNamespace(tool_index=index, name=call["name"], parameters=json.dumps(call["arguments"]))
            for index, call in enumerate(found)
        ]
        return re.sub(self.pattern, "", text, flags=re.DOTALL), calls

    def parse_stream_segments(self, text, finished):
        self.held += text
        if self.name == "shows_chunks":
            return [(text + "|", [])]
        return [self.parse_non_stream(self.held)] if finished else []


class ReasoningParser:
    DetectorMap = {"qwen3": "</think>"}


class ChatCompletionRequest(SimpleNamespace):
    pass
"""
_MODULES = (
    "srt/function_call/function_call_parser.py",
    "srt/parser/reasoning_parser.py",
    "srt/entrypoints/openai/protocol.py",
)


def toy_sglang(folder: Path, version: str = "1.0.1", on_import: str = "") -> Path:
    """Make the environment in `folder`, and return its interpreter. `on_import` is the package's `__init__.py`."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    contents = {f"sglang/{module}": _PARSERS for module in _MODULES} | {
        "sglang/__init__.py": on_import,
        f"sglang-{version}.dist-info/METADATA": f"Name: sglang\nVersion: {version}\n",
    }
    for name, content in contents.items():
        (packages / name).parent.mkdir(parents=True, exist_ok=True)
        (packages / name).write_text(content)
    return folder / "bin" / "python"
