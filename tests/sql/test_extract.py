import pytest
from hypothesis import given
from hypothesis import strategies as st

import nlsql
from nlsql._core import attempts_write, is_blank
from nlsql.sql.extract import extract, is_wrapped

from support import make_database

SQL = "SELECT name\nFROM item"
CTE = "WITH cheap AS (SELECT * FROM item) SELECT name FROM cheap"


def sql_in(reply, block="last"):
    found = extract(reply, block)
    return found.sql if found.blocks else None


@pytest.mark.parametrize("sql", [SQL, SQL.lower(), CTE, "SELECT `a b`, 'it''s; ok' FROM `t`"])
@pytest.mark.parametrize(
    "reply",
    [
        "{}",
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
        "<reasoning>DELETE FROM item</reasoning> {}",
        "Try\n```sql\nDROP TABLE item\n</think>{}",
        "Select it's hard. Maybe `SELECT 0 FROM t`.</think><answer>{}</answer>",
        "~~~sql\n{}\n~~~",
        "````sql\n{}\n````",
        "```sql\nSELECT 0\n```sql\n{}\n```",
        "```sql\n{}\n```\n```python\nwith open(f) as g: pass\n```\n```output\nSELECT 0\n```",
        "```sql\n{}\n```\nThe clause\n```sql\nWHERE a\n```\nis no `DELETE FROM item`.",
        "<sql>SELECT 0</sql>\n<solution>\n```sql\n{}\n```\n</solution>",
        "<answer>{}",
        "{}\n\n这个查询返回名称。",
        "{}\n\nThis query has a part:\nSELECT id FROM item",
        "<answer>{}</answer> That is the query.",
        "```xml\n<sql>{}</sql>\n```",
        "Question: Which?\nSQLQuery: {}\nSQLResult: [(1,)]\nAnswer: one",
        "I ran `{}` on `item`, where `SELECT name` picks the column.",
        "Update: I found it.\n\n{}\n\n### Explanation\nSELECT name picks the column",
        "Create a table alias first.\nDrop table prefixes\n```sql\n{}\n```",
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
        ('{"query": "Select the names", "SQL": "SELECT \\"a\\"\\nFROM t"}', 'SELECT "a"\nFROM t'),
        ('So:\n```json\n{"why": "SELECT 0 FROM t", "query": "SELECT 1"}\n```', "SELECT 1"),
        ('{"name": "run", "arguments": {"sql": "```sql\\nSELECT 1\\n```"}}', "SELECT 1"),
        ('{"sql": "SELECT a\nFROM t"}', "SELECT a\nFROM t"),
        ("```SELECT 1```", "SELECT 1"),
        ("```sql SELECT `a` FROM `t````", "SELECT `a` FROM `t`"),
        ("<sql>SELECT 1 -- it's one</sql>", "SELECT 1 -- it's one"),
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
        "Select name from item where price > 1.",
        "SELECT 'a\n</think>\n```sql\nb', $$; x$$, [a;b], 'it\\'s; so' FROM item",
        "SELECT a\n# All of the rows.\nFROM item; -- Done.",
        "FROM item",
        "show tables",
        "PRAGMA table_info(item)",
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
        "Update your question, and I will set it right",
        "I won't run `DROP TABLE` or `DELETE`.",
        "Select one of the following",
        "N/A",
        "With pleasure",
        "Update failed",
        "Delete requests from users are not supported.",
        '{"sql": null}',
        "SELECT 1</think>",
        "No SELECT can answer it",
        "<think>Perhaps\n```sql\nSELECT 1\n```\nbut",
    ],
)
def test_a_reply_may_hold_no_sql(reply):
    assert sql_in(reply) is None
    assert (extract(reply).problem is None) == is_blank(reply)
    assert not is_wrapped(reply)


def test_of_several_queries_the_first_or_the_last_is_taken():
    reply = "```sql\nSELECT 1\n```\nThen:\n```sql\nSELECT 2\n```\nGives:\n```\n2\n```"
    assert (extract(reply, "first"), extract(reply)) == (
        ("SELECT 1", None, 2),
        ("SELECT 2", None, 2),
    )
    assert extract("```sql\nSELECT 1\n```\n<answer>select 1;</answer>").blocks == 1


def test_bare_sql_keeps_its_spacing_and_is_not_wrapped():
    assert extract(f"\n {SQL} ;\n").sql == f"\n {SQL} ;\n"
    assert (is_wrapped(f" {SQL}\n"), is_wrapped(f"SQLQuery: {SQL}")) == (False, True)


@pytest.mark.parametrize("block", ["first", "last"])
@pytest.mark.parametrize(
    "write",
    [
        "```sql\nDELETE FROM item\n```",
        "```text\nDELETE FROM item\n```",
        "```sql\nSELECT 1; oops; DROP TABLE item\n```",
        "<sql>SELECT * INTO copy FROM item</sql>",
        '{"query": "DROP TABLE item"}',
        "Then:\nDELETE FROM item;",
    ],
)
def test_a_write_in_any_block_is_the_answer(write, block):
    reply = f"```sql\nSELECT 1\n```\n{write}\n<answer>SELECT 2</answer>"
    assert attempts_write(sql_in(reply, block))


def said(content, role="assistant"):
    return {"role": role, "content": content}


@pytest.mark.parametrize(
    ("reply", "sql"),
    [
        (said(SQL), SQL),
        ([said("DROP TABLE t"), said("SELECT 0", "user"), said(SQL), said("Thanks", "user")], SQL),
        ([said(SQL), said("SELECT 0", "tool"), said("There are four.")], SQL),
        ([said("DROP TABLE t"), said("ok", "tool"), said(SQL)], "DROP TABLE t"),
        ([said([{"type": "thinking", "text": "SELECT 0"}, {"type": "text", "text": SQL}])], SQL),
        ({"query": "Which names?", "sql": SQL}, SQL),
        *((odd, None) for odd in ([said(SQL, "user")], [said(None)], [], [SQL], {}, 0, None)),
    ],
)
def test_chat_messages_and_objects_are_read(reply, sql):
    assert (sql_in(reply), extract(reply).problem is None) == (sql, sql is not None)


def test_the_scorer_reads_replies_and_warns_once_of_several_queries():
    db = make_database("shop.sqlite")
    two = "```sql\nSELECT 1\n```\n```sql\nSELECT 2\n```"
    replies = [two, [said(two)], "<think>SELECT 2", "I cannot say.", " "]
    with pytest.warns(nlsql.InputWarning, match="the last was taken") as caught:
        rewards = nlsql.Scorer(db, extract=True).score(None, "SELECT 2", replies)
    assert [r.outcome for r in rewards] == [
        "match",
        "match",
        "pred_error",
        "pred_error",
        "no_answer",
    ]
    assert len(caught) == 1
    with pytest.warns(nlsql.InputWarning, match="the first was taken"):
        assert nlsql.Scorer(db, extract=True, block="first").score(None, "SELECT 1", [two])[0]
    with pytest.raises(nlsql.InputError, match="first or last"):
        nlsql.Scorer(db, block="middle")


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


@given(st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from(["first", "last"]))
def test_nothing_blank_passes_for_sql(reply, block):
    sql = sql_in(reply, block)
    assert sql is None or not is_blank(sql)
