"""Runs the gold, puts each check to it, and ranks what they find."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nlsql.analysis.gold.checks import CHECKS, CLOCK_OR_RANDOM, Check
from nlsql.analysis.gold.findings import LIKELIHOODS, Finding, GoldCheck
from nlsql.analysis.gold.inquiry import Answer, Evidence, Subject, conclude
from nlsql.analysis.gold.results import Result
from nlsql.analysis.gold.systems import answers_to, read_systems, wording
from nlsql.engines.execution import Limits, Query
from nlsql.engines.session import Session, open_session
from nlsql.engines.sweep import Progress
from nlsql.errors import InputError, StrPath
from nlsql.files.disk import as_paths, stem
from nlsql.freezing.execute import find_databases
from nlsql.freezing.run import Item, Run, settle, sql_to_run
from nlsql.importers.gold import Gold, has_gold, read_gold
from nlsql.names import Names
from nlsql.sql.edit import Statement, UnfitError, parse
from nlsql.sql.resolve import Resolver


def check_gold(
    gold: StrPath,
    *,
    db: StrPath,
    snapshots: StrPath | Sequence[StrPath] = (),
    kinds: str | Sequence[str] = (),
    slow: float = 5.0,
    gold_fields: Names | None = None,
    skip_missing_db: bool = False,
    data_version: str | None = None,
    limits: Limits | None = None,
    jobs: int | None = None,
    cache: bool = True,
    progress: Progress | None = None,
) -> GoldCheck:
    """Lists the gold queries that the data puts in doubt, the likeliest errors first.

    With two or more `snapshots`, it adds the questions on which most of those systems agree with
    each other and not with the gold. `kinds` chooses among the checks; by default, all are made.
    A gold is slow if it takes more than `slow` seconds. Nothing is written but the cache.
    """
    paths = as_paths(snapshots)
    checks = _choose(kinds, has_snapshots=bool(paths))
    if not slow > 0:
        raise InputError("invalid_option", "slow must be above 0", option="slow")
    run, systems = _run_of(read_gold(Path(gold), gold_fields)), read_systems(paths)
    # Evidence needs its rows, whatever a snapshot would keep.
    limits = replace(limits or Limits(), keep_rows=Limits.keep_rows, keep_bytes=Limits.keep_bytes)

    with open_session(
        db, limits=limits, jobs=jobs, cache=cache, data_version=data_version, progress=progress
    ) as session:
        find_databases(run, session.engine, db, skip_missing=skip_missing_db)
        settle(run, extract=False, limits=limits)
        queries = [query for item in run.items for *_, query in item.to_run()]
        databases = session.describe(query.db_id for query in queries)
        for system in systems:
            if system.header["databases"]:  # A run that was executed elsewhere names none.
                system.databases(session, db)
        answers = answers_to(run.items, systems)
        schemas = {
            name: Resolver(dialect=session.dialect, tables=d.tables)
            for name, d in databases.items()
        }
        session.run(queries)
        subjects = list(_subjects(run.items, session, schemas, answers, slow))
        findings, inconclusive = _examine(subjects, checks, session)

    unparsed = [s for s in subjects if s.has_run and not s.result.failed and not s.statement]
    return GoldCheck(
        findings=_ranked(findings, [item.id for item in run.items]),
        questions=len(run.items),
        runs=[system.score.name for system in systems],
        skipped=[missing["question_id"] for missing in run.missing],
        unparsed=_ids(unparsed),
        inconclusive=_ids(s for s in subjects if s in inconclusive),
    )


def _choose(kinds: str | Sequence[str], *, has_snapshots: bool) -> list[Check]:
    names = [kinds] if isinstance(kinds, str) else kinds
    if unknown := next((name for name in names if name not in CHECKS), None):
        cause = f"no kind of finding is named {unknown}; choose from: {', '.join(CHECKS)}"
        raise InputError("unknown_kind", cause, kind=unknown)
    if "systems_agree" in names and not has_snapshots:
        raise InputError("missing_option", "systems_agree needs two or more snapshots")
    return [check for check in CHECKS.values() if check.kind in names or not names]


def _run_of(gold: Gold) -> Run:
    """The gold as a run with no candidates, so that it is executed just as `freeze` does it."""
    run = Run(stem(gold.source.path), gold.source.path, [], [])
    for question in gold.questions:
        if has_gold(question):
            record = {key: value for key, value in question.record.items() if key != "first_pass"}
            run.items.append(Item(question.id, question.db_id, record, []))
        else:
            run.leave_out(question, "no_gold")
    return run


def _subjects(
    items: Sequence[Item],
    session: Session,
    schemas: Mapping[str, Resolver],
    answers: Mapping[str, Sequence[Answer]],
    slow: float,
) -> Iterator[Subject]:
    firsts: dict[object, Subject] = {}
    for item in items:
        schema = schemas.get(item.db_id or "", Resolver(dialect="", tables=()))
        ran = [sql_to_run(answer, prefix) for answer, prefix in item.answers()]
        golds = [
            Result(sql, session[Query(item.db_id or "", sql)]) if sql else Result.recorded(*answer)
            for sql, answer in zip(ran, item.answers(), strict=True)
        ]
        words, question = wording(item.record), item.record.get("question")
        for position, sql in enumerate(ran):
            subject = Subject(
                question_id=item.id,
                db_id=item.db_id,
                question=None if question is None else str(question),
                position=position,
                golds=golds,
                has_run=sql is not None,
                statement=_parsed(sql, schema) if sql and not golds[position].failed else None,
                schema=schema,
                original=None if position else firsts.get((item.db_id, words)),
                answers=() if position else answers[item.id],
                slow_seconds=slow,
            )
            if words:
                firsts.setdefault((item.db_id, words), subject)
            yield subject


def _parsed(sql: str, schema: Resolver) -> Statement | None:
    with suppress(UnfitError):
        return parse(sql, schema.dialect)
    return None


def _examine(
    subjects: Sequence[Subject], checks: Sequence[Check], session: Session
) -> tuple[list[Finding], set[Subject]]:
    """The findings, and the golds on which a check could not be finished."""
    unfinished: set[Subject] = set()

    def make(work: Iterable[tuple[Subject, Check]]) -> list[tuple[Subject, Check, Evidence]]:
        leads = [(s, check, lead) for s, check in work for lead in check.function(s)]
        asking = {lead: s for s, _, lead in leads if not isinstance(lead, Evidence)}
        ended = conclude({inquiry: s.db_id or "" for inquiry, s in asking.items()}, session)
        unfinished.update(asking[inquiry] for inquiry in ended.unfinished)
        return [
            (subject, check, evidence)
            for subject, check, lead in leads
            if (evidence := lead if isinstance(lead, Evidence) else ended.found.get(lead))
        ]

    found = make((subject, CLOCK_OR_RANDOM) for subject in subjects)
    varying = {subject for subject, _, _ in found}
    found += make(
        (subject, check)
        for subject in subjects
        for check in checks
        if check is not CLOCK_OR_RANDOM and not (check.compares_edits and subject in varying)
    )
    # One fault may show in several places of a query. The likeliest stands for them.
    findings: dict[object, Finding] = {}
    for finding in sorted((_finding(*own) for own in found if own[1] in checks), key=_rank):
        findings.setdefault((finding.question_id, finding.gold, finding.message), finding)
    return list(findings.values()), unfinished


def _finding(subject: Subject, check: Check, evidence: Evidence) -> Finding:
    return Finding(
        question_id=subject.question_id,
        kind=check.kind,
        likelihood=evidence.likelihood or check.likelihood,
        message=evidence.message,
        db_id=subject.db_id,
        question=subject.question,
        gold=subject.position,
        sql=subject.result.sql,
        evidence=evidence.exhibits,
    )


def _rank(finding: Finding) -> tuple[int, int]:
    return LIKELIHOODS.index(finding.likelihood), list(CHECKS).index(finding.kind)


def _ranked(findings: Iterable[Finding], question_ids: Sequence[str]) -> list[Finding]:
    """Questions rank by their likeliest finding, then by how many kinds of finding they have."""
    by_question: dict[str, list[Finding]] = {name: [] for name in question_ids}
    for finding in sorted(findings, key=_rank):
        by_question[finding.question_id].append(finding)

    def rank(own: Sequence[Finding]) -> tuple[int, int, int]:
        likelihood, kind = _rank(own[0])
        return likelihood, -len({f.kind for f in own if f.likelihood != "low"}), kind

    return [f for own in sorted(filter(None, by_question.values()), key=rank) for f in own]


def _ids(subjects: Iterable[Subject]) -> list[str]:
    return list(dict.fromkeys(subject.question_id for subject in subjects))
