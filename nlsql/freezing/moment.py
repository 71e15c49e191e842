"""A run's pinned clock: where it comes from, and what it does not reach."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path

from nlsql.engines.clock import Clock
from nlsql.engines.execution import Engine, Query
from nlsql.errors import InputError, warn
from nlsql.snapshot.header import Header, PinnedClock
from nlsql.wording import count, some


def inherited_clock(
    earlier: Iterable[Header | None], as_of: str | date | None = None, timezone: str | None = None
) -> Clock:
    """The clock for SQL that may have run before. What is not given is as its snapshots have it."""
    pins = [header.clock if header and header.clock else PinnedClock() for header in earlier]
    return Clock.parse(
        _shared("as_of", [pin.as_of for pin in pins]) if as_of is None else as_of,
        _shared("timezone", [pin.timezone for pin in pins]) if timezone is None else timezone,
    )


def _shared(option: str, values: list[str | None]) -> str | None:
    first, *others = dict.fromkeys(values or [None])
    if others:
        flag = "--" + option.replace("_", "-")
        cause = (
            f"the runs were frozen with different {flag} ({first or 'none'} and "
            f"{others[0] or 'none'}); choose one with {flag}"
        )
        raise InputError("missing_option", cause, option=option)
    return first


def warn_of_escapes(path: Path, queries: Iterable[Query], engine: Engine) -> None:
    escaping = [own for query in dict.fromkeys(queries) if (own := engine.pinned(query).escapes)]
    if escaping:
        names = list(dict.fromkeys(name for own in escaping for name in own))
        warn(
            f"{path}: --as-of does not reach {some(names)}, so "
            f"{count(len(escaping), 'query')} may read the real clock"
        )
