"""Which pair a label belongs to, when it goes stale, and where it carries over."""

from pathlib import Path

import pytest

from nlsql.labels.judging import Judging
from nlsql.labels.queue import unlabelled_pairs
from nlsql.labels.sheet import write_unlabelled

from gating import (
    GOLD,
    RIGHT,
    WRONG,
    check,
    decision,
    fill_in,
    freeze_run,
    question,
    refusal,
    verdicts,
    write_labels,
    write_run,
)
from support import make_database

BOTH_KEYS = ["question_id", "candidate_id", "sql", "verdict"]
REWRITTEN = {**WRONG, "sql": "SELECT b FROM t WHERE b > 0"}


@pytest.mark.parametrize(
    ("labelled", "returned", "is_same"),
    [
        ("SELECT a, b FROM t", "select A ,B\n\tfrom T ;", True),
        ("SELECT a FROM t", "-- why\nSELECT /* it's */ a FROM t; -- done", True),
        ("SELECT a>=1", "SELECT a >= 1", True),
        ("SELECT Имя", "SELECT имя", True),
        ("SELECT 'a'", "SELECT 'A'", False),
        ("SELECT 'a b'", "SELECT 'a  b'", False),
        ('SELECT "a"', 'SELECT "A"', False),
        ("SELECT `a`", "SELECT `A`", False),
        ("SELECT [a b]", "SELECT [a  b]", False),
        ("SELECT $$a$$", "SELECT $$A$$", False),
        ("SELECT '--a'", "SELECT '--b'", False),
        ("SELECT 'it''s A'", "SELECT 'it''s a'", False),
        (r"SELECT 'it\'s A'", r"SELECT 'it\'s a'", False),
        (r"SELECT 'C:\', 'A'", r"SELECT 'C:\', 'a'", False),
        ("SELECT a b", "SELECT ab", False),
        ("SELECT 1 - -1", "SELECT 1 --1", False),
        ("SELECT a -- x\nFROM t", "SELECT a -- x FROM t", False),
        ("SELECT 1", "SELECT 1.0", False),
        ("SELECT 1", "SELECT 1; SELECT 2", False),
    ],
)
def test_sql_is_matched_by_its_tokens(labelled, returned, is_same):
    write_run(question("q", {"sql": returned}))
    assert check(labels=write_labels(["q", labelled, "allowed", ""])).counts.allowed == is_same


def test_a_label_belongs_to_one_question():
    write_run(question("q1", WRONG), question("q2", WRONG))
    assert verdicts(check(labels=write_labels(["q1", WRONG["sql"], "allowed", ""]))) == (1, 0, 0, 1)


def test_an_id_that_now_names_other_sql_does_not_bring_its_label():
    write_labels(["q", "c1", WRONG["sql"], "allowed"], header=BOTH_KEYS)
    for candidate, allowed in [
        ({"id": "c1", **REWRITTEN}, 0),
        ({"id": "c2", **WRONG}, 1),
        ({"id": "c1"}, 1),
    ]:
        assert check(write_run(question("q", candidate))).counts.allowed == allowed


@pytest.mark.parametrize("other", [["allowed", ""], ["rejected", "noncritical"]])
def test_labels_that_disagree_are_refused_with_both_lines(other):
    write_run(question("q"))
    write_labels(["q", "SELECT\n1", "rejected", "critical"], [], ["q", "select 1;", *other])
    error = refusal()
    assert error.reason == "conflicting_labels"
    assert (error.details["other_line"], error.details["line"]) == (2, 5)


def test_a_label_by_id_can_disagree_with_one_by_sql_in_another_file():
    write_run(question("q", {"id": "c1", **WRONG}))
    by_id = write_labels(["q", "c1", "", "allowed"], header=BOTH_KEYS, path="id.csv")
    details = refusal(labels=[by_id, write_labels(["q", WRONG["sql"], "no_data", ""])]).details
    assert (details["other_file"], details["file"]) == ("id.csv", "labels.csv")


def test_labels_that_agree_may_repeat_and_the_known_severity_counts():
    write_run(question("q", WRONG))
    write_labels(["q", WRONG["sql"], "rejected", ""], ["q", WRONG["sql"], "rejected", "critical"])
    assert decision(check()) == ("rejected", "label", "critical")


def label_all(run, verdict, path="labels.csv", earlier=(), **judging):
    """Labels what is open in `run` as a reviewer does, so that the labels record what was seen."""
    judging = Judging(labels_only=True, **judging)
    write_unlabelled(Path(path), unlabelled_pairs(run, earlier, judging), judging)
    return fill_in(path, verdict, "critical")


@pytest.mark.parametrize("verdict", ["allowed", "rejected"])
@pytest.mark.parametrize(
    "change", [{"question": "Why?"}, {"evidence": "a is b"}, {"gold_sql": "SELECT a FROM u"}]
)
def test_a_changed_question_or_gold_leaves_even_a_match_unlabelled_until_it_is_seen(
    verdict, change
):
    old = label_all(write_run(question("q", RIGHT)), verdict)
    run = write_run(question("q", RIGHT, **change))
    assert decision(check(carry_over=True)) == ("unlabelled", "stale_label", None)
    new = label_all(run, "no_data", "new.csv", [old])
    assert decision(check(labels=[old, new]))[0] == "no_data"


def test_respacing_a_question_or_its_gold_changes_nothing():
    label_all(write_run(question("q", WRONG, question="How many?")), "allowed")
    write_run(question("q", WRONG, question=" How  many?", gold_sql=GOLD.lower() + ";"))
    assert decision(check())[0] == "allowed"


def test_a_changed_result_is_reported_and_a_policy_makes_it_stale():
    old = label_all(write_run(question("q", WRONG)), "allowed")
    run = write_run(question("q", {**WRONG, "rows": [[4]]}))
    assert (check().counts.allowed, check().to_dict()["changed_results"]) == (1, 1)
    assert decision(check(stale_on_result_change=True))[1] == "stale_label"
    new = label_all(run, "rejected", "new.csv", [old], stale_on_result_change=True)
    assert decision(check(labels=[old, new]))[0] == "rejected"


@pytest.mark.parametrize("verdict", ["allowed", "rejected", "no_data"])
def test_a_label_carries_over_to_the_same_result_only_when_asked(verdict):
    label_all(write_run(question("q", WRONG)), verdict)
    write_run(question("q", REWRITTEN))
    assert decision(check())[0] == "unlabelled"
    report = check(carry_over=True)
    assert decision(report)[:2] == (verdict, "carry_over")
    assert report.sources == {"labels": 0, "execution": 0, "carry_over": 1, "judge": 0}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"rows": [[4]]}),
        ({}, {"rows": [[3], [3]]}),
        ({}, {"sql": "SELECT 3"}),
        ({"rows": []}, {"rows": []}),
        ({"rows": [[None]]}, {"rows": [[None]]}),
    ],
)
def test_nothing_carries_over_to_other_rows_no_rows_or_a_constant(before, after):
    label_all(write_run(question("q", WRONG | before)), "allowed")
    write_run(question("q", REWRITTEN | after))
    assert decision(check(carry_over=True))[0] == "unlabelled"


def test_nothing_carries_over_to_a_database_that_has_changed():
    label_all(freeze_run("SELECT kind FROM item"), "allowed")
    assert (
        check(freeze_run("SELECT kind FROM item WHERE id > 0"), carry_over=True).counts.allowed == 1
    )
    make_database("shop.sqlite", "UPDATE item SET price = 1")
    assert (
        check(freeze_run("SELECT kind FROM item WHERE id > 0"), carry_over=True).counts.allowed == 0
    )


def test_labels_that_disagree_on_one_result_carry_nothing():
    write_run(question("q", WRONG, REWRITTEN, {**WRONG, "sql": "SELECT +b FROM t"}))
    write_labels(["q", WRONG["sql"], "allowed", ""], ["q", REWRITTEN["sql"], "rejected", ""])
    assert [pair.reason for pair in check(carry_over=True).pairs("unlabelled")] == ["disputed"]
