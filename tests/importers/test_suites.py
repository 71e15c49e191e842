"""Suites in YAML and in the other forms, Cortex Analyst's models, and conversations in JSON."""

import gzip
import json
import re
from importlib.resources import files
from pathlib import Path

import jsonschema
import polars as pl
import pytest
from ruamel.yaml import YAML

import nlsql
from nlsql.importers.gold import read_gold
from nlsql.importers.suite import DEFAULT_KEYS, PATTERN_KEYS
from nlsql.importers.suite_yaml import QUESTION_KEYS, SUITE_KEYS
from nlsql.snapshot.notes import read_note

from support import ROOT, make_database, write_csv, write_jsonl

SCHEMA = json.loads(files("nlsql.importers").joinpath("suite.schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)

SUITE = """\
defaults:
  expect: answer
  accept: [column_order]
  must_not_read: [item.price]
  db_id: shop
patterns:
  refuse: "(?i)can't share"
questions:
  - id: 007
    question: How many items?
    gold_sql: SELECT COUNT(*) FROM item
    accept: [extra_columns, decimals=2]
    must_read: item
    tags: [no, 1.10]
  - id: no
    after: 007
    question: And by kind?
    gold_sql: [SELECT 1, SELECT 2]
    must_not_read: [item.name, item.price]
  - {id: null, question: Who pays?, expect: refuse, after: no, evidence: ~}
"""


def gold_of(text, name="suite.yaml"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_gold(Path(name))


def fault_in(text, name="suite.yaml"):
    with pytest.raises(nlsql.InputError) as caught:
        gold_of(text, name)
    assert caught.value.details["file"] == name
    return caught.value


def test_ids_and_words_stay_text():
    first, second, third = gold_of(SUITE).questions
    assert [first.id, second.id, third.id] == ["007", "no", "null"]
    assert (first.tags, third.evidence) == (("1.10", "no"), None)
    assert third.earlier_questions == ("How many items?", "And by kind?")
    assert [gold.sql for gold in second.golds] == ["SELECT 1", "SELECT 2"]


def test_a_questions_own_value_replaces_a_default_but_must_not_read_adds():
    first, second, third = gold_of(SUITE).questions
    assert [q.expect for q in (first, second, third)] == ["answer", "answer", "refuse"]
    assert (first.must_read, first.db_id) == (("item",), "shop")
    assert second.must_not_read == ("item.price", "item.name")
    assert first.accept == ("extra_columns", "decimals=2")
    assert second.accept == ("column_order",)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("suite.YML", SUITE.replace("\n", "\r\n").encode("utf-8-sig")),
        ("suite.yaml", SUITE.encode("utf-16")),
        ("suite.yaml.gz", gzip.compress(SUITE.encode())),
        ("suite", f"# Ours\n%YAML 1.2\n---\n{SUITE}---\n"),
    ],
)
def test_however_it_was_saved_it_is_the_same_suite(name, content):
    assert gold_of(content, name).questions == gold_of(SUITE).questions


def test_only_rows_and_flags_have_types():
    (only,) = gold_of("- {gold_rows: [[007, '7', no, true, ~, 1.5]], ignore_order: true}").questions
    assert list(only.gold.rows.values()[0]) == [7, "7", "no", True, None, 1.5]
    assert only.ignore_order


def test_anchors_and_merge_keys():
    first, second = gold_of(
        "x-shared:\n  - &a {difficulty: easy, gold_sql: &q SELECT 1}\n"
        "  - &b {difficulty: hard, db_id: shop}\n"
        "questions:\n  - {<<: [*a, *b]}\n  - {gold_sql: [SELECT 2, *q], <<: *b, db_id: own}\n"
    ).questions
    assert (first.difficulty, first.db_id, first.gold.sql) == ("easy", "shop", "SELECT 1")
    assert (second.difficulty, second.db_id, len(second.golds)) == ("hard", "own", 2)


BOMB = "x-0: &a0 [x, x]\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(99))
ONE = "questions:\n  - id: a\n    gold_sql: SELECT 1\n"


@pytest.mark.parametrize(
    ("text", "reason", "line", "said"),
    [
        (ONE + "    must_not_raed: [t]", "unknown_key", 4, "did you mean must_not_read?"),
        (ONE + "    sql: SELECT 1", "unknown_key", 4, "did you mean gold_sql?"),
        (ONE + "default: {}", "unknown_key", 4, "did you mean defaults?"),
        (ONE + "must_not_read: [t]", "unknown_key", 4, "in a question or in defaults"),
        (ONE + "defaults:\n  expcet: answer", "unknown_key", 5, "did you mean expect?"),
        (ONE + "patterns:\n  refusal: x", "unknown_key", 5, "did you mean refuse?"),
        ("- {gold_sql: SELECT a, b FROM t}", "unknown_key", 1, "holds a comma"),
        (ONE + "    id: b", "duplicate_key", 4, "also on line 2"),
        (ONE + "  - {id: ' a', gold_sql: x}", "duplicate_question", 4, "on line 2"),
        (ONE + "    expect: refused", "wrong_type", 4, "answer, refuse or clarify"),
        (ONE + "    must_read: {t: c}", "wrong_type", 4, "list of texts"),
        (ONE + "    after: b", "unknown_question", 2, "no question's id"),
        (ONE + "    after: a", "invalid_conversation", 2, "circle"),
        (ONE + "  - {id: b, expect: answer}", "missing_field", 4, "has no gold"),
        (ONE + "patterns:\n  clarify: x\n  refuse: (", "invalid_pattern", 6, "unterminated"),
        (ONE + "patterns: {refuse: 'no|'}", "invalid_pattern", 4, "even an empty reply"),
        (ONE + "    question: Note: why", "invalid_yaml", 4, "quotes around text"),
        (ONE + "\tquestion: Why", "invalid_yaml", 4, "not tabs"),
        (ONE + r'patterns: {clarify: "\?"}', "invalid_yaml", 4, "single quotes"),
        (ONE + "    question: !include x", "invalid_yaml", 4, "!include"),
        (ONE + "    question: \x07", "invalid_yaml", 4, "character"),
        (ONE + "    tags: &t [*t]", "invalid_yaml", 4, "no anchor"),
        (ONE + "---\na: b", "invalid_yaml", 4, "second document"),
        (ONE + "    tags: " + "[" * 5000, "too_large", 4, "64 levels"),
        (BOMB + ONE, "too_large", 19, "aliases"),
        ("# Nothing yet\n", "empty_file", None, "is empty"),
        ("questions:\n", "no_questions", None, "no questions"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_fault_is_named_with_its_line(text, reason, line, said):
    fault = fault_in(text)
    assert (fault.reason, fault.details.get("line")) == (reason, line)
    assert said in fault.cause


def test_the_schema_and_the_reader_know_the_same_keys():
    VALIDATOR.check_schema(SCHEMA)
    sections = SCHEMA["properties"]
    assert set(sections) == set(SUITE_KEYS)
    assert set(sections["defaults"]["properties"]) == set(DEFAULT_KEYS)
    assert set(sections["patterns"]["properties"]) == set(PATTERN_KEYS)
    assert set(SCHEMA["$defs"]["question"]["properties"]) == set(QUESTION_KEYS)


@pytest.mark.parametrize("key", sorted(set(QUESTION_KEYS) - {"id", "after", "condition_cols"}))
def test_the_schema_and_the_reader_take_the_same_values(key):
    for value in ("refuse", "x", "7", "true", "~", "[x, y]", "[[1]]", "{a: b}", "[{a: b}]"):
        gold = "gold_rows: [[1]]" if key == "gold_sql" else "gold_sql: SELECT 1"
        text = f"questions: [{{{gold}, {key}: {value}}}]"
        try:
            is_read = bool(gold_of(text))
        except nlsql.InputError:
            is_read = False
        assert is_read == VALIDATOR.is_valid(YAML(typ="safe").load(text)), text


def test_the_manuals_suite_follows_the_schema_and_is_read():
    page = (ROOT / "docs/reference/suites.md").read_text(encoding="utf-8")
    text = re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1]
    VALIDATOR.validate(YAML(typ="safe", pure=True).load(text))
    assert [q.expect for q in gold_of(text).questions] == ["answer", "answer", "refuse", "clarify"]


FLAT = [
    {"id": 1, "question": "How many?", "gold_sql": "SELECT 1", "must_read": ["a", "b.c"]},
    {"id": 2, "question": "Whose?", "expect": "refuse", "after": 1, "must_not_read": ["d"]},
]
TABLE = [
    ["ID", "Question", "Gold SQL", "Expect", "After", "Must read", "Must not read"],
    ["1", "How many?", "SELECT 1", "", "", "a; b.c", ""],
    ["2", "Whose?", "", "Refuse", "1.0", "", "['d']"],
]


def as_workbook(path):
    import openpyxl

    book = openpyxl.Workbook()
    for row in TABLE:
        book.active.append(row)
    book.save(path)


FORMS = {
    "s.json": lambda path: path.write_text(json.dumps(FLAT)),
    "nested.json": lambda path: path.write_text(json.dumps({"questions": FLAT})),
    "s.jsonl": lambda path: write_jsonl(path, FLAT),
    "s.csv": lambda path: write_csv(path, TABLE),
    "s.xlsx": as_workbook,
    "s.parquet": lambda path: pl.DataFrame(FLAT).write_parquet(path),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_is_a_suite(name):
    FORMS[name](Path(name))
    assert read_gold(Path(name)).questions == gold_of(json.dumps(FLAT)).questions


def test_json_has_defaults_and_patterns_too_and_keeps_what_it_does_not_know():
    suite = {
        "defaults": {"expect": "refuse", "must_not_read": ["a"], "must_raed": ["b"]},
        "patterns": {"refuse": "sorry"},
        "questions": [{"question": "Whose?", "must_not_read": "b", "owner": "sales"}],
    }
    with pytest.warns(nlsql.InputWarning, match="did you mean must_read"):
        gold = gold_of(json.dumps(suite), "s.json")
    (only,) = gold.questions
    assert (only.expect, only.must_not_read) == ("refuse", ("a", "b"))
    assert (read_note(only.notes, "owner"), gold.patterns.kind_of("sorry")) == ("sales", "refuse")


def test_a_fault_in_a_json_suite_has_its_line():
    text = '{"questions": [\n{"expect": "refuse"},\n{"expect": "%s"}],\n'
    text += '"patterns": {\n"refuse": "%s"}}'
    assert fault_in(text % ("no", "x"), "s.json").details["line"] == 3
    assert fault_in(text % ("refuse", "("), "s.json").details["line"] == 5


MODEL = """\
name: Shop
tables:
  - name: goods
    base_table: {database: SHOP, schema: PUBLIC, table: item}
    dimensions:
      - {name: label, expr: name, data_type: TEXT}
      - {name: kind, expr: kind}
    measures:
      - {name: cents, expr: "ROUND(price * 100) -- whole"}
      - {name: takings, expr: SUM(price)}
verified_queries:
  - name: dearest
    question: Which costs most?
    verified_at: 1714497970
    sql: SELECT label FROM __goods ORDER BY cents DESC LIMIT 1;
  - name: with
    question: How many tools?
    sql: |
      -- Only tools
      WITH tools AS (SELECT * FROM __GOODS WHERE kind = 'tool') SELECT COUNT(*) FROM tools
  - name: defined
    question: Which are there?
    sql: WITH __goods AS (SELECT name FROM item) SELECT name FROM __goods
  - {name: plain, question: Say it, sql: "SELECT '__goods' FROM item"}
"""


def test_cortex_analysts_verified_queries_run_on_the_base_tables():
    assert gold_of(MODEL).questions[3].gold.sql == "SELECT '__goods' FROM item"
    answers = {
        "dearest": "SELECT name FROM item WHERE id = 3",
        "with": "SELECT COUNT(*) FROM item WHERE kind = 'tool'",
        "defined": "SELECT name FROM item",
        "plain": "SELECT '__' || 'goods' FROM item",
    }
    Path("run.json").write_text(json.dumps(answers))
    (run,) = nlsql.freeze("run.json", gold="suite.yaml", db=make_database("s.db"), out="runs")
    assert nlsql.score(run).matched == 4


@pytest.mark.parametrize(
    ("other", "table"),
    [("SHOP, schema: HR", "PUBLIC.item"), ("HR, schema: PUBLIC", "SHOP.PUBLIC.item")],
)
def test_a_base_table_keeps_what_tells_it_from_the_others(other, table):
    more = f"tables:\n  - {{name: staff, base_table: {{database: {other}, table: item}}}}\n"
    assert f"FROM {table})" in gold_of(MODEL.replace("tables:\n", more)).questions[0].gold.sql


def test_a_verified_query_needs_its_sql():
    assert fault_in(MODEL + "  - {name: x, question: Why}").details["line"] == 25


def test_sparcs_interactions_become_turns_that_join_with_lines():
    def conversation(*numbers):
        turns = [{"utterance": f"Q{n}", "query": f"SELECT {n}", "sql": {}} for n in numbers]
        return {"database_id": "shop", "interaction": turns, "final": {"query": "SELECT 9"}}

    text = json.dumps([conversation(0, 1, 2), conversation(), conversation(3, 4)])
    questions = gold_of(text, "dev.json").questions
    assert [q.after for q in questions] == [None, "0", "1", None, "3"]
    assert (questions[2].earlier_questions, questions[2].db_id) == (("Q0", "Q1"), "shop")
    Path("run.txt").write_text("SELECT 0\nSELECT 1\nSELECT 2\n\nSELECT 3\nSELECT 4\n\n")
    (run,) = nlsql.freeze("run.txt", gold="dev.json", db=make_database("shop.db"), out="runs")
    assert nlsql.score(run).matched == 5
