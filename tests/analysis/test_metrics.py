"""The metrics beyond accuracy."""

import json
import random
import statistics
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import polars as pl
import pytest

import nlsql

from support import BIRD, make_database, nlsql_cli, read_jsonl, write_csv, write_jsonl

GOLD = "SELECT name FROM item WHERE id = 1"
WRONG, EMPTY = GOLD.replace("1", "2"), GOLD.replace("1", "9")


def frozen(*records, name="run", **options):
    db = Path("shop.sqlite") if Path("shop.sqlite").exists() else make_database("shop.sqlite")
    lines = [{"gold_sql": GOLD, "pred": GOLD} | record for record in records]
    return nlsql.freeze(write_jsonl(f"{name}.jsonl", lines), db=db, out="out", **options)[0]


def measured(*records, **options):
    return nlsql.metrics(frozen(*records), **options).runs[0]


def test_a_metric_without_data_is_absent():
    assert measured({}).metrics == {
        "final_accuracy": 1,
        "validity_rate": 1,
        "empty_result_rate": 0,
        "component_f1": 1,
    }
    ranking = write_jsonl("ranking.jsonl", [{"candidates": [{"id": "a"}]}])
    with pytest.warns(nlsql.InputWarning, match="1 question undecided"):
        assert set(nlsql.metrics(ranking).runs[0].metrics) == {"final_accuracy"}


def test_validity_counts_accidents_and_not_abstentions():
    answers = [GOLD, EMPTY, "SELECT nope", "DROP TABLE item", 0, ""]
    run = measured(*({"pred": sql} for sql in answers), {"pred": "", "error": "quota"})
    assert (run.metrics["validity_rate"], run.measured_on["validity_rate"]) == (3 / 6, 6)
    assert (run.metrics["empty_result_rate"], run.measured_on["empty_result_rate"]) == (1 / 2, 2)


def test_percentiles_are_those_of_the_standard_library():
    seeded = random.Random(1)
    times = [seeded.expovariate(0.01) for _ in range(37)]
    run = measured(*({"latency_ms": ms} for ms in times), {})
    cuts = statistics.quantiles(times, n=100, method="inclusive")
    assert [run.metrics[f"latency_p{p}_ms"] for p in (50, 95)] == pytest.approx(
        [cuts[49], cuts[94]]
    )
    assert run.measured_on["latency_p50_ms"] == 37


@pytest.mark.parametrize("costs", [[1e16, 1.0, 1.0, 1.0] + [0.1] * 300, [1e308] * 2])
def test_a_mean_is_exact_and_so_the_same_in_any_order_of_adding(costs):
    for order in (costs, costs[::-1]):
        found = measured(*({"cost": cost} for cost in order)).metrics["cost_per_query"]
        assert found == float(sum(map(Fraction, costs)) / len(costs))


@pytest.mark.parametrize(
    "record",
    [
        {"latency_ms": 1500, "input_tokens": 30, "output_tokens": 12, "cost": 0.5},
        {"latency": 1.5, "tokens": 42, "cost_usd": 0.5},
        {"Latency (ms)": "1500", "tokens": {"input": 30, "output": 12}, "cost": "0.5"},
        {"latency": 1.5, "usage": {"prompt_tokens": 30, "completion_tokens": 12}, "cost": 0.5},
    ],
)
def test_a_measurement_is_read_under_its_usual_names(record):
    found = measured(record, {"cost": None}).metrics
    assert [found[k] for k in ("latency_p50_ms", "tokens_p50", "cost_per_query")] == [1500, 42, 0.5]


@pytest.mark.parametrize("value", ["n/a", "nan", -1, True, [1], 10**400], ids=lambda v: str(v)[:9])
def test_a_senseless_measurement_is_left_out_with_a_warning(value):
    with pytest.warns(nlsql.InputWarning, match="cost cannot be read for 1 question"):
        assert measured({"cost": value}, {"cost": 2}).metrics["cost_per_query"] == 2


@pytest.mark.parametrize(("k", "recall", "complete"), [(1, 0.25, 0), (2, 0.75, 0.5), (None, 1, 1)])
def test_schema_recall_looks_at_the_first_k_tables(k, recall, complete):
    both = "WITH t AS (SELECT 1 FROM item) SELECT 1 FROM t, Shelf"
    found = measured(
        {"retrieved_tables": "other, main.ITEM"},
        {"retrieved_tables": ["shelf", "other", "item"], "gold_sql": both, "gold_rows": [[1]]},
        {"retrieved_tables": [], "gold_sql": "SELECT 1"},
        recall_at=k,
    ).metrics
    assert (found["schema_recall"], found["schema_complete_rate"]) == (recall, complete)


FIRST_PASSES = [
    {},
    {"first_pass": {"sql": "SELECT nope", "error": "no such column"}, "first_pass_match": True},
    {"first_pass": {"sql": EMPTY, "rows": []}, "pred": WRONG},
    {"first_pass": {"sql": "SELECT 'awl'", "rows": [["awl"]]}, "pred": WRONG},
]


def test_a_recorded_first_attempt_is_judged_by_its_result_and_keeps_no_private_rows():
    snapshot = frozen(*FIRST_PASSES, limits=nlsql.Limits(keep_rows=0))
    [run] = nlsql.metrics(snapshot).runs
    assert (run.metrics["first_pass_accuracy"], run.first_pass_claims) == (2 / 4, 0)
    assert run.metrics["repair_success_rate"] == 1 / 3
    assert "rows" not in read_jsonl(snapshot)[-1]["first_pass"]


def test_a_first_attempt_is_judged_under_a_rule_that_times_the_final_one():
    snapshot = frozen({"first_pass": {"sql": GOLD}}, {"first_pass": {"sql": WRONG}}, rule="r-ves")
    assert nlsql.metrics(snapshot).runs[0].metrics["first_pass_accuracy"] == 1 / 2


def test_a_plain_snapshot_has_metrics_too():
    line = {"gold_rows": [[1]], "candidates": [{"rows": [[2]]}], "first_pass": {"rows": [[1.0]]}}
    found = nlsql.metrics(write_jsonl("plain.jsonl", [line])).runs[0].metrics
    assert (found["first_pass_accuracy"], found["final_accuracy"]) == (1, 0)


def test_a_stored_claim_is_used_only_where_the_answer_changed_and_is_named_as_one():
    snapshot = frozen(
        {"repair_attempted": False, "first_pass_match": False, "match": False},
        {"repair_attempted": False, "first_pass_match": False, "match": True},
        {"repair_attempted": True, "first_pass_match": False, "match": True},
    )
    [run] = nlsql.metrics(snapshot).runs
    assert (run.metrics["first_pass_accuracy"], run.first_pass_claims) == (1 / 3, 2)
    assert "stored claim" in nlsql_cli("score", snapshot, "--metrics").out


def test_first_pass_accuracy_is_absent_if_a_first_attempt_is_unknown():
    found = measured({}, {"attempts": 2}).metrics
    assert ("first_pass_accuracy" in found, found["repair_success_rate"]) == (False, 1)


@pytest.mark.parametrize("attempt", ["SELECT 1", {"rows": "none"}], ids=str)
def test_a_first_attempt_that_cannot_be_read_is_not_taken_for_the_final_one(attempt):
    line = {"gold_rows": [[1]], "candidates": [{"rows": [[1]]}]}
    lines = [line | {"first_pass": first} for first in (attempt, {"rows": [[2]]})]
    with pytest.warns(nlsql.InputWarning, match="first_pass cannot be read for 1 question"):
        found = nlsql.metrics(write_jsonl("plain.jsonl", lines)).runs[0].metrics
    assert "first_pass_accuracy" not in found


def test_mapped_fields_flow_through_freeze():
    run = write_csv("run.csv", [["gold", "pred", "took"], [GOLD, GOLD, "7"]])
    db = make_database("shop.sqlite")
    snapshots = nlsql.freeze(run, db=db, out="out", fields={"latency_ms": "took"})
    assert nlsql.metrics(snapshots).runs[0].metrics["latency_p95_ms"] == 7


def test_parquet_has_a_row_for_each_question_of_each_run():
    runs = [frozen({"cost": 1}, {"pred": WRONG}, name="a"), frozen({}, name="b")]
    called = nlsql_cli("score", *runs, "--metrics", "--parquet", "q.parquet", "--format", "json")
    assert ["cost_per_query" in run["metrics"] for run in called.json["runs"]] == [True, False]
    rows = pl.read_parquet("q.parquet").select("run", "question_id", "outcome", "cost").rows()
    assert rows == [("a", "0", "match", 1), ("a", "1", "mismatch", None), ("b", "0", "match", None)]
    with pytest.raises(nlsql.InputError, match="is an input"):
        nlsql.metrics(runs).write_parquet(runs[1])


def test_plain_score_loads_nothing_for_the_metrics():
    call = [sys.executable, "-X", "importtime", "-m", "nlsql", "score", frozen({})]
    imports = subprocess.run(call, capture_output=True, text=True, check=True).stderr
    assert [name for name in ("polars", "sqlglot", "nlsql.analysis") if name in imports] == []


def test_an_archive_gives_the_figures_that_its_own_harness_reported(data):
    report = json.loads((data / "archives" / "nl_sql-G.json").read_bytes())
    # Stand-in results keep all 200 questions in the run, though most lack their database.
    for record in report["records"]:
        answer = {"sql": record.pop("pred_sql"), "rows": [[record["match"]]]}
        record.update(gold_rows=[[True]], candidates=[answer])
    Path("run.json").write_text(json.dumps(report))
    [run] = nlsql.metrics(nlsql.freeze("run.json", db=BIRD / "databases", out="out")).runs
    theirs = report["overall"] | {"first_pass_accuracy": report["overall"]["first_pass_ea"]}
    shared = theirs.keys() & run.metrics.keys() - {"empty_result_rate"}
    assert len(shared) == 7
    assert {key: run.metrics[key] for key in shared} == pytest.approx(
        {k: theirs[k] for k in shared}
    )
