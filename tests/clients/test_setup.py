"""Whatever a served model's name holds, each language reads it back as the same text."""

import json
import re
import subprocess
import tomllib

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from roofline_mcp.catalog.clients import known_client
from roofline_mcp.clients import litellm
from roofline_mcp.clients.setup import Setup, exports, settings_for
from roofline_mcp.text import printable

URL = "http://127.0.0.1:8000"
PIECES = [
    *"\"'\\`$#:{}[]&*!|>%@,= \n\t\u2028\u2029\ufeffé😀",
    "$(touch x)",
    "${HOME}",
    "$HOME",
    "{env:A}",
    "{file:a}",
    "no",
]
names = st.lists(st.sampled_from(PIECES) | st.text(min_size=1), min_size=1, max_size=6).map("".join).map(printable)


def settings(client, name="m", **fields):
    return settings_for(known_client(client), Setup(URL, name, 65_536, **fields))


def exported(env, variable, folder, **environ):
    script = f'{exports(env)}printf %s "${variable}"'
    return subprocess.run(
        ["sh", "-c", script], env=environ, cwd=folder, capture_output=True, check=True
    ).stdout.decode()


@given(names)
@example("$HOME")
def test_the_name_stays_text_in_a_shell(tmp_path, name):
    assert exported(settings("claude-code", name).env, "ANTHROPIC_MODEL", tmp_path, HOME="/home") == name
    assert list(tmp_path.iterdir()) == []


@given(names)
def test_the_name_stays_text_in_toml(name):
    assert tomllib.loads(settings("codex", name).files[0].content)["model"] == name


@given(names)
@example('"apiKey": "{file:a}')
@example("\\{env:A}")
def test_opencode_finds_nothing_to_substitute_but_the_key(name):
    content = settings("opencode", name, key_variable="CODER_KEY").files[0].content

    provider = json.loads(content)["provider"]["local"]

    [(handle, model)] = provider["models"].items()
    assert model.get("id", handle) == name
    assert "#" not in handle
    assert provider["options"]["apiKey"] == "{env:CODER_KEY}"
    assert (content.count("{env:"), content.count("{file:")) == (1, 0)


@given(names)
@example("$${HOME}")
def test_openclaw_finds_nothing_to_substitute_but_the_key(name):
    provider = json.loads(settings("openclaw", name, key_variable="KEY").files[0].content)["models"]["providers"][
        "local"
    ]

    def filled(text):
        return re.sub(r"\$(\$?)(\{[A-Z_][A-Z0-9_]*\})", lambda found: f"${found[2]}" if found[1] else "secret", text)

    assert (filled(provider["models"][0]["id"]), filled(provider["apiKey"])) == (name, "secret")


@given(names)
@example("os.environ/HOME")
@example("*")
def test_the_name_stays_text_in_the_proxys_yaml(name):
    proxied = litellm.behind_proxy(known_client("openai"), Setup(URL, name, 65_536))

    [route] = YAML(typ="safe").load(proxied.files[-1].content)["model_list"]

    assert route["litellm_params"]["model"] == f"hosted_vllm/{name}"
    assert route["model_name"] == proxied.env["OPENAI_MODEL"]
    assert not route["model_name"].startswith("os.environ/")
    assert "*" not in route["model_name"]


@pytest.mark.parametrize(
    ("client", "variable"), [("claude-code", "ANTHROPIC_AUTH_TOKEN"), ("openai", "OPENAI_API_KEY")]
)
def test_the_shell_fills_in_the_key_from_its_variable(tmp_path, client, variable):
    env = settings(client, key_variable="CODER_KEY").env

    assert exported(env, variable, tmp_path, CODER_KEY="two words") == "two words"
