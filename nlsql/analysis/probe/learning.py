"""Takes facts from the data, in SQL that every engine runs."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from nlsql.analysis.probe.facts import Fact, Schemas, are_obeyed
from nlsql.analysis.probe.translated.columns import kind_of
from nlsql.engines.execution import Query
from nlsql.engines.registry import SQLITE, entry_named
from nlsql.engines.session import Session
from nlsql.errors import warn
from nlsql.sql.schema import Table
from nlsql.wording import count, some

LEAST_VALUES = 3
"""One or two values obey almost any fact, so nothing is learnt from them."""
FEW_VALUES = 30
"""A fact that rests on fewer is learnt, but the user is told that it may hold by chance."""

_SCREENED_ROWS = 1000
_COLUMNS_A_SCAN = 500
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+")


def learn_facts(
    session: Session, db_id: str, tables: Sequence[Table], only: Collection[str] | None = None
) -> dict[Fact, int]:
    """The facts that every row obeys and no key declares, each with the values that it rests on.

    With `only`, just those tables are read, and the ones that they may refer to.
    """
    links = list(_links_by_name(db_id, tables))
    if session.engine.name != SQLITE.name:
        # Only SQLite compares a column of any type with any other.
        kinds = {(t.name, c.name): kind_of(c.type) for t in tables for c in t.columns}
        links = [
            link
            for link in links
            if _are_comparable(
                kinds[link.table, link.columns[0]], kinds[link.parent, link.references[0]]
            )
        ]
    if only is not None:
        wanted = _with_parents(only, tables, links)
        tables = [table for table in tables if table.name in wanted]
    rows, values = _count(session, db_id, tables)
    keys = {(table.name, table.primary_key) for table in tables}
    in_keys = {(table, column) for table, key in keys for column in key}
    filled = [place for place, number in values.items() if number >= LEAST_VALUES]

    facts = [
        Fact(db_id, "not_null", table, (column,))
        for table, column in filled
        if values[table, column] == rows[table] and (table, column) not in in_keys
    ]
    unique = [Fact(db_id, "unique", t, (c,)) for t, c in filled if (t, (c,)) not in keys]
    # Most columns repeat a value early, which spares them a sort of the whole table.
    unique = _obeyed(session, _obeyed(session, unique, first_rows=_SCREENED_ROWS))
    keys |= {(fact.table, fact.columns) for fact in unique}
    links = [
        link
        for link in links
        if values.get((link.table, link.columns[0]), 0) >= LEAST_VALUES
        and (link.parent, link.references) in keys
    ]
    best_links: dict[tuple[str, tuple[str, ...]], Fact] = {}
    for link in _obeyed(session, links):
        best_links.setdefault((link.table, link.columns), link)
    facts += [*unique, *best_links.values()]
    learnt = {Fact(db_id, "not_empty", t): n for t, n in rows.items() if n >= LEAST_VALUES}
    learnt |= {fact: values[fact.table, fact.columns[0]] for fact in facts}
    return dict(sorted(learnt.items(), key=lambda item: (item[0].table, -item[1])))


def facts_text(schemas: Schemas, declared: Sequence[Fact], learnt: Mapping[Fact, int]) -> str:
    """A file for `--facts`, with what a person needs to judge each learnt fact."""
    lines = [
        "# Today's rows obey these facts. Delete those that may not always hold,",
        "# and give this file to `nlsql probe --facts`.",
    ]
    if declared:
        lines += ["", "# Declared by you", *map(schemas.line, declared)]
    for (*_, values), facts in groupby(learnt, lambda f: (f.db_id, f.table, learnt[f])):
        doubt = ", so these may hold by chance" if values < FEW_VALUES else ""
        lines += ["", f"# Learnt from {count(values, 'row')}{doubt}", *map(schemas.line, facts)]
    return "\n".join(lines) + "\n"


def _count(
    session: Session, db_id: str, tables: Sequence[Table]
) -> tuple[dict[str, int], dict[tuple[str, str], int]]:
    """Each table's rows, and the values other than NULL in each of its columns."""
    engine = entry_named(session.engine.name)
    scans = {}
    for table in tables:
        for start in range(0, len(table.columns), _COLUMNS_A_SCAN):
            names = [column.name for column in table.columns[start : start + _COLUMNS_A_SCAN]]
            counts = ", ".join(f"count({engine.quoted(name)})" for name in names)
            sql = f"SELECT count(*), {counts} FROM {engine.quoted_table(table.name)}"
            scans[Query(db_id, sql)] = table.name, names
    session.run(scans)
    rows: dict[str, int] = {}
    values: dict[tuple[str, str], int] = {}
    for query, (name, names) in scans.items():
        if result := session[query].rows:
            rows[name], *numbers = result.values()[0]
            values |= {(name, column): n for column, n in zip(names, numbers, strict=True)}
    _warn_unread(db_id, (name for query, (name, _) in scans.items() if not session[query].rows))
    return rows, values


def _obeyed(session: Session, facts: Sequence[Fact], first_rows: int | None = None) -> list[Fact]:
    """A fact whose check fails is left out, since a false one would hide findings."""
    is_true = are_obeyed(session, facts, first_rows)
    if unread := [fact for fact in facts if is_true[fact] is None]:
        _warn_unread(unread[0].db_id, (f"{fact.table}.{fact.columns[0]}" for fact in unread))
    return [fact for fact in facts if is_true[fact]]


def _warn_unread(db_id: str, places: Iterable[str]) -> None:
    if names := list(dict.fromkeys(places)):
        warn(
            f"{db_id}: some facts of {some(names)} were not learnt, since reading the rows failed "
            "or exceeded the snapshot's limits"
        )


def _links_by_name(db_id: str, tables: Sequence[Table]) -> Iterator[Fact]:
    """The foreign keys that names suggest, the likeliest first for each column.

    Values alone would not do: any column of small numbers lies within any run of ids.
    """
    targets = defaultdict(list)
    for table in tables:
        for column in table.columns:
            for name in _names_of_references(table, column.name):
                targets[name].append((table.name, column.name))
    for table in tables:
        linked = {name.casefold() for key in table.foreign_keys for name in key.columns}
        for own in (c.name for c in table.columns if c.name.casefold() not in linked):
            words = _WORD.findall(own)
            endings = [_plain("".join(words[start:])) for start in range(len(words))]
            found = [target for ending in endings for target in targets.get(ending, ())]
            for parent, key in dict.fromkeys(found):
                is_own_id = table.primary_key == (own,) and not _is_named_after(own, parent)
                if (parent, key) != (table.name, own) and not is_own_id:
                    yield Fact(db_id, "foreign_key", table.name, (own,), parent, (key,))


def _are_comparable(*kinds: str) -> bool:
    return len(set(kinds)) == 1 or set(kinds) == {"integer", "real"}


def _names_of_references(table: Table, column: str) -> set[str]:
    """How the name of a column that refers to this one may end: `city_id`, for `cities.id`."""
    stems, own = _stems(table.name), _plain(column)
    names = {stem + own for stem in stems}
    if table.primary_key == (column,) or (not table.primary_key and own == "id"):
        names |= stems | {f"{stem}id" for stem in stems}
        names |= {own} - {"id", "key", "code", "name", "no", "number", "pk", "uuid"}
    elif not table.primary_key and own not in stems and _is_named_after(column, table.name):
        names.add(own)
    return names


def _is_named_after(column: str, table: str) -> bool:
    return _plain(column).startswith(tuple(_stems(table)))


def _stems(table: str) -> set[str]:
    """A table's name without its schema, and what may be its singular."""
    name = _plain(table.rpartition(".")[2])
    return {name, name.removesuffix("s"), name.removesuffix("es"), re.sub("ies$", "y", name)} - {""}


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _with_parents(names: Iterable[str], tables: Sequence[Table], links: Iterable[Fact]) -> set[str]:
    spelled = {table.name.casefold(): table.name for table in tables}
    parents = {
        table.name: {spelled.get(key.table.casefold(), key.table) for key in table.foreign_keys}
        for table in tables
    }
    for link in links:
        parents[link.table].add(link.parent)
    reached, todo = set[str](), list(names)
    while todo:
        if (name := todo.pop()) not in reached:
            reached.add(name)
            todo += parents.get(name, ())
    return reached
