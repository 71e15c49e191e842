"""Reads a suite in YAML. A key that it does not know is an error, so that a typo drops no check."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple, get_args

from nlsql import _core
from nlsql.errors import InputError
from nlsql.importers.cortex import verified_queries
from nlsql.importers.patterns import Patterns
from nlsql.importers.suite import DEFAULT_KEYS, PATTERN_KEYS, compile_patterns, listed, nearest
from nlsql.importers.yaml_tree import YamlMapping, is_null, read_yaml, typed
from nlsql.snapshot.model import Kind

SUITE_KEYS = ("questions", "defaults", "patterns", "$schema")
_FOR_ANCHORS = "x-"
"""A top-level key that starts with this is not read. It is a place to define anchors."""


class YamlSuite(NamedTuple):
    records: list[dict[str, Any]]
    lines: list[int]
    defaults: Mapping[str, Any] = {}
    patterns: Patterns = Patterns()


class _WrongTypeError(Exception):
    """Its argument says what the value must be."""


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise _WrongTypeError("text; put quotes around text that starts with [ or { or holds ': '")
    return str(value)


def _texts(value: object) -> str | list[str]:
    if not all(isinstance(item, str) for item in (value if isinstance(value, list) else [value])):
        raise _WrongTypeError("text or a list of texts; put quotes around text that holds ': '")
    return list(map(str, value)) if isinstance(value, list) else str(value)


def _words(value: object) -> list[str]:
    return listed(_texts(value))


def _accept(value: object) -> list[str]:
    return _core.accept_words(_words(value))


def _tags(value: object) -> object:
    if isinstance(value, dict):
        return {key: _text(item) for key, item in value.items()}
    return _texts(value)


def _kind(value: object) -> str:
    if not isinstance(value, str) or value.lower() not in get_args(Kind):
        raise _WrongTypeError("answer, refuse or clarify")
    return value.lower()


def _flag(value: object) -> bool:
    if not isinstance(flag := typed(value), bool):
        raise _WrongTypeError("true or false")
    return flag


def _list(value: object) -> Any:
    if not isinstance(value, list):
        raise _WrongTypeError("a list")
    try:
        return typed(value)
    except RecursionError:  # Aliases can nest further than the text does.
        raise _WrongTypeError("a list that nests less deeply") from None


QUESTION_KEYS: Mapping[str, Callable[[object], object]] = {
    **dict.fromkeys(("id", "question_id", "question", "after", "db_id"), _text),
    **dict.fromkeys(("evidence", "difficulty", "dialect"), _text),
    **dict.fromkeys(("gold_sql", "gold_alternatives"), _texts),
    **dict.fromkeys(("must_read", "must_not_read"), _words),
    "accept": _accept,
    **dict.fromkeys(("gold_rows", "condition_cols"), _list),
    "expect": _kind,
    "tags": _tags,
    "ignore_order": _flag,
}
"""Each key of a question, and what reads its value."""


def read_suite(path: Path, text: str) -> YamlSuite:
    """Reads a suite, a bare list of its questions, or Cortex Analyst's semantic model."""
    suite = read_yaml(path, text)
    if is_null(suite):
        raise InputError("empty_file", "is empty", file=path)
    if isinstance(suite, list):
        return YamlSuite(*_questions(path, suite, 1))
    if not isinstance(suite, YamlMapping):
        cause = "is not a suite: expected the key questions, with a list under it"
        raise InputError("unknown_format", cause, file=path)
    if "questions" not in suite and ("verified_queries" in suite or "tables" in suite):
        return YamlSuite(*verified_queries(path, suite))
    for key in suite:
        if key not in SUITE_KEYS and not key.startswith(_FOR_ANCHORS):
            raise _unknown_key(path, suite, key, SUITE_KEYS, "a suite")
    defaults = _section(path, suite, "defaults", {key: QUESTION_KEYS[key] for key in DEFAULT_KEYS})
    texts = _section(path, suite, "patterns", dict.fromkeys(PATTERN_KEYS, _text))
    patterns = compile_patterns(path, texts, lambda kind: suite["patterns"].lines[kind])
    questions = [] if is_null(suite.get("questions")) else suite["questions"]
    records, lines = _questions(path, questions, suite.lines.get("questions", 1))
    return YamlSuite(records, lines, defaults, patterns)


def _section(
    path: Path, suite: YamlMapping, name: str, keys: Mapping[str, Callable[[object], object]]
) -> dict[str, Any]:
    if is_null(section := suite.get(name)):
        return {}
    if not isinstance(section, YamlMapping):
        cause = f"{name} must be a mapping, with keys such as {next(iter(keys))}"
        raise InputError("wrong_type", cause, file=path, line=suite.lines[name], field=name)
    return _fields(path, section, keys, name)


def _questions(path: Path, questions: object, line: int) -> tuple[list[dict[str, Any]], list[int]]:
    if not isinstance(questions, list):
        cause = "questions must be a list, with '- ' before each question"
        raise InputError("wrong_type", cause, file=path, line=line, field="questions")
    if not questions:
        raise InputError("no_questions", "has no questions", file=path)
    records = []
    lines_by_id: dict[str, int] = {}
    for position, question in enumerate(questions):
        if not isinstance(question, YamlMapping):
            cause = f"entry {position + 1} of questions must be a mapping, with keys such as id"
            raise InputError("wrong_type", cause, file=path, line=line)
        record, line = _fields(path, question, QUESTION_KEYS, "a question"), question.line
        if "id" in record and "question_id" in record:
            cause = "the question has both id and question_id"
            raise InputError("duplicate_key", cause, file=path, line=line)
        name = record.pop("id", record.get("question_id", "")).strip() or str(position)
        if name in lines_by_id:
            cause = f"the id {name} is also that of the question on line {lines_by_id[name]}"
            raise InputError("duplicate_question", cause, file=path, line=line, question_id=name)
        lines_by_id[name] = line
        records.append(record | {"question_id": name})
    return records, list(lines_by_id.values())


def _fields(
    path: Path, mapping: YamlMapping, keys: Mapping[str, Callable[[object], object]], place: str
) -> dict[str, Any]:
    fields = {}
    for key, value in mapping.items():
        if key not in keys:
            raise _unknown_key(path, mapping, key, keys, place)
        try:
            if not is_null(value) or key == "id":
                fields[key] = keys[key](value)
        except _WrongTypeError as error:
            cause, line = f"{key} must be {error}", mapping.lines[key]
            raise InputError("wrong_type", cause, file=path, line=line, field=key) from None
        except InputError as error:
            line = mapping.lines[key]
            raise InputError(error.reason, error.cause, file=path, line=line, field=key) from None
    return fields


def _unknown_key(
    path: Path, mapping: YamlMapping, key: str, known: Collection[str], place: str
) -> InputError:
    if key in QUESTION_KEYS and key != "question":
        advice = "it belongs in a question" + (" or in defaults" if key in DEFAULT_KEYS else "")
    elif is_null(mapping[key]) and " " in key:
        advice = "inside { }, put quotes around text that holds a comma"
    else:
        advice = f"did you mean {nearest(key, known)}?"
    cause = f"unknown key {key[:80]!r} in {place}; {advice}"
    return InputError("unknown_key", cause, file=path, line=mapping.lines[key])
