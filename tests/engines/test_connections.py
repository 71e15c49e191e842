"""URLs, passwords, the cache, and servers that go away."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import nlsql
from nlsql.engines import pool

from support import command, make_database, nlsql_cli, read_jsonl, write_jsonl
from waiting import PATIENCE_SECONDS, until

COUNT = "SELECT count(*) FROM item"
SLEEP = {"postgresql": "SELECT 1 FROM pg_sleep({})", "mysql": "SELECT 1 + SLEEP({})"}


def run_file(*queries, db_ids=("shop",)):
    questions = [
        {"db_id": db_id, "gold_sql": COUNT, "candidates": [{"sql": sql}]}
        for db_id in db_ids
        for sql in queries
    ]
    return write_jsonl("run.jsonl", questions)


def queries_run(url, *queries, **options):
    totals = [0]
    nlsql.freeze(
        run_file(*queries), db=url, out="out", progress=lambda _, n: totals.append(n), **options
    )
    return totals[-1]


def freeze_cli(url, *options, db_ids=("shop",)):
    run = run_file(COUNT, db_ids=db_ids)
    return nlsql_cli(
        "freeze", "--pred", run, "--db", url, "--out", "out", "--format=json", *options
    )


@pytest.fixture
def _short_pauses(monkeypatch):
    monkeypatch.setattr(pool, "_RECONNECT_PAUSES", (0.01, 0.01))


def is_sleeping(server):
    column = "query" if server.name == "postgresql" else "info"
    return server.run(None, f"{server.busy} AND lower({column}) LIKE '%sleep(%'") != [(0,)]


def test_each_database_of_a_template_gets_its_own_results(engine):
    for name, rows in [("twin_a", "(1)"), ("twin_b", "(1), (2)")]:
        script = f"CREATE TABLE item(id INT); INSERT INTO item VALUES {rows}"
        engine.create(name, make_database(f"{name}.sqlite", script))
    run = run_file("SELECT 1", db_ids=["twin_a", "twin_b", "absent", "../twin_a?host=x"])
    [snapshot] = nlsql.freeze(run, db=engine.url("{db_id}"), out="out", skip_missing_db=True)
    score = nlsql.score(snapshot)
    assert (score.matched, score.questions, score.missing) == (1, 2, 2)


def test_without_a_template_every_question_runs_on_the_one_database(engine):
    run = run_file("SELECT 4", db_ids=["a", "b", None])
    assert nlsql.score(nlsql.freeze(run, db=engine.url("shop"), out="out")[0]).matched == 3


@pytest.mark.parametrize(
    "db",
    ["sqlite:///db/shop.sqlite", "sqlite:///{}/db/shop.sqlite", "sqlite://{}/db/{{db_id}}.sqlite"],
)
def test_a_sqlite_file_has_urls_too(shop, db):
    assert queries_run(db.format(Path.cwd()), COUNT) == 1


def test_a_password_is_written_nowhere(server):
    called = freeze_cli(server.url("shop"), "--data-version", "1")
    assert (called.code, called.err) == (0, f"Wrote {Path('out/run.jsonl')}\n")
    written = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert b"hunter2" not in written + called.out.encode()


def test_a_fault_of_the_url_is_an_input_error_with_no_password(server):
    good = server.url("shop")
    for url, reason in [
        (server.url("absent"), "missing_database"),
        (server.url("absent_{db_id}"), "missing_database"),
        (server.url("shop", password="hunter2"), "connection_failed"),
        (good.replace(str(server.folder), str(Path.cwd())), "connection_failed"),
        (good.replace("%2F", "/"), "invalid_url"),
        (good + "&hunter2=1", "invalid_url"),
        (f"{server.name}://reader:hunter2@127.0..1/shop", "invalid_url"),
        (good.replace("hunter2", "hunter2\udcff"), "invalid_url"),
        ("jdbc:" + good, "unknown_engine"),
        ("dbname=shop password=hunter2", "unknown_engine"),
    ]:
        with pytest.raises(nlsql.InputError) as raised:
            queries_run(url, COUNT)
        assert raised.value.reason == reason, url
        assert "hunter2" not in f"{raised.value} {raised.value.details}"
    called = freeze_cli(server.url("shop", password="hunter2"))
    assert called.error["reason"] == "connection_failed"
    assert "hunter2" not in called.out + called.err


def test_a_duckdb_file_that_is_absent_or_damaged_is_refused(duckdb):
    assert freeze_cli("shop.duckdb").error["reason"] == "missing_database"
    Path("shop.duckdb").write_bytes(b"no database" * 1000)
    assert freeze_cli("shop.duckdb").error["reason"] == "corrupt_database"


@pytest.mark.parametrize("name", ["memory", "Memory.v2", "temp", "main", 'it\'s "mine"'])
def test_a_duckdb_file_may_have_any_name(duckdb, execute, name):
    file = shutil.copy(duckdb.folder / "shop.duckdb", f"{name}.duckdb")
    assert execute(COUNT, db=file)[0]["rows"] == [[4]]


def test_a_missing_driver_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    monkeypatch.delitem(sys.modules, "nlsql.engines.drivers.duckdb", raising=False)
    with pytest.raises(nlsql.InputError, match=r"pip install '\.\[duckdb\]'$"):
        queries_run("shop.duckdb", COUNT)


def test_a_role_that_can_write_is_warned_of(server):
    with pytest.warns(nlsql.InputWarning, match="can do more than read"):
        queries_run(server.url("shop", admin=True), COUNT)


def test_a_server_is_cached_only_under_a_data_version(server):
    url = server.url("shop")
    assert [queries_run(url, COUNT, data_version=v) for v in (None, None, "1", "1", "2")] == [
        *(1, 1),
        *(1, 0, 1),
    ]
    with pytest.warns(nlsql.InputWarning):
        assert queries_run(server.url("shop", admin=True), COUNT, data_version="1") == 1


def test_a_duckdb_file_is_cached_by_its_content(duckdb, shop):
    url = duckdb.create("changing", shop)
    assert [queries_run(url, COUNT), queries_run(url, COUNT)] == [1, 0]
    duckdb.run("changing", "DELETE FROM item WHERE id = 1")
    assert queries_run(url, COUNT) == 1


def test_the_clock_and_chance_are_never_cached(engine, shop):
    url = engine.create("clock", shop)
    views = (
        "CREATE VIEW inner_view AS SELECT now() AS t",
        "CREATE VIEW v AS SELECT * FROM inner_view",
    )
    engine.run("clock", *views)
    varying = ["SELECT NOW()", "SELECT current_date", "SELECT * FROM v"]
    varying += {
        "postgresql": ["SELECT random()", "SELECT 'today'::date", "SELECT age(DATE '2000-01-01')"],
        "mysql": ["SELECT RAND()", "SELECT CURDATE()", "SELECT UTC_DATE"],
        "duckdb": ["SELECT random()", "SELECT today()", "FROM item USING SAMPLE 1"],
    }[engine.name]
    runs = [queries_run(url, *varying, "SELECT 1 AS age", data_version="1") for _ in range(2)]
    assert runs == [len(varying) + 2, len(varying)]


def test_ceiling_and_audit_take_a_data_version(postgresql):
    options = {"db": postgresql.url("shop"), "data_version": "1"}
    [snapshot] = nlsql.freeze(run_file(f"```sql\n{COUNT}\n```"), out="out", extract=True, **options)
    assert nlsql.ceiling(snapshot, **options).matched == 1
    with pytest.raises(nlsql.InputError, match="other data"):
        nlsql.ceiling(snapshot, **options | {"data_version": "2"})
    archive = write_jsonl("old.jsonl", [{"gold_sql": COUNT, "pred_sql": COUNT, "match": False}])
    assert nlsql.audit(archive, **options).disagreements == ["0"]


def test_a_query_that_kills_sessions_is_the_only_one_to_fail(postgresql, execute, monkeypatch):
    monkeypatch.setattr(pool, "_AT_ONCE_SECONDS", PATIENCE_SECONDS)
    everyone = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'reader'"
    killers = [everyone, "SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(1)"]
    hidden = "'select pg_termi' || 'nate_backend(pg_backend_pid())'"
    killers += [f"SELECT query_to_xml({hidden}, true, true, ''), pg_sleep(1)"]
    victim, *killed = execute(
        SLEEP["postgresql"].format(0.5), *killers, db=postgresql.url("shop"), jobs=4
    )
    assert victim["rows"] == [[1]]
    assert {candidate["error"] for candidate in killed} == {"the query ends its own session"}


def test_a_lost_connection_is_tried_again(server, shop):
    url = server.create("lost", shop)
    column, asleep, kill = {
        "postgresql": ("pid", "wait_event = 'PgSleep'", "SELECT pg_terminate_backend({})"),
        "mysql": ("id", "state = 'User sleep'", "KILL {}"),
    }[server.name]
    find = f"{server.busy.replace('count(*)', column)} AND {asleep}"
    # It is slow until a change, which on PostgreSQL must show through the run's snapshot.
    measure, change = COUNT, "DELETE FROM item"
    if server.name == "postgresql":
        server.run("lost", "CREATE SEQUENCE pause MINVALUE 0 START 4")
        measure, change = "SELECT last_value FROM pause", "SELECT setval('pause', 0)"
    slow = SLEEP[server.name].format(f"150 * ({measure})")
    with ThreadPoolExecutor() as threads:
        frozen = threads.submit(queries_run, url, slow, jobs=1)
        until(lambda: server.run(None, find))
        server.run("lost", change, kill.format(*server.run(None, find)[0]))
    frozen.result()
    assert read_jsonl("out/run.jsonl")[1]["candidates"][0]["rows"] == [[1]]


@pytest.mark.usefixtures("_short_pauses")
def test_a_server_that_stops_ends_the_run_and_finished_work_is_kept(postgresql):
    url, options = postgresql.url("shop"), {"data_version": "1", "jobs": 1}
    with ThreadPoolExecutor() as threads:
        frozen = threads.submit(queries_run, url, SLEEP["postgresql"].format(600), **options)
        until(lambda: is_sleeping(postgresql))
        postgresql.stop()
        try:
            error = frozen.exception()
        finally:
            postgresql.start()
    assert (error.reason, list(Path("out").iterdir())) == ("connection_lost", [])
    assert "hunter2" not in str(error)
    assert queries_run(url, COUNT, **options) == 0
    assert postgresql.run("shop", COUNT) == [(4,)]


@pytest.mark.usefixtures("_short_pauses")
def test_a_server_that_cannot_be_reached_is_not_taken_for_a_slow_query(mysql, execute, monkeypatch):
    from nlsql.engines.drivers.mysql import MysqlConnection

    socket, moved, cancel = mysql.folder / "socket", mysql.folder / "moved", MysqlConnection.cancel

    def cancel_once_it_is_gone(session):
        if not moved.exists():
            socket.rename(moved)
        cancel(session)

    monkeypatch.setattr(MysqlConnection, "cancel", cancel_once_it_is_gone)
    try:
        with pytest.raises(nlsql.InputError) as raised:
            execute(SLEEP["mysql"].format(600), db=mysql.url("shop"), timeout=0.2)
    finally:
        moved.rename(socket)
    assert raised.value.reason == "connection_lost"
    until(lambda: not is_sleeping(mysql))  # The server's own time limit ends it.


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_stops_the_run_and_the_query(postgresql):
    run, db = run_file(SLEEP["postgresql"].format(600)), postgresql.url("shop")
    freeze = command("nlsql", "freeze", "--pred", run, "--db", db, "--out=out", "--timeout=600")
    with subprocess.Popen(freeze, stderr=subprocess.PIPE) as process:
        try:
            until(lambda: is_sleeping(postgresql))
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE_SECONDS) == 130
        finally:
            process.kill()
        assert process.stderr.read().strip() == b"interrupted"
    until(lambda: not is_sleeping(postgresql))
