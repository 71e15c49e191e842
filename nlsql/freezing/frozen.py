"""Frozen snapshots as the parents of new ones, whose lines are copied and not executed again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from nlsql.engines.clock import Clock
from nlsql.engines.execution import Needs
from nlsql.engines.session import Session
from nlsql.engines.url import shown
from nlsql.errors import InputError, StrPath
from nlsql.files.disk import sha256
from nlsql.scoring.score import QuestionOutcome, Score, score
from nlsql.snapshot.file import read_snapshot
from nlsql.snapshot.header import TOOL, Database, File, Header
from nlsql.snapshot.model import Question, Snapshot
from nlsql.wording import as_unicode, count, some


@dataclass(frozen=True)
class Frozen:
    """A frozen snapshot, and its score."""

    path: Path
    header: Header
    questions: Sequence[Question]
    score: Score

    @cached_property
    def sha256(self) -> str:
        return sha256(self.path)

    def judged(self) -> Iterator[tuple[Question, QuestionOutcome]]:
        return zip(self.questions, self.score.per_question, strict=True)

    def databases(self, session: Session, db: StrPath) -> dict[str, Database]:
        """The snapshot's databases. On other data, its queries could mean something else."""
        frozen_on, theirs = self.header.engine.name, self.header.databases
        if self.header.engines:
            cause = f"was frozen on several engines ({frozen_on}), and this command works on one"
            raise InputError("different_engine", cause, file=self.path)
        if session.engine.name != frozen_on:
            cause = f"was frozen on {frozen_on}, but --db is {session.engine.name}"
            raise InputError("different_engine", cause, file=self.path)
        found = session.find(list(theirs))
        if absent := [name for name in theirs if name not in found]:
            cause = f"{count(len(absent), 'database')} of the run not found ({some(absent)})"
            raise InputError("missing_database", cause, file=shown(db), databases=absent)
        self.require_timezone(session.engine.timezone, "--db")
        if self.header.as_of:
            self.require_moment(Clock(moment=session.clock.moment).as_of, "this command")
        needs = {name: Needs(tables=[t.name for t in own.tables]) for name, own in theirs.items()}
        session.engine.focus(needs)
        ours = session.describe(theirs)
        if changed := [name for name in ours if ours[name].sha256 != theirs[name].sha256]:
            cause = (
                f"was frozen on other data ({some(changed)}); give --db the same databases, "
                "or freeze the run again"
            )
            raise InputError("different_databases", cause, file=self.path, names=changed)
        return ours

    def require_timezone(self, zone: str | None, whose: StrPath) -> None:
        """Results from two zones must not meet in one snapshot. An older one names no zone."""
        own = self.header.timezone
        # Where databases differ in their zones, all are listed, and a run may use only some.
        if own and zone and set(own.split(",")).isdisjoint(zone.split(",")):
            cause = f"was frozen in the time zone {own}, but {whose} has {zone}"
            raise InputError("different_timezone", cause, file=self.path)

    def require_moment(self, as_of: str | None, whose: StrPath) -> None:
        """Results from two moments must not meet in one snapshot."""
        if (own := self.header.as_of) != as_of:
            cause = (
                f"was frozen as of {own or 'no pinned moment'}, but {whose} has "
                f"{as_of or 'none'}; give both the same --as-of"
            )
            raise InputError("different_moment", cause, file=self.path)

    def refuse_repeats(self, command: str) -> None:
        """For what takes a question's first candidate to be its answer."""
        if self.score.repeats:
            cause = f"has repeats, and {command} needs a run that asks each question once"
            raise InputError("has_repeats", cause, file=self.path)

    def child_header(self) -> Header:
        """The header of a snapshot that has these same answers."""
        return replace(self.header, tool=TOOL, parents=(self.as_parent(),))

    def as_parent(self) -> File:
        return File(name=as_unicode(self.score.name), sha256=self.sha256)


def read_frozen(path: Path, name: str, rule: str | None = None) -> Frozen:
    return frozen_run(read_snapshot(path), name, rule)


def frozen_run(snapshot: Snapshot, name: str, rule: str | None = None) -> Frozen:
    path = snapshot.path
    if snapshot.header is None:
        raise InputError("not_frozen", "is not frozen; run nlsql freeze on it first", file=path)
    scored = score(snapshot, rule=rule, per_question=True).named(name)
    return Frozen(path, snapshot.header, snapshot.questions, scored)


def derived_header(parents: Sequence[Frozen]) -> Header:
    """For other answers to the first parent's questions, with limits that hold for them all.

    Answers from the system versions 1 and 2 are of the version `1+2`, and can release neither.
    """
    headers = [parent.header for parent in parents]
    versions = [header.system_version for header in headers]
    return replace(
        headers[0],
        tool=TOOL,
        limits={key: max(own.limits.get(key, 0) for own in headers) for key in headers[0].limits},
        extract=any(header.extract for header in headers),
        extractor=next((header.extractor for header in headers if header.extractor), None),
        system_version="+".join(dict.fromkeys(filter(None, versions))) or None,
        parents=tuple(parent.as_parent() for parent in parents),
        **dict.fromkeys(("shard", "merge", "probe", "pipeline", "sample")),
    )
