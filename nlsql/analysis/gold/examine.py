"""Runs the gold, puts each check to it, and ranks what they find."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

from msgspec import structs

from nlsql.analysis.gold.checks import CHECKS
from nlsql.analysis.gold.findings import LIKELIHOODS, Finding, GoldCheck
from nlsql.analysis.gold.inquiry import Doubt, GoldQuery, Voter, finish
from nlsql.analysis.gold.systems import read_systems, voters_on, wording
from nlsql.engines.execution import Limits
from nlsql.engines.session import Session, open_session
from nlsql.engines.sweep import Progress
from nlsql.errors import InputError, StrPath
from nlsql.files.disk import as_paths, stem
from nlsql.freezing.execute import FreezeOptions, find_databases, freeze_in_memory
from nlsql.freezing.moment import inherited_clock
from nlsql.freezing.run import Run
from nlsql.importers.gold import Gold, read_gold
from nlsql.names import Names
from nlsql.snapshot.model import Question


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
    as_of: str | date | None = None,
    timezone: str | None = None,
) -> GoldCheck:
    """Lists the gold queries that the data puts in doubt, the likeliest errors first.

    With two or more `snapshots`, it adds the questions on which most of those systems agree with
    each other and not with the gold. `kinds` chooses among the checks; by default, all are made.
    A gold is slow if it takes more than `slow` seconds. Nothing is written but the cache.
    """
    paths = as_paths(snapshots)
    chosen = _choose(kinds, has_snapshots=bool(paths))
    if not slow > 0:
        raise InputError("invalid_option", "slow must be above 0", option="slow")
    run, systems = _run_of(read_gold(Path(gold), gold_fields)), read_systems(paths)
    # Evidence needs its rows, whatever a snapshot would keep.
    limits = replace(limits or Limits(), keep_rows=Limits.keep_rows, keep_bytes=Limits.keep_bytes)
    clock = inherited_clock([system.header for system in systems], as_of, timezone)

    with open_session(
        db,
        limits=limits,
        jobs=jobs,
        cache=cache,
        data_version=data_version,
        progress=progress,
        clock=clock,
    ) as session:
        find_databases(run, session.engine, db, skip_missing=skip_missing_db)
        for system in systems:
            if system.header.databases:  # A run that was executed elsewhere names none.
                system.databases(session, db)
        voters = voters_on(run.questions, systems)
        questions = freeze_in_memory(run, session, FreezeOptions(db=db, limits=limits)).questions
        golds = list(_gold_queries(questions, session, voters, slow))
        findings, unfinished = _examine(golds, chosen, session)
        return GoldCheck(
            findings=_ranked(findings, questions),
            questions=len(questions),
            runs=[system.score.name for system in systems],
            skipped=[missing.question_id for missing in run.missing],
            unparsed=_ids(
                g for g in golds if g.execution and g.answer.rows and not g.statement.sql
            ),
            inconclusive=_ids(g for g in golds if g in unfinished),
        )


def _choose(kinds: str | Sequence[str], *, has_snapshots: bool) -> list[str]:
    names = [kinds] if isinstance(kinds, str) else kinds
    if unknown := next((name for name in names if name not in CHECKS), None):
        cause = f"no kind of finding is named {unknown}; choose from: {', '.join(CHECKS)}"
        raise InputError("unknown_kind", cause, kind=unknown)
    if "systems_agree" in names and not has_snapshots:
        raise InputError("missing_option", "systems_agree needs two or more snapshots")
    return [kind for kind in CHECKS if kind in names or not names]


def _run_of(gold: Gold) -> Run:
    """The gold as a run with no candidates, so that it is executed just as `freeze` does it."""
    run = Run(stem(gold.source.path), gold.source.path, [], [])
    questions = [question for question in gold.questions if not question.expects_no_sql]
    if not questions:
        cause = "has no gold to check: every question expects a refusal or a question back"
        raise InputError("no_questions", cause, file=run.path)
    for question in questions:
        if question.has_gold:
            # No prediction is judged, so Spider 2.0's choice of columns has nothing to apply to.
            run.questions.append(structs.replace(question, first_pass=None, condition_cols=None))
        else:
            run.leave_out(question, "no_gold")
    return run


def _gold_queries(
    questions: Sequence[Question], session: Session, voters: Mapping[str, list[Voter]], slow: float
) -> Iterator[GoldQuery]:
    first_asked: dict[object, Question] = {}
    for question in questions:
        words = wording(question)
        asked = question.db_id, question.earlier_questions, words
        original = first_asked.get(asked)
        if words and not original:
            first_asked[asked] = question
        yield GoldQuery(question, 0, session, slow, original, voters[question.id])
        yield from (GoldQuery(question, at, session, slow) for at in range(1, len(question.golds)))


def _examine(
    golds: Sequence[GoldQuery], kinds: Sequence[str], session: Session
) -> tuple[Iterable[Finding], set[GoldQuery]]:
    """The findings, and the golds on which a check could not be finished."""
    unfinished: set[GoldQuery] = set()

    def run_checks(work: Iterable[tuple[GoldQuery, str]]) -> list[tuple[GoldQuery, str, Doubt]]:
        leads = [(gold, kind, lead) for gold, kind in work for lead in CHECKS[kind].function(gold)]
        inquiries = {lead: gold for gold, _, lead in leads if not isinstance(lead, Doubt)}
        returned = finish(inquiries, session)
        unfinished.update(gold for inquiry, gold in inquiries.items() if inquiry not in returned)
        return [
            (gold, kind, doubt)
            for gold, kind, lead in leads
            if (doubt := lead if isinstance(lead, Doubt) else returned.get(lead))
        ]

    # This check comes first even if it was not chosen, since it rules out some of the others.
    found = run_checks((gold, "clock_or_random") for gold in golds)
    varying = {gold for gold, _, _ in found}
    found += run_checks(
        (gold, kind)
        for gold in golds
        for kind in kinds
        if kind != "clock_or_random" and not (CHECKS[kind].compares_edits and gold in varying)
    )
    # One fault may show in several places of a query. The likeliest stands for them.
    findings: dict[object, Finding] = {}
    for finding in sorted((_finding(*own) for own in found if own[1] in kinds), key=_rank):
        findings.setdefault((finding.question_id, finding.gold, finding.message), finding)
    return findings.values(), unfinished


def _finding(gold: GoldQuery, kind: str, doubt: Doubt) -> Finding:
    return Finding(
        question_id=gold.question.id,
        kind=kind,
        likelihood=doubt.likelihood or CHECKS[kind].likelihood,
        message=doubt.message,
        db_id=gold.question.db_id,
        question=gold.question.text,
        gold=gold.position,
        sql=gold.answer.sql,
        evidence=list(doubt.exhibits),
    )


def _rank(finding: Finding) -> tuple[int, int]:
    return LIKELIHOODS.index(finding.likelihood), list(CHECKS).index(finding.kind)


def _ranked(findings: Iterable[Finding], questions: Sequence[Question]) -> list[Finding]:
    """Questions rank by their likeliest finding, then by how many kinds of finding they have."""
    by_question: dict[str, list[Finding]] = {question.id: [] for question in questions}
    for finding in sorted(findings, key=_rank):
        by_question[finding.question_id].append(finding)

    def rank(own: Sequence[Finding]) -> tuple[int, int, int]:
        likelihood, kind = _rank(own[0])
        return likelihood, -len({f.kind for f in own if f.likelihood != "low"}), kind

    return [f for own in sorted(filter(None, by_question.values()), key=rank) for f in own]


def _ids(golds: Iterable[GoldQuery]) -> list[str]:
    return list(dict.fromkeys(gold.question.id for gold in golds))
