"""Reads BIRD's `database_description` folders: a CSV file for each table, a row for each column."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from nlsql import _core
from nlsql.engines.files import is_file_name
from nlsql.engines.registry import entry_for
from nlsql.engines.url import PLACEHOLDER, path_of
from nlsql.errors import InputError, StrPath, warn
from nlsql.sql.schema import Table

_FOLDER = "database_description"
_NAME = "originalcolumnname"
_NOTES = ("columnname", "columndescription", "valuedescription")

_key = _core.column_key


def descriptions_for(db: StrPath, db_id: str) -> Path | None:
    """The folder of descriptions beside a database's file, if there is one. `db` is `--db`."""
    if entry_for(db).is_server or not is_file_name(db_id):
        return None
    location = Path(str(path_of(db)).replace(PLACEHOLDER, db_id))
    homes = [location / db_id if location.is_dir() else location.parent]
    if location.is_dir() and location.resolve().name == db_id:
        homes.append(location)
    return next((home / _FOLDER for home in homes if (home / _FOLDER).is_dir()), None)


def read_descriptions(folder: Path, tables: Sequence[Table]) -> dict[tuple[str, str], str]:
    """What is said of each (table, column). A file that cannot be read costs only a warning."""
    files = {path.stem: path for path in sorted(folder.glob("*.[cC][sS][vV]"))}
    described = {}
    for table in tables:
        if (stem := _meant(table.name, list(files))) is None:
            continue
        names = [column.name for column in table.columns]
        try:
            for written, notes in _entries(files[stem]):
                if (column := _meant(written, names)) is not None:
                    described[table.name, column] = _description(column, notes)
        except InputError as error:
            warn(f"{error}; the table goes without its descriptions")
    return described


def _meant(written: str, names: Sequence[str]) -> str | None:
    """The name itself, or else the only one that differs in case, spacing or punctuation."""
    if written in names:
        return written
    similar = [name for name in names if _key(name) == _key(written)]
    return similar[0] if len(similar) == 1 else None


def _entries(path: Path) -> Iterator[tuple[str, list[str]]]:
    header, rows, _ = _read_table(path)
    # A byte-order mark that was itself decoded and saved again leaves letters before the name.
    keys = [_NAME if key.endswith(_NAME) else key for key in map(_key, header)]
    name = next((key for key in (_NAME, _NOTES[0]) if key in keys), None)
    if name is None:
        raise InputError("missing_column", "has no column original_column_name", file=path)
    for _, cells in rows:
        row = dict(zip(keys, cells, strict=False))
        yield row.get(name, "").strip(), [row.get(key, "") for key in _NOTES]


def _read_table(path: Path) -> tuple[list[str], list[tuple[int, list[str]]], str | None]:
    known = [_NAME, *_NOTES]
    try:
        return _core.read_table(path, known)
    except InputError as error:
        if error.reason != "invalid_encoding":
            raise
    # Some of BIRD's files mix UTF-8 with other bytes. In prose, one lost character does no harm.
    with TemporaryDirectory(prefix="nlsql-") as folder:
        mended = Path(folder, path.name)
        mended.write_bytes(path.read_bytes().decode(errors="replace").encode())
        try:
            return _core.read_table(mended, known)
        except InputError as error:
            error.details["file"] = str(path)
            raise


def _description(column: str, notes: Sequence[str]) -> str:
    """The notes that say more than the column's name, each once."""
    distinct = {_key(note): " ".join(note.split()) for note in notes}
    return "; ".join(note for key, note in distinct.items() if key not in ("", _key(column)))
