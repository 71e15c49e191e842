"""Frozen snapshots as the parents of new ones, whose lines are copied and not executed again."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from nlsql import _compare
from nlsql.errors import InputError
from nlsql.formats.disk import sha256
from nlsql.formats.snapshot import write_snapshot
from nlsql.formats.source import Record, snapshot_records
from nlsql.scoring.score import QuestionOutcome, Score, score

_INHERITED = ("engine", "rule", "system_version", "inputs", "databases", "missing")


@dataclass(frozen=True)
class Frozen:
    path: Path
    header: Mapping[str, Any]
    score: Score

    @cached_property
    def sha256(self) -> str:
        return sha256(self.path)

    def questions(self) -> Iterator[tuple[Record, QuestionOutcome]]:
        """Each line, with its verdict."""
        return zip(snapshot_records(self.path), self.score.per_question, strict=True)


def read_frozen(path: Path, name: str, rule: str | None = None) -> Frozen:
    scored = score(path, rule=rule, per_question=True)
    if scored.header is None:
        raise InputError("not_frozen", "is not frozen; run nlsql freeze on it first", file=path)
    return Frozen(path, scored.header, replace(scored, name=name))


def derived_header(parents: Sequence[Frozen]) -> Record:
    """The first parent's header, with limits that hold for the lines of them all."""
    headers = [parent.header for parent in parents]
    return {key: headers[0][key] for key in _INHERITED} | {
        "tool": {"name": "nlsql-gate", "version": _compare.VERSION},
        "limits": {key: max(h["limits"][key] for h in headers) for key in headers[0]["limits"]},
        "extract": any(header["extract"] for header in headers),
        "parents": [{"name": parent.score.name, "sha256": parent.sha256} for parent in parents],
    }


def write_derived(target: Path, header: Record, lines: Sequence[Record]) -> None:
    write_snapshot(target, {"questions": len(lines), **header}, lines)
