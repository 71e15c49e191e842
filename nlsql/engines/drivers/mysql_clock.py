"""Pins the clock of a MySQL or MariaDB session, which reaches its views and routines too."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from nlsql.engines.clock import Clock
from nlsql.engines.connection import InterruptionError
from nlsql.engines.pinning import ClockSyntax
from nlsql.engines.url import ServerUrl
from nlsql.errors import InputError, warn

CLOCK = ClockSyntax(
    dialect="mysql",
    by_engine="""
        now curdate curtime current_date current_time current_timestamp localtime localtimestamp
        utc_date utc_time utc_timestamp unix_timestamp
    """.split(),  # noqa: SIM905
    # `SET timestamp` does not reach this one.
    renamed={"sysdate": "LocalTimeSTAMP"},
)


class SessionClock:
    def __init__(self, clock: Clock, ask: Callable[[str], list[Any]]) -> None:
        self._clock = clock
        self._ask = ask

    def set(self) -> None:
        """It lasts until the session is reset."""
        settings = [f"time_zone = '{self._zone}'"] if self._zone else []
        if (milliseconds := self._clock.milliseconds) is not None:
            # The server takes a double, and MariaDB rounds that down to a microsecond.
            settings.append(f"timestamp = {milliseconds // 1000}.{milliseconds % 1000:03}0003")
        if settings:
            self._ask(f"SET SESSION {', '.join(settings)}")

    def check(self, url: ServerUrl) -> None:
        """Sets the clock, and raises `InputError` unless the server then shows that moment."""
        clock, why = self._clock, "it shows another time"
        if self._zone != clock.timezone and len(clock.offsets) > 1:
            warn(
                f"{url} does not know the time zone {clock.timezone}, so its queries run at "
                f"{self._zone} all year round; load its zones with mysql_tzinfo_to_sql"
            )
        try:
            self.set()
            if clock.moment is None:
                return
            if self._ask("SELECT UTC_TIMESTAMP(6)") == [(clock.moment.replace(tzinfo=None),)]:
                return
        except InterruptionError as error:
            why = str(error)
        cause = (
            f"the server's clock cannot be pinned ({why}). It may allow no time after 2038-01-19, "
            "or forbid this with secure_timestamp"
        )
        raise InputError("invalid_option", cause, file=str(url), option="as_of")

    @cached_property
    def _zone(self) -> str | None:
        """A server knows zones by name only if their tables were loaded. Any takes an offset."""
        if (name := self._clock.timezone) is None:
            return None
        if self._ask(f"SELECT CONVERT_TZ('2000-01-01', '+00:00', '{name}')") != [(None,)]:
            return name
        offset = f"{(self._clock.moment or datetime.now(UTC)).astimezone(ZoneInfo(name)):%z}"
        return f"{offset[:3]}:{offset[3:5]}"
