"""The set-up guides. Their settings come from the code that renders a user's own, so the two cannot differ."""

import re

from roofline_mcp.catalog.clients import known_client
from roofline_mcp.catalog.location import RESOURCES
from roofline_mcp.clients.setup import McpServer, Settings, Setup, exports, settings_for

_URL = "http://127.0.0.1:8000"
_EXAMPLE = Setup(_URL, "my-model", 131_072, server=McpServer(env={"INFER_URL": _URL}))
_SHARED_SECTION = re.compile(r"\{\{(shared/\w+\.md)\}\}")
_VALUE = re.compile(r"\{\{(\w+)\}\}")


def guide(client: str) -> str:
    """The guide for one client, as Markdown.

    Raises:
        BadInput: there is no such client.
    """
    known = known_client(client)
    values = {
        "client": known.name,
        "version": known.version,
        "settings": _blocks(settings_for(known, _EXAMPLE)),
        "first_request_tokens": f"{known.first_request_tokens:,}",
        "least_context_tokens": f"{known.least_context_tokens:,}",
    }
    page = _SHARED_SECTION.sub(lambda found: _read(found[1]).rstrip(), _read(f"{known.name}.md"))
    return _VALUE.sub(lambda found: str(values[found[1]]), page)


def _read(name: str) -> str:
    return (RESOURCES / "clients" / name).read_text(encoding="utf-8")


def _blocks(settings: Settings) -> str:
    shown = [f"In the shell that starts the client:\n\n```sh\n{exports(settings.env)}```"] if settings.env else []
    shown += [f"In `{file.path}`:\n\n```{file.path.rpartition('.')[2]}\n{file.content}```" for file in settings.files]
    return "\n\n".join(shown)
