"""DuckDB views over Parquet, CSV and JSON files."""

import os
import shutil
from pathlib import Path

import pytest

import nlsql
from nlsql.engines.execution import Query
from nlsql.engines.session import open_session

from support import read_jsonl

SUM = "SELECT sum(a) FROM v"
DB = "lake/lake.duckdb"


@pytest.fixture
def lake(duckdb):
    """Writes files that each hold one number, and makes a database of the given statements."""
    Path("lake/day=1").mkdir(parents=True)
    names = ["one.parquet", "day=1/two.parquet", "it's.csv", "four.csv", "five.json", "secret.csv"]
    for number, name in enumerate(names, 1):
        file = f"lake/{name}".replace("'", "''")
        duckdb.driver.execute(f"COPY (SELECT {number} AS a) TO '{file}'")

    def create(*statements, folder=""):
        with duckdb.driver.connect(DB) as connection:
            connection.execute(f"SET file_search_path = '{folder}'; CREATE TABLE t AS SELECT 0 a")
            connection.execute("; ".join(statements).replace("$PWD", str(Path.cwd())))

    return create


def digest():
    [database] = read_jsonl("out/run.jsonl")[0]["databases"].values()
    return database["sha256"]


def test_views_read_their_files_and_no_other(lake, execute):
    sources = {
        "'$PWD/lake/one.parquet'": 1,
        "read_parquet('lake/day=1')": 2,
        "'lake/day*/**/*.parquet' WHERE day = 1": 2,
        "read_csv(['lake/it''s.csv', 'lake/four.csv']) WHERE 'lake/secret.csv' > ''": 7,
        "read_json('lake/' || 'five.json')": 5,
        "v0, v4 AS other(b)": 1,
    }
    views = [f"CREATE VIEW v{n} AS SELECT a FROM {source}" for n, source in enumerate(sources)]
    lake(*views, "CREATE MACRO m(n) AS TABLE SELECT a + n FROM 'lake/o*.parquet'")
    sums = [f"{SUM}{n}" for n in range(len(sources))]
    found = execute(*sums, "FROM m(8)", db=DB)
    assert [own.get("rows") for own in found] == [[[total]] for total in [*sources.values(), 9]]
    others = ["'lake/secret.csv'", "'secret.csv'", "glob('lake/*')", "'lake/*.csv'"]
    others += ["'lake/day=1/../secret.csv'", "v0, read_text('lake/secret.csv')"]
    for refused in execute(*(f"FROM {other}" for other in others), db=DB):
        assert refused["error"].startswith("Permission Error")


@pytest.mark.parametrize("file", ["lake/four.csv", DB])
def test_what_can_be_read_cannot_be_written(lake, execute, file):
    lake("CREATE VIEW v AS FROM 'lake/four.csv'")
    before = Path(file).read_bytes()
    copy = f"COPY t TO '{file}' (FORMAT csv, USE_TMP_FILE false)"
    inside = f"WITH c AS /* */ ({copy}) SELECT 1"
    hidden = f"FROM json_execute_serialized_sql(json_serialize_sql($${inside}$$))"
    tries = [copy, inside, hidden, f'FROM "query"($q${hidden}$q$)']
    tries += [f"FROM enable_logging(storage = 'file', storage_path = '{file}')"]
    harmless = "WITH query(copy) AS (FROM v) SELECT max(copy) FROM query"
    *refused, last = execute(*tries, harmless, db=DB)
    assert (["error" in own for own in refused], last["rows"]) == ([True] * len(tries), [[4]])
    assert Path(file).read_bytes() == before


def test_the_files_are_a_part_of_the_digest_and_of_the_caches_key(lake, execute):
    lake("CREATE VIEW v AS FROM read_csv('lake/f*.csv')")
    digests = set()

    def run():
        [found] = execute(SUM, db=DB)
        digests.add(digest())
        return found["rows"][0][0], execute.ran, len(digests)

    assert [run(), run()] == [(4, 1, 1), (4, 0, 1)]
    before = Path("lake/four.csv").stat()
    Path("lake/four.csv").write_text("a\n7\n")
    os.utime("lake/four.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run() == (7, 1, 2)
    Path("lake/further.csv").write_text("a\n1\n")
    assert run() == (8, 1, 3)


def test_a_database_that_moves_with_its_files_keeps_its_digest(lake, execute, monkeypatch):
    lake("CREATE VIEW v AS FROM read_csv(['f*.csv', 'secret.csv'])", folder="lake")
    execute(SUM, db=DB)
    before = digest()
    shutil.move("lake", "pond")
    assert execute(f"{SUM} ", db="pond/lake.duckdb")[0]["rows"] == [[10]]
    assert digest() == before
    monkeypatch.chdir("pond")
    assert execute(f"{SUM}  ", db="lake.duckdb")[0]["rows"] == [[10]]
    assert digest() == before


@pytest.mark.parametrize("keep_rows", [0, 10])
@pytest.mark.parametrize(
    ("source", "content", "reason"),
    [
        ("'lake/four.csv'", None, "missing_file"),
        ("'lake/f*.csv'", None, "missing_file"),
        ("read_csv(['lake/secret.csv', 'lake/four.csv'])", None, "missing_file"),
        (
            "read_csv('lake/four.csv', columns = {a: int})",
            "a\n" + "1\n" * 9999 + "x\n",
            "unreadable_file",
        ),
    ],
    ids=["file", "glob", "list", "damaged"],
)
def test_a_view_that_cannot_be_read_is_never_scored(
    lake, execute, source, content, reason, keep_rows
):
    lake(f"CREATE VIEW files AS FROM {source}", "CREATE VIEW v AS FROM files")
    Path("lake/four.csv").write_text(content) if content else Path("lake/four.csv").unlink()
    assert "error" not in execute("FROM t", db=DB)[0]
    for _ in range(2):
        with pytest.raises(nlsql.InputError, match="the view v ") as raised:
            execute(SUM, db=DB, keep_rows=keep_rows)
        assert raised.value.reason == reason


def test_a_view_may_be_in_a_schema_that_is_named_as_the_file(lake, execute):
    lake("CREATE SCHEMA lake", "CREATE VIEW lake.lake.v AS FROM 'lake/four.csv'")
    assert execute("FROM lake.lake.v", db=DB)[0]["rows"] == [[4]]


def test_bad_sql_on_a_sound_view_is_the_answers_fault(lake, execute):
    lake("CREATE VIEW v AS FROM 'lake/four.csv'")
    bad = [
        "SELECT nope FROM v",
        "SELECT error('no') FROM v",
        "FROM v, read_parquet('lake/four.csv')",
    ]
    assert [own["error_kind"] for own in execute(*bad, db=DB)] == ["sql"] * len(bad)


def test_a_file_that_changes_during_the_run_stops_it(lake):
    lake("CREATE VIEW v AS FROM 'lake/four.csv'")
    with open_session(DB, limits=nlsql.Limits()) as session:
        session.describe(session.find([None]).values())
        Path("lake/four.csv").write_text("a\n77\n")
        with pytest.raises(nlsql.InputError, match="changed while"):
            session.run([Query("lake", SUM)])
