"""What differs between the engines that the probe translates from."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple


class Constraint(NamedTuple):
    kind: Literal["check", "unique", "unique_with_nulls"]
    sql: str
    """A condition, or the list of a key's expressions."""
    where: str | None = None
    """The rows that a partial key covers."""


@dataclass(frozen=True, kw_only=True)
class Flavour:
    """In a query, `{schema}` and `{name}` stand for a table's as text, and `{table}` for it."""

    columns: str
    """Gives each column's name, type, underlying type, collation, and whether it is NOT NULL."""
    constraints: str
    read_constraints: Callable[[Sequence[Any]], Iterable[Constraint]] = lambda row: [
        Constraint(*row)
    ]
    """Takes a row of that query."""
    text_type: str = "TEXT"
    bytes_literal: str
    """With `{}` for the bytes in hexadecimal."""
    cast_type: Callable[[str], str] = str
    """The nearest type to a column's that CAST takes."""
    has_values: bool = True
    """VALUES can stand in a FROM."""
    casts_to_enums: bool = True
    casts_name_character_sets: bool = False


_ONE_ROW = "1 + 0"
"""The key of a constraint that we cannot read. A table of one row cannot break it."""

_POSTGRESQL_TABLE = """(
    SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = {schema} AND c.relname = {name}
)"""
_POSTGRESQL = Flavour(
    columns=f"""
        SELECT a.attname, format_type(a.atttypid, a.atttypmod),
            coalesce(
                (SELECT 'enum(' || string_agg(quote_literal(enumlabel), ',' ORDER BY enumsortorder)
                    || ')' FROM pg_enum WHERE enumtypid IN (t.oid, t.typbasetype)),
                format_type(nullif(t.typbasetype, 0), t.typtypmod),
                format_type(a.atttypid, a.atttypmod)
            ),
            (SELECT collnamespace::regnamespace || '.' || quote_ident(collname) FROM pg_collation
                WHERE oid = a.attcollation AND oid <> t.typcollation),
            a.attnotnull OR t.typnotnull
        FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
        WHERE a.attrelid = {_POSTGRESQL_TABLE} AND a.attnum > 0 AND NOT a.attisdropped
        ORDER BY a.attnum
    """,
    constraints=f"""
        SELECT 'check', pg_get_expr(conbin, conrelid), NULL FROM pg_constraint
        WHERE contype = 'c' AND conrelid = {_POSTGRESQL_TABLE}
        UNION ALL SELECT
            CASE WHEN pg_get_indexdef(indexrelid) LIKE '% NULLS NOT DISTINCT%'
                THEN 'unique_with_nulls' ELSE 'unique' END,
            CASE WHEN indisexclusion THEN '{_ONE_ROW}' ELSE (
                SELECT string_agg(pg_get_indexdef(indexrelid, part, true), ', ' ORDER BY part)
                FROM generate_series(1, indnkeyatts) AS part
            ) END,
            pg_get_expr(indpred, indrelid)
        FROM pg_index WHERE (indisunique OR indisexclusion) AND indrelid = {_POSTGRESQL_TABLE}
        ORDER BY 1, 2, 3
    """,
    bytes_literal="decode('{}', 'hex')",
)

_OF_DUCKDB_TABLE = (
    "database_name = current_database() AND schema_name = {schema} AND table_name = {name}"
)
# Only a table's own text tells its collations.
_DUCKDB = Flavour(
    columns=rf"""
        SELECT column_name, data_type, data_type,
            nullif(regexp_extract(sql, '[( ]"?' || regexp_escape(replace(column_name, '"', '""'))
                || '"? VARCHAR(?:[^,'']|''[^'']*'')* COLLATE "?([\w.]+)', 1), ''),
            NOT is_nullable
        FROM duckdb_columns() JOIN duckdb_tables() USING (database_name, schema_name, table_name)
        WHERE {_OF_DUCKDB_TABLE} ORDER BY column_index
    """,
    constraints=rf"""
        SELECT if(constraint_type = 'CHECK', 'check', 'unique'),
            regexp_extract(constraint_text, '(?s)\((.*)\)', 1)
        FROM duckdb_constraints()
        WHERE constraint_type IN ('CHECK', 'UNIQUE', 'PRIMARY KEY') AND {_OF_DUCKDB_TABLE}
        UNION ALL SELECT 'unique', regexp_extract(sql, '(?s)^(?:[^"(]|"[^"]*")*\((.*)\)', 1)
        FROM duckdb_indexes() WHERE is_unique AND {_OF_DUCKDB_TABLE} ORDER BY 1, 2
    """,
    bytes_literal="from_hex('{}')",
)

_MYSQL_NAME = "`(?:[^`]|``)+`"
_MYSQL_KEY = re.compile(rf"  (?:PRIMARY KEY|UNIQUE KEY {_MYSQL_NAME}) \((.*)\)")
_MYSQL_CHECK = re.compile(r"  .*? CHECK (\(.*\)),?")
_MYSQL_SMALL = re.compile(rf"  ({_MYSQL_NAME}) (tiny|small|medium|big|)int(?:\(\d+\))?( unsigned)?")
_MYSQL_BITS = {"tiny": 8, "small": 16, "medium": 24, "": 32, "big": 64}
_MYSQL_CASTS = (
    (r"\w*int\b.*unsigned.*|bit\b.*", "UNSIGNED"),
    (r"\w*int\b.*|year.*", "SIGNED"),
    (r"(decimal\(.*\)).*", r"\1"),
    (r"(double|float).*", r"\1"),
    (r"(?:datetime|timestamp)(\(\d\))?", r"DATETIME\1"),
    (r"(date|time(?:\(\d\))?|json|uuid|inet\d)", r"\1"),
    (r"(?:var)?char(\(\d+\))", r"CHAR\1"),
    (r"\w*(?:blob|binary).*", "BINARY"),
)


def _mysql_constraints(row: Sequence[Any]) -> Iterator[Constraint]:
    """From CREATE TABLE, since MariaDB's catalog hides constraints from a role that only reads."""
    for line in row[1].splitlines():
        # With ANSI_QUOTES, names are printed in double quotes.
        line = line.replace('"', "`") if row[1].startswith('CREATE TABLE "') else line
        if key := _MYSQL_KEY.match(line.partition(" COMMENT '")[0]):
            parts = re.sub(rf"({_MYSQL_NAME})\((\d+)\)", r"LEFT(\1, \2)", key[1])
            yield Constraint("unique", re.sub(r" DESC(?=,|$)", "", parts))
        elif check := _MYSQL_CHECK.fullmatch(line):
            yield Constraint("check", check[1])
        # CAST knows only the widest integers.
        if (small := _MYSQL_SMALL.match(line)) and (small[2] in ("tiny", "small") or small[3]):
            size = 2 ** _MYSQL_BITS[small[2]]
            least = 0 if small[3] else -size // 2
            yield Constraint("check", f"{small[1]} - {least} BETWEEN 0 AND {min(size, 2**63) - 1}")


def _mysql_cast_type(declared: str) -> str:
    for pattern, target in _MYSQL_CASTS:
        if match := re.fullmatch(pattern, declared):
            return match.expand(target).upper()
    return "CHAR"


_MYSQL = Flavour(
    columns="""
        SELECT column_name, column_type, column_type, collation_name, is_nullable = 'NO'
        FROM information_schema.columns WHERE table_schema = {schema} AND table_name = {name}
        ORDER BY ordinal_position
    """,
    constraints="SHOW CREATE TABLE {table}",
    read_constraints=_mysql_constraints,
    text_type="CHAR",
    bytes_literal="x'{}'",
    cast_type=_mysql_cast_type,
    has_values=False,
    casts_to_enums=False,
    casts_name_character_sets=True,
)

FLAVOURS = {"postgresql": _POSTGRESQL, "mysql": _MYSQL, "duckdb": _DUCKDB}
"""By the engine's name."""
