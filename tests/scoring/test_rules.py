"""Each rule against a plain, slow statement of it."""

import io
import math
import random
from decimal import Decimal
from itertools import permutations

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nlsql

from benchmarks.peers import spider_match
from support import write_jsonl


@st.composite
def near_pairs(draw, cells):
    """A result, and one that is made from it by a few changes."""
    width = draw(st.integers(1, 3))
    row = st.lists(st.sampled_from(cells), min_size=width, max_size=width)
    gold = draw(st.lists(row, max_size=4))
    pred = [list(cells) for cells in draw(st.permutations(gold) | st.just(gold))]
    pred += draw(st.lists(st.sampled_from(pred).map(list) | row if pred else row, max_size=1))
    for _ in range(draw(st.integers(0, 2)) if pred else 0):
        draw(st.sampled_from(pred))[draw(st.integers(0, width - 1))] = draw(st.sampled_from(cells))
    columns = st.lists(st.integers(0, width - 1), min_size=1, max_size=4)
    order = draw(st.just(range(width)) | st.permutations(range(width)) | columns)
    return [tuple(row) for row in gold], [tuple(row[at] for at in order) for row in pred]


EXACT = [None, 1, 1.0, 10, 1.5, 1e16, 1e-5, -0.0, 0, "1", "a", b"a'"]
# Each is close to its neighbours, and not to theirs.
CLOSE = [1.5, 1.5 * (1 + 8e-7), 1.5 * (1 + 16e-7), 10**7, 10**7 + 1, 10**7 + 0.5, "a", None]


def are_close(gold, pred):
    def is_close(a, b):
        if not all(isinstance(cell, int | float) for cell in (a, b)) or a % 1 == b % 1 == 0:
            return a == b
        return math.isclose(a, b, rel_tol=1e-6)

    return len(gold) == len(pred) and all(map(is_close, gold, pred))


@settings(max_examples=600)
@given(near_pairs(EXACT), st.booleans())
def test_spider_is_the_scripts_match(pair, is_ordered):
    sql = "SELECT * FROM (SELECT 1 order by 1)" if is_ordered else "SELECT 1 ORDER  BY 1"
    found = nlsql.compare_results(*pair, "spider", gold_sql=sql)
    assert found.match == spider_match(*pair, is_ordered)


def test_spider_keeps_its_quirk():
    assert not nlsql.compare_results([(1, 10)], [(1.0, 10)], "spider").match
    assert nlsql.compare_results([(1, 20)], [(20, 1.0)], "spider").match


@settings(max_examples=600)
@given(near_pairs(CLOSE[:3]) | near_pairs(CLOSE))
def test_strict_pairs_rows_one_to_one(pair):
    gold, pred = pair
    pairings = (all(map(are_close, gold, order)) for order in permutations(pred))
    expected = len(gold) == len(pred) and any(pairings)
    assert nlsql.compare_results(gold, pred, "strict").match == expected


@settings(max_examples=600)
@given(near_pairs(CLOSE[:3]) | near_pairs(CLOSE))
def test_lenient_finds_the_golds_rows_in_any_columns(pair):
    def covers(rows, others):
        return all(any(are_close(row, other) for other in others) for row in rows)

    gold, pred = pair
    choices = permutations(range(len(pred[0])), len(gold[0])) if gold and pred else ()
    views = ([tuple(row[at] for at in chosen) for row in pred] for chosen in choices)
    expected = gold == pred or any(covers(gold, view) and covers(view, gold) for view in views)
    assert nlsql.compare_results(gold, pred, "lenient").match == expected


@pytest.mark.parametrize("rule", ["strict", "lenient"])
def test_the_tolerance_has_no_grid_and_spans_types(rule):
    gold = [(0.12345649999999,), (100.0,), (42.0,), (Decimal("0.35"),)]
    pred = pl.DataFrame({"v": [42 - 1e-11, 35 * 0.01, 100 - 1e-11, 0.12345650000001]})
    assert nlsql.compare_results(gold, pred, rule).match
    assert not nlsql.compare_results([(10**9,)], [(10**9 + 1,)], rule).match


@pytest.mark.parametrize(
    ("order_by", "order", "outcome"),
    [
        ("firings DESC", [1, 0, 2], "match"),
        ("2 DESC", [1, 0, 2], "match"),
        ("k.firings DESC", [2, 0, 1], "mismatch"),
        ("firings DESC, name", [1, 0, 2], "mismatch"),
        ("site", [0, 1, 2], "match"),
        ("site", [1, 0, 2], "undecided"),
        ("site", [0, 1, 1], "mismatch"),
    ],
)
def test_strict_lets_only_tied_rows_move(order_by, order, outcome):
    rows = [["ash", 9], ["birch", 9], ["cedar", 4]]
    line = {
        "gold_sql": f"SELECT name, firings FROM kiln k ORDER BY {order_by}",
        "gold_rows": rows,
        "candidates": [{"rows": [rows[at] for at in order]}],
    }
    run = nlsql.score(write_jsonl("run.jsonl", [line]), rule="strict")
    assert (run.outcomes[outcome], sum(run.weak.values())) == (1, 0)


@pytest.mark.parametrize("rule", ["spider", "lenient"])
@pytest.mark.parametrize("shape", ["identity", "coins", "equal"])
def test_thirty_columns_that_look_alike_are_decided(rule, shape):
    rng = random.Random(1)
    columns = {
        "identity": [[int(row == column) for row in range(30)] for column in range(30)],
        "coins": [rng.sample([0, 1] * 100, 200) for _ in range(30)],
        "equal": [[0, 1, 2]] * 29 + [[2, 1, 0]],
    }[shape]
    gold = list(zip(*columns, strict=True))
    shuffled = rng.sample(columns, 30)
    assert nlsql.compare_results(gold, list(zip(*shuffled, strict=True))[::-1], rule).match
    shuffled[7] = shuffled[7][1:] + shuffled[7][:1]
    wrong = nlsql.compare_results(gold, list(zip(*shuffled, strict=True)), rule)
    assert (wrong.match, wrong.undecided) == (False, False)


def test_soft_f1_scores_cells_by_the_position_of_their_row():
    gold, pred = [("a", 1), ("b", 2), ("b", 2), ("c", 3)], [(1, "a", "x"), ("b", 9, None)]
    # Found: 1 + 1/2. Surplus: 1/2 + 1. Lacking: 1/2, and the unpaired row.
    assert nlsql.compare_results(gold, pred, "soft-f1").score == pytest.approx(0.5)
    assert nlsql.compare_results([], [], "soft-f1").score == 1
    assert nlsql.compare_results(gold, [], "soft-f1").score == 0


def pandas_columns(rows, ignore_order):
    frame = pd.read_csv(io.StringIO(pd.DataFrame(rows, dtype=object).to_csv(index=False)))
    frame = frame.astype({name: object for name in frame if frame[name].dtype == "str"})
    columns = frame.fillna(0).transpose().to_numpy().tolist()

    def as_text(cell):
        return str(cell), isinstance(cell, int | float)

    return [sorted(column, key=as_text) if ignore_order else column for column in columns]


@settings(max_examples=300)
@given(near_pairs([None, 0, 2, 10, 2.004, 9.999, "2", "NA", "x", True]), st.booleans())
def test_spider2_infers_types_as_pandas_does(pair, ignore_order):
    def is_equal(a, b):
        are_numbers = isinstance(a, int | float) and isinstance(b, int | float)
        return math.isclose(a, b, abs_tol=0.01) if are_numbers else a == b

    gold, pred = pair
    expected = len(gold) == len(pred)
    if expected and gold:
        offered = pandas_columns(pred, ignore_order)
        expected = all(
            any(all(map(is_equal, wanted, column)) for column in offered)
            for wanted in pandas_columns(gold, ignore_order)
        )
    sql = None if ignore_order else "SELECT 1 ORDER BY 1"
    assert nlsql.compare_results(gold, pred, "spider2", gold_sql=sql).match == expected


@pytest.mark.parametrize(
    ("ratio", "reward"), [(2, 1.25), (1.99, 1), (0.5, 0.75), (0.3, 0.5), (0.1, 0.25)]
)
def test_r_ves_rewards_a_right_answer_by_its_time(ratio, reward):
    lines = [
        {"gold_rows": [[1]], "candidates": [{"rows": [[value]], "time_ratio": ratio}]}
        for value in (1, 2)
    ]
    run = nlsql.score(write_jsonl("run.jsonl", lines), rule="r-ves")
    assert run.score == pytest.approx(math.sqrt(reward) / 2)
