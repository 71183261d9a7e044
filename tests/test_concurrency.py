from functools import partial

import anyio
import pytest

from roofline_mcp.concurrency import Memo, gather, with_extra
from tests.wire.clock import run_in_no_time


class Job:
    def __init__(self, *outcomes):
        self._outcomes, self.runs = outcomes, 0

    async def __call__(self):
        outcome = self._outcomes[min(self.runs, len(self._outcomes) - 1)]
        self.runs += 1
        await anyio.sleep(1)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


def test_those_who_ask_at_once_share_one_job_and_other_keys_do_not_wait():
    memo, job = Memo(), Job("answer")
    asks = [partial(memo.get, key, job) for key in "aaab"]
    assert run_in_no_time(partial(gather, asks)) == (["answer"] * 4, 1)
    assert job.runs == 2


def test_one_who_is_cancelled_leaves_the_job_to_the_next():
    memo, job = Memo(), Job("lost", "answer")

    async def impatient():
        with anyio.move_on_after(0.5):
            return await memo.get("key", job)

    assert run_in_no_time(partial(gather, [impatient, partial(memo.get, "key", job)])) == ([None, "answer"], 1.5)


def test_neither_an_error_nor_an_answer_that_is_not_final_is_kept():
    memo, job = Memo(), Job(ValueError(), None, "answer", "never")

    async def ask():
        with pytest.raises(ValueError, match=r"^$"):
            await memo.get("key", job)
        return [await memo.get("key", job, is_final=bool) for _ in range(3)]

    assert run_in_no_time(ask)[0] == [None, "answer", "answer"]


def test_the_oldest_answers_make_room_and_one_that_cannot_fit_displaces_none():
    memo, jobs = Memo(10, len), {key: Job(key) for key in ("first", "next", "last", "far too large")}

    async def ask():
        for key in (*jobs, "next", "last", "far too large", "first"):
            assert await memo.get(key, jobs[key]) == key

    run_in_no_time(ask)
    assert [job.runs for job in jobs.values()] == [2, 1, 1, 2]


@pytest.mark.parametrize(("extra_s", "waited_s"), [(0.5, 1), (2, 2), (60, 4)])
def test_an_extra_holds_the_job_up_only_so_long(extra_s, waited_s):
    job = partial(with_extra, Job("answer"), partial(anyio.sleep, extra_s), grace_s=3)
    assert run_in_no_time(job) == ("answer", waited_s)
