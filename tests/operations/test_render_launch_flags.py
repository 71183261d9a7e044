import json
import socket
from dataclasses import replace

import pytest

from roofline_mcp.backend.target import Target
from roofline_mcp.catalog.registry import registry_for
from roofline_mcp.config import Backend, Config
from roofline_mcp.demo.scripted_model import MODEL_FOLDER
from roofline_mcp.errors import BadInput, Refused
from roofline_mcp.fix.fix import Fix
from roofline_mcp.operations.dispatch import call_tool
from roofline_mcp.policy import Endpoint
from roofline_mcp.restart.proposal import propose_for_backend
from roofline_mcp.restart.records import Plan
from tests.launch.shapes import save

pytestmark = pytest.mark.anyio

HERMES = ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"]
# A path that does not exist, so that only its name tells the family and nothing is downloaded.
CODER = "/weights/Qwen3-Coder-30B-A3B-Instruct"


@pytest.fixture(autouse=True)
def no_running_engines(monkeypatch):
    monkeypatch.setattr("roofline_mcp.fix.release.find_engines", list)


@pytest.fixture
def render(caller, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    async def render(as_caller=caller, **arguments):
        outcome = await call_tool("render_launch_flags", arguments, as_caller)
        return outcome.fields | {"exit_code": outcome.exit_code}

    return render


@pytest.fixture
def stopped_backend(tmp_path):
    save(tmp_path, {"start.sh": f"vllm serve {CODER} --enable-auto-tool-choice --tool-call-parser hermes\n"})
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unanswered.getsockname()[1]}"
        yield Backend("coder", url, launch_file=tmp_path / "start.sh", manager="command", restart_command=("true",))


async def test_a_model_alone_gets_a_fresh_command(render):
    result = await render(model=str(MODEL_FOLDER), engine="vllm")

    assert (result["flags"], result["current"], result["diff"]) == (HERMES, None, "")
    assert result["command"] == f"vllm serve {MODEL_FOLDER} {' '.join(HERMES)}"


async def test_a_file_gets_the_flags_for_the_model_that_it_mounts_and_is_not_written(render, tmp_path):
    script = f"docker run -v {MODEL_FOLDER}:/m vllm/vllm-openai /m --tool-call-parser qwen3_coder\n"
    save(tmp_path, {"start.sh": script})

    result = await render(file="start.sh")

    assert result["current"] == {
        "engine": "vllm",
        "model": "/m",
        "tool_parser": "qwen3_coder",
        "reasoning_parser": None,
    }
    assert result["flags"] == HERMES
    assert result["diff"].startswith("--- a/start.sh\n+++ b/start.sh\n")
    assert (tmp_path / "start.sh").read_text() == script


async def test_a_pasted_command_comes_back_whole_and_without_its_key(render):
    result = await render(command=f"A=1 sglang serve {CODER} \\\n  --api-key hunter2hunter2 > log &")

    assert result["command"].endswith("--tool-call-parser qwen3_coder \\\n  --api-key <redacted> > log &")
    assert "hunter2" not in json.dumps(result)
    assert "put yours back" in result["warnings"][0]


async def test_another_parser_for_the_same_format_is_left_alone(render):
    result = await render(command=f"vllm serve {CODER} --enable-auto-tool-choice --tool-call-parser qwen3_xml")

    assert (result["diff"], result["flags"][-1]) == ("", "qwen3_xml")


async def test_an_unknown_model_changes_nothing(render):
    result = await render(command="vllm serve /weights/ours --enable-auto-tool-choice --tool-call-parser hermes")

    assert (result["diff"], result["flags"], result["exit_code"]) == ("", [], 2)


async def test_the_images_release_decides_which_names_exist(render):
    command = "docker run lmsysorg/sglang:{} sglang serve /m"

    assert (await render(command=command.format("v0.5.4"), tool_parser="qwen25"))["flags"][-1] == "qwen25"
    with pytest.raises(BadInput, match="That release calls it `qwen`"):
        await render(command=command.format("v1.0.1"), tool_parser="qwen25")


@pytest.mark.parametrize("value", ["hermes --trust-remote-code", "$(id)", "--tools"])
async def test_an_override_must_be_a_name_from_the_registry(value, render):
    with pytest.raises(BadInput, match="has no tool parser"):
        await render(command="vllm serve /m", tool_parser=value)


async def test_an_override_that_does_not_suit_the_model_is_used_with_a_warning(render):
    result = await render(command=f"vllm serve {CODER}", tool_parser="mistral")

    assert result["flags"][-1] == "mistral"
    assert any("`mistral` does not suit" in warning for warning in result["warnings"])


async def test_a_needless_reasoning_parser_is_pointed_out_and_taken_out_only_when_asked(render):
    command = f"sglang serve {CODER} --reasoning-parser qwen3"

    kept, removed = await render(command=command), await render(command=command, reasoning_parser="none")

    assert any("not known to think" in warning for warning in kept["warnings"])
    assert "--reasoning-parser qwen3" in kept["command"]
    assert "--reasoning-parser" not in removed["command"]


async def test_a_template_is_named_as_the_container_sees_it(render, tmp_path):
    save(tmp_path, {"templates/t.jinja": "", "other.jinja": ""})
    command = "docker run -v ./templates:/t vllm/vllm-openai /m"

    assert (await render(command=command, chat_template="templates/t.jinja"))["flags"] == [
        "--chat-template",
        "/t/t.jinja",
    ]
    with pytest.raises(BadInput, match="does not mount"):
        await render(command=command, chat_template="other.jinja")


@pytest.mark.parametrize("argument", ["file", "chat_template"])
async def test_a_path_outside_the_allowed_ones_is_refused(argument, render):
    with pytest.raises(Refused, match="outside the allowed paths"):
        await render(engine="vllm", **{argument: __file__})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "nothing to render"),
        ({"command": "vllm serve m", "file": "a.sh"}, "only one"),
        ({"command": "vllm serve m", "engine": "sglang"}, "the launch starts vLLM"),
        ({"command": "llama-server", "tool_parser": "hermes"}, "takes no such name"),
    ],
)
async def test_arguments_that_do_not_fit_together_are_refused(arguments, message, render):
    with pytest.raises(BadInput, match=message):
        await render(**arguments)


async def test_an_unsafe_edit_gives_the_flags_to_add_by_hand(render):
    compose = (
        "services:\n"
        "  a: &a {image: vllm, entrypoint: sh -c 'vllm serve \"$$M\"', environment: [M=/m]}\n"
        "  b: {<<: *a, environment: [M=/other]}\n"
    )

    result = await render(command=compose, service="a", tool_parser="hermes")

    assert "shared with `b`" in result["summary"]
    assert (result["diff"], result["next_step"], result["exit_code"]) == ("", f"Add by hand: {' '.join(HERMES)}", 2)


async def test_a_managed_backend_gets_a_plan_even_while_it_is_down(render, caller, stopped_backend):
    configured = replace(caller, config=Config(backends={"coder": stopped_backend}))

    result = await render(configured, backend="coder")

    assert "+vllm serve" in result["diff"]
    assert Plan.find(caller.store, result["plan_id"]).diff == result["diff"]


async def test_a_backend_with_no_manager_gets_only_a_diff(caller, stopped_backend):
    target = Target(Endpoint(stopped_backend.url), replace(stopped_backend, manager=None))

    fix = propose_for_backend(caller, target, Fix(registry_for("vllm")).with_parser("tool", "mistral"))

    assert "--tool-call-parser mistral" in fix.diff
    assert fix.plan_id is None


@pytest.mark.parametrize(
    ("script", "warning"),
    [
        ("sglang serve m", "starts SGLang, but vLLM answers"),
        ("true", "No command that starts"),
        (f"vllm serve m {' '.join(HERMES)}", "has not been restarted since"),
    ],
)
async def test_a_launch_file_that_is_of_no_use_gives_a_warning(script, warning, caller, stopped_backend):
    stopped_backend.launch_file.write_text(script)
    target = Target(Endpoint(stopped_backend.url), stopped_backend)

    fix = propose_for_backend(caller, target, Fix(registry_for("vllm")).with_parser("tool", "hermes"))

    assert (fix.diff, fix.plan_id) == ("", None)
    assert warning in fix.warnings[0]


async def test_a_plugins_parser_stays_and_may_be_named(render):
    command = f"vllm serve {CODER} --enable-auto-tool-choice --tool-parser-plugin p.py --tool-call-parser mine"

    for result in (await render(command=command), await render(command=command, tool_parser="mine")):
        assert (result["diff"], result["flags"][-1]) == ("", "mine")


async def test_no_restart_is_planned_until_a_needed_template_is_there(render, caller, stopped_backend, tmp_path):
    files = {"DeepSeek-V3/chat_template.jinja": "{{ messages[0].content }}", "tools.jinja": "{{ tools }}"}
    save(tmp_path, files | {"start.sh": f"vllm serve {tmp_path}/DeepSeek-V3\n"})
    operator = replace(caller, config=Config(backends={"coder": stopped_backend}))

    without, with_it = await render(operator), await render(operator, chat_template=str(tmp_path / "tools.jinja"))

    assert (without["plan_id"], "`chat_template`" in without["next_step"]) == (None, True)
    assert "tool_chat_template_deepseekv3.jinja" in str(without["warnings"])
    assert with_it["plan_id"]


XML_TEMPLATE = """{% for tool in tools or [] %}{{ tool | tojson }}{% endfor %}
{%- for message in messages %}<|turn|>{{ message.role }}
{{ message.content or "" }}
{%- for call in message.tool_calls or [] %}<tool_call>
<function={{ call.function.name }}>
{% for name, value in call.function.arguments.items() %}<parameter={{ name }}>
{{ value }}
</parameter>
{% endfor %}</function>
</tool_call>{% endfor %}<|end|>
{% endfor %}{% if add_generation_prompt %}<|turn|>assistant
{% endif %}"""


@pytest.mark.parametrize(
    "arguments",
    [
        {"model": str(MODEL_FOLDER), "engine": "vllm", "chat_template": "xml.jinja"},
        {
            "command": f"vllm serve {MODEL_FOLDER} --enable-auto-tool-choice --tool-call-parser hermes",
            "chat_template": "xml.jinja",
        },
        {"command": "vllm serve /weights/Qwen2.5-7B-Instruct", "chat_template": "xml.jinja"},
        {"command": "vllm serve /weights/Qwen2.5-7B-Instruct --chat-template xml.jinja"},
        {"command": "vllm serve /weights/ours --chat-template xml.jinja", "model": str(MODEL_FOLDER)},
    ],
)
async def test_the_parser_follows_the_template_that_will_be_in_use(render, tmp_path, arguments):
    save(tmp_path, {"xml.jinja": XML_TEMPLATE})
    assert (await render(**arguments))["flags"][:3] == [*HERMES[:2], "qwen3_coder"]


async def test_with_no_engine_named_or_found_the_stated_default_is_used(render):
    assert (await render(model=str(MODEL_FOLDER)))["command"].startswith("vllm serve")


async def test_a_parser_from_a_placeholder_is_refused_with_the_value_to_give_it(render, tmp_path):
    save(tmp_path, {"start.sh.j2": f"vllm serve {CODER} --tool-call-parser {{{{ parser }}}}\n"})

    with pytest.raises(Refused, match=r"Set it to `qwen3_(coder|xml)` among the template's variables"):
        await render(file="start.sh.j2")


@pytest.mark.parametrize(("line", "count"), [("", 1), ("PARAMETER num_ctx 4096", 1), ("PARAMETER num_ctx 131072", 0)])
async def test_a_modelfile_is_told_of_its_context_only_if_it_may_be_small(line, count, render, tmp_path):
    save(tmp_path, {"Modelfile": f"FROM qwen3:8b\n{line}\n"})

    assert sum("num_ctx" in warning for warning in (await render(file="Modelfile"))["warnings"]) == count


async def test_the_command_of_a_nim_is_shown_as_it_is_written(render, tmp_path):
    start, image = f"docker run -e NIM_MODEL_PATH={CODER}", "nvcr.io/nim/nvidia/model-free-nim:2.0.2"
    save(tmp_path, {"start.sh": f"{start} {image}\n"})

    result = await render(file="start.sh")

    passed = "NIM_PASSTHROUGH_ARGS=--enable-auto-tool-choice --tool-call-parser qwen3_coder"
    assert result["command"] == f"{start} -e '{passed}' {image}"


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        (f"trtllm-serve {CODER} --tool-parser qwen3_coder", "--tool-parser"),
        (f"lmdeploy serve api_server {CODER} --enable-auto-tool-choice", "--enable-auto-tool-choice"),
        (f"llama serve -m {CODER}.gguf --tool-call-parser hermes", "--tool-call-parser"),
    ],
)
async def test_a_flag_that_stops_the_engine_comes_before_the_restart(render, command, flag):
    assert (await render(command=command))["next_step"].startswith(f"First mend `{flag}` by hand")


async def test_a_sound_command_needs_nothing_by_hand(render):
    assert (await render(command=f"trtllm-serve {CODER}"))["next_step"].startswith("Restart the engine")


async def test_a_format_that_the_engine_cannot_read_leads_to_one_that_can(render):
    result = await render(command="trtllm-serve /weights/Llama-3.1-8B-Instruct")
    assert (result["next_step"].startswith("Serve it with vLLM"), result["exit_code"]) == (True, 2)
    assert result["next_step"] not in result["warnings"]


async def test_a_name_that_the_known_release_lacks_is_called_so(render):
    result = await render(command=f"trtllm-serve {CODER} --tool_parser hermes")
    assert any("the TensorRT-LLM that we know does not" in warning for warning in result["warnings"])


async def test_a_refusal_is_not_also_a_warning(render):
    result = await render(command=f"mlx_lm.server --model {CODER}")
    assert "hf download" in result["next_step"]
    assert not any("hf download" in warning for warning in result["warnings"])
