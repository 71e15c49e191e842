"""A suite that spans engines, with a `--db` for each."""

import json
from pathlib import Path

import pytest

import nlsql
from nlsql import InputError, InputWarning
from nlsql.snapshot.file import read_snapshot

from support import gate_cli, make_database, nlsql_cli, write_jsonl

# Each engine has a database `shop`, and each gold runs on only one engine.
GOLDS = {
    "sqlite": "SELECT count(*) FROM stock WHERE iif(1, 1, 0)",
    "Postgres": "SELECT count(*) FROM item WHERE to_tsvector(name) IS NOT NULL",
    "duckdb": "SELECT count(*) FROM item WHERE list_value(1) = [1]",
}


@pytest.fixture
def dbs(postgresql, duckdb):
    make_database("db/shop.sqlite", "CREATE TABLE stock AS SELECT 1 AS id, 'a' AS cost")
    return ["db", postgresql.url("{db_id}"), duckdb.url("{db_id}")]


def suite(*more, **shared):
    """Each engine's question twice, in turns. The second answer is wrong."""
    records = [
        {
            "question_id": f"{dialect}{n}",
            "db_id": "shop",
            "dialect": dialect,
            "question": "How many?",
        }
        | {"gold_sql": gold, "pred_sql": f"{gold} AND 1 = {n}", **shared}
        for n in (1, 2)
        for dialect, gold in GOLDS.items()
    ]
    return write_jsonl("run.jsonl", [*records, *more])


def flags(dbs):
    return [word for db in dbs for word in ("--db", db)]


def outcomes(path):
    return [question.outcome for question in nlsql.score(path, per_question=True).per_question]


def refusal(run, **options):
    with pytest.raises(InputError) as caught:
        nlsql.freeze(run, out="out", **options)
    assert not list(Path().glob("out/*"))
    return caught.value


def test_each_question_runs_on_its_own_engine_and_every_command_reads_the_result(dbs):
    assert nlsql_cli("freeze", "--pred", suite(), *flags(dbs), "--out", "out").code == 0
    path = Path("out/run.jsonl")
    assert outcomes(path) == ["match"] * 3 + ["mismatch"] * 3
    header, score = read_snapshot(path).header, nlsql.score(path)
    assert header.engine.name == "duckdb+postgresql+sqlite"
    assert (
        f"|engine:{'+'.join(f'{e.name}-{e.version}' for e in header.engines)}|" in score.signature
    )
    tables = {name: [t.name for t in own.tables] for name, own in header.databases.items()}
    assert tables == {
        "duckdb:shop": ["item"],
        "postgresql:shop": ["item"],
        "sqlite:shop": ["stock"],
    }
    assert list(score.slices["dialect"]) == ["duckdb", "postgresql", "sqlite"]
    assert "sqlite2" in nlsql_cli("diagnose", path, "--format", "json").out
    assert "3 unlabelled pairs" in gate_cli("--responses", path).out
    with pytest.raises(InputError, match="several engines"):
        nlsql.ceiling(path, db="db")
    [again] = nlsql.freeze(path, db=dbs[::-1], out="again")
    assert nlsql.score(again).signature == score.signature


def test_a_rule_reads_the_schema_of_the_questions_own_engine(dbs):
    gold, pred = "SELECT * FROM item ORDER BY kind, id", "SELECT * FROM item ORDER BY kind, id DESC"
    ties = {"question_id": "t", "db_id": "shop", "dialect": "duckdb", "pred_sql": pred}
    run = suite(ties | {"gold_sql": gold.removesuffix(", id")})
    assert outcomes(*nlsql.freeze(run, db=dbs, out="out", rule="strict"))[-1] == "match"


def test_a_question_whose_engine_is_not_given_is_refused_or_left_out(dbs):
    error = refusal(suite(), db=dbs[:2])
    assert (error.reason, error.details["engines"]) == ("missing_engine", ["duckdb"])
    for given, left_out in ((dbs[:2], 2), (dbs[:1], 4)):
        [path] = nlsql.freeze(suite(), db=given, out="out", skip_missing_db=True)
        assert [m.reason for m in read_snapshot(path).header.missing] == ["no_database"] * left_out
        assert "gold_error" not in outcomes(path)


def test_an_engine_with_none_of_its_databases_is_refused_or_left_out(dbs):
    dbs[2] = "nowhere/{db_id}.duckdb"
    assert refusal(suite(), db=dbs).reason == "missing_database"
    [path] = nlsql.freeze(suite(), db=dbs, out="out", skip_missing_db=True)
    assert [m.question_id for m in read_snapshot(path).header.missing] == ["duckdb1", "duckdb2"]


def test_nothing_is_guessed(dbs):
    unsaid = {"question_id": "q", "db_id": "shop", "gold_sql": "SELECT 1", "pred_sql": "SELECT 1"}
    assert refusal(suite(unsaid), db=dbs, skip_missing_db=True).details["field"] == "dialect"
    assert refusal(suite(unsaid | {"dialect": "sqllite"}), db=dbs).details["engines"] == ["sqllite"]
    assert "twice for sqlite" in str(refusal(suite(), db=[*dbs, "db/shop.sqlite"]))
    assert "one engine" in nlsql_cli("check-gold", "--gold", suite(), *flags(dbs)).err


def test_one_db_still_runs_every_question(dbs):
    with pytest.warns(InputWarning, match="all run on sqlite"):
        [path] = nlsql.freeze(suite(), db="db", out="out")
    assert outcomes(path)[:3] == ["match", "gold_error", "gold_error"]
    assert not read_snapshot(path).header.engines


def test_a_forbidden_name_need_be_on_only_one_engine(dbs):
    assert refusal(suite(must_not_read=["stock.cots"]), db=dbs).reason == "unknown_name"
    [path] = nlsql.freeze(suite(must_not_read=["stock.cost"]), db=dbs, out="out")
    assert not any(q.candidates[0].reads.forbidden for q in read_snapshot(path).questions)


@pytest.mark.parametrize("given", [2, 3])
def test_shards_merge_into_the_whole_run(dbs, given):
    options = {"db": dbs[:given], "skip_missing_db": True}
    [whole] = nlsql.freeze(suite(), out="whole", **options)
    shards = [nlsql.freeze(suite(), out="s", shard=(n, 3), **options)[0] for n in (1, 2, 3)]
    [merged] = nlsql.merge_shards(shards, out="merged")
    assert merged.read_bytes() == whole.read_bytes()


def test_run_takes_a_list_and_tells_the_system_each_dialect(dbs):
    golds = {"postgresql" if name == "Postgres" else name: sql for name, sql in GOLDS.items()}
    Path("nlsql.toml").write_text(f'gold = "{suite()}"\nout = "out"\ndb = {json.dumps(dbs)}')
    assert outcomes(nlsql.run(system_python=lambda asked: golds[asked["dialect"]])) == ["match"] * 6
    with pytest.raises(InputError, match="no --db is given for duckdb"):
        nlsql.run(system_python=lambda asked: pytest.fail("it was asked"), db=dbs[:2])
