"""Review by decision: what differs, one answer for one result, and the order of the queue."""

from pathlib import Path

import pytest

import nlsql
from nlsql.labels.judging import Judging
from nlsql.labels.queue import unlabelled_pairs
from nlsql.labels.review import review

from gating import (
    FAILED,
    FILES,
    RIGHT,
    WRONG,
    check,
    freeze_run,
    question,
    verdicts,
    write_labels,
    write_run,
)
from support import gate_cli, nlsql_cli, read_csv, write_csv

WIDER = {"sql": "SELECT a, z FROM t", "rows": [[1, 8], [2, 9]]}
WIDER_AGAIN = {"sql": "SELECT y, a FROM t", "rows": [[5, 1], [6, 2]]}
ALSO_WRONG = {"sql": "SELECT b FROM t LIMIT 9", "rows": WRONG["rows"]}


def answer(*lines):
    """What the terminal showed before each of these lines was typed."""
    shown, typed = [], iter([*lines, "q"])
    pairs = unlabelled_pairs(Path("run.jsonl"), [], Judging())

    def ask(text):
        shown.append(text)
        return next(typed)

    review(pairs, Path("labels.csv"), Judging(), reviewer="kim", ask=ask)
    return shown


def todo(*flags):
    write_labels()
    assert gate_cli(*FILES, "--write-unlabelled", "todo.csv", *flags).code in (0, 1)
    return read_csv("todo.csv")


def merge(rows):
    write_csv("todo.csv", [list(rows[0]), *(row.values() for row in rows)])
    nlsql.merge_labels("todo.csv", "labels.csv")


@pytest.mark.parametrize(
    ("sql", "difference", "words"),
    [
        ("SELECT name, id FROM item", "1 extra column, id; the rest is equal", ["extra_columns"]),
        ("SELECT upper(name) FROM item", "its text differs in letter case", []),
        ("SELECT name FROM item LIMIT 1", "only some of the gold's rows; 1 row where the gold", []),
    ],
)
def test_an_open_pair_says_how_it_differs_and_what_would_cover_it(sql, difference, words):
    (pair,) = unlabelled_pairs(freeze_run(sql), [], Judging())
    assert difference in pair.difference
    assert list(pair.would_accept) == words


def test_one_key_makes_a_standing_approval():
    write_run(question("q", WIDER, WIDER_AGAIN, WRONG))
    first, second = answer("y")
    assert "always accept extra_columns" in first
    assert WRONG["sql"] in second
    assert "always accept" not in second
    assert [row["accept"] for row in read_csv("labels.csv")] == ["extra_columns"]
    assert verdicts(check()) == (2, 0, 0, 1)


def test_undoing_an_approval_asks_again_what_it_covered():
    write_run(question("q", WIDER, WIDER_AGAIN, WRONG))
    assert WIDER_AGAIN["sql"] in answer("y", "u", "a")[-1]
    assert verdicts(check()) == (1, 0, 0, 2)


@pytest.mark.parametrize(("cell", "allowed"), [("Yes", 2), ("extra_columns", 2), ("", 0)])
def test_one_cell_makes_a_standing_approval(cell, allowed):
    write_run(question("q", WIDER, WIDER_AGAIN))
    first, second = todo()
    merge([first | {"accept": cell}, second])
    assert check().counts.allowed == allowed


def test_the_terminal_asks_once_for_one_result():
    write_run(question("q", WRONG, WIDER, ALSO_WRONG), question("r", WRONG))
    shown = answer("c")
    assert "[1/3]" in shown[0]
    assert ALSO_WRONG["sql"] in shown[0]
    assert verdicts(check()) == (0, 2, 0, 2)


def test_rows_that_prove_nothing_are_asked_about_one_by_one():
    empty = [{"sql": f"SELECT {name} FROM t WHERE 0", "rows": []} for name in "ab"]
    write_run(question("q", *empty, WRONG, {"sql": "SELECT 3", "rows": WRONG["rows"]}))
    assert "[1/4]" in answer()[0]


@pytest.mark.parametrize(("second", "expected"), [("", (0, 0, 2, 0)), ("allowed", (1, 0, 1, 0))])
def test_the_sheet_takes_one_answer_for_one_result(second, expected):
    write_run(question("q", WRONG, ALSO_WRONG))
    rows = todo()
    merge([rows[1] | {"verdict": second}, rows[0] | {"verdict": "no_data"}])
    assert verdicts(check()) == expected


def test_with_carry_over_the_sheet_has_one_row_for_one_result():
    write_run(question("q", WRONG, ALSO_WRONG))
    (row,) = todo("--carry-over")
    assert ALSO_WRONG["sql"] in row["same_result"]
    merge([row | {"verdict": "allowed"}])
    assert check(carry_over=True).counts.release_ready


def test_new_failures_come_first_and_then_what_can_change_the_decision():
    same = [question("lost", WRONG, FAILED), question("plain", WRONG), question("needed", WRONG)]
    write_run(*same, question("new", RIGHT), path="old.jsonl")
    write_run(*same, question("new", WRONG))
    rows = todo("--baseline", "old.jsonl", "--max-new-failures", "0", "--require-pass", "needed")
    assert [row["question_id"] for row in rows] == ["new", "needed", "plain", "lost"]
    assert (
        "[1/4] Question new" in nlsql_cli("label", *FILES, "--baseline", "old.jsonl", input="").out
    )


def test_the_gate_names_the_word_that_would_settle_many():
    twice = {"sql": "SELECT a FROM t, u", "rows": [[1], [1], [2]]}
    write_run(*(question(f"q{n}", twice) for n in range(30)), question("w", WRONG))
    called = gate_cli("--responses", "run.jsonl")
    assert "30 pairs differ from the gold only in duplicates" in called.out
    assert check(labels=[], accept=["duplicates"]).counts.unlabelled == 1
