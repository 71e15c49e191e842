"""Reads the verified queries of a semantic model of Snowflake's Cortex Analyst.

Such a query reads `__orders`, the model's logical table `orders`, whose columns are expressions
over a base table. No database has it, so each query gets a `WITH` that defines it.
"""

import re
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from nlsql import _core
from nlsql.errors import InputError
from nlsql.importers.yaml_tree import YamlMapping, is_null
from nlsql.wording import as_unicode

_COLUMN_LISTS = ("dimensions", "time_dimensions", "facts", "measures")
_DEFAULT_SCHEMAS = {"", "public", "main"}
_IDENTIFIER = re.compile(r'[^\W\d][\w$]*|"(?:[^"]|"")+"')


def verified_queries(path: Path, model: YamlMapping) -> tuple[list[dict[str, Any]], list[int]]:
    """A record for each, and its line."""
    queries = _entries(path, model, "verified_queries")
    if not queries:
        raise InputError("no_questions", "is a semantic model with no verified_queries", file=path)
    tables = _logical_tables(path, model)
    records = [
        {
            "question_id": _text(path, query, "name", is_needed=False),
            "question": _text(path, query, "question"),
            "gold_sql": _with_definitions(_text(path, query, "sql"), tables),
        }
        for query in queries
    ]
    return records, [query.line for query in queries]


def _logical_tables(path: Path, model: YamlMapping) -> dict[str, str]:
    """The query that each stands for, by its name in lower case."""
    tables = [(table, _base_table(path, table)) for table in _entries(path, model, "tables")]
    based = [(table, base) for table, base in tables if base]
    # What all the tables share is left to the connection, so that a copy elsewhere can be read.
    databases, schemas = ({base[part].lower() for _, base in based} for part in (0, 1))
    shared = 0 if len(databases) > 1 else 2 if schemas <= _DEFAULT_SCHEMAS else 1
    return {
        "__" + _text(path, table, "name").strip('"').lower(): (
            f"SELECT {', '.join(_columns(path, table)) or '*'} "
            f"FROM {'.'.join(map(_identifier, filter(None, base[shared:])))}"
        )
        for table, base in based
    }


def _base_table(path: Path, table: YamlMapping) -> list[str]:
    if not isinstance(base := table.get("base_table"), YamlMapping) or "table" not in base:
        return []
    return [_text(path, base, key, is_needed=False) for key in ("database", "schema", "table")]


def _columns(path: Path, table: YamlMapping) -> list[str]:
    columns = []
    for kind in _COLUMN_LISTS:
        for column in _entries(path, table, kind):
            name = _identifier(_text(path, column, "name"))
            expression = _text(path, column, "expr", is_needed=False) or name
            if kind in ("facts", "measures") and "(" in expression and _is_aggregate(expression):
                continue
            space = "\n" if "--" in expression or "//" in expression else " "
            columns.append(name if expression == name else f"{expression}{space}AS {name}")
    return columns


def _is_aggregate(expression: str) -> bool:
    """An older model has totals among its measures. They are no columns of a row."""
    from nlsql.sql.clauses import is_aggregate
    from nlsql.sql.edit import UnfitError, parse

    try:
        return is_aggregate(parse(f"SELECT {expression}", "snowflake").tree.expressions[0])
    except (UnfitError, IndexError):
        return False  # The engine will say what is wrong with it.


def _identifier(name: str) -> str:
    return name if _IDENTIFIER.fullmatch(name) else '"' + name.replace('"', '""') + '"'


def _with_definitions(sql: str, tables: Mapping[str, str]) -> str:
    """The query, after a definition of each logical table that it reads and does not define."""
    tokens = _core.tokens(sql, "snowflake")
    words = [text.lower() for _, text in tokens]
    defined = {
        word.strip('"')
        for (word, after), (_, then) in pairwise(pairwise(words))
        if (after, then) == ("as", "(")
    }
    read = {text.strip('"').lower(): text for _, text in tokens}
    definitions = ",\n".join(
        f"{written} AS ({tables[name]})"
        for name, written in read.items()
        if name in tables and name not in defined
    )
    if not definitions:
        return sql
    if words[0] != "with":
        return f"WITH {definitions}\n{sql}"
    start, keyword = tokens[1 if words[1] == "recursive" else 0]
    end = start + len(keyword)
    return f"{sql[:end]} {definitions},{sql[end:]}"


def _entries(path: Path, parent: YamlMapping, key: str) -> list[YamlMapping]:
    if is_null(entries := parent.get(key)):
        return []
    if not isinstance(entries, list) or not all(isinstance(one, YamlMapping) for one in entries):
        cause = f"{key} must be a list of mappings"
        raise InputError("wrong_type", cause, file=path, line=parent.lines[key], field=key)
    return entries


def _text(path: Path, entry: YamlMapping, key: str, *, is_needed: bool = True) -> str:
    value = "" if is_null(entry.get(key)) else entry[key]
    if not isinstance(value, str) or (is_needed and not value.strip()):
        cause = f"the entry needs {key}, as text"
        raise InputError("missing_field", cause, file=path, line=entry.line, field=key)
    return as_unicode(value.strip())
