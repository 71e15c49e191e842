"""A ceiling counts what a rewrite moved, and nothing else."""

import hashlib
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import nlsql

from support import BIRD, make_database, nlsql_cli, read_jsonl, write_csv, write_jsonl

DB = "shop.sqlite"
JOINED = "SELECT name || ' ' || kind FROM item"
PAIRS = {
    "lost": ("SELECT name, kind FROM item", JOINED),
    "won": (JOINED, JOINED),
    "wrong": ("SELECT 1", JOINED),
    "wide": ("SELECT name FROM item", "SELECT id, name AS label FROM item; -- both"),
    "turned": ("SELECT id, name FROM item", "SELECT name, id FROM item"),
    "case": ("SELECT id FROM item WHERE id = 1", "SELECT id FROM item WHERE name = 'AWL'"),
    "silent": ("SELECT 7", ""),
}


def frozen(pairs=PAIRS, name="run", **options):
    if not Path(DB).exists():
        make_database(DB)
    lines = [
        {"question_id": key, "gold_sql": gold, "candidates": [{"id": "first", "sql": sql}]}
        for key, (gold, sql) in pairs.items()
    ]
    return nlsql.freeze(write_jsonl(f"{name}.jsonl", lines), db=DB, out="runs", **options)[0]


def only(snapshot, rewrites=(), **options):
    (gain,) = nlsql.ceiling(snapshot, db=DB, rewrites=rewrites, **options).rewrites
    return gain


def refusal(snapshot, **options):
    with pytest.raises(nlsql.InputError) as caught:
        nlsql.ceiling(snapshot, db=DB, **options)
    return caught.value


def test_a_rewrite_is_tried_on_wins_as_well_as_losses():
    called = nlsql_cli(
        "ceiling", frozen(), "--db", DB, "--rewrite", "split-concat", "--format", "json"
    )
    (gain,) = called.json["rewrites"]
    assert (called.code, called.err, called.json["bounds"]) == (0, "", [])
    assert (gain["fitted"], gain["fixed"], gain["broken"], gain["net"]) == (3, ["lost"], ["won"], 0)


def test_with_no_choice_all_are_ranked_and_the_bounds_stand_apart():
    result = nlsql.ceiling(frozen(), db=DB)
    nets = [gain.net for gain in result.rewrites]
    assert nets == sorted(nets, reverse=True)
    assert result.rewrites[0].name == "match-literal-case"
    bounds = {gain.name: gain.fixed for gain in result.bounds}
    assert bounds == {"drop-extra-columns": ["wide"], "reorder-columns": ["turned"]}
    assert not bounds.keys() & {gain.name for gain in result.rewrites}


def test_a_snapshot_without_rows_has_look_ups_and_bounds_by_name():
    result = nlsql.ceiling(frozen(limits=nlsql.Limits(keep_rows=0)), db=DB, out="new")
    assert result.rewrites[0].fixed == ["case"]
    assert result.bounds[0].fixed == ["turned"]
    assert not any("gold_rows" in line for path in result.snapshots for line in read_jsonl(path))


@pytest.mark.parametrize("output_format", ["text", "markdown"])
def test_the_report_shows_the_directive_and_the_sql(output_format):
    odd = {"odd": ("SELECT 1", "EXPLAIN SELECT 1")}  # sqlglot would log a warning.
    called = nlsql_cli("ceiling", frozen(PAIRS | odd), "--db", DB, "--format", output_format)
    assert (called.code, called.err) == (0, "")
    assert f"    -- before\n    {JOINED}\n    -- after\n    SELECT name, kind FROM" in called.out
    assert "in its own column" in called.out
    assert "these see the gold" in called.out


def test_kept_snapshots_are_whole_name_their_parent_and_never_saw_the_gold():
    parent = frozen(system_version="v1")
    result = nlsql.ceiling(parent, db=DB, out="new")
    fitted = {f"run.{gain.name}.jsonl" for gain in result.rewrites if gain.fitted}
    assert {path.name for path in Path("new").iterdir()} == fitted
    assert {path.name for path in result.snapshots} == fitted

    child = "new/run.split-concat.jsonl"
    header, lost, *_ = read_jsonl(child)
    digest = hashlib.sha256(parent.read_bytes()).hexdigest()
    assert header["parents"] == [{"name": "run", "sha256": digest}]
    assert header["system_version"] == "v1+rewritten"
    (candidate,) = lost["candidates"]
    assert (candidate["original_sql"], candidate["rewrite"]) == (JOINED, "split-concat")
    assert "id" not in candidate
    comparison = nlsql.compare(parent, child)
    assert (comparison.fixed, comparison.broken) == (["lost"], ["won"])


def test_the_sql_that_ran_is_rewritten_and_not_the_reply_around_it():
    parent = frozen({"q": (PAIRS["lost"][0], f"```sql\n{JOINED}\n```")}, extract=True)
    assert only(parent, "split-concat", out="new").fixed == ["q"]
    assert only(parent, "strip-fences").fitted == 0


def test_a_kept_snapshot_takes_the_same_block_of_a_reply_as_its_parent():
    reply = "```sql\nSELECT 1\n```\nOr:\n```sql\nSELECT 2\n```"
    with pytest.warns(nlsql.InputWarning):
        parent = frozen(PAIRS | {"two": ("SELECT 1", reply)}, extract=True, block="first")
    with pytest.warns(nlsql.InputWarning):
        only(parent, "split-concat", out="new")
    assert nlsql.compare(parent, "new/run.split-concat.jsonl").broken == ["won"]


def test_the_rule_is_the_snapshots_unless_another_is_given():
    pairs = {"q": ("SELECT DISTINCT kind FROM item", "SELECT kind FROM item")}
    parent = frozen(pairs, rule="bag")
    assert only(parent, "add-distinct").fixed == ["q"]
    assert only(parent, "add-distinct", rule="bird").fixed == []


def test_the_limits_are_the_snapshots_but_for_those_given():
    parent = frozen(limits=nlsql.Limits(timeout=7, max_rows=99))
    assert nlsql_cli("ceiling", parent, "--db", DB, "--max-rows", 50, "--out", "new").code == 0
    limits = read_jsonl("new/run.split-concat.jsonl")[0]["limits"]
    assert (limits["timeout"], limits["max_rows"]) == (7, 50)


def test_a_gold_that_changes_by_itself_counts_as_neither():
    gold = "SELECT name, kind FROM item WHERE id = 1 AND date('now') > '2000'"
    now = "SELECT strftime('%s %f', 'now')"
    parent = frozen({"clock": (now, now), "steady": (gold, JOINED + " WHERE id = 1")})
    with pytest.warns(nlsql.InputWarning, match="not counted"):
        gain = only(parent, lambda sql: "SELECT 'awl', 'tool'")
    assert (gain.fixed, gain.broken, gain.unstable) == (["steady"], [], ["clock"])


def test_a_verdict_that_moves_with_no_rewrite_counts_as_neither():
    same = "SELECT DISTINCT 1 FROM item"
    pairs = {"fitted": (same, "SELECT 1 FROM item"), "untouched": (same, f"{same} UNION SELECT 1")}
    parent = frozen(pairs, limits=nlsql.Limits(max_rows=1))
    with pytest.warns(nlsql.InputWarning, match="not counted"):
        gain = only(parent, "add-distinct", limits={"max_rows": 9}, out="new")
    assert (gain.fixed, gain.broken, gain.unstable) == ([], [], ["fitted"])


def test_new_sql_that_fails_or_runs_away_is_broken():
    parent = frozen({"q": ("SELECT 1", "SELECT 1")}, limits=nlsql.Limits(max_rows=100))
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT i FROM n"
    assert only(parent, lambda sql: endless).broken == ["q"]
    assert only(parent, lambda sql: "DROP TABLE item").broken == ["q"]


def test_several_runs_give_totals_and_each_runs_share():
    runs = [frozen(name="a"), frozen({"lost": PAIRS["lost"]}, name="b")]
    gain = only(runs, "split-concat").to_dict()
    assert (gain["fixed"], gain["broken"]) == (["a:lost", "b:lost"], ["a:won"])
    assert [(run["name"], run["net"]) for run in gain["runs"]] == [("a", 0), ("b", 1)]


def test_other_data_and_a_plain_snapshot_are_refused():
    parent = frozen()
    assert refusal("run.jsonl").reason == "not_frozen"
    with closing(sqlite3.connect(DB)) as connection, connection:
        connection.execute("DELETE FROM item WHERE id = 4")
    assert refusal(parent, out="new").reason == "different_databases"
    assert not Path("new").exists()


@pytest.mark.parametrize("reference", ["mine.py:commas", "mine:commas"])
def test_a_users_function_is_a_rewrite(reference):
    Path("mine.py").write_text(
        "def commas(sql, dialect):\n"
        "    if dialect == 'sqlite' and '||' in sql:\n"
        "        return sql.replace(\"|| ' ' ||\", ',')\n"
    )
    called = nlsql_cli("ceiling", frozen(), "--db", DB, "--rewrite", reference, "--format", "json")
    (gain,) = called.json["rewrites"]
    assert (gain["name"], gain["fitted"], gain["fixed"]) == ("commas", 3, ["lost"])


@pytest.mark.parametrize(
    ("reference", "reason"),
    [
        ("mine.py:raises", "rewrite_failed"),
        ("mine.py:exits", "rewrite_failed"),
        ("mine.py:counts", "rewrite_failed"),
        ("mine.py:absent", "unknown_rewrite"),
        ("absent.py:raises", "unknown_rewrite"),
        ("split-conkat", "unknown_rewrite"),
    ],
)
def test_a_faulty_rewrite_is_an_input_error_that_names_it(reference, reason):
    Path("mine.py").write_text(
        "import sys\nraises = lambda sql: 1 / 0\nexits = lambda sql: sys.exit(0)\ncounts = len\n"
    )
    error = refusal(frozen(), rewrites=reference)
    assert error.reason == reason
    assert reference.rpartition(":")[2] in str(error)


def test_edits_join_by_id_and_may_be_partial():
    rows = [["silent", "SELECT 7"], ["won", "SELECT 0"], ["lost", JOINED], ["case", ""]]
    edits = write_csv("mine.csv", [["question_id", "sql"], *rows])
    called = nlsql_cli("ceiling", frozen(), "--db", DB, "--edits", edits, "--format", "json")
    (gain,) = called.json["rewrites"]
    found = [gain[key] for key in ("name", "fitted", "fixed", "broken")]
    assert found == ["mine", 2, ["silent"], ["won"]]


@pytest.mark.parametrize(
    ("edits", "reason"),
    [
        ([{"question_id": "other"}], "unknown_question"),
        ([{"question_id": "won"}, {"question_id": "won"}], "duplicate_question"),
        ([{"question_id": "won", "db_id": "zoo"}], "db_mismatch"),
        ([{"question_id": "won", "sql": 0}], "wrong_type"),
        ([{}], "missing_field"),
    ],
)
def test_edits_that_do_not_fit_the_snapshot_are_refused(edits, reason):
    path = write_jsonl("mine.jsonl", [{"sql": "SELECT 1"} | edit for edit in edits])
    assert refusal(frozen(), edits=path).reason == reason


def test_splitting_concatenations_on_mini_dev_fixes_31_and_breaks_none(mini_dev_runs):
    runs = list(mini_dev_runs.values())
    (gain,) = nlsql.ceiling(runs, db=BIRD / "databases", rewrites="split-concat").rewrites
    assert len(gain.in_run("gpt-4").fixed) >= 4
    assert len(gain.fixed) >= 31
    assert gain.broken == gain.unstable == []
