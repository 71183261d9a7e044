"""The checks that need no probe, on traffic that we did not write."""

import json
import socket

import pytest

from roofline_mcp.checks.gibberish import is_gibberish
from roofline_mcp.checks.judge import judge
from roofline_mcp.recording.recording import Recording, Stack
from roofline_mcp.recording.turn import Turn
from roofline_mcp.wire.reply import Call, Reply
from roofline_mcp.wire.request import Request

CALL = '<tool_call>\n{"name": "book", "arguments": {"room": 12}}\n</tool_call>'
SCHEMA = {
    "type": "object",
    "properties": {
        "room": {"type": "integer"},
        "kind": {"enum": ["desk", "hall"]},
        "guest": {"$ref": "#/$defs/guest"},
        "seats": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        "tags": {"type": "array", "items": {"type": "string"}},
    },
    "required": ["room"],
    "$defs": {"guest": {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}},
}


def faults(*, content="", arguments=None, question="Help.", schema=SCHEMA, limit=None, **reply):
    tool = {"type": "function", "function": {"name": "book", "parameters": schema}}
    body = {"messages": [{"role": "user", "content": question}], "tools": [tool], "max_tokens": limit}
    calls = () if arguments is None else (Call("book", json.dumps(arguments), "call_1"),)
    reply = {"finish": "tool_calls" if calls else "stop", "calls": calls, **reply}
    turn = Turn("replay", Request("chat", body), Reply("chat", content=content, **reply))
    return [seen.symptom.value for seen in judge(Recording(Stack(), [turn])).observations if seen.is_fault]


SOUND = {
    "German": "Der Server läuft wieder, nachdem wir den Speicher vergrößert haben. Bitte prüfe morgen früh noch "
    "einmal, ob alle Anfragen ohne Fehler durchgehen, und melde dich, falls wieder etwas hängen bleibt. Danach "
    "können wir gemeinsam das nächste Modell ausprobieren.",
    "Finnish": "Palvelin toimii taas, kun muistia lisättiin eilen illalla. Tarkista huomenna vielä kerran, että "
    "kaikki pyynnöt menevät läpi ilman virheitä, ja kerro minulle, jos jokin jää jumiin. Sen jälkeen voimme kokeilla "
    "yhdessä seuraavaa mallia uudella koneella.",
    "Japanese": "サーバーはGPUのメモリを増やしたあと、正常に動いています。APIを確認してください。" * 2,
    "Russian": "Сервер снова работает после того, как мы добавили памяти. Проверьте завтра APIшку ещё раз.",
    "many languages": "English: hello\nРусский: привет\nالعربية: مرحبا\n한국어: 안녕\n中文：你好\nไทย: สวัสดี",
    "an editor's command": ":wq saves the file and leaves.",
    "a table": "| n | ok |\n|---|---|\n" + "".join(f"| {number} | yes |\n" for number in range(300)),
    "terms in many scripts": "API를 사용합니다. 使用API。ITотдел, ใช้APIได้, الAPI.",
    "a rule at the end": "Results\n" + "=" * 120,
    "a googol": "1" + "0" * 100,
    "a brace": "A block is closed by }",
    "a rule": "Results\n" + "=" * 120 + "\nAll of them passed, and nothing needs to be done about any of this today.",
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_answer_is_no_gibberish(name):
    assert faults(content=SOUND[name]) == []


@pytest.mark.parametrize("name", ["German", "Finnish", "Japanese", "Russian"])
def test_nor_is_it_in_reply_to_our_own_english(name):
    assert not is_gibberish(SOUND[name], is_probed=True)


@pytest.mark.parametrize(
    "text", ["!" * 400, "Ich denke, " + "dass das so ist, " * 40, "theданные }{ 그리고ing แรก的 مرحباof .get ещё한"]
)
def test_garbage_is_gibberish_in_any_language(text):
    assert faults(content=text) == ["gibberish"]


@pytest.mark.parametrize(
    "content",
    [
        "The model ends its thinking with `</think>`, and opens a call with `<tool_call>`.",
        'Das Modell schreibt „</think>“, dann "<tool_call>".',
        "Each turn ends in ``<|im_end|>``.",
        f"A call looks like this:\n```xml\n{CALL}\n```\nThe parser reads it.",
        f"For example:\n```\n{CALL.replace('book', 'example')}\n```",
        "Use it so:\n```python\nbook(room=12)\n```",
        "You can call `book(room=12)` yourself.",
        "So:\n````md\n```\n<think>x</think>\n```\n````\nDone.",
        "It writes ```<think>x</think>``` first.",
        "Le marqueur « </think> » termine la réflexion.",
        "The tag is <code></think></code>.",
        "Qwen wraps its reasoning in <think> and </think> tags.",
        "It writes a <tool_call> tag and then JSON.",
        "The format is:\n\n    <think>x</think>\n\nDone.",
        "The format is:\n\n> <think>x</think>\n\nDone.",
    ],
)
def test_an_answer_may_quote_a_marker(content):
    assert faults(content=content) == []
    assert faults(content=content, arguments={"room": 1}) == []


@pytest.mark.parametrize("answer", ["</think> marks the end of the thinking.", "</think>标记表示思考结束。"])
def test_a_marker_that_was_asked_about_needs_no_quotes(answer):
    assert faults(content=answer, question="What does <think> do?") == []
    assert faults(content=answer) == ["thinking_in_answer"]


@pytest.mark.parametrize(
    ("content", "symptom"),
    [
        (CALL, "call_as_text"),
        (f"I will use `book` for that.\n{CALL}", "call_as_text"),
        ('```json\n{"name": "book", "arguments": {"room": 12}}\n```', "call_as_text"),
        (CALL.replace("12", '"run `ls` first"'), "call_as_text"),
        ("They want `ls`, so ```\n</think>\nHere it is.", "thinking_in_answer"),
        ("Run `ls`.<|im_end|>", "marker_leaked"),
        ("They greet me, so I greet them </think> Hello there.", "thinking_in_answer"),
        ('12, "kind": "desk"}}', "marker_leaked"),
    ],
)
def test_quotes_elsewhere_in_the_answer_hide_no_leak(content, symptom):
    assert faults(content=content) == [symptom]


@pytest.mark.parametrize(
    ("reply", "is_fault"),
    [
        ({"content": "A short title for", "limit": 5, "output_tokens": 5}, False),
        ({"content": "Once upon a time " + "there was a mill, " * 5, "limit": 25}, False),
        ({"limit": 1, "output_tokens": 1}, False),
        ({"content": "Once upon", "limit": 4096, "output_tokens": 200}, True),
        ({"content": "Once upon", "output_tokens": 200}, True),
        ({"reasoning": "Let me see", "limit": 200, "output_tokens": 200}, True),
        ({"content": CALL[:30], "limit": 200, "output_tokens": 200}, True),
        ({"calls": (Call("book", '{"ro', "call_1"),), "limit": 200, "output_tokens": 200}, True),
    ],
)
def test_a_limit_that_the_request_set_is_a_fault_only_if_it_cost_the_call_or_the_answer(reply, is_fault):
    assert faults(finish="length", **reply) == ["cut_by_limit"] * is_fault


@pytest.mark.parametrize(
    ("arguments", "symptoms"),
    [
        ({"room": 12, "kind": "desk", "guest": {"name": "Ana"}, "seats": None, "tags": ["1"]}, []),
        ({}, ["arguments_missing"]),
        ({"room": 12, "guest": {}}, ["arguments_missing"]),
        ({"room": "12"}, ["arguments_corrupted"]),
        ({"room": 12, "seats": "4"}, ["arguments_corrupted"]),
        ({"room": 12, "guest": '{"name": "Ana"}'}, ["arguments_corrupted"]),
        ({"room": "twelve"}, ["call_miswritten"]),
        ({"room": 12, "kind": "roof"}, ["call_miswritten"]),
        ({"room": 12, "tags": [["a"]]}, ["call_miswritten"]),
    ],
)
def test_arguments_are_held_to_the_whole_schema(arguments, symptoms):
    assert faults(arguments=arguments) == symptoms


@pytest.mark.parametrize(
    "schema",
    [{"type": 7}, {"$ref": "#"}, {"required": 7}, {"$schema": []}, {"properties": {"room": {"pattern": "(a+)+$"}}}],
)
def test_a_schema_that_cannot_be_applied_blames_nobody(schema):
    assert faults(arguments={"room": "a" * 50 + "!"}, schema=schema) == []


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "number", "multipleOf": 0.01}, 19.99),
        ({"type": "string", "nullable": True}, None),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 0.5),
        ({"type": "array", "items": [{"type": "string"}]}, ["a"]),
        ({"type": "object", "required": True}, {}),
    ],
)
def test_a_keyword_of_another_draft_blames_nobody_and_hides_no_other_breach(schema, value):
    both = {"type": "object", "properties": {"first": schema, "second": {"type": "string"}}}
    assert faults(arguments={"first": value, "second": "a"}, schema=both) == []
    assert faults(arguments={"first": value, "second": 3}, schema=both) == ["call_miswritten"]


def test_a_schemas_address_is_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert faults(arguments={}, schema={"$ref": f"http://127.0.0.1:{listener.getsockname()[1]}/schema"}) == []
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
