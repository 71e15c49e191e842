"""Parquet is read as other writers write it, and measured before it is expanded."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nlsql import InputError
from nlsql.importers.parquet import read_parquet
from nlsql.importers.parquet_layout import read_layout

from faults.mutation import draws, refusal_allowed

FILE = Path("rows.parquet")
ROWS = [
    {"id": n, "sql": f"SELECT 'é{n % 3}'", "tags": ["a"] * (n % 3), "more": {"ok": n % 2 == 0}}
    for n in range(40)
]
LAYOUTS = [
    {},
    {"data_page_version": "2.0", "compression": "zstd"},
    {"row_group_size": 2, "write_page_index": True},
    {"use_dictionary": False, "column_encoding": {"sql": "DELTA_BYTE_ARRAY"}},
]
LONG = "x" * (1 << 20)


def refusal():
    with pytest.raises(InputError) as raised:
        read_parquet(FILE)
    return raised.value.reason


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("rows", [0, len(ROWS)])
def test_every_layout_gives_the_same_rows(layout, rows):
    pq.write_table(pa.Table.from_pylist(ROWS).slice(0, rows), FILE, **layout)
    assert read_parquet(FILE) == ROWS[:rows]
    assert read_layout(FILE.read_bytes())[0] == rows


def repeated():
    return pa.DictionaryArray.from_arrays([0] * 1500, [LONG])


@pytest.mark.parametrize(
    ("column", "layout"),
    [
        (repeated, {"store_schema": False}),
        (lambda: pa.ListArray.from_arrays([0, 1500], repeated()), {"store_schema": False}),
        (lambda: pa.StructArray.from_arrays([pa.nulls(1500)], [LONG[:100_000]]), {}),
        (lambda: pa.chunked_array([[LONG]] * 150), {"use_dictionary": False}),
        (
            lambda: pa.chunked_array([[LONG]] * 150),
            {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"},
        ),
        (lambda: pa.nulls(20_000_000), {}),
    ],
    ids=["dictionary", "in a list", "long name", "compressed", "shared prefix", "nulls"],
)
def test_a_small_file_that_expands_too_far_is_refused(column, layout):
    table = pa.table({"sql": column()})
    options = {"write_statistics": False, "dictionary_pagesize_limit": 1 << 24, **layout}
    pq.write_table(table, FILE, compression="zstd", **options)
    assert refusal() == "too_large"


def test_bytes_are_refused():
    pq.write_table(pa.table({"sql": [[b"\xff"]]}), FILE)
    assert refusal() == "unreadable_file"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_huge_number_anywhere_in_the_file_is_no_crash(layout):
    pq.write_table(pa.Table.from_pylist(ROWS[:4]), FILE, **layout)
    whole, read = FILE.read_bytes(), 0
    for rng in draws(50):
        at, number = (
            rng.randrange(len(whole)),
            rng.choice([b"\xff\xff\xff\x7f", b"\xfe" * 4 + b"\7"]),
        )
        FILE.write_bytes(whole[:at] + number + whole[at + len(number) :])
        with refusal_allowed(at):
            read += bool(read_parquet(FILE))
    assert read < len(list(draws(50)))
