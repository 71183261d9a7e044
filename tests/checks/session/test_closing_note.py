"""A client that ends each request with a user message of its own, and sends ids back without their punctuation."""

from tests.support.sessions import Agent, call

NOTE = {"role": "user", "content": [{"type": "text", "text": "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>\nNothing runs."}]}


class Noting(Agent):
    def answered(self, body, **how):
        super().answered(body, **how)
        request = self.exchanges[-1][0].request
        for message in request["messages"]:
            for made in message.get("tool_calls", ()):
                made["id"] = made["id"].replace("_", "")
            if "tool_call_id" in message:
                message["tool_call_id"] = message["tool_call_id"].replace("_", "")
        request["messages"].append(NOTE)
        return self


def test_a_sound_session_raises_no_alarm():
    assert Noting().work(8).turn("Done.").outcome() is None


def test_a_call_that_the_client_drops_is_not_taken_for_an_interrupt():
    agent = Noting().work(3).turn(calls=[call("read", {"path": "a.py"})], returned=[]).work(1)
    assert agent.outcome() == (4, "client_mishandles_calls")


def test_a_prompt_that_stops_growing_is_cut():
    agent = Noting()
    for number, count in enumerate((3000, 3500, 3800, 3800, 3800)):
        agent.turn(calls=[call("read", {"path": f"{number}.py"})], prompt_tokens=count)
    assert agent.outcome() == (4, "context_too_small")


def test_a_try_after_the_clients_own_word_of_an_abort_is_a_retry():
    agent = Noting().work(3).answered("", status=0, ending="abandoned", total_s=3, silent_s=3)
    assert agent.says("[Fri 2027-01-01 00:01 UTC] <turn_aborted>").work(1).outcome() == (4, "timed_out")
