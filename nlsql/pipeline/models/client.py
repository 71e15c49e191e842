"""The one way to call a model."""

import json
import random
import threading
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict, replace
from functools import partial
from typing import Self, TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type

from nlsql.engines.cache import cache_directory
from nlsql.errors import InputError
from nlsql.pipeline.models.allowance import Allowance, Estimate
from nlsql.pipeline.models.calls import (
    Calling,
    Embedding,
    Message,
    Planned,
    Reply,
    Request,
    Usage,
    key_of,
)
from nlsql.pipeline.models.endings import may_be_broken_off
from nlsql.pipeline.models.faults import (
    OutageError,
    PromptError,
    UnreachableError,
    place,
    timed_out,
)
from nlsql.pipeline.models.halt import Halt
from nlsql.pipeline.models.model import Model
from nlsql.pipeline.models.provider import Provider
from nlsql.pipeline.models.store import Store
from nlsql.pipeline.models.throttle import Throttle
from nlsql.pipeline.models.tracing import Tracer
from nlsql.wording import count

__all__ = ["Calling", "Client", "Estimate", "Message", "Planned", "Reply"]

_T = TypeVar("_T")
_EMBEDDING_BATCH = 32
_LONGEST_BACKOFF = 60.0
_LONGEST_RETRY_AFTER = 600.0
# An address that has never answered is more likely mistyped than down.
_RETRIES_OF_A_SILENT_ADDRESS = 2
_RESUMABLE = {"model_outage", "over_budget", "over_quota", "no_credit"}


class Client:
    """Thread-safe. A fault that stops the run raises the same `InputError` in every thread."""

    def __init__(self, calling: Calling | None = None) -> None:
        self.calling = calling = calling or Calling()
        self.calls = 0
        """Requests sent, retries among them."""
        directory = cache_directory()
        self._cache = Store(directory / "replies" if calling.cache else None)
        self._ledger = Store(directory / "usage")
        self._halt = Halt()
        self._allowance = Allowance(
            calling.budget, self._ledger, self._halt, counts_all=calling.cache
        )
        self._tracer = Tracer() if calling.trace else None
        self._slots = threading.Semaphore(calling.concurrency)
        self._lock = threading.Lock()
        self._replies: dict[str, Future[Reply]] = {}
        self._providers: dict[Model, Provider] = {}
        self._throttles = defaultdict[str, Throttle](partial(Throttle, self._halt.sleep))
        self._answered: set[str] = set()
        self._told: set[object] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._cache.close()
        self._ledger.close()
        if self._tracer:
            self._tracer.flush()

    def stop(self) -> None:
        """Ends every wait at once, even for a server that hangs, and refuses further calls."""
        self._halt.stop(InputError("stopped", "the run was stopped"))

    def span(self, name: str) -> AbstractContextManager[object]:
        """Groups the calls that this thread makes inside it as one trace."""
        return self._tracer.span(name) if self._tracer else nullcontext()

    def preflight(
        self, planned: Iterable[Planned], embeddings: Sequence[Embedding] = ()
    ) -> Estimate:
        """What the calls would use. Sends nothing, and refuses calls that lack a key or would pass
        a quota or the budget."""
        distinct: dict[str, Planned] = {}
        for call in sorted(planned, key=lambda call: not call.certain):
            distinct.setdefault(call.key, call)
        uncached = [call for key, call in distinct.items() if self._stored(call, key) is None]
        cached = sum(c.certain for c in distinct.values()) - sum(c.certain for c in uncached)
        calls: list[Request] = [*embeddings, *uncached]
        # With every certain call cached, those that follow from them are likely to be so too.
        models = dict.fromkeys(c.model for c in calls) if any(c.certain for c in calls) else ()
        prices = {model: self._provider(model).prices for model in models}
        return self._allowance.estimate(calls, prices, cached)

    def complete(
        self,
        model: Model,
        messages: Sequence[Message],
        *,
        sample: int = 0,
        temperature: float | None = None,
        step: str = "generate",
    ) -> Reply:
        """The reply, which is asked for only once. Each `sample` is a reply of its own."""
        call = Planned(model, messages, sample, temperature)
        with self._stopping_on_faults():
            if self._tracer:
                return self._tracer.generation(step, call, self._once)
            return self._once(call)

    def embed(self, model: Model, texts: Sequence[str]) -> list[list[float]]:
        """A vector for each text. Each is cached by itself."""
        stored = {text: self._cache.get(_vector_key(model, text)) for text in texts}
        vectors = {text: array("d", value).tolist() for text, value in stored.items() if value}
        with self._stopping_on_faults():
            for call in _in_batches(model, [text for text in stored if text not in vectors]):
                vectors |= zip(call.texts, self._embedded(call), strict=True)
        return [vectors[text] for text in texts]

    def embeddings(self, model: Model, texts: Iterable[str]) -> list[Embedding]:
        """The requests that `embed` would make. Sends nothing."""
        distinct = dict.fromkeys(texts)
        return _in_batches(
            model, [t for t in distinct if not self._cache.get(_vector_key(model, t))]
        )

    def _embedded(self, call: Embedding) -> list[list[float]]:
        def save(vectors: list[list[float]]) -> None:
            for text, vector in zip(call.texts, vectors, strict=True):
                self._cache.put(_vector_key(model, text), array("d", vector).tobytes())

        model, provider = call.model, self._provider(call.model)
        try:
            return self._request(provider, partial(provider.embed, call.texts), call.expected, save)
        except PromptError as error:
            cause = f"{model.name} cannot embed a text: {error}; choose another embedder"
            raise InputError("request_refused", cause, model=model.name) from None

    def _once(self, call: Planned) -> Reply:
        key = call.key
        mine: Future[Reply] = Future()
        with self._lock:
            first = self._replies.setdefault(key, mine)
        if first is not mine:
            return replace(self._halt.result(first), cached=True)
        try:
            mine.set_result(self._stored(call, key) or self._asked(call, key))
        except BaseException as error:
            mine.set_exception(error)
        return mine.result()

    def _stored(self, call: Planned, key: str) -> Reply | None:
        if (value := self._cache.get(key)) is None:
            return None
        model, reply = call.model, replace(Reply(**json.loads(value)), cached=True)
        if may_be_broken_off(reply, call):
            return None
        if reply.cost is None and model.prices:
            return replace(reply, cost=model.prices.cost(reply.input_tokens, reply.output_tokens))
        return reply

    def _asked(self, call: Planned, key: str) -> Reply:
        def save(reply: Reply) -> None:
            if provider.would_repeat(reply):
                self._cache.put(key, json.dumps(asdict(reply)).encode())

        provider = self._provider(call.model)
        try:
            return self._request(provider, partial(provider.complete, call), call.expected, save)
        except PromptError as error:
            # Not cached: it cost nothing, and the server may be started with a larger window.
            self._tell(f"{call.model.name}: {error}; such a question fails")
            return Reply("", 0, 0, 0.0 if provider.prices else None, 0.0, error=str(error))

    def _request(
        self,
        provider: Provider,
        send: Callable[[], tuple[_T, Usage]],
        expected: Usage,
        save: Callable[[_T], None],
    ) -> _T:
        """Sends until there is an answer, which is saved before a limit can stop the run."""
        model, prices = provider.model, provider.prices
        with self._lock:
            throttle = self._throttles[model.identity]

        def attempt() -> tuple[_T, Usage]:
            with self._allowance.holding(model, prices, expected):
                throttle.take(model, sum(expected))
                answer, used = self._send(model, send)
                save(answer)
                self._allowance.spend(model, prices, used)
            return answer, used

        retrying = Retrying(
            retry=retry_if_exception_type(OutageError),
            wait=partial(self._backoff, model, throttle),
            sleep=self._halt.sleep,
        )
        # The fault is noted before the slot is free, so that no other request takes it.
        with self._halt.holding(self._slots), self._stopping_on_faults():
            answer, used = retrying(attempt)
        throttle.correct(model, sum(used) - sum(expected))
        self._answered.add(model.identity)
        return answer

    def _send(self, model: Model, send: Callable[[], _T]) -> _T:
        self._halt.check()
        with self._lock:
            self.calls += 1
        try:
            # LiteLLM's own limit starts again with every byte that a server sends.
            return self._halt.run(send, model.timeout)
        except TimeoutError:
            raise timed_out(model) from None

    def _backoff(self, model: Model, throttle: Throttle, state: RetryCallState) -> float:
        """The seconds until the next attempt. Raises `InputError` if there is to be none."""
        outage, attempt = state.outcome and state.outcome.exception(), state.attempt_number
        assert isinstance(outage, OutageError)
        retries, asked = self.calling.retries, outage.retry_after or 0.0
        if isinstance(outage, UnreachableError) and model.identity not in self._answered:
            retries = min(retries, _RETRIES_OF_A_SILENT_ADDRESS)
        if asked > _LONGEST_RETRY_AFTER:
            cause = f"{place(model)} asks for a wait of {asked / 60:,.0f} minutes: {outage}"
        elif attempt > retries:
            cause = f"{place(model)} failed in {count(attempt, 'attempt')}: {outage}"
        else:
            self._tell(f"{model.name}: {outage}; retrying", (model.name, outage.status))
            # By default, the waits after a 429 must outlast a limit's minute.
            doublings = min(attempt - (outage.status != 429), 32)
            wait = min(self.calling.backoff * 2.0**doublings, _LONGEST_BACKOFF)
            wait = max(asked, wait * random.uniform(1, 1.25))
            if outage.retry_after is not None or outage.status == 429:
                throttle.hold(wait)
            return wait
        raise InputError("model_outage", cause, model=model.name, status=outage.status) from None

    def _provider(self, model: Model) -> Provider:
        if model not in self._providers:
            self._providers[model] = self._halt.run(partial(Provider.of, model))
        return self._providers[model]

    def _tell(self, message: str, topic: object = None) -> None:
        """Tells the user, unless a message on the same topic was already shown."""
        with self._lock:
            is_new = (topic := topic or message) not in self._told
            self._told.add(topic)
        if is_new and self.calling.notify:
            self.calling.notify(message)

    @contextmanager
    def _stopping_on_faults(self) -> Iterator[None]:
        self._halt.check()
        try:
            yield
        except InputError as fault:
            cause = fault.cause
            if self.calling.cache and fault.reason in _RESUMABLE:
                cause += ". The replies so far are cached: the same command resumes the run"
            self._halt.stop(InputError(fault.reason, cause, **fault.details))
            self._halt.check()
        except KeyboardInterrupt:
            self.stop()
            raise


def _vector_key(model: Model, text: str) -> str:
    return key_of("embedding", model.identity, text)


def _in_batches(model: Model, texts: Sequence[str]) -> list[Embedding]:
    starts = range(0, len(texts), _EMBEDDING_BATCH)
    return [Embedding(model, texts[at : at + _EMBEDDING_BATCH]) for at in starts]
