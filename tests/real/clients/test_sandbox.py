from pathlib import Path


def test_a_client_has_only_loopback_four_variables_and_a_fresh_home(desk):
    interfaces = desk.run(["cat", "/proc/net/dev"]).stdout.splitlines()[2:]
    variables = dict(line.split("=", 1) for line in desk.run(["env"]).stdout.splitlines())

    assert [line.partition(":")[0].strip() for line in interfaces] == ["lo"]
    assert sorted(variables) == ["HOME", "LANG", "PATH", "SHELL"]
    assert Path(variables["HOME"]) == desk.folder / "home"
