"""A rejection that an accident has parted from its pair is an error, and never a release."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import nlsql
from nlsql.labels.judging import Judging
from nlsql.labels.queue import unlabelled_pairs
from nlsql.labels.review import review
from nlsql.labels.sheet import write_unlabelled

from gating import (
    HEADER,
    RIGHT,
    WRONG,
    check,
    fill_in,
    question,
    refusal,
    verdicts,
    write_labels,
    write_run,
)
from support import command, gate_cli, read_csv

pytestmark = pytest.mark.filterwarnings("ignore:.*unknown questions")

LUCKY = "SELECT a FROM t\nWHERE city IN ('Plzeň', 'Příbram') AND \"n\" < 30"


def lucky_run(name="q", sql=LUCKY, **candidate):
    write_run(question(name, RIGHT | {"sql": sql} | candidate))


def reject(name="q", sql=LUCKY):
    write_labels([name, sql, "rejected", "critical"])


@pytest.mark.parametrize(
    "written",
    [
        LUCKY.encode("ascii", "replace").decode(),
        LUCKY.encode("cp1252", "replace").decode("cp1252"),
        LUCKY.encode().decode("ascii", "replace"),
        LUCKY.encode().decode("latin-1"),
        LUCKY.encode().decode("cp1252"),
        LUCKY.encode().decode("mac-roman"),
        LUCKY.encode().decode("latin-1").encode().decode("latin-1"),
        LUCKY.encode("cp1250").decode("cp1252"),
        LUCKY.replace("('", "(‘").replace("')", "’)"),
        LUCKY.replace("<", "&lt;"),
        LUCKY.replace("\n", "\\n"),
        LUCKY.replace('"', '""'),
        *(LUCKY[:34], LUCKY[:21], LUCKY[:-3], LUCKY[:15] + "…", "#NAME?"),
    ],
)
def test_a_rejection_whose_sql_is_damaged_is_refused(written):
    lucky_run()
    reject(sql=written)
    error = refusal()
    assert (error.reason, error.details["line"]) == ("damaged_label", 2)


@pytest.mark.parametrize(
    ("real", "written"),
    [
        (LUCKY, "SELECT a FROM t"),
        (LUCKY, LUCKY[:-1]),
        (LUCKY, LUCKY.replace("ň", "n")),
        (LUCKY, LUCKY.replace("Plzeň", "Brn?")),
        ("SELECT a FROM t WHERE c = 'Москва'", "SELECT a FROM t WHERE c = 'Казань'"),
        ("SELECT a FROM t WHERE c = 'Москва?'", "SELECT a FROM t WHERE c = 'Казань?'"),
        ("SELECT a FROM t WHERE c = 'x'", "SELECT a FROM t WHERE c = ?"),
    ],
)
def test_a_rejection_of_other_sql_blocks_nothing(real, written):
    lucky_run(sql=real)
    reject(sql=written)
    assert verdicts(check()) == (1, 0, 0, 0)


def test_a_damaged_allowed_label_is_only_lost():
    lucky_run()
    write_labels(["q", LUCKY.replace("ň", "?"), "allowed", ""])
    assert verdicts(check()) == (1, 0, 0, 0)


CHANGED_IDS = [
    *[("3-1", shown) for shown in ("01-Mar", "1-Mar", "Mar-01", "01.мар", "3/1/2026", "46082")],
    *[("3-1", shown) for shown in ("2026-03-01T00:00:00", "01.03.2026", "3月1日")],
    ("MARCH1", "1-Mar"),
    ("2024-03-01", "3/1/2024"),
    ("12:30", "12:30:00 PM"),
    ("1.10", "1.1"),
    ("1.5", "1,5"),
    ("12e3", "12000"),
    ("12e3", "1.20E+04"),
    ("1234567890123", "1.23457E+12"),
    ("12345678901234567", "12345678901234500"),
    ("вопрос-1", "??????-1"),
    ("plzeň", "plzeÅˆ"),
]


@pytest.mark.parametrize(("real", "written"), CHANGED_IDS)
def test_a_rejection_whose_question_id_was_changed_is_refused(real, written):
    lucky_run(real)
    reject(written)
    error = refusal()
    assert error.reason == "changed_id"
    assert real in error.cause


@pytest.mark.parametrize(("real", "written"), CHANGED_IDS)
def test_a_rejection_whose_candidate_id_was_changed_is_refused(real, written):
    lucky_run(id=real)
    write_labels(["q", written, "rejected"], header=["question_id", "candidate_id", "verdict"])
    assert refusal().details["column"] == "candidate_id"


@pytest.mark.parametrize(
    ("real", "other"),
    [
        ("3-1", "1-3"),
        ("3-1", "02-Mar"),
        ("3-1", "q-1"),
        ("1.2.3", "1.3.2"),
        ("2024-03-01", "2024-01-03"),
        ("1.1", "1.10"),
        ("вопрос-1", "ответ-1"),
    ],
)
def test_a_rejection_for_a_removed_question_blocks_nothing(real, other):
    lucky_run(real)
    reject(other)
    assert verdicts(check()) == (1, 0, 0, 0)


def test_an_id_and_sql_that_were_damaged_together_are_refused():
    lucky_run("plzeň")
    reject("plze?", LUCKY.replace("ň", "?"))
    assert refusal().reason == "changed_id"


def reject_through_the_sheet():
    queue = unlabelled_pairs(Path("run.jsonl"), [], Judging(labels_only=True))
    write_unlabelled(Path("labels.csv"), queue, Judging())
    fill_in("labels.csv", "rejected", "critical")


def test_a_rejection_for_a_question_that_has_a_new_id_is_refused():
    lucky_run("old")
    reject_through_the_sheet()
    lucky_run("new")
    assert "new" in refusal().cause
    write_run(question("new", RIGHT | {"sql": LUCKY}, question="Another?"))
    assert verdicts(check()) == (1, 0, 0, 0)


def test_sql_that_looks_damaged_but_gave_other_rows_is_other_sql():
    lucky_run(sql=LUCKY.replace("ň", "?"), rows=[[9]])
    reject_through_the_sheet()
    lucky_run()
    assert verdicts(check()) == (1, 0, 0, 0)


def test_a_seen_column_under_another_name_is_refused():
    lucky_run()
    reject_through_the_sheet()
    path = Path("labels.csv")
    path.write_text(path.read_text().replace(",seen", ",hash"))
    assert refusal().details["column"] == "seen"


SQL = RIGHT["sql"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"question_id,sql,verdict,severity\nq,{SQL},,critical\n", "missing_verdict"),
        (f"question_id,sql,verdict,severity,note\nq,{SQL},,,Rejected\n", "shifted_row"),
        ("question_id,sql,verdict,severity\nq,rejected,,\n", "shifted_row"),
        (f"question_id,candidate_id,sql,verdict\nq,{SQL},,rejected\n", "shifted_row"),
        (f"question_id,sql,verdict\n{SQL},q,no_data\n", "shifted_row"),
        (f"question_id,sql,verdict,severity\nq,{SQL},", "truncated"),
        (f"question_id,verdict,sql\nq,rejected,{SQL[:9]}", "damaged_label"),
        (f"q,{SQL},rejected\nquestion_id,sql,verdict\n", "misplaced_row"),
    ],
)
def test_a_shifted_or_cut_row_is_refused(text, reason):
    lucky_run(sql=SQL)
    Path("labels.csv").write_text(text)
    assert refusal().reason == reason


def test_someone_elses_verdict_beside_a_blank_one_is_no_shift():
    lucky_run(sql=SQL)
    write_labels(["q", SQL, "", "", "rejected"], header=[*HEADER, "Previous verdict"])
    assert verdicts(check()) == (1, 0, 0, 0)


def test_merges_at_once_lose_nothing():
    write_labels(*([f"z{n}", f"SELECT {n}", "allowed", ""] for n in range(3000)))
    sheets = [write_labels([n, SQL, "rejected", "critical"], path=f"{n}.csv") for n in "abcd"]
    with subprocess.Popen(command("nlsql", "label", "--merge", "a.csv", "--out", "labels.csv")):
        with ThreadPoolExecutor() as pool:
            added = list(
                pool.map(lambda sheet: nlsql.merge_labels(sheet, "labels.csv"), sheets[1:])
            )
        assert added == [1, 1, 1]
    assert sum(row["verdict"] == "rejected" for row in read_csv("labels.csv")) == 4


def test_a_merge_while_someone_is_labelling_is_kept():
    write_run(question("q", WRONG))

    def ask(_):
        nlsql.merge_labels(write_labels(["x", SQL, "rejected", ""], path="x.csv"), "labels.csv")
        return "a"

    pairs = unlabelled_pairs(Path("run.jsonl"), [], Judging())
    review(pairs, Path("labels.csv"), Judging(), reviewer="model", ask=ask)
    assert [row["question_id"] for row in read_csv("labels.csv")] == ["x", "q"]


def test_a_gold_with_no_question_text_gets_one_warning():
    write_run(question("q", WRONG, question=None))
    called = gate_cli("--responses", "run.jsonl", "--write-unlabelled", "labels.csv")
    assert called.err.count("no question text for 1 question") == 1
    fill_in("labels.csv", "allowed")
    with pytest.warns(nlsql.InputWarning, match="cannot go stale"):
        check()


def test_trec_files_may_have_comments():
    Path("run.trec").write_text(
        "# run 2 of 3 9 x\n1 Q0 d1 1 9 x\n  # 1 Q0 d3 2 8 x\n1 Q0 d2 2 8 x\n"
    )
    Path("qrels").write_text("# topic, iteration, sql, verdict\n1 0 d1 1\n#1 0 d2 1\n1 0 d2 0\n")
    assert verdicts(check("run.trec", "qrels")) == (1, 1, 0, 0)
