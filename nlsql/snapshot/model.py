"""A snapshot as typed values. The core's `snapshot/question.rs` has the same types.

They are frozen: `msgspec.structs.replace` makes a changed copy.
"""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from nlsql import _core
from nlsql.errors import StrPath
from nlsql.snapshot.header import Header
from nlsql.snapshot.notes import Notes, read_note

ErrorKind = Literal["sql", "write", "timeout", "too_large", "not_sql"]
Kind = Literal["answer", "refuse", "clarify"]
"""What a reply does, or what a question expects it to do."""


class Digests(Struct, frozen=True):
    set: str
    """Equal when the distinct rows are the same."""
    bag: str
    """Equal when each row also occurs equally often."""
    ordered: str
    """Equal when the rows also come in the same order."""


class Rows(Struct, frozen=True, tag=True):
    """What a query returned."""

    row_count: int
    blank: bool
    """No cell holds a value: the result is empty, or only NULL."""
    digests: Digests
    columns: tuple[str, ...] | None = None
    """`None` for rows that no engine of ours produced."""
    kept: bytes | None = None
    """The rows that were kept, as JSON: all of them, the first few, or none."""
    is_whole: bool = False

    def values(self) -> list[list[Any]]:
        """The kept rows. A cell that JSON cannot hold is an object such as `{"$date": …}`."""
        rows: list[list[Any]] = json.loads(self.kept or b"[]")
        return rows


class Failure(Struct, frozen=True, tag=True):
    """Why a query returned nothing."""

    kind: ErrorKind
    message: str


Result = Rows | Failure


class Reads(Struct, frozen=True, omit_defaults=True):
    """How a query stands with its question's `must_read` and `must_not_read`."""

    forbidden: tuple[str, ...] = ()
    """The names in `must_not_read` that it reads."""
    lacking: tuple[str, ...] = ()
    """The names in `must_read` that it surely does not read."""
    doubt: str | None = None
    """Why there may be more of either."""


class Tie(Struct, frozen=True, kw_only=True):
    """The rows that tie with those from `start` up to `stop` in a gold's result, and those too."""

    database: int
    """0 for the question's own, and from 1 for those of `on_suite`."""
    start: int
    stop: int
    rows: bytes
    """As JSON."""


class Answer(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A query and what came of it: the system's, or a gold."""

    id: str | None = None
    sql: str | None = None
    """Empty for a reply that has none."""
    text: str | None = None
    """What the reply says in prose."""
    kind: Kind | None = None
    """What the reply says that it does, or what a suite's pattern makes of its text."""
    result: Result | None = None
    """`None` until it has run, and for an abstention."""
    is_given: bool = False
    """The result came with the prediction, so no engine of ours can produce it again."""
    executed_sql: str | None = None
    """What ran, if that is not `sql`."""
    on_suite: tuple[Result | None, ...] = ()
    """Its results on the other databases of a test suite."""
    time_ratio: float | None = None
    """The gold's time over its own, if they were timed."""
    is_suspect: bool = False
    """A probe has found data on which it differs from the gold: see the note `suspect`."""
    reads: Reads | None = None
    """`None` unless `freeze` has checked it against `must_read` and `must_not_read`."""
    tied_rows: tuple[Tie, ...] | None = None
    """Of a gold. `None` unless `freeze` has looked for ties at its LIMIT."""
    notes: Notes = {}

    @property
    def rows(self) -> Rows | None:
        return self.result if isinstance(self.result, Rows) else None

    @property
    def failure(self) -> Failure | None:
        return self.result if isinstance(self.result, Failure) else None

    @property
    def reply(self) -> Any:
        """The prediction as it was given, where that is not `sql`."""
        return read_note(self.notes, "raw")

    @property
    def query(self) -> str | None:
        """Its SQL, unless that is blank."""
        return None if self.sql is None or _core.is_blank(self.sql) else self.sql

    def without_result(self) -> Self:
        """The same query, as it was before it ran."""
        of_running = dict.fromkeys(("result", "executed_sql", "time_ratio", "reads", "tied_rows"))
        return replace(self, is_given=False, on_suite=(), **of_running)

    def without_suspicion(self) -> Self:
        """For other SQL or another gold than a probe has examined."""
        notes = {key: value for key, value in self.notes.items() if key != "suspect"}
        return replace(self, is_suspect=False, notes=notes)


class Question(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    db_id: str | None = None
    text: str | None = None
    evidence: str | None = None
    difficulty: str | None = None
    dialect: str | None = None
    tags: tuple[str, ...] = ()
    gold: Answer = Answer()
    alternatives: tuple[Answer, ...] = ()
    """Other golds that are as right."""
    condition_cols: tuple[tuple[int, ...], ...] | None = None
    """Spider 2.0's standard: the columns that count, for every gold or for each."""
    ignore_order: bool = False
    expect: Kind | None = None
    """What the reply must do. With none, an empty reply is an abstention and makes no pair."""
    after: str | None = None
    """The id of the question that this one follows up."""
    earlier_questions: tuple[str, ...] = ()
    """The text of each earlier turn of its conversation, from the first."""
    must_read: tuple[str, ...] = ()
    """Tables, and columns as `table.column`."""
    must_not_read: tuple[str, ...] = ()
    accept: tuple[str, ...] = ()
    """The ways in which a result may differ from the gold's, and still be allowed."""
    gold_informed: bool = False
    """The gold had a part in choosing the run's answers, or they are copies of it."""
    candidates: tuple[Answer, ...] = ()
    """Ranked, best first."""
    is_repeated: bool = False
    """The candidates are no ranking, but the replies to asking several times."""
    first_pass: Answer | None = None
    """The system's attempt before it repaired its answer."""
    notes: Notes = {}
    """A field above that was given in another form, such as `tags` as an object, is here too.
    It is written from here."""

    @property
    def golds(self) -> tuple[Answer, ...]:
        return self.gold, *self.alternatives

    @property
    def predictions(self) -> tuple[Answer, ...]:
        return (*self.candidates, self.first_pass) if self.first_pass else self.candidates

    @property
    def has_gold(self) -> bool:
        """Whether there is anything to judge a reply by."""
        return bool((self.gold.sql or "").strip() or self.gold.result or self.expects_no_sql)

    @property
    def expects_no_sql(self) -> bool:
        return self.expect in ("refuse", "clarify")

    @property
    def needs_second_format(self) -> bool:
        """Whether it says anything that the first format of a snapshot has no place for."""
        of_suite = self.expect or self.after or self.accept or self.must_read or self.must_not_read
        return bool(of_suite or self.is_repeated or any(a.text or a.kind for a in self.predictions))

    def map_answers(
        self, *, golds: Callable[[Answer], Answer], predictions: Callable[[Answer], Answer]
    ) -> Self:
        """A copy in which each answer is what the function for its side makes of it."""
        return replace(
            self,
            gold=golds(self.gold),
            alternatives=self.alternatives and tuple(map(golds, self.alternatives)),
            candidates=tuple(map(predictions, self.candidates)),
            first_pass=self.first_pass and predictions(self.first_pass),
        )


class Snapshot(Struct, frozen=True):
    """Whatever judges a snapshot's file takes this too."""

    path: Path
    """Its file, or what messages are to call it."""
    header: Header | None
    """A plain snapshot has none."""
    questions: Sequence[Question]


def path_of(snapshot: StrPath | Snapshot) -> Path:
    return snapshot.path if isinstance(snapshot, Snapshot) else Path(snapshot)
