"""The real server and command line, the real detached job and the real smoke test, on the demo's stand-in."""

import contextlib
import json
import multiprocessing
import os
import signal
import subprocess
import sys
from pathlib import Path

import anyio
import psutil
import pytest

from roofline_mcp.operations import dispatch
from roofline_mcp.restart.approval import approval_in_advance
from roofline_mcp.server.app import make_server, serve_stdio
from tests.restart.rig import BACK, FORWARD, RIGHT, WRONG, eventually
from tests.support.stdio import PROGRAM, StdioServer, ToolRefused, on_terminal, run_cli

YES = {"action": "accept", "content": {"approve": True}}
NOT_YES = [
    ({"action": "decline"}, "declined"),
    ({"action": "accept", "content": {"approve": False}}, "declined"),
    ({"action": "accept", "content": {}}, "declined"),
    ({"action": "accept", "content": {"approve": "true"}}, "declined"),
    ({"action": "cancel"}, "needs_approval"),
]
MODERN = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
    "io.modelcontextprotocol/clientInfo": {"name": "tests", "version": "1"},
}
PAUSING = {"PYTHONPATH": str(Path(__file__).with_name("pauser"))}
# A client gives its server a process group, and may kill all of it.
IN_OWN_GROUP = [sys.executable, "-c", "import os, sys; os.setsid(); os.execv(sys.argv[1], sys.argv[1:])", *PROGRAM]


def serve(rig, **options):
    return StdioServer("--config", rig.config_file, **options)


def jobs(rig):
    found = []
    for process in rig.own_processes():
        with contextlib.suppress(psutil.Error):
            found += [process] if "roofline_mcp.operations.restart_job" in process.cmdline() else []
    return found


def paused_job(rig):
    for job in jobs(rig):
        with contextlib.suppress(psutil.Error):
            if job.status() == psutil.STATUS_STOPPED:
                return job
    return None


class ModernServer(StdioServer):
    """MCP 2026-07-28: no handshake, and a question comes back as the call's result."""

    def request(self, method, **params):
        return None if method == "initialize" else super().request(method, **params)

    def send(self, **message):
        if "id" in message:
            message["params"]["_meta"] |= MODERN
            super().send(**message)

    def restart(self, plan_id, asked=None, answer=None):
        answered = {"inputResponses": {"approve": answer}} if answer else {}
        state = {"requestState": asked["requestState"]} if asked else {}
        return self.request("tools/call", name="restart_backend", arguments={"plan_id": plan_id}, **answered, **state)


def test_with_the_handshake_only_a_true_boolean_restarts_and_an_undo_is_asked_for_too(rig):
    rig.use_stand_in().with_profile(WRONG)
    answers, forms = [*(answer for answer, _ in NOT_YES), YES, YES], []
    with serve(rig, answer=lambda request: forms.append(request["params"]) or answers.pop(0)) as server:
        plan_id = server.call("render_launch_flags", backend="llm", tool_parser=RIGHT)["plan_id"]
        for _, status in NOT_YES:
            assert server.call("restart_backend", plan_id=plan_id)["status"] == status
        assert (rig.launch_file.read_bytes(), rig.starts()) == (rig.original, [WRONG])

        result = server.call("restart_backend", plan_id=plan_id)
        assert (result["status"], result["verdict"], rig.starts()) == ("verified", "pass", [WRONG, RIGHT])
        assert result["report_id"] in server.read(f"roofline://reports/{result['report_id']}")
        assert any("Smoke-testing" in note["params"].get("message", "") for note in server.notifications)

        undone = server.call("restart_backend", plan_id=plan_id, undo=True)
        assert (undone["status"], undone["verdict"]) == ("verified", "fail")
        assert "diagnose_backend" in undone["next_step"]
        assert server.call("restart_backend", plan_id=plan_id, undo=True)["status"] == "verified"
    assert (rig.launch_file.read_bytes(), rig.starts()) == (rig.original, [WRONG, RIGHT, WRONG])
    assert forms[0]["requestedSchema"]["required"] == ["approve"]
    assert forms[-1]["message"].startswith(f"Undo {plan_id}")


def test_without_the_handshake_an_answer_counts_once_and_only_for_its_own_question(rig):
    rig.use_stand_in().with_profile(WRONG)
    plan, other = rig.plan(RIGHT), rig.plan("openai")
    with ModernServer("--config", rig.config_file) as server:
        asked = server.restart(plan.plan_id)
        assert plan.diff.strip() in asked["inputRequests"]["approve"]["params"]["message"]
        for answer, status in NOT_YES:
            assert server.restart(plan.plan_id, asked, answer)["structuredContent"]["status"] == status
        assert server.restart(plan.plan_id, answer=YES)["resultType"] == "input_required"
        for plan_id, state in [(other.plan_id, asked), (plan.plan_id, {"requestState": "made up"})]:
            with pytest.raises(ToolRefused, match="requestState"):
                server.restart(plan_id, state, YES)
        assert (rig.launch_file.read_bytes(), rig.starts()) == (rig.original, [WRONG])

        for _ in ("the answer", "its replay"):
            assert server.restart(plan.plan_id, asked, YES)["structuredContent"]["status"] == "verified"
    assert rig.starts() == [WRONG, RIGHT]


def approve_on_terminal(rig, plan, typed):
    return on_terminal([*PROGRAM, "approve", plan.plan_id, "--config", rig.config_file], typed)


def test_approve_takes_a_yes_from_a_terminal_alone(rig):
    plan = rig.with_profile(WRONG).plan(RIGHT)
    piped = run_cli("approve", plan.plan_id, "--config", rig.config_file, stdin="y\n")
    assert (piped.returncode, "only from a person at a terminal" in piped.stderr) == (2, True)
    assert approve_on_terminal(rig, plan, b"\n")[0] == 2
    assert approval_in_advance(rig.store, plan) is None

    status, shown = approve_on_terminal(rig, plan, b"y\n")
    assert (status, "will be DOWN" in shown, rig.command(RIGHT) in shown) == (0, True, True)
    assert approval_in_advance(rig.store, plan) == "terminal"
    assert (rig.launch_file.read_bytes(), rig.starts()) == (rig.original, [WRONG])


def test_of_three_restarts_at_once_the_engine_sees_one_and_its_key_is_stored_nowhere(rig, monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "hunter2-secret")
    rig.use_stand_in().with_profile(WRONG, approval="standing", api_key_env="VLLM_API_KEY")
    first, second = rig.plan(RIGHT), rig.plan(RIGHT)
    argvs = [
        [*PROGRAM, "restart", plan.plan_id, "--json", "--config", rig.config_file] for plan in (first, first, second)
    ]
    runs = [subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) for argv in argvs]
    verified = [json.loads(run.communicate()[0] or "{}").get("status") == "verified" for run in runs]
    assert verified in ([True, True, False], [False, False, True])
    assert (rig.starts(), rig.launch_file.read_bytes()) == ([WRONG, RIGHT], rig.content_with(WRONG, RIGHT))
    assert [path for path in rig.store.root.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()] == []


def test_the_job_finishes_alone_after_a_cancelled_call_and_a_kill_of_everything_that_started_it(rig):
    plan = rig.use_stand_in().with_profile(RIGHT, approval="standing").plan("no_such_parser")
    with serve(rig, env=PAUSING, program=IN_OWN_GROUP) as server:
        request_id = server.begin("tools/call", name="restart_backend", arguments={"plan_id": plan.plan_id})
        eventually(lambda: paused_job(rig))
        server.send(method="notifications/cancelled", params={"requestId": request_id})
        assert server.call("restart_backend", plan_id=plan.plan_id, wait_s=0)["status"] == "running"
        assert psutil.Process(server.process.pid).children(recursive=True) == []
        os.killpg(server.process.pid, signal.SIGKILL)
    eventually(lambda: ((job := paused_job(rig)) and job.resume()) or rig.journal(plan).outcome)

    finished = run_cli("restart", plan.plan_id, "--json", "--config", rig.config_file)
    result = json.loads(finished.stdout)
    assert (finished.returncode, result["status"], result["verdict"]) == (1, "rolled_back", "pass")
    assert "invalid tool call parser: no_such_parser" in result["log_tail"]
    assert result["findings"][0]["cause"] == "parser_name_unknown"
    assert (rig.starts(), rig.launch_file.read_bytes()) == ([RIGHT, "no_such_parser", RIGHT], rig.original)


@contextlib.contextmanager
def server_in_a_call(rig, plan):
    """The real server, forked from this process to save its imports. Its whole process group is killed at the end."""
    requests, to_server = os.pipe()

    def serve_on_pipe():
        os.setsid()
        os.environ.update(PAUSING)
        os.dup2(requests, 0)
        sys.stdin, sys.stdout = os.fdopen(0), os.fdopen(1, "w")
        anyio.run(serve_stdio, make_server(rig.caller))

    server = multiprocessing.get_context("fork").Process(target=serve_on_pipe)
    server.start()
    call = {"name": "restart_backend", "arguments": {"plan_id": plan.plan_id}, "_meta": MODERN}
    os.write(
        to_server, json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}).encode() + b"\n"
    )
    try:
        yield
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.join()
        os.close(requests)
        os.close(to_server)


def test_the_server_and_then_the_job_are_killed_in_every_step(rig):
    plan = rig.use_stand_in().with_profile(RIGHT, approval="standing").plan(WRONG)
    for step in FORWARD + BACK:
        with server_in_a_call(rig, plan):
            job = eventually(lambda: paused_job(rig))
            if step != FORWARD[0]:
                # The resumed job has done the step before once more.
                job.resume()
                eventually(lambda step=step: rig.journal(plan).step == step and paused_job(rig))
        assert paused_job(rig)
        # The oldest first, or it would take over the step of its child.
        for job in sorted(jobs(rig), key=psutil.Process.create_time):
            job.kill()
        eventually(lambda: not jobs(rig))
        assert (rig.journal(plan).step, rig.journal(plan).outcome) == (step, None)
        assert rig.launch_file.read_bytes() in (rig.original, rig.content_with(RIGHT, WRONG))
    result = anyio.run(dispatch.call_tool, "restart_backend", {"plan_id": plan.plan_id}, rig.caller).fields
    assert (result["status"], result["findings"][0]["cause"]) == ("rolled_back", "tool_parser_wrong")
    assert (rig.starts(), rig.launch_file.read_bytes()) == ([RIGHT, WRONG, RIGHT], rig.original)
