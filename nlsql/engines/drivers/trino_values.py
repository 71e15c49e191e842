"""Trino's JSON as the comparator's values. What that has no type for stays exact, as `opaque`."""

import re
from base64 import b64decode
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from functools import cache
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from nlsql.engines.cells import FineTime, FineTimestamp, opaque
from nlsql.engines.connection import Row

Signature = Mapping[str, Any]
"""A type, as the protocol's `typeSignature`."""
_Reader = Callable[[Any], object]

_TIME = re.compile(
    r"(?P<seconds>.*?\d\d:\d\d:\d\d)\.?(?P<fraction>\d*?)0*(?: ?(?P<zone>[^\d. ].*))?"
)
_INTERVAL = re.compile(r"(-?)(\d+) (\d+):(\d+):(\d+)\.(\d{3})")
_MICRO, _NANO = 6, 9
_DAY = date(2000, 1, 2)


def rows_of(columns: Sequence[Mapping[str, Any]], rows: Iterable[list[Any]]) -> Iterator[Row]:
    """Converts a page's rows in place, and only the columns that need it."""
    readers = (_reader(column["typeSignature"]) for column in columns)
    needed = [(at, read) for at, read in enumerate(readers) if read is not _as_is]
    for row in rows:
        for at, read in needed:
            row[at] = read(row[at])
        yield row


def _as_is(cell: Any) -> object:
    return cell


def _reader(signature: Signature) -> _Reader:
    name = signature["rawType"]
    if name in _NESTED:
        read = _NESTED[name]([argument["value"] for argument in signature["arguments"]])
    elif name in _SCALARS:
        read = _or_opaque(name, _SCALARS[name])
    else:
        return _as_is
    return lambda cell: None if cell is None else read(cell)


def _or_opaque(name: str, read: _Reader) -> _Reader:
    """For a year before 1 or after 9999, or a zone that Python lacks."""

    def tolerant(cell: Any) -> object:
        try:
            return read(cell)
        except (ValueError, OverflowError, KeyError):
            return opaque(name, re.sub(r"\.0*(?= |$)|(\.\d+?)0*(?= |$)", r"\1", cell))

    return tolerant


def _array(arguments: list[Signature]) -> _Reader:
    read = _reader(arguments[0])
    return lambda items: [*map(read, items)]


def _row(fields: list[Signature]) -> _Reader:
    """An object, or a list if its fields have no distinct names."""
    readers = [_reader(field["typeSignature"]) for field in fields]
    names = [(field.get("fieldName") or {}).get("name") for field in fields]
    is_named = all(names) and len(set(names)) == len(names)

    def read(items: list[Any]) -> object:
        values = [own(item) for own, item in zip(readers, items, strict=True)]
        return dict(zip(names, values, strict=True)) if is_named else values

    return read


def _map(arguments: list[Signature]) -> _Reader:
    """Every key comes as text, and stays so if a dictionary could not tell it from another."""
    read_key, read_value = _KEYS.get(arguments[0]["rawType"], _as_is), _reader(arguments[1])

    def key_of(text: str) -> object:
        key = read_key(text)
        return text if isinstance(key, dict | FineTime | FineTimestamp) else key

    return lambda items: {key_of(text): read_value(value) for text, value in items.items()}


def _timestamp(text: str) -> object:
    seconds, fraction, zone = _parts(text)
    whole = datetime.fromisoformat(seconds).replace(tzinfo=zone)
    if len(fraction) <= _MICRO:
        return whole.replace(microsecond=int(fraction.ljust(_MICRO, "0")))
    if len(fraction) > _NANO:
        return opaque(
            "timestamp", _with_fraction(whole.astimezone(UTC) if zone else whole, fraction)
        )
    fine = FineTimestamp.fromisoformat(exact := _with_fraction(whole, fraction))
    fine.text = exact
    return fine


def _time(text: str) -> object:
    seconds, fraction, zone = _parts(text)
    whole = time.fromisoformat(seconds).replace(tzinfo=zone)
    if len(fraction) <= _MICRO:
        return whole.replace(microsecond=int(fraction.ljust(_MICRO, "0")))
    if len(fraction) > _NANO:
        in_utc = datetime.combine(_DAY, whole).astimezone(UTC).timetz() if zone else whole
        return opaque("time", _with_fraction(in_utc, fraction))
    fine = FineTime.fromisoformat(exact := _with_fraction(whole, fraction))
    fine.text = exact
    return fine


def _parts(text: str) -> tuple[str, str, tzinfo | None]:
    """The fraction has no zeros at its end, so that the type's precision does not count."""
    if not (match := _TIME.fullmatch(text)):
        raise ValueError(text)
    return match["seconds"], match["fraction"], _zone(match["zone"]) if match["zone"] else None


@cache
def _zone(name: str) -> tzinfo | None:
    return datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else ZoneInfo(name)


def _with_fraction(whole: datetime | time, fraction: str) -> str:
    return whole.isoformat(timespec="microseconds").replace(".000000", f".{fraction}")


def _interval(text: str) -> timedelta:
    if not (match := _INTERVAL.fullmatch(text)):
        raise ValueError(text)
    days, hours, minutes, seconds, milliseconds = map(int, match.groups()[1:])
    span = timedelta(days, seconds, 0, milliseconds, minutes, hours)
    return -span if match[1] else span


_NESTED = {"array": _array, "row": _row, "map": _map}
_SCALARS: dict[str, _Reader] = {
    # NaN and the infinities come as text.
    "real": float,
    "double": float,
    "decimal": Decimal,
    "number": Decimal,
    "varbinary": b64decode,
    "uuid": UUID,
    "date": date.fromisoformat,
    "time": _time,
    "time with time zone": _time,
    "timestamp": _timestamp,
    "timestamp with time zone": _timestamp,
    "interval day to second": _interval,
    "interval year to month": lambda text: opaque("interval year to month", text),
}
# A binary key's text differs from one release to another.
_KEYS: dict[str, _Reader] = {
    **{name: _or_opaque(name, read) for name, read in _SCALARS.items() if name != "varbinary"},
    **dict.fromkeys(["tinyint", "smallint", "integer", "bigint"], int),
    "boolean": lambda text: text == "true",
}
