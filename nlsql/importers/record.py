"""Turns a record that has our field names into a `Question`, through the core's one reader."""

import json
import re
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace
from orjson import Fragment

from nlsql import _core
from nlsql.errors import InputError
from nlsql.importers.source import Record, Source
from nlsql.snapshot.file import encode_question
from nlsql.snapshot.header import Header
from nlsql.snapshot.model import Answer, Failure, Question
from nlsql.snapshot.notes import notes_of, to_json
from nlsql.sql.extract import extract, prose_of
from nlsql.wording import as_unicode

_NUMBERED_GOLD = re.compile(r"gold[ _]?sql[ _]?\d+", re.IGNORECASE)
_NOT_UNICODE = Failure("not_sql", "the SQL is not valid Unicode")
_NOT_TEXT = Failure("not_sql", "the prediction is not a string")


def question_in(source: Source, position: int, record: Record) -> Question:
    """Its `id` is empty if the record has none. A frozen one is made ready to run again."""
    line = _writable(_with_golds_listed(record), "gold_")
    for key in ("candidates", "gold_alternatives", "first_pass"):
        if key in line:
            value = line[key]
            line[key] = list(map(_writable, value)) if isinstance(value, list) else _writable(value)
    version = source.header.nlsql_snapshot if source.header else None
    try:
        question = _core.read_record(to_json(line), format_version=version)
    except InputError as error:
        raise source.error(position, error.reason, error.cause, **error.details) from None
    return before_freezing(question, source.header) if source.header else question


def plain_line(question: Question, *, with_candidates: bool) -> str:
    """The reverse of `question_in`: a line of JSON, from which the question can be read again."""
    return json.dumps(_record_of(question, with_candidates=with_candidates)) + "\n"


def values_by_field(questions: Iterable[Question]) -> dict[str, dict[str, Any]]:
    """By a field's name in a gold file, and then by question id. A user's own fields are here."""
    values: dict[str, dict[str, Any]] = {}
    for question in questions:
        for field, value in _record_of(question, with_candidates=False).items():
            values.setdefault(field, {})[question.id] = value
    return values


def _record_of(question: Question, *, with_candidates: bool) -> Record:
    plain = question.map_answers(golds=_as_given, predictions=_as_given)
    record = json.loads(encode_question(plain))
    return {key: value for key, value in record.items() if with_candidates or key != "candidates"}


def _as_given(answer: Answer) -> Answer:
    """Moves a result to the notes, so that it is written as a user would, with no digests."""
    notes = dict(answer.notes)
    if (rows := answer.rows) and rows.is_whole and rows.kept:
        notes["rows"] = rows.kept
    elif (failure := answer.failure) and answer.is_given:
        kind = {} if failure.kind == "sql" else {"error_kind": failure.kind}
        notes = notes_of({"error": failure.message, **kind}) | notes
    elif failure and "raw" in notes:  # The prediction was not text.
        notes["sql"] = notes.pop("raw")
    else:
        return answer
    return replace(answer.without_result(), notes=notes)


def answer_of(prediction: object) -> Answer:
    """A bare prediction as an answer. Anything but text fails, unless SQL is extracted from it."""
    if not isinstance(prediction, str):
        return Answer(result=_NOT_TEXT, notes=notes_of({"raw": prediction}))
    if (mended := as_unicode(prediction)) != prediction:
        return Answer(sql=mended, result=_NOT_UNICODE, is_given=True)
    return Answer(sql=prediction)


def _with_golds_listed(record: Record) -> Record:
    """A table has a column for each gold: `gold_sql`, `gold_sql_2`, `gold_sql_3` and so on."""
    numbered = [key for key in record if key[-1:].isdigit() and _NUMBERED_GOLD.fullmatch(key)]
    if not numbered:
        return record
    first = record.get("gold_sql") or None
    golds = [
        *(first if isinstance(first, list) else [first]),
        *filter(None, map(record.get, numbered)),
    ]
    return {key: value for key, value in record.items() if key not in numbered} | {
        "gold_sql": golds
    }


def _writable(answer: Any, prefix: str = "") -> Any:
    """A copy that loses nothing as JSON: neither a NaN in its rows, nor the damage to its SQL."""
    if not isinstance(answer, dict):
        return answer
    copy, sql = dict(answer), answer.get(prefix + "sql")
    if isinstance(rows := answer.get(prefix + "rows"), list):
        copy[prefix + "rows"] = Fragment(json.dumps(rows))
    if isinstance(sql, str) and as_unicode(sql) != sql and not answer.get(prefix + "error"):
        copy |= {prefix + "error": _NOT_UNICODE.message, prefix + "error_kind": _NOT_UNICODE.kind}
    return copy


def before_freezing(question: Question, header: Header) -> Question:
    """Without what our engines made of it. What ran elsewhere stays: it cannot be had again."""

    def gold(answer: Answer) -> Answer:
        return replace(answer, reads=None) if answer.is_given else answer.without_result()

    def prediction(answer: Answer) -> Answer:
        is_prose = question.expect and answer.sql == "" and answer.text and "raw" in answer.notes
        if answer.is_given or not (is_prose or _was_taken_from_reply(answer, header)):
            return gold(answer)
        given = answer_of(answer.reply)
        notes = {key: note for key, note in answer.notes.items() if key != "raw"} | given.notes
        is_own_text = answer.text and answer.text != prose_of(answer.reply, answer.sql or "")
        answer = replace(answer.without_result(), text=answer.text if is_own_text else None)
        return replace(answer, sql=given.sql, result=given.result, notes=notes)

    return question.map_answers(golds=gold, predictions=prediction)


def _was_taken_from_reply(answer: Answer, header: Header) -> bool:
    """Whether `raw` holds the prediction as it was given, and is not the user's own field."""
    if "raw" not in answer.notes:
        return False
    if answer.sql is None:
        return answer.failure is not None and answer.failure.kind == "not_sql"
    if not header.extract:  # Also for a generated run, whose SQL is the pipeline's own answer.
        return False
    reply = answer.reply
    if header.extractor is None:  # The first extractor took out only what a fence held.
        return isinstance(reply, str) and "```" in reply and answer.sql in reply
    return answer.sql == extract(reply, "first" if header.extractor.name == "first" else "last").sql
