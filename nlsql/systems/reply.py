"""Reads a system's reply as an `Answer`. `freezing/replies.py` later takes the SQL out of prose."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import orjson
from msgspec.structs import replace

from nlsql import _core
from nlsql.errors import InputError
from nlsql.importers.fields import ARCHIVED
from nlsql.names import Names, pairs
from nlsql.snapshot.model import Answer, Failure
from nlsql.snapshot.notes import Notes, notes_of, to_json
from nlsql.systems.calls import Body, CallError, invalid
from nlsql.wording import some

_OF_THE_ANSWER = ("sql", "text", "kind", "error")
_METRICS = (
    *("latency_ms", "latency", "input_tokens", "output_tokens", "tokens", "cost"),
    *("retrieved_tables", "repair_attempted", "attempts", "first_pass"),
)
_METRIC_KEYS = {key: ours for ours in _METRICS for key in ARCHIVED[ours]}


def body_of(data: bytes, *, is_json: bool = False, encoding: str | None = None) -> Body:
    """What a command printed or a server sent. JSON that is cut short must not pass for prose."""
    if not data:
        raise CallError("the system gave no reply")
    try:
        text = data.decode(encoding or "utf-8").removeprefix("\ufeff").strip()
    except (UnicodeError, LookupError):
        raise CallError(f"the reply is not valid {encoding or 'UTF-8'}") from None
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if is_json or text.startswith(("{", "[{", '["')):
            raise CallError(f"the reply is not valid JSON: {error}") from None
        return text


class ReplyShape:
    def __init__(self, fields: Names, message: Callable[[str], str]) -> None:
        """`fields` says where a reply keeps ours. `message` makes its errors fit to save."""
        self._message = message
        self._paths: dict[str, list[str]] = {}
        for ours, path in pairs(fields):
            if ours not in (known := (*_OF_THE_ANSWER, *_METRICS)):
                cause = f"a reply has no field {ours}; it may have {', '.join(known)}"
                raise invalid("reply-fields", cause)
            self._paths.setdefault(ours, []).append(path)

    def read(self, body: Body) -> Answer:
        """Its notes are its metric fields. Raises `CallError` if it is malformed.

        No other field is kept. Above all, rows that the system claims must not pass for a result.
        """
        if isinstance(body, str):
            return Answer(sql=body)
        record = self._under_our_names(body)
        metrics = notes_of({key: value for key, value in record.items() if key in _METRICS})
        fields = {key: record[key] for key in _OF_THE_ANSWER if key in record}
        for key, value in fields.items():
            if key != "error" and not isinstance(value, str):
                raise CallError(f"the reply's {key} is not text")
        if not fields.get("sql", "").strip() and (error := _reported_error(body, fields)):
            failure = Failure("sql", self._message(error))
            return Answer(text=fields.get("text"), result=failure, is_given=True, notes=metrics)
        if not fields.keys() - {"error"}:
            raise CallError(_lacks_answer(body))
        answer = _answer_in(fields)
        if answer.failure:
            said = self._message(answer.failure.message)
            answer = replace(answer, result=replace(answer.failure, message=said))
        return replace(answer, notes=metrics)

    def _under_our_names(self, body: Body) -> dict[str, Any]:
        """Without nulls."""
        record = {}
        for key, value in body.items() if isinstance(body, dict) else ():
            if value is not None and (ours := _our_name(key)) and ours not in self._paths:
                record[ours] = value
        for ours, paths in self._paths.items():
            if found := [value for value in _core.follow(body, paths) if value is not None]:
                record[ours] = found[0]
        # Rows that it claims for a first attempt are no result either.
        first = record.pop("first_pass", None)
        if isinstance(sql := first.get("sql") if isinstance(first, dict) else first, str):
            record["first_pass"] = sql
        return record


@lru_cache(maxsize=1024)
def _our_name(key: str) -> str | None:
    plain = _core.column_key(key)
    return plain if plain in _OF_THE_ANSWER else _METRIC_KEYS.get(plain)


def _reported_error(body: Body, fields: dict[str, Any]) -> str | None:
    """Under any name, such as `"status": "failed"`, so that no accident passes for a refusal."""
    others: Notes = notes_of(body) if isinstance(body, dict) else {}
    return _core.reported_error(others | notes_of(fields))


def _answer_in(fields: dict[str, Any]) -> Answer:
    line = to_json({"candidates": [{"sql": ""} | fields]})
    try:
        (answer,) = _core.read_record(line, format_version=None).candidates
    except InputError as error:
        raise CallError(f"the reply is malformed: {error.cause}") from None
    if "kind" in answer.notes and fields["kind"].strip():
        raise CallError(f"the reply's kind is {fields['kind']!r}, not answer, refuse or clarify")
    return answer


def _lacks_answer(body: Body) -> str:
    if not isinstance(body, dict):
        return "the reply is neither text nor an object with sql, text, kind or error"
    has = f", only {some(list(body), 10)}" if body else ""
    return f"the reply has no value for sql, text, kind or error{has}; see --reply-field"
