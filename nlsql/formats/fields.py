"""The names under which benchmarks and harnesses keep a question's fields."""

from collections import Counter
from collections.abc import Iterable, Mapping

from nlsql import _compare
from nlsql.formats.source import Record, Source

Names = Mapping[str, tuple[str, ...]]
"""For each of our fields, the column keys that mean it, the surest first."""

_QUESTION: Names = {
    "question_id": ("questionid", "instanceid", "qid", "id"),
    "db_id": ("dbid", "database", "db", "dbname"),
    "question": ("question", "nlq"),
    "evidence": ("evidence",),
    "difficulty": ("difficulty",),
    "gold_rows": ("goldrows",),
    "candidates": ("candidates",),
}
_GOLD_SQL = ("goldsql", "goldquery", "gold", "query", "sql")
_PREDICTED_SQL = ("predictedsql", "predsql", "generatedsql", "prediction", "pred", "sql", "query")

GOLD: Names = {**_QUESTION, "gold_sql": _GOLD_SQL}
PREDICTION: Names = {**_QUESTION, "prediction": _PREDICTED_SQL, "gold_sql": _GOLD_SQL}


def keys_of(names: Names) -> set[str]:
    return {key for keys in names.values() for key in keys}


def renamed(records: Iterable[Record], names: Names) -> list[Record]:
    """The records with our names for the fields that we know, and the other fields as they are."""
    records = list(records)
    columns = {column: None for record in records for column in record}
    free = {_compare.column_key(column): column for column in columns}
    if "candidates" in free:
        names = {ours: keys for ours, keys in names.items() if ours != "prediction"}
    renames = {}
    for ours, keys in names.items():
        if key := next((key for key in keys if key in free), None):
            theirs = free.pop(key)
            renames[ours if ours in columns else theirs] = ours
    return [{renames.get(key, key): value for key, value in r.items()} for r in records]


def name_in(source: Source, position: int, record: Record, field: str) -> str | None:
    """An id or a database's name as text; `None` if the record has none."""
    value = record.get(field)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int | None):
        cause = f"{field} must be a string or a whole number"
        raise source.error(position, "wrong_type", cause, field=field)
    return None if value is None else str(value).strip() or None


def numbered(ids: Iterable[str]) -> list[str]:
    """The ids, with a repeated `137` as `137#2`."""
    ids = list(ids)
    taken, seen = set(ids), Counter[str]()
    if len(taken) == len(ids):
        return ids
    for position, name in enumerate(ids):
        seen[name] += 1
        if seen[name] > 1:
            while (repeat := f"{name}#{seen[name]}") in taken:
                seen[name] += 1
            ids[position] = repeat
    return ids
