import anyio
import psutil
import pytest

from roofline_mcp.models import sandbox
from roofline_mcp.models.detect import assess
from roofline_mcp.models.detection import ChatTemplate, Metadata
from tests.models.builders import template

pytestmark = pytest.mark.anyio
ENDLESS = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"


@pytest.fixture(autouse=True)
def fresh_child():
    sandbox.release_spare()
    yield
    sandbox.release_spare()


def children():
    mine = psutil.Process().children()
    return [child for child in mine if child.status() == "zombie" or "sandbox_child" in " ".join(child.cmdline())]


async def detected(text):
    return await assess(Metadata("file", ("Qwen3-8B",), ChatTemplate(text)))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (ENDLESS, "time limit"),
        ("{{ 9 ** (9 ** 9) }}", "time limit"),
        ("{{ 'x' * 10 ** 10 }}", "limit on memory"),
        ("{% for a in range(99999) %}{{ 'x' * 999 }}{% endfor %}", "more than 500,000 characters"),
        ("{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}", "too deeply"),
        ("{{ messages.__class__.__mro__ }}", "sandbox forbids"),
        ("{{ messages.append(1) }}", "sandbox forbids"),
        ("{% include 'other.jinja' %}", "no loader"),
        ("{% if %}", "not valid Jinja (line 1"),
        ("{{ raise_exception('\x1b[2J' * 9999) }}", "\\x1b[2J"),
    ],
)
async def test_a_hostile_template_gives_unknown_with_the_reason(text, reason, monkeypatch):
    monkeypatch.setattr(sandbox, "CPU_SECONDS", 0.3)
    found = await detected(text + template())
    assert (found.confidence, found.call_format, found.template) == ("unknown", None, None)
    assert reason in found.warnings[0]
    assert len(found.warnings[0]) < 500
    assert not children()


async def test_detection_goes_on_after_a_limit_was_hit_or_the_child_was_killed():
    await detected("{{ 'x' * 10 ** 10 }}")
    assert (await detected(template())).call_format == "hermes"
    (child,) = children()
    child.kill()
    with anyio.fail_after(10):
        while child.status() != "zombie":
            await anyio.lowlevel.checkpoint()
    assert (await detected(template())).call_format == "hermes"


async def test_the_child_has_none_of_our_environment(monkeypatch):
    monkeypatch.setenv("SOME_KEY", "secret")
    await detected(template())
    assert set(children()[0].environ()) <= {"LC_CTYPE"}


async def test_fifty_at_once_leave_one_spare_child_which_then_ends(monkeypatch):
    results = []

    async def one():
        results.append((await detected(template())).call_format)

    async with anyio.create_task_group() as group:
        for _ in range(50):
            group.start_soon(one)
    assert results == ["hermes"] * 50
    assert len(children()) == 1
    monkeypatch.setattr(sandbox, "_SPARE_SECONDS", 0.01)
    await one()
    with anyio.fail_after(10):
        while psutil.Process().children():
            await anyio.sleep(0.01)


async def test_templates_get_what_transformers_gives_them():
    text = (
        "{% generation %}{{ {'é': '<'} | tojson }}{% endgeneration %}\n"
        "  {% for n in [1, 2] %}{{ n }}{% break %}{% endfor %} {{ strftime_now('%d') }} {{ '[3]' | from_json }}"
    )
    assert await sandbox.with_template(ChatTemplate(text), lambda render: render({})) == '{"é": "<"}1 01 [3]'
