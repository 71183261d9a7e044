"""An open connection to a backend, with all that the server, its process and its launch file tell of it."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import anyio.to_thread

from roofline_mcp.backend.caller import Caller
from roofline_mcp.backend.target import Target, planned_command, resolve_target
from roofline_mcp.concurrency import Memo
from roofline_mcp.engines.arguments import EngineCommand
from roofline_mcp.engines.identify import identify
from roofline_mcp.engines.server import Server
from roofline_mcp.errors import RooflineError, Unreachable
from roofline_mcp.hashes import sha256_of
from roofline_mcp.models.detect import detect, is_address
from roofline_mcp.models.detection import Detection
from roofline_mcp.models.live import detect_server, needs_prompts, start_detection
from roofline_mcp.recording.recording import Stack
from roofline_mcp.vocabulary import Engine


@dataclass(frozen=True)
class Connection:
    """`server` can be asked only inside the `async with` of `connected`. The stack outlasts that."""

    target: Target
    server: Server
    stack: Stack
    # False while the detection lacks what the server's prompts would show. `studied` adds that.
    is_studied: bool = True
    _detections: Memo[Detection | None] = field(default_factory=Memo, repr=False, compare=False)


@contextlib.asynccontextmanager
async def connected(
    caller: Caller,
    target: Target,
    model: str | None = None,
    *,
    wishes: Sequence[str | None] = (),
    studies_prompts: bool = True,
) -> AsyncIterator[Connection]:
    """Connect, for `model` if one is given, else for the first of `wishes` that the server lists.

    Without `studies_prompts`, the server is asked nothing once it is identified, and `studied` does the rest.

    Raises:
        Unreachable: the server is down, loading, wants a key, or is not a model server.
    """
    async with caller.connect(target.endpoint) as http:
        server = await identify(http, model, wishes, start_detection)
        if target.process and target.process.cwd:
            server = _with_absolute_model_source(server, target.process.cwd)
        # A server of no engine's class shows no prompts.
        detection = await _detection_of(server if studies_prompts else Server(http, server.facts))
        is_studied = studies_prompts or not needs_prompts(server, detection)
        yield Connection(target, server, _stack_of(server, target, caller, detection), is_studied)


async def studied(connection: Connection) -> Connection:
    """The connection, with what the server's prompts show of its template. They are asked for only once."""
    if connection.is_studied:
        return connection
    detection = await connection._detections.get("studied", lambda: _detection_of(connection.server))
    return replace(connection, stack=_with_detection(connection.stack, detection), is_studied=True)


@contextlib.asynccontextmanager
async def running_or_planned(
    caller: Caller, model: str, backend: str | None
) -> AsyncIterator[tuple[Stack, Target | None, Connection | None]]:
    """What is known of the server at the address `model`, or of a backend, which may not have been started yet.

    Raises:
        RooflineError: there is no such backend, or the address is not allowed or does not answer.
    """
    url = model if is_address(model) else None
    if not (url or backend):
        yield Stack(), None, None
        return
    target = await anyio.to_thread.run_sync(resolve_target, caller, url, backend)
    async with contextlib.AsyncExitStack() as opened:
        try:
            live = await opened.enter_async_context(connected(caller, target))
        except Unreachable:
            if url:
                raise
            live = None
        yield (live.stack if live else stack_while_down(caller, target)), target, live


def stack_while_down(caller: Caller, target: Target) -> Stack:
    """What its process or its launch file tells of a backend that does not answer."""
    command = target.process.command if target.process else planned_command(target, caller)
    return Stack(engine=command.engine, engine_version=command.version, command=command) if command else Stack()


async def detect_model(
    caller: Caller, model: str, chat_template: str | None = None, engine: Engine | None = None
) -> Detection:
    """Detect a model by a server's address, or else as `detect` does.

    Raises:
        BadInput: there is no such model, or its files are damaged.
        Refused: the address is not allowed.
        Unreachable: the server, or the Hub, does not answer.
    """
    if not is_address(model):
        return await detect(model, chat_template, engine)
    async with caller.connect(caller.policy.endpoint(model)) as http:
        return await detect_server(await identify(http, head_start=start_detection), chat_template)


async def _detection_of(server: Server) -> Detection | None:
    # A smoke test is worth running even when the model's files cannot be had.
    with contextlib.suppress(RooflineError):
        return await detect_server(server)
    return None


def _stack_of(server: Server, target: Target, caller: Caller, detection: Detection | None) -> Stack:
    facts, running = server.facts, _running_command(target, server)
    # Flags in a --config file are not on the command line, but the launch file leads to them.
    saved = planned_command(target, caller) if running is None or running.config_file else None
    command = next((each for each in (saved, running) if each and facts.may_come_from(each)), None)
    may_be_stale = command is not None and command is saved
    stack = Stack(url=server.http.url, uses_key=server.http.has_key, command_may_be_stale=may_be_stale)
    return _with_detection(stack.as_told(facts, command), detection)


def _with_detection(stack: Stack, detection: Detection | None) -> Stack:
    template = detection.template.text if detection and detection.template else None
    # An engine with templates of its own kind leaves the one in the model's files unused.
    template_hash = (stack.facts and stack.facts.template_hash) or (template and sha256_of(template))
    return replace(stack, detection=detection, template_hash=template_hash)


def _with_absolute_model_source(server: Server, engine_folder: Path) -> Server:
    source = server.facts.model_source
    with contextlib.suppress(OSError, ValueError):
        if source and (engine_folder / source).exists():
            return server.with_facts(model_source=str(engine_folder / source))
    return server


def _running_command(target: Target, server: Server) -> EngineCommand | None:
    if target.process:
        return target.process.command
    if server.facts.launch_command is None:
        return None
    from roofline_mcp.launch.definition import read_command_line

    return read_command_line(server.facts.launch_command)
