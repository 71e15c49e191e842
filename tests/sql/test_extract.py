import pytest
from hypothesis import given
from hypothesis import strategies as st

from nlsql._core import is_blank
from nlsql.sql.extract import sql_in

SQL = "SELECT name\nFROM item"
CTE = "WITH cheap AS (SELECT * FROM item) SELECT name FROM cheap"


@pytest.mark.parametrize("sql", [SQL, SQL.lower(), CTE, "SELECT `a b`, 'it''s; ok' FROM `t`"])
@pytest.mark.parametrize(
    "reply",
    [
        "{}",
        "\n  {}\n",
        "```sql\n{}\n```",
        "```\r\n{}\r\n```",
        "```sql\n{}",
        "{}\n```",
        "Here's the query:\n```SQLite\n{}\n```\nIt lists each item's name.",
        "With the schema given, this will do:\n```\n{}\n```",
        "Select the names, like so:\n\n{}",
        "Sure! Here is the query: {}",
        "**SQL:** {}",
        "<sql>{}</sql>",
        "{}\n\nThis query lists each item's name",
        "{}\nNote: it's unordered",
        "Here it is:\n{}\nWe need no join here.",
        "The table is:\n```text\nitem(name)\n```\nSo:\n```sql\n{}\n```",
        "<think>\nMaybe ```sql\nSELECT 0\n```, or isn't it?\n</think>\n{}",
        "<THINK>SELECT 0</THINK>```sql\n{}\n```",
        "Okay, SELECT 0 FROM t won't do.\n</think>\n\n{}",
        "{}\n<think>SELECT 0</think>",
    ],
)
def test_sql_is_found_in_what_surrounds_it(reply, sql):
    assert sql_in(reply.format(sql)) == sql


@pytest.mark.parametrize(
    ("reply", "sql"),
    [
        ("SELECT 1; That's all", "SELECT 1;"),
        ("Use `SELECT name FROM item` for that.", "SELECT name FROM item"),
        ("Use `SELECT name FROM item`, not `kind`.", "SELECT name FROM item"),
        ("The query is SELECT name FROM item", "SELECT name FROM item"),
        ("```sql\nSELEC 1\n```", "SELEC 1"),
        ("```sql\nFROM item\n```", "FROM item"),
    ],
)
def test_odd_replies(reply, sql):
    assert sql_in(reply) == sql


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 1; DROP TABLE item",
        "SELECT 1; -- and then\ndelete from item;",
        "DROP TABLE item",
        "update item set price = 0",
        "-- It's the count: all of them.\nSELECT count(*)\n-- These are the rows.\nFROM item",
        "SELECT '</think>', '<think>', '```' FROM item",
        "SELECT 'one\nThis is the second line.\n' FROM item",
        "SELECT a\n\nFROM item WHERE\nName is not null -- Or it would count.\nAND b",
        "Select name from item\nWhere kind is null",
        "(SELECT 1) UNION (SELECT 2)",
        "VALUES (1)",
        "SELECT 1 /* never closed; so",
    ],
)
def test_a_reply_that_is_all_sql_is_left_alone(sql):
    assert sql_in(sql) == sql_in(f"```sql\n{sql}\n```") == sql


@pytest.mark.parametrize(
    "reply",
    [
        "",
        " \n",
        "-- no idea",
        "```sql\n```",
        "```\nI cannot answer that.\n```",
        "I'm sorry, but I can't help with that.",
        "With this schema, the question has no answer.",
        "Select a different database and ask again.",
        "No SELECT can answer it",
        "<think>Perhaps\n```sql\nSELECT 1\n```\nbut",
    ],
)
def test_a_reply_may_hold_no_sql(reply):
    assert sql_in(reply) is None


def test_of_several_queries_the_first_or_the_last_is_taken():
    reply = "```sql\nSELECT 1\n```\nThen:\n```sql\nSELECT 2\n```\nGives:\n```\n2\n```"
    assert (sql_in(reply), sql_in(reply, last=True)) == ("SELECT 1", "SELECT 2")


PIECES = [
    "```",
    "`",
    "sql",
    "\n",
    " ",
    "SELECT 1",
    ";",
    "'",
    "--",
    "/*",
    "<think>",
    "</think>",
    "é",
]


@given(st.lists(st.sampled_from(PIECES)).map("".join), st.booleans())
def test_nothing_blank_passes_for_sql(reply, last):
    sql = sql_in(reply, last=last)
    assert sql is None or not is_blank(sql)
