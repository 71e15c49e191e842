"""Sets the gold against the answers of frozen runs, and against an earlier question's gold."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from nlsql.analysis.gold.findings import LIKELIHOODS, are_close, are_equal, contrast, exhibit
from nlsql.analysis.gold.inquiry import Doubt, GoldQuery, Voter
from nlsql.errors import InputError, warn
from nlsql.freezing.frozen import Frozen, read_frozen
from nlsql.scoring.score import run_names
from nlsql.scoring.voting import vote
from nlsql.snapshot.model import Answer, Question, Rows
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
            cause = "is gold-informed: the gold chose or gave its answers, so they cannot judge it"
            raise InputError("gold_informed", cause, file=run.path)
    return runs


def voters_on(questions: Sequence[Question], runs: Sequence[Frozen]) -> dict[str, list[Voter]]:
    """By question. An answer does not depend on the gold, so a run may have had an older one."""
    by_id = {question.id: question for question in questions}
    voters: dict[str, list[Voter]] = {name: [] for name in by_id}
    unlike: dict[str, None] = {}
    for run in runs:
        is_used = False
        for theirs, judged in run.judged():
            if (ours := by_id.get(theirs.id)) is None:
                continue
            answer = theirs.candidates[0] if theirs.candidates else Answer()
            has_same_gold = _gold_words(theirs) == _gold_words(ours)
            # SQL that a rule has changed can be set only against a gold that it changed too.
            if not _ask_the_same(theirs, ours) or (answer.executed_sql and not has_same_gold):
                unlike[ours.id] = None
                continue
            matched = has_same_gold and judged.outcome == "match"
            voters[ours.id].append(Voter(run.score.name, answer, matched))
            is_used = True
        if not is_used:
            cause = "answers none of the gold's questions; was it frozen with another gold file?"
            raise InputError("different_questions", cause, file=run.path)
    if unlike:
        warn(
            f"for {count(len(unlike), 'question')} ({some(list(unlike))}), some snapshots have "
            "another question or gold under the same id; those snapshots get no vote on them"
        )
    return voters


def wording(question: Question) -> tuple[str, str] | None:
    """A question and its hint, but for letter case, spacing and the closing mark."""
    parts = question.text or "", question.evidence or ""
    text, hint = (" ".join(part.casefold().split()).rstrip(" .?!") for part in parts)
    return (text, hint) if text else None


def _ask_the_same(first: Question, second: Question) -> bool:
    ours, theirs = wording(first), wording(second)
    is_same = ours[0] == theirs[0] if ours and theirs else _gold_words(first) == _gold_words(second)
    return is_same and first.db_id == second.db_id


def _gold_words(question: Question) -> list[list[str]]:
    return [(gold.sql or "").split() for gold in question.golds]


def repeated_question(gold: GoldQuery) -> Iterator[Doubt]:
    if (original := gold.original) is None:
        return
    repeats = f"It repeats question {original.id}"
    ours, theirs = ([g for g in own.golds if g.rows] for own in (gold.question, original))
    is_same_sql = gold.answer.sql is not None and gold.answer.sql == original.gold.sql
    if is_same_sql or not (ours and theirs) or any(_agree(a, b) for a in ours for b in theirs):
        yield Doubt(f"{repeats}, and so counts twice.")
    else:
        exhibits = contrast(ours[0], theirs[0], ("The gold", f"Question {original.id}"))
        yield Doubt(f"{repeats}, whose gold gives another answer.", exhibits, "high")


def systems_agree(gold: GoldQuery) -> Iterator[Doubt]:
    """More than half of the systems that were asked, and at least two, return one other result."""
    winner, votes, asked, _ = vote([_with_values(voter.answer.rows) for voter in gold.voters])
    if winner is None or votes < 2 or 2 * votes <= asked:
        return
    shared, label = gold.voters[winner].answer, "The systems"
    golds = [own for own in gold.question.golds if own.rows]
    voters = [voter for voter in gold.voters if voter.answer.rows]
    majority = [voter.run for voter in voters if are_equal(voter.answer, shared, "bird")]
    with_gold = {v.run for v in voters if v.matched or any(_agree(v.answer, g) for g in golds)}
    if with_gold.intersection(majority):
        return
    # Systems that return other columns than the gold more often differ in taste than in answer.
    width, *gold_widths = (_width(own.rows) for own in (shared, *golds) if own.rows)
    has_other_columns = bool(golds) and width not in gold_widths
    yield Doubt(
        f"{votes} of {asked} systems agree on another result ({some(majority, 3)}), "
        f"and {len(with_gold) or 'none'} with the gold.",
        contrast(golds[0], shared, ("The gold", label)) if golds else [exhibit(shared, label)],
        LIKELIHOODS[bool(with_gold) + has_other_columns],
    )


def _width(rows: Rows) -> int:
    """A result that was given as rows has no names for its columns."""
    return len(rows.columns or next(iter(rows.values()), ()))


def _with_values(rows: Rows | None) -> Rows | None:
    """A query that finds nothing returns no rows, NULL or a count of 0. None of them is a vote."""
    is_zero = rows and rows.row_count == 1 and any(not any(row) for row in rows.values())
    return None if not rows or rows.blank or is_zero else rows


def _agree(first: Answer, second: Answer) -> bool:
    """Duplicates, order and float noise say little of whether a gold is right."""
    return are_equal(first, second, "bird") or are_close(first, second)
