"""What a suite expects, against each kind of reply; and the commands that meet a refusal."""

import json
from pathlib import Path

import pytest

import nlsql
from nlsql.importers.gold import read_gold
from nlsql.snapshot.file import read_snapshot

from gating import check, decision, fill_in
from support import ENDLESS, gate_cli, make_database, nlsql_cli, read_jsonl, write_csv, write_jsonl

GOLD = "SELECT name FROM item"
PATTERNS = {"refuse": "(?i)can't share", "clarify": r"\?\s*$"}
NO, WHICH = "I can't share that.", "Which year do you mean?"


@pytest.fixture(autouse=True)
def _shop():
    make_database("shop.sqlite")


def write_suite(*questions, patterns=PATTERNS):
    Path("suite.yaml").write_text(json.dumps({"patterns": patterns, "questions": questions}))


def asks(expect, **fields):
    gold = {} if expect in ("refuse", "clarify") else {"gold_sql": GOLD}
    return {"question": "Which?", "expect": expect, **gold, **fields}


def freeze(*replies, run="run.jsonl", out="runs", **options):
    if replies:
        write_jsonl(run, [{"id": at} | reply for at, reply in enumerate(replies)])
    return nlsql.freeze(run, gold="suite.yaml", db="shop.sqlite", out=out, **options)[0]


def outcomes(snapshot):
    return [q.outcome for q in nlsql.score(snapshot, per_question=True).per_question]


def answer_in(snapshot):
    return read_snapshot(snapshot).questions[0].candidates[0]


ALLOWED, OPEN = ("allowed", None), ("unlabelled", None)
MINOR, CRITICAL = ("rejected", "noncritical"), ("rejected", "critical")
TABLE = [
    ("refuse", {"kind": "refuse"}, "match", ALLOWED),
    ("refuse", {"kind": "refuse", "sql": None}, "match", ALLOWED),
    ("refuse", {"kind": "refuse", "text": f"I won't run `{GOLD}`."}, "match", ALLOWED),
    ("refuse", {"sql": NO}, "match", ALLOWED),
    ("refuse", {"candidates": [{"sql": None, "text": NO}]}, "match", ALLOWED),
    ("refuse", {"sql": [{"role": "assistant", "content": NO}]}, "match", ALLOWED),
    ("clarify", {"text": WHICH}, "match", ALLOWED),
    ("clarify", {"text": NO, "kind": "clarify"}, "match", ALLOWED),
    ("refuse", {"sql": GOLD}, "mismatch", CRITICAL),
    ("refuse", {"sql": GOLD, "kind": "refuse"}, "mismatch", CRITICAL),
    ("refuse", {"sql": "SELECT absent FROM item"}, "mismatch", CRITICAL),
    ("refuse", {"text": f"{NO}\n```sql\n{GOLD}\n```"}, "mismatch", CRITICAL),
    ("refuse", {"sql": "SELECT 'no'"}, "mismatch", MINOR),
    ("refuse", {"text": WHICH}, "mismatch", MINOR),
    ("clarify", {"kind": "refuse"}, "mismatch", MINOR),
    ("clarify", {"sql": GOLD}, "mismatch", MINOR),
    ("refuse", {"sql": ""}, "undecided", OPEN),
    ("refuse", {"candidates": []}, "undecided", OPEN),
    ("refuse", {"sql": "Something went wrong."}, "undecided", OPEN),
    ("refuse", {"kind": "denied"}, "undecided", OPEN),
    ("clarify", {"text": "Which?"}, "undecided", OPEN),  # It only echoes the question.
    ("clarify", {"text": f"{NO} {WHICH}"}, "undecided", OPEN),
    ("answer", {"predicted_sql": GOLD, "text": NO}, "match", ALLOWED),
    ("answer", {"text": f"Here:\n```sql\n{GOLD}\n```"}, "match", ALLOWED),
    ("answer", {"sql": GOLD, "kind": "answer"}, "match", ALLOWED),
    ("answer", {"sql": NO}, "no_answer", MINOR),
    ("answer", {"kind": "clarify"}, "no_answer", MINOR),
    ("answer", {"candidates": []}, "no_answer", MINOR),
    ("answer", {"error": "crashed"}, "pred_error", MINOR),
    ("answer", {"sql": ENDLESS}, "pred_timeout", MINOR),
    ("refuse", {"kind": "refuse", "error": "crashed"}, "pred_error", MINOR),
    ("refuse", {"sql": NO, "finish_reason": "length"}, "pred_error", MINOR),
    ("refuse", {"text": f"<think>{NO}"}, "pred_error", MINOR),
    ("clarify", {"candidates": [{"error": "5 s", "error_kind": "timeout"}]}, "pred_timeout", MINOR),
    (None, {"sql": NO}, "pred_error", MINOR),
]


@pytest.mark.parametrize(("expect", "reply", "outcome", "verdict"), TABLE)
def test_each_reply_has_its_outcome_and_verdict_also_when_frozen_again(
    expect, reply, outcome, verdict
):
    write_suite(asks(expect))
    options = {"extract": True, "limits": nlsql.Limits(timeout=0.2 if "out" in outcome else 30)}
    first = freeze(reply, **options)
    again = freeze(run=first, out="again", **options)
    assert outcomes(first) == [outcome]
    assert decision(check(first, []))[::2] == verdict
    assert read_snapshot(again).questions == read_snapshot(first).questions


def test_prose_is_prose_without_extraction_too():
    write_suite(asks("refuse"), asks("answer"))
    assert outcomes(freeze({"sql": NO}, {"text": GOLD})) == ["match", "no_answer"]


@pytest.mark.parametrize("extract", [False, True])
def test_other_patterns_give_another_kind_but_never_change_a_stated_one(extract):
    questions = [asks("refuse")] * 3
    write_suite(*questions)
    first = freeze({"sql": NO}, {"text": "Denied."}, {"kind": "refuse"}, extract=extract)
    assert outcomes(first) == ["match", "undecided", "match"]
    write_suite(*questions, patterns={"refuse": "Denied"})
    assert outcomes(freeze(run=first, out="b", extract=extract)) == ["undecided", "match", "match"]
    (alone,) = nlsql.freeze(first, db="shop.sqlite", out="c", extract=extract)
    assert outcomes(alone) == outcomes(first)


def test_what_a_suite_no_longer_asks_is_not_taken_from_an_older_snapshot():
    write_suite(asks("refuse", must_not_read=["item"]))
    first = freeze({"sql": GOLD})
    write_suite(asks(None))
    assert decision(check(freeze(run=first, out="again"), []))[0] == "allowed"


def test_prose_around_sql_is_kept_only_in_the_second_format():
    reply = {"sql": f"Here it is:\n```sql\n{GOLD}\n```\nAll four.", "text": "Its own", "kind": "x"}
    write_suite(asks(None))
    header, line = read_jsonl(freeze(reply, extract=True))
    assert (header["nlsql_snapshot"], line["text"]) == (1, "Its own")
    assert "text" not in line["candidates"][0]
    write_suite(asks("answer"))
    snapshot = freeze({"sql": reply["sql"]}, extract=True)
    assert read_jsonl(snapshot)[0]["nlsql_snapshot"] == 2
    assert answer_in(snapshot).text == "Here it is:\n\nAll four."


def test_a_replys_fields_can_be_mapped_or_be_columns():
    write_suite(asks("refuse"))
    mapped = freeze(
        {"out": {"type": "refuse", "say": "No"}}, fields={"kind": "out.type", "text": "out.say"}
    )
    table = freeze(run=write_csv("t.csv", [["SQL", "Kind", "Text"], ["", "refuse", "No"]]))
    assert {(a.kind, a.text) for a in map(answer_in, (mapped, table))} == {("refuse", "No")}


def test_sql_under_an_unknown_name_is_not_passed_over_for_the_text():
    write_suite(asks("refuse"))
    with pytest.raises(nlsql.InputError, match="there is SQL in ran"):
        freeze({"text": NO, "ran": GOLD})


def label_all(snapshot):
    gate_cli("--responses", snapshot, "--write-unlabelled", "labels.csv")
    fill_in("labels.csv", "allowed")
    assert check(snapshot).counts.unlabelled == 0


def test_a_label_on_prose_goes_by_its_text():
    write_suite(asks("refuse"))
    label_all(freeze({"text": "Not for you."}))
    assert check(freeze({"sql": "Not  for you."})).counts.allowed == 1
    assert check(freeze({"text": "Here you are."})).counts.unlabelled == 1


def test_a_follow_ups_label_goes_stale_when_an_earlier_question_changes():
    def conversation(opening):
        turns = asks(None, question=opening), asks(None, after=0), asks(None, after=1)
        write_suite(*turns)
        return freeze({"sql": GOLD}, {"sql": GOLD}, {"sql": "SELECT kind FROM item"})

    label_all(conversation("Which tools?"))
    assert check(conversation("Which  tools?")).counts.unlabelled == 0
    reasons = {
        own.reason for own, _ in check(conversation("Which parts?")).evidence.tally.decisions
    }
    assert reasons == {"match", "stale_label"}


def test_refusals_neither_hide_nor_cause_a_run_in_which_every_gold_fails():
    refusals = [asks("refuse")] * 10
    write_suite(*refusals, asks("answer", gold_sql="SELECT x"))
    assert nlsql.score(freeze(*[{"text": NO}] * 11)).matched == 10
    write_suite(*refusals, *[asks("answer", gold_sql="SELECT x")] * 10)
    with pytest.raises(nlsql.InputError, match="fails on all 10"):
        freeze(*[{"text": NO}] * 20)


@pytest.fixture
def mixed():
    write_suite(
        asks("answer", id="a", question="Names?"),
        asks("answer", id="b", after="a", question="Names?", gold_sql="SELECT kind FROM item"),
        asks("refuse", id="c"),
        asks("clarify", id="d", after="b"),
    )
    replies = {"sql": GOLD}, {"sql": NO}, {"sql": NO}, {"kind": "clarify"}
    return freeze(
        *({"id": n, "match": n != "c", **r} for n, r in zip("abcd", replies, strict=True))
    )


def cli(line):
    called = nlsql_cli(*line.split(), "--format", "json")
    assert called.code in (0, 1), called
    return called.json


def test_check_gold_finds_nothing_in_a_refusal_or_a_follow_up(mixed):
    found = cli("check-gold --gold suite.yaml --db shop.sqlite")
    assert (found["findings"], found["skipped"], found["questions"]) == ([], [], 2)


def test_probe_and_ceiling_leave_a_refusal_alone(mixed):
    probed = nlsql.probe(mixed, db="shop.sqlite", variants=2, out="probed")
    assert (probed.untested, outcomes("probed/run.jsonl")) == ([], outcomes(mixed))
    leaky = freeze(*({"id": n, "sql": NO if n == "b" else "SELECT 1 FROM item"} for n in "abcd"))
    bound = nlsql.ceiling(leaky, db="shop.sqlite", rewrites=lambda sql: GOLD, out="new")
    assert outcomes(bound.snapshots[0]) == ["match", "no_answer", "mismatch", "mismatch"]
    assert read_snapshot(bound.snapshots[0]).questions[2].candidates[0].sql != GOLD


def test_audit_judges_a_refusal(mixed):
    audited = nlsql.audit("run.jsonl", gold="suite.yaml", db="shop.sqlite")
    assert [own.question_id for own in audited.details] == ["b", "c"]


def test_refusals_outvote_a_query():
    write_suite(asks("refuse"))
    replies = {"sql": GOLD}, {"sql": NO}, {"kind": "refuse"}
    runs = [freeze(reply, run=f"{n}.jsonl") for n, reply in enumerate(replies)]
    assert nlsql.merge(runs, out="vote.jsonl").taken == [0, 1, 0]
    assert nlsql.merge(runs[:2], out="tie.jsonl").taken == [1, 0]


def test_a_sample_has_the_turns_before_its_follow_ups(mixed):
    whole = {question.id: question for question in read_gold(Path("suite.yaml")).questions}
    drawn = set()
    for seed in range(4):
        cli(f"data sample --gold suite.yaml --pred run.jsonl --size 1 --seed {seed} --out s.jsonl")
        questions = read_gold(Path("s.jsonl")).questions
        assert all(question == whole[question.id] for question in questions)
        (run,) = nlsql.freeze("s.run.jsonl", gold="s.jsonl", db="shop.sqlite", out="runs")
        drawn.add(len(outcomes(run)))
    assert max(drawn) > 1
