from pathlib import Path

import pytest

from roofline_mcp.config import Backend, config_path, load_config
from roofline_mcp.errors import BadInput, ConfigError

FULL = """\
allow_urls = ["gpu1:8000/v1"]  # besides loopback
allow_paths = ["/srv/llm", "launch"]

[backends.coder]
url = "http://127.0.0.1:8000/v1/"
api_key_env = "CODER_KEY"
launch_file = "/etc/systemd/system/vllm.service"
manager = "systemd"
manager_command = ["sudo", "systemctl"]
service = "vllm"
engine_python = "venv/bin/python"
ready_timeout_s = 900
approval = "standing"
"""
BACKEND = '[backends.a]\nurl = "http://127.0.0.1:8000"\n'


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "config.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(path)

    return load


def test_every_setting_is_read_and_paths_start_from_the_config(load, tmp_path):
    config = load(FULL)
    assert config.allow_urls == ("http://gpu1:8000",)
    assert config.allow_paths == (Path("/srv/llm"), tmp_path / "launch")
    assert config.backend("coder") == Backend(
        name="coder",
        url="http://127.0.0.1:8000",
        api_key_env="CODER_KEY",
        launch_file=Path("/etc/systemd/system/vllm.service"),
        manager="systemd",
        manager_command=("sudo", "systemctl"),
        service="vllm",
        engine_python=tmp_path / "venv/bin/python",
        ready_timeout_s=900,
        approval="standing",
        folder=tmp_path,
    )
    assert config.can_restart


def test_a_backend_grants_no_restart_and_no_approval_unless_it_says_so(load):
    config = load(BACKEND)
    assert (config.can_restart, config.backend("a").approval) == (False, "ask")


@pytest.mark.parametrize(
    "saved",
    [
        FULL.encode("utf-8-sig"),
        FULL.encode("utf-16"),
        FULL.encode("utf-16-le"),
        ("# Café\n" + FULL).encode("cp1252"),
        FULL.replace("\n", "\r\n"),
        FULL.replace("\n", "\r"),
        FULL.replace("\n", " \n\n\t").replace(" = ", "\t=\t"),
        FULL.replace('"', "'").rstrip(),
    ],
    ids=["bom", "utf-16", "utf-16-bare", "cp1252", "crlf", "cr", "tabs-and-blanks", "single-quotes"],
)
def test_a_config_reads_the_same_however_it_was_saved(load, saved):
    assert load(saved) == load(FULL)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BACKEND.replace('"http://127.0.0.1:8000"', "“http://127.0.0.1:8000”"), "line 2.*curly quotes"),
        (BACKEND.replace(" = ", "\u00a0= "), "line 2.*no-break"),
        (f"```toml\n{BACKEND}```\n", "Markdown"),
        (f"# it’s fine\n{BACKEND}service = vllm", "text needs quotes"),
        (f'{BACKEND}manger = "systemd"', "`manger` in .backends.a. is not a setting. Did you mean `manager`"),
        (f'{BACKEND}manager = "supervisord"', "Did you mean `supervisor`"),
        (f'{BACKEND}allow_paths = ["/srv"]', "Move it above"),
        (f"{BACKEND}approval = true", "`approval` .* wrong type"),
        (f'{BACKEND}approval = "always"', "ask, standing"),
        (f'{BACKEND}ready_timeout_s = "600"', "without quotes"),
        (f"{BACKEND}ready_timeout_s = 0", "not above zero"),
        (f'{BACKEND}launch_file = "C:\\tools\\new.sh"', "control character"),
        (f'{BACKEND}manager = "command"', "`restart_command` .* is missing"),
        (f'{BACKEND}manager = "command"\nrestart_command = "./restart.sh"', "a list of texts"),
        (f'{BACKEND}manager = "command"\nrestart_command = ["sudo reload-llm"]', "no shell splits it"),
        (f'{BACKEND}manager = "systemd"\nrestart_command = ["./restart.sh"]', "would never be run"),
        ("[backends.a]\n", "`url` .* is missing"),
        ('[backends.a]\nurl = "ftp://host"', "not a server address"),
        ('[backends]\nurl = "http://127.0.0.1:8000"', "is not a backend"),
        ('[backend.a]\nurl = "http://127.0.0.1:8000"', "Did you mean `backends`"),
        ('[backends."../a"]\nurl = "http://127.0.0.1:8000"', "is not a backend"),
        (b"\x7fELF\0\0\0", "binary"),
        ("#" * 1_000_001, "over the limit"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(ConfigError, match=message):
        load(text)


def test_a_key_pasted_in_place_of_its_variable_is_not_repeated(load):
    with pytest.raises(ConfigError, match="not a variable's name") as raised:
        load(f'{BACKEND}api_key_env = "my-own-key-123"')
    assert "my-own-key-123" not in str(raised.value)


def test_the_option_beats_the_variable_which_beats_the_default(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    assert config_path() == tmp_path / "roofline-mcp/config.toml"
    monkeypatch.setenv("ROOFLINE_CONFIG", "/a.toml")
    assert (config_path(), config_path(Path("/b.toml"))) == (Path("/a.toml"), Path("/b.toml"))


def test_only_a_named_config_must_exist(tmp_path):
    assert load_config().backends == {}
    with pytest.raises(ConfigError, match="does not exist"):
        load_config(tmp_path / "missing.toml")


def test_the_working_directory_is_never_read(monkeypatch, tmp_path):
    (tmp_path / "roofline-mcp").mkdir()
    for name in ("config.toml", "roofline-mcp/config.toml"):
        (tmp_path / name).write_text(FULL)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", ".")
    assert load_config().backends == {}


def test_an_unknown_backend_gets_the_nearest_name(load):
    with pytest.raises(BadInput, match="Did you mean `coder`"):
        load(FULL).backend("codr")


def test_a_config_in_the_home_of_no_user_is_missing(monkeypatch):
    monkeypatch.setenv("ROOFLINE_CONFIG", "~no-such-user/config.toml")
    with pytest.raises(ConfigError, match="does not exist"):
        load_config()


def test_a_byte_that_is_not_utf_8_is_named_in_a_value_and_passed_over_in_a_comment(tmp_path):
    path = tmp_path / "config.toml"
    path.write_bytes(b"# Caf\xe9\n" + '[backends.a]\nurl = ":8000"\nlaunch_file = "Müller/run.sh"\n'.encode())
    assert load_config(path).backends["a"].launch_file.parent.name == "Müller"
    path.write_bytes(path.read_bytes().replace("ü".encode(), b"\xfc"))
    with pytest.raises(ConfigError, match=r"`launch_file`.*not saved as UTF-8"):
        load_config(path)
