"""Lines that are too long or are no message, sent to the real process."""

import json
import subprocess
import sys

import pytest
from mcp.types import INVALID_REQUEST, PARSE_ERROR

from roofline_mcp.server.incoming import DEEPEST
from roofline_mcp.server.lines import LONGEST_LINE
from roofline_mcp.sources.paste.read import MOST_CHARACTERS
from tests.support.stdio import PROGRAM, StdioServer, ToolRefused

MEGABYTE = b"x" * 10**6
NO_FLAGS = rb"\"auto\" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set"


@pytest.fixture(scope="module")
def server():
    with StdioServer() as running:
        yield running


def write(server, *pieces):
    server.process.stdin.buffer.writelines(pieces)
    server.process.stdin.flush()


def replies_to(server, *pieces):
    """All that the server says to these bytes and a newline. It must still serve afterwards."""
    write(server, *pieces, b"\n")
    ping, replies = server.begin("ping"), []
    while (reply := json.loads(server.process.stdout.readline()))["id"] != ping:
        replies.append(reply)
    return replies


def errors(replies):
    return [(reply["id"], reply["error"]["code"]) for reply in replies]


def padded(start, end, length):
    megabytes, rest = divmod(length - len(start + end), len(MEGABYTE))
    return [start, *[MEGABYTE] * megabytes, MEGABYTE[:rest], end]


def nested(levels):
    """Params that bring a message to this many levels."""
    return b'{"a":' * (levels - 1) + b"1" + b"}" * (levels - 1)


def explain(evidence):
    call = b'{"jsonrpc":"2.0","id":"e","method":"tools/call","params":{"name":"explain_failure","arguments":'
    return call + b'{"evidence":"', evidence, b'"}}}\n'


MALFORMED = {
    "words": (b"hello", [(None, PARSE_ERROR)]),
    "binary": (b"\xff\xfe\x00\x01", [(None, PARSE_ERROR)]),
    "cut off": (b'{"jsonrpc":"2.0","id":"a","method":"pi', [("a", PARSE_ERROR)]),
    "cut in its id": (b'{"jsonrpc":"2.0","method":"ping","id":12', [(None, PARSE_ERROR)]),
    "cut after an inner id": (b'{"method":"ping","params":{"a":1,"id":"inner"}', [(None, PARSE_ERROR)]),
    "a raw tab, id last": (b'{"method":"ping","params":{"a":"\t"},"jsonrpc":"2.0","id":"a"}', [("a", PARSE_ERROR)]),
    "half a pair as id": (rb'{"id":"\ud83d","method":', [("?", PARSE_ERROR)]),
    "too deep": (b'{"method":"ping","params":%b,"id":"a"}' % nested(DEEPEST + 1), [("a", PARSE_ERROR)]),
    "only brackets": (b"[" * 10**6, [(None, PARSE_ERROR)]),
    "a long number": (b'{"id":"a","method":"ping","params":{"n":%b}}' % (b"9" * 10**5), [("a", PARSE_ERROR)]),
    "null": (b"null", [(None, INVALID_REQUEST)]),
    "no members": (b"{}", [(None, INVALID_REQUEST)]),
    "no method": (b'{"jsonrpc":"2.0","id":0}', [(0, INVALID_REQUEST)]),
    "no version": (b'{"id":"a","method":"ping"}', [("a", INVALID_REQUEST)]),
    "a list of params": (b'{"jsonrpc":"2.0","id":"a","method":"ping","params":[]}', [("a", INVALID_REQUEST)]),
    "true as id": (b'{"jsonrpc":"2.0","id":true,"method":"ping"}', [(None, INVALID_REQUEST)]),
    "null as id": (b'{"jsonrpc":"2.0","id":null,"method":"ping"}', [(None, INVALID_REQUEST)]),
    "a number as method": (b'{"jsonrpc":"2.0","method":1}', [(None, INVALID_REQUEST)]),
    "an empty batch": (b"[]", [(None, INVALID_REQUEST)]),
    "a batch": (
        b'[{"id":"a","method":"ping"},{"method":"notifications/initialized"},{"id":"b","method":"ping"}]',
        [("a", INVALID_REQUEST), ("b", INVALID_REQUEST)],
    ),
    "blank lines": (b"\n \t\r\n\xef\xbb\xbf", []),
    "a bad notification": (b'{"jsonrpc":"2.0","method":"notifications/cancelled","params":1}', []),
    "a notification cut off": (b'{"jsonrpc":"2.0","method":"notifications/cancelled","params":{', []),
    "a notification with a null id": (b'{"jsonrpc":"2.0","id":null,"method":"notifications/initialized"}', []),
    "a bad result": (b'{"jsonrpc":"2.0","id":"a","result":1}', []),
    "a result cut off": (b'{"jsonrpc":"2.0","id":"a","result":{"a"', []),
    "a bad error": (b'{"error":"what?"}', []),
    "our own error, echoed": (b'{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"m"}}', []),
}


@pytest.mark.parametrize(("line", "expected"), MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_line_gets_an_error_unless_nobody_waits_for_one(server, line, expected):
    assert errors(replies_to(server, line)) == expected


def test_an_error_says_what_is_wrong(server):
    lines = [b'{"id":"a","method":"ping"}', b"{]", nested(DEEPEST + 2)]
    missing, broken, deep = (reply["error"]["message"] for reply in replies_to(server, b"\n".join(lines)))
    assert "`jsonrpc` is missing" in missing
    assert "column 2" in broken
    assert f"over {DEEPEST} levels" in deep


def test_a_bom_crlf_and_the_deepest_nesting_are_read(server):
    write(server, b'\xef\xbb\xbf{"jsonrpc":"2.0","id":"a","method":"ping","params":%b}\r\n' % nested(DEEPEST))
    assert server.reply_to("a") == {}


@pytest.mark.parametrize("damage", [b"\xff\xc3", rb"\ud83d", rb"\uDE00\ud83d"])
def test_evidence_with_broken_characters_is_still_explained(server, damage):
    write(server, *explain(NO_FLAGS + b" " + damage))
    assert server.reply_to("e")["structuredContent"]["findings"][0]["cause"] == "tool_parser_missing"


def test_only_the_half_pair_is_replaced(server):
    write(server, rb'{"jsonrpc":"2.0","id":"\ud83d\ude00 \\ud83d \ud83d","method":"ping"}', b"\n")
    assert json.loads(server.process.stdout.readline())["id"] == "😀 \\ud83d \ufffd"


def test_evidence_over_its_limit_gets_the_tools_message_though_every_character_is_escaped(server):
    write(server, *explain(rb"\u00e9" * (MOST_CHARACTERS + 1)))
    assert f"over {MOST_CHARACTERS:,} characters" in server.reply_to("e")["content"][0]["text"]


def test_the_longest_line_is_served(server):
    write(server, *padded(b'{"jsonrpc":"2.0","id":"a","method":"ping","params":{"a":"', b'"}}', LONGEST_LINE), b"\n")
    assert server.reply_to("a") == {}


def test_a_longer_line_is_refused_before_it_ends_and_only_once(server):
    write(server, *padded(b'{"jsonrpc":"2.0","id":"a","method":"ping","params":{"a":"', b"", LONGEST_LINE + 2 * 10**6))
    with pytest.raises(ToolRefused, match=f"{LONGEST_LINE:,} bytes.*tail -n"):
        server.reply_to("a")
    assert replies_to(server, MEGABYTE * 3, b'"}}') == []


@pytest.mark.parametrize(
    ("start", "end", "ids"),
    [
        (b'{"method":"ping","params":{"id":"inner","a":"', b'"},"jsonrpc":"2.0","id":"last"}', ["last"]),
        (b'{"method":"ping","params":{"a":"', b'"}, "id": 0, "jsonrpc": "2.0"}', [0]),
        (b'{"method":"ping","params":{"a":"', b'","id":"inner"}}', [None]),
        (b"", b"", [None]),
        (b'{"result":{"a":"', b'"},"jsonrpc":"2.0","id":"ours"}', []),
        (b'{"method":"notifications/progress","params":{"a":"', b'"}}', []),
    ],
)
def test_one_byte_too_many_is_refused_with_the_id_from_the_end(server, start, end, ids):
    replies = replies_to(server, *padded(start, end, LONGEST_LINE + 1))
    assert errors(replies) == [(each, INVALID_REQUEST) for each in ids]


def test_a_last_line_with_no_newline_gets_its_error_before_exit():
    finished = subprocess.run(PROGRAM, input=b'{"id":1,"method"', capture_output=True, timeout=60)
    assert (finished.returncode, errors([json.loads(finished.stdout)])) == (0, [(1, PARSE_ERROR)])


@pytest.mark.parametrize("blocks", [0, 3000])
def test_a_long_line_is_served_when_the_disk_has_no_room_for_it(blocks):
    long_id = "".join(map(str, range(700_000)))
    with StdioServer(program=["sh", "-c", f'ulimit -f {blocks}; exec "$@" 2>/dev/null', "sh", *PROGRAM]) as server:
        server.send(id=long_id, method="ping")
        assert json.loads(server.process.stdout.readline()) == {"jsonrpc": "2.0", "id": long_id, "result": {}}


SCRIPTED_SERVER = """
import os, anyio
from mcp import MCPError, types
from mcp.server import Server
from roofline_mcp.server.app import serve_stdio

async def call(context, params):
    os.write(1, b"stray output")
    seen = {"stdin_is_empty": os.path.samestat(os.fstat(0), os.stat(os.devnull))}
    try:
        await context.session.elicit_form("Well?", {"type": "object", "properties": {}}, context.request_id)
    except MCPError as error:
        seen["error"] = error.code
    return types.CallToolResult(content=[], structured_content=seen)

anyio.run(serve_stdio, Server("scripted", on_call_tool=call))
"""


def test_a_tool_cannot_touch_the_wire_and_does_not_wait_on_a_malformed_answer():
    with StdioServer(program=[sys.executable, "-c", SCRIPTED_SERVER], answer=lambda _: "yes") as server:
        assert server.call("any") == {"stdin_is_empty": True, "error": INVALID_REQUEST}
