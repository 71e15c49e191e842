"""What is known of a query's reads, and of the columns that it passes on."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from nlsql.sql.catalog import Relation


class Read(NamedTuple):
    relation: Relation
    column: str | None = None
    """`None` stands for the relation itself, which is all that `COUNT(*)` reads."""
    is_sure: bool = True


class Doubt(NamedTuple):
    """Anything may have been read."""

    reason: str


Marks = frozenset[Read | Doubt]
NOTHING = Marks()


def union(each: Iterable[Marks]) -> Marks:
    return NOTHING.union(*each)


def doubt(reason: str) -> Marks:
    return Marks({Doubt(reason)})


def perhaps(marks: Marks) -> Marks:
    return Marks(m._replace(is_sure=False) if isinstance(m, Read) else m for m in marks)


class Output(NamedTuple):
    """A column of a table or of a query, and what using it reads."""

    name: str
    marks: Marks


@dataclass(frozen=True)
class Shape:
    """What a table or a query offers to the query around it."""

    columns: tuple[Output, ...] = ()
    always: Marks = NOTHING
    """What is read whichever columns are used: its tables, joins and filters."""
    others: Marks | None = None
    """What its other columns read, if it has some whose names and places are not known."""

    @property
    def whole_row(self) -> Marks:
        return union(column.marks for column in self.columns) | (self.others or NOTHING)

    @property
    def everything(self) -> Marks:
        return self.always | self.whole_row

    def named(self, name: str) -> list[Marks]:
        return [column.marks for column in self.columns if column.name == name]

    def at(self, position: int) -> Marks:
        """What the column at a position from 0 reads."""
        if self.others is not None:
            return perhaps(self.whole_row)
        return self.columns[position].marks if 0 <= position < len(self.columns) else NOTHING

    def renamed(self, names: Iterable[str]) -> Self:
        """As `AS t(a, b)` makes it."""
        first = tuple(Output(name, self.at(at)) for at, name in enumerate(names))
        rest = self.columns[len(first) if self.others is None else 0 :]
        return replace(self, columns=first + rest)

    def beside(self, other: "Shape") -> "Shape":
        unknown = [shape.others for shape in (self, other) if shape.others is not None]
        others = union(unknown) if unknown else None
        return Shape(self.columns + other.columns, self.always | other.always, others)

    def reading(self, marks: Marks) -> Self:
        return replace(self, always=self.always | marks)


def opaque(marks: Marks) -> Shape:
    """Rows of unknown columns, any use of which reads all this."""
    return Shape(always=marks, others=NOTHING)
