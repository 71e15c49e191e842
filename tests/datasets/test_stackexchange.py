"""A site's dump becomes the demo's database."""

import sqlite3
import tracemalloc
from contextlib import closing
from pathlib import Path
from xml.sax.saxutils import quoteattr

import pytest

import nlsql
from nlsql.demo.build import build_demo

from support import nlsql_cli, read_jsonl

TABLES = ("users", "posts", "tags", "votes")
WHEN = "2021-03-04T10:11:12.000"


def row(**attributes):
    given = (f"{k}={quoteattr(str(v))}" for k, v in attributes.items() if v is not None)
    return f"  <row {' '.join(given)} />"


def post(number, kind=1, **more):
    return row(**{"Id": number, "PostTypeId": kind, "CreationDate": WHEN, "Score": 0, **more})


def write_dump(encoding="utf-8", **rows):
    Path("dump").mkdir(exist_ok=True)
    for table in TABLES:
        head = f'\ufeff<?xml version="1.0" encoding="{encoding.removesuffix("-le")}"?>'
        lines = [head, f"<{table}>", *rows.get(table, ()), f"</{table}>"]
        Path("dump", f"{table.title()}.xml").write_bytes("\r\n".join(lines).encode(encoding))


def query(sql, database="forum.sqlite"):
    with closing(sqlite3.connect(database)) as db:
        return db.execute(sql).fetchall()


def load():
    return nlsql.load_stackexchange("dump", out="forum.sqlite")


def refusal():
    with pytest.raises(nlsql.InputError) as raised:
        load()
    assert list(Path().iterdir()) == [Path("dump")]
    error = raised.value
    return error.reason, Path(error.details["file"]).name, error.details.get("line")


@pytest.mark.parametrize(("is_piped", "encoding"), [(False, "utf-8"), (True, "utf-16-le")])
def test_the_demos_forum_as_a_dump_gives_the_same_30_results(is_piped, encoding):
    demo = build_demo(Path("demo"))
    with closing(sqlite3.connect(demo.database)) as db:
        db.row_factory = sqlite3.Row
        tables = {table: list(map(dict, db.execute(f"SELECT * FROM {table}"))) for table in TABLES}
    for record in tables["posts"]:
        record["Body"] = '<p>"Ünïcode" &\nmore</p>'
        if is_piped and record["Tags"]:
            record["Tags"] = record["Tags"].replace("<", "|", 1).replace("<", "").replace(">", "|")
    write_dump(encoding, **{name: [row(**r) for r in rows] for name, rows in tables.items()})
    called = nlsql_cli("data", "stackexchange", "dump", "--out", "forum.sqlite", "--format", "json")
    assert called.json["rows"] == {name: len(rows) for name, rows in tables.items()}
    gold = [question["gold_sql"] for question in read_jsonl(demo.gold)]
    assert len(gold) == 30
    everything = [f"SELECT * FROM {table}" for table in TABLES]
    for sql in (*gold, *everything, "SELECT sql FROM sqlite_master"):
        assert query(sql) == query(sql, demo.database)


def test_what_refers_to_deleted_posts_and_users_is_mended_and_counted():
    write_dump(
        users=[row(Id=-1, Reputation=1, CreationDate=WHEN, Location="")],
        posts=[
            post(1, OwnerUserId=-1, AcceptedAnswerId=90),
            post(2, 2, OwnerUserId=91, ParentId=92, AnswerCount=0),
            post(3, 5),
        ],
        votes=[
            row(Id=n, PostId=target, VoteTypeId=5, UserId=91, CreationDate="2021-03-04")
            for n, target in enumerate([1, 3, 93])
        ],
    )
    assert load().repairs == {
        "other_posts": 1,
        "votes_without_post": 2,
        "absent_owners": 1,
        "absent_questions": 1,
        "absent_accepted_answers": 1,
        "absent_voters": 1,
    }
    assert query("PRAGMA foreign_key_check") == []
    assert query("SELECT Id, OwnerUserId, AnswerCount FROM posts") == [
        (1, -1, None),
        (2, None, None),
    ]
    assert query("SELECT CreationDate FROM votes") == [("2021-03-04T00:00:00.000",)]
    assert query("SELECT Location FROM users") == [(None,)]
    printed = nlsql_cli("data", "stackexchange", "dump", "--out", "again.sqlite").out
    assert "2  votes left out" in printed


def test_control_characters_are_replaced_wherever_a_read_ends():
    write_dump(posts=[post(1, Title="@").replace("@", "&#x1B;x" * 300_000 + "&#xA;&amp;#x0;")])
    load()
    assert query("SELECT Title FROM posts") == [("\ufffdx" * 300_000 + "\n&#x0;",)]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (post(1), "duplicate_key"),
        (post(None), "missing_field"),
        (post(2, Score="many"), "wrong_type"),
        (post(2**63), "wrong_type"),
        (post(2, CreationDate="yesterday"), "wrong_type"),
        (post(2, Tags="sql, json"), "wrong_type"),
        ('<row Id="&unknown;" />', "invalid_xml"),
        ("<row><row /></row>", "unknown_format"),
        (post(2, Body="x" * 9_000_000), "too_large"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_row_is_named_by_file_and_line(line, reason):
    write_dump(posts=[post(1), line, post(3)])
    assert refusal() == (reason, "Posts.xml", 4)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('<!DOCTYPE votes [<!ENTITY a "a"><!ENTITY b "&a;&a;">]><votes>&b;</votes>', "unsafe_xml"),
        ('<!DOCTYPE votes [<!ENTITY a SYSTEM "Users.xml">]><votes>&a;</votes>', "unsafe_xml"),
        ('<!DOCTYPE votes SYSTEM "votes.dtd"><votes />', "unsafe_xml"),
        ('<?xml version="1.0" encoding="nonsense"?><votes />', "invalid_xml"),
        ('<votes><row Id="1', "invalid_xml"),
        ("", "invalid_xml"),
        ("<badges />", "unknown_format"),
    ],
)
def test_a_fault_in_the_last_file_leaves_no_database(text, reason):
    write_dump(posts=[post(1)])
    Path("dump/Votes.xml").write_text(text)
    assert refusal() == (reason, "Votes.xml", 1)


def test_every_file_is_needed_and_nothing_is_overwritten():
    write_dump()
    Path("dump/Tags.xml").unlink()
    assert refusal() == ("missing_file", "Tags.xml", None)
    write_dump()
    load()
    with pytest.raises(nlsql.InputError, match="never overwritten"):
        load()


def test_memory_does_not_grow_with_the_dump():
    write_dump(posts=[post(n, Title="x" * 4000) for n in range(5000)])
    tracemalloc.start()
    try:
        assert load().rows["posts"] == 5000
        assert tracemalloc.get_traced_memory()[1] < Path("dump/Posts.xml").stat().st_size / 4
    finally:
        tracemalloc.stop()
