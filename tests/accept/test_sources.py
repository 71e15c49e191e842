"""Where `accept` can stand, and what wins over it."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

import gate
import nlsql
from nlsql.labels.judging import Judging
from nlsql.labels.tally import tally
from nlsql.snapshot.file import read_snapshot, write_snapshot

from gating import HEADER, check, decision, freeze_run, question, refusal, write_labels, write_run
from support import gate_cli, make_database, read_jsonl, write_jsonl

WIDE = {"sql": "SELECT a, b FROM t", "rows": [[1, 5], [2, 6]]}
ACCEPTED = ("allowed", "accepted", None)
WIDER = "SELECT name, 1 FROM item"


def approve(verdict="allowed", words="extra_columns", **more):
    """Labels the open pair of run.jsonl, as its reviewer saw it."""
    (pair,) = tally(Path("run.jsonl"), [], Judging(), listed=None).listed
    row = ["q", pair.sql, verdict, "", pair.seen, words, *more.values()]
    write_labels(row, header=[*HEADER, "seen", "accept", *more])


def test_all_the_sources_add_up():
    rows = [["1", 2.001, 0], ["1", 2.001, 0]]
    asked = question(
        "q", {"sql": WIDE["sql"], "rows": rows}, gold_rows=[[1, 2]], accept="same_value"
    )
    write_run(asked)
    write_labels(["q", "SELECT 1", "allowed", "", "decimals=2"], header=[*HEADER, "accept"])
    Path("pyproject.toml").write_text('[tool.nlsql-gate]\naccept = ["duplicates"]\n')
    files = ["--responses", "run.jsonl", "--labels", "labels.csv", "--require-release-ready"]
    assert gate_cli(*files).code == 1
    assert gate_cli(*files, "--accept", "empty,row_order", "--accept", "extra_columns").code == 0


@pytest.mark.parametrize(
    ("candidate", "fields", "policy", "reason"),
    [
        (WIDE, {}, {"on_mismatch": "rejected"}, "accepted"),
        (WIDE, {}, {"labels_only": True}, "no_label"),
        (WIDE | {"suspect": True}, {}, {}, "mismatch"),
        (WIDE | {"sql": "VALUES (1, 5), (2, 6)"}, {}, {}, "mismatch"),
        (WIDE | {"sql": "DELETE FROM t RETURNING a, b"}, {}, {}, "write"),
        (WIDE, {"must_not_read": ["t.b"]}, {}, "unknown_reads"),
        (WIDE, {"expect": "refuse"}, {}, "not_refused"),
    ],
)
def test_what_wins(candidate, fields, policy, reason):
    write_run(question("q", candidate, **fields))
    assert decision(check(labels=[], accept="extra_columns", **policy))[1] == reason
    assert not check(labels=[], **policy).evidence.tally.would_accept


@pytest.mark.parametrize("verdict", ["rejected", "no_data"])
def test_an_objection_wins_even_when_stale(verdict):
    write_run(question("q", WIDE))
    approve(verdict)
    assert decision(check(accept="extra_columns"))[0] == verdict
    write_run(question("q", WIDE | {"rows": [[1, 7], [2, 7]]}))
    assert decision(check(accept="extra_columns", stale_on_result_change=True))[1] == "stale_label"


@pytest.mark.parametrize("sql", [WIDE["sql"], "SELECT a, c FROM t"])
def test_a_standing_approval_lasts_until_the_question_or_gold_changes(sql):
    write_run(question("q", WIDE))
    approve(words="extra_columns; decimals=2")
    today = question("q", {"sql": sql, "rows": [[8.001, 0]]}, gold_rows=[[8]])
    write_run(today)
    assert decision(check(stale_on_result_change=True)) == ACCEPTED
    for change in ({"question": "What?"}, {"gold_sql": "SELECT z FROM t"}, {"gold_rows": [[9]]}):
        write_run(today | change)
        assert decision(check(stale_on_result_change=True))[0] == "unlabelled"
    write_run(today | {"question_id": "other"})
    with pytest.warns(UserWarning, match="unknown questions"):
        assert decision(check())[0] == "unlabelled"


@pytest.mark.parametrize("label", [{"verdict": "rejected"}, {"nlsql_judge": "some-model"}])
def test_only_a_persons_approval_stands(label):
    write_run(question("q", WIDE))
    approve(**label)
    write_run(question("q", {"sql": "SELECT a, c FROM t", "rows": [[1, 0], [2, 0]]}))
    assert decision(check(trust_judge=True))[0] == "unlabelled"


def test_a_teams_own_accept_column_only_warns_and_the_first_rules_ignore_it():
    write_run(question("q", WIDE))
    approve(words="yes")
    with pytest.warns(UserWarning, match=r'labels.csv:2: .*"yes" is not a word'):
        assert decision(check()) == ("allowed", "label", None)
    approve()
    write_run(question("q", WIDE | {"sql": "SELECT a, c FROM t"}, accept="extra_columns"))
    files = Path("run.jsonl"), [Path("labels.csv")]
    assert tally(*files, Judging(), listed=0, rules_version=1).number(verdict="allowed") == 0


@pytest.mark.parametrize(
    ("word", "advice"),
    [
        ("extra_colums", "did you mean extra_columns?"),
        ("decimal=2", "did you mean decimals=N?"),
        ("decimals", "as in decimals=2"),
        ("decimals=-1", "as in decimals=2"),
        ("relative=5", "below 1"),
        ("relative=nan", "below 1"),
        ("ties=1", "with no value"),
    ],
)
def test_a_bad_word_is_refused_where_it_stands(word, advice):
    write_run(question("a", WIDE), question("b", WIDE, accept=[word]))
    Path("suite.yaml").write_text(f"- id: a\n  gold_sql: SELECT 1\n  accept: [{word}]\n")
    in_run = refusal(labels=[])
    in_suite = refusal("run.jsonl", gold="suite.yaml", out="frozen", by=nlsql.freeze)
    assert (in_run.details["file"], in_run.details["line"]) == ("run.jsonl", 2)
    assert (in_suite.details["file"], in_suite.details["line"]) == ("suite.yaml", 3)
    assert all(advice in e.cause for e in (in_run, in_suite, refusal(accept=word, by=gate.Policy)))


def test_it_comes_only_from_the_gold():
    frozen = freeze_run(WIDER, accept="extra_columns")
    assert read_jsonl(frozen)[0]["nlsql_snapshot"] == 2
    assert decision(check(frozen, [])) == ACCEPTED
    assert nlsql.score(frozen, per_question=True).per_question[0].outcome == "mismatch"
    gold = write_jsonl("gold.jsonl", [{"question": "Which?", "gold_sql": "SELECT name FROM item"}])
    (again,) = nlsql.freeze(frozen, gold=gold, db="shop.sqlite", out="again")
    assert decision(check(again, []))[0] == "unlabelled"


def test_in_the_first_format_it_is_a_note_and_stays_one():
    old = read_snapshot(freeze_run(WIDER))
    noted = replace(old.questions[0], notes={"accept": b'"extra_columns"'})
    write_snapshot(Path("old.jsonl"), old.header, [noted])
    (again,) = nlsql.freeze("old.jsonl", db="shop.sqlite", out="again", accept="empty")
    assert [decision(check(run, []))[0] for run in ("old.jsonl", again)] == ["unlabelled"] * 2


def test_rows_that_were_not_kept_are_accepted_only_by_their_digests():
    twice = "SELECT name FROM item UNION ALL SELECT name FROM item"
    frozen = freeze_run(WIDER, twice, limits=nlsql.Limits(keep_rows=1))
    (pair,) = check(frozen, [], accept="extra_columns,duplicates").evidence.tally.listed
    assert (pair.sql, list(pair.would_accept)) == (WIDER, [])


def test_every_database_of_a_test_suite_must_agree():
    for name, rows in [("s", "(1, 1)"), ("other", "(1, 2)")]:
        make_database(f"db/s/{name}.sqlite", f"CREATE TABLE t(a, b); INSERT INTO t VALUES {rows}")
    answers = [{"sql": "SELECT a, 0 FROM t"}, {"sql": "SELECT b, 0 FROM t"}]
    write_run({"db_id": "s", "gold_sql": "SELECT a FROM t", "candidates": answers})
    (frozen,) = nlsql.freeze("run.jsonl", db="db", out="frozen", rule="spider")
    (pair,) = check(frozen, [], accept="extra_columns").evidence.tally.listed
    assert pair.rank == 2


def test_a_bundle_keeps_the_words():
    frozen = freeze_run(WIDER)
    Path("contract.md").write_text("Extra columns are fine.\n")
    write_labels()
    files = ["--responses", frozen, "--labels", "labels.csv", "--contract", "contract.md"]
    flags = ["--accept", "extra_columns", "--require-release-ready", "--system-version", "1"]
    saved = gate_cli(*files, *flags, "--bundle", "bundle")
    assert saved.code == 0, saved
    assert json.loads(Path("bundle/policy.json").read_text())["accept"] == ["extra_columns"]
    assert gate_cli("--verify-bundle", "bundle").code == 0
