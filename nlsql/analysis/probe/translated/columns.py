"""A column of another engine: its kind of value, and the values that it can hold."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from uuid import UUID

# Each kind, the types that are of it, and the type by which the core knows it in SQLite.
_KINDS = (
    ("other", r".*\]$", "TEXT"),
    ("boolean", r"bool|tinyint\(1\)", "BOOLEAN"),
    ("integer", r"u?(tiny|small|medium|big|huge)?int(eger)?\b|year|bit\(1\)", "BIGINT"),
    ("integer", r"(numeric|decimal)\(\d+(, ?0)?\)", "BIGINT"),
    ("real", r"(numeric|decimal|real|double|float)\b", "REAL"),
    ("date", r"date$", "DATE"),
    ("timestamp", r"timestamp|datetime", "TIMESTAMP"),
    ("text", r"((var|bp)?char|character|(tiny|medium|long|ci)?text|name)\b", "TEXT"),
    ("blob", r"bytea|(tiny|medium|long)?blob|(var)?binary", "BLOB"),
    ("enum", r"enum\(", "TEXT"),
    ("uuid", r"uuid$", "TEXT"),
    ("json", r"jsonb?$", "TEXT"),
    ("time", r"time\b", "TEXT"),
    ("other", "", "TEXT"),
)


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
    def _entry(self) -> tuple[str, str, str]:
        return next(own for own in _KINDS if re.match(own[1], self.underlying_type.lower()))

    @property
    def kind(self) -> str:
        return self._entry[0]

    @property
    def sqlite_type(self) -> str:
        is_blind = re.search(r"(?i)_ci$|nocase|^citext$", self.collation or self.underlying_type)
        return self._entry[2] + (" COLLATE NOCASE" if is_blind else "")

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
