"""Sends each question of a suite that spans engines to the `--db` that its `dialect` names.

A run is cut into a part for each engine. Each part is a run of its own, in a session of its own.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from dataclasses import replace as with_fields
from pathlib import Path

from msgspec.structs import replace

from nlsql.engines.billing import Budget
from nlsql.engines.execution import NoEngine
from nlsql.engines.registry import ENGINES, EngineEntry, entry_for, entry_named
from nlsql.engines.session import Session
from nlsql.errors import InputError, StrPath, warn
from nlsql.freezing.execute import (
    FreezeOptions,
    check_folders,
    check_runs,
    focus_on,
    freeze_runs,
    needs_database,
)
from nlsql.freezing.failed_gold import try_golds
from nlsql.freezing.reads import known_names
from nlsql.freezing.run import Run
from nlsql.snapshot.file import write_snapshot
from nlsql.snapshot.header import Header, Versioned, database_key
from nlsql.snapshot.model import Question
from nlsql.wording import count, some

Dbs = StrPath | Sequence[StrPath] | None
"""What `--db` names: one place, or one for each engine."""


@dataclass(frozen=True)
class Route:
    """One engine's share of the work."""

    options: FreezeOptions
    session: Session
    parts: dict[int, Run]
    """By the position of the run that each is a part of."""

    @property
    def runs(self) -> list[Run]:
        return list(self.parts.values())


def each_db(db: Dbs) -> list[StrPath]:
    dbs = [] if db is None else [db] if isinstance(db, str | os.PathLike) else list(db)
    dialects = [entry_for(own).recorded_dialect for own in dbs]
    if twice := next((name for name in dialects if dialects.count(name) > 1), None):
        cause = f"--db is given twice for {twice}; give one folder, or one URL with {{db_id}}"
        raise InputError("invalid_option", cause, option="db")
    return dbs


def freeze_across(
    runs: Sequence[Run], targets: Sequence[Path], dbs: Sequence[StrPath], options: FreezeOptions
) -> None:
    """As `freeze_runs`, on `dbs` in place of the options' own. Every engine is checked first."""
    if not _is_routed(runs, dbs, options):
        _warn_of_other_engines(runs, dbs)
        freeze_runs(runs, targets, with_fields(options, db=dbs[0] if dbs else None))
        return
    with open_routes(runs, dbs, options) as routes:
        checked = [check_runs(route.runs, route.session, route.options) for route in routes]
        gather(runs, routes)
        check_folders(targets)
        executed = [
            dict(zip(route.parts, own.execute(), strict=True))
            for route, own in zip(routes, checked, strict=True)
        ]
        for route in routes:
            for part in route.runs:
                try_golds(part, route.session)
        for at, (run, target) in enumerate(zip(runs, targets, strict=True)):
            headers, sources = [], dict[str, Iterator[Question]]()
            for route, by_run in zip(routes, executed, strict=True):
                if at in by_run:
                    header, questions = by_run[at]
                    headers.append(header)
                    sources |= dict.fromkeys((q.id for q in route.parts[at].questions), questions)
            in_order = (next(sources[question.id]) for question in run.questions)
            write_snapshot(target, _joined(run, headers, options), in_order)


@contextmanager
def open_routes(
    runs: Sequence[Run], dbs: Sequence[StrPath], options: FreezeOptions
) -> Iterator[list[Route]]:
    """A session for each engine that has questions. If there is no choice, the runs stay whole."""
    shares: dict[StrPath | None, dict[int, Run]] = {}
    if _is_routed(runs, dbs, options):
        for at, run in enumerate(runs):
            for db, part in _parts(run, dbs, options.skip_missing_db).items():
                shares.setdefault(db, {})[at] = part
    else:
        shares[dbs[0] if dbs else None] = dict(enumerate(runs))
    with ExitStack() as stack:
        routes = []
        for db, parts in shares.items():
            own = _options_on(db, dbs, options)
            routes.append(Route(own, stack.enter_context(own.open_session()), parts))
        if len(routes) > 1:
            _share_names(routes)
        yield routes


def gather(runs: Sequence[Run], routes: Sequence[Route]) -> None:
    """Gives each run what became of its parts. They have all been checked."""
    for at, run in enumerate(runs):
        parts = [own for route in routes if (own := route.parts.get(at)) and own is not run]
        if not parts:
            continue
        order = {question.id: position for position, question in enumerate(run.questions)}
        run.questions = [question for part in parts for question in part.questions]
        run.questions.sort(key=lambda question: order[question.id])
        run.missing += [entry for part in parts for entry in part.missing]
        if run.shard:
            _mark_other_shards(run, order)
        elif not run.questions:
            cause = "has no question whose database was found; check each --db"
            raise InputError("missing_database", cause, file=run.path)


def _mark_other_shards(run: Run, order: dict[str, int]) -> None:
    """As `keep_own_questions`, also for those whose engine was not given."""
    assert run.shard
    run.missing = [
        replace(entry, reason="other_shard")
        if entry.question_id in order and entry.question_id not in run.shard.positions
        else entry
        for entry in run.missing
    ]


def _engine_of(question: Question, dbs: Sequence[StrPath]) -> EngineEntry | None:
    name = (question.dialect or "").strip().lower()
    entries = (*map(entry_for, dbs), *ENGINES)
    return next((e for e in entries if name in (e.name, e.dialect, *e.other_schemes)), None)


def _engines_named(run: Run, dbs: Sequence[StrPath]) -> list[str]:
    one_of_each = {question.dialect: question for question in (*run.suite, *run.questions)}
    return sorted({own.name for q in one_of_each.values() if (own := _engine_of(q, dbs))})


def _is_routed(runs: Sequence[Run], dbs: Sequence[StrPath], options: FreezeOptions) -> bool:
    """With one `--db`, a dialect may be only a label for a slice of the score.

    It is more in Spider 2.0, whose golds are tables, and so cannot fail on the wrong engine.
    """

    def is_more_than_a_label(run: Run) -> bool:
        is_spider2 = any(question.condition_cols is not None for question in run.questions)
        return options.skip_missing_db or is_spider2 or bool(run.frozen and run.frozen.engines)

    if len(dbs) != 1:
        return bool(dbs)
    return any(len(_engines_named(run, dbs)) > 1 and is_more_than_a_label(run) for run in runs)


def _warn_of_other_engines(runs: Sequence[Run], dbs: Sequence[StrPath]) -> None:
    for run in runs if dbs else ():
        if len(named := _engines_named(run, dbs)) > 1:
            warn(
                f"{run.path}: the questions' dialects are {some(named)}, but all run on "
                f"{entry_for(dbs[0]).name}; give a --db for each engine, or pass --skip-missing-db"
            )


def _parts(run: Run, dbs: Sequence[StrPath], skip_missing: bool) -> dict[StrPath | None, Run]:
    """Under `None` are the questions that have no engine, and need none."""
    given = {entry_for(db).name: db for db in dbs}
    places: dict[str | None, StrPath | None] = {}

    def place(question: Question) -> StrPath | None:
        if question.dialect not in places:
            entry, only = _engine_of(question, dbs), dbs[0] if len(dbs) == 1 else None
            places[question.dialect] = given.get(entry.name) if entry else only
        return places[question.dialect]

    shares: dict[StrPath | None, list[Question]] = {}
    homeless = []
    for question in run.questions:
        if (db := place(question)) is None and needs_database(question):
            homeless.append(question)
        else:
            shares.setdefault(db, []).append(question)
    _leave_out(run, homeless, dbs, may_skip=skip_missing and bool(shares))
    if not shares:
        raise InputError("no_questions", "has no prediction for any question", file=run.path)
    return {
        db: with_fields(
            run,
            questions=_in_dialect_of(db, questions) if db and len(dbs) > 1 else questions,
            suite=[question for question in run.suite if place(question) == db],
            missing=[],
            whole=run,
        )
        for db, questions in shares.items()
    }


def _in_dialect_of(db: StrPath, questions: Sequence[Question]) -> list[Question]:
    """One spelling for each engine, by which a reader finds the question's database."""
    dialect = entry_for(db).recorded_dialect
    return [replace(question, dialect=dialect) for question in questions]


def _leave_out(
    run: Run, questions: Sequence[Question], dbs: Sequence[StrPath], *, may_skip: bool
) -> None:
    if unsaid := next((question for question in questions if not question.dialect), None):
        cause = f"question {unsaid.id} has no dialect, which must say which --db it runs on"
        raise InputError("missing_field", cause, file=run.path, field="dialect")
    needed = [q for q in questions if run.shard is None or q.id in run.shard.positions]
    if needed and not may_skip:
        names = sorted(
            {own.name if (own := _engine_of(q, dbs)) else str(q.dialect) for q in needed}
        )
        cause = (
            f"no --db is given for {some(names)}, the engine of {count(len(needed), 'question')} "
            f"({some([q.id for q in needed])}); add one, or pass --skip-missing-db to leave "
            "them out"
        )
        raise InputError("missing_engine", cause, file=run.path, engines=names)
    for question in questions:
        run.leave_out(question, "no_database")


def _options_on(
    db: StrPath | None, dbs: Sequence[StrPath], options: FreezeOptions
) -> FreezeOptions:
    """A cap on bytes is meant for the engine that bills, and a cluster for those that run SQL."""
    own = with_fields(options, db=db)
    if db is None and dbs:
        own = with_fields(own, scheduler=None)
    if any(entry_for(db).bills_bytes for db in dbs) and not (db and entry_for(db).bills_bytes):
        limits = with_fields(options.limits, max_bytes_billed=None)
        own = with_fields(own, limits=limits, budget=Budget())
    return own


def _share_names(routes: Sequence[Route]) -> None:
    """A suite's default `must_not_read` may name a table that only one of its engines has."""
    known: set[str] = set()
    for route in routes:
        focus_on(route.runs, route.session.engine)
        known = known.union(*(known_names(part, route.session) for part in route.runs))
    for route in routes:
        for part in route.runs:
            part.known_names = frozenset(known)


def _joined(run: Run, headers: Sequence[Header], options: FreezeOptions) -> Header:
    used = sorted(
        (header for header in headers if header.engine.name != NoEngine.name),
        key=lambda header: header.engine.name,
    )
    whole = replace(
        (used or headers)[0],
        questions=len(run.questions),
        limits=options.limits.to_dict(),
        missing=tuple(run.missing),
    )
    if len(used) < 2:
        return whole
    engines = tuple(header.engine for header in used)
    zones = {zone for header in used if header.timezone for zone in header.timezone.split(",")}
    return replace(
        whole,
        engine=Versioned(
            "+".join(own.name for own in engines), "+".join(str(own.version) for own in engines)
        ),
        engines=engines,
        timezone=",".join(sorted(zones)) or None,
        databases={
            database_key(entry_named(header.engine.name).recorded_dialect, name): database
            for header in used
            for name, database in header.databases.items()
        },
    )
