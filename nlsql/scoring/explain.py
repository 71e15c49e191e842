"""Why each question went as it did. The diffs themselves are in Rust."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from msgspec import Struct

from nlsql import _core
from nlsql.errors import StrPath
from nlsql.files.disk import stem
from nlsql.names import Names, pairs
from nlsql.snapshot.model import Kind, Reads, Snapshot, path_of
from nlsql.wording import DOES


class Tag(Struct, frozen=True):
    name: str
    kind: str
    """`result`, `pattern`, `structure` or `failure`."""
    meaning: str
    clause: str | None


@cache
def glossary() -> Mapping[str, Tag]:
    return {tag.name: tag for tag in _core.glossary()}


class Finding(Struct, frozen=True):
    """A way in which the results differ, with rows that show it."""

    tag: str
    gold_rows: Sequence[str]
    pred_rows: Sequence[str]


class Line(Struct, frozen=True):
    indent: int
    text: str
    marked: bool


class ExcerptRow(Struct, frozen=True):
    number: int
    """From 1."""
    cells: Sequence[str]
    mark: str | None
    changed: Sequence[int]
    """The columns whose value is nowhere in the other result's column."""


class Excerpt(Struct, frozen=True):
    """Part of a result. A row or column is marked `absent`, `repeated`, `moved` or `changed`."""

    row_count: int
    kept: int
    marked: int | None
    """How many of the kept rows are marked; `None` if there is no whole result to compare with."""
    columns: Sequence[str | None]
    rows: Sequence[ExcerptRow]


class Shown(Struct, frozen=True):
    """One query, and part of what came of it."""

    sql: str | None
    lines: Sequence[Line]
    error: str | None
    result: Excerpt | None


class Exhibit(Struct, frozen=True):
    """A candidate beside its gold."""

    rank: int
    candidate_id: str | None
    label_id: str | None
    """The id that a label names it by."""
    is_pair: bool
    """Whether the gate gives it a verdict."""
    gold_number: int
    """Which of `golds` is shown."""
    golds: Sequence[str | None]
    gold: Shown
    pred: Shown


class Explanation(Struct, frozen=True):
    """Its SQL and example rows are there only if it was explained alone; its wording and
    prose, then or with an exhibit."""

    question_id: str
    rank: int
    repeats: Sequence[str]
    """The outcome of each of its question's repeats, if it has any."""
    outcome: str
    weakness: str | None
    suspect: bool
    cause: str | None
    """The one main cause of a loss."""
    findings: Sequence[Finding]
    differences: Sequence[str]
    patterns: Sequence[str]
    component_f1: float | None
    gold_patterns: Sequence[str]
    gold_clauses: Sequence[str]
    gold_tables: Sequence[str] | None
    gold_digest: str
    gold_informed: bool
    gold_row_count: int | None
    pred_row_count: int | None
    error: str | None
    question: str | None
    evidence: str | None
    earlier_questions: Sequence[str]
    expect: Kind | None
    kind: Kind | None
    text: str | None
    reads: Reads | None
    gold_lines: Sequence[Line]
    pred_lines: Sequence[Line]
    exhibit: Exhibit | None

    @property
    def tags(self) -> set[str]:
        is_from_a_diff = self.outcome == "mismatch" and self.expect in (None, "answer")
        failure = [self.cause] if self.cause and not is_from_a_diff else []
        return {*(f.tag for f in self.findings), *self.differences, *self.patterns, *failure}

    @property
    def summary(self) -> str:
        """One sentence on why it lost."""
        if self.cause is None:
            return (
                f"It {DOES[self.expect]}, as it must."
                if self.expect in ("refuse", "clarify")
                else "It matches."
            )
        named = dict.fromkeys([self.cause, *(finding.tag for finding in self.findings)])
        sentence = ", and ".join(glossary()[tag].meaning for tag in named)
        return f"{sentence[0].upper()}{sentence[1:]}."


def read_faults(reads: Reads) -> list[str]:
    """A sentence for each way in which a query breaks, or may break, its question's rules."""
    faults = {
        "It reads what it must not": ", ".join(reads.forbidden),
        "It does not read what it must": ", ".join(reads.lacking),
        "What it reads is in doubt": reads.doubt,
    }
    return [f"{fault}: {detail}." for fault, detail in faults.items() if detail]


class Explained(NamedTuple):
    name: str
    questions: Sequence[Explanation]

    @property
    def gold_informed(self) -> bool:
        return any(question.gold_informed for question in self.questions)


def explain(
    snapshot: StrPath | Snapshot, *, rule: str | None = None, question: str | None = None
) -> Explained:
    """Explains each question's first candidate, or the worst of its repeats.

    With `question` it explains only that one, in full, and its other repeats follow the worst.
    """
    return Explained(stem(path_of(snapshot)), _core.explain(snapshot, rule=rule, question=question))


def exhibits(
    snapshot: StrPath | Snapshot,
    *,
    rule: str | None,
    fields: Names,
    rows: int,
    candidates: int | None,
) -> list[tuple[Explanation, Exhibit]]:
    """Each question's first `candidates` (`None`: all), with up to `rows` rows of each result.

    A question's first entry is as `explain` gives it, and is there even if the system abstained.
    All of a question's repeats are there.
    """
    found = _core.explain(
        snapshot, rule=rule, fields=pairs(fields), rows=rows, candidates=candidates
    )
    return [(explanation, explanation.exhibit) for explanation in found if explanation.exhibit]
