"""A database's tables, as every engine describes them and as a snapshot's header records them."""

from msgspec import Struct


class Column(Struct, frozen=True):
    name: str
    type: str = ""
    """As it was declared, such as `VARCHAR(20)`."""


class ForeignKey(Struct, frozen=True):
    columns: tuple[str, ...]
    table: str
    references: tuple[str, ...]
    """The columns of `table` that `columns` refer to, in order. Empty if it is the primary key."""


class Table(Struct, frozen=True):
    name: str
    columns: tuple[Column, ...] = ()
    primary_key: tuple[str, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
