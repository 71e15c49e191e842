"""Fetches a large Arrow result on a second thread, while the first one hashes it."""

import threading
from collections.abc import Callable, Generator, Iterator
from queue import SimpleQueue

from nlsql import _core

# Enough that handing it over costs next to nothing.
_SHARE_BYTES = 2 << 20


def read_ahead(
    batches: Iterator[_core.ArrowBatch], interrupt: Callable[[], None]
) -> Generator[_core.ArrowBatch]:
    """Closing it calls `interrupt`, and waits until nothing reads `batches` any more."""

    def take_share() -> tuple[list[_core.ArrowBatch], bool]:
        """Also tells whether more may follow."""
        share, size = [], 0
        for batch in batches:
            share.append(batch)
            if (size := size + batch.size) >= _SHARE_BYTES:
                return share, True
        return share, False

    share, has_more = take_share()
    if not has_more:
        yield from share
        return
    wanted = SimpleQueue[bool]()
    fetched = SimpleQueue[tuple[list[_core.ArrowBatch], bool] | BaseException]()

    def fetch() -> None:
        try:
            while wanted.get():
                fetched.put(take_share())
        except BaseException as error:  # A Rust panic is no `Exception`.
            fetched.put(error)

    # A daemon, so that a query which ignores its interruption cannot keep the process alive.
    thread = threading.Thread(target=fetch, name="nlsql-fetch", daemon=True)
    thread.start()
    try:
        while has_more:
            wanted.put(True)
            yield from share
            if isinstance(arrived := fetched.get(), BaseException):
                raise arrived
            share, has_more = arrived
    except GeneratorExit:
        interrupt()
        raise
    finally:
        wanted.put(False)
        thread.join()
    yield from share
