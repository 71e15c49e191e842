"""What a database says of itself: its schema, and which names make a query's result vary."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from nlsql.sql.catalog import Relation
from nlsql.sql.schema import Column, ForeignKey, Table

Ask = Callable[[str], Sequence[Sequence[Any]]]
"""Runs SQL of our own, and returns its rows."""

_STANDARD_VOLATILE = """
    current_date current_time current_timestamp localtime localtimestamp
    tablesample explain show information_schema
"""


def quoted(name: str, mark: str = '"') -> str:
    return mark + name.replace(mark, mark * 2) + mark


def tables_of(columns: Iterable[Sequence[Any]], keys: Iterable[Sequence[Any]]) -> tuple[Table, ...]:
    """The tables, sorted by name, from the rows of an engine's catalog.

    `columns` holds (table, column, type), and `keys` holds (table, key's name, column, table
    referred to, column referred to), each in its order. A primary key refers to no table.
    """
    declared = defaultdict[str, list[Column]](list)
    for table, name, type_name in columns:
        declared[table].append(Column(name, type_name))
    primary = defaultdict[str, list[str]](list)
    foreign = defaultdict[str, dict[str, ForeignKey]](dict)
    for table, key, column, parent, referred in keys:
        if parent is None:
            primary[table].append(column)
        else:
            known = foreign[table].get(key, ForeignKey((), parent, ()))
            own, theirs = (*known.columns, column), (*known.references, referred)
            foreign[table][key] = ForeignKey(own, parent, theirs)
    return tuple(
        Table(name, tuple(declared[name]), tuple(primary[name]), tuple(foreign[name].values()))
        for name in sorted(declared)
    )


def relations_of(
    columns: Iterable[Sequence[Any]],
    views: Iterable[Sequence[Any]],
    parents: Iterable[Sequence[Any]] = (),
) -> tuple[Relation, ...]:
    """The relations, from the rows of an engine's catalog. Each row starts with (schema, name).

    In `columns`, in their order, (column, what generates it) follows. In `views`, the definition
    does, and in `parents`, (parent's schema, parent's name).
    """
    declared = defaultdict[tuple[str, str], dict[str, str | None]](dict)
    for schema, name, column, expression in columns:
        declared[schema, name][column] = expression
    definitions = {(schema, name): sql or "" for schema, name, sql in views}
    above = defaultdict[tuple[str, str], list[tuple[str, str]]](list)
    for schema, name, parent_schema, parent in parents:
        above[schema, name].append((parent_schema, parent))
    return tuple(
        Relation(
            *place,
            columns=tuple(declared[place]),
            view=definitions.get(place),
            generated={column: sql for column, sql in declared[place].items() if sql},
            parents=tuple(above[place]),
        )
        for place in sorted({*declared, *definitions})
    )


class Volatility:
    """Tells which queries may read the clock, chance or the server's state.

    It looks at every word, inside quotes too, since `'today'::date` reads the clock. A false alarm
    costs only a place in the cache.
    """

    def __init__(
        self,
        names: Iterable[str],
        definitions: Iterable[Sequence[Any]],
        without_pinned: Callable[[str], str] = str,
    ) -> None:
        """A name that ends in `(` counts only as a call, and one that ends in `_` as a prefix.

        `definitions` holds the name and the SQL of each view or function. One whose SQL is not
        given is taken to be volatile. `without_pinned` takes from SQL the words that do not count.
        """
        self._without_pinned = without_pinned
        self._names = {*_STANDARD_VOLATILE.split(), *(name.lower() for name in names)}
        steady = [
            (name.lower(), _words(without_pinned(sql)) if sql else None)
            for name, sql, *_ in definitions
        ]
        # A view may be built on another.
        while found := {name for name, words in steady if not words or words & self._names}:
            self._names.update(word for name in found for word in re.findall(r"\w+", name))
            steady = [(name, words) for name, words in steady if name not in found]

    def affects(self, sql: str) -> bool:
        return not self._names.isdisjoint(_words(self._without_pinned(sql)))


def _words(sql: str) -> set[str]:
    lower = sql.lower()
    # A comment may stand between a function's name and its bracket.
    calls = re.findall(r"\b(\w+)[\"`]?\s*(?:\(|/\*|--|#)", lower)
    return {*re.findall(r"\w+", lower), *re.findall(r"\b[a-z]+_", lower), *(f"{c}(" for c in calls)}
