"""The cache stays within its size limit, and never at the cost of a model's reply."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import nlsql
from nlsql import _core
from nlsql.engines.cache import Cache
from nlsql.pipeline.models.store import Store

FOLDER = Path("cache")
FILE = FOLDER / "cache.sqlite"
VALUE = bytes(20_000)


@pytest.fixture(autouse=True)
def _one_mib(monkeypatch):
    monkeypatch.setenv("NLSQL_CACHE_MAX_MIB", "1")


def write(numbers, value=VALUE):
    with Cache(FOLDER) as cache:
        for number in numbers:
            cache.put(b"%d" % number, value)


def read(numbers):
    with Cache(FOLDER) as cache:
        return sorted(int(key) for key, _ in cache.get([b"%d" % n for n in numbers]))


def test_the_file_stops_growing_and_keeps_the_newest():
    for start in range(0, 600, 100):
        write(range(start, start + 100))
        assert FILE.stat().st_size <= 1 << 20
    kept = read(range(600))
    assert len(kept) > 45
    assert kept == list(range(600 - len(kept), 600))


def test_an_entry_that_is_read_outlives_newer_ones_that_are_not():
    write([0, 1])
    for start in range(10, 300, 10):
        write(range(start, start + 10))
        assert read([0]) == [0]
    assert read([1, 10]) == []


def test_reading_writes_nothing_while_there_is_room():
    write(range(20))
    before = FILE.read_bytes()
    assert read(range(20)) == list(range(20))
    assert FILE.read_bytes() == before


def test_a_value_over_the_limit_evicts_nothing():
    write([0])
    write([1], bytes(2 << 20))
    assert read([0, 1]) == [0]


@pytest.mark.parametrize("limit", ["0", "-1", "2GB", "1.5"])
def test_a_limit_that_is_no_whole_number_is_refused(execute, monkeypatch, limit):
    monkeypatch.setenv("NLSQL_CACHE_MAX_MIB", limit)
    with pytest.raises(nlsql.InputError, match="NLSQL_CACHE_MAX_MIB"):
        execute("SELECT 1")


def test_replies_and_counts_are_never_evicted():
    with closing(Store(FOLDER / "replies")) as store:
        store.add("requests", 3)
        for number in range(60):
            store.put(str(number), VALUE)
    write(range(200))
    with closing(Store(FOLDER / "replies")) as store:
        assert [store.get(str(number)) for number in range(60)] == [VALUE] * 60
        assert store.add("requests", 1) == 4


def test_the_replies_and_counts_of_earlier_releases_are_found():
    FOLDER.mkdir()
    with closing(sqlite3.connect(FOLDER / "cache.db")) as old, old:
        old.execute("CREATE TABLE Cache (rowid INTEGER PRIMARY KEY, key BLOB, value BLOB)")
        entries = [("reply", _core.digest([b"reply", b"paid"]) + b"paid"), ("requests", 7)]
        old.executemany("INSERT INTO Cache (key, value) VALUES (?, ?)", entries)
    for total in (8, 9):
        with closing(Store(FOLDER)) as store:
            assert (store.get("reply"), store.add("requests", 1)) == (b"paid", total)


def test_a_count_that_a_damaged_file_refused_is_saved_with_the_next():
    FOLDER.mkdir()
    FILE.write_bytes(b"not a database" * 100)
    with closing(Store(FOLDER)) as store:
        with pytest.warns(nlsql.InputWarning, match="damaged"):
            assert store.add("requests", 1) == 1
        assert store.add("requests", 1) == 2
    with closing(Store(FOLDER)) as store:
        assert store.add("requests", 0) == 2
