"""vllm.rs under its new name, and the programs that only sound like it."""

import pytest

from roofline_mcp.engines.arguments import read_command
from roofline_mcp.engines.programs import engine_of_image
from roofline_mcp.launch.likeness import engine_named
from roofline_mcp.sources.paste.hints import Hints, read_stack
from tests.engines.replay import Replay, model_list


@pytest.mark.parametrize(
    ("command", "port"),
    [
        ("xinfer --m org/m --enforce-parser qwen", None),
        ("xinfer --server --m org/m --enforce-parser qwen --p 9000", 9000),
        ("target/release/xinfer --m org/m --server 127.0.0.1:9000 --enforce-parser qwen", 9000),
        ("python3 -m xinfer.server --m org/m --enforce-parser qwen", None),
        ("docker run xinfer:latest xinfer --m org/m --enforce-parser qwen --server", None),
    ],
)
def test_its_commands_are_read(command, port):
    read = read_command(command.split())
    assert (read.engine, read.model, read.tool_parser, read.port) == ("vllm.rs", "org/m", "qwen", port)


@pytest.mark.anyio
@pytest.mark.parametrize(("owner", "engine"), [("xinfer", "vllm.rs"), ("vllm.rs", "vllm.rs"), ("xinference", None)])
async def test_it_is_known_by_either_owner(owner, engine):
    assert (await Replay(model_list({"id": "m", "owned_by": owner})).identify()).facts.engine == engine


def test_a_paste_may_name_it():
    assert read_stack(Hints(engine="xinfer"), "No calls.").engine == "vllm.rs"
    assert read_stack(Hints(), "I run xinfer --m org/m --server and get no calls").command.model == "org/m"


def test_xinference_is_another_program():
    assert (engine_of_image("xprobe/xinference:v1"), engine_named("xinference")) == (None, None)
    assert read_stack(Hints(engine="xinference"), "No calls.").engine is None
