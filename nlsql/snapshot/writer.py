"""Writes frozen snapshots. The Rust core reads them; `docs/snapshots.md` describes them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import orjson

from nlsql import _core
from nlsql.errors import InputError
from nlsql.files.disk import replacing
from nlsql.wording import as_unicode

HEADER_MARK = "nlsql_snapshot"
TOOL = {"name": "nlsql-gate", "version": _core.VERSION}

ANSWER_FIELDS = (
    *("frozen", "rows", "error", "error_kind", "executed_sql", "on_suite", "time_ratio"),
    "suspect",
)
"""What came of running a query. On a question they describe the gold, with the prefix `gold_`."""


def write_snapshot(
    path: Path, header: Mapping[str, object], questions: Iterable[Mapping[str, object]]
) -> None:
    """Writes the whole snapshot or nothing. `header` gives the number of questions."""

    def first_line(checksum: int) -> bytes:
        marks = {HEADER_MARK: _core.FORMAT_VERSION, "checksum": f"{checksum:032x}"}
        return _line({**marks, **header})

    with replacing(path, durable=False) as file:
        file.write(first_line(0))
        checksum = _core.add_to_checksum(0, first_line(0))
        for question in questions:
            line = _line(question)
            if len(line) > _core.MAX_LINE_BYTES:
                raise _too_long(path, question)
            checksum = _core.add_to_checksum(checksum, line)
            file.write(line)
        file.seek(0)
        file.write(first_line(checksum))


def _too_long(path: Path, question: Mapping[str, object]) -> InputError:
    """The line could never be read back."""
    name, mebibytes = question.get("question_id"), _core.MAX_LINE_BYTES >> 20
    cause = (
        f"question {name} would take a line of more than {mebibytes} MiB; "
        "lower --keep-rows, or give it fewer candidates"
    )
    return InputError("too_large", cause, file=path, question_id=name)


def is_frozen(value: object) -> bool:
    """Whether a `frozen` field is ours, and not a user's field of that name."""
    return isinstance(value, dict) and "digests" in value


def has_answer(answer: Mapping[str, Any], prefix: str = "") -> bool:
    """Whether it already has a result or an error, so that nothing need run."""
    return (
        answer.get(prefix + "rows") is not None
        or bool(answer.get(prefix + "error"))
        or (prefix + "frozen" in answer and is_frozen(answer[prefix + "frozen"]))
    )


def holds_frozen(record: Mapping[str, Any]) -> bool:
    """Whether this is a line of a frozen snapshot."""
    candidates = record.get("candidates")
    return isinstance(candidates, list) and (
        is_frozen(record.get("gold_frozen"))
        or any(isinstance(c, dict) and is_frozen(c.get("frozen")) for c in candidates)
    )


def thawed(
    records: Iterable[dict[str, Any]], header: Mapping[str, object] | None
) -> Iterable[dict[str, Any]]:
    """A frozen snapshot's questions without what our engines made of them, ready to run again.

    What was executed elsewhere stays, since it cannot be had again.
    """
    for record in records:
        if header is not None:
            _thaw(record, "gold_")
            for gold in record.get("gold_alternatives") or ():
                _thaw(gold, "")
            first_pass = record.get("first_pass")
            attempts = [first_pass] if isinstance(first_pass, dict) else []
            for candidate in (*record["candidates"], *attempts):
                if not candidate.get("given") and _was_replaced(candidate, header):
                    candidate["sql"] = candidate.pop("raw")
                _thaw(candidate, "")
        yield record


def _thaw(answer: dict[str, Any], prefix: str) -> None:
    if not answer.pop(prefix + "given", False):
        for field in ANSWER_FIELDS:
            answer.pop(prefix + field, None)


def _was_replaced(candidate: Mapping[str, Any], header: Mapping[str, object]) -> bool:
    """Whether `raw` holds the prediction as it was given, and is not the user's own field."""
    if "sql" not in candidate:
        return "raw" in candidate and candidate.get("error_kind") == "not_sql"
    raw, sql = candidate.get("raw"), candidate["sql"]
    if not header["extract"] or not isinstance(raw, str):
        return False
    # An older extractor may have taken another part of a fenced reply.
    return _core.extract_sql(raw, False)[0] == sql or (_core.is_fenced(raw) and str(sql) in raw)


def _line(record: Mapping[str, object]) -> bytes:
    try:
        return orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)
    except orjson.JSONEncodeError:
        return orjson.dumps(_encodable(record), option=orjson.OPT_APPEND_NEWLINE)


def _encodable(value: object, depth: int = 0) -> object:
    """Python's JSON reader accepts three things that orjson will not write."""
    if isinstance(value, str):
        return as_unicode(value)
    if isinstance(value, int) and not isinstance(value, bool):
        return orjson.Fragment(str(value))
    if depth > 64:
        return "(nested too deeply)"
    if isinstance(value, Mapping):
        return {_encodable(key): _encodable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_encodable(item, depth + 1) for item in value]
    return value
