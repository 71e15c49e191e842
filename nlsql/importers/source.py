"""Recognises a gold or prediction file by its content, and reads its entries."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from nlsql import _core
from nlsql.errors import InputError, warn_guessed_encoding
from nlsql.files.disk import sha256
from nlsql.importers.nested import find_records
from nlsql.importers.patterns import Patterns
from nlsql.importers.suite import (
    DEFAULT_KEYS,
    PATTERN_KEYS,
    compile_patterns,
    is_json_suite,
    json_section,
)
from nlsql.snapshot.file import read_snapshot
from nlsql.snapshot.header import File, Header, Missing
from nlsql.wording import as_unicode

Record = dict[str, Any]

_TABLE_SUFFIXES = {".csv", ".tsv", ".xlsx", ".xls", ".ods"}
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_YAML_SUFFIXES = {".yaml", ".yml"}
_STARTS_AS_YAML = re.compile(
    r"(?:\s|#.*|%YAML.*|---)*+(?:questions|defaults|patterns|verified_queries):\s"
)
_BETWEEN_VALUES = re.compile(r"[\s,:]*")


class Shape(Enum):
    RECORDS = auto()
    """Objects with named fields."""
    KEYED = auto()
    """One JSON object, from a position or an id to a value."""
    VALUES = auto()
    """Bare values, in order: lines of text, or a JSON list."""


class Layout(NamedTuple):
    """How to tell a file's records from what surrounds them."""

    field_keys: Collection[str]
    """The column keys that mark a table's header, or a lone JSON record."""
    answer_keys: Collection[str]
    """Those that only a record has, and never the report around it."""
    records_at: Sequence[str] = ()
    """Where in a JSON object the records are, if the user has said."""
    may_be_suite: bool = False


@dataclass(frozen=True)
class Source:
    path: Path
    shape: Shape
    entries: Sequence[Any]
    line_of: Callable[[int], int | None]
    """The line of the entry at a position. Only errors ask, so it may be slow."""
    keys: Sequence[str] = ()
    """What each entry stands under, if they came from one JSON object."""
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Where its records keep each of our fields."""
    mapped: Collection[str] = ()
    """Those of our fields whose place the user has named."""
    is_lines: bool = False
    """It is plain text, and each line an entry."""
    header: Header | None = None
    """The header, if the file is a frozen snapshot."""
    is_table: bool = False
    """Its cells are all text, whatever they stand for."""
    parts: Sequence[Path] = ()
    """The files that it was read from, if that is more than `path`."""
    piped: str | None = None
    """Its text, if it came through a pipe and so cannot be read again."""
    defaults: Record = field(default_factory=dict)
    """What a suite gives to each question that does not say otherwise."""
    patterns: Patterns = field(default_factory=Patterns)

    def error(self, position: int, reason: str, cause: str, **details: object) -> InputError:
        line = self.line_of(position)
        name = json.dumps(self.keys[position]) if self.keys else position
        where = cause if line else f"entry {name}: {cause}"
        return InputError(reason, where, file=self.path, line=line, position=position, **details)

    @cached_property
    def sha256(self) -> str:
        if not self.parts and self.piped is None:
            return sha256(self.path)
        import hashlib

        text = self.piped or "".join(f"{sha256(part)}  {part.name}\n" for part in self.parts)
        return hashlib.sha256(text.encode(errors="replace")).hexdigest()

    @property
    def missing(self) -> Sequence[Missing]:
        """The questions that it leaves out, if it is a frozen snapshot."""
        return self.header.missing if self.header else ()

    def only(self, positions: Sequence[int]) -> "Source":
        """The same file, as if it had no other entries."""
        entries = [self.entries[at] for at in positions]
        return replace(self, entries=entries, line_of=lambda at: self.line_of(positions[at]))

    def describe(self, role: str) -> File:
        return File(role=role, name=as_unicode(self.path.name), sha256=self.sha256)


def read_source(path: Path, layout: Layout) -> Source:
    """Reads JSON, JSON Lines, YAML, a table, Parquet or lines of text."""
    suffix = Path(path.name.lower().removesuffix(".gz").removesuffix(".zst")).suffix
    if suffix == ".parquet":
        return _parquet(path)
    if suffix in _TABLE_SUFFIXES:
        return _table(path, layout.field_keys)
    text, guessed_encoding = _core.read_text(path)
    warn_guessed_encoding(path, guessed_encoding)
    if not text.strip():
        raise InputError("empty_file", "is empty", file=path)
    if layout.may_be_suite and (suffix in _YAML_SUFFIXES or _STARTS_AS_YAML.match(text)):
        source = _yaml(path, text)
    elif suffix in _JSON_SUFFIXES or re.match(r'\s*(\{\s*"|\[\s*["{])', text):
        source = _json(path, text, layout)
    else:
        source = Source(path, Shape.VALUES, _lines(text), lambda at: at + 1, is_lines=True)
    return replace(source, piped=text) if path.is_fifo() else source


def _lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, this leaves a form feed or U+2028 inside its line."""
    newline = "\n" if "\n" in text else "\r"
    return [line.removesuffix("\r") for line in text.removesuffix(newline).split(newline)]


def _table(path: Path, field_keys: Collection[str]) -> Source:
    columns, rows, guessed_encoding = _core.read_table(path, list(field_keys))
    warn_guessed_encoding(path, guessed_encoding)
    if repeated := _repeated(filter(None, columns)):
        cause = f"two columns are named {repeated}"
        raise InputError("duplicate_column", cause, file=path, column=repeated)
    records = [
        {column: cell for column, cell in zip(columns, cells, strict=False) if column}
        for _, cells in rows
    ]
    return Source(path, Shape.RECORDS, records, lambda position: rows[position][0], is_table=True)


def _parquet(path: Path) -> Source:
    from nlsql.importers.parquet import read_parquet

    return Source(path, Shape.RECORDS, read_parquet(path), lambda _: None)


def _yaml(path: Path, text: str) -> Source:
    from nlsql.importers.suite_yaml import read_suite

    records, lines, defaults, patterns = read_suite(path, text)
    source = Source(path, Shape.RECORDS, records, lambda position: lines[position])
    return replace(source, defaults=dict(defaults), patterns=patterns)


def _repeated(names: Iterable[str]) -> str | None:
    return next((name for name, times in Counter(names).items() if times > 1), None)


class _RepeatedKeyError(Exception):
    pass


def _object(pairs: list[tuple[str, Any]]) -> Record:
    fields = dict(pairs)
    if not all(map(str.isascii, fields)):  # The core takes no key with half of a surrogate pair.
        fields = dict(pairs := [(as_unicode(key), value) for key, value in pairs])
    if len(fields) < len(pairs):
        raise _RepeatedKeyError(_repeated(key for key, _ in pairs))
    return fields


def _json(path: Path, text: str, layout: Layout) -> Source:
    documents, starts = _documents(path, text)
    first = documents[0]
    is_lone_object = len(documents) == 1 and isinstance(first, dict)

    def line_at(offset: int) -> int:
        return text.count("\n", 0, offset) + 1

    if len(documents) == 1 and isinstance(first, list):
        is_records = any(isinstance(entry, dict) for entry in first)
        shape = Shape.RECORDS if is_records else Shape.VALUES
        source = Source(path, shape, first, lambda at: line_at(_offset(text, starts[0], at)))
    elif isinstance(first, dict) and first.get("nlsql_snapshot") is not None:
        header = read_snapshot(path).header  # This refuses a damaged snapshot.
        source = Source(
            path, Shape.RECORDS, documents[1:], lambda at: line_at(starts[at + 1]), header=header
        )
    elif is_lone_object and layout.may_be_suite and not layout.records_at and is_json_suite(first):
        source = _json_suite(path, text, first, starts[0])
    elif is_lone_object and (nested := _nested(path, first, layout)) is not None:
        source = nested
    elif is_lone_object and not _is_record(first, layout.field_keys):
        source = Source(
            path,
            Shape.KEYED,
            list(first.values()),
            lambda at: line_at(_offset(text, starts[0], 2 * at)),
            keys=list(first),
        )
    else:
        source = Source(path, Shape.RECORDS, documents, lambda at: line_at(starts[at]))
    if source.shape is Shape.RECORDS:
        for position, entry in enumerate(source.entries):
            if not isinstance(entry, dict):
                raise source.error(position, "wrong_type", "each entry must be a JSON object")
    return source


def _nested(path: Path, report: Record, layout: Layout) -> Source | None:
    """The records inside an object, each with what a report says once for them all."""
    found = find_records(path, report, layout.answer_keys, layout.records_at)
    if found is None:
        return None
    keys, entries = (list(found), found.values()) if isinstance(found, dict) else ([], found)
    return Source(path, Shape.RECORDS, _with_shared(entries, report), lambda _: None, keys=keys)


def _with_shared(entries: Iterable[Any], report: Record) -> list[Any]:
    shared = {key: report[key] for key in ("db_id", "dialect") if isinstance(report.get(key), str)}
    return [shared | entry if isinstance(entry, dict) else entry for entry in entries]


def _json_suite(path: Path, text: str, suite: Record, start: int) -> Source:
    def line_in(section: str, index: int) -> int:
        container = _offset(text, start, 2 * list(suite).index(section) + 1)
        return text.count("\n", 0, _offset(text, container, index)) + 1

    def line_of_pattern(kind: str) -> int:
        return line_in("patterns", 2 * list(suite["patterns"]).index(kind))

    patterns = json_section(path, suite, "patterns", PATTERN_KEYS)
    return Source(
        path,
        Shape.RECORDS,
        _with_shared(suite["questions"], suite),
        lambda position: line_in("questions", position),
        defaults=json_section(path, suite, "defaults", DEFAULT_KEYS),
        patterns=compile_patterns(path, patterns, line_of_pattern),
    )


def _is_record(fields: Record, field_keys: Collection[str]) -> bool:
    return any(not key.isdigit() and _core.column_key(key) in field_keys for key in fields)


def _documents(path: Path, text: str) -> tuple[list[Any], list[int]]:
    """Each JSON value in the text, and where it starts."""
    decoder = json.JSONDecoder(object_pairs_hook=_object)
    spacing = re.compile(r"[\s\ufeff]*")
    documents: list[Any] = []
    starts, offset = [], 0
    while (gap := spacing.match(text, offset)) and (offset := gap.end()) < len(text):
        starts.append(offset)
        try:
            document, offset = decoder.raw_decode(text, offset)
        except json.JSONDecodeError as error:
            cause = f"not valid JSON: {error.msg.removesuffix(' at').lower()}"
            # In JSON Lines, a line that is cut short is noticed only on the next one.
            line = text.count("\n", 0, offset) + 1 if documents else error.lineno
            raise InputError("invalid_json", cause, file=path, line=line) from None
        except (_RepeatedKeyError, RecursionError, ValueError) as error:
            line = text.count("\n", 0, offset) + 1
            if isinstance(error, _RepeatedKeyError):
                cause = f"the key {json.dumps(error.args[0])} stands twice in one object"
                raise InputError("duplicate_key", cause, file=path, line=line) from None
            cause = "the JSON nests too deeply, or holds a number that is too long"
            raise InputError("too_large", cause, file=path, line=line) from None
        documents.append(document)
    if not documents:
        raise InputError("empty_file", "is empty", file=path)
    return documents, starts


def _offset(text: str, container: int, index: int) -> int:
    """Where the value of this index starts in a list or an object, whose keys count too."""
    decoder, offset = json.JSONDecoder(), container + 1
    while (gap := _BETWEEN_VALUES.match(text, offset)) and index:
        offset, index = decoder.raw_decode(text, gap.end())[1], index - 1
    return gap.end() if gap else offset
