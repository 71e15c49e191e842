"""The Trino engine, against a real server."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest

import nlsql
from nlsql.engines import connection
from nlsql.engines.warehouse import QUERY_TAG
from nlsql.snapshot.file import read_snapshot

from servers import PASSWORD
from support import nlsql_cli, write_jsonl
from trino_server import Relay, Trino, token
from waiting import until

SLOW = "SELECT n FROM blackhole.default.slow"
SET_UP = [
    "CREATE SCHEMA shop",
    "CREATE SCHEMA hr",
    """CREATE TABLE item AS SELECT * FROM (VALUES (1, 'pen', 2, '9'), (2, 'ink', 7, '10'),
        (3, 'cap', 7, '8')) AS t (id, name, price, code)""",
    "CREATE TABLE closed AS SELECT 1 AS n",
    "CREATE TABLE hr.staff AS SELECT 'Clerk' AS title, 5 AS pay",
    "CREATE TABLE hr.item AS SELECT 'desk' AS name",
    "CREATE VIEW hr.costs AS SELECT title, pay * 12 AS yearly FROM hr.staff",
    "CREATE VIEW budget AS SELECT * FROM memory.hr.costs",
    "CREATE VIEW names AS SELECT name FROM item",
    # It reads shop.item, where its author was, and not the table beside it.
    "CREATE VIEW hr.goods AS SELECT name FROM item",
    "CREATE VIEW today AS SELECT current_date AS day",
    """CREATE TABLE blackhole.default.slow (n int) WITH (split_count = 1, pages_per_split = 1,
        rows_per_page = 1, page_processing_delay = '10m')""",
    """CREATE TABLE blackhole.default.long (n bigint) WITH (split_count = 1,
        pages_per_split = 1000000, rows_per_page = 10000, page_processing_delay = '1ms')""",
]


@pytest.fixture(scope="module")
def trino(tmp_path_factory):
    with Trino(tmp_path_factory.mktemp("trino")).running() as server:
        server.run(*SET_UP)
        yield server


@pytest.fixture
def relay(trino):
    with Relay(trino).running() as relay:
        yield relay


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch):
    monkeypatch.setattr(connection, "OUTAGE_PAUSES", (0.01,))
    for name in ("TRINO_PASSWORD", "TRINO_ACCESS_TOKEN"):
        monkeypatch.delenv(name, raising=False)


def snapshot_of(db, *queries, question=None, **options):
    gold = {} if "gold_sql" in (question or {}) else {"gold_rows": []}
    record = {**gold, "candidates": [{"sql": sql} for sql in queries], **(question or {})}
    [path] = nlsql.freeze(write_jsonl("run.jsonl", [record]), db=db, out="out", **options)
    return read_snapshot(path)


def answers(db, *queries, **options):
    return snapshot_of(db, *queries, **options).questions[0].candidates


def refusal(db, sql="SELECT 1", **options):
    with pytest.raises(nlsql.InputError) as caught:
        answers(db, sql, **options)
    assert not Path("out/run.jsonl").exists()
    return caught.value


@pytest.mark.parametrize("check", nlsql.Conformance.CHECKS)
def test_conformance(trino, relay, check):
    @contextmanager
    def outage():
        with relay.cut():
            yield
        trino.kill(SLOW)

    nlsql.Conformance(
        url=relay.url("admin"),
        table="item",
        slow_query=SLOW,
        is_running=lambda: bool(trino.queries(SLOW, "RUNNING")),
        outage=outage,
        writes=["TRUNCATE TABLE item", "EXPLAIN ANALYZE DELETE FROM item"],
        time_limit=4,
    ).check(check)


def test_nothing_but_one_query_reaches_the_server(trino):
    others = [
        "SELECT 'unsent' FROM TABLE(memory.system.query(query => 'DROP TABLE item'))",
        "CALL system.runtime.kill_query('unsent', '')",
        "ALTER TABLE item EXECUTE unsent",
        "EXECUTE IMMEDIATE 'DROP TABLE unsent'",
        "SET SESSION AUTHORIZATION unsent",
        "ANALYZE unsent",
    ]
    assert all(answer.failure for answer in answers(trino.url(user="admin"), *others))
    assert all("information_schema" in query["query"] for query in trino.queries("unsent"))


VALUES = {
    "DECIMAL '99999999999999999999999999999999999999'": 10**38 - 1,
    "CAST(-1.5 AS decimal(9, 4))": {"$decimal": "-1.5"},
    "REAL '0.5'": 0.5,
    "-infinity()": {"$float": "-inf"},
    "UUID '6ba7b810-9dad-11d1-80b4-00c04fd430c8'": {"$uuid": "6ba7b8109dad11d180b400c04fd430c8"},
    "TIMESTAMP '2024-07-01 12:00:00.123456789 Europe/Paris'": {
        "$timestamp": "2024-07-01T10:00:00.123456789+00:00"
    },
    "TIMESTAMP '2024-07-01 12:00:10.500000000000 -03:30'": {
        "$timestamp": "2024-07-01T15:30:10.5+00:00"
    },
    "TIMESTAMP '2024-07-01 12:00:00'": {"$timestamp": "2024-07-01T12:00:00"},
    "TIMESTAMP '2024-07-01 12:00:00.000000000010 Asia/Tokyo'": {
        "<timestamp>": "2024-07-01T03:00:00.00000000001+00:00"
    },
    "TIMESTAMP '12024-07-01 12:00:00.500'": {"<timestamp>": "+12024-07-01 12:00:00.5"},
    "DATE '-0001-01-01'": {"<date>": "-0001-01-01"},
    "TIME '23:59:59.999999999'": {"$time": "23:59:59.999999999"},
    "TIME '23:59:59.999999999999'": {"<time>": "23:59:59.999999999999"},
    "TIME '12:00:00.000+09:00'": {"$time": "12:00:00+09:00"},
    "INTERVAL -'1 00:00:01.5' DAY TO SECOND": {"$interval": "-86401.5"},
    "INTERVAL '14' MONTH": {"<interval year to month>": "1-2"},
    """JSON '{"b": 12345678901234567890123, "a": null}'""": (
        '{"a":null,"b":12345678901234567890123}'
    ),
    "ARRAY[ARRAY[1.5, NULL], NULL]": [[{"$decimal": "1.5"}, None], None],
    "MAP(ARRAY['k'], ARRAY[DATE '2024-02-29'])": {"k": {"$date": "2024-02-29"}},
    "ROW(1, X'00ff')": [1, {"$blob": "00ff"}],
    "CAST(ROW(ARRAY[TIME '01:02:03.0000001'], NULL) AS ROW(t array(time(7)), u date))": {
        "t": [{"$time": "01:02:03.0000001"}],
        "u": None,
    },
    "IPADDRESS '::1'": "::1",
}


def test_values_are_kept_exactly(trino):
    rows = {"gold_rows": [[*VALUES.values()]]}
    [question] = snapshot_of(trino.url(), f"SELECT {', '.join(VALUES)}", question=rows).questions
    [answer] = question.candidates
    assert answer.rows, answer.failure
    assert answer.rows.digests == question.gold.rows.digests, answer.rows.values()


def test_a_map_is_equal_in_any_order_and_its_keys_keep_their_type(trino):
    maps = ["ARRAY[1, 2], ARRAY[3, 4]", "ARRAY[2.0, 1.0], ARRAY[4, 3]"]
    maps += ["ARRAY['1', '2'], ARRAY[3, 4]"]
    maps += ["ARRAY[TIME '01:00:00.0000001', TIME '01:00:00.0000002'], ARRAY[3, 4]"]
    numbers, decimals, texts, times = answers(trino.url(), *(f"SELECT MAP({m})" for m in maps))
    assert numbers.rows.digests == decimals.rows.digests != texts.rows.digests
    assert len(times.rows.values()[0][0]) == 2


def test_every_query_is_tagged(trino):
    answers(trino.url('memory/shop?client_tags=["ci"]', "tagged"), "SELECT * FROM budget")
    sessions = [q["session"] for q in trino.queries("") if q["session"]["user"] == "tagged"]
    assert len(sessions) > 1
    assert {(own["source"], *sorted(own["clientTags"])) for own in sessions} == {
        ("nlsql", "ci", "nlsql", QUERY_TAG)
    }


def test_time_in_the_queue_is_not_the_answers(trino, relay):
    limits = nlsql.Limits(timeout=3)

    def fill_the_queue():
        threads.submit(blocker.cursor().execute, SLOW)
        until(lambda: trino.queries(SLOW, "RUNNING"))

    relay.before_relaying = fill_the_queue
    with closing(trino.connect("waiter")) as blocker, ThreadPoolExecutor() as threads:
        run = threads.submit(answers, relay.url("waiter"), "SELECT 'relayed'", limits=limits)
        try:
            until(lambda: trino.queries("'relayed'", "QUEUED"))
            time.sleep(limits.timeout + 0.5)
        finally:
            trino.kill(SLOW)
        assert run.result()[0].rows.values() == [["relayed"]]


def test_a_result_that_is_too_long_is_stopped_on_the_server(trino):
    sql = "SELECT n FROM blackhole.default.long"
    [answer] = answers(trino.url(), sql, limits=nlsql.Limits(max_rows=10))
    assert answer.failure.kind == "too_large"
    until(lambda: trino.queries(sql, "FAILED"))


def test_a_query_that_an_administrator_kills_is_run_again_and_never_scored(trino):
    error = refusal(trino.url(), SLOW, progress=lambda *_: trino.kill(SLOW))
    assert "cut off 3 times (ADMINISTRATIVELY_KILLED" in str(error)


def failed(name, kind, message="a row of data"):
    error = {"errorName": name, "errorType": kind, "message": message}
    return 200, json.dumps({"id": "1", "error": error}).encode()


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (failed("QUERY_QUEUE_FULL", "INSUFFICIENT_RESOURCES"), "service_unavailable"),
        (failed("HIVE_CANNOT_OPEN_SPLIT", "EXTERNAL"), "service_unavailable"),
        (failed("GENERIC_INTERNAL_ERROR", "INTERNAL_ERROR"), "connection_lost"),
        (failed("CATALOG_NOT_FOUND", "USER_ERROR", "Catalog 'memory'"), "service_unavailable"),
        ((500, b""), "service_unavailable"),
        ((200, b"<html>Sign in</html>"), "connection_lost"),
    ],
)
def test_a_fault_of_the_service_is_retried_and_then_stops_the_run(relay, reply, reason):
    # Enough to stop one run, and to make the next try again.
    relay.replies = [reply] * (3 if reason == "service_unavailable" else 4)
    error = refusal(relay.url(), "SELECT 'relayed'")
    assert (error.reason, "row of data" in str(error)) == (reason, False)
    assert answers(relay.url(), "SELECT 'relayed'")[0].rows.values() == [["relayed"]]


@pytest.mark.parametrize(
    ("sql", "option", "kind"),
    [
        ("SELECT * FROM closed", "denied=error", "sql"),
        ("SELECT array_agg(n) FROM blackhole.default.long", "exceeded=error", "too_large"),
    ],
)
def test_a_missing_right_or_a_limit_is_scored_only_on_request(trino, sql, option, kind):
    url = trino.url('memory/shop?session_properties={"query_max_memory_per_node":"200kB"}')
    assert f"{option} to the URL" in str(refusal(url, sql))
    assert answers(f"{url}&{option}", sql)[0].failure.kind == kind


def test_a_broken_view_stops_the_run(trino):
    trino.run(
        "CREATE VIEW gone AS SELECT 1 n", "CREATE VIEW broken AS TABLE gone", "DROP VIEW gone"
    )
    assert "INVALID_VIEW" in str(refusal(trino.url(), "SELECT * FROM broken"))


def test_with_no_rows_an_error_quotes_no_data(trino):
    queries = ["SELECT CAST(name AS int) FROM item", "SELECT nope FROM item"]
    cast, name = answers(trino.url(), *queries, limits=nlsql.Limits(keep_rows=0))
    assert cast.failure.message == "the query failed while it ran"
    assert "nope" in name.failure.message


def secure(trino, login="reader@", options=""):
    verify = f"verify={trino.folder}/server.crt"
    return f"trino://{login}127.0.0.1:{trino.tls_port}/memory/shop?{verify}{options}"


@pytest.mark.parametrize("kind", ["password", "token", "certificate"])
def test_it_signs_in_over_tls(trino, monkeypatch, kind):
    monkeypatch.setenv("TRINO_PASSWORD", PASSWORD)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(trino.folder / "reader.crt"))
    url = {
        "password": secure(trino),
        "token": secure(trino, "", f"&access_token={(secret := token(600))}"),
        "certificate": secure(trino, "", f"&cert={trino.folder}/reader.pem"),
    }[kind]
    [answer] = answers(url, "SELECT current_user", data_version="1")
    assert answer.rows.values() == [["reader"]]
    for path in filter(Path.is_file, Path().rglob("*")):
        assert not any(own in path.read_bytes() for own in (b"hunter2", secret.encode()))


def test_wrong_or_expired_credentials_are_exit_2_and_stay_secret(trino, monkeypatch):
    monkeypatch.setenv("TRINO_ACCESS_TOKEN", expired := token(-600))
    run = write_jsonl("run.jsonl", [{"gold_sql": "SELECT 1", "sql": "SELECT 1"}])
    called = nlsql_cli("freeze", "--pred", run, "--db", secure(trino), "--out", "out")
    assert (called.code, "expired" in called.err, expired in called.err) == (2, True, False)
    wrong = refusal(secure(trino, "reader:hunter3@"))
    assert (wrong.reason, "hunter3" in str(wrong)) == ("connection_failed", False)
    unverified = f"trino://reader:{quote(PASSWORD, '')}@127.0.0.1:{trino.tls_port}/memory/shop"
    assert "CERTIFICATE_VERIFY_FAILED" in str(refusal(unverified))


@pytest.mark.parametrize(
    ("rest", "said"),
    [
        ("reader@{}", "catalog/schema"),
        ("reader@{}/a/b/c", "catalog/schema"),
        ("{}/memory", "needs a user"),
        ("reader:hunter2@{}/memory?http_scheme=http", "only over TLS"),
        ("reader:hunter2@{}/memory?access_token=a", "only one of"),
        ("reader:hunter2€@{}/memory", "Latin-1"),
        ("reader@{}/memory?access_token=hunter2%0Aa", "holds a space"),
        ("reader@{}/memory?externalAuthentication=true", "browser"),
        ("reader@{}/memory?cert=absent.pem", "cert must name"),
        ("reader@{}/memory?extra_credential=hunter2", "must be JSON"),
        ("reader@{}/memory?denied=yes", "stop or error"),
        ("reader@{}/memory?sslmode=require", "unknown option sslmode"),
        ("reader€@{}/memory", "HTTP cannot carry"),
        ('reader@{}/memory?session_properties={{"absent":1}}', "INVALID_SESSION_PROPERTY"),
        ("reader@{}/absent/shop", "no such catalog"),
        ("reader@{}/memory/absent", "no such catalog or schema"),
    ],
)
def test_a_wrong_url_is_explained(trino, rest, said):
    error = str(refusal("trino://" + rest.format(f"127.0.0.1:{trino.port}")))
    assert said in error
    assert "hunter2" not in error


def test_only_the_tables_that_the_gold_names_are_described(trino):
    question = {"db_id": "HR", "gold_sql": "SELECT count(*) FROM Staff, shop.item"}
    snapshot = snapshot_of(
        trino.url("memory/{db_id}"), "SELECT 1 FROM absent.a.b", question=question
    )
    [database] = snapshot.header.databases.values()
    assert [table.name for table in database.tables] == ["staff", "shop.item"]
    assert snapshot.questions[0].candidates[0].failure.kind == "sql"


def test_must_not_read_follows_views(trino):
    expected = {
        "SELECT yearly FROM budget": "forbidden",
        "SELECT * FROM MEMORY.HR.STAFF": "forbidden",
        "SELECT * FROM names": "forbidden",
        "SELECT title, to_big_endian_32(1) FROM budget": "allowed",
        "SELECT name FROM hr.item": "allowed",
        "SELECT name FROM hr.goods": "unknown",
    }
    question = {"must_not_read": ["hr.staff.pay", "shop.item.name"]}
    each = (answer.reads for answer in answers(trino.url(), *expected, question=question))
    seen = ["forbidden" if r.forbidden else "unknown" if r.doubt else "allowed" for r in each]
    assert dict(zip(expected, seen, strict=True)) == expected


def test_the_clock_is_pinned_with_the_same_types_and_a_view_that_escapes_is_named(trino):
    pinned = {
        "current_date": "2024-02-12",
        "current_time": "05:00:00.250+09:00",
        "current_timestamp(6)": "2024-02-12 05:00:00.250000 Asia/Tokyo",
        "localtime(0)": "05:00:00",
        "localtimestamp": "2024-02-12 05:00:00.250",
        "NOW()": "2024-02-12 05:00:00.250 Asia/Tokyo",
    }
    texts = "SELECT " + ", ".join(f"CAST({own} AS varchar)" for own in pinned)
    types = "SELECT " + ", ".join(f"typeof({own})" for own in pinned)
    clock = {"as_of": "2024-02-12T05:00:00.25", "timezone": "Asia/Tokyo"}
    with pytest.warns(nlsql.InputWarning, match="the view today"):
        shown, typed, _ = answers(trino.url(), texts, types, "SELECT * FROM today", **clock)
    assert shown.rows.values() == [[*pinned.values()]]
    assert typed.rows.values() == trino.run(types)


def test_the_zone_is_utc_whatever_this_machines_is(trino, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    snapshot = snapshot_of(trino.url(), "SELECT current_timezone()")
    assert snapshot.questions[0].candidates[0].rows.values() == [["UTC"]]


def test_check_gold_and_diagnose_read_its_dialect(trino):
    golds = {
        "tie_at_limit": "SELECT name FROM shop.item ORDER BY price DESC FETCH FIRST ROW ONLY",
        "integer_division": "SELECT sum(price) / count(*) FROM item",
        "numbers_as_text": "SELECT max(code) FROM item",
        "absent_literal": "SELECT id FROM item WHERE name = 'Pen'",
    }
    write_jsonl("gold.jsonl", [{"question_id": k, "gold_sql": sql} for k, sql in golds.items()])
    checked = nlsql.check_gold("gold.jsonl", db=trino.url())
    assert {(own.question_id, own.kind) for own in checked.findings} >= {(k, k) for k in golds}
    gold = "SELECT n FROM UNNEST(ARRAY[1, 2]) AS t (n) ORDER BY n DESC LIMIT 1"
    answers(trino.url(), gold.replace("DESC", "ASC"), question={"gold_sql": gold})
    assert "order" in json.dumps(nlsql.diagnose("out/run.jsonl").to_dict()["causes"])
