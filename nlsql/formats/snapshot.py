"""Writes frozen snapshots. The Rust core reads them; `docs/snapshots.md` describes them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import orjson

from nlsql import _compare
from nlsql.formats.disk import replacing

HEADER_MARK = "nlsql_snapshot"

ANSWER_FIELDS = ("frozen", "rows", "error", "error_kind")
"""What came of running a query. On a question they describe the gold, with the prefix `gold_`."""


def write_snapshot(
    path: Path, header: Mapping[str, object], questions: Iterable[Mapping[str, object]]
) -> None:
    """Writes the whole snapshot or nothing. `header` gives the number of questions."""

    def first_line(checksum: int) -> bytes:
        marks = {HEADER_MARK: _compare.FORMAT_VERSION, "checksum": f"{checksum:032x}"}
        return _line({**marks, **header})

    with replacing(path, durable=False) as file:
        file.write(first_line(checksum := 0))
        for question in questions:
            line = _line(question)
            checksum = _compare.add_to_checksum(checksum, line)
            file.write(line)
        file.seek(0)
        file.write(first_line(checksum))


def thawed(
    records: Iterable[dict[str, Any]], header: Mapping[str, object] | None
) -> Iterable[dict[str, Any]]:
    """A frozen snapshot's questions without what our engines made of them, ready to run again.

    What was executed elsewhere stays, since it cannot be had again.
    """
    for record in records:
        if header is not None:
            _thaw(record, "gold_")
            for candidate in record["candidates"]:
                _thaw(candidate, "")
        yield record


def _thaw(answer: dict[str, Any], prefix: str) -> None:
    if not answer.pop(prefix + "given", False):
        for field in ANSWER_FIELDS:
            answer.pop(prefix + field, None)
        if not prefix and "raw" in answer:
            answer["sql"] = answer.pop("raw")


def _line(record: Mapping[str, object]) -> bytes:
    try:
        return orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)
    except orjson.JSONEncodeError:
        return orjson.dumps(_encodable(record), option=orjson.OPT_APPEND_NEWLINE)


def _encodable(value: object, depth: int = 0) -> object:
    """Python's JSON reader accepts three things that orjson will not write."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, int) and not isinstance(value, bool):
        return orjson.Fragment(str(value))
    if depth > 64:
        return "(nested too deeply)"
    if isinstance(value, Mapping):
        return {_encodable(key): _encodable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_encodable(item, depth + 1) for item in value]
    return value
