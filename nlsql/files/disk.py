"""Writes that are whole or absent, and digests of files."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from nlsql.errors import InputError, StrPath

_BUFFER_BYTES = 128 << 10
_LOCK_SECONDS = 120


def as_paths(files: StrPath | Iterable[StrPath]) -> list[Path]:
    """One file or several, as a list."""
    return [Path(files)] if isinstance(files, str | os.PathLike) else list(map(Path, files))


def real_path(path: Path) -> Path:
    """Unlike `Path.resolve` before Python 3.13, it leaves a loop of links for `open` to refuse."""
    return Path(os.path.realpath(path))


def temporary_beside(path: Path) -> Path:
    """A name that no reader would take for `path`, on the same file system."""
    return path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}.tmp")


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block ends without an error.

    `durable` waits for the disk, so that a power cut cannot leave the new file empty. A file that
    detects its own truncation and can be made again does not need that.
    """
    target = real_path(path)
    temporary = temporary_beside(target)
    try:
        if path.exists() and not path.is_file():
            # A pipe or a device such as /dev/stdout must be written to, never replaced.
            with path.open("wb") as file:
                yield file
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("xb", buffering=_BUFFER_BYTES) as file:
            with suppress(FileNotFoundError):
                temporary.chmod(target.stat().st_mode)
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise InputError.unwritable(path, error) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Keeps other processes from updating `path` meanwhile. A crash leaves no lock held."""
    from filelock import FileLock, Timeout

    target = real_path(path)
    seconds = _LOCK_SECONDS if wait else 0
    lock = FileLock(target.with_name(f".{target.name[:100]}.lock"), timeout=seconds)
    try:
        lock.acquire()
    except Timeout:
        doing = f"has been updating it for {seconds} s" if wait else "is writing it"
        cause = f"another process {doing}; try again later"
        raise InputError("locked_file", cause, file=path) from None
    except OSError as error:
        raise InputError.unwritable(path, error) from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A folder that appears at `path` only if the block ends without an error.

    It takes the place of nothing but an empty folder.
    """
    import shutil

    target = real_path(path)
    temporary = temporary_beside(target)
    try:
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise already_exists(path)
        temporary.mkdir(parents=True)
        yield temporary
        with suppress(FileNotFoundError):
            target.rmdir()
        temporary.rename(target)
    except InputError as error:
        # The user knows nothing of the temporary folder that it names.
        if error.reason == "unwritable_file":
            error.details["file"] = os.fspath(path)
        raise
    except OSError as error:
        raise InputError.unwritable(path, error) from error
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def already_exists(path: Path) -> InputError:
    return InputError("output_exists", "already exists, and is never overwritten", file=path)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode(errors="replace"))


def refuse_to_overwrite(output: Path, inputs: Iterable[Path]) -> None:
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        cause = "is an input, and would be overwritten; write to another place"
        raise InputError("overwrites_input", cause, file=output)


def refuse_pipe(path: Path) -> None:
    """For an input that is about to be read a second time."""
    if path.is_fifo():
        cause = "is a pipe, which can be read only once; save its content to a file first"
        raise InputError("unreadable_file", cause, file=path)


def sha256(*paths: Path) -> str:
    """The SHA-256 of the files' bytes, end to end."""
    import hashlib

    digest = hashlib.sha256()
    for path in paths:
        refuse_pipe(path)
        try:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        except OSError as error:
            raise InputError.unreadable(path, error) from error
    return digest.hexdigest()


def stem(path: Path) -> str:
    """A file's name without its format's and its compression's suffix."""
    return Path(path.name.removesuffix(".gz").removesuffix(".zst")).stem


def check_writable(out: Path) -> None:
    """Makes the folder, and fails now, before any work, if no file can be written there."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        probe = temporary_beside(out / "probe")
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise InputError.unwritable(out, error) from error
