import json
from dataclasses import dataclass
from types import SimpleNamespace

import jinja2
import pytest

from roofline_mcp.engines.server import Server, ServerFacts
from roofline_mcp.models.live import detect_server
from roofline_mcp.models.samples import render_samples
from tests.models.builders import SWITCHED, XML_CALL, model_folder, template

pytestmark = pytest.mark.anyio


@dataclass(frozen=True)
class Rendering(Server):
    """Renders prompts as an engine does, with the arguments of past calls parsed."""

    text: str = ""

    async def rendered_prompt(self, request):
        messages = json.loads(json.dumps(request["messages"]))
        for call in (call for message in messages for call in message.get("tool_calls", ())):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
        variables = {"tools": request.get("tools"), **request.get("chat_template_kwargs", {})}
        return jinja2.Template(self.text).render(messages=messages, add_generation_prompt=True, **variables)


def server(text="", url="http://127.0.0.1:1", **facts):
    return Rendering(SimpleNamespace(url=url, gave_up=False), ServerFacts(**{"model": "served", **facts}), text)


async def test_the_rendered_prompts_are_enough():
    found = await detect_server(server(template(XML_CALL, prefill=SWITCHED), kv_cache_type="fp8_e4m3"))
    assert (found.source, found.call_format, found.reasoning) == ("server", "qwen3_coder", "think")
    assert found.thinking_switch == {"enable_thinking": False}
    assert "KV cache" in found.warnings[0]


async def test_samples_for_a_proof_can_come_from_the_servers_prompts():
    live = server(template(XML_CALL))
    rendered = await render_samples(await detect_server(live), live)
    assert rendered.origin == "template"
    assert "<tool_call>\n<function=get_time>\n</function>\n</tool_call>" in [each.text for each in rendered.samples]


async def test_a_template_that_the_server_reports_is_rendered_here():
    found = await detect_server(server(chat_template=template()))
    assert (found.call_format, found.template.text) == ("hermes", template())


async def test_the_models_files_add_the_template_when_the_server_renders_the_same(tmp_path):
    found = await detect_server(server(template(), model_source=str(model_folder(tmp_path, template()))))
    assert (found.template.text, found.template_is_override) == (template(), False)


async def test_prompts_that_differ_from_the_models_files_win_and_are_pointed_out(tmp_path):
    folder = model_folder(tmp_path, template())
    found = await detect_server(server(template(call="", tools=""), model_source=str(folder)))
    assert (found.shows_tools, found.call_format, found.template_is_override) == (False, "hermes", True)
    assert "model's own template" in found.warnings[0]


async def test_a_server_that_refuses_tools_is_not_taken_for_a_template_without_them(tmp_path):
    class Refusing(Rendering):
        async def rendered_prompt(self, request):
            return None if "tools" in request else await super().rendered_prompt(request)

    healthy = server(template(), model_source=str(model_folder(tmp_path, template())))
    assert (await detect_server(Refusing(healthy.http, healthy.facts, healthy.text))).shows_tools


async def test_a_path_named_by_another_machine_is_not_read(tmp_path):
    found = await detect_server(server(url="http://gpu1.invalid", model_source=str(model_folder(tmp_path, template()))))
    assert (found.template, found.confidence) == (None, "unknown")


async def test_a_server_that_shows_nothing_is_judged_by_its_models_name():
    found = await detect_server(server(model="qwen3-coder:30b", template_supports_tools=False))
    assert (found.call_format, found.shows_tools, found.confidence) == ("qwen3_coder", False, "inferred")
