import hashlib
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from importlib.resources import files

import pytest

from nlsql.demo.forum import build_forum

QUESTIONS = [
    json.loads(line)
    for line in files("nlsql.demo").joinpath("questions.jsonl").read_text("utf-8").splitlines()
]


@pytest.fixture(scope="module")
def forum(tmp_path_factory: pytest.TempPathFactory) -> Iterator[sqlite3.Connection]:
    path = tmp_path_factory.mktemp("demo") / "forum.sqlite"
    build_forum(path)
    with closing(sqlite3.connect(path)) as db:
        yield db


def test_rows_are_the_same_everywhere(forum: sqlite3.Connection) -> None:
    # If the rows change on purpose, check the demo's questions and labels before repinning.
    rows = [
        forum.execute(f"SELECT * FROM {table} ORDER BY Id").fetchall()
        for table in ("users", "posts", "tags", "votes")
    ]
    digest = hashlib.sha256(json.dumps(rows).encode()).hexdigest()
    assert digest == "5b64d882e2de1d028f9d8629995842bd5e5f0804300d465a83fd6704ec68ac59"


def test_foreign_keys_hold(forum: sqlite3.Connection) -> None:
    assert forum.execute("PRAGMA foreign_key_check").fetchall() == []


CONTRADICTIONS = {
    "score": """
        SELECT Id FROM posts AS p WHERE Score !=
            (SELECT TOTAL(VoteTypeId = 2) - TOTAL(VoteTypeId = 3) FROM votes WHERE PostId = p.Id)
    """,
    "answer count": """
        SELECT Id FROM posts AS q WHERE PostTypeId = 1
            AND AnswerCount IS NOT (SELECT COUNT(*) FROM posts WHERE ParentId = q.Id)
    """,
    "tag count": """
        SELECT Id FROM tags WHERE Count !=
            (SELECT COUNT(*) FROM posts WHERE Tags LIKE '%<' || TagName || '>%')
    """,
    "accepted answer": """
        SELECT q.Id FROM posts AS q JOIN posts AS a ON a.Id = q.AcceptedAnswerId
        WHERE a.ParentId IS NOT q.Id OR a.Id NOT IN (SELECT PostId FROM votes WHERE VoteTypeId = 1)
    """,
    "sign-up date": """
        SELECT p.Id FROM posts AS p JOIN users AS u ON u.Id = p.OwnerUserId
        WHERE p.CreationDate < u.CreationDate
    """,
}


@pytest.mark.parametrize("fact", CONTRADICTIONS)
def test_stored_facts_agree_with_the_rows_behind_them(forum: sqlite3.Connection, fact: str) -> None:
    assert forum.execute(CONTRADICTIONS[fact]).fetchall() == []


@pytest.mark.parametrize(
    "gold_sql", [pytest.param(q["gold_sql"], id=q["question_id"]) for q in QUESTIONS]
)
def test_every_gold_query_returns_a_few_rows(forum: sqlite3.Connection, gold_sql: str) -> None:
    rows = forum.execute(gold_sql).fetchall()
    assert 1 <= len(rows) <= 25
    assert all(None not in row for row in rows)
