"""The gold is never released as if it were a system's answers."""

import json
import warnings
from pathlib import Path

import polars as pl
import pytest

import nlsql

from support import gate_cli, make_database, write_jsonl

WRONG = "SELECT -1 FROM item"


def gold_sql(n):
    return f"SELECT count(*) + {n} FROM item"


def copies(size, column="query", **others):
    return [{"id": n, column: gold_sql(n), **others} for n in range(size)]


def saved(records, name):
    if name.endswith(".jsonl"):
        return write_jsonl(name, records)
    if name == "report.json":
        Path(name).write_text(json.dumps({"model": "m", "results": records}))
    elif name == "keyed.json":
        Path(name).write_text(json.dumps({f"case {r['id']}": r for r in records}))
    else:
        frame = pl.DataFrame(records)
        (frame.write_csv if name.endswith(".csv") else frame.write_parquet)(name)
    return name


def freeze(records, name="run.jsonl", **options):
    write_jsonl("gold.jsonl", copies(len(records), "SQL"))
    options = {"gold": "gold.jsonl", "db": "shop.sqlite", "out": "runs"} | options
    return nlsql.freeze(saved(records, name), **options)[0]


def marked(records, name="run.jsonl", **options):
    with pytest.warns(nlsql.InputWarning, match="repeats the gold's own text"):
        snapshot = freeze(records, name, **options)
    assert nlsql.score(snapshot).gold_informed
    return snapshot


def refusal(records, name="run.jsonl", **options):
    with pytest.raises(nlsql.InputError) as raised:
        freeze(records, name, **options)
    assert raised.value.reason == "ambiguous_file"
    assert not Path("runs").exists()
    return raised.value


@pytest.fixture(autouse=True)
def _shop():
    make_database("shop.sqlite")


FORMS = ["run.jsonl", "run.csv", "run.parquet", "report.json", "keyed.json"]


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("size", [1, 3])
def test_a_copy_is_scored_and_marked_or_refused_in_any_form(name, size):
    assert "my_answer" in refusal(copies(size, my_answer=WRONG), name).details["columns"]
    assert "llm_error reports" in str(refusal(copies(size, llm_error="401"), name))
    assert nlsql.score(marked(copies(size, my_answer=None, error=None), name)).matched == size


@pytest.mark.parametrize("spelling", ["{};", " {}\n", "-- gold\n{}", "{} ; "])
def test_a_copy_in_other_spacing_or_case_is_a_copy(spelling):
    marked([{"id": 0, "SQL": spelling.format(gold_sql(0).lower().replace(" ", "  "))}])


def test_the_gate_refuses_a_copy_and_says_what_to_do():
    called = gate_cli("--responses", marked(copies(1)), "--require-release-ready")
    assert called.code == 2
    assert "copied from it" in called.err


@pytest.mark.parametrize(
    ("others", "column"),
    [
        ({"out": {"choices": [{"text": f"Here:\n```sql\n{WRONG}\n```"}]}}, "out.choices.0.text"),
        ({"mine": gold_sql(0)}, "mine"),
    ],
)
def test_the_refusal_names_a_field_that_works(others, column):
    assert f"--field sql={column}" in str(refusal(copies(1, **others)))
    snapshot = freeze(copies(1, **others), fields={"sql": column}, extract=True)
    assert not nlsql.score(snapshot).gold_informed


def test_one_record_with_an_answer_or_an_error_gives_the_rest_away():
    records = copies(3)
    refusal([*records[:2], records[2] | {"mine": WRONG}])
    assert refusal([*records[:2], records[2] | {"status": "timeout"}]).details["line"] == 3


def test_a_failed_call_that_left_the_gold_among_real_answers_is_refused():
    records = [{"id": 0, "sql": WRONG}, {"id": 1, "sql": gold_sql(1), "error": "429"}]
    refusal(records)
    assert nlsql.score(freeze(records, fields={"sql": "sql"})).matched == 1


def test_a_copy_of_an_older_gold_is_still_a_copy():
    refusal([*copies(3, mine=WRONG), {"id": 3, "query": WRONG, "mine": WRONG}])
    marked([*copies(59), {"id": 59, "query": WRONG}])


def test_records_that_carry_their_own_gold_are_checked_too():
    refusal(copies(1, SQL=gold_sql(0), mine=WRONG), gold=None)
    refusal(copies(1, "sql", gold_sql=gold_sql(0), mine=WRONG), gold=None)
    marked(copies(1, gold_sql=gold_sql(0)), gold=None)
    marked(copies(1, "sql", gold_sql=gold_sql(0), generated_query=""), gold=None)


def test_naming_the_field_does_not_release_a_copy():
    marked(copies(2, mine=WRONG), fields={"sql": "query"})
    failed_once = [*copies(1, mine=WRONG), copies(2, mine=None)[1]]
    marked(failed_once, fields={"sql": ["mine", "query"]})
    same = {"fields": {"sql": "mine"}, "gold_fields": {"gold_sql": "mine"}}
    marked(copies(2, "mine"), gold="run.jsonl", **same)


def test_a_file_of_lines_against_itself_is_marked():
    Path("gold.sql").write_text(f"{gold_sql(0)}\tshop\n")
    Path("copy.sql").write_text(f"{gold_sql(0)}\tshop\n")
    with pytest.warns(nlsql.InputWarning, match="repeats the gold"):
        runs = nlsql.freeze(["gold.sql", "copy.sql"], gold="gold.sql", db="shop.sqlite", out="runs")
    assert all(nlsql.score(run).gold_informed for run in runs)


@pytest.mark.parametrize(
    "records",
    [
        copies(2, "predicted_sql", error="slow"),
        copies(1, generated_query=gold_sql(0)),
        copies(1, "sql", gold_sql=gold_sql(0), evidence="", error=None),
        [*copies(2, "sql"), {"id": 2, "sql": "SELECT 6 FROM item LIMIT 1"}],
    ],
)
def test_right_answers_in_the_golds_own_words_are_not_marked(records):
    score = nlsql.score(freeze(records))
    assert (score.matched, score.gold_informed) == (len(records), False)


def test_whatever_is_made_from_a_copy_is_marked():
    copy, honest = marked(copies(4)), freeze(copies(4, "pred"), "honest.jsonl")
    options = {"gold": "gold.jsonl", "db": "shop.sqlite"}
    with warnings.catch_warnings(action="ignore"):
        shards = [nlsql.freeze("run.jsonl", out="s", shard=(n, 2), **options)[0] for n in (1, 2)]
        sample = nlsql.sample_gold(
            "gold.jsonl", size=2, seed=1, out="few.jsonl", predictions="run.jsonl"
        )
    made = [
        *nlsql.freeze(copy, out="again", **options),
        *nlsql.freeze(sample.predictions, gold=sample.gold, db="shop.sqlite", out="few"),
        *nlsql.merge_shards(shards, out="whole"),
        nlsql.merge([honest, copy], out="merged.jsonl").snapshot,
    ]
    assert [nlsql.score(snapshot).gold_informed for snapshot in made] == [True] * 4
    as_gold = nlsql.freeze("honest.jsonl", gold=copy, db="shop.sqlite", out="later")[0]
    assert not nlsql.score(as_gold).gold_informed


def test_an_audit_does_not_take_the_gold_for_the_answer():
    gold = write_jsonl("gold.jsonl", copies(2))
    archive = write_jsonl("archive.jsonl", copies(2, mine=WRONG, correct=False))
    with pytest.raises(nlsql.InputError, match="--field sql=mine"):
        nlsql.audit(archive, gold=gold, db="shop.sqlite")
