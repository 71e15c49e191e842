"""Small runs and labels, for the tests of the gate and of labelling."""

from pathlib import Path

import pytest

import gate
import nlsql

from support import make_database, read_csv, write_csv, write_jsonl

GOLD = "SELECT a FROM t"
RIGHT = {"sql": "SELECT t.a FROM t", "rows": [[1], [2]]}
WRONG = {"sql": "SELECT b FROM t", "rows": [[3]]}
FAILED = {"sql": "SELECT c FROM t", "error": "no such column: c"}
HEADER = ["question_id", "sql", "verdict", "severity"]
FILES = ("--responses", "run.jsonl", "--labels", "labels.csv")


def question(name, *candidates, **fields):
    gold = {"gold_sql": GOLD, "gold_rows": [[1], [2]]}
    return {
        "question_id": name,
        "question": "Which?",
        **gold,
        "candidates": list(candidates),
        **fields,
    }


def write_run(*questions, path="run.jsonl"):
    return write_jsonl(path, questions)


def write_labels(*rows, header=HEADER, path="labels.csv"):
    return write_csv(path, [header, *rows])


def freeze_run(*queries, gold="SELECT name FROM item", **options):
    """Runs each query against `gold`, as the questions 0, 1 and so on."""
    if not Path("shop.sqlite").exists():
        make_database("shop.sqlite")
    asked = {"question": "Which?", "gold_sql": gold}
    run = write_jsonl("raw.jsonl", [asked | {"candidates": [{"sql": q}]} for q in queries])
    return nlsql.freeze(run, db="shop.sqlite", out="frozen", cache=False, **options)[0]


def check(responses="run.jsonl", labels="labels.csv", **policy):
    return gate.check(responses, labels, gate.Policy(**policy))


def verdicts(report):
    """Allowed, rejected, no_data and unlabelled pairs."""
    counts = report.counts
    return counts.allowed, counts.rejected, counts.no_data, counts.unlabelled


def decision(report):
    """The verdict, reason and severity of a run's only pair."""
    ((only, _),) = report.evidence.tally.decisions
    return only.verdict, only.reason, only.severity


def refusal(*arguments, by=check, **options):
    with pytest.raises(nlsql.InputError) as caught:
        by(*arguments, **options)
    return caught.value


def fill_in(path, verdict, severity=""):
    """Gives every row of a labels file this verdict."""
    rows = [row | {"verdict": verdict, "severity": severity} for row in read_csv(path)]
    return write_csv(path, [list(rows[0]), *(row.values() for row in rows)])
