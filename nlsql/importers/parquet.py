"""Reads Parquet, in which a few bytes can stand for gigabytes.

polars ends the whole process if it is refused memory, so each step is measured before it is taken.
"""

import json
from pathlib import Path
from typing import Any

import polars as pl
from polars.exceptions import PanicException, PolarsError

from nlsql import _core
from nlsql.errors import InputError
from nlsql.importers.parquet_layout import read_layout

# What a value is taken to need in memory, even if it takes no room in the file.
_VALUE_BYTES = 8


def read_parquet(path: Path) -> list[dict[str, Any]]:
    """The rows, with the values that they would have in JSON."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError.unreadable(path, error) from error
    limit, too_large = _core.expansion_limit(len(content))
    try:
        records = _records(content, limit)
    except (ValueError, OSError, RecursionError, PolarsError, PanicException):
        raise InputError("unreadable_file", "cannot be read as Parquet", file=path) from None
    if records is None:
        raise InputError(too_large.reason, too_large.cause, file=path)
    return records


def _records(content: bytes, limit: int) -> list[dict[str, Any]] | None:
    """`None` if they take more than `limit` bytes."""
    rows, pages = read_layout(content)
    scan = pl.scan_parquet(content)
    width = _width(pl.Struct(scan.collect_schema()))
    values = max(rows * width, sum(page.values for page in pages))
    if max(values * _VALUE_BYTES, sum(page.size for page in pages)) > limit:
        return None
    # Only values that share prefixes grow as they are read. Those of a dictionary are not copied.
    longest_value = max((page.size for page in pages if page.shares_prefixes), default=0)
    batch_rows = limit // max(longest_value, 1)
    records: list[dict[str, Any]] = []
    for start in range(0, rows, batch_rows):
        batch = scan.slice(start, min(batch_rows, rows - start)).collect()
        if sum(map(_text_bytes, batch)) > limit:
            return None
        text = batch.write_json()
        if (limit := limit - len(text)) < 0:
            return None
        records += json.loads(text)
    return records


def _width(kind: object) -> int:
    """How many values polars makes room for in one cell of this type, even if it is null."""
    match kind:
        case pl.Array():
            return kind.size * _width(kind.inner)
        case pl.List():
            return _width(kind.inner)
        case pl.Struct():
            return max(sum(_width(field.dtype) for field in kind.fields), 1)
        case pl.Binary():
            raise ValueError("JSON cannot hold bytes")
    return 1


def _text_bytes(column: pl.Series) -> int:
    """The bytes of the column's name and texts, once JSON has repeated them for each row."""
    match column.dtype:
        case pl.List() | pl.Array():
            inside = _text_bytes(column.explode().alias(""))
        case pl.Map():
            inside = _text_bytes(column.map.entries().alias(""))
        case pl.Struct():
            inside = sum(map(_text_bytes, column.struct.unnest()))
        case pl.Categorical() | pl.Enum():
            inside = int(column.cat.len_bytes().cast(pl.Int64).sum())
        case pl.String():
            inside = int(column.str.len_bytes().cast(pl.Int64).sum())
        case _:
            inside = 0
    return len(column.name) * len(column) + inside
