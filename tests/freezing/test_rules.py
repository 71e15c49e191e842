"""What the rules need at freeze time, and the benchmarks' own verdicts on real runs."""

import warnings
from pathlib import Path

import pytest

import gate
import nlsql
from nlsql.freezing.timing import typical

from support import (
    BIRD,
    SHOP,
    gate_cli,
    make_database,
    nlsql_cli,
    read_csv,
    read_jsonl,
    write_csv,
    write_jsonl,
)

TOOLS = "SELECT name FROM item WHERE kind = 'tool'"


def frozen(*pairs, **options):
    lines = [
        {"db_id": "shop", "gold_sql": gold, "candidates": [{"sql": sql}]} for gold, sql in pairs
    ]
    if not Path("db/shop/shop.sqlite").exists():
        make_database("db/shop/shop.sqlite")
    return nlsql.freeze(write_jsonl("run.jsonl", lines), db="db", out="runs", **options)[0]


def outcomes(snapshot, rule=None):
    return [q.outcome for q in nlsql.score(snapshot, rule=rule, per_question=True).per_question]


def freeze_quietly(*arguments, **options):
    with warnings.catch_warnings(action="ignore", category=nlsql.InputWarning):
        return nlsql.freeze(*arguments, out="runs", skip_missing_db=True, **options)


@pytest.mark.parametrize(
    ("rule", "column", "gold"),
    [("spider", "ex", "dev_gold.sql"), ("spider-keep-distinct", "ex_keep_distinct", "dev.json")],
)
def test_every_verdict_of_spiders_script_is_reproduced(data, rule, column, gold):
    spider = data / "spider"
    files = sorted((spider / "predictions").iterdir())
    snapshots = freeze_quietly(files, gold=spider / gold, db=spider / "databases", rule=rule)
    ours = {
        (run.stem, q.question_id): str(int(q.outcome == "match"))
        for run in snapshots
        for q in nlsql.score(run, per_question=True).per_question
    }
    expected = read_csv(data / "expected" / "spider_dev.csv")
    assert len(expected) == 4860
    assert ours == {(row["run"], row["question_id"]): row[column] for row in expected}


def test_every_soft_f1_of_birds_script_is_reproduced(data, mini_dev_runs):
    files = sorted((BIRD / "dev" / "predictions").iterdir())
    dev = freeze_quietly(files, gold=BIRD / "dev" / "dev.json", db=BIRD / "databases")
    ours = {
        (run.stem, q.question_id): q.score
        for run in [*dev, *mini_dev_runs.values()]
        for q in nlsql.score(run, rule="soft-f1", per_question=True).per_question
    }
    rows = [row for path in (data / "expected").glob("bird_*.csv") for row in read_csv(path)]
    expected = {(row["run"], row["question_id"]): float(row["soft_f1"]) for row in rows}
    assert len(expected) == 4856
    assert {
        key: (ours[key], f1) for key, f1 in expected.items() if abs(ours[key] - f1) > 1e-6
    } == {}


def test_spider_changes_the_sql_and_keeps_both_texts():
    given = (
        "SELECT DISTINCT kind, YEAR( curdate() ) FROM item WHERE id > = value; DROP TABLE item\tx"
    )
    gold = "SELECT 2020, kind FROM item"
    snapshot = frozen((gold, given), rule="spider")
    (candidate,) = read_jsonl(snapshot)[1]["candidates"]
    assert candidate["sql"] == given
    assert candidate["executed_sql"] == "SELECT  kind, 2020 FROM item WHERE id >= 1;"
    assert outcomes(snapshot) == ["match"]
    assert gate.check(snapshot).counts.critical_rejected == 1
    (again,) = nlsql.freeze(snapshot, db="db", out="again")
    assert outcomes(again) == ["pred_error"]


def test_a_name_that_spider_damages_is_warned_of():
    with pytest.warns(nlsql.InputWarning, match=r"damages .* 1 prediction \(0\)"):
        frozen((TOOLS, "SELECT name AS top_value FROM item"), rule="spider-keep-distinct")


def test_a_permuted_match_is_not_weak_under_a_rule_that_allows_it():
    pair = ("SELECT name, id FROM item ORDER BY id", "SELECT id, name FROM item ORDER BY 1")
    assert gate.check(frozen(pair, rule="spider")).counts.release_ready
    assert (
        gate_cli("--responses", frozen(pair), "--require-release-ready", "--rule", "lenient").code
        == 0
    )


@pytest.mark.parametrize(
    ("frozen_with", "asked"), [("bird", "spider"), ("spider", "bird"), ("bird", "r-ves")]
)
def test_a_rule_that_needed_another_freeze_is_refused(frozen_with, asked):
    snapshot = frozen((TOOLS, TOOLS), rule=frozen_with)
    refused = nlsql_cli("score", snapshot, "--rule", asked, "--format", "json")
    assert refused.error["reason"] == "needs_refreeze"


def test_a_prediction_must_match_on_every_database_of_a_test_suite():
    make_database("db/shop/more.sqlite", SHOP + "INSERT INTO item VALUES (5, 'file', 'tool', 1);")
    lucky, right = (
        "SELECT name FROM item WHERE id IN (1, 3)",
        TOOLS.replace("= 'tool'", "<> 'part'"),
    )
    fails_there = f"{TOOLS} AND abs(-9223372036854775803 - id) > 0"
    pairs = [(TOOLS, lucky), (TOOLS, right), (TOOLS, fails_there), (fails_there, TOOLS)]
    assert outcomes(frozen(*pairs, rule="spider")) == [
        "mismatch",
        "match",
        "pred_error",
        "gold_error",
    ]
    assert outcomes(frozen(*pairs)) == ["match"] * 4


@pytest.mark.parametrize("rule", ["soft-f1", "strict", "lenient", "spider2"])
def test_a_rule_that_lacks_its_rows_is_undecided(rule):
    pair = ("SELECT id, price FROM item", "SELECT id, price + 1e-12 FROM item")
    assert outcomes(frozen(pair, limits=nlsql.Limits(keep_rows=3)), rule) == ["undecided"]
    assert outcomes(frozen(pair), rule) != ["undecided"]


def test_strict_finds_the_sort_key_of_a_star_in_the_schema():
    gold = "SELECT * FROM item ORDER BY kind"
    pairs = [(gold, gold + ", id DESC"), (gold, gold + " DESC")]
    assert outcomes(frozen(*pairs), "strict") == ["match", "mismatch"]


def test_r_ves_times_only_right_answers():
    slow = "SELECT min(a.id) FROM item a, item b, item c, item d, item e, item f"
    snapshot = frozen((slow, "SELECT 1"), ("SELECT 1", "SELECT 2"), rule="r-ves", repeats=3)
    right, wrong = (line["candidates"][0] for line in read_jsonl(snapshot)[1:])
    assert right["time_ratio"] > 0
    assert "time_ratio" not in wrong
    assert 0.25 <= nlsql.score(snapshot).score <= 1.25**0.5 / 2


def test_a_stray_time_is_dropped():
    assert typical([1.0] * 50 + [3.0] * 49 + [1000.0]) == pytest.approx(197 / 99)
    assert typical([2.0, 2.0]) == 2


def test_any_of_several_golds_may_match():
    golds = ["SELECT name FROM item WHERE id = 1", "SELECT id FROM item WHERE id = 1"]
    broken = [golds[0], "SELECT nothing"]
    pairs = [
        (golds, "SELECT min(id) FROM item"),
        (golds, "SELECT 7"),
        (broken, golds[0]),
        (broken, "SELECT 7"),
    ]
    snapshot = frozen(*pairs)
    assert outcomes(snapshot) == ["match", "mismatch", "match", "gold_error"]
    assert outcomes(nlsql.freeze(snapshot, db="db", out="again")[0]) == outcomes(snapshot)

    write_csv(
        "gold.csv",
        [
            ["id", "db", "Gold SQL", "Gold SQL 2"],
            ["a", "shop", *golds],
            ["b", "shop", golds[0], ""],
        ],
    )
    Path("new.txt").write_text("SELECT min(id) FROM item\n" * 2)
    (snapshot,) = nlsql.freeze("new.txt", gold="gold.csv", db="db", out="runs")
    assert outcomes(snapshot) == ["match", "mismatch"]


def test_rules_side_by_side_list_the_questions_that_depend_on_them():
    snapshot = frozen((TOOLS, TOOLS), (TOOLS, TOOLS.replace("name", "id, name")))
    rules = ["--rule", "bird", "--rule", "lenient", "--rule", "soft-f1"]
    report = nlsql_cli("score", snapshot, *rules, "--format", "json").json
    assert [(run["rule"], run["matched"]) for run in report["runs"]] == [
        ("bird", 1),
        ("lenient", 2),
        ("soft-f1", 1),
    ]
    assert report["runs"][2]["score"] == pytest.approx(5 / 6)
    expected = {"bird": "mismatch", "lenient": "match", "soft-f1": "mismatch"}
    assert report["rule_dependent"] == [{"run": "run", "question_id": "1", "outcomes": expected}]
    assert "depends on the rule for 1 answer" in nlsql_cli("score", snapshot, *rules).out


def test_spider2s_example_submission_is_scored_with_no_database(data):
    folder = data / "spider2_lite"
    inputs = {"gold": folder / "spider2lite_eval.jsonl", "out": "runs", "rule": "spider2"}
    with pytest.raises(nlsql.InputError, match="allow-missing"):
        nlsql.freeze(folder / "submission", **inputs)
    (snapshot,) = nlsql.freeze(folder / "submission", allow_missing=True, **inputs)
    run = nlsql.score(snapshot, per_question=True)
    assert (run.questions, run.missing) == (6, 541)
    assert {q.question_id for q in run.per_question if q.outcome == "match"} == {"bq011"}


def test_each_of_spider2s_gold_tables_matches_as_a_prediction(data):
    tables = sorted((data / "spider2_lite" / "gold").iterdir())
    for table in tables:
        letter = table.stem[-2:] if table.stem[-2] == "_" else ""
        folder = Path(f"tables{letter}")
        folder.mkdir(exist_ok=True)
        (folder / f"{table.stem.removesuffix(letter)}.csv").symlink_to(table)
    options = {"gold": data / "spider2_lite", "rule": "spider2", "allow_missing": True}
    snapshots = nlsql.freeze(sorted(Path().glob("tables*")), out="runs", **options)
    assert sum(nlsql.score(snapshot).matched for snapshot in snapshots) == len(tables)


def test_spider2_counts_each_golds_own_columns_and_refuses_a_missing_table():
    standard = {"instance_id": "q", "condition_cols": [[0], [1]], "ignore_order": False}
    write_jsonl("my_eval.jsonl", [standard, {**standard, "instance_id": "r"}])
    for name, text in {"gold/q_a": "1,x\n2,y", "gold/q_b": "3,z\n4,", "new/q": "9,z\n9,0"}.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(f"{name}.csv").write_text(f"a,b\n{text}\n")
    options = {"gold": "my_eval.jsonl", "out": "runs", "rule": "spider2", "allow_missing": True}
    assert outcomes(nlsql.freeze("new", **options)[0]) == ["mismatch"]
    Path("new/q.csv").write_text("a,b\n9,z\n9,NULL\n")
    assert outcomes(nlsql.freeze("new", **options)[0]) == ["match"]
    Path("new/r.csv").write_text("a\n1\n")
    with pytest.raises(nlsql.InputError, match="no gold table for question r"):
        nlsql.freeze("new", **options)
