from roofline_mcp.diagnosis.diagnose import diagnose
from roofline_mcp.fix.decide import likely_fix
from roofline_mcp.launch.definition import read_command_line
from roofline_mcp.models.detect import detect_name
from roofline_mcp.observations import Observation, Symptom
from roofline_mcp.recording.judgement import Judgement
from roofline_mcp.recording.recording import Stack
from tests.support.explaining import explain

CODER = "vllm serve Qwen/Qwen3-Coder-30B-A3B-Instruct"
NO_SWITCH = '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'


def test_a_parser_that_fits_and_is_not_blamed_stays():
    flags = explain(NO_SWITCH, command=f"{CODER} --tool-call-parser qwen3_xml")[0].flags
    assert flags == ["--enable-auto-tool-choice", "--tool-call-parser", "qwen3_xml"]


def test_turning_on_jinja_leaves_the_reasoning_format_alone():
    first = explain(
        "tools param requires --jinja flag", command="llama-server -m Qwen3-8B.gguf --reasoning-format none"
    )[0]
    assert first.flags == ["--jinja"]


def test_a_needless_reasoning_parser_is_taken_out():
    stack = Stack(
        engine="vllm", command=read_command_line(f"{CODER} --reasoning-parser qwen3"), detection=detect_name(CODER[11:])
    )
    fix = likely_fix(diagnose(stack, Judgement("fail", [Observation(Symptom.ANSWER_IN_THINKING, "Seen.")])))
    assert (fix.settings.unset, fix.parser("reasoning")) == ({"reasoning_parser"}, None)
