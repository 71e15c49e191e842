"""Facts that are taken from the data, and findings that need data unlike today's."""

from pathlib import Path

import pytest

import nlsql
from nlsql.analysis.probe.facts import Fact, Schemas
from nlsql.analysis.probe.learning import learn_facts
from nlsql.engines.session import open_session

from support import DATA, ENDLESS, make_database, nlsql_cli, read_jsonl, write_jsonl

TOWNS = """
CREATE TABLE cities(id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE shop(id INTEGER PRIMARY KEY, city_id INTEGER, floors INTEGER, phone TEXT);
CREATE TABLE stall(city_id INTEGER);
CREATE TABLE pair(a INTEGER);
CREATE TABLE nothing_yet(a INTEGER);
INSERT INTO cities VALUES (1, 'Ayr'), (2, 'Bath'), (3, 'Cork');
INSERT INTO shop VALUES (1, 1, 1, '1'), (2, 1, 2, '2'), (3, 2, 2, '3'), (4, 3, 3, NULL);
INSERT INTO stall VALUES (1), (1), (9), (NULL);
INSERT INTO pair VALUES (1), (2);
"""
FACTS = [
    "not-empty cities",
    "not-null cities.name",
    "unique cities.name",
    "not-empty shop",
    "not-null shop.city_id",
    "not-null shop.floors",
    "foreign-key shop.city_id=cities.id",
    "unique shop.phone",
    "not-empty stall",
]
PAIRS = {
    "null": ("SELECT count(*) FROM cities", "SELECT count(name) FROM cities"),
    "twice": ("SELECT count(phone) FROM shop", "SELECT count(DISTINCT phone) FROM shop"),
    "orphan": (
        "SELECT id FROM shop WHERE city_id NOT NULL",
        "SELECT s.id FROM shop s JOIN cities c ON c.id = city_id",
    ),
    "empty": ("SELECT name FROM cities", "SELECT name FROM cities, stall"),
    # A repeated name tells these apart soonest, but so does an id of 4.
    "both": (
        "SELECT count(name) FROM cities",
        "SELECT count(DISTINCT name) FROM cities WHERE id * 3 + 1 != id + 9",
    ),
    "tiny": ("SELECT count(*) FROM pair", "SELECT count(DISTINCT a) FROM pair"),
}


def frozen(pairs=PAIRS, script=TOWNS, **options):
    lines = [{"question_id": name, "gold_sql": g, "pred": p} for name, (g, p) in pairs.items()]
    database = make_database("towns.sqlite", script)
    return nlsql.freeze(write_jsonl("run.jsonl", lines), db=database, out="runs", **options)[0]


def probed(run, **options):
    return nlsql.probe(run, db="towns.sqlite", variants=400, **options)


def learned(result):
    return [own["fact"] for own in result.learned_facts]


def test_facts_are_learnt_but_not_from_tiny_tables_or_from_numbers_that_look_like_ids():
    result = probed(frozen(), learn_facts=True, facts="unique pair.a", out="probed")
    assert learned(result) == FACTS
    assert [suspect.question_id for suspect in result.suspects] == ["both", "tiny"]
    assert read_jsonl(result.snapshot)[0]["probe"]["facts"] == sorted([*FACTS, "unique pair.a"])


def test_without_the_flag_findings_that_break_a_fact_come_last_and_name_it():
    run = frozen()
    result = probed(run, out="probed")
    assert [(own["question_id"], own["breaks"]) for own in result.to_dict()["suspects"]] == [
        ("both", []),
        ("tiny", []),
        ("null", ["not-null cities.name"]),
        ("twice", ["unique shop.phone"]),
        ("orphan", ["foreign-key shop.city_id=cities.id"]),
        ("empty", ["not-empty stall"]),
    ]
    names = [row[1] for row in result.suspects[0].tables[0]["rows"]]
    assert None not in names
    assert len(set(names)) == len(names)
    assert nlsql.score(result.snapshot).suspect == 6
    assert read_jsonl(result.snapshot)[0]["probe"]["facts"] == []
    out = nlsql_cli("probe", run, "--db", "towns.sqlite", "--variants", "400").out
    assert out.index("tiny") < out.index("unlike today's") < out.index("not-null cities.name")


def test_each_candidate_of_a_question_is_marked_by_itself():
    gold, lucky = PAIRS["null"]
    texts = ["SELECT 0", f"{gold} WHERE id < 4", lucky]
    line = {"gold_sql": gold, "candidates": [{"sql": sql} for sql in texts]}
    database = make_database("towns.sqlite", TOWNS)
    (run,) = nlsql.freeze(write_jsonl("run.jsonl", [line]), db=database, out="runs")
    assert [(own.rank, bool(own.breaks)) for own in probed(run).suspects] == [(2, False), (3, True)]


def test_the_written_facts_are_read_back_and_can_be_edited():
    run = frozen()
    command = ["probe", run, "--db", "towns.sqlite", "--variants", "400", "--not-null", "pair.a"]
    out = nlsql_cli(*command, "--learn-facts", "--write-facts", "facts.txt").out
    assert "obeys 9 facts learnt" in out
    text = Path("facts.txt").read_text()
    assert "# Learnt from 3 rows, so these may hold by chance" in text
    again = probed(run, facts_file="facts.txt", out="again").snapshot
    assert read_jsonl(again)[0]["probe"]["facts"] == sorted([*FACTS, "not-null pair.a"])
    Path("facts.txt").write_text(text.replace("unique shop.phone", ""))
    found = probed(run, facts_file="facts.txt").suspects
    assert {suspect.question_id for suspect in found} == {"both", "tiny", "twice"}


def test_writing_facts_needs_learning_and_spares_the_inputs():
    run = frozen()
    with pytest.raises(nlsql.InputError, match="needs --learn-facts"):
        probed(run, write_facts="facts.txt")
    Path("mine.txt").write_text("unique pair.a")
    for path in ("mine.txt", "towns.sqlite", run):
        with pytest.raises(nlsql.InputError, match="would be overwritten"):
            probed(run, learn_facts=True, facts_file="mine.txt", write_facts=path)


def test_an_empty_table_cannot_be_declared_to_have_rows():
    with pytest.raises(nlsql.InputError, match="contradict"):
        probed(frozen(), facts="not-empty nothing_yet")


def test_views_generated_columns_and_odd_names_leave_the_file_readable():
    script = """
    CREATE TABLE "a.b"(id INTEGER PRIMARY KEY, "x, ""y" INT, "two\nlines" INT, twice AS (id * 2));
    INSERT INTO "a.b" VALUES (1, 1, 1), (2, 1, 1), (3, 1, 1);
    CREATE VIEW every AS SELECT * FROM "a.b";
    """
    run = frozen({"q": ("SELECT 1", "SELECT 1")}, script)
    facts = ["not-empty a.b", 'not-null a.b.x, "y', "not-null a.b.two\nlines"]
    assert learned(probed(run, learn_facts=True, write_facts="facts.txt")) == facts
    again = probed(run, facts_file="facts.txt", out="again").snapshot
    assert read_jsonl(again)[0]["probe"]["facts"] == facts[:2]


def test_the_last_row_of_a_long_table_counts():
    script = """
    CREATE TABLE t AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 3000)
    SELECT i % 2999 AS repeats, nullif(i, 3000) AS gap FROM n
    """
    result = probed(frozen({"q": ("SELECT 1", "SELECT 1")}, script), learn_facts=True)
    assert learned(result) == ["not-empty t", "not-null t.repeats", "unique t.gap"]


def test_a_fact_whose_check_times_out_is_not_learnt(monkeypatch):
    run = frozen({"q": ("SELECT 1", "SELECT 1")}, limits=nlsql.Limits(timeout=0.05))
    monkeypatch.setattr(Fact, "breaches", lambda *_: ENDLESS)
    with pytest.warns(nlsql.InputWarning, match="were not learnt"):
        facts = learned(probed(run, learn_facts=True))
    assert not [fact for fact in facts if fact.startswith(("unique", "foreign-key"))]


def test_other_engines_give_the_same_facts(engine):
    engine.create("towns")
    engine.run("towns", *TOWNS.strip().splitlines())
    with open_session(engine.url("towns"), limits=nlsql.Limits()) as session:
        ((db_id, database),) = session.describe(session.find([None]).values()).items()
        facts = learn_facts(session, db_id, database.tables)
        assert list(map(Schemas(session.databases).written, facts)) == FACTS


@pytest.mark.usefixtures("data")
def test_few_pairs_that_spiders_authors_judged_equivalent_are_accused():
    databases = DATA / "spider" / "databases"
    (run,) = nlsql.freeze(DATA / "spider" / "equivalent_pairs.jsonl", db=databases, out="runs")
    plain, learning = (
        nlsql.probe(run, db=databases, learn_facts=flag, variants=300) for flag in (False, True)
    )
    assert len(learning.suspects) <= 0.04 * learning.pairs < len(plain.suspects)
    assert learning.agreed > 0.9 * learning.pairs > 90
    unmarked = [suspect.question_id for suspect in plain.suspects if not suspect.breaks]
    assert unmarked == [suspect.question_id for suspect in learning.suspects]
