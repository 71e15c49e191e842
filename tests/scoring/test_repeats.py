"""Scores, comparisons and diagnoses of repeats, and of replies that are no SQL."""

from fractions import Fraction

import pytest

import nlsql
from nlsql.scoring.statistics import wilson_interval

from gating import FAILED, RIGHT, WRONG, question, write_run
from replies import SUITE, repeated
from support import make_database, nlsql_cli, write_jsonl

NOT_RUN = {"sql": "SELECT d FROM t"}


def test_every_repeat_counts_and_every_question_has_the_same_weight():
    write_run(
        repeated("steady", RIGHT, RIGHT, difficulty="easy"),
        repeated("flaky", RIGHT, FAILED, WRONG, {"sql": ""}, difficulty="hard"),
        repeated("wrong", NOT_RUN, WRONG, difficulty="hard"),
        question("ranked", RIGHT, WRONG, difficulty="easy"),
    )
    (run,) = nlsql_cli("score", "run.jsonl", "--format", "json").json["runs"]
    assert (run["accuracy"], run["matched"], run["every_time"]) == (2.25 / 4, 2, 0.5)
    assert run["flaky"] == ["flaky"]
    assert run["slices"]["difficulty"]["hard"]["accuracy"] == 0.125
    assert {k: n for k, n in run["outcomes"].items() if n} == {
        "match": 2,
        "pred_error": 1,
        "mismatch": 1,
    }
    for form in ("text", "markdown"):
        said = nlsql_cli("score", "run.jsonl", "--format", form).out.replace("\\", "")
        assert all(text in said for text in ("56.2%", "2 of 4 (50.0%)", "flaky (1 of 4 match)"))
    measured = nlsql.metrics("run.jsonl").runs[0]
    assert measured.metrics["final_accuracy"] == run["accuracy"]


def test_repeats_that_agree_do_not_narrow_the_interval():
    write_run(*(repeated(f"q{n}", *[RIGHT if n else WRONG] * 9) for n in range(10)))
    assert nlsql.score("run.jsonl").interval == wilson_interval(9, 10)


def test_a_run_without_repeats_has_none_of_their_keys():
    write_run(question("q", RIGHT, WRONG))
    keys = {*nlsql.score("run.jsonl").to_dict(), *nlsql.compare("run.jsonl", "run.jsonl").to_dict()}
    assert keys.isdisjoint({"every_time", "flaky", "more_often", "less_often"})


def test_a_suspect_repeat_is_taken_out_alone():
    write_run(repeated("q", RIGHT, RIGHT | {"suspect": {"causes": []}}))
    run = nlsql.score("run.jsonl")
    assert (run.accuracy, run.suspect, run.without_suspects.accuracy) == (1.0, 1, 0.5)


def test_a_comparison_follows_the_mean_and_not_the_first_repeat():
    def run(path, *matches):
        replies = ([RIGHT] * n + [WRONG] * (4 - n) for n in matches)
        return write_run(*(repeated(f"q{n}", *own) for n, own in enumerate(replies)), path=path)

    change = nlsql.compare(run("old.jsonl", 4, 3, 1, 3), run("new.jsonl", 1, 4, 2, 1))
    lists = (change.broken, change.fixed, change.more_often, change.less_often)
    assert lists == (["q0"], ["q1"], ["q2"], ["q3"])
    assert (change.delta, change.possibly_lost) == (-3 / 16, Fraction(3, 4))
    assert "Right less often: q3" in nlsql_cli("compare", "old.jsonl", "new.jsonl").out


def test_an_undecided_repeat_goes_the_worst_way():
    old = write_run(repeated("q", RIGHT, NOT_RUN), path="old.jsonl")
    change = nlsql.compare(old, write_run(repeated("q", NOT_RUN, RIGHT)))
    assert (change.undecided, change.possibly_broken, change.possibly_lost) == (["q"], ["q"], 0.5)


def test_each_kind_of_wrong_reply_has_its_cause_and_no_diff():
    diagnosis = nlsql.diagnose(write_run(*SUITE))
    assert {name: lost["run"] for name, lost in diagnosis.failures.items()} == {
        "follow-up": "different_column",
        "leaked": "not_refused",
        "vague": "other_kind",
        "unclear": "unknown_kind",
        "silent": "no_sql",
    }
    for answer in diagnosis.runs[0].questions[2:]:
        assert answer.tags == {answer.cause} - {None}
    assert "add kind to each reply" in nlsql_cli("score", "run.jsonl").err


def test_one_question_shows_each_distinct_reply_once():
    write_run(*SUITE)
    said = nlsql_cli("diagnose", "run.jsonl", "--question", "unclear").out
    assert all(text in said for text in ("a refusal", "2 of 3 repeats", "It refuses, as it must"))
    assert (said.count("No data"), "Gold" in said) == (1, False)
    called = nlsql_cli("diagnose", "run.jsonl", "--question", "follow-up", "--format", "json")
    assert [answer["repeat"] for answer in called.json["answers"]] == [2, 1, 3, 4, 5]
    assert called.json["answers"][0]["earlier_questions"] == ["How many orders?"]
    assert called.json["causes"] == {"different_column": 1}


def test_what_takes_the_first_candidate_for_the_answer_refuses_repeats():
    sql = "SELECT name FROM item"
    raw = {"gold_sql": sql, "candidates": [{"sql": sql}] * 2, "is_repeated": True}
    db = make_database("shop.sqlite")
    (run,) = nlsql.freeze(write_jsonl("raw.jsonl", [raw]), db=db, out="frozen", cache=False)
    with pytest.raises(nlsql.InputError, match="has repeats"):
        nlsql.merge([run, run], out="merged.jsonl")
    with pytest.raises(nlsql.InputError, match="has repeats"):
        nlsql.ceiling([run], db=db)
