"""The probe on PostgreSQL, MySQL, MariaDB and DuckDB, with a role that can only read."""

from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
import sqlglot
from msgspec import structs

import nlsql
from nlsql import _core
from nlsql.snapshot.file import read_snapshot, write_snapshot
from nlsql.snapshot.header import Versioned

from rewording import BENCHMARKS, EQUIVALENCES, MUTATIONS, questions
from servers import BIRD_DATABASES, bird_file
from support import make_database, nlsql_cli, write_jsonl

CLINIC = """
CREATE TABLE doctor (id INT PRIMARY KEY, name VARCHAR(20) NOT NULL, badge VARCHAR(9) UNIQUE, town VARCHAR(20), grade {grade})
CREATE TABLE visit (id INT PRIMARY KEY, doctor_id INT NOT NULL, fee DECIMAL(6,2) CHECK (fee >= 0), day DATE, paid BOOLEAN, token {uuid} NOT NULL, twice DECIMAL(8,2) GENERATED ALWAYS AS (fee * 2) {stored}, FOREIGN KEY (doctor_id) REFERENCES doctor (id))
CREATE TABLE note (id INT PRIMARY KEY, body VARCHAR(20))
CREATE VIEW dear AS SELECT id, doctor_id, fee FROM visit WHERE fee > 50
CREATE VIEW dearest AS SELECT id, fee FROM dear WHERE fee > 70
INSERT INTO doctor VALUES (1, 'Ada', 'b1', 'Oslo', 'senior'), (2, 'Bo', 'b2', 'Rome', 'junior'), (3, 'Cy', 'b3', 'Bern', 'junior')
INSERT INTO visit (id, doctor_id, fee, day, paid, token) VALUES (1, 1, 10, '2024-01-05', true, '{token}1'), (2, 2, 60, '2024-02-05', true, '{token}2'), (3, 3, 90, '2024-03-20', false, '{token}3')
"""  # noqa: E501
GRADES = "ENUM('senior', 'junior', 'locum')"
TYPES = {
    "postgresql": {"grade": "grade", "uuid": "UUID", "stored": "STORED"},
    "mysql": {"grade": GRADES, "uuid": "CHAR(36)", "stored": "STORED"},
    "duckdb": {"grade": GRADES, "uuid": "UUID", "stored": "VIRTUAL"},
}
VISITS = "SELECT id FROM visit WHERE "
LUCKY = {
    "bound": (VISITS + "fee > 50", VISITS + "fee >= 50; -- and a comment"),
    "qualified": (
        "SELECT {schema}.visit.id FROM {schema}.visit WHERE fee > 50",
        "SELECT v.id FROM {schema}.visit v WHERE fee >= 50",
    ),
    "own with": (
        VISITS + "fee > 50",
        "WITH v AS (SELECT * FROM visit) SELECT id FROM v WHERE fee > 40",
    ),
    "with of its name": (
        VISITS + "fee > 50",
        "WITH visit AS (SELECT * FROM {schema}.visit WHERE fee > 40) SELECT id FROM visit",
    ),
    "recursive": (
        VISITS + "fee > 0",
        "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3) "
        "SELECT id FROM visit JOIN n ON i = id",
    ),
    "subquery": (
        VISITS + "fee > 50",
        "SELECT id FROM visit WHERE id IN (SELECT id FROM visit WHERE fee >= 50)",
    ),
    "views": ("SELECT id FROM dearest", VISITS + "fee > 80"),
    "empty table": ("SELECT count(*) FROM note", "SELECT count(body) FROM note"),
    "enum": (
        "SELECT id FROM doctor WHERE grade = 'senior'",
        "SELECT id FROM doctor WHERE grade <> 'junior'",
    ),
    "boolean": (VISITS + "paid", VISITS + "paid AND fee < 70"),
    "uuid": ("SELECT count(token) FROM visit", "SELECT count(DISTINCT token) FROM visit"),
    "generated": (VISITS + "twice > 100", VISITS + "twice > 20"),
    "year": (VISITS + "EXTRACT(YEAR FROM day) = 2024", VISITS + "day >= '2024-01-01'"),
    "clock": (VISITS + "day > CURRENT_DATE - INTERVAL '30' DAY", VISITS + "day > '2024-03-10'"),
    "grouped by key": (
        "SELECT name, count(*) FROM doctor d JOIN visit v ON d.id = doctor_id GROUP BY d.id{name}",
        "SELECT name, count(*) FROM doctor d JOIN visit v ON d.id = doctor_id GROUP BY name",
    ),
    "quote": (VISITS + "id < 0", "SELECT id FROM doctor WHERE name = 'O''Neil'"),
}
SAME = {
    "not null": ("SELECT count(*) FROM doctor", "SELECT count(name) FROM doctor"),
    "unique": ("SELECT count(badge) FROM doctor", "SELECT count(DISTINCT badge) FROM doctor"),
    "check": (VISITS + "fee IS NOT NULL", VISITS + "fee >= 0"),
    "foreign key": (VISITS + "true", "SELECT v.id FROM visit v JOIN doctor d ON d.id = doctor_id"),
    "labels": (
        "SELECT id FROM doctor WHERE grade <> 'senior'",
        "SELECT id FROM doctor WHERE grade IN ('junior', 'locum')",
    ),
    "inner with": (
        VISITS + "fee > 50",
        "SELECT id FROM (WITH v AS (SELECT * FROM visit) SELECT * FROM v) AS w WHERE fee > 50",
    ),
    "view": ("SELECT id FROM dear", VISITS + "fee > 50"),
    "tie": (VISITS + "paid ORDER BY fee LIMIT 1", VISITS + "paid ORDER BY fee, id DESC LIMIT 1"),
    "spelling": ("SELECT id FROM note", "SELECT id FROM {schema}.note"),
}
# SQLite would store 50.005, which is between the two.
CENTS = VISITS + "fee > 50", VISITS + "fee >= 50.01"


@pytest.fixture(scope="module", params=["postgresql", "mysql", "mariadb", "duckdb"])
def clinic(request):
    engine = request.getfixturevalue(request.param)
    engine.create("probe_clinic")
    script = CLINIC.format(token="00000000-0000-4000-8000-00000000000", **TYPES[engine.name])
    types = [f"CREATE TYPE grade AS {GRADES}"] * (engine.name == "postgresql")
    engine.run("probe_clinic", *types, *script.strip().splitlines())
    return engine


def frozen(engine, pairs, database="probe_clinic", **options):
    schema = {"postgresql": "public", "mysql": database, "duckdb": "main"}[engine.name]
    words = {"schema": schema, "name": ", name" if engine.name == "duckdb" else ""}
    lines = [
        {"question_id": name, "gold_sql": gold.format(**words), "prediction": sql.format(**words)}
        for name, (gold, sql) in pairs.items()
    ]
    path = write_jsonl("run.jsonl", lines)
    (run,) = nlsql.freeze(path, db=engine.url(database), out="runs", **options)
    assert nlsql.score(run).accuracy == 1
    return run


def probed(engine, run, database="probe_clinic", **options):
    return nlsql.probe(run, db=engine.url(database), variants=400, **options)


def replayed(engine, database, script):
    statements = script.partition("\n\n")[2].split(";\n")[:-1]
    with closing(engine.connect(database)) as connection, connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
            yield cursor.fetchall()


def reasons(result):
    return {pair["question_id"]: pair["reason"] for pair in result.untested}


def test_lucky_matches_are_found_and_their_scripts_replay_on_the_engine(clinic):
    result = probed(clinic, frozen(clinic, LUCKY, as_of="2024-04-01T00:00:00Z"), out="probed")
    assert result.untested == []
    assert {suspect.question_id for suspect in result.suspects} == set(LUCKY)
    assert nlsql.score(result.snapshot).suspect == len(LUCKY)
    for suspect in result.suspects:
        if suspect.question_id == "clock" and clinic.name != "postgresql":
            continue  # Their clocks are pinned outside the query.
        gold, prediction = replayed(clinic, "probe_clinic", suspect.replay)
        assert set(gold) != set(prediction), suspect.replay
        assert [len(gold), len(prediction)] == [len(suspect.gold_rows), len(suspect.rows)]
    bound = next(suspect for suspect in result.suspects if suspect.question_id == "bound")
    assert f"\n{VISITS}fee >= 50;" in bound.replay
    visit = next(table for table in bound.tables if table["name"] == "visit")
    assert dict(zip(visit["columns"], *visit["rows"], strict=True))["fee"] == {"$decimal": "50.00"}


def test_pairs_that_the_schema_makes_equivalent_are_not_accused(clinic):
    result = probed(clinic, frozen(clinic, SAME | {"cents": CENTS}))
    assert [suspect.replay for suspect in result.suspects] == []
    assert reasons(result).keys() <= {"cents"}


def test_facts_are_declared_learnt_and_mark_findings(clinic):
    run = frozen(clinic, {"q": ("SELECT count(*) FROM doctor", "SELECT count(town) FROM doctor")})
    assert [own.breaks for own in probed(clinic, run).suspects] == [["not-null doctor.town"]]
    assert probed(clinic, run, facts="not-null doctor.town").agreed == 1
    learning = probed(clinic, run, learn_facts=True, write_facts="facts.txt")
    assert learning.agreed == probed(clinic, run, facts_file="facts.txt").agreed == 1
    assert "dear" not in Path("facts.txt").read_text()
    with pytest.raises(nlsql.InputError, match="names a view"):
        probed(clinic, run, facts="unique dear.id")


def test_a_run_with_no_rows_gives_no_value_away(clinic):
    pair = "SELECT name FROM doctor", "SELECT name FROM doctor WHERE id < 9"
    (suspect,) = probed(
        clinic, frozen(clinic, {"q": pair}, limits=nlsql.Limits(keep_rows=0))
    ).suspects
    assert not any(name in suspect.replay for name in ("'Ada'", "'Bo'", "'Cy'"))


def test_what_only_the_translation_shows_is_untested_with_the_reason(postgresql):
    postgresql.create("probe_odd")
    postgresql.run(
        "probe_odd",
        "CREATE SCHEMA sales",
        "CREATE DOMAIN positive AS int CHECK (VALUE > 0)",
        "CREATE TABLE t (id int PRIMARY KEY, n positive, code text CHECK (code ~ '^x'), day date,"
        " price numeric(4, 1), kind varchar(5) CHECK (kind IN ('p', 'q')), live bool, slot int)",
        "CREATE UNIQUE INDEX ON t (slot) WHERE live",
        "CREATE TABLE sales.t (id int PRIMARY KEY, tags text[] NOT NULL, doc jsonb NOT NULL,"
        " at time NOT NULL, seen timestamptz NOT NULL, raw bytea NOT NULL)",
        "INSERT INTO t VALUES (1, 1, 'x1', '2020-01-01', 1, 'p', true, 1)",
        "INSERT INTO sales.t VALUES (1, '{a}', '{}', '10:00', '2020-01-01', 'a')",
        "CREATE FUNCTION most() RETURNS int LANGUAGE sql AS 'SELECT max(id) FROM t'",
    )
    ids = "SELECT id FROM t WHERE "
    pairs = {
        "two schemas": ("SELECT id FROM t", "SELECT t.id FROM sales.t"),
        "listed": (ids + "kind <> 'q'", ids + "kind = 'p'"),
        "partial key": (
            "SELECT count(slot) FROM t WHERE live",
            "SELECT count(DISTINCT slot) FROM t WHERE live",
        ),
        "domain": (ids + "n > 0", ids + "n IS NOT NULL"),
        "pattern": (ids + "code <> 'y'", ids + "code IS NOT NULL"),
        "rounded": (ids + "price <> 1.25", ids + "price IS NOT NULL"),
        "function": (ids + "id = most()", "SELECT max(id) FROM t"),
        "age": (ids + "age(day) > '1 day'", ids + "true"),
        "catalog": ("SELECT 1 FROM pg_class LIMIT 1", "SELECT id FROM t"),
    }
    run = frozen(postgresql, pairs, "probe_odd", data_version="7")
    result = probed(postgresql, run, "probe_odd", data_version="7")
    assert [suspect.question_id for suspect in result.suspects] == ["two schemas"]
    assert reasons(result) == {
        **dict.fromkeys(("domain", "pattern", "rounded"), "unconfirmed"),
        **dict.fromkeys(("function", "age", "catalog"), "untranslatable"),
    }
    text = nlsql_cli("probe", run, "--db", postgresql.url("probe_odd"), "--data-version", "7").out
    for detail in ("it calls most", "no such function: AGE", "the rows break a constraint"):
        assert detail in text


@pytest.mark.filterwarnings("ignore:.*some facts of secret were not learnt")
def test_a_role_that_may_read_only_some_tables_is_enough(server):
    server.create("probe_few")
    role = f"few_{server.name}"
    password = {"postgresql": "PASSWORD", "mysql": "IDENTIFIED BY"}[server.name]
    server.run(
        "probe_few",
        "CREATE TABLE secret (id INT PRIMARY KEY, word VARCHAR(9) NOT NULL)",
        "CREATE TABLE t (id INT PRIMARY KEY, n INT CHECK (n > 0), u INT UNIQUE, secret_id INT,"
        " FOREIGN KEY (secret_id) REFERENCES secret (id))",
        "INSERT INTO secret VALUES (1, 'hush')",
        "INSERT INTO t VALUES (1, 1, 1, 1)",
        f"CREATE USER {role} {password} 'x'",
        f"GRANT SELECT ON t TO {role}",
    )
    pairs = {
        "lucky": ("SELECT count(*) FROM t", "SELECT count(secret_id) FROM t WHERE n < 5"),
        "check": ("SELECT count(n) FROM t", "SELECT count(*) FROM t WHERE n > 0"),
        "unique": ("SELECT count(u) FROM t", "SELECT count(DISTINCT u) FROM t"),
        "key": ("SELECT count(*) FROM t", "SELECT count(DISTINCT id) FROM t"),
    }
    url = server.url("probe_few", password="x").replace("reader:", f"{role}:")
    lines = [{"question_id": q, "gold_sql": a, "prediction": b} for q, (a, b) in pairs.items()]
    (run,) = nlsql.freeze(write_jsonl("run.jsonl", lines), db=url, out="runs")
    result = nlsql.probe(run, db=url, variants=200)
    assert ([own.question_id for own in result.suspects], result.agreed) == (["lucky"], 3)


def test_mysqls_collations_and_enums_accuse_nobody(mysql):
    mysql.create("probe_case")
    mysql.run(
        "probe_case",
        "CREATE TABLE t (id INT UNSIGNED PRIMARY KEY, name TEXT, exact TEXT COLLATE utf8mb4_bin,"
        " size ENUM('small', 'large') NOT NULL)",
        "INSERT INTO t VALUES (1, 'ada', 'ada', 'small')",
    )
    ids = "SELECT id FROM t WHERE "
    pairs = {
        "blind": (ids + "name = 'ada'", ids + "name = 'ÁDA'"),
        "exact": (ids + "exact = 'ada'", ids + "lower(exact) = 'ada' OR exact = 'Ada'"),
        "unsigned": (ids + "id >= 0", ids + "true"),
        "enum": (ids + "size = 1", ids + "size = 'small'"),
    }
    result = probed(mysql, frozen(mysql, pairs, "probe_case"), "probe_case")
    assert [suspect.question_id for suspect in result.suspects] == ["exact"]
    assert reasons(result) == {"blind": "unconfirmed", "enum": "untranslatable"}


def test_on_any_other_engine_each_pair_is_untested():
    pairs = [("SELECT 1", "SELECT 1"), ("SELECT 1", "SELECT 2 - 1")]
    lines = [{"gold_sql": gold, "prediction": sql} for gold, sql in pairs]
    (run,) = nlsql.freeze(write_jsonl("run.jsonl", lines), db=make_database("a.sqlite"), out="runs")
    snapshot = read_snapshot(run)
    header = structs.replace(snapshot.header, engine=Versioned("snowflake", "9"))
    write_snapshot(Path("other.jsonl"), header, snapshot.questions)
    with pytest.warns(nlsql.InputWarning, match="frozen on snowflake, but probe works only on"):
        result = nlsql.probe("other.jsonl", db="never-opened")
    assert (result.same_sql, list(reasons(result).values())) == (1, ["unsupported_engine"])


def in_postgresql(sql):
    """`nlsql data copy` puts plain names in lower case."""
    tree = sqlglot.parse_one(sql, "sqlite")
    for name in tree.find_all(sqlglot.exp.Identifier):
        name.set("this", name.name.lower() if name.name.isidentifier() else name.name)
    return tree.sql("postgres", identify=True)


def exposure(postgresql, lines, rule, timeout, **options):
    """For SQLite and for PostgreSQL, the probe of those pairs that match on both."""
    ours = [line | {"question_id": str(number)} for number, line in enumerate(lines)]
    theirs = [own | {k: in_postgresql(own[k]) for k in ("gold_sql", "prediction")} for own in ours]
    sides = [(ours, BENCHMARKS["bird"][2]), (theirs, postgresql.url("probe_{db_id}"))]
    limits = nlsql.Limits(timeout=timeout, max_rows=100_000, keep_rows=1)

    def freeze(lines, db):
        path = write_jsonl("run.jsonl", lines)
        return nlsql.freeze(path, db=db, out="runs", rule=rule, limits=limits)[0]

    ids = {line["question_id"] for line in ours}
    for lines, db in sides:
        run = freeze([line for line in lines if line["question_id"] in ids], db)
        outcomes = nlsql.score(run, per_question=True).per_question
        ids = {own.question_id for own in outcomes if own.outcome == "match"}
    return [
        nlsql.probe(
            freeze([own for own in lines if own["question_id"] in ids], db), db=db, **options
        )
        for lines, db in sides
    ]


may_time_out = pytest.mark.filterwarnings("ignore:.*were not learnt")


@pytest.fixture(scope="module")
def bird_copy(data, postgresql):
    """With the foreign keys, which a copy leaves out."""
    for name in BIRD_DATABASES:
        postgresql.create(f"probe_{name}", bird_file(name))
        links = (
            f'ALTER TABLE "{table.name}" ADD FOREIGN KEY ({", ".join(key.columns)}) '
            f'REFERENCES "{key.table}" NOT VALID'.lower()
            for table in _core.sqlite_inspect(bird_file(name))
            for key in table.foreign_keys
        )
        postgresql.run(f"probe_{name}", *links, "ANALYZE")
    return postgresql


@may_time_out
def test_postgresql_exposes_most_of_the_mutants_that_sqlite_does(bird_copy):
    lines = questions("bird", MUTATIONS, 15)
    results = exposure(bird_copy, lines, "bird", timeout=0.5, variants=300)
    ours, theirs = ({own.question_id for own in result.suspects} for result in results)
    assert len(ours & theirs) >= 0.8 * len(ours) > 10, Counter(reasons(results[1]).values())


@may_time_out
def test_postgresql_accuses_no_equivalent_pair(bird_copy):
    lines = questions("bird", EQUIVALENCES, 15)
    _, result = exposure(bird_copy, lines, "bag", timeout=0.5, variants=100)
    assert [suspect.replay for suspect in result.suspects] == []
    assert result.agreed > 0.9 * result.pairs > 40
