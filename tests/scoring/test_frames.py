"""A frame is judged as its own library's rows would be."""

import datetime as dt
import uuid
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from nlsql import InputError, compare_results

INTS = [0, 1, 127]
FLOATS = [-0.0, 1.5, float("inf")]
DECIMALS = [Decimal("0.10"), Decimal("-2.00"), Decimal("1.25")]
TEXTS = ["", "é", "longer than the twelve bytes of a view"]
BLOBS = [b"", b"\xff", b"longer than the twelve bytes of a view"]
DATES = [dt.date(1, 1, 1), dt.date(1969, 12, 31), dt.date(2024, 2, 29)]
TIMES = [dt.time(0), dt.time(12, 30), dt.time(23, 59, 59)]
STAMPS = [dt.datetime(1969, 12, 31, 23, 59, 59), dt.datetime(1970, 1, 1), dt.datetime(2024, 7, 1)]
INSTANTS = [stamp.replace(tzinfo=dt.UTC) for stamp in STAMPS]
SPANS = [dt.timedelta(seconds=-1), dt.timedelta(0), dt.timedelta(days=400)]
LISTS = [[], [1, None], [2]]
PAIRS = [[1, 2], [3, None], [5, 6]]
STRUCTS = [{"a": 1, "b": "x"}, {"a": None, "b": "y"}, {"a": 3, "b": None}]
UUIDS = [uuid.UUID(int=n) for n in (0, 1, 2**127)]

ARROW = [
    (pa.bool_(), [False, False, True]),
    *((f"{sign}int{bits}", INTS) for sign in ("", "u") for bits in (8, 16, 32, 64)),
    (pa.uint64(), [2**63 - 1, 2**63, 2**64 - 1]),
    *((f"float{bits}", FLOATS) for bits in (16, 32, 64)),
    *((t(5, 2), DECIMALS) for t in (pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256)),
    *((t(), TEXTS) for t in (pa.string, pa.large_string, pa.string_view)),
    *((t(), BLOBS) for t in (pa.binary, pa.large_binary, pa.binary_view)),
    (pa.binary(16), [value.bytes for value in UUIDS]),
    (pa.uuid(), [value.bytes for value in UUIDS]),
    *((t(), DATES) for t in (pa.date32, pa.date64)),
    *((t, TIMES) for t in ("time32[s]", "time32[ms]", "time64[us]", "time64[ns]")),
    *((pa.timestamp(unit), STAMPS) for unit in ("s", "ms", "us", "ns")),
    (pa.timestamp("us", "+05:30"), INSTANTS),
    *((pa.duration(unit), SPANS) for unit in ("s", "ms", "us", "ns")),
    (pa.dictionary(pa.int8(), pa.string()), TEXTS),
    *((t(pa.int32()), LISTS) for t in (pa.list_, pa.large_list)),
    (pa.list_(pa.int64(), 2), PAIRS),
    (pa.struct({"a": pa.int64(), "b": pa.string()}), STRUCTS),
]
POLARS = [
    (pl.Boolean, [False, False, True]),
    *((t, INTS) for t in (pl.Int8, pl.Int32, pl.Int64, pl.UInt16, pl.UInt64)),
    *((t, [0, 1, 2**100]) for t in (pl.Int128, pl.UInt128)),
    *((t, FLOATS) for t in (pl.Float32, pl.Float64)),
    (pl.Decimal(10, 2), DECIMALS),
    *((t, TEXTS) for t in (pl.String, pl.Categorical, pl.Enum(TEXTS))),
    (pl.Binary, BLOBS),
    (pl.Date, DATES),
    (pl.Time, TIMES),
    *((pl.Datetime(unit), STAMPS) for unit in ("ms", "us", "ns")),
    (pl.Datetime("us", "UTC"), INSTANTS),
    (pl.Duration("us"), SPANS),
    (pl.List(pl.Int64), LISTS),
    (pl.List(pl.Null), [[], [None], [None, None]]),
    (pl.Array(pl.Int64, 2), PAIRS),
    (pl.Struct({"a": pl.Int64, "b": pl.String}), STRUCTS),
    (pl.Object, UUIDS),
]


def assert_judged_as(frame, rows):
    assert compare_results(frame, rows, "ordered")
    assert compare_results(rows[1:], frame[1:], "ordered")
    assert compare_results(frame, frame, "ordered")
    assert not compare_results(frame, rows[::-1], "ordered")
    assert not compare_results(frame, frame[:2])


@pytest.mark.parametrize("nulls", [[], [None]], ids=["full", "with NULL"])
@pytest.mark.parametrize(("kind", "values"), ARROW, ids=[str(kind) for kind, _ in ARROW])
def test_an_arrow_column_equals_its_python_values(kind, values, nulls):
    column = pa.array(values + nulls, kind)
    assert_judged_as(pa.table({"x": column}), [(cell,) for cell in column.to_pylist()])


@pytest.mark.parametrize("nulls", [[], [None]], ids=["full", "with NULL"])
@pytest.mark.parametrize(("kind", "values"), POLARS, ids=[str(kind) for kind, _ in POLARS])
def test_a_polars_column_equals_its_python_values(kind, values, nulls):
    frame = pl.Series("x", values + nulls, kind).to_frame()
    assert_judged_as(frame, [(cell,) for cell in values + nulls])


@pytest.mark.parametrize("build", [pl.DataFrame, pa.table])
def test_a_column_of_only_null_has_no_type_to_trip_on(build):
    assert compare_results(build({"a": [1], "b": [None]}), [(1, None)])


def test_names_chunks_and_libraries_do_not_matter():
    table = pa.table({"a": range(60_000), "b": ["x"] * 60_000})
    chunked = pa.concat_tables([table[40_000:], table[:40_000]])
    frame = pl.DataFrame({"n": range(60_000), "s": "x"}).cast({"n": pl.Float64})
    assert compare_results(chunked, frame, "bag")
    assert not compare_results(chunked, frame, "ordered")
    assert not compare_results(chunked, frame.select("s", "n"))


def test_empty_frames_match_whatever_their_widths():
    assert compare_results(pl.DataFrame(schema={"a": pl.Int64, "b": pl.String}), pl.DataFrame())


def test_the_unnamed_index_of_a_pandas_frame_is_no_column():
    assert compare_results(pa.table({"a": [5], "__index_level_0__": [17]}), [(5,)])
    assert compare_results(pd.DataFrame({"a": [5, 6, 7, 8]}).iloc[[3, 0, 1]], [(5,), (6,), (8,)])


@pytest.mark.parametrize("rule", ["ordered", "strict"])
@pytest.mark.parametrize(
    ("index", "keys"),
    [
        (pd.RangeIndex(1, 3, name="id"), [(1,), (2,)]),
        (pd.Index(["x", "y"], name="n"), [("x",), ("y",)]),
        (pd.Index(["x", "y"], name=0), [("x",), ("y",)]),
        (pd.MultiIndex.from_tuples([(1, "x"), (2, "y")], names=["a", "a"]), [(1, "x"), (2, "y")]),
        (pd.MultiIndex.from_tuples([(1, "x"), (2, "y")], names=[None, "b"]), [("x",), ("y",)]),
        (pd.MultiIndex.from_tuples([(1, "x"), (2, "y")], names=[1, 0]), [(1, "x"), (2, "y")]),
    ],
)
def test_a_named_index_is_the_first_columns(index, keys, rule):
    series = pd.Series([5, 6], index, name="n")
    for result in (series, series.to_frame()):
        assert compare_results(result, [(*keys[0], 5), (*keys[1], 6)], rule)
        assert not compare_results(result, [(5,), (6,)], rule)
    assert series.index.names == index.names


def test_a_map_is_a_dictionary():
    maps = pa.array([[(1, "a"), (2, None)], [], None], pa.map_(pa.int8(), pa.string()))
    assert_judged_as(pa.table({"x": maps}), [({2.0: None, 1: "a"},), ({},), (None,)])


@pytest.mark.parametrize(
    "result",
    [
        pa.table({"x": pa.array([[1]], pa.list_view(pa.int8()))}),
        pa.table({"x": pa.array([2**62], pa.timestamp("s"))}),
        pl.LazyFrame({"x": [1]}),
        pl.Series([1]),
    ],
    ids=["list view", "beyond the calendar", "lazy", "series"],
)
def test_what_cannot_be_read_is_refused(result):
    with pytest.raises(InputError) as raised:
        compare_results(result, [])
    assert raised.value.reason == "unsupported_type"


@pytest.mark.parametrize("rule", ["ordered", "strict"])
@pytest.mark.parametrize(("start", "size"), [(0, 63), (0, 64), (0, 65), (3, 128), (67, 200)])
def test_nulls_fall_on_their_rows_in_any_slice(rule, start, size):
    rows = [
        (
            at if at % 3 else None,
            at / 4 if at % 5 else None,
            "x" * (at % 40) or None,
            at % 7 or None,
        )
        for at in range(300)
    ]
    types = [pa.int64(), pa.float64(), pa.string_view(), pa.int8()]
    table = pa.table(list(map(pa.array, zip(*rows, strict=True), types)), names=list("abcd"))
    assert compare_results(table.slice(start, size), rows[start : start + size], rule)
    assert not compare_results(table.slice(start + 1, size), rows[start : start + size], rule)
