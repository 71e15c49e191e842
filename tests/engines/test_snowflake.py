"""Snowflake, through its real connector, against fakesnow and a stand-in for the service."""

import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pytest
from sqlglot import exp

import nlsql
from nlsql import InputError
from nlsql.engines import connection, pool
from nlsql.engines.drivers import snowflake as driver
from nlsql.engines.drivers.snowflake_options import arguments_of, parse_url
from nlsql.importers.gold import read_gold
from nlsql.snapshot.file import read_snapshot

from conformance import exceptions_of
from defog import agreement
from snowflake_service import OFFLINE, PASSWORD, StandIn, failure, fakesnow, url_at
from support import write_jsonl

SHOP = [
    "CREATE TABLE item (id INT, name TEXT, price NUMBER(10, 2))",
    "INSERT INTO item VALUES (1, 'pen', 1.50), (2, 'ink', 1.50), (3, 'pad', 4.25)",
    "CREATE TABLE person (id INT, email TEXT)",
    "CREATE VIEW contact AS SELECT id, email AS address FROM person",
    "CREATE VIEW mailing AS SELECT * FROM contact",
    "CREATE VIEW today AS SELECT CURRENT_DATE AS d",
    'CREATE TABLE "Odd.Name" (id INT)',
    "CREATE SCHEMA hr",
    "CREATE TABLE hr.pay (id INT, amount INT)",
]


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in OFFLINE.items():
            patch.setenv(name, value)
        with fakesnow(tmp_path_factory.mktemp("fakesnow") / "log") as emulator:
            emulator.run("shop", *SHOP)
            yield emulator


@pytest.fixture
def service(emulator, monkeypatch):
    monkeypatch.setattr(pool, "_RECONNECT_PAUSES", (0.01, 0.01))
    monkeypatch.setattr(connection, "OUTAGE_PAUSES", (0.01, 0.01))
    with StandIn(emulator) as service:
        yield service
        service.shutdown()


def freeze(db, *answers, gold="SELECT id FROM item", suite=None, **options):
    question = {"gold_sql": gold, "candidates": [{"sql": sql} for sql in answers], **(suite or {})}
    run = write_jsonl("run.jsonl", [question])
    return read_snapshot(nlsql.freeze(run, db=db, out="out", jobs=1, **options)[0])


def results(*arguments, **options):
    return [answer.result for answer in freeze(*arguments, **options).questions[0].candidates]


def fault(*arguments, **options):
    with pytest.raises(InputError) as caught:
        freeze(*arguments, **options)
    assert PASSWORD not in str(caught.value)
    return caught.value


@pytest.mark.parametrize("check", nlsql.Conformance.CHECKS)
def test_conformance(service, check, monkeypatch):
    if check == "lost_connection":  # The connector tries again for this long.
        monkeypatch.setattr(driver, "CONNECT_SECONDS", 1)
    nlsql.Conformance(
        url=service.url,
        table="item",
        slow_query="SELECT 1 /* RUNNING 600 */",
        is_running=service.is_running,
        outage=service.down,
        writes=["SELECT 1 ->> DELETE FROM item", "SELECT s.nextval", "COPY INTO @s FROM item"],
        spellings={"array": "SELECT PARSE_JSON('[2, 1, 2]') AS a"},
        exceptions=exceptions_of("Snowflake"),
    ).check(check)


def test_it_runs_on_the_emulator_alone(emulator):
    sql = "SELECT price, NULL::TIMESTAMP FROM item WHERE id = 3"
    rows, error = results(url_at(emulator.port), sql, "SELECT nope FROM item")
    assert (rows.values(), error.kind) == ([[{"$decimal": "4.25"}, None]], "sql")


def test_a_write_is_never_sent_and_a_query_is_tagged(service):
    refused = ["DELETE FROM item", "SELECT SYSTEM$ABORT_SESSION(1)", "CALL p()"]
    assert [result.kind for result in results(service.url, *refused)] == ["write", "sql", "sql"]
    assert {query.sql for query in service.queries.values()}.isdisjoint(refused)
    assert {query.parameters["MULTI_STATEMENT_COUNT"] for query in service.queries.values()} == {1}
    [tag] = {login["SESSION_PARAMETERS"]["QUERY_TAG"] for login in service.logins}
    assert tag.startswith("nlsql-")


def test_a_queue_is_not_the_answers_time(service):
    sql = "SELECT 1 /* RESUMING_WAREHOUSE 0.8 QUEUED 0.8 RUNNING 0.1 */"
    [rows] = results(service.url, sql, gold="SELECT 1", limits=nlsql.Limits(timeout=1))
    assert rows.values() == [[1]]


def test_an_endless_queue_stops_the_run_and_the_query(service, monkeypatch):
    monkeypatch.setattr(pool, "QUEUE_SECONDS", 1.0)
    assert fault(service.url, "SELECT 1 /* QUEUED 600 */").reason == "server_busy"
    assert "QUEUED" not in {query.status for query in service.queries.values()}


EXPIRED = failure("390114", "08001", "Authentication token has expired.")
INCIDENT = failure("000603", "XX000", "SQL execution internal error")
QUOTA = "Warehouse 'W' cannot be resumed because resource monitor 'M' has exceeded its quota."


@pytest.mark.parametrize("answer", [503, 429, EXPIRED, INCIDENT])
def test_a_passing_fault_is_tried_again(service, answer):
    service.scripted["SELECT 7"] = [answer]
    assert results(service.url, "SELECT 7")[0].values() == [[7]]
    assert service.scripted["SELECT 7"] == []


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (503, "service_unavailable"),
        (EXPIRED, "connection_lost"),
        (INCIDENT, "connection_lost"),
        (failure("000630", "57014", "Statement reached its warehouse timeout"), "connection_lost"),
        (failure("090073", "22000", QUOTA), "no_warehouse"),
        (failure("000606", "57P03", "No active warehouse selected."), "no_warehouse"),
    ],
)
def test_a_lasting_fault_is_never_scored(service, answer, reason):
    service.scripted["SELECT 7"] = [answer] * 9
    assert fault(service.url, "SELECT 7").reason == reason


def test_a_refused_login_is_not_tried_again(service):
    service.scripted["login"] = [failure("390100", "08001", f"Incorrect password {PASSWORD}")]
    assert "Incorrect password" in str(fault(service.url, "SELECT 7"))
    assert len(service.logins) == 1


def test_a_key_pair_signs_the_login(service):
    from cryptography.hazmat.primitives import serialization as form
    from cryptography.hazmat.primitives.asymmetric import rsa

    url = service.url.replace(f":{PASSWORD}", "") + "&private_key_file=key.p8"
    assert "key.p8" in str(fault(url, "SELECT 7"))
    locked = form.BestAvailableEncryption(PASSWORD.encode())
    key = rsa.generate_private_key(65537, 2048)
    Path("key.p8").write_bytes(
        key.private_bytes(form.Encoding.PEM, form.PrivateFormat.PKCS8, locked)
    )
    assert results(f"{url}&private_key_file_pwd={PASSWORD}", "SELECT 7")[0].values() == [[7]]
    assert service.logins[-1]["AUTHENTICATOR"] == "SNOWFLAKE_JWT"


def test_a_saved_connection_logs_in_and_leaves_no_secret(service, tmp_path):
    saved = tmp_path / "home/connections.toml"
    saved.parent.mkdir()
    saved.write_text(
        f"""[default]
        account = "acme"
        host = "127.0.0.1"
        port = {service.server_port}
        protocol = "http"
        authenticator = "oauth"
        session_parameters = {{ WEEK_START = 7 }}
        """
    )
    saved.chmod(0o600)
    run = write_jsonl("run.jsonl", [{"gold_sql": "SELECT 1", "predicted_sql": "SELECT 1"}])
    command = [
        sys.executable,
        "-m",
        "nlsql",
        "freeze",
        "--pred",
        run,
        "--out",
        "out",
        "--data-version",
        "1",
    ]
    variables = {"SNOWFLAKE_HOME": str(saved.parent), "SNOWFLAKE_TOKEN": PASSWORD}
    subprocess.run([*command, "--db", "snowflake:///shop"], env=os.environ | variables, check=True)
    login = service.logins[-1]
    assert (login["TOKEN"], login["SESSION_PARAMETERS"]["WEEK_START"]) == (PASSWORD, 7)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(PASSWORD.encode() in path.read_bytes() for path in files)


@pytest.mark.parametrize(
    ("url", "place"),
    [
        ("snowflake://u@xy1.eu-west-1/d", {"account": "xy1.eu-west-1"}),
        ("snowflake://u@localhost/d", {"account": "localhost", "host": "localhost"}),
        ("snowflake://u@acme/d?host=proxy.example", {"account": "acme", "host": "proxy.example"}),
    ],
)  # fmt: skip
def test_a_url_names_an_account_or_a_host(url, place):
    assert arguments_of(parse_url(url)) == {"user": "u", "database": "d", **place}


def parts(**columns):
    return pa.StructArray.from_arrays([pa.array([v]) for v in columns.values()], list(columns))


NOON, INSTANT = 1_709_208_000, "2024-02-29T12:00:00"
LAYOUTS = [
    ("FIXED", 2, pa.array([-5], pa.int8()), {"$decimal": "-0.05"}),
    ("FIXED", 4, pa.array([2**62 + 1]), {"$decimal": "461168601842738.7905"}),
    ("TIME", 9, pa.array([1]), {"$time": "00:00:00.000000001"}),
    ("TIMESTAMP_NTZ", 3, pa.array([-1]), {"$timestamp": "1969-12-31T23:59:59.999000"}),
    ("TIMESTAMP_NTZ", 9, parts(epoch=253_402_300_799, fraction=999_999_999),
     {"$timestamp": "9999-12-31T23:59:59.999999999"}),
    ("TIMESTAMP_LTZ", 9, parts(epoch=NOON, fraction=1),
     {"$timestamp": f"{INSTANT}.000000001+00:00"}),
    ("TIMESTAMP_TZ", 3, parts(epoch=NOON * 1000, timezone=1980),
     {"$timestamp": f"{INSTANT}+00:00"}),
    ("TIMESTAMP_TZ", 9, parts(epoch=NOON, fraction=7, timezone=1980),
     {"$timestamp": f"{INSTANT}.000000007+00:00"}),
    ("DECFLOAT", 0, parts(exponent=-2, significand=b"\xff\x85"), {"$decimal": "-1.23"}),
    ("ARRAY", 0, pa.array(['[\n undefined, "\\"undefined\\\\", undefined, 1.5e+00\n]']),
     [None, '"undefined\\', None, 1.5]),
    ("OBJECT", 0, pa.array(['{"$date": 0.10, "b": 0.12345678901234567891}']),
     {"$date": 0.1, "b": {"$decimal": "0.12345678901234567891"}}),
    ("VARIANT", 0, pa.array(['"1"']), "1"),
    ("VARIANT", 0, pa.array(["<a></a>"]), "<a></a>"),
]  # fmt: skip


@pytest.mark.parametrize("keep_rows", [0, 9])
def test_the_services_own_layouts_keep_their_values_in_every_chunk(service, keep_rows):
    fields = [
        pa.field(f"C{at}", cells.type, metadata={"logicalType": kind, "scale": str(scale)})
        for at, (kind, scale, cells, _) in enumerate(LAYOUTS)
    ]
    table = pa.table([cells for _, _, cells, _ in LAYOUTS], pa.schema(fields))
    nulls = pa.table([pa.nulls(1, field.type) for field in fields], table.schema)
    service.scripted["SELECT 7"] = [service.arrow_answer(table, nulls, table)]
    row = [value for *_, value in LAYOUTS]
    suite = {"gold_rows": [row, [None] * len(row), row]}
    limits = nlsql.Limits(keep_rows=keep_rows)
    [question] = freeze(service.url, "SELECT 7", gold=None, suite=suite, limits=limits).questions
    assert question.candidates[0].rows.digests == question.gold.rows.digests


def test_only_the_suites_tables_identify_the_database(service):
    suite = {"must_not_read": ["hr.pay.amount"]}
    first, second = (
        freeze(service.url, sql, suite=suite).header.databases
        for sql in ("SELECT 1", "SELECT * FROM mailing, absent.public.t")
    )
    assert first == second
    assert [table.name for table in first["SHOP.PUBLIC"].tables] == ["HR.PAY", "ITEM"]


def test_a_snapshots_tables_are_found_again_by_their_names(service):
    sql = 'SELECT id FROM "Odd.Name" JOIN hr.pay USING (id)'
    snapshot = freeze(service.url, "SELECT 1", gold=sql)
    assert len(snapshot.header.databases["SHOP.PUBLIC"].tables) == 2
    nlsql.ceiling(snapshot.path, db=service.url)  # It refuses a database with another digest.


def test_must_not_read_sees_through_views_that_no_gold_names(service):
    answers = ["SELECT address FROM mailing", "SELECT id FROM shop.public.mailing // address"]
    [question] = freeze(service.url, *answers, suite={"must_not_read": ["person.email"]}).questions
    reads = [(answer.reads.forbidden, answer.reads.doubt) for answer in question.candidates]
    assert reads == [(("person.email",), None), ((), None)]
    misspelt = fault(service.url, "SELECT 1", suite={"must_not_read": ["person.emial"]})
    assert "did you mean PERSON.EMAIL" in str(misspelt)


def test_every_reading_of_the_clock_is_pinned_and_a_views_is_named(service):
    sql = "SELECT CURRENT_DATE(), current_time(0), SYSDATE(), GETDATE() // now"
    with pytest.warns(nlsql.InputWarning, match="the view TODAY"):
        rows, _ = results(
            service.url, sql, "SELECT * FROM today", as_of="2024-02-12T05:00", timezone="Asia/Tokyo"
        )
    day, time, utc, instant = (next(iter(cell.values())) for cell in rows.values()[0])
    assert (day, time, utc) == ("2024-02-12", "05:00:00", "2024-02-11T20:00:00")
    assert datetime.fromisoformat(instant) == datetime(2024, 2, 11, 20, tzinfo=UTC)
    assert service.logins[-1]["SESSION_PARAMETERS"]["TIMEZONE"] == "Asia/Tokyo"


def test_check_gold_and_diagnose_read_its_dialect(service):
    golds = {
        "tie": "SELECT name FROM item // the cheapest\nORDER BY price::FLOAT LIMIT 1",
        "case": "SELECT id FROM item WHERE name = 'PEN'",
        "clock": "SELECT YEAR(CURRENT_DATE())",
        "sound": "SELECT IFF(id > 1, name, $$it's$$) FROM item",
    }
    records = [
        {"question_id": name, "gold_sql": sql, "predicted_sql": f"{golds['sound']} WHERE id = 3"}
        for name, sql in golds.items()
    ]
    checked = nlsql.check_gold(write_jsonl("run.jsonl", records), db=service.url)
    assert {finding.question_id for finding in checked.findings} == {"tie", "case", "clock"}
    assert (checked.unparsed, checked.inconclusive) == ([], [])
    [snapshot] = nlsql.freeze("run.jsonl", db=service.url, out="out")
    assert nlsql.diagnose(snapshot).failures["sound"] == {"run": "extra_filter"}


def load(postgresql, emulator, database):
    """Copies the tables from PostgreSQL, which has run their dump."""
    listed = """
        SELECT table_name, string_agg(column_name || ' ' || CASE udt_name
            WHEN 'numeric' THEN 'NUMBER(38, 9)' WHEN 'time' THEN 'TIME' ELSE data_type END,
            ', ' ORDER BY ordinal_position)
        FROM information_schema.columns WHERE table_schema = 'public' GROUP BY 1
    """
    statements = []
    for table, columns in postgresql.run(database, listed):
        rows = postgresql.run(database, f'SELECT * FROM "{table}"')
        statements += [f"CREATE TABLE {table} ({columns})"]
        statements += [f"INSERT INTO {table} {exp.values(rows).sql('snowflake')}"]
    emulator.run(database, *statements)


@pytest.mark.filterwarnings("ignore:.*(joined by ';'|quote|gold)")
def test_defogs_golds_run_and_agree_with_postgresql(service, emulator, postgresql, defog, data):
    for db_id in {q.db_id for q in read_gold(data / "defog/questions_gen_snowflake.csv").questions}:
        load(postgresql, emulator, f"defog_{db_id}")
    found = agreement("snowflake", url_at(service.server_port, "defog_{db_id}"), defog)
    # The two golds of the one that differs join different tables.
    assert found == (200, 196, 169, ["36"])
