"""A system that is a Python function, plain or async, which runs in this process."""

import sys
from collections.abc import Awaitable, Callable, Mapping
from decimal import Decimal
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

import orjson

from nlsql.files.disk import sha256
from nlsql.systems.calls import (
    BUSY_STATUSES,
    Body,
    BusyError,
    Call,
    CallError,
    DownError,
    Request,
    too_long,
)
from nlsql.systems.loop import SharedLoop

_AS_JSON = orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY


class Function:
    def __init__(
        self, target: str | Callable[[Request], Any], folder: Path, max_bytes: int
    ) -> None:
        self._target, self._folder, self._max_bytes = target, folder, max_bytes
        own = getattr(target, "__qualname__", type(target).__qualname__)
        self.name = target if isinstance(target, str) else own
        self.secrets: list[str] = []
        self._loop = SharedLoop()

    def start(self) -> None:
        target = self._target
        self._function = self._imported(target) if isinstance(target, str) else target

    def identity(self) -> object:
        """A module that has been edited is another system."""
        module = sys.modules.get(getattr(self._function, "__module__", ""))
        source = Path(getattr(module, "__file__", None) or "")
        return [self.name, source.is_file() and sha256(source)]

    def call(self, request: Request, call: Call) -> Body:
        try:
            reply = self._function(request)
            if not isinstance(reply, str | dict) and isinstance(reply, Awaitable):
                reply = self._loop.result(reply, call)
        except BaseException as error:  # `sys.exit` there is a crash too.
            raise _fault(error) from None
        try:
            data = orjson.dumps(reply, _plain, _AS_JSON)
        except orjson.JSONEncodeError as error:
            raise CallError(f"the reply cannot be written as JSON: {error}") from None
        if len(data) > self._max_bytes:
            raise too_long(self._max_bytes)
        return orjson.loads(data)

    def close(self) -> None:
        self._loop.close()

    def _imported(self, target: str) -> Callable[[Request], Any]:
        module, _, name = target.rpartition(":")
        # It stays on the path, since the function may import more when it is called.
        if (folder := str(self._folder)) not in sys.path:
            sys.path.insert(0, folder)
        try:
            found: Any = import_module(module.removesuffix(".py").replace("/", ".").lstrip("."))
            found = reduce(getattr, name.split("."), found)
        except (Exception, SystemExit) as error:
            raise DownError(f"cannot be imported: {_described(error)}") from None
        if not callable(found):
            raise DownError("is not a function")
        function: Callable[[Request], Any] = found
        return function


def _plain(value: object) -> object:
    """A pydantic model counts as its fields. What JSON cannot hold is null, and never text."""
    if dump := getattr(value, "model_dump", None):
        return dump()
    if isinstance(value, Decimal):
        return float(value)
    return dict(value) if isinstance(value, Mapping) else None


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _fault(error: BaseException) -> Exception:
    """The clients of model providers, requests and httpx all show a rate limit in this way."""
    cause, response = f"the function raised {_described(error)}", getattr(error, "response", None)
    if not any(getattr(own, "status_code", None) in BUSY_STATUSES for own in (error, response)):
        return CallError(cause)
    from nlsql.remote.waits import retry_after

    return BusyError(cause, retry_after(getattr(response, "headers", None) or {}))
