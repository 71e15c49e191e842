"""`--as-of` and `--timezone` pin the clock that queries read, on every engine."""

import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

import nlsql
from nlsql.engines.clock import Clock
from nlsql.freezing.shards_merge import merge_shards
from nlsql.snapshot.file import read_snapshot

from support import write_jsonl

MOMENT = "2024-02-11T20:00:00.123Z"
TOKYO = {"as_of": MOMENT, "timezone": "Asia/Tokyo"}


def freeze(pairs, db, out="out", **options):
    """Each pair is a gold and its answer."""
    questions = [{"gold_sql": gold, "candidates": [{"sql": sql}]} for gold, sql in pairs]
    return nlsql.freeze(write_jsonl("run.jsonl", questions), db=db, out=out, **options)[0]


def answers(snapshot):
    return [question.candidates[0] for question in read_snapshot(snapshot).questions]


def check(table, db, **clock):
    """Each query gives the rows of its constant, and the columns that it has with no pin."""
    pairs = [(f"SELECT {constant}", f"SELECT {sql}") for sql, constant in table.items()]
    pinned = freeze(pairs, db, **clock)
    for question in read_snapshot(pinned).questions:
        [answer] = question.candidates
        assert answer.rows, (answer.sql, answer.result)
        assert answer.rows.digests == question.gold.rows.digests, (answer.sql, answer.rows.kept)
    columns = [
        [a.rows.columns for a in answers(run)] for run in (pinned, freeze(pairs, db, "real"))
    ]
    assert columns[0] == columns[1]
    return answers(pinned)


@pytest.mark.parametrize(
    ("as_of", "zone", "text", "its_zone"),
    [
        ("2024-02-11T20:00:00Z", None, "2024-02-11T20:00:00Z", None),
        ("2024-02-11t20:00z", "asia/tokyo", "2024-02-12T05:00:00+09:00", "Asia/Tokyo"),
        ("2024-02-12 05:00:00.1239+09:00", None, "2024-02-11T20:00:00.123Z", None),
        ("2024-02-11T20:00", None, "2024-02-11T20:00:00Z", "UTC"),
        ("2024-02-11", "Asia/Tokyo", "2024-02-11T00:00:00+09:00", "Asia/Tokyo"),
        (date(2024, 2, 11), None, "2024-02-11T00:00:00Z", "UTC"),
        ("2024-09-08", "America/Santiago", "2024-09-08T01:00:00-03:00", "America/Santiago"),
    ],
)
def test_a_time_is_read_in_the_zone_that_the_queries_have(as_of, zone, text, its_zone):
    clock = Clock.parse(as_of, zone)
    assert (clock.as_of, clock.timezone) == (text, its_zone)


def test_now_is_read_once():
    assert abs(Clock.parse("now").moment - datetime.now(UTC)) < timedelta(minutes=1)


@pytest.mark.parametrize(
    ("as_of", "zone", "message"),
    [
        ("yesterday", None, "not a time"),
        ("", None, "not a time"),
        ("2024-02-30", None, "not a time"),
        ("2024-02-11+09:00", None, "not a time"),
        ("0001-01-01T00:00+09:00", None, "not from 1970"),
        ("2024-03-31T02:30", "Europe/Paris", "is skipped"),
        ("2024-10-27T02:30", "Europe/Paris", "comes twice.*02:30:00.02:00 or"),
        (None, "Asia/Tokio", "such as Asia/Tokyo"),
        (None, "+09:00", "no time zone"),
        (None, "localtime", "no time zone"),
    ],
)
def test_a_bad_time_or_zone_is_refused(as_of, zone, message):
    with pytest.raises(nlsql.InputError, match=message):
        Clock.parse(as_of, zone)


def test_sqlite_is_pinned_with_no_change_to_the_sql(shop):
    with closing(sqlite3.connect(shop)) as connection:
        connection.execute("CREATE VIEW recent AS SELECT date('now', 'localtime') AS day")
    table = {
        "date('now'), date(), CURRENT_DATE": "'2024-02-11', '2024-02-11', '2024-02-11'",
        "CURRENT_TIMESTAMP, CURRENT_TIME": "'2024-02-11 20:00:00', '20:00:00'",
        "strftime('%f', w) FROM (SELECT 'n' || 'ow' AS w)": "'00.123'",
        "datetime('2024-02-12 05:00', 'utc')": "'2024-02-11 20:00:00'",
        "day FROM recent": "'2024-02-12'",
    }
    assert not any(answer.executed_sql for answer in check(table, shop, **TOKYO))


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe"])
def test_sqlites_local_time_follows_the_zones_changes(shop, zone):
    times = range(1704067199, 1735689600, 1800)
    sql = f"""WITH t(s) AS (SELECT {times[0]} UNION ALL SELECT s + 1800 FROM t LIMIT {len(times)})
        SELECT datetime(s, 'unixepoch', 'localtime') FROM t"""
    [answer] = answers(freeze([("SELECT 1", sql)], shop, timezone=zone))
    local = [[f"{datetime.fromtimestamp(time, ZoneInfo(zone)):%F %T}"] for time in times]
    assert answer.rows.values() == local


@pytest.mark.parametrize(("flags", "hour"), [([], "09"), (["--as-of", MOMENT], "00")])
def test_sqlite_has_the_machines_zone_only_with_no_pin(shop, flags, hour):
    sql = "SELECT strftime('%H', '2024-01-01', 'localtime')"
    write_jsonl("run.jsonl", [{"gold_sql": "SELECT 1", "candidates": [{"sql": sql}]}])
    command = [sys.executable, "-c", "from nlsql.cli import main; main()", "freeze", *flags]
    command += ["--pred", "run.jsonl", "--db", shop, "--out", "out"]
    subprocess.run(command, env=os.environ | {"TZ": "JST-9"}, check=True, capture_output=True)
    assert answers("out/run.jsonl")[0].rows.values() == [[hour]]


_TS, _DAY = "TIMESTAMPTZ '2024-02-11 20:00:00.123Z'", "DATE '2024-02-12'"
_LOCAL = "TIMESTAMP '2024-02-12 05:00:00.123'"
STANDARD = {
    "CURRENT_DATE, now(), CURRENT_TIMESTAMP": f"{_DAY}, {_TS}, {_TS}",
    "LOCALTIMESTAMP, LOCALTIME": f"{_LOCAL}, TIME '05:00:00.123'",
    "CURRENT_TIME::text, transaction_timestamp()": f"'05:00:00.123+09', {_TS}",
    "age(TIMESTAMPTZ '2024-02-01 01:00+09')::text": "(INTERVAL '10 days 23 hours')::text",
    "age(DATE '2024-02-03', DATE '2024-02-01')::text": "'2 days'",
    "extract(day FROM now())::int, NOW /* ! */ ( )::date": f"12, {_DAY}",
    "CURRENT_DATE - 1, count(*) FROM item GROUP BY CURRENT_DATE - 1": f"{_DAY} - 1, 4",
    "'now()', 'é CURRENT_DATE', 1 AS \"now()\", now() -- now()": (
        f"'no' || 'w()', 'é CURRENT_' || 'DATE', 1, {_TS}"
    ),
    "t.current_date FROM (SELECT 1 AS current_date) t": "1",
}


def test_postgresql_is_pinned_by_tokens(postgresql):
    table = STANDARD | {
        "statement_timestamp(), clock_timestamp(), pg_catalog.now()": f"{_TS}, {_TS}, {_TS}",
        "CURRENT_TIMESTAMP(0), LOCALTIME (1)": "TIMESTAMPTZ '2024-02-11 20:00Z', TIME '05:00:00.1'",
        "age(DATE '2024-02-01')::text, age(TIMESTAMP '2024-02-11')::text": "'11 days', '1 day'",
        "timeofday()": "'Mon Feb 12 05:00:00.123000 2024 JST'",
        "'now'::timestamp, 'Today'::date, date('now')": f"{_LOCAL}, {_DAY}, {_DAY}",
        "CAST('yesterday' AS date), ('now'::text)::date": f"{_DAY} - 1, {_DAY}",
        "timestamp(0) with time zone 'tomorrow'": "TIMESTAMPTZ '2024-02-13 00:00+09'",
        "t.now FROM (SELECT now()) t": _TS,
        "CAST(now() AS date), (now()), CASE WHEN false THEN NULL ELSE now() END": (
            f"{_DAY}, {_TS}, {_TS}"
        ),
        "* FROM now(), current_date d": f"{_TS}, {_DAY}",
        "DISTINCT ON (1) current_date": _DAY,
        "DISTINCT current_date FROM item ORDER BY current_date": _DAY,
        "1 current_date, 2 localtime": "1, 2",
        "now() IS DISTINCT FROM now(), $$ see now() $$": "false, ' see no' || 'w() '",
        "DISTINCT'today'::date": _DAY,
        "n FROM (SELECT 1) AS age(n)": "1",
        "count(*) FROM item WHERE now() < '2025-01-01'": "4",
    }
    ran = {a.sql: a.executed_sql for a in check(table, postgresql.url("shop"), **TOKYO)}
    assert ran["SELECT 1 current_date, 2 localtime"] is None
    assert ran["SELECT count(*) FROM item WHERE now() < '2025-01-01'"] == (
        "SELECT count(*) FROM item WHERE CAST('2024-02-11 20:00:00.123+00' AS timestamptz) "
        "< '2025-01-01'"
    )


def test_a_pin_mends_no_wrong_sql(postgresql):
    wrong = ["CURRENT_DATE()", "CURRENT_DATE(3)", "CURRENT_TIMESTAMP()", "now(3)", "age()"]
    wrong += ["age('2020-01-01')", "'today'::time", "LOCALTIME(now())", "today()", "now("]
    pairs = [("SELECT 1", f"SELECT {sql}") for sql in wrong]
    for clock in ({}, TOKYO):
        ran = answers(freeze(pairs, postgresql.url("shop"), **clock))
        assert [answer.sql for answer in ran if answer.rows] == []


@pytest.mark.parametrize("name", ["postgresql", "duckdb"])
@pytest.mark.parametrize("zone", ["Etc/GMT-14", "Etc/GMT+12"])
def test_today_is_the_same_with_and_without_a_pin(request, name, zone):
    db = request.getfixturevalue(name).url("shop")
    ages = [f"age({kind} '2020-01-01')::text" for kind in ("DATE", "TIMESTAMP", "TIMESTAMPTZ")]
    pair = ("SELECT 1", f"SELECT CURRENT_DATE, {', '.join(ages)}")
    before, pinned, after = (
        answers(freeze([pair], db, as_of=as_of, timezone=zone))[0].rows.values()
        for as_of in (None, "now", None)
    )
    assert pinned in (before, after)


def test_postgresql_names_what_escapes_and_never_caches_it(postgresql, shop):
    db = postgresql.create("escapes", shop)
    postgresql.run(
        "escapes",
        "CREATE VIEW inner_view AS SELECT now() AS at; CREATE VIEW recent AS TABLE inner_view",
        "CREATE VIEW plain AS SELECT 1 AS today",
        "CREATE FUNCTION day() RETURNS date LANGUAGE sql IMMUTABLE AS 'SELECT current_date'",
        "CREATE FUNCTION age(int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT $1'",
    )
    escaping = ["TABLE recent", "SELECT day()", "SELECT now() > 'today'", 'SELECT "now"()']
    escaping.append("SELECT age(1)")
    pairs = [("SELECT today FROM plain", sql) for sql in escaping]
    names = "the view recent, the function day, 'today', \"now\"(), age(1), so 5 queries"
    totals = []
    for expected in (6, 5):
        with pytest.warns(nlsql.InputWarning, match=re.escape(names)):
            run = freeze(
                pairs, db, data_version="1", progress=lambda _, n: totals.append(n), **TOKYO
            )
        assert totals[-1] == expected
    assert answers(run)[-1].rows.values() == [[1]]


def test_duckdb_is_pinned_in_views_and_macros(duckdb, shop):
    db = duckdb.create("pinned", shop)
    duckdb.run(
        "pinned",
        "CREATE MACRO last_week() AS current_date - 7",
        "CREATE VIEW recent AS SELECT last_week() AS day, now() AS at",
        "CREATE TABLE made (n INT, day AS (today() + n)); INSERT INTO made VALUES (1)",
    )
    table = STANDARD | {
        "today(), get_current_timestamp(), current_localtimestamp()": f"{_DAY}, {_TS}, {_LOCAL}",
        "ago(INTERVAL 1 DAY)": f"{_TS} - INTERVAL 1 DAY",
        "day FROM made": f"{_DAY} + 1",
        "* FROM recent": f"{_DAY} - 7, {_TS}",
    }
    assert not any(answer.executed_sql for answer in check(table, db, **TOKYO))
    with pytest.warns(nlsql.InputWarning, match=r"reach system.main.now\(\)"):
        freeze([("SELECT 1", "SELECT system.main.now()")], db, **TOKYO)


@pytest.mark.parametrize("name", ["mysql", "mariadb"])
def test_mysql_is_pinned_by_its_session(request, name, shop):
    server = request.getfixturevalue(name)
    db = server.create("pinned", shop)
    views = {"recent": "CURDATE()", "live": "SYSDATE()"}
    server.run("pinned", *(f"CREATE VIEW {view} AS SELECT {sql} d" for view, sql in views.items()))
    table = {
        "NOW(3), CURRENT_TIMESTAMP(6), CURDATE()": f"{_LOCAL}, {_LOCAL}, {_DAY}",
        "UTC_DATE, UTC_TIME(), UNIX_TIMESTAMP()": "DATE '2024-02-11', TIME '20:00:00', 1707681600",
        "sysdate(3) + INTERVAL 0 DAY, 'SYSDATE()'": f"{_LOCAL}, CONCAT('SYS', 'DATE()')",
        "d FROM recent": _DAY,
    }
    assert [bool(a.executed_sql) for a in check(table, db, **TOKYO)] == [False, False, True, False]
    with pytest.warns(nlsql.InputWarning, match="reach the view live"):
        freeze([("SELECT 1", "SELECT d FROM live")], db, **TOKYO)
    with pytest.warns(nlsql.InputWarning, match="at -05:00 all year"):
        freeze([("SELECT 1", "SELECT 1")], db, as_of=MOMENT, timezone="America/New_York")
    with pytest.raises(nlsql.InputError, match="cannot be pinned"):
        freeze([("SELECT 1", "SELECT 1")], db, as_of="4000-01-01")


@pytest.mark.parametrize("name", ["sqlite", "duckdb", "postgresql", "mysql"])
def test_only_queries_that_read_the_clock_are_cached_by_moment(request, name, shop):
    db = shop if name == "sqlite" else request.getfixturevalue(name).url("shop")

    def run(as_of):
        totals = [0]
        pair = ("SELECT count(*) FROM item", "SELECT CURRENT_DATE")
        options = {"data_version": "1", "progress": lambda _, total: totals.append(total)}
        [answer] = answers(freeze([pair], db, as_of=as_of, **options))
        return totals[-1], b"2001-02-03" in answer.rows.kept

    moments = [None, "2001-02-03T12:00Z", "2001-02-03T12:00Z", "2001-02-04T12:00Z", None]
    assert list(map(run, moments)) == [(2, False), (1, True), (0, True), (1, False), (1, False)]


PAIR = [("SELECT '2024-02-12'", "SELECT date('now', 'localtime')")]


def test_whatever_runs_a_snapshot_again_keeps_its_clock(shop):
    run = freeze(PAIR, shop, **TOKYO)
    assert f"|timezone:Asia/Tokyo|as-of:{MOMENT}|" in nlsql.score(run).signature
    [again] = nlsql.freeze(run, db=shop, out="again", cache=False)
    assert nlsql.score(again).signature == nlsql.score(run).signature
    assert nlsql.score(again).matched == 1
    [later] = nlsql.freeze(run, db=shop, out="later", as_of="2024-02-13")
    assert answers(later)[0].rows.values() == [["2024-02-13"]]
    assert read_snapshot(later).header.clock.as_of == "2024-02-12T15:00:00Z"
    ceiling = nlsql.ceiling(run, db=shop, rewrites=lambda sql: sql + " WHERE 0", cache=False)
    assert len(ceiling.rewrites[0].broken) == 1


def test_the_probe_and_the_check_of_gold_keep_the_clock(shop):
    sql = "SELECT name FROM item WHERE date('now', 'localtime') = '2024-02-12'"
    run = freeze([(sql, "SELECT name FROM item")], shop, **TOKYO)
    probe = nlsql.probe(run, db=shop)
    assert (probe.score.matched, probe.suspects) == (1, [])
    for _ in ("cold", "cached"):
        found = nlsql.check_gold("run.jsonl", db=shop, **TOKYO).findings
        assert [finding.kind for finding in found] == ["clock_or_random"]


def test_two_moments_do_not_meet_unnoticed(shop):
    runs = [freeze(PAIR, shop, f"out{day}", as_of=f"2024-02-{day}") for day in (11, 12)]
    for other in (runs[1], freeze(PAIR, shop, "real")):
        with pytest.raises(nlsql.InputError, match="same --as-of"):
            nlsql.merge([runs[0], other], out="merged.jsonl")
    with pytest.warns(nlsql.InputWarning, match="differ in their as-of"):
        nlsql.compare(*runs)
    with pytest.raises(nlsql.InputError, match="choose one with --as-of"):
        nlsql.freeze([runs[0], runs[1].rename("other.jsonl")], db=shop, out="again")


def test_shards_need_one_moment(shop):
    with pytest.raises(nlsql.InputError, match="its own now"):
        freeze(PAIR, shop, shard=(1, 2), as_of="now")
    shards = [freeze(PAIR, shop, shard=(n, 2), **TOKYO) for n in (1, 2)]
    [whole] = merge_shards(shards, out="whole")
    assert whole.read_bytes() == freeze(PAIR, shop, **TOKYO).read_bytes()
    freeze(PAIR, shop, shard=(2, 2), as_of="2024-01-01", timezone="Asia/Tokyo")
    with pytest.raises(nlsql.InputError, match="in its clock"):
        merge_shards(shards, out="whole")
