"""Executes runs that are already read, into snapshots."""

from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from nlsql import _core
from nlsql.engines.execution import Engine, Limits, Query
from nlsql.engines.session import Session, open_session
from nlsql.engines.sweep import Progress
from nlsql.engines.url import is_url, shown
from nlsql.errors import InputError, StrPath
from nlsql.files.disk import check_writable
from nlsql.freezing.run import Item, Run, answer_fields, prepare, settle, sql_to_run, warn_of_fences
from nlsql.importers.source import Record
from nlsql.snapshot.writer import TOOL, write_snapshot
from nlsql.wording import count, some

if TYPE_CHECKING:
    from nlsql.freezing.shards import Shard


@dataclass(frozen=True, kw_only=True)
class Setup:
    """Where and how queries are run."""

    db: StrPath | None = field(repr=False)  # A URL may hold a password.
    data_version: str | None = None
    rule: str = "bird"
    skip_missing_db: bool = False
    extract: bool = False
    limits: Limits = field(default_factory=Limits)
    jobs: int | None = None
    cache: bool = True
    system_version: str | None = None
    progress: Progress | None = None
    repeats: int = 100
    """How often `r-ves` times each query."""
    scheduler: str | None = None


def execute(
    runs: Sequence[Run], targets: Sequence[Path], setup: Setup, shards: Sequence["Shard"] = ()
) -> None:
    """Checks the databases, runs each distinct query once, and writes each run to its target.

    With a shard for each run, all of a run is checked, and only that part of it is executed.
    """
    setting = {
        "tool": TOOL,
        "rule": {"name": setup.rule, "version": _core.rule_version(setup.rule)},
        "limits": asdict(setup.limits),
        "extract": setup.extract,
        "system_version": setup.system_version,
    }
    with open_session(
        setup.db,
        limits=setup.limits,
        jobs=setup.jobs,
        cache=setup.cache,
        data_version=setup.data_version,
        scheduler=setup.scheduler,
        progress=setup.progress,
    ) as session:
        engine = session.engine
        for run, shard in zip_longest(runs, shards):
            whole, needed = run.items, shard.positions if shard else None
            find_databases(run, engine, setup.db, skip_missing=setup.skip_missing_db, only=needed)
            settle(run, extract=setup.extract, limits=setup.limits)
            prepare(run, setup.rule)
            if shard:
                shard.narrow(run, whole)
        pending = [[item.to_run() for item in run.items] for run in runs]
        queries = [[query for answers in own for _, _, query in answers] for own in pending]
        suites = _suites(engine, {query.db_id for own in queries for query in own}, setup.rule)
        for own in queries:
            own += [Query(other, query.sql) for query in own for other in suites[query.db_id]]
        everything = [query for own in queries for query in own]
        session.describe(query.db_id for query in everything)
        for folder in {target.parent for target in targets}:
            check_writable(folder)
        for run in runs:
            warn_of_fences(run)

        session.run(everything)
        if setup.rule == "r-ves":
            _time(runs, session, setup.repeats)
        for run, answers, own, target in zip(runs, pending, queries, targets, strict=True):
            used = {query.db_id for query in own}
            header = {
                "questions": len(run.items),
                "engine": {"name": engine.name, "version": engine.version},
                **setting,
                "inputs": run.inputs,
                "parents": run.parents,
                "databases": msgspec.to_builtins(session.describe(used)),
                "missing": run.missing,
                **run.provenance,
            }
            line = partial(_line, engine.name, session, suites)
            write_snapshot(target, header, map(line, run.items, answers))


def _suites(engine: Engine, db_ids: Collection[str], rule: str) -> dict[str, list[str]]:
    """For each database, the others on which its queries must also run."""
    if _core.is_spider(rule):
        return {db_id: engine.test_suite(db_id) for db_id in db_ids}
    return {db_id: [] for db_id in db_ids}


def _time(runs: Sequence[Run], session: Session, repeats: int) -> None:
    from nlsql.freezing.timing import time_ratios

    timed = [
        (candidate, (Query(item.db_id or "", gold), Query(item.db_id or "", sql)))
        for run in runs
        for item in run.items
        for candidate in item.candidates
        if (gold := sql_to_run(item.record, "gold_")) and (sql := sql_to_run(candidate, ""))
    ]
    ratios = time_ratios((pair for _, pair in timed), session, repeats)
    for candidate, pair in timed:
        if pair in ratios:
            candidate["time_ratio"] = ratios[pair]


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
    if not run.items:
        raise InputError("no_questions", "has no prediction for any question", file=run.path)
    found = engine.find(list({item.db_id: None for item in run.items}))
    kept = []
    absent: dict[str, None] = {}
    for item in run.items:
        if item.db_id in found:
            item.db_id = found[item.db_id]
        elif item.needs_database():
            if db is None:
                cause = f"question {item.id} has SQL to run; say where with --db"
                raise InputError("missing_option", cause, file=run.path, option="db")
            if item.db_id is None:
                cause = f"question {item.id} has no db_id; add one, or give --db a single file"
                raise InputError("missing_field", cause, file=run.path, field="db_id")
            if only is None or item.id in only:
                absent[item.db_id] = None
            run.leave_out(item, "no_database")
            continue
        kept.append(item)
    if db is not None and absent and not (skip_missing and kept):
        advice = (
            "pass --skip-missing-db to leave their questions out"
            if kept
            else "check what {db_id} stands for in the URL"
            if is_url(db)
            else "expected <db_id>/<db_id>.sqlite or <db_id>.sqlite there"
        )
        cause = f"{count(len(absent), 'database')} not found ({some(list(absent))}); {advice}"
        raise InputError("missing_database", cause, file=shown(db), databases=list(absent))
    run.items = kept


def _line(
    dialect: str,
    session: Session,
    suites: Mapping[str, Sequence[str]],
    item: Item,
    pending: Sequence[tuple[Record, str, Query]],
) -> Record:
    # The results go into copies, so that only one line's are in memory at a time.
    executed = {}
    for answer, prefix, query in pending:
        fields = answer_fields(session[query], prefix)
        if others := suites[query.db_id]:
            on_suite = (session[Query(other, query.sql)] for other in others)
            fields[prefix + "on_suite"] = [answer_fields(execution, "") for execution in on_suite]
        executed[id(answer)] = answer | fields

    line: Record = {"question_id": item.id}
    if item.db_id is not None:
        line["db_id"] = item.db_id
    if pending:
        line["dialect"] = dialect
    line |= executed.get(id(item.record), item.record)
    if golds := line.get("gold_alternatives"):
        line["gold_alternatives"] = [executed.get(id(gold), gold) for gold in golds]
    if "first_pass" in line:
        line["first_pass"] = executed.get(id(line["first_pass"]), line["first_pass"])
    line["candidates"] = [executed.get(id(answer), answer) for answer in item.candidates]
    return line
