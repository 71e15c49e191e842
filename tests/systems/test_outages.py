"""A system that is down is never scored, and its run resumes only if nothing has changed."""

from pathlib import Path

import pytest

import nlsql

from asking import SNAPSHOT, ask, outcomes, right, suite


class System:
    """It crashes on the questions in `bad`, and on all once it has had `lasts` calls."""

    def __init__(self, lasts=10**6, bad=()):
        self.lasts, self.bad, self.asked = lasts, bad, []

    def __call__(self, request):
        self.asked.append(number := int(request["question_id"][1:]))
        if len(self.asked) > self.lasts or number in self.bad:
            raise ConnectionError("no backend")
        return right(request)


def go_down(system, **settings):
    with pytest.raises(nlsql.InputError, match="no backend") as raised:
        ask(system, concurrency=1, **settings)
    assert (raised.value.reason, SNAPSHOT.exists()) == ("system_down", False)


def test_only_the_failures_of_an_outage_are_asked_again():
    suite(8)
    go_down(System(lasts=4, bad={1}))
    ask(mended := System())
    assert sorted(mended.asked) == [4, 5, 6, 7]
    assert outcomes() == ["match", "pred_error", *["match"] * 6]


def test_an_outage_at_the_end_is_seen():
    suite(5)
    go_down(System(lasts=4))


def test_a_system_that_never_answers_is_soon_given_up():
    suite(500)
    go_down(system := System(lasts=0))
    assert len(system.asked) == 20


def test_one_that_reports_only_errors_is_down():
    suite()
    go_down(lambda request: {"error": "no backend"})


@pytest.mark.parametrize("bad", [range(25), range(5, 30), range(0, 30, 2)], ids=str)
@pytest.mark.parametrize("concurrency", [1, 4])
def test_many_failures_in_a_row_are_scored_if_the_system_is_up(bad, concurrency):
    suite(30)
    ask(System(bad=bad), concurrency=concurrency)
    assert outcomes() == ["pred_error" if n in bad else "match" for n in range(30)]


def test_a_resumed_follow_up_gets_the_saved_reply():
    suite(5, q4={"after": "q0"}, q1={"after": "q0"}, q2={"after": "q0"}, q3={"after": "q0"})
    seen, is_up = [], False

    def system(request):
        seen.append(request["history"])
        if not is_up and len(seen) > 1:
            raise ConnectionError("no backend")
        return {"sql": right(request), "chat": len(seen)}

    go_down(system)
    is_up = True
    ask(system)
    assert seen[-1] == [{"question": "0?", "reply": {"sql": "SELECT 0", "chat": 1}}]


@pytest.mark.parametrize(
    ("change", "settings", "calls"),
    [
        ({}, {"concurrency": 2, "rule": "bag"}, 4),
        ({"gold_sql": "SELECT 0 + 0"}, {}, 4),
        ({"question": "Other?"}, {}, 6),
        ({}, {"fresh": True}, 6),
        ({}, {"system_version": "2"}, 6),
        ({}, {"as_of": "2024-01-01"}, 6),
        ({}, {"request_constants": {"model": "large"}}, 6),
        ({}, {"repeat": 2}, 12),
    ],
    ids=str,
)
def test_a_run_resumes_only_if_its_replies_still_hold(change, settings, calls):
    suite(6)
    go_down(System(lasts=2))
    suite(6, q0=change)
    ask(mended := System(), **settings)
    assert len(mended.asked) == calls


def test_a_new_run_asks_afresh():
    suite()
    system = System()
    ask(system)
    ask(system)
    assert len(system.asked) == 6
    assert [path.name for path in Path("runs").iterdir() if path.suffix != ".lock"] == ["run.jsonl"]


@pytest.mark.parametrize(
    ("changes", "settings", "reason"),
    [
        ({}, {"db": "absent.sqlite"}, "missing_database"),
        ({}, {"out": "shop.sqlite/runs"}, "unwritable_file"),
        ({}, {"out": ".", "name": "suite"}, "overwrites_input"),
        ({}, {"name": "../up"}, "invalid_option"),
        ({}, {"as_of": "soon"}, "invalid_option"),
        ({}, {"reply_fields": {"sequel": "a"}}, "invalid_option"),
        ({}, {"request_fields": {"gold_sql": "a"}}, "invalid_option"),
        ({}, {"request_constants": {"question": "a"}}, "invalid_option"),
        ({"q1": {"must_not_read": ["item.prize"]}}, {}, "unknown_name"),
        ({"q1": {"question": ""}}, {}, "missing_field"),
        ({q: {"gold_sql": "SELECT * FROM gone"} for q in ("q0", "q1")}, {}, "every_gold_fails"),
    ],
)
def test_a_fault_of_the_set_up_is_found_before_anything_is_asked(changes, settings, reason):
    suite(2, **changes)
    with pytest.raises(nlsql.InputError) as raised:
        ask(system := System(), **settings)
    assert (raised.value.reason, system.asked) == (reason, [])
