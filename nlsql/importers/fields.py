"""The names under which benchmarks and harnesses keep a question's fields."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import TypeVar

from nlsql import _core
from nlsql.errors import InputError
from nlsql.importers import livesqlbench
from nlsql.importers.sniff import is_prose, is_sql
from nlsql.importers.source import Layout, Record, Shape, Source, read_source
from nlsql.importers.suite import with_defaults
from nlsql.names import Names, pairs
from nlsql.wording import as_unicode, some

_Value = TypeVar("_Value")

# Each table gives, for each of our fields, the column keys that mean it, the surest first.
_QUESTION = {
    "question_id": ("questionid", "instanceid", "qid", "id"),
    "db_id": ("dbid", "database", "db", "dbname", "selecteddatabase"),
    "question": ("question", "nlq"),
    "evidence": ("evidence",),
    "difficulty": ("difficulty", "difficultytier"),
    "expect": ("expect",),
    "after": ("after",),
    "must_read": ("mustread",),
    "must_not_read": ("mustnotread",),
    "gold_rows": ("goldrows",),
    "candidates": ("candidates",),
}
_PLAIN_GOLD = ("goldsql", "goldquery", "gold")
_OTHER_GOLD = (
    *("solsql", "expectedsql", "expectedquery", "referencesql", "referencequery", "goldensql"),
    *("goldenquery", "groundtruthsql", "groundtruthquery", "gtsql", "truesql", "sqlgold"),
)
_PLAIN_PREDICTION = ("predictedsql", "predsql", "generatedsql", "prediction", "pred")
_OTHER_PREDICTION = (
    *("generatedquery", "predictedquery", "predquery", "predsqls", "predictsql", "gensql"),
    *("sqlpred", "sqlgenerated", "generatedsqlquery", "predictedsqlquery"),
)
_EITHER = ("sql", "query")
# Harnesses for any task use these names, so they may well hold something other than SQL.
_VAGUE_GOLD = ("groundtruth", "reference", "expectedoutput")
_VAGUE_PREDICTION = ("modelsql", "outputsql", "actualsql", "actualoutput", "response")
_VAGUE = {*_VAGUE_GOLD, *_VAGUE_PREDICTION}

_GOLD_SQL = (*_PLAIN_GOLD, *_OTHER_GOLD, *reversed(_EITHER), *_VAGUE_GOLD)
_PREDICTED_SQL = (*_PLAIN_PREDICTION, *_OTHER_PREDICTION, *_EITHER, *_VAGUE_PREDICTION)

GOLD: Names = {**_QUESTION, "gold_sql": _GOLD_SQL}
PREDICTION: Names = {**_QUESTION, "prediction": _PREDICTED_SQL, "gold_sql": _GOLD_SQL}

ARCHIVED: Mapping[str, Sequence[str]] = {
    "stored_verdict": (
        *("storedverdict", "match", "matched", "ismatch", "correct", "iscorrect", "passed"),
        *("ex", "execmatch", "executionmatch", "outcome", "verdict"),
    ),
    "error": ("error", "errormessage", "errormsg", "exception", "errorkind", "errortype"),
    "latency_ms": ("latencyms", "durationms", "elapsedms"),
    "latency": ("latency", "latencys", "latencyseconds"),
    "input_tokens": ("inputtokens", "prompttokens"),
    "output_tokens": ("outputtokens", "completiontokens"),
    "tokens": ("tokens", "totaltokens", "usage"),
    "cost": ("cost", "costusd"),
    "retrieved_tables": ("retrievedtables",),
    "first_pass": ("firstpass",),
    "first_pass_match": ("firstpassmatch",),
    "repair_attempted": ("repairattempted",),
    "attempts": ("attempts",),
    "steps": ("steps",),
    "vote": ("vote",),
    "merged_from": ("mergedfrom",),
    "gold_informed": ("goldinformed",),
}
"""Fields that describe one system's answer, and not the question. They keep their own names."""

_ARCHIVED_KEYS = {key for keys in ARCHIVED.values() for key in keys}
_ANSWER_KEYS = {"candidates", *_PLAIN_PREDICTION, *_OTHER_PREDICTION}
_UNSPELLED = {name: (name,) for name in ("dialect", "tags", "accept", "text", "kind", "records")}

# The same few column names come with every record.
_key = lru_cache(maxsize=1024)(_core.column_key)


def read_fields(path: Path, known: Names, fields: Names | None) -> tuple[Source, list[Record]]:
    """The file, and its records under our names: none, if it is not a file of records.

    `fields` says where the file keeps a field, and wins over the `known` names.
    """
    paths = _paths(fields or {}, known)
    records_at = paths.pop("records", [])

    def keys(*ours: str, left_out: Set[str] = frozenset()) -> set[str]:
        mapped = (path for name in ours for path in paths.get(name, ()))
        starts = (start for path in mapped for start in (path, path.partition(".")[0]))
        own = {key for name, key in pairs(known) if name in ours}
        return {*map(_key, starts), *(own - left_out)}

    answers = keys("prediction", "candidates", "gold_sql", "gold_rows", left_out=_VAGUE)
    source = read_source(path, Layout(keys(*known, *paths), answers, records_at, may_be_suite=True))
    if source.shape is Shape.RECORDS:
        return _under_our_names(source, known, paths)
    if paths or records_at:
        cause = "has no records whose fields could be mapped; if they are nested, map records too"
        raise InputError("unknown_format", cause, file=path)
    return source, []


def could_be_gold(column: str) -> bool:
    """Whether some files keep their gold under this name."""
    return _key(column) in _EITHER or names_only_gold(column)


def names_only_gold(column: str) -> bool:
    """Whether a field of this name holds a gold, and never an answer."""
    key = _key(column)
    return key.startswith("gold") or key in (*_OTHER_GOLD, *_VAGUE_GOLD)


def values_of(record: Mapping[str, _Value], keys: Sequence[str]) -> dict[str, _Value]:
    """The record's fields that have one of these column keys, the surest first."""
    columns = [column for column in record if _key(column) in keys]
    return {column: record[column] for column in sorted(columns, key=lambda c: keys.index(_key(c)))}


@lru_cache(maxsize=1024)
def is_archived(column: str) -> bool:
    """Whether the field describes one system's answer, and not the question."""
    column = as_unicode(column)
    return _key(column) in _ARCHIVED_KEYS or _core.is_error_key(column)


def without_answer(record: Record) -> Record:
    """Another run's record as gold: that run's latency and verdict are not the next one's."""
    if _ANSWER_KEYS.isdisjoint(map(_key, record)):
        return record
    return {k: v for k, v in record.items() if not is_archived(k) and _key(k) not in _ANSWER_KEYS}


def _paths(fields: Names, known: Names) -> dict[str, list[str]]:
    """The user's mapping, in which a field of ours may go by any of its names."""
    everything: Names = {**known, **ARCHIVED, **_UNSPELLED}
    meanings = {key: ours for ours, key in reversed(pairs(everything))}
    paths: dict[str, list[str]] = {}
    for name, theirs in pairs(fields):
        if _key(name) not in meanings:
            cause = f"{name} is not a field that can be mapped; these are: {', '.join(everything)}"
            raise InputError("invalid_option", cause, option="field")
        paths.setdefault(meanings[_key(name)], []).append(theirs)
    return paths


def _mapped(source: Source, paths: dict[str, list[str]]) -> list[Record]:
    records = list(source.entries)
    if not paths or not records:
        return records
    # What has our name, or would be preferred, is not what the user has pointed at.
    rivals = {"prediction": "candidates", "latency": "latency_ms"}
    displaced = {*paths, *(rivals[ours] for ours in paths if ours in rivals)}
    result, found = [], set()
    for record in records:
        keys = list(record)
        moved = {_core.find_key(keys, path) for theirs in paths.values() for path in theirs}
        mapped = {
            k: record[k] for at, k in enumerate(keys) if at not in moved and k not in displaced
        }
        for ours, theirs in paths.items():
            if values := _core.follow(record, theirs):
                mapped[ours] = next((value for value in values if value is not None), None)
                found.add(ours)
        result.append(mapped)
    if unfound := next((ours for ours in paths if ours not in found), None):
        cause = f"no record has {some(paths[unfound])}; the first has {some(list(records[0]), 30)}"
        raise InputError("missing_field", cause, file=source.path, field=unfound)
    return result


def _under_our_names(
    source: Source, known: Names, paths: dict[str, list[str]]
) -> tuple[Source, list[Record]]:
    """The records with our names for the fields that we know, and the other fields as they are."""
    records = _mapped(source, paths)
    renames = _renames(records, known, already_named=paths)
    records = [{renames.get(key, key): value for key, value in r.items()} for r in records]
    if source.defaults:
        records = [with_defaults(record, source.defaults) for record in records]
    columns = {ours: [theirs] for theirs, ours in renames.items()} | paths
    source = replace(source, columns=columns, mapped=list(paths))
    if source.keys:
        for key, record in zip(source.keys, records, strict=True):
            record.setdefault("question_id", key)
        # A record's own id wins, and then its key says nothing.
        source = replace(source, keys=()) if "question_id" in columns else source
    livesqlbench.join_scripts(source, records)
    return source, records


def _renames(records: list[Record], known: Names, already_named: Iterable[str]) -> dict[str, str]:
    """Our name for each column that we know."""
    columns = dict.fromkeys(chain.from_iterable(records))
    done = set(already_named)
    free = {_key(column): column for column in columns if column not in done}
    if "candidates" in done or ("candidates" in free and "prediction" not in done):
        done.add("prediction")
    elif "prediction" in done:
        done.add("candidates")
    for key in _misleading(records, free):
        del free[key]
    answer = "prediction" if "prediction" in known else "gold_sql"
    has_other_sql = answer in done or any(key in free for key in known[answer] if key != "query")
    meanings = pairs(known)
    if "query" in free and _asks(records, free, has_other_sql=has_other_sql):
        meanings = [*(pair for pair in meanings if pair[1] != "query"), ("question", "query")]
    renames = {}
    for ours, key in meanings:
        if ours not in done and key in free:
            theirs = free.pop(key)
            renames[ours if ours in columns else theirs] = ours
            done.add(ours)
    return renames


def _misleading(records: Sequence[Record], columns: Mapping[str, str]) -> set[str]:
    """The keys of the columns that do not hold what their names suggest."""

    def holds_sql(key: str) -> bool:
        return key in columns and any(is_sql(record.get(columns[key])) for record in records)

    unsure = {*_OTHER_GOLD, *_VAGUE} - livesqlbench.MARKS
    misleading = {key for key in unsure & columns.keys() if not holds_sql(key)}
    # Beside `gold_sql`, `sql` is the answer, and a `generated_query` only a draft of it.
    if not columns.keys().isdisjoint(_PLAIN_GOLD) and holds_sql("sql"):
        misleading |= columns.keys() & _OTHER_PREDICTION
    return misleading


def _asks(records: Sequence[Record], columns: Mapping[str, str], *, has_other_sql: bool) -> bool:
    """Whether `query` is the question, as it is for LiveSQLBench and Ragas."""
    values = [value for record in records if (value := record.get(columns["query"]))]
    if not livesqlbench.MARKS.isdisjoint(columns):
        return "solsql" in columns or not all(map(is_sql, values))
    return has_other_sql and 2 * sum(map(is_prose, values)) > len(values)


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
