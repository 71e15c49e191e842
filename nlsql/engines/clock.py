"""The moment and the time zone that a run's queries see."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from difflib import get_close_matches
from functools import cache
from typing import Self
from zoneinfo import ZoneInfo, available_timezones

from nlsql.errors import InputError
from nlsql.snapshot.header import PinnedClock

# `fromisoformat` alone would read `2024-02-11+09:00` as nine in the morning.
_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d(:\d\d(:\d\d([.,]\d+)?)?)?(Z| ?[+-][\d:]+)?)?")
_EARLIEST, _LATEST = datetime(1970, 1, 2, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)
_DAY = 86_400


@dataclass(frozen=True, kw_only=True)
class Clock:
    """`Clock()` pins nothing. `Clock.parse` builds one from `--as-of` and `--timezone`."""

    moment: datetime | None = None
    """In UTC, to the millisecond, which every engine can show."""
    timezone: str | None = None
    """A name of the IANA database. With none, a server keeps its own."""
    is_now: bool = field(default=False, compare=False)
    """The moment was read from this machine's clock, so no other job will have the same."""

    @classmethod
    def parse(cls, as_of: str | date | None = None, timezone: str | None = None) -> Self:
        """`as_of` is `now`, or an ISO 8601 time. A bare date is the start of that day.

        A time with no offset is what the queries' own clock shows: it is read in `timezone`,
        which is then UTC unless it is given.
        """
        zone = None if timezone is None else _zone_named(timezone)
        if as_of is None:
            return cls(timezone=zone)
        text = (as_of.isoformat() if isinstance(as_of, date) else as_of).strip().upper()
        if text == "NOW":
            return cls(moment=datetime.now(UTC).replace(microsecond=0), timezone=zone, is_now=True)
        time = _read_time(text)
        if time.tzinfo is None:
            zone = zone or "UTC"
            time = _placed(time, ZoneInfo(zone), is_date=":" not in text and "T" not in text)
        if not _EARLIEST <= time < _LATEST:
            raise _invalid_time(f"{text} is not from 1970-01-02 to 9998-12-31")
        moment = time.astimezone(UTC).replace(microsecond=time.microsecond // 1000 * 1000)
        return cls(moment=moment, timezone=zone)

    @property
    def as_of(self) -> str | None:
        """The moment as ISO 8601 text in the clock's zone, such as `2024-02-12T05:00:00+09:00`."""
        if self.moment is None:
            return None
        local = self.moment.astimezone(ZoneInfo(self.timezone) if self.timezone else UTC)
        text = local.isoformat(timespec="milliseconds" if local.microsecond else "seconds")
        return text.replace("+00:00", "Z")

    @property
    def recorded(self) -> PinnedClock | None:
        """As a snapshot's header has it."""
        if self == Clock():
            return None
        return PinnedClock(as_of=Clock(moment=self.moment).as_of, timezone=self.timezone)

    @property
    def milliseconds(self) -> int | None:
        """Since 1970."""
        return None if self.moment is None else round(self.moment.timestamp() * 1000)

    @property
    def own_zone(self) -> str | None:
        """For an engine that has no zone but the machine's, which a pinned run must not see."""
        return self.timezone or ("UTC" if self.moment else None)

    @property
    def offsets(self) -> Sequence[tuple[int, int]]:
        """Each Unix time from 1970 to 2038 at which `own_zone` gets an offset, and its seconds."""
        return _offsets(self.own_zone) if self.own_zone else ()


@cache
def _offsets(name: str) -> Sequence[tuple[int, int]]:
    if name == "UTC":
        return [(0, 0)]
    zone = ZoneInfo(name)

    def offset(time: int) -> int:
        return int((datetime.fromtimestamp(time, zone).utcoffset() or timedelta()).total_seconds())

    changes = [(0, offset(0))]
    for end in range(_DAY, 2**31, _DAY):
        if (new := offset(end)) != changes[-1][1]:
            day = range(end - _DAY, end + 1)
            changes.append((day[bisect_left(day, True, key=lambda at: offset(at) == new)], new))
    return changes


def _zone_named(name: str) -> str:
    """Offsets are refused, since PostgreSQL reads `+09:00` as west of Greenwich, and MySQL east."""
    if name.strip().upper() == "UTC":
        return "UTC"
    # These two stand for whatever zone the machine has.
    zones = {zone.lower(): zone for zone in available_timezones() - {"localtime", "Factory"}}
    if zone := zones.get(name.strip().lower()):
        return zone
    nearest = [zones[near] for near in get_close_matches(name.lower(), zones, n=1, cutoff=0.8)]
    example = nearest[0] if nearest else "UTC or Asia/Tokyo"
    cause = f"no time zone is named {name!r}; give --timezone a name such as {example}"
    raise InputError("invalid_option", cause, option="timezone")


def _read_time(text: str) -> datetime:
    if not _TIME.fullmatch(text):
        raise _invalid_time(f"{text!r} is not a time; write now, or as in 2024-02-11T12:00:00Z")
    try:
        return datetime.fromisoformat(text)
    except ValueError as error:
        raise _invalid_time(f"{text!r} is not a time: {error}") from None


def _placed(time: datetime, zone: ZoneInfo, *, is_date: bool) -> datetime:
    """Where the clocks change at midnight, a day starts at its first moment."""
    first, second = (time.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    if is_date or first.utcoffset() == second.utcoffset():
        return first
    how = "comes twice" if first.timestamp() < second.timestamp() else "is skipped"
    raise _invalid_time(
        f"{time.isoformat()} {how} in {zone.key}, as the clocks change; "
        f"write {first.isoformat()} or {second.isoformat()}"
    )


def _invalid_time(cause: str) -> InputError:
    return InputError("invalid_option", f"--as-of {cause}", option="as_of")
