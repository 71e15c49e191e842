"""Runs a query as a BigQuery job: within its share of the budget, timed, and never left running."""

import threading
import time
from collections.abc import Generator
from contextlib import suppress
from typing import Any
from uuid import uuid4

from google.api_core.exceptions import Conflict, NotFound, RetryError
from google.api_core.retry import Retry
from google.cloud.bigquery import QueryJob

from nlsql import _core
from nlsql.engines import connection, pool
from nlsql.engines.billing import Budget, query_cap
from nlsql.engines.connection import InterruptionError, QueryError, Row, Stopwatch
from nlsql.engines.drivers.bigquery_errors import FAULTS, OVER_CAP, Fault
from nlsql.engines.drivers.bigquery_service import CALL_SECONDS, Plan, Service
from nlsql.engines.drivers.bigquery_values import rows_of
from nlsql.engines.execution import Limits
from nlsql.engines.server import CONNECT_SECONDS
from nlsql.engines.warehouse import QUERY_TAG
from nlsql.errors import InputError
from nlsql.wording import size

_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.05, 0.5
_CANCEL_TRIES = 3


class Jobs:
    """One thread's queries, as a `QueuedConnection`."""

    def __init__(self, service: Service, limits: Limits, budget: Budget) -> None:
        self.columns: list[str] = []
        self.stopwatch = Stopwatch()
        self._service = service
        self._limits = limits
        self._budget = budget
        self._cancelled = threading.Event()
        self._open: tuple[str, str | None] | None = None
        """The id and the location of a job that may be running."""
        # A job that has started is asked about again, since a second one would be paid for too.
        pauses = connection.OUTAGE_PAUSES
        retry = Retry(self._is_worth_retrying, pauses[0], pauses[-1], timeout=sum(pauses))
        self._patiently: dict[str, Any] = {"retry": retry, "timeout": CALL_SECONDS}

    def rows(self, sql: str) -> Generator[Row | _core.ArrowBatch]:
        plan = self._service.plan(sql)
        try:
            job = self._succeeded(sql, plan)
            result: Any = job.result(**self._patiently, job_retry=None)
            if result.total_rows is None:
                raise InterruptionError("BigQuery gave no result for a query that had ended")
            if result.total_rows > self._limits.max_rows:
                raise QueryError("too_large", f"the result is over {self._limits.max_rows} rows")
            self.columns = [field.name for field in result.schema]
            yield from rows_of(result)
        except RetryError as error:
            cause = f"BigQuery stayed unavailable ({Fault.of_call(error)}); nothing was scored"
            raise InputError("service_unavailable", cause) from None
        except FAULTS as error:
            raise Fault.of_call(error).of_set_up() from None

    def cancel(self) -> None:
        self._cancelled.set()
        self._stop_job()

    def close(self) -> None:
        """The client is the engine's."""

    def _succeeded(self, sql: str, plan: Plan) -> QueryJob:
        """An estimate may be too low. Such a job fails at no charge, and gets a larger share."""
        cap, least = query_cap(self._limits), plan.bytes_billed
        most = cap if self._budget.cap is None else least
        while least <= cap:
            share = self._budget.take(least, most, self._cancelled)
            ended = self._paid_for(sql, plan, share)
            if isinstance(ended, QueryJob):
                return ended
            if ended.reason != OVER_CAP:
                scores_denied = self._service.address.scores_denied
                raise ended.of_query(has_run=True, scores_denied=scores_denied)
            least, most = share + 1, cap
            self._service.plans[sql] = plan._replace(bytes_billed=least)
        cause = f"it would be billed for more than the {size(cap)} that --max-bytes-billed allows"
        raise QueryError("too_large", cause)

    def _paid_for(self, sql: str, plan: Plan, share: int) -> QueryJob | Fault:
        # A job that is cancelled or lost may be billed in full.
        billed = share if self._budget.cap is not None else plan.bytes_billed
        try:
            job = self._inserted(sql, plan, share)
            if isinstance(job, Fault):
                billed = 0
                return job
            self._await(job)
            if not job.error_result:
                billed = billed if job.total_bytes_billed is None else job.total_bytes_billed
                return job
            fault = Fault.of_job(job.error_result)
            billed = billed if fault.reason == "stopped" else job.total_bytes_billed or 0
            return fault
        finally:
            self._budget.settle(share, billed)
            for _ in range(_CANCEL_TRIES):
                with suppress(*FAULTS):
                    self._stop_job()
                    self._open = None

    def _inserted(self, sql: str, plan: Plan, share: int) -> QueryJob | Fault:
        """The id is ours, so that a request that is sent again cannot start a second job."""
        settings = self._service.settings(
            # To BigQuery, 0 is no cap.
            maximum_bytes_billed=max(share, 1),
            # This ends a job whose client was killed. It counts the time in the queue too.
            job_timeout_ms=min(round((self._limits.timeout + pool.QUEUE_SECONDS) * 1000), 2**31),
        )
        client, job_id = self._service.client, f"{QUERY_TAG}-{uuid4().hex}"
        if self._cancelled.is_set():
            raise InterruptionError("stopped")
        self._open = job_id, plan.location
        place: dict[str, Any] = {"job_id": job_id, "location": plan.location}
        try:
            return client.query(sql, settings, **place, **self._patiently, job_retry=None)
        except Conflict:
            job: Any = client.get_job(**place, **self._patiently)
            return job  # type: ignore[no-any-return]
        except RetryError:
            raise
        except FAULTS as error:
            return Fault.of_call(error)

    def _await(self, job: QueryJob) -> None:
        """The stopwatch shows only what is proven, so a slow reply is never the query's time."""
        pause, running_since, asked = _FIRST_POLL_SECONDS, None, time.monotonic()
        while job.state != "DONE":
            if job.state == "RUNNING":
                running_since = running_since or time.monotonic()
                self.stopwatch.pause(max(0.0, asked - running_since))
            if self._cancelled.wait(pause):
                raise InterruptionError("stopped")
            pause, asked = min(pause * 1.5, _LONGEST_POLL_SECONDS), time.monotonic()
            job.reload(**self._patiently)
        self._open = None
        # A job that BigQuery failed must not pass for one that ran out of time.
        if job.started and job.ended and not job.error_result:
            self.stopwatch.pause((job.ended - job.started).total_seconds())

    def _stop_job(self) -> None:
        if opened := self._open:
            job_id, location = opened
            once: dict[str, Any] = {"retry": None, "timeout": CONNECT_SECONDS}
            # The job may still be on its way. Whoever sent it then stops it.
            with suppress(NotFound):
                self._service.client.cancel_job(job_id, location=location, **once)

    def _is_worth_retrying(self, error: Exception) -> bool:
        is_passing = isinstance(error, FAULTS) and Fault.of_call(error).may_pass
        return is_passing and not self._cancelled.is_set()
