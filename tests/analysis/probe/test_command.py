"""A probe as a user meets it: its files, its facts, and what the gate and `score` then say."""

import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import gate
import nlsql
from nlsql.analysis.probe.facts import Fact

from support import (
    ENDLESS,
    SHOP,
    make_database,
    nlsql_cli,
    read_jsonl,
    require,
    write_csv,
    write_jsonl,
)

PAIRS = {
    "sound": ("SELECT name FROM item WHERE id > 2", "SELECT name FROM item WHERE id >= 3"),
    "same": ("SELECT name FROM item", "select name from item;"),
    "null": ("SELECT count(*) FROM item", "SELECT count(name) FROM item"),
    "../Twice\n.shell": (
        "SELECT count(name) FROM item",
        "SELECT count(DISTINCT name) FROM item -- x",
    ),
    "wrong": ("SELECT 1", "SELECT 2"),
}


@pytest.fixture
def run():
    lines = [
        {"question_id": name, "question": "How?\n.quit", "gold_sql": gold, "prediction": sql}
        for name, (gold, sql) in PAIRS.items()
    ]
    make_database("shop.sqlite")
    return nlsql.freeze(write_jsonl("run.jsonl", lines), db="shop.sqlite", out="runs")[0]


def probe(run, *arguments):
    return nlsql_cli("probe", run, "--db", "shop.sqlite", "--format", "json", *arguments)


def suspects(run, *arguments):
    return [suspect["question_id"] for suspect in probe(run, *arguments).json["suspects"]]


def test_each_finding_is_saved_and_replays_in_the_shell(run):
    require(shutil.which("sqlite3"), "the sqlite3 shell")
    before = Path("shop.sqlite").read_bytes(), run.read_bytes()
    found = probe(run).json
    assert (found["pairs"], found["same_sql"], found["agreed"]) == (4, 1, 1)
    for suspect, printed in zip(found["suspects"], ["1\n0\n", "2\n1\n"], strict=True):
        script = Path(suspect["script"])
        assert script.parent == Path("counterexamples/run")
        shell = ["sqlite3", "-bail", ":memory:"]
        assert subprocess.check_output(shell, input=script.read_text(), text=True) == printed
    assert before == (Path("shop.sqlite").read_bytes(), run.read_bytes())


def test_the_text_says_what_differs_and_which_fact_would_settle_it(run):
    out = nlsql_cli("probe", run, "--db", "shop.sqlite").out
    assert out.startswith("run: 2 of 4 matches may be luck")
    for part in ("80.0% with the suspects, and 40.0% without", "--not-null item.name", "VALUES"):
        assert part in out


def test_the_gate_holds_a_suspect_until_it_is_labelled(run):
    probed = nlsql.probe(run, db="shop.sqlite", out="probed").snapshot
    assert gate.check(run).counts.unlabelled == 1
    assert gate.check(probed, policy=gate.Policy(accept_weak=True)).counts.unlabelled == 3
    label = ["null", PAIRS["null"][1], "allowed"]
    labels = write_csv("labels.csv", [["question_id", "sql", "verdict"], label])
    assert gate.check(probed, labels).counts.unlabelled == 2


def test_score_shows_accuracy_with_and_without_the_suspects(run):
    probe(run, "--out", "probed.jsonl")
    (scored,) = nlsql_cli("score", "probed.jsonl", "--format", "json").json["runs"]
    assert (scored["matched"], scored["suspect"]) == (4, 2)
    assert scored["without_suspects"]["accuracy"] == 0.4
    assert "40.0%" in nlsql_cli("score", "probed.jsonl").out
    assert "suspect" not in nlsql_cli("score", run).out
    assert scored["signature"] == nlsql.score(run).signature
    assert [parent["name"] for parent in read_jsonl("probed.jsonl")[0]["parents"]] == ["run"]


def test_a_fact_rules_a_finding_out_and_its_old_script_goes(run):
    probe(run, "--out", "probed/run.jsonl")
    Path("counterexamples/run/mine.sql").write_text("SELECT 1")
    assert suspects("probed/run.jsonl", "--unique", "ITEM.name", "--out", "again") == ["null"]
    assert nlsql.score("again/run.jsonl").suspect == 1
    assert {path.name for path in Path("counterexamples/run").iterdir()} == {"mine.sql", "null.sql"}
    Path("facts.txt").write_text("# Ours\nunique shop:item.name\n\nNOT NULL item.name\n", "utf-16")
    assert suspects(run, "--facts", "facts.txt") == []


def test_a_foreign_key_can_be_declared():
    script = "CREATE TABLE a(id INT); CREATE TABLE b(a INT); INSERT INTO a VALUES (1);"
    make_database("shop.sqlite", script + "INSERT INTO b VALUES (1)")
    pair = {
        "gold_sql": "SELECT a FROM b WHERE a NOT NULL",
        "pred": "SELECT a FROM b, a WHERE id = a",
    }
    (run,) = nlsql.freeze(write_jsonl("run.jsonl", [pair]), db="shop.sqlite", out="runs")
    assert (suspects(run), suspects(run, "--foreign-key", "b.a=a.id")) == (["0"], [])


@pytest.mark.parametrize(
    ("fact", "reason"),
    [
        ("unique item.kind", "false_fact"),
        ("not-null item.price", "false_fact"),
        ("foreign-key item.price=item.id", "false_fact"),
        ("unique item.colour", "unknown_column"),
        ("unique other:item.name", "unknown_column"),
        ("foreign-key item.id", "unknown_column"),
        ("item.name is unique", "invalid_fact"),
    ],
)
def test_a_bad_fact_is_refused_with_its_line(run, fact, reason):
    Path("facts.txt").write_text(f"unique item.name,kind\n{fact}\n")
    with pytest.raises(nlsql.InputError) as caught:
        nlsql.probe(run, db="shop.sqlite", facts_file="facts.txt")
    assert (caught.value.reason, caught.value.details) == (reason, {"file": "facts.txt", "line": 2})


def test_a_fact_about_a_view_is_refused():
    make_database("shop.sqlite", SHOP + "CREATE VIEW stock AS SELECT * FROM item")
    pair = {"gold_sql": "SELECT 1", "pred": "SELECT 1"}
    (run,) = nlsql.freeze(write_jsonl("run.jsonl", [pair]), db="shop.sqlite", out="runs")
    for fact in ("unique stock.name", "foreign-key item.id=stock.id"):
        with pytest.raises(nlsql.InputError, match="names a view"):
            nlsql.probe(run, db="shop.sqlite", facts=fact)


def test_a_fact_whose_check_times_out_is_taken_with_a_warning(run, monkeypatch):
    limits = nlsql.Limits(timeout=0.01)
    (hasty,) = nlsql.freeze("run.jsonl", db="shop.sqlite", out="hasty", limits=limits)
    monkeypatch.setattr(Fact, "breaches", lambda *_: ENDLESS)
    with pytest.warns(nlsql.InputWarning, match="unique item.kind: taken on trust"):
        nlsql.probe(hasty, db="shop.sqlite", facts="unique item.kind", variants=1)


def test_a_suggested_fact_can_be_pasted_though_another_database_breaks_it():
    table = 'CREATE TABLE ship("home port" TEXT); INSERT INTO ship VALUES (1), '
    make_database("db/old.sqlite", table + "(2)")
    make_database("db/new.sqlite", table + "(NULL)")
    pair = {"gold_sql": "SELECT count(*) FROM ship", "pred": 'SELECT count("home port") FROM ship'}
    lines = [pair | {"db_id": name} for name in ("old", "new")]
    (run,) = nlsql.freeze(write_jsonl("run.jsonl", lines), db="db", out="runs")
    flag = "--not-null 'old:ship.home port'"
    assert flag in nlsql_cli("probe", run, "--db", "db").out
    assert nlsql_cli("probe", run, "--db", "db", *shlex.split(flag)).out.startswith("run: 0 of 1")


def test_other_data_another_engine_and_the_run_itself_are_refused(run):
    assert probe(run, "--out", "runs").error["reason"] == "overwrites_input"
    assert probe("run.jsonl").code == 2
    error = nlsql_cli("probe", run, "--db", "postgresql://u:secret@/db", "--format", "json").error
    assert error["reason"] == "unsupported_engine"
    assert "only on SQLite" in error["message"]
    assert "secret" not in str(error)
    make_database("shop.sqlite", "DELETE FROM item WHERE id = 4")
    assert probe(run).error["reason"] == "different_databases"


def test_a_run_with_no_rows_gives_no_value_of_the_database_away(run):
    limits = nlsql.Limits(keep_rows=0)
    (private,) = nlsql.freeze("run.jsonl", db="shop.sqlite", out="private", limits=limits)
    texts = [probe(path).out for path in (run, private)]
    names = ("awl", "bolt", "clamp", "dowel")
    assert [any(name in text for name in names) for text in texts] == [True, False]


def test_ctrl_c_stops_it_and_leaves_nothing(run):
    def interrupt(done, total):
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        nlsql.probe(run, db="shop.sqlite", variants=10**9, out="probed", progress=interrupt)
    assert list(Path("probed").iterdir()) == []
