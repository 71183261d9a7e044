import pytest
from hypothesis import given
from hypothesis import strategies as st

from roofline_mcp.text import (
    REDACTED,
    did_you_mean,
    excerpt,
    printable,
    redact,
    redact_json,
    remember_secret,
    strip_colours,
)


def test_characters_that_steer_a_terminal_are_spelt_out():
    assert printable("a\x1b[2Jb\r\u202eé\n") == "a\\x1b[2Jb\\r\\u202eé\n"


def test_colours_and_links_are_stripped():
    assert strip_colours("\x1b[1;31mERROR\x1b[0m \x1b]8;;file:///a\x07b") == "ERROR b"


@given(st.text(st.characters(codec=None), max_size=80))
def test_an_excerpt_is_one_bounded_line_that_can_be_sent(text):
    shown = excerpt(text, 30)
    assert len(shown.encode().decode()) <= 30
    assert not {"\n", "\r", "\x1b"} & set(shown)


def test_a_cut_leaves_no_part_of_a_key():
    remember_secret("Zq81mw4Lp0x7")
    assert "Zq8" not in excerpt("refused: Zq81mw4Lp0x7", 15)


def test_an_unknown_name_gets_the_nearest_one_or_the_list():
    names = ["engine_version", "model", "url"]
    assert did_you_mean("modle", names) == "Did you mean `model`?"
    assert did_you_mean("base_url", names) == "Did you mean `url`?"
    assert did_you_mean("zzz", names) == "Use one of: engine_version, model, url."


SECRET = "Zq81mw4Lp0x7"


@pytest.mark.parametrize(
    "shape",
    [
        "Authorization: Bearer {}",
        "-H 'authorization: {}'",
        "(b'authorization', b'Bearer {}')",
        "x-api-key: {}",
        '{{"api_key": "{}"}}',
        '"{{\\"api_key\\": \\"{}\\"}}"',
        "ServerArgs(api_key='{}', port=1)",
        "'api_key': ['{}']",
        "vllm serve m --api-key {} --port 1",
        "--api-key={}",
        '["--api-key", "{}"]',
        "- --api-key\n  - {}",
        "--hf-token \\\n  {}",
        "Environment=HF_TOKEN={}",
        "export LITELLM_MASTER_KEY='{}'",
        "- name: VLLM_API_KEY\n  value: {}",
        "postgres://ana:{}@db/llm",
        "http://gpu1/v1/models?key={}",
        "got sk-{} back",
    ],
)
def test_what_is_named_or_shaped_like_a_secret_is_removed(shape):
    assert redact(shape.format(SECRET)).count(REDACTED) == 1
    assert SECRET not in redact(shape.format(SECRET))


@pytest.mark.parametrize(
    "text",
    [
        "--api-key $KEY --port 8000",
        "--api-key ${KEY}",
        "Authorization: Bearer $KEY",
        "systemctl --no-ask-password restart vllm",
        "api_key=None",
        '"max_tokens": 128, "prompt_tokens": 12',
        "--tokenizer-mode mistral",
        "the bearer of bad news",
        "<arg_key>city</arg_key>",
    ],
)
def test_references_and_ordinary_words_stay(text):
    assert redact(text) == text


def test_a_known_key_is_removed_wherever_it_stands():
    remember_secret(SECRET)
    assert redact(f"the server said:{SECRET}!") == f"the server said:{REDACTED}!"


@pytest.mark.parametrize("placeholder", ["ollama", "x", ""])
def test_a_placeholder_key_blanks_no_word(placeholder):
    remember_secret(placeholder)
    assert redact("ollama exited") == "ollama exited"


def test_json_loses_secret_fields_at_any_depth():
    document = {"args": [{"admin_api_key": SECRET, "port": 1}], "log": f"HF_TOKEN={SECRET}", "api_key": None}
    assert redact_json(document) == {
        "args": [{"admin_api_key": REDACTED, "port": 1}],
        "log": f"HF_TOKEN={REDACTED}",
        "api_key": None,
    }
