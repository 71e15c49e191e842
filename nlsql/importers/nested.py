"""Finds the records inside a JSON object: a harness's report, or records keyed by id."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from nlsql import _core
from nlsql.errors import InputError
from nlsql.importers.sniff import is_sql
from nlsql.wording import some

_MAX_DEPTH = 4


def find_records(
    file: Path, document: Mapping[str, Any], answer_keys: Collection[str], paths: Sequence[str]
) -> list[Any] | dict[str, Any] | None:
    """The records inside an object, as a list or by their keys; `None` if it holds none.

    Unless `paths` say where they are, they are the objects that have a key in `answer_keys`.
    """
    if paths:
        for records in _core.follow(document, paths):
            if isinstance(records, list):
                return records
            if isinstance(records, dict) and (keyed := _keyed(records, answer_keys)):
                return keyed
        cause = f"has no list of records at {some(paths)}"
        raise InputError("missing_field", cause, file=file, field="records")
    if _has_any(document, answer_keys):
        return None
    found = {
        path: entries
        for path, entries in _lists(document)
        if any(isinstance(entry, dict) and _has_any(entry, answer_keys) for entry in entries)
    }
    lists = {".".join(path): entries for path, entries in found.items()}
    # A record may hold lists of its own, such as its candidates.
    is_report = any(not _answer_key(document[path[0]], answer_keys) for path in found)
    if not is_report and (keyed := _keyed(document, answer_keys)):
        return keyed
    if not lists:
        inner = (value for value in document.values() if isinstance(value, dict))
        tables = [keyed for value in inner if (keyed := _keyed(value, answer_keys))]
        return tables[0] if len(tables) == 1 and not any(map(str.isdigit, document)) else None
    if len(lists) > 1:
        cause = (
            f"has several lists of records ({some(list(lists))}); "
            f"choose one, as in --field records={next(iter(lists))}"
        )
        raise InputError("ambiguous_file", cause, file=file)
    return next(iter(lists.values()))


def _keyed(document: Mapping[str, Any], answer_keys: Collection[str]) -> dict[str, Any] | None:
    """The object's values as records, if any is one. A bare value among them is an answer."""
    field = next(filter(None, (_answer_key(v, answer_keys) for v in document.values())), None)
    bare = (v for key, v in document.items() if not (isinstance(v, dict) or key.isdigit()))
    if field is None or any(value and not is_sql(value) for value in bare):
        return None
    return {key: v if isinstance(v, dict) else {field: v} for key, v in document.items()}


def _answer_key(value: object, answer_keys: Collection[str]) -> str | None:
    """The field that makes this value a record. In a report's totals, it would be a number."""
    fields = value.items() if isinstance(value, dict) else ()
    texts = (key for key, item in fields if isinstance(item, str | list) and not key.isdigit())
    return next((key for key in texts if _core.column_key(key) in answer_keys), None)


def _has_any(record: Mapping[str, Any], keys: Collection[str]) -> bool:
    return any(_core.column_key(key) in keys for key in record if not key.isdigit())


def _lists(
    value: Mapping[str, Any], above: Sequence[str] = ()
) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    for key, item in value.items():
        # A number is a position in a keyed prediction file, and what it holds is one answer.
        if key.isdigit():
            continue
        if isinstance(item, list):
            yield (*above, key), item
        elif isinstance(item, dict) and len(above) < _MAX_DEPTH:
            yield from _lists(item, [*above, key])
