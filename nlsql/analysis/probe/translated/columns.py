"""A column of another engine: its kind of value, and the values that it can hold."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from uuid import UUID

_KINDS = (
    ("other", r".*\]$"),
    ("boolean", r"bool|tinyint\(1\)"),
    ("integer", r"u?(tiny|small|medium|big|huge)?int(eger)?\b|year|bit\(1\)"),
    ("integer", r"(numeric|decimal)\(\d+(, ?0)?\)"),
    ("real", r"(numeric|decimal|real|double|float)\b"),
    ("date", r"date$"),
    ("timestamp", r"timestamp|datetime"),
    ("text", r"((var|bp)?char|character|(tiny|medium|long|ci)?text|name)\b"),
    ("blob", r"bytea|(tiny|medium|long)?blob|(var)?binary"),
    ("enum", r"enum\("),
    ("uuid", r"uuid$"),
    ("json", r"jsonb?$"),
    ("time", r"time\b"),
    ("other", ""),
)
_SQLITE_TYPES = {kind: kind.upper() for kind in ("boolean", "real", "date", "timestamp", "blob")}
_SQLITE_TYPES["integer"] = "BIGINT"


def kind_of(type_name: str) -> str:
    return next(kind for kind, pattern in _KINDS if re.match(pattern, type_name.lower()))


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    underlying_type: str
    """A domain's base type, or an enum as `enum('a','b')`."""
    collation: str | None
    is_required: bool
    generated: str | None
    """Its expression."""

    @cached_property
    def kind(self) -> str:
        return kind_of(self.underlying_type)

    @property
    def sqlite_type(self) -> str:
        is_blind = re.search(r"(?i)_ci$|nocase|^citext$", self.collation or self.underlying_type)
        return _SQLITE_TYPES.get(self.kind, "TEXT") + (" COLLATE NOCASE" if is_blind else "")

    @property
    def labels(self) -> list[str]:
        """An enum's values."""
        found = re.findall(r"'((?:[^']|'')*)'", self.underlying_type) if self.kind == "enum" else []
        return [label.replace("''", "'") for label in found]

    def in_sqlite(self, text: object) -> object:
        """A sampled value, from the engine's text of it."""
        if self.kind == "blob":
            return b""
        if not isinstance(text, str):
            return None
        if self.kind == "boolean":
            return text not in ("false", "0")
        # SQLite's functions cannot read a zone such as `+01`.
        return text[: len("2000-01-01 00:00:00")] if self.kind == "timestamp" else text

    def fitted(self, value: object, samples: Sequence[object]) -> object:
        """The search writes any text where SQLite lacks the type. This makes a value of it.

        Equal texts stay equal. Whether the rest of the finding survives is for the engine to say.
        """
        if not isinstance(value, str):
            return value
        digest = hashlib.sha256(value.encode()).digest()
        match self.kind:
            case "uuid" if not re.fullmatch(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", value):
                return str(UUID(bytes=digest[:16], version=4))
            case "time" if not re.fullmatch(r"([01]\d|2[0-3])(:[0-5]\d){1,2}([.+-][\d:]+)*", value):
                return f"{digest[0] % 24:02}:{digest[1] % 60:02}:00"
            case "json" if not _is_json(value):
                return json.dumps(value)
            case "other" if value not in samples:
                return samples[digest[0] % len(samples)] if samples else None
        return value


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True
