"""Executes runs once, into snapshots."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from nlsql import _compare
from nlsql.engines.cache import Cache, cache_directory
from nlsql.engines.connect import connect
from nlsql.engines.execution import Engine, Limits, Query
from nlsql.engines.sweep import Executions, Progress
from nlsql.errors import InputError, StrPath
from nlsql.formats.disk import as_paths, refuse_to_overwrite, temporary_beside
from nlsql.formats.gold import read_gold
from nlsql.formats.snapshot import has_answer, write_snapshot
from nlsql.formats.source import Record
from nlsql.freezing.run import Run, answer_fields, read_run, settle, sql_to_run, warn_of_fences
from nlsql.wording import count, some


def freeze(
    predictions: StrPath | Sequence[StrPath],
    *,
    gold: StrPath | None = None,
    db: StrPath,
    out: StrPath,
    rule: str = "bird",
    skip_missing_db: bool = False,
    allow_missing: bool = False,
    extract: bool = False,
    limits: Limits | None = None,
    jobs: int | None = None,
    cache: bool = True,
    system_version: str | None = None,
    progress: Progress | None = None,
) -> list[Path]:
    """Runs the gold and each prediction file, and writes `out/<its stem>.jsonl` for each.

    Every input and database is checked before any query runs. A fault in them raises
    `InputError`, and is never scored. Each distinct query runs once, and each snapshot is written
    whole or not at all. Returns the snapshots' paths, in the order of `predictions`.
    """
    limits = limits or Limits()
    paths = as_paths(predictions)
    setting = {
        "tool": {"name": "nlsql-gate", "version": _compare.VERSION},
        "rule": {"name": rule, "version": _compare.rule_version(rule)},
        "limits": asdict(limits),
        "extract": extract,
        "system_version": system_version,
    }
    questions = None if gold is None else read_gold(Path(gold))
    gold_input = [] if questions is None else [questions.source.describe("gold")]
    runs = [read_run(path, questions, allow_missing=allow_missing) for path in paths]
    targets = _targets(runs, Path(out), [*paths, *([] if gold is None else [Path(gold)])])

    with Cache(cache_directory() if cache else None) as store, Executions() as executions:
        engine = connect(db, store)
        for run in runs:
            _find_databases(run, engine, db, skip_missing=skip_missing_db)
            settle(run, extract=extract, limits=limits)
        queries = [[query for item in run.items for query in item.queries()] for run in runs]
        everything = [query for own in queries for query in own]
        databases = {name: engine.describe(name) for name in sorted({q.db_id for q in everything})}
        _check_writable(Path(out))
        for run in runs:
            warn_of_fences(run)

        executions.run(
            everything, engine, databases, limits=limits, cache=store, jobs=jobs, progress=progress
        )
        for run, own, target in zip(runs, queries, targets, strict=True):
            used = {query.db_id for query in own}
            header = {
                "questions": len(run.items),
                "engine": {"name": engine.name, "version": engine.version},
                **setting,
                "inputs": gold_input + run.inputs,
                "parents": run.parents,
                "databases": {name: vars(db) for name, db in databases.items() if name in used},
                "missing": run.missing,
            }
            write_snapshot(target, header, _lines(run, engine, executions))
    return targets


def _targets(runs: Sequence[Run], out: Path, inputs: Sequence[Path]) -> list[Path]:
    taken: dict[str, Path] = {}
    for run in runs:
        # Some file systems ignore letter case.
        if other := taken.get(run.name.casefold()):
            cause = f"would be frozen to the same file as {other}; rename one, or freeze it apart"
            raise InputError("duplicate_name", cause, file=run.path)
        taken[run.name.casefold()] = run.path
    targets = [out / f"{run.name}.jsonl" for run in runs]
    for target in targets:
        refuse_to_overwrite(target, inputs)
    return targets


def _check_writable(out: Path) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
        probe = temporary_beside(out / "probe")
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise InputError.unwritable(out, error) from error


def _find_databases(run: Run, engine: Engine, db: StrPath, *, skip_missing: bool) -> None:
    """Leaves out, or refuses, each question that has SQL to run and no database."""
    found = engine.find(list({item.db_id: None for item in run.items}))
    kept = []
    absent: dict[str, None] = {}
    for item in run.items:
        if item.db_id in found:
            item.db_id = found[item.db_id]
        elif any(_needs_database(*answer) for answer in item.answers()):
            if item.db_id is None:
                cause = f"question {item.id} has no db_id; add one, or give --db a single file"
                raise InputError("missing_field", cause, file=run.path, field="db_id")
            absent[item.db_id] = None
            run.leave_out(item, "no_database")
            continue
        kept.append(item)
    if absent and not (skip_missing and kept):
        advice = (
            "pass --skip-missing-db to leave their questions out"
            if kept
            else "expected <db_id>/<db_id>.sqlite or <db_id>.sqlite there"
        )
        cause = f"{count(len(absent), 'database')} not found ({some(list(absent))}); {advice}"
        raise InputError("missing_database", cause, file=db, databases=list(absent))
    if not kept:
        raise InputError("no_questions", "has no prediction for any question", file=run.path)
    run.items = kept


def _needs_database(answer: Record, prefix: str) -> bool:
    return bool(answer.get(prefix + "sql")) and not has_answer(answer, prefix)


def _lines(run: Run, engine: Engine, executions: Executions) -> Iterator[Record]:
    def executed(answer: Record, prefix: str, db_id: str | None) -> Record:
        if (sql := sql_to_run(answer, prefix)) is None:
            return answer
        return answer | answer_fields(executions[Query(db_id or "", sql)], prefix)

    for item in run.items:
        line = {"question_id": item.id}
        if item.db_id is not None:
            line["db_id"] = item.db_id
        if any(item.queries()):
            line["dialect"] = engine.name
        candidates = [executed(candidate, "", item.db_id) for candidate in item.candidates]
        yield {**line, **executed(item.record, "gold_", item.db_id), "candidates": candidates}
