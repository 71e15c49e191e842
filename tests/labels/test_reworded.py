"""A label holds for the same query written another way, and for no other."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from nlsql.labels.judging import Judging
from nlsql.labels.queue import unlabelled_pairs
from nlsql.labels.sheet import write_unlabelled

from gating import (
    RIGHT,
    WRONG,
    check,
    decision,
    fill_in,
    freeze_run,
    question,
    verdicts,
    write_labels,
    write_run,
)
from support import read_csv, write_csv

FIRST, SECOND, THIRD = "SELECT b FROM t", "SELECT x.b FROM t x", "SELECT t.b AS it FROM t"
TOOLS = "SELECT name, id FROM item WHERE kind = 'tool' AND id > 0"
ALIASED = "SELECT i.name AS tool, \"id\" FROM item AS i WHERE (i.id > 0) AND i.kind = 'tool'"


def reviewed(run, verdict, path="labels.csv"):
    """Labels that record what their reviewer saw."""
    judging = Judging(labels_only=True)
    write_unlabelled(Path(path), unlabelled_pairs(run, (), judging), judging)
    return fill_in(path, verdict)


def change_data():
    with closing(sqlite3.connect("shop.sqlite")) as connection:
        connection.executescript("INSERT INTO item VALUES (5, 'file', 'tool', 3)")


def test_an_approval_survives_aliases_but_not_a_column_under_another_name():
    reviewed(freeze_run(TOOLS), "allowed")
    assert decision(check(freeze_run(ALIASED))) == ("allowed", "reworded", None)
    other = freeze_run(ALIASED.replace('"id"', "i.price AS id"))
    assert decision(check(other)) == ("unlabelled", "mismatch", None)


def test_a_rejection_of_a_lucky_match_survives_aliases():
    write_run(question("q", RIGHT))
    write_labels(["q", "SELECT x.a AS it FROM t x", "rejected", "critical"])
    assert decision(check()) == ("rejected", "reworded", "critical")


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        (FIRST, ("allowed", "label", None)),
        (SECOND, ("rejected", "label", "critical")),
        (THIRD, ("unlabelled", "contradicted", None)),
    ],
)
def test_where_wordings_disagree_only_the_same_tokens_decide(returned, expected):
    write_run(question("q", RIGHT | {"sql": returned}))
    write_labels(["q", FIRST, "allowed", ""], ["q", SECOND, "rejected", "critical"])
    assert decision(check()) == expected


def test_wordings_that_agree_give_the_severity_that_one_of_them_has():
    write_run(question("q", WRONG | {"sql": THIRD}))
    write_labels(["q", FIRST, "rejected", ""], ["q", SECOND, "rejected", "critical"])
    assert decision(check()) == ("rejected", "reworded", "critical")


def test_an_approval_of_one_wording_does_not_replace_the_rejection_of_another():
    (row,) = read_csv(reviewed(write_run(question("q", WRONG)), "rejected"))
    approval = dict.fromkeys(row, "") | {"question_id": "q", "sql": SECOND, "verdict": "allowed"}
    write_csv("labels.csv", [list(row), row.values(), approval.values()])
    write_run(question("q", {"sql": THIRD, "rows": [[4]]}))
    assert decision(check()) == ("unlabelled", "contradicted", None)


def test_a_label_on_other_words_goes_stale_with_its_question():
    reviewed(write_run(question("q", WRONG)), "allowed")
    write_run(question("q", WRONG | {"sql": SECOND}, question="Which others?"))
    assert decision(check()) == ("unlabelled", "stale_label", None)


def test_a_label_survives_other_words_and_other_data_at_once():
    reviewed(freeze_run(TOOLS), "allowed")
    change_data()
    run = freeze_run(ALIASED)
    assert decision(check(run)) == ("allowed", "reworded", None)
    assert decision(check(run, stale_on_result_change=True))[1] == "stale_label"


@pytest.mark.parametrize(("given", "now"), [("allowed", "unlabelled"), ("rejected", "rejected")])
def test_other_rows_from_the_same_data_end_an_approval_but_not_a_rejection(given, now):
    reviewed(write_run(question("q", WRONG)), given)
    write_run(question("q", {"sql": SECOND, "rows": [[4]]}))
    assert decision(check())[0] == now


def test_an_approval_does_not_lift_the_failure_of_another_wording():
    write_run(question("q", {"sql": SECOND, "error": "no such table: t"}))
    write_labels(["q", FIRST, "allowed", ""])
    assert decision(check())[:2] == ("rejected", "error")


def test_a_label_on_a_column_that_is_gone_is_no_error():
    run = freeze_run("SELECT i.kind FROM item i")
    write_labels(["0", "SELECT i.sort AS kind FROM item i", "allowed", ""])
    assert verdicts(check(run)) == (0, 0, 0, 1)


@pytest.mark.parametrize(("dialect", "allowed"), [("duckdb", 1), ("snowflake", 0), (None, 0)])
def test_a_plain_snapshot_gets_the_rules_of_an_engine_only_by_naming_it(dialect, allowed):
    write_run(question("q", WRONG | {"sql": 'SELECT "b" FROM t'}, dialect=dialect))
    write_labels(["q", FIRST, "allowed", ""])
    assert check().counts.allowed == allowed


def test_thousands_of_wordings_of_one_query_share_its_labels():
    def wording(number):
        return f"SELECT t{number}.b FROM t t{number}"

    write_run(question("q", *(WRONG | {"sql": wording(n)} for n in range(4000))))
    write_labels(*(["q", wording(n), "allowed", ""] for n in range(2000)))
    assert verdicts(check()) == (4000, 0, 0, 0)
