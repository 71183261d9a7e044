"""A study through a server, which is asked side by side."""

from functools import partial

import httpx
import pytest

from roofline_mcp.engines.identify import identify
from roofline_mcp.models import study
from roofline_mcp.models.detect import detect_name
from roofline_mcp.models.live import detect_server
from roofline_mcp.models.sandbox import RenderError
from roofline_mcp.models.study import study_rendering, with_server
from roofline_mcp.policy import Endpoint
from roofline_mcp.templates.survey import survey_server
from roofline_mcp.wire.client import Http
from tests.models.builders import PAST_THINKING, SWITCHED, XML_CALL, template
from tests.support.far_engines import MODEL, Far, Vllm, count_trips
from tests.support.gateway import Gateway
from tests.templates.faulty import FAULTS, faulty_template

# The trips of `identify`, and those of one round of /tokenize and /detokenize.
IDENTIFYING, ROUND = 2, 2
USUAL = {
    "plain": template(),
    "with a switch": template(XML_CALL, thinking=PAST_THINKING, prefill=SWITCHED),
    "keeps past thinking": template(thinking=PAST_THINKING),
    "always thinks": faulty_template(),
    "no tools": template(call="", tools=""),
    "no results": template(result=""),
}


def on_server(text, job, transport=Far):
    async def connect_and_work():
        far = transport(Gateway(Vllm(text, "hermes")))
        return await job(await identify(Http(Endpoint("http://127.0.0.1:1"), far)))

    return count_trips(connect_and_work)


def one_by_one(text):
    def render(variables):
        request = study._chat_request(variables, MODEL)
        status, tokens = engine("/tokenize", request) if request else (400, None)
        if status != 200:
            raise RenderError("the server gave no prompt for it")
        return engine("/detokenize", tokens)[1]["prompt"]

    engine = Vllm(text, "hermes")
    return study_rendering(render)


@pytest.mark.parametrize("text", USUAL.values(), ids=USUAL)
def test_a_usual_template_is_detected_in_one_round(text):
    found, trips = on_server(text, detect_server)
    assert found.prompt_hash
    assert trips == IDENTIFYING + ROUND


@pytest.mark.parametrize("text", [*USUAL.values(), *map(faulty_template, FAULTS)], ids=[*USUAL, *FAULTS])
def test_guesses_leave_no_trace_in_the_result(text):
    found, trips = on_server(text, partial(with_server, work=study_rendering))
    assert found == one_by_one(text)
    assert trips <= IDENTIFYING + 2 * ROUND


def test_a_survey_takes_one_round():
    survey, trips = on_server(template(), partial(survey_server, model=detect_name("m")))
    assert "RESULT" in survey.renderings["result"].upper()
    assert trips == IDENTIFYING + ROUND


class BusyForResults(Far):
    async def handle_async_request(self, request):
        is_refused = b'"role": "tool"' in request.content
        return httpx.Response(429) if is_refused else await super().handle_async_request(request)


def test_a_busy_server_is_not_taken_for_a_template_that_refuses_results():
    found, _ = on_server(template(), detect_server, BusyForResults)
    assert (found.keeps_results, found.history_error, found.prompt_hash) == (None, None, None)
    assert on_server(template(), partial(survey_server, model=found), BusyForResults)[0] is None


def hash_of(text):
    return on_server(text, detect_server)[0].prompt_hash


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ("Today Date: 26 Jul 2024", "Today Date: 01 Jan 2027"),
        ("2025-09-30, 11:59 AM", "2025-10-01, 12:00 PM"),
        ("Wednesday, September 30th", "Thursday, October  1st"),
    ],
)
def test_the_date_does_not_change_the_hash_of_the_prompts(then, now):
    assert hash_of(f"{then}\n{template()}") == hash_of(f"{now}\n{template()}")


def test_any_part_of_the_template_does():
    others = [template(XML_CALL), template(result=" {{ m.content }}"), template(tools="Tools: {{ tools | tojson }}")]
    texts = [*USUAL.values(), *others, template(prefill=SWITCHED)]
    assert len(set(map(hash_of, texts))) == len(texts)
