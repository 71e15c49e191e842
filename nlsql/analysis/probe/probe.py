"""Probes a frozen run, and writes it again with its suspects marked."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from nlsql.analysis.probe.facts import Declared, Fact, Schemas, are_obeyed, read_facts, resolve
from nlsql.analysis.probe.findings import (
    UNTESTED,
    Cause,
    Counterexample,
    LearnedFact,
    Probe,
    Probed,
    Suspect,
    save_scripts,
)
from nlsql.analysis.probe.learning import facts_text
from nlsql.analysis.probe.search import Found, Search, matches
from nlsql.analysis.probe.translated.engines import FLAVOURS
from nlsql.engines.drivers.sqlite import SqliteEngine
from nlsql.engines.execution import Limits
from nlsql.engines.registry import SQLITE, entry_for
from nlsql.engines.session import Session, open_session
from nlsql.engines.sweep import Progress
from nlsql.errors import InputError, StrPath, warn
from nlsql.files.disk import check_writable, refuse_to_overwrite, stem, write_text
from nlsql.freezing.frozen import Frozen, read_frozen
from nlsql.freezing.moment import inherited_clock
from nlsql.snapshot.file import write_snapshot
from nlsql.snapshot.header import ProbeSettings
from nlsql.snapshot.model import Answer, Question, Snapshot
from nlsql.snapshot.notes import notes_of

DEFAULT_VARIANTS = 2000
_FACT_AGAINST = {"null": "not_null", "repeated": "unique"}


def probe(
    snapshot: StrPath,
    *,
    db: StrPath,
    data_version: str | None = None,
    out: StrPath | None = None,
    scripts: StrPath | None = None,
    facts: str | Iterable[str] = (),
    facts_file: StrPath | None = None,
    learn_facts: bool = False,
    write_facts: StrPath | None = None,
    variants: int = DEFAULT_VARIANTS,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Probe:
    """Runs each matching pair on small variants of its database, and lists those that disagree.

    `out` is a `.jsonl` file, or a folder, for a snapshot in which they are marked as suspect.
    `scripts` is a folder for their scripts. A fact is written as in `unique colour.name`.
    `learn_facts` adds those that today's rows obey, and `write_facts` is a file to save them in.
    """
    path = Path(snapshot)
    numbers = ("variants", variants, 1), ("seed", seed, 0), ("jobs", 1 if jobs is None else jobs, 1)
    for name, value, least in numbers:
        if not least <= value < 2**32:
            cause = f"{name} must be from {least} to {2**32 - 1:,}"
            raise InputError("invalid_option", cause, option=name)
    if write_facts is not None and not learn_facts:
        raise InputError(
            "missing_option", "--write-facts needs --learn-facts", option="learn_facts"
        )
    frozen = read_frozen(path, stem(path))
    target = None if out is None else _target(Path(out), frozen)
    declared = list(map(Declared, [facts] if isinstance(facts, str) else facts))
    declared += read_facts(Path(facts_file)) if facts_file else ()
    if frozen.header.engine.name == "elsewhere":
        cause = "was executed elsewhere; freeze the run with --db, so that it can be probed"
        raise InputError("unsupported_engine", cause, file=path)
    run = Snapshot(path, frozen.header, frozen.questions)
    if (frozen_on := frozen.header.engine.name) not in (SQLITE.name, *FLAVOURS):
        warn(f"{path} was frozen on {frozen_on}, but {UNTESTED['unsupported_engine']}")
        return _unsupported(frozen, run, target)
    if (given := entry_for(db).name) != frozen_on:
        cause = f"was frozen on {frozen_on}, but --db is {given}"
        raise InputError("unsupported_engine", cause, file=path)
    timeout, max_memory = frozen.header.limits["timeout"], int(frozen.header.limits["max_memory"])
    limits, clock = Limits(timeout=timeout, max_memory=max_memory), inherited_clock([frozen.header])
    with ExitStack() as stack:
        session = stack.enter_context(
            open_session(db, limits=limits, jobs=jobs, clock=clock, data_version=data_version)
        )
        engine, databases = session.engine, frozen.databases(session, db)
        known, schemas = resolve(declared, session), Schemas(databases)
        search = Search(session, run, variants, seed, jobs, progress or (lambda _done, _all: None))
        if isinstance(engine, SqliteEngine):
            files = list(map(engine.path, databases))
        else:
            from nlsql.analysis.probe.translated.search import translating

            files = [Path(db)]
            translation = stack.enter_context(translating(session, run, matches(run)))
            search = replace(search, translation=translation)
        learnt: dict[Fact, int] = {}
        for name in databases if learn_facts else ():
            learnt |= search.learn(name, known)
        if write_facts is not None:
            inputs = [path, *files, *([facts_file] if facts_file else ())]
            refuse_to_overwrite(Path(write_facts), map(Path, inputs))
            write_text(Path(write_facts), facts_text(schemas, known, learnt))
        probed = search.run([*known, *learnt])
        found: Found = {p.pair: p.detail for p in probed if isinstance(p.detail, dict)}
        if not learn_facts:
            found = search.prefer_likely(found, known, done=len(probed))
        suspects = _suspects(frozen.questions, found, session, schemas)

    if scripts is not None:
        suspects = save_scripts(suspects, Path(scripts, frozen.score.name))
    if target:
        written = tuple(sorted(map(schemas.written, [*known, *learnt])))
        header = structs.replace(
            frozen.child_header(), probe=ProbeSettings(variants, seed, written)
        )
        write_snapshot(target, header, (_marked(question, found) for question in frozen.questions))
    learned = [LearnedFact(fact=schemas.written(fact), rows=rows) for fact, rows in learnt.items()]
    return replace(_summary(frozen, probed, suspects, target), learned_facts=learned)


def _summary(
    frozen: Frozen, probed: Sequence[Probed], suspects: Sequence[Suspect], target: Path | None
) -> Probe:
    statuses = Counter(pair.status for pair in probed)
    untested = [
        {"question_id": pair.question_id, "rank": pair.rank, "reason": pair.detail}
        | ({"detail": pair.why} if pair.why else {})
        for pair in probed
        if pair.status == "untested"
    ]
    score = replace(frozen.score, suspect=sum(suspect.rank == 1 for suspect in suspects))
    return Probe(suspects, statuses["same_sql"], statuses["agrees"], untested, score, target)


def _unsupported(frozen: Frozen, run: Snapshot, target: Path | None) -> Probe:
    """Nothing is sent to the engine. The new snapshot does not say that it was probed."""
    probed = [
        structs.replace(own, detail="unsupported_engine") if own.status == "untested" else own
        for own in matches(run)
    ]
    if target:
        write_snapshot(target, frozen.child_header(), frozen.questions)
    return _summary(frozen, probed, [], target)


def _target(out: Path, frozen: Frozen) -> Path:
    target = out if out.suffix == ".jsonl" else out / f"{frozen.score.name}.jsonl"
    refuse_to_overwrite(target, [frozen.path])
    check_writable(target.parent)
    return target


def _marked(question: Question, found: Found) -> Question:
    """With each counterexample on its candidate, in the place of an earlier probe's."""

    def marked(rank: int, answer: Answer) -> Answer:
        notes = answer.without_suspicion().notes
        if example := found.get((question.id, rank)):
            notes |= notes_of({"suspect": example})
        return structs.replace(answer, is_suspect=example is not None, notes=notes)

    candidates = tuple(marked(rank, answer) for rank, answer in enumerate(question.candidates, 1))
    return structs.replace(question, candidates=candidates)


def _suspects(
    questions: Sequence[Question], found: Found, session: Session, schemas: Schemas
) -> list[Suspect]:
    """Each cause gets the fact that would rule it out, if today's data obeys that fact."""
    by_id = {question.id: question for question in questions}

    def against(name: str, cause: Cause) -> Fact | None:
        kind, table, column = _FACT_AGAINST.get(cause["kind"]), cause["table"], cause["column"]
        db_id = by_id[name].db_id
        return Fact(db_id, kind, table, (column,)) if db_id and kind and table and column else None

    wanted = {against(name, cause) for name, rank in found for cause in found[name, rank]["causes"]}
    is_true = are_obeyed(session, filter(None, wanted))

    def suspect(name: str, rank: int, example: Counterexample) -> Suspect:
        question, causes = by_id[name], []
        for cause in example["causes"]:
            fact = against(name, cause)
            written = schemas.written(fact) if fact and is_true[fact] else None
            causes.append(cause | {"fact": written})
        texts = question.text, question.gold.sql, question.candidates[rank - 1].sql
        return replace(Suspect(name, rank, question.db_id or "", *texts, **example), causes=causes)

    suspects = [suspect(*pair, example) for pair, example in found.items()]
    return sorted(suspects, key=lambda own: bool(own.breaks))
