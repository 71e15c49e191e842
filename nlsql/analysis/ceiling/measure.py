"""Tries rewrites on frozen runs."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nlsql.analysis.ceiling import custom
from nlsql.analysis.ceiling.bounds import BOUNDS, Bound
from nlsql.analysis.ceiling.context import Context, stored_spellings
from nlsql.analysis.ceiling.gains import Ceiling, Effect, Gain, Trial
from nlsql.analysis.ceiling.parent import Edit, Parent, read_parent
from nlsql.analysis.ceiling.rewrites import REWRITES, Rewrite
from nlsql.engines.execution import Limits
from nlsql.engines.session import open_session
from nlsql.engines.sweep import Progress
from nlsql.errors import InputError, InputWarning, StrPath, warn
from nlsql.files.disk import as_paths, refuse_to_overwrite
from nlsql.freezing.execute import Setup, execute
from nlsql.scoring.score import QuestionOutcome, Score, run_names, score
from nlsql.wording import count, some

_Choice = str | custom.UserFunction
_Edits = dict[str, dict[str, Edit]]
"""By rewrite, then by question."""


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
    parents = [read_parent(path, name, rule) for path, name in zip(paths, names, strict=True)]
    if len(rules := sorted({parent.score.rule for parent in parents})) > 1:
        cause = f"the runs have different rules ({some(rules)}); choose one with --rule"
        raise InputError("different_rule", cause, names=rules)
    chosen = _choose(rewrites, edit_files, parents)
    targets = _targets(Path(out), parents, chosen, [*paths, *edit_files]) if out else {}

    setups = [
        Setup(
            db=db,
            data_version=data_version,
            rule=parent.score.rule,
            extract=parent.header["extract"],
            limits=_limits(parent, limits),
            jobs=jobs,
            cache=cache,
            system_version=_system_version(parent),
            progress=progress,
        )
        for parent in parents
    ]
    # A wrong database or a failing function stops the call before anything is written.
    plans = [_plan(parent, chosen, setup) for parent, setup in zip(parents, setups, strict=True)]
    trials: dict[str, list[Trial]] = {rewrite.name: [] for rewrite in chosen}
    kept: list[Path] = []
    for parent, plan, setup in zip(parents, plans, setups, strict=True):
        own = {name: targets[parent.name, name] for name in plan if (parent.name, name) in targets}
        for name, trial in _try(parent, plan, own, setup):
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
        gold_informed=[parent.name for parent in parents if parent.score.gold_informed],
    )


def _choose(
    rewrites: _Choice | Sequence[_Choice], edit_files: Sequence[Path], parents: Sequence[Parent]
) -> list[Rewrite | Bound]:
    built_in: dict[str, Rewrite | Bound] = {**REWRITES, **BOUNDS}

    def resolve(choice: _Choice) -> Rewrite | Bound:
        if not isinstance(choice, str):
            return custom.from_function(choice)
        if ":" in choice:
            return custom.from_reference(choice)
        if choice not in built_in:
            cause = f"no rewrite is named {choice}; give file.py:function, or one of: "
            raise InputError("unknown_rewrite", cause + ", ".join(built_in), rewrite=choice)
        return built_in[choice]

    asked = [rewrites] if isinstance(rewrites, str) or callable(rewrites) else rewrites
    db_ids = {m["question_id"]: m.get("db_id") for p in parents for m in p.run.missing}
    db_ids |= {item.id: item.db_id for parent in parents for item in parent.run.items}
    chosen = [resolve(choice) for choice in dict.fromkeys(asked)]
    chosen += [custom.from_edits(path, db_ids) for path in edit_files]
    names = [rewrite.name for rewrite in chosen]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        cause = f"two rewrites are named {repeated}; rename one"
        raise InputError("duplicate_name", cause, rewrite=repeated)
    return chosen or list(built_in.values())


def _targets(
    out: Path, parents: Sequence[Parent], chosen: Sequence[Rewrite | Bound], inputs: Sequence[Path]
) -> dict[tuple[str, str], Path]:
    """Where to keep each run's snapshot for each rewrite. Bounds get no place."""
    targets = {
        (parent.name, rewrite.name): out / f"{_file_name(parent.name, rewrite.name)}.jsonl"
        for parent in parents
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


def _limits(parent: Parent, given: Limits | Mapping[str, float] | None) -> Limits:
    changes: Mapping[str, Any] = asdict(given) if isinstance(given, Limits) else given or {}
    return Limits(**{**parent.header["limits"], **changes})


def _system_version(parent: Parent) -> str | None:
    """Marked, so that the gate never takes rewritten SQL for what that version wrote."""
    version = parent.header["system_version"]
    return f"{version}+rewritten" if version else None


def _plan(parent: Parent, chosen: Sequence[Rewrite | Bound], setup: Setup) -> _Edits:
    """The edits of each rewrite that fits something."""
    plan: _Edits = {}
    assert setup.db is not None
    # A look-up needs its rows, even where the snapshot keeps none.
    limits = Limits(timeout=setup.limits.timeout, max_memory=setup.limits.max_memory)
    with open_session(
        setup.db, limits=limits, jobs=1, cache=setup.cache, data_version=setup.data_version
    ) as session:
        databases, dialect = parent.databases(session, setup.db), session.dialect
        for answer in parent.answers():
            context = Context(
                dialect=dialect,
                tables=databases[answer.db_id].tables,
                spellings=partial(stored_spellings, session, answer.db_id),
                question_id=answer.question_id,
                question=answer.question,
            )
            for rewrite in chosen:
                if isinstance(rewrite, Rewrite):
                    sql = rewrite.function(answer.sql, context)
                elif answer.result and answer.gold:
                    sql = rewrite.apply(answer.sql, dialect, answer.result, answer.gold)
                else:
                    continue
                if sql != answer.sql:
                    plan.setdefault(rewrite.name, {})[answer.question_id] = Edit(answer.sql, sql)
    return plan


def _try(
    parent: Parent, plan: _Edits, kept: Mapping[str, Path], setup: Setup
) -> Iterator[tuple[str, Trial]]:
    """Runs every edit in one sweep, beside a control: the same questions, with their old SQL."""
    if not plan:
        return
    unedited = {name: Edit(old, old) for own in plan.values() for name, (old, _) in own.items()}
    runs = [parent.child("", unedited, is_whole=False)]
    runs += [parent.child(name, own, is_whole=name in kept) for name, own in plan.items()]
    with TemporaryDirectory(prefix="nlsql-") as folder, warnings.catch_warnings():
        # Its advice is for `freeze`. Here, `strip-fences` prices them.
        warnings.filterwarnings("ignore", ".*Markdown fences", InputWarning)
        targets = [Path(folder, "control.jsonl")]
        targets += [kept.get(name, Path(folder, f"{at}.jsonl")) for at, name in enumerate(plan)]
        execute(runs, targets, setup)
        control, *rewritten = (_by_id(score(path, per_question=True)) for path in targets)
    frozen = _by_id(parent.score)
    for (name, own), outcomes in zip(plan.items(), rewritten, strict=True):
        for question, edit in own.items():
            old, new = frozen[question], outcomes[question]
            effect = _effect(old, control[question], new)
            yield name, Trial(parent.name, question, *edit, old.outcome, new.outcome, effect)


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
