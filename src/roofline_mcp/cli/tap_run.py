"""One run of the tap, from its address to the diagnosis."""

import contextlib
import gc
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import anyio
import click

from roofline_mcp import urls
from roofline_mcp.backend.caller import Caller
from roofline_mcp.catalog.clients import KnownClient, known_client
from roofline_mcp.cli.display import show
from roofline_mcp.cli.startup import caller_from_options
from roofline_mcp.cli.tap_live import LiveLines
from roofline_mcp.clients.setup import PLACEHOLDER_KEY
from roofline_mcp.clients.tapped import Start, Tapped, client_in, start_through_tap
from roofline_mcp.doors import CommandLine
from roofline_mcp.engines.server import ServerFacts
from roofline_mcp.errors import BadInput, RooflineError, StoreError
from roofline_mcp.operations import dispatch
from roofline_mcp.recording.session_header import header_of
from roofline_mcp.recording.session_writer import SessionWriter
from roofline_mcp.sources.tap.link import RecorderLink
from roofline_mcp.sources.tap.recorder import Recorder
from roofline_mcp.sources.tap.running import relay_until_done
from roofline_mcp.sources.tap.stack import learn_stack
from roofline_mcp.text import excerpt, printable, redact_known
from roofline_mcp.wire.relay import Relay, listen


def run_tap(typed_url: str, port: int, record: Path | None, client_name: str | None, command: Sequence[str]) -> int:
    """The exit code.

    Raises:
        BadInput: an argument cannot be used. Nothing was relayed.
    """
    url = urls.base_url(typed_url)
    client = known_client(client_name) if client_name else client_in(command) if command else None
    if command and not shutil.which(command[0]):
        raise BadInput(f"There is no program `{excerpt(command[0], 80)}`.", "Install it, or give its whole path.")
    caller = caller_from_options(typed_urls=[url], typed_paths=[record] if record else [])
    with contextlib.ExitStack() as held:
        listening = held.enter_context(listen(port))
        address = f"http://127.0.0.1:{listening.getsockname()[1]}"
        if urls.same_server(url, address):
            raise BadInput(f"The tap would pass requests on to itself at {address}.", "Name another --port.")
        if command:
            # The command keeps the real stdout, since this swaps only Python's own.
            held.enter_context(contextlib.redirect_stdout(sys.stderr))
        writer, problem = _writer(caller, record, client)
        held.enter_context(writer)
        run = _Run(replace(caller, door=CommandLine()), url, address, writer, client, command)
        facts = run.server_facts() if client and command else ServerFacts()
        start = run.start(facts or ServerFacts(), held) if command else None
        gc.freeze()
        gc.enable()
        link = RecorderLink(lambda: Recorder(caller, writer, url, None if command else LiveLines()), listening)
        try:
            greeting = "\n".join([*run.greeting(facts, start), *filter(None, [problem])])
            status = anyio.run(relay_until_done, Relay(url, link), listening, start, lambda: _say(greeting))
        finally:
            has_finished = link.finish()
            writer.catch_up()
        if not has_finished:
            writer.note_the_rest_as_lost(link.turns)
            _say("The recorder failed, so the last turns may be missing. The traffic was not disturbed.")
        has_fault = run.diagnose(link.turns)
    return status or int(has_fault)


@dataclass(frozen=True)
class _Run:
    caller: Caller
    url: str
    address: str
    writer: SessionWriter
    client: KnownClient | None
    command: Sequence[str]

    def server_facts(self) -> ServerFacts | None:
        # A server that is strange in any way is what the tap is for.
        with contextlib.suppress(Exception):
            return anyio.run(learn_stack, self.caller, self.url).facts
        return None

    def start(self, facts: ServerFacts, held: contextlib.ExitStack) -> Start:
        scratch = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="roofline-tap-")))
        key = self.caller.policy.endpoint(self.url).api_key or PLACEHOLDER_KEY
        tapped = Tapped(self.address, self.url, scratch, facts, key, os.environ)
        return start_through_tap(self.command, self.client, tapped)

    def greeting(self, facts: ServerFacts | None, start: Start | None) -> list[str]:
        lines = [f"The tap listens at {self.address} and passes requests on to {self.url}."]
        if self.writer.path != Path(os.devnull):
            lines.append(f"Recording: {self.writer.name}")
        if facts is None:
            lines.append("The server lists no model yet: it may be down, be loading, or want INFER_API_KEY.")
        if start is None:
            lines.append("Give a client that address in place of the server's. Ctrl-C ends the tap and diagnoses.")
        elif start.lacks_arguments and self.client:
            lines.append(f"The command has no word `{self.client.command}`, so the client gets variables only.")
        return lines

    def diagnose(self, turns: int) -> bool:
        """Print what `session` prints, and tell whether it found a fault."""
        header = header_of(self.writer.path)
        if not turns:
            _say(f"No request for a model came through the tap. {self._why_no_request()}")
        elif not (header and header.has_turns):
            reasons = " ".join(self.writer.header.gaps) or "The file could not be written."
            _say(f"No turn was recorded, so there is no diagnosis. {reasons}")
        else:
            try:
                outcome = anyio.run(dispatch.call_tool, "diagnose_session", {"session": self.writer.name}, self.caller)
            except RooflineError as error:
                _say(f"{error} To try again, run `roofline-mcp session {shlex.quote(self.writer.name)}`.")
                return False
            with _output_may_be_closed():
                click.echo()
                show(outcome.fields, outcome.exit_code)
            return outcome.exit_code == 1
        return False

    def _why_no_request(self) -> str:
        if not self.command:
            return "Start it again with the client's command after `--`, or set the client's base URL to its address."
        if self.client and self.client.command:
            return f"If {self.client.title} did ask a model, choose one of this server's in it, and try again."
        return "Name the client with --client, or have the command use OPENAI_BASE_URL or ANTHROPIC_BASE_URL."


def _writer(caller: Caller, record: Path | None, client: KnownClient | None) -> tuple[SessionWriter, str | None]:
    """The writer, and a sentence if it can keep nothing. The client must work all the same."""
    name = client.name if client else None
    try:
        return SessionWriter(caller.store, record, client=name), None
    except StoreError as error:
        return SessionWriter(caller.store, Path(os.devnull), client=name), f"Nothing is recorded. {error}"


def _say(text: str) -> None:
    with _output_may_be_closed():
        click.echo(printable(redact_known(text)))


@contextlib.contextmanager
def _output_may_be_closed() -> Iterator[None]:
    try:
        yield
    except OSError:
        # Python would write what is left once more at exit, and end with 120 in place of our code.
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
