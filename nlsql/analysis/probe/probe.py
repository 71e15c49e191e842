"""Probes a frozen run, and writes it again with its suspects marked."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from nlsql import _core
from nlsql.analysis.probe.facts import Declared, Fact, read_facts, resolve
from nlsql.analysis.probe.findings import Probe, Suspect
from nlsql.analysis.probe.scripts import save_scripts
from nlsql.engines.drivers.sqlite import SqliteEngine
from nlsql.engines.execution import Limits, Query
from nlsql.engines.registry import SQLITE, entry_for
from nlsql.engines.session import Session, open_session
from nlsql.engines.sweep import Progress
from nlsql.errors import InputError, StrPath, warn
from nlsql.files.disk import check_writable, refuse_to_overwrite, stem
from nlsql.freezing.frozen import Frozen, read_frozen, write_derived
from nlsql.importers.source import Record, snapshot_records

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
    variants: int = DEFAULT_VARIANTS,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Probe:
    """Runs each matching pair on small variants of its database, and lists those that disagree.

    `out` is a `.jsonl` file, or a folder, for a snapshot in which they are marked as suspect.
    `scripts` is a folder for their scripts. A fact is written as in `unique colour.name`.
    """
    path = Path(snapshot)
    numbers = ("variants", variants, 1), ("seed", seed, 0), ("jobs", 1 if jobs is None else jobs, 1)
    for name, value, least in numbers:
        if not least <= value < 2**32:
            cause = f"{name} must be from {least} to {2**32 - 1:,}"
            raise InputError("invalid_option", cause, option=name)
    frozen = read_frozen(path, stem(path))
    target = None if out is None else _target(Path(out), frozen)
    declared = list(map(Declared, [facts] if isinstance(facts, str) else facts))
    declared += read_facts(Path(facts_file)) if facts_file else ()
    _require_sqlite(frozen, db)
    limits = Limits(**{key: frozen.header["limits"][key] for key in ("timeout", "max_memory")})
    with open_session(db, limits=limits) as session:
        engine, databases = session.engine, frozen.databases(session, db)
        assert isinstance(engine, SqliteEngine)
        known = _accepted(resolve(declared, databases), session)
        sources = {
            name: {
                "path": str(engine.path(name)),
                "facts": [asdict(fact) for fact in known if fact.db_id == name],
            }
            for name in databases
        }
        options = {"databases": sources, "variants": variants, "seed": seed, "jobs": jobs}
        probed = json.loads(_core.probe(path, json.dumps(options), progress or _ignore))
        lines = snapshot_records(path)
        suspects = _mark(lines, [pair for pair in probed if pair["status"] == "differs"])
        suspects = _with_facts(suspects, session)

    if scripts is not None:
        suspects = save_scripts(suspects, Path(scripts, frozen.score.name))
    if target:
        written = sorted(fact.written(databases) for fact in known)
        setting = {"variants": variants, "seed": seed, "facts": written}
        write_derived(target, frozen.child_header() | {"probe": setting}, lines)
    statuses = [pair["status"] for pair in probed]
    return Probe(
        suspects=suspects,
        same_sql=statuses.count("same_sql"),
        agreed=statuses.count("agrees"),
        untested=[
            {"question_id": pair["question_id"], "rank": pair["rank"], "reason": pair["detail"]}
            for pair in probed
            if pair["status"] == "untested"
        ],
        score=replace(frozen.score, suspect=sum(suspect.rank == 1 for suspect in suspects)),
        snapshot=target,
    )


def _ignore(done: int, total: int) -> None:
    pass


def _target(out: Path, frozen: Frozen) -> Path:
    target = out if out.suffix == ".jsonl" else out / f"{frozen.score.name}.jsonl"
    refuse_to_overwrite(target, [frozen.path])
    check_writable(target.parent)
    return target


def _require_sqlite(frozen: Frozen, db: StrPath) -> None:
    frozen_on = frozen.header["engine"]["name"]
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


def _is_empty(
    session: Session, facts: Collection[Fact], sql_of: Callable[[Fact], str]
) -> dict[Fact, bool | None]:
    """Whether a query about each fact returns no row; `None` where it fails or times out."""
    queries = {fact: Query(fact.db_id, sql_of(fact)) for fact in facts}
    session.run(queries.values())
    results = {fact: session[query].rows for fact, query in queries.items()}
    return {fact: None if rows is None else rows == b"[]" for fact, rows in results.items()}


def _accepted(facts: Mapping[Fact, Declared], session: Session) -> list[Fact]:
    """A false fact would hide real findings, and one about a view would do nothing."""
    for fact, is_of_tables in _is_empty(session, facts, Fact.views).items():
        if is_of_tables is False:
            raise facts[fact].error("invalid_fact", "names a view; declare it of the view's table")
    for fact, is_true in _is_empty(session, facts, Fact.breaches).items():
        if is_true is False:
            raise facts[fact].error("false_fact", f"the rows of {fact.db_id} contradict it")
        if is_true is None:
            warn(
                f"{facts[fact]}: taken on trust, since its check on {fact.db_id} failed or "
                "outran the snapshot's limits; if it is false, it hides findings"
            )
    return list(facts)


def _mark(lines: Sequence[Record], found: Iterable[Mapping[str, Any]]) -> list[Suspect]:
    """Puts each finding on its candidate, in the place of an earlier probe's."""
    by_id = {line["question_id"]: line for line in lines}
    for line in lines:
        for candidate in line["candidates"]:
            candidate.pop("suspect", None)
    suspects = []
    for pair in found:
        line = by_id[pair["question_id"]]
        candidate = line["candidates"][pair["rank"] - 1]
        candidate["suspect"] = pair["detail"]
        texts = line.get("question"), line["gold_sql"], candidate["sql"]
        place = pair["question_id"], pair["rank"], line["db_id"]
        suspects.append(Suspect(*place, *texts, **pair["detail"]))
    return suspects


def _with_facts(suspects: Sequence[Suspect], session: Session) -> list[Suspect]:
    def against(suspect: Suspect, cause: Mapping[str, Any]) -> Fact | None:
        kind = _FACT_AGAINST.get(cause["kind"])
        return Fact(suspect.db_id, kind, cause["table"], (cause["column"],)) if kind else None

    wanted = {fact for s in suspects for c in s.causes if (fact := against(s, c))}
    is_true = _is_empty(session, wanted, Fact.breaches)

    def advised(suspect: Suspect, cause: Mapping[str, Any]) -> Record:
        fact = against(suspect, cause)
        written = fact.written(session.databases) if fact and is_true[fact] else None
        return {**cause, "fact": written}

    return [replace(s, causes=[advised(s, cause) for cause in s.causes]) for s in suspects]
