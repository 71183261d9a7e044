import hashlib
import json
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import close_session, constants

from roofline_mcp.errors import BadInput, Unreachable
from roofline_mcp.models.detect import detect
from roofline_mcp.models.hub import Repository, read_id
from tests.models.builders import template
from tests.support.stand_in import serving

pytestmark = pytest.mark.anyio
FILES = {"config.json": "{}", "chat_template.jinja": template(), "model.safetensors": "weights", "model.py": "code"}
REFUSALS = {"gated": (403, "GatedRepo"), "missing": (404, "RepoNotFound")}


class Hub(BaseHTTPRequestHandler):
    """The owner in an id says how its repository behaves."""

    def do_HEAD(self):
        parts = self.path.partition("?")[0].removeprefix("/api/models").split("/")
        owner, name = parts[1], parts[-1]
        if owner in REFUSALS:
            return self.answer(REFUSALS[owner][0], {"X-Error-Code": REFUSALS[owner][1]})
        if self.path.startswith("/api/"):
            return self.answer(200, {}, json.dumps({"id": "a/b", "gguf": {"chat_template": template()}}))
        if owner == "quants" or name not in FILES:
            return self.answer(404, {} if owner == "mirror" else {"X-Error-Code": "EntryNotFound"})
        headers = {"X-Repo-Commit": "c" * 40, "ETag": hashlib.sha1(FILES[name].encode()).hexdigest()}
        return self.answer(200, headers, FILES[name])

    do_GET = do_HEAD

    def answer(self, status, headers, body=""):
        self.server.requests.append((self.command, self.path.rpartition("/")[2]))
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body.encode())}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode() if self.command == "GET" else b"")

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    with serving(HTTPServer(("127.0.0.1", 0), Hub)) as server:
        server.requests = []
        address = f"http://127.0.0.1:{server.server_port}"
        settings = {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        close_session()


@pytest.mark.parametrize("owner", ["acme", "mirror"])
async def test_only_metadata_is_fetched_and_only_once(hub, owner):
    found = await detect(f"{owner}/tool")
    assert (found.source, found.model, found.call_format) == ("hub", f"{owner}/tool", "hermes")
    assert [name for method, name in hub.requests if method == "GET"] == ["config.json", "chat_template.jinja"]
    hub.requests.clear()
    assert await detect(f"{owner}/tool") == found
    assert hub.requests == []


async def test_a_gguf_repository_is_read_from_the_hubs_summary():
    found = await detect("quants/tool-GGUF:Q3_K_M")
    assert (found.call_format, found.quantization.bits) == ("hermes", 3)


@pytest.mark.parametrize(("owner", "word"), [("gated", "is gated"), ("missing", "missing or private")])
async def test_a_refusal_is_named_and_a_known_name_still_gets_an_answer(owner, word):
    with pytest.raises(BadInput, match=word):
        await detect(f"{owner}/tool")
    found = await detect(f"{owner}/Llama-3.1-8B-Instruct")
    assert (found.source, found.call_format, found.confidence) == ("name", "llama3_json", "inferred")
    assert word in " ".join(found.warnings)


async def test_offline_is_named(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(Unreachable, match="offline"):
        await detect("acme/tool")


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("acme/tool@v2", Repository("acme/tool", "v2")),
        ("hf.co/acme/tool:Q8_0", Repository("acme/tool", None, "Q8_0")),
        ("https://huggingface.co/acme/tool/blob/main/config.json", Repository("acme/tool", "main")),
        ("acme/tool@..", None),
        ("models/acme/tool", None),
        ("https://example.invalid/acme/tool", None),
    ],
)
def test_ids_are_read_as_people_paste_them(typed, expected):
    assert read_id(typed) == expected
