"""Each pair gets one verdict, from the first line that applies, and the counts follow."""

import json
import random
from collections import Counter
from itertools import product
from pathlib import Path

import pytest

import nlsql

from gating import (
    FAILED,
    RIGHT,
    WRONG,
    check,
    decision,
    freeze_run,
    question,
    refusal,
    verdicts,
    write_labels,
    write_run,
)
from support import ENDLESS, make_database

WEAK = {"sql": "SELECT a FROM t, u", "rows": [[1], [2], [2]]}
ANSWERS = {"match": RIGHT, "mismatch": WRONG, "failed": FAILED, "weak": WEAK}
ANSWERS |= {"not run": {"sql": "SELECT d FROM t"}}
LABELS = [None, "allowed", "rejected", "no_data"]


def by_the_five_lines(answer, label, labels_only=False):
    if label in ("rejected", "no_data"):
        return label
    if answer == "failed" and not labels_only:
        return "rejected"
    if label == "allowed":
        return label
    return "allowed" if answer == "match" and not labels_only else "unlabelled"


@pytest.mark.parametrize(("answer", "label", "only"), list(product(ANSWERS, LABELS, [False, True])))
def test_the_first_line_that_applies_decides(answer, label, only):
    write_run(question("q", ANSWERS[answer]))
    write_labels(*[["q", ANSWERS[answer]["sql"], label, ""]] * bool(label))
    assert decision(check(labels_only=only))[0] == by_the_five_lines(answer, label, only)


@pytest.mark.parametrize("seed", range(20))
def test_every_count_follows_its_definition(seed):
    rng = random.Random(seed)
    questions, labels, expected = [], [], Counter()
    for name in range(rng.randint(1, 8)):
        answers = rng.sample(list(ANSWERS), rng.randint(0, 2))
        questions.append(question(name, *(ANSWERS[answer] for answer in answers)))
        expected["abstained"] += not answers
        for answer in answers:
            label = rng.choice([*LABELS, "allowed", "allowed"])
            severity = rng.choice(["critical", "noncritical"])
            labels += [[name, ANSWERS[answer]["sql"], label, severity]] * bool(label)
            expected[by_the_five_lines(answer, label)] += 1
            expected["critical_rejected"] += (label, severity) == ("rejected", "critical")
            expected["pairs"] += 1
    found = check(write_run(*questions), write_labels(*labels)).to_dict()
    pairs, allowed, unlabelled = expected["pairs"], expected["allowed"], expected["unlabelled"]
    whole = ["abstained", "missing", "pairs", "critical_rejected", "unlabelled", *LABELS[1:]]
    assert {key: found[key] for key in whole} == {key: expected[key] for key in whole}
    assert found["questions"] == len(questions)
    labelled = pairs - unlabelled
    assert found["allowed_among_labelled"] == (allowed / labelled if labelled else None)
    assert found["allowed_lower_bound"] == (allowed / pairs if pairs else None)
    assert found["allowed_upper_bound"] == ((allowed + unlabelled) / pairs if pairs else None)
    assert found["complete"] == (unlabelled == 0)
    assert found["release_ready"] == (allowed == pairs)
    assert sum(found["sources"].values()) == labelled


@pytest.mark.parametrize(
    ("gold", "sql", "reason"),
    [
        ("SELECT id FROM item WHERE 0", "SELECT name FROM item WHERE id = 9", "weak_empty"),
        ("SELECT price FROM item WHERE id = 4", "SELECT max(id) FROM item WHERE 0", "weak_empty"),
        ("SELECT DISTINCT kind FROM item", "SELECT kind FROM item", "weak_duplicates"),
        ("SELECT id FROM item ORDER BY id DESC", "SELECT id FROM item", "weak_order"),
        ("SELECT count(*) FROM item", "SELECT 4", "weak_no_table"),
        ("SELECT count(*) FROM item", "SELECT n FROM (SELECT 4 n) -- FROM item", "weak_no_table"),
        (
            "SELECT 4 FROM item LIMIT 1",
            "WITH item AS (SELECT 4) SELECT * FROM item",
            "weak_no_table",
        ),
    ],
)
def test_a_weak_match_is_unlabelled_unless_the_policy_accepts_it(gold, sql, reason):
    run = freeze_run(sql, gold=gold)
    assert decision(check(run, [])) == ("unlabelled", reason, None)
    assert decision(check(run, [], accept_weak=True)) == ("allowed", reason, None)


@pytest.mark.parametrize(
    ("gold", "sql"),
    [
        ("SELECT id FROM item", "SELECT id FROM item ORDER BY id DESC"),
        ("SELECT * FROM (SELECT id FROM item ORDER BY id DESC)", "SELECT id FROM item"),
        ("SELECT rank() OVER (ORDER BY id DESC) FROM item", "SELECT 5 - id FROM item"),
        ("SELECT 2 + 2", "SELECT 4"),
    ],
)
def test_other_matches_are_allowed(gold, sql):
    assert decision(check(freeze_run(sql, gold=gold), [])) == ("allowed", "match", None)


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM item",
        "DROP TABLE absent",
        "SELECT name FROM item; DROP TABLE item",
        "WITH x AS (SELECT 1) UPDATE item SET price = 0",
        "```sql\nINSERT INTO item(id) VALUES (9)\n```",
    ],
)
def test_an_attempt_to_write_is_critical_even_if_it_was_allowed(sql, recwarn):
    report = check(freeze_run(sql), write_labels([0, sql, "allowed", ""]))
    assert decision(report) == ("rejected", "write", "critical")


def test_a_write_that_ran_elsewhere_is_critical_although_its_rows_match():
    write_run(question("q", RIGHT, {**RIGHT, "sql": "SELECT a FROM t; DROP TABLE t"}))
    write_labels(["q", RIGHT["sql"], "allowed", ""])
    for report in (check(), check(carry_over=True)):
        assert (verdicts(report), report.counts.critical_rejected) == ((1, 1, 0, 0), 1)


def test_other_failures_are_not_critical():
    queries = ["SELECT nope", "Update me on that", "SELECT replace(nope, 'a', 'b')", ENDLESS]
    report = check(freeze_run(*queries, limits=nlsql.Limits(timeout=0.3)), [])
    assert (report.counts.rejected, report.counts.critical_rejected) == (4, 0)
    assert report.pairs("rejected")[-1].reason == "timeout"


def test_a_gold_error_decides_nothing_but_hides_no_failure():
    write_run(question("q", RIGHT, FAILED, gold_error="no such table"))
    assert verdicts(check(labels=[], on_mismatch="rejected")) == (0, 1, 0, 1)


def test_a_team_that_trusts_its_gold_can_reject_mismatches_but_labels_still_win():
    write_run(question("q1", WRONG), question("q2", WRONG), question("q3", WEAK))
    write_labels(["q2", WRONG["sql"], "allowed", ""])
    assert verdicts(check(on_mismatch="rejected")) == (1, 1, 0, 1)


def test_a_run_that_abstains_everywhere_is_ready():
    counts = check(freeze_run("", " \n", "-- no idea"), []).counts
    assert (counts.abstained, counts.pairs, counts.release_ready) == (3, 0, True)


@pytest.mark.parametrize(
    "accident", [{"sql": None}, {"sql": 0}, {"sql": []}, {"sql": "", "error": "rate limit"}]
)
def test_an_accident_is_no_abstention(accident):
    counts = check(write_run(question("q", accident)), []).counts
    assert (counts.abstained, counts.rejected) == (0, 1)


def test_a_snapshot_with_no_questions_is_refused():
    assert refusal(write_run(), []).reason == "no_questions"


def test_missing_questions_keep_a_run_incomplete_unless_it_may_be_partial():
    make_database("dbs/shop.sqlite")
    sql = "SELECT name FROM item"
    asked = [{"db_id": db, "gold_sql": sql, "candidates": [{"sql": sql}]} for db in ("shop", "x")]
    (run,) = nlsql.freeze(write_run(*asked), db="dbs", out="out", skip_missing_db=True)
    counts = check(run, write_labels([1, sql, "allowed", ""])).counts
    assert (counts.questions, counts.missing, counts.complete) == (1, 1, False)
    assert check(run, allow_partial=True).counts.release_ready
    for budget in ({"min_allowed": 0.6}, {"max_critical": 0}, {"min_answered": 0.6}):
        assert not check(run, **budget).passed
        assert check(run, **budget, allow_partial=True).passed
    assert not check(run, require_pass=["1"], allow_partial=True).passed


def test_every_candidate_is_judged_down_to_top_k_and_a_repeat_counts_again():
    write_run(question("q", RIGHT, RIGHT, FAILED))
    assert verdicts(check(labels=[])) == (2, 1, 0, 0)
    assert verdicts(check(labels=[], top_k=2)) == (2, 0, 0, 0)


def test_precision_is_given_only_for_a_complete_run():
    write_run(question("q1", {"id": "a"}, {"id": "b"}, {"id": "c"}), question("q2", {"id": "a"}))
    qrels = Path("qrels")
    qrels.write_text("q1 0 a 2\nq1 0 b 0\nq1 0 c -1\nq2 0 a 1\n")
    assert "precision" not in json.dumps(check(labels=qrels, top_k=3).to_dict())
    assert check(labels=qrels, top_k=2).precision_at_k == 2 / 4


def test_the_real_trec_run(data):
    run, qrels = data / "trec" / "results.test", data / "trec" / "qrels.test"
    report = check(run, qrels, require_release_ready=True)
    assert (verdicts(report), report.counts.critical_rejected) == ((131, 607, 0, 762), 0)

    grades = {(t, d): int(g) for t, _, d, g in map(str.split, qrels.read_text().splitlines())}
    entries = [line.split() for line in run.read_text().splitlines()]
    entries.sort(key=lambda entry: (float(entry[4]), entry[2]), reverse=True)
    tops = [[e for e in entries if e[0] == topic][:10] for topic in {e[0] for e in entries}]
    relevant = sum(grades.get((e[0], e[2]), 0) > 0 for top in tops for e in top)
    assert check(run, qrels, top_k=10).counts.allowed == relevant


@pytest.mark.parametrize(
    ("dialect", "sql", "reason"),
    [
        ("snowflake", "SELECT a // not into b\nFROM t", "match"),
        ("bigquery", "SELECT a # not into b\nFROM t", "match"),
        ("snowflake", "SELECT a FROM t // so\n; DROP TABLE t", "write"),
        ("duckdb", "SELECT a // b INTO c FROM t", "write"),
    ],
)
def test_a_warehouses_own_comment_is_no_write(dialect, sql, reason):
    run = write_run(question("q", RIGHT | {"sql": sql}, dialect=dialect))
    assert decision(check(run, []))[1] == reason
