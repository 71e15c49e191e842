"""Keeps the gold from being scored as the prediction.

A file of results often has the gold under `query` or `SQL`. If its answer has a name that we do
not know, or is absent because the call failed, that field would pass for a perfect answer.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from nlsql import _core
from nlsql.errors import InputError, warn
from nlsql.importers.alternatives import queries_in
from nlsql.importers.fields import PREDICTION, could_be_gold, is_archived, names_only_gold
from nlsql.importers.gold import Gold
from nlsql.importers.predictions import Predictions
from nlsql.importers.sniff import is_sql, sql_fields
from nlsql.importers.source import Shape, Source
from nlsql.snapshot.model import Question
from nlsql.wording import as_unicode, count, some

# No system words this many queries, and this share of all, as the gold does. A copy of the gold
# does, even after a few of the gold's queries have been corrected.
_TOO_MANY_TO_COINCIDE, _NEARLY_ALL = 50, 0.95


@dataclass(frozen=True)
class _Doubtful:
    """An answer from a field that could hold the gold."""

    at: int
    column: str
    entry: Question
    golds: frozenset[int]
    """The fingerprints of its question's golds."""

    @property
    def sql(self) -> str:
        return self.entry.candidates[0].sql or ""

    def repeats_gold(self, sql: str) -> bool:
        if _core.fingerprint(sql) in self.golds:
            return True
        is_plain = ";" not in sql and "{" not in sql
        return not is_plain and self.golds.issuperset(map(_core.fingerprint, queries_in(sql)))


def check_for_copies(
    gold: Gold, predictions: Predictions, positions: Sequence[int | None]
) -> Sequence[Question]:
    """The entries, marked as gold-informed if they only repeat the gold.

    `positions` gives each entry's question in the gold. Where the records show that the real
    answer is elsewhere or was never given, they are refused.
    """
    source, entries = predictions
    _refuse_shifted(gold, predictions, positions)
    doubtful = _doubtful(gold, predictions, positions)
    copies = [answer for answer in doubtful if answer.repeats_gold(answer.sql)]
    if not copies:
        return entries
    share = len(copies) / len(doubtful)
    is_copy = share == 1 or (len(copies) >= _TOO_MANY_TO_COINCIDE and share >= _NEARLY_ALL)
    is_paired = _is_paired_with_gold(source)
    if source.shape is Shape.RECORDS and "prediction" not in source.mapped:
        if is_copy or (share > 0.5 and not is_paired):
            _refuse_other_sql(source, copies, is_copy=is_copy)
        if is_copy or not is_paired:
            _refuse_errors(source, copies)
    if not is_copy or (is_paired and not _has_empty_field(copies[0].entry)):
        return entries
    warn(
        f"{source.path}: {copies[0].column} repeats the gold's own text, so the run is scored as "
        "gold-informed, and the gate will not release it; if these are a system's answers, put "
        "them in a field named predicted_sql"
    )
    checked = list(entries)
    for copy in copies:
        # A gold that stands for several queries is checked against itself by the first of them.
        answer = replace(copy.entry.candidates[0], sql=queries_in(copy.sql)[0])
        checked[copy.at] = replace(copy.entry, candidates=(answer,))
    return [replace(entry, gold_informed=True) for entry in checked]


def _refuse_shifted(gold: Gold, predictions: Predictions, positions: Sequence[int | None]) -> None:
    """In a row that has slid to the right, the gold may stand in the answer's place."""
    source, entries = predictions
    for at, position in enumerate(positions if source.is_table else ()):
        error = _core.reported_error(entries[at].notes) or ""
        if position is None or not (is_sql(error) or _core.attempts_write(error)):
            continue
        answers = (answer.sql for answer in entries[at].candidates)
        if gold.questions[position].gold.sql in answers:
            cause = "the row seems shifted: its answer is the gold, and its error is SQL"
            raise source.error(at, "shifted_row", cause)


def _doubtful(
    gold: Gold, predictions: Predictions, positions: Sequence[int | None]
) -> list[_Doubtful]:
    source, entries = predictions
    columns = _doubtful_columns(gold.source, source)
    if columns == ["sql"] and any(reply.kind for entry in entries for reply in entry.candidates):
        return []  # Only a system's replies have a kind.
    doubtful = []
    for at, position in enumerate(positions if columns else ()):
        entry, column = entries[at], _column_of(source, at)
        sql = entry.candidates[0].sql if entry.candidates else None
        if position is None or column not in columns or _core.is_blank(sql or ""):
            continue
        golds = (answer.sql for answer in (*gold.questions[position].golds, *entry.golds))
        fingerprints = frozenset(map(_core.fingerprint, filter(None, golds)))
        doubtful.append(_Doubtful(at, column, entry, fingerprints))
    return doubtful


def _doubtful_columns(gold: Source, source: Source) -> list[str]:
    """Those that the answers come from, and that have a gold's name or are where the gold is."""
    if source.shape is Shape.VALUES:
        # With no database after a tab, the same text may well be a right answer.
        is_gold = source.entries == gold.entries and "\t" in str(source.entries[0])
        return [_column_of(source, 0)] if is_gold or _is_same_file(gold, source) else []
    of_gold = gold.columns.get("gold_sql", ()) if _is_same_file(gold, source) else ()
    columns = source.columns.get("prediction", ())
    return [column for column in columns if could_be_gold(column) or column in of_gold]


def _is_same_file(gold: Source, source: Source) -> bool:
    return gold.path.resolve() == source.path.resolve()


def _column_of(source: Source, at: int) -> str:
    """Where this entry's answer came from. Of several mapped fields, it is the first not null."""
    first, *others = columns = source.columns.get("prediction", ["each entry"])
    if not others:
        return first
    values = ((column, _core.follow(source.entries[at], [column])) for column in columns)
    return next((column for column, found in values if found not in ([], [None])), first)


def _is_paired_with_gold(source: Source) -> bool:
    """Whether the answer is `sql`, beside a field such as `gold_sql`: then each is plain."""
    golds = source.columns.get("gold_sql", ())
    return list(source.columns.get("prediction", ())) == ["sql"] and any(
        map(names_only_gold, golds)
    )


def _has_empty_field(entry: Question) -> bool:
    """Whether a field that we do not know is empty, as an answer that never came would be."""
    empty = (key for key, value in entry.notes.items() if value in (b'""', b"null"))
    return any(not (is_archived(key) or key in PREDICTION) for key in empty)


def _refuse_other_sql(source: Source, copies: Sequence[_Doubtful], *, is_copy: bool) -> None:
    wording = (*source.columns.get("question", ()), *source.columns.get("evidence", ()))
    others: dict[str, None] = {}
    for copy in copies:
        for path, sql in sql_fields(source.entries[copy.at]):
            column = path.partition(".")[0]
            if column in (copy.column, *wording) or names_only_gold(column):
                continue
            if (is_copy and not could_be_gold(column)) or not copy.repeats_gold(as_unicode(sql)):
                others[path] = None
    if others:
        column, names = copies[0].column, list(others)
        cause = (
            f"{column} repeats the gold in {count(len(copies), 'record')}, and there is also SQL "
            f"in {some(names)}; say which field is the answer, as in --field sql={names[0]}"
        )
        raise InputError("ambiguous_file", cause, file=source.path, columns=[column, *names])


def _refuse_errors(source: Source, copies: Sequence[_Doubtful]) -> None:
    for copy in copies:
        if _core.reported_error(copy.entry.notes):
            others = [
                path for path, _ in sql_fields(source.entries[copy.at]) if path != copy.column
            ]
            reports = copy.entry.notes.items()
            field = next(key for key, value in reports if _core.reported_error({key: value}))
            cause = (
                f"{copy.column} repeats the gold, and {field} reports a failure, so the record "
                "seems to have no answer; say which field is the answer with --field "
                f"sql={others[0] if others else 'PATH'}, or name it predicted_sql"
            )
            raise source.error(copy.at, "ambiguous_file", cause, columns=[copy.column, *others])
