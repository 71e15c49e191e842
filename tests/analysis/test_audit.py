"""Stored verdicts, against the true ones."""

import pytest

import nlsql

from support import BIRD, DATA, MINI_DEV, make_database, nlsql_cli, write_csv, write_jsonl

KINDS, NAMES = "SELECT kind FROM item", "SELECT name FROM item"
NOTHING = "SELECT id FROM item WHERE id > 9"


@pytest.fixture
def shop():
    return make_database("shop.sqlite")


def archive(*records):
    defaults = {"gold_sql": KINDS, "pred_sql": KINDS}
    return write_jsonl("archive.jsonl", [defaults | record for record in records])


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ({"match": False, "pred_sql": "SELECT DISTINCT kind FROM item"}, "duplicates_only"),
        ({"match": False, "pred_sql": KINDS + " ORDER BY 1"}, "order_only"),
        ({"match": False, "pred_sql": NOTHING, "gold_sql": NOTHING}, "both_empty"),
        ({"match": False, "error_kind": "execution_timeout"}, "stored_error"),
        ({"match": False, "error": "locked"}, "stored_error"),
        ({"match": False, "candidates": [{"sql": KINDS, "error": "locked"}]}, "stored_error"),
        ({"outcome": "gold_error", "error": "killed"}, "stored_gold_error"),
        ({"match": False, "pred_sql": "SELECT 1", "gold_sql": "SELECT 1.0"}, "types_only"),
        ({"match": False}, "same_rows"),
        ({"match": False, "gold_sql": [NAMES, KINDS + " ORDER BY 1"]}, "order_only"),
    ],
)
def test_a_match_that_was_stored_as_wrong_has_its_reason(shop, record, reason):
    audit = nlsql.audit(archive(record), db=shop)
    assert (audit.stored, audit.true, [d.reason for d in audit.details]) == (0, 1, [reason])


def test_a_rule_that_changes_the_sql_is_the_reason_where_it_did(shop):
    distinct = {"match": False, "pred_sql": "SELECT DISTINCT kind FROM item"}
    audit = nlsql.audit(archive(distinct, {"match": False}), db=shop, rule="spider")
    assert [detail.reason for detail in audit.details] == ["rule", "same_rows"]


@pytest.mark.parametrize(
    ("record", "outcome"),
    [
        ({"pred_sql": NAMES}, "mismatch"),
        ({"pred_sql": "SELECT nope", "gold_sql": NOTHING}, "pred_error"),
        ({"pred_sql": "", "gold_sql": NOTHING}, "no_answer"),
        ({"pred_sql": NOTHING, "gold_sql": "SELECT nope"}, "gold_error"),
        ({"gold_rows": [[1]], "candidates": [{"sql": NAMES, "rows": [[1]]}]}, "mismatch"),
    ],
)
def test_a_stored_match_is_never_taken_on_trust(shop, record, outcome):
    [detail] = nlsql.audit(archive({"match": True, **record}), db=shop).details
    assert (detail.stored, detail.outcome) == (True, outcome)
    assert detail.reason
    assert detail.explanation


def test_the_gold_file_decides_and_lends_no_verdict(shop):
    gold = write_jsonl("gold.jsonl", [{"SQL": KINDS, "match": True}])
    with pytest.warns(nlsql.InputWarning, match="other gold"):
        audit = nlsql.audit(archive({"correct": 0, "gold_sql": NAMES}), gold=gold, db=shop)
    assert [(d.reason, d.other_gold) for d in audit.details] == [("other_gold", True)]


def test_verdicts_are_read_as_tables_spell_them(shop):
    rows = [[KINDS, KINDS, word] for word in ("TRUE", " 1", "1.0", "Yes", "pass")]
    rows += [[KINDS, NAMES, word] for word in ("False", "0", "no", "No match", "exec_error")]
    path = write_csv("archive.csv", [["Gold SQL", "Pred SQL", "Judge"], *rows])
    audit = nlsql.audit(path, db=shop, fields={"stored_verdict": "judge"})
    assert (audit.stored, audit.true, audit.disagreements) == (5, 5, [])


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        *(({"match": value}, "unknown_verdict") for value in (None, "", "secret", 0.5, -1, 2, [1])),
        ({}, "missing_field"),
        ({"match": True, "correct": False}, "ambiguous_file"),
    ],
    ids=str,
)
def test_a_verdict_that_cannot_be_read_is_an_input_error(shop, record, reason):
    with pytest.raises(nlsql.InputError) as raised:
        nlsql.audit(archive({"match": True}, record), db=shop)
    assert (raised.value.reason, raised.value.details["line"]) == (reason, 2)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(("block", "true"), [("first", 0), ("last", 1)])
def test_block_says_which_query_of_a_reply_is_audited(shop, block, true):
    path = archive({"match": True, "pred_sql": f"```sql\n{NAMES}\n```\n```sql\n{KINDS}\n```"})
    with pytest.warns(nlsql.InputWarning):
        assert nlsql.audit(path, db=shop, extract=True, block=block).true == true


def test_sql_that_is_not_unicode_is_not_mended_into_a_match(shop):
    path = archive({"match": True, "pred_sql": KINDS + " -- \ud800"})
    assert [detail.outcome for detail in nlsql.audit(path, db=shop).details] == ["pred_error"]


def test_errors_that_cancel_out_still_exit_1(shop):
    assert nlsql_cli("audit", archive({"match": True}), "--db", shop).code == 0
    path = archive({"match": False}, {"match": True, "pred_sql": NAMES})
    called = nlsql_cli("audit", path, "--db", shop, "--format", "json")
    figures = [called.json[key] for key in ("stored", "true", "disagreements")]
    assert (called.code, figures) == (1, [1, 1, ["0", "1"]])


def audit_real(name, **options):
    options = {"db": BIRD / "databases", "skip_missing_db": True, **options}
    return nlsql.audit(DATA / "archives" / f"{name}.json", **options)


@pytest.mark.usefixtures("data")
class TestPublishedArchives:
    def test_three_true_matches_were_stored_as_wrong(self):
        audit = audit_real("nl_sql-A")
        assert (audit.score.questions, audit.stored, audit.true) == (54, 38, 41)
        assert audit.disagreements == ["230", "268", "743"]
        assert [d.reason for d in audit.details] == [*["duplicates_only"] * 2, "types_only"]

    def test_a_sound_archive_has_no_disagreement(self):
        audit = audit_real("nl_sql-v16")
        assert (audit.stored, audit.true, audit.disagreements) == (50, 50, [])

    def test_an_archive_with_no_gold_takes_the_gold_file(self):
        with pytest.warns(nlsql.InputWarning, match="not in the gold: 119, 120"):
            audit = audit_real("nlqdb-baseline", gold=MINI_DEV / "mini_dev_sqlite.json")
        assert (audit.score.questions, audit.stored, audit.true) == (140, 101, 106)

    def test_a_report_may_name_the_database_once(self):
        audit = audit_real("nl_sql-chinook", db=DATA / "chinook")
        assert (audit.score.questions, audit.stored, audit.true) == (60, 60, 60)

    @pytest.mark.parametrize("name", ["nl_sql-C", "nl_sql-D", "nl_sql-G"])
    def test_the_others_are_read(self, name):
        assert audit_real(name).score.questions == 54
