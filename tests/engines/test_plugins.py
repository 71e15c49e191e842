"""An engine that another package adds. Its client here is Python's own DB-API one, for SQLite."""

import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

import nlsql
from nlsql.engines import pool
from nlsql.engines.connection import QueryError
from nlsql.engines.drivers.plugin_guard import require_lone_query

from plugins import on_the_path, write_package
from support import ENDLESS, gate_cli, make_database, nlsql_cli, read_jsonl, write_jsonl
from waiting import until

ACME = '''
import os, sqlite3
import nlsql

class Acme(nlsql.EnginePlugin):
    dialect = "sqlite"
    options = ("token",)

    def __init__(self, login):
        self.login = login
        self.require_up()
        self.db = sqlite3.connect(f"file:{login.database}.sqlite?mode=rw", uri=True)
        self.db.set_progress_handler(lambda: os.path.exists("down"), 100_000)
        self.db.create_function("tick", 0, lambda: 1)

    def require_up(self):
        if os.path.exists("down"):
            raise ConnectionError(f"refused {self.login.password} {self.login.options}")

    def version(self): return sqlite3.sqlite_version
    def schema(self): return "main"
    def execute(self, sql): return self.db.execute(sql)
    def is_query_error(self, error): return getattr(error, "sqlite_errorname", "") == "SQLITE_ERROR"
    def cancel(self): self.db.interrupt()
    def close(self): self.db.close()

    def columns(self):
        return self.db.execute("""
            SELECT 'main', t.name, c.name, c.type FROM sqlite_schema t, pragma_table_info(t.name) c
        """)
'''
URL = "acme://me:hunter2@/shop?token=sesame"
COUNT = "SELECT count(*) FROM item"


@pytest.fixture(autouse=True)
def _site(monkeypatch):
    monkeypatch.setattr(pool, "_RECONNECT_PAUSES", (0.01,))
    make_database("shop.sqlite")
    with on_the_path("site"):
        yield


def install(body="pass"):
    write_package("site", "acme_db", f"{ACME}\nclass Own(Acme):\n    {body}\n", acme="Own")


def freeze(*queries, db=URL, **options):
    questions = [{"db_id": "shop", "gold_sql": COUNT, "pred_sql": sql} for sql in queries]
    return nlsql.freeze(write_jsonl("run.jsonl", questions), db=db, out="out", **options)[0]


def refusal(*queries, **options):
    with pytest.raises(nlsql.InputError) as raised:
        freeze(*queries or [COUNT], **options)
    assert not Path("out/run.jsonl").exists()
    return raised.value


@contextmanager
def outage():
    Path("down").touch()
    yield
    Path("down").unlink()


SUITE = nlsql.Conformance(url=URL, table="item", slow_query=ENDLESS, outage=outage, time_limit=0.5)


@pytest.mark.parametrize("check", ["columns", "many_rows", "errors", "writes", "lost_connection"])
def test_a_db_api_client_gets_the_guard_and_the_pool(check):
    install()
    SUITE.check(check)


@pytest.mark.parametrize(
    ("check", "flaw"),
    [
        ("verbatim", "def execute(self, sql): return self.db.execute(sql.replace('%s', '?'))"),
        ("integer", "def execute(self, sql): return self.db.execute(sql.replace('993', '993.0'))"),
        ("errors", "def is_query_error(self, error): return False"),
        ("lost_connection", "def is_query_error(self, error): return True"),
        ("tables", "def columns(self): return [('main', 'item', 'id', 'INT')]"),
        ("as_of", "clock = {'current_date': 'date()'}"),
    ],
)
def test_the_suite_finds_a_flaw(check, flaw):
    install(flaw)
    with pytest.raises(AssertionError, match=f"^{check}: "):
        SUITE.check(check)


def test_the_suite_finds_a_query_that_is_not_cancelled(monkeypatch):
    install("def cancel(self): pass")
    monkeypatch.setattr("nlsql.conformance.conduct._PATIENCE_SECONDS", 1)
    try:
        with pytest.raises(AssertionError, match="still running"):
            SUITE.check("time_limit")
    finally:
        Path("down").touch()
        until(lambda: not SUITE.is_running())


def test_an_exception_needs_a_reason_and_must_still_apply():
    install()
    suite = replace(SUITE, exceptions={"as_of": "It has no clock", "null": "It has no NULL"})
    suite.check("as_of")
    with pytest.raises(AssertionError, match="no longer applies"):
        suite.check("null")
    with outage(), pytest.raises(AssertionError, match="cannot connect"):
        suite.check("null")
    for exceptions in ({"null": " "}, {"nul": "It has none"}):
        with pytest.raises(nlsql.InputError):
            replace(SUITE, exceptions=exceptions)


def test_its_snapshot_is_judged_without_it():
    install()
    snapshot = freeze("SELECT 4", f"{COUNT} WHERE id > 1")
    header, question, _ = read_jsonl(snapshot)
    assert (header["engine"]["name"], question["dialect"]) == ("acme", "sqlite")
    Path("site/acme_db-1.0.dist-info").rename("gone")
    assert nlsql_cli("score", snapshot, "--format=json").json["runs"][0]["matched"] == 1
    for arguments in (["diagnose", snapshot], ["report", snapshot, "--out", "report.html"]):
        called = nlsql_cli(*arguments)
        assert (called.code, "warning" in called.err.lower()) == (0, False), called
    assert gate_cli("--responses", snapshot, "--max-critical", "2").code == 0
    again = nlsql_cli("freeze", "--pred", snapshot, "--db", URL, "--out", "again", "--format=json")
    assert again.error["reason"] == "unknown_engine"


def test_a_built_in_scheme_looks_for_no_plugin():
    write_package("site", "rival", "raise SystemExit(1)", sqlite="Engine")
    program = """if True:
        import sys
        from nlsql.engines.registry import entry_for
        assert entry_for("sqlite:///shop.sqlite").plugin is None
        assert not {"nlsql.engines.plugin", "sqlglot"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", program], check=True)


def test_it_is_cached_under_a_data_version_but_for_what_varies():
    install("volatile = ['TICK']")
    totals = []
    for _ in range(2):
        queries = ["SELECT 4", "SELECT random()", "SELECT tick()", "SELECT nope FROM item"]
        freeze(*queries, data_version="1", progress=lambda _, total: totals.append(total))
    assert (totals[0], totals[-1]) == (5, 3)


def test_a_dask_worker_finds_it_too():
    from distributed import LocalCluster

    install()
    options = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp://"}
    with LocalCluster(n_workers=1, processes=False, **options) as cluster:
        snapshot = freeze("SELECT 4", "SELECT 5", scheduler=cluster.scheduler_address)
    assert nlsql.score(snapshot).matched == 1


def test_no_secret_is_repeated():
    install("def execute(self, sql): raise OSError(f'{self.login.password} {self.login.options}')")
    during = refusal()
    with outage():
        before = refusal()
    assert (during.reason, before.reason) == ("connection_lost", "connection_failed")
    for error in (during, before):
        assert "[redacted] {'token': '[redacted]'}" in str(error)
    sys.modules["acme_db"].Own.is_query_error = lambda self, error: True
    run = write_jsonl("run.jsonl", [{"gold_rows": [], "pred_sql": COUNT}])
    written = nlsql.freeze(run, db=URL, out="out")[0].read_text()
    assert ("[redacted]" in written, "hunter2" in written, "sesame" in written) == (1, 0, 0)


def test_what_it_does_not_take_is_refused():
    install()
    assert "acme takes token" in str(refusal(db=f"{URL}&tokne=1"))
    assert refusal(as_of="2024-01-01").reason == "unsupported_engine"
    assert "acme://" in str(refusal(db="acne:///shop"))


def test_the_clock_is_pinned_from_its_table():
    install("""clock = {"CURRENT_DATE": "date('{moment}')", "now()": "'{moment}'"}""")
    snapshot = freeze("SELECT current_date, NOW( ), 'now()'", as_of="2024-02-11T20:00")
    [answer] = read_jsonl(snapshot)[1]["candidates"]
    assert answer["rows"] == [["2024-02-11", "2024-02-11 20:00:00.000", "now()"]]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("import absent_client", "cannot be loaded (ModuleNotFoundError"),
        ("raise SystemExit", "cannot be loaded"),
        ("pass\nOwn = len", "not a subclass"),
        ("pass\nclass Own(nlsql.EnginePlugin): pass", "does not define __init__, cancel"),
        ("dialect = 'sqlserver'", "tsql"),
        ("options = 'token'", "a list of names"),
        ("clock = {'now(3)': ''}", "keys are like"),
        ("def columns(self): return [('item', 'id')]", "rows of 4 texts"),
        ("def execute(self, sql): return None", "not a cursor or Arrow"),
        ("def execute(self, sql): return [(4,)]", "tuple items"),
        ("def execute(self, sql): return []", "no columns"),
        (
            "def execute(self, sql): self.db.row_factory = lambda *_: {}; "
            "return self.db.execute(sql)",
            "mappings",
        ),
    ],
)
def test_a_broken_one_is_named(body, message):
    install(body)
    error = refusal()
    assert (error.reason, "acme, from acme_db 1.0," in str(error)) == ("broken_plugin", True)
    assert message in str(error)


def test_two_with_one_scheme_are_both_named():
    install()
    write_package("site", "rival", ACME, ACME="Acme", other="Acme")
    assert "acme_db 1.0 and rival 1.0 each add" in str(refusal())
    assert nlsql.score(freeze("SELECT 4", db="other:///{db_id}")).matched == 1


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("tsql", "SELECT 1 DROP TABLE item"),
        ("tsql", "SELECT 1DELETE item"),
        ("tsql", "SELECT 1.5e3UPDATE item SET a = 1"),
        ("tsql", "SELECT 1 EXEC tidy"),
        ("tsql", "SELECT 1 USE other"),
        ("tsql", "SELECT 1 SELECT 2"),
        ("tsql", "SELECT 1 AS [a]]'] DROP TABLE item --'"),
        ("tsql", "SELECT 1 /* /* */ ' */ DROP TABLE item --'"),
        ("redshift", "SELECT * INTO other FROM item"),
        ("databricks", "SELECT 'a\\' '; DROP TABLE item --'"),
        ("databricks", "FROM item INSERT INTO other SELECT *"),
        ("clickhouse", "SELECT 1 # '\n; DROP TABLE item --'"),
        ("starrocks", "SELECT 1 /*! ; DROP TABLE item */"),
    ],
)
def test_a_second_statement_cannot_hide_in_a_dialect(dialect, sql):
    with pytest.raises(QueryError):
        require_lone_query(sql, dialect)


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        (
            "tsql",
            "WITH a AS (SELECT 1 n) SELECT TOP 1 [drop], N'set' FROM a UNION ALL SELECT 2, 3;",
        ),
        ("tsql", "SELECT 1 FROM a INNER MERGE JOIN b ON 1 = 1 OPTION (USE HINT ('x'))"),
        ("databricks", "SELECT `a b`, 'x; y', 'it\\'s', c:d[0] FROM t"),
        ("redshift", "SELECT APPROXIMATE COUNT(DISTINCT a)::int FROM t GROUP BY b ORDER BY 1"),
        ("clickhouse", "SELECT [1, 2], x -> x FROM t ARRAY JOIN a LIMIT 1 BY b"),
    ],
)
def test_a_dialects_own_forms_pass_the_guard(dialect, sql):
    assert require_lone_query(sql, dialect) is None
