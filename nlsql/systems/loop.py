"""The event loop of an async function. Its calls share one, as its clients and locks need."""

import asyncio
import threading
from collections.abc import Awaitable
from typing import Any

from nlsql.systems.calls import Call

# A loop that runs no callback for this long is blocked.
_PATIENCE_SECONDS = 0.5


class SharedLoop:
    """It runs in a thread of its own, from the first call on."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._is_blocked = False

    def result(self, reply: Awaitable[Any], call: Call) -> Any:
        """Once a call has blocked the shared loop, each later one gets a loop of its own."""
        own_task = None

        async def awaited() -> tuple[Any, BaseException | None]:
            nonlocal own_task
            own_task = asyncio.current_task()
            try:
                return await reply, None
            except BaseException as error:  # `sys.exit` would end the loop for every call.
                return None, error

        is_shared = not self._is_blocked
        loop = self._shared() if is_shared else _started()
        future = asyncio.run_coroutine_threadsafe(awaited(), loop)
        call.when_stopped(future.cancel)
        if is_shared:
            call.is_held_up = lambda: self._blocks(loop) and asyncio.current_task(loop) != own_task
        try:
            value, error = future.result()
        finally:
            if not is_shared:
                loop.call_soon_threadsafe(loop.stop)
        if error:
            raise error
        return value

    def close(self) -> None:
        if self._loop:
            self._loop.call_soon_threadsafe(self._loop.stop)

    def _shared(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            self._loop = self._loop or _started()
            return self._loop

    def _blocks(self, loop: asyncio.AbstractEventLoop) -> bool:
        if not self._is_blocked:
            has_run = threading.Event()
            loop.call_soon_threadsafe(has_run.set)
            self._is_blocked = not has_run.wait(_PATIENCE_SECONDS)
        return self._is_blocked


def _started() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.get_loop().run_forever()

    threading.Thread(target=run, daemon=True).start()
    return loop
