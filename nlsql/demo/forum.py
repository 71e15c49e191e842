"""The demo's database: a small, synthetic Q&A forum with Stack Exchange's column names.

The demo's questions and labels depend on these exact rows. Every draw therefore comes from
`Random.random()`, the one method whose sequence Python keeps stable, and goes through plain
arithmetic only: `pow`, `log` and the like may round differently from one platform to the next.
"""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from datetime import datetime, timedelta
from enum import IntEnum
from pathlib import Path
from random import Random
from typing import TypeVar

SCHEMA = """\
CREATE TABLE users (
    Id INTEGER PRIMARY KEY,
    DisplayName TEXT,
    Reputation INTEGER NOT NULL,
    CreationDate TEXT NOT NULL, -- every date reads like 2021-03-04T10:11:12.000
    Location TEXT
);
CREATE TABLE posts (
    Id INTEGER PRIMARY KEY,
    PostTypeId INTEGER NOT NULL, -- 1 question, 2 answer
    ParentId INTEGER REFERENCES posts (Id), -- an answer's question
    AcceptedAnswerId INTEGER REFERENCES posts (Id),
    OwnerUserId INTEGER REFERENCES users (Id), -- NULL if the account was deleted
    CreationDate TEXT NOT NULL,
    ClosedDate TEXT,
    Score INTEGER NOT NULL, -- upvotes minus downvotes
    ViewCount INTEGER, -- this column and those below are NULL on answers
    AnswerCount INTEGER,
    Title TEXT,
    Tags TEXT -- like <sql><indexing>
);
CREATE TABLE tags (
    Id INTEGER PRIMARY KEY,
    TagName TEXT NOT NULL UNIQUE,
    Count INTEGER NOT NULL -- questions with this tag
);
CREATE TABLE votes (
    Id INTEGER PRIMARY KEY,
    PostId INTEGER NOT NULL REFERENCES posts (Id),
    VoteTypeId INTEGER NOT NULL, -- 1 accepted, 2 up, 3 down, 5 favorite, 8 bounty started
    UserId INTEGER REFERENCES users (Id), -- only on favorites and bounties
    CreationDate TEXT NOT NULL, -- the day only: the time is always midnight
    BountyAmount INTEGER
);
CREATE INDEX posts_by_parent ON posts (ParentId);
CREATE INDEX posts_by_owner ON posts (OwnerUserId);
CREATE INDEX votes_by_post ON votes (PostId);
"""

_SEED = 1
_SIGN_UPS_PER_QUESTION = 0.5
_QUESTIONS = 600
_OPENED = datetime(2019, 1, 1)
_DAY = 24 * 60 * 60
_LIFETIME = 1790 * _DAY  # Leaves room for the last answers and votes before 2024.

_MOODS = ("quiet", "brisk", "sleepy", "curious", "tidy", "mossy", "nimble", "fuzzy", "polite")
_ANIMALS = ("otter", "heron", "newt", "lemur", "moth", "walrus", "gecko", "puffin", "yak")
_PLACES = ("Germany", "India", "Canada", "Brazil", "Japan", "Kenya", "Norway", "New Zealand")
_TAGS = (
    *("sql", "postgresql", "sqlite", "mysql", "performance", "indexing", "join", "python"),
    *("transactions", "json", "backup", "replication", "window-functions", "collation"),
)
_OPENINGS = ("How do I speed up", "How can I test", "What can break", "Is it safe to cancel")
_SUBJECTS = ("a bulk import", "a nightly export", "a schema change", "a recursive query")
_SETTINGS = ("in production", "on a large table", "after an upgrade", "under load", "on a replica")

_T = TypeVar("_T")
_Row = dict[str, int | str | None]


class _Vote(IntEnum):
    ACCEPTED = 1
    UP = 2
    DOWN = 3
    FAVORITE = 5
    BOUNTY_START = 8


def build_forum(path: Path) -> None:
    """Create the forum at `path`, which must not exist yet. The rows are the same everywhere."""
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(f"BEGIN; {SCHEMA}")
        _Forum(db).populate()


def _timestamp(seconds: int) -> str:
    return (_OPENED + timedelta(seconds=seconds)).isoformat(timespec="milliseconds")


class _Forum:
    """Plays out the forum's history. Times are seconds since it opened."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.random = Random(_SEED).random
        self.members: list[int] = []

    def populate(self) -> None:
        for number in range(_QUESTIONS):
            now = number * _LIFETIME // _QUESTIONS + self.below(2 * _DAY)
            if self.chance(_SIGN_UPS_PER_QUESTION) or not self.members:
                self.sign_up(now)
            self.ask(now + 60)
        for tag in _TAGS:
            count = "SELECT COUNT(*) FROM posts WHERE instr(Tags, ?)"
            (uses,) = self.db.execute(count, (f"<{tag}>",)).fetchone()
            self.insert("tags", {"TagName": tag, "Count": uses})

    def sign_up(self, now: int) -> None:
        user: _Row = {
            "DisplayName": f"{self.pick(_MOODS)}_{self.pick(_ANIMALS)}_{len(self.members) + 1}",
            "Reputation": 101 if self.chance(0.3) else 1,
            "CreationDate": _timestamp(now),
            "Location": self.favour_first(_PLACES) if self.chance(0.7) else None,
        }
        self.members.append(self.insert("users", user))

    def ask(self, now: int) -> None:
        tags = dict.fromkeys(self.favour_first(_TAGS) for _ in range(1 + self.below(3)))
        answer_count = self.pick((0, 1, 1, 1, 2, 2, 3)) if self.chance(0.97) else 4 + self.below(5)
        upvotes = self.long_tail()
        details: _Row = {
            "PostTypeId": 1,
            "ClosedDate": _timestamp(now + 3 * _DAY) if self.chance(0.06) else None,
            "ViewCount": 10 + self.below(400) + upvotes * (50 + self.below(200)),
            "AnswerCount": answer_count,
            "Title": f"{self.pick(_OPENINGS)} {self.pick(_SUBJECTS)} {self.pick(_SETTINGS)}?",
            "Tags": "".join(f"<{tag}>" for tag in tags),
        }
        question = self.post(now, upvotes, details)
        answers = [
            self.post(
                now + 300 + self.below(2 * _DAY),
                self.long_tail(),
                {"PostTypeId": 2, "ParentId": question},
            )
            for _ in range(answer_count)
        ]
        if answers and self.chance(0.6):
            accepted = self.favour_first(answers)
            accept = "UPDATE posts SET AcceptedAnswerId = ? WHERE Id = ?"
            self.db.execute(accept, (accepted, question))
            self.vote(accepted, _Vote.ACCEPTED, now + 3 * _DAY)
        for fan in dict.fromkeys(self.pick(self.members) for _ in range(upvotes // 5)):
            self.vote(question, _Vote.FAVORITE, now, user=fan)
        if self.chance(0.08):
            bounty = self.favour_first((50, 100, 150, 200, 500))
            self.vote(question, _Vote.BOUNTY_START, now, self.favour_first(self.members), bounty)

    def post(self, now: int, upvotes: int, details: _Row) -> int:
        """Add a post with its up and down votes, and credit its owner."""
        owner = self.favour_first(self.members) if self.chance(0.97) else None
        downvotes = 1 + self.below(3) if self.chance(0.12) else 0
        row: _Row = {
            "OwnerUserId": owner,
            "CreationDate": _timestamp(now),
            "Score": upvotes - downvotes,
        }
        post = self.insert("posts", row | details)
        for kind in [_Vote.UP] * upvotes + [_Vote.DOWN] * downvotes:
            self.vote(post, kind, now)
        credit = "UPDATE users SET Reputation = max(1, Reputation + ?) WHERE Id = ?"
        self.db.execute(credit, (10 * upvotes - 2 * downvotes, owner))
        return post

    def vote(
        self, post: int, kind: _Vote, after: int, user: int | None = None, bounty: int | None = None
    ) -> None:
        day = after // _DAY + 1 + self.below(21)
        vote: _Row = {
            "PostId": post,
            "VoteTypeId": kind.value,
            "UserId": user,
            "CreationDate": _timestamp(day * _DAY),
            "BountyAmount": bounty,
        }
        self.insert("votes", vote)

    def insert(self, table: str, row: _Row) -> int:
        sql = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
        row_id = self.db.execute(sql, tuple(row.values())).lastrowid
        assert row_id is not None
        return row_id

    def below(self, limit: int) -> int:
        return int(self.random() * limit)

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def pick(self, options: Sequence[_T]) -> _T:
        return options[self.below(len(options))]

    def favour_first(self, options: Sequence[_T]) -> _T:
        return options[int(self.random() * self.random() * len(options))]

    def long_tail(self) -> int:
        """Mostly 0 to 3, and above 50 about once in a hundred draws."""
        return int(1 / (self.random() + 0.01) - 1)
