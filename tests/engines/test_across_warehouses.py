"""Spider 2.0-lite's layout and `Scorer`, on the emulators of Snowflake and BigQuery."""

from pathlib import Path

import pytest

import nlsql
from nlsql.snapshot.file import read_snapshot

from snowflake_service import OFFLINE, StandIn, fakesnow, url_at
from support import make_database, write_jsonl

# As in the benchmark: BigQuery's `db` names no dataset, and one name is on several engines.
TASKS = {
    "bq011": ("stackoverflow", "SELECT n FROM `other-project.public_data.answer`", 1),
    "local003": ("stackoverflow", "SELECT n FROM answer", 2),
    "sf_bq026": ("STACKOVERFLOW", "SELECT n FROM STACKOVERFLOW.PUBLIC.ANSWER", 3),
    "ga001": ("ga4", "SELECT n + 3 FROM `other-project.public_data.answer`", 4),
    "sf001": ("STACKOVERFLOW", "SELECT n FROM STACKOVERFLOW.PUBLIC.ANSWER", 5),
}
TIED = ("CREATE TABLE {0}tied (a INT64, b INT64)", "INSERT INTO {0}tied VALUES (1, 1), (1, 2)")


@pytest.fixture(scope="module")
def snowflake(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in OFFLINE.items():
            patch.setenv(name, value)
        with fakesnow(tmp_path_factory.mktemp("fakesnow") / "log") as emulator:
            tied = (sql.format("").replace("INT64", "INT") for sql in TIED)
            emulator.run("stackoverflow", "CREATE TABLE answer AS SELECT 3 AS n", *tied)
            with StandIn(emulator) as service:
                yield url_at(service.server_port, "{db_id}")
                service.shutdown()


@pytest.fixture(scope="module")
def _public_data(bqemulator):
    answer = ("CREATE TABLE public_data.answer (n INT64)", "INSERT public_data.answer VALUES (1)")
    tied = (sql.format("public_data.") for sql in TIED)
    bqemulator.create("public_data", *answer, *tied, project="other-project")


@pytest.fixture
def bigquery(stand_in, _public_data):
    return stand_in.url("")


def test_spider2s_questions_go_to_their_own_engines(snowflake, bigquery):
    gold = Path("lite/evaluation_suite/gold")
    for folder in (gold / "exec_result", Path("answers")):
        folder.mkdir(parents=True)
    for name, (_, sql, value) in TASKS.items():
        (gold / f"exec_result/{name}.csv").write_text(f"n\n{value}\n")
        Path(f"answers/{name}.sql").write_text(sql)
    standards = [
        {"instance_id": name, "condition_cols": [], "ignore_order": True} for name in TASKS
    ]
    write_jsonl(gold / "spider2lite_eval.jsonl", standards)
    tasks = [{"instance_id": name, "db": db, "question": "?"} for name, (db, *_) in TASKS.items()]
    write_jsonl("lite/spider2-lite.jsonl", tasks)
    make_database("local/stackoverflow.sqlite", "CREATE TABLE answer AS SELECT 2 AS n")
    inputs, dbs = {"gold": "lite", "rule": "spider2"}, ["local", snowflake, bigquery]

    estimate = nlsql.estimate("answers", db=dbs, **inputs)
    assert {query.question_id for query in estimate.queries} == {"bq011", "ga001"}
    [path] = nlsql.freeze("answers", db=dbs, out="out", max_run_bytes="1GB", **inputs)
    outcomes = [question.outcome for question in nlsql.score(path, per_question=True).per_question]
    assert outcomes == ["match"] * 4 + ["mismatch"]
    assert read_snapshot(path).header.engine.name == "bigquery+snowflake+sqlite"

    with pytest.raises(nlsql.InputError, match="no --db is given for bigquery"):
        nlsql.freeze("answers", db="local", out="out", **inputs)
    [path] = nlsql.freeze("answers", db="local", out="out", skip_missing_db=True, **inputs)
    assert [question.id for question in read_snapshot(path).questions] == ["local003"]


@pytest.mark.parametrize(
    ("warehouse", "prefix"), [("snowflake", ""), ("bigquery", "`other-project`.public_data.")]
)
def test_a_scorer_knows_the_tables_of_each_batch(request, warehouse, prefix):
    db = request.getfixturevalue(warehouse)
    scorer = nlsql.Scorer(db, rule="strict")

    def outcomes(gold, *candidates):
        return [reward.outcome for reward in scorer.score("STACKOVERFLOW", gold, candidates)]

    answer = f"SELECT n FROM {prefix}answer"
    assert outcomes(answer, f"{answer} WHERE n > 0", "SELECT 0", "DROP TABLE answer") == [
        "match",
        "mismatch",
        "pred_error",
    ]
    tied = f"SELECT * FROM {prefix}tied ORDER BY a"
    orders = [f"{tied}, b", f"{tied}, b DESC"]
    records = [{"db_id": "STACKOVERFLOW", "gold_sql": tied, "pred_sql": sql} for sql in orders]
    [path] = nlsql.freeze(write_jsonl("run.jsonl", records), db=db, out="out", rule="strict")
    frozen = [question.outcome for question in nlsql.score(path, per_question=True).per_question]
    assert outcomes(tied, *orders) == frozen
