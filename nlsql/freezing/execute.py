"""Executes runs that are already read, into snapshots."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from nlsql import _core
from nlsql.engines.billing import Budget
from nlsql.engines.clock import Clock
from nlsql.engines.execution import Engine, Limits, Needs, Query
from nlsql.engines.registry import entry_named
from nlsql.engines.session import Session, open_session
from nlsql.engines.sweep import Progress
from nlsql.engines.url import is_url, shown
from nlsql.errors import InputError, StrPath, warn
from nlsql.files.disk import check_writable
from nlsql.freezing.cost import refuse_capped_golds, require_affordable
from nlsql.freezing.failed_gold import try_golds
from nlsql.freezing.moment import warn_of_escapes
from nlsql.freezing.prepare import prepare, sql_to_run, warn_of_wrapped_sql
from nlsql.freezing.reads import add_reads
from nlsql.freezing.run import Run
from nlsql.freezing.shards import keep_own_questions
from nlsql.snapshot.file import write_snapshot
from nlsql.snapshot.header import TOOL, Header, Versioned
from nlsql.snapshot.model import Answer, Question, Snapshot
from nlsql.sql.extract import EXTRACTOR_VERSION, Block
from nlsql.wording import as_unicode, count, some


@dataclass(frozen=True, kw_only=True)
class FreezeOptions:
    """Where and how a run's queries are executed."""

    db: StrPath | None = field(repr=False)  # A URL may hold a password.
    data_version: str | None = None
    rule: str = "bird"
    skip_missing_db: bool = False
    extract: bool = False
    block: Block = "last"
    limits: Limits = field(default_factory=Limits)
    budget: Budget = field(default_factory=Budget)
    """Every session that is opened with these options spends from it."""
    jobs: int | None = None
    cache: bool = True
    system_version: str | None = None
    progress: Progress | None = None
    repeats: int = 100
    """How often `r-ves` times each query."""
    scheduler: str | None = None
    clock: Clock = field(default_factory=Clock)
    accept: Sequence[str] = ()
    """Words to add to every question's `accept`."""

    def __post_init__(self) -> None:
        _core.rule_version(self.rule)  # This refuses an unknown rule.
        if self.block not in ("last", "first"):
            raise InputError("invalid_option", "block is last or first", option="block")

    def open_session(self) -> AbstractContextManager[Session]:
        return open_session(
            self.db,
            limits=self.limits,
            jobs=self.jobs,
            cache=self.cache,
            data_version=self.data_version,
            scheduler=self.scheduler,
            progress=self.progress,
            clock=self.clock,
            budget=self.budget,
        )


def freeze_runs(runs: Sequence[Run], targets: Sequence[Path], options: FreezeOptions) -> None:
    """Checks the databases, runs each distinct query once, and writes each run to its target.

    All of a run that has a `shard` is checked, and only that part of it is executed.
    """
    with options.open_session() as session:
        session.engine.needs_tables = any(map(_may_read_a_table, runs))
        checked = check_runs(runs, session, options)
        check_folders(targets)
        executed = checked.execute()
        for run in runs:
            try_golds(run, session)
        for (header, questions), target in zip(executed, targets, strict=True):
            write_snapshot(target, header, questions)


def _may_read_a_table(run: Run) -> bool:
    """A run that only tries a connection or a clock, as with `SELECT now()`, does not."""
    answers = (answer for q in run.questions for answer in (*q.golds, *q.predictions))
    return any(re.search("(?i)from|table", answer.sql or "") for answer in answers)


def check_folders(targets: Sequence[Path]) -> None:
    for folder in {target.parent for target in targets}:
        check_writable(folder)


def freeze_in_memory(run: Run, session: Session, options: FreezeOptions) -> Snapshot:
    """As `freeze_runs`, for one run that is only to be judged."""
    ((header, questions),) = check_runs([run], session, options).execute()
    return Snapshot(run.path, header, list(questions))


@dataclass(frozen=True)
class CheckedRuns:
    """Runs in whose set-up no fault was found. None of their queries has run."""

    runs: Sequence[Run]
    session: Session
    options: FreezeOptions
    queries: Sequence[Sequence[Query]]
    suites: Mapping[str, Sequence[str]]

    def execute(self) -> list[tuple[Header, Iterator[Question]]]:
        """A question gets its results only when it is asked for, so that few are in memory."""
        runs, session, options = self.runs, self.session, self.options
        queries, suites = self.queries, self.suites
        session.run(query for own in queries for query in own)
        refuse_capped_golds(runs, session)
        for run in runs:
            if any("ties" in question.accept for question in run.questions):
                from nlsql.freezing.ties import (
                    add_ties,  # It needs the parser, which is slow to load.
                )

                add_ties(run, session, suites)
        if options.rule == "r-ves":
            from nlsql.freezing.timing import add_time_ratios

            add_time_ratios(runs, session, options.repeats)
        return [
            (
                _header(run, session, {query.db_id for query in own}, options),
                (_with_results(question, session, suites) for question in run.questions),
            )
            for run, own in zip(runs, queries, strict=True)
        ]


def check_runs(runs: Sequence[Run], session: Session, options: FreezeOptions) -> CheckedRuns:
    focus_on(runs, session.engine)
    for run in runs:
        whole, needed = run.questions, run.shard.positions if run.shard else None
        find_databases(
            run, session.engine, options.db, skip_missing=options.skip_missing_db, only=needed
        )
        block = options.block if options.extract else None
        run.accept(options.accept)
        prepare(run, rule=options.rule, block=block, limits=options.limits)
        keep_own_questions(run, whole)
        add_reads(run, whole, session)
    queries = [[query for q in run.questions for query in _queries(q)] for run in runs]
    has_suites = _core.is_spider(options.rule)
    suites = {
        db_id: session.engine.test_suite(db_id) if has_suites else []
        for db_id in {query.db_id for own in queries for query in own}
    }
    for own in queries:
        own += [Query(other, query.sql) for query in own for other in suites[query.db_id]]
    everything = [query for own in queries for query in own]
    session.describe(query.db_id for query in everything)
    if session.clock.moment:
        session.engine.foresee(everything)
    for run, own in zip(runs, queries, strict=True):
        warn_of_wrapped_sql(run)
        if session.clock.moment:
            warn_of_escapes(run.path, own, session.engine)

    if session.meter and options.rule == "r-ves":
        cause = "r-ves runs each query many times, and each would be billed; choose another rule"
        raise InputError("unsupported_engine", cause, option="rule")
    require_affordable(runs, session)
    return CheckedRuns(runs, session, options, queries, suites)


def focus_on(runs: Sequence[Run], engine: Engine) -> None:
    """Goes by the whole suite and by no answer, so that all its runs describe the same tables."""
    if not engine.needs_focus:
        return
    questions = [question for run in runs for question in run.suite or run.questions]
    found = engine.find(list({question.db_id: None for question in questions}))
    by_name: dict[str, list[Question]] = {}
    for question in questions:
        if (name := found.get(question.db_id)) is not None:
            by_name.setdefault(name, []).append(question)
    engine.focus({name: _needs(own) for name, own in by_name.items()})


def _needs(questions: Sequence[Question]) -> Needs:
    golds = {gold.sql for question in questions for gold in question.golds if gold.sql}
    listed = {name for q in questions for name in (*q.must_read, *q.must_not_read)}
    return Needs(list(golds), list(listed))


def _queries(question: Question) -> list[Query]:
    texts = map(sql_to_run, (*question.golds, *question.predictions))
    return [Query(question.db_id or "", sql) for sql in texts if sql is not None]


def _with_results(
    question: Question, session: Session, suites: Mapping[str, Sequence[str]]
) -> Question:
    db_id, has_run = question.db_id or "", False

    def executed(answer: Answer) -> Answer:
        nonlocal has_run
        if (sql := sql_to_run(answer)) is None:
            return answer
        if session.clock.moment and (ran := session.engine.pinned(Query(db_id, sql)).sql) != sql:
            answer = replace(answer, executed_sql=ran)
        has_run, others = True, suites[db_id]
        on_suite = tuple(session[Query(other, sql)].result for other in others) if others else ()
        return replace(answer, result=session[Query(db_id, sql)].result, on_suite=on_suite)

    done = question.map_answers(golds=executed, predictions=executed)
    if has_run and not done.dialect:
        return replace(done, dialect=entry_named(session.engine.name).recorded_dialect)
    return done


def _header(run: Run, session: Session, db_ids: set[str], options: FreezeOptions) -> Header:
    is_extracted = options.extract or run.pipeline  # The pipeline extracts as it answers.
    return Header(
        questions=len(run.questions),
        engine=Versioned(session.engine.name, session.engine.version),
        timezone=session.engine.timezone,
        clock=session.clock.recorded,
        tool=TOOL,
        rule=Versioned(options.rule, _core.rule_version(options.rule)),
        limits=options.limits.to_dict(),
        extract=options.extract,
        extractor=Versioned(options.block, EXTRACTOR_VERSION) if is_extracted else None,
        system_version=_system_version(run, options.system_version),
        inputs=tuple(run.inputs),
        parents=tuple(run.parents),
        databases=session.describe(db_ids),
        missing=tuple(run.missing),
        shard=run.shard,
        pipeline=run.pipeline,
        sample=run.sample,
    )


def _system_version(run: Run, given: str | None) -> str | None:
    """Executing old answers again does not make them those of a newer system."""
    recorded = run.frozen.system_version if run.frozen else None
    if given and recorded and given != recorded:
        warn(f"{run.path} holds the answers of system version {recorded}, now recorded as {given}")
    return as_unicode(given) if given else recorded


def needs_database(question: Question) -> bool:
    return any(a.sql and not a.result for a in (*question.golds, *question.predictions))


def find_databases(
    run: Run,
    engine: Engine,
    db: StrPath | None,
    *,
    skip_missing: bool,
    only: Container[str] | None = None,
) -> None:
    """Leaves out, or refuses, each question that has SQL to run and no database.

    With `only`, no other question is refused for that.
    """
    if not run.questions:
        raise InputError("no_questions", "has no prediction for any question", file=run.path)
    found = engine.find(list({question.db_id: None for question in run.questions}))
    kept = []
    absent: dict[str, None] = {}
    for question in run.questions:
        if (name := found.get(question.db_id)) is not None:
            kept.append(question if name == question.db_id else replace(question, db_id=name))
        elif not needs_database(question):
            kept.append(question)
        elif db is None:
            cause = f"question {question.id} has SQL to run; say where with --db"
            raise InputError("missing_option", cause, file=run.path, option="db")
        elif question.db_id is None:
            cause = f"question {question.id} has no db_id; add one, or give --db a single file"
            raise InputError("missing_field", cause, file=run.path, field="db_id")
        else:
            if only is None or question.id in only:
                absent[question.db_id] = None
            run.leave_out(question, "no_database")
    if db is not None and absent and not (skip_missing and (kept or run.whole)):
        advice = (
            "pass --skip-missing-db to leave their questions out"
            if kept or run.whole
            else "check what {db_id} stands for in the URL"
            if is_url(db)
            else "expected <db_id>/<db_id>.sqlite or <db_id>.sqlite there"
        )
        cause = f"{count(len(absent), 'database')} not found ({some(list(absent))}); {advice}"
        raise InputError("missing_database", cause, file=shown(db), databases=list(absent))
    run.questions = kept
