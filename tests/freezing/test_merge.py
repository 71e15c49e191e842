from collections import Counter
from pathlib import Path

import pytest

import nlsql
from nlsql import _core
from nlsql.scoring.voting import Vote, vote

from support import gate_cli, make_database, nlsql_cli, read_jsonl, write_jsonl

RIGHT, ALSO_RIGHT = "SELECT count(*) FROM item", "SELECT max(id) FROM item"
WRONG, ALSO_WRONG = "SELECT min(id) FROM item", "SELECT name FROM item"
EMPTY, BROKEN = "SELECT id FROM item WHERE 0", "SELECT nope"


def run(name, *answers, gold=RIGHT, ids=None, **fields):
    """Its first question is easy, and the rest are hard."""
    if not Path("shop.sqlite").exists():
        make_database("shop.sqlite")
    lines = [
        {
            "question_id": f"q{at}",
            "difficulty": "hard" if at else "easy",
            "gold_sql": gold,
            "candidates": [{"sql": sql}] if sql else [],
            **fields,
        }
        for at, sql in zip(ids or range(len(answers)), answers, strict=True)
    ]
    return nlsql.freeze(write_jsonl(f"{name}.jsonl", lines), db="shop.sqlite", out="runs")[0]


def sources(merged):
    return [line["merged_from"] for line in read_jsonl(merged.snapshot)[1:]]


def test_a_vote_counts_results_and_not_texts():
    runs = [run("a", WRONG), run("b", RIGHT), run("c", ALSO_RIGHT)]
    merged = nlsql.merge(runs, by="vote", out="merged.jsonl")
    assert (sources(merged), merged.score.matched) == (["b"], 1)
    assert not merged.score.gold_informed
    assert [parent["name"] for parent in merged.score.header["parents"]] == ["a", "b", "c"]


def test_a_vote_does_not_look_at_the_gold():
    runs = [run("a", RIGHT, WRONG), run("b", WRONG, RIGHT), run("c", WRONG, ALSO_WRONG)]
    merged = nlsql.merge(runs, by="vote", out="merged.jsonl")
    assert (sources(merged), merged.score.matched, merged.upper_bound) == (["b", "a"], 0, 2)


def test_failures_and_empty_results_do_not_outvote_values():
    runs = [run("a", BROKEN, BROKEN), run("b", EMPTY, None), run("c", EMPTY, BROKEN)]
    merged = nlsql.merge([*runs, run("d", RIGHT, None)], by="vote", out="merged.jsonl")
    assert sources(merged) == ["d", "a"]
    assert merged.score.outcomes["pred_error"] == 1


def test_a_vote_says_how_close_it_was():
    x, y, blank = (_core.record_rows(rows, nlsql.Limits()) for rows in (b"[[1]]", b"[[2]]", b"[]"))
    assert vote([None, x, y]) == Vote(1, 1, 3, is_tied=True)
    assert vote([blank, blank]) == Vote(0, 2, 2, is_tied=False)
    assert vote([None]) == Vote(None, 0, 1, is_tied=False)


def test_a_vote_costs_what_all_its_voters_cost():
    runs = [run("a", RIGHT, cost=0.25, tokens=10), run("b", WRONG, cost_usd=0.5)]
    line = read_jsonl(nlsql.merge(runs, by="vote", out="merged.jsonl").snapshot)[1]
    assert line["cost"] == 0.75
    assert "tokens" not in line


def test_an_override_takes_its_slice_whether_right_or_wrong():
    runs = [run("a", WRONG, RIGHT, WRONG), run("b", WRONG, RIGHT, ids=[1, 2])]
    merged = nlsql.merge(runs, by="override", slices=["difficulty=hard"], out="merged.jsonl")
    assert sources(merged) == ["a", "b", "b"]
    assert not merged.score.gold_informed


@pytest.mark.parametrize(("by", "expected"), [("retry", "abba"), ("rescue", "abaa")])
def test_only_failed_questions_are_tried_again(by, expected):
    first = run("a", RIGHT, WRONG, BROKEN, WRONG)
    second = run("b", WRONG, RIGHT, ALSO_WRONG, ids=[0, 1, 2])
    merged = nlsql.merge([first, second], by=by, out="merged.jsonl")
    assert ("".join(sources(merged)), merged.score.matched) == (expected, 2)
    assert merged.score.gold_informed


@pytest.fixture
def rescued():
    return nlsql.merge([run("a", WRONG), run("b", RIGHT)], by="rescue", out="best.jsonl").snapshot


def test_whatever_is_made_from_a_gold_informed_run_is_gold_informed(rescued):
    (refrozen,) = nlsql.freeze(rescued, gold="a.jsonl", db="shop.sqlite", out="again")
    outvoted = nlsql.merge(["runs/b.jsonl", refrozen], by="vote", out="vote.jsonl")
    edits = write_jsonl("edit.jsonl", [{"question_id": "q0", "sql": ALSO_RIGHT}])
    ceiling = nlsql.ceiling(rescued, db="shop.sqlite", edits=edits, out="edited")
    assert sources(outvoted) == ["b"]
    for snapshot in (refrozen, outvoted.snapshot, ceiling.snapshots[0]):
        assert nlsql.score(snapshot).gold_informed


def test_its_gold_can_serve_an_honest_run(rescued):
    (honest,) = nlsql.freeze("b.jsonl", gold=rescued, db="shop.sqlite", out="again")
    assert not nlsql.score(honest).gold_informed


@pytest.mark.parametrize(
    "arguments",
    [
        ["score"],
        ["score", "--metrics"],
        ["score", "--rule=bird", "--rule=bag"],
        ["compare", "runs/a.jsonl"],
        ["diagnose"],
        ["ceiling", "--db=shop.sqlite"],
    ],
    ids=" ".join,
)
def test_every_report_calls_its_score_an_upper_bound(rescued, arguments):
    assert "best is gold-informed" in nlsql_cli(*arguments, rescued).out


@pytest.mark.parametrize(
    "requirement", ["--require-release-ready", "--require-complete", "--min-answered=0"]
)
def test_the_gate_refuses_to_check_a_requirement_on_it(rescued, requirement):
    refused = gate_cli("--responses", rescued, requirement, "--format", "json")
    assert refused.error["reason"] == "gold_informed"


def test_the_gate_still_reports_on_it(rescued):
    called = gate_cli("--responses", rescued)
    assert (called.code, "upper bound" in called.out) == (0, True)


def test_runs_that_do_not_fit_are_refused():
    first = run("a", RIGHT, RIGHT)
    hard = {"by": "override", "slices": ["difficulty=hard"]}
    for other, settings, reason in [
        (run("short", RIGHT), {"by": "vote"}, "different_questions"),
        (run("long", RIGHT, RIGHT, RIGHT), {"by": "retry"}, "different_questions"),
        (run("easy", RIGHT), hard, "different_questions"),
        (run("regold", RIGHT, RIGHT, gold=WRONG), {"by": "vote"}, "different_gold"),
        (run("b", WRONG, WRONG), hard | {"slices": ["difficulty=hrad"]}, "unknown_slice"),
        ("runs/b.jsonl", {"by": "override"}, "invalid_option"),
        ("runs/b.jsonl", {"by": "vote", "out": first}, "overwrites_input"),
        ("b.jsonl", {"by": "vote"}, "not_frozen"),
    ]:
        with pytest.raises(nlsql.InputError) as refusal:
            nlsql.merge([first, other], **{"out": "merged.jsonl", **settings})
        assert refusal.value.reason == reason
    assert not Path("merged.jsonl").exists()


def test_the_ten_mini_dev_runs(mini_dev_runs):
    runs = list(mini_dev_runs.values())
    report = nlsql_cli("merge", *runs, "--by=vote", "--out=vote.jsonl", "--format=json").json
    assert max(parent["matched"] for parent in report["parents"]) == 110
    assert report["upper_bound"] == 123
    assert nlsql.merge(runs, by="rescue", out="rescue.jsonl").score.matched == 123

    def rows(answer, prefix=""):
        return frozenset(map(tuple, answer[prefix + "rows"]))

    matched = 0
    for lines in zip(*(read_jsonl(snapshot)[1:] for snapshot in runs), strict=True):
        results = [rows(c) for line in lines for c in line["candidates"] if "rows" in c]
        valued = [r for r in results if any(cell is not None for row in r for cell in row)]
        winners = Counter(valued or results).most_common(1)
        matched += bool(winners) and winners[0][0] == rows(lines[0], "gold_")
    assert report["runs"][0]["matched"] == matched
