import pytest

from roofline_mcp.operations.detect_family import Arguments, run
from tests.models.builders import SWITCHED, model_folder, template
from tests.support.stand_in import stand_in

pytestmark = pytest.mark.anyio


async def test_the_result_has_the_derived_facts_and_none_of_the_templates_text(caller, tmp_path):
    text = template(tools="PRIVATE {{ tools }}", prefill=SWITCHED + "PRIVATE")
    result = await run(Arguments(model=str(model_folder(tmp_path, text))), caller)
    assert result.summary == "model writes calls as Hermes JSON and thinks in <think>."
    assert (result.thinking_markers, result.thinking_off) == (["<think>", "</think>"], {"enable_thinking": False})
    assert result.exit_code() == 0
    assert "PRIVATE" not in result.model_dump_json()


async def test_a_template_without_tools_is_said_to_leave_them_out(caller, tmp_path):
    folder = model_folder(tmp_path, "{% for message in messages %}{{ message.content }}{% endfor %}")
    summary = (await run(Arguments(model=str(folder)), caller)).summary
    assert summary == "model has a chat template that leaves the tools out, and does not think."


async def test_an_unknown_format_points_to_the_proof(caller, tmp_path):
    folder = model_folder(tmp_path, template("<|act|>{{ call.function | tojson }}"))
    result = await run(Arguments(model=str(folder)), caller)
    assert (result.confidence, result.exit_code()) == ("unknown", 2)
    assert "`prove`" in result.next_step


async def test_a_servers_address_is_a_model(caller):
    with stand_in() as backend:
        result = await run(Arguments(model=backend.url), caller)
    assert (result.source, result.call_format, result.template_shows_tools) == ("server", "hermes", True)
