"""A server's set-up is never blamed on an answer, and never makes an answer differ from itself."""

import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import nlsql
from nlsql.engines import pool
from nlsql.engines.execution import Query
from nlsql.engines.session import open_session

from support import write_jsonl
from waiting import until

COUNT = "SELECT count(*) FROM item"
STRONG_ROLE = pytest.mark.filterwarnings("ignore:the role of")


@pytest.fixture(params=["mysql", "mariadb"])
def either_mysql(request):
    return request.getfixturevalue(request.param)


@contextmanager
def global_setting(server, name, value):
    server.run(None, f"SET GLOBAL {name} = {value}")
    try:
        yield
    finally:
        server.run(None, f"SET GLOBAL {name} = DEFAULT")


def lock(server, holder):
    statement = "BEGIN; LOCK item" if server.name == "postgresql" else "LOCK TABLES item WRITE"
    holder.cursor().execute(statement)


def refusal(execute, *queries, **options):
    with pytest.raises(nlsql.InputError) as raised:
        execute(*queries, **options)
    assert not Path("out/run.jsonl").exists()
    return raised.value


@pytest.mark.parametrize("timeout", [0.5, 1.3], ids=["under a second", "over a second"])
def test_waiting_for_a_lock_is_no_slow_answer(server, execute, timeout):
    waiting = "wait_event_type = 'Lock'" if server.name == "postgresql" else "state LIKE 'Waiting%'"
    with ThreadPoolExecutor() as threads, closing(server.connect("shop")) as holder:
        lock(server, holder)
        frozen = threads.submit(execute, COUNT, db=server.url("shop"), timeout=timeout)
        until(lambda: frozen.done() or server.run(None, f"{server.busy} AND {waiting}") != [(0,)])
        time.sleep(timeout + 0.2)
    assert frozen.result()[0].get("rows") == [[4]]


def test_a_lock_that_stays_ends_the_run(server, execute, monkeypatch):
    monkeypatch.setattr(pool, "_PATIENCE_SECONDS", 0.5)
    with closing(server.connect("shop")) as holder:
        lock(server, holder)
        error = refusal(execute, COUNT, db=server.url("shop"), timeout=0.5)
    assert error.reason == "server_busy"


@pytest.mark.parametrize("level", ["READ UNCOMMITTED", "SERIALIZABLE"])
def test_what_is_not_committed_is_neither_read_nor_awaited(either_mysql, execute, level):
    with closing(either_mysql.connect("shop")) as writer:
        writer.begin()
        writer.query("DELETE FROM item")
        writer.query(f"SET GLOBAL TRANSACTION ISOLATION LEVEL {level}")
        try:
            assert execute(COUNT, db=either_mysql.url("shop"), timeout=2)[0].get("rows") == [[4]]
        finally:
            writer.query("SET GLOBAL TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            writer.rollback()


@STRONG_ROLE
def test_a_poolers_queue_is_no_slow_answer(pgbouncer, execute):
    # Each is well within the limit, and the last waits for longer than that.
    queries = [f"SELECT {n} FROM pg_sleep(0.3)" for n in range(7)]
    with pytest.warns(nlsql.InputWarning, match="one snapshot.*pooler has no connection free"):
        ended = execute(*queries, db=pgbouncer.url("shop", admin=True), timeout=1.5, jobs=7)
    assert [candidate.get("rows") for candidate in ended] == [[[n]] for n in range(7)]


@STRONG_ROLE
def test_a_poolers_queue_that_never_moves_ends_the_run(pgbouncer, monkeypatch):
    monkeypatch.setattr(pool, "_PATIENCE_SECONDS", 0.2)
    url, limits = pgbouncer.url("shop", admin=True), nlsql.Limits(timeout=0.2)
    with open_session(url, limits=limits) as session, closing(pgbouncer.connect("shop")) as holder:
        session.find(["shop"])
        holder.execute("BEGIN")
        with pytest.raises(nlsql.InputError, match="pooler"):
            session.run([Query("shop", COUNT)])


@pytest.fixture(scope="module")
def failing(postgresql):
    url = postgresql.create("failing")
    postgresql.run(
        "failing",
        """CREATE FUNCTION fail(state text) RETURNS int IMMUTABLE LANGUAGE plpgsql
            AS 'BEGIN RAISE USING ERRCODE = state; END'""",
        "CREATE MATERIALIZED VIEW unfilled AS SELECT 1 a WITH NO DATA",
        "CREATE EXTENSION postgres_fdw",
        *(
            f"""CREATE SERVER {name} FOREIGN DATA WRAPPER postgres_fdw
                    OPTIONS (host '{folder}', dbname 'shop');
                CREATE FOREIGN TABLE {name}(a int) SERVER {name}"""
            for name, folder in [
                ("unreachable", postgresql.folder / "absent"),
                ("dropped", postgresql.folder),
                ("unmapped", postgresql.folder),
            ]
        ),
        *(
            f"""CREATE USER MAPPING FOR reader SERVER {name}
                OPTIONS (user 'postgres', password_required 'false')"""
            for name in ("unreachable", "dropped")
        ),
    )
    return url


STATES = ["08001", "08004", "08P01", "HV000", "HV00N", "28P01", "58P01", "72000", "F0000", "XX000"]


@pytest.mark.parametrize(
    "source", ["unreachable", "dropped", "unmapped", "unfilled", *(f"fail('{s}')" for s in STATES)]
)
def test_postgresqls_own_faults_are_not_scored(failing, execute, source):
    assert "SQLSTATE" in str(refusal(execute, f"SELECT * FROM {source}", db=failing))


def test_a_querys_fault_is_scored_though_it_shares_its_code_with_the_servers(failing, execute):
    queries = ["SELECT $1::int", "SELECT lastval()", "SELECT set_config('port', '1', true)"]
    queries += ["SELECT pg_database_size('absent')"]
    assert {candidate["error_kind"] for candidate in execute(*queries, db=failing)} == {"sql"}


@STRONG_ROLE
def test_mysqls_own_faults_are_not_scored(either_mysql, execute):
    url = either_mysql.create("failing")
    either_mysql.run(
        "failing",
        "CREATE TABLE gone(a INT)",
        "CREATE VIEW broken AS SELECT a FROM gone",
        "DROP TABLE gone",
        "CREATE TABLE item(a INT)",
        "CREATE DEFINER = nobody VIEW orphan AS SELECT a FROM item",
        """CREATE FUNCTION fail(n INT) RETURNS INT DETERMINISTIC
            BEGIN SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = n; RETURN 1; END""",
        "GRANT EXECUTE ON failing.* TO reader",
    )
    try:
        for source in ["* FROM broken", "* FROM orphan", "fail(1429)", "fail(1047)"]:
            assert "MySQL error" in str(refusal(execute, f"SELECT {source}", db=url))
    finally:
        either_mysql.run(None, "REVOKE EXECUTE ON failing.* FROM reader")


def test_one_number_is_a_querys_fault_on_mariadb_only(mariadb, execute):
    [ended] = execute("SELECT POINT(1, 1) + 1", db=mariadb.url("shop"))
    assert (ended["error_kind"], "Illegal parameter" in ended["error"]) == ("sql", True)


def test_the_servers_own_time_limit_gives_way_to_ours(mariadb, execute):
    with global_setting(mariadb, "max_statement_time", 0.4):
        [ended] = execute(f"{COUNT} WHERE SLEEP(0.15) = 0", db=mariadb.url("shop"))
    assert ended.get("rows") == [[4]]


@pytest.mark.parametrize("number", [1969, 3024])
def test_a_time_limit_of_the_server_is_a_timeout_and_not_cached(number):
    from nlsql.engines.drivers.mysql_errors import fault_of

    fault = fault_of(Exception(number, "interrupted"), is_mariadb=number == 1969)
    assert (fault.kind, fault.repeatable) == ("timeout", False)


def test_every_query_gets_what_init_connect_sets(either_mysql, execute):
    queries = [f"SELECT @tenant, @@time_zone, {n}" for n in range(3)]
    with global_setting(either_mysql, "init_connect", "\"SET @tenant = 7, time_zone = '+09:00'\""):
        ended = execute(*queries, db=either_mysql.url("shop"))
    assert [candidate["rows"] for candidate in ended] == [[[7, "+09:00", n]] for n in range(3)]


def test_a_sum_of_floats_is_the_same_each_time(postgresql, execute):
    url = postgresql.create("floats")
    postgresql.run(
        "floats",
        "CREATE TABLE big AS SELECT sqrt(n) * 1000 x FROM generate_series(1, 200000) n",
        "ALTER DATABASE floats SET min_parallel_table_scan_size = 0",
        "ALTER DATABASE floats SET parallel_setup_cost = 0",
    )
    [(serial,)] = postgresql.run(
        "floats", "SET max_parallel_workers_per_gather = 0", "SELECT sum(x) FROM big"
    )
    sums = execute(*(f"SELECT sum(x) FROM big t{n}" for n in range(4)), db=url)
    assert [candidate["rows"] for candidate in sums] == [[[serial]]] * 4


def test_a_scan_starts_at_the_start_and_an_index_gives_all_its_rows(postgresql, execute):
    url = postgresql.url("shop") + "&options=-c%20gin_fuzzy_search_limit%3D5"
    names = ("synchronize_seqscans", "gin_fuzzy_search_limit", "enable_async_append")
    [ended] = execute("SELECT " + ", ".join(f"current_setting('{n}')" for n in names), db=url)
    assert ended["rows"] == [["off", "0", "off"]]


def test_a_database_with_no_table_serves_only_a_run_that_reads_none(postgresql):
    postgresql.create("bare")
    options = {"db": postgresql.url("bare", admin=True), "out": "runs"}
    run = write_jsonl("run.jsonl", [{"gold_sql": "SELECT 1", "pred_sql": "SELECT 2 - 1"}])
    with warnings.catch_warnings(action="ignore", category=nlsql.InputWarning):
        assert nlsql.score(*nlsql.freeze(run, **options)).matched == 1
    write_jsonl(run, [{"gold_sql": "SELECT 1", "pred_sql": "SELECT count(*) FROM item"}])
    with pytest.raises(nlsql.InputError, match="has no table"):
        nlsql.freeze(run, **options)
