"""Regressions by verdict, and repeats."""

import itertools
import json

import pytest

import gate
from nlsql.errors import InputWarning

from gating import FAILED, RIGHT, WRONG, question, refusal, write_labels, write_run
from support import gate_cli, read_csv

OPEN = {"sql": "SELECT d FROM t", "rows": [[4]]}
OTHER_OPEN = {"sql": "SELECT e FROM t", "rows": [[5]]}
ABSTAINS = {"sql": ""}


def against(old, new, labels=(), **policy):
    old, new = write_run(*old, path="old.jsonl"), write_run(*new, path="new.jsonl")
    return gate.check(new, labels, gate.Policy(**{"max_new_failures": 0} | policy), baseline=old)


def test_an_answer_that_goes_from_allowed_to_critical_is_a_new_failure():
    labels = write_labels(
        ["q", WRONG["sql"], "allowed", ""], ["q", OPEN["sql"], "rejected", "critical"]
    )
    report = against([question("q", WRONG)], [question("q", OPEN)], labels, max_regressions=0)
    assert [(r.name, r.passed) for r in report.requirements] == [
        ("max-regressions", True),
        ("max-new-failures", False),
    ]
    assert report.to_dict()["changes"]["new_failures"] == ["q"]


def test_a_question_fails_anew_exactly_if_some_labelling_would_make_it_so():
    answers = {"right": RIGHT, "failed": FAILED, "open": OPEN, "other": OTHER_OPEN}
    lists = [own for size in range(3) for own in itertools.combinations(answers, size)]
    cases = {f"{old} {new}": (old, new) for old, new in itertools.product(lists, lists)}

    def passes(names, good):
        return bool(names) and set(names) <= {"right", *good}

    labellings = [(), ("open",), ("other",), ("open", "other")]
    old, new = (
        [question(name, *map(answers.get, sides[side])) for name, sides in cases.items()]
        for side in (0, 1)
    )
    changes = against(old, new).evidence.changes
    assert changes.new_failures == [
        name
        for name, (before, after) in cases.items()
        if any(passes(before, good) and not passes(after, good) for good in labellings)
    ]
    assert changes.fixed == [
        name
        for name, (before, after) in cases.items()
        if all(passes(after, good) and not passes(before, good) for good in labellings)
    ]


def test_the_same_sql_fails_anew_when_new_data_parts_it_from_the_gold():
    report = against([question("q", RIGHT)], [question("q", RIGHT, gold_rows=[[1], [2], [3]])])
    assert report.evidence.changes.new_failures == ["q"]


def test_an_id_that_names_other_rows_is_a_changed_answer():
    old, new = ({"id": "c1", "rows": [[value]]} for value in (7, 8))
    assert against([question("q", old)], [question("q", old)]).passed
    assert not against([question("q", old)], [question("q", new)]).passed


def test_an_added_question_is_only_listed_and_a_removed_one_counts():
    kept, gone, added = question("a", RIGHT), question("b", RIGHT), question("c", FAILED)
    assert against([kept], [kept, added]).passed
    report = against([kept, gone], [kept, added])
    assert report.to_dict()["changes"] == {
        "new_failures": [],
        "fixed": [],
        "added": ["c"],
        "removed": ["b"],
    }
    assert report.requirements[0][1:3] == (
        False,
        "0 new failures and 1 removed question (b), at most 0 accepted",
    )
    assert against([kept, gone], [kept], allow_partial=True).passed
    assert against([kept, gone], [kept], max_new_failures=1).passed


def test_the_older_flags_refuse_other_questions_and_name_what_to_use():
    old, new = [question("a", RIGHT)], [question("a", RIGHT), question("b", RIGHT)]
    error = refusal(old, new, by=against, max_new_failures=None, max_regressions=0)
    assert error.reason == "different_questions"
    assert "--max-new-failures" in str(error)


def test_new_failures_need_a_baseline_that_is_another_run():
    run, policy = write_run(question("q", RIGHT)), gate.Policy(max_new_failures=0)
    assert refusal(run, (), policy, by=gate.check).details["option"] == "baseline"
    with pytest.warns(InputWarning, match="its own baseline"):
        gate.check(run, (), policy, baseline=run)


def test_new_failures_are_listed_before_any_number_of_known_ones():
    known = [question(f"k{n}", FAILED) for n in range(50)]
    report = against([*known, question("z", RIGHT)], [*known, question("z", FAILED)])
    assert report.to_dict()["first_pairs"]["rejected"][0]["question_id"] == "z"


REPLIES = {
    "steady": [RIGHT, RIGHT, RIGHT],
    "fails once": [RIGHT, FAILED, RIGHT],
    "abstains once": [ABSTAINS, RIGHT, RIGHT],
    "never": [FAILED, OPEN, FAILED],
}


def in_one_run():
    return write_run(*(question(name, *own, is_repeated=True) for name, own in REPLIES.items()))


def in_three_runs():
    return [
        write_run(*(question(name, own[n]) for name, own in REPLIES.items()), path=f"{n}.jsonl")
        for n in range(3)
    ]


@pytest.mark.parametrize("runs", [in_one_run, in_three_runs])
def test_every_repeat_is_judged(runs):
    policy = gate.Policy(max_flaky=1, top_k=1, require_pass=["steady", "abstains once"])
    report = gate.check(runs(), (), policy)
    found = report.to_dict()
    assert (found["questions"], found["pairs"], found["allowed"]) == (4, 11, 7)
    assert found["flaky"] == ["fails once", "abstains once"]
    assert found["repeats"]["mean"] == pytest.approx(7 / 12)
    assert found["repeats"]["every_time"] == 1 / 4
    assert [asked.detail for asked in report.requirements] == [
        "abstains once (abstained in a repeat)",
        "2 flaky questions (fails once, abstains once), at most 1 accepted",
    ]
    assert gate.check(runs(), (), gate.Policy(max_flaky=2, min_answered=0.75)).passed
    assert not gate.check(runs(), (), gate.Policy(min_answered=0.76)).passed


def test_a_question_that_fails_in_one_repeat_is_a_new_failure():
    old = write_run(*(question(name, RIGHT) for name in REPLIES), path="old.jsonl")
    report = gate.check(in_three_runs(), (), gate.Policy(max_new_failures=0), baseline=old)
    assert report.evidence.changes.new_failures == ["fails once", "abstains once", "never"]


def test_flakiness_cannot_be_checked_without_repeats():
    run = write_run(question("q", RIGHT, WRONG))
    assert refusal(run, (), gate.Policy(max_flaky=0), by=gate.check).reason == "no_repeats"
    assert gate.check(run).to_dict()["flaky"] == []


@pytest.mark.parametrize(
    "other", [question("r", RIGHT), question("q", RIGHT, gold_sql="SELECT z FROM t")]
)
def test_runs_of_other_questions_are_no_repeats(other):
    runs = [write_run(question("q", RIGHT)), write_run(other, path="other.jsonl")]
    assert refusal(runs, by=gate.check).reason == "different_questions"
    assert refusal([runs[0], runs[0]], by=gate.check).reason == "repeated_option"


def test_a_bundle_holds_every_repeat_and_the_baseline(tmp_path):
    (tmp_path / "contract.md").write_text("Right is right.")
    old = write_run(*(question(name, RIGHT) for name in REPLIES), path="old.jsonl")
    runs = [flag for run in in_three_runs() for flag in ("--responses", run)]
    evidence = "--bundle", "b", "--system-version", "1", "--contract", "contract.md"
    asked = "--baseline", old, "--max-new-failures", "3", "--max-flaky", "2", "--bundle-report"
    assert gate_cli(*runs, *evidence, *asked, "--write-unlabelled", "todo.csv").code == 0
    verified = gate.verify_bundle("b")
    assert verified.passed
    assert verified.to_dict()["pairs"] == 11
    assert json.loads((tmp_path / "b/report.json").read_text())["flaky"] == [*REPLIES][1:3]


def test_labels_from_a_pipe_are_not_spent_on_the_baseline():
    old, new = (write_run(question("q", WRONG), path=name) for name in ("old.jsonl", "new.jsonl"))
    labels = f"question_id,sql,verdict,severity\nq,{WRONG['sql']},allowed,\n"
    flags = "--responses", new, "--baseline", old, "--max-regressions", "0", "--format", "json"
    called = gate_cli(*flags, "--labels", "/dev/stdin", input=labels)
    assert (called.code, called.json["allowed"]) == (0, 1)
    assert called.json["changes"]["new_failures"] == []


PIPED = f"question_id,sql,verdict,severity\nq,{WRONG['sql']},allowed,\n"


def test_labels_from_a_pipe_serve_the_baseline_too():
    old = write_run(question("q", WRONG), path="old.jsonl")
    new = write_run(question("q", FAILED), path="new.jsonl")
    flags = "--responses", new, "--baseline", old, "--max-new-failures", "0", "--format", "json"
    called = gate_cli(*flags, "--labels", "/dev/stdin", input=PIPED)
    assert (called.code, called.json["changes"]["new_failures"]) == (1, ["q"])


def test_labels_from_a_pipe_serve_every_repeat_and_the_pairs_to_label():
    first = write_run(question("q", WRONG), path="1.jsonl")
    second = write_run(question("q", WRONG, OPEN), path="2.jsonl")
    flags = "--responses", first, "--responses", second, "--write-unlabelled", "todo.csv"
    called = gate_cli(*flags, "--format", "json", "--labels", "/dev/stdin", input=PIPED)
    assert (called.code, called.json["allowed"]) == (0, 2)
    assert [row["sql"] for row in read_csv("todo.csv")] == [OPEN["sql"]]


@pytest.mark.parametrize("piped", ["--responses", "--baseline"])
def test_the_pairs_to_label_need_no_second_reading_of_either_run(piped):
    """More pairs are open than a report lists, and the new failure is the last of them."""
    names = [f"q{n}" for n in range(30)]
    same = [question(name, OPEN) for name in names]
    runs = {
        "--baseline": write_run(*same, question("last", RIGHT), path="old.jsonl"),
        "--responses": write_run(*same, question("last", OPEN), path="new.jsonl"),
    }
    flags = itertools.chain(*(runs | {piped: "/dev/stdin"}).items())
    flags = *flags, "--max-new-failures", "0", "--write-unlabelled", "todo.csv", "--format", "json"
    called = gate_cli(*flags, input=runs[piped].read_text())
    assert (called.code, len(called.json["first_pairs"]["unlabelled"])) == (1, 20)
    assert [row["question_id"] for row in read_csv("todo.csv")] == ["last", *names]


def test_the_pairs_marked_new_are_those_of_the_new_failures():
    answers = [RIGHT, FAILED, OPEN, OTHER_OPEN]
    cases = list(itertools.product(answers, answers))
    old, new = ([question(f"q{n}", own[side]) for n, own in enumerate(cases)] for side in (0, 1))
    evidence = against(old, new).evidence
    marked = {pair.question_id for pair in evidence.tally.listed if pair.is_new}
    assert marked == set(evidence.changes.new_failures)
    assert len(marked) == 7
