"""A system that is a URL, which gets each request by POST."""

import re
from collections.abc import Mapping
from http.client import HTTPException, HTTPResponse, IncompleteRead, InvalidURL
from urllib.error import URLError
from urllib.parse import quote, urljoin, urlsplit
from urllib.request import HTTPErrorProcessor, build_opener
from urllib.request import Request as HttpRequest

from nlsql import _core
from nlsql.remote.credentials import Address, names_a_secret
from nlsql.remote.waits import retry_after
from nlsql.snapshot.notes import to_json
from nlsql.systems.calls import (
    BUSY_STATUSES,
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
from nlsql.systems.secrets import expanded, values_in

_OWN_HEADERS = {
    "Content-Type": "application/json",
    "Accept": "application/json, text/plain",
    "User-Agent": f"nlsql-gate/{_core.VERSION}",
}
_ADVICE = {
    **dict.fromkeys((401, 403, 407), "check the credentials in --header"),
    402: "the account may have no credit",
    **dict.fromkeys((404, 405, 410, 415, 501), "check that the URL takes JSON by POST"),
}
_KEEPS_THE_METHOD = (307, 308)
_MOST_REDIRECTS = 3
_NO_REPLY = ("text/html", "text/event-stream")


class _AsItIs(HTTPErrorProcessor):
    """Neither raises for a status nor follows a redirect, which would take the headers along."""

    def http_response(self, request: HttpRequest, response: HTTPResponse) -> HTTPResponse:
        return response

    https_response = http_response


class Url:
    def __init__(
        self, url: str, headers: Mapping[str, str], timeout: float, max_bytes: int
    ) -> None:
        self._timeout, self._max_bytes = timeout, max_bytes
        whole = expanded(url, "system-url")
        self._address = address = Address.parse(whole, "system-url")
        query = urlsplit(whole.strip()).query
        self._url = quote(f"{address.url}?{query}" if query else address.url, "%/:?=&[]+,;$!*'()")
        self._given = {name: _header(name, value) for name, value in headers.items()}
        login = {"Authorization": f"Basic {address.basic}"} if address.login else {}
        self._headers = _OWN_HEADERS | login | self._given
        self._opener = build_opener(_AsItIs)
        # A path may be a credential too, as a webhook's is.
        self.name = "://".join(urlsplit(address.url)[:2])
        self.secrets = [
            *address.secrets,
            query,
            *values_in(" ".join([url, *headers.values()])),
            *self._given.values(),
            *(value.rpartition(" ")[2] for value in self._given.values()),
        ]

    def start(self) -> None:
        """The first call shows whether the server is there."""

    def identity(self) -> object:
        headers = {name: own for name, own in self._given.items() if not names_a_secret(name)}
        return [self._address.identity, headers]

    def call(self, request: Request, call: Call) -> Body:
        try:
            with self._post(to_json(request)) as response:
                return self._reply(response, call)
        except (InvalidURL, UnicodeError):
            raise DownError("is not a valid address") from None
        except TimeoutError:
            raise
        except URLError as error:  # The request has not been sent whole.
            if isinstance(error.reason, TimeoutError):
                raise error.reason from None
            if isinstance(error.reason, BrokenPipeError | ConnectionResetError):
                raise CallError("the server broke off the connection") from None
            raise DownError(f"cannot be reached: {error.reason}") from None
        except (OSError, HTTPException) as error:
            raise CallError(f"the server broke off its reply: {type(error).__name__}") from None

    def close(self) -> None:
        """Each call has a connection of its own."""

    def _post(self, data: bytes) -> HTTPResponse:
        url = self._url
        for _ in range(_MOST_REDIRECTS + 1):
            request = HttpRequest(url, data, self._headers, method="POST")
            response: HTTPResponse = self._opener.open(request, timeout=self._timeout)
            if not 300 <= response.status < 400:
                return response
            response.close()
            url = urljoin(url, response.headers.get("location", ""))
            if (
                response.status not in _KEEPS_THE_METHOD
                or urlsplit(url)[:2] != urlsplit(self._url)[:2]
            ):
                break
        raise DownError(
            f"answers with a redirect (HTTP {response.status}), which is not followed; "
            "give the address that it leads to, or check the credentials"
        )

    def _reply(self, response: HTTPResponse, call: Call) -> Body:
        status, headers = response.status, response.headers
        if status in _ADVICE:  # The server's words are left out, as they often hold part of a key.
            raise DownError(f"answers with HTTP {status}; {_ADVICE[status]}")
        if status in BUSY_STATUSES:
            wait = retry_after({name.lower(): value for name, value in headers.items()})
            raise BusyError(f"HTTP {status}", wait)
        data, kind = self._read(response, call), headers.get_content_type()
        if status >= 400:
            raise CallError(f"HTTP {status}: {data.decode(errors='replace').strip()}".rstrip(": "))
        if status == 202 or headers.get("content-encoding", "identity") != "identity":
            raise CallError(f"the reply (HTTP {status}) is not yet ready, or is compressed")
        body = body_of(data, is_json=kind.endswith("json"), encoding=headers.get_content_charset())
        # Some frameworks call any text HTML, but a page is a proxy's, or a form to log in.
        if (
            kind in _NO_REPLY
            and isinstance(body, str)
            and body.startswith(("<", "data:", "event:"))
        ):
            raise CallError(f"the reply is {kind}, and not JSON or plain text")
        return body

    def _read(self, response: HTTPResponse, call: Call) -> bytes:
        data = bytearray()
        while chunk := response.read1(1 << 16):
            data += chunk
            if len(data) > self._max_bytes:
                raise too_long(self._max_bytes)
            if call.is_stopped:
                raise TimeoutError
        if response.length:
            raise IncompleteRead(b"", response.length)
        return bytes(data)


def _header(name: str, value: str) -> str:
    """An error quotes neither, since a whole token may have been given for a name."""
    value = expanded(value, "headers").strip()
    if not (re.fullmatch(r"[\w.-]+", name, re.ASCII) and re.fullmatch(r"[ -~]*", value)):
        raise invalid("headers", "a header must be NAME: VALUE, in ASCII and on one line")
    return value
