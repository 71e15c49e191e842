"""Tries rewrites on frozen runs."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import structs
from sqlglot import exp

from nlsql.analysis.ceiling import custom
from nlsql.analysis.ceiling.bounds import BOUNDS, Bound
from nlsql.analysis.ceiling.gains import Ceiling, Effect, Gain, Trial
from nlsql.analysis.ceiling.rewrites import REWRITES, Context, Rewrite
from nlsql.engines.execution import Limits, Query
from nlsql.engines.session import Session
from nlsql.engines.sweep import Progress
from nlsql.errors import InputError, InputWarning, StrPath, warn
from nlsql.files.disk import as_paths, check_writable, refuse_to_overwrite, stem
from nlsql.freezing.execute import FreezeOptions, check_runs
from nlsql.freezing.frozen import Frozen, read_frozen
from nlsql.freezing.moment import inherited_clock
from nlsql.freezing.run import Run
from nlsql.importers.record import before_freezing
from nlsql.scoring.score import QuestionOutcome, Score, run_names, score
from nlsql.snapshot.file import write_snapshot
from nlsql.snapshot.header import File
from nlsql.snapshot.model import Answer, Question, Snapshot
from nlsql.snapshot.notes import notes_of
from nlsql.sql.clauses import StoredColumn
from nlsql.wording import as_unicode, count, some

_BUILT_IN: dict[str, Rewrite | Bound] = {r.name: r for r in REWRITES} | {b.name: b for b in BOUNDS}

_Choice = str | custom.UserFunction
_Edits = dict[str, tuple[str, str]]
"""By question: the SQL that ran, and what a rewrite makes of it."""


def ceiling(
    snapshots: StrPath | Sequence[StrPath],
    *,
    db: StrPath,
    data_version: str | None = None,
    rewrites: _Choice | Sequence[_Choice] = (),
    edits: StrPath | Sequence[StrPath] = (),
    out: StrPath | None = None,
    rule: str | None = None,
    limits: Limits | Mapping[str, float] | None = None,
    jobs: int | None = None,
    cache: bool = True,
    progress: Progress | None = None,
) -> Ceiling:
    """Applies each rewrite to every prediction that it fits, and counts what it fixes and breaks.

    A rewrite is a built-in's name, `module:function`, `file.py:function`, or a function from SQL
    to SQL. With no `rewrites` and no `edits`, every built-in is tried. The rule and the limits
    are each snapshot's own; a mapping as `limits` changes only those that it names. `out` keeps a
    snapshot for each rewrite that fits something, and never one that saw the gold.
    """
    paths, edit_files = as_paths(snapshots), as_paths(edits)
    names = run_names(paths)
    if not paths or len(set(names)) < len(names):
        raise InputError("invalid_option", "give one or more snapshots, each once")
    parents = [read_frozen(path, name, rule) for path, name in zip(paths, names, strict=True)]
    for parent in parents:
        parent.refuse_repeats("ceiling")
    if len(rules := sorted({parent.score.rule for parent in parents})) > 1:
        cause = f"the runs have different rules ({some(rules)}); choose one with --rule"
        raise InputError("different_rule", cause, names=rules)
    chosen = _choose(rewrites, edit_files, parents)
    targets = _targets(Path(out), names, chosen, [*paths, *edit_files]) if out else {}
    changes: Mapping[str, Any] = limits.to_dict() if isinstance(limits, Limits) else limits or {}

    def options_for(parent: Frozen) -> FreezeOptions:
        version, extractor = parent.header.system_version, parent.header.extractor
        return FreezeOptions(
            db=db,
            data_version=data_version,
            rule=parent.score.rule,
            extract=parent.header.extract,
            block="first" if extractor and extractor.name == "first" else "last",
            limits=Limits(**{**parent.header.limits, **changes}),
            jobs=jobs,
            cache=cache,
            # Marked, so that the gate never takes rewritten SQL for what that version wrote.
            system_version=f"{version}+rewritten" if version else None,
            progress=progress,
            clock=inherited_clock([parent.header]),
        )

    # A wrong database or a failing function stops the call before anything is written.
    plans = [_plan(parent, chosen, options_for(parent)) for parent in parents]
    trials: dict[str, list[Trial]] = {rewrite.name: [] for rewrite in chosen}
    kept: list[Path] = []
    for run, parent, plan in zip(names, parents, plans, strict=True):
        own = {name: targets[run, name] for name in plan if (run, name) in targets}
        for name, trial in _try(parent, plan, own, options_for(parent)):
            trials[name].append(trial)
        kept += own.values()

    gains = [Gain(r.name, r.directive, names, trials[r.name]) for r in chosen]
    gains.sort(key=lambda gain: (-gain.net, len(gain.broken), not gain.fitted))
    if unstable := list(dict.fromkeys(name for gain in gains for name in gain.unstable)):
        warn(
            f"not counted, as undecided or changing with no rewrite: "
            f"{count(len(unstable), 'question')} ({some(unstable)})"
        )
    bounds = {bound.name for bound in chosen if isinstance(bound, Bound)}
    return Ceiling(
        runs=names,
        questions=sum(parent.score.questions for parent in parents),
        matched=sum(parent.score.matched for parent in parents),
        rewrites=[gain for gain in gains if gain.name not in bounds],
        bounds=[gain for gain in gains if gain.name in bounds],
        snapshots=kept,
        gold_informed=[parent.score.name for parent in parents if parent.score.gold_informed],
    )


def _choose(
    rewrites: _Choice | Sequence[_Choice], edit_files: Sequence[Path], parents: Sequence[Frozen]
) -> list[Rewrite | Bound]:
    def resolve(choice: _Choice) -> Rewrite | Bound:
        if not isinstance(choice, str):
            return custom.from_function(choice)
        if ":" in choice:
            return custom.from_reference(choice)
        if choice not in _BUILT_IN:
            cause = f"no rewrite is named {choice}; give file.py:function, or one of: "
            raise InputError("unknown_rewrite", cause + ", ".join(_BUILT_IN), rewrite=choice)
        return _BUILT_IN[choice]

    asked = [rewrites] if isinstance(rewrites, str) or callable(rewrites) else rewrites
    db_ids = {m.question_id: m.db_id for parent in parents for m in parent.header.missing}
    db_ids |= {q.id: q.db_id for parent in parents for q in parent.questions}
    chosen = [resolve(choice) for choice in dict.fromkeys(asked)]
    chosen += [custom.from_edits(path, db_ids) for path in edit_files]
    names = [rewrite.name for rewrite in chosen]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        cause = f"two rewrites are named {repeated}; rename one"
        raise InputError("duplicate_name", cause, rewrite=repeated)
    return chosen or list(_BUILT_IN.values())


def _targets(
    out: Path, runs: Sequence[str], chosen: Sequence[Rewrite | Bound], inputs: Sequence[Path]
) -> dict[tuple[str, str], Path]:
    """Where to keep each run's snapshot for each rewrite. Bounds get no place."""
    targets = {
        (run, rewrite.name): out / f"{_file_name(run, rewrite.name)}.jsonl"
        for run in runs
        for rewrite in chosen
        if isinstance(rewrite, Rewrite)
    }
    # Some file systems ignore letter case.
    if len({target.name.casefold() for target in targets.values()}) < len(targets):
        cause = "two new snapshots would have one name; rename a run or a rewrite"
        raise InputError("duplicate_name", cause, file=out)
    for target in targets.values():
        refuse_to_overwrite(target, inputs)
    return targets


def _file_name(*parts: str) -> str:
    return ".".join(re.sub(r"[^\w.-]+", "-", part).strip("-.") for part in parts)


def _plan(
    parent: Frozen, chosen: Sequence[Rewrite | Bound], options: FreezeOptions
) -> dict[str, _Edits]:
    """The edits of each rewrite that fits something. Only first candidates count for accuracy."""
    plan: dict[str, _Edits] = {}
    assert options.db is not None
    # A look-up needs its rows, even where the snapshot keeps none.
    limits = Limits(timeout=options.limits.timeout, max_memory=options.limits.max_memory)
    with replace(options, limits=limits, jobs=1, progress=None).open_session() as session:
        databases = parent.databases(session, options.db)
        for question in parent.questions:
            if question.db_id not in databases:
                continue  # It ran elsewhere, so new SQL has no database to run on.
            if question.expects_no_sql:
                continue  # No rewrite makes a refusal of a query.
            answer = question.candidates[0] if question.candidates else Answer()
            context = Context(
                dialect=session.dialect,
                tables=databases[question.db_id].tables,
                spellings=partial(_stored_spellings, session, question.db_id),
                question_id=question.id,
                question=question.text,
            )
            before = answer.sql or ""
            for rewrite in chosen:
                after = before
                if isinstance(rewrite, Rewrite):
                    after = rewrite.function(before, context)
                elif answer.rows and question.gold.rows:
                    after = rewrite.apply(before, session.dialect, answer.rows, question.gold.rows)
                if after != before:
                    plan.setdefault(rewrite.name, {})[question.id] = before, as_unicode(after)
    return plan


def _stored_spellings(session: Session, db_id: str, column: StoredColumn, text: str) -> list[str]:
    is_alike = exp.Lower(this=column.reference).eq(exp.Lower(this=exp.Literal.string(text)))
    query = Query(db_id, column.values(session.dialect, is_alike))
    if query not in session:
        session.run([query])
    rows = session[query].rows
    return [value for (value,) in rows.values() if isinstance(value, str)] if rows else []


def _try(
    parent: Frozen, plan: Mapping[str, _Edits], kept: Mapping[str, Path], options: FreezeOptions
) -> Iterator[tuple[str, Trial]]:
    """Runs every edit in one sweep, beside a control: the same questions, with their old SQL."""
    if not plan:
        return
    unedited = {key: (old, old) for edits in plan.values() for key, (old, _) in edits.items()}
    runs = [_edited_run(parent, "", unedited, is_whole=False)]
    runs += [_edited_run(parent, name, own, is_whole=name in kept) for name, own in plan.items()]
    for folder in {target.parent for target in kept.values()}:
        check_writable(folder)
    outcomes = []
    with options.open_session() as session, warnings.catch_warnings():
        # This advice is for `freeze`. Here, `strip-fences` measures what the wrapping costs.
        warnings.filterwarnings("ignore", ".*pass --extract", InputWarning)
        executed = check_runs(runs, session, options).execute()
        for (header, questions), target in zip(executed, [None, *map(kept.get, plan)], strict=True):
            snapshot = Snapshot(parent.path, header, list(questions))
            outcomes.append(_by_id(score(snapshot, per_question=True)))
            if target:
                write_snapshot(target, header, snapshot.questions)
    frozen, (control, *rewritten) = _by_id(parent.score), outcomes
    for (name, edits), judged in zip(plan.items(), rewritten, strict=True):
        for key, edit in edits.items():
            old, new = frozen[key], judged[key]
            effect = _effect(old, control[key], new)
            yield name, Trial(parent.score.name, key, *edit, old.outcome, new.outcome, effect)


def _edited_run(parent: Frozen, rewrite: str, edits: _Edits, *, is_whole: bool) -> Run:
    """The parent's run with these edits. Unless `is_whole`, it has only the edited answers."""

    def edited(frozen: Question) -> Question:
        question = before_freezing(frozen, parent.header)
        if question.id not in edits:
            return question
        before, after = edits[question.id]
        first, *others = question.candidates or [Answer()]
        notes = first.without_suspicion().notes | notes_of(
            {"original_sql": before, "rewrite": rewrite}
        )
        # It gets no id: with the old one, the new SQL would inherit the old SQL's labels.
        new = Answer(sql=after, notes=notes)
        return structs.replace(question, candidates=(new, *others) if is_whole else (new,))

    path, name = parent.path, as_unicode(stem(parent.path))
    return Run(
        name,
        path,
        [edited(question) for question in parent.questions if is_whole or question.id in edits],
        inputs=[File(role="predictions", name=as_unicode(path.name), sha256=parent.sha256)],
        missing=list(parent.header.missing),
        parents=[File(name=name, sha256=parent.sha256)],
        is_trial=True,
    )


def _by_id(run: Score) -> dict[str, QuestionOutcome]:
    return {question.question_id: question for question in run.per_question}


def _effect(old: QuestionOutcome, control: QuestionOutcome, new: QuestionOutcome) -> Effect:
    """A verdict is the rewrite's doing only if the gold and the old SQL still do as they did."""
    was_right, is_right = old.outcome == "match", new.outcome == "match"
    if (
        old.gold_rows_digest != control.gold_rows_digest
        or was_right != (control.outcome == "match")
        or "undecided" in (old.outcome, control.outcome, new.outcome)
    ):
        return "unstable"
    return "unchanged" if was_right == is_right else "fixed" if is_right else "broken"
