"""What may make a query's result vary on one database, and what a pinned clock leaves of that."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from nlsql.engines.catalog import Volatility
from nlsql.engines.execution import Execution
from nlsql.engines.pinning import ClockSyntax, Pin, Pinned


@dataclass(frozen=True)
class Sources:
    """What an engine says of one database."""

    volatile: Sequence[str]
    """The names that read the clock, chance or the server's state, as `Volatility` takes them."""
    definitions: Sequence[Sequence[Any]]
    """The name, the SQL and the kind of each view or function. Unknown SQL is `None`."""
    clock: ClockSyntax


class Variation:
    def __init__(self, sources: Sources, moment: datetime | None) -> None:
        self.sources = sources
        self._unpinned = self._left = Volatility(sources.volatile, sources.definitions)
        self._pin = Pin(sources.clock, moment, sources.definitions) if moment else None
        if self._pin:
            self._left = Volatility(sources.volatile, sources.definitions, self._pin.without_clock)

    def pinned(self, sql: str) -> Pinned:
        return self._pin.apply(sql) if self._pin else Pinned(sql)

    def is_volatile(self, sql: str) -> bool:
        return self._left.affects(sql) or bool(self.pinned(sql).escapes)

    def may_read_pin(self, sql: str) -> bool:
        if self._pin is None:
            return False
        return self._unpinned.affects(sql) or self._pin.without_clock(sql) != sql

    def as_asked(self, sql: str, execution: Execution) -> Execution:
        """What came of the pinned form of `sql`, as an execution of `sql` itself."""
        if not self.may_read_pin(sql):
            return execution
        if (rows := execution.rows) and rows.columns:
            columns = tuple(map(self.pinned(sql).column_name, rows.columns))
            execution = replace(execution, result=replace(rows, columns=columns))
        return replace(execution, reads_pin=True)
