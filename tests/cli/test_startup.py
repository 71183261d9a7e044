import pytest

from roofline_mcp.cli.startup import operator_caller
from roofline_mcp.config import Config
from roofline_mcp.errors import ConfigError, Refused


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def key_for(url, **options):
    return operator_caller(Config(), **options).policy.endpoint(url).api_key


def test_the_environment_comes_before_the_file(tmp_path, monkeypatch):
    (tmp_path / "inference.env").write_bytes(b'\xef\xbb\xbfINFER_URL=:8001\r\nexport INFER_PROFILE="coder"\r\n')
    monkeypatch.setenv("INFER_URL", ":8002")
    caller = operator_caller(Config())
    assert (caller.default_url, caller.default_profile) == (":8002", "coder")


def test_a_default_address_grants_nothing(monkeypatch):
    monkeypatch.setenv("INFER_URL", "gpu1.example:8000")
    with pytest.raises(Refused):
        key_for("gpu1.example:8000")


def test_the_key_goes_only_to_its_address(monkeypatch):
    monkeypatch.setenv("INFER_URL", ":8001")
    monkeypatch.setenv("INFER_API_KEY", "own-key-1")
    assert (key_for(":8001"), key_for(":8002", typed_url=":8002")) == ("own-key-1", None)


def test_a_key_from_the_environment_never_goes_to_an_address_from_the_file(tmp_path, monkeypatch):
    (tmp_path / "inference.env").write_text("INFER_URL=:8001\n")
    monkeypatch.setenv("INFER_API_KEY", "own-key-1")
    assert key_for(":8001") is None
    (tmp_path / "inference.env").write_text("INFER_URL=:8001\nINFER_API_KEY=saved-key-1\n")
    assert key_for(":8001") == "saved-key-1"


def test_a_key_with_no_address_is_only_for_the_one_that_a_person_typed(monkeypatch):
    monkeypatch.setenv("INFER_API_KEY", "own-key-1")
    assert (key_for(":8001"), key_for(":8001", typed_url=":8001")) == (None, "own-key-1")


def test_the_variables_of_paid_services_are_not_read(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", ":8001")
    monkeypatch.setenv("OPENAI_API_KEY", "paid-key-1")
    assert (operator_caller(Config()).default_url, key_for(":8001", typed_url=":8001")) == (None, None)


def test_a_wrong_default_address_is_named(monkeypatch):
    monkeypatch.setenv("INFER_URL", "gpu 1")
    with pytest.raises(ConfigError, match="INFER_URL is wrong"):
        operator_caller(Config())
