"""What frozen runs answered to the questions that are being checked."""

from collections.abc import Sequence
from pathlib import Path

from nlsql.analysis.gold.inquiry import Answer
from nlsql.analysis.gold.results import Result
from nlsql.errors import InputError, warn
from nlsql.freezing.frozen import Frozen, read_frozen
from nlsql.freezing.run import Item
from nlsql.importers.source import Record
from nlsql.scoring.score import run_names
from nlsql.snapshot.writer import is_frozen
from nlsql.wording import count, some


def read_systems(paths: Sequence[Path]) -> list[Frozen]:
    """Refuses runs whose agreement would mean nothing."""
    if len(paths) == 1:
        cause = "one system cannot agree with others; give two or more snapshots, or none"
        raise InputError("invalid_option", cause, file=paths[0])
    runs = [read_frozen(path, name) for path, name in zip(paths, run_names(paths), strict=True)]
    seen: dict[str, Frozen] = {}
    for run in runs:
        if (first := seen.setdefault(run.sha256, run)) is not run:
            cause = f"is the same snapshot as {first.path}, and would vote twice"
            raise InputError("duplicate_snapshot", cause, file=run.path)
        if run.score.gold_informed:
            cause = "is gold-informed: the gold chose its answers, so they cannot judge it"
            raise InputError("gold_informed", cause, file=run.path)
    return runs


def answers_to(items: Sequence[Item], runs: Sequence[Frozen]) -> dict[str, list[Answer]]:
    """By question. An answer does not depend on the gold, so a run may have had an older one."""
    by_id = {item.id: item for item in items}
    answers: dict[str, list[Answer]] = {item.id: [] for item in items}
    unlike: dict[str, None] = {}
    for run in runs:
        is_used = False
        for line, verdict in run.questions():
            if (item := by_id.get(verdict.question_id)) is None:
                continue
            first = line["candidates"][0] if line["candidates"] else {}
            has_same_gold = _golds(line) == _golds(item.record)
            # SQL that a rule has changed can be set only against a gold that it changed too.
            if not _asks_the_same(line, item) or ("executed_sql" in first and not has_same_gold):
                unlike[item.id] = None
                continue
            result = Result.recorded(first) if is_frozen(first.get("frozen")) else None
            matched = has_same_gold and verdict.outcome == "match"
            answers[item.id].append(Answer(run.score.name, result, matched))
            is_used = True
        if not is_used:
            cause = "answers none of the gold's questions; was it frozen with another gold file?"
            raise InputError("different_questions", cause, file=run.path)
    if unlike:
        warn(
            f"some snapshots have another question or gold under the id of "
            f"{count(len(unlike), 'question')} ({some(list(unlike))}), and get no vote there"
        )
    return answers


def wording(record: Record) -> tuple[str, str] | None:
    """A question and its hint, but for letter case, spacing and the closing mark."""
    question, hint = (
        " ".join(str(record.get(field) or "").casefold().split()).rstrip(" .?!")
        for field in ("question", "evidence")
    )
    return (question, hint) if question else None


def _asks_the_same(line: Record, item: Item) -> bool:
    if line.get("db_id") != item.db_id:
        return False
    theirs, ours = wording(line), wording(item.record)
    return theirs[0] == ours[0] if theirs and ours else _golds(line) == _golds(item.record)


def _golds(record: Record) -> list[list[str]]:
    others = (gold.get("sql") for gold in record.get("gold_alternatives") or ())
    return [(sql or "").split() for sql in (record.get("gold_sql"), *others)]
