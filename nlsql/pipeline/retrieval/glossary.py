"""A team's own words, and what they mean in its databases."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from nlsql import _core
from nlsql.errors import InputError, StrPath, needing_extra, warn
from nlsql.importers import fields
from nlsql.importers.source import Layout, Record, Shape, Source, read_source
from nlsql.pipeline.retrieval.cards import Card
from nlsql.pipeline.retrieval.words import words
from nlsql.wording import some

_FIELDS = {
    "term": ("term", "phrase"),
    "meaning": ("meaning", "definition", "hint"),
    "synonyms": ("synonyms", "synonym", "aliases"),
    "db_id": ("dbid", "database", "db"),
    "tables": ("tables", "table"),
}
_KEYS = [key for keys in _FIELDS.values() for key in keys]


@dataclass(frozen=True, slots=True)
class Entry:
    term: str
    meaning: str
    synonyms: tuple[str, ...] = ()
    db_id: str = ""
    """Empty if it holds in every database."""
    tables: tuple[str, ...] = ()

    @property
    def hint(self) -> str:
        also = "".join(f' or "{synonym}"' for synonym in self.synonyms)
        return f'"{self.term}"{also} means {self.meaning}'


class Glossary:
    def __init__(self, entries: Sequence[Entry], sha256: str) -> None:
        self.entries = tuple(entries)
        self.sha256 = sha256
        self._phrases = {
            entry: list(map(_stems, [entry.term, *entry.synonyms])) for entry in entries
        }

    def hints_for(self, question: str, db_id: str) -> list[str]:
        """The hint of each term that the question uses, in any case and inflection."""
        asked = _stems(question)
        return [
            entry.hint
            for entry in self._of(db_id)
            if any(phrase in asked for phrase in self._phrases[entry])
        ]

    def annotate(self, cards: Sequence[Card], db_id: str) -> list[Card]:
        """The cards, each with the hints that name its table, so that search finds it by them."""
        hints: dict[str, list[str]] = {card.name.casefold(): [] for card in cards}
        unknown: dict[str, None] = {}
        for entry in self._of(db_id):
            for table in entry.tables:
                if table.casefold() in hints:
                    hints[table.casefold()].append(entry.hint)
                elif entry.db_id:
                    unknown[table] = None
        if unknown:
            warn(f"the glossary names tables that {db_id} does not have: {some(list(unknown))}")
        return [replace(card, hints=tuple(hints[card.name.casefold()])) for card in cards]

    def _of(self, db_id: str) -> list[Entry]:
        """A database's own meaning of a term takes the place of the general one."""
        general = [entry for entry in self.entries if not entry.db_id]
        own = [entry for entry in self.entries if words(entry.db_id) == words(db_id)]
        return list({tuple(words(entry.term)): entry for entry in (*general, *own)}.values())


def _stems(text: str) -> str:
    """With a space at each end, so that one is inside another only as whole words."""
    with needing_extra("pipeline", "a glossary"):
        from py_rust_stemmers import SnowballStemmer  # type: ignore[import-untyped]

    return f" {' '.join(SnowballStemmer('english').stem_words(words(text)))} "


def read_glossary(path: StrPath) -> Glossary:
    """Reads a table or JSON records with `term` and `meaning`, or one object of term: meaning."""
    source = read_source(Path(path), Layout(_KEYS, _FIELDS["term"]))
    if source.shape is Shape.VALUES:
        cause = "is not a glossary: expected a .csv or JSON file with term and meaning"
        raise InputError("unknown_format", cause, file=path)
    records = source.entries
    if source.shape is Shape.KEYED:
        records = [{"term": t, "meaning": m} for t, m in zip(source.keys, records, strict=True)]
    if not records:
        cause = "has no terms: expected the header term,meaning and a row for each"
        raise InputError("empty_file", cause, file=path)
    entries = [_entry(source, position, record) for position, record in enumerate(records)]
    first: dict[tuple[str, ...], int] = {}
    for position, entry in enumerate(entries):
        earlier = first.setdefault((*words(entry.db_id), "", *words(entry.term)), position)
        if entries[earlier] != entry:
            line = source.line_of(earlier)
            cause = f"the term is already defined{f' on line {line}' if line else ''}; keep one"
            raise source.error(position, "duplicate_term", cause)
    if source.is_table and (unread := [c for c in records[0] if _core.column_key(c) not in _KEYS]):
        warn(f"{path}: these columns are not read: {some(unread)}; known are {', '.join(_FIELDS)}")
    return Glossary(entries, source.sha256)


def _entry(source: Source, position: int, record: Record) -> Entry:
    def given(field: str) -> object:
        return next(iter(fields.values_of(record, _FIELDS[field]).values()), None)

    def text(field: str, value: object) -> str:
        if not isinstance(value, str | None):
            raise source.error(position, "wrong_type", f"{field} must be text", field=field)
        return " ".join((value or "").split())

    def required(field: str) -> str:
        if not words(value := text(field, given(field))):
            cause = f"has no {field}; every entry needs a term and a meaning"
            raise source.error(position, "missing_field", cause, field=field)
        return value

    def listed(field: str) -> tuple[str, ...]:
        value = given(field)
        items = value if isinstance(value, list) else re.split("[,;|]", text(field, value))
        return tuple(filter(words, (text(field, item) for item in items)))

    db_id = text("db_id", given("db_id"))
    return Entry(required("term"), required("meaning"), listed("synonyms"), db_id, listed("tables"))
