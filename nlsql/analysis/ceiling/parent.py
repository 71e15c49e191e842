"""The frozen run that rewrites start from, and the runs that are made of it."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from nlsql.analysis.ceiling.bounds import Result
from nlsql.freezing.frozen import Frozen, read_frozen
from nlsql.freezing.run import Item, Run, read_run
from nlsql.importers.source import Layout, Record, read_source
from nlsql.snapshot.writer import ANSWER_FIELDS, is_frozen

# With its id, new SQL would inherit the labels of the old.
_NOT_INHERITED = {"id", "given", *ANSWER_FIELDS}


class Edit(NamedTuple):
    before: str
    after: str


class Answer(NamedTuple):
    """A question's first candidate, which is the one that accuracy judges."""

    question_id: str
    db_id: str
    question: str | None
    sql: str
    """The SQL that ran; empty if there was none."""
    result: Result | None
    gold: Result | None


@dataclass(frozen=True)
class Parent(Frozen):
    name: str
    run: Run

    def answers(self) -> Iterator[Answer]:
        """Each answer that can run again: the snapshot must know its database."""
        # `run` is ready to execute, so it has neither the results nor the SQL as it ran.
        for line in read_source(self.run.path, Layout((), ())).entries:
            if line.get("db_id") in self.header["databases"]:
                first = line["candidates"][0] if line["candidates"] else {}
                results = _result(first, ""), _result(line, "gold_")
                sql = first.get("sql") or ""
                yield Answer(
                    line["question_id"], line["db_id"], line.get("question"), sql, *results
                )

    def child(self, rewrite: str, edits: Mapping[str, Edit], *, is_whole: bool) -> Run:
        """The run with these edits. Unless `is_whole`, it has only the edited answers."""
        items = []
        for item in self.run.items:
            if is_whole or item.id in edits:
                candidates = [c.copy() for c in item.candidates[: None if is_whole else 1]]
                if edit := edits.get(item.id):
                    old = candidates[0] if candidates else {}
                    kept = {key: old[key] for key in old if key not in _NOT_INHERITED}
                    new = {"sql": edit.after, "original_sql": edit.before, "rewrite": rewrite}
                    candidates[:1] = [kept | new]
                # Freezing writes into the record, and into its other golds and its first pass.
                items.append(Item(item.id, item.db_id, deepcopy(item.record), candidates))
        return replace(self.run, items=items, missing=list(self.run.missing))


def read_parent(path: Path, name: str, rule: str | None) -> Parent:
    frozen = read_frozen(path, name, rule)
    return Parent(path, frozen.header, frozen.score, name, read_run(path, None, allow_missing=True))


def _result(answer: Record, prefix: str) -> Result | None:
    frozen = answer.get(prefix + "frozen", {})
    columns = frozen.get("columns") if is_frozen(frozen) else None
    return Result(columns, answer.get(prefix + "rows")) if columns else None
