"""What a copy is written to. An engine's own target declares only how it differs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, ClassVar

from nlsql.engines.catalog import quoted
from nlsql.engines.connection import InterruptionError, Row
from nlsql.engines.registry import ENGINES, entry_for
from nlsql.engines.server import refusal
from nlsql.engines.url import ServerUrl, shown
from nlsql.errors import InputError
from nlsql.sql.schema import Column, Table

STANDARD_TYPES = {
    "integer": "BIGINT",
    "real": "DOUBLE PRECISION",
    "text": "TEXT",
    "blob": "BYTEA",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
}


class SourceColumn(Column, frozen=True):
    """Its `type` is a key of `STANDARD_TYPES`, chosen by the values that it holds."""

    longest: int = 0
    has_null: bool = False


class SourceTable(Table, frozen=True):
    columns: tuple[SourceColumn, ...] = ()
    rows: int = 0


class Target(ABC):
    folds_names: ClassVar[bool] = False
    longest_name: ClassVar[int] = 1 << 16
    _mark: ClassVar[str] = '"'
    _types: ClassVar[Mapping[str, str]] = STANDARD_TYPES
    _schema: ClassVar[str] = "current_schema()"

    def __init__(self, connection: Any, error: type[Exception]) -> None:
        self.error = error
        """What the driver raises."""
        self.created: list[str] = []
        self.writing: str | None = None
        self._connection = connection
        self._cursor = connection.cursor()

    def table_names(self) -> list[str]:
        tables = "SELECT table_name FROM information_schema.tables"
        self._cursor.execute(f"{tables} WHERE table_schema = {self._schema}")
        return [name for (name,) in self._cursor.fetchall()]

    def create(self, table: SourceTable) -> None:
        self.writing = table.name
        parts = [f"{self._quoted(c.name)} {self._type(c, table)}" for c in table.columns]
        if table.primary_key:
            parts.append(f"PRIMARY KEY ({', '.join(map(self._quoted, table.primary_key))})")
        self._cursor.execute(f"CREATE TABLE {self._quoted(table.name)} ({', '.join(parts)})")
        self.created.append(table.name)

    @abstractmethod
    def insert(self, table: SourceTable, rows: Sequence[Row]) -> None: ...

    def begin(self) -> None:
        self._cursor.execute("BEGIN")

    def commit(self) -> None:
        self._cursor.execute("COMMIT")

    def undo(self) -> None:
        self._cursor.execute("ROLLBACK")

    def close(self) -> None:
        with suppress(self.error):
            self._connection.close()

    def _quoted(self, name: str) -> str:
        return quoted(name, self._mark)

    def _type(self, column: SourceColumn, table: SourceTable) -> str:
        return self._types[column.type]


@contextmanager
def open_target(db: str, db_id: str) -> Iterator[Target]:
    """Keeps what the block writes only if it ends without an error."""
    with closing(_connect(db, db_id)) as target:
        try:
            target.begin()
            yield target
            target.commit()
        except BaseException as error:
            with suppress(target.error):
                target.undo()
            if not isinstance(error, target.error):
                raise
            # The driver's message may quote a value.
            number = next((f" {part}" for part in error.args if isinstance(part, int)), "")
            what = f"table {target.writing}" if target.writing else "the copy"
            cause = f"refused {what} ({type(error).__name__}{number}), so nothing was copied"
            raise InputError("copy_refused", cause, file=shown(db), table=target.writing) from None


def _connect(db: str, db_id: str) -> Target:
    entry = entry_for(db)
    if not entry.takes_copies:
        places = [f"{e.name}://…" for e in ENGINES if e.takes_copies]
        places += [f"*{e.suffix}" for e in ENGINES if e.takes_copies and e.suffix]
        raise InputError("unknown_engine", f"the target must be one of {', '.join(places)}")
    try:
        target: Target = entry.load().open_copy_target(db, db_id)
    except InterruptionError as error:
        raise refusal(ServerUrl.parse(db).filled(db_id), error) from None
    return target
