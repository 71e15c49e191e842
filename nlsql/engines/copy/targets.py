"""The engines that a copy can be written to. Each declares only how it differs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from nlsql.engines.catalog import quoted
from nlsql.engines.connection import InterruptionError, Row, needing_driver
from nlsql.engines.server import refusal
from nlsql.engines.url import PLACEHOLDER, SERVERS, ServerUrl, engine_of, path_of, shown
from nlsql.errors import InputError

_STANDARD_TYPES = {
    "integer": "BIGINT",
    "real": "DOUBLE PRECISION",
    "text": "TEXT",
    "blob": "BYTEA",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
}


@dataclass(frozen=True)
class Column:
    name: str
    kind: str
    """A key of `_STANDARD_TYPES`."""
    longest: int
    has_null: bool


@dataclass(frozen=True)
class Table:
    name: str
    columns: Sequence[Column]
    key: Sequence[str]
    rows: int


class Target(ABC):
    folds_names: ClassVar[bool] = False
    longest_name: ClassVar[int] = 1 << 16
    _mark: ClassVar[str] = '"'
    _types: ClassVar[Mapping[str, str]] = _STANDARD_TYPES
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

    def create(self, table: Table) -> None:
        self.writing = table.name
        parts = [f"{self._quoted(c.name)} {self._type(c, table)}" for c in table.columns]
        if table.key:
            parts.append(f"PRIMARY KEY ({', '.join(map(self._quoted, table.key))})")
        self._cursor.execute(f"CREATE TABLE {self._quoted(table.name)} ({', '.join(parts)})")
        self.created.append(table.name)

    @abstractmethod
    def insert(self, table: Table, rows: Sequence[Row]) -> None: ...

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

    def _type(self, column: Column, table: Table) -> str:
        return self._types[column.kind]


class _Postgresql(Target):
    folds_names = True
    longest_name = 63

    def __init__(self, url: ServerUrl) -> None:
        import psycopg

        from nlsql.engines.drivers.postgresql import open_connection

        super().__init__(open_connection(url), psycopg.Error)

    def insert(self, table: Table, rows: Sequence[Row]) -> None:
        with self._cursor.copy(f"COPY {quoted(table.name)} FROM STDIN") as stream:
            for row in rows:
                stream.write_row(row)


class _Mysql(Target):
    longest_name = 4 * 64  # It counts 64 characters, and refuses a longer name by itself.
    _mark = "`"
    _types = _STANDARD_TYPES | {"text": "LONGTEXT", "blob": "LONGBLOB", "timestamp": "DATETIME"}
    _schema = "DATABASE()"

    def __init__(self, url: ServerUrl) -> None:
        from nlsql.engines.drivers.mysql import open_connection

        connection = open_connection(url)
        super().__init__(connection, connection.Error)

    def begin(self) -> None:
        # In any other mode, MySQL changes a value that does not fit.
        self._cursor.execute("SET SESSION sql_mode = 'STRICT_ALL_TABLES', autocommit = 0")

    def insert(self, table: Table, rows: Sequence[Row]) -> None:
        # The rows are escaped here, since `executemany` takes a `%` in a name for a parameter.
        values = ", ".join(self._cursor.mogrify("%s", [row]) for row in rows)
        self._cursor.execute(f"INSERT INTO {self._quoted(table.name)} VALUES {values}")

    def undo(self) -> None:
        if not self._connection.open:  # Ctrl-C closes it.
            self._connection.connect()
        super().undo()
        # CREATE TABLE commits, so a rollback leaves the tables.
        for name in self.created:
            self._cursor.execute(f"DROP TABLE {self._quoted(name)}")

    def _type(self, column: Column, table: Table) -> str:
        # A key needs a length.
        if column.name in table.key and column.kind in ("text", "blob"):
            return f"{'VARCHAR' if column.kind == 'text' else 'VARBINARY'}({column.longest or 1})"
        return super()._type(column, table)


class _Duckdb(Target):
    def __init__(self, path: Path) -> None:
        import duckdb

        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            config: dict[str, Any] = {"autoinstall_known_extensions": False}
            connection = duckdb.connect(path.absolute(), config=config)
        except OSError as error:
            raise InputError.unwritable(path, error) from error
        except duckdb.Error as error:
            cause = "cannot be opened by DuckDB: " + str(error).partition("\n")[0]
            raise InputError("unwritable_file", cause, file=path) from None
        super().__init__(connection, duckdb.Error)

    def insert(self, table: Table, rows: Sequence[Row]) -> None:
        # A list for each column is hundreds of times as fast as a statement for each row.
        lists = ", ".join(f"unnest(?::{self._types[c.kind]}[])" for c in table.columns)
        columns = [list(column) for column in zip(*rows, strict=True)]
        self._cursor.execute(f"INSERT INTO {quoted(table.name)} SELECT {lists}", columns)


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
    engine = engine_of(db) or Path(db).suffix.removeprefix(".")
    if engine == "duckdb":
        with needing_driver(engine):
            return _Duckdb(Path(str(path_of(db)).replace(PLACEHOLDER, db_id)))
    if engine_of(db) not in SERVERS:
        cause = "copy to a postgresql://, mysql:// or duckdb:// URL, or to a .duckdb file"
        raise InputError("unknown_engine", cause)
    url = ServerUrl.parse(db).filled(db_id)
    try:
        with needing_driver(engine):
            return _Postgresql(url) if engine == "postgresql" else _Mysql(url)
    except InterruptionError as error:
        raise refusal(url, error) from None
