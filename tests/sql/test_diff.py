import json
from collections import Counter

import pytest

import nlsql
from nlsql.scoring.explain import glossary

SCHEMA = {"item": ["id", "name", "kind", "price"], "sale": ["id", "item_id", "day", "buyer_id"]}
JOINED = "SELECT i.name FROM item i JOIN sale s ON s.item_id = i.id"

SAME = [
    (JOINED, 'select "ITEM".`Name` AS n from Sale inner join [item] on (item.id = sale.item_id);'),
    (
        JOINED + " WHERE s.day > 3",
        "SELECT name FROM item, sale WHERE 3 < day AND item.id = item_id",
    ),
    (
        "SELECT id FROM item WHERE kind = 1 AND (price = 2 AND name != 'a')",
        "SELECT id FROM item WHERE name <> 'a' AND 2 == price AND kind = 1 -- same",
    ),
    (
        "SELECT kind, count(*) FROM item GROUP BY kind ORDER BY count(*) ASC LIMIT 3 OFFSET 1",
        "SELECT kind AS k, COUNT(1) AS n FROM item GROUP BY 1 ORDER BY n LIMIT 1, 3",
    ),
    (
        "SELECT a.x FROM (SELECT price AS x FROM item) a",
        "SELECT y FROM (SELECT price y FROM item) b",
    ),
    (
        "WITH w AS (SELECT id FROM item) SELECT id FROM w",
        "WITH v(n) AS (SELECT id FROM item) SELECT n FROM v",
    ),
    (
        "SELECT IIF(id IN (1, 2), 1, 0) FROM item",
        "SELECT CASE WHEN id IN (2, 1) THEN 1 ELSE 0 END FROM item",
    ),
    ("SELECT CAST(price AS REAL) FROM item", "SELECT CAST(price AS FLOAT) FROM item"),
    ('SELECT id FROM item WHERE kind = "tool"', "SELECT id FROM item WHERE kind = 'tool'"),
    (
        "SELECT day FROM item JOIN sale USING (id)",
        "SELECT day FROM sale JOIN item ON item.id = sale.id",
    ),
]

NAMES = "SELECT name FROM item"
COUNT = "SELECT count(id) FROM item"
KIND = NAMES + " WHERE kind = 'tool'"

# Each tag, with a gold and a prediction that show it.
TAGGED = {
    "concat_columns": ("SELECT name, kind FROM item", "SELECT name || ' ' || kind FROM item"),
    "select_star": (NAMES, "SELECT * FROM item"),
    "quoted_name_as_string": (NAMES, 'SELECT "nmae" FROM item'),
    "round_call": ("SELECT price FROM item", "SELECT round(price) FROM item"),
    "bare_division": ("SELECT 1.0 * id / 2 FROM item", "SELECT id / 2 FROM item"),
    "like_match": (KIND, NAMES + " WHERE kind LIKE 'tool'"),
    "null_check": (NAMES, NAMES + " WHERE price IS NOT NULL"),
    "window_function": (COUNT, "SELECT count(id) OVER (ORDER BY id) FROM item"),
    "extra_output": (NAMES, "SELECT name, id FROM item"),
    "missing_output": ("SELECT name, id FROM item", NAMES),
    "reordered_output": ("SELECT name, id FROM item", "SELECT id, name FROM item"),
    "different_column": (NAMES, "SELECT kind FROM item"),
    "different_formula": ("SELECT price - id FROM item", "SELECT id - price FROM item"),
    "extra_table": (NAMES, JOINED),
    "missing_table": (JOINED, NAMES),
    "different_table": ("SELECT count(*) FROM item", "SELECT count(*) FROM sale"),
    "different_join": (JOINED, JOINED.replace("item_id", "buyer_id")),
    "join_type": (JOINED, JOINED.replace("JOIN", "LEFT JOIN")),
    "missing_filter": (KIND, NAMES),
    "extra_filter": (NAMES, KIND),
    "different_filter": (KIND, NAMES + " WHERE name = 'tool'"),
    "different_operator": (NAMES + " WHERE price > 3", NAMES + " WHERE price >= 3"),
    "literal_case": (KIND, NAMES + " WHERE kind = 'Tool '"),
    "different_literal": (NAMES + " WHERE id IN (1, 2)", NAMES + " WHERE id IN (1, 3)"),
    "missing_grouping": (COUNT + " GROUP BY kind", COUNT),
    "extra_grouping": (COUNT, COUNT + " GROUP BY kind"),
    "different_grouping": (COUNT + " GROUP BY kind", COUNT + " GROUP BY name"),
    "count_distinct": (COUNT, "SELECT count(DISTINCT id) FROM item"),
    "missing_aggregate": (COUNT, "SELECT id FROM item"),
    "extra_aggregate": ("SELECT id FROM item", COUNT),
    "different_aggregate": (COUNT, "SELECT sum(id) FROM item"),
    "missing_distinct": ("SELECT DISTINCT name FROM item", NAMES),
    "extra_distinct": (NAMES, "SELECT DISTINCT name FROM item"),
    "missing_ordering": (NAMES + " ORDER BY id", NAMES),
    "extra_ordering": (NAMES, NAMES + " ORDER BY id"),
    "different_ordering": (NAMES + " ORDER BY id", NAMES + " ORDER BY id DESC"),
    "missing_limit": (NAMES + " LIMIT 1", NAMES),
    "extra_limit": (NAMES, NAMES + " LIMIT 1"),
    "different_limit": (NAMES + " LIMIT 1", NAMES + " LIMIT 2"),
    "different_cast": ("SELECT CAST(day AS DATE) FROM sale", "SELECT DATE(day) FROM sale"),
    "different_nesting": (NAMES, f"SELECT name FROM ({NAMES})"),
    "different_set_operation": (f"{NAMES} UNION {KIND}", f"{NAMES} UNION ALL {KIND}"),
    "other_structure": (f"{NAMES} EXCEPT {KIND}", f"{KIND} EXCEPT {NAMES}"),
    "unparsed": (NAMES, "SELECT name FROM"),
    "too_deep": (NAMES, "SELECT " + "(" * 500 + "1" + ")" * 500),
    "gold_unparsed": ("DELETE FROM item", NAMES),
    "gold_too_deep": ("SELECT 1" + " + 1" * 100_000, NAMES),
}


@pytest.mark.parametrize("schema", [SCHEMA, None])
@pytest.mark.parametrize(("gold", "pred"), SAME)
def test_spelling_makes_no_difference(gold, pred, schema):
    diff = nlsql.diff_sql(gold, pred, schema=schema)
    assert (diff.tags, diff.f1) == ((), 1.0)


def test_every_tag_has_an_example():
    kinds = ("pattern", "structure")
    assert set(TAGGED) == {tag.name for tag in glossary().values() if tag.kind in kinds}


@pytest.mark.parametrize("tag", TAGGED)
def test_a_difference_gets_its_tag_and_few_others(tag):
    tags = nlsql.diff_sql(*TAGGED[tag], schema=SCHEMA).tags
    assert tag in tags
    assert len(tags) <= 3


def test_the_f1_is_the_mean_over_the_clauses_that_either_query_has():
    diff = nlsql.diff_sql("SELECT name, id FROM item LIMIT 1", NAMES)
    assert diff.components == pytest.approx({"projection": 2 / 3, "tables": 1, "limit": 0})
    assert diff.f1 == pytest.approx(5 / 9)
    assert nlsql.diff_sql(NAMES, "no SQL").f1 is None


def test_the_two_sides_of_a_self_join_are_told_apart():
    query = "SELECT {}.name FROM item a JOIN item b ON a.id = b.id + 1"
    assert nlsql.diff_sql(query.format("a"), query.format("b"), schema=SCHEMA).tags


def test_each_dialect_is_read_by_its_own_grammar():
    gold, pred = "SELECT a, b FROM t", "SELECT a || b FROM t"
    assert "concat_columns" in nlsql.diff_sql(gold, pred, "postgresql").tags
    assert "concat_columns" not in nlsql.diff_sql(gold, pred, "mysql").tags
    assert "concat_columns" in nlsql.diff_sql(gold, "SELECT CONCAT(a, b) FROM t", "mysql").tags
    assert not nlsql.diff_sql(
        "SELECT a::int FROM t", "SELECT CAST(a AS INT) FROM t", "postgres"
    ).tags
    with pytest.raises(nlsql.InputError, match="dialect"):
        nlsql.diff_sql(gold, pred, "oracle")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT a FROM " + "(SELECT a + a AS a FROM " * 40 + "t" + ")" * 40,
        "SELECT * FROM " + "(SELECT *, * FROM " * 40 + "t" + ")" * 40,
        "SELECT 1" + " UNION SELECT 1" * 2500,
        "SELECT 1" + " + 1" * 3900,
        "SELECT " + "NOT " * 5000 + "1",
        "SELECT " + "CASE WHEN " * 1000 + "1",
    ],
    ids=["aliases", "stars", "unions", "sums", "nots", "cases"],
)
def test_sql_that_would_explode_is_tagged_too_deep(sql):
    assert set(nlsql.diff_sql(NAMES, sql).tags) & {"too_deep", "unparsed"}


@pytest.mark.parametrize(
    ("file", "field", "dialect"),
    [
        ("bird/dev/dev.json", "SQL", "sqlite"),
        ("spider/dev.json", "query", "sqlite"),
        ("bird/mini_dev/mini_dev_postgresql.json", "SQL", "postgresql"),
        ("bird/mini_dev/mini_dev_mysql.json", "SQL", "mysql"),
    ],
)
def test_real_gold_parses_and_equals_itself(data, file, field, dialect):
    queries = [question[field] for question in json.loads((data / file).read_bytes())]
    tags = Counter(nlsql.diff_sql(sql, sql, dialect).tags for sql in queries)
    assert tags[()] >= 0.995 * len(queries), tags
