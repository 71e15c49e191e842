"""What SQL may do on SQLite, and what stops it."""

import os
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import nlsql

from support import ENDLESS, ROOT, SHOP, make_database, write_jsonl

COUNT = "SELECT count(*) FROM item"
NUMBERS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
STATE = """
SELECT count(*), 'a' LIKE 'A', (SELECT count(*) FROM temp.sqlite_schema), group_concat(name)
FROM item"""


def files(folder="db"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize(
    ("sql", "kind"),
    [
        ("INSERT INTO item(name) VALUES ('x')", "write"),
        ("UPDATE item SET price = 0 RETURNING id", "write"),
        ("WITH t AS (SELECT 1) DELETE FROM item", "write"),
        ("DROP TABLE item", "write"),
        ("ALTER TABLE item ADD x", "write"),
        ("CREATE INDEX i ON item(name)", "write"),
        ("CREATE TEMP TABLE item(name)", "write"),
        ("CREATE TEMP VIEW item AS SELECT 1 AS name", "write"),
        ("ATTACH 'db/new.sqlite' AS new", "write"),
        ("VACUUM", "write"),
        ("VACUUM INTO 'db/copy.sqlite'", "write"),
        ("ANALYZE", "write"),
        ("PRAGMA user_version = 7", "write"),
        ("PRAGMA journal_mode = WAL", "write"),
        ("PRAGMA query_only = OFF", "write"),
        ("PRAGMA case_sensitive_like = ON", "write"),
        ("PRAGMA reverse_unordered_selects = ON", "write"),
        ("PRAGMA optimize", "sql"),
        ("BEGIN", "sql"),
        ("SELECT load_extension('db/none')", "sql"),
        ("SELECT 1; DELETE FROM item", "sql"),
        ("SELECT 1; PRAGMA case_sensitive_like = ON", "sql"),
    ],
)
def test_all_but_a_query_is_refused_and_leaves_nothing(execute, sql, kind):
    before = files()
    refused, state = execute(sql, STATE)
    assert refused["error_kind"] == kind
    assert state["rows"] == [[4, 1, 0, "awl,bolt,clamp,dowel"]]
    assert files() == before


@pytest.mark.parametrize(
    "sql",
    [
        'SELECT id FROM item WHERE kind = "tool"',
        "SELECT value FROM json_each('[1, \"a\", null]')",
        "SELECT '{\"a\": 2}' ->> 'a'",
        "SELECT highlight(note, 0, '[', ']') FROM note WHERE note MATCH 'sharp' ORDER BY rank",
        "SELECT body FROM old_note WHERE old_note MATCH 'blunt'",
        "SELECT id FROM box WHERE low < 2",
        "SELECT sqrt(16), pow(2, 3), floor(1.5), ln(1), ceil(0.2)",
        "SELECT name, rank() OVER (ORDER BY price) FROM item",
        "SELECT name FROM pragma_table_info('item')",
        "PRAGMA table_info(item)",
        "SELECT 1; -- done",
        "SELECT 1; /* unclosed",
        "; SELECT 1",
        "SELECT 1;;",
        "SELECT 1; SELECT 2",
        "SELECT ?",
        "SELECT 1\0",
        "SELECT nothing_at_all",
        "SELECT abs(-9223372036854775808)",
    ],
)
def test_a_query_ends_as_it_does_in_pythons_driver(execute, sql):
    extras = """
        CREATE VIRTUAL TABLE note USING fts5(body); INSERT INTO note VALUES ('a sharp awl');
        CREATE VIRTUAL TABLE old_note USING fts4(body); INSERT INTO old_note VALUES ('blunt');
        CREATE VIRTUAL TABLE box USING rtree(id, low, high); INSERT INTO box VALUES (7, 1, 3);"""
    path = make_database("rich.sqlite", f"BEGIN; {SHOP}{extras} COMMIT")
    with closing(sqlite3.connect(path)) as connection:
        try:
            expected = [list(row) for row in connection.execute(sql)]
        except (sqlite3.Error, ValueError):
            expected = None
    assert execute(sql, db=path)[0].get("rows") == expected


def test_sqlite_was_built_with_our_flags(execute):
    flags = re.findall(r"-([DU])SQLITE_(\S+?)(?=[\s\"])", (ROOT / ".cargo/config.toml").read_text())
    assert flags
    used = execute(*(f"SELECT sqlite_compileoption_used('{name}')" for _, name in flags))
    assert [answer["rows"] for answer in used] == [[[int(how == "D")]] for how, _ in flags]


def test_a_closed_wal_database_is_read_with_no_file_beside_it(execute):
    path = make_database("wal/shop.sqlite", "PRAGMA journal_mode = WAL;" + SHOP)
    before = files("wal")
    assert execute(COUNT, db=path)[0]["rows"] == [[4]]
    assert files("wal") == before


def test_changes_still_in_the_log_are_seen_and_never_served_stale(execute, shop):
    with closing(sqlite3.connect(shop, isolation_level=None)) as writer:
        writer.execute("PRAGMA journal_mode = WAL")
        for left in (3, 2):
            writer.execute("DELETE FROM item WHERE id > ?", [left])
            assert execute(COUNT)[0]["rows"] == [[left]]


@pytest.mark.parametrize("suffix", ["", "-wal"])
def test_a_file_of_the_same_size_and_time_is_never_served_stale(execute, monkeypatch, suffix):
    monkeypatch.setattr("nlsql.engines.files._SETTLED_NANOSECONDS", -1)
    target, empty = Path(f"live.sqlite{suffix}"), make_database("empty.sqlite", "CREATE TABLE t(a)")
    for number in (2, 3):
        source = shutil.copy(empty, f"{number}.sqlite")
        with closing(sqlite3.connect(source, isolation_level=None)) as writer:
            writer.execute(f"PRAGMA journal_mode = {'WAL' if suffix else 'DELETE'}")
            writer.execute("INSERT INTO t VALUES (?)", [number])
            if number == 2:
                shutil.copy(source, "live.sqlite")
            target.write_bytes(Path(f"{source}{suffix}").read_bytes())
        os.utime(target, (0, 0))
        Path("live.sqlite-shm").unlink(missing_ok=True)
        assert execute("SELECT a FROM t", db="live.sqlite")[0]["rows"] == [[number]]


def test_a_database_may_have_any_name(execute):
    assert execute(COUNT, db=make_database("a?mode=rw #%41é.db"))[0]["rows"] == [[4]]


def test_a_database_that_changes_during_the_run_is_refused(shop):
    def change(*_):
        if not changed:
            changed.append(make_database(shop, "CREATE TABLE more(x)"))

    changed = []
    run = write_jsonl("run.jsonl", [{"gold_sql": COUNT, "candidates": [{"sql": ENDLESS}]}])
    with pytest.raises(nlsql.InputError) as raised:
        nlsql.freeze(run, db=shop, out="out", limits=nlsql.Limits(timeout=1), progress=change)
    assert raised.value.reason == "database_changed"


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_timeout_stops_its_own_query_and_no_other(execute, jobs):
    stopped, after = execute(ENDLESS, COUNT, timeout=0.3, jobs=jobs)
    assert (stopped["error_kind"], after["rows"]) == ("timeout", [[4]])


@pytest.mark.parametrize(
    "sql",
    [
        NUMBERS + "SELECT i, hex(zeroblob(500)) FROM n ORDER BY -i",
        NUMBERS + "SELECT count(DISTINCT i || hex(zeroblob(200))) FROM n",
        "WITH RECURSIVE t(s) AS (SELECT 'a' UNION ALL SELECT s || s FROM t) SELECT s FROM t",
        "SELECT zeroblob(900000000)",
    ],
)
def test_a_greedy_query_is_too_large_and_the_next_is_unharmed(execute, sql):
    greedy, after = execute(sql, COUNT, max_memory=16 << 20)
    assert (greedy["error_kind"], after["rows"]) == ("too_large", [[4]])


def test_a_table_larger_than_the_memory_limit_can_be_scanned(execute):
    script = f"CREATE TABLE t AS {NUMBERS} SELECT i, zeroblob(1000) FROM n LIMIT 24000"
    path = make_database("big.sqlite", script)
    assert execute("SELECT max(i) FROM t", db=path, max_memory=16 << 20)[0]["rows"] == [[24000]]


@pytest.mark.parametrize(
    "limits", [{"timeout": 0}, {"timeout": float("nan")}, {"max_rows": 0}, {"keep_rows": 1.5}]
)
def test_a_limit_that_makes_no_sense_is_refused(limits):
    with pytest.raises(nlsql.InputError) as raised:
        nlsql.Limits(**limits)
    assert raised.value.details == {"option": next(iter(limits))}
