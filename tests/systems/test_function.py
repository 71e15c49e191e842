"""A Python function is asked, and what holds for a reply from any kind of system."""

import asyncio
import itertools
import os
import sys
import threading
from pathlib import Path

import pytest

import nlsql

from asking import FLAGS, SNAPSHOT, ask, outcomes, questions, right, saved, suite
from support import nlsql_cli


def replying(reply):
    """It has this reply to q1."""
    return lambda request: reply if request["question_id"] == "q1" else right(request)


def test_a_request_holds_neither_the_gold_nor_the_expectation():
    own = {"evidence": "a hint", "expect": "answer", "db_id": "shop", "mine": "x"}
    suite(1, q0=own)
    seen = []
    ask(lambda request: seen.append(request) or "SELECT 0", as_of="2024-02-11T12:00:00Z")
    known = {"question_id": "q0", "question": "0?", "db_id": "shop", "evidence": "a hint"}
    assert seen == [known | {"as_of": "2024-02-11T12:00:00Z", "history": []}]


@pytest.mark.parametrize(
    "reply",
    [
        *(None, 7, ["SELECT 1"], {}, Ellipsis, {"answer": "SELECT 1"}, {"sql": ["SELECT 1"]}),
        *({"sql": None}, {"kind": "refused"}, {"text": 5}, {"error": "boom"}, "\ud800"),
        {"kind": "refuse", "error": "boom"},
        {"text": "I cannot do that", "status": "failed"},
        {"kind": "refuse", "meta": {"exception": "KeyError"}},
    ],
    ids=ascii,
)
def test_a_malformed_reply_or_an_accident_is_no_refusal(reply):
    suite(q1={"expect": "refuse", "gold_sql": None})
    ask(replying(reply))
    assert outcomes() == ["match", "pred_error", "match"]


def test_rows_that_a_reply_claims_are_not_its_result():
    suite()
    ask(replying({"sql": "SELECT 9", "rows": [[1]], "id": "x"}))
    assert outcomes()[1] == "mismatch"


def test_prose_latency_and_metrics_are_kept():
    suite()
    usage = {"prompt_tokens": 30, "completion_tokens": 12}
    first = {"sql": "SELECT 9", "rows": [[1]]}
    reply = {"text": "It is one:\n```sql\nSELECT 1\n```", "usage": usage, "first_pass": first}
    ask(replying(reply | {"cost_usd": 0.5, "latency": 2}))
    assert outcomes() == ["match"] * 3
    assert "It is one" in questions()[1].candidates[0].text
    rows = nlsql.metrics([SNAPSHOT]).questions.to_dicts()
    own = [rows[1][key] for key in ("tokens", "cost", "latency_ms", "first_pass_match")]
    assert own == [42, 0.5, 2000, False]
    assert rows[0]["latency_ms"] is not None


def test_each_repeat_is_a_conversation_of_its_own():
    suite(q0={"after": "q2"}, q2={"after": "q1"})
    numbers = itertools.count()

    def system(request):
        earlier = [turn["reply"].pop("chat") for turn in request["history"]]
        assert len(set(earlier)) <= 1
        asked = [turn["question"] for turn in request["history"]]
        assert asked == {"q1": [], "q2": ["1?"], "q0": ["1?", "2?"]}[request["question_id"]]
        chat = earlier[0] if earlier else next(numbers)
        return {"sql": right(request), "text": f"chat {chat}", "chat": chat}

    ask(system, repeat=3)
    assert all(question.is_repeated for question in questions())
    (chats,) = {tuple(own.text for own in question.candidates) for question in questions()}
    assert sorted(chats) == ["chat 0", "chat 1", "chat 2"]


def test_the_turns_after_a_failed_one_fail_unasked():
    suite(4, q2={"after": "q1"}, q3={"after": "q2"})
    asked = []
    ask(lambda request: asked.append(request["question_id"]) or replying(None)(request))
    assert (set(asked), outcomes()) == ({"q0", "q1"}, ["match"] + ["pred_error"] * 3)


def test_a_subset_brings_its_earlier_turns_and_lacks_the_rest():
    suite(q2={"after": "q1"})
    ask(right, question_ids=["q2"])
    assert [question.id for question in questions()] == ["q1", "q2"]
    assert nlsql.score(SNAPSHOT).to_dict()["missing"]


def test_calls_overlap_but_only_up_to_the_concurrency():
    suite(9)
    together, slots = threading.Barrier(3, timeout=30), threading.Semaphore(3)

    def system(request):
        assert slots.acquire(blocking=False)
        together.wait()
        slots.release()
        return right(request)

    ask(system, concurrency=3)
    assert outcomes() == ["match"] * 9


def test_an_async_function_has_one_loop_which_outlives_a_hang_and_an_exit():
    suite(4)
    loops = set()

    async def system(request):
        loops.add(asyncio.get_running_loop())
        await asyncio.sleep(1000 if request["question_id"] == "q0" else 0)
        return sys.exit(0) if request["question_id"] == "q1" else right(request)

    ask(system, system_timeout=1, concurrency=1)
    assert (outcomes(), len(loops)) == (["pred_timeout", "pred_error", "match", "match"], 1)


def test_a_call_that_blocks_the_loop_fails_no_other():
    suite(5)
    release = threading.Event()

    async def system(request):
        if request["question_id"] == "q1":
            release.wait()
        await asyncio.sleep(0.05)
        return right(request)

    ask(system, system_timeout=1)
    release.set()
    assert outcomes() == ["match", "pred_timeout", "match", "match", "match"]


def test_a_clients_rate_limit_is_retried():
    class RateLimitError(Exception):
        status_code = 429
        response = type("Response", (), {"headers": {"retry-after": "0"}})

    suite(1)
    attempts = itertools.count()

    def system(request):
        if next(attempts) < 2:
            raise RateLimitError
        return right(request)

    ask(system)
    assert outcomes() == ["match"]


def test_a_function_may_change_the_working_directory():
    suite(1)
    ask(lambda request: os.chdir(".git") or right(request))
    assert outcomes() == ["match"]


NOISY = """
import os, sys, time
from concurrent.futures import ThreadPoolExecutor
print("loading")
def chatter():
    while True:
        print("still here")
        time.sleep(0.01)
def answer(request):
    os.system("echo from a child")
    print(os.environ["AGENT_API_KEY"], file=sys.stderr)
    if request["question_id"] == "q0":
        ThreadPoolExecutor().submit(chatter).result()
    if request["question_id"] == "q1":
        raise ValueError(os.environ["AGENT_API_KEY"])
    return "SELECT 2"
"""


def test_prints_and_hung_threads_spoil_neither_the_json_nor_the_exit(monkeypatch):
    suite()
    Path("noisy.py").write_text(NOISY)
    monkeypatch.setenv("AGENT_API_KEY", "sk-very-secret")
    flags = ("--system-python", "noisy:answer", "--system-timeout", 1, "--format", "json")
    done = nlsql_cli(*FLAGS, *flags, timeout=60)
    assert (done.code, done.json["runs"][0]["matched"]) == (0, 1)
    assert outcomes() == ["pred_timeout", "pred_error", "match"]
    assert "loading" in done.err
    assert "very-secret" not in done.err + saved()


def test_a_password_that_is_also_a_word_of_the_schema_leaves_sql_alone(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "distinct")
    suite(q0={"gold_sql": "SELECT DISTINCT 0"})
    ask(replying("select distinct 1"))
    assert outcomes() == ["match"] * 3


@pytest.mark.parametrize("target", ["absent_module:answer", "json:absent", "json:__name__"])
def test_a_function_that_cannot_be_had_is_down(target):
    suite()
    with pytest.raises(nlsql.InputError, match=target) as raised:
        ask(target)
    assert raised.value.reason == "system_down"
