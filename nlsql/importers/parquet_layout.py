"""What a Parquet file says about its own size, which polars does not tell.

The footer and each page's header are Thrift structs, in the compact protocol. The numbers of
their fields are those of `parquet.thrift` in Apache's parquet-format.
"""

from collections.abc import Iterator
from io import SEEK_END, BytesIO
from typing import Any, NamedTuple

_DELTA_BYTE_ARRAY = 7


class Page(NamedTuple):
    size: int
    """In bytes, once decompressed."""
    values: int
    shares_prefixes: bool
    """A value may repeat the start of the one before it, so each can be as long as the page."""


def read_layout(content: bytes) -> tuple[int, list[Page]]:
    """The number of rows, and every page. Raises `ValueError` if the file is damaged."""
    file = BytesIO(content)
    try:
        file.seek(-8 - int.from_bytes(content[-8:-4], "little"), SEEK_END)
        footer = _struct(file)
        rows, groups = footer[3], footer[4]
        pages: list[Page] = []
        for group in groups:
            for column in group[1]:
                pages += _pages(file, column[3])
                if len(pages) > len(content):
                    raise ValueError("the columns overlap")
        counts = [*(group[3] for group in groups), *(n for page in pages for n in page)]
        if min(counts, default=0) < 0 or rows != sum(group[3] for group in groups):
            raise ValueError("the counts are wrong")
    except (LookupError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError("the metadata is malformed") from error
    return rows, pages


def _pages(file: BytesIO, column: dict[int, Any]) -> Iterator[Page]:
    values, stored_size, data_offset = column[5], column[7], column[9]
    start = file.seek(column.get(11) or data_offset)  # A dictionary's page comes first.
    while file.tell() < start + stored_size:
        header = _struct(file)
        _take(file, header[3])
        if data := header.get(5) or header.get(8):  # Of version 1 or 2.
            values -= data[1]
            encoding = data[2] if 5 in header else data[4]
            yield Page(header[2], data[1], encoding == _DELTA_BYTE_ARRAY)
        else:
            yield Page(header[2], header[7][1], False)
    if values:
        raise ValueError("the pages hold another number of values than their column")


def _struct(file: BytesIO) -> dict[int, Any]:
    """The fields by number. Each starts with its type, and its distance from the last number."""
    fields, number = {}, 0
    while head := file.read(1)[0]:
        distance, kind = divmod(head, 16)
        number = number + distance if distance else _integer(file)
        is_boolean = kind in (1, 2)  # Its type is its value.
        fields[number] = kind == 1 if is_boolean else _value(file, kind)
    return fields


def _value(file: BytesIO, kind: int) -> Any:
    match kind:
        case 1 | 2 | 3:  # A boolean in a list, or a byte.
            return _take(file, 1)
        case 4 | 5 | 6:
            return _integer(file)
        case 7:  # A double.
            return _take(file, 8)
        case 8:  # Text or bytes.
            return _take(file, _unsigned(file))
        case 9 | 10:  # A list or a set. A length of 15 means that the real one follows.
            length, item = divmod(file.read(1)[0], 16)
            return [_value(file, item) for _ in range(length if length < 15 else _unsigned(file))]
        case 12:
            return _struct(file)
    raise ValueError("no field of Parquet has this type")


def _integer(file: BytesIO) -> int:
    """The lowest bit is the sign."""
    half, is_negative = divmod(_unsigned(file), 2)
    return -half - 1 if is_negative else half


def _unsigned(file: BytesIO) -> int:
    """Seven bits a byte, the lowest first. The eighth says that another byte follows."""
    number = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise ValueError("a number is too long")


def _take(file: BytesIO, size: int) -> bytes:
    if len(taken := file.read(size)) != size:
        raise ValueError("the file is cut short")
    return taken
