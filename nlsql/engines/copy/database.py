"""Copies a SQLite database into another engine."""

import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from nlsql.engines.catalog import quoted
from nlsql.engines.copy.targets import SourceColumn, SourceTable, Target, open_target
from nlsql.engines.sweep import Progress
from nlsql.engines.url import shown
from nlsql.errors import InputError, StrPath, warn
from nlsql.wording import count, some

_BATCH_ROWS = 2000
_LARGEST_EXACT_FLOAT = 2**53

# SQLite's own rules of affinity, in its order, for a column that holds no value.
_DECLARED = (
    ("INT", "integer"),
    ("CHAR|CLOB|TEXT", "text"),
    ("BLOB", "blob"),
    ("REAL|FLOA|DOUB|NUM|DEC", "real"),
    ("BOOL", "integer"),
)


def copy_database(
    source: StrPath, target: StrPath, *, keep_case: bool = False, progress: Progress | None = None
) -> dict[str, int]:
    """Copies every table of `source`, and returns the number of rows in each new table.

    `target` is a URL or a `.duckdb` file, in which `{db_id}` stands for the source's stem. If one
    of the tables exists there, nothing is copied. A copy that fails leaves no table behind.
    PostgreSQL gets plain names in lower case, as it reads them unquoted, unless `keep_case`.
    """
    path = Path(source)
    if not path.is_file():
        raise InputError("missing_database", "no such database file", file=path)
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as reader:
            reader.execute("BEGIN")  # The survey and the copy must see the same rows.
            tables = [_survey(reader, name) for name in _table_names(reader)]
            if not tables:
                raise InputError("missing_database", "the database has no table", file=path)
            with open_target(os.fspath(target), path.stem) as writer:
                fold = writer.folds_names and not keep_case
                copies = [_in_lower_case(table) if fold else table for table in tables]
                _check_names(copies, writer, shown(target))
                _transfer(reader, writer, list(zip(tables, copies, strict=True)), progress)
    except sqlite3.Error as error:
        # The driver quotes the text that it cannot decode.
        cause = re.sub(r" with text .*", "", str(error), flags=re.DOTALL)
        raise InputError("corrupt_database", f"cannot be copied: {cause}", file=path) from None
    return {table.name: table.rows for table in copies}


def _table_names(reader: sqlite3.Connection) -> list[str]:
    listed = reader.execute("SELECT name, type FROM pragma_table_list WHERE schema = 'main'")
    kinds = {name: kind for name, kind in sorted(listed) if not name.startswith("sqlite_")}
    if others := [name for name, kind in kinds.items() if kind in ("view", "virtual")]:
        warn(f"views and virtual tables are not copied ({some(others)})")
    return [name for name, kind in kinds.items() if kind == "table"]


def _survey(reader: sqlite3.Connection, name: str) -> SourceTable:
    """SQLite lets any column hold anything, so the values decide each type."""
    declared = reader.execute("SELECT name, type, pk FROM pragma_table_xinfo(?)", [name]).fetchall()
    columns = [_column(reader, name, column, kind.upper()) for column, kind, _ in declared]
    key = [column for column, _, rank in sorted(declared, key=lambda entry: entry[2]) if rank]
    if any(column.has_null for column in columns if column.name in key):
        warn(f"the primary key of {name} holds NULL, so the copy has no key")
        key = []
    [(rows,)] = reader.execute(f"SELECT count(*) FROM {quoted(name)}")
    return SourceTable(name, tuple(columns), tuple(key), rows=rows)


def _column(reader: sqlite3.Connection, table: str, name: str, declared: str) -> SourceColumn:
    cell = quoted(name)
    temporal = "timestamp" if "TIME" in declared else "date" if "DATE" in declared else None
    # Adding no days turns 30 February into March, so only a real date comes back the same.
    normal = f"{'date' if temporal == 'date' else 'datetime'}({cell}, '+0 days')"
    is_temporal = f"{normal} IS {cell} AND {cell} >= '1000-01-01'" if temporal else "0"
    found = reader.execute(
        f"SELECT typeof({cell}), max(length({cell})), min({is_temporal}),"
        f" max({cell} NOT BETWEEN -{_LARGEST_EXACT_FLOAT} AND {_LARGEST_EXACT_FLOAT})"
        f" FROM {quoted(table)} GROUP BY 1"
    ).fetchall()
    held = {kind for kind, *_ in found} - {"null"}
    if temporal and all(fits for kind, _, fits, _ in found if kind != "null"):
        kind = temporal
    elif not held:
        kind = next((kind for words, kind in _DECLARED if re.search(words, declared)), "text")
    elif len(held) == 1:
        [kind] = held
    elif held == {"integer", "real"} and not any(big for k, *_, big in found if k == "integer"):
        kind = "real"
    else:
        kind = "blob" if "blob" in held else "text"
        warn(f"{table}.{name} mixes {' and '.join(sorted(held))} values, so it is copied as {kind}")
    longest = max((length or 0 for _, length, *_ in found), default=0)
    return SourceColumn(name, kind, longest, has_null=len(held) < len(found))


def _in_lower_case(table: SourceTable) -> SourceTable:
    def fold(name: str) -> str:
        # Any other name must be quoted in SQL, where it keeps its case.
        return name.lower() if name.isascii() and name.isidentifier() else name

    columns = tuple(replace(column, name=fold(column.name)) for column in table.columns)
    key = tuple(map(fold, table.primary_key))
    return replace(table, name=fold(table.name), columns=columns, primary_key=key)


def _check_names(tables: Sequence[SourceTable], writer: Target, place: str) -> None:
    existing = {name.casefold() for name in writer.table_names()}
    if taken := [table.name for table in tables if table.name.casefold() in existing]:
        cause = f"already has {count(len(taken), 'table')} ({some(taken)}); none is overwritten"
        raise InputError("output_exists", cause, file=place, tables=taken)
    names = [table.name for table in tables] + [c.name for table in tables for c in table.columns]
    if long := [name for name in names if len(name.encode()) > writer.longest_name]:
        cause = f"takes names of up to {writer.longest_name} bytes; rename {some(long)}"
        raise InputError("name_too_long", cause, file=place, names=long)


def _transfer(
    reader: sqlite3.Connection,
    writer: Target,
    pairs: Sequence[tuple[SourceTable, SourceTable]],
    progress: Progress | None,
) -> None:
    done, total = 0, sum(table.rows for table, _ in pairs)
    for table, copy in pairs:
        writer.create(copy)
        for rows in _batches(reader, table):
            writer.insert(copy, rows)
            done += len(rows)
            if progress:
                progress(done, total)


def _batches(reader: sqlite3.Connection, table: SourceTable) -> Iterator[list[Any]]:
    cells = (
        quoted(column.name)
        if column.type in ("date", "timestamp")
        else f"CAST({quoted(column.name)} AS {column.type})"
        for column in table.columns
    )
    cursor = reader.execute(f"SELECT {', '.join(cells)} FROM {quoted(table.name)}")
    widest_row = 1 + sum(column.longest for column in table.columns)
    size = max(1, min(_BATCH_ROWS, (16 << 20) // widest_row))
    return iter(lambda: cursor.fetchmany(size), [])
