"""What keeps down the bill of an engine that charges by the bytes that a query reads."""

import threading
from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from nlsql.engines.connection import InterruptionError
from nlsql.engines.execution import Limits, Query
from nlsql.errors import InputError
from nlsql.settings import Size, checked
from nlsql.wording import size

DEFAULT_MAX_BYTES_BILLED = 10 << 30
_GLANCE_SECONDS = 0.05


def query_cap(limits: Limits) -> int:
    return limits.max_bytes_billed or DEFAULT_MAX_BYTES_BILLED


class Budget:
    """The bytes that a run may be billed for. A query takes its share before it starts.

    The service holds each query to its share, so those that run at once cannot overspend together.
    """

    def __init__(self, cap: int | str | None = None) -> None:
        self.cap: int | None = None if cap is None else checked("max_run_bytes", cap, Size)
        self.billed = 0
        self._taken = 0
        self._changed = threading.Condition()

    def require(self, needed: int) -> None:
        """Raises unless the run can still afford this many bytes."""
        if self.cap is not None and self.billed + needed > self.cap:
            spent = f", after the {size(self.billed)} billed so far" * bool(self.billed)
            cause = (
                f"the run needs at least {size(needed)} more{spent}, and --max-run-bytes allows "
                f"{size(self.cap)} in all; nothing was scored"
            )
            raise InputError("over_budget", cause, option="max_run_bytes", billed=self.billed)

    def take(self, least: int, most: int, given_up: threading.Event) -> int:
        """Returns `most`, or else all that is left once the other queries have settled."""
        with self._changed:
            while self._taken and self._free(most) < most:
                if given_up.is_set():
                    raise InterruptionError("stopped")
                self._changed.wait(_GLANCE_SECONDS)
            self.require(least)
            self._taken += (share := self._free(most))
            return share

    def settle(self, share: int, billed: int) -> None:
        with self._changed:
            self._taken -= share
            self.billed += billed
            self._changed.notify_all()

    def _free(self, most: int) -> int:
        return most if self.cap is None else min(most, self.cap - self.billed - self._taken)


@runtime_checkable
class Metered(Protocol):
    """An engine that charges by the byte. It runs no query that is over `query_cap`."""

    def charge_to(self, budget: Budget) -> None:
        """It is called before any query."""

    def estimate(self, queries: Sequence[Query], limits: Limits) -> list[int]:
        """The bytes that each would be billed for, found at no cost. None are, for bad SQL."""
