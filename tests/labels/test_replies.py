"""Labelling refusals, prose, conversations and repeats."""

from pathlib import Path

from nlsql.labels.judging import Judging
from nlsql.labels.queue import unlabelled_pairs
from nlsql.labels.review import review
from nlsql.labels.sheet import write_unlabelled

from gating import WRONG, check, fill_in, question, verdicts, write_run
from replies import SUITE
from support import read_csv

RELEASED_COLUMNS = (
    "why,question_id,db_id,question,evidence,candidate_id,sql,result,gold_sql,gold_result,"
    "verdict,severity,note,labelled_by,seen"
)


def write_sheet(*questions):
    queue = unlabelled_pairs(write_run(*questions), [], Judging())
    write_unlabelled(Path("labels.csv"), queue, Judging())
    return read_csv("labels.csv")


def test_the_sheet_asks_once_for_each_answer_and_its_labels_apply():
    rows = {row["question_id"]: row for row in write_sheet(*SUITE)}
    shown = ("earlier_questions", "expected", "reply", "repeats")
    assert {name: [row[column] for column in shown] for name, row in rows.items()} == {
        "follow-up": ["1. How many orders?", "", "", "3 of 5 repeats"],
        "unclear": ["", "a refusal", "says: No data", "2 of 3 repeats"],
    }
    assert verdicts(check()) == (5, 3, 0, 5)
    fill_in("labels.csv", "allowed")
    assert verdicts(check()) == (10, 3, 0, 0)


def test_a_plain_run_has_the_released_columns_and_either_sheet_replaces_the_other():
    Path("labels.csv").write_text(RELEASED_COLUMNS + "\n")
    for _ in range(2):
        columns = ",".join(write_sheet(question("q", WRONG))[0])
        assert columns == RELEASED_COLUMNS.replace("why,", "why,difference,")
        assert "reply" in write_sheet(*SUITE)[0]


def test_the_terminal_shows_the_same_and_its_labels_apply():
    shown, queue = [], unlabelled_pairs(write_run(*SUITE), [], Judging())
    out = Path("labels.csv")
    review(queue, out, Judging(), reviewer="model", ask=lambda text: shown.append(text) or "c")
    wanted = ("Earlier: How many orders?", "3 of 5 repeats", "Expected: a refusal", "No data")
    assert all(text in "".join(shown) for text in wanted)
    assert verdicts(check()) == (5, 8, 0, 0)
    assert "says: No data" in [row["reply"] for row in read_csv(out)]
