"""`nlsql check-gold` as a whole: its inputs, the systems' votes, the ranking and the report."""

import json
import warnings

import pytest

import nlsql

from support import BIRD, ENDLESS, MINI_DEV, ROOT, make_database, nlsql_cli, read_jsonl, write_jsonl

TIED = "SELECT name FROM item ORDER BY kind LIMIT 1"
CHEAPEST = "SELECT name FROM item ORDER BY price LIMIT 1"
COUNT = "SELECT count(*) FROM item"


@pytest.fixture(autouse=True)
def db():
    return make_database("db/shop.sqlite")


def gold_file(*questions, name="gold.jsonl"):
    records = [{"gold_sql": q} if isinstance(q, str) else q for q in questions]
    return write_jsonl(name, [{"db_id": "shop"} | record for record in records])


def check(*questions, **options):
    return nlsql.check_gold(gold_file(*questions), db="db", **options)


def kinds(report):
    return [(finding.question_id, finding.kind, finding.likelihood) for finding in report.findings]


def systems(gold, *answers, **options):
    """Freezes a run for each answer to the one question."""
    files = [write_jsonl(f"s{at}.jsonl", [{"pred": sql}]) for at, sql in enumerate(answers)]
    return nlsql.freeze(
        files, gold=gold_file(gold, name="old.jsonl"), db="db", out="runs", **options
    )


def test_the_likeliest_errors_come_first_and_a_question_stays_together():
    several = "SELECT name FROM item WHERE kind IN ('part', 'toy') ORDER BY price LIMIT 1"
    report = check("SELECT 1 FROM item WHERE id IN (1, 7)", COUNT, TIED, several, "SELECT x")
    assert kinds(report) == [
        ("4", "error", "high"),
        ("3", "null_sort_key", "high"),
        ("3", "absent_literal", "low"),
        ("2", "tie_at_limit", "medium"),
        ("0", "absent_literal", "low"),
    ]


def test_kinds_choose_among_the_checks():
    report = check(TIED, CHEAPEST, "SELECT random()", kinds="tie_at_limit")
    assert kinds(report) == [("0", "tie_at_limit", "medium")]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"kinds": ["ties"]}, "unknown_kind"),
        ({"kinds": ["systems_agree"]}, "missing_option"),
        ({"slow": float("nan")}, "invalid_option"),
    ],
)
def test_a_wrong_option_is_refused(options, reason):
    with pytest.raises(nlsql.InputError) as caught:
        check(COUNT, **options)
    assert caught.value.reason == reason


def test_a_slow_gold_is_noted_and_one_that_times_out_ranks_high():
    assert kinds(check(COUNT, slow=1e-12)) == [("0", "slow", "low")]
    assert kinds(check(ENDLESS, limits=nlsql.Limits(timeout=0.05))) == [("0", "slow", "high")]


def test_each_of_a_questions_golds_is_checked():
    (finding,) = check({"gold_sql": [COUNT, CHEAPEST]}).findings
    assert (finding.kind, finding.gold, finding.sql) == ("null_sort_key", 1, CHEAPEST)


def test_a_gold_that_came_as_rows_is_checked_by_them():
    report = check({"gold_rows": []}, {"gold_rows": [[None]]}, {"gold_rows": [[1]]})
    assert kinds(report) == [("1", "only_null", "medium"), ("0", "empty", "medium")]


def test_a_gold_with_spider_2s_standard_is_checked_with_no_advice_on_rules():
    with warnings.catch_warnings(action="error"):
        report = check({"gold_rows": [[None]], "condition_cols": [0]})
    assert kinds(report) == [("0", "only_null", "medium")]


def test_a_gold_that_cannot_be_parsed_gets_the_checks_that_need_no_parser():
    report = check(f"SELECT 1 WHERE {'(' * 200}date('now') < '2001'{')' * 200}", COUNT)
    assert report.unparsed == ["0"]
    assert {finding.kind for finding in report.findings} == {"clock_or_random", "empty"}


def test_failed_evidence_is_no_finding_but_is_reported():
    # Only the row that the gold leaves out overflows.
    sql = "SELECT abs(-9223372036854775806 - id) FROM item WHERE id < 3 LIMIT 1"
    report = check(sql)
    assert (report.findings, report.inconclusive) == ([], ["0"])


def test_evidence_has_its_rows_whatever_a_snapshot_would_keep():
    (finding,) = check(TIED, limits=nlsql.Limits(keep_rows=0)).findings
    assert finding.evidence[0].rows == [["bolt", "part"], ["dowel", "part"]]


def test_a_repeated_question_ranks_high_when_its_golds_disagree():
    report = check(
        {"question": "How many items?", "gold_sql": COUNT},
        {"question": "how many  items", "gold_sql": "SELECT count(id) FROM item"},
        {"question": "How many items?", "gold_sql": "SELECT count(price) FROM item"},
        {"question": "How many items?", "evidence": "Count tools.", "gold_sql": "SELECT 2"},
    )
    assert kinds(report) == [("2", "repeated_question", "high"), ("1", "repeated_question", "low")]
    assert [exhibit.rows for exhibit in report.findings[0].evidence] == [[[3]], [[4]]]


@pytest.mark.parametrize(
    ("answers", "likelihood"),
    [
        (["SELECT 3", "SELECT 1 + 2", "SELECT 5"], "high"),
        (["SELECT 3", "SELECT 1 + 2", "SELECT 4"], "medium"),
        (["SELECT 4, 1", "SELECT 4, 2 - 1", "SELECT 4"], "low"),
        (["SELECT 3", "SELECT 1 + 2", "SELECT 5", "SELECT x"], None),
        (["SELECT 4", "SELECT 2 + 2", "SELECT 3"], None),
        (["SELECT 4.000000000001", "SELECT 4.000000000001 + 0"], None),
        (["SELECT 1 WHERE 0", "SELECT 2 WHERE 0"], None),
        (["SELECT 0", "SELECT count(*) FROM item WHERE 0"], None),
    ],
)
def test_most_systems_must_agree_on_values_that_the_gold_lacks(answers, likelihood):
    report = check(COUNT, snapshots=systems(COUNT, *answers))
    assert kinds(report) == ([("0", "systems_agree", likelihood)] if likelihood else [])


def test_systems_that_agree_with_another_gold_of_the_question_are_no_finding():
    gold = {"gold_sql": [COUNT, "SELECT 3"]}
    assert check(gold, snapshots=systems(gold, "SELECT 3", "SELECT 1 + 2")).findings == []


def test_systems_vote_by_digest_where_no_rows_were_kept():
    runs = systems(COUNT, "SELECT 3", "SELECT 1 + 2", limits=nlsql.Limits(keep_rows=0))
    assert kinds(check(COUNT, snapshots=runs)) == [("0", "systems_agree", "high")]


def test_a_run_with_an_older_gold_is_set_against_the_new_one():
    old, new = ({"question": "How many?", "gold_sql": sql} for sql in (COUNT, "SELECT 3"))
    runs = systems(old, "SELECT 4", "SELECT 2 + 2")
    assert kinds(check(new, snapshots=runs)) == [("0", "systems_agree", "high")]


def test_a_run_gets_no_vote_on_a_question_that_was_reworded():
    old = [{"question": text, "gold_sql": COUNT} for text in ("How many?", "Count them.")]
    files = [write_jsonl(f"{name}.jsonl", [{"sql": f"SELECT 3 {name}"}] * 2) for name in "ab"]
    runs = nlsql.freeze(files, gold=gold_file(*old, name="old.jsonl"), db="db", out="runs")
    with pytest.warns(nlsql.InputWarning, match=r"1 question \(1\)"):
        report = check(old[0], old[1] | {"question": "Count tools."}, snapshots=runs)
    assert kinds(report) == [("0", "systems_agree", "high")]


def test_snapshots_that_cannot_vote_are_refused(db):
    def reason(snapshots, gold=COUNT):
        with pytest.raises(nlsql.InputError) as caught:
            check(gold, snapshots=snapshots)
        return caught.value.reason

    runs = systems(COUNT, "SELECT 3", "SELECT 4")
    informed = {"db_id": "shop", "gold_sql": COUNT, "sql": COUNT, "gold_informed": True}
    chosen = nlsql.freeze(write_jsonl("chosen.jsonl", [informed]), db="db", out="runs")
    plain = write_jsonl("plain.jsonl", [{"candidates": []}])
    assert reason(runs[:1]) == "invalid_option"
    assert reason([runs[0], runs[0]]) == "duplicate_snapshot"
    assert reason([*runs, *chosen]) == "gold_informed"
    assert reason([*runs, plain]) == "not_frozen"
    assert reason(runs, "SELECT 7") == "different_questions"
    make_database(db, "DELETE FROM item WHERE id = 1")
    assert reason(runs) == "different_databases"


def test_the_command_prints_json_and_exits_0():
    gold = gold_file({"question_id": 7, "question": "Cheapest?", "meta": {"q": CHEAPEST}})
    called = nlsql_cli(
        "check-gold",
        "--gold",
        gold,
        "--gold-field",
        "gold_sql=meta.q",
        "--db",
        "db",
        "--format=json",
    )
    (finding,) = called.json["findings"]
    assert (called.code, finding["question_id"], finding["kind"]) == (0, "7", "null_sort_key")
    assert [(e["columns"], e["rows"]) for e in finding["evidence"]] == [
        (["name", "price"], [["dowel", None]]),
        (["name"], [["bolt"]]),
    ]


def test_a_missing_database_is_refused_unless_it_is_skipped():
    gold = gold_file(COUNT, {"db_id": "zoo", "gold_sql": COUNT})
    arguments = ["check-gold", "--gold", gold, "--db", "db", "--format=json"]
    assert nlsql_cli(*arguments).error["reason"] == "missing_database"
    report = nlsql_cli(*arguments, "--skip-missing-db").json
    assert (report["questions"], report["skipped"], report["findings"]) == (1, ["1"], [])


def test_the_report_shows_odd_spacing_and_keeps_text_as_text(db):
    make_database(db, "INSERT INTO item VALUES (5, 'saw  <b>', 'tool', 1)")
    asked = {"question": "\x1b[2J<i>", "gold_sql": "SELECT id FROM item WHERE name = 'saw <b>'"}
    arguments = ["check-gold", "--gold", gold_file(TIED, asked), "--db", "db", "--top", 1]
    text = nlsql_cli(*arguments).out
    assert text.startswith("Findings on 2 of 2 questions")
    assert "1. Question 1 (shop): \\x1b[2J<i>" in text
    assert "'saw␣␣<b>'" in text
    assert "Not shown: 1 question." in text
    markdown = nlsql_cli(*arguments, "--format", "markdown").out
    assert not [line for line in markdown.splitlines() if "<b>" in line and line[:4] != "    "]


@pytest.mark.parametrize(
    ("position", "kind"),
    list(enumerate(["tie_at_limit", "null_sort_key", "numbers_as_text", "clock_or_random"])),
)
def test_the_hard_cases_are_found(data, position, kind):
    case = read_jsonl(data / "cases.jsonl")[position]
    db = make_database("case.sqlite", case["setup"])
    report = nlsql.check_gold(write_jsonl("case.jsonl", [{"sql": case["gold"]}]), db=db)
    assert report.findings[0].kind == kind


def test_the_docs_give_precision_and_recall_on_mini_dev(mini_dev_runs):
    original = MINI_DEV / "mini_dev_sqlite.json"
    where = {"db": BIRD / "databases", "skip_missing_db": True}
    golds = {str(q["question_id"]): q for q in json.loads(original.read_bytes())}
    corrected = json.loads((MINI_DEV / "mini_dev_sqlite_corrected.json").read_bytes())
    run = write_jsonl(
        "corrected.jsonl", [{"question_id": q["question_id"], "sql": q["SQL"]} for q in corrected]
    )
    with warnings.catch_warnings(action="ignore", category=nlsql.InputWarning):
        (frozen,) = nlsql.freeze(run, gold=original, out="runs", allow_missing=True, **where)
    verdicts = nlsql.score(frozen, per_question=True).per_question
    changed = {verdict.question_id for verdict in verdicts if verdict.outcome != "match"}
    reworded = {
        q["question_id"] for q in corrected if q["question"] != golds[q["question_id"]]["question"]
    }
    wrong = changed - reworded
    assert (len(verdicts), len(changed), len(wrong)) == (140, 29, 22)

    rows = []
    for title, snapshots in {"None": [], "Ten": list(mini_dev_runs.values())}.items():
        # How long a query takes depends on the machine.
        findings = nlsql.check_gold(original, snapshots=snapshots, slow=1e9, **where).findings
        for levels in (["high"], ["high", "medium"], ["high", "medium", "low"]):
            listed = {f.question_id for f in findings if f.likelihood in levels}
            if listed:
                hits = len(listed & wrong)
                figures = f"{len(listed)} | {hits} | {hits / len(listed):.0%} | {hits / 22:.0%}"
                rows.append(
                    f"| {title} | {levels[-1]} | {figures} | {len(listed & changed) - hits} |"
                )
    page = (ROOT / "docs/reference/gold.md").read_text(encoding="utf-8")
    assert "\n".join(rows) in page, "\n".join(rows)
