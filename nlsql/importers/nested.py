"""Finds the list of records inside a harness's report."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from nlsql import _core
from nlsql.errors import InputError
from nlsql.wording import some

_MAX_DEPTH = 4


def find_records(
    file: Path, document: Mapping[str, Any], answer_keys: Collection[str], paths: Sequence[str]
) -> list[Any] | None:
    """The list of records inside a harness's report; `None` if the object is no such report.

    Unless `paths` say where it is, it is the one list whose objects have a key in `answer_keys`.
    """
    if paths:
        for records in _core.follow(document, paths):
            if isinstance(records, list):
                return records
        cause = f"has no list of records at {some(paths)}"
        raise InputError("missing_field", cause, file=file, field="records")
    if _has_any(document, answer_keys):
        return None
    lists = {
        path: entries
        for path, entries in _lists(document)
        if any(isinstance(entry, dict) and _has_any(entry, answer_keys) for entry in entries)
    }
    if len(lists) > 1:
        cause = (
            f"has several lists of records ({some(list(lists))}); "
            f"choose one, as in --field records={next(iter(lists))}"
        )
        raise InputError("ambiguous_file", cause, file=file)
    return next(iter(lists.values()), None)


def _has_any(record: Mapping[str, Any], keys: Collection[str]) -> bool:
    return any(_core.column_key(key) in keys for key in record if not key.isdigit())


def _lists(value: Mapping[str, Any], above: Sequence[str] = ()) -> Iterator[tuple[str, list[Any]]]:
    for key, item in value.items():
        # A number is a position in a keyed prediction file, and what it holds is one answer.
        if key.isdigit():
            continue
        if isinstance(item, list):
            yield ".".join([*above, key]), item
        elif isinstance(item, dict) and len(above) < _MAX_DEPTH:
            yield from _lists(item, [*above, key])
