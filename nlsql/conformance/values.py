"""Checks that values reach a snapshot unchanged, and that queries read a pinned clock."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from nlsql.conformance.subject import Subject, require_equal, rows_of

# For each type: a query, and its one row as a snapshot writes it.
_TYPES: dict[str, tuple[str, list[object]]] = {
    "null": ("SELECT NULL AS a, CAST(NULL AS BIGINT) AS b", [None, None]),
    "boolean": ("SELECT TRUE AS a, FALSE AS b", [True, False]),
    "integer": (
        "SELECT 9223372036854775807 AS a, -9007199254740993 AS b",
        [2**63 - 1, -(2**53) - 1],
    ),
    "float": ("SELECT CAST('0.30000000000000004' AS DOUBLE) AS a", [0.1 + 0.2]),
    "decimal": (
        "SELECT CAST('-12345678901234567890.123456789' AS DECIMAL(38, 9)) AS a",
        [{"$decimal": "-12345678901234567890.123456789"}],
    ),
    "text": ("SELECT 'é😀 ' AS a, '' AS b, '1' AS c", ["é😀 ", "", "1"]),
    "binary": ("SELECT UNHEX('00ff') AS a", [{"$blob": "00ff"}]),
    "date": ("SELECT CAST('2024-02-29' AS DATE) AS a", [{"$date": "2024-02-29"}]),
    "timestamp": (
        "SELECT CAST('2024-02-29 12:00:00.123456' AS TIMESTAMP(6)) AS a",
        [{"$timestamp": "2024-02-29T12:00:00.123456"}],
    ),
    "timestamp_with_zone": (
        "SELECT CAST('2024-02-29 12:00:00+09:00' AS TIMESTAMPTZ) AS a",
        [{"$timestamp": "2024-02-29T03:00:00+00:00"}],
    ),
    "array": ("SELECT [2, 1, 2] AS a", [[2, 1, 2]]),
    "struct": ("SELECT {'x': 1, 'y': 'b'} AS a", [{"x": 1, "y": "b"}]),
}
_DOCUMENT = {"a": [1, "b"], "c": 2**53 + 1}
_MOMENT = datetime(2024, 2, 11, 20, tzinfo=UTC)


def _keeps_type(name: str, subject: Subject) -> None:
    sql, row = _TYPES[name]
    [question] = subject.freeze(subject.spelt(name, sql), gold_rows=[row]).questions
    [answer] = question.candidates
    if rows_of(answer).digests != rows_of(question.gold).digests:
        raise AssertionError(f"{answer.sql}: expected {[row]}, but got {rows_of(answer).values()}")


def _nanoseconds(subject: Subject) -> None:
    """With a zone or without."""
    sql = "SELECT CAST('2024-02-29 12:00:00.123456789' AS TIMESTAMP(9)) AS a"
    [[cell]] = subject.rows(sql := subject.spelt("nanoseconds", sql)).values()
    if not (isinstance(cell, dict) and ":00.123456789" in cell.get("$timestamp", "")):
        raise AssertionError(f"{sql}: expected a timestamp to the nanosecond, but got {cell}")


def _json(subject: Subject) -> None:
    """A document may come as its value or as its text."""
    sql = subject.spelt("json", f"SELECT JSON('{json.dumps(_DOCUMENT)}') AS a")
    [[cell]] = subject.rows(sql).values()
    require_equal(sql, json.loads(cell) if isinstance(cell, str) else cell, _DOCUMENT)


def _as_of(subject: Subject) -> None:
    sql = subject.spelt("as_of", "SELECT CURRENT_DATE AS a, CURRENT_TIMESTAMP AS b")
    [row] = subject.rows(sql, as_of=_MOMENT, timezone="UTC").values()
    require_equal(sql, [*map(_time, row)], [_MOMENT.replace(hour=0), _MOMENT])


def _timezone(subject: Subject) -> None:
    """In Tokyo it is already the next day."""
    sql = subject.spelt("timezone", "SELECT CURRENT_DATE AS a")
    [[cell]] = subject.rows(sql, as_of=_MOMENT, timezone="Asia/Tokyo").values()
    require_equal(sql, _time(cell), _MOMENT.replace(day=12, hour=0))


def _time(cell: object) -> datetime:
    """A date or a timestamp, or the text of one."""
    match cell:
        case str(text) | {"$date": text} | {"$timestamp": text}:
            time = datetime.fromisoformat(text)
        case _:
            raise AssertionError(f"expected a date or a timestamp, but got {cell}")
    return time if time.tzinfo else time.replace(tzinfo=UTC)


CHECKS: dict[str, Callable[[Subject], None]] = {
    **{name: partial(_keeps_type, name) for name in _TYPES},
    "nanoseconds": _nanoseconds,
    "json": _json,
    "as_of": _as_of,
    "timezone": _timezone,
}
