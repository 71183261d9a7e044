"""A server that gives recorded answers, and 404 for every other route."""

import json

import anyio
import httpx

from roofline_mcp.engines.identify import identify
from roofline_mcp.policy import Endpoint
from roofline_mcp.wire.client import Exchange, Http
from tests.support.captures import captured


class Replay:
    """Each answer is a capture's name or an `Exchange`. Of two for one route, the later counts."""

    def __init__(self, *answers, key=None, delay_s=0):
        exchanges = (captured(answer) if isinstance(answer, str) else answer for answer in answers)
        self.answers = {exchange.path: exchange for exchange in exchanges}
        self.asked, self._delay_s = [], delay_s
        self.http = Http(Endpoint("http://127.0.0.1:9", key), httpx.MockTransport(self._answer))

    async def identify(self, model=None):
        return await identify(self.http, model)

    def sent_to(self, path):
        return [json.loads(request.content) for request in self.asked if request.url.path == path]

    async def _answer(self, request):
        self.asked.append(request)
        await anyio.sleep(self._delay_s)
        exchange = self.answers.get(request.url.raw_path.decode(), Exchange("GET", "", status=404))
        return httpx.Response(exchange.status, headers=exchange.headers, content=exchange.body)


def answer(path, body, status=200, **headers):
    content = body.encode() if isinstance(body, str) else json.dumps(body).encode()
    return Exchange("GET", path, None, status, headers, content)


def edited(name, **fields):
    """A capture whose JSON body has these fields changed."""
    exchange = captured(name)
    return answer(exchange.path, exchange.json() | fields)


def model_list(*entries):
    return answer("/v1/models", {"object": "list", "data": list(entries)})
