"""Rows that a driver hands over as Arrow."""

import subprocess
import sys
import threading
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import nlsql
from nlsql import _core
from nlsql.engines.cells import comparable
from nlsql.snapshot.file import read_snapshot

from support import read_jsonl, write_jsonl

AS_THE_DRIVER_GIVES = """
    true; 1::tinyint; 18446744073709551615::ubigint; 0.1::float; 'nan'::double; 'é'; 'a'::blob; NULL
    -1::hugeint; 170141183460469231731687303715884105727::hugeint; ~0::uhugeint
    1.50::decimal(4, 2); -0.05::decimal(18, 3); 12345678901234567890.12::decimal(38, 2)
    7::decimal(9, 0)
    interval '14 months -3 days 5 microseconds'; interval 3000000 hours; -interval 3000001 hours
    '6ba7b810-9dad-11d1-80b4-00c04fd430c8'::uuid; 'f0000000-0000-0000-0000-000000000001'::uuid
    time '12:00:00.5'; timetz '12:00:00+05:30:10'; timetz '01:00:00-08'; date '0001-01-01'
    timestamp '1969-12-31 23:59:59.5'; timestamp_s '2020-01-01'
    timestamp_ms '2020-01-01 00:00:00.5'
    timestamp_ns '2020-01-01 00:00:00.000001'; timestamptz '2020-01-01 00:00:00+02'
    'b'::enum('a', 'b'); ['b'::enum('a', 'b')]; '0101'::bit; '111100001'::bit; '{"a": 1}'::json
    map {1: true}; map {'a': [1.5]}; map {[1]: 2}; map {date '2020-01-01': NULL}; map {}
    {'a': 1::hugeint, 'b': {'c': NULL}}; (1, 'a'); [(1, true)]; [1, NULL]::int[2]; [NULL]; []
    union_value(b := 'x')::union(a int, b text); [union_value(a := 1)::union(a int, b text)]
    1::variant; (-300)::variant; 1.5::variant; 0.1::double::variant; repeat('x', 99)::variant
    {'b': [1, NULL], 'a': {'c': date '2020-01-01', 'd': true}}::variant; range(300)::variant
"""
BEYOND_PYTHON = {
    "'infinity'::date": {"<date>": "infinity"},
    "['-infinity'::date]": [{"<date>": "-infinity"}],
    "'infinity'::timestamp_ns": {"<timestamp>": "infinity"},
    "'-infinity'::timestamp_s": {"<timestamp>": "-infinity"},
    "'infinity'::timestamptz": {"<timestamptz>": "infinity"},
    "date '0044-03-15 (BC)'": {"$date": "-0043-03-15"},
    "timestamp '12345-01-01'": {"$timestamp": "+12345-01-01T00:00:00"},
    "date '500000-01-01'": {"<date>": "epoch +181901722 days"},
    "timestamp_ns '2024-01-01 00:00:00.000000678'": {"$timestamp": "2024-01-01T00:00:00.000000678"},
    "'12:00:00.123456789'::time_ns": {"$time": "12:00:00.123456789"},
    "time '24:00:00'": {"<time>": "24:00:00"},
    "interval 100000000 years": {"$interval": str(100000000 * 360 * 86400)},
    "(-5)::bignum": -5,
    f"'{10**45}'::bignum": {"$decimal": str(10**45)},
}


def recorded(rows, **limits):
    recorder = _core.RowRecorder(nlsql.Limits(**limits))
    recorder.add(map(comparable, rows), 10**9)
    return recorder.finish([])


def test_duckdbs_values_have_the_digests_of_its_python_values(duckdb, execute):
    values = AS_THE_DRIVER_GIVES.strip().replace("\n", ";").split(";")
    queries = [f"SELECT if(i = 1, NULL, [{value}])[1] FROM range(3) r(i)" for value in values]
    frozen = execute(*queries, db=duckdb.url("shop"))
    with duckdb.driver.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        expected = [recorded(connection.execute(sql).fetchall()) for sql in queries]
    assert [
        (value, own)
        for value, own, rows in zip(values, frozen, expected, strict=True)
        if own.get("frozen", {}).get("digests", {}).get("ordered") != rows.digests.ordered
    ] == []


def test_values_that_python_cannot_hold_are_kept(duckdb, execute):
    values = BEYOND_PYTHON | {"-0.050": {"$decimal": "-0.050"}, "true": True}
    [frozen] = execute(f"SELECT {', '.join(values)}", db=duckdb.url("shop"))
    assert frozen["rows"] == [list(values.values())]
    read = read_snapshot(Path("out/run.jsonl")).questions[0].candidates[0].result
    assert _core.record_rows(read.kept, nlsql.Limits()).digests == read.digests


@pytest.mark.parametrize("keep_rows", [0, 1500, 9000])
def test_any_drivers_batches_are_recorded_as_its_rows_would_be(keep_rows):
    table = pa.table({"__index_level_0__": range(5000), "b": ["x", None] * 2500})
    chunked = pa.concat_tables([table[:7], table[:0], table[7:]])
    rows = zip(*table.to_pydict().values(), strict=True)
    batches = _core.ArrowBatches(chunked, "standard")
    assert batches.columns == table.column_names
    assert recorded(batches, keep_rows=keep_rows) == recorded(rows, keep_rows=keep_rows)


def assert_hashed_as_kept(array):
    """Rows that are not kept are encoded straight from Arrow's buffers."""
    table = pa.table({"a": array})[1:]
    hashed, kept = (recorded(_core.ArrowBatches(table, "duckdb"), keep_rows=n) for n in (0, 999))
    assert hashed.digests == kept.digests


_EDGES = st.builds(lambda power, step: 2**power + step, st.integers(0, 64), st.integers(-1, 1))


@given(
    st.lists(st.tuples(st.integers(-999, 999) | _EDGES, st.sampled_from([1, -1, 5, 10]))),
    st.integers(0, 30),
)
@example([(2**53 - 1, 5), (2**53 + 1, 5), (2**63, -1), (0, 1)], 1)
def test_a_decimal_is_hashed_as_it_is_kept(numbers, scale):
    digits = [n * factor ** (scale if abs(factor) > 1 else 1) for n, factor in numbers]
    values = [Decimal(f"{n}e-{scale}") for n in digits if abs(n) < 10**38]
    assert_hashed_as_kept(pa.array([None, *values], pa.decimal128(38, scale)))


@pytest.mark.parametrize("kind", [pa.int32(), pa.date32()])
def test_a_date_is_hashed_as_it_is_kept(kind):
    counts = [0, 1, 19782, 73_000_000, 73_000_001, 96_000_000, 2**31 - 1]
    assert_hashed_as_kept(pa.array([0, None, *counts, *(-n for n in counts)], kind))


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_timestamp_is_hashed_as_it_is_kept(unit, zone):
    counts = [2**power - 1 for power in range(64)]
    values = [0, None, *counts, *(-n for n in counts)]
    assert_hashed_as_kept(pa.array(values, pa.timestamp(unit, zone)))


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
def test_a_text_is_hashed_as_it_is_kept(kind):
    assert_hashed_as_kept(pa.array([*("é" * n for n in range(140)), None, "", "end"], kind))


@pytest.mark.parametrize("copies", [1, 3, 20_000])
def test_the_set_digest_of_a_long_result_is_the_sum_over_its_distinct_rows(copies):
    distinct = list(range(60_000 // copies))
    tables = (pa.table({"a": values}) for values in (distinct * copies, distinct))
    repeated, once = (recorded(_core.ArrowBatches(t, "standard"), keep_rows=0) for t in tables)
    assert repeated.digests.set == once.digests.bag


def test_an_error_after_many_rows_is_no_result(duckdb, execute):
    late = "SELECT if(i = 900000, error('late'), i) FROM range(900001) r(i)"
    wide_pivot = "FROM (PIVOT item ON kind), range(3000000)"
    url = duckdb.url("shop")
    failed, large, last = execute(
        late, wide_pivot, "PIVOT item ON kind", db=url, max_memory=32 << 20
    )
    assert failed["error"] == "Invalid Input Error: late"
    assert (large["error_kind"], last["frozen"]["row_count"]) == ("too_large", 4)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory as Linux gives it")
def test_duckdb_streams_wide_rows_with_no_pyarrow(duckdb):
    program = f"""if True:
        import re, sys
        sys.modules["pyarrow"] = sys.modules["pytz"] = None
        from nlsql.engines.execution import Limits, Query
        from nlsql.engines.session import open_session
        query = Query("shop", "SELECT repeat('x', 4000), now() FROM range(150000)")
        with open_session({duckdb.url("shop")!r}, limits=Limits(), cache=False) as session:
            session.find([None])
            session.run([query])
            print(session[query].rows.row_count)
        print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
    """
    count, peak_kib = map(int, subprocess.check_output([sys.executable, "-c", program]).split())
    assert count == 150_000
    assert peak_kib < 400_000


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory as Linux gives it")
def test_freezing_takes_only_the_digests_16_bytes_for_each_row(duckdb):
    def peak(rows):
        sql = f"SELECT i, 'a text of some length ' || i FROM range({rows}) r(i)"
        write_jsonl("run.jsonl", [{"gold_rows": [], "pred_sql": sql}])
        program = f"""if True:
            import re, nlsql
            nlsql.freeze("run.jsonl", db={duckdb.url("shop")!r}, out="out", cache=False)
            print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        """
        kibibytes = int(subprocess.check_output([sys.executable, "-c", program]))
        assert read_jsonl("out/run.jsonl")[1]["candidates"][0]["frozen"]["row_count"] == rows
        return kibibytes * 1024

    # Buffers of a fixed size are still filling up in a shorter result.
    allocators_slack = 16 << 20
    assert peak(5_000_000) - peak(2_500_000) < 16 * 2_500_000 + allocators_slack


def test_a_large_result_that_is_cut_short_leaves_no_thread(duckdb, execute):
    endless = "SELECT i FROM range(1000000000000) r(i)"
    [cut] = execute(endless, db=duckdb.url("shop"), max_rows=1_000_000, keep_rows=0)
    assert cut["error_kind"] == "too_large"
    assert "nlsql-fetch" not in [thread.name for thread in threading.enumerate()]
