"""Reads a system's answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from nlsql import _core
from nlsql.errors import InputError
from nlsql.importers import fields
from nlsql.importers.source import Record, Shape, Source
from nlsql.importers.spider2 import read_submission
from nlsql.importers.stored import stored_error
from nlsql.names import Names
from nlsql.snapshot.writer import has_answer
from nlsql.wording import as_unicode

_BIRD_MARK = "----- bird -----"


@dataclass(slots=True)
class Prediction:
    key: str | None
    """What the file keeps it under: an id, or in a keyed file perhaps a position."""
    db_id: str | None
    candidates: list[Record]
    record: Record
    """Every field of its record, under a snapshot's names."""


class Predictions(NamedTuple):
    source: Source
    entries: Sequence[Prediction]


def read_predictions(path: Path, mapping: Names | None = None) -> Predictions:
    """Reads BIRD's keyed JSON, one query a line, or records (the plain snapshot among them)."""
    if path.is_dir():
        source = read_submission(path)
        records = list(source.entries)
    else:
        source, records = fields.read_fields(path, fields.PREDICTION, mapping)
    if source.shape is Shape.RECORDS:
        entries = [_from_record(source, at, record) for at, record in enumerate(records)]
    else:
        keys: Sequence[str | None] = source.keys or [None] * len(source.entries)
        entries = list(map(_from_value, keys, source.entries))
    if not entries:
        raise InputError("no_predictions", "has no predictions", file=path)
    if not any(_could_be_answer(entry) for entry in entries):
        cause = (
            "holds no SQL text, so it is not a prediction file that nlsql knows; "
            "say where the SQL is with --field sql=PATH"
        )
        raise InputError("unknown_format", cause, file=path)
    return Predictions(source, entries)


def split_bird_suffix(value: Any) -> tuple[Any, str | None]:
    """Splits `SQL<tab>----- bird -----<tab>db_id`; the suffix may be absent."""
    if not isinstance(value, str):
        return value, None
    sql, mark, db_id = value.rpartition(_BIRD_MARK)
    if not mark or len(words := db_id.split()) > 1:
        return value, None
    return sql.removesuffix("\t"), words[0] if words else None


def _could_be_answer(entry: Prediction) -> bool:
    return not any(isinstance(c.get("sql"), dict | list) for c in entry.candidates[:1])


def _from_value(key: str | None, value: Any) -> Prediction:
    sql, db_id = split_bird_suffix(value)
    return Prediction(key and key.strip(), db_id, [{"sql": sql}], {})


def _from_record(source: Source, position: int, record: Record) -> Prediction:
    db_id = fields.name_in(source, position, record, "db_id")
    error = stored_error(record)
    if "candidates" in record:
        candidates = _checked(source, position, record["candidates"])
    elif "prediction" in record:
        sql, suffix = split_bird_suffix(record["prediction"])
        candidates, db_id = [{"sql": sql}], db_id or suffix
    elif error:
        candidates = []
    else:
        cause = (
            "the record has no prediction: expected a field such as candidates or predicted_sql; "
            "name another with --field sql=PATH"
        )
        raise source.error(position, "missing_field", cause, field="candidates")
    # With no SQL, a recorded error is an accident, which must not pass for an abstention.
    if error and all(map(_is_empty, candidates)):
        candidates = [{**candidate, "error": error} for candidate in candidates or [{}]]
    return Prediction(
        fields.name_in(source, position, record, "question_id"), db_id, candidates, record
    )


def _is_empty(candidate: Record) -> bool:
    if candidate.get("id") is not None or has_answer(candidate):
        return False
    return _core.is_blank(as_unicode(str(candidate.get("sql") or "")))


def _checked(source: Source, position: int, candidates: Any) -> list[Record]:
    if not isinstance(candidates, list) or not all(isinstance(c, dict) for c in candidates):
        cause = 'candidates must be a list of objects, as in [{"sql": "SELECT 1"}]'
        raise source.error(position, "wrong_type", cause, field="candidates")
    for candidate in candidates:
        if "id" in candidate:
            candidate["id"] = fields.name_in(source, position, candidate, "id")
        if "sql" not in candidate and candidate.get("id") is None and not has_answer(candidate):
            cause = 'a candidate needs "sql", "id", "rows" or "error"'
            raise source.error(position, "missing_field", cause, field="sql")
    return candidates
