"""Reads one XML file of a Stack Exchange dump as a stream: `<posts><row Id="1" …/>…</posts>`."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, NoReturn
from xml.parsers import expat

from nlsql.errors import InputError

_CHUNK = 1 << 18
# The parser holds a whole row, and every name that it has met. Real dumps are far below both.
_MAX_ROW_BYTES = 8 << 20
_MAX_NAMES = 1000

# XML forbids these control characters even as references, but a site's users can type them.
_FORBIDDEN = re.compile(rb"&#x0{0,3}(?:[0-8BCEF]|1[0-9A-F]|FFF[EF]);", re.IGNORECASE)
_LONGEST_REFERENCE = len("&#x000FFFF;")


class XmlRow(NamedTuple):
    line: int
    attributes: dict[str, str]


def read_rows(path: Path, root: str, advance: Callable[[int], None]) -> Iterator[XmlRow]:
    """The rows under the element `root`. `advance` is told each number of bytes read."""
    reader = _Reader(path, root)
    try:
        with path.open("rb") as file:
            held = b""
            while chunk := file.read(_CHUNK):
                data = held + chunk
                # A reference that the chunk cuts in two waits for its other half.
                cut = data.rfind(b"&", -_LONGEST_REFERENCE)
                data, held = (data, b"") if cut < 0 else (data[:cut], data[cut:])
                yield from reader.feed(data)
                advance(len(chunk))
            yield from reader.feed(held, is_last=True)
    except OSError as error:
        raise InputError.unreadable(path, error) from error


class _Reader:
    def __init__(self, path: Path, root: str) -> None:
        self._path = path
        self._elements = (root, "row")
        self._depth = self._bytes_since_row = 0
        self._rows: list[XmlRow] = []
        self._names: dict[str, str] = {}
        self._parser = expat.ParserCreate(intern=self._names)
        self._parser.StartDoctypeDeclHandler = self._doctype
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end

    def feed(self, data: bytes, *, is_last: bool = False) -> list[XmlRow]:
        self._rows = []
        try:
            self._parser.Parse(_FORBIDDEN.sub(b"&#xFFFD;", data), is_last)
        except expat.ExpatError as error:
            hint = "; is the file cut short?" if is_last else ""
            self._refuse("invalid_xml", f"not valid XML: {expat.ErrorString(error.code)}{hint}")
        except (LookupError, ValueError):
            self._refuse("invalid_xml", "declares an encoding that no dump has")
        self._bytes_since_row = 0 if self._rows else self._bytes_since_row + len(data)
        if self._bytes_since_row > _MAX_ROW_BYTES or len(self._names) > _MAX_NAMES:
            self._refuse("too_large", "has a longer row, or more attributes, than any dump has")
        return self._rows

    def _doctype(self, *_: object) -> None:
        """Entities can be declared nowhere else, so none can expand or read a file."""
        self._refuse("unsafe_xml", "has a DOCTYPE, which could declare entities; no dump has one")

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        if self._depth >= len(self._elements) or name.lower() != self._elements[self._depth]:
            cause = f"is not a dump's file: expected <{self._elements[0]}> with only <row> inside"
            self._refuse("unknown_format", cause)
        if self._depth:
            self._rows.append(XmlRow(self._parser.CurrentLineNumber, attributes))
        self._depth += 1

    def _end(self, _: str) -> None:
        self._depth -= 1

    def _refuse(self, reason: str, cause: str) -> NoReturn:
        line = self._parser.CurrentLineNumber
        raise InputError(reason, cause, file=self._path, line=line) from None
