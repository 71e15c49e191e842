"""Loads a Stack Exchange site into the demo's schema."""

import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from nlsql.console.document import Block, Heading, Table
from nlsql.datasets.dump import XmlRow, read_rows
from nlsql.demo.forum import SCHEMA
from nlsql.errors import InputError, StrPath
from nlsql.files.disk import already_exists, temporary_beside

_FILES = {"users": "Users.xml", "posts": "Posts.xml", "tags": "Tags.xml", "votes": "Votes.xml"}

# A dump omits deleted posts and accounts, but not what points at them. The order matters.
_REPAIRS = {
    "other_posts": (
        "posts left out, as neither question nor answer",
        "DELETE FROM posts WHERE PostTypeId NOT IN (1, 2)",
    ),
    "votes_without_post": (
        "votes left out, as their post is absent",
        "DELETE FROM votes WHERE PostId NOT IN (SELECT Id FROM posts)",
    ),
    **{
        name: (
            f"{table}.{column} set to NULL, as absent from {target}",
            f"UPDATE {table} SET {column} = NULL "
            f"WHERE {column} IS NOT NULL AND {column} NOT IN (SELECT Id FROM {target})",
        )
        for name, table, column, target in (
            ("absent_owners", "posts", "OwnerUserId", "users"),
            ("absent_questions", "posts", "ParentId", "posts"),
            ("absent_accepted_answers", "posts", "AcceptedAnswerId", "posts"),
            ("absent_voters", "votes", "UserId", "users"),
        )
    },
}
_ONLY_ON_QUESTIONS = ("ViewCount", "AnswerCount", "Title", "Tags")
_ANSWER = "2"
_ANGLED_TAGS = re.compile(r"(<[^<>|]+>)+")
_PIPED_TAGS = re.compile(r"\|([^<>|]+\|)+")


@dataclass(frozen=True)
class Site:
    database: Path
    rows: Mapping[str, int]
    """By table."""
    repairs: Mapping[str, int]
    """The rows that were left out or changed to fit the schema, by cause."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"database": str(self.database)}

    def blocks(self) -> Iterator[Block]:
        yield Heading(f"Wrote {self.database}")
        repairs = [(rows, _REPAIRS[name][0]) for name, rows in self.repairs.items() if rows]
        yield Table(["", ""], [*((rows, name) for name, rows in self.rows.items()), *repairs], ">")


def load_stackexchange(
    dump: StrPath, *, out: StrPath, progress: Callable[[int, int], None] | None = None
) -> Site:
    """Loads the folder's four XML files into a new SQLite database, in bounded memory.

    The database appears whole or not at all, never in place of a file, and all of its references
    hold. `progress` takes the bytes read and the bytes in all.
    """
    out = Path(out)
    files = {table: Path(dump, name) for table, name in _FILES.items()}
    done, total = 0, sum(map(_size, files.values()))

    def advance(size: int) -> None:
        nonlocal done
        done += size
        if progress:
            progress(done, total)

    if out.exists():
        raise already_exists(out)
    temporary = temporary_beside(out)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(temporary)) as db, db:
            repairs = _fill(db, files, advance)
            rows = {t: db.execute(f"SELECT COUNT(*) FROM {t}").fetchone()[0] for t in files}
        temporary.replace(out)
    except OSError as error:
        raise InputError.unwritable(out, error) from error
    except sqlite3.OperationalError as error:
        raise InputError("unwritable_file", f"cannot be written: {error}", file=out) from error
    finally:
        with suppress(OSError):
            temporary.unlink()
    return Site(out, rows, repairs)


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        cause = "no such file; give the folder that the site's .7z archive was unpacked into"
        raise InputError("missing_file", cause, file=path) from None
    except OSError as error:
        raise InputError.unreadable(path, error) from error


def _fill(
    db: sqlite3.Connection, files: Mapping[str, Path], advance: Callable[[int], None]
) -> dict[str, int]:
    # A failed load is deleted, so it needs no journal.
    db.executescript(f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -32768; BEGIN; {SCHEMA}")
    # An index is built much faster by one sort than row by row.
    listed = "SELECT name, sql FROM sqlite_master WHERE type = 'index' AND sql IS NOT NULL"
    indexes = dict(db.execute(listed))
    for name in indexes:
        db.execute(f"DROP INDEX {name}")
    for table, path in files.items():
        _insert(db, table, path, read_rows(path, table, advance))
    repairs = {name: db.execute(sql).rowcount for name, (_, sql) in _REPAIRS.items()}
    for definition in indexes.values():
        db.execute(definition)
    return repairs


class _Column(NamedTuple):
    name: str
    is_required: bool
    parse: Callable[[str], object]
    form: str


def _columns(db: sqlite3.Connection, table: str) -> Iterator[_Column]:
    """The schema has the dump's own names, so it alone says what is read."""
    for _, name, kind, not_null, _, is_key in db.execute(f"PRAGMA table_info({table})"):
        is_required = bool(not_null or is_key)
        if kind == "INTEGER":
            yield _Column(name, is_required, _integer, "a whole number")
        elif name.endswith("Date"):
            yield _Column(name, is_required, _timestamp, "a time like 2021-03-04T10:11:12.000")
        elif name == "Tags":
            yield _Column(name, is_required, _tags, "written as <a><b> or |a|b|")
        else:
            yield _Column(name, is_required, str, "text")


def _insert(db: sqlite3.Connection, table: str, path: Path, rows: Iterable[XmlRow]) -> None:
    columns, line = list(_columns(db, table)), 0

    def values() -> Iterator[list[object]]:
        nonlocal line
        for row in rows:
            line = row.line
            yield _values(row, columns, path)

    try:
        db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", values())
    except sqlite3.IntegrityError as error:
        column = str(error).rpartition(".")[2]
        cause = f"an earlier row has the same {column}"
        raise InputError("duplicate_key", cause, file=path, line=line, column=column) from None


def _values(row: XmlRow, columns: Iterable[_Column], path: Path) -> list[object]:
    line, attributes = row
    if attributes.get("PostTypeId") == _ANSWER:
        attributes = attributes | dict.fromkeys(_ONLY_ON_QUESTIONS, "")
    values = []
    for name, is_required, parse, form in columns:
        text = attributes.get(name)
        if is_required and not text:
            cause = f"the row has no {name}"
            raise InputError("missing_field", cause, file=path, line=line, column=name)
        try:
            values.append(parse(text) if text else None)
        except ValueError:
            cause = f"{name} must be {form}"
            raise InputError("wrong_type", cause, file=path, line=line, column=name) from None
    return values


def _integer(text: str) -> int:
    number = int(text)
    if number.bit_length() > 63:
        raise ValueError
    return number


def _timestamp(text: str) -> str:
    moment = datetime.fromisoformat(text)
    if moment.utcoffset():
        raise ValueError
    return moment.isoformat(timespec="milliseconds").removesuffix("+00:00")


def _tags(text: str) -> str:
    if _PIPED_TAGS.fullmatch(text):
        return f"<{text[1:-1].replace('|', '><')}>"
    if not _ANGLED_TAGS.fullmatch(text):
        raise ValueError
    return text
