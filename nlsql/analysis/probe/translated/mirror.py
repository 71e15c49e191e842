"""A SQLite file with the schema and the first rows of another engine's database."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from nlsql.analysis.probe.translated.columns import Column
from nlsql.analysis.probe.translated.source import Source, Stored, UntranslatableError
from nlsql.analysis.probe.translated.to_sqlite import translate_expressions, translate_query
from nlsql.engines.catalog import quoted


def write_mirror(source: Source, path: Path) -> None:
    """A table or a view that SQLite cannot have goes to `source.faults`.

    A constraint that it cannot have is left out: the engine checks them all on each finding.
    """
    with closing(sqlite3.connect(path, isolation_level=None)) as mirror:
        mirror.executescript(
            "PRAGMA synchronous = OFF; PRAGMA ignore_check_constraints = ON; BEGIN"
        )
        for name, table in source.tables.items():
            try:
                _add_table(mirror, table, source.engine.dialect)
            except sqlite3.Error as error:
                source.faults[name] = f"SQLite cannot have the table {name}: {error}"
        for view, query in source.views.items():
            name, columns = source.name_of(view), ", ".join(map(quoted, view.columns))
            try:
                sql = translate_query(query, source)
                mirror.execute(f"CREATE VIEW {quoted(name)} ({columns}) AS {sql}")
            except (sqlite3.Error, UntranslatableError) as error:
                source.faults[name] = f"in the view {name}, {error}"
        mirror.execute("COMMIT")


def _add_table(mirror: sqlite3.Connection, table: Stored, dialect: str) -> None:
    name = table.described.name
    plain = {own.name: _declaration(own) for own in table.columns if not own.generated}
    declared, checks = dict(plain), list(_enum_checks(table))

    def creation(*more: str) -> str:
        columns = (declared[own.name] for own in table.columns if own.name in declared)
        return f"CREATE TABLE {quoted(name)} ({', '.join([*columns, *checks, *more])})"

    def try_out(sql: str) -> None:
        mirror.execute(sql)
        mirror.execute(f"DROP TABLE {quoted(name)}")

    for column in (own for own in table.columns if own.generated):
        with suppress(sqlite3.Error, UntranslatableError):
            formula = translate_expressions(column.generated or "", dialect)
            declaration = f"{quoted(column.name)} {column.sqlite_type} AS ({formula})"
            try_out(f"CREATE TABLE {quoted(name)} ({', '.join([*declared.values(), declaration])})")
            declared[column.name] = declaration
    for constraint in (own for own in table.constraints if own.kind == "check"):
        with suppress(sqlite3.Error, UntranslatableError):
            check = f"CHECK ({translate_expressions(constraint.sql, dialect)})"
            try_out(creation(check))
            checks.append(check)
    mirror.execute(creation())
    _add_keys(mirror, table, dialect)
    places = [at for at, column in enumerate(table.columns) if column.name in plain]
    with suppress(sqlite3.Error):
        mirror.executemany(
            f"INSERT OR IGNORE INTO {quoted(name)} VALUES ({', '.join('?' * len(places))})",
            ([row[at] for at in places] for row in table.sample),
        )


def _add_keys(mirror: sqlite3.Connection, table: Stored, dialect: str) -> None:
    name = table.described.name
    for number, key in enumerate(own for own in table.constraints if own.kind != "check"):
        with suppress(sqlite3.Error, UntranslatableError):
            index, parts = quoted(f"{name} key {number}"), translate_expressions(key.sql, dialect)
            where = f" WHERE {translate_expressions(key.where, dialect)}" if key.where else ""
            mirror.execute(f"CREATE UNIQUE INDEX {index} ON {quoted(name)} ({parts}){where}")


def _declaration(column: Column) -> str:
    return f"{quoted(column.name)} {column.sqlite_type}{' NOT NULL' if column.is_required else ''}"


def _enum_checks(table: Stored) -> Iterator[str]:
    for column in table.columns:
        if column.labels and not column.generated:
            labels = ", ".join(quoted(label, "'") for label in column.labels)
            yield f"CHECK ({quoted(column.name)} COLLATE BINARY IN ({labels}))"
