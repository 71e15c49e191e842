"""The replies of a run that has not ended, so that it can resume without asking again."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from nlsql.errors import InputError
from nlsql.files.disk import replacing
from nlsql.snapshot.model import Failure


class Reply(msgspec.Struct, frozen=True, omit_defaults=True):
    """How one call ended. It holds no secret."""

    question_id: str
    repeat: int
    latency_ms: float | None
    body: Any = None
    failure: Failure | None = None
    """Why there is no body."""


class Start(msgspec.Struct, frozen=True):
    """The journal's first line."""

    fingerprint: str
    """A digest of the questions, the system and the settings that a reply may depend on."""
    as_of: str | None


class Journal:
    """A hidden file of JSON lines beside the snapshot."""

    def __init__(self, snapshot: Path) -> None:
        self.path = snapshot.with_name(f".{snapshot.stem}.journal")
        self._file: BinaryIO

    def read(self) -> tuple[Start | None, list[Reply]]:
        """Up to the first line that a crash has cut short."""
        start, replies = None, []
        try:
            with (
                suppress(FileNotFoundError, ValueError, msgspec.DecodeError),
                self.path.open("rb") as file,
            ):
                start = msgspec.json.decode(file.readline(), type=Start)
                for line in file:
                    replies.append(msgspec.json.decode(line, type=Reply))
        except OSError as error:
            raise InputError.unreadable(self.path, error) from error
        return start, replies

    @contextmanager
    def writing(self, start: Start, replies: list[Reply]) -> Iterator[None]:
        """Starts it anew with these, for `add` to follow."""
        with replacing(self.path, durable=False) as file:
            file.write(msgspec.json.Encoder().encode_lines([start, *replies]))
        with self.path.open("ab", buffering=0) as self._file:
            yield

    def add(self, reply: Reply) -> None:
        """It is not buffered, so that even `kill -9` loses only the calls in progress."""
        line = msgspec.json.encode(reply) + b"\n"
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            raise InputError.unwritable(self.path, error) from error

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
