"""A system that is a command: one process for each call, with the request on its stdin."""

import os
import re
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from nlsql.errors import InputError
from nlsql.files.disk import sha256
from nlsql.remote.credentials import Address, names_a_secret, redact
from nlsql.snapshot.notes import to_json
from nlsql.systems.calls import (
    Body,
    BusyError,
    Call,
    CallError,
    DownError,
    Request,
    invalid,
    too_long,
)
from nlsql.systems.reply import body_of

_TRY_AGAIN = 75  # EX_TEMPFAIL
_CANNOT_START = (126, 127)  # The shell's.
_KEPT_OF_STDERR = 1 << 16
_LINES_SHOWN = 5
# A process that has left the group may hold a pipe open for ever.
_DRAIN_SECONDS = 2
_SCRIPTS = {".py", ".js", ".mjs", ".ts", ".rb", ".sh", ".php", ".jar"}
_LIKE_A_TOKEN = re.compile(r"(?=.*\d)[\w+=-]{20,}")


class Command:
    name = "the command"

    def __init__(self, line: str, folder: Path, max_bytes: int) -> None:
        self._line, self._folder, self._max_bytes = line, folder, max_bytes
        try:
            self._words = shlex.split(line, posix=sys.platform != "win32")
        except ValueError:
            raise invalid("system-command", "system-command has an unclosed quote") from None
        self._credentials = list(_credentials_among(self._words))
        self.secrets = [*self._credentials, *filter(_LIKE_A_TOKEN.fullmatch, self._words)]

    def start(self) -> None:
        """Only the shell knows whether it can start."""

    def identity(self) -> object:
        """A script that has been edited is another system."""
        paths = (self._folder / word for word in self._words)
        scripts = [path for path in paths if path.suffix in _SCRIPTS and os.path.isfile(path)]  # noqa: PTH113
        return [redact(self._line, self._credentials), sha256(*scripts)]

    def call(self, request: Request, call: Call) -> Body:
        process = self._spawn()
        call.when_stopped(lambda: _kill_group(process))
        reply, said = bytearray(), bytearray()

        def take_reply(chunk: bytes) -> None:
            if len(reply) <= self._max_bytes:
                reply.extend(chunk)
            if len(reply) > self._max_bytes:
                _kill_group(process)

        def take_said(chunk: bytes) -> None:
            said.extend(chunk)
            del said[:-_KEPT_OF_STDERR]

        _in_thread(_feed, process.stdin, to_json(request) + b"\n")
        readers = [
            _in_thread(_drain, process.stdout, take_reply),
            _in_thread(_drain, process.stderr, take_said),
        ]
        code = process.wait()
        _kill_group(process)
        for reader in readers:
            reader.join(_DRAIN_SECONDS)
        if len(reply) > self._max_bytes:
            raise too_long(self._max_bytes)
        if code:
            raise _fault(code, bytes(said if said.strip() else reply))
        return body_of(bytes(reply))

    def close(self) -> None:
        """No process outlives its call."""

    def _spawn(self) -> "subprocess.Popen[bytes]":
        pipe = subprocess.PIPE
        try:
            return subprocess.Popen(
                self._line,
                shell=True,
                cwd=self._folder,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                bufsize=0,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise DownError(f"cannot be started: {error}") from None


def _credentials_among(words: list[str]) -> Iterator[str]:
    """As in `--token T`, `--token=T`, `KEY=T`, `-H "Authorization: Bearer T"`, `$KEY` or a URL."""
    for before, word in zip(["", *words], words, strict=False):
        if before.startswith("-") and "=" not in before and names_a_secret(before):
            yield word
        if (named := re.match(r"([\w-]+)[=:]\s*(\S.*)", word)) and names_a_secret(named[1]):
            yield from (named[2], named[2].split()[-1])
        if before in ("-u", "--user") and ":" in word:
            yield word.partition(":")[2]
        yield from re.findall(r"://[^/:@]*:([^/@]+)@", word)
        for name in filter(names_a_secret, re.findall(r"\$\{?(\w+)", word)):
            yield os.environ.get(name, "").strip()
        for url in re.findall(r"https?://\S+", word):
            with suppress(InputError):
                yield from Address.parse(url, "system-command").secrets


def _fault(code: int, said: bytes) -> Exception:
    lines = said.decode(errors="replace").strip().splitlines()
    # The start of a line that was cut may be the end of a secret, which would not be known.
    lines = lines[1:] if len(said) >= _KEPT_OF_STDERR else lines
    words = ": " + "\n".join(lines[-_LINES_SHOWN:]) if lines else ""
    if code in _CANNOT_START:
        return DownError(f"cannot be started{words}")
    how = f"exited with {code}" if code > 0 else f"was ended by signal {-code}"
    return (BusyError if code == _TRY_AGAIN else CallError)(f"the command {how}{words}")


def _in_thread(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def _feed(pipe: IO[bytes], data: bytes) -> None:
    with suppress(OSError), pipe:  # A command need not read its request.
        while data:
            data = data[pipe.write(data) :]


def _drain(pipe: IO[bytes], take: Callable[[bytes], None]) -> None:
    with pipe:
        while chunk := pipe.read(1 << 16):
            take(chunk)


def _kill_group(process: "subprocess.Popen[bytes]") -> None:
    """Ends the shell, and all that it started."""
    if sys.platform == "win32":
        if process.poll() is None:
            tree = ["taskkill", "/F", "/T", "/PID", str(process.pid)]
            subprocess.run(tree, capture_output=True, check=False)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
