"""Why each question went as it did. The diffs themselves are in Rust."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from nlsql import _core
from nlsql.errors import StrPath
from nlsql.files.disk import stem
from nlsql.names import Names, pairs


class Tag(NamedTuple):
    name: str
    kind: str
    """`result`, `pattern`, `structure` or `failure`."""
    meaning: str
    clause: str | None


@cache
def glossary() -> Mapping[str, Tag]:
    return {entry["name"]: Tag(**entry) for entry in json.loads(_core.glossary())}


class Finding(NamedTuple):
    """A way in which the results differ, with rows that show it."""

    tag: str
    gold_rows: Sequence[str]
    pred_rows: Sequence[str]


class Line(NamedTuple):
    indent: int
    text: str
    marked: bool


class Shown(NamedTuple):
    """One query, and part of what came of it."""

    sql: str | None
    lines: Sequence[Line]
    error: str | None
    result: Mapping[str, Any] | None
    """The core's `Excerpt`: rows and columns, with those that differ marked."""


class Exhibit(NamedTuple):
    """A candidate beside its gold."""

    rank: int
    candidate_id: str | None
    gold_number: int
    """Which of `golds` is shown."""
    golds: Sequence[str | None]
    gold: Shown
    pred: Shown

    @property
    def is_abstention(self) -> bool:
        return self.candidate_id is None and not any(self.pred)


class Explanation(NamedTuple):
    """Its SQL and example rows are there only if it was explained alone; its wording, then or
    with an exhibit."""

    question_id: str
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
    gold_lines: Sequence[Line]
    pred_lines: Sequence[Line]

    @property
    def tags(self) -> set[str]:
        failure = [self.cause] if self.cause and self.outcome != "mismatch" else []
        return {*(f.tag for f in self.findings), *self.differences, *self.patterns, *failure}

    @property
    def summary(self) -> str:
        """One sentence on why it lost."""
        if self.cause is None:
            return "It matches."
        named = dict.fromkeys([self.cause, *(finding.tag for finding in self.findings)])
        sentence = ", and ".join(glossary()[tag].meaning for tag in named)
        return f"{sentence[0].upper()}{sentence[1:]}."


class Explained(NamedTuple):
    name: str
    questions: Sequence[Explanation]

    @property
    def gold_informed(self) -> bool:
        return any(question.gold_informed for question in self.questions)


def explain(
    snapshot: StrPath, *, rule: str | None = None, question: str | None = None
) -> Explained:
    """Explains each question's first candidate; or only `question`, and then in full."""
    path, options = Path(snapshot), json.dumps({"rule": rule, "question": question})
    return Explained(stem(path), list(map(_explanation, json.loads(_core.explain(path, options)))))


def exhibits(
    snapshot: Path, *, rule: str | None, fields: Names, rows: int, candidates: int | None
) -> list[tuple[Explanation, Exhibit]]:
    """Each question's first `candidates` (`None`: all), with up to `rows` rows of each result.

    A question's first entry is as `explain` gives it, and is there even if the system abstained.
    """
    extent = {"rows": rows, "candidates": candidates}
    options = json.dumps({"rule": rule, "fields": pairs(fields), "exhibits": extent})
    found = json.loads(_core.explain(snapshot, options))
    shown = [_exhibit(**raw["exhibit"]) for raw in found]
    return list(zip(map(_explanation, found), shown, strict=True))


def _exhibit(gold: dict[str, Any], pred: dict[str, Any], **others: Any) -> Exhibit:
    def shown(lines: list[dict[str, Any]], **rest: Any) -> Shown:
        return Shown(lines=[Line(**line) for line in lines], **rest)

    return Exhibit(gold=shown(**gold), pred=shown(**pred), **others)


def _explanation(raw: dict[str, Any]) -> Explanation:
    del raw["score"]
    raw.pop("exhibit", None)
    structure = raw.pop("structure") or {}
    gold, pred = structure.get("gold") or {}, structure.get("pred") or {}
    gold_lines, pred_lines = structure.get("lines") or ([], [])
    return Explanation(
        findings=[Finding(**finding) for finding in raw.pop("findings")],
        differences=structure.get("tags", []),
        patterns=pred.get("patterns", []),
        component_f1=structure.get("f1"),
        gold_patterns=gold.get("patterns", []),
        gold_clauses=gold.get("clauses", []),
        gold_tables=gold.get("tables"),
        gold_lines=[Line(**line) for line in gold_lines],
        pred_lines=[Line(**line) for line in pred_lines],
        **raw,
    )
