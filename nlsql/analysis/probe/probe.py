"""Probes a frozen run, and writes it again with its suspects marked."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from nlsql.analysis.probe.facts import Declared, Fact, Schemas, are_obeyed, read_facts, resolve
from nlsql.analysis.probe.findings import (
    Cause,
    Counterexample,
    LearnedFact,
    Probe,
    Suspect,
    save_scripts,
)
from nlsql.analysis.probe.learning import facts_text
from nlsql.analysis.probe.search import Found, Search
from nlsql.engines.drivers.sqlite import SqliteEngine
from nlsql.engines.execution import Limits
from nlsql.engines.registry import SQLITE, entry_for
from nlsql.engines.session import Session, open_session
from nlsql.engines.sweep import Progress
from nlsql.errors import InputError, StrPath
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
    _require_sqlite(frozen, db)
    timeout, max_memory = frozen.header.limits["timeout"], int(frozen.header.limits["max_memory"])
    limits, clock = Limits(timeout=timeout, max_memory=max_memory), inherited_clock([frozen.header])
    with open_session(db, limits=limits, clock=clock) as session:
        engine, databases = session.engine, frozen.databases(session, db)
        assert isinstance(engine, SqliteEngine)
        known, schemas = resolve(declared, session), Schemas(databases)
        run = Snapshot(path, frozen.header, frozen.questions)
        search = Search(session, run, variants, seed, jobs, progress or (lambda _done, _all: None))
        learnt: dict[Fact, int] = {}
        for name in databases if learn_facts else ():
            learnt |= search.learn(name, known)
        if write_facts is not None:
            inputs = [path, *map(engine.path, databases), *([facts_file] if facts_file else ())]
            refuse_to_overwrite(Path(write_facts), map(Path, inputs))
            write_text(Path(write_facts), facts_text(schemas, known, learnt))
        probed = search.run([*known, *learnt])
        found: Found = {
            (p.question_id, p.rank): p.detail for p in probed if isinstance(p.detail, dict)
        }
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
    statuses = Counter(pair.status for pair in probed)
    untested = [
        {"question_id": pair.question_id, "rank": pair.rank, "reason": pair.detail}
        for pair in probed
        if pair.status == "untested"
    ]
    score = replace(frozen.score, suspect=sum(suspect.rank == 1 for suspect in suspects))
    learned = [LearnedFact(fact=schemas.written(fact), rows=rows) for fact, rows in learnt.items()]
    same_sql, agreed = statuses["same_sql"], statuses["agrees"]
    return Probe(suspects, same_sql, agreed, untested, score, target, learned)


def _target(out: Path, frozen: Frozen) -> Path:
    target = out if out.suffix == ".jsonl" else out / f"{frozen.score.name}.jsonl"
    refuse_to_overwrite(target, [frozen.path])
    check_writable(target.parent)
    return target


def _require_sqlite(frozen: Frozen, db: StrPath) -> None:
    frozen_on = frozen.header.engine.name
    if frozen_on == "elsewhere":
        cause = "was executed elsewhere"
    elif frozen_on != SQLITE.name:
        cause = f"was executed on {frozen_on}"
    elif entry_for(db) is not SQLITE:
        cause = "--db is another engine's"
    else:
        return
    advice = "probe works only on SQLite, so freeze the run on a SQLite copy of the data"
    raise InputError("unsupported_engine", f"{cause}; {advice}", file=frozen.path)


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
