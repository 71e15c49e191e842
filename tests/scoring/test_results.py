"""`compare_results` on Python's values, against Python's own equality."""

import datetime as dt
import sqlite3
import sys
import threading
import uuid
from collections import Counter
from contextlib import closing, suppress
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nlsql import InputError, compare_results

ORACLES = {"bird": set, "bag": Counter, "ordered": list}

ZONES = st.sampled_from(
    [None, dt.UTC, *(dt.timezone(dt.timedelta(seconds=s)) for s in (19_800, -28_800, 37))]
)
EDGES = st.builds(
    lambda sign, power, step: sign * 2**power + step,
    st.sampled_from([1, -1]),
    st.sampled_from([0, 53, 63, 64, 100]),
    st.integers(-2, 2),
)
NUMBERS = EDGES | st.floats(allow_nan=False) | st.decimals(allow_nan=False) | st.booleans()
CELLS = st.one_of(
    NUMBERS,
    st.none(),
    st.text(st.characters(), max_size=4),
    st.binary(max_size=4),
    st.dates(),
    st.times(timezones=ZONES),
    st.datetimes(timezones=ZONES),
    st.timedeltas(),
    st.uuids(),
)


def lookalikes(value):
    """The value in other types and zones: some are equal to it, and some only nearly."""
    conversions = [int, float, bool, str, Decimal, lambda v: Decimal(str(v)), lambda v: v + 1]
    if isinstance(value, str):
        conversions = [str.upper, str.strip, str.encode]
    elif isinstance(value, dt.datetime):
        conversions = [str, dt.datetime.date, lambda v: v.replace(tzinfo=dt.UTC)]
        conversions += [lambda v: v.astimezone(dt.UTC)] if value.tzinfo else []
    elif isinstance(value, dt.date):
        conversions = [str, lambda v: dt.datetime.combine(v, dt.time())]
    elif isinstance(value, dt.time):
        conversions = [str, lambda v: v.replace(tzinfo=dt.UTC)]
    elif isinstance(value, dt.timedelta):
        conversions = [dt.timedelta.total_seconds, abs]
    elif isinstance(value, uuid.UUID):
        conversions = [str, int, lambda v: v.bytes]
    found = [value]
    for convert in conversions:
        with suppress(ArithmeticError, TypeError, ValueError):
            found.append(convert(value))
    return found


@st.composite
def near_results(draw):
    """Two results drawn from the same few rows, so that they often match."""
    rows = draw(st.lists(st.lists(CELLS, min_size=1, max_size=2), min_size=1, max_size=3))
    rows = [tuple(row) for row in rows]
    rows.append(tuple(draw(st.sampled_from(lookalikes(cell))) for cell in rows[0]))
    result = st.lists(st.sampled_from(rows), max_size=4)
    return draw(result), draw(result)


@settings(max_examples=500)
@given(NUMBERS | CELLS)
def test_two_cells_match_when_python_finds_them_equal(cell):
    for one in lookalikes(cell):
        for other in lookalikes(cell):
            assert compare_results([(one,)], [(other,)]).match == (one == other), (one, other)


@settings(max_examples=300)
@given(near_results())
def test_each_rule_agrees_with_its_python_collection(results):
    gold, pred = results
    for rule, collect in ORACLES.items():
        assert compare_results(gold, pred, rule).match == (collect(gold) == collect(pred))


@pytest.mark.parametrize(
    ("gold", "pred"),
    [
        ((2**53 + 1,), (float(2**53 + 1),)),
        ((2**63 - 1,), (float(2**63 - 1),)),
        ((Decimal("0.1"),), (0.1,)),
        (("é",), ("e\u0301",)),
        (("ab", "c"), ("a", "bc")),
        ((1, 2), (2, 1)),
        ((1,), (1, None)),
        ((None,), ("",)),
        (("x" * 2000 + "a",), ("x" * 2000 + "b",)),
        (([1, 2],), (1, 2)),
        (({1: "a"},), ({"1": "a"},)),
    ],
)
def test_rows_that_look_alike_differ(gold, pred):
    assert not compare_results([gold], [pred])


@pytest.mark.parametrize(
    ("gold", "pred"),
    [
        (-0.0, False),
        (10**5000, Decimal("1e5000")),
        (float("nan"), Decimal("NaN")),
        (b"ab", memoryview(b"ab")),
        ([1, None], (1.0, None)),
        ({"a": 1, 2: 3}, {2.0: 3, "a": True}),
        (np.int32(3), np.float32(3)),
        (np.datetime64("2020-01-02T03", "us"), dt.datetime(2020, 1, 2, 3)),
    ],
    ids=lambda cell: type(cell).__name__,
)
def test_one_value_matches_in_another_type(gold, pred):
    assert compare_results([(gold,)], [(pred,)])


def test_a_long_result_is_judged_on_every_row():
    gold = [(n % 40_000, "x") for n in range(100_000)]
    assert compare_results(gold, gold[:40_000][::-1])
    assert not compare_results(gold, gold[:39_999])
    assert compare_results(gold, gold[::-1], "bag")
    assert not compare_results(gold, [*gold[:-2], gold[-1], gold[-2]], "ordered")


def test_a_cursor_is_a_result():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.row_factory = sqlite3.Row
        compared = compare_results(connection.execute("VALUES (1, 'a'), (1, 'a')"), [[1, "a"]])
    assert (compared.match, compared.gold_rows, compared.pred_rows) == (True, 2, 1)


@pytest.mark.parametrize(
    "result",
    [
        None,
        "",
        ["ab"],
        [bytearray(b"a")],
        [1],
        [{"a": 1}],
        [(object(),)],
        [(np.datetime64(5, "ns"),)],
    ],
)
def test_what_is_no_result_is_refused_and_never_judged(result):
    with pytest.raises(InputError) as raised:
        compare_results(result, [])
    assert raised.value.reason == "unsupported_type"


def test_an_unknown_rule_is_refused_with_the_known_ones():
    with pytest.raises(InputError, match="bird"):
        compare_results([], [], "birb")


@pytest.mark.parametrize("build", [list, lambda rows: pl.DataFrame(rows, orient="row")])
def test_other_threads_run_during_a_comparison(build):
    result = build([(n, "x") for n in range(200_000)])
    compare_results(result, result)
    ready, other_ran = threading.Lock(), threading.Event()
    ready.acquire()
    other = threading.Thread(target=lambda: ready.acquire() and other_ran.set())
    other.start()
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Only a release of the GIL now lets the other thread in.
    try:
        ready.release()
        ran = any(compare_results(result, result) and other_ran.is_set() for _ in range(100))
    finally:
        sys.setswitchinterval(usual)
        other.join()
    assert ran
