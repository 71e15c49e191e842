"""A result's pages as Arrow, or as rows where the client's Arrow cannot hold every value."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any

import pyarrow
from google.cloud.bigquery import SchemaField
from google.cloud.bigquery.table import RowIterator

from nlsql import _core
from nlsql.engines.connection import Row

# A BIGNUMERIC may have 77 digits, and Arrow's decimal 76. The client has no type for an INTERVAL.
_BEYOND_ARROW = ("BIGNUMERIC", "INTERVAL")


def rows_of(result: RowIterator) -> Iterator[Row | _core.ArrowBatch]:
    """A value is the same either way."""
    if _fits_arrow(result.schema):
        for batch in result.to_arrow_iterable():
            yield from _core.ArrowBatches(pyarrow.Table.from_batches([batch]), "standard")
        return
    for page in result.pages:
        for row, sent in zip(page, page.raw_page.get("rows", ()), strict=True):
            yield _cells(result.schema, row, sent)


def _fits_arrow(fields: Iterable[SchemaField]) -> bool:
    return all(own.field_type not in _BEYOND_ARROW and _fits_arrow(own.fields) for own in fields)


def _cells(fields: Iterable[SchemaField], values: Iterable[Any], sent: Any) -> list[object]:
    return [
        [_value(field, item, own["v"]) for item, own in zip(value, cell["v"], strict=True)]
        if field.mode == "REPEATED"
        else _value(field, value, cell["v"])
        for field, value, cell in zip(fields, values, sent["f"], strict=True)
    ]


def _value(field: SchemaField, value: Any, sent: Any) -> object:
    """`value` is what the client made of `sent`."""
    # The client parses JSON, which rounds its numbers and takes its null for NULL.
    if sent is None or field.field_type == "JSON":
        return sent
    if field.fields:
        return dict(zip(value, _cells(field.fields, value.values(), sent), strict=True))
    if field.field_type == "INTERVAL":
        # A month is 30 days, as it is when BigQuery compares intervals.
        days = (value.years * 12 + value.months) * 30 + value.days
        seconds = (value.hours * 60 + value.minutes) * 60 + value.seconds
        return timedelta(days, seconds, value.microseconds)
    return value
