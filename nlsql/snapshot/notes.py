"""The fields of a line that no verdict depends on, such as a latency or a user's own column."""

import json
from collections.abc import Mapping
from typing import Any

import orjson

from nlsql.wording import as_unicode

Notes = dict[str, bytes]
"""Each value is JSON text, so that it is written again exactly as it was read."""

_MAX_DEPTH = 64


def notes_of(values: Mapping[str, object]) -> Notes:
    return {as_unicode(key): to_json(value) for key, value in values.items()}


def read_note(notes: Notes, key: str) -> Any:
    """`None` if there is no such note."""
    try:
        return json.loads(notes.get(key, b"null"))
    except (RecursionError, ValueError):  # It nests too deeply, or has a number that is too long.
        return None


def to_json(value: object) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        return orjson.dumps(_encodable(value))


def _encodable(value: object, depth: int = 0) -> object:
    """Python's JSON reader accepts three things that orjson will not write."""
    if isinstance(value, str):
        return as_unicode(value)
    if isinstance(value, int) and not isinstance(value, bool):
        return orjson.Fragment(str(value))
    if depth > _MAX_DEPTH:
        return "(nested too deeply)"
    if isinstance(value, Mapping):
        return {_encodable(key): _encodable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_encodable(item, depth + 1) for item in value]
    return value
