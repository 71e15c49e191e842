"""Spaces one model's requests evenly, below its stated rates."""

import threading
import time
from collections.abc import Callable

from nlsql.pipeline.models.model import Model

# The rest is left for guessed token counts, and for a provider's clock that is not ours.
_SHARE = 0.8


class Throttle:
    def __init__(
        self, sleep: Callable[[float], None], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._sleep = sleep
        self._clock = clock
        self._lock = threading.Lock()
        self._next_request = self._next_token = clock()

    def take(self, model: Model, tokens: int) -> None:
        """Waits for the turn of a request of about so many tokens."""
        while True:
            with self._lock:
                now = self._clock()
                wait = max(self._next_request, self._next_token) - now
                if wait <= 0:
                    self._next_request = now + _seconds(1, model.requests_per_minute)
                    self._next_token = now + _seconds(tokens, model.tokens_per_minute)
                    return
            self._sleep(wait)

    def correct(self, model: Model, tokens: int) -> None:
        """A request took so many tokens more, or fewer, than it was taken for."""
        with self._lock:
            self._next_token += _seconds(tokens, model.tokens_per_minute)

    def hold(self, seconds: float) -> None:
        """A provider that asks one thread to wait means all of them."""
        with self._lock:
            self._next_request = max(self._next_request, self._clock() + seconds)


def _seconds(amount: int, per_minute: float | None) -> float:
    return 60 * amount / (_SHARE * per_minute) if per_minute else 0.0
