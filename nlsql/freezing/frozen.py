"""Frozen snapshots as the parents of new ones, whose lines are copied and not executed again."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from nlsql.engines.execution import Database
from nlsql.engines.session import Session
from nlsql.engines.url import shown
from nlsql.errors import InputError, StrPath
from nlsql.files.disk import sha256
from nlsql.importers.source import Record, snapshot_records
from nlsql.scoring.score import QuestionOutcome, Score, score
from nlsql.snapshot.writer import HEADER_MARK, TOOL, write_snapshot
from nlsql.wording import count, some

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

    def databases(self, session: Session, db: StrPath) -> dict[str, Database]:
        """The snapshot's databases. On other data, its queries could mean something else."""
        frozen_on, theirs = self.header["engine"]["name"], self.header["databases"]
        if session.engine.name != frozen_on:
            cause = f"was frozen on {frozen_on}, but --db is {session.engine.name}"
            raise InputError("different_engine", cause, file=self.path)
        found = session.find(list(theirs))
        if absent := [name for name in theirs if name not in found]:
            cause = f"{count(len(absent), 'database')} of the run not found ({some(absent)})"
            raise InputError("missing_database", cause, file=shown(db), databases=absent)
        ours = session.describe(theirs)
        if changed := [name for name in ours if ours[name].sha256 != theirs[name]["sha256"]]:
            cause = (
                f"was frozen on other data ({some(changed)}); give --db the same databases, "
                "or freeze the run again"
            )
            raise InputError("different_databases", cause, file=self.path, names=changed)
        return ours

    def child_header(self) -> Record:
        """The header of a snapshot that has these same answers."""
        own = {k: v for k, v in self.header.items() if k not in (HEADER_MARK, "checksum")}
        return own | derived_header([self])


def read_frozen(path: Path, name: str, rule: str | None = None) -> Frozen:
    scored = score(path, rule=rule, per_question=True)
    if scored.header is None:
        raise InputError("not_frozen", "is not frozen; run nlsql freeze on it first", file=path)
    return Frozen(path, scored.header, replace(scored, name=name))


def derived_header(parents: Sequence[Frozen]) -> Record:
    """The first parent's header, with limits that hold for the lines of them all."""
    headers = [parent.header for parent in parents]
    return {key: headers[0][key] for key in _INHERITED} | {
        "tool": TOOL,
        "limits": {key: max(h["limits"][key] for h in headers) for key in headers[0]["limits"]},
        "extract": any(header["extract"] for header in headers),
        "parents": [{"name": parent.score.name, "sha256": parent.sha256} for parent in parents],
    }


def write_derived(target: Path, header: Record, lines: Sequence[Record]) -> None:
    write_snapshot(target, {"questions": len(lines), **header}, lines)
