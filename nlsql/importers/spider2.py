"""Spider 2.0-lite's files: a folder of gold tables with their standards, and one of answers."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

from nlsql import _core
from nlsql.errors import InputError, warn_guessed_encoding
from nlsql.importers.source import Record, Shape, Source

_TABLE_FOLDERS = ("exec_result", "gold/exec_result", "gold")
_TASKS = "spider2-lite.jsonl"
_STANDARDS = "evaluation_suite/gold/spider2lite_eval.jsonl"
# An id starts with its engine, as in `local003` and `sf_bq026`.
_ENGINES = {"local": "sqlite", "sf": "snowflake", "bq": "bigquery", "ga": "bigquery"}
_ID = re.compile(rf"({'|'.join(_ENGINES)})(?:_[a-z]+)?\d+")


def standards_in(folder: Path) -> Path:
    """The file of evaluation standards that a gold folder holds, or stands beside."""
    for place in (folder, folder / "gold", (folder / _STANDARDS).parent, folder.parent):
        if len(found := sorted(place.glob("*_eval.jsonl"))) == 1:
            return found[0]
    cause = "is a folder, and has no spider2lite_eval.jsonl; name the gold file"
    raise InputError("unknown_format", cause, file=folder)


def standards_of(tasks: Path, records: Sequence[Record]) -> Path | None:
    """The standards that go with the benchmark's own file of questions, which has no gold."""
    if tasks.name != _TASKS or any("gold_sql" in r or "condition_cols" in r for r in records):
        return None
    places = (tasks.parent / _STANDARDS, tasks.with_name(Path(_STANDARDS).name))
    return next(filter(Path.is_file, places), None)


def tasks_of(standards: Path) -> Path | None:
    """The file of questions: beside the standards, or above them as in the benchmark's checkout."""
    folders = standards.resolve().parents[: len(Path(_STANDARDS).parts)]
    return next(filter(Path.is_file, (folder / _TASKS for folder in folders)), None)


def is_standard(record: Record) -> bool:
    """Whether the record says how to judge a question, and leaves its gold to a table."""
    has_gold = record.get("gold_sql") or "gold_rows" in record or "gold_frozen" in record
    return "condition_cols" in record and not has_gold


def add_dialects(records: Sequence[Record]) -> None:
    for record in records:
        if match := _ID.fullmatch(str(record.get("question_id"))):
            record.setdefault("dialect", _ENGINES[match[1]])


def add_gold_tables(standards: Path, records: Sequence[Record]) -> list[Path]:
    """Gives each record its `id.csv`, or else its `id_a.csv`, `id_b.csv`… Returns those files."""
    folders = (standards.parent / name for name in _TABLE_FOLDERS)
    folder = next((folder for folder in folders if any(folder.glob("*.csv"))), None)
    if folder is None:
        cause = "has no folder of gold tables beside it: expected exec_result or gold"
        raise InputError("missing_gold", cause, file=standards)
    lettered: dict[str, list[Path]] = {}
    plain = {path.stem: path for path in sorted(folder.glob("*.csv"))}
    for name, path in plain.items():
        if re.search(r"_[a-z]$", name):
            lettered.setdefault(name[:-2], []).append(path)
    read = []
    for record in records:
        name = str(record.get("question_id"))
        files = [plain[name]] if name in plain else lettered.get(name, [])
        if files:
            record["gold_rows"], *others = map(_rows, files)
            if others:
                record["gold_alternatives"] = [{"rows": rows} for rows in others]
        read += files
    return read


def read_submission(folder: Path) -> Source:
    """A folder with `<question_id>.csv`, a result, or `<question_id>.sql` for each question."""
    files = sorted(
        path
        for path in folder.iterdir()
        if path.suffix in (".csv", ".sql") and not path.name.startswith(".")
    )
    answers: dict[str, Record] = {}
    for path in files:
        answer = answers.setdefault(path.stem, {})
        if path.suffix == ".sql":
            answer["sql"] = _text(path)
        elif _text(path).strip():
            answer["rows"] = _rows(path)
        else:
            answer["error"] = f"{path.name} is empty"
    if not answers:
        cause = "is a folder with no <question_id>.csv or <question_id>.sql in it"
        raise InputError("no_predictions", cause, file=folder)
    records = [{"question_id": name, "candidates": [answer]} for name, answer in answers.items()]
    return Source(folder, Shape.RECORDS, records, lambda _: None, parts=files)


def _text(path: Path) -> str:
    text, guessed_encoding = _core.read_text(path)
    warn_guessed_encoding(path, guessed_encoding)
    return text


def _rows(path: Path) -> list[list[str | None]]:
    """The rows below the header, as text: the rule infers their types.

    A program wrote this file, and every row counts. So, unlike a spreadsheet's table, it has no
    title to pass over, and a row of empty cells is a row of NULLs.
    """
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 28))
    reader = csv.reader(io.StringIO(_text(path), newline=""))
    rows: list[list[str | None]] = []
    try:
        width = len(next(filter(None, reader), ()))
        for cells in reader:
            if len(cells) > width:
                cause = "the row has more cells than the header"
                raise InputError("ragged_row", cause, file=path, line=reader.line_num)
            if len(cells) > 1 or (cells and not cells[0].isspace()):
                rows.append([cell or None for cell in cells] + [None] * (width - len(cells)))
    except csv.Error as error:
        cause = f"not valid CSV: {error}"
        raise InputError("invalid_csv", cause, file=path, line=reader.line_num) from None
    return rows
