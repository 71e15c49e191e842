"""Table cards: all that a prompt or a search is told of one table."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from nlsql.console.escape import one_line, printable
from nlsql.engines.catalog import quoted
from nlsql.engines.execution import Execution
from nlsql.engines.registry import entry_named
from nlsql.pipeline.retrieval.descriptions import read_descriptions
from nlsql.snapshot.model import Rows
from nlsql.sql.schema import Column, ForeignKey, Table

SampleValue = str | int | float

_SAMPLED_ROWS = 10_000
_SAMPLES_KEPT = 20
_SAMPLES_SHOWN = 3
_SAMPLE_WIDTH = 60
_NOTE_WIDTH = 400
_BINARY = re.compile("blob|binary|bytea", re.IGNORECASE)
_TEXT_LIKE = ("$date", "$time", "$timestamp")


class CardColumn(Column, frozen=True):
    description: str = ""
    samples: tuple[SampleValue, ...] = ()
    """The commonest first. Search reads them all, and a prompt shows a few."""


class Card(Table, frozen=True):
    columns: tuple[CardColumn, ...] = ()
    hints: tuple[str, ...] = ()
    dialect: str = "sqlite"
    """The name of its engine."""


def read_cards(
    tables: Sequence[Table],
    run: Callable[[list[str]], Sequence[Execution]],
    descriptions: Path | None,
    *,
    dialect: str,
) -> list[Card]:
    """A card for each table of an engine's schema. `dialect` is the engine's name.

    A column whose values cannot be read has no samples.
    """
    queries = {
        (table.name, column.name): _sample_query(table.name, column.name, dialect)
        for table in tables
        for column in table.columns
        if not _BINARY.search(column.type)
    }
    rows = {
        place: ended.rows for place, ended in zip(queries, run([*queries.values()]), strict=True)
    }
    described = read_descriptions(descriptions, tables) if descriptions else {}

    def column_of(table: Table, column: Column) -> CardColumn:
        place = table.name, column.name
        samples = dict.fromkeys(_samples(rows.get(place)))
        return CardColumn(column.name, column.type, described.get(place, ""), tuple(samples))

    return [
        Card(
            table.name,
            tuple(column_of(table, column) for column in table.columns),
            table.primary_key,
            tuple(_foreign_keys(table, tables)),
            dialect=dialect,
        )
        for table in tables
    ]


def _sample_query(table: str, column: str, dialect: str) -> str:
    """Qualified, since SQLite would take a quoted name that it does not know for a string."""
    source = f"{_table_name(table, dialect)} AS t"
    first_rows = f"SELECT t.{_name(column, dialect)} AS v FROM {source} LIMIT {_SAMPLED_ROWS}"
    return (
        f"SELECT v FROM ({first_rows}) AS s WHERE v IS NOT NULL "
        f"GROUP BY v ORDER BY COUNT(*) DESC, v LIMIT {_SAMPLES_KEPT}"
    )


def _samples(rows: Rows | None) -> Iterator[SampleValue]:
    """Numbers, text and times. A blob or a nested value would tell a model nothing."""
    for (cell,) in rows.values() if rows and rows.is_whole else ():
        match cell:
            case str():
                yield cell if len(cell) <= _SAMPLE_WIDTH else cell[: _SAMPLE_WIDTH - 1] + "…"
            case int() | float():
                yield cell
            case {"$decimal": str(digits)}:
                yield float(digits)
            case dict():
                yield from (cell[kind] for kind in _TEXT_LIKE if kind in cell)


def _foreign_keys(table: Table, tables: Sequence[Table]) -> Iterator[ForeignKey]:
    """SQLite lets a key name its parent in any case, leave its columns out, or have no parent."""
    for key in table.foreign_keys:
        parents = [other for other in tables if other.name.lower() == key.table.lower()]
        if parents:
            parent = min(parents, key=lambda other: other.name != key.table)
            references = tuple(filter(None, key.references)) or parent.primary_key
            if len(references) == len(key.columns):
                yield ForeignKey(key.columns, parent.name, references)


def render(cards: Sequence[Card], style: str = "ddl") -> str:
    """The cards as a prompt shows them. A key that leads to a table not among them is left out.

    Whatever a value, a description or a hint holds, it stays on its own line.
    """
    if style == "m-schema":
        return _m_schema(cards)
    return "\n\n".join(_create_table(card, _keys_within(card, cards)) for card in cards)


def _create_table(card: Card, keys: Sequence[ForeignKey]) -> str:
    def names(columns: Sequence[str]) -> str:
        return ", ".join(_name(column, card.dialect) for column in columns)

    parts = []
    for column in card.columns:
        examples = column.samples and f"Examples: {_examples(column)}"
        note = " | ".join(filter(None, [one_line(column.description, _NOTE_WIDTH), examples or ""]))
        parts.append((f"{names([column.name])} {one_line(column.type)}".rstrip(), note))
    if card.primary_key:
        parts.append((f"PRIMARY KEY ({names(card.primary_key)})", ""))
    for key in keys:
        parent = f"{_table_name(key.table, card.dialect)} ({names(key.references)})"
        parts.append((f"FOREIGN KEY ({names(key.columns)}) REFERENCES {parent}", ""))
    lines = [f"-- {one_line(hint)}" for hint in card.hints]
    lines.append(f"CREATE TABLE {_table_name(card.name, card.dialect)} (")
    for number, (definition, note) in enumerate(parts, 1):
        line = f"  {definition}," if number < len(parts) else f"  {definition}"
        lines.append(f"{line} -- {note}" if note else line)
    return "\n".join([*map(_on_one_line, lines), ");"])


def _m_schema(cards: Sequence[Card]) -> str:
    """The layout of XiYan-SQL (Gao et al., 2024)."""
    lines = ["【Schema】"]
    for card in cards:
        lines += [", ".join([f"# Table: {card.name}", *map(one_line, card.hints)]), "["]
        for number, column in enumerate(card.columns, 1):
            facts = [
                f"{column.name}:{column.type}" if column.type else column.name,
                one_line(column.description, _NOTE_WIDTH),
                "Primary Key" if column.name in card.primary_key else "",
                f"Examples: [{_examples(column)}]" if column.samples else "",
            ]
            comma = "," if number < len(card.columns) else ""
            lines.append(f"({', '.join(filter(None, facts))}){comma}")
        lines.append("]")
    joins = [
        " AND ".join(
            f"{card.name}.{own}={key.table}.{theirs}"
            for own, theirs in zip(key.columns, key.references, strict=True)
        )
        for card in cards
        for key in _keys_within(card, cards)
    ]
    if joins:
        lines += ["【Foreign keys】", *joins]
    return "\n".join(map(_on_one_line, lines))


def _keys_within(card: Card, cards: Sequence[Card]) -> list[ForeignKey]:
    return [key for key in card.foreign_keys if any(key.table == other.name for other in cards)]


def _examples(column: CardColumn) -> str:
    return ", ".join(
        quoted(sample, "'") if isinstance(sample, str) else str(sample)
        for sample in column.samples[:_SAMPLES_SHOWN]
    )


def _on_one_line(text: str) -> str:
    """Spaces are kept as they are, since a filter must repeat a value exactly."""
    return printable(text.replace("\r", r"\r").replace("\n", r"\n"))


def _name(name: str, dialect: str) -> str:
    return entry_named(dialect).quoted(name)


def _table_name(name: str, dialect: str) -> str:
    return entry_named(dialect).quoted_table(name)
