"""One query's life in Trino's protocol: it is posted, polled page by page, and perhaps deleted.

The client's cursor is not used. It rounds times to microseconds, and blocks until there are rows.
"""

import time
from collections.abc import Generator
from contextlib import closing, suppress
from http import HTTPStatus
from typing import Any, NamedTuple

import requests
from trino.exceptions import TrinoQueryError

from nlsql.engines import pool
from nlsql.engines.connection import InterruptionError, Stopwatch
from nlsql.engines.drivers.trino_errors import blaming_transport, require_success
from nlsql.engines.drivers.trino_options import Options
from nlsql.errors import InputError

_WAITING = ("QUEUED", "WAITING_FOR_RESOURCES", "DISPATCHING")
# Trino holds a poll for a second at most. A longer gap is the network's, or our own.
_LONGEST_POLL_SECONDS = 2.0


class Page(NamedTuple):
    columns: list[dict[str, Any]] | None
    """Known once the query is planned."""
    rows: list[list[Any]]
    stats: dict[str, Any]
    next_uri: str | None


class Statement:
    def __init__(self, options: Options, http: requests.Session, timezone: str) -> None:
        self._options = options
        with blaming_transport():
            self._request = options.request(http, timezone)
        self._is_cancelled = False
        self._open_uri: str | None = None
        """Of a query that may be running."""

    def pages(self, sql: str, stopwatch: Stopwatch) -> Generator[Page]:
        """Raises `TrinoQueryError` if the query fails. However it is left, the query is stopped."""
        try:
            with blaming_transport():
                page = self._read(self._request.post(sql))
            counted = 0.0
            while True:
                counted = _count_time(page.stats, counted, stopwatch)
                yield page
                if page.next_uri is None:
                    return
                if self._is_cancelled:
                    raise InterruptionError("stopped")
                with blaming_transport():
                    page = self._read(self._request.get(page.next_uri))
        finally:
            with suppress(InterruptionError, InputError):
                self.cancel()

    def all_rows(self, sql: str) -> list[list[Any]]:
        """For SQL of our own, which no pool watches over."""
        rows: list[list[Any]] = []
        deadline = time.monotonic() + pool.QUEUE_SECONDS
        with closing(self.pages(sql, Stopwatch())) as pages:
            for page in pages:
                if time.monotonic() > deadline:
                    raise InterruptionError(f"no result came in {pool.QUEUE_SECONDS:g} s")
                rows += page.rows
        return rows

    def cancel(self) -> None:
        """From any thread. Trino starts no query before its first poll."""
        self._is_cancelled = True
        if uri := self._open_uri:
            with blaming_transport():
                response = self._request.delete(uri)
            if response.status_code not in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
                require_success(response, self._options)

    def _read(self, response: requests.Response) -> Page:
        require_success(response, self._options)
        try:
            page = self._request.process(response)
        except TrinoQueryError:
            self._open_uri = None
            raise
        except (ValueError, LookupError, TypeError, AttributeError):
            raise InterruptionError("the reply is not Trino's") from None
        self._open_uri = page.next_uri
        if not isinstance(page.rows, list):
            raise InterruptionError("the rows were spooled, though we did not ask for that")
        if page.next_uri is None and page.columns is None:
            raise InterruptionError("the query ended with no result")
        return Page(page.columns, page.rows, page.stats, page.next_uri)


def _count_time(stats: dict[str, Any], counted: float, stopwatch: Stopwatch) -> float:
    """Adds the time that the server says the query has run since `counted`, and returns its age."""
    age: float = stats["elapsedTimeMillis"] / 1000
    if stats["state"] not in _WAITING:
        ran = age - max(counted, stats["queuedTimeMillis"] / 1000)
        stopwatch.pause(stopwatch.seconds + min(max(ran, 0), _LONGEST_POLL_SECONDS))
    return age
