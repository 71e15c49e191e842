"""Outcomes, weak matches, slices, signatures and the five output formats."""

import csv
import gzip
import io
import json
import re
from pathlib import Path

import pytest
from scipy.stats import binomtest

import nlsql
from nlsql.scoring.score import OUTCOMES, Accuracy

from support import SHOP, make_database, nlsql_cli, write_jsonl

SQL = "SELECT a FROM t"
HOSTILE = "=1+1 | <b>x</b>\n\x1b[2J[a](https://example.com) @me"


def question(rows=((1,),), sql=SQL, **fields):
    return {
        "gold_sql": SQL,
        "gold_rows": [[1]],
        "candidates": [{"sql": sql, "rows": rows}],
    } | fields


def scored(*questions, **options):
    return nlsql.score(write_jsonl("run.jsonl", questions), per_question=True, **options)


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        (question([[1.0], [True]]), "match"),
        (question([["1"]]), "mismatch"),
        (question(candidates=[{"rows": [[2]]}, {"rows": [[1]]}]), "mismatch"),
        (question(candidates=[{"sql": SQL, "error": "no such table"}]), "pred_error"),
        (question(candidates=[{"sql": "", "error": "rate limited"}]), "pred_error"),
        (question(candidates=[{"sql": 0}]), "pred_error"),
        (question(candidates=[{"error": "slow", "error_kind": "timeout"}]), "pred_timeout"),
        (question(candidates=[]), "no_answer"),
        (question([], "-- no idea", gold_rows=[]), "no_answer"),
        (question(candidates=[], gold_error="no such table"), "gold_error"),
        (question(candidates=[{"sql": SQL}]), "undecided"),
        (question(gold_rows=None), "undecided"),
    ],
)
def test_a_question_has_one_outcome(fields, outcome):
    assert scored(fields).outcomes == {name: int(name == outcome) for name in OUTCOMES}


@pytest.mark.parametrize(
    ("fields", "weakness"),
    [
        (question(), None),
        (question([], gold_rows=[]), "empty"),
        (question([[None]], gold_rows=[[None]]), "empty"),
        (question(sql="SELECT 1"), "no_table"),
        (question(sql="SELECT 1", gold_sql="SELECT 2 - 1"), None),
        (question([[1], [1]]), "duplicates"),
        (question([[2], [1]], gold_rows=[[1], [2]], gold_sql=f"{SQL} ORDER BY a"), "order"),
        (
            question(
                [[2], [1]], gold_rows=[[1], [2]], gold_sql=f"SELECT * FROM ({SQL} ORDER BY a)"
            ),
            None,
        ),
    ],
)
def test_a_weak_match_counts_as_a_match_and_is_named(fields, weakness):
    score = scored(fields)
    assert (score.matched, score.per_question[0].weakness) == (1, weakness)
    assert [name for name, n in score.weak.items() if n] == ([weakness] if weakness else [])


@pytest.mark.parametrize(("rule", "matched"), [("bird", 3), ("bag", 2), ("ordered", 1)])
def test_a_run_can_be_judged_under_another_rule(rule, matched):
    answers = [[1], [2]], [[2], [1]], [[1], [2], [2]]
    score = scored(*(question(rows, gold_rows=[[1], [2]]) for rows in answers), rule=rule)
    assert (score.matched, score.accuracy) == (matched, matched / 3)
    assert f"rule:{rule}." in score.signature


def test_slices_divide_the_questions():
    slices = scored(
        question(difficulty="challenging", db_id="a", tags=["join", "date", "join"]),
        question([], difficulty="simple", db_id="a", tags=["join"], dialect="mysql"),
        question(difficulty="simple", db_id="b"),
    ).slices
    assert slices == {
        "difficulty": {"simple": Accuracy(2, 1), "challenging": Accuracy(1, 1)},
        "database": {"a": Accuracy(2, 1), "b": Accuracy(1, 1)},
        "dialect": {"mysql": Accuracy(1, 0)},
        "tag": {"date": Accuracy(1, 1), "join": Accuracy(2, 1)},
    }
    assert list(slices["difficulty"]) == ["simple", "challenging"]


def test_a_file_of_many_blocks_keeps_its_order_and_its_counts():
    score = scored(*(question([[n % 3]], padding="x" * 300) for n in range(6000)))
    expected = [(str(n), "match" if n % 3 == 1 else "mismatch") for n in range(6000)]
    assert [(q.question_id, q.outcome) for q in score.per_question] == expected
    assert score.matched == 2000


@pytest.mark.parametrize(("matched", "of"), [(0, 1), (1, 1), (0, 30), (83, 140), (999, 1000)])
def test_the_interval_is_wilsons(matched, of):
    expected = binomtest(matched, of).proportion_ci(method="wilson")
    assert Accuracy(of, matched).interval == pytest.approx(tuple(expected), abs=1e-12)


def test_the_signature_changes_with_all_but_the_predictions():
    def signature(gold="SELECT id FROM item", pred="SELECT 1", db="a/shop.sqlite", **options):
        run = write_jsonl("run.jsonl", [{"gold_sql": gold, "candidates": [{"sql": pred}]}])
        return nlsql.score(nlsql.freeze(run, db=db, out="out", **options)[0]).signature

    make_database("a/shop.sqlite")
    make_database("b/shop.sqlite", SHOP + "DELETE FROM item WHERE id = 1")
    assert signature() == signature(pred="SELECT 2") == signature("select id  from item;")
    others = [
        signature("SELECT name FROM item"),
        signature(db="b/shop.sqlite"),
        signature(rule="bag"),
        signature(extract=True),
        signature(limits=nlsql.Limits(timeout=5)),
    ]
    assert len({signature(), *others}) == 6


@pytest.fixture
def hostile():
    """A run whose name, one id and one difficulty would all act if printed as they are."""
    questions = [question(question_id=HOSTILE, difficulty=HOSTILE), question([], difficulty="b")]
    return write_jsonl("=run|x.jsonl", questions)


def printed(*arguments):
    called = nlsql_cli("score", *arguments)
    assert (called.code, called.err) == (0, "")
    return called.out


def test_json_holds_every_figure(hostile):
    [run] = json.loads(printed(hostile, "--format", "json"))["runs"]
    assert (run["name"], run["questions"], run["matched"], run["accuracy"]) == ("=run|x", 2, 1, 0.5)
    assert list(run["outcomes"]) == list(OUTCOMES)
    assert run["slices"]["difficulty"][HOSTILE]["accuracy"] == 1
    assert run["signature"] == nlsql.score(hostile).signature


def test_jsonl_has_a_line_for_each_question(hostile):
    assert list(map(json.loads, printed(hostile, "--format", "jsonl").splitlines())) == [
        {"run": "=run|x", "question_id": HOSTILE, "outcome": "match"},
        {"run": "=run|x", "question_id": "1", "outcome": "mismatch"},
    ]


def test_text_shows_the_figures_and_no_control_character(hostile):
    text = printed(hostile)
    assert re.search(r"=run\|x +1 of 2 +50\.0% +9\.5% to 90\.5%", text)
    assert "Signature: rule:bird" in text
    assert all(line.isprintable() for line in text.split("\n"))


def test_markdown_keeps_its_tables_and_holds_no_markup(hostile):
    text = printed(hostile, "--format", "markdown")
    for table in text.split("\n\n")[:2]:
        assert len({len(re.findall(r"(?<!\\)\|", row)) for row in table.split("\n")}) == 1
    assert not re.search(r"<b>|\x1b|\[a\]\(|https://|@me", text)


def test_csv_holds_numbers_and_no_formula(hostile):
    text = printed(hostile, "--format", "csv", "--by", "difficulty")
    total, first, second = csv.DictReader(io.StringIO(text))
    assert (total["run"], total["accuracy"], total["mismatch"]) == ("'=run|x", "0.5", "1")
    spelled_out = "'" + HOSTILE.replace("\n", "\\n").replace("\x1b", "\\x1b")
    assert (first["value"], first["matched"], second["value"]) == (spelled_out, "1", "b")


def test_many_runs_make_one_table_and_keep_their_names_apart():
    for folder in "ab":
        Path(folder).mkdir()
    plain = write_jsonl("a/run.jsonl", [question()])
    Path("a/run.jsonl.gz").write_bytes(gzip.compress(plain.read_bytes()))
    write_jsonl("b/run.jsonl", [question(gold_sql="SELECT b FROM t")])
    text = printed(plain, "a/run.jsonl.gz", "b/run.jsonl")
    names = [line.split()[0] for line in text.splitlines()[1:4]]
    assert names == ["a/run.jsonl", "a/run.jsonl.gz", "b/run"]
    assert "not comparable" in text


def test_a_score_that_is_low_for_no_fault_of_the_run_comes_with_a_warning():
    questions = [question(gold_error="no such table"), question(candidates=[{"sql": SQL}])]
    called = nlsql_cli("score", write_jsonl("run.jsonl", questions))
    assert called.code == 0
    assert "the gold itself fails on 1 question" in called.err
    assert "nlsql freeze" in called.err


def test_one_bad_snapshot_gives_an_error_and_no_table():
    good = write_jsonl("good.jsonl", [question()])
    bad = write_jsonl("bad.jsonl", [question(), question([[1], [1, 2]])])
    error = nlsql_cli("score", good, bad, "--format", "json").error
    assert (error["reason"], error["details"]) == ("invalid_rows", {"file": "bad.jsonl", "line": 2})
