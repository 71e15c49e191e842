"""BIRD Mini-Dev's published runs on each engine, against the loop that BIRD's script is."""

import json
import warnings
from contextlib import closing
from functools import cache

import pytest

import nlsql

from servers import BIRD_DATABASES
from support import MINI_DEV, nlsql_cli

# MySQL and DuckDB are slow on this data, so they get one run.
RUNS = {
    "postgresql": ["gpt-4", "gpt-35-turbo", "meta-llama-3-8b-instruct-2"],
    "mysql": ["gpt-4"],
    "duckdb": ["gpt-4"],
}
# No model's run was published for DuckDB, which takes most of PostgreSQL's SQL.
DIALECTS = {"postgresql": "postgresql", "mysql": "mysql", "duckdb": "postgresql"}


@pytest.fixture(scope="session")
def frozen(data, tmp_path_factory):
    @cache
    def frozen(engine):
        dialect = DIALECTS[engine.name]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Markdown fences", nlsql.InputWarning)
            return nlsql.freeze(
                [MINI_DEV / dialect / f"{run}.json" for run in RUNS[engine.name]],
                gold=MINI_DEV / f"mini_dev_{dialect}.json",
                db=engine.load_bird(),
                out=tmp_path_factory.mktemp("dialects") / engine.name,
                skip_missing_db=True,
                cache=False,
                limits=nlsql.Limits(timeout=300),
            )

    return frozen


def plain_verdicts(engine, run, result):
    """Whether each prediction is right, by its position, on the databases that we have."""
    dialect = DIALECTS[engine.name]
    gold = json.loads((MINI_DEV / f"mini_dev_{dialect}.json").read_bytes())
    predictions = json.loads((MINI_DEV / dialect / f"{run}.json").read_bytes())
    for position, question in enumerate(gold):
        if question["db_id"] in BIRD_DATABASES:
            database = "bird" if engine.name == "postgresql" else question["db_id"]
            sql = str(predictions[str(position)]).split("\t----- bird -----\t")[0]
            expected = result(database, question["SQL"])
            yield question, expected is not None and expected == result(database, sql)


def cuts_a_tie(question, result):
    """Whether the gold's result depends on the direction of a last sort key."""
    head, limit, tail = question["SQL"].rpartition("LIMIT")
    up, down = (result(question["db_id"], f"{head}, 1 {way} {limit}{tail}") for way in ("", "DESC"))
    return up != down


def test_each_verdict_is_that_of_a_plain_loop(engine, frozen):
    snapshots = frozen(engine)

    @cache
    def result(database, sql):
        with closing(engine.connect(database)) as connection, connection.cursor() as cursor:
            if engine.name == "duckdb":
                cursor.execute("SET threads = 1")
            try:
                cursor.execute(sql)
                return set(cursor.fetchall())
            except engine.driver.Error:
                return None

    matched = []
    for run, snapshot in zip(RUNS[engine.name], snapshots, strict=True):
        expected = list(plain_verdicts(engine, run, result))
        ours = nlsql.score(snapshot, per_question=True).per_question
        lines = map(json.loads, snapshot.read_bytes().splitlines()[1:])
        verdicts = [
            question.outcome == "match"
            for question, line in zip(ours, lines, strict=True)
            if line["db_id"] in BIRD_DATABASES
        ]
        assert len(verdicts) == 140
        for verdict, (question, is_right) in zip(verdicts, expected, strict=True):
            # MySQL does not always give the same one of several tied rows, even to the same loop.
            assert verdict == is_right or (engine.name == "mysql" and cuts_a_tie(question, result))
        matched.append(sum(verdicts))
    if engine.name == "postgresql":
        assert matched == [75, 61, 42]


def test_one_table_shows_gpt_4_on_three_dialects(postgresql, mysql, frozen, mini_dev_runs):
    runs = [mini_dev_runs["gpt-4"], frozen(postgresql)[0], frozen(mysql)[0]]
    called = nlsql_cli("score", *runs)
    assert called.code == 0
    assert all(name in called.out for name in ("sqlite", "postgresql", "mysql"))
