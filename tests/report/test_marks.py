"""Rows and columns are marked by the comparator's own equality."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nlsql
from nlsql.scoring.explain import ExcerptRow, exhibits

from gating import freeze_run, question, write_run


def exhibit(snapshot, rule=None, rows=25):
    return exhibits(snapshot, rule=rule, fields={}, rows=rows, candidates=None)[0][1]


def results(gold, pred, **options):
    shown = exhibit(write_run(question("q", {"rows": pred}, gold_rows=gold)), **options)
    return shown.gold.result, shown.pred.result


def row_marks(result):
    return [row.mark for row in result.rows]


@pytest.mark.parametrize(
    ("gold", "pred", "rows", "columns"),
    [
        ([[1], [None]], [[1.0], ["NULL"]], [None, "absent"], ["changed"]),
        ([[1], [2]], [["1"], [2]], ["absent", None], ["changed"]),
        ([[1], [2]], [[1], [1], [2]], [None, "repeated", None], [None]),
        ([[1], [2]], [[2], [1]], [None, None], [None]),
        ([[1, "a"], [2, "b"]], [[1, "b"], [2, "a"]], ["absent", "absent"], [None, None]),
        ([[1, "a"]], [["a", 1]], [None], ["moved", "moved"]),
        ([["a"], ["b"]], [[7, "a"], [8, "b"]], [None, None], ["absent", None]),
        ([["a"], ["b"]], [[7, "a"], [8, "c"]], [None, "absent"], ["absent", "changed"]),
        ([["a", "b"]], [["a b"]], ["absent"], ["absent"]),
        ([], [[1]], ["absent"], [None]),
        ([[1]], [[]], ["absent"], []),
    ],
)
def test_the_marks_on_a_prediction(gold, pred, rows, columns):
    _, result = results(gold, pred)
    assert (row_marks(result), result.columns) == (rows, columns)


def test_order_is_marked_where_it_counts():
    _, result = results([[1], [2], [3]], [[2], [1], [3]], rule="ordered")
    assert row_marks(result) == ["moved", "moved", None]


def test_one_wrong_cell_is_shown_however_far_down_it_is():
    rows = [[n, "x"] for n in range(1000)]
    gold, pred = results(rows, [*rows[:900], [900, "y"], *rows[901:]], rows=5)
    assert [row.number for row in pred.rows] == [1, 2, 3, 4, 901]
    assert pred.rows[-1] == ExcerptRow(901, ["900", "'y'"], "absent", [1])
    assert (gold.marked, pred.marked) == (1, 1)


def test_a_row_is_not_called_absent_from_a_result_that_was_capped():
    run = freeze_run("SELECT 'dowel' UNION SELECT 'awl'", limits=nlsql.Limits(keep_rows=3))
    shown = exhibit(run)
    assert (shown.pred.result.marked, row_marks(shown.pred.result)) == (None, [None, None])
    assert row_marks(shown.gold.result) == [None, "absent", "absent"]


def test_a_match_is_shown_beside_the_gold_that_it_matches():
    others = [{"sql": "SELECT 8", "rows": [[8]]}, {"sql": "SELECT 9", "rows": [[9]]}]
    shown = exhibit(write_run(question("q", {"rows": [[9]]}, gold_alternatives=others)))
    assert (shown.gold_number, shown.gold.sql, shown.pred.result.marked) == (2, "SELECT 9", 0)


CELLS = st.sampled_from([None, "NULL", 1, 1.0, "1", 2.5, "a", "A"])
TABLES = st.integers(1, 3).flatmap(lambda n: st.lists(st.tuples(*[CELLS] * n), max_size=4))


@given(TABLES, TABLES)
def test_something_is_marked_exactly_when_the_bags_of_rows_differ(gold, pred):
    is_marked = any(side.marked or any(side.columns) for side in results(gold, pred))
    assert is_marked == (Counter(gold) != Counter(pred))
