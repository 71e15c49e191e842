"""Reads a system's answers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_args

from nlsql import _core
from nlsql.errors import InputError
from nlsql.importers import fields
from nlsql.importers.record import answer_of, question_in
from nlsql.importers.sniff import is_sql, sql_fields
from nlsql.importers.source import Record, Shape, Source
from nlsql.importers.spider2 import read_submission
from nlsql.names import Names
from nlsql.snapshot.model import Kind, Question
from nlsql.snapshot.notes import notes_of
from nlsql.sql.extract import extract
from nlsql.wording import as_unicode, some

_BIRD_MARK = "----- bird -----"
_OF_A_REPLY = ("text", "kind")
_GOLD_RESULTS = ("gold_rows", "gold_alternatives", "gold_error")


class Predictions(NamedTuple):
    source: Source
    entries: Sequence[Question]
    """Each `id` is what the file keeps it under: an id, perhaps a position, or nothing."""


def read_predictions(
    path: Path, mapping: Names | None = None, *, with_gold: bool = True, is_for_suite: bool = False
) -> Predictions:
    """Reads BIRD's keyed JSON, one query a line, or records (the plain snapshot among them).

    Unless `with_gold`, the gold comes from elsewhere, and of the records' own only its SQL is read.
    `is_for_suite` says that this gold has questions with `expect`.
    """
    if path.is_dir():
        source = read_submission(path)
        records = list(source.entries)
    else:
        source, records = fields.read_fields(path, fields.PREDICTION, mapping)
    if source.shape is Shape.RECORDS:
        records = records if with_gold else list(map(_without_gold, records))
        if is_for_suite or _has_replies(source, records):
            records = list(map(_with_reply, records))
        entries = [_from_record(source, at, record) for at, record in enumerate(records)]
    else:
        entries = list(map(_from_value, source.keys or [""] * len(source.entries), source.entries))
    if not entries:
        raise InputError("no_predictions", "has no predictions", file=path)
    if not any(_could_be_answer(entry, takes_prose=is_for_suite) for entry in entries):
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


def _could_be_answer(entry: Question, *, takes_prose: bool) -> bool:
    first = entry.candidates[0] if entry.candidates else None
    if first is None or first.sql is not None or not isinstance(first.reply, dict | list):
        return True
    problem = extract(first.reply).problem
    return problem is None or (takes_prose and problem == _core.NO_SQL)


def _from_value(key: str, value: Any) -> Question:
    sql, db_id = split_bird_suffix(value)
    return Question(id=key.strip(), db_id=db_id and as_unicode(db_id), candidates=(answer_of(sql),))


def _without_gold(record: Record) -> Record:
    is_text = isinstance(record.get("gold_sql"), str)
    left_out = _GOLD_RESULTS if is_text else (*_GOLD_RESULTS, "gold_sql")
    return {key: value for key, value in record.items() if key not in left_out}


def _has_replies(source: Source, records: Sequence[Record]) -> bool:
    """Whether `text` and `kind` are a reply's. In a benchmark's file they may be the question's."""
    if not set(source.mapped).isdisjoint(_OF_A_REPLY) or any(r.get("expect") for r in records):
        return True
    without_sql = [r for r in records if "prediction" not in r and "candidates" not in r]
    has_sql = len(without_sql) < len(records)
    return any(
        record.get("kind") in get_args(Kind)
        or is_sql(record.get("text"))
        or (has_sql and record.get("text") and not _core.reported_error(notes_of(record)))
        for record in without_sql
    )


def _with_reply(record: Record) -> Record:
    """A flat record's `text` and `kind`, moved to its one candidate."""
    said = fields.values_of(record, _OF_A_REPLY)
    rest = {key: value for key, value in record.items() if key not in said}
    if not said or "candidates" in rest or ("prediction" not in rest and _other_sql(rest)):
        return record
    reply = {_core.column_key(key): value for key, value in said.items() if value not in (None, "")}
    sql, db_id = split_bird_suffix(rest.pop("prediction", ""))
    sql = "" if sql is None and reply else sql
    return _with_db_id(rest | {"candidates": [{"sql": sql, **reply}]}, db_id)


def _with_db_id(record: Record, db_id: str | None) -> Record:
    return record | {"db_id": db_id} if db_id and record.get("db_id") in (None, "") else record


def _other_sql(record: Record) -> list[str]:
    return [path for path, _ in sql_fields(record) if not fields.names_only_gold(path)]


def _from_record(source: Source, position: int, record: Record) -> Question:
    line = dict(record)
    if "prediction" in line:
        sql, suffix = split_bird_suffix(line.pop("prediction"))
        line.setdefault("candidates", [{"sql": sql}])
        line = _with_db_id(line, suffix)
    try:
        return question_in(source, position, line)
    except InputError as error:
        if error.reason != "missing_field" or "candidates" in line:
            raise
    others = _other_sql(record)
    cause = (
        "the record has no prediction: expected a field such as candidates or predicted_sql; "
        "name another with --field sql=PATH"
    ) + (f" (there is SQL in {some(others)})" if others else "")
    raise source.error(position, "missing_field", cause, field="candidates")
