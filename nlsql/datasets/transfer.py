"""Fetches one file over HTTP, going on from where an earlier attempt stopped."""

import hashlib
import json
import os
import re
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPException, HTTPMessage, HTTPResponse
from pathlib import Path
from typing import IO, BinaryIO, NamedTuple
from urllib.error import HTTPError, URLError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from nlsql._core import VERSION
from nlsql.errors import InputError
from nlsql.files.disk import write_text

_CHUNK = 1 << 20
_SILENCE_SECONDS = 60
_PAUSES = (0.25, 1.0)
"""Seconds to wait after each attempt in a row that gets no further. The next one is the last."""


class _Version(NamedTuple):
    """Which file the bytes on disk are the start of."""

    address: str
    """A digest, since an address may hold a token."""
    validator: str | None
    size: int | None


class _DroppedError(Exception):
    """A failure that another attempt may get past."""


class _Redirects(HTTPRedirectHandler):
    def redirect_request(
        self, req: Request, fp: IO[bytes], code: int, msg: str, headers: HTTPMessage, newurl: str
    ) -> Request | None:
        # With no digest pinned, TLS is all that vouches for the bytes.
        if urlsplit(newurl).scheme not in ("https", req.type):
            return None
        return super().redirect_request(req, fp, code, msg, headers, newurl)


def public_url(url: str) -> str:
    """The address without its query, which may hold a token. Refuses what cannot be fetched."""
    with suppress(ValueError):
        parts = urlsplit(url)
        is_plain = re.fullmatch(r"[!-~]+", url) and "@" not in parts.netloc and parts.port != 0
        if is_plain and parts.scheme in ("http", "https") and parts.hostname:
            return parts._replace(query="", fragment="").geturl()
    cause = "--url must be an http or https address, percent-encoded, with no user or password"
    raise InputError("invalid_option", cause, option="url")


class Transfer:
    """A file on its way to `path`. What has arrived stays there until it is discarded."""

    def __init__(
        self, url: str, path: Path, max_size: int, progress: Callable[[int, int], None]
    ) -> None:
        self.path = path
        self._url = url
        self._address = hashlib.sha256(url.encode()).hexdigest()
        self._note = path.with_name(f"{path.name}.json")
        self._max_size = max_size
        self._progress = progress

    def complete(self) -> None:
        """Ends with the whole of one version of the file, or raises `InputError`."""
        furthest, pauses = self._held(), iter(_PAUSES)
        while True:
            try:
                return self._attempt()
            except _DroppedError as error:
                if self._held() > furthest:
                    furthest, pauses = self._held(), iter(_PAUSES)
                elif pause := next(pauses, None):
                    time.sleep(pause)
                else:
                    raise self._failure(f"{error}; run this again to resume") from None
            except OSError as error:
                raise InputError.unwritable(self.path, error) from error

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
        self._note.unlink(missing_ok=True)

    def _attempt(self) -> None:
        start, headers, known = 0, {}, self._known()
        if known and known.validator and known.size and self._held():
            # Asking again for a whole file's last byte tells whether the file is still current.
            start = min(self._held(), known.size - 1)
            headers = {"Range": f"bytes={start}-", "If-Range": known.validator}
        with self._request(headers) as response:
            version = self._version_of(response)
            if response.status == HTTPStatus.OK:
                start = 0
                self.discard()
                write_text(self._note, json.dumps(version))
            elif version != known or _range_of(response)[0] != start:
                # Some servers honour Range but not If-Range, and send the rest of a newer file.
                self.discard()
                raise _DroppedError("the server sent another part than was asked for")
            self._check_size(version.size or 0)
            with self.path.open("ab") as file:
                file.truncate(start)
                self._receive(response, file, start, version.size)

    def _request(self, headers: dict[str, str]) -> HTTPResponse:
        request = Request(self._url, headers={"User-Agent": f"nlsql-gate/{VERSION}", **headers})
        try:
            response: HTTPResponse = build_opener(_Redirects).open(request, None, _SILENCE_SECONDS)
        except HTTPError as error:
            error.close()
            answer = f"the server answered {error.code}"
            if headers and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                self.discard()
            elif error.code < HTTPStatus.BAD_REQUEST:
                raise self._failure("it redirects in a loop, or to a less safe protocol") from None
            elif error.code < 500 and error.code != HTTPStatus.TOO_MANY_REQUESTS:
                raise self._failure(f"{answer}; name a mirror with --url") from None
            raise _DroppedError(answer) from None
        except (OSError, HTTPException, ValueError) as error:
            raise _DroppedError(_describe(error)) from None
        return response

    def _receive(self, response: HTTPResponse, file: BinaryIO, done: int, size: int | None) -> None:
        while chunk := _read(response):
            done += len(chunk)
            self._check_size(done)
            file.write(chunk)
            self._progress(done, size or done)
        if size is not None and done != size:
            raise _DroppedError(f"the connection closed after {done:,} of {size:,} bytes")
        file.flush()
        os.fsync(file.fileno())

    def _version_of(self, response: HTTPResponse) -> _Version:
        tag = response.headers.get("ETag", "")
        # A weak tag does not promise the same bytes.
        validator = tag if tag and not tag.startswith("W/") else response.headers["Last-Modified"]
        size = response.length if response.status == HTTPStatus.OK else _range_of(response)[1]
        return _Version(self._address, validator, size)

    def _known(self) -> _Version | None:
        with suppress(OSError, ValueError, TypeError):
            version = _Version(*json.loads(self._note.read_bytes()))
            if version.address == self._address:
                return version
        return None

    def _held(self) -> int:
        return self.path.stat().st_size if self.path.is_file() else 0

    def _check_size(self, size: int) -> None:
        if size > self._max_size:
            cause = f"is larger than {self._max_size:,} bytes; if that is right, raise --max-size"
            raise InputError("too_large", cause, file=public_url(self._url), limit=self._max_size)

    def _failure(self, cause: str) -> InputError:
        cause = f"cannot be downloaded: {cause}"
        return InputError("download_failed", cause, file=public_url(self._url))


def _range_of(response: HTTPResponse) -> tuple[int | None, int | None]:
    """Where a partial answer starts, and the size of the whole file."""
    found = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
    return (int(found[1]), int(found[2])) if found else (None, None)


def _read(response: HTTPResponse) -> bytes:
    try:
        return response.read1(_CHUNK)
    except (OSError, HTTPException) as error:
        raise _DroppedError(_describe(error)) from None


def _describe(error: Exception) -> str:
    """Never the error's own text, which may quote the address."""
    cause = error.reason if isinstance(error, URLError) else error
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"the server's certificate is not trusted ({cause.verify_message})"
    if isinstance(cause, TimeoutError):
        return "the server does not answer"
    return getattr(cause, "strerror", None) or "the connection failed"
