"""The whole loop over MCP stdio: a silent fault, its diagnosis, the gate, one restart, and a session that breaks."""

import json
import os
import subprocess
import sys
import textwrap
from typing import Any

import anyio
import click
from mcp import Client, StdioServerParameters, types

from roofline_mcp import files
from roofline_mcp.demo.stage import BACKEND, PROFILE, Engine, Stage, staged
from roofline_mcp.errors import RooflineError, sole_error
from roofline_mcp.json_values import Json, as_dict
from roofline_mcp.policy import Endpoint
from roofline_mcp.sources.smoke.probes import probes
from roofline_mcp.sources.smoke.requests import Question
from roofline_mcp.text import printable
from roofline_mcp.wire.client import Http
from roofline_mcp.wire.read import read_reply
from roofline_mcp.wire.reply import text_of_parts

_WRONG_FLAGS = ("--enable-auto-tool-choice", "--tool-call-parser", "qwen3_coder")


def play(engine: Engine) -> bool:
    """Tell the story on this engine, and return whether it ended well.

    Raises:
        RooflineError: the engine does not start, or a tool refuses.
    """
    click.secho(f"This demo runs on {engine.label}.", fg="yellow")
    with staged(engine, _WRONG_FLAGS) as stage:
        try:
            return anyio.run(_tell, stage, engine)
        except ExceptionGroup as group:
            raise sole_error(group) from None


async def _tell(stage: Stage, engine: Engine) -> bool:
    person, url = _Person(), engine.url
    program = StdioServerParameters(
        command=sys.executable, args=["-m", "roofline_mcp"], env={**os.environ, **stage.environ}, cwd=stage.folder
    )
    async with Client(program, elicitation_callback=person.answer) as server:
        _heading("1. The backend is up, and tool calls vanish")
        _say(f"{PROFILE}: {_profile(stage)}", await _ask_for_a_call(url))
        plan_id = await _diagnose(server)
        if plan_id is None:
            return False
        await _try_without_approval(server, stage, plan_id)
        _heading("4. A person approves this exact plan, and the backend restarts once")
        person.is_present = True
        restart = await _call(server, "restart_backend", plan_id=plan_id)
        _say(f"{restart['status']}: {restart['summary']}")
        _heading("5. Tool calls work")
        _say(f"{PROFILE}: {_profile(stage)}", await _ask_for_a_call(url))
        has_ended_well = restart["status"] == "verified" and restart["verdict"] == "pass"
        if has_ended_well and engine.is_scripted:
            has_ended_well = await _record_a_session(server, stage, url)
        click.echo("\nNext, on your own server: roofline-mcp doctor URL")
        click.echo("Or where your agent broke: roofline-mcp session")
        return bool(has_ended_well)


class _Person:
    is_present = False

    async def answer(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        if not self.is_present:
            return types.ElicitResult(action="cancel")
        _say(textwrap.indent(params.message, "| ", lambda line: True))
        _say("The demo says yes in your place, as this backend is its own.")
        return types.ElicitResult(action="accept", content={"approve": True})


async def _diagnose(server: Client) -> str | None:
    _heading("2. One call names the guilty layer")
    diagnosis = await _call(server, "diagnose_backend", backend=BACKEND)
    _say(f"{diagnosis['verdict']}: {diagnosis['summary']}")
    for finding in diagnosis["findings"][:1]:
        _say(*(f"seen: {line}" for line in finding["evidence"]), f"fix: {finding['fix']}")
    if not diagnosis["plan_id"]:
        _say("No plan was made.", *diagnosis["warnings"])
    return str(diagnosis["plan_id"]) if diagnosis["plan_id"] else None


async def _try_without_approval(server: Client, stage: Stage, plan_id: str) -> None:
    _heading("3. The agent alone cannot restart it")
    before = _profile(stage)
    refusal = await _call(server, "restart_backend", plan_id=plan_id)
    _say(f"{refusal['status']}: {refusal['summary']}")
    _say(f"{PROFILE} {'is as it was' if _profile(stage) == before else 'HAS CHANGED'}.")


async def _record_a_session(server: Client, stage: Stage, url: str) -> bool:
    _heading("6. The server is sound now, and an agent still breaks: the tap records its session")
    click.secho(f"   $ roofline-mcp tap {url} -- AGENT", fg="cyan")
    python = [sys.executable, "-m"]
    command = [*python, "roofline_mcp", "tap", url, "--", *python, "roofline_mcp.demo.agent"]
    environ = {**os.environ, **stage.environ}
    tapped = await anyio.run_process(command, stderr=subprocess.STDOUT, check=False, cwd=stage.folder, env=environ)
    _say(files.decode(tapped.stdout).rstrip())
    _heading("7. An agent gets the same answer, and no restart is spent on a parser that is right")
    diagnosis = await _call(server, "diagnose_session")
    _say(f"{diagnosis['verdict']}: {diagnosis['summary']}")
    return [finding["layer"] for finding in diagnosis["findings"]] == ["client"]


async def _ask_for_a_call(url: str) -> str:
    probe = probes()["one_call"]
    question = Question(probe, probe.samples[0], streamed=False)
    async with Http(Endpoint(url)) as http:
        model = (await http.ask("/v1/models"))["data"][0]["id"]
        exchange = await http.exchange("POST", question.path, question.request(model, 128))
    reply = read_reply(exchange)
    calls = ", ".join(f"{call.name}({call.arguments})" for call in reply.calls) or "none"
    content = json.dumps(reply.content or None)
    return f'"{question.sample.prompt}" -> HTTP {reply.status}, content {content}, calls: {calls}'


async def _call(server: Client, tool: str, **arguments: Any) -> Json:
    click.secho(f"   > {tool} {json.dumps(arguments)}", fg="cyan")
    result = await server.call_tool(tool, arguments)
    if result.is_error:
        raise RooflineError(text_of_parts(result.model_dump()["content"]), "Run the demo again.")
    return as_dict(result.structured_content)


def _profile(stage: Stage) -> str:
    return (stage.folder / PROFILE).read_text("utf-8").strip()


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _say(*texts: str) -> None:
    for text in texts:
        click.echo(textwrap.indent(printable(text), "   "))
