"""Reads Parquet in a process of its own.

A few bytes of Parquet can stand for gigabytes, and polars ends its process when a damaged file
makes it ask for too much memory. Neither can be seen before the file is read.
"""

import json
import mmap
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from nlsql import _core
from nlsql.errors import InputError

_TO_JSON = "import sys, polars; polars.read_parquet(sys.stdin.buffer).write_json(sys.stdout.buffer)"
_POLARS_OWN_BYTES = 256 << 20
_POLL_SECONDS = 0.02


def read_parquet(path: Path) -> list[dict[str, Any]]:
    """The rows, with the values that they would have in JSON."""
    try:
        with path.open("rb") as file:
            limit, too_large = _core.expansion_limit(os.fstat(file.fileno()).st_size)
            text = _as_json(file, memory_bytes=_POLARS_OWN_BYTES + 2 * limit)
    except OSError as error:
        raise InputError.unreadable(path, error) from error
    if text is None or len(text) > limit:
        refusal = InputError.from_json(too_large)
        raise InputError(refusal.reason, refusal.cause, file=path)
    try:
        records: list[dict[str, Any]] = json.loads(text)
    except (ValueError, RecursionError):
        raise InputError("unreadable_file", "cannot be read as Parquet", file=path) from None
    return records


def _as_json(file: BinaryIO, *, memory_bytes: int) -> bytes | None:
    """Empty if polars fails, and `None` if it takes more memory than that."""
    command = [sys.executable, "-P", "-c", _TO_JSON]
    with subprocess.Popen(
        command, stdin=file, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as child:
        try:
            # A limit on its address space would not do: polars hangs when it cannot start a thread.
            while _resident_bytes(child.pid) <= memory_bytes:
                with suppress(subprocess.TimeoutExpired):
                    text, _ = child.communicate(timeout=_POLL_SECONDS)
                    return b"" if child.returncode else text
            return None
        finally:
            child.kill()


def _resident_bytes(pid: int) -> int:
    """0 on a system that does not say."""
    try:
        return int(Path(f"/proc/{pid}/statm").read_bytes().split()[1]) * mmap.PAGESIZE
    except OSError:
        return 0
