"""The whole loop over MCP stdio: a silent fault, its diagnosis, the gate, and one restart."""

import json
import textwrap
from typing import Any

import anyio
import click

from roofline_mcp.demo.mcp_client import StdioServer
from roofline_mcp.demo.stage import BACKEND, PROFILE, Engine, Stage, staged
from roofline_mcp.json_values import Json
from roofline_mcp.policy import Endpoint
from roofline_mcp.sources.smoke.probes import probes
from roofline_mcp.sources.smoke.requests import Question
from roofline_mcp.text import printable
from roofline_mcp.wire.client import Http

_WRONG_FLAGS = ("--enable-auto-tool-choice", "--tool-call-parser", "qwen3_coder")


def play(engine: Engine) -> bool:
    """Tell the story on this engine, and return whether it ended well.

    Raises:
        RooflineError: the engine does not start, or a tool refuses.
    """
    click.secho(f"This demo runs on {engine.label}.", fg="yellow")
    person = _Person()
    with (
        staged(engine, _WRONG_FLAGS) as stage,
        StdioServer(env=stage.environ, cwd=stage.folder, answer=person.answer) as server,
    ):
        _heading("1. The backend is up, and tool calls vanish")
        _say(f"{PROFILE}: {_profile(stage)}", anyio.run(_ask_for_a_call, engine.url))
        plan_id = _diagnose(server)
        if plan_id is None:
            return False
        _try_without_approval(server, stage, plan_id)
        _heading("4. A person approves this exact plan, and the backend restarts once")
        person.is_present = True
        restart = _call(server, "restart_backend", plan_id=plan_id)
        _say(f"{restart['status']}: {restart['summary']}")
        _heading("5. Tool calls work")
        _say(f"{PROFILE}: {_profile(stage)}", anyio.run(_ask_for_a_call, engine.url))
        click.echo("\nNext, on your own server: roofline-mcp doctor URL")
        return bool(restart["status"] == "verified" and restart["verdict"] == "pass")


class _Person:
    is_present = False

    def answer(self, request: Json) -> Json:
        if not self.is_present:
            return {"action": "cancel"}
        _say(textwrap.indent(request["params"]["message"], "| ", lambda line: True))
        _say("The demo says yes in your place, as this backend is its own.")
        return {"action": "accept", "content": {"approve": True}}


def _diagnose(server: StdioServer) -> str | None:
    _heading("2. One call names the guilty layer")
    diagnosis = _call(server, "diagnose_backend", backend=BACKEND)
    _say(f"{diagnosis['verdict']}: {diagnosis['summary']}")
    for finding in diagnosis["findings"][:1]:
        _say(*(f"seen: {line}" for line in finding["evidence"]), f"fix: {finding['fix']}")
    if not diagnosis["plan_id"]:
        _say("No plan was made.", *diagnosis["warnings"])
    return str(diagnosis["plan_id"]) if diagnosis["plan_id"] else None


def _try_without_approval(server: StdioServer, stage: Stage, plan_id: str) -> None:
    _heading("3. The agent alone cannot restart it")
    before = _profile(stage)
    refusal = _call(server, "restart_backend", plan_id=plan_id)
    _say(f"{refusal['status']}: {refusal['summary']}")
    _say(f"{PROFILE} {'is as it was' if _profile(stage) == before else 'HAS CHANGED'}.")


async def _ask_for_a_call(url: str) -> str:
    probe = probes()["one_call"]
    question = Question(probe, probe.samples[0], streamed=False)
    async with Http(Endpoint(url)) as http:
        model = (await http.ask("/v1/models"))["data"][0]["id"]
        exchange = await http.exchange("POST", question.path, question.request(model, 128))
    message = exchange.json()["choices"][0]["message"]
    calls = [f"{call['function']['name']}({call['function']['arguments']})" for call in message.get("tool_calls", ())]
    reply = f"content {json.dumps(message['content'])}, calls: {', '.join(calls) or 'none'}"
    return f'"{question.sample.prompt}" -> HTTP {exchange.status}, {reply}'


def _call(server: StdioServer, tool: str, **arguments: Any) -> Json:
    click.secho(f"   > {tool} {json.dumps(arguments)}", fg="cyan")
    return server.call(tool, **arguments)


def _profile(stage: Stage) -> str:
    return (stage.folder / PROFILE).read_text("utf-8").strip()


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _say(*texts: str) -> None:
    for text in texts:
        click.echo(textwrap.indent(printable(text), "   "))
