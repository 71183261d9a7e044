"""The fixed words of the interface."""

from collections.abc import Awaitable, Callable
from typing import Literal

Engine = Literal[
    "vllm",
    "sglang",
    "llamacpp",
    "ollama",
    "vllm.rs",
    "mlx-lm",
    "lmstudio",
    "dynamo",
    "tensorrt-llm",
    "tabbyapi",
    "lmdeploy",
]
# Programs that take an engine's requests and parse its output in its place. Results name only the engine.
FrontEndName = Literal["vllm-rust", "sglang-router", "sglang-router-with-workers"]
# Whose flags and parser names count: a front end's, or else the engine's own.
Front = Engine | FrontEndName
# What a call gets when it names no engine, and neither its launch definition nor this machine shows one.
DEFAULT_ENGINE: Engine = "vllm"
# For the one-line descriptions of the program, which are written before any engine's file is read.
BEST_KNOWN_ENGINES = "vLLM, SGLang, llama.cpp and Ollama"
Client = Literal["claude-code", "qwen-code", "codex", "opencode", "openclaw", "pi", "openai"]
Api = Literal["chat", "messages", "responses"]
# The part that a program plays in a stack.
Role = Literal["engine", "client", "proxy"]
# The two kinds of parser.
Kind = Literal["tool", "reasoning"]
KINDS: tuple[Kind, ...] = ("tool", "reasoning")
# Where a turn comes from: we wrote its request, we sent somebody's request again, somebody pasted it, it passed
# through the tap, or a client wrote it down.
TurnSource = Literal["probe", "replay", "paste", "tap", "transcript"]
LIVE_SOURCES: tuple[TurnSource, ...] = ("probe", "replay")
Verdict = Literal["pass", "fail", "inconclusive", "unreachable"]
CheckStatus = Literal["pass", "fail", "warn", "skip"]
# Why a smoke test stopped before its last reply.
EndReason = Literal["cancelled", "too_slow", "rate_limited", "server_lost"]
# How a detection or a recommendation is known.
Basis = Literal["proven", "documented", "inferred", "unknown"]
# In bytes of JSON, so that a whole result stays under 8 KB.
LARGEST_RESULT = 7600

# Steps done, steps in all if known, and what is happening now.
Progress = Callable[[float, float | None, str], Awaitable[None]]


async def no_progress(done: float, total: float | None, message: str) -> None:
    """A `Progress` for callers that show none."""
