"""Restarts of real containers, with the real Compose and Docker."""

import shlex
from dataclasses import replace

import pytest

from roofline_mcp.errors import Refused
from roofline_mcp.restart.first_config import first_config
from roofline_mcp.restart.managers.compose_survey import Survey
from tests.real.guest import machine
from tests.real.guest.machine import IMAGE, bring_up, make_image, remove_containers, run, volumes
from tests.restart.rig import CRASHES, RIGHT, WRONG, meddling

SIDECAR = f"""\
  tunnel:
    image: {IMAGE}
    pid: service:llm
    network_mode: service:llm
    stop_grace_period: 0s
    volumes: ["/usr:/usr:ro"]
    command: [sleep, infinity]
"""


@pytest.fixture(autouse=True)
def first_image():
    run("systemctl", "start", "dockerd")
    return make_image("first")


def inspect(rig, field, service="llm"):
    return run("docker", "inspect", "--format", f"{{{{{field}}}}}", f"{rig.folder.name}-{service}-1")


def test_a_crash_is_rolled_back_with_the_log_and_with_the_variables_that_only_the_operators_shell_had(rig, monkeypatch):
    more = "restart: always\nenvironment: [HF_TOKEN, 'GPUS=${PICK:-all}', 'LOGIN=${LOGIN}', NEVER_SET, ONLY_OURS]"
    bring_up(rig, rig.argv(RIGHT), more=more, HF_TOKEN="hunter2-$ecret", PICK="1", LOGIN="me")
    monkeypatch.setenv("ONLY_OURS", "1")
    before, plan = sorted(inspect(rig, ".Config.Env").strip("[]").split()), rig.offer(CRASHES)
    assert plan.notes == ("Kept as in the present container: HF_TOKEN, LOGIN, ONLY_OURS, PICK.",)
    journal = rig.run_job(plan)
    assert (journal.outcome, rig.served()["parser"], rig.starts().count(RIGHT)) == ("rolled_back", RIGHT, 2)
    assert "invalid tool call parser" in journal.log_tail
    assert (sorted(inspect(rig, ".Config.Env").strip("[]").split()), rig.launch_file.read_bytes()) == (
        before,
        rig.original,
    )
    assert [path for path in rig.store.root.rglob("*") if path.is_file() and b"hunter2-$" in path.read_bytes()] == []


def test_a_fix_keeps_the_token_and_takes_a_sidecar_along(rig):
    bring_up(rig, rig.argv(WRONG), more="environment: [HF_TOKEN]", others=SIDECAR, HF_TOKEN="hunter2")
    plan = rig.offer(RIGHT)
    assert plan.restart_commands[0].endswith(" llm tunnel")
    assert (rig.run_job(plan).outcome, rig.starts()) == ("verified", [WRONG, RIGHT])
    assert "HF_TOKEN=hunter2" in inspect(rig, ".Config.Env")
    assert inspect(rig, ".HostConfig.NetworkMode", "tunnel") == f"container:{inspect(rig, '.Id')}"
    assert inspect(rig, ".State.Status", "tunnel") == "running"


def test_init_finds_the_project_and_its_file_of_variables_which_is_then_what_gets_edited(rig):
    variables = rig.write("prod.env", f"PARSER={WRONG}\nLENGTH=8192\n")
    argv = [*rig.argv("${PARSER:-openai}"), "--max-model-len", "${LENGTH:-4096}"]
    bring_up(rig, argv, "-p", "elsewhere", "--env-file", variables)
    with pytest.raises(Refused, match="-p NAME"):
        rig.offer(RIGHT)
    rig.reconfigure(manager_command=["docker", "compose", "-p", "elsewhere"])
    with pytest.raises(
        Refused, match="has `--max-model-len 8192`, and the files have `--max-model-len 4096`"
    ) as refusal:
        rig.offer(RIGHT)
    assert f'"--env-file", "{variables}"' in refusal.value.next_step

    rig.config_file.write_text(first_config(rig.url).replace("backends.vllm", "backends.llm"))
    assert (rig.restart(RIGHT).outcome, rig.starts()) == ("verified", [WRONG, RIGHT])
    assert rig.engine().argv[-1] == "8192"
    assert (variables.read_text(), rig.launch_file.read_bytes()) == (f"PARSER={RIGHT}\nLENGTH=8192\n", rig.original)


def test_a_tag_that_has_moved_is_refused_and_one_that_moves_mid_job_is_not_what_the_rollback_starts(rig, first_image):
    bring_up(rig, rig.argv(RIGHT))
    make_image("second")
    with pytest.raises(Refused, match="has moved on") as refusal:
        rig.offer(WRONG)
    run(*refusal.value.next_step.split("`")[1].split())
    journal = rig.run_job(rig.offer(WRONG), examiner=meddling(rig, WRONG, lambda: make_image("third")))
    assert (journal.outcome, inspect(rig, ".Image"), rig.starts()) == (
        "rolled_back",
        first_image,
        [RIGHT, WRONG, RIGHT],
    )


def test_whatever_else_would_change_is_named_and_gets_no_plan(rig):
    variables = rig.write("llm.env", "HF_HOME=/models\n")
    bring_up(rig, rig.argv(WRONG), more="env_file: llm.env\nshm_size: ${SHM:?}", SHM="128m")
    with pytest.raises(Refused, match="require SHM"):
        rig.offer(RIGHT)
    rig.write(".env", "SHM=64m\n")
    with pytest.raises(Refused, match="made from other settings"):
        rig.offer(RIGHT)
    rig.write(".env", "SHM=128m\n")
    variables.write_text("HF_HOME=/elsewhere\n")
    with pytest.raises(Refused, match="HF_HOME would not be as in the container"):
        rig.offer(RIGHT)
    variables.write_text("HF_HOME=/models\n")
    network = f"--network=container:{rig.folder.name}-llm-1"
    run("docker", "run", "-d", "--name=probe", network, "-v", "/usr:/usr:ro", IMAGE, "sleep", "infinity")
    with pytest.raises(Refused, match="probe would be left behind"):
        rig.offer(RIGHT)
    assert rig.starts() == [WRONG]


def test_a_change_that_compose_rejects_or_overrides_is_put_back_before_any_restart(rig, monkeypatch):
    rig.write(".env", f"PARSER={WRONG}\n")
    bring_up(rig, rig.argv("${PARSER}"))
    plan = rig.plan(RIGHT)
    plan.changes = (replace(plan.changes[0], new=b'PARSER="hermes\n'),)
    plan.save(rig.store)
    journal = rig.run_job(plan)
    assert (journal.outcome, "unterminated" in journal.detail) == ("rolled_back", True)
    monkeypatch.setenv("PARSER", WRONG)
    journal = rig.run_job(rig.plan(RIGHT))
    assert (journal.outcome, "overrides the change" in journal.detail) == ("rolled_back", True)
    assert (rig.starts(), (rig.folder / ".env").read_text()) == ([WRONG], f"PARSER={WRONG}\n")


@pytest.mark.slow
def test_a_file_that_people_really_keep_gets_a_plan_until_its_container_is_updated_by_hand(rig, monkeypatch):
    (rig.folder / "models").mkdir()
    unused = "  cpu:\n    image: other\n    profiles: [cpu]\n    container_name: llm\n    env_file: absent.env\n"
    with monkeypatch.context() as patch:
        patch.setattr(machine, "volumes", lambda rig: [*volumes(rig), "${PWD}/models:/models"])
        bring_up(rig, rig.argv(WRONG), more="container_name: llm", others=unused, PWD=str(rig.folder))
    assert rig.offer(RIGHT).notes == ()
    run("docker", "update", "--restart=always", "llm")
    with pytest.raises(Refused, match="restart policy `always`"):
        rig.offer(RIGHT)
    run("docker", "stop", "llm")
    assert "restart policy `always`" in rig.offer(RIGHT).notes[0]


@pytest.mark.slow
def test_where_another_release_made_the_container_the_files_dates_tell(rig, monkeypatch):
    bring_up(rig, rig.argv(WRONG), more="shm_size: ${SHM:-64m}", SHM="128m")
    monkeypatch.setattr(Survey, "_was_made_by_another_release", lambda survey: True)
    rig.offer(RIGHT)
    rig.launch_file.write_bytes(rig.content_with("64m", "1g"))
    with pytest.raises(Refused, match=r"compose\.yaml was saved after"):
        rig.offer(RIGHT)


@pytest.mark.slow
def test_through_sudo_a_variable_cannot_be_kept_and_init_finds_the_projects_folder(rig):
    (rig.folder / "project").mkdir()
    options = ("-p", "elsewhere", "--project-directory", str(rig.folder / "project"))
    bring_up(rig, rig.argv(WRONG), *options, more="environment: [HF_TOKEN]", HF_TOKEN="hunter2")
    assert f'"--project-directory", "{options[-1]}"' in first_config(rig.url)
    rig.reconfigure(manager_command=["sudo", "docker", "compose", *options])
    with pytest.raises(Refused, match="HF_TOKEN would not be as in the container"):
        rig.offer(RIGHT)


def test_a_script_with_docker_run_keeps_its_keys_and_its_image(rig, first_image, monkeypatch):
    options = " ".join(f"-v {volume}" for volume in [*volumes(rig), "$CACHE/hub:/hub"])
    options += f' -e PASSED --env "HUB_TOKEN=$HF_TOKEN" --entrypoint {shlex.quote(rig.program[0])}'
    start = (
        f'docker run -d --name llm --network host {options} {IMAGE} {shlex.join(rig.argv(WRONG)[1:])} --api-key "$KEY"'
    )
    script = rig.write("start.sh", f"#!/bin/sh\ndocker rm -f llm\n{start}\n", 0o755)
    rig.configure(script, manager="command", restart_command=[str(script)])
    rig.callback(remove_containers)
    run(script, HF_TOKEN="hunter2", KEY="hunter3", PASSED="on", CACHE=str(rig.folder))
    rig.wait_until_up()
    with pytest.raises(Refused, match="uses CACHE, which is unset here"):
        rig.offer(RIGHT)
    monkeypatch.setenv("CACHE", str(rig.folder))
    make_image("second")
    with pytest.raises(Refused, match="has moved on"):
        rig.offer(RIGHT)
    latest = "vllm/vllm-openai:latest"
    for name in (IMAGE, latest):
        run("docker", "tag", first_image, name)
    for old, new in [("run -d", "run --pull always -d"), ("docker rm", f"docker pull {latest}\ndocker rm")]:
        script.write_text(rig.original.decode().replace(IMAGE, latest).replace(old, new))
        with pytest.raises(Refused, match="would pull"):
            rig.offer(RIGHT)
    script.write_bytes(rig.original)
    assert rig.restart(RIGHT).outcome == "verified"
    engine = rig.engine()
    assert (engine.environ["HUB_TOKEN"], engine.environ["PASSED"], engine.argv[-1]) == ("hunter2", "on", "hunter3")
