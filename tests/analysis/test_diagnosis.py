import json
import warnings

import pytest

import nlsql
from nlsql.scoring.explain import explain, glossary

from support import BIRD, ENDLESS, ROOT, make_database, nlsql_cli, read_jsonl, write_jsonl

PEOPLE = [["Ada", "Oak", 1], ["Bo", "Elm", 2]]

# Each finding, with gold rows and predicted rows that show it.
FINDINGS = {
    "concatenated_columns": (PEOPLE, [["Ada Oak", 1], ["Bo Elm", 2]]),
    "split_columns": ([["Oak, Ada", 1], ["Elm, Bo", 2]], PEOPLE),
    "extra_columns": ([["Oak"], ["Elm"]], PEOPLE),
    "missing_columns": (PEOPLE, [["Ada", 1], ["Bo", 2]]),
    "reordered_columns": (PEOPLE, [row[::-1] for row in PEOPLE]),
    "transposed": ([["a", "b"]], [["a"], ["b"]]),
    "duplicates_only": (PEOPLE, PEOPLE * 2),
    "order_only": (PEOPLE, PEOPLE[::-1]),
    "float_noise": ([[100.0], [42.0]], [[100 - 1e-11], [42 - 1e-11]]),
    "rounding": ([[7.33, "b"], [7.33, "a"]], [[7.3291, "b"], [22 / 3, "a"]]),
    "truncated": ([[2.75]], [[2]]),
    "factor_100": ([[12.5], [50.0]], [[0.125], [0.5]]),
    "type_only": ([[1], [20], [3]], [["1"], ["20"], ["3"]]),
    "case_or_spacing": ([["North"], ["a b"]], [["north"], ["a  b "]]),
    "null_rows": ([[1], [2]], [[1], [None], [2]]),
    "empty_result": (PEOPLE, []),
    "empty_gold": ([], PEOPLE),
    "subset_of_rows": (PEOPLE, PEOPLE[:1]),
    "superset_of_rows": (PEOPLE[:1], PEOPLE),
    "overlapping_rows": ([[1], [2]], [[2], [3]]),
    "different_values": ([[5]], [[500]]),
    "different_width": ([[1, 2]], [[3]]),
}


def explained(gold, pred):
    line = {"gold_rows": gold, "candidates": [{"rows": pred}]}
    return explain(write_jsonl("run.jsonl", [line]), rule="ordered", question="0").questions[0]


def frozen(*pairs, name="run", **options):
    lines = [{"gold_sql": gold, "candidates": [{"sql": pred}]} for gold, pred in pairs]
    with warnings.catch_warnings(action="ignore", category=nlsql.InputWarning):
        database = make_database(f"{name}/shop.sqlite")
        return nlsql.freeze(
            write_jsonl(f"{name}.jsonl", lines), db=database, out="runs", **options
        )[0]


def test_every_finding_has_an_example():
    results = {tag.name for tag in glossary().values() if tag.kind == "result"}
    assert set(FINDINGS) | {"rows_not_kept"} == results


@pytest.mark.parametrize("tag", FINDINGS)
def test_a_difference_is_found_from_the_values_and_shown_with_rows(tag):
    (finding,) = explained(*FINDINGS[tag]).findings
    assert finding.tag == tag
    assert finding.gold_rows or finding.pred_rows


def test_several_differences_are_each_named():
    found = explained([["Ada", "Oak", 0.5]], [[7, 50.0, "ADA OAK"]]).findings
    expected = {"concatenated_columns", "extra_columns", "reordered_columns", "factor_100"}
    assert {finding.tag for finding in found} == expected


def test_columns_with_the_right_values_in_the_wrong_rows_are_no_explanation():
    (finding,) = explained([[1, "a"], [2, "b"]], [["b", 1], ["a", 2]]).findings
    assert finding.tag == "different_values"


def test_thirty_columns_that_look_alike_are_given_up_on():
    gold = [[int(row == column) for column in range(30)] for row in range(30)]
    pred = [
        [int(column <= 1 if row == 0 else row == column) for column in range(30)]
        for row in range(30)
    ]
    assert explained(gold, pred).findings[0].tag == "overlapping_rows"


def test_without_rows_the_sql_still_explains():
    pair = ("SELECT name FROM item WHERE kind = 'tool'", "SELECT name FROM item")
    (question,) = explain(frozen(pair, limits=nlsql.Limits(keep_rows=0))).questions
    assert (question.findings[0].tag, question.cause) == ("rows_not_kept", "missing_filter")


def test_each_failure_has_its_cause():
    failures = {
        "no_answer": "",
        "too_large": "SELECT 1 FROM item a, item b, item c, item d",
        "not_sql": 0,
        "write_attempt": "SELECT 1; DROP TABLE item",
        "markdown_fence": "```sql\nSELECT 1\n```",
        "text_after_query": "SELECT 1; That is all.",
        "unknown_function": "SELECT YEAR(id) FROM item",
        "ambiguous_column": "SELECT id FROM item a, item b",
        "unknown_column": "SELECT nmae FROM item",
        "unknown_table": "SELECT 1 FROM items",
        "misused_aggregate": "SELECT 1 FROM item WHERE count(*) > 1",
        "syntax_error": "SELECT FROM",
        "other_error": "SELECT abs(-9223372036854775807 - 1)",
    }
    pairs = [("SELECT 1", sql) for sql in failures.values()] + [("SELECT x", "SELECT 1")]
    snapshot = frozen(*pairs, limits=nlsql.Limits(max_rows=100))
    assert [q.cause for q in explain(snapshot).questions] == [*failures, "gold_error"]


def test_a_timeout_is_a_cause():
    run = write_jsonl("run.jsonl", [{"gold_rows": [[1]], "sql": ENDLESS}])
    limits = nlsql.Limits(timeout=0.01)
    snapshots = nlsql.freeze(run, db=make_database("shop.sqlite"), out="runs", limits=limits)
    assert nlsql.diagnose(snapshots).causes == {"timeout": 1}


def test_the_examples_of_a_main_cause_are_questions_that_it_lost():
    gold = "SELECT name FROM item WHERE id < 3"
    pairs = [(gold, "SELECT name FROM item"), (gold, "SELECT kind FROM item")]
    out = nlsql_cli("diagnose", frozen(*pairs, name="a"), frozen(*pairs, name="b")).out
    row = next(line for line in out.splitlines() if "it leaves out a condition" in line)
    assert row.endswith("  0")


def test_a_bucket_counts_losses_wins_and_gold():
    joined, apart = "SELECT name || kind FROM item", "SELECT name, kind FROM item"
    snapshot = frozen((apart, joined), (apart, joined), (joined, joined), (apart, apart))
    buckets = {bucket.tag: bucket for bucket in nlsql.diagnose(snapshot).buckets}
    bucket = buckets["concat_columns"]
    assert (bucket.losses, bucket.wins, bucket.gold, bucket.gain) == (2, 1, 1, 2.0)
    assert bucket.examples == ["0", "1"]
    assert buckets["concatenated_columns"].main_cause == 2


def test_one_question_is_shown_with_its_clauses_marked_and_its_rows():
    gold = "SELECT name FROM item WHERE id < 9 AND kind = 'tool' ORDER BY name"
    snapshot = frozen((gold, "select 'é\x1b' || name\nfrom item where id < 9 order by name"))
    lines = nlsql_cli("diagnose", snapshot, "--question", "0").out.splitlines()
    assert [line.strip("> ") for line in lines if line.lstrip().startswith(">")] == [
        "SELECT name",
        "AND kind = 'tool'",
        "select 'é\\x1b' || name",
    ]
    assert "    gold  ('awl')" in lines
    refused = nlsql_cli("diagnose", snapshot, "--question", "9\udcff", "--format", "json")
    assert refused.error["reason"] == "unknown_question"


def test_compare_shows_how_the_buckets_moved():
    apart = "SELECT name, kind FROM item"
    old = frozen((apart, "SELECT name || kind FROM item"), name="old")
    new = frozen((apart, apart), name="new")
    moved = nlsql_cli("compare", old, new, "--format", "json").json["buckets"]
    counts = {"old_losses": 1, "old_wins": 0, "new_losses": 0, "new_wins": 0}
    assert {"tag": "concat_columns", **counts} in moved
    assert "concat_columns" in nlsql_cli("compare", old, new).out


def test_the_mini_dev_runs_show_concatenation_in_losses_alone(mini_dev_runs):
    report = nlsql_cli("diagnose", *mini_dev_runs.values(), "--format", "json").json
    patterns = [bucket for bucket in report["buckets"] if bucket["kind"] == "pattern"]
    assert [patterns[0][key] for key in ("tag", "wins", "gold")] == ["concat_columns", 0, 0]
    assert patterns[0]["losses"] >= 31
    lost = sum(140 - nlsql.score(run).matched for run in mini_dev_runs.values())
    assert sum(report["causes"].values()) == lost == sum(map(len, report["failures"].values()))


def test_real_queries_parse_and_real_mismatches_get_a_specific_cause(data, mini_dev_runs):
    spider, dev = data / "spider", BIRD / "dev"
    with warnings.catch_warnings(action="ignore", category=nlsql.InputWarning):
        runs = [
            snapshot
            for folder, db in [(spider, spider / "databases"), (dev, BIRD / "databases")]
            for snapshot in nlsql.freeze(
                sorted((folder / "predictions").iterdir()),
                gold=folder / "dev.json",
                db=db,
                out="runs",
                skip_missing_db=True,
            )
        ]
    questions = [q for run in (*runs, *mini_dev_runs.values()) for q in explain(run).questions]
    accepted = [q for q in questions if q.outcome in ("match", "mismatch")]
    assert sum(q.component_f1 is not None for q in accepted) >= 0.995 * len(accepted) > 9000
    causes = [q.cause for q in accepted if q.cause]
    assert causes.count("other") <= 0.1 * len(causes)


def test_the_hard_cases_are_explained_as_their_notes_say(data):
    expected = {
        "columns-swapped": "reordered_columns",
        "tolerance-pairs-wrong-rows": "float_noise",
        "exact-vs-binary-arithmetic": "float_noise",
        "gold-rounds": "rounding",
        "double-quoted-typo": "quoted_name_as_string",
        "cast-date-round-trip": "different_formula",
        "double-quoted-string": None,
    }
    for case in read_jsonl(data / "cases.jsonl"):
        if case["id"] in expected:
            line = {"gold_sql": case["gold"], "candidates": [{"sql": case["pred"]}]}
            database = make_database(f"{case['id']}.sqlite", case["setup"])
            (snapshot,) = nlsql.freeze(write_jsonl("case.jsonl", [line]), db=database, out="runs")
            (question,) = explain(snapshot).questions
            assert question.cause == expected.pop(case["id"]), json.dumps(case)
            assert bool(question.differences) == bool(question.cause)
    assert not expected


def test_every_tag_is_documented():
    page = (ROOT / "docs/reference/diagnosis.md").read_text(encoding="utf-8")
    assert [name for name in glossary() if f"`{name}`" not in page] == []
