"""What mlx-lm's own code picks for templates, and reads from replies. The questions and answers are JSON."""

import importlib
import json
import pkgutil
import sys
from types import SimpleNamespace

from mlx_lm import tool_parsers
from mlx_lm.tokenizer_utils import _infer_tool_parser


def picked(template, tokens):
    return _infer_tool_parser(SimpleNamespace(chat_template=template, get_vocab=lambda: tokens))


def calls_in(name, text, tools):
    """Each call's name and keys. The server gives a parser each text between its two markers."""
    parser, calls = importlib.import_module(f"mlx_lm.tool_parsers.{name}"), []
    for piece in text.split(parser.tool_call_start)[1:]:
        read = parser.parse_tool_call(piece.partition(parser.tool_call_end or "\0")[0], tools)
        calls += read if isinstance(read, list) else [read]
    return [[call["name"], *call["arguments"]] for call in calls]


if __name__ == "__main__":
    asked = json.load(sys.stdin)
    answers = {
        "names": sorted(module.name for module in pkgutil.iter_modules(tool_parsers.__path__)),
        "picked": [picked(*model) for model in asked["models"]],
        "calls": [calls_in(*reply) for reply in asked["replies"]],
    }
    json.dump(answers, sys.stdout)
