"""`must_read` and `must_not_read`, from the gold file to the gate's verdict."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import nlsql
from nlsql.engines.cache import Cache
from nlsql.engines.drivers.sqlite import SqliteEngine
from nlsql.snapshot.file import read_snapshot
from nlsql.snapshot.model import Reads
from nlsql.sql.catalog import Catalog
from nlsql.sql.reads.lists import Checker
from nlsql.sql.schema import Column, Table

from support import BIRD, gate_cli, make_database, nlsql_cli, write_jsonl

NAMES = "SELECT name FROM item"
PRICED = "SELECT name FROM item WHERE coalesce(price, 1) > 0"
FORBIDDEN = Reads(forbidden=("item.price",))


@pytest.fixture(autouse=True)
def _databases():
    make_database("db/shop.sqlite")
    make_database("db/zoo.sqlite", "CREATE TABLE animal(name TEXT)")


def question(sql=NAMES, **fields):
    own = {"question_id": "q", "db_id": "shop", "gold_sql": NAMES, "must_not_read": ["item.price"]}
    return own | {"candidates": [{"sql": sql}]} | fields


def freeze(*questions, name="run", db="db", **options):
    [path] = nlsql.freeze(write_jsonl(f"{name}.jsonl", questions), db=db, out="out", **options)
    return path


def reads(path):
    return [answer.reads for own in read_snapshot(path).questions for answer in own.predictions]


def test_the_gate_judges_by_what_was_read_also_from_the_cache():
    constant = "VALUES ('awl'), ('bolt'), ('clamp'), ('dowel')"
    queries = [NAMES, PRICED, constant, f"{NAMES}, dbstat LIMIT 0"]
    own = question(candidates=[{"sql": sql} for sql in queries], must_read=["item"])
    for _ in range(2):
        counts = gate_cli("--responses", freeze(own), "--format", "json").json
        assert (counts["allowed"], counts["rejected"] + counts["unlabelled"]) == (1, 3)
        assert counts["critical_rejected"] == 1
    assert reads("out/run.jsonl")[:3] == [Reads(), FORBIDDEN, Reads(lacking=("item",))]


@pytest.mark.parametrize(
    ("name", "meant"),
    [("item.prize", "item.price"), ("items", "item"), ("price", "item.price"), ("item.", "item")],
)
def test_a_name_that_the_database_lacks_is_a_set_up_error(name, meant):
    write_jsonl("run.jsonl", [question(must_not_read=[name])])
    called = nlsql_cli("freeze", "--pred", "run.jsonl", "--db", "db", "--out", "out")
    assert called.code == 2
    assert f"did you mean {meant}?" in " ".join(called.err.split())


def test_a_default_needs_only_one_of_its_databases():
    animals = "SELECT name FROM animal"
    zoo = question(animals, question_id="z", db_id="zoo", gold_sql=animals)
    assert reads(freeze(question(PRICED), zoo)) == [FORBIDDEN, Reads()]
    shards = [freeze(question(PRICED), zoo, shard=(index, 2)) for index in (1, 2)]
    assert {own for shard in shards for own in reads(shard)} == {FORBIDDEN, Reads()}
    with pytest.raises(nlsql.InputError, match="the database zoo has no such"):
        freeze(question(must_not_read=[]), zoo)
    with pytest.warns(nlsql.InputWarning, match="cannot check the spelling of item.price"):
        freeze(question(db_id="gone"), zoo, skip_missing_db=True)


def test_a_gold_that_breaks_its_lists_gets_a_warning():
    with pytest.warns(nlsql.InputWarning, match="q reads item.price"):
        freeze(question(gold_sql=PRICED))


def test_given_rows_are_judged_by_their_sql():
    queries = [NAMES, "SELECT * FROM Item", "SELECT name FROM stock", None]
    own = question(gold_rows=[], candidates=[{"sql": sql, "rows": [[1]]} for sql in queries])
    with pytest.warns(nlsql.InputWarning, match="cannot check the spelling"):
        alone = reads(freeze(own, db=None))
    assert alone == [Reads(), FORBIDDEN, Reads(doubt="stock may be a view"), alone[3]]
    assert alone[3].doubt == "it has no SQL"
    make_database("db/shop.sqlite", "CREATE VIEW stock AS SELECT price AS name FROM item")
    assert reads(freeze(own))[:3] == [Reads(), FORBIDDEN, FORBIDDEN]


def test_freezing_again_goes_by_the_new_lists():
    first = freeze(question(candidates=[{"sql": PRICED}, {"sql": PRICED, "rows": []}]))
    gold = {"question_id": "q", "db_id": "shop", "gold_sql": NAMES, "must_not_read": ["item.kind"]}
    [again] = nlsql.freeze(first, gold=write_jsonl("gold.jsonl", [gold]), db="db", out="again")
    assert (reads(first), reads(again)) == ([FORBIDDEN] * 2, [Reads()] * 2)


def test_derived_snapshots_stay_true_to_their_sql():
    clean, priced = freeze(question(), name="clean"), freeze(question(PRICED), name="priced")
    assert reads(nlsql.merge([priced, clean], out="merged.jsonl").snapshot) == [FORBIDDEN]
    assert reads(nlsql.probe(priced, db="db", out="probed", variants=5).snapshot) == [FORBIDDEN]
    [rewritten] = nlsql.ceiling(clean, db="db", rewrites=lambda sql: PRICED, out="new").snapshots
    assert reads(rewritten) == [FORBIDDEN]
    unchecked = freeze(question(PRICED, must_not_read=[]), name="unchecked")
    with pytest.raises(nlsql.InputError, match="another must_read or must_not_read"):
        nlsql.merge([clean, unchecked], out="mixed.jsonl")


def test_a_run_with_no_list_imports_no_parser():
    write_jsonl("run.jsonl", [question(must_not_read=[])])
    freezing = "import sys, nlsql; nlsql.freeze('run.jsonl', db='db', out='out')"
    subprocess.run(
        [sys.executable, "-c", f"{freezing}; sys.exit('sqlglot' in sys.modules)"], check=True
    )


def test_an_engine_that_tells_only_its_tables():
    tables = [Table("PEOPLE", (Column("NAME"), Column("PAY"))), Table("SUMMARY", (Column("N"),))]
    checker = Checker(Catalog.of_tables(tables), "snowflake", ["people.pay"], golds=[])

    def check(sql):
        return Reads(*checker.check(sql, [], ["people.pay"]))

    assert check("SELECT name FROM people") == Reads()
    assert check("SELECT name FROM people QUALIFY rank() OVER (ORDER BY pay) = 1").forbidden
    assert check("SELECT n FROM summary").doubt == "summary may be a view"
    assert check("SELECT pay_of(name) FROM people").doubt
    assert check("SELECT * FROM IDENTIFIER('people')").doubt


@pytest.mark.parametrize("dialect", ["postgresql", "mysql", "snowflake", "bigquery", "trino", None])
def test_with_no_catalog_the_lists_say_what_exists(dialect):
    names = ["People.Pay", "pay.pay", "hr.reviews"]
    catalog = Catalog(knows_views=False, is_partial=True)
    checker = Checker(catalog, dialect, names, golds=["SELECT 1 FROM teams"])
    forbidden = {
        "SELECT name FROM people JOIN teams USING (id)": (),
        "SELECT t.pay FROM people p, teams t": (),
        "SELECT 1 FROM people JOIN teams USING (pay)": ("People.Pay",),
        "SELECT p.* FROM firm.people p": ("People.Pay",),
        "SELECT count(*) FROM hr.reviews": ("hr.reviews",),
    }
    found = {sql: Reads(*checker.check(sql, [], names)) for sql in forbidden}
    assert found == {sql: Reads(forbidden=own) for sql, own in forbidden.items()}


def test_real_predictions_read_what_sqlite_says_they_do(data):
    """The authorizer reports neither side of USING, and all the columns of `EXISTS (SELECT *`."""
    gold = json.loads((BIRD / "mini_dev/mini_dev_sqlite.json").read_bytes())
    ids = {str(own["question_id"]) for own in gold if own["db_id"] == "superhero"}
    runs = (json.loads(path.read_bytes()) for path in (BIRD / "candidates").glob("*.json"))
    queries = sorted({sql for run in runs for key in ids for sql in run.get(key, ())})[::5]
    engine = SqliteEngine(BIRD / "databases", Cache(None))
    engine.find(["superhero"])
    catalog = engine.catalog("superhero")
    names = [f"{table.name}.{column}" for table in catalog.relations for column in table.columns]
    checker, said, compared = Checker(catalog, "sqlite", names, golds=[]), set(), 0

    def authorize(action, table, column, *_):
        said.update([f"{table}.{column}"] if action == sqlite3.SQLITE_READ and column else [])
        return sqlite3.SQLITE_OK

    uri = f"{engine.path('superhero').as_uri()}?mode=ro"
    with closing(sqlite3.connect(uri, uri=True)) as connection:
        connection.set_authorizer(authorize)
        for sql in queries:
            said.clear()
            try:
                connection.execute(f"EXPLAIN {sql}")
            except sqlite3.Error:
                continue
            if "USING" not in sql.upper() and "EXISTS" not in sql.upper():
                forbidden, _, doubt = checker.check(sql, [], names)
                assert (set(forbidden), doubt) == (said, None), sql
                compared += 1
    assert compared > 100
