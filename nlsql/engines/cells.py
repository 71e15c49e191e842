"""A driver's values, as the comparator takes them.

A value of a type that the comparator lacks becomes an object with one key, the type's name. It
then equals another value exactly when Python would say so, and never equals plain text.
"""

import json
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

from nlsql import _core
from nlsql.engines.connection import Row


class FineTimestamp(datetime):
    """One with more digits than Python keeps. The comparator reads it through `isoformat`."""

    text: str

    def isoformat(self, sep: str = "T", timespec: str = "auto") -> str:
        return self.text


class FineTime(time):
    """As `FineTimestamp`."""

    text: str

    def isoformat(self, timespec: str = "auto") -> str:
        return self.text


_KNOWN = {type(None), bool, int, float, str, bytes, date, datetime, time, timedelta, UUID}
_KNOWN |= {bytearray, memoryview, FineTimestamp, FineTime}
# The comparator takes 64 levels, and an opaque value adds up to two.
_DEEPEST = 60


def opaque(type_name: str, value: object) -> dict[str, object]:
    return {f"<{type_name}>": value}


def comparable(row: Row | _core.ArrowBatch) -> Row | _core.ArrowBatch:
    if isinstance(row, _core.ArrowBatch) or _KNOWN.issuperset(map(type, row)):
        return row
    return [_cell(cell, 0) for cell in row]


def _cell(cell: object, depth: int) -> object:
    if type(cell) in _KNOWN:
        return cell
    if isinstance(cell, Decimal):
        return cell if cell.is_finite() else float(cell)
    if depth > _DEEPEST:
        return opaque("nested", json.dumps(cell, sort_keys=True, default=repr))
    if isinstance(cell, dict):
        return {key: _cell(value, depth + 1) for key, value in cell.items()}
    if hasattr(cell, "tolist"):  # NumPy's, whose text leaves out the middle of a long array.
        return _cell(cell.tolist(), depth + 1)
    if isinstance(cell, list | tuple):
        return [_cell(item, depth + 1) for item in cell]
    return opaque(type(cell).__name__, _cell(_parts(cell), depth + 1))


def _parts(cell: object) -> object:
    if isinstance(cell, set | frozenset):
        return sorted(cell, key=repr)
    if isinstance(cell, Sequence):
        return list(cell)
    if hasattr(cell, "bounds"):  # A range, whose ends compare as numbers: 1.0 is 1.00.
        return [getattr(cell, name) for name in ("lower", "upper", "bounds")]
    return str(cell)
