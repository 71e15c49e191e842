import pytest

import nlsql
from nlsql.cli.views.ask import asked_blocks
from nlsql.console.document import render
from nlsql.pipeline.models.model import Model
from nlsql.pipeline.runs.ask import ask

from replay import ReplayServer
from support import make_database, nlsql_cli


@pytest.fixture
def server():
    make_database("db/shop.sqlite")
    with ReplayServer(lambda request: "```sql\nSELECT name, price FROM item\n```") as server:
        yield server


def asked(server, reply=None, question="Prices?", **settings):
    if reply is not None:
        server.reply = lambda request: reply
    model = Model(id="openai/replay", api_base=server.url)
    return ask(question, **{"db": "db/shop.sqlite", "model": model} | settings)


def ask_cli(server, *more):
    model = ("--model", "openai/replay", "--api-base", server.url)
    return nlsql_cli("ask", "Prices?", "--db", "db/shop.sqlite", *model, *more)


def test_the_sql_and_its_rows_are_printed(server):
    asked(server)  # The commands find the reply in the cache, and need not load LiteLLM.
    text, report = ask_cli(server, "--rows", "2"), ask_cli(server, "--format", "json").json
    assert (text.code, text.out.splitlines()) == (
        0,
        [
            *("    SELECT name, price FROM item", ""),
            *("  name  price", "  awl     4.5", "  bolt   0.25", ""),
            "The first 2 of 4 rows",
        ],
    )
    assert (report["columns"], report["rows"][-1]) == (["name", "price"], ["dowel", None])
    assert [step["step"] for step in report["steps"]] == ["retrieve", "generate"]


def test_a_write_is_refused_and_exits_with_1(server):
    assert asked(server, "DELETE FROM item").error_kind == "write"
    called = ask_cli(server)
    assert (called.code, "No answer: " in called.out) == (1, True)


def test_no_value_or_reply_acts_on_the_terminal(server):
    sql = "SELECT char(27) || '[2J' AS \"\x1b[1m\", x'00ff', NULL, 9e999, printf('%.999c', 'x')"
    text = render(asked_blocks(asked(server, sql), 50), "text")
    assert all(cell in text for cell in ("\\x1b[2J", "x'00ff'", "NULL", "inf", "x…"))
    refusal = render(asked_blocks(asked(server, "No\x1b[2J", "Why?"), 50), "text")
    assert "holds no SQL" in refusal
    assert "\x1b" not in text + refusal


def test_a_long_result_gives_its_first_rows_and_its_length(server):
    answer = asked(server, limits=nlsql.Limits(keep_rows=1))
    assert (answer.rows, answer.row_count) == ([["awl", 4.5]], 4)


def test_votes_that_disagree_give_no_answer(server):
    server.reply = lambda request: f"SELECT {len(server.requests)}"
    answer = asked(server, options={"samples": 3, "min_agreement": 0.5})
    assert (answer.abstained, answer.sql) == (True, None)
    assert "1 of 3" in render(asked_blocks(answer, 50), "text")


def test_a_folder_needs_the_name_of_a_database(server):
    with pytest.raises(nlsql.InputError, match="--db-id"):
        asked(server, db="db")
    with pytest.raises(nlsql.InputError, match="empty"):
        asked(server, question=" ")
    assert server.received == []
    assert asked(server, db="db", db_id="shop").row_count == 4
