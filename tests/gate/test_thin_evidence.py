"""A match that proves little waits for a label, and a label is not stretched over new data."""

import re
from pathlib import Path

import pytest

import nlsql
from nlsql.labels.judging import Judging
from nlsql.labels.queue import unlabelled_pairs
from nlsql.labels.sheet import write_unlabelled

from gating import check, decision, fill_in, freeze_run, question, write_run


def run_of(gold, rows, sql="SELECT b FROM t"):
    return write_run(question("q", {"sql": sql, "rows": rows}, gold_rows=gold))


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ([[0]], "weak_zero"),
        ([[0.0, None, False]], "weak_zero"),
        ([[{"$decimal": "0.00"}] * 20], "weak_zero"),
        ([[None]], "weak_empty"),
        ([[0, 1]], "match"),
        ([[0], [0]], "match"),
        ([["0"]], "match"),
    ],
)
def test_a_lone_row_of_zeros_is_a_weak_match(rows, reason):
    run_of(rows, rows)
    assert decision(check(labels=()))[1] == reason
    assert nlsql.score("run.jsonl").matched == 1


def test_zeros_are_known_with_no_rows_kept():
    none = "SELECT COUNT(*), SUM(price) FROM item WHERE id > "
    run = freeze_run(none + "8", gold=none + "9", limits=nlsql.Limits(keep_rows=0))
    assert nlsql.score(run).weak["zero"] == 1


@pytest.mark.parametrize("rule", ["strict", "lenient"])
@pytest.mark.parametrize(
    ("gold", "given", "reason"),
    [
        (4_250_081.35, 4_250_084.60, "weak_tolerance"),
        (4_250_081.35, 4_250_081.36, "weak_tolerance"),
        (4_250_081.35, 4_250_081.350000001, "match"),
        (0.3, 0.1 + 0.2, "match"),
        (0.1, 0.10000000149011612, "match"),
    ],
)
def test_a_match_that_needs_more_than_float_noise_is_weak(rule, gold, given, reason):
    run_of([["a", gold], ["b", 1]], [["b", 1], ["a", given]])
    assert decision(check(labels=(), rule=rule))[1] == reason
    assert nlsql.score("run.jsonl", rule=rule).matched == 1


def test_the_tolerance_of_spider2_is_weak_too():
    run_of([[0.004]], [[0.012]])
    assert decision(check(labels=(), rule="spider2"))[1] == "weak_tolerance"


def allow(run="run.jsonl"):
    write_unlabelled(Path("labels.csv"), unlabelled_pairs(Path(run), [], Judging()), Judging())
    fill_in("labels.csv", "allowed")


def forget_the_gold_result():
    """As the first release wrote its labels."""
    path = Path("labels.csv")
    path.write_text(re.sub("-g[0-9a-f]{12}", "", path.read_text()))


def test_carry_over_needs_the_same_gold_result():
    run_of([[30.004]], [[30]])
    allow()
    run_of([[30.004]], [[30]], "SELECT c FROM t")
    assert decision(check(carry_over=True))[1] == "carry_over"
    run_of([[5030.004]], [[30]], "SELECT c FROM t")
    assert decision(check(carry_over=True))[1] == "mismatch"


def test_an_old_label_carries_over_only_where_the_data_is_known_to_be_the_same():
    run_of([[30.004]], [[30]])
    allow()
    forget_the_gold_result()
    run_of([[5030.004]], [[30]], "SELECT c FROM t")
    assert decision(check(carry_over=True))[1] == "mismatch"

    Path("labels.csv").unlink()
    allow(freeze_run("SELECT name, id FROM item"))
    forget_the_gold_result()
    reworded = freeze_run("SELECT name, id + 0 FROM item")
    assert decision(check(reworded, carry_over=True))[1] == "carry_over"


def test_zeros_never_carry_an_allowed_label():
    run_of([[0]], [[0]])
    allow()
    run_of([[0]], [[0]], "SELECT c FROM t")
    assert decision(check(carry_over=True))[1] == "weak_zero"


def test_a_change_in_the_golds_result_is_a_changed_result():
    run_of([[30.004]], [[30]])
    allow()
    run_of([[5030.004]], [[30]])
    assert check().to_dict()["changed_results"] == 1
    assert decision(check(stale_on_result_change=True))[1] == "stale_label"
