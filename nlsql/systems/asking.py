"""Works through an agenda in a few threads, with a time limit on each call.

The thread that started them watches the time. A thread whose call is overdue is left behind and
replaced, since Python cannot end one, and a thread for each call would cost more than a quick call.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nlsql.engines.sweep import Progress
from nlsql.snapshot.model import Answer, Failure
from nlsql.systems.agenda import Agenda, Answered
from nlsql.systems.calls import Body, BusyError, Call, CallError, DownError, Request, System
from nlsql.systems.journal import Reply
from nlsql.systems.reply import ReplyShape
from nlsql.systems.request import Turn
from nlsql.systems.secrets import Secrets
from nlsql.wording import as_unicode, count

if TYPE_CHECKING:
    from tenacity import RetryCallState

_TICK_SECONDS = 0.05
_LONGEST_BACKOFF = 60
_LONGEST_RETRY_AFTER = 300


def answered(reply: Reply, shape: ReplyShape) -> Answered:
    if reply.failure:
        return Answered(reply, Answer(result=reply.failure, is_given=True))
    return Answered(reply, shape.read(reply.body))


@dataclass(eq=False)
class _Worker:
    turn: Turn
    call: Call | None = None
    """`None` between attempts, when no time limit runs."""
    started: float = 0.0
    seconds: float = 0.0
    """How long the last attempt took."""


class _LeftBehindError(Exception):
    """The worker has been replaced, or the run has stopped."""


@dataclass(kw_only=True)
class Asking:
    system: System
    agenda: Agenda
    request: Callable[[Turn], Request]
    shape: ReplyShape
    secrets: Secrets
    timeout: float
    concurrency: int
    retries: int

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        self._workers: set[_Worker] = set()
        self._wake, self._stopped = threading.Event(), threading.Event()
        self._fault: BaseException | None = None
        self._resume_at = 0.0

    def run(self, progress: Progress | None) -> None:
        """Fills in the agenda's answers, or raises `DownError`. It leaves no command running."""
        try:
            while self._supervise():
                if progress:
                    progress(len(self.agenda.answers), self.agenda.total)
                self._wake.wait(_TICK_SECONDS)
                self._wake.clear()
        finally:
            with self._lock:
                self._stopped.set()
                while self._workers:
                    if call := self._workers.pop().call:
                        call.stop()
        self.agenda.require_an_answer()
        if progress:
            progress(self.agenda.total, self.agenda.total)

    def _supervise(self) -> bool:
        """Whether any work is left."""
        with self._lock:
            if self._fault:
                raise self._fault
            for worker in list(self._workers):
                if (call := worker.call) and time.monotonic() - call.started > self.timeout:
                    self._give_up(worker, call)
            while len(self._workers) < self.concurrency and (turn := self.agenda.take()):
                self._workers.add(worker := _Worker(turn))
                threading.Thread(target=self._work, args=[worker], daemon=True).start()
            return bool(self._workers)

    def _give_up(self, worker: _Worker, call: Call) -> None:
        self._workers.remove(worker)
        is_held_up = call.is_held_up()
        call.stop()
        if is_held_up:
            self.agenda.put_back(worker.turn)
        else:
            self.agenda.record(worker.turn, self._timed_out(worker.turn), call.started)

    def _work(self, worker: _Worker) -> None:
        try:
            while True:
                result = self._ask(worker)
                with self._lock:
                    if worker not in self._workers:
                        return
                    self.agenda.record(worker.turn, result, worker.started)
                    if self._fault or (turn := self.agenda.take()) is None:
                        self._workers.remove(worker)
                        return
                    worker.turn = turn
        except BaseException as error:  # A Rust panic is no `Exception`.
            with self._lock:
                if worker in self._workers:
                    self._fault = self._fault or error
        finally:
            self._wake.set()

    def _ask(self, worker: _Worker) -> Answered:
        turn = worker.turn
        name, repeat = turn.prompt.question_id, turn.repeat
        try:
            try:
                body = self._attempt(worker)
            except BusyError as busy:
                body = self._retry(worker, busy)
            reply = Reply(name, repeat, _ms(worker.seconds), self.secrets.reply(body))
            return answered(reply, self.shape)
        except TimeoutError:
            return self._timed_out(turn)
        except (CallError, RecursionError) as error:
            failure = Failure("sql", as_unicode(self.secrets.message(str(error))))
            return answered(Reply(name, repeat, _ms(worker.seconds), failure=failure), self.shape)

    def _attempt(self, worker: _Worker) -> Body:
        # One call's rate limit holds for all, so that no question is starved by the others.
        while (wait := self._resume_at - time.monotonic()) > 0 and not self._stopped.wait(wait):
            pass
        request = self.request(worker.turn)
        worker.started = time.monotonic()
        worker.call = call = Call(worker.started)
        try:
            if worker not in self._workers:
                raise _LeftBehindError
            body = self.system.call(request, call)
        finally:
            worker.call, worker.seconds = None, time.monotonic() - call.started
        if worker.seconds > self.timeout:
            raise TimeoutError
        return body

    def _retry(self, worker: _Worker, first: BusyError) -> Body:
        """Only a call that was refused comes here: tenacity takes longer than a quick call does."""
        from tenacity import Retrying, retry_if_exception_type

        for attempt in Retrying(retry=retry_if_exception_type(BusyError), before_sleep=self._pause):
            with attempt:
                if attempt.retry_state.attempt_number == 1:
                    raise first
                body = self._attempt(worker)
        return body

    def _pause(self, state: "RetryCallState") -> None:
        busy, attempts = state.outcome and state.outcome.exception(), state.attempt_number
        assert isinstance(busy, BusyError)
        if attempts > self.retries:
            raise DownError(
                f"is still busy after {count(attempts, 'attempt')} ({busy}); try later, or with a "
                "lower --concurrency or more --retries"
            )
        wait = busy.retry_after
        if wait is None:
            wait = min(2 ** (attempts - 1), _LONGEST_BACKOFF)
        if wait > _LONGEST_RETRY_AFTER:
            raise DownError(f"is busy ({busy}), and asks for a wait of {wait:,.0f} s; try then")
        with self._lock:
            self._resume_at = max(self._resume_at, time.monotonic() + wait)

    def _timed_out(self, turn: Turn) -> Answered:
        failure = Failure("timeout", f"no reply within {self.timeout:g} s; see --system-timeout")
        reply = Reply(turn.prompt.question_id, turn.repeat, _ms(self.timeout), failure=failure)
        return answered(reply, self.shape)


def _ms(seconds: float) -> float:
    return round(seconds * 1000, 1)
