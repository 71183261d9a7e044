"""Real processes that carry an engine's command line and do nothing. Other processes are hidden."""

import contextlib
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from roofline_mcp.engines.processes import default_port, engine_at, find_engines, forwarded_address
from roofline_mcp.text import redact_known

WAIT = "import sys; print(0, flush=True); sys.stdin.read()"
LISTEN = f"import socket; held = socket.create_server(('127.0.0.1', 0)); {WAIT.replace('0', 'held.getsockname()[1]')}"
FORK = "import os, sys; os.fork() or print(0, flush=True); sys.stdin.read()"
LAUNCH = f"import subprocess, sys; subprocess.run([sys.executable, '-Sc', {WAIT!r}, *sys.argv[1:], '--port', '8123'])"


@pytest.fixture
def start(monkeypatch, tmp_path):
    """Start a process, and give the number that it prints when it is ready."""
    started = []

    def own_pids():
        return [pid for top in started for pid in (top.pid, *(child.pid for child in top.children(recursive=True)))]

    def start(command, script=WAIT, *, native=False, **environ):
        argv, executable = [sys.executable, "-Sc", script, *command.split()], None
        if native:
            # A shell under the command's name, which runs the file that its first argument names.
            argv, executable = command.split(), "/bin/sh"
            (tmp_path / argv[1]).write_text("echo 0; read _")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = stack.enter_context(subprocess.Popen(argv, executable=executable, cwd=tmp_path, env=environ, **pipes))
        started.append(psutil.Process(process.pid))
        return int(process.stdout.readline())

    monkeypatch.setattr(psutil, "pids", own_pids)
    with contextlib.ExitStack() as stack:
        yield start


def test_an_engine_is_found_with_its_flags_interpreter_and_folder(start, tmp_path):
    start("vllm serve org/model --port 8123 --tool-call-parser hermes")
    [engine] = find_engines()
    assert (engine.url, engine.command.tool_parser) == ("http://127.0.0.1:8123", "hermes")
    assert (engine.python, engine.cwd) == (Path(sys.executable), tmp_path)


@pytest.mark.parametrize(
    ("command", "how"), [("vllm-rs serve", {"native": True}), ("vllm serve", {"VLLM_USE_RUST_FRONTEND": "1"})]
)
def test_a_front_end_shows_in_the_command_or_the_environment(start, command, how):
    start(f"{command} org/model --port 8123", **how)
    [engine] = find_engines()
    assert (engine.command.engine, engine.command.front_end) == ("vllm", "vllm-rust")


def test_a_worker_that_takes_no_requests_is_no_server(start):
    start("-m sglang.launch_server --model org/m --grpc-mode")
    assert find_engines() == []


@pytest.mark.parametrize(
    ("front_ends", "workers", "ports"),
    [
        (["--http-port 8123"], [""], [8123]),
        (["--http-port 8123"], ["--disaggregation-mode prefill", "--disaggregation-mode decode"], [None, 8123]),
        (
            ["--http-port 8123 --namespace a", "--http-port 8124 --namespace b"],
            ["--namespace b", "--namespace a"],
            [8124, 8123],
        ),
        ([], [""], [None]),
        (["--http-port 8123"], ["", ""], [None, None]),
        (["--http-port 8123", "--http-port 8124"], [""], [None]),
        (["--http-port 8123 --dyn-chat-processor vllm"], [""], [None]),
    ],
)
def test_a_worker_has_the_address_of_a_front_end_that_is_its_alone(start, front_ends, workers, ports):
    for flags in front_ends:
        start(f"-m dynamo.frontend {flags}")
    for number, flags in enumerate(workers):
        start(f"-m dynamo.vllm --model org/m{number} {flags}")
    found = sorted(find_engines(), key=lambda engine: engine.command.model)
    assert [engine.url for engine in found] == [port and f"http://127.0.0.1:{port}" for port in ports]


def test_the_address_may_come_from_the_environment(start):
    start("ollama serve", native=True, OLLAMA_HOST="0.0.0.0:8123")
    [engine] = find_engines()
    assert (engine.command.engine, engine.url, engine.python) == ("ollama", "http://127.0.0.1:8123", None)


@pytest.mark.parametrize("variable", ["HOME", "XDG_CONFIG_HOME"])
def test_a_standing_config_sets_what_flags_and_variables_do_not(start, tmp_path, variable):
    config = tmp_path / ".config" / "llama.cpp" / "config.ini"
    config.parent.mkdir(parents=True)
    shared = "[*]\nno-jinja = true\nc = 512\nalias = shared\nLLAMA_ARG_THINK = none\nnp = 2\n"
    config.write_text(f"port = 8123\nalias = own ; a comment\n{shared}[some-model]\nport = 1\n")
    folder = tmp_path if variable == "HOME" else config.parents[1]
    start("llama serve -c 4096", native=True, LLAMA_ARG_N_PARALLEL="3", **{variable: str(folder)})
    [engine] = find_engines()
    command = engine.command
    assert (engine.url, command.jinja, command.reasoning_format) == ("http://127.0.0.1:8123", False, "none")
    assert (command.served_name, command.context, command.slots) == ("own", 4096, 3)


@pytest.mark.parametrize(("listening", "port"), [((), 8080), ((8080,), 8080), ((8080, 9931), 9931)])
def test_a_newer_default_port_counts_where_something_listens_on_it(monkeypatch, listening, port):
    held = [SimpleNamespace(status=psutil.CONN_LISTEN, laddr=SimpleNamespace(port=each)) for each in listening]
    monkeypatch.setattr(psutil, "net_connections", lambda kind: held)
    assert (default_port("llamacpp"), default_port("vllm")) == (port, 8000)


@pytest.mark.parametrize(
    "command", ["ollama runner", "bash vllm serve m", "gdb llama-server -m m", "docker run vllm/vllm-openai m"]
)
def test_a_process_that_only_mentions_an_engine_is_not_one(start, command):
    start(command, native=True)
    assert find_engines() == []


def test_a_node_that_serves_no_api_is_left_out(start):
    start("vllm serve m --headless")
    assert find_engines() == []


def test_a_forked_worker_is_not_a_second_engine(start):
    start("vllm serve m", FORK)
    [engine] = find_engines()
    assert psutil.Process(engine.pid).children()


def test_a_launcher_gives_way_to_the_engine_that_it_started(start):
    start("vllm serve m", LAUNCH)
    assert [engine.url for engine in find_engines()] == ["http://127.0.0.1:8123"]


def test_a_port_that_only_a_config_file_sets_is_read_from_the_socket(start):
    port = start("vllm serve --config serve.yaml", LISTEN)
    assert [engine.url for engine in find_engines()] == [f"http://127.0.0.1:{port}"]


@pytest.mark.parametrize(
    ("command", "url"),
    [
        ("sglang serve m", "http://127.0.0.1:30000"),
        ("vllm serve m --host ::1", "http://[::1]:8000"),
        ("vllm serve m --uds vllm.sock", None),
        ("llama-server -m m --host llama.sock", None),
    ],
)
def test_the_address_follows_the_flags(start, command, url):
    start(command)
    assert [engine.url for engine in find_engines()] == [url]


def test_an_engine_on_every_interface_is_also_found_by_the_name_of_the_machine(start):
    start("vllm serve m --port 8123")
    start("vllm serve m --port 8124 --host 127.0.0.2")
    name = socket.gethostname().lower()
    assert engine_at("http://localhost:8123")
    assert engine_at(f"http://{name}:8123")
    assert engine_at(f"http://{name}:8124") is None
    assert engine_at("http://elsewhere.example:8123") is None


def test_of_two_that_ask_for_one_port_the_older_has_it(start):
    start("vllm serve first")
    start("vllm serve second")
    assert engine_at("http://127.0.0.1:8000").command.model == "first"


def test_a_key_on_a_command_line_is_never_shown(start):
    start("vllm serve m --api-key plain-words")
    assert "plain-words" not in repr(find_engines()) + redact_known("plain-words")


def test_the_port_of_a_container_is_the_one_that_docker_forwards():
    def forwarder(host, host_port, container):
        words = f"docker-proxy -host-ip {host} -host-port {host_port} -container-ip {container} -container-port 8000"
        return words.split()

    forwarders = [forwarder("0.0.0.0", 8001, "172.17.0.2"), forwarder("10.0.0.5", 8002, "172.17.0.3")]
    assert forwarded_address(forwarders, {"127.0.0.1", "172.17.0.2"}, 8000) == "http://127.0.0.1:8001"
    assert forwarded_address(forwarders, {"127.0.0.1", "172.17.0.3"}, 8000) == "http://10.0.0.5:8002"
    assert forwarded_address(forwarders, {"127.0.0.1", "172.17.0.2"}, 9000) is None
